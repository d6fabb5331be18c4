//! `twavg` and `integral`, which carry a value across the edges of windows.

use super::accumulator::{Moment, Shift};
use super::fifo::{Fifo, Merge};
use super::summary::Total;
use dsm_runtime::Value;
use serde::{Deserialize, Serialize};
use std::ops::Range;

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
    /// Takes a value. Gives the pane of what had to go to keep within `limit`.
    pub fn add(&mut self, value: f64, at: Moment, stale: i64, limit: usize) -> Option<i64> {
        self.end_current(at.ts.min(at.horizon));
        self.current = Some((at.pane, at.ts, Level { value, until: at.ts.saturating_add(stale) }));
        let (pane, area) = self.ended.pop_over(limit)?;
        self.before = area.last;
        Some(pane)
    }

    /// The value is unknown from this time on.
    pub fn lose(&mut self, ts: i64) {
        if let Some((_, _, level)) = &mut self.current {
            level.until = level.until.min(ts);
        }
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
