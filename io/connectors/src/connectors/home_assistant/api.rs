//! Home Assistant's WebSocket API: the login, commands and their answers.

use super::entity_state::Update;
use super::instance::Instance;
use crate::connectors::websocket::{Dialer, Failure, Socket};
use dsm_runtime::Result;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::fmt;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use tungstenite::Message;

/// The longest wait for the answer to a question that costs Home Assistant no work.
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// How long a refused token is not offered again. Home Assistant notifies its user of each failed login, and may ban the address.
const REFUSAL_PAUSE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) enum ApiError {
    Socket(Failure),
    WrongToken,
    NotHomeAssistant,
    NotRunning,
    /// It has refused a command, in these words.
    Refused(String),
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        Self::Socket(failure)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket(failure) => failure.fmt(f),
            Self::WrongToken => {
                write!(f, "it refused the token, which is offered every {} min", REFUSAL_PAUSE.as_secs() / 60)
            }
            Self::NotHomeAssistant => f.write_str("it does not answer as Home Assistant does"),
            Self::NotRunning => f.write_str("it is starting or stopping"),
            Self::Refused(message) => write!(f, "it answered: {message}"),
        }
    }
}

/// What Home Assistant sends after the login.
pub(super) enum Reply {
    /// The outcome of the command with this id. A failure is in Home Assistant's words.
    Outcome(u64, Result<(), String>),
    /// News for a subscription.
    Event(Update),
}

/// A message as it travels. Its type says which members it has.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    id: u64,
    error: Option<Refusal>,
    result: Option<Json>,
    event: Option<Update>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

/// Opens sessions with one Home Assistant.
pub(super) struct Login {
    dialer: Dialer,
    token: String,
    answer_time: Duration,
    refused_until: Option<Instant>,
}

impl Login {
    pub fn new(instance: &Instance) -> Result<Self> {
        Ok(Self {
            dialer: Dialer::new(instance.server.clone())?,
            token: instance.token.clone(),
            answer_time: ANSWER_TIME.min(2 * instance.server.ping),
            refused_until: None,
        })
    }

    pub async fn open(&mut self) -> Result<Session, ApiError> {
        if self.refused_until.is_some_and(|until| Instant::now() < until) {
            return Err(ApiError::WrongToken);
        }
        let mut session = Session { socket: self.dialer.connect().await?, last_id: 0, answer_time: self.answer_time };
        let greeting = by(session.deadline(), session.read()).await?;
        if greeting.kind != "auth_required" {
            return Err(ApiError::NotHomeAssistant);
        }
        session.write(&json!({ "type": "auth", "access_token": self.token })).await?;
        match by(session.deadline(), session.read()).await?.kind.as_str() {
            "auth_ok" => session.check_running().await.map(|()| session),
            "auth_invalid" => {
                self.refused_until = Some(Instant::now() + REFUSAL_PAUSE);
                Err(ApiError::WrongToken)
            }
            _ => Err(ApiError::NotHomeAssistant),
        }
    }
}

/// Gives up on an answer at this time. A peer that answers pings can still leave a question open.
pub(super) async fn by<T>(deadline: Instant, answer: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    timeout_at(deadline, answer).await.map_err(|_| Failure::Silent)?
}

/// A connection that is logged in.
pub(super) struct Session {
    socket: Socket,
    last_id: u64,
    answer_time: Duration,
}

impl Session {
    /// When a simple question that is put now must have been answered.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.answer_time
    }

    /// Sends a command, and gives its id.
    pub async fn command(&mut self, mut command: Json) -> Result<u64, ApiError> {
        self.last_id += 1;
        command["id"] = self.last_id.into();
        self.write(&command).await.map(|()| self.last_id)
    }

    /// Home Assistant listens long before it has loaded its integrations. Until then it lacks their services and entities.
    async fn check_running(&mut self) -> Result<(), ApiError> {
        self.command(json!({ "type": "get_config" })).await?;
        match by(self.deadline(), self.read()).await? {
            Envelope { error: Some(refusal), .. } => Err(ApiError::Refused(refusal.message)),
            Envelope { result: Some(config), .. } if config["state"] == "RUNNING" => Ok(()),
            Envelope { result: Some(config), .. } if config["state"].is_string() => Err(ApiError::NotRunning),
            _ => Err(ApiError::NotHomeAssistant),
        }
    }

    /// Subscribes to the entities that match these patterns, and gives their present states. Changes follow as events.
    /// Home Assistant takes both in one step, so that no change falls between them.
    pub async fn subscribe(&mut self, patterns: &[String]) -> Result<Update, ApiError> {
        self.command(json!({ "type": "subscribe_entities", "include": { "entity_globs": patterns } })).await?;
        let deadline = self.deadline();
        loop {
            match by(deadline, self.next()).await? {
                Reply::Outcome(_, outcome) => outcome.map_err(ApiError::Refused)?,
                Reply::Event(present) => return Ok(present),
            }
        }
    }

    /// It can be cancelled.
    pub async fn next(&mut self) -> Result<Reply, ApiError> {
        let Envelope { kind, id, error, event, .. } = self.read().await?;
        match (kind.as_str(), event) {
            ("result" | "pong", _) => Ok(Reply::Outcome(id, error.map_or(Ok(()), |refusal| Err(refusal.message)))),
            ("event", Some(update)) => Ok(Reply::Event(update)),
            _ => Err(ApiError::NotHomeAssistant),
        }
    }

    pub async fn close(self) {
        self.socket.close().await;
    }

    async fn read(&mut self) -> Result<Envelope, ApiError> {
        serde_json::from_slice(&self.socket.receive().await?).map_err(|_| ApiError::NotHomeAssistant)
    }

    async fn write(&mut self, message: &Json) -> Result<(), ApiError> {
        Ok(self.socket.send(Message::text(message.to_string())).await?)
    }
}
