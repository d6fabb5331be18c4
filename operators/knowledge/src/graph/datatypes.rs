//! Which values the datatypes of XML Schema hold.

use oxigraph::model::Term;
use oxigraph::model::vocab::{rdf, rdfs, xsd};

const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
const PLAIN_LITERAL: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#PlainLiteral";

/// The datatypes of whole numbers, with their least and greatest values.
const WHOLE: [(&str, i128, i128); 13] = [
    ("integer", i128::MIN, i128::MAX),
    ("nonNegativeInteger", 0, i128::MAX),
    ("positiveInteger", 1, i128::MAX),
    ("nonPositiveInteger", i128::MIN, 0),
    ("negativeInteger", i128::MIN, -1),
    ("long", i64::MIN as i128, i64::MAX as i128),
    ("int", i32::MIN as i128, i32::MAX as i128),
    ("short", i16::MIN as i128, i16::MAX as i128),
    ("byte", i8::MIN as i128, i8::MAX as i128),
    ("unsignedLong", 0, u64::MAX as i128),
    ("unsignedInt", 0, u32::MAX as i128),
    ("unsignedShort", 0, u16::MAX as i128),
    ("unsignedByte", 0, u8::MAX as i128),
];

pub fn is_datatype(term: &Term) -> bool {
    let Term::NamedNode(iri) = term else { return false };
    iri.as_str().starts_with(XSD) || *iri == rdfs::LITERAL || *iri == rdf::LANG_STRING || iri.as_str() == PLAIN_LITERAL
}

/// The bounds of a datatype of whole numbers.
pub fn whole_numbers(datatype: &str) -> Option<std::ops::RangeInclusive<i128>> {
    let name = datatype.strip_prefix(XSD)?;
    WHOLE.iter().find(|(known, ..)| *known == name).map(|&(_, least, greatest)| least..=greatest)
}

/// Whether a [canonical](super::canonical) term is a value of a datatype.
pub fn holds(datatype: &Term, value: &Term) -> bool {
    let (Term::NamedNode(datatype), Term::Literal(value)) = (datatype, value) else { return false };
    let is_decimal = [xsd::INTEGER, xsd::DECIMAL].contains(&value.datatype());
    if let Some(bounds) = whole_numbers(datatype.as_str()) {
        return is_decimal && value.value().parse().is_ok_and(|number| bounds.contains(&number));
    }
    match datatype.as_ref() {
        rdfs::LITERAL => true,
        xsd::DECIMAL => is_decimal,
        plain if plain.as_str() == PLAIN_LITERAL => [xsd::STRING, rdf::LANG_STRING].contains(&value.datatype()),
        other => other == value.datatype(),
    }
}
