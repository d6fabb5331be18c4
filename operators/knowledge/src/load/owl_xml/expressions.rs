//! Entities, values, and the expressions of classes, properties and data ranges.

use super::tree::Element;
use super::{Outcome, Reader, all_operands, attribute, head_and_rest, operands, owl, unknown};
use oxigraph::model::vocab::{rdfs, xsd};
use oxigraph::model::{BlankNode, Literal, Term};

impl Reader<'_> {
    /// The node that an element stands for. It adds the triples that describe an expression.
    pub(super) fn term(&mut self, element: &Element) -> Outcome<Term> {
        Ok(match element.name.as_str() {
            "Class" | "Datatype" | "ObjectProperty" | "DataProperty" | "AnnotationProperty" | "NamedIndividual" => {
                self.entity(element)?.into()
            }
            "IRI" => self.iri(element.text.trim(), element)?.into(),
            "AbbreviatedIRI" => self.abbreviated_iri(element.text.trim(), element)?.into(),
            "AnonymousIndividual" => BlankNode::new_unchecked(format!("given{}", attribute(element, "nodeID")?)).into(),
            "Literal" => self.literal(element)?.into(),
            "Variable" => self.variable(element)?,
            "ObjectInverseOf" => {
                let [property] = operands(element)?;
                let property = self.entity(property)?;
                let node = self.blank();
                self.add(&node, owl("inverseOf"), property);
                node
            }
            "DatatypeRestriction" => self.narrowed_datatype(element)?,
            _ => self.constructed(element)?,
        })
    }

    /// As [`term`](Self::term), where a value cannot stand.
    pub(super) fn resource(&mut self, element: &Element) -> Outcome<Term> {
        if element.name == "Literal" { Err(unknown(element)) } else { self.term(element) }
    }

    pub(super) fn list_of(&mut self, elements: &[&Element]) -> Outcome<Term> {
        let members = elements.iter().map(|element| self.term(element)).collect::<Outcome<_>>()?;
        Ok(self.list(members))
    }

    /// An expression whose name is `Object` or `Data`, and then its constructor.
    fn constructed(&mut self, element: &Element) -> Outcome<Term> {
        let name = element.name.as_str();
        let is_data = name.starts_with("Data");
        let constructor = name.strip_prefix(if is_data { "Data" } else { "Object" }).ok_or_else(|| unknown(element))?;
        let (word, value) = match constructor {
            "IntersectionOf" => ("intersectionOf", self.list_of(&all_operands(element))?),
            "UnionOf" => ("unionOf", self.list_of(&all_operands(element))?),
            "OneOf" => ("oneOf", self.list_of(&all_operands(element))?),
            "ComplementOf" => {
                let [operand] = operands(element)?;
                (if is_data { "datatypeComplementOf" } else { "complementOf" }, self.resource(operand)?)
            }
            _ => return self.restriction(element, constructor, is_data),
        };
        let node = self.node(if is_data { rdfs::DATATYPE.into_owned() } else { owl("Class") });
        self.add(&node, owl(word), value);
        Ok(node)
    }

    fn restriction(&mut self, element: &Element, constructor: &str, is_data: bool) -> Outcome<Term> {
        let (property, rest) = head_and_rest(element)?;
        let count = || {
            let count = attribute(element, "cardinality")?;
            Ok(Term::from(Literal::new_typed_literal(count.trim(), xsd::NON_NEGATIVE_INTEGER)))
        };
        let (word, value, class) = match (constructor, &rest[..]) {
            ("SomeValuesFrom", [filler]) => ("someValuesFrom", self.resource(filler)?, None),
            ("AllValuesFrom", [filler]) => ("allValuesFrom", self.resource(filler)?, None),
            ("HasValue", [value]) => ("hasValue", self.term(value)?, None),
            ("HasSelf", []) => ("hasSelf", Literal::from(true).into(), None),
            ("MinCardinality", []) => ("minCardinality", count()?, None),
            ("MaxCardinality", []) => ("maxCardinality", count()?, None),
            ("ExactCardinality", []) => ("cardinality", count()?, None),
            ("MinCardinality", [class]) => ("minQualifiedCardinality", count()?, Some(self.resource(class)?)),
            ("MaxCardinality", [class]) => ("maxQualifiedCardinality", count()?, Some(self.resource(class)?)),
            ("ExactCardinality", [class]) => ("qualifiedCardinality", count()?, Some(self.resource(class)?)),
            _ => return Err(element.error(format!("OWL/XML has no `{}` with these parts", element.name))),
        };
        let property = self.resource(property)?;
        let node = self.node(owl("Restriction"));
        self.add(&node, owl("onProperty"), property);
        self.add(&node, owl(word), value);
        if let Some(class) = class {
            self.add(&node, owl(if is_data { "onDataRange" } else { "onClass" }), class);
        }
        Ok(node)
    }

    fn narrowed_datatype(&mut self, element: &Element) -> Outcome<Term> {
        let (datatype, restrictions) = head_and_rest(element)?;
        let mut facets = Vec::new();
        for restriction in restrictions {
            let [value] = operands(restriction)?;
            let property = self.iri(attribute(restriction, "facet")?, restriction)?;
            let value = self.term(value)?;
            let facet = self.blank();
            self.add(&facet, property, value);
            facets.push(facet);
        }
        let datatype = self.entity(datatype)?;
        let facets = self.list(facets);
        let node = self.node(rdfs::DATATYPE);
        self.add(&node, owl("onDatatype"), datatype);
        self.add(&node, owl("withRestrictions"), facets);
        Ok(node)
    }
}
