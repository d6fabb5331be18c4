//! `dsm run` as a process: its files, pipes, signals and exit status.

use crate::support::{Folder, Ran, Running, eventually, terminal};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

fn network(input: &str, rest: &str) -> String {
    format!("stream reading {{ time ts; float v; }}\nreading s = in({input});\n{rest}")
}

fn rows(count: usize) -> String {
    (0..count).map(|n| format!("{{\"ts\":{},\"v\":{n}}}\n", 1_801_641_600 + n)).collect()
}

#[test]
fn rejects_are_named_kept_whole_and_summed_up() {
    let data = format!("{}{}{{\"ts\":1801641500, \"v\":7}}\n", rows(2), "not json\n".repeat(30));
    let text = network("\"in.jsonl\", sort: false", "out(\"-\", aggregate(n = count(), window: batch(1h), s));");
    let folder = Folder::with(&[("in.jsonl", &data), ("n.mdsl", &text)]);
    let ran = folder
        .dsm("run n.mdsl --rejects r.jsonl")
        .says(0, &["in.jsonl:3:", "in.jsonl:12:", "in.jsonl:33: late", "31 rejects in all"]);
    assert!(ran.stderr.lines().count() < 20 && ran.stdout.contains("\"n\":2"), "{ran:?}");
    let kept: Vec<Value> = folder.read("r.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let late = kept.iter().find(|record| record["line"] == 33).unwrap();
    assert_eq!(
        (kept.len(), &late["source"], &late["raw"]),
        (31, &json!("in.jsonl"), &json!("{\"ts\":1801641500, \"v\":7}"))
    );
}

#[test]
fn strict_stops_at_the_first_reject_and_keeps_what_came_before() {
    let data = format!("{}oops\n{}", rows(2), rows(5));
    let folder = Folder::with(&[("in.jsonl", &data), ("n.mdsl", &network("\"in.jsonl\"", "out(\"-\", s);"))]);
    assert_eq!(folder.dsm("run n.mdsl --strict").says(1, &["in.jsonl:3:"]).stdout.lines().count(), 2);
}

#[test]
fn no_output_is_ever_an_input() {
    let folder = Folder::with(&[("in.jsonl", &rows(3))]);
    std::os::unix::fs::symlink("in.jsonl", folder.path("soft.jsonl")).unwrap();
    std::fs::hard_link(folder.path("in.jsonl"), folder.path("hard.jsonl")).unwrap();
    for (input, outputs, flags) in [
        ("in.jsonl", r#"out("./in.jsonl", s);"#, ""),
        ("in.jsonl", r#"out("soft.jsonl", s);"#, ""),
        ("in.jsonl", r#"out("hard.jsonl", s);"#, ""),
        ("i*.jsonl", r#"out("in.jsonl", s);"#, ""),
        ("in.jsonl", r#"out("n.mdsl", s);"#, ""),
        ("in.jsonl", r#"out("new.csv", s); out("./new.csv", select(v, s));"#, ""),
        ("in.jsonl", r#"out("-", s);"#, "--rejects in.jsonl"),
    ] {
        folder.write("n.mdsl", &network(&format!("{input:?}"), outputs));
        folder.dsm(&format!("run n.mdsl {flags}")).says(1, &["is the same file as"]);
        assert_eq!(folder.read("in.jsonl"), rows(3));
    }
    let appended = std::fs::File::options().append(true).open(folder.path("in.jsonl")).unwrap();
    Ran::from(folder.command("run n.mdsl").stdout(appended).output().unwrap())
        .says(1, &["standard output is the same file as"]);
}

#[test]
fn an_output_is_untouched_until_everything_has_opened() {
    let folder = Folder::with(&[
        ("in.jsonl", &rows(1)),
        ("in.csv", "ts,w\n1,2\n"),
        ("old.csv", "precious"),
        ("r.jsonl", "precious"),
    ]);
    for (input, rest, status) in [
        ("gone.jsonl", "", 1),
        ("in.csv", "", 1),
        ("in.jsonl", "x = filter(w, s);", 2),
        ("in.jsonl", "out(\"no/folder.csv\", s);", 1),
    ] {
        folder.write("n.mdsl", &network(&format!("{input:?}"), &format!("out(\"old.csv\", s); {rest}")));
        folder.dsm("run n.mdsl --rejects r.jsonl").says(status, &["error"]);
        assert_eq!([folder.read("old.csv"), folder.read("r.jsonl")], ["precious"; 2]);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = Folder::with(&[("in.jsonl", &rows(50_000)), ("n.mdsl", &network("\"in.jsonl\"", "out(\"-\", s);"))]);
    let mut child = folder.command("run n.mdsl").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).says(0, &[]).stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure() {
    let folder =
        Folder::with(&[("in.jsonl", &rows(5)), ("n.mdsl", &network("\"in.jsonl\"", "out(\"/dev/full\", s);"))]);
    folder.dsm("run n.mdsl").says(1, &["/dev/full", "No space"]);
}

#[test]
fn a_lone_line_does_not_wait_and_a_signal_flushes_the_open_windows() {
    let text = network(
        "\"-\", format: json",
        "out(\"-\", s); out(\"sums.jsonl\", aggregate(n = count(), window: batch(1h), s));",
    );
    let folder = Folder::with(&[("n.mdsl", &text)]);
    for signal in [Signal::INT, Signal::TERM] {
        let mut dsm =
            Running(folder.command("run n.mdsl").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        dsm.0.stdin.as_ref().unwrap().write_all(rows(1).as_bytes()).unwrap();
        let mut line = String::new();
        BufReader::new(dsm.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(line.contains("08:00:00"), "{line}");
        dsm.signal(signal);
        assert_eq!(dsm.exit_status(), Some(0));
        assert!(folder.read("sums.jsonl").contains("\"n\":1"));
    }
}

#[test]
fn until_moves_the_final_clock_on_in_the_zone() {
    let text = network(
        "\"in.jsonl\"",
        "zone \"Europe/Berlin\"; out(\"-\", aggregate(n = count(), window: batch(1h), fill: true, s));",
    );
    let folder = Folder::with(&[("in.jsonl", &rows(1)), ("n.mdsl", &text)]);
    assert_eq!(folder.dsm("run n.mdsl --until 2027-02-03T12:00").ok().lines().count(), 3);
}

#[test]
fn a_run_that_takes_long_shows_progress_on_a_terminal() {
    let folder = Folder::with(&[("in.jsonl", &rows(200_000)), ("n.mdsl", &network("\"in.jsonl\"", "out(\"-\", s);"))]);
    let (mut ours, theirs) = terminal();
    // Nobody reads the results, so the run lasts as long as the test needs.
    let _dsm = Running(
        folder.command("run n.mdsl").env("TERM", "xterm").stdout(Stdio::piped()).stderr(theirs).spawn().unwrap(),
    );
    let shown = std::thread::spawn(move || {
        BufReader::new(&mut ours).split(b' ').map_while(Result::ok).any(|word| word.ends_with(b"%"))
    });
    eventually("the bar", || shown.is_finished());
    assert!(shown.join().unwrap());
}

#[test]
fn a_local_zone_that_cannot_be_found_is_an_error() {
    let folder = Folder::with(&[("n.mdsl", r#"zone "local"; schedule("0 0 * * *") |> out("-");"#)]);
    let output = folder.command("check n.mdsl").env("TZ", "Nowhere/Land").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains("`TZ` is `Nowhere/Land`"), "{said}");
}
