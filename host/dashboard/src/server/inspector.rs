//! Reads operators' state, finds keys in it, and rations that work.

use super::sanitizer::{MAX_RECORDS, Sanitizer};
use dsm_runtime::past::plain_text;
use dsm_runtime::{Handle, Manager, Search};
use serde_json::Value as Json;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// An inspection stops the network. The next one waits this many times as long, however many people look.
const REST: u32 = 50;
/// Someone waits for an operator or a search that has no reading yet, so that comes after a shorter rest.
const SHORT_REST: u32 = 4;
/// How many readings are remembered.
const REMEMBERED: usize = 8;
/// The most keys among which the best for a search are chosen.
const MAX_CANDIDATES: usize = 20_000;

#[derive(Default)]
pub struct Inspector {
    /// When the last inspection began, and how long it took.
    last: Option<(Instant, Duration)>,
    /// Newest first.
    readings: VecDeque<Reading>,
}

struct Reading {
    operator: String,
    search: String,
    state: Json,
    at: Instant,
}

impl Inspector {
    /// The state and its age; an older one, or none, while the network has its rest.
    pub fn state(&mut self, operator: &str, search: &str, manager: &mut Manager) -> Option<(Json, Duration)> {
        let is_asked_for = |reading: &Reading| reading.operator == operator && reading.search == search;
        let rest = if self.readings.iter().any(is_asked_for) { REST } else { SHORT_REST };
        if self.last.is_none_or(|(at, took)| at.elapsed() >= took * rest) && !manager.handle().is_stopping() {
            let at = Instant::now();
            let state = read(operator, search, manager);
            self.last = Some((at, at.elapsed()));
            self.readings.retain(|reading| !is_asked_for(reading));
            self.readings.truncate(REMEMBERED - 1);
            self.readings.push_front(Reading { operator: operator.into(), search: search.into(), state, at });
        }
        let reading = self.readings.iter().find(|reading| is_asked_for(reading))?;
        Some((reading.state.clone(), reading.at.elapsed()))
    }
}

/// The state of the keys that hold each word of the search. `more keys` says that some of them are left out.
fn read(operator: &str, search: &str, manager: &mut Manager) -> Json {
    let handle = manager.handle();
    let search = search.trim().to_lowercase();
    let text = search.split_whitespace().max_by_key(|word| word.len()).unwrap_or_default();
    let most = if text.is_empty() { MAX_RECORDS + 1 } else { MAX_CANDIDATES };
    let mut state = manager.inspect_keys(operator, &Search { text, most }).unwrap_or_default();
    let mut is_cut = false;
    if let Some(rows) = state.get_mut("state").and_then(Json::as_array_mut) {
        is_cut = rows.len() == most;
        if !search.is_empty() {
            keep_matches(rows, &search, &handle);
        }
        is_cut |= rows.len() > MAX_RECORDS;
        rows.truncate(MAX_RECORDS);
    }
    let mut state = Sanitizer::new(&handle).clean(&state);
    if is_cut {
        state["more keys"] = true.into();
    }
    state
}

/// The shortest keys come first, so that `room1` is not lost among `room10` to `room1999`. Keys are matched as they are shown,
/// so a search cannot spell out a secret.
fn keep_matches(rows: &mut Vec<Json>, search: &str, handle: &Handle) {
    let shown = |row: &Json| {
        let values: Vec<_> = row["key"].as_object().into_iter().flat_map(|key| key.values()).map(plain_text).collect();
        handle.redact(&values.join(" ")).to_lowercase()
    };
    rows.retain(|row| {
        let key = shown(row);
        search.split_whitespace().all(|word| key.contains(word))
    });
    rows.sort_by_cached_key(|row| shown(row).len());
}
