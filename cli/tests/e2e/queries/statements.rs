//! A `scep` statement through reloads and restarts.

use super::{PIPED, campus, columns, folder, reading, submit};
use crate::controlled::Controlled;
use crate::support::eventually;
use rustix::process::Signal;

/// Writes each rise of at least this much, at one sensor, to the file `name.jsonl`.
fn rises(name: &str, least: u32, range: &str) -> String {
    format!(
        "{name} = scep {{
           SELECT ?x.n, ?y.n FROM a WHERE ?y.flowrate - ?x.flowrate >= {least} WINDOW(time, 1h, sliding)
           {{?x c:source ?s}} {{?y c:source ?s}} {range}
         }};
         out(\"{name}.jsonl\", {name});\n"
    )
}

const RANGES: [&str; 2] = ["", "RANGE[1970-01-01T00:00:01, ]"];

fn network(statements: &[&str]) -> String {
    campus(PIPED, "10s") + &statements.concat()
}

#[track_caller]
fn has_pairs(net: &Controlled, name: &str, pairs: &str) {
    let text = || net.folder.read(&format!("{name}.jsonl"));
    eventually(pairs, || text().matches('\n').count() >= pairs.split(' ').count());
    assert_eq!(columns(&text(), &["x_n", "y_n"]), pairs);
}

#[test]
fn a_query_keeps_its_runs_and_its_place_through_a_stop_and_a_crash() {
    for (range, signal) in RANGES.into_iter().flat_map(|range| [(range, Signal::TERM), (range, Signal::KILL)]) {
        let folder = folder(&network(&[&rises("up", 10, range)]), ["", ""]);
        let mut net = Controlled::start_in(folder, "net.mdsl --state state");
        net.feed(&reading(1, "s0", 0.0));
        let mut client = submit(&net.folder, "asked", "SELECT ?e.n FROM ?e a RANGE[, ]");
        net.sees("asked", "\"n\":1");
        net.feed(&(reading(2, "s1", 0.0) + &reading(3, "s0", 10.0)));
        has_pairs(&net, "up", "1,3");
        net.run.signal(signal);
        net.run.exit_status();
        assert_eq!(client.exit_status(), Some(1));

        let mut net = Controlled::start_in(net.folder, "net.mdsl --state state");
        net.feed(&(reading(4, "s1", 10.0) + &reading(5, "s0", 20.0)));
        has_pairs(&net, "up", "1,3 2,4 1,5 3,5");
        net.stop();
        let log = net.folder.read("log");
        assert!(["warning", "reset", "removed"].iter().all(|word| !log.contains(word)), "{log}");
    }
}

#[test]
fn a_query_that_a_reload_adds_takes_nothing_from_its_twin() {
    for (range, seen_by_new) in RANGES.into_iter().zip(["3,4", "1,2 1,3 1,4 2,4 3,4"]) {
        let mut net = Controlled::start_in(folder(&network(&[&rises("old", 10, range)]), ["", ""]), "net.mdsl");
        net.feed(&(reading(1, "s0", 0.0) + &reading(2, "s0", 10.0)));
        has_pairs(&net, "old", "1,2");
        net.folder.write("net.mdsl", &network(&[&rises("new", 10, range), &rises("old", 10, range)]));
        net.reload().ok();
        net.feed(&(reading(3, "s0", 10.0) + &reading(4, "s0", 20.0)));
        has_pairs(&net, "old", "1,2 1,3 1,4 2,4 3,4");
        has_pairs(&net, "new", seen_by_new);
        net.stop();
    }
}

#[test]
fn an_edited_query_reads_its_range_again_unless_only_its_layout_changed() {
    let query = rises("up", 20, RANGES[1]);
    let mut net = Controlled::start_in(folder(&network(&[&query]), ["", ""]), "net.mdsl");
    net.feed(&[reading(1, "s0", 0.0), reading(2, "s0", 10.0), reading(3, "s0", 20.0)].concat());
    has_pairs(&net, "up", "1,3");
    net.folder.write("net.mdsl", &network(&[&query.replace(" WHERE ", " // a rise\n  WHERE   ")]));
    let report = net.reload().ok();
    assert!(["reset", "added", "removed"].iter().all(|word| !report.contains(word)), "{report}");
    net.folder.write("net.mdsl", &network(&[&rises("up", 10, RANGES[1])]));
    net.reload().ok();
    has_pairs(&net, "up", "1,3 1,2 1,3 2,3");
    net.stop();
}
