//! Stamps, catching up and stale commands, against Mosquitto. The network runs in this process, on a clock that the test moves.

use super::Hub;
use crate::journal::{Gateway, has_logged};
use crate::support::{Running, eventually};
use dsm_harness::Live;
use dsm_runtime::OperatorSpec;
use rustix::process::Signal;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

/// 3 February 2027, 08:00 UTC.
const START: i64 = 1_801_641_600_000;
const HOUR: i64 = 3_600_000;
const LATER: i64 = START + 8 * HOUR;

/// A source `s`, and `c` to collect its tuples.
fn reader(hub: &Hub, qos: i64, fields: &[&str]) -> Vec<OperatorSpec> {
    let source = OperatorSpec::new("in", "s").param("location", format!("mqtt://{}/in/#", hub.address()));
    vec![source.param("qos", qos).declare(fields), OperatorSpec::new("collect", "c").input("s")]
}

fn command(hub: &Hub, name: &str) -> OperatorSpec {
    let location = format!("mqtt://{}/out/{name}", hub.address());
    OperatorSpec::new("out", name).param("location", location).param("payload", "n").input("s")
}

/// A gateway that has subscribed, and was switched off at `START`.
fn switched_off(hub: &Hub, network: &[OperatorSpec]) -> Gateway {
    let gateway = Gateway { sync: Duration::from_secs(60), ..Gateway::new() };
    let live = gateway.start(network, START).unwrap();
    hub.subscribed();
    gateway.kill(live);
    hub.wait("broker.log", "DISCONNECT from dsm");
    gateway
}

/// The stamps of the collected tuples, once there are so many.
fn stamps(live: &Live, count: usize) -> Vec<i64> {
    eventually("the tuples", || live.rows("c").len() >= count);
    live.rows("c").iter().map(|row| row["ts"].as_i64().unwrap()).collect()
}

