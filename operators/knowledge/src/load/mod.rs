//! Reads ontology files into a graph.

mod owl_xml;
mod rdf;

use super::graph::{Finding, Graph, Ids, MAX_TRIPLES, canonical};
use dsm_diagnostics::Location;
use dsm_runtime::{Problem, Subject};
use foldhash::HashMap;
use oxigraph::io::RdfFormat;
use oxigraph::model::{BlankNode, NamedOrBlankNode, Term, Triple};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 256 << 20;

/// What files hold besides their triples.
#[derive(Default)]
pub struct Notes {
    /// One for each axiom that is contradicted, and then for each that is not used, in the order of the files.
    pub warnings: Vec<Problem>,
    /// Of two with one name, the later file's.
    pub prefixes: BTreeMap<String, String>,
}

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

/// The syntax that a file's extension stands for. OWL/XML shares those of RDF/XML, and is told from it by its root.
fn syntax(path: &Path) -> RdfFormat {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "rdf" | "rdfs" | "owl" | "owx" | "xml" => RdfFormat::RdfXml,
        "nt" => RdfFormat::NTriples,
        "nq" => RdfFormat::NQuads,
        "trig" => RdfFormat::TriG,
        "jsonld" | "json" => RdfFormat::JsonLd { profile: Default::default() },
        _ => RdfFormat::Turtle,
    }
}

/// The graph of these files, which have these texts, with all that follows.
pub fn graph(files: &[PathBuf], texts: Vec<String>) -> Result<(Graph, Notes), Problem> {
    let mut graph = Graph::default();
    let mut notes = Notes::default();
    let mut lines = Vec::new();
    for (number, (path, text)) in files.iter().zip(texts).enumerate() {
        let mut triples = FileTriples {
            graph: &mut graph,
            prefixes: &mut notes.prefixes,
            path: shown(path),
            text: &text,
            number,
            blanks: HashMap::default(),
            lines: Vec::new(),
            counted: 0,
        };
        triples.parse().map_err(|problem| blame(path, problem))?;
        lines.push(triples.lines);
    }
    graph.infer();
    if let Some(last) = files.last().filter(|_| graph.is_full()) {
        return Err(blame(last, too_large(shown(last))));
    }
    for findings in graph.review() {
        notes.warnings.extend(place(findings, files, &lines));
    }
    Ok((graph, notes))
}

pub fn blame(path: &Path, problem: Problem) -> Problem {
    problem.about(Subject::Ontology(path.into()))
}

fn too_large(path: &Path) -> Problem {
    let limit = format!("the store holds at most {MAX_TRIPLES} triples, with those inferred");
    Problem::new(format!("{} is too large: {limit}", path.display()))
}

/// A warning for each finding, at the first line that states its axiom.
fn place(findings: Vec<Finding>, files: &[PathBuf], lines: &[Vec<(Ids, u32)>]) -> Vec<Problem> {
    let mut unplaced: HashMap<Ids, Finding> = findings.into_iter().map(|finding| (finding.axiom, finding)).collect();
    let mut warnings = Vec::new();
    for (path, lines) in files.iter().zip(lines) {
        for (triple, line) in lines {
            if let Some(Finding { message, hint, .. }) = unplaced.remove(triple) {
                let mut warning = Problem::new(message).in_file(Location::of_line(shown(path), *line as usize));
                warning.hint = hint;
                warnings.push(blame(path, warning.as_warning()));
            }
        }
    }
    warnings
}

/// Takes the triples of one file.
struct FileTriples<'a> {
    graph: &'a mut Graph,
    prefixes: &'a mut BTreeMap<String, String>,
    path: &'a Path,
    text: &'a str,
    /// Blank nodes are named by the file's number and their order, so that they are the same on every run.
    number: usize,
    blanks: HashMap<BlankNode, usize>,
    /// Each triple, with its line.
    lines: Vec<(Ids, u32)>,
    /// The offset of the last of them.
    counted: usize,
}

impl FileTriples<'_> {
    fn parse(&mut self) -> Result<(), Problem> {
        let Self { path, text, .. } = *self;
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let base = format!("file:///{}", file.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_"));
        let is_xml = syntax(path) == RdfFormat::RdfXml;
        let Some(mut reader) = is_xml.then(|| owl_xml::Reader::open(text, &base)).flatten() else {
            return rdf::parse(path, text, &base, self);
        };
        let placed = |error: owl_xml::SyntaxError| {
            Problem::new(error.message).in_file(Location::of_line_at(path, text, error.offset))
        };
        while let Some((triples, offset)) = reader.next_axiom().map_err(placed)? {
            triples.into_iter().try_for_each(|triple| self.add(triple, offset))?;
        }
        self.prefixes.extend(reader.prefixes);
        Ok(())
    }

    /// The file is read a second time, and gives the same triples first.
    fn start_again(&mut self) {
        self.blanks.clear();
        self.lines.clear();
        self.counted = 0;
    }

    /// `offset` is where the triple stands, and is never less than the one before.
    fn add(&mut self, triple: Triple, offset: usize) -> Result<(), Problem> {
        let subject = match triple.subject {
            NamedOrBlankNode::BlankNode(blank) => self.rename(blank).into(),
            named => named,
        };
        let object = match triple.object {
            Term::BlankNode(blank) => self.rename(blank).into(),
            other => canonical(other),
        };
        let passed = memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.counted..offset]).count();
        let line = self.lines.last().map_or(1, |(_, line)| *line) + passed as u32;
        self.counted = offset;
        self.lines.push((self.graph.insert(Triple::new(subject, triple.predicate, object)), line));
        if self.graph.is_full() { Err(too_large(self.path)) } else { Ok(()) }
    }

    fn rename(&mut self, blank: BlankNode) -> BlankNode {
        let next = self.blanks.len();
        BlankNode::new_unchecked(format!("file{}n{}", self.number, self.blanks.entry(blank).or_insert(next)))
    }

    fn note_prefixes<'p>(&mut self, prefixes: impl Iterator<Item = (&'p str, &'p str)>) {
        self.prefixes.extend(prefixes.map(|(name, namespace)| (name.into(), namespace.into())));
    }
}
