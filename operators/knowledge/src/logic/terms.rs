//! The terms of RDF and OWL that have a meaning to rules.

use super::Node;
use std::sync::LazyLock;

pub struct BuiltInTerms {
    pub is_a: Node,
    pub first: Node,
    pub rest: Node,
    pub nil: Node,
    pub sub_class: Node,
    pub sub_property: Node,
    pub domain: Node,
    pub range: Node,
    pub equivalent_class: Node,
    pub equivalent_property: Node,
    pub inverse: Node,
    pub symmetric: Node,
    pub transitive: Node,
    pub functional: Node,
    pub same_as: Node,
    pub different_from: Node,
    pub all_different: Node,
    pub members: Node,
    pub distinct_members: Node,
}

impl BuiltInTerms {
    /// Whether a property is about identity.
    pub fn is_logical(&self, property: &Node) -> bool {
        *property == self.same_as || *property == self.different_from
    }
}

pub fn terms() -> &'static BuiltInTerms {
    static TERMS: LazyLock<BuiltInTerms> = LazyLock::new(|| {
        let namespace = |start: &'static str| move |name: &str| Node::iri(&format!("http://www.w3.org/{start}#{name}"));
        let [rdf, rdfs, owl] = ["1999/02/22-rdf-syntax-ns", "2000/01/rdf-schema", "2002/07/owl"].map(namespace);
        BuiltInTerms {
            is_a: rdf("type"),
            first: rdf("first"),
            rest: rdf("rest"),
            nil: rdf("nil"),
            sub_class: rdfs("subClassOf"),
            sub_property: rdfs("subPropertyOf"),
            domain: rdfs("domain"),
            range: rdfs("range"),
            equivalent_class: owl("equivalentClass"),
            equivalent_property: owl("equivalentProperty"),
            inverse: owl("inverseOf"),
            symmetric: owl("SymmetricProperty"),
            transitive: owl("TransitiveProperty"),
            functional: owl("FunctionalProperty"),
            same_as: owl("sameAs"),
            different_from: owl("differentFrom"),
            all_different: owl("AllDifferent"),
            members: owl("members"),
            distinct_members: owl("distinctMembers"),
        }
    });
    &TERMS
}
