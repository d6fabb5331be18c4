//! Tells the properties that have at most one value from those that can have several.

use super::program::field_of;
use super::rule::{Argument, Pattern, Rule};
use crate::logic::{EvaluationError, Facts, Node, terms};
use dsm_runtime::Schema;
use foldhash::{HashMap, HashSet};
use std::cmp::Ordering;

/// The properties of these rules that the rules and the ontologies' `facts` show to have at most one value.
/// `is_about` says that the tuple is an individual of the store.
pub fn single_valued<'a>(
    rules: &'a [Rule],
    input: &Schema,
    is_about: bool,
    mut facts: Option<Facts<'_>>,
) -> Result<HashSet<&'a Node>, EvaluationError> {
    let mut heads: HashMap<&Node, Vec<Head<'_>>> = HashMap::default();
    for rule in rules {
        rule.body.iter().for_each(|pattern| _ = heads.entry(&pattern.property).or_default());
        rule.head.iter().for_each(|pattern| heads.entry(&pattern.property).or_default().push(Head { rule, pattern }));
    }
    let mut single = HashSet::default();
    let mut candidates = Vec::new();
    for (property, heads) in heads.into_iter().filter(|(property, _)| **property != terms().is_a) {
        let stored = facts.as_mut().map(|facts| Stored::of(facts, property)).transpose()?.unwrap_or_default();
        let meets_stored = is_about || heads.iter().any(|head| matches!(head.pattern.subject, Argument::Field(_)));
        let has_other_sources =
            stored.is_entailed || stored.most > 0 && meets_stored || field_of(property, input).is_some();
        if stored.is_functional || heads.is_empty() && stored.most <= 1 {
            single.insert(property);
        } else if !heads.is_empty() && !has_other_sources {
            candidates.push((property, heads));
        }
    }
    while let Some(at) = candidates.iter().position(|(_, heads)| give_one_value(heads, &single)) {
        single.insert(candidates.swap_remove(at).0);
    }
    Ok(single)
}

/// What the ontologies say of a property.
#[derive(Default)]
struct Stored {
    is_functional: bool,
    /// A conclusion can give it further values, through a subproperty, an inverse or the like.
    is_entailed: bool,
    /// The most values that an individual has, counted up to two.
    most: usize,
}

impl Stored {
    fn of(facts: &mut Facts<'_>, property: &Node) -> Result<Self, EvaluationError> {
        let terms = terms();
        let kinds = facts.objects(property, &terms.is_a)?;
        let is_entailed = kinds.contains(&terms.transitive)
            || kinds.contains(&terms.symmetric)
            || facts.pairs(None, &terms.sub_property, Some(property))?.iter().any(|(narrower, _)| narrower != property)
            || !facts.objects(property, &terms.inverse)?.is_empty();
        let pairs = facts.pairs(None, property, None)?;
        let mut most = usize::from(!pairs.is_empty());
        let mut first_values = HashMap::default();
        for (subject, value) in pairs.iter() {
            let first = *first_values.entry(subject).or_insert(value);
            if first != value && !facts.holds(first, &terms.same_as, value)? {
                most = 2;
                break;
            }
        }
        Ok(Self { is_functional: kinds.contains(&terms.functional), is_entailed, most })
    }
}

/// An atom in a rule's head.
struct Head<'a> {
    rule: &'a Rule,
    pattern: &'a Pattern,
}

/// What is the same for each way in which a rule concludes something of one subject.
#[derive(PartialEq)]
enum Quantity<'a> {
    Field(usize),
    /// The subject's value of a property that has only one.
    Property(&'a Node),
}

/// A condition on a quantity: how it may compare with a constant.
struct Condition<'a> {
    quantity: Quantity<'a>,
    allowed: &'static [Ordering],
    constant: &'a Node,
}

fn give_one_value(heads: &[Head<'_>], single: &HashSet<&Node>) -> bool {
    if !heads.iter().all(|head| head.is_determined(single)) {
        return false;
    }
    let conditions: Vec<_> = heads.iter().map(|head| head.conditions(single)).collect();
    let agree = |a: usize, b: usize| {
        let value = &heads[a].pattern.object;
        *value == heads[b].pattern.object && !matches!(value, Argument::Variable(_))
            || conditions[a].iter().any(|one| conditions[b].iter().any(|other| one.excludes(other)))
    };
    (0..heads.len()).all(|a| (0..a).all(|b| agree(a, b)))
}

impl<'a> Head<'a> {
    /// Whether the subject and the tuple leave the value no choice.
    fn is_determined(&self, single: &HashSet<&Node>) -> bool {
        let mut fixed = vec![&self.pattern.subject];
        loop {
            let is_fixed =
                |argument: &Argument| !matches!(argument, Argument::Variable(_)) || fixed.contains(&argument);
            let atoms = self.rule.body.iter().filter(|atom| single.contains(&atom.property) && is_fixed(&atom.subject));
            let calls = self.rule.calls.iter();
            let calls = calls.filter(|call| call.builtin.computes() && call.arguments[1..].iter().all(is_fixed));
            let mut results = atoms.map(|atom| &atom.object).chain(calls.map(|call| &call.arguments[0]));
            match results.find(|result| !is_fixed(result)) {
                Some(result) => fixed.push(result),
                None => return is_fixed(&self.pattern.object),
            }
        }
    }

    fn conditions(&self, single: &HashSet<&Node>) -> Vec<Condition<'a>> {
        use Ordering::{Equal, Greater, Less};
        let own = || {
            self.rule.body.iter().filter(|atom| atom.subject == self.pattern.subject && single.contains(&atom.property))
        };
        let quantity = |argument: &Argument| match argument {
            Argument::Field(index) => Some(Quantity::Field(*index)),
            _ => own().find(|atom| atom.object == *argument).map(|atom| Quantity::Property(&atom.property)),
        };
        let of_atoms = own().filter_map(|atom| match &atom.object {
            Argument::Constant(constant) if !constant.is_individual() => {
                Some(Condition { quantity: Quantity::Property(&atom.property), allowed: &[Equal], constant })
            }
            _ => None,
        });
        let of_calls = self.rule.calls.iter().filter_map(|call| {
            let [first, Argument::Constant(constant)] = &call.arguments[..] else { return None };
            let allowed: &[Ordering] = match call.builtin.name {
                "lessThan" => &[Less],
                "lessThanOrEqual" => &[Less, Equal],
                "equal" => &[Equal],
                "notEqual" => &[Less, Greater],
                "greaterThanOrEqual" => &[Equal, Greater],
                "greaterThan" => &[Greater],
                _ => return None,
            };
            Some(Condition { quantity: quantity(first)?, allowed, constant })
        });
        of_atoms.chain(of_calls).collect()
    }
}

impl Condition<'_> {
    /// Whether no value meets both.
    fn excludes(&self, other: &Self) -> bool {
        let (low, high) = match self.constant.order(other.constant) {
            _ if self.quantity != other.quantity => return false,
            Ordering::Equal => return !self.allowed.iter().any(|order| other.allowed.contains(order)),
            Ordering::Less => (self, other),
            Ordering::Greater => (other, self),
        };
        !low.allowed.contains(&Ordering::Greater) && !high.allowed.contains(&Ordering::Less)
    }
}
