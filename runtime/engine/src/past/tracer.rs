//! Watches one operator during a replay, and writes down what it does for the key that is asked about.

use super::descent::Descent;
use super::key::{KeyChoice, KeyFilter, Keys};
use super::text::show_description;
use super::{LocalTimes, plain_text};
use crate::simulation::Message;
use crate::state::Id;
use crate::tuple::{Tuple, Tuples};
use crate::{Checked, Event, Input, Output, Remark, Result, Schema, Timing, Value};
use parking_lot::Mutex;
use serde_json::Value as Json;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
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
    /// The bytes of the tuple that a timer was set for, if the operator says.
    pub cause: Option<Box<[u8]>>,
    /// The positions of the fields of that tuple which mattered. It is empty if the operator does not say.
    pub fields: Vec<usize>,
    /// What the operator says of it.
    pub remark: String,
    /// What it emitted.
    pub results: Vec<Carried>,
    /// What a sink made of the tuple.
    pub message: Option<Message>,
}

impl Step {
    /// The first output on which it had an effect. A sink's message counts as that.
    fn output(&self) -> Option<usize> {
        self.results.first().map(|result| result.stream.output).or(self.message.as_ref().map(|_| 0))
    }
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
    /// For each input of an operator that may make the key.
    pub(super) descents: BTreeMap<usize, Descent>,
    /// Of the steps that have been forgotten, the last that had an effect on each output.
    firings: BTreeMap<usize, Step>,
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
            let oldest = self.steps.pop_front().unwrap_or_default();
            self.forgotten += 1;
            self.firings.extend(oldest.output().map(|output| (output, oldest)));
        }
    }

    /// Ends the trace. However many steps came after it, the last firing on each output is among them.
    pub(super) fn finish(&mut self) -> Self {
        let mut trace = std::mem::take(self);
        let mut firings: Vec<Step> = std::mem::take(&mut trace.firings).into_values().collect();
        firings.retain(|firing| !trace.steps.iter().any(|step| step.output() == firing.output()));
        firings.sort_by_key(|firing| std::cmp::Reverse(firing.at));
        firings.into_iter().for_each(|firing| trace.steps.push_front(firing));
        trace
    }
}

/// What all the tracers of a replay share.
pub(super) struct Focus {
    pub span: RangeInclusive<i64>,
    pub keys: Keys,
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
    /// The key on its outputs.
    key: Vec<KeyChoice>,
    /// The fields of its `by:`.
    by: Vec<String>,
    /// The inputs from whose tuples it may make the key.
    makes_key_of: Vec<usize>,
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
        name: &str,
        checked: &Checked,
        focus: &Arc<Focus>,
        trace: &Arc<Mutex<Trace>>,
        inputs: impl IntoIterator<Item = (Input, Schema)>,
        outputs: impl IntoIterator<Item = (Input, Schema)>,
    ) -> Self {
        let key = focus.keys.of(name);
        let properties = checked.properties(name);
        let by = properties.map(|properties| properties.key.clone()).unwrap_or_default();
        let is_plain = by.is_empty() && properties.is_some_and(|properties| properties.timing == Timing::Ignores);
        let filtered = |(stream, schema): (Input, Schema)| (Arc::new(stream), KeyFilter::new(&schema, key));
        let outputs: Vec<_> = outputs.into_iter().map(filtered).collect();
        let mut inputs: Vec<_> = inputs.into_iter().map(filtered).collect();
        let tests = outputs.iter().map(|(_, filter)| filter.tests()).max().unwrap_or(0);
        let fields = outputs.iter().map(|(_, filter)| filter.fields()).max().unwrap_or(0);
        let looks_up = properties.is_some_and(|properties| !properties.sides.is_empty());
        let mut makes_key_of = Vec::new();
        for (position, (stream, filter)) in inputs.iter_mut().enumerate() {
            let above = focus.keys.of(&stream.from);
            if above != key {
                // A tuple without the key's field is still watched, since it may be dropped here for want of a key.
                if filter.tests() > 0 {
                    *filter = KeyFilter::new(&filter.schema, above);
                }
            } else if filter.tests() < tests || filter.fields() < fields || (is_plain && tests > 0) {
                let asked = key.iter().flat_map(|choice| &choice.fields);
                let likely: Vec<String> =
                    if is_plain { asked.chain(checked.keys(&stream.from)).cloned().collect() } else { by.clone() };
                let descent = || Descent::new(stream, &filter.schema, &likely, is_plain, looks_up);
                let descents = &mut trace.lock().descents;
                // An edit may have changed the input.
                if descents.get(&position).is_none_or(|known| !known.is_of(stream, &filter.schema)) {
                    descents.insert(position, descent());
                }
                makes_key_of.push(position);
            }
        }
        Self {
            focus: focus.clone(),
            trace: trace.clone(),
            inputs,
            outputs,
            key: key.into(),
            by,
            makes_key_of,
            has_stood: false,
        }
    }

    /// Learns from a tuple and its results, which begin at these places in the outputs, what the key is made from.
    fn note_descent(&self, event: Event<'_>, out: &Output, sizes: &[usize]) {
        let Event::Tuple(input, tuple) = event else { return };
        if !self.makes_key_of.contains(&input) {
            return;
        }
        let (_, before) = &self.inputs[input];
        for (((_, filter), batch), size) in self.outputs.iter().zip(&out.batches).zip(sizes) {
            let mut results = Tuples::new(&batch.bytes()[*size..]).peekable();
            if filter.tests() > 0 && results.peek().is_some() {
                let is_wanted = results.any(|result| filter.admits(result));
                let descents = &mut self.trace.lock().descents;
                let Some(descent) = descents.get_mut(&input) else { return };
                descent.is_made |= is_wanted && (before.tests() < filter.tests() || !before.admits(tuple));
                descent.note(tuple, is_wanted);
            }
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
        let above = self.inputs.iter().flat_map(|(stream, _)| self.focus.keys.of(&stream.from));
        let fits = |choice: &KeyChoice| ["key", "tuple"].iter().all(|part| choice.fits_description(&description[part]));
        self.key.iter().chain(above).all(fits)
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
        let sizes: SmallVec<[usize; 4]> = out.batches.iter().map(|batch| batch.bytes().len()).collect();
        let Some(mut step) = step else {
            operator.handle_unseen(event, out)?;
            self.note_descent(event, out, &sizes);
            return Ok(());
        };

        let mut remark = Remark::new(&self.focus.times, out);
        operator.explain(event, out, &mut remark)?;
        self.note_descent(event, out, &sizes);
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
            self.trace.lock().add(Step { remark: remark.text, fields: remark.fields, cause: remark.cause, ..step });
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
            let is_own_key = |choice: &KeyChoice| choice.is_held_in(&description["key"]);
            if !self.makes_key_of.is_empty()
                && self.key.iter().all(|choice| choice.is_held_in(&description))
                && !self.key.iter().all(is_own_key)
            {
                let key = key_of_description(&description);
                self.trace.lock().descents.values_mut().for_each(|descent| descent.note_key(&key));
            }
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
