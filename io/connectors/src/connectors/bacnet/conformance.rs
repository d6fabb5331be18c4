//! BACnet in the conformance suite.

use crate::bacnet::device;
use crate::conformance::{Case, Counterpart, Flow, Link, Numbers, conforms};
use crate::devices::Device;
use crate::support::free_port;

const SOURCE: Case = Case {
    guarantee: "BACnet",
    network: r#"stream r { float n from "analog-input:3"; }
                r s = in("bacnet://ADDRESS/1234", every: 200ms, cov: true, timeout: 500ms);"#,
    flow: Flow::Latest,
    start: |_| Box::new(Peer::start()),
    test: r#"publish s {"analog-input:3": 7}; expect s {n: 7};"#,
    infer: &["bacnet://ADDRESS/1234"],
    times_out: true,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "BACnet",
    network: r#"out("bacnet://ADDRESS/1234/analog-value:1", payload: n, priority: 9, timeout: 500ms, s);"#,
    flow: Flow::Latest,
    start: |_| Box::new(Peer::start()),
    test: r#"give s {n: 7}; expect "analog-value:1" 7;"#,
    times_out: true,
    sends_commands: true,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs bacpypes3 in target/peers/python"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs bacpypes3 in target/peers/python"]
    sink,
    SINK
);

struct Peer {
    device: Option<Device>,
    port: u16,
}

impl Peer {
    fn start() -> Self {
        let mut peer = Self { device: None, port: free_port() };
        peer.restart();
        peer
    }
}

impl Counterpart for Peer {
    fn link(&self) -> Link {
        Link::Udp(self.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.device.as_mut().unwrap().tell(&format!("Zone 3|presentValue|{}", numbers.end - 1));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        let written = self.device.as_ref().unwrap().lines("write analog-value,1 9 ");
        written.iter().map(|value| value.parse::<f64>().unwrap() as u64).collect()
    }

    /// The object starts with the suite's first number.
    fn restart(&mut self) {
        self.device = None;
        self.device.insert(device(self.port, "")).tell("Zone 3|presentValue|1001");
    }
}
