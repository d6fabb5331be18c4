//! SCEP queries.
//!
//! [`text`] and [`parse`] read a query, and [`resolve`] holds it to its streams and the ontology. The [`model`] that results
//! becomes ordinary operators in [`operators`], or one SPARQL query in [`sparql`].
//!
//! Every span in here is in the [`Text`](text::Text), which maps it back to the source.

pub mod annotation;
pub mod model;
pub mod operators;
pub mod parse;
mod patterns;
mod range;
pub mod resolve;
pub mod sparql;
mod split;
mod tag;
pub mod text;
mod types;

type Outcome<T> = Result<T, dsm_runtime::Problem>;
