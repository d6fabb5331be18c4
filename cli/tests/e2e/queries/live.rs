//! `dsm query --control`, and queries at the console.

use super::{PIPED, ask, campus, columns, folder, reading, submit};
use crate::controlled::Controlled;
use crate::support::{Running, eventually, root};
use rustix::process::Signal;
use serde_json::json;

const ALL: &str = "SELECT ?e.n, ?e.sensor FROM ?e a RANGE[, ]";

fn start(more: &str, options: &str) -> Controlled {
    Controlled::start_in(folder(&(campus(PIPED, "10s") + more), ["", ""]), &format!("net.mdsl {options}"))
}

/// A query's `history` has a thread, so the number of stages shows whether it is still there.
fn threads(net: &Controlled) -> usize {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", net.run.0.id())).unwrap();
    let names = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok());
    names.filter(|name| name.trim() == "dsm-stage").count()
}

#[test]
fn a_query_gives_the_past_then_live_rows_and_goes_with_its_client() {
    let mut net = start("", "");
    net.feed(&[reading(1, "s0", 9.0), reading(2, "s3", 9.0), reading(3, "s2", 9.0)].concat());
    let before = threads(&net);
    for (signal, status) in [(Signal::INT, Some(0)), (Signal::KILL, None)] {
        let query = "SELECT ?e.n FROM ?e a {?e c:room ?r . ?r a c:Office} RANGE[1970-01-01, ]";
        let mut client = submit(&net.folder, "rows", query);
        net.sees("rows", "\"n\":3");
        if status.is_some() {
            net.feed(&reading(4, "s1", 9.0));
        }
        net.sees("rows", "\"n\":4");
        assert_eq!(columns(&net.folder.read("rows"), &["n"]), "1 3 4");
        assert!(threads(&net) > before);
        client.signal(signal);
        assert_eq!(client.exit_status(), status);
        eventually("the query to go", || threads(&net) == before);
    }
    net.stop();
}

#[test]
fn a_query_outlasts_a_reload_until_its_stream_goes() {
    let mut net = start("", "");
    let mut client = submit(&net.folder, "rows", ALL);
    net.feed(&reading(1, "s0", 9.0));
    net.sees("rows", "\"n\":1");
    net.folder.append("net.mdsl", "out(\"copy.jsonl\", a);");
    let report = net.reload().ok();
    assert!(!report.contains("query"), "{report}");
    net.feed(&reading(2, "s0", 9.0));
    net.sees("rows", "\"n\":2");
    net.folder.write("net.mdsl", &campus(PIPED, "10s").replace("a = archive(\"a\"", "other = archive(\"other\""));
    net.reload().ok();
    assert_eq!(client.exit_status(), Some(1));
    assert!(net.folder.read("rows.err").contains("no longer fits"));
    assert_eq!(columns(&net.folder.read("rows"), &["n"]), "1 2");
    net.stop();
}

#[test]
fn a_client_that_reads_nothing_holds_up_nothing() {
    const COUNT: i64 = 600;
    let mut net = start("out(\"copy.jsonl\", select(n, a));", "");
    let [mut patient, mut hasty] = [ALL, "SELECT ?e.n, ?e.sensor FROM ?e raw_a"].map(|text| {
        let mut client = net.connect();
        client.send(json!({ "request": "query", "text": text }));
        client
    });
    let is_answered =
        |client: &crate::controlled::Connection| rustix::io::ioctl_fionread(client.0.get_ref()).unwrap() > 0;
    let mut fed = 0;
    eventually("both queries", || {
        net.feed(&reading(0, "s0", 1.0));
        fed += 1;
        is_answered(&patient) && is_answered(&hasty)
    });
    let wide = "x".repeat(64 << 10);
    (1..=COUNT).for_each(|n| net.feed(&format!("{{\"ts\":\"1970-01-02\",\"sensor\":\"{wide}\",\"n\":{n}}}\n")));
    net.sees("copy.jsonl", &format!("\"n\":{COUNT}}}"));

    let last = std::iter::repeat_with(|| hasty.reply()).find(|reply| reply["reply"] != "output").unwrap();
    assert!(last["why"].as_str().unwrap().contains("fell 16 MiB behind"), "{last}");
    let mut lines = 0;
    while lines < fed + COUNT as usize {
        lines += patient.reply()["text"].as_str().unwrap().matches('\n').count();
    }
    assert_eq!(lines, fed + COUNT as usize);
    net.stop();
}

