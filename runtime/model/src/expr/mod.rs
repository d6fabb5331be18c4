//! Expressions: parsed once, type-checked against a [`Scope`], and evaluated with three-valued logic.

mod arithmetic;
mod ast;
mod build;
mod compile;
mod defined;
mod eval;
mod functions;
mod lambda;
mod nested;
mod parse;
mod scope;
mod select;
#[cfg(test)]
mod tests;

pub use ast::{Ast, BinaryOp, Calendar, Declared, FunctionSyntax, Length, ParameterSyntax, Selector, Syntax};
pub use build::TreeReader;
pub use compile::Compiler;
pub use defined::{BUILT_IN, DefinedFunction};
pub use eval::{Env, Expr, Slot, Threshold};
pub use functions::{Example, Family, Function, families, function_names};
pub use parse::{
    MAX_NESTING, parse, parse_at, parse_declaration, parse_definition, parse_function, parse_leading, parse_type,
    quote_name,
};
pub use scope::{Constants, Scope};
