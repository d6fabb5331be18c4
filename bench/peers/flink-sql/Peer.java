import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Flink SQL in streaming mode, in an embedded cluster: one slot, object reuse, state on the heap and no checkpoints.
 * Each round reads the file of statements anew. It is timed from when its job has been planned and submitted.
 */
public final class Peer {
    private static final Map<String, String> SETTINGS = Map.of(
        "rest.bind-address", "127.0.0.1",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1",
        "parallelism.default", "1",
        "pipeline.object-reuse", "true",
        "table.local-time-zone", "UTC");

    private Peer() {
    }

    private static void run(Path file, Driver.Tally tally) throws Exception {
        TableEnvironment environment = TableEnvironment.create(
            EnvironmentSettings.newInstance().withConfiguration(Configuration.fromMap(SETTINGS)).build());
        String statements = Files.readString(file).replace("FOLDER", file.toAbsolutePath().getParent().toString());
        TableResult last = null;
        for (String statement : statements.strip().split(";")) {
            last = environment.executeSql(statement);
        }
        tally.start();
        last.await();
        tally.stop();
    }

    public static void main(String[] args) throws Exception {
        Driver.ready();
        Driver.serve(tally -> run(Path.of(args[0]), tally));
    }
}
