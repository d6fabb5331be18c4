//! The options of an MQTT source and of an MQTT sink.

use super::broker::Broker;
use super::terms::Terms;
use crate::delivery::{Expiry, Purpose};
use crate::live::tls;
use crate::location::{Location, Url};
use dsm_runtime::{Args, Kind, Parameter, Problem};
use rumqttc::QoS;

pub(super) struct InputOptions {
    pub url: Url,
    /// The path of the URL, without `$share/GROUP/`.
    pub filter: String,
    pub broker: Broker,
    pub terms: Terms,
    pub qos: QoS,
    pub retained: bool,
}

impl InputOptions {
    pub fn parameters() -> Vec<Parameter> {
        let retained = Parameter::new("retained", Kind::Bool, "Also reads the messages that a broker had retained.");
        [retained.default("false")].into_iter().chain(common_parameters()).collect()
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let (url, mut broker) = address(args, location)?;
        let retained = args.flag("retained");
        let wrong = |cause| Err(Problem::new(cause).in_parameter("location"));
        let mut filter = url.path.as_str();
        if let Some(rest) = url.path.strip_prefix("$share/") {
            let is_whole = |(group, filter): &(&str, &str)| {
                !group.is_empty() && !rumqttc::has_wildcards(group) && !filter.is_empty()
            };
            let Some((_, shared)) = rest.split_once('/').filter(is_whole) else {
                return wrong("a shared subscription is `$share/GROUP/FILTER`, with no wildcard in the group");
            };
            if retained {
                let cause = "a broker sends no retained messages to a shared subscription";
                return Err(Problem::new(cause).in_parameter("retained"));
            }
            filter = shared;
            broker.share = Some(url.path.clone());
        }
        if !rumqttc::valid_filter(filter) {
            return wrong("`+` and `#` each stand for a whole level of a topic, and `#` comes last");
        }
        let filter = filter.into();
        Ok(Self { url, filter, broker, terms: Terms::from_args(args)?, qos: qos(args)?, retained })
    }
}

pub(super) struct OutputOptions {
    /// Its path is the topic, which tuples fill in.
    pub url: Url,
    pub broker: Broker,
    pub terms: Terms,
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
        Ok(Self { url, broker, terms: Terms::from_args(args)?, qos: qos(args)?, retain, expiry })
    }
}

fn common_parameters() -> impl Iterator<Item = Parameter> {
    let own = [
        Parameter::new("qos", Kind::Int, "MQTT's quality of service: 0, 1 (the default) or 2."),
        Parameter::new("user", Kind::Text, "The name to log in to a broker with."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`."),
        tls::ca_parameter(),
        Parameter::new(
            "client_id",
            Kind::Text,
            "The MQTT client id. By default it is random, and kept under `--state`.",
        ),
        Parameter::new(
            "client_cert",
            Kind::Path,
            "A PEM file of the certificate to show to the broker, with its chain.",
        ),
        Parameter::new("client_key", Kind::Path, "A PEM file of its private key, unless `client_cert` holds that too."),
    ];
    own.into_iter().chain(Terms::parameters())
}

fn address(args: &Args<'_>, location: &Location) -> Result<(Url, Broker), Problem> {
    let url = location.url(Some(if location.is_secure() { 8883 } else { 1883 }))?;
    tls::ca(args, location)?;
    tls::refuse_unless_secure(args, location, "client_cert")?;
    if args.is_given("client_key") && !args.is_given("client_cert") {
        return Err(Problem::new("a `client_key` needs a `client_cert`").in_parameter("client_key"));
    }
    let broker = Broker::from_args(args, &url, location.is_secure())?;
    Ok((url, broker))
}

fn qos(args: &Args<'_>) -> Result<QoS, Problem> {
    Ok([QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce][args.count("qos", 0..=2)?.unwrap_or(1)])
}
