//! Operators that route, reshape and show tuples.

pub mod ejoin;
pub mod filter;
pub mod join;
pub mod log;
pub mod map;
pub mod print;
pub mod select;
pub mod shed;
pub mod split;

/// The most streams that one operator merges.
const MAX_INPUTS: usize = 256;
