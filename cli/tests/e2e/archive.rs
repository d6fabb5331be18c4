//! `archive`, `history`, `replay` and `dsm archive`.

use crate::controlled::Controlled;
use crate::support::{Folder, eventually, root};

const STORE: &str = r#"stream reading { time ts; float co2; }
    path input = "a.csv";
    reading air = in(input);
    stored = archive("air", air);"#;
const A: &str = "ts,co2\n2027-02-03T08:00,400\n2027-02-03T09:00,410.5\n";
const B: &str = "ts,co2,room\n2027-02-03T09:00,420,hall\n2027-02-03T10:00,,attic\n2027-02-03T09:30,430,hall\n";
const SEGMENT: &str = "air/00000000000000000000.seg";

/// An archive of `A` and then `B`, which has a field more.
fn stored() -> Folder {
    let wider = STORE.replace("float co2;", "float co2; string room;");
    let folder = Folder::with(&[("store.mdsl", STORE), ("wider.mdsl", &wider), ("a.csv", A), ("b.csv", B)]);
    folder.dsm("run store.mdsl").ok();
    folder.dsm("run wider.mdsl --set input=b.csv").ok();
    folder
}

fn column(csv: &str, index: usize) -> Vec<&str> {
    csv.lines().skip(1).map(|line| line.split(',').nth(index).unwrap()).collect()
}

#[test]
fn a_later_run_appends_and_every_format_exports() {
    let folder = stored();
    let info = folder.dsm("archive info air").ok();
    assert!(
        info.starts_with("fields    { time ts; float co2; string room; }\ntuples    5\noldest    2027-02-03T08:00"),
        "{info}"
    );
    assert_eq!(folder.dsm("archive verify air").ok(), "air: all 5 tuples are whole\n");
    assert_eq!(
        folder.dsm("archive export air --from 2027-02-03T09:00 --to 2027-02-03T09:30 --sequence n").ok(),
        "{\"ts\":\"2027-02-03T09:00:00.000Z\",\"co2\":410.5,\"n\":1}\n\
         {\"ts\":\"2027-02-03T09:00:00.000Z\",\"co2\":420.0,\"room\":\"hall\",\"n\":2}\n"
    );
    let csv = folder.dsm("archive export air --format csv --from 2027-01-01").says(0, &["before the oldest"]).stdout;
    assert_eq!(column(&csv, 2), ["", "", "hall", "attic", "hall"]);
    let bson = folder.command("archive export air --format bson").output().unwrap().stdout;
    std::fs::write(folder.path("all.bson"), bson).unwrap();
    folder.write(
        "copy.mdsl",
        r#"stream t { time ts; float co2; string room; } t s = in("all.bson"); out("-", format: csv, s);"#,
    );
    assert_eq!(folder.dsm("run copy.mdsl").ok(), csv);
}

#[test]
fn history_gives_the_past_then_the_file_and_ends() {
    let folder = stored();
    folder.write("c.csv", "ts,co2\n2027-02-03T10:00,440\n2027-02-03T12:00,450\n");
    let history = r#"out("-", format: csv, history(from: "2027-02-03T09:00", to: "2027-02-03T11:00", stored));"#;
    folder.write("past.mdsl", &format!("{STORE} {history}"));
    assert_eq!(
        column(&folder.dsm("run past.mdsl --set input=c.csv").ok(), 1),
        ["410.5", "420.0", "", "430.0", "440.0"]
    );
}

#[test]
fn replay_needs_no_declaration() {
    let folder = stored();
    folder.write(
        "old.mdsl",
        r#"replay("air", from: "2027-02-03T09:00", sort: true, sequence: "n") |> out("-", format: csv);"#,
    );
    assert_eq!(column(&folder.dsm("run old.mdsl").ok(), 3), ["1", "2", "4", "3"]);
}

