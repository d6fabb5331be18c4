//! The HTTP server, polling, the sink and `fetch` in the conformance suite.

use crate::conformance::site::post;
use crate::conformance::{Case, Counterpart, Flow, Link, Numbers, SECRET, conforms, lines};
use crate::http_clients::servers::{Database, Nginx};
use crate::support::free_port;
use std::path::Path;

const SERVER: Case = Case {
    guarantee: "HTTP",
    network: r#"stream r { int n; } r s = in("http://ADDRESS/in", token: SECRET);"#,
    start: |_| Box::new(Client(free_port())),
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "HTTP",
    network: r#"out("http://ADDRESS/hook/{n}", payload: n, token: SECRET, s);"#,
    start: Service::start,
    test: r#"give s {n: 7}; expect "http://ADDRESS/hook/7" "7";"#,
    sends_commands: true,
    ..Case::SINK
};

const POLLED: Case = Case {
    guarantee: "HTTP with `every:`",
    network: r#"stream r { int n; } r s = in("http://ADDRESS/now", every: 50ms, timeout: 1s, token: SECRET);"#,
    flow: Flow::Latest,
    start: Service::start,
    infer: &["http://ADDRESS/now", "--with", "every: 50ms, token: SECRET"],
    times_out: true,
    ..Case::SOURCE
};

/// A request that fails is not kept for later, so its numbers are not counted.
const FETCH: Case = Case {
    network: r#"stream reply { int m; } reply f = fetch("http://ADDRESS/hook/{n}", payload: n, timeout: 1s, token: SECRET, s);
                out("fetched.jsonl", f);"#,
    flow: Flow::Latest,
    test: r#"answer f {"m": 8}; give s {n: 7}; expect "http://ADDRESS/hook/7" "7"; expect f {n: 7, m: 8};"#,
    times_out: true,
    ..SINK
};

/// Points of one millisecond would overwrite each other, so the number is a tag too.
const POINTS: Case = Case {
    guarantee: "HTTP",
    network: r#"out("http://ADDRESS/write?db=home", format: influx, tags: n, user: "dsm", password: SECRET, map(copy = n, s));"#,
    start: |folder| Box::new(Influx(Database::influx(folder, SECRET))),
    test: r#"at "2027-01-01 00:00"; give s {n: 7}; expect "http://ADDRESS/write?db=home" "dsm,n=7 copy=7i 1798761600000000000";"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs nginx"]
    polled,
    POLLED
);
conforms!(
    #[ignore = "needs nginx"]
    fetch,
    FETCH
);
conforms!(
    #[ignore = "needs InfluxDB"]
    points,
    POINTS
);
conforms!(server, SERVER);
conforms!(
    #[ignore = "needs nginx"]
    sink,
    SINK
);

struct Client(u16);

impl Counterpart for Client {
    fn link(&self) -> Link {
        Link::TcpListener(self.0)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        post(self.0, "/in", &format!("authorization: Bearer {SECRET}\r\n"), &lines(numbers))
    }
}

/// nginx, which demands the token. It holds a number at `/now`, and logs those that are posted to `/hook`.
struct Service(Nginx);

impl Service {
    fn start(folder: &Path) -> Box<dyn Counterpart> {
        let directives = format!(
            r#"if ($http_authorization != "Bearer {SECRET}") {{ return 401; }} location /hook {{ return 204; }}"#
        );
        let mut nginx = Nginx::start(folder, &directives);
        nginx.put("now", "");
        Box::new(Self(nginx))
    }
}

impl Counterpart for Service {
    fn link(&self) -> Link {
        Link::Tcp(self.0.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.0.put("now", lines(numbers.end - 1..numbers.end));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        let number = |line: &str| line.strip_prefix("204 POST /hook/")?.split_once(' ')?.0.parse().ok();
        self.0.requests().lines().filter_map(number).collect()
    }

    fn restart(&mut self) {
        self.0.restart();
    }
}

struct Influx(Database);

impl Counterpart for Influx {
    fn link(&self) -> Link {
        Link::Tcp(self.0.port)
    }

    fn taken(&mut self) -> Vec<u64> {
        self.0.query(SECRET, "SELECT copy FROM dsm").iter().map(|n| n.parse().unwrap()).collect()
    }

    fn restart(&mut self) {
        self.0.restart();
    }
}
