//! MQTT under `--state`, against Mosquitto.

use super::Hub;
use crate::support::{Running, eventually, root};
use rustix::process::Signal;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

const RELAY: &str = r#"stream r { int n from $payload; } r s = in("mqtt://HUB/in");
    out("mqtt://HUB/out/{n}", s); out("all.csv", s);"#;

/// The number at the end of each line of a file.
fn numbers(hub: &Hub, file: &str) -> BTreeSet<u32> {
    hub.folder
        .read(file)
        .lines()
        .filter_map(|line| line.rsplit([',', ':']).next()?.trim_end_matches('}').parse().ok())
        .collect()
}

#[test]
#[ignore = "needs Mosquitto"]
fn sigkill_at_any_moment_loses_no_message_and_repeats_only_what_was_in_flight() {
    let kills = std::env::var("DSM_KILLS").map_or(25, |kills| kills.parse().unwrap());
    let hub = Hub::up();
    let mut random = fastrand::Rng::with_seed(6);
    let _watcher = hub.watch("-t 'out/#'");
    let start =
        |checkpoints: &str| hub.run_with("n", &format!("--state state --checkpoint-every {checkpoints}"), RELAY);
    let mut dsm = start("1h");
    hub.subscribed();
    let mut publisher = Running(hub.shell("exec PUB -q 1 -t in -l").stdin(Stdio::piped()).spawn().unwrap());
    let mut input = publisher.0.stdin.take().unwrap();
    let mut published = 0;
    let mut publish = |count: u32| {
        (published..published + count).for_each(|n| writeln!(input, "{n}").unwrap());
        published += count;
        published
    };
    for round in 1..=kills {
        // Most kills fall among messages, and some in the recovery from the last.
        if random.u8(..4) > 0 {
            let last = publish(1) - 1;
            hub.wait("seen", &format!(":{last}}}"));
        }
        for _ in 0..random.u8(1..8) {
            publish(random.u32(1..20));
            std::thread::sleep(Duration::from_micros(random.u64(..6000)));
        }
        drop(dsm);
        publish(5);
        dsm = start(if round % 2 == 0 { "10ms" } else { "1h" });
    }
    let all: BTreeSet<u32> = (0..publish(1)).collect();
    eventually("every message", || numbers(&hub, "seen") == all);
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    assert_eq!(numbers(&hub, "all.csv"), all);

    // A message that the broker sent twice has two stamps. One that we sent twice has the same, and must have been among
    // the last on its connection: 20 can be unconfirmed, and the confirmations of 20 more unrecorded.
    let seen = hub.folder.read("seen");
    let log = hub.folder.read("broker.log");
    let mut payloads = seen.lines();
    let (mut settled, mut repeats) = (HashSet::<&str>::new(), HashMap::<&str, u32>::new());
    for connection in log.split(" as dsm") {
        let sent: Vec<&str> = payloads.by_ref().take(connection.matches("Received PUBLISH from dsm").count()).collect();
        assert_eq!(sent.iter().find(|payload| settled.contains(**payload)), None);
        settled.extend(&sent[..sent.len().saturating_sub(40)]);
        sent.iter().for_each(|payload| *repeats.entry(payload).or_default() += 1);
    }
    assert!(repeats.values().map(|times| times - 1).sum::<u32>() <= 20 * kills);
}

