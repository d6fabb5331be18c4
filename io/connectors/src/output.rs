//! `out`: writes tuples to a location.

use super::connector::{FileSink, StandardOutput, kafka, mqtt};
use super::location::Location;
use dsm_formats::{Encoder, Format, Payload, Writing};
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};

pub(crate) fn declare() -> Declaration {
    let option = Parameter::new;
    Declaration::new("out", "Writes tuples to a file, standard output, a socket or a broker.", plan)
        .details(
            "A file is replaced, but only once the network has been checked and its inputs opened. A name that ends in `.gz` is \
             compressed. In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front, which `in` removes.",
        )
        .example("out(\"hourly.csv\", air);")
        .stand_in(super::stand_in::sink)
        .with(option("location", Kind::Path, "A file, `-` for standard output, or a `tcp`, `udp`, `http(s)`, `mqtt(s)` or `kafka` URL.").positional().required())
        .with(option("format", Kind::Word(Format::NAMES), "By default the extension decides, or else it is `json`."))
        .with(option("header", Kind::Bool, "Whether a CSV starts with the fields' names.").default("true"))
        .with(option("separator", Kind::Text, "The character between CSV cells: by default a comma, or a tab for `.tsv`."))
        .with(option("zone", Kind::Text, "Writes times in this zone, with their offset, in place of UTC."))
        .with(option("time_format", Kind::Text, "Writes times by this pattern, in `zone` or else the package's zone."))
        .with(Payload::parameter())
        .with(option("append", Kind::Bool, "Keeps what the file holds, and writes after it.").default("false"))
        .with(option("listen", Kind::Bool, "Accepts TCP peers at the address, in place of connecting to it.").default("false"))
        .with(option("token", Kind::Text, "A bearer token to send with each HTTP request."))
        .with(option("headers", Kind::Text, "HTTP headers to send, one `Name: value` a line."))
        .with(option("retain", Kind::Bool, "Asks the broker to retain each message.").default("false"))
        .with(option("expire", Kind::Duration, "Rejects a message that has waited this long for its peer."))
        .with_all(mqtt::options())
        .with_all(kafka::sink_options())
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    if let Some(plan) = super::sockets::sink(args)? {
        return Ok(plan);
    }
    Ok(match Location::from_args(args, "/dev/stdout")? {
        Location::Standard => {
            let encoder = Encoder::from_args(args, None)?;
            Plan::operator(StandardOutput::new(encoder), []).prints()
        }
        Location::Path(path) => {
            let encoder = Encoder::from_args(args, Some(&path))?;
            Plan::sink(FileSink::new(path, encoder, args.flag("append")))
        }
        Location::Pending => {
            Payload::from_args(args)?;
            Plan::sink(FileSink::new("".into(), Encoder::new(Writing::from_args(args, None)?, args.input()), false))
        }
        Location::Network(url) if matches!(url.scheme, "mqtt" | "mqtts") => mqtt::sink(args, &url)?,
        Location::Network(url) if url.scheme == "kafka" => kafka::sink(args, &url)?,
        Location::Network(url) => {
            return Err(Problem::new(format!("`out` cannot write to `{}://`", url.scheme)).in_parameter("location"));
        }
    })
}
