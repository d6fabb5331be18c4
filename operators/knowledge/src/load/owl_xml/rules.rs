//! `DLSafeRule`, the element in which Protégé saves a SWRL rule.

use super::tree::Element;
use super::{Outcome, Reader, all_operands, operands, unknown};
use crate::swrl::NAMESPACE;
use oxigraph::model::vocab::rdf;
use oxigraph::model::{NamedNode, Term};

fn swrl(name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{NAMESPACE}{name}"))
}

impl Reader<'_> {
    pub(super) fn rule(&mut self, element: &Element) -> Outcome<()> {
        let rule = self.node(swrl("Imp"));
        for child in &element.children {
            match child.name.as_str() {
                "Annotation" => self.annotate(&rule, child)?,
                "Body" | "Head" => {
                    let atoms = child.children.iter().map(|atom| self.atom(atom)).collect::<Outcome<_>>()?;
                    let atoms = self.list(atoms);
                    self.add(&rule, swrl(&child.name.to_lowercase()), atoms);
                }
                _ => return Err(unknown(child)),
            }
        }
        Ok(())
    }

    pub(super) fn variable(&mut self, element: &Element) -> Outcome<Term> {
        let variable = Term::from(self.entity(element)?);
        self.add(&variable, rdf::TYPE, swrl("Variable"));
        Ok(variable)
    }

    fn atom(&mut self, element: &Element) -> Outcome<Term> {
        let name = element.name.as_str();
        let mut parts = Vec::new();
        let (class, arguments) = match name {
            "ClassAtom" | "DataRangeAtom" => {
                let [predicate, argument] = operands(element)?;
                parts.push((
                    if name == "ClassAtom" { "classPredicate" } else { "dataRange" },
                    self.resource(predicate)?,
                ));
                (name, vec![argument])
            }
            "ObjectPropertyAtom" | "DataPropertyAtom" => {
                let (property, arguments) = self.directed(element)?;
                parts.push(("propertyPredicate", property.into()));
                let class =
                    if name == "DataPropertyAtom" { "DatavaluedPropertyAtom" } else { "IndividualPropertyAtom" };
                (class, arguments.into())
            }
            "SameIndividualAtom" | "DifferentIndividualsAtom" => (name, operands::<2>(element)?.into()),
            "BuiltInAtom" => {
                parts.push(("builtin", self.entity(element)?.into()));
                parts.push(("arguments", self.list_of(&all_operands(element))?));
                ("BuiltinAtom", Vec::new())
            }
            _ => return Err(unknown(element)),
        };
        for (word, argument) in ["argument1", "argument2"].into_iter().zip(arguments) {
            parts.push((word, self.term(argument)?));
        }
        let atom = self.node(swrl(class));
        parts.into_iter().for_each(|(word, term)| self.add(&atom, swrl(word), term));
        Ok(atom)
    }
}
