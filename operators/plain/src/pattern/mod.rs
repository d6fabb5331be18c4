//! Operators that detect what happens, or fails to happen, over time.

pub mod changed;
pub mod hold;
mod packed;
pub mod schedule;
pub mod seq;
pub mod silent;
#[cfg(test)]
mod tests;
pub mod throttle;
mod wait;
