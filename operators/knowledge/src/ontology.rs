//! A network's ontologies, from the check to the moment that they fill the store.

use super::Store;
use super::graph::Graph;
use super::load::{self, Notes};
use super::logic::{is_logic, read_logic};
use super::sparql::{self, Asserted};
use super::vocabulary::Names;
use dsm_runtime::rdf::Vocabulary;
use dsm_runtime::state::Saved;
use dsm_runtime::{Network, Problem, Resource, ResourceArgs, ResourceLoader, Result, Services, Subject};
use oxigraph::model::{NamedNode, NamedNodeRef, Term};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

/// The name of the semantic store as a shared resource. Checkpoints hold it.
pub(crate) const RESOURCE: &str = "store";
/// The most warnings about axioms that a network shows. A published ontology can draw a thousand.
const MAX_WARNINGS: usize = 10;

/// The graph that was read last. A network is checked several times before it starts, and its files are parsed once.
#[derive(Default)]
struct Last {
    contents: u64,
    graph: Weak<Graph>,
    notes: Arc<Notes>,
    /// Keeps it until a store has it. From then on the store can change it without making a copy.
    keep: Option<Arc<Graph>>,
}

#[derive(Default)]
pub struct Loader(Arc<Mutex<Last>>);

impl Loader {
    /// The graph of these files, and what else they hold.
    pub(super) fn read(&self, files: &[PathBuf]) -> Result<(HashedGraph, Arc<Notes>), Problem> {
        let texts = files.iter().map(|path| load::read(path).map_err(|problem| load::blame(path, problem)));
        let texts = texts.collect::<Result<Vec<_>, _>>()?;
        let mut hasher = DefaultHasher::new();
        (files, &texts).hash(&mut hasher);
        let contents = hasher.finish();
        let mut last = self.0.lock();
        if let Some(graph) = last.graph.upgrade().filter(|_| last.contents == contents) {
            return Ok(((graph, contents), last.notes.clone()));
        }
        *last = Last::default();
        let (graph, notes) = load::graph(files, texts)?;
        let graph = Arc::new(graph);
        *last = Last { contents, graph: Arc::downgrade(&graph), notes: Arc::new(notes), keep: Some(graph.clone()) };
        Ok(((graph, contents), last.notes.clone()))
    }
}

/// The first of these warnings, and one that counts the others.
pub(super) fn abridged(warnings: &[Problem]) -> Vec<Problem> {
    let mut shown: Vec<Problem> = warnings.iter().take(MAX_WARNINGS).cloned().collect();
    if let Some(next) = warnings.get(MAX_WARNINGS) {
        let message = format!("there are more warnings about axioms, {} in all", warnings.len());
        let summary = Problem::new(message).hint("`dsm store check FILE…` shows them all");
        shown.push(summary.about(next.subject.clone()).as_warning());
    }
    shown
}

impl ResourceLoader for Loader {
    fn name(&self) -> &'static str {
        RESOURCE
    }

    fn files(&self, network: &Network) -> Vec<PathBuf> {
        network.ontologies.clone()
    }

    fn load(&self, args: &ResourceArgs<'_>) -> Result<Option<Arc<dyn Resource>>, Problem> {
        let network = args.network();
        let endpoint = super::remote::endpoint::endpoint(args)?;
        for (package, contents) in &network.packages {
            for (name, namespace) in &contents.prefixes {
                NamedNode::new(namespace).map_err(|error| {
                    Problem::new(format!("<{namespace}> is not an IRI: {error}"))
                        .about(Subject::Prefix(package.clone(), name.clone()))
                })?;
            }
        }
        let (texts, files): (Vec<_>, Vec<_>) = network.ontologies.iter().cloned().partition(|path| is_logic(path));
        let texts = texts.iter().map(|path| read_logic(path)).collect::<Result<_, _>>()?;
        if let Some(file) = files.first().filter(|_| endpoint.is_some()) {
            let problem = Problem::new("a network with a `store` cannot also import an ontology");
            return Err(problem.hint("load the file into that store").about(Subject::Ontology(file.clone())));
        }
        let (files, notes) = (!files.is_empty()).then(|| self.read(&files)).transpose()?.unzip();
        let names = Names {
            files: Arc::new(Mutex::new(files)),
            asserted: Arc::new(Asserted::of(network)),
            is_remote: endpoint.is_some(),
        };
        Ok(Some(Arc::new(Ontology {
            vocabulary: Box::new(names.clone()),
            names,
            notes: notes.unwrap_or_default(),
            texts,
            remote: endpoint.as_ref().map(super::remote::Settings::new).transpose()?,
            last: self.0.clone(),
        })))
    }
}

