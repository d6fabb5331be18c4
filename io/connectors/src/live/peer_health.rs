//! Shows in the network's health that a peer is down.

use dsm_runtime::{Context, Health, Reporter};

/// One peer's line in the network's health. It names the operator and not the location, which can hold a secret. Dropping it
/// takes the line away.
pub(crate) struct PeerHealth {
    health: Health,
    /// What health calls the peer, while it is down.
    part: Option<String>,
}

impl PeerHealth {
    pub fn new(context: &Context) -> Self {
        Self { health: context.health.clone(), part: None }
    }

    pub fn set_down(&mut self, reporter: &Reporter) {
        let part = self.part.get_or_insert_with(|| format!("the peer of `{}`", reporter.name()));
        self.health.degrade(part, "it is down or takes nothing; the log says why");
    }

    pub fn set_up(&mut self) {
        if let Some(part) = self.part.take() {
            self.health.mend(&part);
        }
    }
}

impl Drop for PeerHealth {
    fn drop(&mut self) {
        self.set_up();
    }
}
