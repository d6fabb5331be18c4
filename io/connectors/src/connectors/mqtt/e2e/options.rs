//! The will, client certificates, shared subscriptions and binary payloads, in both versions.

use super::{Hub, READ};
use crate::support::{Folder, eventually};
use rustix::process::Signal;

const VERSIONS: [&str; 2] = ["version: 3", "version: 5"];

fn read(options: &str) -> String {
    READ.replace("#\"", &format!("#\", {options}"))
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_will_follows_a_stop_and_a_crash_and_one_operator_is_enough_to_give_it() {
    for version in VERSIONS {
        let hub = Hub::up();
        let _watcher = hub.watch("-t status");
        let network = format!(r#"{READ} out("mqtt://HUB/out", will_topic: "status", will: "gone", {version}, s);"#);
        for (signal, before) in [(Signal::TERM, ""), (Signal::KILL, "online\ngone\n")] {
            let mut dsm = hub.run("n", &network);
            hub.wait("seen", &format!("{before}online\n"));
            dsm.signal(signal);
            dsm.exit_status();
            hub.wait("seen", &format!("{before}online\ngone\n"));
        }
        assert_eq!((hub.count("seen", "\n"), hub.count("broker.log", " as dsm")), (4, 2));
        hub.sh(&format!("mosquitto_sub -h 127.0.0.1 -p {} -t status -C 1 -W 60 | grep gone", hub.port));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_reload_gives_a_connection_its_will_and_refuses_a_second_one() {
    let hub = Hub::up();
    let _watcher = hub.watch("-v -t 'status/#'");
    let _dsm = hub.run_with("n", "--control control", READ);
    hub.subscribed();
    let reload = |topics: &[&str]| {
        let sink = |topic: &&str| format!(r#"out("mqtt://HUB/{topic}", will_topic: "status/{topic}", s);"#);
        let network = READ.to_owned() + &topics.iter().map(sink).collect::<String>();
        hub.folder.write("n.mdsl", &network.replace("HUB", &hub.address()));
        hub.folder.dsm("reload --control control")
    };
    reload(&["a"]).ok();
    hub.wait("seen", "status/a online\n");
    assert!(reload(&["a", "b"]).stderr.contains("only one will"));
    reload(&["b"]).ok();
    hub.wait("seen", "status/b online\n");
    assert_eq!(hub.folder.read("seen"), "status/a online\nstatus/a offline\nstatus/b online\n");
}

#[test]
#[ignore = "needs Mosquitto and OpenSSL"]
fn a_client_certificate_logs_in_and_a_wrong_one_is_explained() {
    let mut hub = Hub::down(
        "certfile hub.pem\nkeyfile hub.key\ncafile ours.pem\nrequire_certificate true\nuse_identity_as_username true",
    );
    hub.folder.certificates();
    hub.sh("new='openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=gate'
        echo extendedKeyUsage=clientAuth >ext
        for ca in ours other; do
            $new -keyout by-$ca.key | openssl x509 -req -CA $ca.pem -CAkey $ca.key -extfile ext -out by-$ca.pem
        done
        cat by-ours.key by-ours.pem >both.pem");
    hub.start();
    let run = |options: &str| hub.run("n", &read(&format!(r#"ca: "ours.pem"{options}"#)).replace("mqtt:", "mqtts:"));
    for (options, advice) in [
        ("", "it demands a client certificate"),
        (r#", client_cert: "by-other.pem", client_key: "by-other.key""#, "does not trust the authority"),
        (r#", client_cert: "by-ours.pem", client_key: "by-other.key""#, "does not hold the key of"),
        (r#", client_cert: "by-ours.pem""#, "holds no private key"),
    ] {
        let _dsm = run(options);
        hub.wait("n.err", advice);
    }
    for (n, options) in [r#", client_cert: "by-ours.pem", client_key: "by-ours.key""#, r#", client_cert: "both.pem""#]
        .iter()
        .enumerate()
    {
        let _dsm = run(options);
        eventually("the login", || hub.count("broker.log", "u'gate'") > n);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_group_shares_the_messages_and_a_plain_source_beside_it_gets_each_once() {
    for version in VERSIONS {
        let hub = Hub::up();
        let shared = format!(
            r#"stream r {{ string id from $topic[2]; int n from $payload; }}
               r s = in("mqtt://HUB/$share/pool/in/+", {version}); out("-", s);"#
        );
        let both = format!(r#"{shared} r all = in("mqtt://HUB/in/#"); out("all", all);"#);
        let _first = hub.run_with("n", "--state state --control control", &both);
        let _second = hub.run("m", &shared);
        eventually("the subscriptions", || hub.count("broker.log", "SUBACK to dsm") == 3);
        hub.sh("seq 100 | PUB -q 1 -t in/k -l");
        let counts = || ["n.out", "m.out", "all"].map(|file| hub.count(file, "\"id\":\"k\""));
        eventually("every message", || counts() == [50, 50, 100]);

        // A session that stayed in the group would go on taking its share.
        hub.folder.write("n.mdsl", &READ.replace("HUB", &hub.address()).replace("in/#", "other"));
        hub.folder.dsm("reload --control control").ok();
        eventually("it to leave the group", || hub.count("broker.log", "UNSUBSCRIBE from dsm") == 2);
        hub.sh("seq 10 | PUB -q 1 -t in/k -l");
        eventually("the rest", || counts()[1] == 60);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_binary_payload_passes_unchanged() {
    let bytes: Vec<u8> = (0..=255).chain(*b"\0 \r\n").collect();
    for version in VERSIONS {
        let hub = Hub::up();
        let _watcher = hub.watch("-N -t out");
        std::fs::write(hub.folder.path("bytes"), &bytes).unwrap();
        let network = format!(
            r#"stream r {{ bytes b from $payload; }} r s = in("mqtt://HUB/in", {version}); out("mqtt://HUB/out", payload: b, s);"#
        );
        let _dsm = hub.run_with("n", "--state state", &network);
        hub.subscribed();
        hub.sh("PUB -q 1 -t in -f bytes");
        eventually("the copy", || std::fs::read(hub.folder.path("seen")).unwrap() == bytes);
    }
}

#[test]
fn options_that_cannot_work_are_refused() {
    for (location, options, cause) in [
        ("a", "version: 4", "3, for MQTT 3.1.1, or 5"),
        ("a", "session_expiry: 1h", "add `version: 5`"),
        ("a", r#"will: "off""#, "needs a `will_topic`"),
        ("a", r#"will_topic: "a/#""#, "holds `+`, `#`"),
        ("a", r#"client_cert: "a.pem""#, "it is for `mqtts://`"),
        ("a", r#"client_key: "a.pem""#, "needs a `client_cert`"),
        ("$share/pool", "qos: 1", "`$share/GROUP/FILTER`"),
        ("$share/+/a", "qos: 1", "`$share/GROUP/FILTER`"),
        ("$share/pool/a", "retained: true", "no retained messages"),
    ] {
        let network = format!(r#"stream r {{ int n; }} r s = in("mqtt://hub/{location}", {options}); out("-", s);"#);
        Folder::with(&[("n.mdsl", &network)]).dsm("check n.mdsl").says(2, &[cause]);
    }
}
