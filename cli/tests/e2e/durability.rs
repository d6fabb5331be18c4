//! `dsm run --state`, as a user meets it.

use crate::support::{Folder, Ran, Running, eventually};
use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;

pub const STREAM: &str = "stream reading { time ts; string room; float co2; }";
pub const HEADER: &str = "ts,room,co2\n";

/// Generated readings, ten seconds apart.
pub fn readings(rows: Range<u64>) -> String {
    let row = |n: u64| {
        let (room, co2) = (["hall", "loft", "den"][(n * n / 7 % 3) as usize], 400 + n * n * 37 % 1100);
        format!("{},{room},{co2}\n", dsm_runtime::time::to_iso(1_801_641_600_000 + n as i64 * 10_000))
    };
    rows.map(row).collect()
}

const STATEFUL: &str = r#"
    reading air = in("air.csv");
    means = aggregate(mean = avg(co2), median = quantile(co2, 0.5), by: room, window: hopping(10min, 2min), air);
    trend = map(rise = co2 - prev.co2, by: room, air);
    out("rows.csv", ejoin(trend, means, by: room, within: 1h));
    out("means.jsonl.gz", means, append: true);
    out("jumps.jsonl", seq({ a; b: b.co2 - a.co2 > 600; }, low = a.co2, high = b.co2, by: room, within: 5min, air));
    out("history.csv", history(archive("kept", trend)));
    out("stuffy.csv", hold(co2 > 900, for: 30s, by: room, air), append: true);"#;

fn stateful(rows: u64) -> Folder {
    Folder::with(&[("n.mdsl", &format!("{STREAM}{STATEFUL}")), ("air.csv", &(HEADER.to_string() + &readings(0..rows)))])
}

fn results(folder: &Folder) -> Vec<String> {
    let files = ["rows.csv", "jumps.jsonl", "stuffy.csv", "history.csv"].map(|name| folder.read(name));
    [&files[..], &[folder.gunzip("means.jsonl.gz"), folder.dsm("archive export kept").ok()]].concat()
}

/// A kill comes at a random moment of the start, or just after the output has got further than before.
fn killed_runs_equal_an_unbroken_one(kills: usize, rows: u64) {
    let (unbroken, mut random, mut killed, mut resumed) = (stateful(rows), fastrand::Rng::with_seed(1), 0, 0);
    unbroken.dsm("run n.mdsl").ok();
    assert!(results(&unbroken).iter().all(|text| text.lines().count() > 100));
    // On a busy machine, the first kills can all come before any checkpoint.
    let wants_kill = |killed, resumed| killed < kills || (resumed == 0 && killed < 20 * kills);
    while wants_kill(killed, resumed) {
        let folder = stateful(rows);
        let length = || folder.path("rows.csv").metadata().map_or(0, |file| file.len());
        loop {
            let threads = random.choice(["auto", "each", "one"]).unwrap();
            let mut command =
                folder.command(&format!("run n.mdsl --state st --checkpoint-every 5ms --threads {threads}"));
            let (before, mut child) = (length(), command.stderr(Stdio::piped()).spawn().unwrap());
            if wants_kill(killed, resumed) {
                if random.u8(..4) > 0 {
                    eventually("progress", || length() > before || child.try_wait().unwrap().is_some());
                }
                std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
                child.kill().unwrap();
            }
            let ran = Ran::from(child.wait_with_output().unwrap());
            resumed += usize::from(ran.stderr.contains("resumed from checkpoint"));
            if ran.status != -1 {
                ran.ok();
                break;
            }
            killed += 1;
        }
        assert!(results(&folder) == results(&unbroken), "the outputs differ after {killed} kills");
    }
    assert!(resumed > 0);
}

