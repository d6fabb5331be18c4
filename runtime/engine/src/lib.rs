//! The operator contract, the checker, and the engine that runs networks. It knows no operator. It re-exports the data
//! model and the storage, so that an operator is written against this crate alone.
//!
//! A [`Network`] describes operators and their links. [`check()`] holds it to a [`Catalogue`] of [`Declaration`]s, each of
//! which turns its [`Args`] into a [`Plan`]: an [`Operator`], a [`Source`] or a [`Sink`]. The [`Manager`] builds those, runs
//! them on threads, and changes them while they run.

#![warn(missing_docs)]

mod catalogue;
mod change;
mod check;
mod clock;
mod contract;
mod durability;
mod flow;
mod health;
mod manager;
mod memory;
pub mod past;
mod plugin;
mod rejects;
mod report;
mod secret;
pub mod simulation;

pub use catalogue::{
    Catalogue, Declaration, Kind, PER_PARTITION, Parameter, ParameterGroup, Role, SourceOutput, long_help,
    needs_feature,
};
pub use change::{Change, Refusal};
pub use check::{
    Args, CheckOptions, Checked, Definition, MAX_OPERATORS, ResourceArgs, Snippet, check, connection_options,
    with_compiler,
};
pub use clock::arrival::{ArrivalClock, FIRST_PLAUSIBLE_TIME, ManualTime, SystemTime, TimeSource};
pub use clock::intake::Intake;
pub use clock::timeline::{CLOCK_SKEW, COMMAND_AGE, RECENT, Timeline};
pub use contract::connector::{Admission, FileLister, Poll, Sink, SinkStart, Source};
pub use contract::context::{Context, Services, Waker};
pub use contract::explain::{Clauses, Event, Remark};
pub use contract::operator::{Edit, Operator, Timing};
pub use contract::output::Output;
pub use contract::plan::Plan;
pub use contract::properties::{LatePolicy, Partitioning, Properties, StateScope};
pub use contract::resource::{Resource, ResourceLoader, ResourceUse};
pub use dsm_model::*;
pub use dsm_storage::{disk, state};
pub use durability::ledger::{Ledger, Position};
pub use durability::output_file::OutputFile;
pub use durability::recovery::Resumed;
pub use flow::overview::{SharedColumns, ThreadPlan};
pub use flow::recent::Recent;
pub use flow::slow::Interrupter;
pub use health::{Health, Loss};
pub use manager::options::{Options, Threads, Tuning};
pub use manager::pulse::{Monitor, Stall, heartbeat};
pub use manager::shared::Handle;
pub use manager::{Manager, OperatorInfo, Search, Status};
pub use memory::parse_size;
pub use report::{Complaint, GUEST, Log, Reporter, Stats};
pub use secret::Secret;
