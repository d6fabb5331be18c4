//! The operators that learn, as mDSL and the console show them.

use crate::support::{Folder, Ran, Running, eventually, root};
use rustix::process::Signal;
use std::fs::File;
use std::process::Command;

/// Blinds are down when it is bright and somebody is in.
fn readings() -> String {
    let row = |n: usize| {
        let (person, lux) = (["IN", "OUT"][n % 3 / 2], n * 37 % 1101);
        format!("{n},{person},{},{lux},{}\n", lux > 500, if lux > 500 && person == "IN" { "YES" } else { "NO" })
    };
    format!("ts,person,bright,lux,blinds\n{}", (0..1500).map(row).collect::<String>())
}

fn folder(statements: &str) -> Folder {
    let source = r#"stream r { time ts; string person; bool bright; float lux; string blinds; } r s = in("r.csv");"#;
    Folder::with(&[("r.csv", &readings()), ("n.mdsl", &format!("{source}\n{statements}"))])
}

#[test]
fn the_form_with_listed_values_fills_the_declared_field() {
    let ran = folder(
        r#"stream actors { int action; }
           actors t = dtree("PERSON" {"IN", "OUT"}, "BRIGHT" {"YES", "NO"}, "TV" {"ON", "OFF"},
                            0.0001, 0.025, 0.98, 100, "BLINDS" {"YES", "NO"}, s);
           t |> select(blinds, prediction, action) |> out("-", format: csv);"#,
    )
    .dsm("run n.mdsl")
    .says(0, &["n.mdsl:3:", "no field `TV`"]);
    let mut ends: Vec<&str> = ran.stdout.lines().skip(1000).map(|line| line.split_once(',').unwrap().1).collect();
    ends.sort_unstable();
    ends.dedup();
    assert_eq!(ends, ["NO,NO,1", "YES,YES,0"]);
}

#[test]
fn faults_in_the_form_with_listed_values_are_named() {
    for (arguments, message) in [
        (r#""person" {IN, OUT}, "blinds" {"YES", "NO"}"#, "values in quotes"),
        (r#""person" {"IN", "IN"}, "blinds" {"YES", "NO"}"#, "listed twice"),
        (r#""person" {"IN", "OUT"}, 0.1, 0.1, "blinds" {"YES", "NO"}"#, "no place for this argument"),
        (r#""person" {"IN", "OUT"}, 0.1, 0.1, 7, 9, "blinds" {"YES", "NO"}"#, "`purity` must be"),
        (r#""bright" {"A", "B", "C"}, "blinds" {"YES", "NO"}"#, "cannot tell these values apart"),
    ] {
        folder(&format!("t = dtree({arguments}, s);")).dsm("check n.mdsl").says(2, &["n.mdsl:2:", message]);
    }
}

#[test]
fn the_console_shows_the_score_and_the_rules_and_a_reload_keeps_them() {
    let folder = folder(r#"t = dtree(label: blinds, features: [person, lux], leaf: majority, s); out("o.json", t);"#);
    let log = File::create(folder.path("err")).unwrap();
    let _dsm = Running(folder.command("run n.mdsl --control c.sock").stderr(log).spawn().unwrap());
    let eval = |lua: &str| Ran::from(folder.command("console --control c.sock -e").arg(lua).output().unwrap());
    eventually("all tuples", || eval("assert(dsm.get('t'):stats().emitted == 1500)").status == 0);
    eval("local s = dsm.get('t'):stats() assert(s.accuracy > 0.85 and s.kappa > 0.6 and s.kappa < s.accuracy)").ok();
    let rules = || eval("print(table.concat(dsm.get('t'):inspect().state[1].rules, '\\n'))").ok();
    let before = rules();
    assert!(before.contains(r#"if lux > 500.0 and person == "IN" then blinds = "YES" ("#), "{before}");
    folder.write("n.mdsl", &format!("{}\nother = filter(bright, s);", folder.read("n.mdsl")));
    folder.dsm("reload --control c.sock").ok();
    assert_eq!(rules(), before);
}

#[test]
fn a_spike_is_an_alarm_and_an_unknown_value_gives_an_unknown_score() {
    let row = |n: usize| format!("{},{}\n", 1_801_641_600 + 60 * n, if n == 150 { 90 } else { n % 5 });
    let rows: String = (0..200).map(row).collect();
    let network = r#"stream r { time ts; int x; } r s = in("r.csv");
        scored = s |> anomaly(x) |> forecast(x, ahead: 5min, features: [x > 2, hour(ts)]);
        out("o.csv", scored |> filter(anomalous) |> select(x));
        out("-", hold(score >= 0, for: 3h, scored));"#;
    // Only an unknown score ends the wait.
    for (cell, held) in [("", 1), ("unavailable", 0)] {
        let data = format!("ts,x\n{rows}1801653600,{cell}\n1801670000,\n");
        let folder = Folder::with(&[("r.csv", &data), ("n.mdsl", network)]);
        assert_eq!(folder.dsm("run n.mdsl").ok().lines().count(), held);
        assert_eq!(folder.read("o.csv"), "ts,x\n2027-02-03T10:30:00.000Z,90\n");
    }
}

#[test]
#[cfg(feature = "knowledge")]
fn the_working_form_of_the_papers_listing_passes_its_test() {
    let mut command = Folder::with(&[]).command("test .");
    let printed = Ran::from(command.current_dir(root().join("examples/blinds-paper")).output().unwrap()).ok();
    assert!(printed.contains("1 passed") && !printed.contains("warning"), "{printed}");
}

#[test]
#[ignore = "needs python3"]
fn the_blinds_example_learns_the_habits_of_its_resident() {
    let (folder, example) = (Folder::with(&[]), root().join("examples/blinds"));
    let mut simulator = Command::new("python3");
    simulator.arg(example.join("simulate.py")).args(["--port", "0"]).stdout(File::create(folder.path("out")).unwrap());
    let mut simulator = Running(simulator.spawn().unwrap());
    eventually("the simulator's ports", || folder.read("out").contains('\n'));
    let invitation = folder.read("out");
    let mut dsm = folder.command(invitation.strip_prefix("waiting for: dsm ").unwrap());
    let mut dsm = Running(dsm.current_dir(example).stderr(File::create(folder.path("err")).unwrap()).spawn().unwrap());
    eventually("the verdict", || folder.read("out").contains("done:") || dsm.0.try_wait().unwrap().is_some());
    assert_eq!(folder.read("err"), "");
    dsm.signal(Signal::TERM);
    assert_eq!((dsm.exit_status(), simulator.exit_status()), (Some(0), Some(0)));

    let output = folder.read("out");
    for room in ["study", "lounge"] {
        // In the last week nobody touches a switch, so every move is the network's, and none may repeat the one before.
        let moves = output.lines().filter(|line| *line >= "2027-05-24" && line.contains(&format!("Z {room}-blinds ")));
        let down: Vec<bool> = moves.map(|line| line.ends_with(" down")).collect();
        assert!(down.len() >= 10 && down.windows(2).all(|pair| pair[0] != pair[1]), "{output}");
        let verdict = output.lines().find(|line| line.starts_with(&format!("{room}:"))).unwrap();
        let counts: Vec<f64> = verdict.split(' ').filter_map(|word| word.parse().ok()).collect();
        assert!(counts[0] / counts[1] > 0.9 && counts[2] / counts[3] > 0.95, "{verdict}");
    }
}
