//! Operators that detect what happens, or fails to happen, over time.

mod changed;
mod firings;
mod hold;
mod packed;
mod schedule;
mod seq;
mod silent;
#[cfg(test)]
mod tests;
mod throttle;
mod wait;
