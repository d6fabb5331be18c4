import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import moa.classifiers.trees.HoeffdingTree;
import moa.core.Utils;

/** MOA's Hoeffding tree, called directly on instances in memory: it predicts each, and then learns from it. */
public final class Peer {
    private Peer() {
    }

    /** MOA's defaults are dsm's, but for the confidence of a split. */
    private static HoeffdingTree tree() {
        HoeffdingTree tree = new HoeffdingTree();
        tree.splitConfidenceOption.setValue(0.001);
        tree.prepareForUse();
        return tree;
    }

    /** A number, or a word's position among the words of its column so far. */
    private static double value(String cell, List<String> words) {
        if (words == null) {
            return Double.parseDouble(cell);
        }
        if (!words.contains(cell)) {
            words.add(cell);
        }
        return words.indexOf(cell);
    }

    /** Reads rows under a header such as "float a,string b,bool class". The last column is the class. */
    private static Instance[] load(Path file) throws IOException {
        String[] columns;
        try (Stream<String> lines = Files.lines(file)) {
            columns = lines.findFirst().orElseThrow().split(",");
        }
        List<List<String>> words = new ArrayList<>();
        for (String column : columns) {
            words.add(column.startsWith("float ") ? null : new ArrayList<>());
        }
        Instance[] rows;
        try (Stream<String> lines = Files.lines(file)) {
            rows = lines.skip(1).map(line -> {
                String[] cells = line.split(",");
                double[] values = new double[cells.length];
                for (int n = 0; n < cells.length; n++) {
                    values[n] = value(cells[n], words.get(n));
                }
                return new DenseInstance(1, values);
            }).toArray(Instance[]::new);
        }
        List<Attribute> attributes = new ArrayList<>();
        for (int n = 0; n < columns.length; n++) {
            attributes.add(words.get(n) == null ? new Attribute(columns[n]) : new Attribute(columns[n], words.get(n)));
        }
        InstancesHeader header = new InstancesHeader(new Instances("rows", attributes, 0));
        header.setClassIndex(columns.length - 1);
        for (Instance row : rows) {
            row.setDataset(header);
        }
        return rows;
    }

    public static void main(String[] args) throws Exception {
        // Start-up includes making a tree.
        tree();
        Driver.ready();
        Instance[] rows = load(Path.of(args[1]));
        Driver.serve(tally -> {
            HoeffdingTree tree = tree();
            tree.setModelContext((InstancesHeader) rows[0].dataset());
            int right = 0;
            tally.start();
            for (Instance row : rows) {
                if (Utils.maxIndex(tree.getVotesForInstance(row)) == (int) row.classValue()) {
                    right++;
                }
                tree.trainOnInstance(row);
            }
            tally.stop();
            tally.count((int) tree.trainingWeightSeenByModel());
            tally.setAccuracy((double) right / rows.length);
        });
    }
}
