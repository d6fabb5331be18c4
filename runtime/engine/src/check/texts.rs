//! The values of a description's text parameters, without a check of the whole.

use super::constants::{Variables, tree_of};
use crate::{Network, Param, Type, Value, VariableType};

const STRING: VariableType = VariableType::Value(Type::String);

/// What a parameter gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Text {
    Known(String),
    /// It comes from `env()` or `secret()`, at least in part.
    Unread,
    /// It is not text, or has an error.
    Other,
}

pub(crate) struct Texts<'a>(Variables<'a>);

impl<'a> Texts<'a> {
    pub fn of(network: &'a Network) -> Self {
        Self(Variables::resolve(network, super::Environment::Unread, &mut Vec::new()))
    }

    pub fn value(&self, package: &str, param: &Param) -> Text {
        let constants = self.0.of_package(package);
        let value = tree_of(param, STRING).and_then(|ast| {
            constants.work_out_names_in(&ast);
            constants.value_of(&ast, STRING)
        });
        match value {
            Ok(_) if constants.unknown.get() => Text::Unread,
            Ok(Value::Text(text)) => Text::Known(text.to_string()),
            _ => Text::Other,
        }
    }

    /// The package and the name of the connection that a call takes as its usual one.
    pub fn usual_connection(&self, package: &str, name: &str) -> Option<(String, String)> {
        self.connection(super::connections::package_with(self.0.network, package, name)?, &Param::Expr(name.into()))
    }

    /// The package and the name of the connection with which a location starts.
    pub fn connection(&self, package: &str, location: &Param) -> Option<(String, String)> {
        self.0.of_package(package).connection_in(&tree_of(location, STRING).ok()?)
    }
}
