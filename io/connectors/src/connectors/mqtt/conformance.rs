//! MQTT in the conformance suite, against Mosquitto and its own clients.

use crate::conformance::{Case, Counterpart, Link, Numbers, SECRET, conforms, numbers_in};
use crate::mqtt::Hub;
use crate::support::Running;
use std::path::Path;

const SOURCE: Case = Case {
    guarantee: "MQTT at QoS 1 or 2",
    network: r#"stream r { int n; } r s = in("mqtt://ADDRESS/in", user: "dsm", password: SECRET);"#,
    start: Broker::start,
    test: r#"publish "in" {"n": 7}; expect s {n: 7};"#,
    infer: &["mqtt://ADDRESS/in", "--seconds", "1", "--with", r#"user: "dsm", password: SECRET"#],
    ..Case::SOURCE
};

const SOURCE_AT_QOS_0: Case = Case {
    guarantee: "MQTT at QoS 0",
    network: r#"stream r { int n; } r s = in("mqtt://ADDRESS/in", qos: 0, user: "dsm", password: SECRET);"#,
    infer: &[],
    ..SOURCE
};

const SOURCE_OF_VERSION_5: Case = Case {
    network: r#"stream r { int n; } r s = in("mqtt://ADDRESS/in", version: 5, qos: 2, user: "dsm", password: SECRET);"#,
    infer: &[],
    ..SOURCE
};

const SINK: Case = Case {
    guarantee: "MQTT at QoS 1",
    network: r#"out("mqtt://ADDRESS/out", payload: n, user: "dsm", password: SECRET, s);"#,
    start: Broker::start,
    test: r#"give s {n: 7}; expect "out" "7";"#,
    sends_commands: true,
    ..Case::SINK
};

const SINK_AT_QOS_2: Case = Case {
    guarantee: "MQTT at QoS 2",
    network: r#"out("mqtt://ADDRESS/out", payload: n, qos: 2, user: "dsm", password: SECRET, s);"#,
    ..SINK
};

const SINK_OF_VERSION_5: Case = Case {
    network: r#"out("mqtt://ADDRESS/out", payload: n, version: 5, qos: 2, will_topic: "status", user: "dsm", password: SECRET, s);"#,
    ..SINK_AT_QOS_2
};

conforms!(
    #[ignore = "needs Mosquitto"]
    source_of_version_5,
    SOURCE_OF_VERSION_5
);
conforms!(
    #[ignore = "needs Mosquitto"]
    sink_of_version_5,
    SINK_OF_VERSION_5
);
conforms!(
    #[ignore = "needs Mosquitto"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs Mosquitto"]
    source_at_qos_0,
    SOURCE_AT_QOS_0
);
conforms!(
    #[ignore = "needs Mosquitto"]
    sink,
    SINK
);
conforms!(
    #[ignore = "needs Mosquitto"]
    sink_at_qos_2,
    SINK_AT_QOS_2
);

struct Broker {
    watcher: Option<Running>,
    hub: Hub,
}

impl Broker {
    fn start(_: &Path) -> Box<dyn Counterpart> {
        let hub = Hub::down("allow_anonymous true\npassword_file logins\nset_tcp_nodelay true");
        hub.sh(&format!("mosquitto_passwd -c -b logins dsm {SECRET}"));
        let mut broker = Self { watcher: None, hub };
        broker.restart();
        Box::new(broker)
    }
}

impl Counterpart for Broker {
    fn link(&self) -> Link {
        Link::Tcp(self.hub.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.hub.sh(&match numbers.clone().count() {
            // With `-l`, the client takes a tenth of a second longer.
            1 => format!(r#"PUB -q 1 -t in -m '{{"n":{}}}'"#, numbers.start),
            _ => format!(r#"seq -f '{{"n":%g}}' {} {} | PUB -q 1 -t in -l"#, numbers.start, numbers.end - 1),
        });
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&self.hub.folder.read("seen"))
    }

    fn restart(&mut self) {
        self.watcher = None;
        self.hub.start();
        self.watcher = Some(self.hub.watch("-t out"));
    }
}
