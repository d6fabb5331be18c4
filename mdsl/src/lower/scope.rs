//! What names mean at one place: in a file, or in one call of a defined operator.

use super::{Key, qualified};
use crate::load::Unit;
use crate::origins::Origin;
use crate::source::Site;
use crate::syntax::{Reference, Word};
use dsm_runtime::Problem;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Scope<'a> {
    /// The file in which the text stands.
    pub unit: &'a Unit,
    /// The package whose operators it makes. In a definition that is the caller's.
    pub package: &'a str,
    pub instance: Option<Rc<Instance>>,
}

/// One call of a defined operator.
#[derive(Clone)]
pub(super) struct Instance {
    /// What stands before the names of its streams, variables and operators.
    pub name: String,
    /// Its inputs, and the streams that it defines.
    pub streams: BTreeSet<String>,
    /// Its other parameters, and its variables.
    pub bindings: BTreeMap<String, Binding>,
    /// The definitions that are being expanded, with this one last.
    pub chain: Vec<Key>,
    pub calls: Vec<Site>,
}

/// The text that takes the place of a name.
#[derive(Clone)]
pub(super) struct Binding {
    pub text: String,
    /// Whether it needs brackets to stay in one piece.
    pub is_compound: bool,
    /// Where it is written, if it is an `expression`.
    pub origin: Option<Arc<Origin>>,
}

impl<'a> Scope<'a> {
    pub fn of(unit: &'a Unit) -> Self {
        Self { unit, package: &unit.package, instance: None }
    }

    pub fn calls(&self) -> &[Site] {
        self.instance.as_ref().map_or(&[], |instance| &instance.calls)
    }

    pub fn origin(&self, site: Site) -> Origin {
        Origin::whole(site, self.calls())
    }

    pub fn binding(&self, name: &str) -> Option<&Binding> {
        self.instance.as_ref()?.bindings.get(name)
    }

    /// A name that is defined here, as its package has it.
    pub fn full_name(&self, name: &str) -> String {
        qualified(self.instance.as_ref().map_or("", |instance| &instance.name), name)
    }

    pub fn key(&self, name: &Word) -> Key {
        (self.package.into(), self.full_name(&name.text))
    }

    /// What a reference means among the types, functions or operators.
    pub fn resolve(&self, reference: &Reference) -> Result<Key, Problem> {
        let Unit { package, visible, .. } = self.unit;
        let Some(written) = &reference.package else { return Ok((package.clone(), reference.name.clone())) };
        let unknown = || {
            let problem = Problem::unknown("package", written, visible.keys().collect::<BTreeSet<_>>());
            if visible.len() > 1 { problem } else { problem.hint("`import` its file first") }
        };
        Ok((visible.get(written).ok_or_else(unknown)?.clone(), reference.name.clone()))
    }

    pub fn resolve_stream(&self, reference: &Reference) -> Result<Key, Problem> {
        let name = &reference.name;
        match self.instance.as_ref().filter(|_| reference.package.is_none()) {
            Some(instance) if instance.streams.contains(name) => Ok((self.package.into(), self.full_name(name))),
            Some(instance) if instance.bindings.contains_key(name) => {
                Err(Problem::new(format!("`{name}` is a value, not a stream")).hint("an input has a stream type"))
            }
            _ => self.resolve(reference),
        }
    }

    /// An error for a name that is not among `keys` and `others`, which suggests one of those that the file can see.
    pub fn unknown<'k>(
        &self,
        what: &str,
        (package, name): &Key,
        keys: impl Iterator<Item = &'k Key>,
        others: &[&str],
    ) -> Problem {
        let written =
            |package: &str, name: &str| qualified(if package == self.unit.package { "" } else { package }, name);
        let is_visible =
            |key: &&Key| self.unit.visible.values().any(|visible| *visible == key.0) && !key.1.contains('.');
        let visible: Vec<&Key> = keys.filter(is_visible).collect();
        let known = visible.iter().map(|(package, name)| written(package, name));
        let problem =
            Problem::unknown(what, &written(package, name), known.chain(others.iter().map(|&other| other.into())));
        match visible.iter().find(|(_, known)| known == name) {
            Some((package, name)) => problem.hint(format!("did you mean `{}`?", written(package, name))),
            None => problem,
        }
    }
}
