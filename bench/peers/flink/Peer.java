import java.time.Duration;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;

/**
 * Flink's DataStream API and CEP library in an embedded cluster: one chained task, object reuse, state on the heap
 * and no checkpoints. Each round is a job, timed from its first event to the end of its output.
 */
public final class Peer {
    private static final Duration SPAN = Duration.ofMillis(Driver.FIVE_MINUTES);
    // The task runs in this process, so it finds its input and its tally here.
    private static Reading[] readings = {new Reading(0, "s0", 0)};
    private static Driver.Tally tally = new Driver.Tally(false);

    private Peer() {
    }

    /** An event, and also a result. */
    public static final class Reading {
        public long ts;
        public String sensorID;
        public double value;

        public Reading() {
        }

        Reading(long ts, String sensorID, double value) {
            this.ts = ts;
            this.sensorID = sensorID;
            this.value = value;
        }
    }

    /** A tumbling window's state. */
    public static final class Sum {
        public Reading last;
        public double total;
        public long count;
    }

    /** A sliding window's state. */
    public static final class Recent {
        private final ArrayDeque<Reading> queue = new ArrayDeque<>();
        private double total;
    }

    private static final class Mean implements AggregateFunction<Reading, Sum, Reading> {
        private static final long serialVersionUID = 1;

        @Override
        public Sum createAccumulator() {
            return new Sum();
        }

        @Override
        public Sum add(Reading reading, Sum sum) {
            sum.last = reading;
            sum.total += reading.value;
            sum.count++;
            return sum;
        }

        @Override
        public Reading getResult(Sum sum) {
            return new Reading(sum.last.ts, sum.last.sensorID, sum.total / sum.count);
        }

        @Override
        public Sum merge(Sum a, Sum b) {
            a.total += b.total;
            a.count += b.count;
            return a;
        }
    }

    /** The DataStream API has no window that emits for each event, so this keeps one by hand. */
    private static final class SlidingMean extends KeyedProcessFunction<String, Reading, Reading> {
        private static final long serialVersionUID = 1;
        private transient ValueState<Recent> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("recent", Recent.class));
        }

        @Override
        public void processElement(Reading reading, Context context, Collector<Reading> out) throws Exception {
            Recent recent = state.value();
            if (recent == null) {
                recent = new Recent();
                state.update(recent);
            }
            recent.queue.addLast(reading);
            recent.total += reading.value;
            while (reading.ts - recent.queue.getFirst().ts >= Driver.FIVE_MINUTES) {
                recent.total -= recent.queue.removeFirst().value;
            }
            out.collect(new Reading(reading.ts, reading.sensorID, recent.total / recent.queue.size()));
        }
    }

    private static final class Output implements Sink<Reading> {
        private static final long serialVersionUID = 1;

        @Override
        public SinkWriter<Reading> createWriter(WriterInitContext context) {
            return new SinkWriter<>() {
                @Override
                public void write(Reading row, Context unused) {
                    tally.add(row.sensorID, row.value);
                }

                @Override
                public void flush(boolean endOfInput) {
                    tally.stop();
                }

                @Override
                public void close() {
                }
            };
        }
    }

    private static Reading reading(long index) {
        if (index == 0) {
            tally.start();
        }
        return readings[(int) index];
    }

    /** With one task every key is already in its place. This spares the serialising that keyBy would do. */
    private static KeyedStream<Reading, String> keyed(DataStream<Reading> input) {
        return DataStreamUtils.reinterpretAsKeyedStream(input, reading -> reading.sensorID);
    }

    private static DataStream<Reading> stamped(DataStream<Reading> input) {
        return input.assignTimestampsAndWatermarks(
            WatermarkStrategy.<Reading>forMonotonousTimestamps().withTimestampAssigner((reading, old) -> reading.ts));
    }

    private static Reading fall(Map<String, List<Reading>> match) {
        Reading low = match.get("b").get(0);
        return new Reading(low.ts, low.sensorID, match.get("a").get(0).value - low.value);
    }

    private static DataStream<Reading> falls(DataStream<Reading> input) {
        Pattern<Reading, Reading> pattern = Pattern.<Reading>begin("a").where(SimpleCondition.of(a -> a.value > 500))
            .next("b").where(SimpleCondition.of(b -> b.value <= 500)).within(SPAN);
        return CEP.pattern(keyed(stamped(input)), pattern).inEventTime().select(Peer::fall);
    }

    private static Configuration onLoopback() {
        return Configuration.fromMap(Map.of("rest.bind-address", "127.0.0.1", "jobmanager.bind-host", "127.0.0.1",
            "taskmanager.bind-host", "127.0.0.1"));
    }

    private static void run(String job) throws Exception {
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.createLocalEnvironment(1, onLoopback());
        environment.getConfig().enableObjectReuse();
        DataStream<Reading> input = environment.fromSequence(0, readings.length - 1).map(Peer::reading);
        DataStream<Reading> output = switch (job) {
            case "threshold" -> input.filter(reading -> reading.value > 500);
            case "mean" -> keyed(stamped(input)).window(TumblingEventTimeWindows.of(SPAN)).aggregate(new Mean());
            case "sliding" -> keyed(input).process(new SlidingMean());
            case "sequence" -> falls(input);
            default -> throw new IllegalArgumentException("no such job: " + job);
        };
        output.sinkTo(new Output());
        environment.execute();
    }

    public static void main(String[] args) throws Exception {
        // Start-up is a job of one event.
        run(args[0]);
        Driver.ready();
        readings = Driver.readings(args[1], Reading::new).toArray(Reading[]::new);
        Driver.serve(next -> {
            tally = next;
            run(args[0]);
        });
    }
}
