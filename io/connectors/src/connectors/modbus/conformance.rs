//! Modbus in the conformance suite.

use crate::conformance::{Case, Counterpart, Flow, Link, Numbers, conforms};
use crate::devices::Device;
use crate::modbus::device;
use crate::support::free_port;

const SOURCE: Case = Case {
    guarantee: "Modbus",
    network: r#"stream r { int n from holding(83); } r s = in("modbus://ADDRESS/1", every: 50ms, timeout: 1s);"#,
    flow: Flow::Latest,
    start: |_| Box::new(Peer::start("tcp")),
    test: r#"publish s {"holding/83": 7}; expect s {n: 7};"#,
    times_out: true,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "Modbus",
    network: r#"out("modbus://ADDRESS/1/holding/300", payload: n, timeout: 1s, s);"#,
    flow: Flow::Latest,
    start: |_| Box::new(Peer::start("tcp")),
    test: r#"give s {n: 7}; expect "holding/300" 7;"#,
    times_out: true,
    sends_commands: true,
    ..Case::SINK
};

const RTU_SOURCE: Case = Case { start: |_| Box::new(Peer::start("rtu")), ..SOURCE };
const RTU_SINK: Case = Case { start: |_| Box::new(Peer::start("rtu")), ..SINK };

conforms!(
    #[ignore = "needs pymodbus in target/peers/python"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs pymodbus in target/peers/python"]
    sink,
    SINK
);
conforms!(
    #[ignore = "needs pymodbus in target/peers/python"]
    rtu_source,
    RTU_SOURCE
);
conforms!(
    #[ignore = "needs pymodbus in target/peers/python"]
    rtu_sink,
    RTU_SINK
);

struct Peer {
    device: Option<Device>,
    kind: &'static str,
    port: u16,
}

impl Peer {
    fn start(kind: &'static str) -> Self {
        let mut peer = Self { device: None, kind, port: free_port() };
        peer.restart();
        peer
    }
}

impl Counterpart for Peer {
    fn link(&self) -> Link {
        if self.kind == "tcp" { Link::Tcp(self.port) } else { Link::Serial(self.port) }
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.device.as_mut().unwrap().tell(&format!("83 {}", numbers.end - 1));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        self.device.as_ref().unwrap().lines("write 300 ").iter().map(|value| value.parse().unwrap()).collect()
    }

    /// The register starts with the suite's first number.
    fn restart(&mut self) {
        self.device = None;
        self.device.insert(device(self.kind, &self.port.to_string())).tell("83 1001");
    }
}
