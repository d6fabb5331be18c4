//! Reads ontology files.

use super::graph::{Graph, MAX_TRIPLES, canonical};
use super::term::is_iri;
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
    let text = bytes.and_then(|bytes| dsm_runtime::text::decode(&bytes).map(String::from).map_err(io::Error::other));
    text.map_err(|error| Problem::new(format!("cannot read {}: {error}", shown(path))))
}

pub fn shown(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).display().to_string()
}

/// The name of a document's first element, without its prefix.
fn root_element(text: &str) -> Option<&str> {
    let mut rest = text;
    loop {
        rest = rest.split_once('<')?.1;
        if rest.starts_with("!--") {
            rest = rest.split_once("-->")?.1;
        } else if !rest.starts_with(['?', '!']) {
            return rest.split(|c: char| c.is_whitespace() || c == '>').next()?.rsplit(':').next();
        }
    }
}

/// `.owl` stands for any syntax, so the content decides where it can. An error is the name of a syntax that is not read.
fn syntax(path: &Path, bytes: &[u8]) -> Result<RdfFormat, &'static str> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 16)]);
    let first = head.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or("");
    let starts = |words: &[&str]| words.iter().any(|word| first.starts_with(word));
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_xml =
        starts(&["<?xml", "<!", "<rdf:RDF", "<RDF", "<Ontology"]) || starts(&["<"]) && first.contains(" xmlns");
    match extension.as_str() {
        _ if is_xml && root_element(&head) == Some("Ontology") && !head.contains("rdf:about") => Err("OWL/XML"),
        _ if is_xml => Ok(RdfFormat::RdfXml),
        _ if starts(&["Prefix(", "Ontology("]) => Err("OWL's functional syntax"),
        _ if starts(&["Prefix: ", "Ontology:"]) => Err("OWL's Manchester syntax"),
        "nt" => Ok(RdfFormat::NTriples),
        "nq" => Ok(RdfFormat::NQuads),
        "trig" => Ok(RdfFormat::TriG),
        _ if extension.starts_with("json") || starts(&["{"]) => Ok(RdfFormat::JsonLd { profile: Default::default() }),
        _ => Ok(RdfFormat::Turtle),
    }
}

fn line_too_deep(json: &[u8]) -> Option<usize> {
    let (mut line, mut depth, mut in_string, mut escaped) = (1, 0usize, false, false);
    for &byte in json {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\n' => line += 1,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string && depth == MAX_JSON_DEPTH => return Some(line),
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// Gives a line at a time, so that the place of an error is known even if the parser does not tell.
struct Lines<'a> {
    bytes: &'a [u8],
    given: &'a Cell<usize>,
}

impl Read for Lines<'_> {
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
pub fn parse(path: &Path, bytes: &[u8], number: usize, graph: &mut Graph) -> Result<(), Problem> {
    let format = syntax(path, bytes).map_err(|name| {
        Problem::new(format!("{} is in {name}, which dsm does not read", shown(path)))
            .hint("save it as Turtle or RDF/XML in Protégé, or run `robot convert --input FILE --output FILE.ttl`")
    })?;
    if let Some(line) = matches!(format, RdfFormat::JsonLd { .. }).then(|| line_too_deep(bytes)).flatten() {
        return Err(Problem::new(format!(
            "{}:{line}: brackets are nested more than {MAX_JSON_DEPTH} deep",
            shown(path)
        )));
    }
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let base = format!("file:///{}", file.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_"));
    let parser = RdfParser::from_format(format).with_base_iri(base).unwrap_or_else(|_| RdfParser::from_format(format));

    // Published ontologies have IRIs with a bare `%`. Only such a file is spared the parser's checks.
    match add_triples(parser.clone(), path, bytes, number, graph) {
        Err(problem) if problem.message.contains("IRI percent encoding") => {
            add_triples(parser.lenient(), path, bytes, number, graph)
        }
        outcome => outcome,
    }
}

fn add_triples(parser: RdfParser, path: &Path, bytes: &[u8], number: usize, graph: &mut Graph) -> Result<(), Problem> {
    let (given, mut blanks) = (Cell::new(0), HashMap::new());
    let mut rename = |blank: BlankNode| {
        let next = blanks.len();
        BlankNode::new_unchecked(format!("file{number}n{}", blanks.entry(blank).or_insert(next)))
    };
    for quad in parser.for_reader(Lines { bytes, given: &given }) {
        let quad = quad.map_err(|error| explain(path, &error, &bytes[..given.get().saturating_sub(1)]))?;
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
            let line = memchr::memchr_iter(b'\n', &bytes[..given.get().saturating_sub(1)]).count() + 1;
            return Err(Problem::new(format!("{}:{line}: {term} is not an IRI", shown(path))));
        }
        graph.insert(triple);
        if graph.is_full() {
            let limit = format!("the store holds at most {MAX_TRIPLES} triples, with those inferred");
            return Err(Problem::new(format!("{} is too large: {limit}", shown(path))));
        }
    }
    Ok(())
}

fn explain(path: &Path, error: &RdfParseError, read: &[u8]) -> Problem {
    let place = if let RdfParseError::Syntax(error) = error { error.location() } else { None };
    let line = place.map_or_else(|| memchr::memchr_iter(b'\n', read).count() as u64, |place| place.start.line) + 1;
    let text = error.to_string();
    let cause =
        text.strip_prefix("Parser error").and_then(|rest| rest.split_once(": ")).map_or(&*text, |parts| parts.1);
    let problem = Problem::new(format!("{}:{line}: {cause}", shown(path)));
    if cause.contains("remote context") {
        return problem.hint("dsm fetches nothing; put the `@context` itself in the file");
    }
    problem
}
