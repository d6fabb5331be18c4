//! Keeps the literal queries, headers and tokens of sinks out of a checkpoint's description. A restart takes them from today's.

use crate::{Catalogue, Network, OperatorSpec, Param};

const HIDDEN: &str = "•••";

/// What stands for a secret. It keeps each `{field}`, since a message that waits holds the values of those.
fn placeholder(secret: &str) -> String {
    let unescaped = secret.replace("{{", "");
    let fields = unescaped.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
    fields.fold(HIDDEN.into(), |text, (field, _)| format!("{text}{{{field}}}"))
}

/// The parameters that hold a secret, as a checkpoint has them.
fn concealed_params(spec: &OperatorSpec, catalogue: &Catalogue) -> Vec<(String, Param)> {
    let conceal = |(name, param): (&String, &Param)| {
        let Param::Text(text) = param else { return None };
        let concealed = if catalogue.get(&spec.kind)?.parameter(name)?.secret {
            placeholder(text)
        } else {
            let is_url = text.starts_with("http://") || text.starts_with("https://");
            let (place, query) = text.split_once('?').filter(|_| is_url)?;
            format!("{place}?{}", placeholder(query))
        };
        Some((name.clone(), Param::Text(concealed)))
    };
    spec.params.iter().filter_map(conceal).collect()
}

pub(super) fn conceal(sink: &mut OperatorSpec, catalogue: &Catalogue) {
    let concealed = concealed_params(sink, catalogue);
    sink.params.extend(concealed);
}

/// Gives each sink of the saved network the secrets of today's sink for the same place. One that has none cannot send, so it is
/// removed, and its backlog stays. Gives the names of those.
pub(super) fn reveal(saved: &mut Network, today: &Network, catalogue: &Catalogue) -> Vec<String> {
    let has_same_variables = (&saved.packages, &saved.overrides) == (&today.packages, &today.overrides);
    let names: Vec<String> = saved.operators.iter().map(|spec| spec.name.clone()).collect();
    let is_lost = |old: &mut OperatorSpec| {
        let hidden = concealed_params(old, catalogue);
        // A checkpoint of 0.1.0 has the secrets themselves.
        if hidden.is_empty() || hidden.iter().any(|(name, param)| old.params[name] != *param) {
            return false;
        }
        // A secret must not go to another host than the one that it is meant for.
        let is_same_place = |new: &&OperatorSpec| {
            let mut new = (*new).clone();
            conceal(&mut new, catalogue);
            let parameters = catalogue.get(&old.kind).into_iter().flat_map(|kind| &kind.parameters);
            let mut telling = parameters.filter(|parameter| parameter.positional || parameter.secret);
            (&new.kind, &new.package) == (&old.kind, &old.package)
                && telling.all(|parameter| match old.params.get(&parameter.name) {
                    Some(Param::Expr(_)) if !has_same_variables => false,
                    param => param == new.params.get(&parameter.name),
                })
        };
        // The name of an unnamed sink changes with its secrets.
        let added = today.operators.iter().filter(|new| !names.contains(&new.name));
        let added: Vec<_> = added.filter(|new| new.inputs == old.inputs).filter(is_same_place).collect();
        let only_added = if let [only] = added[..] { Some(only) } else { None };
        let Some(new) = today.operator(&old.name).filter(is_same_place).or(only_added) else { return true };
        old.params
            .extend(hidden.into_iter().filter_map(|(name, _)| Some((name.clone(), new.params.get(&name)?.clone()))));
        false
    };
    saved.operators.extract_if(.., is_lost).map(|spec| spec.name).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_placeholder_keeps_only_the_fields() {
        for (secret, kept) in [("key=k&room={room}&n={n}", "•••{room}{n}"), (r#"A: {{"key":"k"}}"#, "•••")]
        {
            assert_eq!(super::placeholder(secret), kept);
            assert_eq!(super::placeholder(kept), kept);
        }
    }
}
