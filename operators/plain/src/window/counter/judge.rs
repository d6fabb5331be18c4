//! Judges a counter's readings, and says how much it has really grown.
//!
//! A reading that falls, or that rises by more than is usual, opens a [`Doubt`], which remembers the level before it. If a later
//! reading comes back to that level, all since was a glitch, and its growth is taken back. Otherwise the doubt closes after a
//! while, with a [`Verdict`]. Windows do not wait for that: they get the growth that is safe to book meanwhile, and an
//! implausible rise is held back until enough readings have confirmed it. `docs/meters.md` has the rules for users.

use super::pace::{Pace, Reading};
use serde::{Deserialize, Serialize};

const HOUR: i64 = 3_600_000;

/// A rise of more than this many usual steps opens a doubt, even if it is plausible.
const ORDINARY_STEPS: f64 = 2.0;
/// A rise that doubles the reading, and is more than this many usual steps, is a new meter.
const NEW_METER_STEPS: f64 = 500.0;
/// What confirms a rise that a quiet time explains.
const SHORT_WAIT: Wait = Wait { readings: 2, ms: 2 * HOUR };
/// What confirms one that is less than half the reading before it, or that the next steps are like.
const MEDIUM_WAIT: Wait = Wait { readings: 6, ms: 4 * HOUR };
/// What confirms any other.
const LONG_WAIT: Wait = Wait { readings: 12, ms: 12 * HOUR };
/// For how many further readings a rise that has been booked can still turn out to be a glitch.
const REVOCABLE_READINGS: u32 = 12;
/// Every doubt closes once the reading has changed this often. A run of zeros can thus have any length.
const MAX_CHANGES: u32 = 48;

/// So many further readings, or so much time.
#[derive(PartialEq)]
struct Wait {
    readings: u32,
    ms: i64,
}

/// What a doubtful reading has turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::window) enum Verdict {
    /// The counter came back to its old level.
    Glitch,
    /// It began again from zero.
    Restart,
    /// It passed its modulus.
    Wrap,
    /// It went on from another level. The difference is not use.
    NewMeter { since: i64, from: f64, to: f64 },
    /// It was real use, though much more than usual.
    Jump,
}

/// When a reading was taken, and the pane that gets its growth.
#[derive(Clone, Copy)]
pub(in crate::window) struct When {
    pub ts: i64,
    pub pane: i64,
}

/// Where a counter stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Level {
    /// Noise does not lower it.
    reading: Reading,
    /// The stamp of the last reading, if that is known.
    seen: Option<i64>,
    /// For how many milliseconds before that it had stood still.
    quiet: i64,
    pace: Pace,
}

impl Level {
    fn ms_until(&self, ts: i64) -> i64 {
        self.seen.map_or(0, |seen| (ts - seen).max(0))
    }

    /// Until the counter has grown, this is a guess from its size.
    fn usual_step(&self) -> f64 {
        self.pace.usual_step().unwrap_or(self.reading.value.abs() / 50.0)
    }

    /// The most that it grows in this time without raising a doubt.
    fn ordinary_in(&self, ms: i64) -> f64 {
        self.usual_step() * self.pace.intervals(ms).max(ORDINARY_STEPS)
    }

    /// The most that it can plausibly grow in this time.
    fn plausible_in(&self, ms: i64) -> f64 {
        self.usual_step() * self.pace.plausible_steps(ms)
    }

    /// Whether a reading is at this level or above it, but for noise.
    fn is_reached_by(&self, reading: Reading) -> bool {
        let fall = self.reading.minus(reading);
        let size = self.reading.value.abs();
        fall <= 0.0 || fall <= (ORDINARY_STEPS * self.usual_step()).clamp(size / 100.0, size / 10.0)
    }

    /// The growth to a reading, if that has wrapped and is plausible.
    fn wrapped_growth(&self, reading: Reading, ts: i64, modulus: Option<f64>) -> Option<f64> {
        let growth = reading.minus_across(self.reading, modulus?);
        (0.0..=self.plausible_in(self.ms_until(ts))).contains(&growth).then_some(growth)
    }

