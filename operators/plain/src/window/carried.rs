//! The functions that carry a value across the edges of windows: `twavg`, `integral` and `increase`.

use super::accumulator::{Moment, Shift};
use super::fifo::{Fifo, Merge};
use super::summary::Total;
use dsm_runtime::Value;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A fall to less than this share of a counter's reading may be a restart. A smaller one is noise.
const RESTART_BELOW: f64 = 0.9;

/// A value, and when it stopped or will stop holding.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Level {
    value: f64,
    until: i64,
}

/// The area under the levels that began in some panes.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Area {
    /// Value times milliseconds.
    total: Total,
    ms: i64,
    /// The last level of an entry's own pane, which merges leave alone. It alone can reach into a later pane.
    last: Option<Level>,
}

impl Area {
    fn under(value: f64, span: Range<i64>) -> Self {
        let ms = (span.end - span.start).max(0);
        Self { total: Total::product(value, ms as f64), ms, last: None }
    }
}

impl Merge for Area {
    fn merge(&mut self, later: &Self) {
        self.total.merge(&later.total);
        self.ms += later.ms;
    }
}

/// A signal in which each value holds until the next.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Signal {
    /// The last level that began before the window. It may reach into it.
    before: Option<Level>,
    /// The levels that began in the window and have ended.
    ended: Fifo<Area>,
    /// The newest level, with its pane and its start.
    current: Option<(i64, i64, Level)>,
}

impl Signal {
    /// Takes a value. False if the oldest had to go to keep within `limit`.
    pub fn add(&mut self, value: f64, at: Moment, stale: i64, limit: usize) -> bool {
        self.end_current(at.ts.min(at.horizon));
        self.current = Some((at.pane, at.ts, Level { value, until: at.ts.saturating_add(stale) }));
        self.ended.pop_over(limit).is_none()
    }

    fn end_current(&mut self, now: i64) {
        if let Some((pane, from, Level { value, until })) = self.current {
            let until = until.min(now);
            self.ended.push(pane, Area::under(value, from..until)).last = Some(Level { value, until });
        }
    }

    pub fn evict_before(&mut self, pane: i64) {
        while let Some(area) = self.ended.pop_before(pane) {
            self.before = area.last;
        }
    }

    /// The time-weighted mean, or else the integral, over the part of `span` in which a value held.
    pub fn result(&self, span: Range<i64>, mean: bool) -> Value<'static> {
        let Some((_, from, current)) = self.current else { return Value::Null };
        let mut area = self.ended.total();
        if let Some(before) = self.before {
            area.merge(&Area::under(before.value, span.start..before.until.min(span.end)));
        }
        area.merge(&Area::under(current.value, from.max(span.start)..current.until.min(span.end)));
        match area.ms {
            0 if from < span.start => Value::Null,
            0 if mean => Value::Float(current.value),
            ms => Value::float(area.total.over(if mean { ms as f64 } else { 1000.0 })),
        }
    }

    /// No time passes in a step of the clock: the current level ends on one side of it, and starts again on the other.
    pub fn shift(&mut self, shift: Shift) {
        let then = shift.now - shift.delta;
        if let Some((_, _, level)) = self.current.filter(|(_, _, level)| level.until > then) {
            self.end_current(then);
            let level = Level { until: level.until.saturating_add(shift.delta), ..level };
            self.current = Some((shift.pane, shift.now, level));
        } else if let Some((pane, from, level)) = &mut self.current {
            (*pane, *from, level.until) = (*pane + shift.panes, *from + shift.edges, level.until + shift.edges);
        }
        let follow_edges = |level: &mut Option<Level>| level.iter_mut().for_each(|level| level.until += shift.edges);
        follow_edges(&mut self.before);
        self.ended.shift(shift.panes, |area| follow_edges(&mut area.last));
    }
}

/// The growth of a counter that may restart, glitch or jitter.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Counter {
    /// The greatest reading since the last restart.
    high: Option<f64>,
    /// A deep fall and its pane. It counts as a restart, unless the next different reading shows it to be a glitch.
    dip: Option<(i64, f64)>,
    growth: Fifo<Total>,
    /// The pane of the newest reading, while that is in the window.
    newest: Option<i64>,
}

impl Counter {
    /// Takes a reading. False if the oldest had to go to keep within `limit`.
    pub fn add(&mut self, reading: f64, pane: i64, limit: usize) -> bool {
        self.newest = Some(pane);
        match self.dip {
            Some((_, low)) if reading == low => return true,
            Some(_) if Some(reading) >= self.high => self.dip = None,
            _ => self.restart(),
        }
        let high = *self.high.get_or_insert(reading);
        if reading > high {
            self.growth.push(pane, Total::of(reading - high));
            self.high = Some(reading);
        } else if reading < high && reading < high * RESTART_BELOW {
            self.dip = Some((pane, reading));
        }
        std::iter::from_fn(|| self.growth.pop_over(limit)).count() == 0
    }

    fn restart(&mut self) {
        if let Some((pane, low)) = self.dip.take() {
            self.growth.push(pane, Total::of(low.max(0.0)));
            self.high = Some(low);
        }
    }

    pub fn evict_before(&mut self, pane: i64) {
        if self.dip.is_some_and(|(fell, _)| fell < pane) {
            self.restart();
        }
        while self.growth.pop_before(pane).is_some() {}
        self.newest.take_if(|newest| *newest < pane);
    }

    pub fn result(&self) -> Value<'static> {
        let since_restart = self.dip.map_or(0.0, |(_, low)| low.max(0.0));
        self.newest.map_or(Value::Null, |_| Value::float(self.growth.total().value() + since_restart))
    }

    pub fn shift(&mut self, panes: i64) {
        self.growth.shift(panes, |_| {});
        self.newest.iter_mut().chain(self.dip.as_mut().map(|(pane, _)| pane)).for_each(|pane| *pane += panes);
    }
}
