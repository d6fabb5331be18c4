//! Edits of an MQTT source or sink, against Mosquitto.

use super::Hub;
use crate::support::{Running, eventually};
use rustix::process::Signal;
use std::io::Write;
use std::process::Stdio;

fn relay(source: &str, options: &str) -> String {
    format!(
        r#"stream r {{ int n from $payload; }} r s = in("mqtt://{source}/in/a"{options});
           out("all.txt", payload: n, s); out("mqtt://{source}/out", payload: n, qos: 2{options}, s);"#
    )
}

fn lines(count: usize) -> String {
    (0..count).map(|n| format!("{n}\n")).collect()
}

fn reload(hub: &Hub, dsm: &Running, network: &str) {
    let before = hub.count("n.err", "reloaded");
    hub.folder.write("n.mdsl", &network.replace("HUB", &hub.address()));
    dsm.signal(Signal::HUP);
    eventually("the reload", || hub.count("n.err", "reloaded") > before);
}

#[test]
#[ignore = "needs Mosquitto"]
fn no_edit_of_filter_login_or_host_loses_or_repeats_a_message() {
    let hub = Hub::up();
    let _watcher = hub.watch("-t out");
    let by_name = format!("localhost:{}", hub.port);
    let networks = [
        relay("HUB", "").replace("in/a", "in/#"),
        relay("HUB", ""),
        relay("HUB", r#", user: "gate", password: "old""#),
        relay("HUB", r#", user: "gate", password: "new""#),
        relay(&by_name, r#", user: "gate", password: "new""#),
    ];
    let mut dsm = hub.run_with("n", "--state state", &networks[0]);
    hub.subscribed();
    let mut publisher = Running(hub.shell("exec PUB -q 1 -t in/a -l").stdin(Stdio::piped()).spawn().unwrap());
    let mut input = publisher.0.stdin.take().unwrap();
    let mut count = 0;
    let mut publish = || {
        (count..count + 50).for_each(|n| writeln!(input, "{n}").unwrap());
        count += 50;
        count
    };
    for network in &networks[1..] {
        publish();
        reload(&hub, &dsm, network);
        hub.wait("seen", &format!("\n{}\n", publish() - 1));
    }
    // The session is found again after a restart, and carried over an edit that was made in the downtime.
    for network in [&networks[4], &relay("HUB", r#", user: "other""#)] {
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        let last = publish() - 1;
        eventually("the queue", || hub.count("broker.log", "Sending PUBACK") > last);
        dsm = hub.run_with("n", "--state state", network);
        hub.wait("seen", &format!("\n{last}\n"));
    }
    eventually("the file", || hub.count("all.txt", "\n") >= count);
    assert_eq!(hub.folder.read("seen"), lines(count));
    assert_eq!(hub.folder.read("all.txt"), lines(count));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_session_that_is_left_behind_or_lost_is_named() {
    let first = Hub::up();
    let mut second = Hub::up();
    let dsm = first.run_with("n", "--state state", &relay("HUB", r#", client_id: "one""#));
    first.wait("broker.log", "SUBACK to one");
    first.sh("PUB -q 1 -t in/a -m 1");
    first.wait("all.txt", "1\n");
    reload(&first, &dsm, &relay("HUB", r#", client_id: "two""#));
    first.wait("n.err", "leaves the session of client \"one\"");
    first.wait("broker.log", "SUBACK to two");
    first.sh("PUB -q 1 -t in/a -m 2");
    first.wait("all.txt", "2\n");
    reload(&first, &dsm, &relay(&second.address(), r#", client_id: "two""#));
    first.wait("n.err", &format!("the session of client \"two\" stays behind at mqtt://{}", first.address()));
    second.wait("broker.log", "SUBACK to two");
    second.sh("PUB -q 1 -t in/a -m 3");
    first.wait("all.txt", "3\n");
    second.broker = None;
    second.start();
    first.wait("n.err", "has lost the session of client \"two\"");
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_account_that_stays_in_use_keeps_its_connection() {
    let hub = Hub::up();
    let network = |user: &str| {
        format!(
            r#"stream r {{ int n from $payload; }} r a = in("mqtt://HUB/a", user: "{user}");
               r b = in("mqtt://HUB/b", user: "both"); out("a.txt", payload: n, a); out("b.txt", payload: n, b);"#
        )
    };
    let dsm = hub.run_with("n", "--state state", &network("both"));
    hub.subscribed();
    reload(&hub, &dsm, &network("own"));
    eventually("the second subscription", || hub.count("broker.log", "SUBACK to dsm") >= 2);
    hub.sh("PUB -q 1 -t a -m 1; PUB -q 1 -t b -m 2");
    hub.wait("a.txt", "1\n");
    hub.wait("b.txt", "2\n");
    assert_eq!(hub.count("broker.log", " as dsm"), 2);
}

#[test]
#[ignore = "needs Mosquitto"]
fn each_operator_that_a_reload_adds_or_resets_gets_the_retained_values_once() {
    let hub = Hub::up();
    let mut network = r#"stream r { string room from $topic[2]; int n from $payload; }
        r s = in("mqtt://HUB/in/+", retained: true);
        some = filter(n > 0, s);
        out("all.txt", payload: n, some);"#
        .to_string();
    hub.sh("PUB -q 1 -r -t in/a -m 1");
    let dsm = hub.run_with("n", "--state state", &network);
    hub.wait("all.txt", "1\n");
    hub.sh("PUB -q 1 -r -t in/b -m 2; PUB -q 1 -t in/a -m 3");
    hub.wait("all.txt", "3\n");
    let has_both = |file: &str| eventually(file, || hub.count(file, "\n") >= 2);

    network += r#"out("first.txt", payload: n, some);"#;
    reload(&hub, &dsm, &network);
    has_both("first.txt");
    network = network.replace("n > 0", "n > -1");
    network += r#"out("second.txt", payload: n, some);"#;
    reload(&hub, &dsm, &network);
    has_both("second.txt");

    // The journal gives them again, to the same operators.
    drop(dsm);
    hub.sh("PUB -q 1 -r -t in/a -m 3");
    let _dsm = hub.run_with("n", "--state state", &network);
    hub.sh("PUB -q 1 -t in/end -m 9");
    for (file, expected) in [("all.txt", "12339"), ("first.txt", "1239"), ("second.txt", "1239")] {
        hub.wait(file, "9\n");
        let mut seen: Vec<String> = hub.folder.read(file).lines().map(String::from).collect();
        seen.sort();
        assert_eq!(seen.concat(), expected, "{file}");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_session_is_named_also_if_its_source_is_renamed_or_the_edit_comes_with_a_restart() {
    let hub = Hub::up();
    let network = |name: &str, id: &str| {
        format!(
            r#"stream r {{ int n from $payload; }} r {name} = in("mqtt://HUB/a", client_id: "{id}");
               out("all.txt", payload: n, {name});"#
        )
    };
    let takes = |id: &str, n: u8| {
        hub.wait("broker.log", &format!("SUBACK to {id}"));
        hub.sh(&format!("PUB -q 1 -t a -m {n}"));
        hub.wait("all.txt", &format!("{n}\n"));
    };
    let mut dsm = hub.run_with("n", "--state state", &network("s", "one"));
    takes("one", 1);
    reload(&hub, &dsm, &network("t", "two"));
    hub.wait("n.err", "leaves the session of client \"one\"");
    takes("two", 2);
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    let _dsm = hub.run_with("n", "--state state", &network("u", "three"));
    hub.wait("n.err", "leaves the session of client \"two\"");
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_operator_that_is_moved_to_another_source_gets_its_retained_values() {
    let hub = Hub::up();
    let network = |input: &str| {
        format!(
            r#"stream r {{ int n from $payload; }}
               r a = in("mqtt://HUB/a", retained: true); r b = in("mqtt://HUB/b", retained: true);
               out("a.txt", payload: n, a); out("b.txt", payload: n, b);
               sums = map(sum = coalesce(prev.sum, 0) + n, {input}); out("sums.txt", payload: sum, sums);"#
        )
    };
    hub.sh("PUB -q 1 -r -t a -m 1; PUB -q 1 -r -t b -m 20");
    let dsm = hub.run_with("n", "--state state", &network("a"));
    hub.wait("sums.txt", "1\n");
    hub.wait("b.txt", "20\n");
    reload(&hub, &dsm, &network("b"));
    hub.wait("sums.txt", "21\n");
    hub.sh("PUB -q 1 -t b -m 300");
    hub.wait("sums.txt", "321\n");
    hub.wait("b.txt", "300\n");
    assert_eq!([hub.folder.read("sums.txt"), hub.folder.read("b.txt")], ["1\n21\n321\n", "20\n300\n"]);
}
