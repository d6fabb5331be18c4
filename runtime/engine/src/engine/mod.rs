//! Runs networks.
//!
//! Each operator is a `Node`. A `Stage` is a thread that runs some nodes, handing batches from one to the next by a call;
//! `Queue`s join stages. To change, save or inspect the network, the [`Manager`] sends a barrier from the sources. Each stage
//! that it has passed hands its nodes back, so the manager works on a network at rest, and then starts new stages.

mod arrival;
mod change;
mod cut;
mod driver;
mod files;
mod hidden;
mod intake;
mod journal;
mod keeper;
mod layout;
mod ledger;
mod manager;
mod manual;
mod merge;
mod node;
mod options;
mod outlet;
mod pace;
mod queue;
mod recent;
mod recovery;
mod replay;
mod saving;
mod shared;
mod sink;
mod sorter;
mod source;
mod spool;
mod stage;
mod step;
mod turns;

pub use arrival::{ArrivalClock, ManualTime, SystemTime, TimeSource};
pub use change::{Change, Refusal};
pub(crate) use driver::{Driver, Task};
pub use intake::Intake;
pub use ledger::{Ledger, Position};
pub use manager::{Manager, OperatorInfo, Status};
pub use options::{Options, Threads, Tuning};
pub use recovery::Resumed;
pub use shared::Handle;
