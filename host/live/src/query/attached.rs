//! Keeps clients' queries in the network through every change.

use super::outbox::Outbox;
use crate::LiveNetwork;
use dsm_runtime::{CheckOptions, Checked, Network, OperatorSpec, Problem, Subject, check};
use std::sync::Arc;

/// A query's operators. They are no part of the network's description, so edits and reloads leave them be.
pub(crate) struct AttachedQuery {
    /// The last one fills the outbox.
    pub operators: Vec<OperatorSpec>,
    pub outbox: Arc<Outbox>,
}

impl AttachedQuery {
    /// Lets the query wait for a slow client if that holds up nothing else. It must read the network only through stored
    /// tuples, and use no shared resource that the network writes to, since they would take turns on one thread.
    fn pace(&self, network: &Network, checked: &Checked) {
        let is_own = |name: &str| self.operators.iter().any(|spec| spec.name == name);
        let leaves_network_free = |spec: &OperatorSpec| {
            let reads_stored = checked.properties(&spec.name).is_some_and(|properties| properties.follows.is_some());
            reads_stored || spec.inputs.iter().all(|input| is_own(&input.from))
        };
        let resource = |spec: &OperatorSpec| checked.properties(&spec.name)?.resource;
        let is_written =
            |name| network.operators.iter().filter_map(resource).any(|used| used.writes && used.name == name);
        let takes_turns = self.operators.iter().filter_map(resource).any(|used| is_written(used.name));
        self.outbox.let_wait(self.operators.iter().all(leaves_network_free) && !takes_turns);
    }
}

fn joined(network: &Network, queries: &[&AttachedQuery]) -> Network {
    let mut whole = network.clone();
    whole.operators.extend(queries.iter().flat_map(|query| &query.operators).cloned());
    whole
}

impl LiveNetwork {
    /// A network with the operators of the queries that fit it. Once it runs,
    /// [`forget_dropped_queries`](Self::forget_dropped_queries) ends the others.
    pub(crate) fn with_queries(&self, network: &Network) -> Network {
        let mut queries: Vec<&AttachedQuery> = self.queries.values().collect();
        if queries.is_empty() {
            return network.clone();
        }
        let options = CheckOptions { allow_dormant: true, ..CheckOptions::default() };
        let checked = check(&joined(network, &queries), self.manager.catalogue(), &options);
        let outputs = |name: &str| self.manager.operators().into_iter().find(|it| it.name == name).map(|it| it.outputs);
        let is_blamed = |name: &String| {
            checked.problems.iter().any(|it| !it.warning && it.subject == Subject::Operator(name.clone()))
        };
        queries.retain(|query| {
            // Its client reads rows of the fields that it began with.
            let rows = query.operators.last().map_or("", |sink| &sink.inputs[0].from);
            let is_same = checked.outputs(rows).is_some_and(|now| outputs(rows).is_none_or(|before| before == now));
            is_same && !query.operators.iter().any(|spec| is_blamed(&spec.name))
        });
        for query in &queries {
            query.pace(network, &checked);
        }
        joined(network, &queries)
    }

    /// Forgets the queries that a change has left out.
    pub(crate) fn forget_dropped_queries(&mut self) {
        let running = self.manager.network();
        self.queries.retain(|_, query| query.operators.iter().all(|spec| running.operator(&spec.name).is_some()));
    }

    /// What runs, without the queries.
    fn without_queries(&self) -> Network {
        let mut network = self.manager.network().clone();
        network.operators.retain(|spec| self.description.operator(&spec.name).is_some());
        network
    }

    fn apply_queries(&mut self) -> Result<(), Problem> {
        let applied = self.manager.apply(&self.with_queries(&self.without_queries()));
        self.forget_dropped_queries();
        applied.map(drop).map_err(|refusal| Problem::new(refusal.to_string()))
    }

    pub(super) fn attach(&mut self, query: AttachedQuery) -> Result<(), Problem> {
        self.queries.insert(query.outbox.number, query);
        self.apply_queries()
    }

    /// If the change is refused, as when an ontology's file has gone, the query drops its rows until the next change removes it.
    pub(super) fn detach(&mut self, number: i64) -> Result<(), Problem> {
        match self.queries.remove(&number) {
            Some(_) => self.apply_queries(),
            None => Ok(()),
        }
    }
}
