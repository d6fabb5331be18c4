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

/// A node's part in this.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    None,
    /// It leads to a sink that shares its backlog.
    OnTheWay,
    /// Two of its links lead to the same backlog.
    Fork,
}

/// Gives each node its role. Producers come first, and the sinks are open.
pub(crate) fn assign(nodes: &mut [Node], producers: &[Vec<usize>]) {
    let backlog = |node: &mut Node| match &mut node.core.work {
        Work::Sink(driver, ..) if node.core.info.context.timeline.is_fleeting => driver.sink()?.backlog_id(),
        _ => None,
    };
    let backlogs: Vec<Option<u64>> = nodes.iter_mut().map(backlog).collect();
    let is_shared = |id: &u64| backlogs.iter().flatten().filter(|other| *other == id).nth(1).is_some();
    let mut reached = vec![BTreeSet::new(); nodes.len()];
    let mut is_fork = vec![false; nodes.len()];
    for (at, node) in nodes.iter_mut().enumerate().rev() {
        let mut own = std::mem::take(&mut reached[at]);
        own.extend(backlogs[at].filter(is_shared));
        for &producer in &producers[at] {
            own.iter().for_each(|id| is_fork[producer] |= !reached[producer].insert(*id));
        }
        node.core.outlets.role = match () {
            () if is_fork[at] => Role::Fork,
            () if own.is_empty() => Role::None,
            () => Role::OnTheWay,
        };
    }
}

/// Gives a fork's batch to the readers in its stage, which have had this clock.
pub(super) fn send(batch: &Batch, outlet: &Outlet, mut clock: Clock, down: &mut Downstream<'_>) {
    let mut single = Arc::new(Batch::default());
    for (tuple, late) in batch.marked() {
        let place = Clock::before(late.map_or(tuple.ts(), |late| late.clock));
        clock = lead_clock(std::slice::from_ref(outlet), clock, place, down);
        // A merge may have kept the last one.
        let next = Arc::make_mut(&mut single);
        next.clear();
        late.into_iter().for_each(|late| next.mark_next(late.clone()));
        next.push(tuple);
        outlet.local.deliver(&Message::Data(single.clone()), &outlet.schema, down.nodes, down.stage);
    }
}

/// Fires the timers below these outputs of a fork in order, up to `to`. Gives the last clock that it sent.
pub(super) fn lead_clock(outlets: &[Outlet], mut clock: Clock, to: Clock, down: &mut Downstream<'_>) -> Clock {
    let timer = |node: &mut Node| match &mut node.core.work {
        Work::Operator(runner, out) if node.core.outlets.role != Role::None => runner.next_timer(out),
        _ => None,
    };
    // The first clock is the start of the stream.
    while clock > Clock::START
        && clock < to
        && let Some(due) = down.nodes.iter_mut().filter_map(timer).filter(|due| *due > clock).min()
        && due <= to
    {
        clock = due;
        for outlet in outlets {
            outlet.local.deliver(&Message::Signal(Signal::Clock(due)), &outlet.schema, down.nodes, down.stage);
        }
    }
    clock
}
