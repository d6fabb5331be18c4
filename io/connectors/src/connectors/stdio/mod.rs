//! Standard input and output.

mod sink;
#[cfg(test)]
mod tests;

use crate::connector::{Connector, Description};
use crate::guarantee::Guarantee;
use crate::live::{self, Pace, Pipe};
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_formats::Encoder;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use sink::StandardOutput;

struct StandardStreams;

inventory::submit!(Registration(&StandardStreams));

impl Connector for StandardStreams {
    fn name(&self) -> &'static str {
        "standard streams"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Standard]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["file"]
    }

    fn pace(&self) -> Pace {
        Pace::Pipe
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`-` reads standard input, gzipped or not.",
            options: Vec::new(),
            guarantees: vec![Guarantee::unacknowledged_source("standard input")],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`-` writes to standard output.",
            options: vec![Parameter::new("append", Kind::Bool, "Changes nothing: standard output is never replaced.")],
            guarantees: vec![Guarantee::repeating_sink("standard output")],
        })
    }

    fn source(&self, args: &Args<'_>, _: &Location) -> Result<Plan, Problem> {
        let reading = self.reading(args)?;
        let admission = live::admission(args, reading.is_stamped(), self.pace())?;
        Ok(Plan::source(Pipe::standard_input(&reading), reading.schema.clone(), admission))
    }

    fn sink(&self, args: &Args<'_>, _: &Location) -> Result<Plan, Problem> {
        Ok(Plan::operator(StandardOutput::new(Encoder::from_args(args, None)?), []).prints())
    }
}
