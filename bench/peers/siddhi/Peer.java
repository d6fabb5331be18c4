import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import java.util.Arrays;
import java.util.Map;

/** Siddhi on the caller's thread: arrays of ready-made events, and windows on the events' own stamps. */
public final class Peer {
    private static final int CHUNK = 256;
    /** The sensor of an extra event that closes the last window. */
    private static final String CLOSER = "closer";
    private static final String STREAM = "define stream Reading (ts long, sensorID string, flowrate double); ";
    private static final Map<String, String> QUERIES = Map.of(
        "threshold", "from Reading[flowrate > 500] select sensorID, flowrate insert into Out;",
        "mean", """
            from Reading#window.externalTimeBatch(ts, 5 min, 0)
            select sensorID, avg(flowrate) as mean group by sensorID insert into Out;""",
        "sliding", """
            from Reading#window.externalTime(ts, 5 min)
            select sensorID, avg(flowrate) as mean group by sensorID insert into Out;""",
        // Siddhi's span includes its end.
        "sequence", """
            partition with (sensorID of Reading) begin
                from every a=Reading[flowrate > 500], b=Reading[flowrate <= 500] within 299999 milliseconds
                select b.sensorID, a.flowrate - b.flowrate as fall insert into Out;
            end;""");

    private Peer() {
    }

    private static final class Callback extends StreamCallback {
        private Driver.Tally tally;
        private boolean hasCloser;

        @Override
        public void receive(Event[] rows) {
            if (!tally.sums() && !hasCloser) {
                tally.count(rows.length);
                return;
            }
            for (Event row : rows) {
                if (!CLOSER.equals(row.getData(0))) {
                    tally.add((String) row.getData(0), (Double) row.getData(1));
                }
            }
        }
    }

    private static Event event(long ts, String sensorID, double flowrate) {
        return new Event(ts, new Object[] {ts, sensorID, flowrate});
    }

    private static void moveOn(Event[] events, long shift) {
        for (Event event : events) {
            event.setTimestamp(event.getTimestamp() + shift);
            event.getData()[0] = event.getTimestamp();
        }
        // The new stamps are young objects, which the next round should not pay for.
        System.gc();
    }

    public static void main(String[] args) throws Exception {
        SiddhiAppRuntime runtime = new SiddhiManager().createSiddhiAppRuntime(STREAM + QUERIES.get(args[0]));
        Callback callback = new Callback();
        callback.hasCloser = "mean".equals(args[0]);
        runtime.addCallback("Out", callback);
        InputHandler input = runtime.getInputHandler("Reading");
        runtime.start();
        Driver.ready();

        Event[] events = Driver.readings(args[1], Peer::event).toArray(Event[]::new);
        Event last = events[events.length - 1];
        long shift = Driver.shift(events[0].getTimestamp(), last.getTimestamp());
        Event[][] chunks = new Event[(events.length + CHUNK - 1) / CHUNK][];
        Arrays.setAll(chunks, n -> Arrays.copyOfRange(events, n * CHUNK, Math.min(events.length, (n + 1) * CHUNK)));

        Driver.serve(tally -> {
            callback.tally = tally;
            tally.start();
            if ("sliding".equals(args[0])) {
                // For an array, Siddhi would give only each key's last mean.
                for (Event event : events) {
                    input.send(event);
                }
            } else {
                for (Event[] chunk : chunks) {
                    input.send(chunk);
                }
            }
            if (callback.hasCloser) {
                input.send(event(last.getTimestamp() + Driver.FIVE_MINUTES, CLOSER, 0));
            }
            tally.stop();
            if (!"threshold".equals(args[0])) {
                moveOn(events, shift);
            }
        });
    }
}
