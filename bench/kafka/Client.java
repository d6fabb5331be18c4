import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Apache's Java client, for the tests and benchmarks. A record is a line of topic, partition, key and value, with tabs
 * between. An empty partition leaves the choice to the key, and an empty key is none.
 *
 * <pre>
 * create TOPIC:PARTITIONS...      waits for the broker, and creates topics
 * write                           writes the records on standard input
 * read TOPIC LEAST                prints the committed records, once there are so many
 * trim TOPIC PARTITION OFFSET     deletes the records before an offset
 * follow GROUP TOPIC              prints the time in ms and the group's committed offsets, whenever they change
 * </pre>
 */
public final class Client {
    private static final Duration PATIENCE = Duration.ofMinutes(2);
    private static final Duration STEP = Duration.ofMillis(50);

    private final Map<String, Object> settings = new HashMap<>();

    private Client(String address) {
        settings.put("bootstrap.servers", address);
        settings.put("default.api.timeout.ms", (int) PATIENCE.toMillis());
    }

    public static void main(String[] args) throws ExecutionException, InterruptedException, IOException {
        Client client = new Client(args[0]);
        switch (args[1]) {
            case "create" -> client.create(List.of(args).subList(2, args.length));
            case "write" -> client.write();
            case "read" -> client.read(args[2], Long.parseLong(args[3]));
            case "trim" -> client.trim(new TopicPartition(args[2], Integer.parseInt(args[3])), Long.parseLong(args[4]));
            case "follow" -> client.follow(args[2], args[3]);
            default -> throw new IllegalArgumentException("unknown command " + args[1]);
        }
    }

    private void create(List<String> topics) throws ExecutionException, InterruptedException {
        List<NewTopic> wanted = new ArrayList<>();
        for (String topic : topics) {
            String[] parts = topic.split(":");
            wanted.add(new NewTopic(parts[0], Integer.parseInt(parts[1]), (short) 1));
        }
        try (Admin admin = Admin.create(settings)) {
            admin.createTopics(wanted).all().get();
        }
    }

    private void write() throws IOException {
        settings.put("delivery.timeout.ms", 600_000);
        settings.put("batch.size", 1 << 17);
        AtomicReference<Exception> failure = new AtomicReference<>();
        ByteArraySerializer bytes = new ByteArraySerializer();
        try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings, bytes, bytes);
                BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, ISO_8859_1))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                String[] parts = line.split("\t", 4);
                Integer partition = parts[1].isEmpty() ? null : Integer.valueOf(parts[1]);
                byte[] key = parts[2].isEmpty() ? null : parts[2].getBytes(ISO_8859_1);
                producer.send(
                        new ProducerRecord<>(parts[0], partition, key, parts[3].getBytes(ISO_8859_1)),
                        (written, error) -> failure.compareAndSet(null, error));
            }
        }
        if (failure.get() != null) {
            throw new IOException(failure.get());
        }
    }

    private void read(String topic, long least) throws IOException {
        settings.put("isolation.level", "read_committed");
        settings.put("auto.offset.reset", "earliest");
        settings.put("fetch.max.wait.ms", (int) STEP.toMillis());
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, bytes, bytes);
                PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, ISO_8859_1)) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition()))
                    .toList();
            consumer.assign(partitions);
            long count = 0;
            long deadline = System.nanoTime() + PATIENCE.toNanos();
            while (count < least || !isAtEnd(consumer, partitions)) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(STEP)) {
                    out.println(topic + "\t" + record.partition() + "\t"
                            + text(record.key()) + "\t" + text(record.value()));
                    count++;
                    deadline = System.nanoTime() + PATIENCE.toNanos();
                }
                if (System.nanoTime() > deadline) {
                    throw new IOException(topic + " has only " + count + " records, of " + least);
                }
            }
        }
    }

    private static boolean isAtEnd(KafkaConsumer<?, ?> consumer, List<TopicPartition> partitions) {
        return partitions.stream().allMatch(partition -> consumer.currentLag(partition).orElse(1) == 0);
    }

    private static String text(byte[] bytes) {
        return bytes == null ? "" : new String(bytes, ISO_8859_1);
    }

    private void trim(TopicPartition partition, long offset) throws ExecutionException, InterruptedException {
        try (Admin admin = Admin.create(settings)) {
            admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(offset))).all().get();
        }
    }

    private void follow(String group, String topic) throws InterruptedException {
        try (Admin admin = Admin.create(settings)) {
            String last = null;
            while (!System.out.checkError()) {
                try {
                    String offsets = offsets(admin, group, topic);
                    if (!offsets.equals(last)) {
                        System.out.println(System.currentTimeMillis() + offsets);
                    }
                    last = offsets;
                } catch (ExecutionException error) {
                    System.err.println("cannot read the offsets: " + error.getCause());
                }
                Thread.sleep(STEP.toMillis());
            }
        }
    }

    private static String offsets(Admin admin, String group, String topic)
            throws ExecutionException, InterruptedException {
        StringBuilder text = new StringBuilder();
        Map<TopicPartition, OffsetAndMetadata> all =
                admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        all.forEach((partition, committed) -> {
            if (committed != null && partition.topic().equals(topic)) {
                text.append(' ').append(partition.partition()).append(':').append(committed.offset());
            }
        });
        return text.toString();
    }
}
