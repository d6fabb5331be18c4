//! Keeps passwords, tokens, headers and the queries of URLs out of a checkpoint's description. A restart takes them from today's.
//!
//! A value that comes from `env()` or `secret()` is not in the description, and so stays as it is written.

mod conceal;
mod reveal;
#[cfg(test)]
mod tests;

pub(crate) use conceal::conceal;
pub(super) use reveal::reveal;

use crate::check::{Text, Texts};
use crate::{Catalogue, Kind, OperatorSpec, Param, Parameter, connection_options};
use std::collections::BTreeMap;

const HIDDEN: &str = "•••";
const PASSWORD: &str = "password";
/// These are secrets whoever declares them.
const LOGINS: [&str; 2] = [PASSWORD, "token"];
/// The URLs in which `?` begins a query. In a topic it is a letter like any other.
const SCHEMES_WITH_A_QUERY: [&str; 6] = ["http://", "https://", "ws://", "wss://", "postgres://", "postgresql://"];

type Params = BTreeMap<String, Param>;

/// What stands for a secret. It keeps each `{field}`, since a message that waits holds the values of those.
fn placeholder(secret: &str) -> String {
    let unescaped = secret.replace("{{", "");
    let fields = unescaped.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
    fields.fold(HIDDEN.into(), |text, (field, _)| format!("{text}{{{field}}}"))
}

/// The place and the query of a URL that has one.
fn split_query(text: &str) -> Option<(&str, &str)> {
    let starts_with = |scheme: &&str| text.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    text.split_once('?').filter(|_| SCHEMES_WITH_A_QUERY.iter().any(starts_with))
}

/// What has parameters.
#[derive(Clone, Copy)]
enum Owner<'a> {
    Operator(&'a str),
    /// A connection, or the store.
    Statement,
}

/// What a parameter may hold.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Secret,
    /// Any other text, which may be a URL.
    Text,
    Other,
}

/// Reads the parameters of one description.
struct Reader<'a> {
    texts: Texts<'a>,
    catalogue: &'a Catalogue,
}

impl Reader<'_> {
    fn role(&self, owner: Owner<'_>, name: &str) -> Role {
        let of_parameter = |parameter: &Parameter| match parameter.kind {
            Kind::Text if parameter.secret || LOGINS.contains(&name) => Role::Secret,
            Kind::Text | Kind::Path => Role::Text,
            _ => Role::Other,
        };
        match owner {
            Owner::Operator(kind) => {
                self.catalogue.get(kind).and_then(|it| it.parameter(name)).map_or(Role::Other, of_parameter)
            }
            Owner::Statement => {
                let is_declared = connection_options(self.catalogue).any(|it| it.name == name && it.secret);
                if is_declared || LOGINS.contains(&name) { Role::Secret } else { Role::Text }
            }
        }
    }

    /// A parameter as a checkpoint has it, if it holds a secret.
    fn concealed(&self, owner: Owner<'_>, package: &str, name: &str, param: &Param) -> Option<Param> {
        let role = Some(self.role(owner, name)).filter(|role| *role != Role::Other)?;
        let Text::Known(text) = self.texts.value(package, param) else { return None };
        Some(Param::Text(match role {
            // No message fills in a password, so its braces are part of the secret.
            Role::Secret if name == PASSWORD => HIDDEN.into(),
            Role::Secret => placeholder(&text),
            _ => split_query(&text).map(|(place, query)| format!("{place}?{}", placeholder(query)))?,
        }))
    }

    /// The package and the name of the connection whose options an operator takes.
    fn connection(&self, spec: &OperatorSpec) -> Option<(String, String)> {
        match spec.params.get("location") {
            Some(location) => self.texts.connection(&spec.package, location),
            None => self.texts.usual_connection(&spec.package, self.catalogue.get(&spec.kind)?.usual_connection?),
        }
    }
}
