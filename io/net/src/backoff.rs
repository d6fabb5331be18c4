//! The pauses between attempts to reach a peer.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);

/// Pauses that double, by default from 0.1 s to 10 s. Each is cut by up to half at random, so that clients do not return
/// in step.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    last: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::between(FIRST, LONGEST)
    }
}

impl Backoff {
    /// Pauses that double from `first` to `longest`.
    pub fn between(first: Duration, longest: Duration) -> Self {
        Self { first, longest, last: Duration::ZERO }
    }

    /// How long to wait after one more failure.
    pub fn pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(self.first, self.longest);
        self.last.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    /// The peer works again.
    pub fn reset(&mut self) {
        self.last = Duration::ZERO;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_start_again() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.pause()).collect();
        assert!((FIRST / 2..=FIRST).contains(&pauses[0]));
        assert!(pauses[7..].iter().all(|pause| (LONGEST / 2..=LONGEST).contains(pause)));
        assert!(pauses[7..].iter().any(|pause| *pause != pauses[7]));
        backoff.reset();
        assert!(backoff.pause() <= FIRST);
    }
}
