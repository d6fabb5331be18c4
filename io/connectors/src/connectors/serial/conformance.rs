//! Serial lines in the conformance suite. The proxy joins the terminal to a plain TCP peer.

use super::tcp::Peer;
use crate::conformance::{Case, conforms};

const SOURCE: Case = Case {
    guarantee: "a serial line",
    network: r#"stream r { int n; } r s = in("serial://ADDRESS", baud: 115200);"#,
    start: |_| Box::new(Peer::behind_a_terminal()),
    infer: &["serial://ADDRESS"],
    ..Case::SOURCE
};

const SINK: Case = Case {
    guarantee: "a serial line",
    network: r#"out("serial://ADDRESS", baud: 115200, s);"#,
    start: |_| Box::new(Peer::behind_a_terminal()),
    test: r#"give s {n: 7}; expect "serial://ADDRESS" {"n": 7};"#,
    sends_commands: true,
    ..Case::SINK
};

conforms!(source, SOURCE);
conforms!(sink, SINK);
