//! `save:` and `load:` of `dtree`.

use crate::support::{Folder, root};

const SOURCE: &str =
    r#"stream r { time ts; string room; string person; float lux; string blinds; float heat; } r s = in("r.csv");"#;
const TRAIN: &str = r#"t = dtree(label: blinds, features: [person, lux], by: room, grace: 50, save: "m.tree", s);"#;
const PREDICT: &str = r#"out("-", format: csv, s |> select(lux, room, person) |> dtree(load: "m.tree", by: room) |> select(prediction));"#;

/// In the hall, the blinds are down when it is bright and somebody is in. In the loft they are always up.
fn readings(numbers: std::ops::Range<usize>) -> String {
    let row = |n: usize| {
        let room = ["hall", "loft"][n % 2];
        let person = ["in", "out"][n % 3 / 2];
        let lux = n * 37 % 1101;
        let blinds = if room == "hall" && lux > 500 && person == "in" { "down" } else { "up" };
        format!("{},{room},{person},{lux},{blinds},{}\n", 1_801_641_600 + n, 20 + lux / 100)
    };
    numbers.map(row).collect()
}

fn folder() -> Folder {
    Folder::with(&[("r.csv", &format!("ts,room,person,lux,blinds,heat\n{}", readings(0..2000)))])
}

fn run(folder: &Folder, statements: &str) -> crate::support::Ran {
    folder.write("n.mdsl", &format!("{SOURCE}\n{statements}"));
    folder.dsm("run n.mdsl")
}

fn bytes(folder: &Folder, name: &str) -> Vec<u8> {
    std::fs::read(folder.path(name)).unwrap()
}

/// How many of the predictions are the labels of the readings.
fn right(predictions: &str) -> usize {
    let readings = readings(0..2000);
    let pairs = predictions.lines().skip(1).zip(readings.lines());
    pairs.filter(|(prediction, reading)| prediction.split(',').nth(1) == reading.split(',').nth(4)).count()
}

#[test]
fn another_network_predicts_from_a_saved_file_and_so_from_each_version() {
    let folder = folder();
    run(&folder, TRAIN).ok();
    assert!(right(&run(&folder, PREDICT).ok()) > 1950);
    std::fs::copy(root().join("cli/tests/fixtures/trees-1"), folder.path("m.tree")).unwrap();
    assert!(right(&run(&folder, PREDICT).ok()) > 1950);
}

#[test]
fn training_in_two_runs_gives_the_predictions_of_one() {
    for label in ["blinds", "heat"] {
        let network = format!(
            r#"out("-", dtree(label: {label}, features: [person, lux], by: room, grace: 50, drift: true, load: "m.tree", save: "m.tree", s));"#
        );
        let whole = run(&folder(), &network).ok();
        let parts = folder();
        let run_part = |numbers| {
            parts.write("r.csv", &format!("ts,room,person,lux,blinds,heat\n{}", readings(numbers)));
            run(&parts, &network).ok()
        };
        // The middle run has nothing for the loft.
        assert!([0..900, 900..901, 901..2000].map(run_part).concat() == whole, "{label}");
    }
}

