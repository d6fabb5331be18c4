//! Why a command failed, and its exit status.

use crate::terminal;
use std::fmt::Display;
use std::process::ExitCode;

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

    /// Compile errors, already rendered.
    pub fn compile(text: String) -> Self {
        Self { text, status: 2 }
    }

    /// A failure while running.
    pub fn running(message: impl Display) -> Self {
        Self { text: format!("error: {message}"), status: 1 }
    }

    /// A failure that a running network has put into words.
    pub fn reported(text: String) -> Self {
        Self { text, status: 1 }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn report(self) -> ExitCode {
        terminal::say(&self.text);
        ExitCode::from(self.status)
    }
}
