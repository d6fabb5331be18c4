//! Makes data fit to show: without the values from `env()`, and of bounded size.

use crate::graph::shorten;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Handle, Recent, Type};
use serde_json::{Map, Value as Json};

/// The most records in a list.
pub const MAX_RECORDS: usize = 100;
/// The most values in one answer's state, and again in its tuples.
const MAX_VALUES: usize = 20_000;
const LONGEST_TEXT: usize = 1000;
/// A browser would round a larger whole number, so that goes as text.
const LARGEST_EXACT: u64 = 1 << 53;

pub struct Sanitizer<'a> {
    handle: &'a Handle,
    /// How many more values there is room for.
    room: usize,
}

impl<'a> Sanitizer<'a> {
    pub fn new(handle: &'a Handle) -> Self {
        Self { handle, room: MAX_VALUES }
    }

    pub fn text(&mut self, text: &str) -> String {
        let text = shorten(&self.handle.redact(text), LONGEST_TEXT);
        self.room = self.room.saturating_sub(text.len() / 32);
        text
    }

    pub fn clean(&mut self, value: &Json) -> Json {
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
    pub fn rows(&mut self, recent: &Recent, most: usize) -> Vec<Vec<Json>> {
        let schema = recent.schema();
        let row = |tuple: Tuple<'_>| {
            let tuple = tuple.to_json(schema);
            let has_room = self.room > 0;
            let cells = schema.fields().iter().map(|field| match &tuple[field.name.as_str()] {
                time if field.ty == Type::Time => time.clone(),
                value => self.clean(value),
            });
            has_room.then(|| cells.collect())
        };
        recent.newest_first().take(most).map_while(row).collect()
    }
}
