//! WebSocket in the conformance suite, against Python's `websockets`.

use crate::conformance::{Case, Counterpart, Link, Numbers, conforms, lines, numbers_in};
use crate::websocket::Server;

const SOURCE: Case = Case {
    guarantee: "WebSocket",
    network: r#"stream r { int n; } r s = in("ws://ADDRESS/feed", token: SECRET, ping: 2s);"#,
    start: |_| Box::new(Server::plain()),
    times_out: true,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "WebSocket",
    network: r#"out("ws://ADDRESS/feed", payload: n, token: SECRET, ping: 2s, s);"#,
    start: |_| Box::new(Server::plain()),
    test: r#"give s {n: 7}; expect "ws://ADDRESS/feed" "7";"#,
    times_out: true,
    sends_commands: true,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs websockets in target/peers/python"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs websockets in target/peers/python"]
    sink,
    SINK
);

impl Counterpart for Server {
    fn link(&self) -> Link {
        Link::Tcp(self.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.say(&lines(numbers));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&self.folder.read("seen"))
    }

    fn restart(&mut self) {
        self.start(&[]);
    }
}
