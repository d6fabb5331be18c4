//! `dsm infer`.

use crate::failure::Failure;
use crate::terminal;
use dsm_infer::{Error, Settings};
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

const DATE_ADVICE: &str = r#"say which with an option, as in `--time-format "%d/%m/%Y %H:%M"`"#;

#[derive(clap::Args)]
#[command(after_long_help = include_str!("infer.md"))]
pub struct Arguments {
    /// A file, gzipped or not; a glob, in quotes; `-` for standard input; mqtt://host/topic, with + and #;
    /// or the URL of a service, a device or a database
    sample: String,
    /// How the file writes times, such as "%d/%m/%Y %H:%M"
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// The zone of the file's times, such as Europe/Oslo or -08:00
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<String>,
    /// The file's encoding, such as windows-1252, if it is not UTF-8
    #[arg(long)]
    encoding: Option<String>,
    /// How many seconds to listen to a topic
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// More options for `in`, as mDSL writes them: 'user: "dsm", password: env("HUB")'
    #[arg(long, value_name = "OPTIONS")]
    with: Option<String>,
}

pub fn infer(arguments: &Arguments) -> Result<(), Failure> {
    let location = arguments.sample.as_str();
    let with = arguments.with.as_deref();
    let settings = Settings {
        time_format: arguments.time_format.as_deref(),
        zone: arguments.zone.as_deref(),
        encoding: arguments.encoding.as_deref(),
        date_advice: Some(DATE_ADVICE),
    };
    let streams = match (dsm_infer::of_connector(location, with, settings)?, location.split_once("://")) {
        (Some(streams), _) => streams,
        (None, Some(("mqtt" | "mqtts", _))) => {
            let span = Duration::from_secs(arguments.seconds.into());
            dsm_infer::of_topic(location, with, span, Arc::new(terminal::say))?
        }
        (None, Some((scheme, _))) => return Err(Failure::usage(format_args!("`dsm infer` cannot read `{scheme}://`"))),
        (None, None) => vec![dsm_infer::of_file(location, settings)?],
    };
    // The notes are comments, which nobody sees on their way into a file.
    if !std::io::stdout().is_terminal() {
        streams.iter().flat_map(|stream| &stream.inferred.notes).for_each(|note| terminal::say(note));
    }
    terminal::print(&dsm_infer::render(&streams, location, with))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Load(error) => error.into(),
            Error::Invalid(_) => Self::usage(error),
            Error::NoMessages(_) => Self::running(format_args!(
                "{error}; end the topic with /# to take in those below it, or give more --seconds"
            )),
            Error::Failed(error) => error.into(),
        }
    }
}
