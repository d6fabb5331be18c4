//! Seeded meters with faults, which know what was really used.
//!
//! A meter reports every 2 to 60 minutes, has a mean step from 0.02 to 15, starts at 1,000 to 50,000 steps, and stands idle for
//! hours. Glitches last up to 6 readings, or 24 for zeros. They come about once a day, and also cross about every third midnight.
//! Use during a glitch or an outage is due on the day of the next good reading.

use fastrand::Rng;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// How many days each meter runs.
pub const DAYS: usize = 14;
/// A day is right if it is off by at most this many of its meter's mean steps.
const TOLERANCE: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Clean,
    Zeros,
    LowGarbage,
    Spikes,
    Restarts,
    DailyReset,
    Wraps,
    Replaced,
    /// Outages, and charges after quiet days. Both are real use.
    Jumps,
    /// Zeros, garbage and spikes, on a meter that also restarts, resets daily, wraps, is replaced or jumps.
    Mixed,
}

use Fault::{Clean, DailyReset, Jumps, LowGarbage, Mixed, Replaced, Restarts, Spikes, Wraps, Zeros};

pub const FAULTS: [Fault; 10] = [Clean, Zeros, LowGarbage, Spikes, Restarts, DailyReset, Wraps, Replaced, Jumps, Mixed];

pub struct Meter {
    pub fault: Fault,
    /// Stamps from 0, and what the meter reported.
    pub readings: Vec<(i64, f64)>,
    /// The true use of each day. Use counts for the day of the first report that could have shown it.
    pub used: [f64; DAYS],
    step: f64,
}

impl Meter {
    pub fn is_right(&self, day: usize, found: f64) -> bool {
        (found - self.used[day]).abs() <= TOLERANCE * self.step
    }
}

fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * random.f64()
}

/// Each order of magnitude is as likely as another.
fn of_any_size(random: &mut Rng, low: f64, high: f64) -> f64 {
    between(random, low.ln(), high.ln()).exp()
}

/// What a meter shows in place of its total.
#[derive(Clone, Copy)]
enum Glitch {
    Stuck(f64),
    Times(f64),
    Plus(f64),
    /// Another multiple in this range at each reading.
    Random(f64, f64),
}

impl Glitch {
    fn new(random: &mut Rng, fault: Fault, total: f64, step: f64) -> Self {
        match (fault, random.u8(..4)) {
            (Zeros, _) => Self::Stuck(0.0),
            (LowGarbage, 0) => Self::Stuck(total * between(random, 0.0, 0.9)),
            (LowGarbage, 1) => Self::Times(0.1),
            (LowGarbage, 2) => Self::Random(0.0, 0.9),
            (LowGarbage, _) => Self::Random(0.0, 0.01),
            (_, 0) => Self::Stuck(total * of_any_size(random, 2.0, 1000.0)),
            (_, 1) => Self::Times(10.0),
            (_, 2) => Self::Random(1.5, 20.0),
            _ => Self::Plus(step * of_any_size(random, 100.0, 100_000.0)),
        }
    }

    fn shown(self, random: &mut Rng, total: f64) -> f64 {
        match self {
            Self::Stuck(value) => value,
            Self::Times(factor) => total * factor,
            Self::Plus(offset) => total + offset,
            Self::Random(low, high) => total * between(random, low, high),
        }
    }
}

/// The meter of this seed. Its fault is the next of [`FAULTS`] for each next seed.
pub fn meter(seed: u64) -> Meter {
    let random = &mut Rng::with_seed(seed);
    let fault = FAULTS[seed as usize % FAULTS.len()];
    let counts_as =
        if fault == Mixed { [Restarts, DailyReset, Wraps, Replaced, Jumps][random.usize(..5)] } else { fault };
    let interval = [2, 5, 10, 15, 30, 60][random.usize(..6)] * MINUTE;
    let per_day = (DAY / interval) as f64;
    let step = of_any_size(random, 0.02, 15.0);
    let is_punctual = random.bool();
    let mut total = if counts_as == DailyReset { 0.0 } else { step * of_any_size(random, 1000.0, 50_000.0) };
    let modulus = total + step * per_day * between(random, 0.5, 6.0);

    let mut meter = Meter { fault, readings: Vec::new(), used: [0.0; DAYS], step };
    let mut unreported = 0.0;
    let mut idle_until = 0;
    let mut silent_until = 0;
    let mut charges_at = None;
    let mut glitch = (Glitch::Stuck(0.0), 0);
    for slot in 0..DAYS as i64 * DAY / interval {
        let due = slot * interval;
        let ts = if is_punctual { due } else { due + random.i64(1..interval / 4) };
        let daily = |random: &mut Rng, times: f64| slot > 0 && random.f64() < times / per_day;

        if ts >= idle_until && daily(random, 1.5) {
            idle_until = ts + random.i64(60..12 * 60) * MINUTE;
        }
        if counts_as == Jumps && charges_at.is_none() && daily(random, 0.1) {
            idle_until = ts + random.i64(2 * DAY..7 * DAY);
            charges_at = Some(idle_until);
        }
        if counts_as == Jumps && ts >= silent_until && daily(random, 0.1) {
            silent_until = ts + random.i64(DAY / 12..2 * DAY);
        }
        let mut used = if slot == 0 || ts < idle_until { 0.0 } else { step * between(random, 0.0, 2.0) };
        if charges_at.take_if(|at| ts >= *at).is_some() {
            used = step * of_any_size(random, 20.0, 1000.0);
        }

        let is_first_after_midnight = (due - if is_punctual { interval } else { 0 }) % DAY == 0;
        match counts_as {
            DailyReset if is_first_after_midnight => total = 0.0,
            Restarts if daily(random, 0.3) => total = -used * random.f64(),
            Replaced if daily(random, 0.1) => {
                total = match random.u8(..5) {
                    0 | 1 => step * between(random, 0.0, 50.0),
                    2 | 3 => total * between(random, 0.0, 0.95),
                    _ => total + step * of_any_size(random, 1000.0, 1_000_000.0),
                }
            }
            _ => {}
        }
        total += used;
        if counts_as == Wraps {
            total %= modulus;
        }
        unreported += used;
        if ts < silent_until {
            continue;
        }

        // About one glitch a day at any time, and one across every third midnight.
        let length = random.i64(1..=6);
        let is_before_midnight = DAY - due % DAY <= length * interval;
        let starts = daily(random, 1.0) || (is_before_midnight && random.i64(0..3 * length) == 0);
        let kind = if fault == Mixed { [Zeros, LowGarbage, Spikes][random.usize(..3)] } else { fault };
        if starts && glitch.1 < 0 && matches!(kind, Zeros | LowGarbage | Spikes) {
            let length = if kind == Zeros && random.u8(..5) == 0 { length * 4 } else { length };
            glitch = (Glitch::new(random, kind, total, step), length);
        }
        let is_glitch = glitch.1 > 0;
        glitch.1 -= 1;
        let shown = if is_glitch { glitch.0.shown(random, total) } else { total };
        meter.readings.push((ts, (shown * 1000.0).round() / 1000.0));
        if !is_glitch {
            meter.used[((ts - 1) / DAY) as usize] += std::mem::take(&mut unreported);
        }
    }
    meter
}
