//! What the semantic store and the compiler of queries share: the RDF names of exported events, and a [`Vocabulary`].

use crate::Type;
use std::collections::BTreeSet;

/// What a network's ontologies say about names.
pub trait Vocabulary: Send + Sync {
    /// The local names that can stand for this one: first those of equivalent and narrower classes and properties, then
    /// those of the next wider, and last those of the others under these.
    fn synonyms(&self, name: &str) -> [BTreeSet<String>; 3];

    /// A type that holds all the values of a property, if it has any.
    fn type_of_values(&self, property: &str) -> Option<Type>;

    /// Those of an event's `annotated` properties from which a value of `property` can follow, and how. For `rdf:type`,
    /// `class` is the value that is asked for. None if the store cannot infer for an event, as one on another machine cannot.
    fn sources(&self, property: &str, class: Option<&str>, annotated: &[&str]) -> Option<BTreeSet<(String, Link)>>;

    /// Whether each value of this property is of this class.
    fn has_range(&self, property: &str, class: &str) -> bool;

    /// Whether anything can have several names, by `owl:sameAs`.
    fn has_aliases(&self) -> bool;
}

/// How the value of an annotated property leads to a value of another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// It is that value.
    Value,
    /// This SPARQL path leads from it to that value.
    Path(String),
    /// Whatever it is, the event is of this class.
    Class(String),
    /// Through a restriction, an intersection or a property chain.
    Definition,
}

/// Has the properties `stream`, `timestamp` and `sequence`.
pub const NAMESPACE: &str = "urn:dsm:";
/// The event at hand, while the store infers what follows from its properties.
pub const EVENT: &str = "urn:dsm:event";
/// Has a property for each field.
pub const FIELDS: &str = "urn:dsm:field:";
/// The square root, which SPARQL leaves to extensions.
pub const SQRT: &str = "http://www.w3.org/2005/xpath-functions/math#sqrt";

/// The property that holds a field.
pub fn field_iri(name: &str) -> String {
    format!("{FIELDS}{}", escaped(name))
}

/// The event that has this number in a stream's archive.
pub fn event_iri(stream: &str, number: u64) -> String {
    format!("{NAMESPACE}event:{}:{number}", escaped(stream))
}

fn escaped(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    name.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
