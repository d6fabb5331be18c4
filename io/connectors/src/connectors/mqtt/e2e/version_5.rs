//! What MQTT 5 adds: reason codes, the broker's limits, and expiry.

use super::{Hub, READ};
use crate::support::eventually;
use rustix::process::Signal;

fn write(options: &str) -> String {
    format!(
        r#"stream r {{ string to; string text; }} r s = in("rows.csv", follow: true);
           out("mqtt://HUB/{{to}}", payload: text, version: 5, {options}, s);"#
    )
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_refused_message_is_a_reject_with_its_cause_and_the_connection_goes_on() {
    for (qos, options) in [(1, ""), (2, ""), (2, "--state state")] {
        // Mosquitto 2.0.11 hangs up after a refusal if its queue has no limit.
        let limits = "max_packet_size 1000\nmax_inflight_messages 2\nmax_queued_messages 1000";
        let mut hub = Hub::down(&format!("allow_anonymous true\nacl_file acl\n{limits}"));
        hub.folder.write("acl", "topic readwrite open\n");
        hub.start();
        let _watcher = hub.watch("-t open");
        let rest: String = (1..=30).map(|n| format!("open,{n}\n")).collect();
        hub.folder.write("rows.csv", &format!("to,text\nshut,a\nopen,{}\n{rest}", "x".repeat(2000)));
        let _dsm = hub.run_with("n", options, &write(&format!("qos: {qos}")));
        hub.wait("seen", "30\n");
        assert_eq!(hub.folder.read("seen"), (1..=30).map(|n| format!("{n}\n")).collect::<String>());
        hub.wait("n.err", "the broker refused it: not authorised (0x87)");
        hub.wait("n.err", "the message is too large (0x95)");
        assert_eq!(hub.count("broker.log", " as dsm"), 1);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_the_broker_does_not_offer_is_named() {
    for (settings, options, cause) in [
        ("max_qos 1", "qos: 2", "it does not take that QoS"),
        ("retain_available false", "retain: true", "it retains no messages"),
        ("message_size_limit 3", "qos: 1", "the message is too large"),
    ] {
        let hub = Hub::with(settings);
        hub.folder.write("rows.csv", "to,text\na,quince\n");
        let _dsm = hub.run("n", &write(options));
        hub.wait("n.err", cause);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_command_expires_at_the_broker_too() {
    let hub = Hub::up();
    let _watcher = hub.watch("-V 5 -t lamp -F '%E'");
    hub.folder.write("rows.csv", "to,text\nlamp,ON\n");
    let _dsm = hub.run("n", &write("qos: 1"));
    hub.wait("seen", "\n");
    let seconds: u32 = hub.folder.read("seen").trim().parse().unwrap();
    assert!((200..=300).contains(&seconds), "{seconds}");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_session_goes_on_across_a_change_of_version_and_ends_when_it_expires() {
    let hub = Hub::up();
    for (n, options) in ["", ", version: 5", "", ", version: 5, session_expiry: 1s"].iter().enumerate() {
        let mut dsm = hub.run_with("n", "--state state", &READ.replace("#\"", &format!("#\"{options}")));
        hub.subscribed();
        if n > 0 {
            hub.wait("n.out", &format!("\"n\":{n}}}"));
        }
        let version = if options.is_empty() { "(p2," } else { "(p5," };
        eventually(version, || {
            hub.folder.read("broker.log").lines().rfind(|line| line.contains(" as dsm")).unwrap().contains(version)
        });
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        hub.sh(&format!(r#"PUB -q 1 -t in -m '{{"n":{}}}'"#, n + 1));
    }
    hub.wait("broker.log", "Expiring client dsm");
}
