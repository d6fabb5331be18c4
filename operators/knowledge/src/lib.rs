//! The semantic store, and the operators that use it.
//!
//! An operator parses its body into a [`sparql::Template`] when it is planned, gets the [`Store`] when it is opened, and
//! turns fields into terms and back with [`term`].

mod assert;
mod cache;
mod embedded;
mod equipment;
pub mod events;
mod files;
mod graph;
mod load;
mod logic;
mod ocl;
mod ontology;
mod remote;
mod serve;
mod sparql;
mod store;
mod swrl;
mod tag;
pub mod term;
#[cfg(test)]
mod tests;
mod untag;
mod vocabulary;

pub use files::FileStore;
pub use ontology::Ontology;
pub use serve::{Access, Server};
pub use store::{Answer, Backend, Store};

use dsm_runtime::Catalogue;

/// Adds the operators, and the loader of ontologies.
pub fn add_to(catalogue: &mut Catalogue) {
    catalogue.add_resource(ontology::Loader::default());
    catalogue.add(tag::declare());
    catalogue.add(tag::declare_sparql());
    catalogue.add(untag::declare());
    catalogue.add(equipment::declare());
    catalogue.add(assert::declare());
    catalogue.add(swrl::declare());
    catalogue.add(ocl::declare());
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    let mut catalogue = Catalogue::from_iter(dsm_operators::declarations());
    add_to(&mut catalogue);
    dsm_harness::Harness::new(catalogue)
}
