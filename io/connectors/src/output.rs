//! `out`: writes tuples to a location.

use crate::connectors::file;
use crate::location::Location;
use crate::{registry, stand_in};
use dsm_formats::{Direction, Writing};
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};

pub(crate) fn declare() -> Declaration {
    let location = "A file, `-` for standard output, or a URL. It chooses the connector.";
    let declaration = Declaration::new("out", "Writes tuples to a file, a broker, a device or a service.", plan)
        .details(include_str!("output.md"))
        .example("out(\"hourly.csv\", air);")
        .stand_in(plan_stand_in)
        .with(Parameter::new("location", Kind::Path, location).positional().required())
        .with_all(Writing::parameters());
    registry::with_groups(declaration, Direction::Out)
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    match Location::from_args(args, Direction::Out)? {
        Some(location) => location.connector.sink(args, &location),
        None => file::placeholder_sink(args),
    }
}

fn plan_stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    match Location::from_args(args, Direction::Out)? {
        Some(location) => location.connector.sink_stand_in(args, &location),
        None => stand_in::record_sink(args, None),
    }
}
