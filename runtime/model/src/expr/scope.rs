//! What an expression can name: its operator's fields and calls, and its package's constants.

use super::compile::Compiled;
use super::{Ast, Compiler, DefinedFunction, Slot};
use crate::sun::Location;
use crate::{Problem, Schema, Span, Type, Value};
use jiff::tz::TimeZone;
use std::sync::Arc;

/// The names that an operator offers to its expressions.
pub trait Scope {
    /// The slot and type of a name such as `co2` or `prev.co2`.
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)>;

    /// Whether the expression itself gave this name, as a lambda does, so that it is no field.
    fn is_local(&self, _name: &str) -> bool {
        false
    }

    /// The names that it knows, to suggest one.
    fn names(&self) -> Vec<String>;

    /// A better message than "unknown field" for this name, if there is one.
    fn explain(&self, _path: &[String]) -> Option<Problem> {
        None
    }

    /// Takes over a call that is the operator's own, such as `avg(x)`, and gives the slot of its result.
    fn call(&mut self, _compiler: &Compiler<'_>, _name: &str, _arguments: &[Ast]) -> Option<Compiled<(Slot, Type)>> {
        None
    }

    /// Takes over `name[index].field` where `name` is the operator's own, as in `prev[2].x`.
    fn indexed(&mut self, _name: &str, _index: i64, _field: &str) -> Option<Compiled<(Slot, Type)>> {
        None
    }

    /// The names of its own calls, to suggest one.
    fn functions(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The fields of one tuple, in group 0.
impl Scope for &Schema {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let [name] = path else { return None };
        self.index_of(name).map(|index| (Slot { group: 0, index }, self.fields()[index].ty))
    }

    fn names(&self) -> Vec<String> {
        Schema::names(self).map(String::from).collect()
    }
}

/// No fields, for constants.
impl Scope for () {
    fn find(&mut self, _: &[String]) -> Option<(Slot, Type)> {
        None
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a package offers to its expressions.
pub trait Constants {
    /// The package's zone.
    fn zone(&self) -> TimeZone;
    /// The package's place on earth, if it has one.
    fn location(&self) -> Option<Location> {
        None
    }
    /// The value and type of a variable.
    fn variable(&self, path: &[String]) -> Option<(Value<'static>, Type)>;
    /// Whether a variable holds months, which no expression can use.
    fn holds_months(&self, _path: &[String]) -> bool {
        false
    }
    /// The names of the variables.
    fn names(&self) -> Vec<String>;
    /// The function that the program defines under this name, which can be `package.name`.
    fn function(&self, _name: &str) -> Option<Compiled<Arc<DefinedFunction>>> {
        None
    }
    /// The names of the program's functions.
    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }
    /// The value of `env(name)`, or of `env(name, default)`.
    fn env(&self, name: &str, default: Option<&str>) -> Compiled<Value<'static>>;
    /// The value of `secret(file)`.
    fn secret(&self, file: &str) -> Compiled<Value<'static>>;
    /// Hears of each field that an expression reads.
    fn note_field(&self, _path: &[String], _ty: Type, _span: &Span) {}
}
