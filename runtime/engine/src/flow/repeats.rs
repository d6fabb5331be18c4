//! Gives a source's current values, such as a broker's retained messages, to the operators that an edit has added or reset.
//!
//! The edits that do so are numbered, and each input knows the edit in which it joined. The source gives each value again, and
//! marks it with the first edit that came after its last delivery. An input that joined before that has had the value, and
//! drops it. All that an operator emits for such a tuple has its mark.

use crate::flow::layout::producers;
use crate::flow::node::{Node, Work};
use crate::manager::Manager;
use crate::manager::shared::guarded;
use crate::tuple::{Freshness, Late};
use crate::{Partitioning, Properties};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;

/// Which repeated values a node takes.
pub(crate) struct RepeatFilter {
    /// For each input, the edit in which it joined. None during that edit.
    pub joined: Vec<Option<u32>>,
    /// The sources above it that have current values. None until the end of its first change in this run.
    pub sources: Option<BTreeSet<String>>,
    /// For each input, the latest edit in which it joined, or an input that it relays to.
    pub latest: Vec<u32>,
    /// Its tuples change nothing in it, unless they come on a side. So it can relay to others the values that it has had.
    can_relay: bool,
    /// It starts actions, and waits for their outcomes. So they must be sent, even by a sink that has had their cause.
    starts_actions: bool,
}

impl RepeatFilter {
    pub fn new(inputs: usize, properties: &Properties) -> Self {
        let keeps_nothing = matches!(properties.partitioning, Partitioning::Stateless | Partitioning::Lookup);
        Self {
            joined: vec![None; inputs],
            sources: None,
            latest: Vec::new(),
            can_relay: keeps_nothing && !properties.has_side_effects,
            starts_actions: !properties.actions.is_empty(),
        }
    }

    /// The mark under which the node takes a repeated value. None if it has no use for it.
    pub fn admit(&self, input: usize, mark: &Late) -> Option<Late> {
        let Freshness::Repeat { age, since } = mark.freshness else { return Some(mark.clone()) };
        let freshness = if self.starts_actions { Freshness::Age(age) } else { mark.freshness };
        self.latest.get(input).filter(|latest| **latest >= since).map(|_| Late { freshness, ..mark.clone() })
    }

    /// What a checkpoint holds. It is empty if no input has joined after the first start.
    pub fn save(&self) -> Vec<u32> {
        let joined: Vec<u32> = self.joined.iter().map(|edit| edit.unwrap_or(0)).collect();
        if joined.iter().any(|edit| *edit > 0) { joined } else { Vec::new() }
    }

    pub fn restore(&mut self, saved: &[u32]) {
        for (input, joined) in self.joined.iter_mut().enumerate() {
            *joined = Some(saved.get(input).copied().unwrap_or(0));
        }
    }
}

impl Manager {
    /// Ends a change: numbers the inputs that it has added, reset or moved to other sources, and asks the sources above them
    /// for their values.
    pub(crate) fn repeat_current_values(&mut self) {
        let producers = producers(&self.nodes);
        let all_nodes = self.nodes.iter().chain(self.dormant.values());
        let last_edit = all_nodes.flat_map(|node| node.core.repeats.joined.iter().flatten().copied()).max();
        let edit = last_edit.unwrap_or(0) + 1;

        let mut sources: Vec<BTreeSet<String>> = Vec::new();
        for (node, producers) in self.nodes.iter_mut().zip(&producers) {
            let has_own = node.source().is_some_and(|driver| driver.source.has_current_values());
            let mut all = BTreeSet::new();
            all.extend(has_own.then(|| node.info().name.clone()));
            let filter = &mut node.core.repeats;
            for (joined, &producer) in filter.joined.iter_mut().zip(producers) {
                let above = &sources[producer];
                let is_moved = filter.sources.as_ref().is_some_and(|before| before.is_disjoint(above));
                if joined.is_none() || is_moved {
                    *joined = Some(if above.is_empty() { 0 } else { edit });
                }
                all.extend(above.iter().cloned());
            }
            filter.sources = Some(all.clone());
            sources.push(all);
        }

        let mut latest_below = vec![0; self.nodes.len()];
        for (at, node) in self.nodes.iter_mut().enumerate().rev() {
            note_consumers(node, latest_below[at]);
            for (&producer, &latest) in producers[at].iter().zip(&node.core.repeats.latest) {
                latest_below[producer] = latest_below[producer].max(latest);
            }
            if let Work::Source(driver) = &mut node.core.work
                && latest_below[at] == edit
                && let Err(error) = guarded(|| driver.repeat_current_values(edit))
            {
                node.core.info.failed.store(true, SeqCst);
                self.shared.fail(&node.core.info.name, error);
            }
        }
    }
}

fn note_consumers(node: &mut Node, latest_below: u32) {
    // Standard output is a part of the operators that print, which have already chosen.
    let is_stdout = node.is_sink() && super::hidden::is_hidden(&node.info().name);
    let filter = &mut node.core.repeats;
    let latest = |(input, joined): (usize, &Option<u32>)| {
        let joined = joined.unwrap_or(0);
        let relays = filter.can_relay && !node.core.info.sides.contains(&input);
        match () {
            () if is_stdout => u32::MAX,
            () if relays => joined.max(latest_below),
            () => joined,
        }
    };
    filter.latest = filter.joined.iter().enumerate().map(latest).collect();
}
