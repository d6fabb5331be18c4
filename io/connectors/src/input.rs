//! `in`: reads records from a location.

use super::connector::{Follow, PathSource, Pipe, STANDARD_INPUT, kafka, mqtt};
use super::live::{self, Pace};
use super::location::{Location, Url, refuse_options};
use dsm_formats::{Format, Reading};
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};
use std::sync::Arc;

pub(crate) fn declare() -> Declaration {
    let option = Parameter::new;
    Declaration::new("in", "Reads records from files, standard input, a socket or a broker.", plan)
        .details(
            "The stream must be declared: its fields say what to read, and as what type. A glob's files are merged by `ts`. \
             A record that cannot be read is reported with its file and line, and the run goes on.",
        )
        .example("stream reading { time ts from \"date\"; float co2; }\nreading logged = in(\"logs/*.csv\", lateness: 30s);")
        .inputs(0..=0)
        .stand_in(super::stand_in::source)
        .with(option("location", Kind::Path, "A file or a glob, gzipped or not, `-` for standard input, or a `tcp`, `udp`, `http`, `mqtt(s)` or `kafka` URL.").positional().required())
        .with(option("format", Kind::Word(Format::NAMES), "By default the extension decides, or else the content."))
        .with(option("header", Kind::Bool, "Whether a CSV names its columns.").default("true"))
        .with(option("separator", Kind::Text, "The character between CSV cells. By default it is detected."))
        .with(option("zone", Kind::Text, "The zone of times without an offset. By default it is the package's."))
        .with(option("time_format", Kind::Text, "How times are written, such as `\"%d/%m/%Y %H:%M\"`."))
        .with(option("each", Kind::Text, "Makes a tuple, with `$key` and `$value`, for every key or column that matches."))
        .with(option("follow", Kind::Bool, "Waits for a file to grow, and follows it across rotation. At `false`, a Kafka topic is read to its present end."))
        .with(option("lateness", Kind::Duration, "Puts records in order of `ts` within this span: 2 s on the arrival clock."))
        .with(option("clock", Kind::Word(&["data", "arrival"]), "What the clock of a pipe or a live source follows."))
        .with(option("idle", Kind::Duration, "Lets a clock that follows the data run on after this much silence."))
        .with(option("sort", Kind::Bool, "Sorts the whole input by `ts`, in bounded memory.").default("false"))
        .with(option("host", Kind::Text, "With `port`, a TCP peer to connect to. The location is then only its name.").positional())
        .with(option("port", Kind::Int, "The port of `host`.").positional())
        .with(option("listen", Kind::Bool, "Accepts TCP peers at the address, in place of connecting to it.").default("false"))
        .with(option("token", Kind::Text, "The bearer token that an HTTP request must carry."))
        .with(option("retained", Kind::Bool, "Also reads the messages that a broker had retained.").default("false"))
        .with_all(mqtt::options())
        .with_all(kafka::source_options())
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    if let Some(plan) = super::sockets::source(args)? {
        return Ok(plan);
    }
    let location = Location::from_args(args, STANDARD_INPUT)?;
    if let Location::Network(url @ Url { scheme: "mqtt" | "mqtts", .. }) = &location {
        return mqtt::source(args, url);
    }
    if let Location::Network(url @ Url { scheme: "kafka", .. }) = &location {
        return kafka::source(args, url);
    }
    // A location that waits for `env()` may turn out to be of any kind.
    let offers = if location == Location::Pending { Reading::ANY } else { Reading::FILE };
    let reading = Arc::new(Reading::offering(args, offers)?);
    let (schema, stamped) = (reading.schema.clone(), reading.is_stamped());
    let admission = |pace| live::admission(args, stamped, pace);
    Ok(match location {
        Location::Standard => Plan::source(Pipe::standard_input(&reading), schema, admission(Pace::Pipe)?),
        Location::Path(_) if args.flag("follow") && args.flag("sort") => {
            return Err(Problem::new("a followed file has no end, so it cannot be sorted").in_parameter("sort"));
        }
        Location::Path(path) if args.flag("follow") => {
            Plan::source(Follow::new(path, reading), schema, admission(Pace::Pipe)?)
        }
        Location::Path(path) => {
            let is_pipe = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
            if !is_pipe {
                let data = args.text("clock") == Some("data");
                refuse_options(args, if data { &["idle"] } else { &["clock", "idle"] }, "a file")?;
            }
            let admission = admission(if is_pipe { Pace::Pipe } else { Pace::File })?;
            Plan::source(PathSource::new(path, reading, stamped && !admission.sort), schema, admission)
        }
        Location::Pending => Plan::source(PathSource::new("".into(), reading, false), schema, admission(Pace::File)?),
        Location::Network(url) => {
            return Err(Problem::new(format!("`in` cannot read `{}://`", url.scheme)).in_parameter("location"));
        }
    })
}
