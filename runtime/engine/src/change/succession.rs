//! What a node takes from the one that had its name before an edit.

use super::Built;
use super::files::identity;
use crate::check::Planned;
use crate::contract::plan::Body;
use crate::durability::saving::{Head, SavedWork};
use crate::flow::hidden;
use crate::flow::merge::{Lane, Merge};
use crate::flow::node::{Node, NodeInfo, Work};
use crate::manager::Manager;
use crate::manager::shared::guarded;
use crate::state::{Checkpoint, Saved};
use crate::{CheckOptions, Edit, Network, Result, check};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transition {
    /// The running node goes on.
    Keep,
    /// The new node takes the running one's state, since it adapts, or only fields that it does not read have changed.
    Inherit,
    Fresh,
}

pub(super) fn transition(new: &NodeInfo, old: Option<&NodeInfo>) -> Transition {
    let Some(old) = old.filter(|old| !old.failed.load(SeqCst) && old.adapts == new.adapts) else {
        return Transition::Fresh;
    };
    let has_same_fields = (&old.input_schemas, &old.outputs) == (&new.input_schemas, &new.outputs);
    match old.fingerprint == new.fingerprint {
        true if has_same_fields || hidden::is_hidden(&new.name) => Transition::Keep,
        false if new.adapts.is_none() => Transition::Fresh,
        _ => Transition::Inherit,
    }
}

/// Lets a source go on where it was after an edit of its options, since reading its input again would double the output. A sort
/// has no such place, and a clock of arrivals would leave every stamp behind.
pub(super) fn let_sources_go_on(planned: &mut [Planned]) {
    for Planned { plan, .. } in planned {
        if let (Body::Source(source, admission), Some(basis)) = (&plan.body, &mut plan.properties.adapts)
            && let Some(input) = source.input_name()
        {
            *basis = format!("{} {} {input}", admission.sort, admission.stamped);
        }
    }
}

/// Files that an edit reads anew give their records a second time. So the operators that nothing else feeds start afresh too.
pub(super) fn reset_below_reread_files(built: &mut [Built], old: &HashMap<String, NodeInfo>) {
    let mut restarted = HashSet::new();
    // A lookup table is read again for whoever needs it.
    let mut tables = HashSet::new();
    for Built { node, transition, .. } in built {
        let info = node.info();
        let mut streams = info.inputs.iter().filter(|input| !tables.contains(&input.from)).peekable();
        if node.source().map_or(streams.peek().is_none(), |driver| driver.intake.lookup_table) {
            tables.insert(info.name.clone());
            continue;
        }
        let restarts = match &node.core.work {
            Work::Source(driver) if driver.intake.admission.file && *transition == Transition::Fresh => {
                let read_before = old.get(&info.name).into_iter().flat_map(|old| &old.reads);
                let read_before: HashSet<_> = read_before.filter_map(|path| identity(path)).collect();
                let was_read = |path: &std::path::PathBuf| identity(path).is_some_and(|it| read_before.contains(&it));
                !read_before.is_empty() && driver.source.files().iter().any(was_read)
            }
            Work::Operator(..) => streams.all(|input| restarted.contains(&input.from)),
            Work::Source(_) | Work::Sink(..) => false,
        };
        if restarts {
            restarted.insert(info.name.clone());
            *transition = Transition::Fresh;
        }
    }
}

