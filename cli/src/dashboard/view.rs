//! The whole network: its drawing, its counters and its health.

use crate::graph::layout::{self, Size};
use crate::graph::{Graph, source};
use crate::live::{Live, State};
use dsm_runtime::{Network, OperatorInfo};
use serde_json::{Map, Value as Json, json};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

/// The sizes of a card: the usual one, and the one for a network that would not fit the screen.
const CARDS: [Size; 2] = [Size { width: 204, height: 76 }, Size { width: 110, height: 80 }];

/// Its hash has a random key, since a description can hold a password.
#[derive(Default)]
pub struct View(RandomState);

impl View {
    /// It differs after each edit and each restart, which tells the page to ask for the drawing again.
    fn version(&self, network: &Network) -> String {
        format!("{:x}", self.0.hash_one(serde_json::to_vec(network).unwrap_or_default()))
    }

    pub fn network(&self, live: &Live) -> Json {
        let state = live.lock();
        let operators = operators(&state);
        let outputs: HashMap<_, _> = operators.iter().map(|it| (&it.name, it.outputs.len())).collect();
        let graph = Graph::of(&state.description, |spec| {
            (state.manager.declaration(&spec.kind), outputs.get(&spec.name).copied())
        });
        let version = self.version(&state.description);
        let file = state.program.as_ref().and_then(|program| program.files.first().cloned());
        drop(state);
        json!({
            "version": version,
            "title": file.as_ref().and_then(|file| file.file_name()).map(|name| name.to_string_lossy()),
            "nodes": graph.nodes,
            "layouts": CARDS.map(|card| json!({ "card": card, "parts": layout::parts(graph.nodes.len(), &graph.links, card) })),
        })
    }

    pub fn stats(&self, live: &Live, started: jiff::Timestamp) -> Json {
        let state = live.lock();
        let operators = operators(&state);
        let counters = |OperatorInfo { name, stats, failed, .. }: &OperatorInfo| {
            let counters = json!({
                "received": stats.received,
                "emitted": stats.emitted,
                "waiting": stats.waiting,
                "keys": stats.keys,
                "timers": stats.timers,
                "counts": stats.counts,
                "measures": stats.measures,
                "failed": failed,
            });
            (name.clone(), counters)
        };
        json!({
            "version": self.version(&state.description),
            "now": jiff::Timestamp::now().as_millisecond(),
            "started": started.as_millisecond(),
            "memory": super::metrics::resident_bytes(),
            "outdated": state.is_outdated,
            "troubles": troubles(live, &operators),
            "operators": operators.iter().map(counters).collect::<Map<_, _>>(),
        })
    }
}

/// Those that run, without clients' queries: these come and go, and one that fails says nothing of the network's health.
pub fn operators(state: &State) -> Vec<OperatorInfo> {
    let described: HashSet<_> = state.description.operators.iter().map(|spec| &spec.name).collect();
    state.manager.operators().into_iter().filter(|operator| described.contains(&operator.name)).collect()
}

/// What is wrong, a line each. Empty if the network is healthy.
pub fn troubles(live: &Live, operators: &[OperatorInfo]) -> Vec<String> {
    let failed = operators.iter().filter(|it| it.failed).map(|it| format!("`{}` has failed", it.name));
    let degraded = live.handle.health().degraded().into_iter();
    let degraded =
        degraded.map(|(part, cause)| source::without_logins(&live.handle.redact(&format!("{part}: {cause}"))));
    let stopping = live.handle.is_stopping().then(|| "the network is stopping".to_string());
    failed.chain(degraded).chain(stopping).collect()
}
