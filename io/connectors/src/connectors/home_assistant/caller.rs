//! The task that makes the calls to one Home Assistant, in order.
//!
//! A call such as `light.toggle` must not be made twice. So each follows a question whose answer shows that the connection
//! works, and one that has been sent is never sent again, whatever becomes of its answer.

use super::api::{ApiError, Login, Reply, Session, by};
use super::entity_state::{UNAVAILABLE, Update};
use super::patterns::is_dotted_name;
use crate::delivery::{QueuedMessage, Requests, SendError};
use dsm_formats::MAX_RECORD;
use dsm_runtime::Context;
use dsm_runtime::tuple::Origin;
use serde_json::{Map, Value as Json, json};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// How long the next call waits for the answer to this one. A dead device or a long script can take minutes.
const HEAD_START: Duration = Duration::from_millis(500);
/// How long after an outage a call waits for its entities. Those of MQTT, for one, come only after Home Assistant has started.
const SETTLING_TIME: Duration = Duration::from_secs(20);
/// The most calls that await their answers.
const MAX_RUNNING: usize = 256;

pub(super) struct Caller {
    login: Login,
    /// What messages call the peer.
    peer: String,
    session: Option<Session>,
    /// The last attempt has found Home Assistant away.
    was_away: bool,
    back_since: Option<Instant>,
    /// The calls that have outlasted their head start, by id.
    running: BTreeMap<u64, QueuedMessage>,
    /// That of the first sink, under whose name the failures of those calls are reported.
    context: Arc<OnceLock<Context>>,
}

impl Caller {
    pub fn new(login: Login, peer: String, context: Arc<OnceLock<Context>>) -> Self {
        Self { login, peer, session: None, was_away: false, back_since: None, running: BTreeMap::new(), context }
    }

    pub async fn serve(mut self, mut requests: Requests) {
        loop {
            tokio::select! {
                request = requests.recv() => {
                    let Some(request) = request else { break };
                    let outcome = self.call(&request.message).await;
                    request.answer(outcome);
                }
                reply = listen(&mut self.session) => match reply {
                    Ok(reply) => self.settle(reply),
                    Err(error) => self.disconnect(&error),
                },
            }
        }
        if let Some(session) = self.session {
            session.close().await;
        }
    }

    async fn call(&mut self, message: &QueuedMessage) -> Result<(), SendError> {
        let call = Call::read(message).map_err(|cause| SendError::Permanent(format!("not sent: {cause}")))?;
        let targets = call.targets();
        let (mut session, states) = match self.prepare(&targets).await {
            Ok(prepared) => prepared,
            Err(error) => {
                self.disconnect(&error);
                self.was_away = true;
                return Err(SendError::Transient(format!("cannot call {}: {error}", self.peer)));
            }
        };
        let absence = check_targets(&targets, &states);
        if let Err(error) = message.check_age().and(self.check_settled(&absence)) {
            self.session = Some(session);
            return Err(error);
        }
        match self.send(&mut session, &call, message).await {
            Ok(outcome) => {
                self.session = Some(session);
                outcome.and(absence).map_err(|cause| SendError::Permanent(failed(&cause)))
            }
            Err(error) => {
                self.disconnect(&error);
                Err(SendError::Permanent(unanswered(&error)))
            }
        }
    }

    /// Puts off a call whose entities are absent, if Home Assistant has only just come back.
    fn check_settled(&mut self, absence: &Result<(), String>) -> Result<(), SendError> {
        if std::mem::take(&mut self.was_away) {
            self.back_since = Some(Instant::now());
        }
        match absence {
            Err(cause) if self.back_since.is_some_and(|since| since.elapsed() < SETTLING_TIME) => {
                Err(SendError::Transient(format!("{} has just come back, and {cause}", self.peer)))
            }
            _ => Ok(()),
        }
    }

