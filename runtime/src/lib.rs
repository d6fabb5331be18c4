//! The core of dsm: tuples, expressions, the operator contract, and the engine that runs networks. It knows no operator.
//!
//! A [`Network`] describes operators and their links. [`check()`] holds it to a [`Catalogue`] of [`Declaration`]s, each of
//! which turns its [`Args`] into a [`Plan`]: an [`Operator`], a [`Source`] or a [`Sink`]. The [`Manager`] builds those, runs
//! them on threads, and changes them while they run.

#![warn(missing_docs)]

mod catalogue;
mod check;
mod connector;
mod context;
pub mod disk;
mod engine;
mod error;
pub mod events;
pub mod expr;
mod health;
mod network;
mod operator;
mod output;
mod plan;
mod plugin;
mod problem;
mod report;
mod schema;
mod semantics;
pub mod simulation;
pub mod state;
pub mod testing;
pub mod text;
pub mod time;
pub mod tuple;
mod value;

pub use catalogue::{Catalogue, Declaration, Kind, PER_PARTITION, Parameter, Role, needs_feature};
pub use check::{Args, CheckOptions, Checked, Definition, MAX_OPERATORS, Snippet, check, with_compiler};
pub use connector::{Admission, Poll, Sink, SinkStart, Source};
pub use context::{Context, Services, Waker};
pub use engine::*;
pub use error::{Error, Result};
pub use health::Health;
pub use network::{Annotation, Input, Network, OperatorSpec, Package, Param, StoreSpec, Variable, VariableType};
pub use operator::{Operator, Timing};
pub use output::Output;
pub use plan::Plan;
pub use problem::{Details, Place, Problem, Span, Subject, nearest};
pub use report::{GUEST, Log, Reporter, Stats};
pub use schema::{Field, MAX_FIELDS, Schema};
pub use semantics::{Endpoint, Ontology, OntologyLoader};
pub use time::Clock;
pub use value::{Type, Value};
