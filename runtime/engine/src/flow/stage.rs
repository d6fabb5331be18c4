//! A thread's work: some nodes, and the queues that lead to them.

use crate::flow::fan_out::{FanOut, Postponing};
use crate::flow::flow_control::FlowControl;
use crate::flow::lending::Lendable;
use crate::flow::node::{Core, Node, Work};
use crate::flow::outlet::Downstream;
use crate::flow::queue::{Message, Queue};
use crate::flow::slow::Progress;
use crate::manager::pulse::Pulse;
use crate::manager::shared::Shared;
use crate::{Result, Schema, Waker};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// The most messages that are taken from a queue between two slices of a slow node's work.
const MESSAGES_BETWEEN_SLICES: usize = 1 << 16;

/// What a stage's nodes can reach.
pub(crate) struct StageContext {
    pub shared: Arc<Shared>,
    pub flow_control: Arc<FlowControl>,
    /// The journal is being replayed, so no loop works off what waits for a slow node.
    pub is_replay: bool,
    /// It is [lent](super::lending) to a source's thread, so nothing may wait, and no source may stop.
    pub is_lent: bool,
    /// While it was lent, a sink had no room.
    pub lacked_room: Cell<bool>,
    pub postponing: Postponing,
}

/// Positions among a stage's nodes.
pub(crate) struct Roster {
    /// Those that go on.
    pub sources: Vec<usize>,
    sinks: Vec<usize>,
    connectors: Vec<usize>,
    timed: Vec<usize>,
    slow: Vec<usize>,
}

pub(crate) enum Round {
    Busy,
    /// There is nothing to do until it is woken, or for this long.
    Idle(Option<Duration>),
    Done,
}

/// A queue, and the nodes that it leads to.
pub(crate) struct Inlet {
    pub queue: Arc<Queue>,
    pub schema: Schema,
    pub readers: FanOut,
}

pub(crate) struct Stage {
    /// Producers come before their consumers.
    pub nodes: Vec<Node>,
    /// The queues that have not yet brought a barrier.
    pub inlets: Vec<Inlet>,
    pub waker: Waker,
    pub pulse: Arc<Pulse>,
    pub context: StageContext,
}

