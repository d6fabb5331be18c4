import com.espertech.esper.common.client.EPCompiled;
import com.espertech.esper.common.client.EventSender;
import com.espertech.esper.common.client.configuration.Configuration;
import com.espertech.esper.compiler.client.CompilerArguments;
import com.espertech.esper.compiler.client.EPCompilerProvider;
import com.espertech.esper.runtime.client.EPEventService;
import com.espertech.esper.runtime.client.EPRuntime;
import com.espertech.esper.runtime.client.EPRuntimeProvider;
import java.util.Arrays;
import java.util.Map;

/** Esper on the caller's thread: beans through an event sender, a subscriber, the data's clock, and no locks. */
public final class Peer {
    private static final Map<String, String> QUERIES = Map.of(
        "threshold", "@name('job') select sensorID, flowrate from Reading(flowrate > 500)",
        // A context keeps only the sums, where a batch window would keep every event.
        "mean", """
            create context Period start @now end after 5 min;
            @name('job') context Period select sensorID, avg(flowrate) from Reading group by sensorID
            output snapshot when terminated""",
        // Selecting a field that is no key gives a row for each event, and none for an expiry.
        "sliding", """
            @name('job') select sensorID, avg(flowrate), flowrate from Reading#ext_timed(ts, 5 min)
            group by sensorID""",
        "sequence", """
            @name('job') select sensorID, fall from Reading match_recognize (
                partition by sensorID
                measures B.sensorID as sensorID, A.flowrate - B.flowrate as fall
                pattern (A B)
                define A as A.flowrate > 500, B as B.flowrate <= 500 and B.ts - A.ts < 300000)""");

    private Peer() {
    }

    /** The event. */
    public static final class Reading {
        private final long ts;
        private final String sensorID;
        private final double flowrate;

        Reading(long ts, String sensorID, double flowrate) {
            this.ts = ts;
            this.sensorID = sensorID;
            this.flowrate = flowrate;
        }

        public long getTs() {
            return ts;
        }

        public String getSensorID() {
            return sensorID;
        }

        public double getFlowrate() {
            return flowrate;
        }
    }

    /** Takes a query's columns as arguments. */
    public static final class Subscriber {
        private Driver.Tally tally;

        public void update(String sensorID, double value) {
            tally.add(sensorID, value);
        }

        public void updateWithReading(String sensorID, double value, double flowrate) {
            tally.add(sensorID, value);
        }
    }

    private static Configuration configuration() {
        Configuration configuration = new Configuration();
        configuration.getCommon().addEventType("Reading", Reading.class);
        configuration.getCompiler().getByteCode().setAllowSubscriber(true);
        configuration.getRuntime().getThreading().setInternalTimerEnabled(false);
        configuration.getRuntime().getThreading().setListenerDispatchPreserveOrder(false);
        configuration.getRuntime().getThreading().setInsertIntoDispatchPreserveOrder(false);
        configuration.getRuntime().getExecution().setDisableLocking(true);
        return configuration;
    }

    /** Makes new events, since the engine still holds some of the old ones. */
    private static void moveOn(Reading[] readings, long shift) {
        Arrays.setAll(readings, n -> new Reading(readings[n].ts + shift, readings[n].sensorID, readings[n].flowrate));
        // They are young objects, which the next round should not pay for.
        System.gc();
    }

    public static void main(String[] args) throws Exception {
        String job = args[0];
        Configuration configuration = configuration();
        EPCompiled compiled =
            EPCompilerProvider.getCompiler().compile(QUERIES.get(job), new CompilerArguments(configuration));
        EPRuntime runtime = EPRuntimeProvider.getDefaultRuntime(configuration);
        EPEventService events = runtime.getEventService();
        Driver.ready();

        Reading[] readings = Driver.readings(args[1], Reading::new).toArray(Reading[]::new);
        long shift = Driver.shift(readings[0].ts, readings[readings.length - 1].ts);
        events.advanceTime(readings[0].ts - readings[0].ts % Driver.FIVE_MINUTES);
        String deployment = runtime.getDeploymentService().deploy(compiled).getDeploymentId();
        Subscriber subscriber = new Subscriber();
        runtime.getDeploymentService().getStatement(deployment, "job")
            .setSubscriber(subscriber, "sliding".equals(job) ? "updateWithReading" : "update");
        EventSender sender = events.getEventSender("Reading");
        boolean needsClock = "mean".equals(job);

        Driver.serve(tally -> {
            subscriber.tally = tally;
            tally.start();
            // The clock moves only when a window is due.
            long due = needsClock ? events.getCurrentTime() + Driver.FIVE_MINUTES : Long.MAX_VALUE;
            for (Reading reading : readings) {
                for (; reading.ts >= due; due += Driver.FIVE_MINUTES) {
                    events.advanceTime(due);
                }
                sender.sendEvent(reading);
            }
            if (needsClock) {
                events.advanceTime(due);
            }
            tally.stop();
            if (!"threshold".equals(job)) {
                moveOn(readings, shift);
            }
        });
    }
}
