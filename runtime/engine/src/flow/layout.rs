//! Lays nodes out on stages, and joins them by calls and queues.

use crate::Threads;
use crate::Waker;
use crate::flow::flow_control::FlowControl;
use crate::flow::node::{Node, Work};
use crate::flow::outlet::Target;
use crate::flow::queue::{Queue, Slots};
use crate::flow::stage::{Inlet, Stage, StageContext};
use crate::manager::shared::Shared;
use std::collections::HashMap;
use std::sync::Arc;

/// The longest chain of calls in one stage, which bounds its stack.
const MAX_CHAIN: usize = 64;

/// The node at each input of each node.
pub(crate) fn producers(nodes: &[Node]) -> Vec<Vec<usize>> {
    let positions: HashMap<&str, usize> =
        nodes.iter().enumerate().map(|(index, node)| (node.info().name.as_str(), index)).collect();
    nodes.iter().map(|node| node.info().inputs.iter().map(|input| positions[input.from.as_str()]).collect()).collect()
}

/// Whether the link from `producer` to `consumer` is worth a queue.
fn pays_to_cut(producer: &Node, consumer: &Node, threads: Threads, cores: usize) -> bool {
    let parses = producer.source().is_some_and(|source| source.intake.admission.file && !source.intake.lookup_table);
    match threads {
        Threads::Each => true,
        Threads::One => false,
        Threads::Auto => {
            producer.info().own_thread || consumer.info().own_thread || cores > 1 && parses && !consumer.is_sink()
        }
    }
}

/// The stage of each node.
///
/// A node's level is the most cuts on any path to it, and a stage is a linked group of one level. Links never lead to a lower
/// level, so the stages form no cycle.
fn assign(nodes: &[Node], producers: &[Vec<usize>], threads: Threads, cores: usize) -> Vec<usize> {
    let (mut levels, mut chains) = (vec![0; nodes.len()], vec![0; nodes.len()]);
    let mut groups: Vec<usize> = (0..nodes.len()).collect();
    let root = |groups: &[usize], mut at: usize| {
        while groups[at] != at {
            at = groups[at];
        }
        at
    };
    for (index, node) in nodes.iter().enumerate() {
        for (input, &producer) in node.info().inputs.iter().zip(&producers[index]) {
            let cut = if node.takes_turns && nodes[producer].takes_turns {
                chains[producer] >= 2 * MAX_CHAIN
            } else {
                input.queue.is_some()
                    || chains[producer] >= MAX_CHAIN
                    || pays_to_cut(&nodes[producer], node, threads, cores)
            };
            levels[index] = levels[index].max(levels[producer] + usize::from(cut));
        }
        for &producer in producers[index].iter().filter(|&&producer| levels[producer] == levels[index]) {
            chains[index] = chains[index].max(chains[producer] + 1);
            let (a, b) = (root(&groups, producer), root(&groups, index));
            groups[a.max(b)] = a.min(b);
        }
    }
    let mut numbers = HashMap::new();
    let number = |index| {
        let next = numbers.len();
        *numbers.entry(root(&groups, index)).or_insert(next)
    };
    (0..nodes.len()).map(number).collect()
}

/// The stages that run these nodes, which are in order.
pub(crate) fn stages(nodes: Vec<Node>, shared: &Arc<Shared>, cores: usize) -> Vec<Stage> {
    let producers = producers(&nodes);
    let stage_of = assign(&nodes, &producers, shared.options.threads, cores);
    wire(nodes, &producers, &stage_of, shared)
}

/// One stage of all these nodes, for work that the manager does on a network at rest.
pub(crate) fn single_stage(nodes: Vec<Node>, shared: &Arc<Shared>) -> Option<Stage> {
    let (producers, stage_of) = (producers(&nodes), vec![0; nodes.len()]);
    wire(nodes, &producers, &stage_of, shared).pop()
}

fn wire(mut nodes: Vec<Node>, producers: &[Vec<usize>], stage_of: &[usize], shared: &Arc<Shared>) -> Vec<Stage> {
    let flow = Arc::new(FlowControl::new(&nodes, producers, stage_of));
    let new_stage = |_| Stage {
        nodes: Vec::new(),
        inlets: Vec::new(),
        waker: Waker::default(),
        context: StageContext { shared: shared.clone(), flow_control: flow.clone(), is_replay: false },
    };
    let mut stages: Vec<Stage> = (0..stage_of.iter().max().map_or(0, |last| last + 1)).map(new_stage).collect();
    let (mut sizes, mut places) = (vec![0; stages.len()], Vec::new());
    for index in 0..nodes.len() {
        let stage = stage_of[index];
        places.push(sizes[stage]);
        sizes[stage] += 1;
        nodes[index].index = index;
        let batch_bytes = if nodes[index].takes_turns { 0 } else { shared.options.tuning.batch_bytes };
        if let Work::Operator(_, out) = &mut nodes[index].core.work {
            out.batch_bytes = batch_bytes;
        }
        nodes[index].core.outlets.all.iter_mut().for_each(|outlet| outlet.targets.clear());
        for (input, &producer) in producers[index].iter().enumerate() {
            let info = nodes[index].info();
            let link = &info.inputs[input];
            let target = if stage_of[producer] == stage {
                Target::Local(places[index] - places[producer] - 1, input)
            } else {
                let slots = match link.queue {
                    None if nodes[index].pace.is_some() && info.context.timeline.must_flow => Slots::roomy(),
                    capacity => Slots::counted(capacity.unwrap_or(shared.options.tuning.queue_capacity)),
                };
                let queue = Arc::new(Queue::new(
                    slots,
                    stages[stage_of[producer]].waker.clone(),
                    stages[stage].waker.clone(),
                    &nodes[index],
                ));
                stages[stage].inlets.push(Inlet { queue: queue.clone(), node: places[index], input });
                Target::Queue(queue)
            };
            let output = link.output;
            nodes[producer].core.outlets.all[output].targets.push(target);
        }
    }
    nodes.into_iter().for_each(|node| stages[stage_of[node.index]].nodes.push(node));
    stages
}
