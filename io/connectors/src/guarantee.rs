//! What a source or a sink promises after a crash, under `--state`. The reference shows it, and the conformance suite
//! holds the connector to it.

use std::fmt;

/// How often a record takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    ExactlyOnce,
    AtLeastOnce,
    AtMostOnce,
    /// The peer confirms nothing, so what was on its way may be lost or repeated.
    Unconfirmed,
}

/// What survives a crash, for the next run to go on from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    Checkpoint,
    Journal,
    Backlog,
}

/// The promise for one way to use a connector.
#[derive(Clone, Copy, Debug)]
pub struct Guarantee {
    /// When it holds, such as "MQTT at QoS 0".
    pub case: &'static str,
    pub delivery: Delivery,
    pub recovery: Recovery,
    /// What else the user should know, in sentences.
    pub note: &'static str,
}

impl Guarantee {
    /// For a source whose sender learns nothing of what became of a record.
    pub fn unacknowledged_source(case: &'static str) -> Self {
        let note = "Nothing is acknowledged, so what had not yet been admitted is lost.";
        Self { case, delivery: Delivery::AtMostOnce, recovery: Recovery::Journal, note }
    }

    /// For a sink with a backlog, whose peer confirms each message.
    pub fn confirmed_sink(case: &'static str) -> Self {
        let note = "Only what the peer had not confirmed is sent again.";
        Self { case, delivery: Delivery::AtLeastOnce, recovery: Recovery::Backlog, note }
    }

    /// For a sink with a backlog, whose peer confirms nothing.
    pub fn unconfirmed_sink(case: &'static str) -> Self {
        let note = "A message counts as delivered once the system has taken it.";
        Self { case, delivery: Delivery::Unconfirmed, recovery: Recovery::Backlog, note }
    }

    /// For a sink that cannot take back what it has written.
    pub fn repeating_sink(case: &'static str) -> Self {
        let note = "What came after the checkpoint is repeated.";
        Self { case, delivery: Delivery::AtLeastOnce, recovery: Recovery::Checkpoint, note }
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ExactlyOnce => "exactly once",
            Self::AtLeastOnce => "at least once",
            Self::AtMostOnce => "at most once",
            Self::Unconfirmed => "unconfirmed",
        })
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checkpoint => "the checkpoint",
            Self::Journal => "the journal",
            Self::Backlog => "the backlog",
        })
    }
}
