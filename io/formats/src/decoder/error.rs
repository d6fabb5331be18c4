//! Why the rest of an input cannot be read.

use dsm_runtime::Error;
use std::fmt;

/// A cause and its place. It is one pointer wide, so returning it costs the data path nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct DecodeError(Box<(String, Cause)>);

/// What is wrong with an input.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Nothing in the input tells day from month in this date. The advice says how the user can.
    AmbiguousDate { date: String, advice: &'static str },
    /// The input is damaged, or does not fit the declaration.
    Unreadable(Error),
}

impl DecodeError {
    pub(crate) fn new(place: impl fmt::Display, cause: Cause) -> Self {
        Self(Box::new((place.to_string(), cause)))
    }

    #[cold]
    pub(crate) fn unreadable(place: &str, error: Error) -> Self {
        Self::new(place, Cause::Unreadable(error))
    }

    /// The file or location, and the line if that is known.
    pub fn place(&self) -> &str {
        &self.0.0
    }

    /// What is wrong there.
    pub fn cause(&self) -> &Cause {
        &self.0.1
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AmbiguousDate { date, advice } => {
                write!(f, "day and month cannot be told apart in {date}; {advice}")
            }
            Self::Unreadable(error) => error.fmt(f),
        }
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.cause())
    }
}

impl std::error::Error for DecodeError {}

impl From<DecodeError> for Error {
    #[cold]
    fn from(error: DecodeError) -> Self {
        Self::new(error.to_string())
    }
}
