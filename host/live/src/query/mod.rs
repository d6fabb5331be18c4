//! Clients' SCEP queries, which are added to the running network for as long as their clients stay.

mod attached;
pub(crate) mod outbox;
mod rows;
mod serve;

pub(crate) use attached::AttachedQuery;
pub(crate) use rows::RowWriter;
pub use rows::{RowFormat, without_controls};
pub(crate) use serve::{QueryClient, serve};
