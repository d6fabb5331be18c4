//! Judges one series. It knows nothing of tuples.
//!
//! It follows several quantities, such as the value, its running means, and its distance from what is usual at that time of day.
//! A reading is strange if one of them leaves its [`Envelope`].
//!
//! Time is counted in **steps**. A reading is one step if it comes five minutes or more after the last, and a part of one if it
//! comes sooner. So a sensor that reports each second is remembered for as long as one that reports every five minutes.

use super::envelope::{Envelope, Span};
use serde::{Deserialize, Serialize};

const MINUTE: i64 = 60_000;
const HALF_HOUR: i64 = 30 * MINUTE;
/// The milliseconds that make a whole step.
const STEP: f64 = 5.0 * MINUTE as f64;
/// The first readings are whole steps however fast they come, and those that follow shrink gradually.
const WHOLE_READINGS: f64 = 256.0;
/// The steps in a stage of the envelopes.
const STAGE: f64 = 16.0;
/// The stages that pass before the first verdict.
const WARM_UP: u64 = 4;

/// The share of its envelope's width by which a quantity must leave it for an alarm.
const MARGIN: f64 = 0.08;
/// The margin until the series has had `YOUNG_READINGS`, and has shown its daily round twice.
const YOUNG_MARGIN: f64 = 0.5;
const YOUNG_READINGS: u64 = 128;
const YOUNG_AGE: i64 = 96 * HALF_HOUR;
/// A value is stuck once it has stood still for this many times as long as is usual at most.
const STUCK: f64 = 3.0;

/// An episode ends after this many steps in which nothing was strange.
const CALM: f64 = 48.0;
/// Within an episode, a reading that is this many times as strange as any before raises another alarm.
const ESCALATION: f64 = 4.0;

/// The steps over which each quantity is averaged: three of the value, three of its distance from the daily profile, and one of
/// its distance from the weekly profile.
const SMOOTHING: [f64; 7] = [1.0, 4.0, 16.0, 1.0, 4.0, 16.0, 4.0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    /// From 0 to 1, and above a half beyond the margin.
    pub score: f64,
    pub is_alarm: bool,
}

/// The mean of about the last so many steps.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Mean {
    value: f64,
    steps: f64,
}

impl Mean {
    #[inline]
    fn add(&mut self, value: f64, step: f64, memory: f64) {
        self.steps = memory.min(self.steps + step);
        self.value += (value - self.value) * (step / self.steps);
    }
}

/// What is usual in each half hour of the day, and how each half hour of the week differs from that.
#[derive(Serialize, Deserialize)]
struct Profiles {
    day: Vec<Mean>,
    week: Vec<Mean>,
}

impl Default for Profiles {
    fn default() -> Self {
        // A week starts as one step of no difference, since one sight of a weekday says little.
        Self { day: vec![Mean::default(); 48], week: vec![Mean { value: 0.0, steps: 1.0 }; 7 * 48] }
    }
}

impl Profiles {
    /// Gives the value's distances from both profiles, and then learns from it.
    #[inline]
    fn visit(&mut self, value: f64, local: i64, step: f64) -> (f64, f64) {
        let half_hour = local.div_euclid(HALF_HOUR).rem_euclid(7 * 48) as usize;
        let day = &mut self.day[half_hour % 48];
        let week = &mut self.week[half_hour];
        let from_day = if day.steps > 0.0 { value - day.value } else { 0.0 };
        let from_week = from_day - week.value;
        day.add(value, step, 30.0);
        week.add(from_day, step, 9.0);
        (from_day, from_week)
    }
}

/// For how many steps the value stays exactly the same.
#[derive(Default, Serialize, Deserialize)]
struct Stillness {
    value: f64,
    steps: f64,
    /// Of the spells that have ended.
    spells: Envelope,
}

impl Stillness {
    #[inline]
    fn add(&mut self, value: f64, step: f64) {
        if value == self.value {
            self.steps += step;
            self.spells.add(0.0);
        } else {
            self.spells.add(self.steps);
            self.value = value;
            self.steps = 0.0;
        }
    }

    /// Above 1 if the value is stuck.
    #[inline]
    fn strangeness(&self) -> f64 {
        // A few equal readings can happen in any series.
        let usual = self.spells.usual.high + 4.0;
        (self.steps / usual - 1.0) / (STUCK - 1.0)
    }
}

