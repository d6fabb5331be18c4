//! What the ontology makes of a conclusion. The store has done the same for its own facts.

use super::engine::FactBase;
use super::layer::Fact;
use crate::logic::{EvaluationError, Node, terms};

/// The most members of an `owl:AllDifferent`, each pair of which becomes a fact.
const MAX_DIFFERENT: usize = 300;

impl FactBase<'_> {
    /// Concludes what follows in one step from a new fact.
    pub(super) fn entail(&mut self, fact: &Fact) -> Result<(), EvaluationError> {
        let terms = terms();
        let Fact { subject, property, object } = fact;
        let mut follows = Vec::new();
        if *property == terms.is_a {
            let classes =
                [self.store.objects(object, &terms.sub_class)?, self.linked(object, &terms.equivalent_class)?];
            follows.extend(classes.iter().flatten().map(|class| Fact::new(subject, property, class)));
        } else if matches!(property, Node::Iri(_) | Node::Blank(_)) {
            self.characteristics(fact, &mut follows)?;
        }
        if *property == terms.same_as {
            for named in self.program.properties.iter().chain(&self.definitions.program.properties).chain([&terms.is_a])
            {
                let from = self.pairs(Some(subject), named, None)?;
                let to = self.pairs(None, named, Some(subject))?;
                follows.extend(from.iter().map(|(_, value)| Fact::new(object, named, value)));
                follows.extend(to.iter().map(|(holder, _)| Fact::new(holder, named, object)));
            }
        }
        let aliases = self.pairs(Some(subject), &terms.same_as, None)?;
        follows.extend(aliases.iter().map(|(_, alias)| Fact::new(alias, property, object)));
        if object.is_individual() {
            let aliases = self.pairs(Some(object), &terms.same_as, None)?;
            follows.extend(aliases.iter().map(|(_, alias)| Fact::new(subject, property, alias)));
        }
        follows.into_iter().try_for_each(|fact| self.conclude(fact))
    }

    fn characteristics(&mut self, fact: &Fact, follows: &mut Vec<Fact>) -> Result<(), EvaluationError> {
        let terms = terms();
        let Fact { subject, property, object } = fact;
        let wider =
            [self.store.objects(property, &terms.sub_property)?, self.linked(property, &terms.equivalent_property)?];
        follows.extend(wider.iter().flatten().map(|wider| Fact::new(subject, wider, object)));
        follows
            .extend(self.linked(property, &terms.inverse)?.iter().map(|inverse| Fact::new(object, inverse, subject)));
        for (member, side) in [(subject, &terms.domain), (object, &terms.range)] {
            follows
                .extend(self.store.objects(property, side)?.iter().map(|class| Fact::new(member, &terms.is_a, class)));
        }
        let kinds = self.store.objects(property, &terms.is_a)?;
        if terms.is_logical(property) || kinds.contains(&terms.symmetric) {
            follows.push(Fact::new(object, property, subject));
        }
        if kinds.contains(&terms.transitive) {
            let after = self.pairs(Some(object), property, None)?;
            let before = self.pairs(None, property, Some(subject))?;
            follows.extend(after.iter().map(|(_, last)| Fact::new(subject, property, last)));
            follows.extend(before.iter().map(|(first, _)| Fact::new(first, property, object)));
        }
        Ok(())
    }

    /// What a property of the store links a node to, in either direction.
    fn linked(&mut self, node: &Node, property: &Node) -> Result<Vec<Node>, EvaluationError> {
        let mut linked = self.store.objects(node, property)?;
        linked.extend(self.store.pairs(None, property, Some(node))?.iter().map(|(other, _)| other.clone()));
        Ok(linked)
    }

    /// Spells out the store's `owl:differentFrom` and `owl:AllDifferent`, if a rule asks for them.
    pub(super) fn state_differences(&mut self) -> Result<(), EvaluationError> {
        let (terms, different) = (terms(), &terms().different_from);
        if !self.program.properties.contains(different) {
            return Ok(());
        }
        for (a, b) in self.store.pairs(None, different, None)?.iter() {
            self.conclude(Fact::new(b, different, a))?;
        }
        for (group, _) in self.store.pairs(None, &terms.is_a, Some(&terms.all_different))?.iter() {
            let lists =
                [self.store.objects(group, &terms.members)?, self.store.objects(group, &terms.distinct_members)?];
            for list in lists.iter().flatten() {
                let broken = || {
                    EvaluationError::Limit(format!(
                        "an `owl:AllDifferent` is not a list of at most {MAX_DIFFERENT} members"
                    ))
                };
                let members = self.store.list(list, MAX_DIFFERENT)?.ok_or_else(broken)?;
                for (at, a) in members.iter().enumerate() {
                    members[..at].iter().try_for_each(|b| self.conclude(Fact::new(a, different, b)))?;
                }
            }
        }
        Ok(())
    }
}
