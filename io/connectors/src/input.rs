//! `in`: reads records from a location.

use crate::connectors::file;
use crate::live::{self, Pace};
use crate::location::Location;
use crate::{registry, stand_in};
use dsm_formats::{Direction, Reading};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem, Value};
use std::sync::Arc;

pub(crate) fn declare() -> Declaration {
    let option = Parameter::new;
    let location = "A file, `-` for standard input, or a URL. It chooses the connector.";
    let sort = "Whether to sort the whole input by `ts`. By default a file is sorted if it is out of order and its \
                network depends on time.";
    let declaration = Declaration::new("in", "Reads records from a file, a broker, a device or a service.", plan)
        .details(include_str!("input.md"))
        .example(
            "stream reading { time ts from \"date\"; float co2; }\nreading logged = in(\"logs/*.csv\", lateness: 30s);",
        )
        .inputs(0..=0)
        .stand_in(plan_stand_in)
        .with(option("location", Kind::Path, location).positional().required())
        .with_all(Reading::parameters())
        .with(option(
            "lateness",
            Kind::Duration,
            "Puts records in order of `ts` within this span, and delays them by as much.",
        ))
        .with(option("clock", Kind::Word(&["data", "arrival"]), "What the clock of a pipe or a live source follows."))
        .with(option("idle", Kind::Duration, "Lets a clock that follows the data run on after this much silence."))
        .with(option("sort", Kind::Bool, sort));
    registry::with_groups(declaration, Direction::In)
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    args.same_state_as("sort", Value::Bool(false));
    match Location::from_args(args, Direction::In)? {
        Some(location) => location.connector.source(args, &location),
        None => file::placeholder_source(args, reading_of_any_connector(args)?),
    }
}

fn plan_stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    match Location::from_args(args, Direction::In)? {
        Some(location) => location.connector.source_stand_in(args, &location),
        None => Ok(stand_in::source(args, &reading_of_any_connector(args)?, None, stand_in::Unheard::at_broker(args))),
    }
}

/// A location that waits for `env()` may turn out to be of any kind. A test takes it for a broker.
fn reading_of_any_connector(args: &Args<'_>) -> Result<Arc<Reading>, Problem> {
    let mut names: Vec<&str> = registry::connectors().flat_map(|connector| connector.dollar_names()).copied().collect();
    names.sort_unstable();
    names.dedup();
    let mut reading = Reading::from_args(args, &names)?;
    reading.is_live = live::is_on_arrival_clock(args, reading.is_stamped(), Pace::Live);
    Ok(Arc::new(reading))
}
