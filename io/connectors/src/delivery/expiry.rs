//! Which outputs are commands, and for how long a message is worth sending.

use super::peer_sink::{Backlogged, PeerSink};
use dsm_runtime::{Args, COMMAND_AGE, Kind, Parameter, Plan, Problem};
use std::time::Duration;

/// How many milliseconds an action's command waits for its peer, unless `expire:` says otherwise.
const ACTION_WAIT: i64 = 60_000;

/// What a protocol says about the messages of one sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// They are commands if they carry actions.
    Records,
    /// They are commands if they carry actions, or have a `payload:`.
    Requests,
    /// All are commands, as writes to a device are.
    Commands,
    /// The peer keeps the last one as a state, so none is a command.
    State,
}

/// The limits that `expire:` and its defaults set for one sink.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    /// How long a message may wait for its peer.
    pub wait: Option<Duration>,
    /// For a sink of commands, the greatest age in milliseconds of the input that causes one.
    pub(super) command_age: Option<i64>,
}

impl Expiry {
    pub fn parameter() -> Parameter {
        let help = "Rejects a message that has waited this long for its peer, and a command whose cause is older. \
                    Commands have 5 min by default.";
        Parameter::new("expire", Kind::DurationOrNever, help)
    }

    pub fn from_args(args: &Args<'_>, purpose: Purpose) -> Result<Self, Problem> {
        let given = args.duration_or_never("expire", 1)?;
        let is_command = match purpose {
            Purpose::Records => args.takes_actions(),
            Purpose::Requests => args.takes_actions() || args.is_given("payload"),
            Purpose::Commands => true,
            Purpose::State => false,
        };
        let command_age = is_command.then(|| given.unwrap_or(COMMAND_AGE));
        let wait = given.or(args.takes_actions().then_some(ACTION_WAIT)).or(command_age);
        let wait = wait.filter(|ms| *ms != i64::MAX).map(|ms| Duration::from_millis(ms.unsigned_abs()));
        Ok(Self { wait, command_age })
    }

    /// The plan of a sink with these limits. The engine keeps stale commands from it; the sink itself applies
    /// [`wait`](Self::wait).
    pub(crate) fn plan(self, sink: impl PeerSink) -> Plan {
        let sink = Backlogged(sink);
        match self.command_age {
            Some(age) => Plan::sink(sink).commands(age),
            None => Plan::sink(sink),
        }
    }
}
