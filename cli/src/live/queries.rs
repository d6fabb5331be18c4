//! Keeps clients' queries in the network through every change.

use super::State;
use crate::query::live::Attached;
use dsm_runtime::{CheckOptions, Network, Problem, Subject, check};

impl State {
    /// A network with the operators of the queries that fit it. Once it runs, [`settle_queries`](Self::settle_queries) ends the
    /// others.
    pub(super) fn with_queries(&self, network: &Network) -> Network {
        let joined = |queries: &[&Attached]| {
            let mut whole = network.clone();
            whole.operators.extend(queries.iter().flat_map(|query| &query.operators).cloned());
            whole
        };
        let mut queries: Vec<&Attached> = self.queries.values().collect();
        if !queries.is_empty() {
            let options = CheckOptions { allow_dormant: true, ..CheckOptions::default() };
            let outputs =
                |name: &str| self.manager.operators().into_iter().find(|it| it.name == name).map(|it| it.outputs);
            let checked = check(&joined(&queries), self.manager.catalogue(), &options);
            let is_blamed = |name: &String| {
                checked.problems.iter().any(|it| !it.warning && it.subject == Subject::Operator(name.clone()))
            };
            queries.retain(|query| {
                // Its client reads rows of the fields that it began with.
                let rows = query.operators.last().map_or("", |sink| &sink.inputs[0].from);
                let is_same = checked.outputs(rows).is_some_and(|now| outputs(rows).is_none_or(|before| before == now));
                is_same && !query.operators.iter().any(|spec| is_blamed(&spec.name))
            });
        }
        queries.iter().for_each(|query| query.pace(network));
        joined(&queries)
    }

    /// Forgets the queries that a change has left out.
    pub(super) fn settle_queries(&mut self) {
        let running = self.manager.network();
        self.queries.retain(|_, query| query.operators.iter().all(|spec| running.operator(&spec.name).is_some()));
    }

    /// What runs, without the queries.
    fn own_network(&self) -> Network {
        let mut network = self.manager.network().clone();
        network.operators.retain(|spec| self.description.operator(&spec.name).is_some());
        network
    }

    fn apply_queries(&mut self) -> Result<(), Problem> {
        let applied = self.manager.apply(&self.with_queries(&self.own_network()));
        self.settle_queries();
        applied.map(drop).map_err(|refusal| Problem::new(refusal.to_string()))
    }

    pub fn attach(&mut self, number: i64, query: Attached) -> Result<(), Problem> {
        self.queries.insert(number, query);
        self.apply_queries()
    }

    /// If the change is refused, as when an ontology's file has gone, the query drops its rows until the next change removes it.
    pub fn detach(&mut self, number: i64) {
        if self.queries.remove(&number).is_some()
            && let Err(problem) = self.apply_queries()
        {
            crate::terminal::say(
                &self.manager.handle().redact(&format!("warning: a query cannot be removed: {problem}")),
            );
        }
    }
}
