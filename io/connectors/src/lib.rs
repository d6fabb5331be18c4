//! `in`, `out` and `status`. A location chooses a connector, which moves bytes; a format turns those into tuples and back.
//!
//! What is special to a protocol lies in its folder below `connectors`. The rest is shared by all connectors.

mod connector;
mod connectors;
mod delivery;
#[cfg(any(feature = "bacnet", feature = "modbus"))]
mod device;
mod guarantee;
pub mod infer;
mod input;
mod live;
mod location;
mod message;
mod output;
pub mod reference;
mod registry;
mod stand_in;
mod status;
#[cfg(test)]
mod tests;

#[cfg(feature = "parquet")]
pub use connectors::file::parquet::{ParquetExport, infer_parquet};
#[cfg(feature = "kafka")]
pub use connectors::kafka;
pub use delivery::sweep_backlogs;
pub use guarantee::{Delivery, Guarantee};
pub use registry::guarantees;

/// How many bytes are read or written at once.
const CHUNK: usize = 64 << 10;
/// The most steps in one poll. Rejects do not fill an intake, and must not keep the thread from its other work.
const STEPS_IN_A_POLL: usize = 4096;
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

/// The operators, in the order of the manual.
pub fn declarations() -> Vec<dsm_runtime::Declaration> {
    let declarations =
        [input::declare(), output::declare(), status::declare(), connectors::http::fetch::declare()].into_iter();
    #[cfg(feature = "websocket")]
    let declarations = declarations.chain(connectors::home_assistant::declarations());
    declarations.collect()
}

/// These operators, and the plain ones.
#[cfg(test)]
fn catalogue() -> dsm_runtime::Catalogue {
    declarations().into_iter().chain(dsm_operators::declarations()).collect()
}

#[cfg(test)]
fn harness() -> dsm_harness::Harness {
    dsm_harness::Harness::new(catalogue())
}