    /// How far a reading is from this level, if it can follow it.
    fn distance(&self, reading: Reading, ts: i64, modulus: Option<f64>) -> Option<f64> {
        if self.is_reached_by(reading) {
            return Some(reading.minus(self.reading).abs());
        }
        self.wrapped_growth(reading, ts, modulus)
    }
}

/// A reading that may yet turn out to be a glitch.
#[derive(Debug, Serialize, Deserialize)]
struct Doubt {
    /// The number of that reading.
    number: u64,
    since: i64,
    before: Level,
    /// By how much it rose. It is negative for a fall.
    rise: f64,
    /// What it is unless the counter comes back. A plausible rise gets no verdict.
    verdict: Option<Verdict>,
    /// The growth that is held back, its own and that of the readings after it.
    held: Option<f64>,
    /// How many readings have followed that speak for it, and that number when it was booked.
    confirmations: u32,
    booked_after: u32,
    /// How often the reading has changed since.
    changes: u32,
}

impl Doubt {
    fn has_stood(&self, wait: &Wait, ts: i64) -> bool {
        self.confirmations >= wait.readings || ts - self.since >= wait.ms
    }

    fn is_over(&self) -> bool {
        let is_booked_rise = self.rise > 0.0 && self.held.is_none();
        self.changes >= MAX_CHANGES || (is_booked_rise && self.confirmations >= self.booked_after + REVOCABLE_READINGS)
    }

    /// The most that the counter could have saved up while it stood still or was silent.
    fn saved_up(&self) -> f64 {
        self.before.plausible_in(self.before.quiet + self.before.ms_until(self.since))
    }

    /// Whether a rise is too great to be use. `now` is where the counter has gone since.
    fn is_new_meter(&self, now: &Level) -> bool {
        let limit = match self.before.pace.usual_step() {
            Some(usual) => (NEW_METER_STEPS * usual).max(4.0 * self.saved_up()).max(now.plausible_in(0)),
            // The first rise of all can be judged only by those after it.
            None if self.changes >= 2 => NEW_METER_STEPS * now.usual_step(),
            None => f64::INFINITY,
        };
        self.rise >= self.before.reading.value.abs() && self.rise > limit
    }

    fn take_as_new_meter(&mut self) {
        let from = self.before.reading.value;
        self.verdict = Some(Verdict::NewMeter { since: self.since, from, to: from + self.rise });
    }

    /// Whether a reading that is near the level before this doubt shows that the counter is back there, from `now`.
    fn is_undone_by(&self, reading: Reading, ts: i64, now: &Level) -> bool {
        let before = &self.before;
        if self.rise > 0.0 {
            // A fall to about zero, after a rise from there that has lasted, is a daily reset.
            let is_near_zero = reading.value.abs() <= ORDINARY_STEPS * before.pace.usual_step().unwrap_or(0.0);
            return !(is_near_zero && self.held.is_none() && self.has_stood(&SHORT_WAIT, ts));
        }
        // A counter that has restarted can also climb back by itself. That is likelier the longer it has been away.
        let is_long_ago = ts - self.since >= 8 * HOUR;
        let steps =
            if is_long_ago { 8.0 } else { 0.0 } + f64::from(self.changes) + now.pace.intervals(now.ms_until(ts));
        let is_out_of_reach = before.reading.minus(now.reading) > steps * before.usual_step();
        // Once it has gone on from its new level, a reading far above the old one is a spike.
        let is_near = self.changes < 2 || reading.minus(before.reading) <= before.plausible_in(before.ms_until(ts));
        is_out_of_reach && is_near
    }
}

/// Growth that an open doubt can still take back.
#[derive(Debug, Serialize, Deserialize)]
struct Booking {
    /// The number of the reading that showed it.
    number: u64,
    /// None once its windows have closed.
    pane: Option<i64>,
    growth: f64,
}

