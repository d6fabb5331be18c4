//! What a task that keeps a connection up does between its attempts.

use super::PeerHealth;
use dsm_net::Backoff;
use dsm_runtime::{Context, Reporter};
use std::time::{Duration, Instant};

/// A connection that lasted this long was sound, and the back-off starts again. It is longer than the longest pause, so
/// that a peer which hangs up at once is not tried ever faster.
const SOUND: Duration = Duration::from_secs(15);

/// Warns of a peer's outages, shows them in the network's health, and chooses the pauses.
pub(crate) struct Outages {
    reporter: Reporter,
    health: PeerHealth,
    backoff: Backoff,
    connected_since: Option<Instant>,
    /// The last that was warned of, while the outage lasts.
    problem: Option<String>,
}

impl Outages {
    pub fn new(context: &Context) -> Self {
        Self {
            reporter: context.reporter.clone(),
            health: PeerHealth::new(context),
            backoff: Backoff::default(),
            connected_since: None,
            problem: None,
        }
    }

    pub fn connected(&mut self, peer: &str) {
        self.connected_since = Some(Instant::now());
        self.health.set_up();
        if self.problem.take().is_some() {
            self.reporter.warn("reconnections", || format!("{peer} was away, and is connected now"));
        }
    }

    /// An attempt has failed, or the connection has ended. Gives the pause before the next attempt.
    pub fn failed(&mut self, peer: &str, cause: &dyn std::fmt::Display) -> Duration {
        let connected_since = self.connected_since.take();
        if connected_since.is_some_and(|since| since.elapsed() >= SOUND) {
            self.backoff.reset();
        }
        let problem =
            format!("{} {peer}: {cause}", if connected_since.is_some() { "lost" } else { "cannot connect to" });
        if self.problem.as_ref() != Some(&problem) {
            self.reporter.warn("connection failures", || format!("{problem}; trying again"));
        }
        self.health.set_down(&self.reporter, &problem);
        self.problem = Some(problem);
        self.backoff.pause()
    }
}
