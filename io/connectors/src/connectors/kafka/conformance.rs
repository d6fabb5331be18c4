//! Kafka in the conformance suite. A broker tells its clients its own address, so no proxy can stand before it: its outages
//! are tried in `e2e/topics.rs`.

use crate::conformance::{Case, Counterpart, Fault, Flow, Link, Numbers, conforms, lines, numbers_in};
use crate::kafka::broker::{Broker, record};
use std::path::Path;
use std::process::Command;

const SOURCE: Case = Case {
    guarantee: "Kafka",
    network: r#"stream r { int n; } r s = in(env("TOPIC"), follow: false);"#,
    flow: Flow::Finite,
    start: Topic::start,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "Kafka, outside a group",
    network: r#"string topic = env("TOPIC"); out(topic, s);"#,
    flow: Flow::Finite,
    start: Topic::start,
    test: r#"set topic = "kafka://hub/numbers"; give s {n: 7}; expect "kafka://hub/numbers" {"n": 7};"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs Maven and a JDK"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs Maven and a JDK"]
    sink,
    SINK
);

struct Topic(Broker);

impl Topic {
    fn start(_: &Path) -> Box<dyn Counterpart> {
        Box::new(Self(Broker::start("numbers:1")))
    }
}

impl Counterpart for Topic {
    fn link(&self) -> Link {
        Link::Direct
    }

    fn prepare(&mut self, dsm: &mut Command) {
        dsm.env("TOPIC", self.0.locate("KAFKA/numbers"));
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.0.write(lines(numbers).lines().map(|line| record("numbers", 0, "", line)));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        self.0.read("numbers", 0).iter().flat_map(|record| numbers_in(&format!("{}\n", record.value))).collect()
    }

    fn fail(&mut self, fault: Fault) -> bool {
        if fault == Fault::Nonsense {
            self.0.write([record("numbers", 0, "", "{nonsense")]);
        }
        fault == Fault::Nonsense
    }
}
