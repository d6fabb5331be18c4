//! Orders the readers and writers of a shared resource, which no link does.
//!
//! They, and the operators between them, get all their input through one gate. It merges by time and lets one tuple through
//! at a time, and behind it there is no queue and no batch. So a tuple has had all its effects before the next is read.

use crate::check::Planned;
use crate::flow::node::{Node, Work};
use crate::flow::outlet::{Downstream, Outlets};
use crate::flow::queue::Signal;
use crate::state::Table;
use crate::tuple::Tuple;
use crate::{Clock, Input, Operator, Output, Plan, Result, Schema, Timing};
use std::collections::HashSet;

pub(crate) const GATE: &str = "\0turns";

/// Adds the gate, if an operator writes to a resource and another uses it.
pub(crate) fn add_to(nodes: &mut Vec<Planned>) {
    let all_uses: Vec<_> = nodes.iter().filter_map(|node| node.plan.properties.resource).collect();
    let is_contended = |name: &str| {
        let uses = || all_uses.iter().filter(|used| used.name == name);
        uses().any(|used| used.writes) && uses().nth(1).is_some()
    };
    let contended: HashSet<&str> = all_uses.iter().map(|used| used.name).collect();
    let contended: HashSet<&str> = contended.into_iter().filter(|name| is_contended(name)).collect();
    if contended.is_empty() {
        return;
    }
    let uses = |node: &Planned| node.plan.properties.resource.is_some_and(|used| contended.contains(used.name));
    let (mut below, mut above) = (HashSet::new(), HashSet::new());
    for node in nodes.iter() {
        if uses(node) || node.inputs.iter().any(|input| below.contains(&input.from)) {
            below.insert(node.name.clone());
        }
    }
    for node in nodes.iter().rev() {
        if uses(node) || above.contains(&node.name) {
            above.insert(node.name.clone());
            above.extend(node.inputs.iter().map(|input| input.from.clone()));
        }
    }
    let (mut inputs, mut schemas) = (Vec::<Input>::new(), Vec::<Schema>::new());
    for node in nodes.iter_mut().filter(|node| below.contains(&node.name) && above.contains(&node.name)) {
        node.takes_turns = true;
        for (input, schema) in
            node.inputs.iter_mut().zip(&node.input_schemas).filter(|(input, _)| !below.contains(&input.from))
        {
            let known = inputs.iter().position(|known| (&known.from, known.output) == (&input.from, input.output));
            let output = known.unwrap_or_else(|| {
                inputs.push(input.clone());
                schemas.push(schema.clone());
                inputs.len() - 1
            });
            *input = Input { from: GATE.into(), output, queue: None };
        }
    }
    nodes.sort_by_key(|node| below.contains(&node.name));
    let gate = Planned {
        name: GATE.into(),
        fingerprint: format!("{schemas:?}"),
        plan: Plan::operator(Gate, schemas.clone()).stateless(),
        inputs,
        input_schemas: schemas,
        outside: 0,
        version: Default::default(),
        max_keys: None,
        lookup_table: false,
        takes_turns: true,
        timeline: Default::default(),
        live_inputs: Vec::new(),
    };
    nodes.insert(nodes.len() - below.len(), gate);
}

struct Gate;

impl Operator for Gate {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        out.pass(input, tuple);
        Ok(())
    }
}

/// Moves the clock behind the gate to `to`, stopping at each timer there, so that they too take turns.
pub(crate) fn lead_clock(to: Clock, gate: &mut Outlets, down: &mut Downstream<'_>) {
    let timer = |node: &mut Node| match &mut node.core.work {
        Work::Operator(runner, out) if node.takes_turns => runner.next_timer(out),
        _ => None,
    };
    while gate.progress.clock < to && gate.progress.end.is_none() {
        let next = down.nodes.iter_mut().filter_map(timer).filter(|due| *due > gate.progress.clock).min();
        gate.signal(Signal::Clock(next.map_or(to, |due| due.min(to))), down);
    }
}
