//! A network's ontologies, from the check to the moment that they fill the store.

use super::graph::Graph;
use super::logic::{is_logic, read_logic};
use super::{Store, load, sparql, vocabulary};
use dsm_runtime::rdf::Vocabulary;
use dsm_runtime::state::Saved;
use dsm_runtime::{Network, Problem, Resource, ResourceArgs, ResourceLoader, Result, Services, Subject, Type};
use oxigraph::model::{NamedNode, NamedNodeRef, Term};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

/// The name of the semantic store as a shared resource. Checkpoints hold it.
pub(crate) const RESOURCE: &str = "store";

/// The graph that was read last. A network is checked several times before it starts, and its files are parsed once.
#[derive(Default)]
struct Last {
    contents: u64,
    graph: Weak<Graph>,
    /// Keeps it until a store has it. From then on the store can change it without making a copy.
    keep: Option<Arc<Graph>>,
}

#[derive(Default)]
pub struct Loader(Arc<Mutex<Last>>);

impl Loader {
    /// The graph of these files, and the hash of their contents.
    pub(super) fn read(&self, files: &[PathBuf]) -> Result<(Arc<Graph>, u64), Problem> {
        let blame = |path: &PathBuf, problem: Problem| problem.about(Subject::Ontology(path.clone()));
        let texts = files.iter().map(|path| load::read(path).map_err(|problem| blame(path, problem)));
        let texts = texts.collect::<Result<Vec<_>, _>>()?;
        let mut hasher = DefaultHasher::new();
        (files, &texts).hash(&mut hasher);
        let (contents, mut last) = (hasher.finish(), self.0.lock());
        if let Some(graph) = last.graph.upgrade().filter(|_| last.contents == contents) {
            return Ok((graph, contents));
        }
        *last = Last::default();
        let mut graph = Graph::default();
        for (number, (path, text)) in files.iter().zip(texts).enumerate() {
            load::parse(path, &text, number, &mut graph).map_err(|problem| blame(path, problem))?;
        }
        let graph = Arc::new(graph);
        *last = Last { contents, graph: Arc::downgrade(&graph), keep: Some(graph.clone()) };
        Ok((graph, contents))
    }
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
        let files = (!files.is_empty()).then(|| self.read(&files)).transpose()?;
        let files = Files(Arc::new(Mutex::new(files)));
        Ok(Some(Arc::new(Ontology {
            vocabulary: Box::new(files.clone()),
            files,
            texts,
            remote: endpoint.as_ref().map(super::remote::Settings::new).transpose()?,
            asserted: sparql::asserted_iris(network),
            last: self.0.clone(),
        })))
    }
}

/// What a network's files say, with what follows. A plan gets it from `Args::resource`.
pub struct Ontology {
    files: Files,
    /// The same files, as the compiler of queries sees them.
    vocabulary: Box<dyn Vocabulary>,
    remote: Option<super::remote::Settings>,
    /// The imported rules and invariants.
    pub(super) texts: Vec<dsm_diagnostics::SourceFile>,
    /// The names that the network's `assert`s can add.
    asserted: HashSet<String>,
    last: Arc<Mutex<Last>>,
}

impl Ontology {
    fn graph(&self) -> Option<Arc<Graph>> {
        self.files.graph()
    }

    /// Whether the store will never hold anything.
    pub fn is_empty(&self) -> bool {
        self.remote.is_none() && self.graph().is_none() && self.asserted.is_empty()
    }

    /// The triples that have this subject, predicate and object, where they are given.
    pub fn matching(&self, pattern: [Option<&Term>; 3]) -> Vec<[Term; 3]> {
        self.graph().map(|graph| graph.triples(pattern)).unwrap_or_default()
    }

    /// Every IRI that the files or an `assert` name.
    pub(super) fn iris(&self) -> Vec<String> {
        self.graph().unwrap_or_default().iris().map(String::from).chain(self.asserted.iter().cloned()).collect()
    }

    pub(super) fn is_asserted(&self, iri: &str) -> bool {
        self.asserted.contains(iri)
    }

    /// A warning if the store has never seen this class or property. `spell` writes the nearest name as the user would.
    pub fn check_name(&self, what: &str, iri: &str, spell: impl Fn(&str) -> String) -> Option<Problem> {
        let graph = self.graph().unwrap_or_default();
        if self.remote.is_some() || self.asserted.contains(iri) || graph.knows(NamedNodeRef::new_unchecked(iri).into())
        {
            return None;
        }
        let (namespace, name) = sparql::split(iri);
        let mut known: Vec<_> =
            graph.iris().chain(self.asserted.iter().map(String::as_str)).map(sparql::split).collect();
        known.sort_unstable_by_key(|&(other, name)| (other != namespace, other, name));
        let meant = dsm_runtime::nearest(name, known.iter().map(|(_, name)| *name));
        let problem = Problem::new(format!("the store has no {what} `{}`", spell(iri))).as_warning();
        Some(match known.iter().find(|(_, name)| Some(*name) == meant) {
            Some((namespace, name)) => {
                problem.hint(format!("did you mean `{}`?", spell(&format!("{namespace}{name}"))))
            }
            None => problem,
        })
    }
}

impl Resource for Ontology {
    fn interface(&self) -> &dyn std::any::Any {
        &self.vocabulary
    }

    fn restore(&self, services: &Services, saved: &Saved) -> Result<()> {
        services.get::<Store>().embedded.restore(saved)
    }

    fn install(&self, services: &Services) {
        self.last.lock().keep = None;
        let store = services.get::<Store>();
        store.use_backend(self.remote.as_ref().and_then(|remote| remote.backend(services)));
        if store.embedded.install(self.files.0.lock().take()) {
            store.note_change();
        }
    }

    fn save(&self, services: &Services, whole: bool) -> Result<Option<Saved>> {
        services.get::<Store>().embedded.save(whole)
    }
}

/// The graph of a network's files, and the hash of their contents. None without files, and once the store has them.
#[derive(Clone)]
struct Files(Arc<Mutex<Option<HashedGraph>>>);

type HashedGraph = (Arc<Graph>, u64);

impl Files {
    fn graph(&self) -> Option<Arc<Graph>> {
        self.0.lock().as_ref().map(|(graph, _)| graph.clone())
    }
}

impl Vocabulary for Files {
    fn synonyms(&self, name: &str) -> [BTreeSet<String>; 2] {
        self.graph().map(|graph| vocabulary::synonyms(&graph, name)).unwrap_or_default()
    }

    fn type_of_values(&self, property: &str) -> Option<Type> {
        vocabulary::type_of_values(&*self.graph()?, property)
    }
}
