//! The runtime's side of the semantic store: when it is loaded, replaced and saved. What is in it is the operators' business.

use crate::state::Saved;
use crate::{Catalogue, Network, Problem, Result, Services, Subject};
use std::any::Any;
use std::sync::Arc;

/// Reads the ontologies that a network imports. A [`Catalogue`] has at most one.
pub trait OntologyLoader: Send + Sync {
    /// Called for every check of every network, so it should remember what it has read.
    fn load(&self, network: &Network) -> Result<Arc<dyn Ontology>, Problem>;
}

/// What a checked network knows. Plans get it from [`Args::ontology`](crate::Args::ontology).
pub trait Ontology: Any + Send + Sync {
    /// Takes back what [`save`](Self::save) gave, before [`install`](Self::install).
    fn restore(&self, services: &Services, saved: &Saved) -> Result<()>;

    /// Makes it the contents of the manager's store, while the network is at rest. What operators wrote is kept.
    fn install(&self, services: &Services);

    /// What operators have written: all of it, or what changed since the last save. None if they never wrote.
    fn save(&self, services: &Services, whole: bool) -> Result<Option<Saved>>;
}

/// How an operator uses the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum StoreUse {
    #[default]
    None,
    Reads,
    Writes,
}

pub(crate) fn load(network: &Network, catalogue: &Catalogue) -> Result<Option<Arc<dyn Ontology>>, Problem> {
    match (&catalogue.loader, network.ontologies.first()) {
        (Some(loader), _) => loader.load(network).map(Some),
        (None, None) => Ok(None),
        (None, Some(path)) => {
            Err(crate::catalogue::needs_feature("an ontology", "knowledge").about(Subject::Ontology(path.clone())))
        }
    }
}
