//! What can go wrong while a network starts or runs.

use std::fmt;

/// The result of work that can fail at run time.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure at run time, in words for the user. It is one pointer wide, so returning it costs the data path nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Cause>);

#[derive(Clone, Debug, PartialEq)]
enum Cause {
    Message(String),
    Outage(String),
    ClosedPipe,
}

impl Error {
    /// A failure with this message, which names the place and the cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Cause::Message(message.into())))
    }

    /// An I/O failure while doing `what`, such as "cannot read a.csv".
    pub fn io(what: impl fmt::Display, error: &std::io::Error) -> Self {
        let text = error.to_string();
        let cause = text.split(" (os error").next().unwrap_or(&text);
        Self::new(format!("{what}: {cause}"))
    }

    /// The reader of our output has left, which ends a run quietly.
    pub fn closed_pipe() -> Self {
        Self(Box::new(Cause::ClosedPipe))
    }

    /// Whether this is [`Error::closed_pipe`].
    pub fn is_closed_pipe(&self) -> bool {
        *self.0 == Cause::ClosedPipe
    }

    /// A peer cannot answer for now, and the user has chosen to go on without it.
    pub fn outage(message: impl Into<String>) -> Self {
        Self(Box::new(Cause::Outage(message.into())))
    }

    /// Whether this is an [`Error::outage`].
    pub fn is_outage(&self) -> bool {
        matches!(*self.0, Cause::Outage(_))
    }

    /// Puts a place in front of the message.
    pub fn context(self, place: impl fmt::Display) -> Self {
        match &*self.0 {
            Cause::Message(message) => Self::new(format!("{place}: {message}")),
            Cause::Outage(message) => Self::outage(format!("{place}: {message}")),
            Cause::ClosedPipe => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Cause::Message(message) | Cause::Outage(message) => f.write_str(message),
            Cause::ClosedPipe => f.write_str("the output was closed"),
        }
    }
}

impl std::error::Error for Error {}

impl From<postcard::Error> for Error {
    fn from(error: postcard::Error) -> Self {
        Self::new(format!("saved state is unreadable: {error}"))
    }
}
