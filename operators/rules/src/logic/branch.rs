//! A query as alternatives, each a conjunction.

use super::{Environment, PART};
use crate::syntax::{Atom, Expr, Form, Query, Result};
use dsm_runtime::{Problem, Span};

/// The most alternatives in a query.
const MAX_BRANCHES: usize = 256;
/// The most events and states in one alternative.
pub const MAX_ATOMS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Alternative {
    pub atoms: Vec<Atom>,
    pub conditions: Vec<Expr>,
}

impl Alternative {
    pub fn labelled(&self, label: &str) -> Option<usize> {
        self.atoms.iter().position(|atom| atom.is_labelled(label))
    }

    /// Whether a match gives this variable a value.
    pub fn binds(&self, var: &str) -> bool {
        self.atoms.iter().any(|atom| !atom.negated && atom.term.vars().any(|own| own == var))
    }

    /// Whether it has the label or variable that this leaf names.
    pub fn knows(&self, leaf: &Expr) -> bool {
        self.atoms.iter().any(|atom| names(atom, leaf))
    }

    /// Whether an atom is a state that no relation places in time, and so stands for the current version.
    pub fn is_current(&self, atom: &Atom) -> bool {
        let mut relations =
            self.conditions.iter().flat_map(Expr::parts).filter(|part| matches!(part.form, Form::Relation(_)));
        let places =
            |relation: &Expr| relation.args.iter().filter_map(Expr::as_name).any(|label| atom.is_labelled(label));
        atom.is_state && !relations.any(places)
    }

    /// The negated atom that a condition belongs to, if any.
    pub fn negation_of(&self, condition: &Expr) -> Result<Option<usize>> {
        let mut owner = None;
        for leaf in condition.parts().into_iter().filter(|leaf| !leaf.as_var().is_some_and(|var| self.binds(var))) {
            for (index, _) in self.atoms.iter().enumerate().filter(|(_, atom)| atom.negated && names(atom, leaf)) {
                if owner.replace(index).is_some_and(|other| other != index) {
                    let hint = "give each `not` its own conditions and variables";
                    return Err(condition.error("this condition is about two negations").hint(hint));
                }
            }
        }
        Ok(owner)
    }

    pub fn into_query(mut self) -> Query {
        let query = match self.atoms.len() {
            1 => Query::Atom(self.atoms.remove(0)),
            _ => Query::And(self.atoms.into_iter().map(Query::Atom).collect()),
        };
        Query::Where(Box::new(query), self.conditions)
    }

    fn and(mut self, other: &Alternative) -> Self {
        self.atoms.extend_from_slice(&other.atoms);
        self.conditions.extend_from_slice(&other.conditions);
        self
    }
}

fn names(atom: &Atom, leaf: &Expr) -> bool {
    match &leaf.form {
        Form::Name(label) => atom.is_labelled(label),
        Form::Var(var) => atom.term.vars().any(|own| own == var),
        _ => false,
    }
}

/// The alternatives of a query. Each keeps the conditions that are about what it has itself, or about what `given` binds.
pub fn branches(
    query: &Query,
    given: &Alternative,
    environment: &Environment<'_>,
    span: &Span,
) -> Result<Vec<Alternative>> {
    afford(query, environment, span)?;
    let mut all = expand(query, false).map_err(|problem| problem.at(span))?;
    let atoms = query.atoms();
    for branch in &mut all {
        let conditions = std::mem::take(&mut branch.conditions);
        let is_absent =
            |leaf: &Expr| !branch.knows(leaf) && !given.knows(leaf) && atoms.iter().any(|atom| names(atom, leaf));
        let kept = conditions.iter().filter_map(|condition| restrict(condition, &is_absent)).collect();
        branch.conditions = kept;
        for (index, atom) in branch.atoms.iter().enumerate() {
            if let Some(label) = atom.label.as_ref().filter(|label| branch.labelled(&label.text) != Some(index)) {
                return Err(label.error(format!("the label `{label}` is used twice in this query")));
            }
        }
    }
    Ok(all)
}

