//! Follows a step of the wall clock, on a network at rest.

use crate::durability::journal::{Entry, JournalSlot};
use crate::flow::flow_control::sources_above;
use crate::flow::layout;
use crate::flow::node::Work;
use crate::flow::stage::Stage;
use crate::manager::Manager;
use crate::time;
use crate::tuple::restamp;
use std::collections::BTreeSet;

/// What moves with a step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    All,
    /// The nodes that [keep dates](crate::Plan::keeps_dates) stay, and their clock then runs through the gap.
    AllButDates,
}

impl Manager {
    /// Moves the arrival clock, and with it every node that only live sources feed.
    pub(crate) fn step(&mut self, delta: i64) {
        self.shared.clock.step(delta);
        if let Some(journal) = self.services.get::<JournalSlot>().get() {
            journal.lock().write(self.shared.clock.now(), Entry::Step(delta));
        }
        self.shift(delta, Step::All);
    }

    pub(crate) fn shift(&mut self, delta: i64, step: Step) {
        let producers = layout::producers(&self.nodes);
        let Some(mut stage) = layout::single_stage(std::mem::take(&mut self.nodes), &self.shared) else { return };
        let mut steps = stepping(&mut stage, &producers, delta);
        if step == Step::AllButDates {
            steps
                .iter_mut()
                .zip(&stage.nodes)
                .for_each(|(steps, node)| *steps &= !node.info().context.timeline.keeps_dates);
        } else if steps.contains(&true) {
            let direction = if delta > 0 { "forward" } else { "back" };
            self.shared
                .report
                .log(&format!("warning: the wall clock stepped {direction} by {}", time::rough_text(delta)));
        }
        for at in (0..stage.nodes.len()).filter(|&at| steps[at]) {
            stage.with(at, |core, down| {
                if let Work::Operator(runner, out) = &mut core.work {
                    runner.flush(out)?;
                }
                core.settle(down)
            });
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
                    lane.rewrite(delta, down.stage.shared.options.tuning.merge_bytes, |tuple, buffer| {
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
                    if let Work::Operator(runner, out) = &mut core.work {
                        out.clock = out.clock.shifted(delta);
                        runner.step(delta, out)?;
                    }
                }
                core.settle(down)
            });
            stage.nodes[at].merge = merge;
        }
        self.nodes = stage.nodes;
    }
}

/// Which nodes have only sources above them that move with the wall clock: live ones, and those that follow the stored tuples of
/// such a stream, once they have caught up with it.
fn stepping(stage: &mut Stage, producers: &[Vec<usize>], delta: i64) -> Vec<bool> {
    let mut moving = BTreeSet::new();
    let moves = |above: &BTreeSet<usize>, moving: &BTreeSet<usize>| !above.is_empty() && above.is_subset(moving);
    let above = sources_above(&stage.nodes, producers);
    for at in 0..stage.nodes.len() {
        let node = &stage.nodes[at];
        let Some(source) = node.source().filter(|_| !node.is_closed()) else { continue };
        let name = node.info().follows.as_ref();
        let followed = name.and_then(|name| stage.nodes.iter().position(|other| other.info().name == *name));
        let follows = followed.filter(|&followed| moves(&above[followed], &moving) && source.source.can_step(delta));
        if source.intake.admission.live || follows.is_some_and(|followed| catch_up(stage, at, followed)) {
            moving.insert(at);
        }
    }
    above.iter().map(|above| moves(above, &moving)).collect()
}

/// Gives whether the source then has the clock of the operator that it follows. An earlier run may have stored tuples that are ahead of that.
fn catch_up(stage: &mut Stage, at: usize, followed: usize) -> bool {
    stage.repeat_progress();
    let mut more = true;
    while std::mem::take(&mut more) && !stage.nodes[at].is_closed() {
        stage.with(at, |core, down| {
            if let Work::Source(source) = &mut core.work {
                more = source.turn(&core.info.context, &mut core.outlets, down)?;
            }
            Ok(())
        });
    }
    let clock = |at: usize| stage.nodes[at].core.outlets.progress.clock.ms();
    !stage.nodes[at].is_closed() && clock(at) == clock(followed)
}
