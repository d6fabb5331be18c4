//! The runtime's side of the semantic store: when it is loaded, replaced and saved. What is in it is the operators' business.

use crate::state::Saved;
use crate::{Catalogue, Network, Problem, Result, Services, Subject, Type};
use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// What a network's `store` statement comes to. A text that waits for `env()` is none.
pub struct Endpoint {
    /// The URL for queries.
    pub location: Option<String>,
    /// The URL for updates, if it is another.
    pub update: Option<String>,
    /// A bearer token.
    pub token: Option<String>,
    /// The file of the authorities to trust.
    pub ca: Option<String>,
    /// Whether an outage delays tuples.
    pub waits: bool,
    /// How long a request can take.
    pub timeout: Duration,
    /// How long an answer can be cached.
    pub refresh: Duration,
}

/// Reads the ontologies that a network imports. A [`Catalogue`] has at most one.
pub trait OntologyLoader: Send + Sync {
    /// Called for every check of every network, so it should remember what it has read.
    fn load(&self, network: &Network, endpoint: Option<&Endpoint>) -> Result<Arc<dyn Ontology>, Problem>;
}

/// What a checked network knows. Plans get it from [`Args::ontology`](crate::Args::ontology).
pub trait Ontology: Any + Send + Sync {
    /// Takes back what [`save`](Self::save) gave, before [`install`](Self::install).
    fn restore(&self, services: &Services, saved: &Saved) -> Result<()>;

    /// Makes it the contents of the manager's store, while the network is at rest. What operators wrote is kept.
    fn install(&self, services: &Services);

    /// What operators have written: all of it, or what changed since the last save. None if they never wrote.
    fn save(&self, services: &Services, whole: bool) -> Result<Option<Saved>>;

    /// The local names that can stand for this one: first those of equivalent and narrower classes and properties, and then
    /// those of the next wider.
    fn synonyms(&self, name: &str) -> [BTreeSet<String>; 2];

    /// A type that holds all the values of a property, if it has any.
    fn type_of_values(&self, property: &str) -> Option<Type>;
}

/// How an operator uses the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StoreUse {
    #[default]
    None,
    Reads,
    Writes,
}

pub(crate) fn load(
    network: &Network,
    catalogue: &Catalogue,
    endpoint: Option<Endpoint>,
) -> Result<Option<Arc<dyn Ontology>>, Problem> {
    match (&catalogue.loader, network.ontologies.first()) {
        (Some(loader), _) => loader.load(network, endpoint.as_ref()).map(Some),
        (None, None) if endpoint.is_some() => {
            Err(crate::catalogue::needs_feature("`store`", "knowledge").about(Subject::Store))
        }
        (None, None) => Ok(None),
        (None, Some(path)) => {
            Err(crate::catalogue::needs_feature("an ontology", "knowledge").about(Subject::Ontology(path.clone())))
        }
    }
}
