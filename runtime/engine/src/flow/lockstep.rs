//! Keeps the messages of several sinks with one backlog in the order of their causes.
//!
//! A batch goes down one branch whole before it goes down the next, so a device would get `ON`, `OFF`, `ON` as `ON`, `ON`, `OFF`.
//! Where a live stream forks towards such sinks, it therefore sends one tuple at a time, and stops its clock at each timer on the way.

use crate::Clock;
use crate::flow::node::{Node, Work};
use crate::flow::outlet::{Downstream, Outlet};
use crate::flow::queue::{Message, Signal};
use crate::tuple::Batch;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A node of which two links lead to the same backlog.
pub(crate) struct Fork {
    /// The indexes of the operators between it and the sinks that share a backlog.
    below: Vec<usize>,
}

/// Marks the forks. Producers come first, and the sinks are open.
pub(crate) fn assign(nodes: &mut [Node], producers: &[Vec<usize>]) {
    let backlog = |node: &mut Node| match &mut node.core.work {
        Work::Sink(driver, ..) if node.core.info.context.timeline.is_fleeting => driver.sink()?.backlog_id(),
        _ => None,
    };
    let backlogs: Vec<Option<u64>> = nodes.iter_mut().map(backlog).collect();
    let is_shared = |id: &u64| backlogs.iter().flatten().filter(|other| *other == id).nth(1).is_some();
    let mut reached = vec![BTreeSet::new(); nodes.len()];
    let mut is_fork = vec![false; nodes.len()];
    let mut below = vec![BTreeSet::new(); nodes.len()];
    for (at, node) in nodes.iter_mut().enumerate().rev() {
        let (mut own, mut operators) = (std::mem::take(&mut reached[at]), std::mem::take(&mut below[at]));
        node.core.outlets.fork = is_fork[at].then(|| Fork { below: operators.iter().copied().collect() });
        own.extend(backlogs[at].filter(is_shared));
        operators.extend((!node.is_sink()).then_some(at));
        for &producer in producers[at].iter().filter(|_| !own.is_empty()) {
            operators.iter().for_each(|index| _ = below[producer].insert(*index));
            own.iter().for_each(|id| is_fork[producer] |= !reached[producer].insert(*id));
        }
    }
}

impl Fork {
    /// Gives a batch to the readers in its stage, which have had this clock.
    pub(super) fn send(&self, batch: &Batch, outlet: &Outlet, mut clock: Clock, down: &mut Downstream<'_>) {
        let mut single = Arc::new(Batch::default());
        for (tuple, late) in batch.marked() {
            let place = Clock::before(late.map_or(tuple.ts(), |late| late.clock));
            clock = self.lead_clock(std::slice::from_ref(outlet), clock, place, down);
            // A merge may have kept the last one.
            let next = Arc::make_mut(&mut single);
            next.clear();
            late.into_iter().for_each(|late| next.mark_next(late.clone()));
            next.push(tuple);
            outlet.local.deliver(&Message::Data(single.clone()), &outlet.schema, down.nodes, down.stage);
        }
    }

    /// Fires the timers below these outputs in order, up to `to`. Gives the last clock that it sent.
    pub(super) fn lead_clock(
        &self,
        outlets: &[Outlet],
        mut clock: Clock,
        to: Clock,
        down: &mut Downstream<'_>,
    ) -> Clock {
        // The first clock is the start of the stream.
        while clock > Clock::START
            && clock < to
            && let Some(due) = self.next_timer(clock, down.nodes).filter(|due| *due <= to)
        {
            clock = due;
            for outlet in outlets {
                outlet.local.deliver(&Message::Signal(Signal::Clock(due)), &outlet.schema, down.nodes, down.stage);
            }
        }
        clock
    }

    /// The first timer after `clock`, of its operators that are among these nodes.
    fn next_timer(&self, clock: Clock, nodes: &mut [Node]) -> Option<Clock> {
        let timer = |index: &usize| {
            let at = nodes.binary_search_by_key(index, |node| node.index).ok()?;
            let Work::Operator(runner, out) = &mut nodes[at].core.work else { return None };
            runner.next_timer(out).filter(|due| *due > clock)
        };
        self.below.iter().filter_map(timer).min()
    }
}
