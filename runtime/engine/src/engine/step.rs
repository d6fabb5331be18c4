//! Follows a step of the wall clock, on a network at rest.

use super::journal::{Entry, JournalSlot};
use super::layout;
use super::manager::Manager;
use super::node::Work;
use super::pace::sources_above;
use super::stage::Stage;
use crate::time;
use crate::tuple::restamp;
use std::collections::BTreeSet;

impl Manager {
    /// Moves the arrival clock, and with it every node that only live sources feed.
    pub(super) fn step(&mut self, delta: i64) {
        self.shared.clock.step(delta);
        if let Some(journal) = self.services.get::<JournalSlot>().get() {
            journal.lock().write(self.shared.clock.now(), Entry::Step(delta));
        }
        self.shift(delta);
    }

    pub(super) fn shift(&mut self, delta: i64) {
        let producers = layout::producers(&self.nodes);
        let Some(mut stage) = layout::single_stage(std::mem::take(&mut self.nodes), &self.shared) else { return };
        let steps = stepping(&mut stage, &producers, delta);
        if steps.contains(&true) {
            let direction = if delta > 0 { "forward" } else { "back" };
            self.shared.report.log(&format!(
                "warning: the wall clock stepped {direction} by {}",
                time::duration_text(delta.abs() / 1000 * 1000)
            ));
        }
        // Consumers go first, so that what a producer emits on the step finds them on the new time.
        for at in (0..stage.nodes.len()).rev() {
            let mut merge = stage.nodes[at].merge.take();
            stage.with(at, |core, down| {
                if let Work::Source(source) = &mut core.work {
                    source.intake.step(delta, source.intake.admission.live || steps[at]);
                }
                let lanes = merge.iter_mut().flat_map(|merge| merge.lanes.iter_mut().zip(&producers[at]));
                for (lane, _) in lanes.filter(|(_, producer)| steps[**producer]) {
                    lane.rewrite(delta, down.site.shared.options.tuning.merge_bytes, |tuple, buffer| {
                        let start = buffer.len();
                        buffer.extend_from_slice(tuple.bytes());
                        restamp(
                            &mut buffer[start..],
                            if tuple.ts() == time::MIN { time::MIN } else { tuple.ts() + delta },
                        );
                    })?;
                }
                if steps[at] {
                    merge.iter_mut().for_each(|merge| merge.step(delta));
                    core.outlets.progress.clock = core.outlets.progress.clock.shifted(delta);
                    if let Work::Operator(task, out) = &mut core.work {
                        out.clock = out.clock.shifted(delta);
                        task.step(delta, out)?;
                    }
                }
                core.settle(down)
            });
            stage.nodes[at].merge = merge;
        }
        self.nodes = stage.nodes;
    }
}

/// Which nodes have only sources above them that move with the wall clock: live ones, and those that follow the archive of
/// such a stream, once they have caught up with it.
fn stepping(stage: &mut Stage, producers: &[Vec<usize>], delta: i64) -> Vec<bool> {
    let mut moving = BTreeSet::new();
    let moves = |above: &BTreeSet<usize>, moving: &BTreeSet<usize>| !above.is_empty() && above.is_subset(moving);
    let above = sources_above(&stage.nodes, producers);
    for at in 0..stage.nodes.len() {
        let node = &stage.nodes[at];
        let Some(source) = node.source().filter(|_| !node.is_closed()) else { continue };
        let followed = node.card().follows.as_ref();
        let archive = followed.and_then(|name| stage.nodes.iter().position(|other| other.card().name == *name));
        let follows = archive.filter(|&archive| moves(&above[archive], &moving) && source.source.can_step(delta));
        if source.intake.admission.live || follows.is_some_and(|archive| catch_up(stage, at, archive)) {
            moving.insert(at);
        }
    }
    above.iter().map(|above| moves(above, &moving)).collect()
}

/// Gives whether the source then has its archive's clock. An earlier run may have stored tuples that are ahead of that.
fn catch_up(stage: &mut Stage, at: usize, archive: usize) -> bool {
    stage.repeat_progress();
    let mut more = true;
    while std::mem::take(&mut more) && !stage.nodes[at].is_closed() {
        stage.with(at, |core, down| {
            if let Work::Source(source) = &mut core.work {
                more = source.turn(&core.card.context, &mut core.outlets, down)?;
            }
            Ok(())
        });
    }
    let clock = |at: usize| stage.nodes[at].core.outlets.progress.clock.ms();
    !stage.nodes[at].is_closed() && clock(at) == clock(archive)
}
