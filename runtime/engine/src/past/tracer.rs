//! Watches one operator during a replay, and writes down what it does for the key that is asked about.

use super::key::{KeyChoice, KeyFilter};
use super::text::show_description;
use super::{LocalTimes, plain_text};
use crate::simulation::Message;
use crate::state::Id;
use crate::tuple::{Tuple, Tuples};
use crate::{Event, Input, Output, Remark, Result, Schema, Value};
use parking_lot::Mutex;
use serde_json::Value as Json;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// The most steps of one operator that are remembered.
const MAX_STEPS: usize = 10_000;
/// The most results of one step, and the most keys of others, that are remembered.
const MAX_RESULTS: usize = 64;
const MAX_OTHER_KEYS: usize = 200;
/// The most keys of which it is asked how they stand.
const MAX_STANDING: usize = 1000;

/// A tuple on a stream.
#[derive(Clone)]
pub struct Carried {
    /// The stream.
    pub stream: Arc<Input>,
    /// Its fields.
    pub schema: Schema,
    bytes: Box<[u8]>,
}

impl Carried {
    /// The tuple.
    pub fn tuple(&self) -> Tuple<'_> {
        Tuple::new(&self.bytes)
    }
}

/// What an operator did with a tuple or a timer, or with several in a row that came to the same.
#[derive(Clone, Default)]
pub struct Step {
    /// The time of the last of them, which is its place in the stream.
    pub at: i64,
    /// The time of the first.
    pub since: i64,
    /// How many they were.
    pub count: u64,
    /// The name and the value of each field of its key. It is empty if the operator has none.
    pub key: Vec<(String, String)>,
    /// The last tuple. A timer has none.
    pub input: Option<Carried>,
    /// The positions of the fields of that tuple which mattered. It is empty if the operator does not say.
    pub fields: Vec<usize>,
    /// What the operator says of it.
    pub remark: String,
    /// What it emitted.
    pub results: Vec<Carried>,
    /// What a sink made of the tuple.
    pub message: Option<Message>,
}

/// What one operator did.
#[derive(Default)]
pub struct Trace {
    /// In the order in which they began.
    pub steps: VecDeque<Step>,
    /// How each key stood at the end.
    pub standing: Vec<(Vec<(String, String)>, String)>,
    /// Some of the values that tuples had in place of the key that was asked about.
    pub other_keys: BTreeSet<String>,
    /// Older steps have been forgotten.
    pub is_cut: bool,
    /// The time of its last tuple or timer, of any key.
    pub(super) latest: Option<i64>,
    /// The number of each key's last step, counted from the first that there was.
    last_steps: HashMap<Vec<(String, String)>, usize>,
    forgotten: usize,
}

impl Trace {
    fn add(&mut self, step: Step) {
        let last = self.last_steps.get(&step.key).and_then(|number| number.checked_sub(self.forgotten));
        let stream = |step: &Step| step.input.as_ref().map(|input| input.stream.clone());
        let is_quiet = |step: &Step| step.results.is_empty() && step.message.is_none();
        let is_alike = |last: &&mut Step| {
            is_quiet(last) && is_quiet(&step) && last.remark == step.remark && stream(last) == stream(&step)
        };
        if let Some(last) = last.and_then(|at| self.steps.get_mut(at)).filter(is_alike) {
            *last = Step { since: last.since, count: last.count + 1, ..step };
            return;
        }
        if self.last_steps.len() > 2 * MAX_STEPS {
            self.last_steps.retain(|_, number| *number >= self.forgotten);
        }
        self.last_steps.insert(step.key.clone(), self.forgotten + self.steps.len());
        self.steps.push_back(step);
        if self.steps.len() > MAX_STEPS {
            self.steps.pop_front();
            self.forgotten += 1;
            self.is_cut = true;
        }
    }
}

/// What all the tracers of a replay share.
pub(super) struct Focus {
    pub span: RangeInclusive<i64>,
    pub key: Vec<KeyChoice>,
    pub times: LocalTimes,
    /// The time of what is being handled, for the warnings that it causes.
    pub moment: Arc<AtomicI64>,
}

