//! What survives a crash: checkpoints, the journal, and the recovery from both.

pub(crate) mod checkpointer;
pub(crate) mod cut;
pub(crate) mod journal;
pub(crate) mod ledger;
pub(crate) mod output_file;
mod packed;
pub(crate) mod poll_log;
pub(crate) mod recovery;
pub(crate) mod replay;
pub(crate) mod saving;
pub(crate) mod secrets;
