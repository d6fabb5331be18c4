//! MQTT against Mosquitto, with its own clients as the peers.

mod brokers;
mod downtime;
mod edits;
mod options;
mod recovery;
mod version_5;

use crate::support::{Folder, Running, connect, eventually, free_port, root};
use dsm_harness::Live;
use dsm_runtime::{OperatorSpec, Options};
use rustix::process::Signal;
use std::fs::File;
use std::io::Write;
use std::process::Command;

pub struct Hub {
    broker: Option<Running>,
    pub folder: Folder,
    pub port: u16,
}

impl Hub {
    /// A broker that has not started yet. `settings` may name files in its folder.
    pub fn down(settings: &str) -> Self {
        let port = free_port();
        // Started as root, Mosquitto would otherwise become a user who cannot read the folder.
        let common = "user root\nlog_type all\nmax_queued_messages 0";
        let folder = Folder::with(&[("conf", &format!("{common}\nlistener {port} 127.0.0.1\n{settings}\n"))]);
        Self { broker: None, folder, port }
    }

    pub fn up() -> Self {
        Self::with("")
    }

    /// A running broker that is open to all.
    fn with(settings: &str) -> Self {
        let mut hub = Self::down(&format!("allow_anonymous true\n{settings}"));
        hub.start();
        hub
    }

    /// Kills the broker first, if it runs.
    pub fn start(&mut self) {
        self.broker = None;
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("mosquitto");
        command.env("PATH", path).args(["-c", "conf"]).current_dir(self.folder.path(""));
        self.broker = Some(Running(command.stderr(self.file("broker.log")).spawn().unwrap()));
        connect(self.port);
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn file(&self, name: &str) -> File {
        File::create(self.folder.path(name)).unwrap()
    }

    pub fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        let line = line.replace("PUB", &format!("mosquitto_pub -h 127.0.0.1 -p {}", self.port));
        command.args(["-ec", &line]).current_dir(self.folder.path(""));
        command
    }

    /// Runs a shell line, in which `PUB` publishes to this broker.
    pub fn sh(&self, line: &str) {
        let output = self.shell(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    }

    /// Writes the messages of these topics to the file `seen`.
    pub fn watch(&self, options: &str) -> Running {
        let line = format!("exec mosquitto_sub -h 127.0.0.1 -p {} -i watcher -q 2 {options} >seen", self.port);
        let watcher = Running(self.shell(&line).spawn().unwrap());
        self.wait("broker.log", "SUBACK to watcher");
        watcher
    }

    /// Runs a network, in which `HUB` is this broker's address. It writes `NAME.out` and `NAME.err`.
    pub fn run(&self, name: &str, network: &str) -> Running {
        self.run_with(name, "", network)
    }

    pub fn run_with(&self, name: &str, options: &str, network: &str) -> Running {
        self.folder.write(&format!("{name}.mdsl"), &network.replace("HUB", &self.address()));
        let mut command = self.folder.command(&format!("run {name}.mdsl {options}"));
        command.env("RIGHT", "tulip-42").env("WRONG", "nettle-17");
        Running(
            command
                .stdout(self.file(&format!("{name}.out")))
                .stderr(self.file(&format!("{name}.err")))
                .spawn()
                .unwrap(),
        )
    }

    pub fn subscribed(&self) {
        self.wait("broker.log", "SUBACK to dsm");
    }

    #[track_caller]
    pub fn wait(&self, file: &str, text: &str) {
        eventually(&format!("{text:?} in {file}"), || self.folder.read(file).contains(text));
    }

    pub fn count(&self, file: &str, text: &str) -> usize {
        self.folder.read(file).matches(text).count()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}{}", self.folder.read("n.err"), self.folder.read("n.out"));
        }
    }
}

const READ: &str = r#"stream r { int n; } r s = in("mqtt://HUB/in/#"); out("-", s);"#;

