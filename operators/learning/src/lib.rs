//! The operators that learn from their stream: `anomaly`, `dtree` and `forecast`.
//!
//! None uses chance or the system's maths library, so the same tuples give the same bits on every machine.

mod anomaly;
mod dtree;
mod forecast;
mod glitches;
mod least_squares;
mod series;

use dsm_runtime::Declaration;

/// Numbers are held to within this of zero, which keeps sums of squares finite.
const GREATEST: f64 = 1e100;

/// The operators, by name.
pub fn declarations() -> Vec<Declaration> {
    vec![anomaly::declare(), dtree::declare(), forecast::declare()]
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new(declarations().into_iter().collect())
}
