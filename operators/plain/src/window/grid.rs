//! The edges of periodic windows.
//!
//! Windows are numbered, and neither starts nor ends fall as the number rises. Pane `k` lasts from the start of window `k`
//! to the start of the next. No pane need be cut at an end, since a window closes before any later tuple is taken.
//!
//! A *local* time here is what a wall clock shows, in milliseconds as if it were UTC.

use dsm_runtime::expr::{Calendar, Length};
use dsm_runtime::time::{self, DAY};
use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use std::ops::Range;

/// The Monday before the epoch.
const MONDAY: i64 = -3 * DAY;
/// The calendar repeats every 400 years, which keeps a year within what `Date` can hold.
const CYCLE_MONTHS: i64 = 400 * 12;
const CYCLE_DAYS: i64 = 146_097;

/// A length in milliseconds, taking a month as 30 days.
pub(super) fn nominal_ms(length: Length) -> i64 {
    match length {
        Length::Calendar(count, Calendar::Months) => count.saturating_mul(30 * DAY),
        _ => length.ms().unwrap_or(i64::MAX),
    }
}

/// The windows around a time.
#[derive(Clone, Copy, Default)]
pub(super) struct Around {
    /// The last window that has started.
    pub pane: i64,
    /// The first window that has not ended.
    pub first: i64,
    /// When a window last started or ended.
    pub since: i64,
}

/// From this time on, a zone's offsets decide how its windows are [`Aligned`]: 1 January 2000.
const OFFSETS_FROM: i64 = 946_684_800_000;
/// How many of its changes of offset are looked at. Later ones repeat those.
const OFFSET_CHANGES: usize = 200;

/// Where windows with a fixed step start. Either way, window `k` starts at or shortly before `k` steps from the epoch.
#[derive(Clone, Copy)]
enum Aligned {
    /// At even distances, this many milliseconds before each whole step.
    Evenly(i64),
    /// At whole steps of local time, less this many, since a change of the clocks moves them.
    Locally(i64),
}

impl Aligned {
    /// A step that divides a day starts at local midnight.
    fn of(step: Length, zone: &TimeZone) -> Self {
        let step = match step {
            Length::Fixed(ms) if DAY % ms == 0 => ms,
            _ => return Self::Evenly(0),
        };
        let from = time::timestamp(OFFSETS_FROM);
        let first = milliseconds(zone.to_offset(from));
        let later = || zone.following(from).take(OFFSET_CHANGES).map(|change| milliseconds(change.offset()));
        if later().all(|offset| (offset - first) % step == 0) {
            return Self::Evenly(first.rem_euclid(step));
        }
        Self::Locally(later().fold(first, i64::min).div_euclid(step))
    }
}

/// How the edges differ from the usual ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Placing {
    /// The `offset:`, if it is in milliseconds of local time.
    pub offset_ms: i64,
    /// The `offset:`, if it is in months. The step is then in months too.
    pub offset_months: i64,
    /// Whether a window holds its end and not its start.
    pub holds_end: bool,
}

pub(super) struct Grid {
    size: Length,
    step: Length,
    zone: TimeZone,
    aligned: Aligned,
    placing: Placing,
    /// All keys ask for the same few answers in a row, and the calendar is slow.
    around: (Range<i64>, Around),
    edges: [Option<(i64, Range<i64>)>; 2],
}

impl Grid {
    pub fn new(size: Length, step: Length, placing: Placing, zone: TimeZone) -> Self {
        let aligned = Aligned::of(step, &zone);
        Self { size, step, zone, aligned, placing, around: Default::default(), edges: Default::default() }
    }

    /// Grids with one signature have the same windows.
    pub fn signature(&self) -> String {
        let usual = format!("{:?}", (self.size, self.step, self.zone.iana_name()));
        if self.placing == Placing::default() { usual } else { format!("{usual} {:?}", self.placing) }
    }

    /// How many milliseconds the stamps that a window holds lie after its edges as they are [shown](Self::shown).
    pub fn lag(&self) -> i64 {
        self.placing.holds_end.into()
    }

    /// The `start` and `end` of a window that holds these stamps. A time-weighted function covers the time between them.
    pub fn shown(&self, edges: Range<i64>) -> Range<i64> {
        edges.start - self.lag()..edges.end - self.lag()
    }

    /// Whether each window is one pane.
    pub fn tumbles(&self) -> bool {
        self.size == self.step
    }

    pub fn nominal_step(&self) -> i64 {
        nominal_ms(self.step)
    }

    #[inline(always)]
    pub fn around(&mut self, ts: i64) -> Around {
        if !self.around.0.contains(&ts) {
            self.move_around(ts);
        }
        self.around.1
    }

    #[inline(never)]
    fn move_around(&mut self, ts: i64) {
        let pane = self.pane(ts - self.lag());
        let first = if self.tumbles() { pane } else { self.first_open(ts, pane) };
        let since = self.edges(first - 1).end.max(self.edges(pane).start);
        let until = self.edges(pane + 1).start.min(self.edges(first).end);
        self.around = (since..until, Around { pane, first, since });
    }

    /// As [`work_out_edges`](Self::work_out_edges), from a cache.
    pub fn edges(&mut self, window: i64) -> Range<i64> {
        let slot = (window & 1) as usize;
        match &self.edges[slot] {
            Some((known, edges)) if *known == window => edges.clone(),
            _ => self.edges[slot].insert((window, self.work_out_edges(window))).1.clone(),
        }
    }