/// Queues messages with this much padding, and restarts. Each must count as kept, and so get the moment of the stop.
fn catches_up(settings: &str, qos: i64, count: usize, padding: fn(usize) -> usize) {
    let hub = Hub::with(settings);
    let network = reader(&hub, qos, &["int n"]);
    let gateway = switched_off(&hub, &network);
    let line = |n| format!("{{\"n\":{n},\"pad\":\"{}\"}}\n", "x".repeat(padding(n)));
    hub.folder.write("queue", &(0..count).map(line).collect::<String>());
    hub.sh(&format!("PUB -q {qos} -t in -l <queue"));
    let live = gateway.start(&network, LATER).unwrap();
    let kept = stamps(&live, count).iter().filter(|ts| **ts == START).count();
    assert_eq!(kept, count, "{settings}, QoS {qos}");
    assert!(live.rows("c").iter().map(|row| row["n"].as_u64().unwrap()).eq(0..count as u64));
    hub.sh(&format!("PUB -q {qos} -t in -m '{{\"n\":0}}'"));
    assert_eq!(stamps(&live, count + 1)[count], LATER);
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_whole_queue_counts_as_kept_whatever_the_window() {
    for settings in ["", "max_inflight_messages 1", "max_inflight_messages 0", "max_inflight_bytes 2000"] {
        catches_up(settings, 1, 207, |n| n * 37 % 900);
    }
    // At QoS 2, `mosquitto_pub` itself overruns a narrow window.
    for settings in ["", "max_inflight_messages 0"] {
        catches_up(settings, 2, 207, |_| 0);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_queue_larger_than_the_inbox_loses_nothing() {
    for settings in ["", "max_inflight_messages 0"] {
        catches_up(settings, 1, 20_000, |_| 1000);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn catching_up_ends_under_live_traffic() {
    for settings in ["", "max_inflight_messages 1", "max_inflight_messages 0"] {
        let hub = Hub::with(settings);
        let network = reader(&hub, 1, &["int n from $payload"]);
        let gateway = switched_off(&hub, &network);
        hub.sh("seq 500 | PUB -q 1 -t in -l");
        let mut publisher = Running(hub.shell("exec PUB -q 1 -t in -l").stdin(Stdio::piped()).spawn().unwrap());
        let mut input = publisher.0.stdin.take().unwrap();
        eventually("the traffic", || {
            writeln!(input, "0").unwrap();
            hub.count("broker.log", "Received PUBLISH") > 500
        });
        let live = gateway.start(&network, LATER).unwrap();
        eventually("a live message", || {
            writeln!(input, "0").unwrap();
            live.rows("c").last().is_some_and(|row| row["ts"] == LATER)
        });
        assert_eq!(stamps(&live, 500)[..500], vec![START; 500], "{settings}");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_old_press_is_no_command_but_reaches_every_other_output() {
    let hub = Hub::up();
    let _watcher = hub.watch("-v -t 'out/#'");
    let mut network = reader(&hub, 1, &["int n from $payload"]);
    network.extend([
        command(&hub, "gate"),
        command(&hub, "patient").param("expire", "9h"),
        command(&hub, "phone").param("expire", "never"),
        command(&hub, "state").param("retain", true),
    ]);
    let gateway = switched_off(&hub, &network);
    hub.sh("PUB -q 1 -t in -m 1");
    let live = gateway.start(&network, LATER).unwrap();
    ["patient 1", "phone 1", "state 1"].iter().for_each(|line| hub.wait("seen", line));
    hub.sh("PUB -q 1 -t in -m 2");
    hub.wait("seen", "gate 2");
    assert_eq!(hub.count("seen", "gate 1"), 0);
    assert!(has_logged(&live, &["the command is stale"]));
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_was_kept_during_an_outage_is_as_old_as_the_outage() {
    let mut hub = Hub::with("persistence true");
    let mut network = reader(&hub, 1, &["int n from $payload"]);
    network.push(command(&hub, "gate"));
    let gateway = Gateway::new();
    let mut live = gateway.start(&network, START).unwrap();
    hub.subscribed();
    let mut restart = |hub: &mut Hub, from: u16, to: u16| {
        let mut broker = hub.broker.take().unwrap();
        broker.signal(Signal::TERM);
        broker.exit_status();
        eventually("the outage", || has_logged(&live, &["lost mqtt"]));
        live.advance(0);
        live.advance(HOUR);
        let conf = hub.folder.read("conf").replace(&format!("listener {from}"), &format!("listener {to}"));
        hub.folder.write("conf", &conf);
        hub.port = to;
        hub.start();
    };
    // On another port, the broker takes the press while dsm cannot reach it.
    let usual = hub.port;
    let other = crate::support::free_port();
    restart(&mut hub, usual, other);
    hub.sh("PUB -q 1 -t in -m 1");
    restart(&mut hub, other, usual);
    eventually("the reject", || has_logged(&live, &["the command is stale", "2 hours old"]));
}

#[test]
#[ignore = "needs Mosquitto"]
fn each_sender_spells_its_stamps_in_its_own_way_and_bad_ones_are_replaced() {
    let hub = Hub::up();
    let gateway = Gateway::new();
    let live = gateway.start(&reader(&hub, 1, &["time ts", "int n"]), START).unwrap();
    hub.subscribed();
    let believed =
        ["1801641540", "1801641540000", r#""2027-02-03T07:59:00Z""#, r#""03/02/2027 07:59""#, r#""02/03/2027 07:59""#];
    let replaced = ["0", "12", "null", r#""0000-00-00T00:00:00""#, r#""13/01/1970 00:00""#, "{}"];
    for (n, ts) in replaced.iter().chain(&believed).enumerate() {
        hub.sh(&format!(r#"PUB -q 1 -t in/{n} -m '{{"ts":{ts},"n":{n}}}'"#));
    }
    hub.sh(r#"PUB -q 1 -t in/bare -m '{"n":0}'"#);
    let expected = [vec![START; replaced.len()], vec![START - 60_000; believed.len()], vec![START]].concat();
    assert_eq!(stamps(&live, expected.len()), expected);
    assert!(has_logged(&live, &["in/0: ", "the arrival time is used"]));
}

#[test]
#[ignore = "needs Mosquitto"]
fn commands_of_two_outputs_to_one_topic_keep_the_order_of_their_causes() {
    for fork in ["odd = filter(n % 2 == 1, s); even = filter(n % 2 == 0, s);", "odd, even = split(n % 2 == 1, s);"] {
        let hub = Hub::up();
        let _watcher = hub.watch("-t lamp");
        let network = format!(
            r#"stream r {{ int n from $payload; }} r s = in("mqtt://HUB/in"); {fork}
               out("mqtt://HUB/lamp", payload: n, odd); out("mqtt://HUB/lamp", payload: n, expire: never, even);"#
        );
        let mut dsm = hub.run_with("n", "--state state", &network);
        hub.subscribed();
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        hub.sh("seq 9 | PUB -q 1 -t in -l");
        let _dsm = hub.run_with("n", "--state state", &network);
        eventually("the commands", || hub.count("seen", "\n") == 9);
        assert_eq!(hub.folder.read("seen").replace('\n', ""), "123456789", "{fork}");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn deadlines_of_two_outputs_to_one_topic_fire_in_order() {
    let hub = Hub::up();
    let _watcher = hub.watch("-t lamp");
    let network = r#"stream r { time ts; bool on; } r s = in("mqtt://HUB/in", clock: data);
        out("mqtt://HUB/lamp", payload: "ON", filter(on, s));
        out("mqtt://HUB/lamp", payload: "OFF", hold(not on, for: 3min, s));
        out("mqtt://HUB/lamp", payload: "DIM", hold(not on, for: 1min, s));"#;
    let _dsm = hub.run("n", network);
    hub.subscribed();
    hub.sh(r#"PUB -t in -m '[{"ts":"2027-02-01T08:00","on":false},{"ts":"2027-02-01T09:00","on":true}]'"#);
    eventually("the commands", || hub.count("seen", "\n") == 3);
    assert_eq!(hub.folder.read("seen"), "DIM\nOFF\nON\n");
}
