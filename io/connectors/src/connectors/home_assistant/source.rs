//! The source of entities' states, and its stand-in.

use super::api::Login;
use super::delivered::{Delivered, Novelty};
use super::entity_state::EntityState;
use super::instance::Instance;
use super::patterns::Patterns;
use super::record::{Keys, RecordReader, StateRecord};
use super::subscription::{Event, Subscription};
use crate::live::{self, Inbox, InboxReader, Pace, shared};
use dsm_formats::Reading;
use dsm_net::Worker;
use dsm_runtime::simulation::{Message, Receiver, StandIn};
use dsm_runtime::{Args, Context, Error, Intake, Plan, Poll, Problem, Reporter, Result, Source};
use parking_lot::Mutex;
use serde_json::{Map, Value as Json};
use std::sync::Arc;
use tokio::sync::Notify;

pub(super) fn plan(args: &Args<'_>, instance: Instance, patterns: Patterns) -> Result<Plan, Problem> {
    let (reading, keys) = reading(args)?;
    let admission = live::admission(args, reading.is_stamped(), Pace::Live)?;
    let reader = RecordReader::new(&reading);
    let source = StateSource { instance, patterns, keys, reader, inbox_reader: InboxReader::default(), open: None };
    Ok(Plan::source(source, reading.schema.clone(), admission))
}

pub(super) fn stand_in(args: &Args<'_>, patterns: Patterns) -> Result<StandIn, Problem> {
    let (reading, keys) = reading(args)?;
    let filter = patterns.all().join(", ");
    Ok(StandIn::Source(Box::new(TestStates { patterns, filter, keys, reader: RecordReader::new(&reading) })))
}

fn reading(args: &Args<'_>) -> Result<(Arc<Reading>, Keys), Problem> {
    if let Some(option) = ["format", "encoding", "each"].into_iter().find(|option| args.is_given(option)) {
        return Err(Problem::new(format!("`{option}` does not apply to Home Assistant")).in_parameter(option));
    }
    let mut reading = Reading::from_args(args, &["topic"])?;
    reading.is_live = live::is_on_arrival_clock(args, reading.is_stamped(), Pace::Live);
    Ok((Arc::new(reading), Keys::of(args.declared(0).unwrap_or_default())))
}

struct StateSource {
    instance: Instance,
    patterns: Patterns,
    keys: Keys,
    reader: RecordReader,
    inbox_reader: InboxReader,
    open: Option<Open>,
}

struct Open {
    context: Context,
    inbox: Inbox<Event>,
    /// See [`Subscription::wanted`].
    wanted: Arc<Notify>,
    /// It passes to the source that replaces this one, so that an edit repeats no state.
    delivered: Arc<Mutex<Delivered>>,
    _worker: Worker,
}

impl StateSource {
    fn with_delivered<T: Default>(&self, work: impl FnOnce(&mut Delivered) -> Result<T>) -> Result<T> {
        self.open.as_ref().map_or_else(|| Ok(T::default()), |open| work(&mut open.delivered.lock()))
    }
}

impl Source for StateSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let (sender, inbox) = Inbox::new();
        let wanted = Arc::new(Notify::new());
        let subscription = Subscription {
            login: Login::new(&self.instance)?,
            peer: self.instance.address.to_string(),
            patterns: self.patterns.clone(),
            keys: self.keys.clone(),
            sender,
            wanted: wanted.clone(),
            context: context.clone(),
        };
        let delivered = shared(context, context.reporter.name(), || Ok(Mutex::default()))?;
        let worker = Worker::start(|| Ok(subscription.keep_up()))?;
        self.open = Some(Open { context: context.clone(), inbox, wanted, delivered, _worker: worker });
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(Open { context, inbox, wanted, delivered, .. }) = &self.open else { return Ok(Poll::Done) };
        if self.inbox_reader.take(inbox, context.reporter.name(), context)? {
            wanted.notify_one();
        }
        let mut delivered = delivered.lock();
        let mut deliver = |record: &StateRecord, is_reading, intake: &mut Intake| {
            match delivered.judge(&record.entity_id, record.digest, is_reading) {
                Novelty::Known => return Ok(()),
                Novelty::New => intake.are_repeats(None),
                Novelty::Repeat(edit) => intake.are_repeats(Some(edit)),
            }
            self.reader.read(record, intake, &context.reporter)
        };
        self.inbox_reader.poll(inbox, intake, |event, intake| {
            match event {
                Event::Connected(is_connected) => intake.status(is_connected),
                Event::CaughtUp => intake.caught_up(),
                Event::Present(record, since) => {
                    intake.were_kept_since(since);
                    deliver(&record, false, intake)?;
                }
                Event::Changed { record, is_reading } => {
                    intake.were_kept(false);
                    deliver(&record, is_reading, intake)?;
                }
            }
            Ok(())
        })
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    /// The present states can refute a deadline that fell due while dsm was down.
    fn peer_keeps_input(&self) -> bool {
        true
    }

    fn has_current_values(&self) -> bool {
        true
    }

    fn repeat_current_values(&mut self, edit: u32) {
        let Some(open) = &self.open else { return };
        open.delivered.lock().owe_all(edit);
        open.wanted.notify_one();
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        self.with_delivered(|delivered| delivered.whole_position())
    }

    fn journal_position(&mut self) -> Result<Vec<u8>> {
        self.with_delivered(Delivered::changed_position)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.with_delivered(|delivered| delivered.restore(position))
    }

    fn replayed(&mut self, position: &[u8]) -> Result<()> {
        self.seek(position)
    }

    fn stop(&mut self) -> bool {
        self.inbox_reader.stop()
    }
}

/// In a test, a message's address is an entity's id. Its payload is the state, or an object of `state` and the attributes.
struct TestStates {
    patterns: Patterns,
    filter: String,
    keys: Keys,
    reader: RecordReader,
}

impl Receiver for TestStates {
    fn filter(&self) -> Option<&str> {
        Some(&self.filter)
    }

    fn subscribes(&self, entity_id: &str) -> bool {
        self.patterns.matches(entity_id)
    }

    fn takes_retained(&self) -> bool {
        true
    }

    fn keeps_input(&self) -> bool {
        true
    }

    fn keeps_last_only(&self) -> bool {
        true
    }

    fn read(&mut self, message: &Message, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let unnamed = || Error::new("a state needs its entity, as in `publish \"light.hall\" \"on\";`");
        let entity_id = message.address.as_deref().ok_or_else(unnamed)?;
        let text = String::from_utf8_lossy(&message.payload);
        let mut state = match serde_json::from_str::<Map<String, Json>>(&text) {
            Ok(mut attributes) => {
                let state = attributes.remove("state").ok_or_else(|| Error::new("the object has no `state`"))?;
                let state = state.as_str().map_or_else(|| state.to_string(), String::from);
                EntityState::new(&state, attributes, intake.now())
            }
            Err(_) => EntityState::new(&text, Map::new(), intake.now()),
        };
        self.keys.trim(&mut state);
        self.reader.read(&self.keys.record(entity_id, &state), intake, reporter)
    }
}
