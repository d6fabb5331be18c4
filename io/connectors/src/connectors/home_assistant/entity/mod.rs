//! `ha_entity`: values that appear in Home Assistant as entities, through MQTT discovery.

mod announcer;
mod board;
mod definition;
mod sink;
#[cfg(test)]
mod tests;

use super::instance::{Address, variable};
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
    Ok(Plan::sink(EntitySink::new(Definition::from_args(args)?, account(args)?)))
}

pub(super) fn stand_in(args: &Args<'_>) -> Result<StandIn, Problem> {
    Ok(StandIn::Sink(Box::new(TestEntities(Definition::from_args(args)?))))
}

fn account(args: &Args<'_>) -> Result<Account, Problem> {
    if args.is_given("broker") {
        // One that waits for `env()` is only being checked.
        return Account::from_args(args, broker(args.text("broker").unwrap_or("mqtt://localhost"))?);
    }
    let address = Address::from_args(args)?;
    if !address.is_supervisor() {
        let url = Url { scheme: "mqtt", host: address.host().into(), port: 1883, path: String::new() };
        return Account::from_args(args, url);
    }
    let Some(server) = variable(args, "MQTT_SERVER")? else {
        let problem = Problem::new("the Supervisor knows of no MQTT broker");
        return Err(problem.hint("start the Mosquitto add-on and then this one again, or give `broker:`"));
    };
    let account = Account::from_args(args, broker(&server)?)?;
    Ok(account.or_login(variable(args, "MQTT_USER")?, variable(args, "MQTT_PASSWORD")?))
}

fn broker(address: &str) -> Result<Url, Problem> {
    let url = match address.split_once("://") {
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
