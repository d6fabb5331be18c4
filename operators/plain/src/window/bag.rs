//! The values that `distinct` and `quantile` keep. Adding or removing one takes logarithmic time.

use super::call::{Call, Function};
use super::summary::{measure, number};
use dsm_runtime::Value;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, OccupiedEntry};

/// A value that is not null, among others of its type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ordered(Value<'static>);

impl Eq for Ordered {}

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.compare(&other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Values in order, each with how often it occurs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Counts {
    values: BTreeMap<Ordered, u64>,
    total: u64,
}

impl Counts {
    fn insert(&mut self, value: Ordered) {
        *self.values.entry(value).or_default() += 1;
        self.total += 1;
    }

    fn take(total: &mut u64, mut entry: OccupiedEntry<'_, Ordered, u64>) -> Ordered {
        *total -= 1;
        *entry.get_mut() -= 1;
        if *entry.get() == 0 { entry.remove_entry().0 } else { entry.key().clone() }
    }
}

/// A multiset. For a quantile it is split in two at that rank, so the values on either side of it are at hand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Bag {
    /// No value here is greater than one in `high`.
    low: Counts,
    high: Counts,
}

impl Bag {
    /// How many entries it stores. Equal values share one, or two at the split.
    pub fn len(&self) -> usize {
        self.low.values.len() + self.high.values.len()
    }

    /// Adds a value that is not null.
    pub fn insert(&mut self, call: &Call, value: Value<'static>) {
        let value = Ordered(value);
        self.side_of(&value).insert(value);
        self.balance(call);
    }

    /// Removes a value that was added.
    pub fn remove(&mut self, call: &Call, value: Value<'static>) {
        let value = Ordered(value);
        let side = self.side_of(&value);
        if let Entry::Occupied(entry) = side.values.entry(value) {
            Counts::take(&mut side.total, entry);
        }
        self.balance(call);
    }

    fn side_of(&mut self, value: &Ordered) -> &mut Counts {
        let is_low = self.low.values.last_key_value().is_some_and(|(greatest, _)| value <= greatest);
        if is_low { &mut self.low } else { &mut self.high }
    }

    /// Where the quantile lies among the sorted values, counted from 0.
    fn rank(&self, q: f64) -> f64 {
        (self.low.total + self.high.total).saturating_sub(1) as f64 * q
    }

    fn balance(&mut self, call: &Call) {
        let Function::Quantile(q) = call.function else { return };
        let wanted = self.rank(q) as u64 + 1;
        while let Some(entry) = self.low.values.last_entry().filter(|_| self.low.total > wanted) {
            self.high.insert(Counts::take(&mut self.low.total, entry));
        }
        while let Some(entry) = self.high.values.first_entry().filter(|_| self.low.total < wanted) {
            self.low.insert(Counts::take(&mut self.high.total, entry));
        }
    }

    /// The function's value. A quantile between two values is interpolated linearly.
    pub fn result(&self, call: &Call) -> Value<'static> {
        let Function::Quantile(q) = call.function else { return Value::Int(self.len() as i64) };
        let Some(below) = self.low.values.last_key_value().map(|(value, _)| number(&value.0)) else {
            return Value::Null;
        };
        let above = self.high.values.first_key_value().map_or(below, |(value, _)| number(&value.0));
        // Halving first keeps the difference of two huge values finite.
        let half_way = (above / 2.0 - below / 2.0) * self.rank(q).fract();
        let result = below + 2.0 * half_way;
        measure(if result.is_finite() { result } else { below + half_way + half_way }, call.ty)
    }
}
