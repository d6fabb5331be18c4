//! Several processes in a consumer group.

use super::broker::{Broker, Worker, record};
use super::topics::{STREAM, reading};
use crate::support::{Folder, Ran, eventually, root};
use rustix::process::Signal;

pub const TOPICS: &str = "load:2 load-out:1 load-bad:1 edited:1 edited-out:1 three:3 dsm-plain-state:3 \
    readings:3 energy:3 alerts:1 regions:1 rejects:1";
pub const CASES: &[fn(&Broker)] = &[
    state_moves_with_its_partition_and_a_paused_worker_is_fenced_off,
    an_edited_network_keeps_its_offsets_and_what_has_not_changed,
    topics_that_do_not_fit_are_refused,
    the_example_fleet_raises_its_alerts,
];

/// A running total shows any reading that is lost or counted twice.
fn totals(topic: &str, options: &str) -> String {
    format!(
        r#"{STREAM} reading all = in("KAFKA/{topic}", {options});
           totals = map(total = coalesce(prev.total, 0) + watts, by: meter, all);
           out("KAFKA/{topic}-out", key: meter, payload: total, totals);"#
    )
}

fn state_moves_with_its_partition_and_a_paused_worker_is_fenced_off(broker: &Broker) {
    let write = |round: u64| {
        broker.write(
            (round * 100..round * 100 + 100).map(|at| reading("load", at as u32 % 2, &format!("m{}", at % 4), at, 1)),
        );
    };
    let folder = broker.network(&totals("load", r#"rejects: "load-bad", settings: "session.timeout.ms=6000""#));
    let start =
        |name, every| Worker::start(&folder, name, &format!("run n.mdsl --group load --checkpoint-every {every}"));
    let holds_both = |worker: &Worker| (0..2).for_each(|at| worker.wait_for(&format!("partition {at}: restored")));

    broker.write([record("load", 0, "m0", "{broken")]);
    write(0);
    let first = start("first", "100ms");
    broker.read("load-out", 100);
    drop(first);

    // It commits only when it goes, so it is paused with work in hand, as its warning shows.
    let second = start("second", "1h");
    holds_both(&second);
    write(1);
    broker.write([record("load", 1, "m1", "{broken")]);
    second.wait_for("load[1]:100: ");
    second.process.signal(Signal::STOP);
    let third = start("third", "100ms");
    holds_both(&third);
    broker.read("load-out", 200);
    // Told to stop before it can learn of its loss, it tries to commit.
    second.process.signal(Signal::TERM);
    second.process.signal(Signal::CONT);
    let mut second = second;
    assert_eq!(second.process.exit_status(), Some(0));
    assert!(["fenced off", "given it to another"].iter().any(|words| second.log().contains(words)));

    let fourth = start("fourth", "100ms");
    fourth.wait_for("restored");
    eventually("the hand-over", || third.log().contains("released"));
    write(2);
    broker.read("load-out", 300);
    third.stop();
    fourth.stop();
    let all = broker.read("load-out", 300);
    for meter in ["m0", "m1", "m2", "m3"] {
        let totals = all.iter().filter(|record| record.key == meter).map(|record| record.value.parse().unwrap());
        assert_eq!(totals.collect::<Vec<u64>>(), Vec::from_iter(1..=75), "{meter}");
    }
    assert_eq!(broker.read("load-bad", 2).len(), 2);
}

fn an_edited_network_keeps_its_offsets_and_what_has_not_changed(broker: &Broker) {
    for (round, options) in [(0, "partition_idle: 1s"), (1, "partition_idle: 2s")] {
        broker.write([reading("edited", 0, "m", round, 5)]);
        let folder = broker.network(&totals("edited", options));
        let worker = Worker::start(&folder, "dsm", "run n.mdsl --group edited --checkpoint-every 100ms");
        let totals =
            Vec::from_iter(broker.read("edited-out", round as usize + 1).into_iter().map(|record| record.value));
        assert_eq!(totals, ["5", "10"][..=round as usize]);
        assert!(
            worker.stop().contains(["partition 0: started\n", "partition 0: restored; reset: all\n"][round as usize])
        );
    }
}

fn topics_that_do_not_fit_are_refused(broker: &Broker) {
    for (second, output, group, words) in [
        ("load", "load-out", "g", "not partitioned alike: `load` has 2 partitions, and `three` has 3"),
        ("three", "absent", "g", "/absent: there is no such topic"),
        ("three", "load-out", "plain", "`cleanup.policy=delete`, which would lose state"),
    ] {
        let text = format!(
            r#"{STREAM} reading a = in("KAFKA/three"); reading b = in("KAFKA/{second}"); out("KAFKA/{output}", join(a, b));"#
        );
        broker.network(&text).dsm(&format!("run n.mdsl --group {group}")).says(1, &[words]);
    }
}

fn the_example_fleet_raises_its_alerts(broker: &Broker) {
    let folder = Folder::with(&[]);
    let example = root().join("examples/fleet");
    let generated = std::process::Command::new(example.join("meters.sh")).arg("elm").output().unwrap();
    folder.write("meters.csv", &Ran::from(generated).ok());
    let run = |name: &str, more: &str| {
        std::fs::copy(example.join(name), folder.path(name)).unwrap();
        broker.locate(&format!("run {name} --set broker=KAFKA {more}"))
    };
    folder.dsm(&run("gateway.mdsl", "--set meters=meters.csv")).ok();
    let fleet = Worker::start(&folder, "fleet", &run("fleet.mdsl", "--group fleet"));
    let mut alerts = Vec::from_iter(broker.read("alerts", 2).into_iter().map(|record| record.value));
    alerts.sort();
    assert_eq!(
        alerts,
        [
            r#"{"ts":"2027-02-03T02:05:00.000Z","meter":"elm-1","alert":"overload"}"#,
            r#"{"ts":"2027-02-03T03:20:00.000Z","meter":"elm-2","alert":"silent"}"#
        ]
    );
    let regions = Worker::start(&folder, "regions", &run("regions.mdsl", "--group regions"));
    assert_eq!(broker.read("regions", 1)[0].key, "north");
    fleet.stop();
    regions.stop();
}
