//! Why the host could not do what it was asked.

use crate::Diagnostics;
use crate::program::MAX_LUA;
use crate::query::outbox::MAX_WAITING;
use dsm_runtime::Problem;
use dsm_scripts::ScriptError;
use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A program, a query or a test does not compile, or does not check.
    #[error("{0}")]
    Invalid(Diagnostics),
    /// The Lua that describes a network failed.
    #[error(transparent)]
    Script(#[from] ScriptError),
    /// A program's Lua file cannot be read.
    #[error(transparent)]
    Unreadable(dsm_runtime::Error),
    #[error("{}: a Lua file can be at most {} MiB", .0.display(), MAX_LUA >> 20)]
    LuaTooLarge(PathBuf),
    /// The network did not take an edit.
    #[error("{0}")]
    Edit(Problem),
    /// A console's edits were made, and linked a source that cannot start.
    #[error("the edits were made, but a source cannot start, and waits: {0}")]
    SourceWaits(Problem),
    #[error("the network is stopping")]
    Stopping,
    #[error(transparent)]
    Reload(#[from] ReloadError),
    #[error(transparent)]
    Query(#[from] QueryError),
    /// An export cannot have a field for each tuple's number under the given name.
    #[error("{}", .0.message)]
    SequenceField(Problem),
    /// An ontology cannot be loaded for an export or a query.
    #[error("{0}")]
    Ontology(Problem),
    /// Damage to an archive has cost this many tuples. The others have been read.
    #[error("{0} tuples could not be read")]
    Lost(u64),
    /// The host at the other end of a control socket refused a request. This is its own rendering of the cause.
    #[error("{0}")]
    Remote(String),
    #[error("the network has closed the connection")]
    Disconnected,
    /// An operator, a file, a socket or a thread failed.
    #[error(transparent)]
    Failed(#[from] dsm_runtime::Error),
}

/// Why there is nothing to reload.
#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("this network was not read from a file")]
    NoFile,
    #[error("{} is not a file that can be read again", .0.display())]
    NotRegularFile(PathBuf),
    #[error("{} has no operators", .0.display())]
    NoOperators(PathBuf),
}

/// Why a query that compiles did not start, or ended early.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("two archives are given for the stream `{0}`")]
    StreamGivenTwice(String),
    #[error("an archive changed while the query was compiled")]
    ArchiveChanged,
    #[error("the SPARQL engine has failed")]
    SparqlEngineFailed,
    #[error("a stream that the query reads has not started")]
    StreamNotStarted,
    #[error(
        "the client fell {} MiB behind, so the query was ended; one with a `RANGE` on an archived stream can wait",
        MAX_WAITING >> 20
    )]
    ClientTooSlow,
    #[error("the network has changed, and the query no longer fits it")]
    NetworkChanged,
    #[error("`{0}` has failed; the network's log says why")]
    OperatorFailed(String),
}

impl Error {
    /// The error as a user sees it.
    pub fn render(&self, color: bool) -> String {
        match self {
            Self::Invalid(diagnostics) => diagnostics.render(color),
            Self::Remote(text) => text.clone(),
            other => format!("error: {other}"),
        }
    }

    pub(crate) fn io(what: impl std::fmt::Display, error: &io::Error) -> Self {
        Self::Failed(dsm_runtime::Error::io(what, error))
    }

    pub(crate) fn no_thread(error: io::Error) -> Self {
        Self::io("cannot start a thread", &error)
    }
}
