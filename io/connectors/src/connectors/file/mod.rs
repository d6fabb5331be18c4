//! Files, globs and named pipes.

mod by_field;
mod byte_reader;
mod files;
mod follow;
mod log_file;
mod mark;
mod one_file;
mod openings;
mod others;
mod overflow;
#[cfg(feature = "parquet")]
pub mod parquet;
mod path;
mod reader;
mod repeats;
mod rotation;
mod seal;
mod sink;
#[cfg(test)]
mod tests;

use crate::connector::{Connector, Description};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use crate::stand_in;
use by_field::{ByFieldSink, PathTemplate};
use dsm_formats::{Encoder, Format, Reading};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use follow::Follow;
use path::PathSource;
use sink::FileSink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NO_PARQUET: &str = "this build has no Parquet; it needs the cargo feature `parquet`";

struct Files;

inventory::submit!(Registration(&Files));

impl Connector for Files {
    fn name(&self) -> &'static str {
        "files"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Path]
    }

    fn dollar_names(&self) -> &'static [&'static str] {
        &["file"]
    }

    /// A file that is all there has no arrival clock, which `source` checks.
    fn pace(&self) -> Pace {
        Pace::Pipe
    }

    fn input(&self) -> Option<Description> {
        let exactly_once =
            |case, note| Guarantee { case, delivery: Delivery::ExactlyOnce, recovery: Recovery::Checkpoint, note };
        Some(Description {
            help: "A path names a file, gzipped or not, a named pipe, or a glob, whose files are merged by `ts`.",
            options: vec![Parameter::new(
                "follow",
                Kind::Bool,
                "Waits for a file to grow, and follows it across rotation.",
            )],
            guarantees: vec![
                exactly_once("a file or a glob", "The files may be gzipped, or Parquet."),
                exactly_once("`follow: true`", "The file may since have been rotated by renaming."),
                Guarantee::unacknowledged_source("a named pipe"),
            ],
        })
    }

    fn output(&self) -> Option<Description> {
        let append = Parameter::new("append", Kind::Bool, "Keeps what the file holds in a run over files too.");
        Some(Description {
            help: "A run over files replaces the file once it has succeeded. Live input, a pipe and a followed file are \
                   appended. A name that ends in `.gz` is compressed. `{field}` in the path gives each value a file of its own.",
            options: vec![append.default("false")],
            guarantees: vec![
                Guarantee {
                    case: "a file, also with `append: true`",
                    delivery: Delivery::ExactlyOnce,
                    recovery: Recovery::Checkpoint,
                    note: "It gets the lines that it lacks, or is cut back and written again. \
                           Gzip has the same contents, in a member for each checkpoint.",
                },
                Guarantee {
                    case: "a Parquet file",
                    delivery: Delivery::ExactlyOnce,
                    recovery: Recovery::Checkpoint,
                    note: "It is cut back to the rows of the checkpoint, and written again.",
                },
                Guarantee::repeating_sink("a named pipe"),
            ],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let reading = self.reading(args)?;
        let InputOptions { path, follow } = InputOptions::from_args(args, location)?;
        let schema = reading.schema.clone();
        let stamped = reading.is_stamped();
        if reading.format.or(Format::of_file(&path)) == Some(Format::PARQUET) {
            check_parquet(args, &path, &["follow", "each", "encoding"])?;
        }
        if follow {
            return Ok(Plan::source(Follow::new(path, reading), schema, live::admission(args, stamped, Pace::Pipe)?));
        }
        let is_pipe = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        if !is_pipe {
            refuse_live_clock(args)?;
        }
        let admission = live::admission(args, stamped, if is_pipe { Pace::Pipe } else { Pace::File })?;
        let plan = Plan::source(PathSource::new(path, reading, stamped && !admission.sort), schema, admission);
        Ok(if is_pipe { plan } else { plan.adapts() })
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let OutputOptions { path, append } = OutputOptions::from_args(args, location);
        let encoder = Encoder::from_args(args, Some(&path))?;
        let is_parquet = encoder.format() == Format::PARQUET;
        if is_parquet || (!args.is_given("format") && Format::of_file(&path) == Some(Format::PARQUET)) {
            check_parquet(args, &path, &["payload", "header", "separator", "tags"])?;
        }
        Ok(match PathTemplate::new(&path, args.input())? {
            Some(template) => Plan::sink(ByFieldSink::new(template, encoder, append)),
            #[cfg(feature = "parquet")]
            None if is_parquet => Plan::sink(parquet::ParquetSink::new(path, args.input(), append)),
            None => Plan::sink(FileSink::new(path, encoder, append)),
        })
    }

    fn source_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        let mut reading = Arc::unwrap_or_clone(self.reading(args)?);
        reading.format = reading.format.or(Format::of_file(Path::new(&location.rest))).map(Format::in_tests);
        Ok(stand_in::source(args, &Arc::new(reading), None, stand_in::Unheard::Kept))
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        let path = Path::new(&location.rest);
        match PathTemplate::new(path, args.input())? {
            Some(PathTemplate { folder, names }) => stand_in::files_by_field(args, path, folder, names),
            None => stand_in::record_sink(args, Some(path)),
        }
    }
}

struct InputOptions {
    path: PathBuf,
    follow: bool,
}

impl InputOptions {
    fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let follow = args.flag("follow");
        if follow && args.flag("sort") {
            return Err(Problem::new("a followed file has no end, so it cannot be sorted").in_parameter("sort"));
        }
        Ok(Self { path: PathBuf::from(&location.rest), follow })
    }
}

struct OutputOptions {
    path: PathBuf,
    append: bool,
}

impl OutputOptions {
    fn from_args(args: &Args<'_>, location: &Location) -> Self {
        Self { path: PathBuf::from(&location.rest), append: args.flag("append") }
    }
}

/// Refuses what a Parquet file cannot have.
fn check_parquet(args: &Args<'_>, path: &Path, foreign_options: &[&str]) -> Result<(), Problem> {
    if !cfg!(feature = "parquet") {
        return Err(Problem::new(NO_PARQUET).in_parameter("location"));
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        let problem = Problem::new("Parquet is compressed inside, and cannot be gzipped");
        return Err(problem.hint("leave out `.gz`").in_parameter("location"));
    }
    match foreign_options.iter().find(|option| args.is_given(option)) {
        Some(option) => Err(Problem::new(format!("`{option}` does not apply to Parquet")).in_parameter(option)),
        None => Ok(()),
    }
}

/// Files that are all there have no clock but that of their data.
fn refuse_live_clock(args: &Args<'_>) -> Result<(), Problem> {
    let option = if args.is_given("clock") && args.text("clock") != Some("data") { "clock" } else { "idle" };
    if args.is_given(option) {
        return Err(Problem::new(format!("`{option}` does not apply to a file")).in_parameter(option));
    }
    Ok(())
}

/// The plan of an `in` whose location waits for `env()`. It is checked, and never opened.
pub fn placeholder_source(args: &Args<'_>, reading: Arc<Reading>) -> Result<Plan, Problem> {
    let schema = reading.schema.clone();
    let admission = live::admission(args, reading.is_stamped(), Pace::File)?;
    Ok(Plan::source(PathSource::new(PathBuf::new(), reading, false), schema, admission))
}

/// The same, for an `out`.
pub fn placeholder_sink(args: &Args<'_>) -> Result<Plan, Problem> {
    Ok(Plan::sink(FileSink::new(PathBuf::new(), Encoder::from_args(args, Some(Path::new("")))?, false)))
}
