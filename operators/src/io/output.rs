//! `out`: writes tuples to a location.

use super::connector::{FileSink, StandardOutput};
use super::format::{Encoder, Format};
use super::location::Location;
use super::message::Payload;
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};

pub(crate) fn declare() -> Declaration {
    let option = Parameter::new;
    Declaration::new("out", "Writes tuples to a file or standard output.", plan)
        .details(
            "A file is replaced, but only once the network has been checked and its inputs opened. A name that ends in `.gz` is \
             compressed. In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front, which `in` removes.",
        )
        .example("out(\"hourly.csv\", air);")
        .with(option("location", Kind::Path, "A file, or `-` for standard output.").positional().required())
        .with(option("format", Kind::Word(Format::NAMES), "By default the extension decides, or else it is `json`."))
        .with(option("header", Kind::Bool, "Whether a CSV starts with the fields' names.").default("true"))
        .with(option("separator", Kind::Text, "The character between CSV cells: by default a comma, or a tab for `.tsv`."))
        .with(option("zone", Kind::Text, "Writes times in this zone, with their offset, in place of UTC."))
        .with(option("time_format", Kind::Text, "Writes times by this pattern, in `zone` or else the package's zone."))
        .with(Payload::parameter())
        .with(option("append", Kind::Bool, "Keeps what the file holds, and writes after it.").default("false"))
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    Ok(match Location::from_args(args, "/dev/stdout")? {
        Location::Standard => {
            let encoder = Encoder::from_args(args, None)?;
            Plan::operator(StandardOutput::new(encoder), []).prints()
        }
        Location::Path(path) => {
            let encoder = Encoder::from_args(args, Some(&path))?;
            Plan::sink(FileSink::new(path, encoder, args.flag("append")))
        }
    })
}