#[test]
#[ignore = "needs Mosquitto"]
fn each_qos_relays_in_order_on_one_connection_and_overlaps_repeat_nothing() {
    for qos in 0..3 {
        let hub = Hub::up();
        let _watcher = hub.watch("-t 'out/#' -F '%t %q %p'");
        let network = format!(
            r#"stream r {{ string id from $topic[2]; int n from $payload; }}
               r a = in("mqtt://HUB/in/+/x", qos: {qos}); r b = in("mqtt://HUB/in/k/#", qos: {qos});
               out("mqtt://HUB/out/{{id}}", payload: n, qos: {qos}, a); out("-", b);"#
        );
        let mut dsm = hub.run("n", &network);
        hub.wait("broker.log", "in/+/#");
        hub.sh(&format!("seq 300 | PUB -q {qos} -t in/k/x -l"));
        hub.wait("seen", " 300\n");
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        assert_eq!(hub.folder.read("seen"), (1..=300).map(|n| format!("out/k {qos} {n}\n")).collect::<String>());
        assert_eq!((hub.count("n.out", "\n"), hub.count("broker.log", " as dsm")), (300, 1));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_file_larger_than_the_buffer_is_delivered_whole() {
    let hub = Hub::up();
    let _watcher = hub.watch("-t out");
    hub.folder.write("rows.json", &format!("{{\"text\":\"{}\"}}\n", "x".repeat(20_000)).repeat(600));
    let mut dsm = hub.run("n", r#"stream r { string text; } r s = in("rows.json"); out("mqtt://HUB/out", s);"#);
    assert_eq!((dsm.exit_status(), hub.count("n.err", "warning")), (Some(0), 0));
    eventually("all rows", || hub.count("seen", "\n") == 600);
}

#[test]
#[ignore = "needs Mosquitto and OpenSSL"]
fn tls_and_logins_are_checked() {
    let mut hub = Hub::down("certfile hub.pem\nkeyfile hub.key\npassword_file users");
    hub.folder.certificates();
    hub.sh("touch users; mosquitto_passwd -b users gate tulip-42");
    hub.start();
    let network = |ca: &str, password: &str| {
        READ.replace("mqtt:", "mqtts:")
            .replace("#\"", &format!(r#"#", ca: "{ca}.pem", user: "gate", password: env("{password}")"#))
    };
    let _runs = [("n", "ours", "RIGHT"), ("ca", "other", "RIGHT"), ("login", "ours", "WRONG")]
        .map(|(name, ca, password)| hub.run(name, &network(ca, password)));
    hub.subscribed();
    hub.sh(r#"PUB --cafile ours.pem -u gate -P tulip-42 -t in -m '{"n":8}'"#);
    hub.wait("n.out", "\"n\":8");
    hub.wait("ca.err", "certificate");
    hub.wait("login.err", "refused the login");
    assert_eq!(hub.count("login.err", "nettle"), 0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn retained_unreadable_and_oversized_messages_harm_nothing() {
    let hub = Hub::up();
    hub.sh(r#"PUB -q 1 -r -t in/old -m '{"n":1}'; head -c 3000000 /dev/zero | PUB -q 1 -r -t in/huge -s"#);
    let _dsm = hub.run("n", READ);
    hub.subscribed();
    hub.sh(r#"head -c 3000000 /dev/zero | PUB -q 1 -t in/huge -s
              yes offline | head -2500 | PUB -q 1 -t in/a -l; PUB -q 1 -t in/a -m '{"n":23}'"#);
    hub.wait("n.out", "\"n\":23");
    eventually("every acknowledgement", || hub.count("broker.log", "PUBACK from dsm") == 2504);
    assert_eq!((hub.count("n.out", "\n"), hub.count("broker.log", " as dsm")), (1, 1));
    assert!(hub.count("n.err", "\n") < 25 && hub.count("n.err", "the limit is 1 MiB") == 1);
    let _keeps = hub.run("keeps", &READ.replace("#\"", "#\", retained: true"));
    hub.wait("keeps.out", "\"n\":1");
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_outage_keeps_output_expires_commands_and_ends_in_a_new_subscription() {
    let mut hub = Hub::down("allow_anonymous true");
    hub.folder.write("rows.csv", "n\n41\n");
    hub.sh("mkfifo rows");
    let mut rows = File::options().read(true).write(true).open(hub.folder.path("rows")).unwrap();
    let outputs = r#"r c = in("rows", format: json); out("mqtt://HUB/out/kept", payload: n, retain: true, c);
                     out("mqtt://HUB/out/stale", payload: n, retain: true, expire: 100ms, c);"#;
    let _dsm = hub.run("n", &format!("{READ} {outputs}"));
    hub.wait("n.err", "cannot connect");
    rows.write_all(b"{\"n\":41}\n").unwrap();
    hub.wait("n.err", "out/stale: not sent: it expired");
    hub.start();
    let watcher = hub.watch("-t 'out/#' -v");
    hub.wait("seen", "out/kept 41");
    assert_eq!(hub.count("broker.log", "out/stale"), 0);
    drop((watcher, hub.broker.take()));
    hub.start();
    hub.subscribed();
    hub.sh(r#"PUB -t in -m '{"n":5}'"#);
    hub.wait("n.out", "\"n\":5");
    hub.broker = None;
    let mut late = hub.run("late", r#"stream r { int n; } r s = in("rows.csv"); out("mqtt://HUB/out", s);"#);
    late.exit_status();
    hub.wait("late.err", "messages not delivered: 1");
}

#[test]
#[ignore = "needs Mosquitto"]
fn default_client_ids_differ_and_a_clash_is_named() {
    let hub = Hub::up();
    let _apart = [hub.run("a", READ), hub.run("b", READ)];
    let _twins = ["c", "d"].map(|name| hub.run(name, &READ.replace("#\"", "#\", client_id: \"twin\"")));
    hub.wait("c.err", "may be using the client id \"twin\"");
    eventually("both default ids", || hub.count("broker.log", " as dsm") == 2);
    assert_eq!(hub.count("a.err", "warning") + hub.count("b.err", "warning"), 0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn device_payloads_need_only_a_declaration() {
    let hub = Hub::up();
    let network = r#"stream probe { string unit from $topic[2]; float t from "/DS18B20-1/Temperature"; }
        stream relay { time ts from "/params/ts"; float w from "/params/switch:1/apower"; }
        stream level { float v from $payload; } stream lamp { bool on from $payload; }
        probe a = in("mqtt://HUB/tele/+/SENSOR"); relay b = in("mqtt://HUB/rpc");
        level c = in("mqtt://HUB/level"); lamp d = in("mqtt://HUB/lamp");
        out("-", a); out("-", b); out("-", c); out("-", d);"#;
    let _dsm = hub.run("n", network);
    eventually("the subscriptions", || {
        ["tele/+", "rpc", "level", "lamp"].iter().all(|t| hub.count("broker.log", t) > 0)
    });
    hub.sh(r#"PUB -t tele/tank/SENSOR -m '{"Time":"2026-03-02T09:10:00","DS18B20-1":{"Temperature":58.25}}'
              PUB -t rpc -m '{"params":{"ts":1772442600.5,"switch:1":{"apower":7.5}}}'
              PUB -t level -m 3.75; PUB -t level -m nan; PUB -t lamp -m OFF"#);
    for text in [r#""unit":"tank","t":58.25"#, r#""w":7.5"#, r#""v":3.75"#, r#""v":null"#, r#""on":false"#] {
        hub.wait("n.out", text);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn replacing_a_source_under_load_loses_and_repeats_nothing() {
    let hub = Hub::up();
    let mut live = Live::new(dsm_catalogue::catalogue(), Options::default(), 0);
    let network = |qos: i64| {
        let source = OperatorSpec::new("in", "s").param("location", format!("mqtt://127.0.0.1:{}/in", hub.port));
        vec![source.param("qos", qos).declare(&["int n"]), OperatorSpec::new("collect", "c").input("s")]
    };
    live.apply(&network(1)).unwrap();
    hub.subscribed();
    let mut publisher = Running(hub.shell(r#"seq -f '{"n":%g}' 5000 | PUB -q 1 -t in -l"#).spawn().unwrap());
    let mut round = 0;
    eventually("the publisher", || {
        round += 1;
        let mut refused = network(2 - round % 2);
        refused.push(OperatorSpec::new("out", "o").param("location", "/no/such/folder/x").input("s"));
        assert!(live.apply(&refused).is_err());
        assert_eq!(live.apply(&network(2 - round % 2)).unwrap().reset.contains(&"s".into()), round > 1);
        round > 20 && publisher.0.try_wait().unwrap().is_some()
    });
    eventually("every message", || live.rows("c").len() >= 5000);
    assert!(live.rows("c").iter().map(|row| row["n"].as_i64().unwrap()).eq(1..=5000));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_home_example_answers_its_devices() {
    let hub = Hub::up();
    let _watcher = hub.watch("-v -t 'zigbee2mqtt/+/set' -t 'cmnd/#' -t 'home/#'");
    let home = std::fs::read_to_string(root().join("examples/home/home.mdsl")).unwrap();
    let _dsm = hub.run("n", &home.replace("localhost", "HUB"));
    ["zigbee2mqtt/+ ", "tele/+/SENSOR"].iter().for_each(|filter| hub.wait("broker.log", filter));
    hub.sh(&format!("'{}' {} 1", root().join("examples/home/devices.sh").display(), hub.port));
    hub.wait("seen", r#"zigbee2mqtt/hall-lamp/set {"state":"ON","brightness":180}"#);
    hub.wait("seen", "cmnd/heater/POWER OFF");
    hub.wait("seen", "home/battery/cellar-climate 9");
    assert_eq!(hub.count("seen", "study") + hub.count("seen", "cmnd/fridge"), 0);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_value_cannot_change_the_shape_of_a_topic() {
    let hub = Hub::up();
    let _watcher = hub.watch("-v -t '#'");
    hub.folder.write("rows.csv", "room,n\na/b,1\n#,2\n+,3\n,4\nattic,\nporch,6\n");
    let network = r#"stream r { string room; int n; } r s = in("rows.csv");
        out("mqtt://HUB/one/{room}/set", payload: n, s); out("mqtt://HUB/many/{+room}", payload: n, s);"#;
    assert_eq!(hub.run("n", network).exit_status(), Some(0));
    ["one/porch/set 6", "many/a/b 1", "many/porch 6"].iter().for_each(|line| hub.wait("seen", line));
    assert_eq!((hub.count("broker.log", "Received PUBLISH"), hub.count("n.err", "cannot go in the address")), (3, 7));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_reconnection_shows_in_status_and_repeats_no_retained_message() {
    let mut hub = Hub::down("allow_anonymous true\npersistence true");
    hub.start();
    hub.sh(r#"PUB -q 1 -r -t in/button -m '{"n":1}'"#);
    let _dsm = hub.run("n", &format!(r#"{READ} link = status(s); out("link", payload: connected, link);"#));
    hub.wait("link", "true\n");
    let mut broker = hub.broker.take().unwrap();
    broker.signal(Signal::TERM);
    broker.exit_status();
    hub.wait("link", "true\nfalse\n");
    hub.start();
    hub.wait("link", "true\nfalse\ntrue\n");
    hub.sh(r#"PUB -q 1 -t in/button -m '{"n":2}'"#);
    hub.wait("n.out", "\"n\":2");
    eventually("both messages", || hub.count("broker.log", "Sending PUBLISH to dsm") == 2);
    assert_eq!(hub.count("n.out", "\n"), 1);
}

#[test]
#[ignore = "needs Mosquitto"]
fn output_outlasts_an_edit_in_an_outage_and_a_hung_broker_holds_up_nothing_else() {
    let mut hub = Hub::down("allow_anonymous true");
    let from = free_port();
    let network = |bound| {
        format!(
            r#"stream r {{ int n; string text; }} r s = in("tcp://127.0.0.1:{from}", listen: true); out("-", payload: n, s);
               s |> filter(n > {bound}) |> out("mqtt://127.0.0.1:{}/out", payload: text, retain: true);"#,
            hub.port
        )
    };
    let dsm = hub.run("n", &network(-1));
    let mut feed = connect(from);
    feed.write_all(b"{\"n\":1,\"text\":\"kept\"}\n").unwrap();
    hub.wait("n.out", "1\n");
    hub.folder.write("n.mdsl", &network(-2));
    dsm.signal(Signal::HUP);
    hub.wait("n.err", "added");
    hub.start();
    let _watcher = hub.watch("-t out");
    hub.wait("seen", "kept");
    hub.broker.as_ref().unwrap().signal(Signal::STOP);
    let text = "x".repeat(100_000);
    (2..=300).for_each(|n| writeln!(feed, "{{\"n\":{n},\"text\":\"{text}\"}}").unwrap());
    hub.wait("n.out", "\n300\n");
    ["has taken nothing", "the backlog is at its limit"].iter().for_each(|text| hub.wait("n.err", text));
}

#[test]
fn wrong_locations_and_options_are_compile_errors() {
    for (call, cause) in [
        (r#"r t = in("mqtt://hub");"#, "names no topic"),
        (r#"r t = in("mqtt://hub/a/#/b");"#, "comes last"),
        (r#"r t = in("mqtt://hub/a", qos: 3);"#, "qos"),
        (r#"r t = in("mqtt://hub/a", ca: "x.pem");"#, "`ca` does not apply"),
        (r#"out("mqtt://hub/a/+", s);"#, "cannot hold the wildcards"),
        (r#"out("mqtt://hub/a", expire: forever, s);"#, "forever"),
        (r#"out("b.csv", retain: true, s);"#, "`retain` does not apply"),
    ] {
        let network = format!("stream r {{ int n; }} r s = in(\"a.csv\"); {call}");
        Folder::with(&[("n.mdsl", &network)]).dsm("check n.mdsl").says(2, &[cause]);
    }
}