#[test]
fn mistakes_are_named() {
    let folder = stored();
    for (statements, status, words) in [
        ("history(air) |> print();", 2, "straight from `archive`"),
        (r#"history(from: "2027-02-02", to: "2027-02-01", stored) |> print();"#, 2, "`to` is before `from`"),
        (r#"history(sequence: "co2", stored) |> print();"#, 2, "two fields named `co2`"),
        (r#"archive("b", max_size: "5 pints", air);"#, 2, "is not a size"),
        (r#"archive("./air/", filter(co2 > 0, air));"#, 1, "the same file"),
        (r#"archive("a.csv", air);"#, 1, "cannot make the archive"),
        (r#"replay("absent") |> print();"#, 2, "cannot read the archive"),
    ] {
        folder.write("wrong.mdsl", &format!("{STORE} {statements}"));
        folder.dsm("run wrong.mdsl").says(status, &[words]);
    }
    folder.dsm("archive info .").says(1, &["not an archive"]);
    assert_eq!(folder.dsm("archive verify air").ok(), "air: all 5 tuples are whole\n");
}

#[test]
fn damage_is_reported_and_the_rest_is_read() {
    let folder = stored();
    let mut bytes = std::fs::read(folder.path(SEGMENT)).unwrap();
    bytes[40] ^= 1;
    std::fs::write(folder.path(SEGMENT), &bytes).unwrap();
    let lost = "2 tuples are lost to damage: numbers 0 to 1, before 2027-02-03T09:00";
    folder.dsm("archive verify air").says(1, &[SEGMENT, "bytes 16 to", lost]);
    assert_eq!(folder.dsm("archive export air").says(1, &[lost]).stdout.lines().count(), 3);
    folder.write("past.mdsl", &format!(r#"{STORE} out("-", history(stored));"#));
    assert_eq!(folder.dsm("run past.mdsl").says(0, &[lost]).stdout.lines().count(), 5);
    assert_eq!(std::fs::read(folder.path(SEGMENT)).unwrap(), bytes);
}

#[test]
fn a_newer_version_is_refused() {
    let folder = stored();
    std::fs::write(folder.path(SEGMENT), b"dsm-arch\x63\0\0\0\x6c\x37\xe1\x09").unwrap();
    for command in ["run store.mdsl", "archive info air", "archive verify air", "archive export air"] {
        folder.dsm(command).says(1, &[SEGMENT, "version 99 of the archive format"]);
    }
}

#[test]
fn version_1_is_read() {
    let fixture = root().join("cli/tests/fixtures/archive-1");
    let exported = Folder::with(&[]).command("archive export").arg(&fixture).output().unwrap();
    let expected = std::fs::read_to_string(fixture.with_extension("jsonl")).unwrap();
    assert_eq!(crate::support::Ran::from(exported).ok(), expected);
}

#[test]
fn a_live_archive_has_one_writer_and_any_readers() {
    let network = |flush, rest| {
        format!(
            r#"stream t {{ int n; }} t s = in("-", format: json); stored = archive("air", flush: {flush}, s); {rest}"#
        )
    };
    let mut net = Controlled::start(&[("net.mdsl", &network("10ms", ""))], "");
    let exported = |folder: &Folder| folder.dsm("archive export air --format csv").ok();
    net.feed("{\"n\":1}\n");
    eventually("the flush", || exported(&net.folder).lines().count() == 2);
    net.folder.dsm("run net.mdsl").says(1, &["another process is writing"]);

    net.folder.write("net.mdsl", &network("1h", r#"out("past.csv", history(stored));"#));
    net.reload().ok();
    net.feed("{\"n\":2}\n");
    net.sees("past.csv", ",2\n");
    assert_eq!(column(&exported(&net.folder), 1), ["1"]);
    net.stop();
    assert_eq!(column(&net.folder.read("past.csv"), 1), ["1", "2"]);
    assert_eq!(exported(&net.folder), net.folder.read("past.csv"));
}

#[test]
fn a_test_of_a_network_stores_nothing() {
    let test = r#"recent = history(stored); test "t" { give air {co2: 5}; expect recent {co2: 5}; }"#;
    let folder = Folder::with(&[("net.mdsl", &format!("{STORE} {test}"))]);
    folder.dsm("test net.mdsl").ok();
    assert!(!folder.path("air").exists());
}

#[test]
fn a_live_stream_that_has_gone_quiet_loses_its_old_tuples() {
    let network = r#"stream s { int n; } s rows = in("-", format: json); archive("air", retain: 1s, flush: 0s, rows);"#;
    let mut net = Controlled::start(&[("n.mdsl", network)], "");
    net.feed("{\"n\":1}\n");
    eventually("the deletion", || {
        net.folder.path("air/00000000000000000001.seg").exists() && !net.folder.path(SEGMENT).exists()
    });
    net.stop();
}
