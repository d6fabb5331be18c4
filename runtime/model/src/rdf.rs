//! What the semantic store and the compiler of queries share: the RDF names of exported events, and a [`Vocabulary`].

use crate::Type;
use std::collections::BTreeSet;

/// What a network's ontologies say about names.
pub trait Vocabulary: Send + Sync {
    /// The local names that can stand for this one: first those of equivalent and narrower classes and properties, and then
    /// those of the next wider.
    fn synonyms(&self, name: &str) -> [BTreeSet<String>; 2];

    /// A type that holds all the values of a property, if it has any.
    fn type_of_values(&self, property: &str) -> Option<Type>;
}

/// Has the properties `stream`, `timestamp` and `sequence`.
pub const NAMESPACE: &str = "urn:dsm:";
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