/// The alternatives of a formula, which are conditions alone.
pub fn alternatives(conditions: &[Expr], environment: &Environment<'_>, span: &Span) -> Result<Vec<Alternative>> {
    fn query(condition: &Expr) -> Query {
        match condition.form {
            Form::Binary("and") => Query::And(condition.args.iter().map(query).collect()),
            Form::Binary("or") => Query::Or(condition.args.iter().map(query).collect()),
            _ => Query::Where(Box::new(Query::And(Vec::new())), vec![condition.clone()]),
        }
    }
    let whole = Query::And(conditions.iter().map(query).collect());
    afford(&whole, environment, span)?;
    expand(&whole, false).map_err(|problem| problem.at(span))
}

/// Refuses a query with too many alternatives, and pays for the others, before any is written out.
fn afford(query: &Query, environment: &Environment<'_>, span: &Span) -> Result<()> {
    fn count(query: &Query, negated: bool) -> usize {
        match query {
            Query::Atom(_) => 1,
            Query::Not(inner) => count(inner, !negated),
            Query::Where(inner, _) | Query::Grouped(inner, _) => count(inner, negated),
            Query::Or(parts) if !negated => parts.iter().map(|part| count(part, false)).fold(0, usize::saturating_add),
            Query::And(parts) | Query::Or(parts) => {
                parts.iter().map(|part| count(part, negated)).fold(1, usize::saturating_mul)
            }
        }
    }
    let count = count(query, false);
    if count > MAX_BRANCHES {
        let problem = Problem::new(format!("a query can have at most {MAX_BRANCHES} alternatives"));
        return Err(problem.hint("name an `or` with `DETECT`").at(span));
    }
    let parts = query.atoms().len() + query.exprs().into_iter().map(|expr| expr.parts().len()).sum::<usize>();
    environment.spend(PART * count * parts, span)
}

fn expand(query: &Query, negated: bool) -> Result<Vec<Alternative>> {
    match (query, negated) {
        (Query::Atom(atom), _) => Ok(vec![Alternative {
            atoms: vec![Atom { negated: atom.negated != negated, ..atom.clone() }],
            conditions: vec![],
        }]),
        (Query::Grouped(inner, _), _) => expand(inner, negated),
        (Query::Not(inner), _) => expand(inner, !negated),
        (Query::Where(inner, conditions), _) => {
            let mut all = expand(inner, negated)?;
            all.iter_mut().for_each(|branch| conditions.iter().for_each(|one| conjuncts(one, &mut branch.conditions)));
            Ok(all)
        }
        (Query::And(parts), true) if parts.len() > 1 => {
            let hint = "derive the conjunction with `DETECT`, and negate that event";
            Err(query.atoms()[0].term.name.error("`not` takes one event or state, or an `or` of them").hint(hint))
        }
        (Query::Or(parts), false) => parts.iter().try_fold(Vec::new(), |mut all, part| {
            all.extend(expand(part, false)?);
            Ok(all)
        }),
        (Query::And(parts) | Query::Or(parts), _) => {
            parts.iter().try_fold(vec![Alternative::default()], |all, part| {
                let more = expand(part, negated)?;
                let product: Vec<Alternative> = match more.as_slice() {
                    [only] => all.into_iter().map(|branch| branch.and(only)).collect(),
                    _ => all.iter().flat_map(|branch| more.iter().map(|other| branch.clone().and(other))).collect(),
                };
                if product.iter().any(|branch| branch.atoms.len() > MAX_ATOMS) {
                    return Err(Problem::new(format!("a query can join at most {MAX_ATOMS} events and states")));
                }
                Ok(product)
            })
        }
    }
}

pub fn conjuncts(condition: &Expr, all: &mut Vec<Expr>) {
    match condition.form {
        Form::Binary("and") => condition.args.iter().for_each(|part| conjuncts(part, all)),
        _ => all.push(condition.clone()),
    }
}

/// A condition without the parts that are about other alternatives.
fn restrict(condition: &Expr, is_absent: &dyn Fn(&Expr) -> bool) -> Option<Expr> {
    let applies = |expr: &&Expr| !expr.parts().into_iter().any(is_absent);
    match condition.form {
        _ if applies(&condition) => Some(condition.clone()),
        Form::Binary(op @ ("and" | "or")) => {
            condition.args.iter().filter_map(|part| restrict(part, is_absent)).reduce(|a, b| a.binary(op, b))
        }
        Form::Within if condition.args.last().is_some_and(|duration| applies(&duration)) => {
            Some(Expr { args: condition.args.iter().filter(applies).cloned().collect(), ..condition.clone() })
                .filter(|rest| rest.args.len() > 2)
        }
        _ => None,
    }
}
