//! Takes the secrets out of a description.

use super::{HIDDEN, Owner, Params, Reader, Role};
use crate::check::Texts;
use crate::{Catalogue, Network, Param, Type, VariableType};
use std::collections::BTreeSet;

/// The network as a checkpoint describes it.
pub(crate) fn conceal(network: &Network, catalogue: &Catalogue) -> Network {
    let reader = Reader { texts: Texts::of(network), catalogue };
    let mut concealed = network.clone();
    let mut taken = Vec::new();
    let mut hide = |owner, package: &str, params: &mut Params| {
        for (name, param) in params {
            if let Some(placeholder) = reader.concealed(owner, package, name, param) {
                taken.push(std::mem::replace(param, placeholder));
            }
        }
    };
    for (spec, written) in concealed.operators.iter_mut().zip(&network.operators) {
        hide(Owner::Operator(&written.kind), &written.package, &mut spec.params);
    }
    for (name, package) in &mut concealed.packages {
        package.connections.values_mut().for_each(|options| hide(Owner::Statement, name, options));
    }
    if let Some(store) = &mut concealed.store {
        hide(Owner::Statement, &store.package, &mut store.options);
    }
    conceal_variables(&mut concealed, taken, &reader);
    concealed
}

/// Conceals the variables that only the `taken` expressions use, and what `--set` gave for them. One that anything else uses
/// is data, and the restart must see whether it has changed.
fn conceal_variables(network: &mut Network, mut taken: Vec<Param>, reader: &Reader<'_>) {
    let mut suspects = BTreeSet::new();
    loop {
        taken.drain(..).for_each(|param| add_names(&param, false, &mut suspects));
        if suspects.is_empty() {
            return;
        }
        let in_use = names_in_use(network, reader);
        for (package, contents) in &mut network.packages {
            for (name, variable) in &mut contents.variables {
                // An argument of a defined operator has a name of several words.
                let word = name.rsplit('.').next().unwrap_or(name);
                let is_secret = suspects.contains(word) && !in_use.contains(word);
                if !is_secret || !is_text(variable.ty) || contents.connections.contains_key(name) {
                    continue;
                }
                network.overrides.remove(&crate::check::qualified(package, name));
                let written = std::mem::replace(&mut variable.value, HIDDEN.into());
                taken.extend(matches!(written, Param::Expr(_)).then_some(written));
            }
        }
        if taken.is_empty() {
            return;
        }
    }
}

/// Every word that could be the name of a variable.
fn names_in_use(network: &Network, reader: &Reader<'_>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for spec in &network.operators {
        for (name, param) in &spec.params {
            add_names(param, reader.role(Owner::Operator(&spec.kind), name) == Role::Other, &mut names);
        }
        spec.declared.values().flatten().for_each(|field| add_words(field, &mut names));
    }
    let of_store = network.store.iter().map(|store| &store.options);
    let of_connections = network.packages.values().flat_map(|package| package.connections.values());
    of_store.chain(of_connections).flat_map(Params::values).for_each(|param| add_names(param, false, &mut names));
    for package in network.packages.values() {
        package.variables.values().for_each(|variable| add_names(&variable.value, false, &mut names));
        package.functions.values().for_each(|function| add_words(function, &mut names));
    }
    network.annotations.iter().for_each(|annotation| add_words(&annotation.mapping, &mut names));
    names
}

/// In an expression that gives text, a word in quotes is no name.
fn add_names(param: &Param, text_is_source: bool, names: &mut BTreeSet<String>) {
    match param {
        Param::Text(source) | Param::Expr(source) if text_is_source => add_words(source, names),
        Param::Expr(source) => match crate::expr::parse(source) {
            Ok(ast) => {
                let mut parts = vec![&ast];
                while let Some(part) = parts.pop() {
                    if let crate::expr::Syntax::Name(path) = &part.syntax {
                        path.iter().for_each(|name| add_words(name, names));
                    }
                    parts.extend(part.children());
                }
            }
            Err(_) => add_words(source, names),
        },
        Param::List(items) => items.iter().for_each(|item| add_names(item, text_is_source, names)),
        _ => {}
    }
}

fn add_words(source: &str, names: &mut BTreeSet<String>) {
    names.extend(source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').map(String::from));
}

fn is_text(ty: VariableType) -> bool {
    matches!(ty, VariableType::Path | VariableType::Value(Type::String))
}
