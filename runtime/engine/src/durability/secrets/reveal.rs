//! Gives a saved description the secrets of today's. A secret goes only to the place that it is meant for today.

use super::{HIDDEN, LOGINS, Owner, PASSWORD, Params, Reader, Role, split_query};
use crate::check::{Text, Texts, qualified};
use crate::{Catalogue, Network, OperatorSpec, Param};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

/// Fills in the secrets, and gives the names of the sinks that had to be removed.
///
/// What has no match today gets a wrong login, so that a source can replay its journal and an edit can take its place. A sink
/// is removed instead, and keeps its backlog, if it would be refused for good or nothing takes its place.
pub(in crate::durability) fn reveal(saved: &mut Network, today: &Network, catalogue: &Catalogue) -> Vec<String> {
    reveal_variables(saved, today);
    let before = saved.clone();
    let restart = Restart {
        old: Reader { texts: Texts::of(&before), catalogue },
        new: Reader { texts: Texts::of(today), catalogue },
        has_same_variables: has_same_variables(&before, today),
        packages: before.packages.keys().chain(today.packages.keys()).collect(),
    };

    let mut lost_options = BTreeMap::new();
    for (package, contents) in &mut saved.packages {
        for (name, options) in &mut contents.connections {
            let address = Param::Expr(name.clone());
            let now = today.packages.get(package).and_then(|it| it.connections.get(name));
            let now = now.filter(|_| restart.is_same_place(package, &address, &address, without_query));
            let lost = restart.fill(Owner::Statement, package, options, now);
            lost_options.insert((package.clone(), name.clone()), lost);
        }
    }
    if let Some(store) = &mut saved.store {
        let now = today.store.as_ref().filter(|now| now.package == store.package).map(|now| &now.options);
        let now = now.filter(|now| restart.has_same_places(Owner::Statement, &store.package, &store.options, now));
        restart.fill(Owner::Statement, &store.package, &mut store.options, now);
    }

    let is_removed = |old: &mut OperatorSpec| {
        // The name of an unnamed operator changes with its secrets.
        let is_added = |new: &&OperatorSpec| before.operator(&new.name).is_none();
        let is_kin = |new: &&OperatorSpec| new.kind == old.kind && new.package == old.package;
        let namesake = today.operator(&old.name).filter(is_kin);
        let added = today.operators.iter().filter(|new| new.inputs == old.inputs).filter(is_kin).filter(is_added);
        let added: Vec<&OperatorSpec> = added.collect();
        let owner = Owner::Operator(&old.kind);
        let fits = |new: &&OperatorSpec| {
            restart.has_same_places(owner, &old.package, &old.params, &new.params) && restart.implies_same_place(old)
        };
        let fitting: Vec<&OperatorSpec> = added.iter().copied().filter(fits).collect();
        let only_fitting = if let [only] = fitting[..] { Some(only) } else { None };
        let now = namesake.filter(fits).or(only_fitting).map(|new| &new.params);

        let inherited = restart.old.connection(old).and_then(|connection| lost_options.get(&connection));
        let mut lost: Vec<String> = inherited.into_iter().flatten().cloned().collect();
        lost.retain(|name| !old.params.contains_key(name) && restart.old.role(owner, name) != Role::Other);
        lost.extend(restart.fill(owner, &old.package, &mut old.params, now));
        let has_successor = namesake.is_some() || !added.is_empty();
        let is_read = before.operators.iter().flat_map(|spec| &spec.inputs).any(|input| input.from == old.name);
        let is_sink = !old.inputs.is_empty() && !is_read;
        is_sink && lost.iter().any(|name| name != PASSWORD || !has_successor)
    };
    saved.operators.extract_if(.., is_removed).map(|spec| spec.name).collect()
}

/// Nothing in the saved description uses a concealed variable, until a parameter of today's does.
fn reveal_variables(saved: &mut Network, today: &Network) {
    let concealed = Param::from(HIDDEN);
    let texts = Texts::of(today);
    let mut revealed = Vec::new();
    for (package, contents) in &mut saved.packages {
        for (name, variable) in contents.variables.iter_mut().filter(|(_, variable)| variable.value == concealed) {
            let Some(now) = today.packages.get(package).and_then(|it| it.variables.get(name)) else { continue };
            *variable = now.clone();
            let qualified = qualified(package, name);
            saved.overrides.extend(today.overrides.get(&qualified).map(|text| (qualified, text.clone())));
            revealed.push((package.clone(), name.clone()));
        }
    }
    // Today's definition may use a name that the saved description lacks.
    let before = saved.clone();
    let saved_texts = Texts::of(&before);
    for (package, name) in revealed {
        let variable = Param::Expr(name.clone());
        let is_sound = saved_texts.value(&package, &before.packages[&package].variables[&name].value) != Text::Other;
        if !is_sound && let Some(broken) = saved.packages.get_mut(&package).and_then(|it| it.variables.get_mut(&name)) {
            broken.value = match texts.value(&package, &variable) {
                Text::Known(text) => Param::Text(text),
                _ => concealed.clone(),
            };
        }
    }
}