    /// Gives a session that has just answered, and the states of these entities.
    async fn prepare(&mut self, targets: &[&str]) -> Result<(Session, Update), ApiError> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.login.open().await?,
        };
        let mut states = Update::default();
        if targets.is_empty() {
            let id = session.command(json!({ "type": "ping" })).await?;
            drop(by(session.deadline(), self.outcome_of(id, &mut session, &mut states)).await?);
        } else {
            // The API has no question for the states of a few entities. A subscription starts with them.
            let subscription = session.command(json!({ "type": "subscribe_entities", "entity_ids": targets })).await?;
            let id = session.command(json!({ "type": "unsubscribe_events", "subscription": subscription })).await?;
            drop(by(session.deadline(), self.outcome_of(id, &mut session, &mut states)).await?);
        }
        Ok((session, states))
    }

    /// A call that is still running after its head start counts as a success for now.
    async fn send(
        &mut self,
        session: &mut Session,
        Call { domain, service, data }: &Call<'_>,
        message: &QueuedMessage,
    ) -> Result<Result<(), String>, ApiError> {
        let command = json!({ "type": "call_service", "domain": domain, "service": service, "service_data": data });
        let id = session.command(command).await?;
        if let Ok(outcome) = timeout(HEAD_START, self.outcome_of(id, session, &mut Update::default())).await {
            return outcome;
        }
        self.running.insert(id, message.clone());
        if self.running.len() > MAX_RUNNING
            && let Some((_, oldest)) = self.running.pop_first()
        {
            self.reject(&oldest, &unanswered(&format_args!("{MAX_RUNNING} later calls wait too")));
        }
        Ok(Ok(()))
    }

    /// Waits for the outcome of one command. The states that come meanwhile are added to `states`.
    async fn outcome_of(
        &mut self,
        id: u64,
        session: &mut Session,
        states: &mut Update,
    ) -> Result<Result<(), String>, ApiError> {
        loop {
            match session.next().await? {
                Reply::Outcome(answered, outcome) if answered == id => return Ok(outcome),
                Reply::Event(update) => states.added.extend(update.added),
                other => self.settle(other),
            }
        }
    }

    /// Takes the answer to a call that was left running.
    fn settle(&mut self, reply: Reply) {
        if let Reply::Outcome(id, outcome) = reply
            && let Some(message) = self.running.remove(&id)
            && let Err(cause) = outcome
        {
            self.reject(&message, &failed(&cause));
        }
    }

    fn disconnect(&mut self, error: &ApiError) {
        self.session = None;
        for message in std::mem::take(&mut self.running).into_values() {
            self.reject(&message, &unanswered(error));
        }
    }

    fn reject(&self, message: &QueuedMessage, reason: &str) {
        let Some(Context { reporter, health, .. }) = self.context.get() else { return };
        health.note_loss(reporter.name(), 1);
        let raw = String::from_utf8_lossy(&message.payload).into();
        let origin = Origin { source: message.target.as_str().into(), line: None, raw };
        // Under `--strict` this gives an error and shows nothing, and no write is left that could return it.
        if let Err(error) = reporter.reject(&origin, reason) {
            reporter.warn("failed calls", || error.to_string());
        }
    }
}

async fn listen(session: &mut Option<Session>) -> Result<Reply, ApiError> {
    match session {
        Some(session) => session.next().await,
        None => std::future::pending().await,
    }
}

fn failed(cause: &str) -> String {
    format!("the call failed: {cause}")
}

fn unanswered(cause: &dyn std::fmt::Display) -> String {
    format!("the call has no answer, and may have been carried out: {cause}")
}

struct Call<'a> {
    domain: &'a str,
    service: &'a str,
    data: Map<String, Json>,
}

impl<'a> Call<'a> {
    fn read(message: &'a QueuedMessage) -> Result<Self, &'static str> {
        if message.payload.len() > MAX_RECORD {
            return Err("its payload is larger than 1 MiB");
        }
        let (domain, service) = message.target.split_once('.').ok_or("its service has no domain")?;
        let data = serde_json::from_slice(&message.payload).map_err(|_| "its payload is no object")?;
        Ok(Self { domain, service, data })
    }

    /// The entities that it acts on by name. A service of another domain, such as `logbook.log`, may only mention one.
    fn targets(&self) -> Vec<&str> {
        let is_switching = self.domain == "homeassistant" && ["turn_on", "turn_off", "toggle"].contains(&self.service);
        let named: Vec<&str> = match self.data.get("entity_id") {
            Some(Json::String(ids)) => ids.split(',').map(str::trim).collect(),
            Some(Json::Array(ids)) => ids.iter().filter_map(Json::as_str).collect(),
            _ => Vec::new(),
        };
        let is_own = |id: &str| id.split_once('.').is_some_and(|(domain, _)| domain == self.domain);
        named.into_iter().filter(|id| is_dotted_name(id) && (is_switching || is_own(id))).collect()
    }
}

/// Home Assistant passes over an entity that is missing or unavailable, and still answers that the call has succeeded.
fn check_targets(targets: &[&str], states: &Update) -> Result<(), String> {
    let fault = |id: &&str| match states.added.get(*id) {
        None => Some(format!("there is no entity `{id}`")),
        Some(state) => (state.state == UNAVAILABLE).then(|| format!("`{id}` is unavailable")),
    };
    let faults: Vec<String> = targets.iter().filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join(", and ")) }
}
