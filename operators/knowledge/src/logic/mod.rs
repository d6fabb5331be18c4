//! What `swrl` and `ocl` share: their values, words and names, and their view of the store.

mod facts;
mod names;
mod node;
mod origin;
mod terms;
mod tokens;

pub use facts::Facts;
pub use names::{EntityKind, NameResolver};
pub use node::{Arithmetic, Node, local_name, round_half_up};
pub use origin::{RuleSource, is_logic, read_logic};
pub use terms::terms;
pub use tokens::{Dialect, Name, Token, Tokens};

use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Error, Kind, Parameter, Problem, Schema, Type};
use std::fmt;

/// The most bytes in a string that a rule or an invariant makes.
pub const MAX_TEXT: usize = 16 << 10;

/// Why there is no result for a tuple.
#[derive(Clone, Debug)]
pub enum EvaluationError {
    Limit(String),
    Store(Error),
}

impl EvaluationError {
    pub fn long_text() -> Self {
        Self::Limit(format!("a computed string is longer than {} KiB", MAX_TEXT >> 10))
    }
}

impl fmt::Display for EvaluationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limit(limit) => f.write_str(limit),
            Self::Store(error) => error.fmt(f),
        }
    }
}

pub fn about() -> Parameter {
    Parameter::new("about", Kind::Expr, "The `iri` field that names the individual which the tuple stands for.")
}

/// The tuple at hand, as an individual with fields.
pub struct TupleIndividual {
    pub this: Node,
    pub fields: Vec<Option<Node>>,
    about: Option<usize>,
    schema: Schema,
}

impl TupleIndividual {
    pub fn new(args: &Args<'_>) -> Result<Self, Problem> {
        let about = args.snippet("about").map(|snippet| match args.field(snippet, args.input())? {
            index if args.input().fields()[index].ty == Type::Iri => Ok(index),
            _ => Err(snippet.blame(Problem::new("`about:` needs a field of type `iri`"))),
        });
        Ok(Self { this: Node::Tuple, fields: Vec::new(), about: about.transpose()?, schema: args.input().clone() })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn read(&mut self, tuple: Tuple<'_>) {
        let schema = &self.schema;
        let values = tuple.cells(schema).zip(schema.fields());
        self.fields.clear();
        self.fields.extend(values.map(|(cell, field)| Node::of_field(&cell.value(field.ty), field.ty)));
        self.this = self.about.and_then(|index| self.fields[index].clone()).unwrap_or(Node::Tuple);
    }
}
