//! Reads triple patterns.

use super::Outcome;
use super::text::{Cursor, Kind, Prefixes, RDF, Token, sparql_string};
use dsm_runtime::{Problem, Span};

#[derive(Clone, PartialEq)]
pub enum Term {
    Variable(String),
    Iri(String),
    /// As SPARQL writes it.
    Literal(String),
}

impl Term {
    pub fn variable(&self) -> Option<&str> {
        if let Self::Variable(name) = self { Some(name) } else { None }
    }

    pub fn iri(&self) -> Option<&str> {
        if let Self::Iri(iri) = self { Some(iri) } else { None }
    }

    /// In SPARQL, with each variable as `name` calls it.
    pub fn spell(&self, prefixes: &Prefixes, name: &dyn Fn(&str) -> String) -> String {
        match self {
            Self::Variable(variable) => name(variable),
            Self::Iri(iri) => prefixes.spell(iri),
            Self::Literal(text) => text.clone(),
        }
    }
}

pub struct Pattern {
    /// The subject, the property and the object.
    pub terms: [Term; 3],
    pub spans: [Span; 3],
}

impl Pattern {
    /// The class that it asks for, if it is `… rdf:type <class>`.
    pub fn class(&self) -> Option<&str> {
        self.terms[2].iri().filter(|_| self.terms[1].iri().and_then(|iri| iri.strip_prefix(RDF)) == Some("type"))
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter_map(Term::variable)
    }
}

/// What follows `{`, up to and with the `}`. As in SPARQL, `;` keeps the subject and `,` the property too.
pub fn group(cursor: &mut Cursor<'_>, patterns: &mut Vec<Pattern>) -> Outcome<()> {
    while !cursor.eat("}") {
        let subject = resource(cursor, "a variable, an IRI or `}`")?;
        loop {
            let property = match cursor.next_if(|token| token.written == "a") {
                Some(token) => (Term::Iri(format!("{RDF}type")), token.span.clone()),
                None => resource(cursor, "a property")?,
            };
            loop {
                let parts = [subject.clone(), property.clone(), object(cursor)?];
                patterns.push(Pattern { terms: parts.clone().map(|part| part.0), spans: parts.map(|part| part.1) });
                if !cursor.eat(",") {
                    break;
                }
            }
            if !cursor.eat(";") || cursor.rest.first().is_some_and(|next| next.is("}") || next.is(".")) {
                break;
            }
        }
        if !cursor.eat(".") && !cursor.rest.first().is_some_and(|next| next.is("}")) {
            return Err(cursor.expected("`.` or `}`"));
        }
    }
    Ok(())
}

fn iri(token: &Token) -> Outcome<String> {
    match token.value.contains(['{', '}']) {
        true => Err(Problem::new("only `annotate` can put a field into an IRI").at(&token.span)),
        false => Ok(token.value.clone()),
    }
}

fn resource(cursor: &mut Cursor<'_>, wanted: &str) -> Outcome<(Term, Span)> {
    if let Some(token) = cursor.next_if(|token| token.kind == Kind::Variable) {
        return Ok((Term::Variable(token.value.clone()), token.span.clone()));
    }
    let token = cursor.take(Kind::Iri, wanted)?;
    Ok((Term::Iri(iri(token)?), token.span.clone()))
}

fn object(cursor: &mut Cursor<'_>) -> Outcome<(Term, Span)> {
    let sign = if cursor.eat("-") { "-" } else { "" };
    let is_number = |token: &Token| token.kind == Kind::Number && token.written.parse::<f64>().is_ok();
    if let Some(token) =
        cursor.next_if(|token| is_number(token) || sign.is_empty() && (token.is("true") || token.is("false")))
    {
        return Ok((Term::Literal(format!("{sign}{}", token.written.to_lowercase())), token.span.clone()));
    }
    if !sign.is_empty() {
        return Err(cursor.expected("a number"));
    }
    let Some(token) = cursor.next_if(|token| token.kind == Kind::String) else {
        return resource(cursor, "a variable, an IRI or a literal");
    };
    let mut literal = sparql_string(&token.value);
    if cursor.eat("^^") {
        literal += &format!("^^<{}>", iri(cursor.take(Kind::Iri, "a datatype")?)?);
    }
    for mark in std::iter::once("@").chain(std::iter::repeat("-")) {
        if !cursor.eat(mark) {
            break;
        }
        literal += &format!("{mark}{}", cursor.take(Kind::Word, "a language")?.written);
    }
    Ok((Term::Literal(literal), token.span.clone()))
}
