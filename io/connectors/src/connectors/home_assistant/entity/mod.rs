//! `ha_entity`: values that appear in Home Assistant as entities, through MQTT discovery.

mod announcer;
mod board;
mod definition;
mod sink;
#[cfg(test)]
mod tests;

use super::instance::Address;
use crate::connectors::mqtt::plain::Account;
use crate::live::tls;
use crate::location::Url;
use definition::Definition;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use sink::{EntitySink, TestEntities};

pub(super) fn parameters() -> Vec<Parameter> {
    let broker =
        "The MQTT broker that Home Assistant uses, such as `\"mqtt://hub\"`. By default it is on the same host.";
    let login = [
        Parameter::new("broker", Kind::Text, broker),
        Parameter::new("user", Kind::Text, "The name to log in to the broker with."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`.").secret(),
        tls::ca_parameter(),
    ];
    Definition::parameters().into_iter().chain(login).collect()
}

pub(super) fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    Ok(Plan::sink(EntitySink::new(Definition::from_args(args)?, Account::from_args(args, broker(args)?)?)))
}

pub(super) fn stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    Ok(StandIn::Sink(Box::new(TestEntities(Definition::from_args(args)?))))
}

fn broker(args: &Args<'_>) -> Result<Url, Problem> {
    if !args.is_given("broker") {
        return Ok(Url {
            scheme: "mqtt",
            host: Address::from_args(args)?.host().into(),
            port: 1883,
            path: String::new(),
        });
    }
    // One that waits for `env()` is only being checked.
    let url = match args.text("broker").unwrap_or("mqtt://localhost").split_once("://") {
        Some(("mqtt", rest)) => Url::parse("mqtt", rest, Some(1883)),
        Some(("mqtts", rest)) => Url::parse("mqtts", rest, Some(8883)),
        _ => Err(Problem::new("a broker's address starts with `mqtt://` or `mqtts://`")),
    };
    match url {
        Ok(url) if !url.path.is_empty() => Err(Problem::new("a broker's address has no topic")),
        url => url,
    }
    .map_err(|problem| problem.in_parameter("broker"))
}
