import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** What the Java peers share: the talk with dsm-bench, the readings, and the tally of an output. */
final class Driver {
    static final long FIVE_MINUTES = 300_000;

    private Driver() {
    }

    /** One pass over the input, which fills in a tally. */
    interface Round {
        void run(Tally tally) throws Exception;
    }

    /** Makes one of an engine's own events. */
    interface Maker<T> {
        T make(long ts, String sensorID, double flowrate);
    }

    /** A round's time and output. A timed round only counts the rows. */
    static final class Tally {
        private final boolean sums;
        private long started;
        private long stopped;
        private long cpuNanos;
        private long count;
        private double sum;
        private double accuracy;

        Tally(boolean sums) {
            this.sums = sums;
        }

        void start() {
            cpuNanos = -cpuNanosSoFar();
            started = System.nanoTime();
        }

        void stop() {
            stopped = System.nanoTime();
            cpuNanos += cpuNanosSoFar();
        }

        private static long cpuNanosSoFar() {
            return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
        }

        /** Whether rows must go through {@link #add}, and not only be counted. */
        boolean sums() {
            return sums;
        }

        void count(int rows) {
            count += rows;
        }

        void add(String sensorID, double value) {
            count++;
            if (sums) {
                sum += (Integer.parseInt(sensorID.substring(1)) + 1) * value;
            }
        }

        void setAccuracy(double share) {
            accuracy = share;
        }

        String json() {
            return "{\"seconds\":" + (stopped - started) / 1e9 + ",\"cpu_seconds\":" + cpuNanos / 1e9
                + ",\"count\":" + count + ",\"sum\":" + (sums ? Double.toString(sum) : "null")
                + ",\"accuracy\":" + accuracy + "}";
        }
    }

    static void ready() {
        System.out.println("ready");
    }

    /** The rows of a CSV file of readings. Equal names are one string, so that its hash is computed once. */
    static <T> Stream<T> readings(String file, Maker<T> maker) throws IOException {
        return Files.lines(Path.of(file)).skip(1).map(line -> line.split(","))
            .map(row -> maker.make(Long.parseLong(row[0]), row[1].intern(), Double.parseDouble(row[2])));
    }

    /**
     * How far to move the stamps on after a round: whole windows, and enough that all state has expired.
     * So one engine serves every round, and its generated code stays compiled.
     */
    static long shift(long first, long last) {
        return ((last - first) / FIVE_MINUTES + 3) * FIVE_MINUTES;
    }

    /** Runs a round for each line of standard input. */
    static void serve(Round round) throws Exception {
        // This moves the input to the old generation, so that no round pays for copying it.
        System.gc();
        System.out.println("loaded");
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String request = requests.readLine(); request != null; request = requests.readLine()) {
            Tally tally = new Tally("check".equals(request));
            round.run(tally);
            System.out.println(tally.json());
        }
        System.exit(0);
    }
}
