//! `dsm archive`: looks into an archive, which may be in use.

use crate::failure::Failure;
use crate::terminal::{self, Terminal};
use clap::{Args, Subcommand};
use dsm_archive::{Folder, Info, Span};
use dsm_formats::Format;
use dsm_host::archives;
use dsm_runtime::time;
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show an archive's fields, size and span of time
    Info {
        /// The archive's folder
        folder: PathBuf,
    },
    /// Check every byte of an archive, and report what is lost
    Verify {
        /// The archive's folder
        folder: PathBuf,
    },
    /// Print an archive's tuples, in the order in which they were stored
    Export(Export),
}

#[derive(Args)]
#[command(after_long_help = include_str!("archive.md"))]
struct Export {
    /// The archive's folder
    folder: PathBuf,
    /// How to write the tuples
    #[arg(long, default_value = "json", value_parser = ["json", "csv", "bson", "parquet", "ntriples"])]
    format: String,
    /// The earliest `ts` wanted, in ISO 8601; in UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<i64>,
    /// The first `ts` that is not wanted
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<i64>,
    /// Add a field of this name: the tuple's number in the archive
    #[arg(long, value_name = "NAME")]
    sequence: Option<String>,
    /// In N-Triples, also print the ontologies that this mDSL file imports, with what follows from them
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// In N-Triples, the stream's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
}

fn parse_time(text: &str) -> Result<i64, &'static str> {
    time::parse_iso(text, &jiff::tz::TimeZone::UTC).ok_or("expected a time such as 2027-02-03T09:00")
}

pub fn archive(arguments: &Arguments) -> Result<(), Failure> {
    match &arguments.action {
        Action::Info { folder } => terminal::print(&describe(&Folder::new(folder).info().map_err(Failure::running)?)),
        Action::Verify { folder } => {
            let (tuples, faults) = Folder::new(folder).verify().map_err(Failure::running)?;
            if faults.is_empty() {
                return terminal::print(&format!("{}: all {tuples} tuples are whole\n", folder.display()));
            }
            terminal::say(&faults.join("\n"));
            Err(Failure::running(format_args!("{} is not whole; {tuples} tuples can be read", folder.display())))
        }
        Action::Export(arguments) => export(arguments),
    }
}

fn describe(Info { schema, tuples, stamps, segments, bytes }: &Info) -> String {
    let span = stamps.map_or(String::new(), |(least, greatest)| {
        format!("oldest    {}\nnewest    {}\n", time::to_iso(least), time::to_iso(greatest))
    });
    format!("fields    {schema}\ntuples    {tuples}\n{span}segments  {segments}\nbytes     {bytes}\n")
}

fn export(arguments: &Export) -> Result<(), Failure> {
    let span = Span::new(arguments.from, arguments.to).ok_or_else(|| Failure::usage("--to is before --from"))?;
    if arguments.format == "ntriples" {
        if arguments.sequence.is_some() {
            return Err(Failure::usage("--sequence: in N-Triples every event has its number"));
        }
        return export_triples(arguments, span);
    }
    if arguments.with.is_some() || arguments.name.is_some() {
        return Err(Failure::usage("--with and --name need --format ntriples"));
    }
    if arguments.format == "parquet" && !cfg!(feature = "parquet") {
        return Err(Failure::lacks_feature("--format parquet", "parquet"));
    }
    if arguments.format == "parquet" && std::io::stdout().is_terminal() {
        return Err(Failure::usage("Parquet is binary; send it to a file, as in `> air.parquet`"));
    }
    let folder = Folder::new(&arguments.folder);
    let format = Format::named(&arguments.format).unwrap_or(Format::JSON);
    Ok(archives::export(&folder, span, format, arguments.sequence.as_deref(), &mut Terminal)?)
}

#[cfg(feature = "knowledge")]
fn export_triples(Export { folder, name, with, .. }: &Export, span: Span) -> Result<(), Failure> {
    let catalogue = dsm_host::catalogue();
    Ok(archives::export_triples(folder, span, name.as_deref(), with.as_deref(), &catalogue, &mut Terminal)?)
}

#[cfg(not(feature = "knowledge"))]
fn export_triples(_: &Export, _: Span) -> Result<(), Failure> {
    Err(Failure::lacks_feature("--format ntriples", "knowledge"))
}
