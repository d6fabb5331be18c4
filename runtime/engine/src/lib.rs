//! The operator contract, the checker, and the engine that runs networks. It knows no operator. It re-exports the data
//! model and the storage, so that an operator is written against this crate alone.
//!
//! A [`Network`] describes operators and their links. [`check()`] holds it to a [`Catalogue`] of [`Declaration`]s, each of
//! which turns its [`Args`] into a [`Plan`]: an [`Operator`], a [`Source`] or a [`Sink`]. The [`Manager`] builds those, runs
//! them on threads, and changes them while they run.

#![warn(missing_docs)]

mod catalogue;
mod check;
mod connector;
mod context;
mod engine;
pub mod events;
mod health;
mod operator;
mod output;
mod plan;
mod plugin;
mod report;
mod semantics;
pub mod simulation;

pub use catalogue::{Catalogue, Declaration, Kind, PER_PARTITION, Parameter, Role, needs_feature};
pub use check::{Args, CheckOptions, Checked, Definition, MAX_OPERATORS, Snippet, check, with_compiler};
pub use connector::{Admission, Poll, Sink, SinkStart, Source};
pub use context::{Context, Services, Waker};
pub use dsm_model::*;
pub use dsm_storage::{disk, state};
pub use engine::*;
pub use health::Health;
pub use operator::{Operator, Timing};
pub use output::Output;
pub use plan::Plan;
pub use report::{GUEST, Log, Reporter, Stats};
pub use semantics::{Endpoint, Ontology, OntologyLoader};