    /// The stamps that a window holds. There are none for a day that the zone skipped.
    pub fn work_out_edges(&self, window: i64) -> Range<i64> {
        let Placing { offset_ms, offset_months, .. } = self.placing;
        let unshifted = match self.step {
            Length::Fixed(step) => match self.aligned {
                Aligned::Evenly(_) => None,
                Aligned::Locally(steps) => Some((window + steps) * step),
            },
            Length::Calendar(count, Calendar::Days) => Some(window * count * DAY),
            Length::Calendar(count, Calendar::Weeks) => Some(MONDAY + window * count * 7 * DAY),
            Length::Calendar(count, Calendar::Months) => Some(month_start(window * count + offset_months)),
        };
        let local_start = unshifted.map(|local| local + offset_ms);
        let start = local_start.map_or_else(|| window * self.nominal_step() - self.lead(), |local| self.instant(local));
        let local_start = || local_start.unwrap_or_else(|| self.local(start));
        let end = match self.size {
            Length::Fixed(ms) if matches!(self.aligned, Aligned::Evenly(_)) => start + ms,
            Length::Calendar(count, Calendar::Months) => self.instant(match (self.step, unshifted) {
                (Length::Calendar(_, Calendar::Months), Some(first_day)) => add_months(first_day, count) + offset_ms,
                _ => add_months(local_start(), count),
            }),
            length => self.instant(local_start() + nominal_ms(length)),
        };
        start + self.lag()..end + self.lag()
    }

    /// How many milliseconds before a whole step an evenly aligned window starts.
    fn lead(&self) -> i64 {
        if let Aligned::Evenly(lead) = self.aligned { lead - self.placing.offset_ms } else { 0 }
    }

    /// The last window whose start, as it is shown, is at most `ts`.
    fn pane(&self, ts: i64) -> i64 {
        let unshifted = || self.local(ts) - self.placing.offset_ms;
        match self.step {
            Length::Fixed(step) => match self.aligned {
                Aligned::Evenly(_) => (ts + self.lead()).div_euclid(step),
                Aligned::Locally(steps) => unshifted().div_euclid(step) - steps,
            },
            Length::Calendar(_, Calendar::Days) => unshifted().div_euclid(self.nominal_step()),
            Length::Calendar(_, Calendar::Weeks) => (unshifted() - MONDAY).div_euclid(self.nominal_step()),
            Length::Calendar(count, Calendar::Months) => {
                (month_of(unshifted()) - self.placing.offset_months).div_euclid(count)
            }
        }
    }

    fn first_open(&self, ts: i64, pane: i64) -> i64 {
        if let (Length::Fixed(size), Length::Fixed(step), Aligned::Evenly(_)) = (self.size, self.step, self.aligned) {
            return (ts - self.lag() + self.lead() - size).div_euclid(step) + 1;
        }
        // No calendar stretches a length by more than a tenth and a day.
        let longest = nominal_ms(self.size) + nominal_ms(self.size) / 10 + DAY;
        let (mut ended, mut open) = (pane - longest / self.nominal_step() - 2, pane + 1);
        while open - ended > 1 {
            let middle = ended.midpoint(open);
            if self.work_out_edges(middle).end > ts { open = middle } else { ended = middle }
        }
        open
    }

    /// The latest local time so far. It stands still while an hour is repeated, so it never runs backwards.
    fn local(&self, ts: i64) -> i64 {
        let shown = |ts: i64| ts + milliseconds(self.zone.to_offset(time::timestamp(ts)));
        self.last_transition(ts).map_or(shown(ts), |at| shown(ts).max(shown(at - 1)))
    }

    fn last_transition(&self, ts: i64) -> Option<i64> {
        // Transitions fall on whole seconds.
        let next_second = time::timestamp((ts.div_euclid(1000) + 1) * 1000);
        self.zone.preceding(next_second).next().map(|transition| transition.timestamp().as_millisecond())
    }

    /// The first time at which the local time is this or later.
    fn instant(&self, local: i64) -> i64 {
        match self.zone.to_ambiguous_timestamp(TimeZone::UTC.to_datetime(time::timestamp(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                local - milliseconds(offset)
            }
            AmbiguousOffset::Gap { before, .. } => {
                let past_the_gap = local - milliseconds(before);
                self.last_transition(past_the_gap).unwrap_or(past_the_gap)
            }
        }
    }
}

fn milliseconds(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

/// Months are counted from January 1970.
fn month_of(local: i64) -> i64 {
    // An offset can take a time out of the years that the calendar knows.
    let (cycle, local) = (local.div_euclid(CYCLE_DAYS * DAY), local.rem_euclid(CYCLE_DAYS * DAY));
    let date = TimeZone::UTC.to_datetime(time::timestamp(local));
    cycle * CYCLE_MONTHS + (i64::from(date.year()) - 1970) * 12 + i64::from(date.month()) - 1
}

fn month_start(month: i64) -> i64 {
    let (cycle, month) = (month.div_euclid(CYCLE_MONTHS), month.rem_euclid(CYCLE_MONTHS));
    let date = Date::new(1970 + (month / 12) as i16, 1 + (month % 12) as i8, 1).unwrap_or_default();
    cycle * CYCLE_DAYS * DAY + date.duration_since(Date::constant(1970, 1, 1)).as_millis() as i64
}

/// A day that the later month lacks becomes the end of that month.
fn add_months(local: i64, count: i64) -> i64 {
    let month = month_of(local);
    (month_start(month + count) + local - month_start(month)).min(month_start(month + count + 1))
}