/// All that is known of one counter.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::window) struct Judge {
    level: Level,
    /// How many readings it has taken.
    number: u64,
    /// The greatest real jump, which fades with each step. One like it is not held back again.
    known_jump: f64,
    /// Oldest first.
    doubts: Vec<Doubt>,
    /// In the order of their panes.
    bookings: Vec<Booking>,
    #[serde(skip)]
    verdicts: Vec<Verdict>,
}

impl Judge {
    /// Starts from a first reading, with its stamp if that is known.
    pub fn new(reading: Reading, ts: Option<i64>) -> Self {
        let level = Level { reading, seen: ts, quiet: 0, pace: Pace::default() };
        Self { level, number: 0, known_jump: 0.0, doubts: Vec::new(), bookings: Vec::new(), verdicts: Vec::new() }
    }

    /// The last reading's stamp is not known after all. The next reading's will stand in for it.
    pub fn forget_stamp(&mut self) {
        self.level.seen = None;
    }

    /// Takes the next reading.
    pub fn take(&mut self, reading: Reading, when: When, modulus: Option<f64>) {
        self.number += 1;
        if self.level.seen.is_none() {
            self.doubts.iter_mut().for_each(|doubt| doubt.since = when.ts);
        }
        let booked_in_error = self.go_back(reading, when.ts, modulus);
        let ms = self.level.ms_until(when.ts);
        let step = reading.minus(self.level.reading);
        let has_fallen = !self.level.is_reached_by(reading);
        if has_fallen {
            self.fall(reading, when, modulus);
        } else if step > 0.0 {
            self.rise(step, (step - booked_in_error).max(0.0), when);
            self.level.pace.learn_step(step, ms);
            self.known_jump *= 0.999;
        }
        let has_changed = has_fallen || step > 0.0;
        if has_changed {
            self.level.reading = reading;
        }
        self.level.quiet = if has_changed { 0 } else { self.level.quiet + ms };
        self.level.seen = Some(when.ts);
        self.level.pace.learn_interval(ms);
        if !self.doubts.is_empty() {
            self.age_doubts(has_changed);
            self.wait_until(when);
        }
    }

    /// If the reading is nearer to the level before a doubt than to the present one, undoes all since. Gives the growth that
    /// closed windows have had of that.
    fn go_back(&mut self, reading: Reading, ts: i64, modulus: Option<f64>) -> f64 {
        let mut least = self.level.distance(reading, ts, modulus).unwrap_or(f64::INFINITY);
        let mut nearest = None;
        for (index, doubt) in self.doubts.iter().enumerate() {
            let distance = doubt.before.distance(reading, ts, modulus).unwrap_or(f64::INFINITY);
            if distance < least && doubt.is_undone_by(reading, ts, &self.level) {
                least = distance;
                nearest = Some(index);
            }
        }
        let Some(doubt) = nearest.and_then(|index| self.doubts.drain(index..).next()) else { return 0.0 };
        self.level = doubt.before;
        self.verdicts.push(Verdict::Glitch);
        let undone = self.bookings.extract_if(.., |booking| booking.number >= doubt.number);
        undone.filter(|booking| booking.pane.is_none()).map(|booking| booking.growth).sum()
    }

    fn fall(&mut self, reading: Reading, when: When, modulus: Option<f64>) {
        let level = &self.level;
        let rise = reading.minus(level.reading);
        // A spike is no measure of what the counter can have done since a restart.
        let trusted = self.doubts.iter().find(|doubt| doubt.held.is_some()).map_or(level, |doubt| &doubt.before);
        let ms = trusted.ms_until(when.ts);
        let far_wrap = modulus.and_then(|modulus| {
            Some(reading.minus_across(level.reading, modulus)).filter(|growth| (0.0..modulus / 2.0).contains(growth))
        });
        if let Some(growth) = level.wrapped_growth(reading, when.ts, modulus) {
            self.open_doubt(rise, Some(Verdict::Wrap), None, when);
            self.book(self.number, growth, when);
        } else if reading.value <= trusted.ordinary_in(ms) {
            self.open_doubt(rise, Some(Verdict::Restart), None, when);
            self.book(self.number, reading.value, when);
        } else if reading.value <= trusted.plausible_in(ms) {
            self.open_doubt(rise, Some(Verdict::Restart), Some(reading.value), when);
        } else if far_wrap.is_some() {
            self.open_doubt(rise, Some(Verdict::Wrap), far_wrap, when);
        } else {
            let verdict = Verdict::NewMeter { since: when.ts, from: level.reading.value, to: reading.value };
            self.open_doubt(rise, Some(verdict), None, when);
        }
    }

