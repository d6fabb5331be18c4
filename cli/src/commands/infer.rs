//! `dsm infer`.

use crate::failure::Failure;
use crate::infer::{self, Stream};
use crate::terminal;
use dsm_formats::Sample;
use dsm_runtime::Error;
use flate2::read::MultiGzDecoder;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::time::Duration;

/// How much of a file is read.
const MAX_SAMPLE: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, gzipped or not; `-` for standard input; or mqtt://host/topic, with + and #
    sample: String,
    /// How the file writes times, such as "%d/%m/%Y %H:%M"
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// How many seconds to listen to a topic
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// More options for `in`, as mDSL writes them: 'user: "dsm", password: env("HUB")'
    #[arg(long, value_name = "OPTIONS")]
    with: Option<String>,
}

pub fn infer(arguments: &Arguments) -> Result<(), Failure> {
    let (location, with) = (arguments.sample.as_str(), arguments.with.as_deref());
    let streams = match location.split_once("://") {
        Some(("mqtt" | "mqtts", _)) => {
            let messages = infer::listen(location, with, Duration::from_secs(arguments.seconds.into()))?;
            infer::by_topic(location, &messages)
        }
        Some(_) => return Err(Failure::usage("`dsm infer` reads a file, `-` or an `mqtt://` topic")),
        None => {
            let bytes = read(location)
                .map_err(|error| Failure::running(Error::io(format_args!("cannot read {location}"), &error)))?;
            let (is_whole, time_format) = ((bytes.len() as u64) < MAX_SAMPLE, arguments.time_format.as_deref());
            let sample = Sample { name: location, bytes: &bytes, is_whole, is_live: false, time_format };
            let mut inferred = dsm_formats::infer(sample).map_err(|error| {
                Failure::running(
                    error
                        .to_string()
                        .replace("`time_format: ", "`--time-format ")
                        .replace("`time_format`", "an option"),
                )
            })?;
            let extent = if is_whole { "the file's" } else { "the first" };
            inferred.notes.insert(0, format!("Inferred from {extent} {} records.", inferred.records));
            vec![Stream { name: "readings".into(), location: location.into(), inferred }]
        }
    };
    // The notes are comments, which nobody sees on their way into a file.
    if !io::stdout().is_terminal() {
        streams.iter().flat_map(|stream| &stream.inferred.notes).for_each(|note| terminal::say(note));
    }
    terminal::print(&infer::render(&streams, with))
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let (mut input, mut bytes) = (BufReader::new(input), Vec::new());
    let is_gzip = input.fill_buf()?.starts_with(&[0x1F, 0x8B, 8]);
    let input: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    input.take(MAX_SAMPLE).read_to_end(&mut bytes).map(|_| bytes)
}
