//! The streams that a block reads and defines, which follow from its text alone.

use crate::syntax::{Head, Name, Query, Rule, Statement, parse};
use dsm_runtime::{Problem, Span};
use std::collections::HashSet;

/// What a compiler must know to link a block into a network.
pub struct Interface {
    /// The streams that it reads, each with the place of a mention. On a tie they go in this order.
    pub inputs: Vec<(String, Span)>,
    /// The streams that it defines, in the order of its outputs, each with the place of its definition.
    pub outputs: Vec<(String, Span)>,
}

/// Reads a block, as far as is needed to name its streams.
pub fn interface(text: &str) -> Result<Interface, Problem> {
    Ok(of(&parse(text)?))
}

/// The order is the same for a block and for its plain rules. Feeds go first, then what triggers rules, then feedback.
pub(crate) fn of(statements: &[Statement]) -> Interface {
    let mut outputs = Vec::new();
    let mut feeds = Vec::new();
    let mut triggers = Vec::new();
    let mut others = Vec::new();
    let mut states = Vec::new();
    let mut actions = Vec::new();
    let events = |query: &Query| -> Vec<Name> {
        query.atoms().into_iter().filter(|atom| !atom.is_state).map(|atom| atom.term.name.clone()).collect()
    };
    for statement in statements {
        match statement {
            Statement::Event(event) => others.push(event.name.clone()),
            Statement::State(state) => {
                states.push(&state.schema.name);
                feeds.extend(state.from.clone());
            }
            Statement::Plain(Rule { query, head }) if head.owner().is_some() => others.extend(events(query)),
            Statement::Plain(Rule { query, head }) => {
                triggers.extend(events(query));
                if let Head::Detect(term) = head {
                    outputs.push(term.name.clone());
                }
            }
            Statement::React(query, ..) => triggers.extend(events(query)),
            Statement::Action(action, _) => actions.push(&action.name),
            Statement::For(head, _) => actions.push(&head.name),
        }
        if let Statement::Action(_, group) | Statement::For(_, group) | Statement::React(_, group, _) = statement {
            others.extend(group.queries().into_iter().flat_map(events));
        }
    }
    outputs.retain(|name| !name.text.contains('$'));
    for (names, kinds) in
        [(&actions, ["initiated", "succeeded", "failed"]), (&states, ["created", "updated", "terminated"])]
    {
        for name in names.iter().filter(|name| !name.text.contains('$')) {
            outputs.extend(kinds.map(|kind| Name::new(format!("{}${kind}", name.text), &name.span)));
        }
    }
    let mut own: HashSet<&str> = actions.iter().chain(&states).map(|name| name.text.as_str()).collect();
    own.insert("action");
    for statement in statements {
        if let Statement::For(_, group) | Statement::React(_, group, _) = statement {
            own.extend(group.labels());
        }
    }
    let defined: HashSet<&str> = outputs.iter().map(|output| output.text.as_str()).collect();
    let is_own = |name: &Name| {
        let mut prefixes = name.text.match_indices('$').map(|(at, _)| &name.text[..at]);
        prefixes.any(|prefix| own.contains(prefix)) || defined.contains(name.text.as_str())
    };
    others.sort_by(|a, b| a.text.cmp(&b.text));
    let inputs = feeds.into_iter().chain(triggers).chain(others).filter(|name| !is_own(name)).collect();
    Interface { inputs: distinct(inputs), outputs: distinct(outputs) }
}

fn distinct(names: Vec<Name>) -> Vec<(String, Span)> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(name.text.clone())).map(|name| (name.text, name.span)).collect()
}
