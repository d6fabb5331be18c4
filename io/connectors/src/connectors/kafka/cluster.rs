//! A cluster's address, login and client settings, and the names of its topics.

use crate::location::Url;
use dsm_runtime::{Args, Problem};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use std::collections::BTreeMap;
use std::time::Duration;

/// The settings that the guarantees rest on, under all their names.
const RESERVED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "delivery.report.only.error",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.protocol",
    "isolation.level",
    "message.timeout.ms",
    "partition.assignment.strategy",
    "plugin.library.paths",
    "request.required.acks",
    "transactional.id",
];
/// librdkafka's setting for how long a broker may deny a topic that exists, and its default.
const PROPAGATION: (&str, u64) = ("topic.metadata.propagation.max.ms", 30_000);
/// Kafka's limit for the name of a topic.
const LONGEST_NAME: usize = 249;

/// All that decides a connection. It holds a password, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Cluster {
    /// `host:port`, as the location has it.
    pub address: String,
    settings: BTreeMap<String, String>,
}

impl Cluster {
    /// Reads the options, and checks the location's topic.
    pub(super) fn from_args(args: &Args<'_>, url: &Url) -> Result<Self, Problem> {
        if url.path.is_empty() {
            let problem = Problem::new("the location names no topic").hint("write `kafka://host:9092/topic`");
            return Err(problem.in_parameter("location"));
        }
        check_name("a topic", &url.path).map_err(|problem| problem.in_parameter("location"))?;
        let logs_in = args.is_given("user");
        if logs_in != args.is_given("password") {
            let given = if logs_in { "user" } else { "password" };
            return Err(Problem::new("a login needs both a `user` and a `password`").in_parameter(given));
        }
        let mut cluster = Self { address: url.authority(), settings: BTreeMap::new() };
        let protocol = match (logs_in, args.flag("tls") || args.is_given("ca")) {
            (true, true) => Some("sasl_ssl"),
            (true, false) => Some("sasl_plaintext"),
            (false, tls) => tls.then_some("ssl"),
        };
        let implied = [
            ("security.protocol", protocol),
            ("sasl.mechanisms", logs_in.then_some("PLAIN")),
            ("sasl.username", args.text("user")),
            ("sasl.password", args.text("password")),
            ("ssl.ca.location", args.text("ca")),
        ];
        cluster.settings.extend(implied.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        let lines = args.text("settings").unwrap_or_default().lines().map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
            cluster.set(line, number).map_err(|problem| problem.in_parameter("settings"))?;
        }
        Ok(cluster)
    }

    /// The line may hold a secret, so no error repeats its value.
    fn set(&mut self, line: &str, number: usize) -> Result<(), Problem> {
        let Some((name, value)) = line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) else {
            return Err(Problem::new(format!("line {number} of the settings is not `name=value`")));
        };
        // librdkafka has two names for each of these, and takes those of a topic with a prefix too.
        let name = match name {
            "sasl.mechanism" => "sasl.mechanisms",
            "metadata.broker.list" => "bootstrap.servers",
            "compression.codec" => "compression.type",
            "queue.buffering.max.ms" => "linger.ms",
            name => name,
        };
        if RESERVED.contains(&name.trim_start_matches("topic.")) {
            return Err(Problem::new(format!("dsm sets `{name}` itself")));
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => self.settings.insert(name.into(), value.into()),
            Err(KafkaError::ClientConfig(_, cause, ..)) => {
                let cause = cause.replace(&format!("\"{value}\" "), "");
                return Err(Problem::new(format!("the setting `{name}` is refused: {cause}")));
            }
            Err(_) => return Err(Problem::new(format!("line {number} of the settings holds a zero byte"))),
        };
        Ok(())
    }

    /// Takes in the settings of another location that the same clients will serve.
    pub fn absorb(&mut self, other: &Self) -> Result<(), Problem> {
        if self.address != other.address {
            return Err(Problem::new(format!("one transaction cannot span {} and {}", self.address, other.address)));
        }
        for (name, value) in &other.settings {
            if self.settings.entry(name.clone()).or_insert_with(|| value.clone()) != value {
                return Err(Problem::new(format!("its setting `{name}` differs from that of another location")));
            }
        }
        Ok(())
    }

    /// A client's settings: these defaults, and over them the user's.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("client.id", "dsm");
        config.set("allow.auto.create.topics", "false").set("reconnect.backoff.max.ms", "2000");
        config.set("socket.keepalive.enable", "true").set("socket.nagle.disable", "true");
        defaults.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        config.extend(self.settings.clone());
        config
    }

    /// How long a topic must be unknown to count as missing.
    pub fn topic_patience(&self) -> Duration {
        let (name, default) = PROPAGATION;
        Duration::from_millis(self.settings.get(name).and_then(|ms| ms.parse().ok()).unwrap_or(default))
    }

    /// The location of one of its topics.
    pub fn location(&self, topic: &str) -> String {
        format!("kafka://{}/{topic}", self.address)
    }
}

/// Holds a name to Kafka's rule for topics.
pub fn check_name(what: &str, name: &str) -> Result<(), Problem> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && name.len() <= LONGEST_NAME && !["", ".", ".."].contains(&name) {
        return Ok(());
    }
    Err(Problem::new(format!("the name of {what} is up to {LONGEST_NAME} letters, digits, `.`, `_` and `-`")))
}
