//! What the manager does when memory is short: the operator with the most state drops some, or fails.

use super::a_little_below;
use crate::flow::node::{Core, Node, Work};
use crate::manager::Manager;
use crate::manager::shared::{Shared, guarded};
use crate::{Error, Result};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// The name of memory in [`Health`](crate::Health).
const PART: &str = "memory";
/// How long the run counts as degraded after state was dropped.
const DEGRADED_FOR: Duration = Duration::from_secs(5 * 60);

impl Manager {
    pub(crate) fn make_room_if_asked(&mut self) {
        if self.shared.needs_room.load(SeqCst) {
            self.at_rest(|manager| {
                manager.make_room();
                manager.shared.needs_room.store(false, SeqCst);
            });
        }
        if self.shared.memory.last_drop.lock().take_if(|at| at.elapsed() >= DEGRADED_FOR).is_some() {
            self.shared.health.mend(PART);
        }
    }

    /// The heaviest operator gives way first, so that one whose keys never end cannot push out the state of the others.
    fn make_room(&mut self) {
        let shared = self.shared.clone();
        let began = Instant::now();
        let mut weights: Vec<usize> = self.nodes.iter().map(weigh).collect();
        let total = weights.iter().sum();
        let allowance = shared.memory.allowance(total, began.elapsed());
        if total <= allowance {
            return;
        }
        self.by_hand(|stage| {
            while shared.failure.lock().is_none() {
                let surplus = weights.iter().sum::<usize>().saturating_sub(a_little_below(allowance));
                let Some(heaviest) = (0..weights.len()).max_by_key(|&at| weights[at]).filter(|_| surplus > 0) else {
                    break;
                };
                // One that fails holds nothing afterwards.
                let weight = std::mem::take(&mut weights[heaviest]);
                stage.with(heaviest, |core, _| {
                    let dropped = give_way(core, surplus.min(weight.div_ceil(2)), &shared)?;
                    weights[heaviest] = weight.saturating_sub(dropped);
                    Ok(())
                });
            }
        });
    }
}

fn weigh(node: &Node) -> usize {
    match &node.core.work {
        Work::Operator(runner, _) if !node.is_closed() && !node.info().failed.load(SeqCst) => {
            guarded(|| Ok(runner.task.weight())).unwrap_or(0)
        }
        _ => 0,
    }
}

/// Drops state of about this weight, and gives how much. A run over files can be made again, so there it fails instead.
fn give_way(core: &mut Core, wanted: usize, shared: &Shared) -> Result<usize> {
    let Work::Operator(runner, out) = &mut core.work else { return Ok(wanted) };
    let keys = runner.task.keys();
    let limit = shared.memory.limits().describe();
    let dropped = if out.timeline.is_fleeting { runner.task.drop_unused(wanted, out)? } else { 0 };
    if dropped == 0 {
        runner.task.clear();
        let plural = if keys == 1 { "" } else { "s" };
        return Err(Error::new(format!(
            "out of memory: its state of {keys} key{plural} is the largest in the network, and cannot grow within {limit}"
        )));
    }
    let name = &core.info.name;
    let count = (keys - runner.task.keys()) as u64;
    out.reporter.count("evicted", count);
    runner.task.report(out);
    shared.health.note_loss(name, count);
    shared.health.degrade(PART, format_args!("`{name}` drops state to stay within {limit}"));
    *shared.memory.last_drop.lock() = Some(Instant::now());
    Ok(dropped)
}
