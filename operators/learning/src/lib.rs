//! `dtree`: a decision tree that predicts each tuple's label, and then learns from it.

mod column;
mod dictionary;
mod operator;
mod plan;
mod rules;
mod score;
#[cfg(test)]
mod tests;
mod tree;

pub use plan::declare;

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new([declare()].into_iter().collect())
}
