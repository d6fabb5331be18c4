//! What a login asks of the broker, beyond the account. The sources and sinks of a connection share these, so one of them is enough to
//! give each.

use super::broker::is_sendable;
use dsm_runtime::{Args, Kind, Parameter, Problem};
use rumqttc::QoS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    /// MQTT 3.1.1.
    #[default]
    V3,
    V5,
}

/// The retained messages that say whether dsm is connected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Will {
    pub topic: String,
    /// The broker publishes it when the connection breaks, and dsm does before it leaves.
    pub payload: String,
    /// dsm publishes it on each connection.
    pub birth: Option<String>,
}

impl Will {
    pub const QOS: QoS = QoS::AtLeastOnce;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Terms {
    pub version: Version,
    /// For how many seconds the broker keeps a session that it is asked to keep. By default there is no limit.
    pub session_expiry: Option<u32>,
    pub will: Option<Will>,
}

impl Terms {
    pub fn parameters() -> [Parameter; 5] {
        let expiry =
            "How long the broker keeps the session of a run under `--state`: by default for ever. It needs version 5.";
        [
            Parameter::new("version", Kind::Int, "The version of MQTT: 3, for 3.1.1, which is the default, or 5."),
            Parameter::new("session_expiry", Kind::Duration, expiry),
            Parameter::new("will_topic", Kind::Text, "The topic that gets `will` and `birth`, both retained."),
            Parameter::new("will", Kind::Text, "The message for when dsm stops or is cut off: `offline` by default."),
            Parameter::new("birth", Kind::Text, "The message for each time that dsm connects: `online` by default."),
        ]
    }

    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        let version = match args.int("version") {
            None | Some(3) => Version::V3,
            Some(5) => Version::V5,
            Some(_) => return Err(Problem::new("`version` is 3, for MQTT 3.1.1, or 5").in_parameter("version")),
        };
        let session_expiry = args.duration("session_expiry", 1000)?;
        if session_expiry.is_some() && args.int("version") != Some(5) {
            let problem = Problem::new("only MQTT 5 lets a session expire").hint("add `version: 5`");
            return Err(problem.in_parameter("session_expiry"));
        }
        let session_expiry = session_expiry.map(|ms| u32::try_from(ms / 1000).unwrap_or(u32::MAX));
        Ok(Self { version, session_expiry, will: will(args)? })
    }

    /// With what a newer source or sink asks for.
    pub fn and(self, newer: &Self) -> Self {
        Self {
            version: self.version.max(newer.version),
            session_expiry: newer.session_expiry.or(self.session_expiry),
            will: newer.will.clone().or(self.will),
        }
    }

    /// Whether a login on these terms has all that is wanted.
    pub fn meet(&self, wanted: &Self) -> bool {
        self.clone().and(wanted) == *self
    }

    /// The option in which two members of one connection cannot both have their way.
    pub fn clash(&self, other: &Self) -> Option<&'static str> {
        fn differ<T: PartialEq>(ours: &Option<T>, theirs: &Option<T>) -> bool {
            ours.is_some() && theirs.is_some() && ours != theirs
        }
        let will = differ(&self.will, &other.will).then_some("will");
        will.or(differ(&self.session_expiry, &other.session_expiry).then_some("`session_expiry`"))
    }
}

fn will(args: &Args<'_>) -> Result<Option<Will>, Problem> {
    let mut messages = ["will", "birth"].into_iter();
    if !args.is_given("will_topic") {
        let needs_topic = |name| Err(Problem::new(format!("`{name}` needs a `will_topic`")).in_parameter(name));
        return messages.find(|name| args.is_given(name)).map_or(Ok(None), needs_topic);
    }
    if let Some(name) = messages.find(|name| args.text(name).is_some_and(|text| text.len() > u16::MAX.into())) {
        return Err(Problem::new(format!("`{name}` holds at most 65,535 bytes")).in_parameter(name));
    }
    let Some(topic) = args.text("will_topic") else { return Ok(None) };
    if topic.is_empty() || !is_sendable(topic) || !rumqttc::valid_topic(topic) {
        let cause = "the topic is empty or too long, or holds `+`, `#` or a control character";
        return Err(Problem::new(cause).in_parameter("will_topic"));
    }
    let payload = args.text("will").unwrap_or("offline").into();
    let birth = Some(args.text("birth").unwrap_or("online")).filter(|birth| !birth.is_empty()).map(String::from);
    Ok(Some(Will { topic: topic.into(), payload, birth }))
}
