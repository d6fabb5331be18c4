//! The data model of dsm: values, tuples, schemas, expressions, and the description of a [`Network`].

#![warn(missing_docs)]

pub mod cron;
mod error;
pub mod expr;
mod network;
mod problem;
pub mod rdf;
mod schema;
pub mod sun;
pub mod text;
pub mod time;
pub mod tuple;
mod types;
mod value;

pub use error::{Error, ErrorKind, Result};
pub use network::{Annotation, Input, Network, OperatorSpec, Package, Param, StoreSpec, Variable, VariableType};
pub use problem::{Details, Place, Problem, ProblemKind, Span, Subject, nearest};
pub use schema::{Field, MAX_FIELDS, Schema};
pub use time::Clock;
pub use types::{Item, MAX_TYPE_DEPTH, Member, Members, Type};
pub use value::{MAX_VALUE_SIZE, Record, Value};