#[test]
fn the_console_shows_a_table() {
    let mut net = start("", "");
    net.feed(&[reading(1, "s0", 9.0), reading(20, "a\u{1b}[2J", 10.5), reading(90, "s0", 9.0)].concat());
    let query = "SELECT ?e.sensor, ?e.flowrate FROM ?e a RANGE[, 1970-01-01T00:01]";
    eventually("the input", || net.eval("assert(dsm.get('a'):stats().emitted == 3)").status == 0);
    for entry in [query, &format!("dsm.query [=[{query}]=]")] {
        assert_eq!(
            net.eval(entry).ok(),
            "ts                       sensor      flowrate\n\
             1970-01-01 00:00:01.000  s0               9.0\n\
             1970-01-01 00:00:20.000  a\\u{1b}[2J      10.5\n"
        );
    }
    assert_eq!(net.eval("select('#', 1, 2)").ok(), "2\n");
    net.stop();
}

#[test]
fn bad_queries_are_told_why_and_harm_nothing() {
    let mut net = start("", "--strict --rejects rejects");
    net.feed(&[reading(5, "s0", 9.0), reading(2, "s0", 9.0), reading(90, "s0", 9.0)].concat());
    eventually("the input", || net.eval("assert(dsm.get('a'):stats().emitted == 3)").status == 0);
    let told = |query| ask(&net.folder, "query --control control", query);
    told("SELECT ?e FROM ?e raw_a RANGE[2020-01-01, ]").says(1, &["(query):1:25", "not archived", "query `a`"]);
    told("SELECT ?e.nn FROM ?e a").says(1, &["(query):1:8", "no attribute `nn`"]);
    told("SELECT ?e FROM ?e a RANGE[1969-01-01, 1970-01-01T00:01]").says(0, &["before the oldest"]);
    // The late tuple is a reject of the query alone.
    told("SELECT COUNT(*) FROM ?e a WINDOW(time, 1s, batch) RANGE[, 1970-01-01T00:01]").says(0, &["late"]);
    assert_eq!(columns(&told("SELECT ?e.n FROM ?e a RANGE[, 1970-01-01T00:01]").ok(), &["n"]), "5 2");
    let windows = "SELECT COUNT(*) FROM ?e a WINDOW(time, 1s, batch) RANGE[, 1970-01-01T00:01]";
    let in_network = told(windows).ok();
    net.stop();
    assert_eq!(net.folder.read("rejects"), "");
    assert_eq!(ask(&net.folder, "query --archive a=a", windows).says(0, &["late"]).stdout, in_network);
}

#[test]
fn a_value_from_env_is_hidden_and_the_row_is_still_json() {
    let folder = folder(
        &(campus(super::FILES, "10s") + "print(filter(sensor == env(\"WORD\"), b));"),
        [&reading(1, "my hunter22", 1.0), ""],
    );
    let _run = Running(folder.command("run net.mdsl --control control").env("WORD", "hunter22").spawn().unwrap());
    eventually("the socket", || folder.dsm("console --control control -e 1").status == 0);
    assert_eq!(super::rows(&ask(&folder, "query --control control", ALL).ok())[0]["sensor"], "my env(\"WORD\")");
}

#[test]
#[ignore = "needs python3"]
fn the_campus_example_answers_at_noon_as_its_archives_do_afterwards() {
    let mut script = std::process::Command::new("sh");
    script.arg(root().join("examples/campus/noon.sh")).env("DSM", env!("CARGO_BIN_EXE_dsm")).env("PACE", "0.02");
    let output = crate::support::Ran::from(script.output().unwrap());
    assert!(output.stderr.contains("the same rows"), "{}", output.stderr);
    let rows = super::rows(&output.ok());
    let stamps: Vec<&str> = rows.iter().map(|row| row["ts"].as_str().unwrap()).collect();
    // The campus is an hour ahead of UTC.
    assert!(stamps.is_sorted() && stamps[0].starts_with("2027-03-16T08") && stamps[stamps.len() - 1] > "2027-03-16T11");
    assert!(rows.iter().all(|row| row["flowrate"].as_f64() > Some(500.0)));
    let offices: std::collections::BTreeSet<_> = rows.iter().map(|row| row["office"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(offices), ["Admissions", "Dean's office", "Registry"]);
}
