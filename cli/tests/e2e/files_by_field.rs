//! `out` with fields in its path.

use crate::support::{Folder, Running, eventually};
use std::ops::Range;

const TYPE: &str = "stream t { time ts; string room; int n; }";

fn rows(numbers: Range<usize>, rooms: usize) -> String {
    numbers.map(|n| format!("{{\"ts\":{},\"room\":\"r{}\",\"n\":{n}}}\n", 1_801_641_600 + n, n % rooms)).collect()
}

/// What each room's file should hold.
fn expected(count: usize, rooms: usize, room: usize) -> String {
    (room..count).step_by(rooms).map(|n| format!("{n}\n")).collect()
}

#[test]
fn a_run_over_files_replaces_its_files_only_when_it_succeeds() {
    let network = format!(r#"{TYPE} t s = in("in.jsonl"); out("{{room}}/n.txt", payload: n, s);"#);
    let folder = Folder::with(&[("n.mdsl", &network), ("in.jsonl", &rows(0..3000, 100))]);
    folder.dsm("run n.mdsl").ok();
    folder.write("in.jsonl", &(rows(0..2000, 100) + "broken\n"));
    assert_eq!(folder.dsm("run n.mdsl --strict").status, 1);
    (0..100).for_each(|room| assert_eq!(folder.read(&format!("r{room}/n.txt")), expected(3000, 100, room)));
    folder.write("in.jsonl", &rows(0..2000, 100));
    folder.dsm("run n.mdsl").ok();
    (0..100).for_each(|room| assert_eq!(folder.read(&format!("r{room}/n.txt")), expected(2000, 100, room)));
    assert_eq!(folder.path("r7").read_dir().unwrap().count(), 1);
}

#[test]
fn a_value_adds_no_folder_and_overwrites_no_input() {
    let network = format!(r#"{TYPE} t s = in("in.csv"); out("{{room}}.csv", s);"#);
    let input = "ts,room,n\n1801641600,../up,1\n1801641601,.hidden,2\n1801641602,,3\n1801641603,hall,4\n";
    let folder = Folder::with(&[("n.mdsl", &network), ("in.csv", input)]);
    folder.dsm("run n.mdsl").says(0, &["it would add a folder", "starts with a dot", "it is null"]);
    assert_eq!(folder.read("hall.csv"), "ts,room,n\n2027-02-03T08:00:03.000Z,hall,4\n");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 3);
    folder.write("in.csv", "ts,room,n\n1801641600,in,1\n");
    folder.dsm("run n.mdsl").says(1, &["it is the input of `s`"]);
    assert_eq!(folder.read("in.csv"), "ts,room,n\n1801641600,in,1\n");
    folder.write("n.mdsl", &network.replace("{room}", "{rom}"));
    folder.dsm("check n.mdsl").says(2, &["did you mean `room`?"]);
}

#[test]
fn kills_lose_and_double_nothing_in_more_files_than_are_open() {
    const ROOMS: usize = 70;
    let network = format!(r#"{TYPE} t s = in("in.jsonl", follow: true); out("{{room}}.txt", payload: n, s);"#);
    let folder = Folder::with(&[("n.mdsl", &network), ("in.jsonl", "")]);
    let has_all = |count| {
        let holds = |room| std::fs::read_to_string(folder.path(&format!("r{room}.txt"))).unwrap_or_default();
        (0..ROOMS).all(|room| holds(room) == expected(count, ROOMS, room))
    };
    for (round, interval) in ["1h", "50ms", "1h", "1h"].into_iter().enumerate() {
        let running =
            Running(folder.command(&format!("run n.mdsl --state st --checkpoint-every {interval}")).spawn().unwrap());
        for part in 0..2 {
            let count = (2 * round + part) * 100;
            folder.append("in.jsonl", &rows(count..count + 100, ROOMS));
            eventually("each line once", || has_all(count + 100));
        }
        drop(running);
    }
}

#[test]
fn a_test_expects_each_file() {
    let test =
        r#"test "t" { give s {room: "hall", n: 1}; expect "logs/hall.jsonl" {"n": 1}; expect no "logs/attic.jsonl"; }"#;
    let network = format!(r#"{TYPE} t s = in("in.jsonl"); out("logs/{{room}}.jsonl", s); {test}"#);
    assert!(Folder::with(&[("n.mdsl", &network)]).dsm("test n.mdsl").ok().contains("1 passed"));
}
