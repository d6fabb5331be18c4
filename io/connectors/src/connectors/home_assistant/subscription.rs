//! The task that follows the states of a source's entities, across connections.

use super::api::{ApiError, Login, Reply, Session};
use super::entity_state::{EntityState, UNAVAILABLE, Update};
use super::patterns::Patterns;
use super::record::{Keys, StateRecord};
use crate::live::{InboxSender, Outages, Returns};
use dsm_runtime::Context;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::Notify;

pub(super) enum Event {
    Connected(bool),
    /// A state that was there before it was asked for, with the time since which it has been.
    Present(StateRecord, i64),
    /// All the present states have been sent.
    CaughtUp,
    Changed {
        record: StateRecord,
        is_reading: bool,
    },
}

pub(super) struct Subscription {
    pub login: Login,
    /// What messages call the peer.
    pub peer: String,
    pub patterns: Patterns,
    pub keys: Keys,
    pub sender: InboxSender<Event>,
    /// Asks for the present states. The first request starts the task, so that a refused change connects to nobody.
    pub wanted: Arc<Notify>,
    pub context: Context,
}

type States = BTreeMap<String, EntityState>;

impl Subscription {
    pub async fn keep_up(mut self) {
        self.wanted.notified().await;
        let mut outages = Outages::new(&self.context);
        let is_back = self.context.services.get::<Returns>().of(&self.peer);
        loop {
            let another_is_back = is_back.notified();
            let (error, was_connected) = match self.connect().await {
                Ok((session, states)) => {
                    is_back.notify_waiters();
                    outages.connected(&self.peer);
                    let Err(error) = self.follow(session, states).await;
                    (error, true)
                }
                Err(error) => (error, false),
            };
            let pause = outages.failed(&self.peer, &error);
            self.sender.send(Event::Connected(false)).await;
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = another_is_back, if !was_connected => {}
            }
        }
    }

    async fn connect(&mut self) -> Result<(Session, States), ApiError> {
        let mut session = self.login.open().await?;
        let mut states = session.subscribe(self.patterns.all()).await?.added;
        states.values_mut().for_each(|state| self.keys.trim(state));
        Ok((session, states))
    }

    async fn follow(&mut self, mut session: Session, mut states: States) -> Result<Infallible, ApiError> {
        self.warn_of_unmatched(&states);
        self.sender.send(Event::Connected(true)).await;
        self.send_present(&states).await;
        self.sender.send(Event::CaughtUp).await;
        loop {
            tokio::select! {
                reply = session.next() => {
                    if let Reply::Event(update) = reply? {
                        for event in self.apply(update, &mut states) {
                            self.sender.send(event).await;
                        }
                    }
                }
                () = self.wanted.notified() => self.send_present(&states).await,
            }
        }
    }

    fn warn_of_unmatched(&self, states: &States) {
        let unmatched = self.patterns.unmatched(states.keys());
        if !unmatched.is_empty() {
            let message = || format!("no entity matches `{}` so far", unmatched.join("`, `"));
            self.context.reporter.warn("unmatched patterns", message);
        }
    }

    /// The oldest goes first.
    async fn send_present(&self, states: &States) {
        let mut states: Vec<_> = states.iter().collect();
        states.sort_by_key(|(_, state)| self.keys.since(state));
        for (entity_id, state) in states {
            self.sender.send(Event::Present(self.keys.record(entity_id, state), self.keys.since(state))).await;
        }
    }

    fn apply(&self, Update { added, changed, removed }: Update, states: &mut States) -> Vec<Event> {
        let mut events = Vec::new();
        let mut note = |entity_id: &str, state: &mut EntityState, is_reading| {
            self.keys.trim(state);
            events.push(Event::Changed { record: self.keys.record(entity_id, state), is_reading });
        };
        for (entity_id, mut state) in added {
            note(&entity_id, &mut state, false);
            states.insert(entity_id, state);
        }
        for (entity_id, difference) in changed {
            let Some(state) = states.get_mut(&entity_id) else { continue };
            let is_reading = difference.is_reading();
            state.apply(difference);
            note(&entity_id, state, is_reading);
        }
        for entity_id in removed {
            states.remove(&entity_id);
            note(&entity_id, &mut EntityState::new(UNAVAILABLE, Default::default(), self.context.clock.now()), false);
        }
        events
    }
}
