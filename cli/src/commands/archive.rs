//! `dsm archive`: looks into an archive, which may be in use.

use crate::failure::Failure;
use crate::terminal;
use clap::{Args, Subcommand};
use dsm_archive::{Folder, Info, Span, Step};
use dsm_formats::{Encoder, Format, Writing};
use dsm_runtime::{Error, Field, Schema, Type, time};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show its fields, size and span of time
    Info {
        /// The archive's folder
        folder: PathBuf,
    },
    /// Check every byte, and report what is lost
    Verify {
        /// The archive's folder
        folder: PathBuf,
    },
    /// Print its tuples, in the order in which they were stored
    Export(Export),
}

#[derive(Args)]
struct Export {
    /// The archive's folder
    folder: PathBuf,
    /// How to write the tuples
    #[arg(long, default_value = "json", value_parser = ["json", "csv", "bson", "ntriples"])]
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
    match (arguments.format.as_str(), &arguments.sequence) {
        ("ntriples", Some(_)) => return Err(Failure::usage("--sequence: in N-Triples every event has its number")),
        #[cfg(feature = "knowledge")]
        ("ntriples", _) => {
            return crate::query::sparql::export(
                &arguments.folder,
                arguments.name.as_deref(),
                span,
                arguments.with.as_deref(),
            );
        }
        #[cfg(not(feature = "knowledge"))]
        ("ntriples", _) => return Err(crate::query::needs_knowledge("--format ntriples")),
        _ if arguments.with.is_some() || arguments.name.is_some() => {
            return Err(Failure::usage("--with and --name need --format ntriples"));
        }
        _ => {}
    }
    let (folder, format) = (Folder::new(&arguments.folder), Format::named(&arguments.format).unwrap_or(Format::Json));
    let numbered = |schema: &Schema| {
        let number = arguments.sequence.iter().map(|name| Field::new(name, Type::Int));
        Schema::new(schema.payload().iter().cloned().chain(number))
            .map_err(|problem| Failure::usage(format_args!("--sequence: {}", problem.message)))
    };
    // The scan's end is fixed first, so the columns cover all that it meets.
    let mut scan = folder.scan(span).map_err(Failure::running)?;
    if let Some(note) = folder.starts_after(span).map_err(Failure::running)? {
        terminal::say(&format!("warning: {note}"));
    }
    let (mut text, mut lost) = (Vec::new(), 0);
    // CSV has one header for all. In the other formats a tuple has the fields that it was stored with.
    let columns = (format == Format::Csv).then(|| folder.info()).transpose().map_err(Failure::running)?;
    let columns = columns.map(|info| numbered(&info.schema)).transpose()?;
    if let Some(columns) = &columns {
        Encoder::new(Writing::new(format), columns).header(&mut text);
    }
    while write(&mut text)?
        && let Some(step) = scan.step().map_err(Failure::running)?
    {
        match step {
            Step::Rows(mut rows) => {
                let schema = columns.clone().map_or_else(|| numbered(&rows.schema), Ok)?;
                if schema != rows.schema {
                    rows = rows.convert(&schema, arguments.sequence.as_ref().map(|_| schema.payload().len()));
                }
                let mut encoder = Encoder::new(Writing::new(format), &schema);
                let wanted = rows.iter().filter(|(_, tuple)| span.contains(tuple.ts()));
                wanted.for_each(|(_, tuple)| encoder.encode(tuple, &mut text));
            }
            Step::Lost(loss) => {
                lost += loss.numbers.end - loss.numbers.start;
                terminal::say(&format!("warning: {loss}"));
            }
            Step::Skipped { .. } => {}
        }
    }
    if lost > 0 { Err(Failure::running(format_args!("{lost} tuples could not be read"))) } else { Ok(()) }
}

/// Moves these bytes to standard output. Gives whether its reader is still there.
fn write(bytes: &mut Vec<u8>) -> Result<bool, Failure> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    bytes.clear();
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::running(Error::io("cannot write to standard output", &error))),
        Ok(()) => Ok(true),
    }
}