/// An operator with its table, as a tracer needs it.
pub(crate) trait Explainer {
    fn explain(&mut self, event: Event<'_>, out: &mut Output, remark: &mut Remark) -> Result<()>;
    fn handle_unseen(&mut self, event: Event<'_>, out: &mut Output) -> Result<()>;
    fn ids(&self) -> Vec<Id>;
    /// A key's state and its timer, as a JSON object.
    fn describe(&self, id: Id) -> Json;
}

pub(crate) struct Tracer {
    focus: Arc<Focus>,
    trace: Arc<Mutex<Trace>>,
    inputs: Vec<(Arc<Input>, KeyFilter)>,
    outputs: Vec<(Arc<Input>, KeyFilter)>,
    /// The fields of its `by:`.
    by: Vec<String>,
    has_stood: bool,
}

/// Has an operator take an event under the eyes of its output's tracer.
#[cold]
pub(crate) fn trace(operator: &mut dyn Explainer, event: Event<'_>, out: &mut Output) -> Result<()> {
    let Some(mut tracer) = out.tracer.take() else { return operator.handle_unseen(event, out) };
    let result = tracer.watch(operator, event, out);
    out.tracer = Some(tracer);
    result
}

fn key_of_description(description: &Json) -> Vec<(String, String)> {
    let fields = description["key"].as_object().into_iter().flatten();
    fields.map(|(name, value)| (name.clone(), plain_text(value))).collect()
}

impl Tracer {
    pub(super) fn new(
        focus: &Arc<Focus>,
        trace: &Arc<Mutex<Trace>>,
        inputs: impl IntoIterator<Item = (Input, Schema)>,
        outputs: impl IntoIterator<Item = (Input, Schema)>,
        by: &[String],
    ) -> Self {
        let filtered = |(stream, schema): (Input, Schema)| (Arc::new(stream), KeyFilter::new(&schema, &focus.key));
        Self {
            focus: focus.clone(),
            trace: trace.clone(),
            inputs: inputs.into_iter().map(filtered).collect(),
            outputs: outputs.into_iter().map(filtered).collect(),
            by: by.into(),
            has_stood: false,
        }
    }

    /// The start of a step for a tuple. None if that is another key's.
    fn begin_with(&self, input: usize, tuple: Tuple<'_>, at: i64) -> Option<Step> {
        let (stream, filter) = self.inputs.get(input)?;
        let schema = &filter.schema;
        if !filter.admits(tuple) {
            let others = &mut self.trace.lock().other_keys;
            let other = filter.value_in(tuple).filter(|_| others.len() < MAX_OTHER_KEYS);
            let is_new = |other: &Value<'_>| other.as_text().is_none_or(|text| !others.contains(text));
            if let Some(other) = other.filter(is_new) {
                others.insert(other.to_string());
            }
            return None;
        }
        let field = |name: &String| Some((name.clone(), tuple.get(schema, schema.index_of(name)?).to_string()));
        let input = Carried { stream: stream.clone(), schema: schema.clone(), bytes: tuple.bytes().into() };
        let key = self.by.iter().filter_map(field).collect();
        Some(Step { at, since: at, count: 1, key, input: Some(input), ..Step::default() })
    }

    fn is_wanted(&self, description: &Json) -> bool {
        self.focus.key.iter().all(|choice| choice.fits_description(&description["key"]))
    }

    fn watch(&mut self, operator: &mut dyn Explainer, event: Event<'_>, out: &mut Output) -> Result<()> {
        let at = if matches!(event, Event::Tuple(..)) { out.place() } else { out.now };
        self.focus.moment.store(at, Relaxed);
        if at > *self.focus.span.end() {
            self.note_standing(operator, out)?;
        }
        if !self.focus.span.contains(&at) {
            return operator.handle_unseen(event, out);
        }
        self.trace.lock().latest = Some(at);
        let step =
            match event {
                Event::Tuple(input, tuple) => self.begin_with(input, tuple, at),
                Event::Timer(id) | Event::Standing(id) => {
                    Some(operator.describe(id)).filter(|description| self.is_wanted(description)).map(|description| {
                        Step { at, since: at, count: 1, key: key_of_description(&description), ..Step::default() }
                    })
                }
            };
        let Some(mut step) = step else { return operator.handle_unseen(event, out) };

        let sizes: Vec<usize> = out.batches.iter().map(|batch| batch.bytes().len()).collect();
        let mut remark = Remark::new(&self.focus.times, out);
        operator.explain(event, out, &mut remark)?;
        for (((stream, filter), batch), size) in self.outputs.iter().zip(&out.batches).zip(sizes) {
            let wanted = Tuples::new(&batch.bytes()[size..]).filter(|tuple| filter.admits(*tuple)).take(MAX_RESULTS);
            let carried = |tuple: Tuple<'_>| Carried {
                stream: stream.clone(),
                schema: filter.schema.clone(),
                bytes: tuple.bytes().into(),
            };
            step.results.extend(wanted.map(carried));
        }
        let is_for_others = remark.has_emitted(out) && step.results.is_empty();
        let is_housekeeping = step.input.is_none() && step.results.is_empty() && remark.text.is_empty();
        if !is_for_others && !is_housekeeping {
            self.trace.lock().add(Step { remark: remark.text, fields: remark.fields, ..step });
        }
        Ok(())
    }

    /// Asks how the keys stand, unless it has already.
    pub(super) fn note_standing(&mut self, operator: &mut dyn Explainer, out: &mut Output) -> Result<()> {
        if std::mem::replace(&mut self.has_stood, true) {
            return Ok(());
        }
        let mut standing = Vec::new();
        for id in operator.ids() {
            let description = operator.describe(id);
            if !self.is_wanted(&description) {
                continue;
            }
            let mut remark = Remark::new(&self.focus.times, out);
            operator.explain(Event::Standing(id), out, &mut remark)?;
            if remark.text.is_empty() {
                remark.text = show_description(&description, &self.focus.times);
            }
            standing.extend((!remark.text.is_empty()).then(|| (key_of_description(&description), remark.text)));
            if standing.len() == MAX_STANDING {
                break;
            }
        }
        self.trace.lock().standing = standing;
        Ok(())
    }

    /// Writes down a tuple that has reached a sink. Without a message, it is one that a source has given.
    pub(super) fn note_delivery(
        &self,
        tuple: Tuple<'_>,
        at: i64,
        make: impl FnOnce() -> Result<Delivery>,
    ) -> Result<()> {
        self.focus.moment.store(at, Relaxed);
        if !self.focus.span.contains(&at) {
            return Ok(());
        }
        self.trace.lock().latest = Some(at);
        let Some(mut step) = self.begin_with(0, tuple, at) else { return Ok(()) };
        match make()? {
            Delivery::Read => step.results.extend(step.input.take()),
            Delivery::Sent(message) => step.message = Some(message),
            Delivery::Nothing => step.remark = "no message could be made of it".into(),
        }
        self.trace.lock().add(step);
        Ok(())
    }
}

/// What has become of a tuple at the edge of a network.
pub(super) enum Delivery {
    Read,
    Sent(Message),
    Nothing,
}
