//! Finds the axioms, and the parts of axioms, that lie outside OWL 2 RL and so lead to nothing.

use super::definitions::{MAX_MEMBERS, short_list};
use super::expressions::{Constraint, Expression};
use super::terms::Id;
use super::words::*;
use super::{Finding, Graph, Ids};
use std::collections::HashSet;

/// What an axiom needs of an expression.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    /// To find its members, as for a subclass.
    Members,
    /// To conclude something of its members, as for a superclass.
    Consequences,
}

pub fn find(graph: &Graph) -> Vec<Finding> {
    let words = [SUB_CLASS, EQUIVALENT_CLASS, DISJOINT_CLASS, DOMAIN, RANGE, DISJOINT_UNION, CHAIN, KEY];
    let mut axioms: Vec<Ids> =
        words.into_iter().flat_map(|word| graph.index.stated([None, Some(word), None])).collect();
    axioms.extend(graph.index.stated([None, Some(TYPE), Some(REFLEXIVE)]));
    for class in graph.defined_classes() {
        if graph.terms.get(class).is_blank_node() {
            axioms.extend(graph.index.stated([None, Some(TYPE), Some(class)]));
        } else {
            let constructors = [ON_PROPERTY, INTERSECTION, UNION, ONE_OF, COMPLEMENT].into_iter();
            axioms.extend(constructors.flat_map(|word| graph.index.stated([Some(class), Some(word), None])).next());
        }
    }
    axioms.into_iter().filter_map(|axiom| check(graph, axiom)).collect()
}

fn check(graph: &Graph, axiom @ [subject, word, object]: Ids) -> Option<Finding> {
    let members = |class| obstacle(graph, class, Need::Members);
    let consequences = |class| obstacle(graph, class, Need::Consequences);
    let name = |id| format!("`{}`", graph.describe(id));
    let finding = |message: String, hint: String| Some(Finding { axiom, message, hint: Some(hint) });
    let (relation, hint) = match word {
        SUB_CLASS => ("is a subclass of", members(subject).or_else(|| consequences(object))?),
        DISJOINT_CLASS => ("is disjoint with", members(subject).or_else(|| members(object))?),
        DOMAIN => ("has the domain", consequences(object)?),
        // The values are checked against it.
        RANGE if graph.enumerated_values(object).is_some() => return None,
        RANGE => ("has the range", consequences(object)?),
        TYPE if object == REFLEXIVE => ("is a", "OWL 2 RL has no reflexive properties".into()),
        TYPE => ("is a", consequences(object)?),
        EQUIVALENT_CLASS => {
            // A definition is there to find members. What else it says of them is no loss worth a warning.
            let hint = members(subject).or_else(|| members(object))?;
            let message =
                format!("the definition of {} as {} is not used to find members", name(subject), name(object));
            return finding(message, hint);
        }
        DISJOINT_UNION => {
            let hint = "OWL 2 RL has no disjoint unions; make the parts subclasses of it, and disjoint";
            return finding(format!("the axiom that {} is a disjoint union is not used", name(subject)), hint.into());
        }
        CHAIN | KEY => {
            let what = if word == KEY { "key" } else { "property chain" };
            let length = || format!("it must be a list of 1 to {MAX_MEMBERS} properties");
            let hint = short_list(graph, object).is_none().then(length).or_else(|| members(subject))?;
            return finding(format!("a {what} of {} is not used", name(subject)), hint);
        }
        // A named class that is an expression itself.
        _ => {
            let is_used = |expression: &Expression| {
                [Need::Members, Need::Consequences].into_iter().any(|need| parts(expression, need).is_ok())
            };
            let expression = graph.expressions(subject).into_iter().find(|expression| !is_used(expression))?;
            let hint = parts(&expression, Need::Members).err()?;
            return finding(format!("the definition of {} is not used", name(subject)), hint);
        }
    };
    let is_partly_used =
        graph.terms.get(object).is_blank_node() && graph.stated_values(object, INTERSECTION).next().is_some();
    let extent = if is_partly_used { "used only in part" } else { "not used" };
    finding(format!("the axiom that {} {relation} {} is {extent}", name(subject), name(object)), hint)
}

/// Why some part of an unnamed expression cannot give what is needed, if one cannot.
fn obstacle(graph: &Graph, class: Id, need: Need) -> Option<String> {
    let mut seen = HashSet::new();
    let mut work = vec![(class, need)];
    while let Some((class, need)) = work.pop() {
        if !graph.terms.get(class).is_blank_node() || !seen.insert((class, need)) {
            continue;
        }
        for expression in graph.expressions(class) {
            match parts(&expression, need) {
                Ok(parts) => work.extend(parts),
                // It is the subclass of a restriction that defines something, and is of use in that way.
                Err(_) if need == Need::Consequences && has_named_superclass(graph, class) => {}
                Err(obstacle) => return Some(obstacle),
            }
        }
    }
    None
}

fn has_named_superclass(graph: &Graph, class: Id) -> bool {
    graph.index.matching([Some(class), Some(SUB_CLASS), None]).any(|[.., wider]| graph.terms.get(wider).is_named_node())
}

/// What an expression needs of its parts, or why it cannot give what is needed itself.
fn parts(expression: &Expression, need: Need) -> Result<Vec<(Id, Need)>, String> {
    use Expression::Restriction;
    use Need::{Consequences, Members};
    let construct = match (expression, need) {
        (Expression::Broken, _) => return Err("one of its lists or restrictions is not well formed".into()),
        (Expression::NarrowedDatatype(_), _) => {
            return Err("OWL 2 RL does not compare values; use a SWRL rule, or `FILTER` in a query".into());
        }
        (Expression::Intersection(members), Members) if members.len() > MAX_MEMBERS => {
            return Err(format!("an intersection can have at most {MAX_MEMBERS} members"));
        }
        (Expression::Intersection(members), _) | (Expression::Union(members), Members) => {
            return Ok(members.iter().map(|&member| (member, need)).collect());
        }
        (Restriction(_, Constraint::Some(filler)), Members)
        | (Restriction(_, Constraint::Only(filler)), Consequences) => {
            return Ok(vec![(*filler, need)]);
        }
        (Expression::Complement(class) | Restriction(_, Constraint::AtMost(0 | 1, class)), Consequences) => {
            return Ok(vec![(*class, Members)]);
        }
        (Expression::OneOf(_), Members) | (Restriction(_, Constraint::Value(_)), _) => return Ok(Vec::new()),
        (Expression::Union(_), _) => "`or`",
        (Expression::OneOf(_), _) => "an enumeration",
        (Expression::Complement(_), _) => "`not`",
        (Restriction(_, Constraint::Some(_)), _) => "`some`",
        (Restriction(_, Constraint::Only(_)), _) => "`only`",
        (Restriction(_, Constraint::AtMost(..)), Members) => "`max`",
        (Restriction(_, Constraint::AtMost(..)), Consequences) => "`max` above 1",
        (Restriction(_, Constraint::AtLeast(..)), _) => "`min`",
        (Restriction(_, Constraint::Exactly(..)), _) => "`exactly`",
        (Restriction(_, Constraint::Itself), _) => "`Self`",
    };
    Err(match need {
        Members => format!("OWL 2 RL finds no members by {construct}"),
        Consequences => format!("OWL 2 RL concludes nothing from {construct}"),
    })
}
