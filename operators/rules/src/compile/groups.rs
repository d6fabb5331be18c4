//! `group by`: which matches belong together, what is worked out over them, and when no more can come.

use super::AnalysedAlternative;
use super::typed::{TypedAlternative, VARIABLES};
use crate::logic::{Alternative, UNBOUNDED, begin, end, whole_ms};
use crate::program::{Aggregate, FOREVER, Groups};
use crate::syntax::{Expr, Form, Grouping, Name, Result, Rule};
use dsm_operators::GroupFunction;
use dsm_runtime::Type;
use std::collections::BTreeSet;

/// Whether a match has the label or the variable that this part of an expression names.
fn has(alternative: &Alternative, part: &Expr) -> bool {
    match &part.form {
        Form::Var(var) => alternative.binds(var),
        Form::Name(label) => alternative.labelled(label).is_some_and(|atom| !alternative.atoms[atom].negated),
        _ => false,
    }
}

/// The function of an aggregate in one of a query's alternatives. None if its matches lack a value that others have.
fn function(
    call: &Expr,
    grouping: &Grouping,
    typed: &TypedAlternative<'_>,
    alternatives: &[Alternative],
) -> Result<Option<GroupFunction>> {
    let is_elsewhere = |part: &&Expr| !has(&typed.branch, part) && alternatives.iter().any(|other| has(other, part));
    if call.parts().iter().any(is_elsewhere) {
        return Ok(None);
    }
    let Form::Call(name) = &call.form else {
        let hint = "write one function here, as in `var N = count()`, and calculate with its variable afterwards";
        return Err(call.error("expected a window function").hint(hint));
    };
    let function = match call.args.as_slice() {
        [label] if name == "count" && label.as_name().is_some() && has(&typed.branch, label) => {
            let label = label.as_name().unwrap_or_default();
            // An event can only be in several matches of a group if they differ in something else.
            let is_alone = |alternative: &Alternative| {
                let mut free = alternative.atoms.iter().filter(|atom| !atom.negated && !grouping.has_event(atom));
                alternative.labelled(label).is_none() || free.all(|atom| atom.is_labelled(label))
            };
            typed.count(label, alternatives.iter().all(is_alone), &call.span)
        }
        arguments => typed.function(name, arguments),
    };
    function.map(Some).map_err(|problem| problem.at(&call.span))
}

