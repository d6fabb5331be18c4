//! A file that is not in order of time gives the results of the sorted file.

use crate::support::{Folder, Ran, Running, eventually};
use rustix::process::Signal;
use std::io::{Read, Write};
use std::process::Stdio;

/// Its results show every tuple, and the one before it.
const NEIGHBOURS: &str = "map(before = prev.n, s)";

fn network(input: &str, result: &str, output: &str) -> String {
    format!("stream r {{ time ts; int n; }} r s = in({input}); out({output}, {result});")
}

/// Each row is a second and a number.
fn csv(rows: &[(i64, usize)]) -> String {
    let lines = rows.iter().map(|(second, n)| format!("{},{n}\n", 1_800_000_000 + second));
    std::iter::once("ts,n\n".into()).chain(lines).collect()
}

/// Many share a stamp.
fn shuffled(count: usize) -> Vec<(i64, usize)> {
    let mut random = fastrand::Rng::with_seed(7);
    (0..count).map(|n| (random.i64(0..count as i64 / 4), n)).collect()
}

/// In order but for the last, so that much has been written before that shows.
fn with_a_straggler(count: usize) -> Vec<(i64, usize)> {
    (0..count).map(|n| (n as i64, n)).chain([(3, count)]).collect()
}

fn results_when_sorted(rows: &[(i64, usize)]) -> String {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|(second, _)| *second);
    let text = network("\"a.csv\", sort: false", NEIGHBOURS, "\"-\"");
    Folder::with(&[("a.csv", &csv(&rows)), ("n.mdsl", &text)]).dsm("run n.mdsl --strict").ok()
}

#[test]
fn every_kind_of_output_gets_the_results_of_the_sorted_file() {
    let newest_first = (0..500).map(|n| (-(n as i64) / 2, n)).collect();
    for rows in [newest_first, shuffled(500), with_a_straggler(20_000)] {
        let expected = results_when_sorted(&rows);
        let folder = Folder::with(&[("a.csv", &csv(&rows)), ("old.jsonl", "old\n"), ("kept.jsonl", "{}\n")]);
        let run = |output: &str, flags: &str| {
            folder.write("n.mdsl", &network("\"a.csv\"", NEIGHBOURS, output));
            let ran = folder.dsm(&format!("run n.mdsl --strict {flags}"));
            assert_eq!(ran.stderr, "");
            ran.ok()
        };
        assert!(run("\"-\"", "") == expected);
        run("\"new.jsonl\"", "");
        run("\"old.jsonl\"", "--threads one");
        run("\"kept.jsonl\", append: true", "");
        run("\"saved.jsonl\"", "--state state");
        for name in ["new.jsonl", "old.jsonl", "saved.jsonl"] {
            assert!(folder.read(name) == expected, "{name}");
        }
        assert!(folder.read("kept.jsonl") == format!("{{}}\n{expected}"));
    }
}

