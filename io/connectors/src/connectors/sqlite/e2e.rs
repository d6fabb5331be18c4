//! SQLite, against the `sqlite3` shell.

use crate::connectors::{EVERY_TYPE, EVERY_TYPE_STREAM, reload, shows, start_controlled};
use crate::support::{Folder, Ran, Running, eventually};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// What the shell prints, or its complaint.
pub fn try_sql(database: &Path, sql: &str) -> Result<String, String> {
    let ran =
        Ran::from(Command::new("sqlite3").args(["-cmd", ".timeout 20000"]).arg(database).arg(sql).output().unwrap());
    if ran.status == 0 { Ok(ran.stdout) } else { Err(ran.stderr) }
}

#[track_caller]
fn sql(folder: &Folder, sql: &str) -> String {
    try_sql(&folder.path("home.db"), sql).unwrap()
}

#[track_caller]
fn comes_to_hold(folder: &Folder, query: &str, rows: &str) {
    eventually(rows, || try_sql(&folder.path("home.db"), query).is_ok_and(|found| found == rows));
}

/// A shell in the middle of a transaction.
pub struct Shell(#[allow(dead_code)] Running);

impl Shell {
    pub fn holding(database: &Path, statements: &str) -> Self {
        let mut command = Command::new("sqlite3");
        command.args(["-cmd", ".timeout 20000"]).arg(database).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = Running(command.spawn().unwrap());
        writeln!(shell.0.stdin.as_ref().unwrap(), "{statements}; SELECT 'held';").unwrap();
        assert!(BufReader::new(shell.0.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "held"));
        Self(shell)
    }
}

fn run(folder: &Folder, network: &str) -> Ran {
    folder.write("n.mdsl", network);
    folder.dsm("run n.mdsl --rejects rejects")
}

fn numbers(count: u64, line: impl Fn(u64) -> String) -> String {
    (1..=count).map(|n| line(n) + "\n").collect()
}

#[test]
fn every_type_comes_back_as_it_went_from_a_database_beside_the_network() {
    let write =
        format!(r#"{EVERY_TYPE_STREAM} r s = in("../all.jsonl"); out("sqlite://home.db", table: "a \"t\"", s);"#);
    let read = format!(r#"{EVERY_TYPE_STREAM} r s = in("sqlite://home.db", table: "a \"t\""); out("-", s);"#);
    let folder = Folder::with(&[("all.jsonl", EVERY_TYPE), ("site/write.mdsl", &write), ("site/read.mdsl", &read)]);
    folder.dsm("run site/write.mdsl --strict").ok();
    assert!(folder.path("site/home.db").exists() && !folder.path("site/home.db-wal").exists());
    assert_eq!(folder.dsm("run site/read.mdsl --strict").ok(), EVERY_TYPE);
}

#[test]
#[ignore = "needs sqlite3"]
fn columns_have_types_that_sql_can_work_with() {
    let folder = Folder::with(&[("all.jsonl", EVERY_TYPE)]);
    run(&folder, &format!(r#"{EVERY_TYPE_STREAM} r s = in("all.jsonl"); out("sqlite://home.db", table: "t", s);"#))
        .ok();
    let query = "SELECT date(ts), typeof(n), x, ok, took, hex(raw), list ->> 0, slot ->> 'name' FROM t LIMIT 2";
    assert_eq!(sql(&folder, query), "2027-02-03|integer|0.1|1|90.5|00FF10|1.5|a\n2027-02-03|null||||||\n");
    let inferred = folder.dsm("infer sqlite://home.db").ok();
    for field in ["time ts;", "int n;", "bool ok;", "bytes raw;", "[float] list;", r#"table: "t""#] {
        assert!(inferred.contains(field), "no {field} in {inferred}");
    }
    assert_eq!(run(&folder, &inferred).ok().lines().count(), 3);
}

#[test]
#[ignore = "needs sqlite3"]
fn a_refused_row_is_a_reject_and_costs_no_other() {
    let folder = Folder::with(&[("n.jsonl", &numbers(100, |n| format!("{{\"n\":{n}}}")))]);
    sql(
        &folder,
        "CREATE TABLE known (n INTEGER PRIMARY KEY); INSERT INTO known SELECT value FROM generate_series(1, 99);
         CREATE TABLE t (n INTEGER CHECK (n % 10) UNIQUE ON CONFLICT ROLLBACK REFERENCES known DEFERRABLE INITIALLY DEFERRED);
         INSERT INTO t VALUES (5); DELETE FROM known WHERE n = 77",
    );
    let ran = run(&folder, r#"stream r { int n; } r s = in("n.jsonl"); out("sqlite://home.db", table: "t", s);"#);
    ran.says(0, &["sqlite://home.db/t: the database refused it: CHECK constraint failed"]);
    assert_eq!(sql(&folder, "SELECT count(*), count(ts), sum(n) FROM t"), format!("89|88|{}\n", 5050 - 550 - 77));
    let rejects = folder.read("rejects");
    assert_eq!(rejects.lines().count(), 12);
    assert!(
        rejects.contains("FOREIGN KEY") && rejects.contains("UNIQUE") && rejects.contains(r#"n\":77"#),
        "{rejects}"
    );
}

#[test]
#[ignore = "needs sqlite3"]
fn rows_wait_out_a_lock_and_an_edit_adds_a_column() {
    let network = |more: &str| {
        format!(
            r#"stream r {{ int n; }} r s = in("-"); out("-", s); s |> map(m = n{more}) |> out("sqlite://home.db", table: "t");"#
        )
    };
    let (folder, mut dsm) = start_controlled(&network(""));
    let mut input = dsm.0.stdin.take().unwrap();
    writeln!(input, "{{\"n\":1}}").unwrap();
    comes_to_hold(&folder, "SELECT n FROM t", "1\n");
    let lock = Shell::holding(&folder.path("home.db"), "BEGIN IMMEDIATE");
    writeln!(input, "{{\"n\":2}}").unwrap();
    shows(&folder, "err", "database is locked");
    reload(&folder, &network(", twice = 2 * n"));
    writeln!(input, "{{\"n\":3}}").unwrap();
    shows(&folder, "out", "\"n\":3");
    drop(lock);
    comes_to_hold(&folder, "SELECT n, twice FROM t", "1|\n2|\n3|6\n");

    sql(&folder, "DROP TABLE t");
    writeln!(input, "{{\"n\":4}}").unwrap();
    comes_to_hold(&folder, "SELECT n FROM t", "4\n");
    ["home.db", "home.db-wal", "home.db-shm"].iter().for_each(|name| std::fs::remove_file(folder.path(name)).unwrap());
    writeln!(input, "{{\"n\":5}}").unwrap();
    comes_to_hold(&folder, "SELECT n FROM t", "5\n");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_run_over_files_waits_for_a_reader_of_a_rollback_journal() {
    let folder = Folder::with(&[("n.jsonl", "{\"n\":1}\n")]);
    folder.write("n.mdsl", r#"stream r { int n; } r s = in("n.jsonl"); out("sqlite://home.db", table: "t", s);"#);
    sql(&folder, "CREATE TABLE t (ts, n); INSERT INTO t (n) VALUES (0)");
    let reader = Shell::holding(&folder.path("home.db"), "BEGIN; SELECT * FROM t");
    let log = std::fs::File::create(folder.path("err")).unwrap();
    let mut dsm = Running(folder.command("run n.mdsl").stderr(log).spawn().unwrap());
    shows(&folder, "err", "database is locked");
    drop(reader);
    assert_eq!(dsm.exit_status(), Some(0));
    assert_eq!(sql(&folder, "SELECT n FROM t; PRAGMA journal_mode"), "0\n1\ndelete\n");
}

/// Kills a run once the table has rows that no checkpoint holds. It cannot end first, since little of what it prints is read.
fn crash(folder: &Folder) {
    let mut dsm = Running(folder.command("run n.mdsl --state state").stdout(Stdio::piped()).spawn().unwrap());
    dsm.0.stdout.as_mut().unwrap().read_exact(&mut [0; 64 << 10]).unwrap();
    comes_to_hold(folder, "SELECT count(*) > 1000 FROM t", "1\n");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_file_that_is_read_again_after_a_crash_and_an_edit_adds_each_row_once() {
    const ROWS: u64 = 60_000;
    let rows = numbers(ROWS, |n| format!("{{\"ts\":{},\"n\":{n}}}", 1_700_000_000 + n / 3));
    for (stamp, edit) in [("", "map(m = n)"), ("time ts;", "map(m = n)"), ("time ts;", "filter(n > 30)")] {
        let network = |step: &str| {
            format!(
                r#"stream r {{ {stamp} int n; }} r s = in("n.jsonl"); out("-", s); s |> {step} |> out("sqlite://home.db", table: "t");"#
            )
        };
        let folder = Folder::with(&[("n.jsonl", &rows), ("n.mdsl", &network("filter(n > 0)"))]);
        crash(&folder);
        folder.write("n.mdsl", &network(edit));
        folder.dsm("run n.mdsl --state state").ok();
        assert_eq!(
            sql(&folder, "SELECT count(*), count(DISTINCT n) FROM t"),
            format!("{ROWS}|{ROWS}\n"),
            "{stamp} {edit}"
        );
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_lookup_table_is_read_again_at_each_reload() {
    let network = r#"stream r { int n; } stream room { int n; string name; }
        r s = in("-"); room rooms = in("sqlite://../rooms.db", query: "SELECT n, name FROM rooms; ");
        out("-", ejoin(by: n, s, rooms));"#;
    let outer = Folder::with(&[]);
    let database = outer.path("rooms.db");
    try_sql(&database, "CREATE TABLE rooms (n, name); INSERT INTO rooms VALUES (1, 'hall')").unwrap();
    let network = network.replace("../rooms.db", &database.to_string_lossy());
    let (folder, mut dsm) = start_controlled(&network);
    let mut input = dsm.0.stdin.take().unwrap();
    writeln!(input, "{{\"n\":1}}").unwrap();
    shows(&folder, "out", "hall");
    try_sql(&database, "UPDATE rooms SET name = 'porch'").unwrap();
    reload(&folder, &network);
    writeln!(input, "{{\"n\":1}}").unwrap();
    shows(&folder, "out", "porch");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_table_is_sorted_as_a_file_is_and_only_its_new_rows_are_read_after_a_restart() {
    let network = r#"stream r { time ts; float x; } r s = in("sqlite://home.db", table: "t", zone: "Europe/Oslo");
                     out("x.txt", payload: x, s); out("y.jsonl", s);"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    sql(
        &folder,
        "CREATE TABLE t (TS, x); INSERT INTO t VALUES ('2027-01-01 12:00', 1), (1798804800, '2,5'), (NULL, 3)",
    );
    folder.dsm("run n.mdsl --state state").says(0, &["sqlite://home.db/t:3: `ts`: the time is missing"]);
    assert!(folder.read("y.jsonl").starts_with(r#"{"ts":"2027-01-01T11:00:00.000Z""#));
    sql(&folder, "INSERT INTO t VALUES ('2027-01-02', 4)");
    folder.dsm("run n.mdsl --state state").ok();
    assert_eq!(folder.read("x.txt"), "1.0\n2.5\n4.0\n");
    sql(&folder, "UPDATE t SET x = 9");
    folder.dsm("run n.mdsl --state state").says(0, &["has changed since it was read"]);
    assert_eq!(folder.read("x.txt"), "1.0\n2.5\n4.0\n");
    sql(&folder, "DELETE FROM t; INSERT INTO t VALUES ('2027-01-03', 2), ('2027-01-02', 1)");
    run(
        &folder,
        r#"stream r { time ts; float x; } r s = in("sqlite://home.db", table: "t");
                    s |> aggregate(window: batch(1d), x = sum(x)) |> out("x.txt", payload: x);"#,
    )
    .ok();
    assert_eq!(folder.read("x.txt"), "1.0\n2.0\n");
}

#[test]
fn mistakes_are_named() {
    let folder =
        Folder::with(&[("n.jsonl", "{\"n\":1}\n"), ("text.db", "not a database, but long enough for a header")]);
    let write = |call: &str| run(&folder, &format!(r#"stream r {{ int n; }} r s = in("n.jsonl"); {call};"#));
    write(r#"out("sqlite://home.db", s)"#).says(2, &["needs a `table`"]);
    write(r#"out("sqlite://home.db", table: "t", payload: n, s)"#).says(2, &["`payload` does not apply to a database"]);
    write(r#"out("sqlite://home.db", table: "t", map(N = n, s))"#).says(2, &["takes `n` and `N` for one column"]);
    write(r#"out("sqlite://no/home.db", table: "t", s)"#).says(1, &["there is no folder no"]);
    write(r#"out("sqlite://home.db", table: "t", s)"#).ok();
    let read =
        |rest: &str| run(&folder, &format!(r#"stream r {{ int nn; }} r s = in("sqlite://{rest}); out("-", s);"#));
    read(r#"home.db""#).says(2, &["either `table` or `query`"]);
    read(r#"home.db", table: "t""#).says(1, &["there is no column `nn`", "did you mean `n`"]);
    read(r#"home.db", table: "u""#).says(1, &["no such table: u"]);
    read(r#"home.db", query: "DELETE FROM t RETURNING n AS nn""#).says(1, &["must be a `SELECT`"]);
    let endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT max(n) AS nn FROM c";
    read(&format!(r#"home.db", query: "{endless}", timeout: 200ms"#)).says(1, &["gave no row in 200ms"]);
    run(&folder, r#"stream r { int n; } r s = in("home.db"); out("-", s);"#).says(1, &["sqlite://home.db"]);
    folder.dsm("infer home.db").says(1, &["sqlite://home.db"]);
    write(r#"out("home.db", s)"#).says(2, &["sqlite://"]);
    read(r#"text.db", table: "t""#).says(1, &["file is not a database"]);
    read(r#"none.db", table: "t""#).says(1, &["sqlite://none.db", "No such file"]);
    assert!(!folder.path("none.db").exists());
}

#[test]
fn an_endless_result_fails_its_poll_and_gives_no_row() {
    let endless =
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT zeroblob(100000) AS raw FROM c";
    let folder = Folder::with(&[("empty.db", "")]);
    let location = format!("sqlite://{}", folder.path("empty.db").display());
    let (folder, _dsm) = start_controlled(&format!(
        r#"stream r {{ bytes raw; }} r s = in("{location}", query: "{endless}", every: 1h); out("-", s);"#
    ));
    shows(&folder, "err", "larger than the limit of 64 MiB");
    assert_eq!(folder.read("out"), "");
}