/// The type of each aggregate, as far as it is known yet.
pub fn types(grouping: &Grouping, all: &[TypedAlternative<'_>], alternatives: &[Alternative]) -> Vec<Option<Type>> {
    let ty = |call: &Expr| all.iter().find_map(|typed| function(call, grouping, typed, alternatives).ok()?);
    grouping.aggregates.iter().map(|(_, call)| ty(call).map(|function| function.ty())).collect()
}

/// Refuses what has no single value for a group, or is used before it has one.
pub fn check_names(rule: &Rule, grouping: &Grouping, alternative: &Alternative) -> Result<()> {
    if let Some(owner) = rule.head.owner() {
        return Err(owner.error("an action's own rule cannot group").hint("derive the group's event with `DETECT`"));
    }
    for label in &grouping.events {
        if !alternative.labelled(&label.text).is_some_and(|atom| alternative.atoms[atom].is_awaited()) {
            let problem = label.error(format!("`{label}` is not an event that every match has"));
            return Err(problem.hint("group by the label of an event, in every alternative and outside any `not`"));
        }
    }
    let is_result = |var: &str| grouping.aggregates.iter().any(|(name, _)| name.text == var);
    let patterns = alternative.atoms.iter().flat_map(|atom| &atom.term.fields).map(|(_, value)| value);
    let early = patterns.chain(&alternative.conditions).chain(grouping.aggregates.iter().map(|(_, call)| call));
    if let Some(part) = early.flat_map(Expr::parts).find(|part| part.as_var().is_some_and(is_result)) {
        let hint = "test it in a `where` after `aggregate`, or give one of the two another name";
        return Err(part.error(format!("`{part}` is worked out over a group, so no match has it")).hint(hint));
    }
    let is_fixed = |part: &Expr| {
        let mut fixed = alternative.atoms.iter().filter(|atom| grouping.has_event(atom));
        match &part.form {
            Form::Var(var) if grouping.vars.iter().any(|key| key.text == *var) => true,
            Form::Var(var) => fixed.any(|atom| atom.term.vars().any(|own| own == var)),
            _ => fixed.any(|atom| part.as_name().is_some_and(|label| atom.is_labelled(label))),
        }
    };
    let results = rule.head.terms().into_iter().flat_map(|term| &term.fields).map(|(_, value)| value);
    let mut parts = results.chain(&grouping.conditions).flat_map(Expr::parts);
    match parts.find(|part| has(alternative, part) && !is_fixed(part)) {
        Some(part) => Err(part
            .error(format!("`{part}` differs between the matches of a group"))
            .hint("add it to `group by`, or take a function of it in `aggregate`")),
        None => Ok(()),
    }
}

/// The most by which a match can be complete after the end of one of its events, as a gap.
fn latest_match(one: &AnalysedAlternative<'_>, event: usize) -> i64 {
    let after = |point: usize| one.timeline.bounds.gap(end(event), point);
    let moment = |&atom: &usize| if one.typed.branch.atoms[atom].is_state { begin(atom) } else { end(atom) };
    let waits = one.lifetimes.waits.iter().filter_map(|wait| {
        wait.iter().map(|&(point, gap)| if after(point) < UNBOUNDED { after(point) + gap } else { UNBOUNDED }).min()
    });
    one.lifetimes.triggers.iter().map(moment).map(after).chain(waits).fold(0, i64::max)
}

/// Gives each alternative of a rule its [`Groups`]. Gives the most that a group can last, as a gap.
pub fn compile(grouping: &Grouping, all: &mut [AnalysedAlternative<'_>], alternatives: &[Alternative]) -> Result<i64> {
    let latest = |place: usize| all.iter().map(|one| latest_match(one, one.typed.grouped[place])).fold(0, i64::max);
    let limits: Vec<(usize, i64)> =
        (0..grouping.events.len()).map(|place| (place, latest(place))).filter(|(_, gap)| *gap < UNBOUNDED).collect();
    let Some(&(nearest, wait)) = limits.iter().min_by_key(|(_, gap)| *gap) else {
        let label = &grouping.events[0];
        let problem =
            label.error(format!("this group is unbounded: nothing says how long after `{label}` it can grow"));
        return Err(problem.hint(format!("add a time bound, such as `f during extend({label}, 1 min)`")));
    };
    let before = |one: &AnalysedAlternative<'_>| {
        let atoms = one.typed.branch.atoms.iter().enumerate().filter(|(_, atom)| atom.is_awaited());
        atoms.map(|(atom, _)| one.timeline.bounds.gap(begin(atom), end(one.typed.grouped[nearest]))).fold(0, i64::max)
    };
    let longest = UNBOUNDED.min(all.iter().map(before).fold(0, i64::max) + wait);

    let keys = all.iter().map(|one| key_slots(grouping, &one.typed)).collect::<Result<Vec<_>>>()?;
    let key_types = |at: usize| keys[at].iter().map(|&slot| all[at].typed.vars[slot].ty).collect::<Vec<_>>();
    if let Some(var) = grouping.vars.first().filter(|_| (1..all.len()).any(|at| key_types(at) != key_types(0))) {
        return Err(var.error("the variables of `group by` must have the same types in every alternative"));
    }
    let functions = grouping.aggregates.iter().map(|(name, call)| functions(name, call, grouping, all, alternatives));
    let functions = functions.collect::<Result<Vec<_>>>()?;

    for (at, (one, keys)) in all.iter_mut().zip(keys).enumerate() {
        let typed = &one.typed;
        let aggregate = |(each, &slot): (&Vec<Option<GroupFunction>>, &usize)| {
            let function = each[at].as_ref().or_else(|| each.iter().flatten().next())?;
            Some(Aggregate { function: function.clone(), takes_matches: each[at].is_some(), slot })
        };
        one.groups = Some(Groups {
            rule: 0,
            events: typed.grouped.clone(),
            keys,
            aggregates: functions.iter().zip(&typed.results).filter_map(aggregate).collect(),
            conditions: grouping.conditions.iter().map(|one| typed.test(one)).collect::<Result<_>>()?,
            wait: limits.iter().map(|&(place, gap)| (end(typed.grouped[place]), gap)).collect(),
            memory: FOREVER.min(whole_ms(longest) + one.lifetimes.longest_kept()),
        });
    }
    Ok(longest)
}

fn key_slots(grouping: &Grouping, typed: &TypedAlternative<'_>) -> Result<Vec<usize>> {
    let mut slots = Vec::new();
    for var in &grouping.vars {
        if !typed.branch.binds(&var.text) {
            let problem = var.error(format!("the variable `{}` is unbound here", var.text));
            return Err(problem.hint("a pattern must bind it, in every alternative and outside any `not`"));
        }
        slots.extend(typed.slots_of(&var.text));
    }
    Ok(slots)
}

/// An aggregate's function in each alternative. At least one has it.
fn functions(
    name: &Name,
    call: &Expr,
    grouping: &Grouping,
    all: &[AnalysedAlternative<'_>],
    alternatives: &[Alternative],
) -> Result<Vec<Option<GroupFunction>>> {
    let each = all.iter().map(|one| function(call, grouping, &one.typed, alternatives)).collect::<Result<Vec<_>>>()?;
    let types = |function: &GroupFunction| function.arguments().map(|argument| argument.ty()).collect::<Vec<_>>();
    let mut known = each.iter().flatten().map(types);
    let first = known.next().ok_or_else(|| call.error("no match has all that this needs"))?;
    if known.any(|other| other != first) {
        let problem = call.error(format!("the values for `{}` have different types in two alternatives", name.text));
        return Err(problem.hint("convert them, as in `float(var X)`"));
    }
    Ok(each)
}

/// The slots that grouping reads.
pub fn slots(groups: &Groups) -> BTreeSet<usize> {
    let taken = groups.aggregates.iter().filter(|aggregate| aggregate.takes_matches);
    let exprs = taken.flat_map(|aggregate| aggregate.function.arguments()).chain(&groups.conditions);
    let read = exprs.flat_map(|expr| expr.slots()).filter(|slot| slot.group == VARIABLES).map(|slot| slot.index);
    read.chain(groups.keys.iter().copied()).collect()
}
