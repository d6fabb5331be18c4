//! PostgreSQL in the conformance suite.

use crate::conformance::{Case, Counterpart, Flow, Link, Numbers, conforms, numbers_in};
use crate::postgres::Cluster;
use std::path::Path;

const SOURCE: Case = Case {
    guarantee: "PostgreSQL",
    network: r#"stream r { int n; } r s = in("postgres://ADDRESS/postgres", table: "numbers", user: "dsm", password: SECRET);"#,
    flow: Flow::Finite,
    start: with_table,
    infer: &["postgres://ADDRESS/postgres", "--with", r#"table: "numbers", user: "dsm", password: env("PGPASSWORD")"#],
    ..Case::SOURCE
};

const POLLED: Case = Case {
    guarantee: "PostgreSQL with `every:`",
    network: r#"stream r { int n; }
                r s = in("postgres://ADDRESS/postgres", query: "SELECT n FROM numbers ORDER BY n DESC LIMIT 1",
                         every: 200ms, timeout: 3s, user: "dsm", password: SECRET);"#,
    flow: Flow::Latest,
    start: with_table,
    times_out: true,
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "PostgreSQL",
    network: r#"out("postgres://ADDRESS/postgres", table: "numbers", user: "dsm", password: SECRET, s);"#,
    start: |_| Box::new(Cluster::start()),
    test: r#"give s {n: 7}; expect "numbers" {"n": 7};"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs PostgreSQL"]
    source,
    SOURCE
);
conforms!(
    #[ignore = "needs PostgreSQL"]
    polled_source,
    POLLED
);
conforms!(
    #[ignore = "needs PostgreSQL"]
    live_sink,
    SINK
);
conforms!(
    #[ignore = "needs PostgreSQL"]
    sink,
    Case { flow: Flow::Finite, ..SINK }
);

fn with_table(_: &Path) -> Box<dyn Counterpart> {
    let cluster = Cluster::start();
    cluster.sql("CREATE TABLE numbers (n integer)");
    Box::new(cluster)
}

impl Counterpart for Cluster {
    fn link(&self) -> Link {
        Link::Tcp(self.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        self.sql(&format!("INSERT INTO numbers SELECT generate_series({}, {})", numbers.start, numbers.end - 1));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&self.try_sql("SELECT n FROM numbers").unwrap_or_default())
    }

    fn restart(&mut self) {
        self.crash();
        self.serve();
    }

    fn prepare(&mut self, dsm: &mut std::process::Command) {
        dsm.env("PGPASSWORD", self.secret());
    }
}
