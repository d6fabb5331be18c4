//! `dsm why` and `dsm try`.

use crate::failure::Failure;
use crate::{program, terminal};
use dsm_past::Request;
use std::path::PathBuf;

/// How many differences `dsm try` lists by default.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub struct WhyArguments {
    /// An operator or a stream. An output without a name can be given by a part of its location, such as its topic
    operator: String,
    /// The state folder of the run, which may still be going on
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Follow one key: a value of `by:`, or FIELD=VALUE. Repeat it for a key of several fields
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    key: Vec<String>,
    /// The time to ask about, in the network's zone: 03:10, "Mon 03:10" or 2027-02-03T03:10 [default: the latest]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// How far to look back [default: some hours, or all that is kept if little has happened]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Also write the moment as a test. The network's own NAME.test.mdsl is added to, and any other file must be new
    #[arg(long, value_name = "FILE")]
    save_test: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TryArguments {
    #[command(flatten)]
    program: program::Arguments,
    /// The state folder of the run, which may still be going on
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Start at this time [default: the earliest that is kept]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// List all differences, and not only the first 50
    #[arg(long)]
    all: bool,
}

pub fn why(arguments: WhyArguments) -> Result<(), Failure> {
    let WhyArguments { operator, state, key, at, since, save_test } = arguments;
    let request = Request { operator, key, at, since };
    let catalogue = dsm_host::catalogue();
    let answer = match save_test {
        Some(file) => dsm_past::why_with_test(&state, &catalogue, &request, &file)?,
        None => dsm_past::why(&state, &catalogue, &request)?,
    };
    terminal::print(&answer.to_string())
}

pub fn try_edit(arguments: &TryArguments) -> Result<(), Failure> {
    let catalogue = dsm_host::catalogue();
    let program = program::load(arguments.program.program_file(), &catalogue)?;
    let most = if arguments.all { usize::MAX } else { LISTED };
    let answer = dsm_past::try_edit(&arguments.state, &catalogue, program.network(), arguments.since.as_deref(), most)?;
    terminal::print(&answer.to_string())
}
