//! `increase`: the growth of a counter, by panes. The [`judge`] says what of it is real.

mod judge;
mod pace;

pub(super) use judge::When;

use super::accumulator::Shift;
use super::fifo::Fifo;
use super::summary::Total;
use dsm_runtime::{Output, Value, time};
use judge::{Judge, Verdict};
use pace::Reading;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Counter {
    /// None before the first reading.
    judge: Option<Judge>,
    /// The growth that is certain. The judge has the rest.
    growth: Fifo<Total>,
}

impl Counter {
    /// Takes a reading. Gives the last pane of what had to go to keep within `limit`.
    pub fn add(
        &mut self,
        value: &Value<'_>,
        when: When,
        modulus: Option<f64>,
        limit: usize,
        out: &Output,
    ) -> Option<i64> {
        let reading = match *value {
            Value::Int(int) => Reading::of_int(int),
            Value::Float(float) => Reading::of_float(float),
            _ => return None,
        };
        let Some(judge) = &mut self.judge else {
            self.judge = Some(Judge::new(reading, Some(when.ts)));
            return None;
        };
        judge.take(reading, when, modulus);
        self.collect(out);
        std::iter::from_fn(|| self.growth.pop_over(limit)).last().map(|(pane, _)| pane)
    }

    /// Takes from the judge what has become certain.
    fn collect(&mut self, out: &Output) {
        let Some(judge) = &mut self.judge else { return };
        for (pane, growth) in judge.take_certain() {
            self.growth.push(pane, Total::of(growth));
        }
        judge.take_verdicts().for_each(|verdict| report(verdict, out));
    }

    /// A window ends at this time. If it `is_last`, the input has ended in it.
    pub fn end_window(&mut self, when: When, is_last: bool) {
        let Some(judge) = &mut self.judge else { return };
        judge.wait_until(when);
        if is_last {
            judge.book_the_rest(when);
        }
    }

    /// All windows have closed. Counts the verdicts that were still open, and warns of growth that no window got.
    pub fn finish(&mut self, out: &Output) {
        let held = self.judge.as_mut().map_or(0.0, Judge::close_doubts);
        self.collect(out);
        if held > 0.0 {
            let message =
                || format!("a counter's last jump, of {held}, is left out, since no later reading confirms it");
            out.reporter().warn("unconfirmed", message);
        }
    }

    pub fn evict_before(&mut self, pane: i64) {
        while self.growth.pop_before(pane).is_some() {}
        self.judge.iter_mut().for_each(|judge| judge.evict_before(pane));
    }

    /// The growth in its panes. None before the first reading.
    pub fn total(&self) -> Option<f64> {
        let judge = self.judge.as_ref()?;
        Some(judge.uncertain().fold(self.growth.total().value(), |total, growth| total + growth))
    }

    pub fn shift(&mut self, shift: Shift) {
        self.growth.shift(shift.panes, |_| {});
        self.judge.iter_mut().for_each(|judge| judge.shift(shift.delta, shift.panes));
    }
}

fn report(verdict: Verdict, out: &Output) {
    let reporter = out.reporter();
    match verdict {
        Verdict::Glitch => reporter.count("glitches", 1),
        Verdict::Restart => reporter.count("restarts", 1),
        Verdict::Wrap => reporter.count("wraps", 1),
        Verdict::Jump => reporter.count("jumps", 1),
        Verdict::NewMeter { since, from, to } => reporter.warn("new_meters", || {
            let since = time::to_iso(since);
            format!(
                "a counter went from {from} to {to} at {since} and stayed there; that counts as a new meter, not as use"
            )
        }),
    }
}

/// A counter as version 1 of the state has it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CounterV1 {
    /// The greatest reading since the last restart.
    high: Option<f64>,
    /// The pane and the reading of a deep fall that the next reading was to settle.
    dip: Option<(i64, f64)>,
    growth: Fifo<Total>,
    newest_pane: Option<i64>,
}

impl From<CounterV1> for Counter {
    fn from(old: CounterV1) -> Self {
        let mut judge = old.high.map(|high| Judge::new(Reading::of_float(high), None));
        if let (Some(judge), Some((pane, low))) = (&mut judge, old.dip) {
            judge.take(Reading::of_float(low), When { ts: time::MIN, pane }, None);
            judge.forget_stamp();
        }
        Self { judge, growth: old.growth }
    }
}
