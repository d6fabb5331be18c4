//! The options of an MQTT source and of an MQTT sink.

use super::broker::Broker;
use crate::delivery::{Expiry, Purpose};
use crate::live::tls;
use crate::location::{Location, Url};
use dsm_runtime::{Args, Kind, Parameter, Problem};
use rumqttc::QoS;

pub(super) struct InputOptions {
    /// Its path is the topic filter.
    pub url: Url,
    pub broker: Broker,
    pub qos: QoS,
    pub retained: bool,
}

impl InputOptions {
    pub fn parameters() -> Vec<Parameter> {
        let retained = Parameter::new("retained", Kind::Bool, "Also reads the messages that a broker had retained.");
        [retained.default("false")].into_iter().chain(common_parameters()).collect()
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let (url, broker) = address(args, location)?;
        let qos = qos(args)?;
        let wrong = |cause| Err(Problem::new(cause).in_parameter("location"));
        if !rumqttc::valid_filter(&url.path) {
            return wrong("`+` and `#` each stand for a whole level of a topic, and `#` comes last");
        }
        if url.path.starts_with("$share/") {
            return wrong("shared subscriptions are not supported");
        }
        Ok(Self { url, broker, qos, retained: args.flag("retained") })
    }
}

pub(super) struct OutputOptions {
    /// Its path is the topic, which tuples fill in.
    pub url: Url,
    pub broker: Broker,
    pub qos: QoS,
    pub retain: bool,
    pub expiry: Expiry,
}

impl OutputOptions {
    pub fn parameters() -> Vec<Parameter> {
        let retain = Parameter::new("retain", Kind::Bool, "Asks the broker to retain each message.");
        [retain.default("false"), Expiry::parameter()].into_iter().chain(common_parameters()).collect()
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let (url, broker) = address(args, location)?;
        let retain = args.flag("retain");
        let expiry = Expiry::from_args(args, if retain { Purpose::State } else { Purpose::Requests })?;
        Ok(Self { url, broker, qos: qos(args)?, retain, expiry })
    }
}

fn common_parameters() -> [Parameter; 5] {
    [
        Parameter::new("qos", Kind::Int, "MQTT's quality of service: 0, 1 (the default) or 2."),
        Parameter::new("user", Kind::Text, "The name to log in to a broker with."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`."),
        tls::ca_parameter(),
        Parameter::new(
            "client_id",
            Kind::Text,
            "The MQTT client id. By default it is random, and kept under `--state`.",
        ),
    ]
}

fn address(args: &Args<'_>, location: &Location) -> Result<(Url, Broker), Problem> {
    let url = location.url(Some(if location.is_secure() { 8883 } else { 1883 }))?;
    tls::ca(args, location)?;
    let broker = Broker::from_args(args, &url, location.is_secure())?;
    Ok((url, broker))
}

fn qos(args: &Args<'_>) -> Result<QoS, Problem> {
    Ok([QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce][args.count("qos", 0..=2)?.unwrap_or(1)])
}
