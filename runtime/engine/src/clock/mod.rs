//! Time: the arrival clock, the stamp and the place that each record gets, late tuples, downtime, and steps of the wall
//! clock. `docs/time.md` has the model.

pub(crate) mod arrival;
pub(crate) mod downtime;
pub(crate) mod freeze;
pub(crate) mod intake;
pub(crate) mod key_times;
pub(crate) mod live;
pub(crate) mod order_check;
pub(crate) mod rejected;
pub(crate) mod reorder;
pub(crate) mod runner;
pub(crate) mod stamps;
pub(crate) mod step;
pub(crate) mod stored;
pub(crate) mod timeline;