    /// `growth` is the part of the step that has not been booked yet.
    fn rise(&mut self, step: f64, growth: f64, when: When) {
        if let Some(Doubt { held: Some(held), .. }) = self.doubts.last_mut() {
            *held += growth;
            return;
        }
        let level = &self.level;
        let ms = level.ms_until(when.ts);
        let usual = level.pace.usual_step();
        let is_plausible = match (usual, self.doubts.first()) {
            (Some(_), _) if self.is_in_garbage(self.doubts.len()) => step <= level.ordinary_in(ms),
            (Some(_), _) => step <= level.plausible_in(ms).max(self.known_jump),
            (None, Some(fall)) => step <= fall.before.plausible_in(ms),
            // The first rise of all is believed, unless it looks like a misplaced decimal point.
            (None, None) => level.reading.value < 100.0 || step < 4.0 * level.reading.value,
        };
        if !is_plausible {
            return self.open_doubt(step, Some(Verdict::Jump), Some(growth), when);
        }
        if usual.is_none_or(|usual| step > ORDINARY_STEPS * usual) {
            self.open_doubt(step, None, None, when);
        }
        self.book(self.number, growth, when);
    }

    fn open_doubt(&mut self, rise: f64, verdict: Option<Verdict>, held: Option<f64>, when: When) {
        self.doubts.push(Doubt {
            number: self.number,
            since: when.ts,
            before: self.level.clone(),
            rise,
            verdict,
            held,
            confirmations: 0,
            booked_after: 0,
            changes: 0,
        });
    }

    fn book(&mut self, number: u64, growth: f64, when: When) {
        if growth > 0.0 {
            self.bookings.push(Booking { number, pane: Some(when.pane), growth });
        }
    }

    /// Whether one of the doubts before this index is a recent fall, after which any reading may be garbage.
    fn is_in_garbage(&self, index: usize) -> bool {
        self.doubts[..index].iter().any(|doubt| doubt.rise < 0.0 && doubt.changes < MEDIUM_WAIT.readings)
    }

    /// What confirms the growth that the doubt at this index holds back. None if it holds none, or if the counter has since
    /// fallen from a rise that is hard to believe.
    fn wait_of(&self, index: usize) -> Option<Wait> {
        let doubt = &self.doubts[index];
        let held = doubt.held?;
        if doubt.rise > 0.0 && !self.is_in_garbage(index) {
            let goes_on_alike = doubt.changes >= MEDIUM_WAIT.readings && doubt.rise <= self.level.plausible_in(0);
            if held <= doubt.saved_up() {
                return Some(SHORT_WAIT);
            }
            if held < doubt.before.reading.value / 2.0 || goes_on_alike {
                return Some(MEDIUM_WAIT);
            }
        }
        let has_fallen = self.doubts[index + 1..].iter().any(|later| later.rise < 0.0);
        (!has_fallen).then_some(LONG_WAIT)
    }

    /// Counts the newest reading for the doubts before it, and closes those that are over.
    fn age_doubts(&mut self, has_changed: bool) {
        for index in (0..self.doubts.len()).rev() {
            let confirms = self.doubts[index].held.is_none() || self.wait_of(index).is_some();
            let doubt = &mut self.doubts[index];
            if doubt.number == self.number {
                continue;
            }
            doubt.confirmations += u32::from(confirms);
            doubt.changes += u32::from(has_changed);
            let is_first_rise = doubt.verdict.is_none() && doubt.before.pace.usual_step().is_none();
            if is_first_rise && doubt.is_new_meter(&self.level) {
                doubt.take_as_new_meter();
                self.bookings.retain(|booking| booking.number != doubt.number);
            }
            if doubt.is_over() {
                self.close_doubt(index);
            }
        }
    }

