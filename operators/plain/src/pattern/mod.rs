//! Operators that detect what happens, or fails to happen, over time.

mod changed;
mod delay;
mod firings;
mod hold;
mod machine;
mod packed;
mod schedule;
mod seq;
mod silent;
mod sun_times;
#[cfg(test)]
mod tests;
mod throttle;
mod wait;
