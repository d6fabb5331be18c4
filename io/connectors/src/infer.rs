//! How `dsm infer` asks a connector what a location holds.
//!
//! It checks a network of one `in` in which [`declare`] stands for the real one. So a connector reads its options from
//! [`Args`], as it does for a source, with `env()` worked out.

use crate::location::Location;
use crate::{input, registry};
use dsm_formats::{Direction, Inferred, Settings};
use dsm_runtime::{Admission, Args, Context, Declaration, Intake, Plan, Poll, Problem, Result, Services, Source};
use parking_lot::Mutex;

/// Asks the peer, and gives the streams that it offers. It blocks, for a bounded time.
pub type Probe = Box<dyn FnOnce(Settings<'_>) -> Result<Vec<InferredStream>> + Send>;

/// A stream for the printed network to declare and read.
pub struct InferredStream {
    /// A name that mDSL allows, such as `readings`.
    pub name: String,
    /// The operator that reads it.
    pub operator: &'static str,
    /// That operator's first argument, if it is not the location that the user gave.
    pub location: Option<String>,
    /// The name and the location of a connection that the operator takes without naming it. That gets the user's options.
    pub connection: Option<(&'static str, String)>,
    /// Its fields, which `dsm_formats::infer` finds in a sample, and the options that it needs, such as `every: 1min`.
    /// The user's own options are added, and take the place of those with the same names.
    pub inferred: Inferred,
    /// What picks its messages out, if others come from the same location.
    pub condition: Option<String>,
}

impl InferredStream {
    /// A stream that `in` reads from the location that the user gave.
    pub fn new(name: &str, inferred: Inferred) -> Self {
        Self { name: name.into(), operator: "in", location: None, connection: None, inferred, condition: None }
    }
}

/// Where the check leaves the probe.
#[derive(Default)]
struct Planned(Mutex<Option<Result<Option<Probe>, Problem>>>);

/// An `in` that plans no source, but the probe of its location.
pub fn declare() -> Declaration {
    Declaration::new("in", "", plan).inputs(0..=0).with_all(input::declare().parameters)
}

/// What the connector said in the check that had these services. There is no probe if it has none for this location.
pub fn planned_probe(services: &Services) -> Result<Option<Probe>, Problem> {
    services.get::<Planned>().0.lock().take().unwrap_or(Ok(None))
}

/// Whether any connector takes an option of this name for a secret.
pub fn is_secret_option(name: &str) -> bool {
    let descriptions = [Direction::In, Direction::Out].into_iter().flat_map(registry::descriptions);
    let mut options = descriptions.flat_map(|(_, description)| description.options);
    options.any(|option| option.name == name && option.secret)
}

/// A connector's refusal is kept for later, since the compiler's own check has no `env()` and must pass.
fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    if let Some(location) = Location::from_args(args, Direction::In)? {
        *args.services().get::<Planned>().0.lock() = Some(location.connector.probe(args, &location));
    }
    Ok(Plan::source(NoSource, args.source_schema()?, Admission::default()))
}

struct NoSource;

impl Source for NoSource {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, _: &mut Intake) -> Result<Poll> {
        Ok(Poll::Done)
    }
}
