//! The heads of rules: what they say of the types of events and parameters, and what they do.

use super::is_system;
use super::kinds::{SymbolTable, TAIL, unknown};
use super::typed::{TypedAlternative, packed};
use crate::program::{Column, CompiledHead, EventOrigin, Operand, Program, Start};
use crate::syntax::{self, BECAUSE, ID, PROV, Result, Term};
use dsm_runtime::{MAX_FIELDS, ProblemKind, Type, Value};

/// The kind of event that a term of a head makes.
pub fn target(head: &syntax::Head, term: &Term, names: &SymbolTable, program: &Program) -> Result<usize> {
    match (head, names.actions.get(&term.name.text)) {
        (syntax::Head::Detect(_), _) => Ok(names.events[&term.name.text]),
        (_, Some(&action)) => Ok(program.actions[action].kinds[0]),
        (_, None) => {
            let problem = unknown("action", &term.name, names.actions.keys());
            let is_near = matches!(problem.kind, ProblemKind::UnknownName { suggestion: Some(_) });
            Err(if is_near { problem } else { problem.hint("declare it with `ACTION` or `FOR`") })
        }
    }
}

/// Gives fields without a declared type the type of what this head puts there. Gives the kinds that changed.
pub fn infer(
    head: &syntax::Head,
    typed: &TypedAlternative<'_>,
    names: &SymbolTable,
    program: &mut Program,
) -> Result<Vec<usize>> {
    let mut changed = Vec::new();
    for term in head.terms() {
        let kind = target(head, term, names, program)?;
        let declared = names.declared[kind].as_deref();
        let origin = program.kinds[kind].origin;
        if matches!((head, origin), (syntax::Head::Detect(_), EventOrigin::Action(..))) {
            continue;
        }
        let is_open = |name: &str| {
            let covers = |field: &Column| {
                name.strip_prefix(&field.name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('_') && term.get(&field.name).is_some())
            };
            declared.is_none_or(|fields| fields.iter().any(|field| field.ty.is_none() && covers(field)))
        };
        let mut columns = program.kinds[kind].columns.clone();
        let tail =
            columns.split_off(columns.len() - if matches!(origin, EventOrigin::Action(..)) { TAIL.len() } else { 0 });
        let given = typed.given(&term.fields, &|_| None)?;
        for given in given.iter().filter(|given| is_open(&given.name.text) && !is_reserved(&given.name.text, origin)) {
            match columns.iter_mut().find(|column| column.name == given.name.text) {
                Some(Column { ty: Some(ty), .. }) => *ty = given.ty.and_then(|given| given.unify(*ty)).unwrap_or(*ty),
                Some(column) => column.ty = given.ty,
                None => columns.push(Column { name: given.name.text.clone(), ty: given.ty }),
            }
        }
        // A parameter that is given several fields makes way for them.
        let is_replaced = |name: &str| term.get(name).is_some() && given.iter().all(|given| given.name.text != name);
        columns.retain(|column| column.ty.is_some() || !is_replaced(&column.name));
        if columns.len() > MAX_FIELDS {
            return Err(term.name.error(format!("this can have at most {MAX_FIELDS} fields")));
        }
        let kinds = if let EventOrigin::Action(action, _) = origin {
            program.actions[action].parameters = columns.len() - 2;
            program.actions[action].kinds.to_vec()
        } else {
            vec![kind]
        };
        columns.extend(tail);
        if columns != program.kinds[kind].columns {
            kinds.iter().for_each(|&kind| program.kinds[kind].columns.clone_from(&columns));
            changed.extend(kinds);
        }
    }
    Ok(changed)
}

fn is_reserved(name: &str, origin: EventOrigin) -> bool {
    match origin {
        EventOrigin::Derived => name == "ts" || name == "begin",
        EventOrigin::Mark => name == "ts" || name == PROV,
        _ => is_system(name),
    }
}