    fn close_doubt(&mut self, index: usize) {
        let doubt = self.doubts.remove(index);
        let verdict = if doubt.held.is_some() { Some(Verdict::Glitch) } else { doubt.verdict };
        if verdict == Some(Verdict::Jump) && doubt.rise < doubt.before.reading.value / 2.0 {
            self.known_jump = self.known_jump.max(1.5 * doubt.rise);
        }
        self.verdicts.extend(verdict);
    }

    /// Books what has been held back for long enough by this time.
    pub fn wait_until(&mut self, when: When) {
        for index in 0..self.doubts.len() {
            let doubt = &self.doubts[index];
            if self.wait_of(index).is_some_and(|wait| doubt.has_stood(&wait, when.ts)) {
                self.release(index, when);
            }
        }
    }

    fn release(&mut self, index: usize, when: When) {
        let doubt = &mut self.doubts[index];
        let Some(mut growth) = doubt.held.take() else { return };
        doubt.booked_after = doubt.confirmations;
        if doubt.is_new_meter(&self.level) {
            doubt.take_as_new_meter();
            growth -= doubt.rise;
        }
        let number = doubt.number;
        self.book(number, growth, when);
    }

    /// No more readings will come. Books what is held back and is probably use.
    pub fn book_the_rest(&mut self, when: When) {
        for index in 0..self.doubts.len() {
            let doubt = &self.doubts[index];
            let is_use = match (self.wait_of(index), doubt.before.pace.usual_step()) {
                (None, _) => false,
                (Some(LONG_WAIT), Some(usual)) => {
                    let goes_on_alike = doubt.changes >= 2 && doubt.rise <= self.level.ordinary_in(0);
                    !self.is_in_garbage(index) && (doubt.rise <= 100.0 * usual || goes_on_alike)
                }
                (Some(LONG_WAIT), None) => doubt.confirmations > 0 || index > 0,
                (Some(_), _) => true,
            };
            if is_use {
                self.release(index, when);
            }
        }
    }

    /// No more readings will come. Closes every doubt, and gives the growth that is still held back.
    pub fn close_doubts(&mut self) -> f64 {
        let held = self.held();
        self.verdicts
            .extend(self.doubts.drain(..).filter(|doubt| doubt.held.is_none()).filter_map(|doubt| doubt.verdict));
        held
    }

    /// The growth that waits for later readings.
    pub fn held(&self) -> f64 {
        self.doubts.iter().filter_map(|doubt| doubt.held).sum()
    }

    /// Hands over the growth that can no longer be taken back, with its pane.
    pub fn take_certain(&mut self) -> impl Iterator<Item = (i64, f64)> {
        let first_doubt = self.doubts.first().map_or(u64::MAX, |doubt| doubt.number);
        let count = self.bookings.iter().take_while(|booking| booking.number < first_doubt).count();
        self.bookings.drain(..count).filter_map(|booking| Some((booking.pane?, booking.growth)))
    }

    /// The rest of the growth in the open panes.
    pub fn uncertain(&self) -> impl Iterator<Item = f64> {
        self.bookings.iter().filter(|booking| booking.pane.is_some()).map(|booking| booking.growth)
    }

    /// Hands over the verdicts that it has reached.
    pub fn take_verdicts(&mut self) -> impl Iterator<Item = Verdict> {
        self.verdicts.drain(..)
    }

    pub fn evict_before(&mut self, pane: i64) {
        for booking in &mut self.bookings {
            booking.pane.take_if(|own| *own < pane);
        }
    }

    /// Follows a step of the clock, which moves stamps by `ms` and the numbers of panes by `panes`.
    pub fn shift(&mut self, ms: i64, panes: i64) {
        self.level.seen = self.level.seen.map(|seen| seen + ms);
        for doubt in &mut self.doubts {
            doubt.since += ms;
            doubt.before.seen = doubt.before.seen.map(|seen| seen + ms);
        }
        for booking in &mut self.bookings {
            booking.pane = booking.pane.map(|pane| pane + panes);
        }
    }
}
