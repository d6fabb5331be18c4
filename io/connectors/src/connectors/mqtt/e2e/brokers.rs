//! Mosquitto's limits and certificates, and a broker that is down or slow.

use super::{Hub, READ};
use crate::journal::Gateway;
use crate::support::eventually;
use dsm_runtime::OperatorSpec;
use rustix::process::Signal;

#[test]
#[ignore = "needs Mosquitto"]
fn the_whole_retained_set_arrives_once_past_the_limit_of_the_queue() {
    let hub = Hub::with("max_queued_messages 10");
    let retain = |from: u32| {
        let last = from + 59;
        hub.sh(&format!(r#"for n in $(seq {from} {last}); do PUB -q 1 -r -t in/$n -m "{{\"n\":$n}}"; done"#));
    };
    let network = READ.replace("#\"", "#\", retained: true");
    for from in [100, 200] {
        retain(from);
        let mut dsm = hub.run_with("n", "--state state", &network);
        eventually("the retained set", || hub.count("n.out", "\n") >= 60);
        eventually("a live message", || {
            hub.sh(r#"PUB -q 1 -t in/end -m '{"n":0}'"#);
            hub.count("n.out", "\"n\":0") > 0
        });
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        assert!((from..from + 60).all(|n| hub.count("n.out", &format!("\"n\":{n}}}")) == 1));
        assert_eq!(hub.count("n.out", "\n") - hub.count("n.out", "\"n\":0"), 60);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_message_on_which_the_broker_hangs_up_is_a_reject() {
    for (qos, options) in [(1, ""), (2, ""), (2, "--state state")] {
        let hub = Hub::with("max_packet_size 1000");
        let _watcher = hub.watch("-t out");
        let large = "x".repeat(2000);
        hub.folder.write("rows.csv", &format!("text\n{large}\na\n{large}y\nb\nc\n"));
        let network = format!(
            r#"stream r {{ string text; }} r s = in("rows.csv", follow: true); out("mqtt://HUB/out", payload: text, qos: {qos}, s);"#
        );
        let _dsm = hub.run_with("n", options, &network);
        hub.wait("seen", "c\n");
        assert_eq!(hub.folder.read("seen"), "a\nb\nc\n");
        assert_eq!(hub.count("n.err", "the broker hung up on it"), 2);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_lowered_qos_is_a_warning() {
    let hub = Hub::with("max_qos 0");
    let _dsm = hub.run("n", READ);
    hub.wait("n.err", "grants only QoS 0");
}

#[test]
#[ignore = "needs Mosquitto and OpenSSL"]
fn a_refused_certificate_comes_with_advice_that_works() {
    let key = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=127.0.0.1 -keyout hub.key";
    let signed = format!("openssl req -new {key} | openssl x509 -req -CA ours.pem -CAkey ours.key -out hub.pem");
    let own = format!("openssl req -x509 {key} -out hub.pem -addext subjectAltName=IP:127.0.0.1");
    for (script, ca, advice) in [
        (signed.clone(), "ours", Some("-extfile FILE")),
        (format!("echo subjectAltName=DNS:hub >ext; {signed} -extfile ext"), "ours", Some("(CN) does not count")),
        (format!("echo subjectAltName=IP:127.0.0.1 >ext; {signed} -extfile ext"), "ours", None),
        (own.clone(), "hub", Some("basicConstraints=CA:FALSE")),
        (format!("{own} -addext basicConstraints=CA:FALSE"), "hub", None),
    ] {
        let mut hub = Hub::down("allow_anonymous true\ncertfile hub.pem\nkeyfile hub.key");
        hub.folder.certificates();
        hub.sh(&script);
        hub.start();
        let _dsm = hub.run("n", &READ.replace("mqtt:", "mqtts:").replace("#\"", &format!("#\", ca: \"{ca}.pem\"")));
        match advice {
            Some(advice) => hub.wait("n.err", advice),
            None => hub.subscribed(),
        }
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_broker_that_is_down_and_a_dropped_message_show_in_the_health() {
    let mut hub = Hub::down("allow_anonymous true");
    let source = OperatorSpec::new("in", "s").param("location", format!("mqtt://{}/in", hub.address()));
    let network = [source.declare(&["int n"]), OperatorSpec::new("collect", "c").input("s")];
    let gateway = Gateway::new();
    let live = gateway.start(&network, 0).unwrap();
    let health = live.manager.handle().health().clone();
    eventually("the outage", || health.degraded().contains_key("the peer of `s`"));
    hub.start();
    hub.subscribed();
    assert!(health.degraded().is_empty() && health.losses().is_empty());
    hub.sh("head -c 2000000 /dev/zero | PUB -q 1 -t in -s");
    eventually("the loss", || health.losses().contains_key("s"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Mosquitto"]
fn many_outputs_share_their_threads() {
    let hub = Hub::up();
    let outputs: String = (0..100).map(|n| format!(r#"out("mqtt://HUB/out/{n}", s);"#)).collect();
    let dsm = hub.run_with("n", "--state state", &format!("{READ} {outputs}"));
    hub.subscribed();
    hub.sh(r#"PUB -q 1 -t in -m '{"n":1}'"#);
    eventually("every output", || hub.count("broker.log", "Received PUBLISH from dsm") == 100);
    let threads = std::fs::read_dir(format!("/proc/{}/task", dsm.0.id())).unwrap().count();
    assert!(threads < 20, "{threads}");
}
