//! The whole network: its operators and links, its counters and its health.

use crate::graph::{Graph, Known, source};
use dsm_host::{Host, LiveNetwork};
use dsm_runtime::{Complaint, Network, OperatorInfo};
use serde_json::{Map, Value as Json, json};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, UNIX_EPOCH};

/// How long a loss keeps the network from being healthy.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(300);

/// Its hash has a random key, since a description can hold a password.
#[derive(Default)]
pub struct View(RandomState);

impl View {
    /// It differs after each edit and each restart, which tells the page to ask for the drawing again.
    fn version(&self, network: &Network) -> String {
        format!("{:x}", self.0.hash_one(serde_json::to_vec(network).unwrap_or_default()))
    }

    pub fn network(&self, host: &Host) -> Json {
        let network = host.lock();
        let operators = operators(&network);
        let running: HashMap<_, _> = operators.iter().map(|it| (&it.name, it)).collect();
        let graph = Graph::of(network.description(), |spec| Known {
            declaration: network.manager().declaration(&spec.kind),
            outputs: running.get(&spec.name).map(|it| it.outputs.len()),
            prints: running.get(&spec.name).is_some_and(|it| it.prints),
        });
        let specs = network.description().operators.iter();
        let key_fields: BTreeSet<String> = specs.flat_map(super::detail::key_fields).map(String::from).collect();
        let version = self.version(network.description());
        let file = network.program().and_then(|program| program.files().first().cloned());
        drop(network);
        json!({
            "version": version,
            "title": file.as_ref().and_then(|file| file.file_name()).map(|name| name.to_string_lossy()),
            "nodes": graph.nodes,
            "links": graph.links,
            "keyFields": key_fields,
            "keepsState": host.state_folder().is_some(),
        })
    }

    pub fn stats(&self, host: &Host, started: jiff::Timestamp) -> Json {
        let network = host.lock();
        let operators = operators(&network);
        let counters = |OperatorInfo { name, stats, failed, outage, backlog, .. }: &OperatorInfo| {
            let counters = json!({
                "received": stats.received,
                "emitted": stats.emitted,
                "waiting": stats.waiting,
                "keys": stats.keys,
                "timers": stats.timers,
                "counts": stats.counts,
                "measures": stats.measures,
                "failed": failed,
                "outage": outage.as_ref().map(complaint),
                "backlog": backlog,
            });
            (name.clone(), counters)
        };
        // The page words an outage itself, with its cause.
        let peers: Vec<_> =
            operators.iter().filter(|it| it.outage.is_some()).map(|it| format!("the peer of `{}`:", it.name)).collect();
        let mut troubles = faults(host, &operators);
        troubles.retain(|trouble| !peers.iter().any(|peer| trouble.starts_with(peer)));
        json!({
            "version": self.version(network.description()),
            "now": jiff::Timestamp::now().as_millisecond(),
            "started": started.as_millisecond(),
            "memory": super::metrics::resident_bytes(),
            "refusal": network.refusal().map(|errors| errors.iter().map(|it| source::without_logins(it)).collect::<Json>()),
            "troubles": troubles,
            "operators": operators.iter().map(counters).collect::<Map<_, _>>(),
        })
    }
}

pub fn complaint(Complaint { text, at }: &Complaint) -> Json {
    let at = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    json!({ "text": source::without_logins(text), "at": at })
}

/// Those that run, without clients' queries: these come and go, and one that fails says nothing of the network's health.
pub fn operators(network: &LiveNetwork) -> Vec<OperatorInfo> {
    let described: HashSet<_> = network.description().operators.iter().map(|spec| &spec.name).collect();
    network.manager().operators().into_iter().filter(|operator| described.contains(&operator.name)).collect()
}

/// What is wrong, a line each. Empty if the network is healthy.
pub fn faults(host: &Host, operators: &[OperatorInfo]) -> Vec<String> {
    let failed = operators.iter().filter(|it| it.failed).map(|it| format!("`{}` has failed", it.name));
    let degraded = host.handle().health().degraded().into_iter();
    let degraded =
        degraded.map(|(part, cause)| source::without_logins(&host.handle().redact(&format!("{part}: {cause}"))));
    let losses = host.handle().health().losses().into_iter().filter(|(_, loss)| loss.last.elapsed() < LOSS_SHOWN_FOR);
    let losses =
        losses.map(|(name, loss)| format!("`{name}` has lost messages in the last 5 min: {} in all", loss.count));
    let stopping = host.handle().is_stopping().then(|| "the network is stopping".to_string());
    failed.chain(degraded).chain(losses).chain(stopping).collect()
}
