//! What one operator reports and counts.

use super::{GUEST, Incident, Report, SHORTEST_SECRET, shorten};
use crate::tuple::Origin;
use crate::{Error, Result, Secret};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

/// How many messages of one kind from one operator are always shown.
const ALWAYS_SHOWN: u64 = 10;
/// After those, the least time between two.
const INTERVAL: Duration = Duration::from_secs(10);

/// Something that has gone wrong, and when.
#[derive(Clone, Debug, PartialEq)]
pub struct Complaint {
    /// What it was, with secrets hidden.
    pub text: String,
    /// When it happened or, for an outage, began.
    pub at: SystemTime,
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
    pub backlog: AtomicU64,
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
    /// The latest of each kind. Secrets are hidden only when they are read.
    complaints: Mutex<BTreeMap<&'static str, Complaint>>,
    outage: Mutex<Option<Complaint>>,
}

/// Reports and counts under one operator's name.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

impl PartialEq for Reporter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Reporter {
    pub(crate) fn new(name: &str, report: Arc<Report>) -> Self {
        Self(Arc::new(Shared {
            name: name.into(),
            report,
            gauges: Gauges::default(),
            tallies: Mutex::default(),
            measures: Mutex::default(),
            complaints: Mutex::default(),
            outage: Mutex::default(),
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
        self.reject_at(origin, reason, None)
    }

    /// As [`reject`](Self::reject), where a stream's own clock says when that was.
    pub(crate) fn reject_at(&self, origin: &Origin, reason: &str, clock: Option<i64>) -> Result<()> {
        let report = &self.0.report;
        let message = || match origin.line {
            Some(line) => format!("{}:{line}: {reason}", origin.source),
            None => format!("{}: {reason}", origin.source),
        };
        if self.name().starts_with(GUEST) {
            self.show("rejected", 1, message());
            return Ok(());
        }
        self.tell(Incident::Reject(origin, reason, clock));
        report.keep(origin, reason);
        if report.strict {
            return Err(Error::new(shorten(&report.redact_message(&message()))));
        }
        report.total.fetch_add(1, Relaxed);
        self.show("rejected", 1, message());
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
        let message = message();
        self.tell(Incident::Warning(kind, &message));
        self.show(kind, count, format!("`{}`: {message}", self.name()));
    }

    /// Says that the operator's peer is down, and why. It logs nothing.
    pub fn begin_outage(&self, cause: &str) {
        let mut outage = self.0.outage.lock();
        let at = outage.as_ref().map_or_else(SystemTime::now, |outage| outage.at);
        *outage = Some(Complaint { text: cause.into(), at });
        drop(outage);
        self.tell(Incident::PeerDown(cause));
    }

    /// Says that its peer is back.
    pub fn end_outage(&self) {
        if self.0.outage.lock().take().is_some() {
            self.tell(Incident::PeerUp);
        }
    }

    /// Says that it has stopped trying a peer that is down.
    pub fn leave_outage(&self) {
        if self.0.outage.lock().take().is_some() {
            self.tell(Incident::PeerLeft);
        }
    }

    /// Says how many messages wait for its peer.
    pub fn set_backlog(&self, messages: usize) {
        self.0.gauges.backlog.store(messages as u64, Relaxed);
    }

    fn tell(&self, incident: Incident<'_>) {
        if let Some(witness) = self.0.report.witness.get() {
            witness.hear(self.name(), incident, &self.0.report);
        }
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

    fn show(&self, kind: &'static str, count: u64, message: String) {
        let mut tallies = self.0.tallies.lock();
        let tally = tallies.entry(kind).or_default();
        tally.count += count;
        if tally.shown < ALWAYS_SHOWN || tally.last_shown.is_none_or(|last| last.elapsed() >= INTERVAL) {
            tally.shown += 1;
            tally.last_shown = Some(Instant::now());
            let so_far = if tally.shown > ALWAYS_SHOWN { format!(" ({} so far)", tally.count) } else { String::new() };
            drop(tallies);
            self.log(&format!("warning: {}{so_far}", shorten(&self.0.report.redact_message(&message))));
        }
        self.complain(kind, message);
    }

    fn complain(&self, kind: &'static str, text: String) {
        self.0.complaints.lock().insert(kind, Complaint { text, at: SystemTime::now() });
    }

    pub(crate) fn note_failure(&self, error: &Error) {
        self.complain("failed", error.to_string());
    }

    fn presentable(&self, complaint: &Complaint) -> Complaint {
        Complaint { text: shorten(&self.0.report.redact_message(&complaint.text)), at: complaint.at }
    }

    pub(crate) fn complaints(&self) -> BTreeMap<&'static str, Complaint> {
        self.0.complaints.lock().iter().map(|(kind, complaint)| (*kind, self.presentable(complaint))).collect()
    }

    pub(crate) fn outage(&self) -> Option<Complaint> {
        self.0.outage.lock().as_ref().map(|outage| self.presentable(outage))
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
