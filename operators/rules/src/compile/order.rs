//! The order among rules: which can bear on which.

use super::kinds::SymbolTable;
use crate::logic::needs_first;
use crate::program::{EventOrigin, Program};
use crate::syntax::{Head, ID, Result, Rule};

/// The action whose own rule this is.
pub fn owner(rule: &Rule, names: &SymbolTable, program: &Program) -> Result<Option<usize>> {
    let Some(owner) = rule.head.owner() else { return Ok(None) };
    let var = owner.as_var().ok_or_else(|| owner.error("this must be a variable that holds an action's id"))?;
    let atoms = rule.query.atoms().into_iter().filter(|atom| atom.is_awaited()).map(|atom| &atom.term);
    let mut own = rule.head.terms().into_iter().chain(atoms).filter(|term| term.vars_in(ID).any(|id| id == var));
    let action = own.find_map(|term| match program.kinds[*names.events.get(&term.name.text)?].origin {
        EventOrigin::Action(action, _) => Some(action),
        _ => None,
    });
    let hint = format!("add its start to the query, as in `event: x$initiated{{ id{{{owner}}} }}`");
    match action.ok_or_else(|| owner.error("nothing says which action this is the id of").hint(hint))? {
        action if program.actions[action].change.is_some() => Err(owner.error("an action on a state has no rules")),
        action => Ok(Some(action)),
    }
}

/// The rules that derive events, each after those whose events it reads. Recursion is an error.
pub fn derivations(rules: &[Rule], names: &SymbolTable, program: &Program) -> Result<Vec<usize>> {
    let derived =
        |name: &str| names.events.get(name).copied().filter(|&kind| program.kinds[kind].origin == EventOrigin::Derived);
    let reads =
        |rule: usize| rules[rule].query.atoms().into_iter().filter(|atom| !atom.is_state).map(|atom| &atom.term.name);
    let mut makers = vec![Vec::new(); program.kinds.len()];
    for (index, rule) in rules.iter().enumerate() {
        if let Head::Detect(term) = &rule.head {
            derived(&term.name.text).into_iter().for_each(|kind| makers[kind].push(index));
        }
    }
    let needs = |rules: &Vec<usize>| {
        rules.iter().flat_map(|&rule| reads(rule)).filter_map(|name| derived(&name.text)).collect()
    };
    let (order, cycle) = needs_first(&makers.iter().map(needs).collect::<Vec<_>>());
    let Some(cycle) = cycle else { return Ok(order.into_iter().flat_map(|kind| makers[kind].clone()).collect()) };
    let path: Vec<String> =
        cycle.iter().chain(&cycle[..1]).map(|&kind| crate::syntax::spelled(&program.kinds[kind].name)).collect();
    let mut closing = makers[cycle[cycle.len() - 1]].iter().flat_map(|&rule| reads(rule));
    let name = closing.find(|name| derived(&name.text) == Some(cycle[0])).expect("a cycle has this edge");
    Err(name
        .error(format!("recursion: {}", path.join(" -> ")))
        .hint("to carry something forward, keep it in a `STATE`"))
}

/// Each rule's rank. An action's rules stay in their order, after those of its sub-actions and of the events that it reads.
pub fn ranks(rules: &[Rule], owners: &[Option<usize>], names: &SymbolTable, program: &Program) -> Vec<u32> {
    // The nodes are the kinds, and then the rules. An action's rules belong to its `$succeeded`.
    let kinds = program.kinds.len();
    let node = |rule: usize| owners[rule].map_or(kinds + rule, |action| program.actions[action].kinds[1]);
    let mut needs = vec![Vec::new(); kinds + rules.len()];
    for action in &program.actions {
        let [initiated, succeeded, failed] = action.kinds;
        needs[failed].push(succeeded);
        needs[succeeded].extend(action.branches.is_empty().then_some(initiated));
        action
            .change
            .iter()
            .flat_map(|&(state, _)| program.states[state].changes)
            .for_each(|kind| needs[kind].push(initiated));
    }
    for state in &program.states {
        needs[state.kind].extend(state.changes);
    }
    for (index, rule) in rules.iter().enumerate() {
        let is_tied_start = |kind: usize| {
            owners[index].is_some()
                && matches!(program.kinds[kind].origin, EventOrigin::Action(action, _) if program.actions[action].kinds[0] == kind || program.actions[action].branches.is_empty())
        };
        let reads = rule.query.atoms().into_iter().filter_map(|atom| names.kind_of(atom, program).ok());
        needs[node(index)].extend(reads.filter(|&kind| !is_tied_start(kind)));
        for term in rule.head.terms() {
            super::heads::target(&rule.head, term, names, program)
                .into_iter()
                .for_each(|kind| needs[kind].push(node(index)));
        }
    }
    let mut places = vec![0; needs.len()];
    needs_first(&needs).0.into_iter().enumerate().for_each(|(place, node)| places[node] = place);
    let (mut order, mut ranks): (Vec<usize>, _) = ((0..rules.len()).collect(), vec![0; rules.len()]);
    order.sort_by_key(|&rule| places[node(rule)]);
    order.into_iter().zip(0..).for_each(|(rule, rank)| ranks[rule] = rank);
    ranks
}
