//! What can go wrong while a network starts or runs.

use std::{fmt, io};

/// The result of work that can fail at run time.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure at run time: a kind for code, and a message for the user.
/// It is one pointer wide, so returning it costs the data path nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

const _: () = assert!(size_of::<Result<()>>() == size_of::<usize>());

#[derive(Clone, Debug, PartialEq)]
struct Details {
    kind: ErrorKind,
    message: String,
    operator: Option<String>,
}

/// What kind of failure an [`Error`] is. Code decides by this, and never by the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The operating system refused or failed an operation.
    Io(io::ErrorKind),
    /// A peer cannot answer for now, and the user has chosen to go on without it.
    Outage,
    /// The reader of our output has left, which ends a run quietly.
    ClosedPipe,
    /// Saved state does not have the layout that its reader expects.
    UnreadableState,
    /// Any other failure.
    Other,
}

impl Error {
    /// A failure with this message, which names the place and the cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, message)
    }

    /// A failure of this kind.
    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), operator: None }))
    }

    /// An I/O failure while doing `what`, such as "cannot read a.csv".
    pub fn io(what: impl fmt::Display, error: &io::Error) -> Self {
        Self::of_kind(ErrorKind::Io(error.kind()), format!("{what}: {}", without_error_number(error)))
    }

    /// An [`ErrorKind::ClosedPipe`].
    pub fn closed_pipe() -> Self {
        Self::of_kind(ErrorKind::ClosedPipe, "the output was closed")
    }

    /// An [`ErrorKind::Outage`].
    pub fn outage(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Outage, message)
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether it is an [`ErrorKind::ClosedPipe`].
    pub fn is_closed_pipe(&self) -> bool {
        self.kind() == ErrorKind::ClosedPipe
    }

    /// Whether it is an [`ErrorKind::Outage`].
    pub fn is_outage(&self) -> bool {
        self.kind() == ErrorKind::Outage
    }

    /// Notes the operator that could not be opened, so that a host can say where it is written. The message stays as it is.
    pub fn of_operator(mut self, name: &str) -> Self {
        self.0.operator = Some(name.into());
        self
    }

    /// The operator that could not be opened, if that is the failure.
    pub fn operator(&self) -> Option<&str> {
        self.0.operator.as_deref()
    }

    /// The same failure in other words.
    pub fn reworded(mut self, message: String) -> Self {
        self.0.message = message;
        self
    }

    /// Puts a place in front of the message, and keeps the kind. A closed pipe has no place.
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        if !self.is_closed_pipe() {
            self.0.message = format!("{place}: {}", self.0.message);
        }
        self
    }
}

/// The system's words for an error. The standard library gives them only as text that ends in ` (os error 2)`.
fn without_error_number(error: &io::Error) -> String {
    let mut text = error.to_string();
    if let Some(number) = text.find(" (os error") {
        text.truncate(number);
    }
    text
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<postcard::Error> for Error {
    fn from(error: postcard::Error) -> Self {
        Self::of_kind(ErrorKind::UnreadableState, format!("saved state is unreadable: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::{Error, ErrorKind};
    use std::io;

    #[test]
    fn a_place_does_not_change_the_kind() {
        let missing = Error::io("cannot read a.csv", &io::Error::from_raw_os_error(2)).context("`air`");
        assert_eq!(missing.kind(), ErrorKind::Io(io::ErrorKind::NotFound));
        assert_eq!(missing.to_string(), "`air`: cannot read a.csv: No such file or directory");
        assert!(Error::outage("no answer").context("`air`").is_outage());
        assert_eq!(Error::closed_pipe().context("`air`"), Error::closed_pipe());
    }
}
