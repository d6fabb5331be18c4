//! `bacnet://`: polls the objects of one BACnet/IP device, hears of their changes, and writes to them.

mod options;
mod point;
mod poller;
mod probe;
mod session;
mod subscriptions;
mod writer;

use crate::connector::{Connector, Description};
use crate::delivery::Expiry;
use crate::device::{self, DeviceFields};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::live::Every;
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use options::DeviceOptions;
use point::{BacnetPoint, BacnetSyntax};
use poller::BacnetPoller;
use std::time::Duration;

/// In milliseconds. Polls then only show that the device is still there.
const INTERVAL_BESIDE_CHANGES: i64 = 60_000;
const USUAL_LIFETIME: Duration = Duration::from_secs(300);

struct Bacnet;

inventory::submit!(Registration(&Bacnet));

impl Connector for Bacnet {
    fn name(&self) -> &'static str {
        "BACnet"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("bacnet")]
    }

    fn input(&self) -> Option<Description> {
        let lifetime = "How long a subscription lasts. It is renewed halfway. By default it is 5 min.";
        let note = "A poll that had not yet been admitted is lost, and the next follows at the start.";
        Some(Description {
            help: "`bacnet://host/1234` polls that device. A field reads an object, as in `from \"analog-input:3\"`.",
            options: vec![
                Every::parameter("Polls the device this often: with `cov`, by default each minute."),
                Parameter::new("cov", Kind::Bool, "Subscribes to changes of value, and gives a tuple for each."),
                Parameter::new("cov_lifetime", Kind::Duration, lifetime),
                timeout_parameter(),
            ],
            guarantees: vec![Guarantee {
                case: "BACnet",
                delivery: Delivery::AtMostOnce,
                recovery: Recovery::Journal,
                note,
            }],
        })
    }

    fn output(&self) -> Option<Description> {
        let priority = "The priority of the write, from 1, the highest, to 16. By default it is 16.";
        let note = "A write that waits is left out if a later one to the same property and priority follows.";
        Some(Description {
            help: "`bacnet://host/1234/analog-value:1` writes each `payload` to that object.",
            options: vec![
                Parameter::new("priority", Kind::Int, priority),
                Parameter::new("release", Kind::Expr, "When this is true, gives up the priority in place of writing."),
                timeout_parameter(),
                Expiry::parameter(),
            ],
            guarantees: vec![Guarantee { note, ..Guarantee::confirmed_sink("BACnet") }],
        })
    }

    /// While the location waits for `env()`, the fields tell that it is one of these.
    fn implied_location(&self, args: &Args<'_>) -> Result<Option<String>, Problem> {
        let is_implied = args.text("location").is_none() && point::reads_objects(args);
        Ok(is_implied.then(|| "bacnet://localhost/1".into()))
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = DeviceOptions::of_device(args, location)?;
        let lifetime = lifetime(args)?;
        let missing = || Problem::new("a BACnet device must be polled").hint("add `every: 1min`, or `cov: true`");
        let every = Every::from_args(args)?.or(lifetime.map(|_| Every::Interval(INTERVAL_BESIDE_CHANGES)));
        let name = options.name.clone();
        let start = move |points: &[BacnetPoint]| Ok(BacnetPoller::new(options.clone(), points, lifetime));
        device::polling_source(args, name, every.ok_or_else(missing)?, fields(args)?, start)
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let (options, encoder) = writer::plan(args, location)?;
        device::command_sink(args, writer::destination(options), encoder)
    }

    fn source_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        Ok(device::source_stand_in(fields(args)?))
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        Ok(device::sink_stand_in(args, writer::plan(args, location)?.1))
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        let options = DeviceOptions::of_any_device(args, location)?;
        Ok(Some(Box::new(move |_| probe::describe(&options))))
    }
}

fn fields(args: &Args<'_>) -> Result<DeviceFields<BacnetPoint>, Problem> {
    DeviceFields::from_args(args, &BacnetSyntax)
}

fn timeout_parameter() -> Parameter {
    device::timeout_parameter("3 s")
}

/// That of the subscriptions, if there are to be any.
fn lifetime(args: &Args<'_>) -> Result<Option<Duration>, Problem> {
    let refuse = |cause| Err(Problem::new(cause).in_parameter("cov_lifetime"));
    match device::span_option(args, "cov_lifetime")? {
        Some(_) if !args.flag("cov") => refuse("`cov_lifetime` goes with `cov: true`"),
        Some(lifetime) if lifetime.as_secs() == 0 => refuse("`cov_lifetime` must be at least 1s"),
        lifetime => Ok(args.flag("cov").then(|| lifetime.unwrap_or(USUAL_LIFETIME))),
    }
}
