//! How a function is declared.

use super::Callable;
use crate::expr::compile::Compiled;
use crate::expr::{Ast, Compiler, Constants, Expr, Scope};
use crate::{Problem, Type, Value};
use jiff::tz::TimeZone;

/// What a body gives. None is null.
pub(super) type Outcome = Option<Value<'static>>;

/// What an argument may be.
#[derive(Clone, Copy)]
pub(super) enum Accepts {
    Any,
    Only(Type),
    /// The types that pass the test, and their description.
    Such(fn(Type) -> bool, &'static str),
    /// A value that compares with the items of the first argument.
    Item,
}

pub(super) const NUMBER: Accepts = Accepts::Such(Type::is_number, "a number");
pub(super) const TEXT: Accepts = Accepts::Such(Type::is_text, "a string");
pub(super) const LIST: Accepts = Accepts::Such(|ty| ty.item().is_some(), "a list");
pub(super) const INT: Accepts = Accepts::Only(Type::Int);
pub(super) const TIME: Accepts = Accepts::Only(Type::Time);
pub(super) const BYTES: Accepts = Accepts::Only(Type::Bytes);

/// The type of a function's result.
#[derive(Clone, Copy)]
pub(super) enum Gives {
    Fixed(Type),
    ListOf(Type),
    /// The type of the first argument.
    First,
    /// The type of the first argument's items.
    Item,
    /// The type that holds all the arguments.
    Common,
    /// A type that follows from that of the first argument's items.
    FromItem(fn(Type) -> Type),
}

impl From<Type> for Gives {
    fn from(ty: Type) -> Self {
        Self::Fixed(ty)
    }
}

pub(super) enum Body {
    Plain(fn(&[Value]) -> Outcome),
    /// It also needs the package's zone.
    Zoned(fn(&[Value], &TimeZone) -> Outcome),
    /// It is made for each call, so that it can check constant arguments, and work on them once.
    Prepared(fn(&CallSite<'_>) -> Compiled<Callable>),
}

pub(super) enum Form {
    /// Its arguments are values of these types.
    Typed { accepts: Vec<Accepts>, gives: Gives, body: Body },
    /// It compiles its own arguments.
    Special(fn(&Compiler<'_>, &[Ast], &mut dyn Scope) -> Compiled),
}

/// One call, as a prepared body sees it.
pub(super) struct CallSite<'a> {
    pub constants: &'a dyn Constants,
    pub written: &'a [Ast],
    pub arguments: &'a [Expr],
}

impl CallSite<'_> {
    /// The argument at this position, if it is constant text.
    pub fn text(&self, position: usize) -> Option<&str> {
        self.arguments.get(position)?.as_constant()?.as_text()
    }

    /// A problem with the argument at this position.
    pub fn blame(&self, position: usize, message: impl Into<String>) -> Problem {
        Problem::new(message).at(&self.written[position].span)
    }
}

/// An expression, and its value.
pub struct Example {
    /// The expression. It stands in the zone Europe/Brussels, at `location 50.85, 4.35`.
    pub expression: &'static str,
    /// Its value as JSON.
    pub value: &'static str,
}

/// A built-in function.
pub struct Function {
    /// How it is called, as in `round(x, [decimals])`. Arguments in square brackets can be left out, and `…` stands for any more.
    pub signature: &'static str,
    /// What it gives.
    pub help: &'static str,
    /// At least one use of it.
    pub examples: Vec<Example>,
    pub(super) form: Form,
}

impl Function {
    fn with_form(signature: &'static str, form: Form) -> Self {
        Self { signature, help: "", examples: Vec::new(), form }
    }

    fn typed(signature: &'static str, accepts: &[Accepts], gives: Gives, body: Body) -> Self {
        Self::with_form(signature, Form::Typed { accepts: accepts.into(), gives, body })
    }

    pub(super) fn plain(
        signature: &'static str,
        accepts: &[Accepts],
        gives: impl Into<Gives>,
        body: fn(&[Value]) -> Outcome,
    ) -> Self {
        Self::typed(signature, accepts, gives.into(), Body::Plain(body))
    }

    pub(super) fn zoned(
        signature: &'static str,
        accepts: &[Accepts],
        gives: impl Into<Gives>,
        body: fn(&[Value], &TimeZone) -> Outcome,
    ) -> Self {
        Self::typed(signature, accepts, gives.into(), Body::Zoned(body))
    }

    pub(super) fn prepared(
        signature: &'static str,
        accepts: &[Accepts],
        gives: impl Into<Gives>,
        prepare: fn(&CallSite<'_>) -> Compiled<Callable>,
    ) -> Self {
        Self::typed(signature, accepts, gives.into(), Body::Prepared(prepare))
    }

    pub(super) fn special(
        signature: &'static str,
        compile: fn(&Compiler<'_>, &[Ast], &mut dyn Scope) -> Compiled,
    ) -> Self {
        Self::with_form(signature, Form::Special(compile))
    }

    pub(super) fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub(super) fn example(mut self, expression: &'static str, value: &'static str) -> Self {
        self.examples.push(Example { expression, value });
        self
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// Whether its signature allows so many arguments.
    pub(super) fn takes(&self, count: usize) -> bool {
        let listed = if self.signature.ends_with("()") { 0 } else { self.signature.matches(',').count() + 1 };
        let is_open = self.signature.ends_with(", …)");
        let required = listed - self.signature.matches('[').count() - usize::from(is_open);
        count >= required && (is_open || count <= listed)
    }
}
