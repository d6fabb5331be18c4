//! Reads lookup tables again: when their files have changed, or an operator needs their rows and lacks them.
//!
//! A table's source starts afresh, with the operators that only tables feed. Each side below them forgets the old rows. Its
//! merge then holds all other tuples back until the table has ended, as it does at the first start.

use super::succession::Transition;
use super::{Built, Occasion};
use crate::Edit;
use crate::durability::saving::Head;
use crate::flow::layout::single_stage;
use crate::flow::merge::Lane;
use crate::flow::node::{Node, NodeInfo, Work};
use crate::manager::Manager;
use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

/// What reaches a node from lookup tables.
#[derive(Default)]
struct Ancestry {
    /// The positions of the tables' sources.
    tables: BTreeSet<usize>,
    /// Nothing else reaches it, and it is no sink.
    is_timeless: bool,
    /// The position of the node at each input.
    producers: Vec<usize>,
}

/// Whether it is a lookup table that can be read again, which a pipe cannot.
fn is_table(node: &Node) -> bool {
    let is_pipe = |path: &PathBuf| path.exists() && !path.is_file();
    node.source().is_some_and(|driver| driver.intake.lookup_table && !driver.source.files().iter().any(is_pipe))
}

fn ancestries(built: &[Built]) -> Vec<Ancestry> {
    let positions: HashMap<&str, usize> =
        built.iter().enumerate().map(|(at, built)| (built.node.info().name.as_str(), at)).collect();
    let mut all: Vec<Ancestry> = Vec::new();
    for (at, Built { node, .. }) in built.iter().enumerate() {
        let producers: Vec<usize> = node.info().inputs.iter().map(|input| positions[input.from.as_str()]).collect();
        let above = producers.iter().flat_map(|&producer| &all[producer].tables).copied();
        let tables = above.chain(is_table(node).then_some(at)).collect();
        let is_timeless = match node.core.work {
            Work::Source(_) => is_table(node),
            Work::Operator(..) => producers.iter().all(|&producer| all[producer].is_timeless),
            Work::Sink(..) => false,
        };
        all.push(Ancestry { tables, is_timeless, producers });
    }
    all
}

/// Of the contents of a source's files. One that cannot be read counts as empty here, and fails when the source opens it.
fn checksum(node: &Node) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    let paths = node.source().map(|driver| driver.source.files()).unwrap_or_default();
    for file in paths.iter().filter_map(|path| std::fs::File::open(path).ok()) {
        let mut reader = BufReader::new(file);
        while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
            sum.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
    }
    sum.finalize()
}

impl Manager {
    /// Marks the nodes that are to give their rows again, and the inputs that get them.
    pub(super) fn choose_tables(&self, built: &mut [Built], occasion: Occasion<'_>, old: &HashMap<String, NodeInfo>) {
        let ancestries = ancestries(built);
        let mut stale = BTreeSet::new();
        // The tables that meet in a stream are read together, since their rows cannot be told apart.
        let mut groups: Vec<&BTreeSet<usize>> = Vec::new();
        for (Built { node, transition, .. }, ancestry) in built.iter_mut().zip(&ancestries) {
            if ancestry.tables.is_empty() || node.is_sink() {
                continue;
            }
            let saved = occasion.saved().and_then(|saved| saved.get(&node.info().name));
            let name = &node.info().name;
            let before = old.get(name).filter(|_| *transition != Transition::Fresh && !self.dormant.contains_key(name));
            if is_table(node) {
                let known = match saved {
                    Some(saved) => Head::decode(&saved.head).ok().map(|head| head.outside),
                    None => before.map(|before| before.outside),
                };
                let trusted = known.filter(|_| matches!(occasion, Occasion::Edit));
                node.core.info.outside = trusted.unwrap_or_else(|| checksum(node));
                let may_have_changed =
                    trusted.is_none() && node.source().is_some_and(|driver| driver.source.may_change_unseen());
                if may_have_changed || known != Some(node.info().outside) {
                    stale.extend(&ancestry.tables);
                }
            }
            let info = node.info();
            if ancestry.is_timeless {
                groups.push(&ancestry.tables);
                if saved.is_none() && *transition != Transition::Keep {
                    stale.extend(&ancestry.tables);
                }
            }
            for (position, (input, &producer)) in info.inputs.iter().zip(&ancestry.producers).enumerate() {
                let Ancestry { tables, is_timeless, .. } = &ancestries[producer];
                let is_side = info.sides.contains(&position);
                let was_linked = before.is_some_and(|before| {
                    before.inputs.iter().any(|old| (&old.from, old.output) == (&input.from, input.output))
                });
                groups.extend(is_side.then_some(tables));
                if (is_side || *is_timeless) && saved.is_none() && !was_linked {
                    stale.extend(tables);
                }
            }
        }
        while let Some(group) = groups.iter().find(|group| !group.is_disjoint(&stale) && !group.is_subset(&stale)) {
            stale.extend(*group);
        }

        for (built, ancestry) in built.iter_mut().zip(&ancestries) {
            if ancestry.is_timeless && !ancestry.tables.is_disjoint(&stale) {
                built.transition = Transition::Fresh;
                built.is_reread = true;
                if matches!(occasion, Occasion::Edit) && is_table(&built.node) {
                    built.node.core.info.outside = checksum(&built.node);
                }
                let name = &built.node.info().name;
                built.restored = occasion.saved().and_then(|saved| saved.get(name)).map(|_| false);
            }
            for (position, &producer) in ancestry.producers.iter().enumerate() {
                let Ancestry { tables, is_timeless, .. } = &ancestries[producer];
                if !tables.is_disjoint(&stale) {
                    built.reread_inputs.push(RereadInput { position, is_timeless: *is_timeless });
                }
            }
        }
    }

    /// Drops the rows that a node has from the tables that come again.
    pub(super) fn forget_tables(&self, node: &mut Node, inputs: &[RereadInput]) {
        let now = self.time_of_edit(node);
        for &RereadInput { position, is_timeless } in inputs {
            if let Some(lane) = node.merge.as_mut().and_then(|merge| merge.lanes.get_mut(position))
                && is_timeless
            {
                *lane = Lane::new(self.shared.options.tuning.merge_bytes);
            }
            if let Work::Operator(runner, out) = &mut node.core.work
                && node.core.info.sides.contains(&position)
            {
                runner.forget_table(position, &Edit { inputs: &[], now, out });
            }
        }
    }

    /// Reads the tables to their ends on this thread, so that the journal's tuples need not wait for them.
    pub(super) fn read_tables(&mut self) {
        let is_unread = |node: &Node| is_table(node) && !node.is_closed();
        let unread: Vec<usize> = (0..self.nodes.len()).filter(|&at| is_unread(&self.nodes[at])).collect();
        if unread.is_empty() {
            return;
        }
        let Some(mut stage) = single_stage(std::mem::take(&mut self.nodes), &self.shared) else { return };
        stage.repeat_progress();
        for at in unread {
            stage.with(at, |core, down| {
                if let Work::Source(driver) = &mut core.work {
                    while !core.outlets.progress.closed && driver.turn(&core.info.context, &mut core.outlets, down)? {}
                }
                Ok(())
            });
        }
        self.nodes = stage.nodes;
    }

    pub(crate) fn is_lookup_table(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node.info().name == name && is_table(node))
    }
}

/// An input on which a lookup table comes again.
pub(super) struct RereadInput {
    position: usize,
    /// Nothing else comes on it.
    is_timeless: bool,
}