/// A run of strange readings.
#[derive(Serialize, Deserialize)]
struct Episode {
    worst: f64,
    /// The steps since the last of them.
    calm: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Detector {
    readings: u64,
    last_stamp: i64,
    /// The milliseconds that its readings cover, without long gaps.
    age: i64,
    stage: u64,
    steps_in_stage: f64,
    profiles: Profiles,
    quantities: [(Mean, Envelope); SMOOTHING.len()],
    stillness: Stillness,
    episode: Option<Episode>,
}

impl Detector {
    pub fn readings(&self) -> u64 {
        self.readings
    }

    pub fn is_in_episode(&self) -> bool {
        self.episode.is_some()
    }

    /// The range of the value, once it has warmed up.
    pub fn usual(&self) -> Option<Span> {
        (self.stage >= WARM_UP).then_some(self.quantities[0].1.usual)
    }

    /// Judges a reading, unless it is warming up, and learns from it. `local` is its stamp on the local clock.
    #[inline]
    pub fn visit(&mut self, value: f64, ts: i64, local: i64) -> Option<Verdict> {
        let step = self.count(ts);
        let usual = self.usual();
        // A wild reading is judged as it is, but leaves only a bounded trace in the means and the profiles.
        let tamed = usual.map_or(value, |span| value.clamp(span.low - span.width(), span.high + span.width()));
        let (from_day, from_week) = self.profiles.visit(tamed, local, step);
        let inputs = [value, tamed, tamed, from_day, from_day, from_day, from_week];
        for (((mean, envelope), input), memory) in self.quantities.iter_mut().zip(inputs).zip(SMOOTHING) {
            if memory > 1.0 {
                mean.add(input, step, memory);
            } else {
                mean.value = input;
            }
            envelope.add(mean.value);
        }
        self.stillness.add(value, step);
        let verdict = usual.map(|usual| self.judge(self.strangeness(usual), step));
        self.advance(step);
        verdict
    }

    /// Counts a reading, and gives its share of a step.
    #[inline]
    fn count(&mut self, ts: i64) -> f64 {
        let gap = if self.readings == 0 { 0 } else { (ts - self.last_stamp).max(0) };
        self.readings += 1;
        self.last_stamp = ts;
        self.age += gap.min(2 * HALF_HOUR);
        (gap as f64 / STEP).max(WHOLE_READINGS / self.readings as f64).min(1.0)
    }

    /// How far the quantity that is furthest out lies outside its envelope, in margins.
    #[inline]
    fn strangeness(&self, usual: Span) -> f64 {
        // It keeps the rounding errors of a constant from counting.
        let least_width = 1e-9 * usual.low.abs().max(usual.high.abs()) + 1e-100;
        let excess = |(mean, envelope): &(Mean, Envelope)| {
            let span = envelope.usual;
            (mean.value - span.high).max(span.low - mean.value) / span.width().max(least_width)
        };
        let furthest = self.quantities.iter().map(excess).fold(0.0, f64::max);
        if self.readings < YOUNG_READINGS || self.age < YOUNG_AGE {
            return furthest / YOUNG_MARGIN;
        }
        let stuck = if usual.width() > 0.0 { self.stillness.strangeness() } else { 0.0 };
        stuck.max(furthest / MARGIN)
    }

    #[inline]
    fn judge(&mut self, strangeness: f64, step: f64) -> Verdict {
        let mut is_alarm = false;
        if strangeness > 1.0 {
            let worst = self.episode.as_ref().map_or(0.0, |episode| episode.worst);
            is_alarm = strangeness > ESCALATION * worst;
            self.episode = Some(Episode { worst: worst.max(strangeness), calm: 0.0 });
        } else if let Some(episode) = &mut self.episode {
            episode.calm += step;
            self.episode.take_if(|episode| episode.calm >= CALM);
        }
        Verdict { score: strangeness / (1.0 + strangeness), is_alarm }
    }

    #[inline]
    fn advance(&mut self, step: f64) {
        self.steps_in_stage += step;
        if self.steps_in_stage >= STAGE {
            let envelopes = self.quantities.iter_mut().map(|(_, envelope)| envelope);
            envelopes.chain([&mut self.stillness.spells]).for_each(|envelope| envelope.end_stage(self.stage));
            self.stage += 1;
            self.steps_in_stage = 0.0;
        }
    }
}
