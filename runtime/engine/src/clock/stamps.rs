//! Decides whether a stamp on the arrival clock can be true.
//!
//! A device that sends its buffer lags by less with each message. One whose clock is wrong lags by the same amount for ever.

use crate::clock::timeline::CLOCK_SKEW;
use crate::{Reporter, time};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// An older stamp comes from a clock that was never set.
pub(crate) const OLDEST: i64 = 366 * time::DAY;
/// Lags are the same if they differ by no more than this, which allows for stamps in whole seconds.
const JITTER: i64 = 1100;
/// So many messages with the same lag, over at least so many milliseconds, show a wrong clock.
const EVIDENCE: [(u32, i64); 2] = [(3, 3000), (2, 10_000)];
/// Messages that are further apart show nothing: a meter may well stamp each reading with the start of its quarter of an hour.
const LONGEST_PAUSE: i64 = 60_000;
/// The most senders that are under suspicion at once. Past it, the one that has been silent longest is forgotten.
const MAX_SUSPECTS: usize = 1000;

/// A sender whose last stamp was far from its arrival.
#[derive(Clone, Serialize, Deserialize)]
struct Suspect {
    /// Arrival less stamp, for the first of its latest messages that all lag alike.
    lag: i64,
    /// The arrival of that message, and of the last.
    since: i64,
    last: i64,
    messages: u32,
    /// What must be added to its stamps, once its clock is known to be wrong.
    correction: Option<i64>,
}

impl Suspect {
    /// Takes the lag of a message that came straight from the sender. Gives whether that has shown its clock to be wrong.
    fn observe(&mut self, lag: i64, now: i64) -> bool {
        let pause = now - std::mem::replace(&mut self.last, now);
        if let Some(correction) = self.correction {
            if (lag - correction).abs() <= CLOCK_SKEW {
                // Follows a clock that drifts.
                self.correction = Some(lag);
                return false;
            }
            // A longer lag can be that same clock's buffer. A shorter one cannot.
            self.correction.take_if(|correction| lag < *correction);
        }
        if (lag - self.lag).abs() > JITTER || pause > LONGEST_PAUSE {
            self.lag = lag;
            self.since = now;
            self.messages = 0;
        }
        self.messages = self.messages.saturating_add(1);
        let is_plain = EVIDENCE.iter().any(|&(messages, span)| self.messages >= messages && now - self.since >= span);
        if is_plain {
            self.correction = Some(lag);
        }
        is_plain
    }
}

/// One record's stamp, and how it came.
pub(crate) struct Stamped<'a> {
    pub stamp: i64,
    pub sender: &'a str,
    pub now: i64,
    /// A peer had kept it, so its lag says nothing about its sender's clock.
    pub was_kept: bool,
    /// The lag, either way, that the user has declared usual.
    pub lateness: i64,
    /// The machine's own clock has not been set, so a stamp that is ahead of it may well be true.
    pub clock_is_unset: bool,
}

/// What one source knows of its senders' clocks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SenderClocks(BTreeMap<String, Suspect>);

impl SenderClocks {
    /// The record's time, or none if its arrival must stand in. Each stamp that is not believed is counted.
    pub fn judge(&mut self, record: &Stamped<'_>, reporter: &Reporter) -> Option<i64> {
        let Stamped { stamp, sender, now, .. } = *record;
        let from = || if sender.is_empty() { String::new() } else { format!("{sender}: ") };
        let replace = |why: &dyn Fn() -> String| {
            reporter.warn("restamped", || format!("{}{}, so the arrival time is used", from(), why()));
            None
        };
        if stamp == time::MIN {
            return replace(&|| "a record's stamp is missing or unreadable".into());
        }
        let lag = now - stamp;
        let tolerance = record.lateness.max(CLOCK_SKEW);
        if lag.abs() <= tolerance {
            // A fast clock's stamp can look right when it has been kept for a while.
            if !record.was_kept {
                self.0.remove(sender);
            }
            if self.0.get(sender).is_none_or(|suspect| suspect.correction.is_none()) {
                return Some(stamp);
            }
        }
        if record.clock_is_unset && (-OLDEST..0).contains(&lag) {
            return Some(stamp);
        }
        if !record.was_kept && self.suspect(sender, lag, now).observe(lag, now) {
            reporter.warn("wrong clocks", || {
                format!("{}its clock is {}, so arrival times replace its stamps", from(), describe(lag))
            });
        }
        if let Some(correction) = self.0.get(sender).and_then(|suspect| suspect.correction) {
            reporter.count("restamped", 1);
            return Some(stamp + correction).filter(|corrected| (CLOCK_SKEW..=OLDEST).contains(&(now - corrected)));
        }
        if (0..=OLDEST).contains(&lag) {
            return Some(stamp);
        }
        replace(&|| format!("the stamp {} is {}", time::to_iso(stamp), describe(lag)))
    }

    fn suspect(&mut self, sender: &str, lag: i64, now: i64) -> &mut Suspect {
        if self.0.len() >= MAX_SUSPECTS && !self.0.contains_key(sender) {
            let stalest = self.0.iter().min_by_key(|(_, suspect)| suspect.last).map(|(name, _)| name.clone());
            stalest.map(|name| self.0.remove(&name));
        }
        self.0.entry(sender.into()).or_insert(Suspect { lag, since: now, last: now, messages: 0, correction: None })
    }

    /// The machine's clock has stepped, and every lag with it.
    pub fn step(&mut self, delta: i64) {
        for Suspect { lag, since, last, correction, .. } in self.0.values_mut() {
            [lag, since, last].into_iter().chain(correction).for_each(|ms| *ms += delta);
        }
    }
}

fn describe(lag: i64) -> String {
    format!("{} {}", time::rough_text(lag), if lag > 0 { "behind" } else { "ahead" })
}
