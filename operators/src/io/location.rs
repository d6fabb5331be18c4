//! The one place where a location's text chooses a connector.

use dsm_runtime::{Args, Problem};
use std::path::PathBuf;

/// Where records come from or go to.
#[derive(Debug, PartialEq)]
pub(super) enum Location {
    /// Standard input or output.
    Standard,
    /// A file or, as an input, a glob.
    Path(PathBuf),
}

impl Location {
    /// Reads the parameter `location`. One that waits for `env()` is checked as a file would be.
    pub fn from_args(args: &Args<'_>, standard: &str) -> Result<Self, Problem> {
        let Some(text) = args.text("location") else { return Ok(Self::Path(PathBuf::new())) };
        let is_scheme =
            |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        let problem = match text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, _)) => Problem::new(format!("unknown kind of location `{scheme}://`")),
            None if text.is_empty() => Problem::new("the location is empty"),
            None if text == "-" || text == standard => return Ok(Self::Standard),
            None => return Ok(Self::Path(text.into())),
        };
        Err(problem.hint("give a file, or `-` for a standard stream").in_parameter("location"))
    }
}
