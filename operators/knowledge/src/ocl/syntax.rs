//! Invariants as they are evaluated, and what is known of an expression's type before then.

use crate::logic::{Arithmetic, Node};
use dsm_runtime::{Problem, Span, Type};
use std::cmp::Ordering;

/// How deep an expression can be. Each operator of a chain is one level.
pub const MAX_DEPTH: usize = 100;

pub struct Invariant {
    pub name: String,
    /// The class of which `self` must be for the invariant to apply.
    pub context: Option<Node>,
    pub condition: Expr,
}

pub enum Expr {
    Null,
    Invalid,
    Constant(Node),
    /// The individual that the tuple is about.
    This,
    Field(usize),
    /// Counted from the outermost.
    Variable(usize),
    Collection(Vec<Expr>),
    Navigate(Box<Expr>, Node),
    Instances(Node),
    IsKindOf(Box<Expr>, TypeName),
    Logic(Logic, Box<[Expr; 2]>),
    If(Box<[Expr; 3]>),
    /// A value, and the expression that has it as its innermost variable.
    Let(Box<[Expr; 2]>),
    /// A collection, and the expression that has each member as its innermost variable.
    Iterate(Iteration, Box<[Expr; 2]>),
    Call(Operation, Vec<Expr>),
}

#[derive(Clone, Debug)]
pub enum TypeName {
    Any,
    Boolean,
    Integer,
    Real,
    String,
    Class(Node),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
    Implies,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Iteration {
    Exists,
    ForAll,
    Select,
    Reject,
    Collect,
    One,
    IsUnique,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Equal(bool),
    IsUndefined,
    IsInvalid,
    /// Of single values, and invalid unless all are defined.
    Single(Single),
    /// Of a collection, and perhaps one more argument.
    Many(Many),
}

#[derive(Clone, Copy)]
pub enum Single {
    Not,
    Order(fn(Ordering) -> bool),
    Arithmetic(Arithmetic),
    Unary(fn(&Node) -> Option<Node>),
    /// The argument that stands so to the other.
    Extreme(Ordering),
    Concat,
    Substring,
}

#[derive(Clone, Copy)]
pub enum Many {
    Size,
    Empty(bool),
    Includes(bool),
    IncludesAll,
    ExcludesAll,
    Count,
    Sum,
    Extreme(Ordering),
    AsSet,
}

/// The type of an expression. What comes from the store is `Any`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    Any,
    Boolean,
    Number,
    String,
    Time,
    Individual,
    Collection,
}

impl Ty {
    pub fn of_field(ty: Type) -> Self {
        match ty {
            Type::Bool => Self::Boolean,
            Type::Int | Type::Float | Type::Duration => Self::Number,
            Type::String | Type::Bytes | Type::List(_) | Type::Record(_) => Self::String,
            Type::Time => Self::Time,
            Type::Iri => Self::Individual,
        }
    }

    pub fn of_node(node: &Node) -> Self {
        match node {
            Node::Bool(_) => Self::Boolean,
            Node::Int(_) | Node::Real(_) => Self::Number,
            Node::Time(_) => Self::Time,
            Node::Text(_) | Node::Other(_) => Self::String,
            Node::Tuple | Node::Iri(_) | Node::Blank(_) => Self::Individual,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Any => "a value",
            Self::Boolean => "a Boolean",
            Self::Number => "a number",
            Self::String => "a String",
            Self::Time => "a time",
            Self::Individual => "an individual",
            Self::Collection => "a collection",
        }
    }
}

/// An expression while it is being parsed.
pub struct Typed {
    pub expr: Expr,
    pub ty: Ty,
    pub span: Span,
    pub depth: usize,
}

impl Typed {
    pub fn leaf(expr: Expr, ty: Ty, span: Span) -> Self {
        Self { expr, ty, span, depth: 1 }
    }

    /// An expression of these parts.
    pub fn of<const N: usize>(
        parts: [Self; N],
        ty: Ty,
        span: Span,
        make: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Self, Problem> {
        let depth = deeper(&parts, &span)?;
        Ok(Self { expr: make(parts.map(|part| part.expr)), ty, span, depth })
    }

    pub fn list(parts: Vec<Self>, ty: Ty, span: Span, make: impl FnOnce(Vec<Expr>) -> Expr) -> Result<Self, Problem> {
        let depth = deeper(&parts, &span)?;
        Ok(Self { expr: make(parts.into_iter().map(|part| part.expr).collect()), ty, span, depth })
    }

    /// Refuses an expression that cannot be of this type.
    pub fn must_be(&self, wanted: Ty) -> Result<(), Problem> {
        if self.ty == wanted || self.ty == Ty::Any || wanted == Ty::Any {
            return Ok(());
        }
        Err(Problem::new(format!("expected {}, but this is {}", wanted.describe(), self.ty.describe())).at(&self.span))
    }
}

fn deeper(parts: &[Typed], span: &Span) -> Result<usize, Problem> {
    let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
    if depth > MAX_DEPTH { Err(too_deep().at(span)) } else { Ok(depth) }
}

pub fn too_deep() -> Problem {
    Problem::new(format!("an expression can be at most {MAX_DEPTH} levels deep"))
        .hint("split it into several invariants")
}

/// The error for a construct of OCL that is left out.
pub fn unsupported(construct: &str) -> Problem {
    Problem::new(format!("{construct} is not in the supported subset of OCL"))
}
