//! Gathers the families of operators that this build has.

#[cfg(not(feature = "knowledge"))]
mod no_store;

use dsm_runtime::Catalogue;

/// Every built-in operator, in the order of the manual.
pub fn catalogue() -> Catalogue {
    let mut catalogue = Catalogue::default();
    catalogue.extend(dsm_connectors::declarations());
    if catalogue.get("ha").is_none() {
        catalogue.leave_out(&["ha", "ha_call", "ha_entity"], "websocket");
    }
    catalogue.extend(dsm_operators::declarations());
    #[cfg(feature = "rules")]
    catalogue.add(dsm_rules::declare());
    #[cfg(not(feature = "rules"))]
    catalogue.leave_out(&["rules"], "rules");
    catalogue.extend(dsm_archive::declarations());
    #[cfg(feature = "learning")]
    catalogue.extend(dsm_learning::declarations());
    #[cfg(not(feature = "learning"))]
    catalogue.leave_out(&["anomaly", "dtree", "forecast"], "learning");
    #[cfg(feature = "knowledge")]
    dsm_knowledge::add_to(&mut catalogue);
    #[cfg(not(feature = "knowledge"))]
    catalogue.leave_out(&["tag", "sparql", "untag", "equipment", "assert", "swrl", "ocl"], "knowledge");
    #[cfg(not(feature = "knowledge"))]
    catalogue.add_resource(no_store::NoStore);
    catalogue
}
