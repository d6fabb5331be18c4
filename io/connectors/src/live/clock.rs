//! The options of `in` that order a source's records and choose its clock.

use dsm_runtime::{Admission, Args, CLOCK_SKEW, Problem};

/// How a location's records come, which decides its clock unless `clock:` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Files that are all there.
    File,
    /// A pipe, a followed file or a log: it follows its data if that has a `ts`.
    Pipe,
    /// Peers on a network: it runs on the arrival clock.
    Live,
}

/// Whether the source runs on the arrival clock, by `clock:` or by default.
pub fn is_on_arrival_clock(args: &Args<'_>, stamped: bool, pace: Pace) -> bool {
    match args.text("clock") {
        Some(clock) => clock == "arrival",
        None => pace == Pace::Live || (pace == Pace::Pipe && !stamped),
    }
}

/// Reads `clock:`, `idle:`, `lateness:` and `sort:`. `stamped` says whether the stream declares `ts`.
pub fn admission(args: &Args<'_>, stamped: bool, pace: Pace) -> Result<Admission, Problem> {
    let refuse = |option, cause: &str, hint: &str| Err(Problem::new(cause).hint(hint).in_parameter(option));
    if args.text("clock") == Some("data") && !stamped {
        return refuse("clock", "`clock: data` needs the data's own time", "declare `time ts` in the stream");
    }
    let live = is_on_arrival_clock(args, stamped, pace);
    let idle = args.duration("idle", 1)?;
    let sort = stamped && args.flag("sort");
    if live && idle.is_some() {
        return refuse("idle", "the arrival clock already runs in silence", "`idle:` goes with `clock: data`");
    }
    if live && sort {
        return refuse("sort", "a source on the arrival clock cannot be sorted", "`lateness:` orders it within a span");
    }
    let lateness = args.duration("lateness", 0)?;
    let grace = if live && stamped && lateness.is_none() { CLOCK_SKEW } else { 0 };
    Ok(Admission {
        stamped,
        live,
        lateness: lateness.unwrap_or(0),
        grace,
        can_wait: pace != Pace::Live,
        sort,
        sort_if_needed: stamped && pace == Pace::File && lateness.is_none() && !args.is_given("sort"),
        idle,
        file: pace == Pace::File,
        order_may_vary: false,
    })
}
