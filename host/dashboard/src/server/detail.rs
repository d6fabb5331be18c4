//! One operator: its text, its latest tuples and its state.

use crate::graph::{shorten, source};
use dsm_host::Host;
use dsm_runtime::{Handle, Manager, Schema, Type};
use serde_json::{Map, Value as Json, json};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The most keys whose state is shown, and the most records in any other list.
const MAX_RECORDS: usize = 100;
/// The most values in one answer's state, and again in its tuples.
const MAX_VALUES: usize = 20_000;
const LONGEST_TEXT: usize = 1000;
/// A browser would round a larger whole number, so that goes as text.
const LARGEST_EXACT: u64 = 1 << 53;
/// An inspection stops the network. The next one waits this many times as long, however many people look.
const REST: u32 = 50;
/// How many operators' last inspections are remembered.
const REMEMBERED: usize = 8;

/// Rations inspections.
#[derive(Default)]
pub struct Inspector {
    next: Option<Instant>,
    /// Each operator's last state, and when it was read.
    seen: VecDeque<(String, Json, Instant)>,
}

impl Inspector {
    /// The state and its age; an older one, or none, while the network has its rest.
    fn state(&mut self, name: &str, manager: &mut Manager) -> Option<(Json, Duration)> {
        let start = Instant::now();
        let handle = manager.handle();
        if self.next.is_none_or(|next| start >= next) && !handle.is_stopping() {
            let mut state = manager.inspect(name).unwrap_or_default();
            self.next = Some(start + start.elapsed() * REST);
            if let Some(rows) = state.get_mut("state").and_then(Json::as_array_mut) {
                rows.truncate(MAX_RECORDS);
            }
            self.seen.retain(|seen| seen.0 != name);
            self.seen.truncate(REMEMBERED - 1);
            self.seen.push_front((name.into(), Sanitizer::new(&handle).clean(&state), start));
        }
        self.seen.iter().find(|seen| seen.0 == name).map(|(_, state, read)| (state.clone(), read.elapsed()))
    }
}

/// Makes data fit to show: without the values from `env()`, and of bounded size.
struct Sanitizer<'a> {
    handle: &'a Handle,
    /// How many more values there is room for.
    room: usize,
}

impl<'a> Sanitizer<'a> {
    fn new(handle: &'a Handle) -> Self {
        Self { handle, room: MAX_VALUES }
    }

    fn text(&mut self, text: &str) -> String {
        let text = shorten(&self.handle.redact(text), LONGEST_TEXT);
        self.room = self.room.saturating_sub(text.len() / 32);
        text
    }

    fn clean(&mut self, value: &Json) -> Json {
        self.room = self.room.saturating_sub(1);
        match value {
            Json::String(text) => self.text(text).into(),
            Json::Number(number) if number.as_i64().is_some_and(|n| n.unsigned_abs() > LARGEST_EXACT) => {
                number.to_string().into()
            }
            Json::Array(items) => {
                let most = if items.first().is_some_and(Json::is_object) { MAX_RECORDS } else { items.len() };
                let mut shown: Vec<_> =
                    items.iter().take(most).map_while(|item| (self.room > 0).then(|| self.clean(item))).collect();
                shown.extend(
                    (shown.len() < items.len()).then(|| format!("… {} more", items.len() - shown.len()).into()),
                );
                shown.into()
            }
            Json::Object(entries) => {
                let entry = |(key, item): (&String, _)| (self.room > 0).then(|| (self.text(key), self.clean(item)));
                let mut shown: Map<_, _> = entries.iter().map_while(entry).collect();
                if shown.len() < entries.len() {
                    shown.insert("…".into(), format!("{} more", entries.len() - shown.len()).into());
                }
                shown.into()
            }
            other => other.clone(),
        }
    }

    /// Tuples as lists of cells, newest first.
    fn rows(&mut self, tuples: &[Json], schema: &Schema) -> Vec<Vec<Json>> {
        let row = |tuple: &Json| {
            let has_room = self.room > 0;
            let cells = schema.fields().iter().map(|field| match &tuple[field.name.as_str()] {
                time if field.ty == Type::Time => time.clone(),
                value => self.clean(value),
            });
            has_room.then(|| cells.collect())
        };
        tuples.iter().rev().map_while(row).collect()
    }
}

pub fn of(host: &Host, name: &str, output: usize, inspector: &mut Inspector) -> Option<Json> {
    let mut network = host.lock();
    let spec = network.description().operator(name)?.clone();
    let declaration = network.manager().declaration(&spec.kind).cloned();
    // After an edit at a console, the file's line would mislead.
    let program = network.program().filter(|program| program.network().operator(name) == Some(&spec));
    let place = program.and_then(|program| program.place_of(name));
    let operator = network.manager().operators().into_iter().find(|operator| operator.name == name);
    let (inputs, outputs) = operator.map(|operator| (operator.inputs, operator.outputs)).unwrap_or_default();
    let schema = if outputs.is_empty() { inputs.first() } else { outputs.get(output) }.cloned();
    let stream_name = |output| program?.compilation()?.stream_name(name, output);
    let streams: Json = (0..outputs.len()).map(stream_name).collect();
    let tuples = network.manager_mut().latest(name, output).unwrap_or_default();
    let complaints = network.manager().complaints(name);
    let (inspected, age) = inspector.state(name, network.manager_mut()).unzip();
    drop(network);

    let fields = schema.iter().flat_map(Schema::fields);
    let complaints =
        complaints.into_iter().map(|(kind, it)| (kind.to_string(), source::without_logins(&it.text).into()));
    Some(json!({
        "source": source::statement(&spec, declaration.as_ref()),
        "summary": declaration.map(|declaration| declaration.summary),
        "place": place,
        "streams": streams,
        "complaints": complaints.collect::<Map<_, _>>(),
        "fields": fields.map(|field| json!({ "name": field.name, "type": field.ty.name() })).collect::<Json>(),
        "tuples": schema.as_ref().map(|schema| Sanitizer::new(host.handle()).rows(&tuples, schema)).unwrap_or_default(),
        "state": inspected,
        "age": age.map(|age| age.as_secs()),
    }))
}
