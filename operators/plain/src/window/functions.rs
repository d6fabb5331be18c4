//! The calls of one window, taken together.

use super::call::{Call, Fold, Function};
use super::summary::Floats;
use dsm_runtime::Output;

/// The calls of one operator, and how their accumulators behave.
pub(super) struct Functions {
    pub calls: Vec<Call>,
    /// The [meaning](Call::meaning) of each call.
    pub meanings: Vec<String>,
    /// Whether a tuple can stay for the next window, so that accumulators must tell panes apart.
    pub overlaps: bool,
    /// How long a value holds at most.
    pub stale: i64,
    /// The modulus of the counters, if it is known.
    pub wrap: Option<f64>,
    /// The most entries in an accumulator.
    pub limit: usize,
}

impl Functions {
    /// Whether a key must be remembered between its windows.
    pub fn carries(&self) -> bool {
        self.calls.iter().any(|call| call.function.is_carried())
    }

    /// The index of a float field, if the one call is its sum or its mean.
    pub fn only_float(&self) -> Option<usize> {
        let [call] = &self.calls[..] else { return None };
        let is_served = matches!(call.function, Function::Fold(fold) if Floats::serves(fold, call));
        call.argument.as_slot().filter(|_| is_served).map(|slot| slot.index)
    }

    /// Whether one of them is `increase`.
    pub fn has_counters(&self) -> bool {
        self.calls.iter().any(|call| call.function == Function::Increase)
    }

    /// For each call, its position among those of `old`.
    pub fn places_in(&self, old: &Self) -> Vec<Option<usize>> {
        self.meanings.iter().map(|meaning| old.meanings.iter().position(|other| other == meaning)).collect()
    }

    /// Makes `first` and `last` go by stamps, and not by the order of arrival.
    pub fn keep_stamps(&mut self) {
        for call in &mut self.calls {
            match call.function {
                Function::Fold(Fold::First) => call.function = Function::Fold(Fold::Earliest),
                Function::Fold(Fold::Last) => call.function = Function::Fold(Fold::Newest),
                _ => {}
            }
        }
    }

    /// Whether every result is right when a tuple is [inserted](super::accumulators::Accumulators::insert) before newer ones.
    pub fn take_any_order(&self) -> bool {
        let by_arrival = |call: &Call| matches!(call.function, Function::Fold(Fold::First | Fold::Last));
        !self.carries() && !self.calls.iter().any(by_arrival)
    }

    #[cold]
    pub fn warn_of_limit(&self, out: &Output) {
        let limit = self.limit;
        let message = || format!("a window holds more than {limit} values, so a result is null; raise `max_values`");
        out.reporter().warn("overflowed", message);
    }
}
