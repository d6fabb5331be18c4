//! Lays nodes out on stages, and joins them by calls and queues.

use crate::flow::fan_out::{FanOut, Link};
use crate::flow::flow_control::FlowControl;
use crate::flow::lockstep;
use crate::flow::node::{Node, Work};
use crate::flow::queue::{Queue, Slots};
use crate::flow::stage::{Inlet, Stage, StageContext};
use crate::manager::pulse::Pulse;
use crate::manager::shared::Shared;
use crate::{Input, Threads, Waker};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// The longest chain of calls in one stage, which bounds its stack.
const MAX_CHAIN: usize = 64;
/// A file that so many nodes read is sent in larger batches, since each node has a cost for each batch and for each key in it.
const MANY_READERS: usize = 8;
/// How many times as large those batches are. Their queues hold so many times fewer.
const LARGER: usize = 8;

/// The node at each input of each node.
pub(crate) fn producers(nodes: &[Node]) -> Vec<Vec<usize>> {
    let positions: HashMap<&str, usize> =
        nodes.iter().enumerate().map(|(index, node)| (node.info().name.as_str(), index)).collect();
    nodes.iter().map(|node| node.info().inputs.iter().map(|input| positions[input.from.as_str()]).collect()).collect()
}

fn parses_file(node: &Node) -> bool {
    node.source().is_some_and(|source| source.intake.admission.file && !source.intake.lookup_table)
}

/// Whether the link from `producer` to `consumer` is worth a queue.
fn pays_to_cut(producer: &Node, consumer: &Node, threads: Threads, cores: usize) -> bool {
    let parses = parses_file(producer);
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
/// level, so the stages form no cycle. Many groups that are cut off only from a file share one stage for each core.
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
    let is_apart = |index: usize| {
        let is_cut_otherwise = |(input, &producer): (&Input, &usize)| {
            let is_for_file =
                input.queue.is_none() && parses_file(&nodes[producer]) && !nodes[producer].info().own_thread;
            levels[producer] < levels[index] && !is_for_file
        };
        let info = nodes[index].info();
        threads != Threads::Auto
            || levels[index] != 1
            || info.own_thread
            || info.recurses
            || info.inputs.iter().zip(&producers[index]).any(is_cut_otherwise)
    };
    let apart: HashSet<usize> =
        (0..nodes.len()).filter(|&index| is_apart(index)).map(|index| root(&groups, index)).collect();
    let pooled: Vec<usize> =
        (0..nodes.len()).filter(|index| groups[*index] == *index && !apart.contains(index)).collect();
    for (number, &group) in pooled.iter().enumerate().filter(|_| pooled.len() >= MANY_READERS) {
        groups[group] = pooled[number % cores.max(1)];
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
    lockstep::assign(&mut nodes, producers);
    let flow = Arc::new(FlowControl::new(&nodes, producers, stage_of));
    let new_stage = |_| Stage {
        nodes: Vec::new(),
        inlets: Vec::new(),
        waker: Waker::default(),
        pulse: Arc::default(),
        context: StageContext {
            shared: shared.clone(),
            flow_control: flow.clone(),
            is_replay: false,
            is_lent: false,
            lacked_room: Default::default(),
            postponing: Default::default(),
        },
    };
    let mut stages: Vec<Stage> = (0..stage_of.iter().max().map_or(0, |last| last + 1)).map(new_stage).collect();
    let (mut sizes, mut places) = (vec![0; stages.len()], Vec::new());
    let (mut crossings, mut readers) = (BTreeMap::<Crossing, Vec<(usize, usize)>>::new(), vec![0; nodes.len()]);
    for index in 0..nodes.len() {
        let stage = stage_of[index];
        places.push(sizes[stage]);
        sizes[stage] += 1;
        nodes[index].index = index;
        for outlet in &mut nodes[index].core.outlets.all {
            (outlet.local, outlet.queues) = Default::default();
        }
        let takes_columns = nodes[index].columns().is_some();
        for (input, &producer) in producers[index].iter().enumerate() {
            let info = nodes[index].info();
            let Input { output, queue, .. } = info.inputs[input];
            readers[producer] += 1;
            if stage_of[producer] == stage {
                let link = Link { node: places[index] - places[producer] - 1, input, takes_columns };
                nodes[producer].core.outlets.all[output].local.add(link);
            } else {
                let only_for = (queue.is_some() || info.own_thread).then_some((index, input));
                crossings.entry(Crossing { producer, output, stage, only_for }).or_default().push((index, input));
            }
        }
    }

    let tuning = shared.options.tuning;
    let scale = |node: &Node| if parses_file(node) && readers[node.index] >= MANY_READERS { LARGER } else { 1 };
    for (Crossing { producer, output, stage, .. }, inputs) in crossings {
        let consumers: Vec<&Node> = inputs.iter().map(|&(index, _)| &nodes[index]).collect();
        let (first, info) = (consumers[0], consumers[0].info());
        let slots = match info.inputs[inputs[0].1].queue {
            None if first.pace.is_some() && info.context.timeline.must_flow => Slots::roomy(),
            // A batch is followed by its clock.
            None => Slots::counted((tuning.queue_capacity / scale(&nodes[producer])).max(tuning.queue_capacity.min(4))),
            Some(capacity) => Slots::counted(capacity),
        };
        let queue = Arc::new(Queue::new(
            slots,
            stages[stage_of[producer]].waker.clone(),
            stages[stage].waker.clone(),
            &consumers,
        ));
        let mut fan_out = FanOut::default();
        for &(index, input) in &inputs {
            fan_out.add(Link { node: places[index], input, takes_columns: nodes[index].columns().is_some() });
        }
        let outlet = &mut nodes[producer].core.outlets.all[output];
        stages[stage].inlets.push(Inlet { queue: queue.clone(), schema: outlet.schema.clone(), readers: fan_out });
        outlet.queues.push(queue);
    }
    for mut node in nodes {
        let batch_bytes = tuning.batch_bytes * scale(&node);
        // A fork with several outputs would otherwise sort its tuples into a batch for each.
        let goes_singly = node.takes_turns || node.core.outlets.fork.is_some();
        match &mut node.core.work {
            Work::Operator(_, out) => out.batch_bytes = if goes_singly { 0 } else { batch_bytes },
            Work::Source(driver) => driver.intake.batch_bytes = batch_bytes,
            Work::Sink(..) => {}
        }
        stages[stage_of[node.index]].nodes.push(node);
    }
    stages.iter_mut().for_each(|stage| stage.pulse = Pulse::of(&stage.nodes));
    stages
}

/// The links that share a queue: those from one output to one stage.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Crossing {
    producer: usize,
    output: usize,
    stage: usize,
    /// The node and input that has asked for a queue or a thread of its own.
    only_for: Option<(usize, usize)>,
}