/// What a network's files say, with what follows. A plan gets it from `Args::resource`.
pub struct Ontology {
    pub(super) names: Names,
    /// The same, as the compiler of queries sees it.
    vocabulary: Box<dyn Vocabulary>,
    notes: Arc<Notes>,
    remote: Option<super::remote::Settings>,
    /// The imported rules and invariants.
    pub(super) texts: Vec<dsm_diagnostics::SourceFile>,
    last: Arc<Mutex<Last>>,
}

impl Ontology {
    fn graph(&self) -> Option<Arc<Graph>> {
        self.names.graph()
    }

    /// Whether the store will never hold anything.
    pub fn is_empty(&self) -> bool {
        self.remote.is_none() && self.graph().is_none() && self.names.asserted.iris.is_empty()
    }

    /// The triples that have this subject, predicate and object, where they are given.
    pub fn matching(&self, pattern: [Option<&Term>; 3]) -> Vec<[Term; 3]> {
        self.graph().map(|graph| graph.triples(pattern)).unwrap_or_default()
    }

    /// Every IRI that the files or an `assert` name.
    pub(super) fn iris(&self) -> Vec<String> {
        self.graph()
            .unwrap_or_default()
            .iris()
            .map(String::from)
            .chain(self.names.asserted.iris.iter().cloned())
            .collect()
    }

    pub(super) fn is_asserted(&self, iri: &str) -> bool {
        self.names.asserted.iris.contains(iri)
    }

    /// A warning if the store has never seen this class or property. `spell` writes the nearest name as the user would.
    pub fn check_name(&self, what: &str, iri: &str, spell: impl Fn(&str) -> String) -> Option<Problem> {
        let graph = self.graph().unwrap_or_default();
        self.remote.is_none().then(|| check_name(&graph, &self.names.asserted.iris, what, iri, spell)).flatten()
    }
}

/// As [`Ontology::check_name`], for a graph and the names that can be `asserted` in it.
pub(super) fn check_name(
    graph: &Graph,
    asserted: &HashSet<String>,
    what: &str,
    iri: &str,
    spell: impl Fn(&str) -> String,
) -> Option<Problem> {
    if asserted.contains(iri) || graph.knows(NamedNodeRef::new_unchecked(iri).into()) {
        return None;
    }
    let (namespace, name) = sparql::split(iri);
    let mut known: Vec<_> = graph.iris().chain(asserted.iter().map(String::as_str)).map(sparql::split).collect();
    known.sort_unstable_by_key(|&(other, name)| (other != namespace, other, name));
    let meant = dsm_runtime::nearest(name, known.iter().map(|(_, name)| *name));
    let problem = Problem::new(format!("the store has no {what} `{}`", spell(iri))).as_warning();
    Some(match known.iter().find(|(_, name)| Some(*name) == meant) {
        Some((namespace, name)) => problem.hint(format!("did you mean `{}`?", spell(&format!("{namespace}{name}")))),
        None => problem,
    })
}

impl Resource for Ontology {
    fn interface(&self) -> &dyn std::any::Any {
        &self.vocabulary
    }

    fn warnings(&self) -> Vec<Problem> {
        abridged(&self.notes.warnings)
    }

    fn restore(&self, services: &Services, saved: &Saved) -> Result<()> {
        services.get::<Store>().embedded.restore(saved)
    }

    fn install(&self, services: &Services) {
        self.last.lock().keep = None;
        let store = services.get::<Store>();
        store.use_backend(self.remote.as_ref().and_then(|remote| remote.backend(services)));
        if store.embedded.install(self.names.files.lock().take()) {
            store.note_change();
        }
    }

    fn save(&self, services: &Services, whole: bool) -> Result<Option<Saved>> {
        services.get::<Store>().embedded.save(whole)
    }
}

/// The graph of some files, and the hash of their contents.
pub(super) type HashedGraph = (Arc<Graph>, u64);
