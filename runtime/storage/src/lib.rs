//! What dsm keeps: files of checksummed records, operators' tables, and checkpoints.

#![warn(missing_docs)]

pub mod disk;
pub mod state;
