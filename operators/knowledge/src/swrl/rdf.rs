//! The rules that an ontology holds, in SWRL's RDF syntax.

use super::rule::{Argument, MAX_ATOMS, Pattern, Rule, unsupported};
use crate::logic::{EvaluationError, Facts, Node, RuleSource, local_name, terms};
use dsm_runtime::Problem;
use std::sync::Arc;

pub const NAMESPACE: &str = "http://www.w3.org/2003/11/swrl#";
/// Protégé's switch for a rule.
const ENABLED: &str = "http://swrl.stanford.edu/ontologies/3.3/swrla.owl#isRuleEnabled";
const LABEL: &str = "http://www.w3.org/2000/01/rdf-schema#label";

fn swrl(name: &str) -> Node {
    Node::iri(&format!("{NAMESPACE}{name}"))
}

fn unreadable(fault: EvaluationError) -> Problem {
    Problem::new(fault.to_string())
}

pub fn rules(facts: &mut Facts<'_>) -> Result<Vec<Rule>, Problem> {
    let mut rules = Vec::new();
    for (node, _) in facts.pairs(None, &terms().is_a, Some(&swrl("Imp"))).map_err(unreadable)?.iter() {
        if facts.holds(node, &Node::iri(ENABLED), &Node::Bool(false)).map_err(unreadable)? {
            continue;
        }
        let label = facts.objects(node, &Node::iri(LABEL)).map_err(unreadable)?.first().and_then(Node::to_text);
        let origin = Arc::new(RuleSource::Ontology(label.or_else(|| node.to_text())));
        let mut reader = Reader { facts, rule: Rule::new(origin.clone()) };
        reader.rule(node).map_err(|problem| origin.blame(problem))?;
        rules.push(reader.rule);
    }
    Ok(rules)
}

struct Reader<'a, 'b> {
    facts: &'a mut Facts<'b>,
    rule: Rule,
}

impl Reader<'_, '_> {
    fn rule(&mut self, node: &Node) -> Result<(), Problem> {
        for (part, in_head) in [("body", false), ("head", true)] {
            for atom in self.list(node, part)? {
                self.atom(&atom, in_head)?;
            }
        }
        if self.rule.head.is_empty() { Err(unsupported("a rule without a head")) } else { Ok(()) }
    }

    fn atom(&mut self, atom: &Node, in_head: bool) -> Result<(), Problem> {
        let kinds = self.facts.objects(atom, &terms().is_a).map_err(unreadable)?;
        let is = |kind: &str| kinds.contains(&swrl(kind));
        let (property, object) = match () {
            () if is("BuiltinAtom") => {
                let iri = self.one(atom, "builtin")?.to_text().unwrap_or_default();
                let arguments = self.list(atom, "arguments")?.into_iter().map(|node| self.argument(node));
                let arguments = arguments.collect::<Result<_, _>>()?;
                return self.rule.call(&iri, arguments, 0..0, in_head);
            }
            () if is("DataRangeAtom") => return Err(unsupported("`swrl:DataRangeAtom`")),
            () if is("ClassAtom") => {
                (terms().is_a.clone(), Argument::Constant(self.named(atom, "classPredicate", "a class expression")?))
            }
            () if is("SameIndividualAtom") => (terms().same_as.clone(), self.part(atom, "argument2")?),
            () if is("DifferentIndividualsAtom") => (terms().different_from.clone(), self.part(atom, "argument2")?),
            () if is("IndividualPropertyAtom") || is("DatavaluedPropertyAtom") => {
                (self.named(atom, "propertyPredicate", "a property expression")?, self.part(atom, "argument2")?)
            }
            () => return Err(Problem::new("an atom has none of SWRL's types of atom")),
        };
        let subject = self.part(atom, "argument1")?;
        self.rule.add(Pattern { subject, property, object, span: 0..0 }, in_head)
    }

    fn named(&mut self, atom: &Node, property: &str, otherwise: &str) -> Result<Node, Problem> {
        Some(self.one(atom, property)?)
            .filter(|node| matches!(node, Node::Iri(_)))
            .ok_or_else(|| unsupported(otherwise))
    }

    fn part(&mut self, atom: &Node, property: &str) -> Result<Argument, Problem> {
        self.one(atom, property).and_then(|node| self.argument(node))
    }

    fn argument(&mut self, node: Node) -> Result<Argument, Problem> {
        let is_variable = self.facts.holds(&node, &terms().is_a, &swrl("Variable")).map_err(unreadable)?;
        match &node {
            Node::Iri(name) | Node::Blank(name) if is_variable => Ok(self.rule.variable(name)),
            Node::Blank(_) => Err(unsupported("a list or an unnamed individual as an argument")),
            _ => Ok(Argument::Constant(node)),
        }
    }

    /// The one value of a `swrl:` property. The store repeats it under each name that is `owl:sameAs` it.
    fn one(&mut self, node: &Node, property: &str) -> Result<Node, Problem> {
        let property = swrl(property);
        let values = self.facts.objects(node, &property).map_err(unreadable)?;
        let name = property.to_text().unwrap_or_default();
        let wrong = |count| Problem::new(format!("a part of it has {count} `swrl:{}`", local_name(&name)));
        let (first, others) = values.split_first().ok_or_else(|| wrong("no"))?;
        for other in others {
            if !self.facts.holds(first, &terms().same_as, other).map_err(unreadable)? {
                return Err(wrong("more than one"));
            }
        }
        Ok(first.clone())
    }

    fn list(&mut self, node: &Node, property: &str) -> Result<Vec<Node>, Problem> {
        let first = self.one(node, property)?;
        self.facts
            .list(&first, MAX_ATOMS)
            .map_err(unreadable)?
            .ok_or_else(|| Problem::new(format!("its `swrl:{property}` is not a list of at most {MAX_ATOMS} members")))
    }
}
