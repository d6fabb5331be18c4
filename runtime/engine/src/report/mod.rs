//! Rejects, warnings and counters: nothing is dropped without a count and a reason.

use crate::Secret;
use crate::rejects::RejectsFile;
use crate::tuple::Origin;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How many messages of one kind from one operator are always shown.
const ALWAYS_SHOWN: u64 = 10;
/// After those, the least time between two.
const INTERVAL: Duration = Duration::from_secs(10);
/// The most characters of a message that are shown.
const LONGEST_MESSAGE: usize = 600;
/// How many different lines are remembered for a run that may start over.
const MAX_TRACKED: usize = 1000;
/// A shorter value from `env()` would match too much innocent text.
const SHORTEST_SECRET: usize = 4;

/// Takes each line meant for standard error.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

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

    pub fn redact(&self, text: &str) -> String {
        redact(text, &self.secrets.lock())
    }

    /// As [`redact`](Self::redact), for a message rather than data: the queries of URLs are hidden too.
    pub fn redact_message(&self, text: &str) -> String {
        without_queries(&self.redact(text))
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

/// One operator's counters.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Stats {
    /// Tuples taken.
    pub received: u64,
    /// Tuples sent on.
    pub emitted: u64,
    /// Tuples waiting in its queues and its merge.
    pub waiting: u64,
    /// Keys in its table.
    pub keys: u64,
    /// Timers that are set.
    pub timers: u64,
    /// Everything else, by name: `rejected`, `late`, `evicted` and the operator's own.
    pub counts: BTreeMap<&'static str, u64>,
    /// The operator's own figures that are not counts, such as `accuracy`.
    #[serde(flatten)]
    pub measures: BTreeMap<&'static str, f64>,
}

#[derive(Default)]
pub(crate) struct Gauges {
    pub received: AtomicU64,
    pub emitted: AtomicU64,
    pub queued: AtomicU64,
    pub merging: AtomicU64,
    pub keys: AtomicU64,
    pub timers: AtomicU64,
    pub bytes_read: AtomicU64,
    pub bytes_in_all: AtomicU64,
}

#[derive(Default)]
struct Tally {
    count: u64,
    shown: u64,
    last_shown: Option<Instant>,
}

struct Shared {
    name: String,
    report: Arc<Report>,
    gauges: Gauges,
    tallies: Mutex<BTreeMap<&'static str, Tally>>,
    measures: Mutex<BTreeMap<&'static str, f64>>,
    complaints: Mutex<BTreeMap<&'static str, String>>,
}

/// Reports and counts under one operator's name.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

impl Reporter {
    pub(crate) fn new(name: &str, report: Arc<Report>) -> Self {
        Self(Arc::new(Shared {
            name: name.into(),
            report,
            gauges: Gauges::default(),
            tallies: Mutex::default(),
            measures: Mutex::default(),
            complaints: Mutex::default(),
        }))
    }

    /// The operator's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Each secret that the network has read, with its value, for whoever must keep them off the disk.
    pub fn secrets(&self) -> Vec<(Secret, String)> {
        let secrets = self.0.report.secrets.lock();
        let whole = secrets
            .iter()
            .filter(|(value, secret)| value.len() >= SHORTEST_SECRET && secret.read().as_ref() == Ok(value));
        whole.map(|(value, secret)| (secret.clone(), value.clone())).collect()
    }

    /// Reports a record that was set aside or that lost a value, and keeps it for `--rejects`. It fails under `--strict`.
    pub fn reject(&self, origin: &Origin, reason: &str) -> Result<()> {
        let report = &self.0.report;
        let message = || match origin.line {
            Some(line) => format!("{}:{line}: {reason}", origin.source),
            None => format!("{}: {reason}", origin.source),
        };
        if self.name().starts_with(GUEST) {
            self.show("rejected", 1, message);
            return Ok(());
        }
        report.keep(origin, reason);
        if report.strict {
            return Err(Error::new(shorten(&report.redact_message(&message()))));
        }
        report.total.fetch_add(1, Relaxed);
        self.show("rejected", 1, message);
        Ok(())
    }

