//! Only memory limits an operator's state, and running short of it never gives a wrong number.

use crate::support::{Folder, Ran};
use serde_json::Value;
use std::fs::File;
use std::process::Command;

/// Every key comes once in each round, and a round takes a second.
fn folder(keys: usize, rounds: usize, input: &str, statements: &str) -> Folder {
    let row = |at: usize| format!("{},{}\n", 1_800_000_000 + at / keys, at % keys);
    let data: String = std::iter::once("ts,k\n".into()).chain((0..keys * rounds).map(row)).collect();
    let text = format!("stream r {{ time ts; int k; }} r s = in(\"{input}\"); {statements}");
    Folder::with(&[("a.csv", &data), ("n.mdsl", &text)])
}

const TOTALS: &str = r#"totals = aggregate(n = count(), by: k, window: batch(1h), s); out("o.jsonl", select(k, n, totals));
    small = aggregate(n = count(), window: batch(1h), s); out("small.jsonl", small);"#;

#[test]
fn no_count_of_keys_changes_a_total() {
    let folder = folder(250_100, 2, "a.csv", TOTALS);
    assert_eq!(folder.dsm("run n.mdsl --strict").says(0, &[]).stderr, "");
    assert_eq!(folder.read("o.jsonl").matches("\"n\":2}").count(), 250_100);
}

#[test]
fn a_run_over_files_fails_and_names_the_operator() {
    let folder = folder(200_000, 1, "a.csv", TOTALS);
    folder.write("o.jsonl", "old\n");
    folder.dsm("run n.mdsl --memory 12MiB").says(1, &["`totals`: out of memory", "`--memory`, which is 12 MiB"]);
    assert_eq!(folder.read("o.jsonl"), "old\n");

    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -d 60000 && exec \"$0\" run n.mdsl", env!("CARGO_BIN_EXE_dsm")]);
    Ran::from(limited.current_dir(folder.path("")).output().unwrap())
        .says(1, &["`totals`: out of memory", "ulimit -d"]);
}

#[test]
fn what_one_row_holds_counts_too() {
    let statements = r#"kinds = aggregate(n = distinct(k), window: batch(1h), s); out("o.jsonl", kinds);
        few = aggregate(n = count(), by: g, window: batch(1h), map(g = k % 1000, s)); out("few.jsonl", few);"#;
    folder(300_000, 1, "a.csv", statements).dsm("run n.mdsl --memory 12MiB").says(1, &["`kinds`: out of memory"]);
}

#[test]
fn a_live_run_drops_what_was_unused_for_longest_and_gives_no_smaller_number() {
    const KEYS: usize = 60_000;
    let folder = folder(KEYS, 2, "-", TOTALS);
    let mut command = folder.command("run n.mdsl --memory 12MiB --rejects r.jsonl");
    let ran = Ran::from(command.stdin(File::open(folder.path("a.csv")).unwrap()).output().unwrap());
    ran.says(0, &["totals: memory is short", "rejects in all"]);
    let lines =
        |name| folder.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let totals = lines("o.jsonl");
    assert!(totals.len() > 1000 && totals.iter().all(|row| row["n"].is_null() || row["n"] == 2));
    assert_eq!(totals.last().unwrap()["k"], KEYS - 1);
    assert!(lines("r.jsonl")[0]["raw"].as_str().unwrap().starts_with(r#"{"key":{"k":0}"#));
    assert_eq!(lines("small.jsonl")[0]["n"], 2 * KEYS);
}

#[test]
fn a_budget_needs_a_unit() {
    folder(1, 1, "a.csv", TOTALS).dsm("run n.mdsl --memory 500").says(2, &["such as 500MB"]);
}
