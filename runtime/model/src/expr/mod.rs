//! Expressions: parsed once, type-checked against a [`Scope`], and evaluated with three-valued logic.

mod arithmetic;
mod ast;
mod compile;
mod eval;
mod functions;
mod parse;
#[cfg(test)]
mod tests;

pub use ast::{Ast, BinaryOp, Calendar, Declared, Length, Selector, Syntax};
pub use compile::{Compiler, Constants, Scope};
pub use eval::{Env, Expr, Slot};
pub use functions::function_names;
pub use parse::{MAX_NESTING, parse, parse_at, parse_declaration, parse_definition, quote_name};
