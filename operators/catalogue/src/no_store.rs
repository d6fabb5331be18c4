//! What takes the place of the semantic store in a build without it.

use dsm_runtime::{Problem, Resource, ResourceArgs, ResourceLoader, Subject, needs_feature};
use std::sync::Arc;

pub(crate) struct NoStore;

impl ResourceLoader for NoStore {
    fn name(&self) -> &'static str {
        "store"
    }

    fn load(&self, args: &ResourceArgs<'_>) -> Result<Option<Arc<dyn Resource>>, Problem> {
        let network = args.network();
        match (network.ontologies.first(), &network.store) {
            (Some(path), _) => Err(needs_feature("an ontology", "knowledge").about(Subject::Ontology(path.clone()))),
            (None, Some(_)) => Err(needs_feature("`store`", "knowledge").about(Subject::Store)),
            (None, None) => Ok(None),
        }
    }
}