impl Manager {
    /// Gives `node` what is due to it from the one that had its name: always the tuples that wait in its merge, and its state
    /// as `transition` says.
    pub(super) fn succeed(&mut self, before: &mut Node, node: &mut Node, transition: Transition) -> Result<()> {
        let (memory, carried) = (self.shared.options.tuning.merge_bytes, carried_lanes(before.info(), node.info()));
        let first = before.merge.as_ref().map(|merge| merge.first).filter(|_| transition != Transition::Fresh);
        let mut old_lanes: Vec<Option<Lane>> =
            before.merge.take().into_iter().flat_map(|merge| merge.lanes).map(Some).collect();
        let mut lanes = Vec::new();
        for (carried, to) in carried.iter().zip(&node.info().input_schemas) {
            let mut lane = carried
                .and_then(|lane| old_lanes.get_mut(lane)?.take())
                .map_or_else(|| Lane::new(memory), Lane::relinked);
            if let Some(from) = carried.map(|lane| &before.info().input_schemas[lane]).filter(|from| *from != to) {
                lane.rewrite(0, memory, |tuple, buffer| tuple.convert(from, to, buffer))?;
            }
            lanes.push(lane);
        }
        let joined = carried.iter().map(|input| *before.core.repeats.joined.get((*input)?)?).collect();
        let sources = before.core.repeats.sources.take();
        match transition {
            Transition::Keep => {
                std::mem::swap(&mut before.core, &mut node.core);
                let (kept, new) = (&mut node.core.info, &before.core.info);
                (kept.inputs, kept.input_schemas, kept.max_keys) =
                    (new.inputs.clone(), new.input_schemas.clone(), new.max_keys);
                kept.context.timeline = new.context.timeline;
                kept.live_inputs.clone_from(&new.live_inputs);
                kept.command_age = new.command_age;
            }
            Transition::Inherit => {
                let (mut head, saved) = before.save(true)?;
                if let (SavedWork::Source(source), Work::Source(driver)) = (&mut head.work, &mut node.core.work) {
                    source.position = guarded(|| driver.source.convert_position(&source.position))?;
                }
                node.restore(head, &saved, memory)?;
                let now = self.time_of_edit(node);
                if let (Work::Operator(runner, out), Work::Operator(old, _)) = (&mut node.core.work, &before.core.work)
                {
                    let edit = Edit { inputs: &carried, now, out };
                    guarded(|| {
                        runner.take_over(old, &before.info().input_schemas, &node.core.info.input_schemas, &edit);
                        Ok(())
                    })?;
                    runner.task.report(out);
                }
                self.save_whole = true;
            }
            Transition::Fresh => {}
        }
        if transition != Transition::Fresh {
            node.core.repeats.joined = joined;
            node.core.repeats.sources = sources;
        }
        if let (Some(pace), Some(old)) = (&mut node.pace, before.pace.take()) {
            *pace = old;
        }
        node.merge = (lanes.len() > 1 || node.pace.is_some() || lanes.iter().any(|lane| !lane.is_empty()))
            .then(|| Merge::new(lanes, &node.info().sides, &node.info().live_inputs));
        if let (Some(merge), Some(first)) = (&mut node.merge, first) {
            merge.first = first;
        }
        Ok(())
    }

    /// See [`Edit::now`]. After a restart it is the node's own clock, since the downtime is yet to come.
    pub(super) fn time_of_edit(&self, node: &Node) -> i64 {
        let Work::Operator(runner, out) = &node.core.work else { return crate::time::MIN };
        let is_running = !self.infos.is_empty() && !runner.awaits_downtime();
        let is_live = node.info().live_inputs.contains(&true);
        if is_running && is_live { self.shared.clock.now().max(out.clock.ms()) } else { out.clock.ms() }
    }

    /// The state of the operators that adapt, as `today`'s would save it after taking over. It is for a saved network that
    /// cannot start. One whose state cannot be converted is left out, and so starts afresh.
    pub(crate) fn convert_saved(
        &mut self,
        saved: &Checkpoint,
        today: &Network,
        options: &CheckOptions,
    ) -> Vec<(String, Saved)> {
        let [mut old, new] = [&saved.network, today].map(|network| {
            let mut planned = check(network, &self.catalogue, options).planned;
            crate::clock::timeline::assign(&mut planned);
            let_sources_go_on(&mut planned);
            planned
                .into_iter()
                .filter(|planned| planned.plan.properties.adapts.is_some())
                .map(|planned| (planned.name.clone(), Node::new(planned, &self.shared, &self.services)))
                .collect::<HashMap<_, _>>()
        });
        let convert = |(name, node): (String, Node)| {
            let before = old.remove(&name)?;
            if transition(node.info(), Some(before.info())) != Transition::Inherit {
                return None;
            }
            let converted = self.convert(saved.operators.get(&name)?, before, node).ok()?;
            Some((name, converted))
        };
        new.into_iter().filter_map(convert).collect()
    }

    fn convert(&mut self, saved: &Saved, mut before: Node, mut node: Node) -> Result<Saved> {
        before.open()?;
        node.open()?;
        before.restore(Head::decode(&saved.head)?, saved, self.shared.options.tuning.merge_bytes)?;
        self.succeed(&mut before, &mut node, Transition::Inherit)?;
        let (head, saved) = node.save(true)?;
        Ok(Saved { head: head.encode()?, ..saved })
    }
}

/// For each new input, the old one whose waiting tuples it takes: that from the same output, or else that in the same position.
pub(super) fn carried_lanes(old: &NodeInfo, new: &NodeInfo) -> Vec<Option<usize>> {
    let mut free = vec![true; old.inputs.len()];
    let mut by_name = |input: &crate::Input| {
        let lane = (0..free.len()).find(|&lane| {
            free[lane] && (&old.inputs[lane].from, old.inputs[lane].output) == (&input.from, input.output)
        })?;
        free[lane] = false;
        Some(lane)
    };
    let named: Vec<Option<usize>> = new.inputs.iter().map(&mut by_name).collect();
    named
        .into_iter()
        .enumerate()
        .map(|(lane, named)| named.or((free.get(lane) == Some(&true)).then_some(lane)))
        .collect()
}