#[test]
#[ignore = "needs Mosquitto"]
fn through_kills_each_message_counts_once_and_qos_2_output_arrives_once() {
    const COUNT: usize = 600;
    for (qos, settings) in [(1, ""), (2, ""), (1, "max_inflight_messages 1")] {
        let hub = Hub::with(settings);
        let mut random = fastrand::Rng::with_seed(16);
        let _watcher = hub.watch("-t 'out/#'");
        // Equal messages must not be taken for copies.
        let network = format!(
            r#"stream r {{ int n from $payload; }} r s = in("mqtt://HUB/in", qos: {qos}); out("all.txt", payload: n, s);
               out("mqtt://HUB/out/n", payload: n, qos: 2, s); out("mqtt://HUB/out/same", payload: "TOGGLE", qos: 2, s);"#
        );
        let mut dsm = hub.run_with("n", "--state state", &network);
        hub.subscribed();
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        let sent: String = (0..COUNT).map(|n| format!("{}\n", n / 3)).collect();
        hub.folder.write("queue", &sent);
        hub.sh(&format!("PUB -q {qos} -t in -l <queue"));
        for round in 0..12 {
            let checkpoints = if round % 2 == 0 { "10ms" } else { "1h" };
            let before = hub.count("broker.log", " as dsm");
            let _killed = hub.run_with("n", &format!("--state state --checkpoint-every {checkpoints}"), &network);
            eventually("the connection", || hub.count("broker.log", " as dsm") > before);
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        }
        let mut dsm = hub.run_with("n", "--state state", &network);
        hub.sh("PUB -q 1 -t in -m 9999");
        eventually("the end", || hub.count("seen", "9999") > 0 && hub.count("seen", "TOGGLE") > COUNT);
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        let sent = sent + "9999\n";
        assert_eq!(hub.folder.read("all.txt"), sent, "QoS {qos}, {settings}");
        assert_eq!(hub.folder.read("seen").replace("TOGGLE\n", ""), sent, "QoS {qos}, {settings}");
        assert_eq!(hub.count("seen", "TOGGLE"), COUNT + 1);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_retained_value_is_handled_once_and_a_change_in_the_downtime_is_not_missed() {
    let hub = Hub::up();
    let network = r#"stream r { int n from $payload; } r s = in("mqtt://HUB/in/+", retained: true);
        out("all.txt", payload: n, s);"#;
    hub.sh("PUB -q 1 -r -t in/a -m 1");
    let dsm = hub.run_with("n", "--state state", network);
    hub.wait("all.txt", "1\n");
    hub.sh("PUB -q 1 -r -t in/b -m 2");
    hub.wait("all.txt", "2\n");
    drop(dsm);
    // The first is not queued, and the second comes both from the queue and as a retained message.
    for (qos, n) in [(0, 3), (1, 5)] {
        hub.sh(&format!("PUB -q {qos} -r -t in/c -m {n}"));
        let before = hub.count("broker.log", "SUBACK to dsm");
        let _killed = hub.run_with("n", "--state state", network);
        eventually("the subscriptions", || hub.count("broker.log", "SUBACK to dsm") >= before + 3);
        hub.sh(&format!("PUB -q 1 -t in/end -m {}", n + 1));
        hub.wait("all.txt", &format!("{}\n", n + 1));
    }
    assert_eq!(hub.folder.read("all.txt"), "1\n2\n3\n4\n5\n6\n");
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_operator_that_a_restart_adds_gets_the_retained_values() {
    let hub = Hub::up();
    let network = r#"stream r { int n from $payload; } r s = in("mqtt://HUB/in/+", retained: true);
        out("all.txt", payload: n, s);"#;
    hub.sh("PUB -q 1 -r -t in/a -m 1");
    let mut dsm = hub.run_with("n", "--state state", network);
    hub.wait("all.txt", "1\n");
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    let _dsm = hub.run_with("n", "--state state", &format!(r#"{network} out("new.txt", payload: n + 1, s);"#));
    hub.wait("new.txt", "2\n");
    hub.sh("PUB -q 1 -t in/end -m 9");
    hub.wait("all.txt", "9\n");
    assert_eq!(hub.folder.read("all.txt"), "1\n9\n");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_confirmed_command_is_not_sent_again_at_any_qos() {
    for qos in 0..3 {
        let hub = Hub::up();
        let _watcher = hub.watch("-t out");
        let network = format!(
            r#"stream r {{ int n from $payload; }} r s = in("mqtt://HUB/in"); out("mqtt://HUB/out", payload: n, qos: {qos}, s);"#
        );
        for n in 1..=3 {
            let _dsm = hub.run_with("n", "--state state --sync-every 0", &network);
            hub.subscribed();
            hub.sh(&format!("PUB -q 1 -t in -m {n}"));
            hub.wait("seen", &format!("{n}\n"));
            // The broker confirmed the command before this, so its acknowledgement shows that dsm has heard.
            for probe in 1..=2 {
                hub.sh("PUB -q 1 -t in -m unreadable");
                eventually("a round trip", || hub.count("broker.log", "PUBACK from dsm") >= 3 * (n - 1) + 1 + probe);
            }
        }
        assert_eq!(hub.folder.read("seen"), "1\n2\n3\n");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_broker_keeps_messages_through_a_stop_and_a_refused_start_but_not_for_a_removed_source() {
    let hub = Hub::up();
    let identity = std::fs::read(root().join("cli/tests/fixtures/mqtt-id-1")).unwrap();
    hub.folder.write("state/mqtt-id", "");
    std::fs::write(hub.folder.path("state/mqtt-id"), &identity).unwrap();
    let mut dsm = hub.run_with("n", "--state state", RELAY);
    hub.subscribed();
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    hub.sh("seq 50 | PUB -q 1 -t in -l");
    let refused = format!(r#"{RELAY} out("no/such/folder.csv", s);"#);
    assert_ne!(hub.run_with("n", "--state state", &refused).exit_status(), Some(0));
    let dsm = hub.run_with("n", "--state state", RELAY);
    eventually("what the broker kept", || numbers(&hub, "all.csv") == (1..=50).collect());
    assert_eq!(hub.count("broker.log", "UNSUBSCRIBE"), 0);
    drop(dsm);
    let _dsm = hub.run_with("n", "--state state", &RELAY.replace("HUB/in", "HUB/other"));
    hub.wait("broker.log", "UNSUBSCRIBE from dsm");
    assert_eq!(std::fs::read(hub.folder.path("state/mqtt-id")).unwrap(), identity);
}
