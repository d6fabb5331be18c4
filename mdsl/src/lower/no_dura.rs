//! Takes the place of `dsm_rules` in a build without it, and refuses every block.

use dsm_runtime::expr::Compiler;
use dsm_runtime::{Problem, Span, needs_feature};

pub const KIND: &str = "rules";
pub const TEXT: &str = "text";
pub const STREAMS: &str = "streams";

pub struct Interface {
    pub inputs: Vec<(String, Span)>,
    pub outputs: Vec<(String, Span)>,
}

pub fn interface(_: &str) -> Result<Interface, Problem> {
    Err(needs_feature("`rules`", "rules"))
}

pub fn plain_rules(_: &str, _: Compiler<'_>) -> Result<String, Problem> {
    Err(needs_feature("`rules`", "rules"))
}
