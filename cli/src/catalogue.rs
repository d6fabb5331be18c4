//! The operators of this build.

use dsm_runtime::Catalogue;

/// Every built-in operator, from all the crates that declare any.
pub fn built_in() -> Catalogue {
    dsm_operators::catalogue()
}
