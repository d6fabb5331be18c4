//! Operators that route, reshape and show tuples.

mod each;
mod ejoin;
mod filter;
mod join;
mod log;
mod map;
mod pair;
mod pivot;
mod print;
mod rejects;
mod select;
mod shed;
mod split;

/// The most streams that one operator merges.
const MAX_INPUTS: usize = 256;