impl Stage {
    /// Has one node do something, with the nodes after it to take the results.
    pub fn with(&mut self, at: usize, work: impl FnOnce(&mut Core, &mut Downstream<'_>) -> Result<()>) {
        if let Some((node, nodes)) = self.nodes[at..].split_first_mut() {
            node.core.attempt(&mut Downstream { nodes, stage: &self.context }, work);
        }
    }

    /// Tells each node how far its inputs have come.
    pub fn repeat_progress(&mut self) {
        for at in (0..self.nodes.len()).rev() {
            let (node, nodes) = self.nodes[at..].split_at_mut(1);
            node[0].core.outlets.repeat_progress(&mut Downstream { nodes, stage: &self.context });
        }
    }

    fn positions(&self, wanted: impl Fn(&Node) -> bool) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&at| wanted(&self.nodes[at])).collect()
    }

    /// Lists the nodes that a round attends to. The calling thread is from now on the one that they wake.
    pub fn begin(&mut self, loan: &Weak<Lendable>) -> Roster {
        self.waker.attach(Weak::new());
        self.nodes.iter().for_each(|node| node.info().context.waker.attach(loan.clone()));
        self.repeat_progress();
        let roster = Roster {
            sources: self.positions(|node| node.source().is_some() && !node.is_closed()),
            sinks: self.positions(Node::is_sink),
            connectors: self.positions(|node| node.is_sink() || node.source().is_some()),
            timed: self.positions(|node| node.waits_on_time() && self.context.flow_control.is_ticked(node.index)),
            slow: self.positions(|node| node.pace.is_some()),
        };
        self.note_awaited(&roster.timed);
        roster
    }

    /// Gives each queue, source and slow node one turn.
    pub fn round(&mut self, roster: &mut Roster) -> Round {
        let Roster { sources, sinks, connectors, timed, slow } = roster;
        let mut busy = self.take_from_queues();
        if self.context.shared.pausing.load(SeqCst) {
            sources.clear();
        }
        sources.retain(|&at| self.poll(at, &mut busy));
        let is_behind = !slow.is_empty() && self.work_off(slow);
        busy |= is_behind;
        connectors.iter().for_each(|&at| self.attend(at));
        self.note_awaited(timed);
        let has_input = !sources.is_empty() || !self.inlets.is_empty();
        let done = !has_input && (!is_behind || self.context.shared.pausing.load(SeqCst));
        if busy && !done {
            return Round::Busy;
        }
        for &at in sinks.iter() {
            if matches!(&self.nodes[at].core.work, Work::Sink(sink, ..) if sink.is_unflushed()) {
                self.with(at, |core, _| if let Work::Sink(sink, ..) = &mut core.work { sink.flush() } else { Ok(()) });
            }
        }
        if done { Round::Done } else { Round::Idle(self.patience(sources)) }
    }

    /// Sends a barrier on, once its sources have ended or been paused and every queue has brought one.
    pub fn end(self) -> Vec<Node> {
        self.nodes.iter().flat_map(|node| node.core.outlets.queues()).for_each(|queue| queue.push(Message::Barrier));
        self.nodes
    }

    /// Empties the queues, and lets each of these nodes work for a moment. Gives whether there is more to do. One that has
    /// yielded leaves the list.
    fn work_off(&mut self, slow: &mut Vec<usize>) -> bool {
        let mut has_more = (0..MESSAGES_BETWEEN_SLICES).all(|_| self.take_from_queues());
        slow.retain(|&at| {
            // An operator that waits, as on a channel, can use up the thread's wake-up. So the queues get one more look.
            has_more |= self.nodes[at].is_behind();
            Node::work_slice(&mut self.nodes[at..], &self.context) != Progress::Yielded
        });
        has_more
    }

    fn note_awaited(&mut self, timed: &[usize]) {
        for &at in timed {
            let node = &mut self.nodes[at];
            self.context.flow_control.note_awaited(node.index, node.awaited());
        }
    }

    /// Takes one message from each queue. Gives whether there was any.
    fn take_from_queues(&mut self) -> bool {
        let mut any = false;
        self.inlets.retain(|inlet| {
            let Some(message) = inlet.queue.pop() else { return true };
            any = true;
            inlet.readers.deliver(&message, &inlet.schema, &mut self.nodes, &self.context);
            !matches!(message, Message::Barrier)
        });
        any
    }

    /// Polls a source. Gives whether it goes on.
    fn poll(&mut self, at: usize, busy: &mut bool) -> bool {
        let (node, flow) = (&self.nodes[at], &self.context.flow_control);
        let live = node.source().is_some_and(|source| source.intake.admission.live);
        if flow.holds_back(node.index, live) && !self.context.shared.stopping.load(SeqCst) {
            return true;
        }
        let index = node.index;
        self.with(at, |core, down| {
            if let Work::Source(source) = &mut core.work {
                if source.journalled.is_some() {
                    source.awaited = down.stage.flow_control.awaited(index, source.intake.order.clock);
                }
                *busy |= source.turn(&core.info.context, &mut core.outlets, down)?;
                if let Some(lead) =
                    source.intake.gives_way.then(|| down.stage.flow_control.lead_of_merged(index)).flatten()
                {
                    source.intake.tick(lead - source.intake.admission.lateness);
                    source.send(&core.info.context, &mut core.outlets, down);
                }
                down.stage.flow_control.note_lead(index, source.intake.lead());
            }
            Ok(())
        });
        let node = &self.nodes[at];
        let source = node
            .source()
            .filter(|source| !source.is_suspended() && !node.is_closed() && !node.info().failed.load(Relaxed));
        self.context.flow_control.note_clock(node.index, source.map(|source| source.intake.order.clock));
        source.is_some()
    }

    /// Tells a source or a sink of a committed checkpoint, and sees whether a sink that was overfull has room.
    fn attend(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        if let Work::Sink(sink, ..) = &mut node.core.work
            && sink.overfull
            && (node.core.info.failed.load(SeqCst) || sink.has_room())
        {
            sink.overfull = false;
            self.context.flow_control.note_room(node.index);
        }
        if node.info().committed.load(Relaxed) {
            self.with(at, |core, _| core.acknowledge());
        }
    }

    /// How long it may sleep. None if no source waits for a time.
    fn patience(&self, sources: &[usize]) -> Option<Duration> {
        let patience = |&at: &usize| {
            let node = &self.nodes[at];
            let flow = &self.context.flow_control;
            let source = node.source().filter(|source| source.intake.ticks())?;
            if flow.holds_back(node.index, source.intake.admission.live) {
                return None;
            }
            source.patience(flow.awaited(node.index, source.intake.order.clock), &self.context.shared.clock)
        };
        sources.iter().filter_map(patience).min().map(|ms| Duration::from_millis(ms.max(0) as u64))
    }
}

impl Core {
    /// Passes on the news of a committed checkpoint, if there is any.
    pub fn acknowledge(&mut self) -> Result<()> {
        match &mut self.work {
            _ if !self.info.committed.swap(false, SeqCst) => Ok(()),
            Work::Source(driver) => driver.acknowledge(),
            Work::Sink(driver, ..) => driver.commit(),
            Work::Operator(..) => Ok(()),
        }
    }
}