pub fn compile(
    head: &syntax::Head,
    typed: &TypedAlternative<'_>,
    names: &SymbolTable,
    program: &Program,
) -> Result<CompiledHead> {
    let starts = match head {
        syntax::Head::Start(starts) => starts,
        syntax::Head::Detect(term) => {
            let kind = names.events[&term.name.text];
            return Ok(match program.kinds[kind].origin {
                EventOrigin::Action(action, phase) => {
                    CompiledHead::End { action, phase, because: reason(term, typed)? }
                }
                EventOrigin::Mark => CompiledHead::Mark(kind, values(term, kind, typed, program)?),
                _ => CompiledHead::Derive(kind, values(term, kind, typed, program)?),
            });
        }
    };
    let mut compiled: Vec<Start> = Vec::new();
    for (label, term) in starts {
        let kind = target(head, term, names, program)?;
        if term.get(PROV).map(ToString::to_string) != head.owner().map(ToString::to_string) {
            return Err(term.name.error("the actions of one rule must all have the same `prov`, or none"));
        }
        let action = names.actions[&term.name.text];
        let label = label.as_ref().unwrap_or(&term.name);
        if head.owner().is_some() && compiled.iter().any(|start| start.label == label.text) {
            return Err(label.error("each sub-action needs a label of its own"));
        }
        compiled.push(Start { action, label: label.text.clone(), values: values(term, kind, typed, program)? });
    }
    Ok(CompiledHead::Start(compiled))
}

/// An outcome has the parameters of its action, so its head gives only the reason.
fn reason(term: &Term, typed: &TypedAlternative<'_>) -> Result<Operand> {
    let given = typed.given(&term.fields, &|name| (name == BECAUSE).then_some(Type::String))?;
    if let Some(other) = given.iter().find(|given| !given.is_rest && ![ID, BECAUSE].contains(&given.name.text.as_str()))
    {
        return Err(other.name.error("an outcome takes only `id` and `because`; it has its action's parameters"));
    }
    let because = given.into_iter().find(|given| given.name.text == BECAUSE);
    Ok(because.map_or_else(|| Operand::Constant(packed(&Value::Null)), |given| given.source))
}

/// The cells of an event after the first two, or the parameters of an action.
fn values(term: &Term, kind: usize, typed: &TypedAlternative<'_>, program: &Program) -> Result<Vec<Operand>> {
    let origin = program.kinds[kind].origin;
    let all = &program.kinds[kind].columns;
    let action = if let EventOrigin::Action(action, _) = origin { Some(&program.actions[action]) } else { None };
    let columns = action.map_or(&all[2..], |action| program.parameters(action));
    let given = typed.given(&term.fields, &|name| columns.iter().find(|column| column.name == name)?.ty)?;
    for name in given.iter().map(|given| &given.name).filter(|name| name.text != PROV || origin == EventOrigin::Derived)
    {
        if is_reserved(&name.text, origin) {
            return Err(name.error(format!("`{name}` is filled in by the system")).hint("give the field another name"));
        }
        if columns.iter().all(|column| column.name != name.text) {
            let mut problem = unknown("field", name, columns.iter().map(|column| &column.name));
            problem.message = format!("`{}` has no field `{name}`", term.name);
            return Err(problem);
        }
    }
    let is_needed = |at: usize| match action.map(|action| action.change) {
        Some(Some((state, _))) => program.states[state].key.contains(&(at + 1)),
        needs_all => needs_all.is_some(),
    };
    let value = |(at, column): (usize, &Column)| match given.iter().find(|given| given.name.text == column.name) {
        Some(given) => Ok(given.source.clone()),
        None if is_needed(at) => {
            Err(term.name.error(format!("`{}` needs `{}`", term.name, syntax::spelled(&column.name))))
        }
        None => Ok(Operand::Constant(packed(&Value::Null))),
    };
    columns.iter().enumerate().map(value).collect()
}
