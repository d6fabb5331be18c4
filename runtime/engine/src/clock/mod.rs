//! Time: the arrival clock, the stamp and the place in order that each record gets, and steps of the wall clock.

pub(crate) mod arrival;
pub(crate) mod intake;
pub(crate) mod step;
