//! The data path.
//!
//! Each operator is a `Node`. A `Stage` is a thread that runs some nodes, and hands batches from one to the next by a call.
//! `Queue`s join stages.

pub(crate) mod commands;
pub(crate) mod driver;
pub(crate) mod fan_out;
pub(crate) mod flow_control;
pub(crate) mod hidden;
pub(crate) mod layout;
pub(crate) mod lending;
pub(crate) mod lockstep;
pub(crate) mod merge;
pub(crate) mod node;
pub(crate) mod outlet;
pub(crate) mod overview;
pub(crate) mod queue;
pub(crate) mod recent;
pub(crate) mod repeats;
pub(crate) mod sink;
pub(crate) mod slow;
pub(crate) mod sorter;
pub(crate) mod source;
pub(crate) mod spill;
pub(crate) mod stage;
pub(crate) mod turns;
