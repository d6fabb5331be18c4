//! `/metrics`, in Prometheus's text format.

use crate::graph::source;
use dsm_host::Host;
use dsm_runtime::OperatorInfo;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Reading = fn(&OperatorInfo) -> u64;

/// What every operator has.
const FIGURES: [(&str, &str, Reading); 7] = [
    ("received_total", "Tuples taken.", |it| it.stats.received),
    ("emitted_total", "Tuples sent on.", |it| it.stats.emitted),
    ("rejected_total", "Records rejected.", |it| it.stats.counts.get("rejected").copied().unwrap_or(0)),
    ("waiting", "Tuples waiting in its queues and its merge.", |it| it.stats.waiting),
    ("keys", "Keys that have state.", |it| it.stats.keys),
    ("timers", "Timers that are set.", |it| it.stats.timers),
    ("failed", "1 if it has failed.", |it| it.failed.into()),
];

struct Exposition(String);

impl Exposition {
    /// Each sample has its labels, already written. A name that ends in `_total` is a counter's.
    fn family<V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, V)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for (labels, value) in samples {
            self.0 +=
                &if labels.is_empty() { format!("{name} {value}\n") } else { format!("{name}{{{labels}}} {value}\n") };
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

pub fn write(host: &Host, started: jiff::Timestamp) -> String {
    let network = host.lock();
    let operators = super::view::operators(&network);
    let is_outdated = network.is_outdated();
    let kinds: HashMap<_, _> = network.description().operators.iter().map(|spec| (&spec.name, &*spec.kind)).collect();
    let labels = |it: &OperatorInfo| {
        format!("{},{}", label("operator", &it.name), label("kind", kinds.get(&it.name).unwrap_or(&"")))
    };
    let labelled: Vec<(String, &OperatorInfo)> = operators.iter().map(|it| (labels(it), it)).collect();
    drop(network);

    let mut text = Exposition(String::new());
    for (name, help, read) in FIGURES {
        text.family(&format!("dsm_operator_{name}"), help, labelled.iter().map(|(own, it)| (own.clone(), read(it))));
    }
    let events = labelled.iter().flat_map(|(own, it)| {
        let counts = it.stats.counts.iter().filter(|(event, _)| **event != "rejected");
        counts.map(move |(event, count)| (format!("{own},{}", label("event", event)), count))
    });
    text.family("dsm_operator_events_total", "Its other counts, such as late tuples and evicted keys.", events);
    let measures = labelled.iter().flat_map(|(own, it)| {
        it.stats.measures.iter().map(move |(name, value)| (format!("{own},{}", label("measure", name)), value))
    });
    text.family("dsm_operator_measure", "Its own figures, such as a tree's accuracy.", measures);
    let health = host.handle().health();
    let losses = health.losses().into_iter().map(|(name, loss)| (label("operator", &name), loss.count));
    text.family("dsm_lost_total", "Messages that a source could not take, or that a sink gave up on.", losses);
    let parts = health.degraded().into_keys().map(|part| source::without_logins(&host.handle().redact(&part)));
    let parts = parts.collect::<BTreeSet<_>>().into_iter().map(|part| (label("part", &part), 1));
    text.family("dsm_degraded", "1 for each peer that is down, and each part that is not being kept safe.", parts);
    text.single("dsm_healthy", "1 if /healthz says ok.", u8::from(super::view::faults(host, &operators).is_empty()));
    text.single("dsm_last_reload_refused", "1 if the last reload was refused.", u8::from(is_outdated));
    text.family("dsm_build_info", "The version, as a label.", [(label("version", env!("CARGO_PKG_VERSION")), 1)]);
    text.single("process_start_time_seconds", "When the run began, in Unix time.", started.as_second());
    if let Some(bytes) = resident_bytes() {
        text.single("process_resident_memory_bytes", "Resident memory.", bytes);
    }
    text.0
}

pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim().strip_suffix(" kB")?;
    kibibytes.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}
