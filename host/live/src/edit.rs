//! Edits from a console. A new source waits until its tuples have somewhere to go, or a file would be read into nothing.

use crate::LiveNetwork;
use crossbeam::channel::Receiver;
use dsm_runtime::{CheckOptions, Checked, Network, OperatorSpec, Problem, Refusal, check};
use std::collections::HashSet;

impl LiveNetwork {
    /// Makes this the description. Its new sources wait, unless it removes one that runs: then those that feed a sink
    /// start in the same change, so that a replacement that cannot be opened is refused while the old source still runs.
    pub(crate) fn edit(&mut self, description: Network) -> Result<(), Problem> {
        let checked = self.check(&description);
        if !checked.is_ok() {
            return Err(self.refused(&Refusal::Invalid(checked.problems)));
        }
        let is_removed = |spec: &OperatorSpec| self.is_source(spec) && description.operator(&spec.name).is_none();
        let replaces = self.manager.network().operators.iter().any(is_removed);
        self.run(&description, &above(&description, |spec| replaces && is_sink(spec, &checked)))?;
        self.description = description;
        self.is_edited = true;
        Ok(())
    }

    /// Starts the waiting sources that feed a sink.
    pub(crate) fn start_linked(&mut self) -> Result<(), Problem> {
        if !std::mem::take(&mut self.is_edited) {
            return Ok(());
        }
        let checked = self.check(&self.description);
        self.start_above(|spec| is_sink(spec, &checked))
    }

    /// Starts the waiting sources that feed, or are, the chosen operators.
    pub(crate) fn start_above(&mut self, chosen: impl Fn(&OperatorSpec) -> bool) -> Result<(), Problem> {
        let description = self.description.clone();
        let above = above(&description, chosen);
        if above.iter().all(|name| self.manager.network().operator(name).is_some()) {
            return Ok(());
        }
        self.run(&description, &above)
    }

    /// Taps an operator, and starts the sources that it waits for.
    pub(crate) fn tap(
        &mut self,
        name: &str,
        output: usize,
        count: usize,
    ) -> Result<Receiver<serde_json::Value>, Problem> {
        self.manager.hold();
        let started = self.start_above(|spec| spec.name == name);
        let tap = self.manager.tap(name, output, count);
        self.manager.release();
        started?;
        tap.ok_or_else(|| Problem::new(format!("`{name}` has no such output, or lacks an input")))
    }

    fn check(&self, description: &Network) -> Checked {
        check(description, self.manager.catalogue(), &CheckOptions { allow_dormant: true, ..CheckOptions::default() })
    }

    fn is_source(&self, spec: &OperatorSpec) -> bool {
        self.manager.catalogue().get(&spec.kind).is_some_and(|kind| *kind.inputs.end() == 0)
    }

    fn run(&mut self, description: &Network, starting: &HashSet<&str>) -> Result<(), Problem> {
        let waits = |spec: &&OperatorSpec| {
            self.is_source(spec)
                && self.manager.network().operator(&spec.name).is_none()
                && !starting.contains(spec.name.as_str())
        };
        let waiting: HashSet<_> = description.operators.iter().filter(waits).map(|spec| &spec.name).collect();
        let mut network = description.clone();
        network.operators.retain(|spec| !waiting.contains(&spec.name));
        network.operators.iter_mut().for_each(|spec| spec.inputs.retain(|input| !waiting.contains(&input.from)));
        self.manager.apply(&self.with_queries(&network)).map_err(|refusal| self.refused(&refusal))?;
        self.forget_dropped_queries();
        Ok(())
    }

    fn refused(&self, refusal: &Refusal) -> Problem {
        Problem::new(self.manager.handle().redact(&refusal.to_string()))
    }
}

fn is_sink(spec: &OperatorSpec, checked: &Checked) -> bool {
    let prints = checked.properties(&spec.name).is_some_and(|properties| properties.prints);
    prints || checked.outputs(&spec.name).is_some_and(<[_]>::is_empty)
}

/// The chosen operators, and all that feed them.
fn above(network: &Network, chosen: impl Fn(&OperatorSpec) -> bool) -> HashSet<&str> {
    let mut open: Vec<_> = network.operators.iter().filter(|spec| chosen(spec)).collect();
    let mut above = HashSet::new();
    while let Some(spec) = open.pop() {
        if above.insert(spec.name.as_str()) {
            open.extend(spec.inputs.iter().filter_map(|input| network.operator(&input.from)));
        }
    }
    above
}
