//! `dsm run --group`.

use crate::failure::Failure;
use dsm_host::Program;
use dsm_runtime::{Catalogue, Options};
use std::time::Duration;

#[cfg(not(feature = "kafka"))]
pub fn run(_: &str, _: &Program, _: &Catalogue, _: Options, _: Option<Duration>) -> Result<(), Failure> {
    Err(Failure::usage(dsm_runtime::needs_feature("`--group`", "kafka")))
}

/// The first SIGINT or SIGTERM has the instances commit and leave, and a second ends the process. Nothing is reloaded, so
/// SIGHUP is ignored.
#[cfg(feature = "kafka")]
pub fn run(
    name: &str,
    program: &Program,
    catalogue: &Catalogue,
    options: Options,
    every: Option<Duration>,
) -> Result<(), Failure> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::flag;

    let group = dsm_cluster::Group::new(name, program.network(), catalogue)
        .map_err(|problems| dsm_host::Error::Invalid(program.locate(&problems)))?;
    let flag = std::sync::Arc::<std::sync::atomic::AtomicBool>::default;
    let stop = flag();
    let stop_on = |signal| {
        flag::register_conditional_shutdown(signal, 128 + signal, stop.clone())?;
        flag::register(signal, stop.clone())
    };
    let handled = stop_on(SIGINT).and(stop_on(SIGTERM)).and(flag::register(SIGHUP, flag()));
    handled.map_err(crate::signals::cannot_handle)?;
    group.run(options, every.unwrap_or(Duration::from_secs(1)), &stop).map_err(Failure::running)
}
