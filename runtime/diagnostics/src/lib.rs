//! Errors and warnings as a person reads them, for every language of dsm: mDSL, SCEP, Dura, SWRL, OCL, RDF and Lua.
//!
//! A parser or a checker marks a [`Span`] of a [`SourceFile`]. That becomes a [`Location`], which a [`Diagnostic`] carries to
//! the one renderer. No other code counts lines and columns for a diagnostic, or lays one out.

#![warn(missing_docs)]

mod location;
mod render;
#[cfg(test)]
mod tests;

pub use location::{Location, SourceFile, Span};
pub use render::render_all;

/// Whether a diagnostic stops the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// An error or a warning, with its place in the source.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// Whether it stops the network.
    pub severity: Severity,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    /// Where it is, unless it is about the program as a whole.
    pub location: Option<Location>,
    /// Where the network uses the file of `location`, if that is an ontology or a file of SWRL or OCL.
    pub used_at: Option<Location>,
    /// The calls that lead to `location`, if that is in the definition of an operator. The outermost comes first.
    pub called_at: Vec<Location>,
}
