//! Writes the user's location and options back, with a call of `env()` in place of each secret.

use crate::quoted;
use dsm_connectors::infer::is_secret_option;
use dsm_runtime::expr::{self, Ast, Syntax};
use std::collections::BTreeSet;

/// A parameter of a URL's query is taken for a secret if its name holds one of these.
const SECRET_WORDS: [&str; 9] = ["key", "token", "secret", "pass", "pwd", "auth", "sig", "appid", "session"];

/// The environment variables that stand for secrets so far.
#[derive(Default)]
pub(crate) struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Each option's name, and the option as mDSL writes it.
    pub fn options(&mut self, with: &str) -> Vec<(String, String)> {
        let text = format!("options({with})");
        // The compiler has refused options that do not parse.
        let Ok(call) = expr::parse(&text) else { return Vec::new() };
        let option = |argument: &Ast| {
            let Syntax::Named(name, value) = &argument.syntax else { return None };
            let is_literal_secret = (name == "password" || is_secret_option(name)) && !reads_secret(value);
            let option = if is_literal_secret {
                format!("{name}: {}", self.variable(name))
            } else {
                text[argument.span.clone()].into()
            };
            Some((name.clone(), option))
        };
        call.children().into_iter().filter_map(option).collect()
    }

    /// The location, as an expression.
    pub fn location(&mut self, location: &str) -> String {
        let Some((place, query)) = location.split_once('?').filter(|(place, _)| place.contains("://")) else {
            return quoted(location);
        };
        let mut parts = Vec::new();
        let mut literal = format!("{place}?");
        for (index, pair) in query.split('&').enumerate() {
            literal += if index == 0 { "" } else { "&" };
            match pair.split_once('=').filter(|(name, _)| is_secret_parameter(name)) {
                Some((name, _)) => {
                    parts.push(quoted(&format!("{literal}{name}=")));
                    parts.push(self.variable(name));
                    literal.clear();
                }
                None => literal += pair,
            }
        }
        parts.extend((!literal.is_empty()).then(|| quoted(&literal)));
        parts.join(" + ")
    }

    /// What the user must do before the network runs.
    pub fn note(&self) -> Option<String> {
        let names = self.0.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        (!names.is_empty()).then(|| format!("Secrets are left out. Set them in the environment: {names}."))
    }

    fn variable(&mut self, name: &str) -> String {
        let name = format!("DSM_{}", name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let call = format!("env({})", quoted(&name));
        self.0.insert(name);
        call
    }
}

pub(crate) fn is_secret_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

fn reads_secret(value: &Ast) -> bool {
    matches!(&value.syntax, Syntax::Call(name, _) if name == "env" || name == "secret")
        || value.children().into_iter().any(reads_secret)
}
