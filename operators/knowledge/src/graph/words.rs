//! The terms of RDF and OWL that inference reads. Every graph gives them these numbers.

use super::terms::Id;

macro_rules! words {
    ($($namespace:literal { $($name:ident = $local:literal,)* })*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Number { $($($name,)*)* }
        $($(pub const $name: Id = Number::$name as Id;)*)*
        /// The IRIs, in the order of their numbers.
        pub const ALL: &[&str] = &[$($(concat!($namespace, $local),)*)*];
    };
}

words! {
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#" {
        TYPE = "type",
        FIRST = "first",
        REST = "rest",
        NIL = "nil",
    }
    "http://www.w3.org/2000/01/rdf-schema#" {
        SUB_CLASS = "subClassOf",
        SUB_PROPERTY = "subPropertyOf",
        DOMAIN = "domain",
        RANGE = "range",
    }
    "http://www.w3.org/2002/07/owl#" {
        CLASS = "Class",
        THING = "Thing",
        NOTHING = "Nothing",
        SAME = "sameAs",
        DIFFERENT = "differentFrom",
        ALL_DIFFERENT = "AllDifferent",
        MEMBERS = "members",
        DISTINCT_MEMBERS = "distinctMembers",
        EQUIVALENT_CLASS = "equivalentClass",
        DISJOINT_CLASS = "disjointWith",
        ALL_DISJOINT_CLASSES = "AllDisjointClasses",
        DISJOINT_UNION = "disjointUnionOf",
        KEY = "hasKey",
        EQUIVALENT_PROPERTY = "equivalentProperty",
        DISJOINT_PROPERTY = "propertyDisjointWith",
        ALL_DISJOINT_PROPERTIES = "AllDisjointProperties",
        INVERSE = "inverseOf",
        CHAIN = "propertyChainAxiom",
        TRANSITIVE = "TransitiveProperty",
        SYMMETRIC = "SymmetricProperty",
        ASYMMETRIC = "AsymmetricProperty",
        REFLEXIVE = "ReflexiveProperty",
        IRREFLEXIVE = "IrreflexiveProperty",
        FUNCTIONAL = "FunctionalProperty",
        INVERSE_FUNCTIONAL = "InverseFunctionalProperty",
        INTERSECTION = "intersectionOf",
        UNION = "unionOf",
        ONE_OF = "oneOf",
        COMPLEMENT = "complementOf",
        ON_PROPERTY = "onProperty",
        ON_CLASS = "onClass",
        ON_DATA_RANGE = "onDataRange",
        SOME_VALUES = "someValuesFrom",
        ALL_VALUES = "allValuesFrom",
        HAS_VALUE = "hasValue",
        HAS_SELF = "hasSelf",
        AT_MOST = "maxCardinality",
        AT_MOST_OF = "maxQualifiedCardinality",
        AT_LEAST = "minCardinality",
        AT_LEAST_OF = "minQualifiedCardinality",
        EXACTLY = "cardinality",
        EXACTLY_OF = "qualifiedCardinality",
        ON_DATATYPE = "onDatatype",
        DATATYPE_COMPLEMENT = "datatypeComplementOf",
        SOURCE_INDIVIDUAL = "sourceIndividual",
        ASSERTION_PROPERTY = "assertionProperty",
        TARGET_INDIVIDUAL = "targetIndividual",
        TARGET_VALUE = "targetValue",
    }
}

/// Whether a term is one of these.
pub fn is_word(id: Id) -> bool {
    (id as usize) < ALL.len()
}
