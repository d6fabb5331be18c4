//! The built-in operators, one folder a family.

pub mod archive;
pub mod io;
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "learning")]
mod learning;
mod pattern;
mod structure;
mod window;

use dsm_runtime::Catalogue;

/// Every built-in operator, in the order of the manual.
pub fn catalogue() -> Catalogue {
    let mut catalogue = Catalogue::from_iter([
        io::input::declare(),
        io::output::declare(),
        io::status::declare(),
        structure::filter::declare(),
        structure::map::declare(),
        structure::select::declare(),
        structure::split::declare(),
        structure::join::declare(),
        structure::ejoin::declare(),
        structure::shed::declare(),
        structure::print::declare(),
        structure::log::declare(),
        window::declare(),
        pattern::hold::declare(),
        pattern::silent::declare(),
        pattern::changed::declare(),
        pattern::throttle::declare(),
        pattern::schedule::declare(),
        pattern::seq::declare(),
        #[cfg(feature = "rules")]
        dsm_rules::declare(),
        archive::operator::declare(),
        archive::history::declare(),
        archive::replay::declare(),
        #[cfg(feature = "learning")]
        learning::declare(),
    ]);
    #[cfg(not(feature = "rules"))]
    catalogue.leave_out(&["rules"], "rules");
    #[cfg(not(feature = "learning"))]
    catalogue.leave_out(&["dtree"], "learning");
    #[cfg(feature = "knowledge")]
    knowledge::add_to(&mut catalogue);
    #[cfg(not(feature = "knowledge"))]
    catalogue.leave_out(&["tag", "sparql", "untag", "assert", "swrl", "ocl"], "knowledge");
    catalogue
}

/// A harness that knows every built-in operator.
#[cfg(test)]
fn harness() -> dsm_runtime::testing::Harness {
    dsm_runtime::testing::Harness::new(catalogue())
}
