//! Clients' SCEP queries, which are added to the running network for as long as their clients stay.

mod attached;
pub(crate) mod outbox;
mod rows;
mod serve;

pub(crate) use attached::AttachedQuery;
pub use rows::RowFormat;
pub(crate) use rows::RowWriter;
pub(crate) use serve::{QueryClient, serve};