#[test]
fn a_few_kills_change_no_output() {
    killed_runs_equal_an_unbroken_one(8, 8000);
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills_change_no_output() {
    killed_runs_equal_an_unbroken_one(200, 60_000);
}

fn network(folder: &Folder, statements: &str) {
    folder.write("n.mdsl", &format!("{STREAM}\n{statements}"));
}

const RUN: &str = "run n.mdsl --state st";
const FOLLOWED: &str = r#"reading air = in("air.csv", follow: true); out("seen.jsonl", air);"#;

#[test]
fn a_signal_leaves_windows_open_and_an_edit_resets_only_what_it_changes() {
    let folder = Folder::with(&[("air.csv", &(HEADER.to_string() + &readings(0..3)))]);
    let counts = |second: u32| {
        let count = |name, size| {
            format!(
                r#"{name} = aggregate(n = count(), window: batch({size}), air); out("{name}.csv", select(n, {name}));"#
            )
        };
        network(&folder, &format!("{FOLLOWED} {} {}", count("same", 5), count("edited", second)));
    };
    counts(5);
    folder.dsm_until(RUN, "seen.jsonl", 3).ok();
    assert_eq!(folder.read("same.csv"), "ts,n\n");
    folder.append("air.csv", &readings(3..7));
    counts(4);
    folder.dsm_until(RUN, "seen.jsonl", 7).says(0, &["resumed from checkpoint", "reset: edited"]);
    assert_eq!(folder.read("same.csv"), "ts,n\n2027-02-03T08:00:40.000Z,5\n");
    assert_eq!(folder.read("edited.csv"), "ts,n\n2027-02-03T08:01:00.000Z,4\n");
}

#[test]
fn a_reload_is_saved_at_once_and_a_second_process_is_refused() {
    let folder = Folder::with(&[("air.csv", &(HEADER.to_string() + &readings(0..2)))]);
    network(&folder, FOLLOWED);
    let running = Running(folder.command(&format!("{RUN} --control ctl")).stderr(Stdio::null()).spawn().unwrap());
    eventually("the first rows", || folder.read("seen.jsonl").lines().count() == 2);
    folder.dsm(RUN).says(1, &["st is in use by another dsm"]);
    network(&folder, &format!(r#"{FOLLOWED} out("later.jsonl", air, append: true);"#));
    folder.dsm("reload --control ctl").ok();
    folder.append("air.csv", &readings(2..4));
    eventually("the new output", || folder.read("later.jsonl").lines().count() == 2);
    drop(running);
    folder.append("air.csv", &readings(4..5));
    folder.dsm_until(RUN, "later.jsonl", 3).ok();
    assert!(folder.read("later.jsonl").lines().eq(folder.read("seen.jsonl").lines().skip(2)));
}

#[test]
fn a_finished_run_goes_on_only_with_what_is_new() {
    let folder = Folder::with(&[("logs/1.csv", &(HEADER.to_string() + &readings(0..2)))]);
    network(&folder, r#"reading air = in("logs/*.csv"); out("rises.csv", map(rise = co2 - prev.co2, air));"#);
    folder.dsm(RUN).ok();
    let first = folder.read("rises.csv");
    folder.dsm(RUN).says(0, &["there is no more"]);
    assert_eq!(folder.read("rises.csv"), first);
    folder.append("logs/1.csv", &readings(2..4));
    folder.dsm(RUN).ok();
    folder.write("logs/2.csv", &(HEADER.to_string() + &readings(4..6)));
    folder.dsm(RUN).ok();
    let in_parts = folder.read("rises.csv");
    folder.dsm("run n.mdsl").ok();
    assert_eq!((in_parts.lines().count(), &in_parts), (7, &folder.read("rises.csv")));

    folder.write("logs/1.csv", &(HEADER.to_string() + &readings(0..3)));
    folder.write("rises.csv", "ts,room,co2,rise\n");
    folder.append("logs/2.csv", &readings(6..7));
    folder.dsm(RUN).says(0, &["1.csv has changed since it was read", "rises.csv was removed or replaced"]);
    assert_eq!(folder.read("rises.csv").lines().count(), 2);
}

#[test]
fn a_project_can_move_and_lose_a_file_that_it_no_longer_needs() {
    let script = "function on_tuple(t, state) state.n = (state.n or 0) + 1; emit { n = state.n } end";
    let text = |more| {
        format!(
            r#"{STREAM} stream count {{ int n; }} reading air = in("air.csv"); count c = lua("c.lua", air); out("n.csv", c); {more}"#
        )
    };
    let folder = Folder::with(&[
        ("old/n.mdsl", &text(r#"reading extra = in("extra.csv"); out("copy.csv", extra);"#)),
        ("old/c.lua", script),
        ("old/extra.csv", HEADER),
        ("old/air.csv", &(HEADER.to_string() + &readings(0..2))),
    ]);
    folder.dsm("run old/n.mdsl --state old/st").ok();
    std::fs::rename(folder.path("old"), folder.path("new")).unwrap();
    std::fs::remove_file(folder.path("new/extra.csv")).unwrap();
    folder.write("new/n.mdsl", &text(""));
    folder.append("new/air.csv", &readings(2..3));
    folder.dsm("run new/n.mdsl --state new/st").says(0, &["the saved network cannot start", "removed: extra"]);
    folder.write("new/c.lua", &script.replace("+ 1", "+ 10"));
    folder.append("new/air.csv", &readings(3..4));
    folder.dsm("run new/n.mdsl --state new/st").ok();
    let counts: Vec<String> =
        folder.read("new/n.csv").lines().map(|line| line.rsplit(',').next().unwrap().into()).collect();
    assert_eq!(counts, ["n", "1", "2", "3", "13"]);
}

#[test]
fn no_value_from_env_reaches_the_disk() {
    let folder = Folder::with(&[("swordfish.csv", &(HEADER.to_string() + &readings(0..2)))]);
    network(&folder, r#"reading air = in(env("SECRET")); out("o.csv", filter(room != env("SECRET"), air));"#);
    Ran::from(folder.command(RUN).env("SECRET", "swordfish.csv").output().unwrap()).ok();
    let saved = String::from_utf8_lossy(&std::fs::read(folder.path("st/checkpoint.a")).unwrap()).into_owned();
    assert!(saved.contains("SECRET") && !saved.contains("swordfish"));
}

#[test]
fn the_interval_needs_a_folder_and_a_unit() {
    let folder = Folder::with(&[]);
    folder.dsm("run n.mdsl --checkpoint-every 5s").says(2, &["--state"]);
    folder.dsm("run n.mdsl --state st --checkpoint-every 5").says(2, &["such as 10s"]);
}
