//! Shows that a peer is down: in the network's health, and on each operator that depends on it.

use dsm_runtime::{Context, Health, Reporter};
use std::fmt::Display;

/// One peer's line in the network's health. It names the operator and not the location, which can hold a secret. Dropping it
/// takes the line away.
pub(crate) struct PeerHealth {
    health: Health,
    /// What health calls the peer, while it is down.
    part: Option<String>,
    /// The operators that have been told of the outage.
    affected: Vec<Reporter>,
}

impl PeerHealth {
    pub fn new(context: &Context) -> Self {
        Self { health: context.health.clone(), part: None, affected: Vec::new() }
    }

    /// Call it for each operator that uses the peer. Health names the first.
    pub fn set_down(&mut self, reporter: &Reporter, cause: &dyn Display) {
        let part = self.part.get_or_insert_with(|| format!("the peer of `{}`", reporter.name()));
        self.health.degrade(part, "it is down or takes nothing; the log says why");
        reporter.begin_outage(&cause.to_string());
        if !self.affected.contains(reporter) {
            self.affected.push(reporter.clone());
        }
    }

    /// Nothing more will be sent to the peer. Its operators no longer have an outage, though it may still be down.
    pub fn leave(&mut self) {
        self.affected.drain(..).for_each(|reporter| reporter.leave_outage());
    }

    pub fn set_up(&mut self) {
        if let Some(part) = self.part.take() {
            self.health.mend(&part);
            self.affected.drain(..).for_each(|reporter| reporter.end_outage());
        }
    }
}

impl Drop for PeerHealth {
    fn drop(&mut self) {
        if let Some(part) = &self.part {
            self.health.mend(part);
        }
    }
}