#[test]
fn a_frozen_tree_learns_nothing_and_a_key_without_one_is_named() {
    let folder = folder();
    run(&folder, TRAIN).ok();
    let misled = r#"wrong = select(room, person, lux, blinds = "down", s);
                    out("-", format: csv, wrong |> dtree(load: "m.tree", by: room, frozen: true) |> select(prediction));"#;
    assert_eq!(run(&folder, misled).ok(), run(&folder, PREDICT).ok());
    assert_ne!(run(&folder, &misled.replace("true", "false")).ok(), run(&folder, PREDICT).ok());
    run(&folder, &PREDICT.replace("lux, room", r#"lux, room = "den""#)).says(0, &[r#"no tree for {"room":"den"}"#]);
}

#[test]
fn a_file_that_does_not_fit_is_refused() {
    let folder = folder();
    run(&folder, TRAIN).ok();
    let saved = bytes(&folder, "m.tree");
    std::fs::write(folder.path("cut.tree"), &saved[..saved.len() - 9]).unwrap();
    for (call, message) in [
        (r#"load: "none.tree", by: room, s"#, "cannot read"),
        (r#"load: "r.csv", by: room, s"#, "not a file that `dtree` has saved"),
        (r#"load: "cut.tree", by: room, s"#, "damaged or cut short"),
        (r#"load: "m.tree", s"#, "a tree for each `string room`"),
        (r#"load: "m.tree", by: room, features: [lux], s"#, "`features: lux, person`"),
        (r#"load: "m.tree", by: room, label: heat, s"#, "`label: blinds`"),
        (r#"load: "m.tree", by: room, select(room, lux, s)"#, "need the field `person`"),
        (r#"load: "m.tree", by: room, select(room, lux, person = 1, s)"#, "is an int here, but was a string"),
    ] {
        run(&folder, &format!("t = dtree({call});")).says(2, &["n.mdsl:2:", message]);
    }
}

#[test]
fn saving_destroys_nothing_else() {
    let folder = folder();
    folder.write("notes.txt", "Buy milk.");
    for (statements, message) in [
        (TRAIN.replace("m.tree", "notes.txt"), "not replaced"),
        (TRAIN.replace("m.tree", "none/m.tree"), "cannot write"),
        (format!(r#"{TRAIN} out("m.tree", format: json, t);"#), "the same file"),
    ] {
        let ran = run(&folder, &statements);
        assert!(ran.status != 0 && ran.stderr.contains(message), "{}", ran.stderr);
    }
    assert_eq!(folder.read("notes.txt"), "Buy milk.");

    folder.write("n.mdsl", &format!(r#"{SOURCE} {TRAIN} test "t" {{ give s {{lux: 1, blinds: "up"}}; expect t; }}"#));
    folder.dsm("test n.mdsl").ok();
    assert!(!folder.path("m.tree").exists());

    run(&folder, TRAIN).ok();
    let saved = bytes(&folder, "m.tree");
    folder.append("r.csv", &format!("{}1801649999,hall,in,bright,up,1\n", readings(2000..2100)));
    assert_eq!(folder.dsm("run n.mdsl --strict").status, 1);
    assert!(bytes(&folder, "m.tree") == saved);
}

#[test]
fn a_live_run_saves_when_it_stops_and_keeps_the_trees_of_an_earlier_run() {
    let folder = folder();
    let followed = SOURCE.replace(r#""r.csv""#, r#""r.csv", follow: true"#);
    run(&folder, &TRAIN.replace("50", "500")).ok();
    let earlier = bytes(&folder, "m.tree");
    folder.write("live.mdsl", &format!(r#"{followed} {TRAIN} out("o.jsonl", t);"#));
    folder.dsm_until("run live.mdsl --state st", "o.jsonl", 2000).says(0, &["m.tree.1"]);
    assert!(bytes(&folder, "m.tree.1") == earlier && right(&run(&folder, PREDICT).ok()) > 1950);

    let first = bytes(&folder, "m.tree");
    folder.append("r.csv", &readings(2000..2010));
    folder.dsm_until("run live.mdsl --state st", "o.jsonl", 2010).ok();
    assert!(bytes(&folder, "m.tree") != first && !folder.path("m.tree.2").exists());
}

#[test]
fn a_restart_takes_up_a_new_file_and_keeps_its_own_trees_through_an_edit_otherwise() {
    let folder = folder();
    let followed = SOURCE.replace(r#""r.csv""#, r#""q.csv", follow: true"#).replace("float heat;", "");
    let network = format!(r#"{followed} t = dtree(load: "m.tree", by: room, s); out("o.csv", select(prediction, t));"#);
    folder.write("q.csv", "ts,room,person,lux,blinds\n");
    let mut lines = 1;
    let mut ask = |network: &str, rows: &str| {
        folder.write("live.mdsl", network);
        folder.append("q.csv", rows);
        lines += rows.lines().count();
        folder.dsm_until("run live.mdsl --state st", "o.csv", lines);
        folder.read("o.csv").trim_end().rsplit(',').next().unwrap().to_string()
    };
    run(&folder, TRAIN).ok();
    assert_eq!(ask(&network, &"1801641600,loft,in,900,tilted\n".repeat(1500)), "tilted");
    assert_eq!(ask(&network.replace("by:", "frozen: true, tie: 0.1, by:"), "1801641601,loft,in,900,\n"), "tilted");
    run(&folder, &TRAIN.replace("50", "60")).ok();
    assert_eq!(ask(&network, "1801641602,loft,in,900,\n"), "up");
}
