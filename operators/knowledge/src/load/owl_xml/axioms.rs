//! The axioms of OWL 2.

use super::tree::Element;
use super::{Outcome, Reader, all_operands, head_and_rest, operands, owl, unknown};
use oxigraph::model::NamedNode;
use oxigraph::model::vocab::{rdf, rdfs};

impl Reader<'_> {
    pub(super) fn axiom(&mut self, axiom: &Element) -> Outcome<()> {
        match axiom.name.as_str() {
            "Declaration" => self.declaration(axiom),
            "SubClassOf" => self.link(axiom, rdfs::SUB_CLASS_OF.into()),
            "SubObjectPropertyOf" | "SubDataPropertyOf" | "SubAnnotationPropertyOf" => self.subproperty(axiom),
            "ObjectPropertyDomain" | "DataPropertyDomain" | "AnnotationPropertyDomain" => {
                self.link(axiom, rdfs::DOMAIN.into())
            }
            "ObjectPropertyRange" | "DataPropertyRange" | "AnnotationPropertyRange" => {
                self.link(axiom, rdfs::RANGE.into())
            }
            "InverseObjectProperties" => self.link(axiom, owl("inverseOf")),
            "EquivalentClasses" | "DatatypeDefinition" => self.link_all(axiom, "equivalentClass"),
            "EquivalentObjectProperties" | "EquivalentDataProperties" => self.link_all(axiom, "equivalentProperty"),
            "SameIndividual" => self.link_all(axiom, "sameAs"),
            "DisjointClasses" => self.disjoint(axiom, "disjointWith", "AllDisjointClasses"),
            "DisjointObjectProperties" | "DisjointDataProperties" => {
                self.disjoint(axiom, "propertyDisjointWith", "AllDisjointProperties")
            }
            "DifferentIndividuals" => self.disjoint(axiom, "differentFrom", "AllDifferent"),
            "DisjointUnion" => self.link_to_list(axiom, "disjointUnionOf"),
            "HasKey" => self.link_to_list(axiom, "hasKey"),
            "FunctionalObjectProperty" | "FunctionalDataProperty" => self.characteristic(axiom, "FunctionalProperty"),
            "InverseFunctionalObjectProperty" => self.characteristic(axiom, "InverseFunctionalProperty"),
            "ReflexiveObjectProperty" => self.characteristic(axiom, "ReflexiveProperty"),
            "IrreflexiveObjectProperty" => self.characteristic(axiom, "IrreflexiveProperty"),
            "SymmetricObjectProperty" => self.characteristic(axiom, "SymmetricProperty"),
            "AsymmetricObjectProperty" => self.characteristic(axiom, "AsymmetricProperty"),
            "TransitiveObjectProperty" => self.characteristic(axiom, "TransitiveProperty"),
            "ClassAssertion" => {
                let [class, individual] = operands(axiom)?;
                self.state(individual, rdf::TYPE.into(), class)
            }
            "ObjectPropertyAssertion" | "DataPropertyAssertion" | "AnnotationAssertion" => self.assertion(axiom),
            "NegativeObjectPropertyAssertion" => self.negative_assertion(axiom, "targetIndividual"),
            "NegativeDataPropertyAssertion" => self.negative_assertion(axiom, "targetValue"),
            _ => Err(unknown(axiom)),
        }
    }

    fn state(&mut self, subject: &Element, property: NamedNode, object: &Element) -> Outcome<()> {
        let subject = self.resource(subject)?;
        let object = self.term(object)?;
        self.add(&subject, property, object);
        Ok(())
    }

    fn declaration(&mut self, axiom: &Element) -> Outcome<()> {
        let [entity] = operands(axiom)?;
        let class = match entity.name.as_str() {
            "Datatype" => rdfs::DATATYPE.into(),
            "DataProperty" => owl("DatatypeProperty"),
            name @ ("Class" | "ObjectProperty" | "AnnotationProperty" | "NamedIndividual") => owl(name),
            _ => return Err(unknown(entity)),
        };
        let entity = self.resource(entity)?;
        self.add(&entity, rdf::TYPE, class);
        Ok(())
    }

    fn link(&mut self, axiom: &Element, property: NamedNode) -> Outcome<()> {
        let [subject, object] = operands(axiom)?;
        self.state(subject, property, object)
    }

    /// Links the first operand to each other one.
    fn link_all(&mut self, axiom: &Element, word: &str) -> Outcome<()> {
        let (first, others) = head_and_rest(axiom)?;
        let first = self.resource(first)?;
        for other in others {
            let other = self.resource(other)?;
            self.add(&first, owl(word), other);
        }
        Ok(())
    }

    fn link_to_list(&mut self, axiom: &Element, word: &str) -> Outcome<()> {
        let (first, others) = head_and_rest(axiom)?;
        let first = self.resource(first)?;
        let list = self.list_of(&others)?;
        self.add(&first, owl(word), list);
        Ok(())
    }

    /// Two operands are linked by `word`, and more are the members of a node of `class`.
    fn disjoint(&mut self, axiom: &Element, word: &str, class: &str) -> Outcome<()> {
        let members = all_operands(axiom);
        if members.len() == 2 {
            return self.link(axiom, owl(word));
        }
        let members = self.list_of(&members)?;
        let node = self.node(owl(class));
        self.add(&node, owl("members"), members);
        Ok(())
    }

    fn subproperty(&mut self, axiom: &Element) -> Outcome<()> {
        let [narrower, wider] = operands(axiom)?;
        if narrower.name != "ObjectPropertyChain" {
            return self.link(axiom, rdfs::SUB_PROPERTY_OF.into());
        }
        let chain = self.list_of(&all_operands(narrower))?;
        let wider = self.resource(wider)?;
        self.add(&wider, owl("propertyChainAxiom"), chain);
        Ok(())
    }

    fn characteristic(&mut self, axiom: &Element, class: &str) -> Outcome<()> {
        let [property] = operands(axiom)?;
        let property = self.resource(property)?;
        self.add(&property, rdf::TYPE, owl(class));
        Ok(())
    }

    fn assertion(&mut self, axiom: &Element) -> Outcome<()> {
        let (property, [subject, object]) = self.directed(axiom)?;
        self.state(subject, property, object)
    }

    /// The named property of an assertion or an atom, and its subject and object, which an inverse swaps.
    pub(super) fn directed<'e>(&self, element: &'e Element) -> Outcome<(NamedNode, [&'e Element; 2])> {
        let [property, first, second] = operands(element)?;
        if property.name != "ObjectInverseOf" {
            return Ok((self.entity(property)?, [first, second]));
        }
        let [inverted] = operands(property)?;
        Ok((self.entity(inverted)?, [second, first]))
    }

    fn negative_assertion(&mut self, axiom: &Element, target_word: &str) -> Outcome<()> {
        let node = self.node(owl("NegativePropertyAssertion"));
        for (word, operand) in
            ["assertionProperty", "sourceIndividual", target_word].into_iter().zip(operands::<3>(axiom)?)
        {
            let term = self.term(operand)?;
            self.add(&node, owl(word), term);
        }
        Ok(())
    }
}
