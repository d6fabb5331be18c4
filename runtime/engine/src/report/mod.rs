//! Rejects, warnings and counters: nothing is dropped without a count and a reason.

mod reporter;

pub use reporter::{Complaint, Reporter, Stats};

use crate::Secret;
use crate::rejects::RejectsFile;
use crate::tuple::Origin;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

/// The most characters of a message that are shown.
const LONGEST_MESSAGE: usize = 600;
/// How many different lines are remembered for a run that may start over.
const MAX_TRACKED: usize = 1000;
/// A shorter value from `env()` would match too much innocent text.
const SHORTEST_SECRET: usize = 4;

/// Takes each line meant for standard error.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// What an operator has reported.
pub(crate) enum Incident<'a> {
    /// With its kind and its message.
    Warning(&'static str, &'a str),
    /// With its reason and, unless that is the arrival clock, the clock of its stream.
    Reject(&'a Origin, &'a str, Option<i64>),
    /// Its peer is down for this cause. That is said again at each attempt.
    PeerDown(&'a str),
    PeerUp,
    /// It has stopped trying a peer that is down.
    PeerLeft,
}

/// Hears every incident, also those that the log leaves out.
pub(crate) trait Witness: Send + Sync {
    fn hear(&self, operator: &str, incident: Incident<'_>, report: &Report);

    /// The network has changed. A replay cannot tell what happens to these operators.
    fn attend_to(&self, _connectors: Vec<String>) {}

    /// A checkpoint is being taken.
    fn catch_up(&self, _is_ending: bool) {}
}

/// What all the reporters of one manager share.
pub(crate) struct Report {
    log: Log,
    strict: bool,
    rejects: Mutex<Option<RejectsFile>>,
    pub total: AtomicU64,
    /// Values from `env()`, each with its variable's name.
    secrets: Mutex<BTreeMap<String, Secret>>,
    listeners: Mutex<Vec<Listener>>,
    shown: Mutex<Shown>,
    pub witness: OnceLock<Arc<dyn Witness>>,
}

/// Keeps a run that starts over from saying the same twice.
#[derive(Default)]
enum Shown {
    #[default]
    Untracked,
    /// How often each line has been shown.
    Counting(HashMap<String, usize>),
    /// How often each line is still to be left out.
    Skipping(HashMap<String, usize>),
}

impl Shown {
    fn is_repeat(&mut self, line: &str) -> bool {
        match self {
            Self::Counting(lines) if lines.len() < MAX_TRACKED => *lines.entry(line.into()).or_default() += 1,
            Self::Skipping(lines) => {
                return lines.get_mut(line).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
            }
            _ => {}
        }
        false
    }
}

/// What an operator's name starts with if a client has added it for itself. Its rejects are not the network's, so they are only shown.
pub const GUEST: &str = "query#";

/// Hears the operators whose names start with the text.
type Listener = (String, Weak<dyn Fn(&str) + Send + Sync>);

impl Report {
    pub fn new(log: Log, strict: bool) -> Self {
        Self {
            log,
            strict,
            rejects: Mutex::new(None),
            total: AtomicU64::new(0),
            secrets: Mutex::default(),
            listeners: Mutex::default(),
            shown: Mutex::default(),
            witness: OnceLock::new(),
        }
    }

    /// The run may [start over](Self::start_over).
    pub fn track_lines(&self) {
        *self.shown.lock() = Shown::Counting(HashMap::new());
    }

    /// Forgets the rejects so far, and closes their file.
    pub fn start_over(&self) {
        self.total.store(0, Relaxed);
        *self.rejects.lock() = None;
        let mut shown = self.shown.lock();
        if let Shown::Counting(lines) = std::mem::take(&mut *shown) {
            *shown = Shown::Skipping(lines);
        }
    }

