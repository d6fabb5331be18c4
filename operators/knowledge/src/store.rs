//! The handle through which operators use the semantic store.

use super::FileStore;
use super::embedded::Embedded;
use super::graph::Rule;
use super::vocabulary::SAME_AS;
use dsm_runtime::{Context, Problem, Result};
use oxigraph::model::{NamedNode, Term, Triple, Variable};
use parking_lot::RwLock;
use spargebra::{Query, Update};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The result of a query.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Of `ASK`.
    Boolean(bool),
    /// Of `SELECT`: a row has a place for each variable.
    Solutions { variables: Vec<Variable>, rows: Vec<Vec<Option<Term>>> },
    /// Of `CONSTRUCT` and `DESCRIBE`.
    Triples(Vec<Triple>),
}

/// Where the triples are.
pub trait Backend: Send + Sync {
    /// Answers a query.
    fn query(&self, query: &Query) -> Result<Answer>;

    /// Runs an update. Gives whether any answer may have changed.
    fn update(&self, update: &Update) -> Result<bool>;

    /// The triples that have this subject, predicate and object, where they are given.
    fn matching(&self, pattern: [Option<&Term>; 3]) -> Result<Vec<[Term; 3]>>;
}

/// A manager's one store. It outlives every change of the network.
#[derive(Default)]
pub struct Store {
    pub(super) embedded: Embedded,
    /// Stands in for the embedded store.
    other: RwLock<Option<Arc<dyn Backend>>>,
    version: AtomicU64,
}

impl Store {
    /// The store of an operator's manager. It is filled after `open`, and before the first tuple.
    pub fn of(context: &Context) -> Arc<Self> {
        super::remote::ManagerLink::bind(context);
        context.services.get()
    }

    /// A store of these files, outside any network.
    pub fn from_files(files: &[PathBuf]) -> Result<Self, Problem> {
        Ok(FileStore::read(files)?.store)
    }

    /// Sends all requests to this backend, or with none to the embedded store.
    pub fn use_backend(&self, backend: Option<Arc<dyn Backend>>) {
        let is_other = backend.is_some();
        if std::mem::replace(&mut *self.other.write(), backend).is_some() || is_other {
            self.note_change();
        }
    }

    /// An answer holds for as long as this number stays what it was before the question.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Ends the life of all cached answers.
    pub fn note_change(&self) {
        self.version.fetch_add(1, Ordering::AcqRel);
    }

    fn with<T>(&self, work: impl FnOnce(&dyn Backend) -> T) -> T {
        let other = self.other.read().clone();
        work(other.as_deref().unwrap_or(&self.embedded))
    }

    /// Answers a query.
    pub fn query(&self, query: &Query) -> Result<Answer> {
        self.with(|backend| backend.query(query))
    }

    /// Answers a query as if these triples held too, with all that follows. The store does not change, and must be the
    /// embedded one.
    pub(super) fn query_given(&self, query: &Query, triples: Vec<Triple>) -> Result<Answer> {
        self.embedded.query_given(query, triples)
    }

    /// The rules that the class expressions, chains and keys of the embedded store stand for.
    pub(super) fn definitions(&self) -> Arc<[Rule<Term>]> {
        self.embedded.definitions()
    }

    /// Of an individual's names by `owl:sameAs`, the least IRI. Any other term is itself.
    pub(super) fn least_name(&self, term: Term) -> Result<Term> {
        if term.is_literal() {
            return Ok(term);
        }
        let same_as = NamedNode::new_unchecked(SAME_AS).into();
        let aliases = self.matching([Some(&term), Some(&same_as), None])?.into_iter().map(|[.., alias]| alias);
        let rank = |name: &Term| match name {
            Term::NamedNode(iri) => (0, iri.as_str().to_string()),
            Term::BlankNode(blank) => (1, blank.as_str().to_string()),
            Term::Literal(_) => (2, String::new()),
        };
        Ok(aliases.fold(term, |least, alias| std::cmp::min_by_key(least, alias, rank)))
    }

    /// Runs an update. If one of several operations fails, those before it stand.
    pub fn update(&self, update: &Update) -> Result<()> {
        let changed = self.with(|backend| backend.update(update));
        if !matches!(changed, Ok(false)) {
            self.note_change();
        }
        changed.map(drop)
    }

    /// The triples that have this subject, predicate and object, where they are given, in no particular order.
    pub fn matching(&self, pattern: [Option<&Term>; 3]) -> Result<Vec<[Term; 3]>> {
        self.with(|backend| backend.matching(pattern))
    }
}
