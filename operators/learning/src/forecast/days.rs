//! What a series was at one time of day on each of the days before, and the summaries of that which a forecast is made from.

use super::history::{DAY, History};

/// How many days back it looks.
const DAYS: usize = 28;

/// The same local time on each earlier day, the nearest first.
pub struct Calendar {
    times: [i64; DAYS],
    /// The day of the week that they lead up to, from 0 for Monday.
    weekday: i64,
}

impl Calendar {
    /// `offset` gives how many milliseconds the local clock is ahead at a time.
    pub fn before(ts: i64, offset: &impl Fn(i64) -> i64) -> Self {
        let own_offset = offset(ts);
        let has_change = offset(ts - DAYS as i64 * DAY) != own_offset;
        let times = std::array::from_fn(|index| {
            let earlier = ts - (index as i64 + 1) * DAY;
            if has_change { earlier + own_offset - offset(earlier) } else { earlier }
        });
        // 1970 began on a Thursday.
        Self { times, weekday: ((ts + own_offset).div_euclid(DAY) + 3).rem_euclid(7) }
    }

    /// The values of a series on those days. The nearest `skipped` are left out.
    pub fn read(&self, history: &History, skipped: usize) -> Days {
        let values = std::array::from_fn(|index| history.at(self.times[index]).filter(|_| index >= skipped));
        Days { values, weekday: self.weekday }
    }
}

pub struct Days {
    values: [Option<f64>; DAYS],
    weekday: i64,
}

impl Days {
    /// The known values, the nearest first.
    pub fn all(&self) -> impl Iterator<Item = f64> {
        self.values.iter().flatten().copied()
    }

    /// Those of the same day of the week.
    pub fn same_weekday(&self) -> impl Iterator<Item = f64> {
        self.values.iter().skip(6).step_by(7).flatten().copied()
    }

    /// Those of the last two weeks' working days for a working day, and of their weekends for a Saturday or Sunday.
    pub fn same_kind(&self) -> impl Iterator<Item = f64> {
        let is_weekend = |back: i64| (self.weekday - back).rem_euclid(7) >= 5;
        let days = self.values.iter().zip(1..=14);
        days.filter(move |(_, back)| is_weekend(*back) == is_weekend(0)).filter_map(|(value, _)| *value)
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Of at most a value for each day.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sorted = [0.0; DAYS];
    let count = sorted.iter_mut().zip(values).map(|(place, value)| *place = value).count();
    sorted[..count].sort_unstable_by(f64::total_cmp);
    (count > 0).then(|| (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0)
}
