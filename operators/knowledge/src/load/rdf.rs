//! Reads the syntaxes of RDF, and places their errors.

use super::{FileTriples, syntax};
use crate::term::is_iri;
use dsm_diagnostics::{Location, Span};
use dsm_runtime::Problem;
use oxigraph::io::{RdfFormat, RdfParseError, RdfParser};
use oxigraph::model::{TermRef, Triple};
use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

/// The JSON-LD parser recurses.
const MAX_JSON_DEPTH: usize = 32;

/// For an error so early in a file that it may be in another syntax altogether.
fn other_syntax_hint(path: &Path) -> String {
    format!(
        "its extension says {}; Turtle needs `.ttl`, and RDF/XML or OWL/XML `.owl`. Convert OWL's functional and Manchester \
         syntaxes with Protégé, or with `robot convert --input FILE --output FILE.ttl`",
        syntax(path).name()
    )
}

/// The first bracket that nests too deep.
fn too_deep(json: &str) -> Option<Span> {
    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string && depth == MAX_JSON_DEPTH => return Some(at..at + 1),
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// Gives a line at a time, so that the place of an error is known even if the parser does not tell.
struct LineReader<'a> {
    bytes: &'a [u8],
    given: &'a Cell<usize>,
}

impl Read for LineReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let rest = &self.bytes[self.given.get()..];
        let rest = &rest[..rest.len().min(buffer.len())];
        let size = memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        buffer[..size].copy_from_slice(&rest[..size]);
        self.given.set(self.given.get() + size);
        Ok(size)
    }
}

/// Adds a file's triples, of whatever graph.
pub fn parse(path: &Path, text: &str, base: &str, into: &mut FileTriples<'_>) -> Result<(), Problem> {
    let format = syntax(path);
    if matches!(format, RdfFormat::JsonLd { .. })
        && let Some(span) = too_deep(text)
    {
        let problem = Problem::new(format!("brackets are nested more than {MAX_JSON_DEPTH} deep"));
        return Err(problem.in_file(Location::of_span(path, text, &span)));
    }
    let parser = RdfParser::from_format(format).with_base_iri(base).unwrap_or_else(|_| RdfParser::from_format(format));

    // Published ontologies have IRIs with a bare `%`. Only such a file is spared the parser's checks.
    let outcome = match add_triples(parser.clone(), path, text, into) {
        Err(LoadError::BarePercent(_)) => {
            into.start_again();
            add_triples(parser.lenient(), path, text, into)
        }
        outcome => outcome,
    };
    outcome.map_err(|(LoadError::BarePercent(problem) | LoadError::Other(problem))| problem)
}

enum LoadError {
    /// An IRI has a `%` that starts no escape.
    BarePercent(Problem),
    Other(Problem),
}

fn add_triples(parser: RdfParser, path: &Path, text: &str, into: &mut FileTriples<'_>) -> Result<(), LoadError> {
    let given = Cell::new(0usize);
    let last_byte_given = || given.get().saturating_sub(1);
    let last_line_given = || Location::of_line_at(path, text, last_byte_given());
    let mut quads = parser.for_reader(LineReader { bytes: text.as_bytes(), given: &given });
    for (count, quad) in quads.by_ref().enumerate() {
        let triple = Triple::from(quad.map_err(|error| {
            let location = span_of(&error).map_or_else(last_line_given, |span| Location::of_span(path, text, &span));
            match explain(&error, location) {
                LoadError::Other(problem) if count == 0 && problem.hint.is_none() => {
                    LoadError::Other(problem.hint(other_syntax_hint(path)))
                }
                error => error,
            }
        })?);
        let terms = [triple.subject.as_ref().into(), triple.predicate.as_ref().into(), triple.object.as_ref()];
        if let Some(term) = terms.iter().find(|term| matches!(term, TermRef::NamedNode(iri) if !is_iri(iri.as_str()))) {
            let problem = Problem::new(format!("{term} is not an IRI"));
            return Err(LoadError::Other(problem.in_file(last_line_given())));
        }
        into.add(triple, last_byte_given()).map_err(LoadError::Other)?;
    }
    into.note_prefixes(quads.prefixes());
    Ok(())
}

/// Where an error is, if the parser tells. That of RDF/XML never does.
fn span_of(error: &RdfParseError) -> Option<Span> {
    let RdfParseError::Syntax(error) = error else { return None };
    let range = error.location()?;
    Some(range.start.offset as usize..range.end.offset as usize)
}

/// `RdfParseError` gives its cause only as text, which may start `Parser error at line 3 column 1: `.
/// This is the one function that reads that text.
fn explain(error: &RdfParseError, location: Location) -> LoadError {
    let text = error.to_string();
    let after_place = text.strip_prefix("Parser error").and_then(|rest| rest.split_once(": "));
    let cause = after_place.map_or(&*text, |(_, cause)| cause);
    let problem = Problem::new(cause).in_file(location);
    if cause.contains("IRI percent encoding") {
        LoadError::BarePercent(problem)
    } else if cause.contains("remote context") {
        LoadError::Other(problem.hint("dsm fetches nothing; put the `@context` itself in the file"))
    } else {
        LoadError::Other(problem)
    }
}
