import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * The network of window.mdsl in Kafka Streams: exactly once, with its state in memory, and one result for each window.
 * Its arguments are the broker, the group, the output topic, the milliseconds between commits, and a folder.
 */
public final class Streams {
    private static final Duration WINDOW = Duration.ofMinutes(1);
    private static final JsonFactory JSON = new JsonFactory();

    private record Reading(long ts, long watts) {}

    private record Summary(long count, long total, long peak) {
        Summary with(Reading reading) {
            return new Summary(count + 1, total + reading.watts(), Math.max(peak, reading.watts()));
        }
    }

    private Streams() {}

    public static void main(String[] args) {
        Serde<Reading> readings = Serdes.serdeFrom(
                (topic, reading) -> {
                    throw new UnsupportedOperationException("readings are only read");
                },
                (topic, bytes) -> parse(bytes));
        Serde<Summary> summaries = Serdes.serdeFrom(
                (topic, it) -> ByteBuffer.allocate(3 * Long.BYTES)
                        .putLong(it.count())
                        .putLong(it.total())
                        .putLong(it.peak())
                        .array(),
                (topic, bytes) -> {
                    ByteBuffer buffer = ByteBuffer.wrap(bytes);
                    return new Summary(buffer.getLong(), buffer.getLong(), buffer.getLong());
                });

        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(
                        "events",
                        Consumed.with(Serdes.String(), readings)
                                .withTimestampExtractor((record, previous) -> ((Reading) record.value()).ts()))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW))
                .aggregate(
                        () -> new Summary(0, 0, Long.MIN_VALUE),
                        (meter, reading, summary) -> summary.with(reading),
                        Materialized.<String, Summary>as(Stores.inMemoryWindowStore("windows", WINDOW, WINDOW, false))
                                .withKeySerde(Serdes.String())
                                .withValueSerde(summaries))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                .toStream()
                .map((window, summary) -> KeyValue.pair(window.key(), json(window.window().startTime(), summary)))
                .to(args[2], Produced.with(Serdes.String(), Serdes.String()));

        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", args[1]);
        settings.put("commit.interval.ms", args[3]);
        settings.put("state.dir", args[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
        settings.put("statestore.cache.max.bytes", 64 << 20);
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Reading parse(byte[] bytes) {
        long ts = 0;
        long watts = 0;
        try (JsonParser parser = JSON.createParser(bytes)) {
            for (JsonToken token = parser.nextToken(); token != null; token = parser.nextToken()) {
                if (token == JsonToken.VALUE_NUMBER_INT && "ts".equals(parser.currentName())) {
                    ts = parser.getLongValue();
                } else if (token == JsonToken.VALUE_NUMBER_INT && "watts".equals(parser.currentName())) {
                    watts = parser.getLongValue();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return new Reading(ts, watts);
    }

    private static String json(Instant start, Summary summary) {
        return "{\"start\":\"" + start + "\",\"n\":" + summary.count() + ",\"total\":" + summary.total()
                + ",\"peak\":" + summary.peak() + "}";
    }
}
