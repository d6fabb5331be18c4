//! Home Assistant: its states and services over its WebSocket API, and entities of dsm's own through MQTT discovery.
//!
//! `ha`, `ha_call` and `ha_entity` are operators of their own. The first two are also locations of `in` and `out`.

mod api;
mod call;
mod caller;
mod delivered;
mod entity;
mod entity_state;
mod instance;
mod operators;
mod patterns;
mod probe;
mod record;
mod source;
mod subscription;
#[cfg(test)]
mod tests;

pub(crate) use operators::declarations;

use crate::connector::{Connector, Description};
use crate::delivery::Expiry;
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::infer::Probe;
use crate::live::tls;
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Plan, Problem};
use instance::{Address, Instance};
use patterns::Patterns;

struct HomeAssistant;

inventory::submit!(Registration(&HomeAssistant));

impl Connector for HomeAssistant {
    fn name(&self) -> &'static str {
        "Home Assistant"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[Scheme::Plain("ha"), Scheme::Secure("has")]
    }

    fn input(&self) -> Option<Description> {
        Some(Description {
            help: "`ha://host/entities`, or `has://…` with TLS, reads states as `ha` does.",
            options: Instance::parameters(),
            guarantees: vec![Guarantee {
                case: "`ha`",
                delivery: Delivery::AtMostOnce,
                recovery: Recovery::Journal,
                note: "Of the changes that it missed, it gets the present state of each entity.",
            }],
        })
    }

    fn output(&self) -> Option<Description> {
        Some(Description {
            help: "`ha://host/service`, or `has://…` with TLS, calls a service as `ha_call` does.",
            options: Instance::parameters().into_iter().chain([Expiry::parameter()]).collect(),
            guarantees: vec![
                Guarantee {
                    case: "`ha_call`",
                    delivery: Delivery::Unconfirmed,
                    recovery: Recovery::Backlog,
                    note: "A crash can repeat the one call that was on its way. One whose answer is lost is a reject.",
                },
                Guarantee {
                    case: "`ha_entity`",
                    delivery: Delivery::AtLeastOnce,
                    recovery: Recovery::Checkpoint,
                    note: "That holds for the latest state of each entity.",
                },
            ],
        })
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let (instance, path) = locate(args, location)?;
        source::plan(args, instance, patterns(&path)?)
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let (instance, service) = locate(args, location)?;
        call::plan(args, instance, &service, "location")
    }

    fn source_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        source::stand_in(args, patterns(&locate(args, location)?.1)?)
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        call::stand_in(args, &locate(args, location)?.1)
    }

    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        let (instance, path) = locate(args, location)?;
        Ok(Some(probe::plan(instance, patterns(&path)?)))
    }
}

/// The Home Assistant of a location, and its path.
fn locate(args: &Args<'_>, location: &Location) -> Result<(Instance, String), Problem> {
    tls::ca(args, location)?;
    let (address, path) = Address::of_location(location)?;
    Ok((Instance::from_args(args, address)?, path))
}

/// Without a path, a location has every entity.
fn patterns(path: &str) -> Result<Patterns, Problem> {
    Patterns::parse(if path.is_empty() { "*" } else { path }).map_err(|problem| problem.in_parameter("location"))
}
