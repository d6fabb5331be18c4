//! Why a command failed, and its exit status.

use crate::terminal;
use dsm_host::{Error, QueryError};
use std::fmt::Display;
use std::process::ExitCode;

/// The exit status after a failure while running.
const FAILED: u8 = 1;
/// The exit status after bad usage or a compile error.
const MISUSED: u8 = 2;

/// Text that is ready to show, and the status to exit with.
#[derive(Debug)]
pub struct Failure {
    text: String,
    status: u8,
}

impl Failure {
    /// Bad usage.
    pub fn usage(message: impl Display) -> Self {
        Self::compile(format!("error: {message}"))
    }

    pub fn lacks_feature(what: &str, feature: &str) -> Self {
        Self::usage(format_args!("{what} needs the cargo feature `{feature}`, which this build lacks"))
    }

    /// Compile errors, already rendered.
    pub fn compile(text: String) -> Self {
        Self { text, status: MISUSED }
    }

    /// A failure while running.
    pub fn running(message: impl Display) -> Self {
        Self { text: format!("error: {message}"), status: FAILED }
    }

    /// A failure that the command's output has explained.
    pub fn already_shown() -> Self {
        Self { text: String::new(), status: FAILED }
    }

    pub fn report(self) -> ExitCode {
        terminal::say(&self.text);
        ExitCode::from(self.status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Query(QueryError::StreamGivenTwice(stream)) => {
                return Self::usage(format_args!("--archive names `{stream}` twice"));
            }
            Error::SequenceField(_) => return Self::usage(format_args!("--sequence: {error}")),
            Error::Invalid(_) | Error::Script(_) | Error::Unreadable(_) | Error::LuaTooLarge(_) => MISUSED,
            _ => FAILED,
        };
        Self { text: error.render(terminal::color()), status }
    }
}

impl From<dsm_runtime::Error> for Failure {
    fn from(error: dsm_runtime::Error) -> Self {
        Self::running(error)
    }
}