#[test]
fn a_glob_is_sorted_as_its_files_one_after_the_other() {
    let rows = shuffled(900);
    let folder = Folder::with(&[("in/a.csv", &csv(&rows[..300])), ("in/c.csv", &csv(&rows[600..]))]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(csv(&rows[300..600]).as_bytes()).unwrap();
    std::fs::write(folder.path("in/b.csv.gz"), gzip.finish().unwrap()).unwrap();
    folder.write("n.mdsl", &network("\"in/*\"", NEIGHBOURS, "\"-\""));
    assert!(folder.dsm("run n.mdsl --strict").ok() == results_when_sorted(&rows));
}

#[test]
fn two_unordered_files_are_both_sorted() {
    let text = r#"stream r { time ts; int n; } r a = in("a.csv"); r b = in("b.csv");
        out("a.jsonl", map(before = prev.n, a)); out("b.jsonl", map(before = prev.n, b));"#;
    let rows = shuffled(400);
    let folder = Folder::with(&[("a.csv", &csv(&rows)), ("b.csv", &csv(&rows)), ("n.mdsl", text)]);
    folder.dsm("run n.mdsl --strict").ok();
    let expected = results_when_sorted(&rows);
    assert!(folder.read("a.jsonl") == expected && folder.read("b.jsonl") == expected);
}

#[test]
fn a_reject_is_shown_and_kept_once_although_the_run_starts_over() {
    let data = csv(&with_a_straggler(20_000)).replacen(",5\n", ",five\n", 1);
    let folder = Folder::with(&[("a.csv", &data), ("n.mdsl", &network("\"a.csv\"", NEIGHBOURS, "\"o.jsonl\""))]);
    let ran = folder.dsm("run n.mdsl --rejects r.jsonl").says(0, &["1 reject in all"]);
    assert_eq!((ran.stderr.matches("a.csv:7").count(), folder.read("r.jsonl").lines().count()), (1, 1), "{ran:?}");
}

#[test]
fn the_order_of_the_file_stays_where_time_does_not_matter_or_the_user_has_chosen() {
    let folder = Folder::with(&[("a.csv", &csv(&[(9, 0), (1, 1), (8, 2)]))]);
    let run = |input: &str, result: &str| {
        folder.write("n.mdsl", &network(input, &format!("select(n, {result})"), "\"-\", format: csv"));
        let mut command = folder.command("run n.mdsl");
        let ran = Ran::from(command.stdin(std::fs::File::open(folder.path("a.csv")).unwrap()).output().unwrap());
        let numbers: String = ran.stdout.lines().skip(1).filter_map(|line| line.chars().last()).collect();
        (numbers, ran.stderr.matches(": late").count())
    };
    assert_eq!(run("\"a.csv\"", "filter(n >= 0, s)"), ("012".into(), 0));
    assert_eq!(run("\"a.csv\", sort: false", NEIGHBOURS), ("0".into(), 2));
    assert_eq!(run("\"a.csv\", lateness: 2s", NEIGHBOURS), ("120".into(), 0));
    assert_eq!(run("\"-\"", NEIGHBOURS), ("0".into(), 2));
    assert_eq!(run("\"-\", sort: true", NEIGHBOURS), ("120".into(), 0));
}

#[test]
fn a_sort_that_has_no_room_says_so_and_leaves_the_output() {
    let text = r#"stream r { time ts; string n; } r s = in("a.csv"); out("o.jsonl", map(before = prev.n, s));"#;
    let data =
        csv(&shuffled(6000)).replace('\n', &format!("{}\n", "0".repeat(1000))).replacen(&"0".repeat(1000), "", 1);
    let folder = Folder::with(&[("a.csv", &data), ("n.mdsl", text), ("o.jsonl", "old\n")]);
    let ran = Ran::from(folder.command("run n.mdsl").env("TMPDIR", folder.path("gone")).output().unwrap());
    ran.says(1, &["`s`: while sorting", "gone", "TMPDIR"]);
    assert_eq!(folder.read("o.jsonl"), "old\n");
}

#[test]
fn under_state_the_files_that_a_glob_gains_are_sorted_too() {
    let text = network("\"in/*.csv\"", NEIGHBOURS, "\"o.jsonl\"");
    let rows = [(2, 0), (1, 1), (0, 2), (12, 3), (11, 4), (10, 5)];
    let folder = Folder::with(&[("in/1.csv", &csv(&rows[..3])), ("n.mdsl", &text)]);
    folder.dsm("run n.mdsl --state state --strict").ok();
    folder.write("in/2.csv", &csv(&rows[3..]));
    folder.dsm("run n.mdsl --state state --strict").ok();
    assert_eq!(folder.read("o.jsonl"), results_when_sorted(&rows));

    folder.write("in/3.csv", &csv(&[(20, 6), (5, 7)]));
    folder.dsm("run n.mdsl --state state").says(0, &["late", "1 reject in all"]);
    assert_eq!(folder.read("o.jsonl").lines().count(), 7);
}

#[test]
fn a_sort_goes_on_after_a_stop_and_after_a_kill() {
    let rows = shuffled(100_000);
    // Standard output is not read, which holds the run in the middle of delivering.
    let text = network("\"a.csv\"", NEIGHBOURS, "\"o.jsonl\"") + r#" out("-", s);"#;
    let folder = Folder::with(&[("a.csv", &csv(&rows)), ("n.mdsl", &text)]);
    for signal in [Signal::TERM, Signal::KILL] {
        let mut command = folder.command("run n.mdsl --state state --checkpoint-every 20ms");
        let mut running = Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut stdout = running.0.stdout.take().unwrap();
        stdout.read_exact(&mut [0; 200_000]).unwrap();
        eventually("some output", || !folder.read("o.jsonl").is_empty());
        running.signal(signal);
        std::io::copy(&mut stdout, &mut std::io::sink()).unwrap();
        running.exit_status();
        assert!(folder.read("o.jsonl").lines().count() < rows.len());
    }
    folder.dsm("run n.mdsl --state state --strict").ok();
    assert!(folder.read("o.jsonl") == results_when_sorted(&rows));
}