    pub fn overhear(&self, prefix: &str, listener: &Log) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|(_, listener)| listener.strong_count() > 0);
        listeners.push((prefix.into(), Arc::downgrade(listener)));
    }

    pub fn keep_rejects_in(&self, file: RejectsFile) {
        *self.rejects.lock() = Some(file);
    }

    pub fn unlock_rejects(&self) {
        self.rejects.lock().iter_mut().for_each(RejectsFile::unlock);
    }

    pub fn add_secrets(&self, secrets: &BTreeMap<String, Secret>) {
        self.secrets.lock().extend(secrets.clone());
    }

    /// The variables of the environment that have been read.
    pub fn variables(&self) -> Vec<String> {
        let variable = |secret: &Secret| if let Secret::Variable(name) = secret { Some(name.clone()) } else { None };
        let mut names: Vec<String> = self.secrets.lock().values().filter_map(variable).collect();
        names.sort();
        names.dedup();
        names
    }

    pub fn redact(&self, text: &str) -> String {
        redact(text, &self.secrets.lock())
    }

    /// As [`redact`](Self::redact), for a message rather than data: the queries of URLs are hidden too, and the system's errors
    /// lose their numbers.
    pub fn redact_message(&self, text: &str) -> String {
        without_queries(&without_error_numbers(&self.redact(text)))
    }

    /// Shows a line. Control characters from the data are escaped, so that they cannot drive a terminal or forge a line.
    pub fn log(&self, line: &str) {
        let line = self.presentable(line);
        if !self.shown.lock().is_repeat(&line) {
            (self.log)(&line);
        }
    }

    fn presentable(&self, line: &str) -> String {
        let line = self.redact_message(line);
        let mut shown = String::with_capacity(line.len());
        for c in line.chars() {
            if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
        }
        shown
    }

    pub fn flush(&self) {
        let warning = self.rejects.lock().as_mut().and_then(RejectsFile::flush);
        warning.iter().for_each(|line| self.log(line));
    }

    /// How many rejects could not be written to their file.
    pub fn rejects_missing(&self) -> usize {
        self.rejects.lock().as_ref().map_or(0, RejectsFile::missing)
    }

    fn keep(&self, origin: &Origin, reason: &str) {
        let warning = self.rejects.lock().as_mut().and_then(|file| {
            let record = serde_json::json!({ "source": self.redact_message(&origin.source), "line": origin.line, "reason": self.redact_message(reason), "raw": self.redact(&origin.raw) });
            file.add(&record.to_string())
        });
        warning.iter().for_each(|line| self.log(line));
    }
}

/// A secret and, if it is a URL, the parts of it that a connector may name on their own.
pub(crate) fn pieces(secret: &str) -> impl Iterator<Item = &str> {
    let parts = secret.split_once("://").map(|(_, rest)| {
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host);
        [authority, host].into_iter().chain(path.split(['{', '}']).step_by(2))
    });
    std::iter::once(secret).chain(parts.into_iter().flatten())
}

/// The standard library ends the system's words for an error with ` (os error 111)`, and other libraries quote that.
fn without_error_numbers(text: &str) -> String {
    let mut pieces = text.split(" (os error ");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |shown, piece| shown + piece.split_once(')').map_or(piece, |(_, rest)| rest))
}

/// Hides the query of each URL, since it often holds a key. The start of the URL may already have become `env("NAME")`.
fn without_queries(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let is_url = |before: &str| before.contains("://") || before.contains("env(\"") || before.contains("secret(\"");
        let Some((before, after)) = word.split_once('?').filter(|(before, _)| is_url(before)) else {
            shown += word;
            continue;
        };
        let query = after.trim_end().trim_end_matches([':', ';', ',', '`']);
        shown.extend([before, "?", if query.is_empty() { "" } else { "•••" }, &after[query.len()..]]);
    }
    shown
}

/// Replaces each value that came from `env()` or `secret()` with that call.
pub(crate) fn redact(text: &str, secrets: &BTreeMap<String, Secret>) -> String {
    let mut secrets: Vec<_> =
        secrets.iter().filter(|(value, _)| value.len() >= SHORTEST_SECRET && text.contains(*value)).collect();
    secrets.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    secrets.into_iter().fold(text.into(), |text: String, (value, secret)| text.replace(value, &secret.to_string()))
}

pub(crate) fn shorten(message: &str) -> String {
    match message.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}…", &message[..end]),
        None => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{without_error_numbers, without_queries};

    #[test]
    fn the_system_s_errors_are_shown_in_words() {
        let text = "cannot connect (twice): Connection refused (os error 111); trying again";
        assert_eq!(without_error_numbers(text), "cannot connect (twice): Connection refused; trying again");
    }

    #[test]
    fn only_the_queries_of_urls_are_hidden() {
        for (text, shown) in [
            ("cannot post to http://hub/a?key=k&b=2: refused", "cannot post to http://hub/a?•••: refused"),
            ("env(\"HUB\")/a?k; trying again", "env(\"HUB\")/a?•••; trying again"),
            ("http://hub/a?key=env(\"KEY\")", "http://hub/a?•••"),
            ("data/a?.csv: is it http://hub? SELECT ?x", "data/a?.csv: is it http://hub? SELECT ?x"),
        ] {
            assert_eq!(without_queries(text), shown);
            assert_eq!(without_queries(shown), shown);
        }
    }
}