    /// A reject's reason, record and place, with secrets hidden as in the file of rejects.
    pub(crate) fn redacted_reject(&self, origin: &Origin, reason: &str) -> [String; 3] {
        let report = &self.0.report;
        let mut place = report.redact_message(&origin.source);
        place.extend(origin.line.map(|line| format!(":{line}")));
        [report.redact_message(reason), report.redact(&origin.raw), place]
    }

    /// Adds one to the counter `kind`, and warns: always the first ten times, then at most every ten seconds.
    pub fn warn(&self, kind: &'static str, message: impl FnOnce() -> String) {
        self.warn_of(kind, 1, message);
    }

    /// As [`warn`](Self::warn), for `count` things at once.
    pub fn warn_of(&self, kind: &'static str, count: u64, message: impl FnOnce() -> String) {
        self.show(kind, count, || format!("`{}`: {}", self.name(), message()));
    }

    /// Adds to a counter, in silence.
    pub fn count(&self, kind: &'static str, count: u64) {
        self.0.tallies.lock().entry(kind).or_default().count += count;
    }

    /// Sets one of [`Stats::measures`].
    pub fn measure(&self, name: &'static str, value: f64) {
        self.0.measures.lock().insert(name, value);
    }

    /// Shows a line on standard error, with no limit on the rate.
    pub fn log(&self, line: &str) {
        let report = &self.0.report;
        report.log(line);
        let listeners = report.listeners.lock();
        let heard = listeners.iter().filter(|(prefix, _)| self.name().starts_with(prefix));
        heard.filter_map(|(_, listener)| listener.upgrade()).for_each(|listener| listener(&report.presentable(line)));
    }

    fn show(&self, kind: &'static str, count: u64, message: impl FnOnce() -> String) {
        let mut tallies = self.0.tallies.lock();
        let tally = tallies.entry(kind).or_default();
        tally.count += count;
        if tally.shown >= ALWAYS_SHOWN && tally.last_shown.is_some_and(|last| last.elapsed() < INTERVAL) {
            return;
        }
        tally.shown += 1;
        tally.last_shown = Some(Instant::now());
        let so_far = if tally.shown > ALWAYS_SHOWN { format!(" ({} so far)", tally.count) } else { String::new() };
        drop(tallies);
        let message = shorten(&self.0.report.redact_message(&message()));
        self.log(&format!("warning: {message}{so_far}"));
        self.0.complaints.lock().insert(kind, message);
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        self.0.complaints.lock().insert("failed", shorten(&self.0.report.redact_message(&error.to_string())));
    }

    pub(crate) fn complaints(&self) -> BTreeMap<&'static str, String> {
        self.0.complaints.lock().clone()
    }

    pub(crate) fn gauges(&self) -> &Gauges {
        &self.0.gauges
    }

    /// The totals of the warnings that were not all shown, for the end of a run.
    pub(crate) fn totals(&self) -> Vec<String> {
        let tallies = self.0.tallies.lock();
        let unshown =
            tallies.iter().filter(|(kind, tally)| **kind != "rejected" && tally.shown > 0 && tally.count > tally.shown);
        unshown.map(|(kind, tally)| format!("`{}`: {} {kind} in all", self.name(), tally.count)).collect()
    }

    /// The operator's counters.
    pub fn stats(&self) -> Stats {
        let gauges = self.gauges();
        Stats {
            received: gauges.received.load(Relaxed),
            emitted: gauges.emitted.load(Relaxed),
            waiting: gauges.queued.load(Relaxed) + gauges.merging.load(Relaxed),
            keys: gauges.keys.load(Relaxed),
            timers: gauges.timers.load(Relaxed),
            counts: self.0.tallies.lock().iter().map(|(kind, tally)| (*kind, tally.count)).collect(),
            measures: self.0.measures.lock().clone(),
        }
    }
}

fn shorten(message: &str) -> String {
    match message.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}…", &message[..end]),
        None => message.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::without_queries;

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