fn has_same_variables(saved: &Network, today: &Network) -> bool {
    let variables = |network: &Network| -> Vec<_> {
        network.packages.iter().map(|(name, it)| (name.clone(), it.variables.clone(), it.functions.clone())).collect()
    };
    variables(saved) == variables(today) && saved.overrides == today.overrides
}

fn uses_variables(param: &Param) -> bool {
    Texts::of(&Network::default()).value("", param) == Text::Other
}

fn without_query(text: &str) -> &str {
    split_query(text).map_or(text, |(place, _)| place)
}

fn without_path(text: &str) -> &str {
    let host = text.find("://").map(|at| at + "://".len());
    host.and_then(|start| Some(&text[..start + text[start..].find('/')?])).unwrap_or(text)
}

struct Restart<'a> {
    old: Reader<'a>,
    new: Reader<'a>,
    has_same_variables: bool,
    /// The names of the packages of both.
    packages: Vec<&'a String>,
}

impl Restart<'_> {
    /// Whether two parameters give texts with the same `place`.
    fn is_same_place(&self, package: &str, old: &Param, new: &Param, place: fn(&str) -> &str) -> bool {
        match (self.old.texts.value(package, old), self.new.texts.value(package, new)) {
            (Text::Known(old), Text::Known(new)) => place(&old) == place(&new),
            (Text::Unread, Text::Unread) => old == new && (self.has_same_variables || !uses_variables(old)),
            (Text::Other, Text::Other) => old == new,
            _ => false,
        }
    }

    /// Whether the two go to the same places, and their secrets hold the same fields.
    fn has_same_places(&self, owner: Owner<'_>, package: &str, old: &Params, new: &Params) -> bool {
        let is_positional = |name: &str| match owner {
            Owner::Operator(kind) => {
                self.old.catalogue.get(kind).and_then(|it| it.parameter(name)).is_some_and(|it| it.positional)
            }
            Owner::Statement => false,
        };
        let may_be_url =
            |reader: &Reader<'_>, param: Option<&Param>| match param.map(|it| reader.texts.value(package, it)) {
                Some(Text::Known(text)) => text.contains("://"),
                text => text == Some(Text::Unread),
            };
        // A password is for a whole host, where a token or a key can be for one path.
        let has_only_password =
            old.iter().all(|(name, param)| name == PASSWORD || !self.is_concealed(owner, package, name, param));
        let place = if has_only_password { without_path } else { without_query };
        old.keys().chain(new.keys()).all(|name| {
            let old = old.get(name);
            let new = new.get(name);
            let is_place = match self.old.role(owner, name) {
                Role::Text => is_positional(name) || may_be_url(&self.old, old) || may_be_url(&self.new, new),
                Role::Other => is_positional(name) && matches!(old, Some(Param::Int(_))),
                Role::Secret => false,
            };
            let (Some(old), Some(new)) = (old, new) else { return !is_place };
            let fields = self.new.concealed(owner, package, name, new);
            let has_same_fields = !self.is_concealed(owner, package, name, old) || fields.is_none_or(|it| it == *old);
            has_same_fields && (!is_place || self.is_same_place(package, old, new, place))
        })
    }

    /// Whether the connection that stands for a missing location has the same address as before, in each package that has it.
    fn implies_same_place(&self, old: &OperatorSpec) -> bool {
        let usual = self.old.catalogue.get(&old.kind).and_then(|kind| kind.usual_connection);
        let Some(name) = usual.filter(|_| !old.params.contains_key("location")) else { return true };
        let address = Param::Expr(name.into());
        self.packages.iter().all(|package| self.is_same_place(package, &address, &address, without_query))
    }

    /// A checkpoint of 0.1.0 has the secrets themselves.
    fn is_concealed(&self, owner: Owner<'_>, package: &str, name: &str, param: &Param) -> bool {
        self.old.concealed(owner, package, name, param).as_ref() == Some(param)
    }

    /// Takes the concealed parameters from `today`, and gives the names of those that it does not have.
    fn fill(&self, owner: Owner<'_>, package: &str, params: &mut Params, today: Option<&Params>) -> Vec<String> {
        let mut lost = Vec::new();
        params.retain(|name, param| {
            if !self.is_concealed(owner, package, name, param) {
                return true;
            }
            let filled = today.and_then(|it| it.get(name)).and_then(|now| self.transplant(package, now));
            lost.extend(filled.is_none().then(|| name.clone()));
            filled.or_else(|| stand_in(name, param)).map(|filled| *param = filled).is_some()
        });
        lost
    }

    /// One of today's parameters, in a form that gives the same in the saved description.
    fn transplant(&self, package: &str, param: &Param) -> Option<Param> {
        match self.new.texts.value(package, param) {
            text if text == self.old.texts.value(package, param) => Some(param.clone()),
            Text::Known(text) => Some(Param::Text(text)),
            _ => None,
        }
    }
}

/// A URL loses its query, and headers are left out. A login is one that nobody can guess, since a server may demand it.
fn stand_in(name: &str, concealed: &Param) -> Option<Param> {
    match concealed {
        _ if LOGINS.contains(&name) => Some(Param::Text(format!("{:016x}", RandomState::new().hash_one(name)))),
        Param::Text(text) => split_query(text).map(|(place, _)| place.into()),
        _ => None,
    }
}
