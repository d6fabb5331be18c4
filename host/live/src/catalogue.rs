//! The operators of this build.

use dsm_runtime::Catalogue;

/// Every built-in operator, from all the crates that declare any.
pub fn catalogue() -> Catalogue {
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    catalogue
}

/// Adds what a manager needs in order to answer queries.
pub(crate) fn with_queries(mut catalogue: Catalogue) -> Catalogue {
    catalogue.add(crate::query::outbox::declare());
    catalogue
}
