//! How a connector describes itself, and its counterpart, to the suite.

use dsm_formats::Direction;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

/// The password or token that a counterpart demands.
pub const SECRET: &str = "quince-tulip-42";

/// Each number is used once. They start at 1001, and fit in 15 bits unless the flow is [`Flow::Finite`].
pub type Numbers = Range<u64>;

/// One way to use a connector. Start from [`Case::SOURCE`] or [`Case::SINK`].
///
/// In its texts, `ADDRESS` stands for what the counterpart's [`Link`] gives, and `SECRET` for its secret, in quotes. That is
/// the hard case: dsm is not told that it is one, as it is by `env()`.
pub struct Case {
    pub direction: Direction,
    /// The `case` of the declared guarantee to which it is held.
    pub guarantee: &'static str,
    /// For a source, mDSL that defines the stream `s`, with a number `n`. For a sink, mDSL that writes `s`, which has `ts`
    /// and `int n`. The suite's own names begin with `suite_`.
    pub network: &'static str,
    pub flow: Flow,
    /// Starts the counterpart. The folder is new, and dsm runs in it.
    pub start: fn(&Path) -> Box<dyn Counterpart>,
    /// The steps of a `dsm test` of that network.
    pub test: &'static str,
    /// The arguments of `dsm infer`, if the connector has it.
    pub infer: &'static [&'static str],
    /// Whether it gives up on a peer that hangs, within a few seconds. It must then do so, and not wait for that connection.
    pub times_out: bool,
    /// Whether the sink sends commands, so that a stale one must be rejected.
    pub sends_commands: bool,
    /// Whether the sink has no backlog. A stop while its peer hangs then saves no checkpoint, and is an error.
    pub lacks_backlog: bool,
}

impl Case {
    pub const SOURCE: Self = Self {
        direction: Direction::In,
        guarantee: "",
        network: "",
        flow: Flow::Each,
        start: |_| panic!("the case has no `start`"),
        test: r#"publish s {"n": 7}; expect s {n: 7};"#,
        infer: &[],
        times_out: false,
        sends_commands: false,
        lacks_backlog: false,
    };

    pub const SINK: Self = Self { direction: Direction::Out, test: "", ..Self::SOURCE };
}

/// How numbers travel.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Each is a message or a row.
    Each,
    /// The peer holds only the last, as a register does. A number may be seen many times, or be overwritten unseen.
    Latest,
    /// In a run that ends: a source reads what is there, and what a sink writes is looked at afterwards.
    Finite,
}

/// How dsm and the counterpart reach each other. Every port is on 127.0.0.1.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// The counterpart listens at this port. `ADDRESS` is the host and port of a proxy before it, which makes the faults.
    Tcp(u16),
    /// The same, for datagrams.
    Udp(u16),
    /// `ADDRESS` is the path of a pseudo-terminal, which the proxy joins to the counterpart's TCP port.
    Serial(u16),
    /// dsm listens at this port, which `ADDRESS` names. The faults are those of other clients.
    TcpListener(u16),
    /// The same, for datagrams.
    UdpListener(u16),
    /// Nothing can stand between them, as with a file. [`Counterpart::fail`] makes the faults.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Connections are cut, and new ones refused.
    Down,
    /// Connections stay open, and nothing is read or answered.
    Hang,
    /// What dsm sends is lost, and what it gets has no meaning and no end.
    Nonsense,
}

/// The real program, device or file at the other end. Dropping it stops it.
#[allow(unused_variables)]
pub trait Counterpart {
    fn link(&self) -> Link;

    /// For a source: sends these numbers, or holds the last. It gives `false` if they were refused or nobody was there to
    /// take them, and the guarantee then does not cover them. It must not wait for dsm to connect.
    fn give(&mut self, numbers: Numbers) -> bool {
        panic!("the counterpart of a source must have `give`")
    }

    /// For a sink: every number that has arrived so far, with repeats. Under [`Flow::Latest`], the present one will do.
    fn taken(&mut self) -> Vec<u64> {
        panic!("the counterpart of a sink must have `taken`")
    }

    /// Kills the program and starts it again, while the proxy is down. What it held may be lost. Without this, a death is
    /// only the loss of its connections.
    fn restart(&mut self) {}

    /// Under [`Link::Direct`]: begins a fault, and gives `false` if there is no such thing here.
    fn fail(&mut self, fault: Fault) -> bool {
        false
    }

    /// Ends that fault.
    fn mend(&mut self, fault: Fault) {}

    /// What `SECRET` gives.
    fn secret(&self) -> String {
        SECRET.into()
    }

    /// Prepares each `dsm` that is about to start, as with its standard streams or its environment.
    fn prepare(&mut self, dsm: &mut Command) {}
}

/// A line of JSON for each number.
pub fn lines(numbers: Numbers) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// The numbers in whole lines that are JSON objects with `n`, or bare numbers. An unknown `n` is left out.
pub fn numbers_in(text: &str) -> Vec<u64> {
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let values = whole.filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    values.filter_map(|value| value.get("n").unwrap_or(&value).as_f64()).map(|n| n as u64).collect()
}
