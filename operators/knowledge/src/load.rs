//! Reads ontology files.

use super::graph::{Graph, MAX_TRIPLES, canonical};
use super::term::is_iri;
use dsm_diagnostics::{Location, Span};
use dsm_runtime::Problem;
use oxigraph::io::{RdfFormat, RdfParseError, RdfParser};
use oxigraph::model::{BlankNode, NamedOrBlankNode, Term, TermRef, Triple};
use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 256 << 20;
/// The JSON-LD parser recurses.
const MAX_JSON_DEPTH: usize = 32;

pub fn read(path: &Path) -> Result<String, Problem> {
    // Opening a pipe would wait for its writer.
    let bytes = path.metadata().and_then(|file| match file.len() {
        _ if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        ..=MAX_BYTES => std::fs::read(path),
        _ => Err(io::Error::other(format!("an ontology can be at most {} MiB", MAX_BYTES >> 20))),
    });
    let text = bytes.and_then(|bytes| dsm_runtime::text::decode(&bytes).map_err(io::Error::other));
    text.map_err(|error| Problem::new(format!("cannot read {}: {error}", shown(path).display())))
}

/// A path as the user would type it in the working directory.
pub fn shown(path: &Path) -> &Path {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path)
}

/// The syntax that a file's extension stands for.
fn syntax(path: &Path) -> RdfFormat {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "rdf" | "rdfs" | "owl" | "xml" => RdfFormat::RdfXml,
        "nt" => RdfFormat::NTriples,
        "nq" => RdfFormat::NQuads,
        "trig" => RdfFormat::TriG,
        "jsonld" | "json" => RdfFormat::JsonLd { profile: Default::default() },
        _ => RdfFormat::Turtle,
    }
}

/// For an error so early in a file that it may be in another syntax altogether.
fn other_syntax_hint(path: &Path) -> String {
    format!(
        "its extension says {}; Turtle needs `.ttl`, and RDF/XML `.rdf` or `.owl`. Convert OWL/XML and OWL's other syntaxes \
         with Protégé, or with `robot convert --input FILE --output FILE.ttl`",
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

/// Adds a file's triples, of whatever graph. Blank nodes are named by the file's `number` and their order, so that they are
/// the same on every run.
pub fn parse(path: &Path, text: &str, number: usize, graph: &mut Graph) -> Result<(), Problem> {
    let path = shown(path);
    let format = syntax(path);
    if matches!(format, RdfFormat::JsonLd { .. })
        && let Some(span) = too_deep(text)
    {
        let problem = Problem::new(format!("brackets are nested more than {MAX_JSON_DEPTH} deep"));
        return Err(problem.in_file(Location::of_span(path, text, &span)));
    }
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let base = format!("file:///{}", file.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_"));
    let parser = RdfParser::from_format(format).with_base_iri(base).unwrap_or_else(|_| RdfParser::from_format(format));

    // Published ontologies have IRIs with a bare `%`. Only such a file is spared the parser's checks.
    let outcome = match add_triples(parser.clone(), path, text, number, graph) {
        Err(LoadError::BarePercent(_)) => add_triples(parser.lenient(), path, text, number, graph),
        outcome => outcome,
    };
    outcome.map_err(|(LoadError::BarePercent(problem) | LoadError::Other(problem))| problem)
}

enum LoadError {
    /// An IRI has a `%` that starts no escape.
    BarePercent(Problem),
    Other(Problem),
}

fn add_triples(parser: RdfParser, path: &Path, text: &str, number: usize, graph: &mut Graph) -> Result<(), LoadError> {
    let given = Cell::new(0usize);
    let last_line_given = || Location::of_line_at(path, text, given.get().saturating_sub(1));
    let mut blanks = HashMap::new();
    let mut rename = |blank: BlankNode| {
        let next = blanks.len();
        BlankNode::new_unchecked(format!("file{number}n{}", blanks.entry(blank).or_insert(next)))
    };
    for (count, quad) in parser.for_reader(LineReader { bytes: text.as_bytes(), given: &given }).enumerate() {
        let quad = quad.map_err(|error| {
            let location = span_of(&error).map_or_else(last_line_given, |span| Location::of_span(path, text, &span));
            // The root of OWL/XML reads as one triple of RDF/XML.
            let is_early = count <= usize::from(syntax(path) == RdfFormat::RdfXml);
            match explain(&error, location) {
                LoadError::Other(problem) if is_early && problem.hint.is_none() => {
                    LoadError::Other(problem.hint(other_syntax_hint(path)))
                }
                error => error,
            }
        })?;
        let subject = match quad.subject {
            NamedOrBlankNode::BlankNode(blank) => rename(blank).into(),
            named => named,
        };
        let object = match quad.object {
            Term::BlankNode(blank) => rename(blank).into(),
            other => canonical(other),
        };
        let triple = Triple::new(subject, quad.predicate, object);
        let terms = [triple.subject.as_ref().into(), triple.predicate.as_ref().into(), triple.object.as_ref()];
        if let Some(term) = terms.iter().find(|term| matches!(term, TermRef::NamedNode(iri) if !is_iri(iri.as_str()))) {
            let problem = Problem::new(format!("{term} is not an IRI"));
            return Err(LoadError::Other(problem.in_file(last_line_given())));
        }
        graph.insert(triple);
        if graph.is_full() {
            let limit = format!("the store holds at most {MAX_TRIPLES} triples, with those inferred");
            return Err(LoadError::Other(Problem::new(format!("{} is too large: {limit}", path.display()))));
        }
    }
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
