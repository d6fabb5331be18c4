//! Finds out whether a file is in order of time, so that one which is not can be sorted.
//!
//! Looking ahead reads the file twice. So a run whose outputs can all be taken back assumes order, and starts over if it was wrong.

use crate::check::Planned;
use crate::contract::plan::Body;
use crate::report::Report;
use crate::{Admission, Context, GUEST, Intake, Poll, Reporter, Result, Source, Timing, Tuning};
use std::collections::HashSet;
use std::sync::Arc;

/// What a source does about the order of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OrderCheck {
    /// It reads it as it comes.
    None,
    /// It looks through all of it before it delivers any.
    Ahead,
    /// It delivers at once. The first tuple that is out of order makes the run start over.
    WhileReading,
    /// It is known to be out of order.
    Sort,
}

/// The check of each node, producers first. `unordered` is the source for which the run has started over.
pub(crate) fn choose(nodes: &[Planned], may_start_over: bool, unordered: Option<&str>) -> Vec<OrderCheck> {
    let mut needs_order = HashSet::new();
    for node in nodes.iter().rev() {
        if depends_on_time(node) || needs_order.contains(&node.name) {
            needs_order.extend(node.inputs.iter().map(|input| &input.from).chain(&node.plan.properties.follows));
        }
    }
    let can_start_over = may_start_over && nodes.iter().all(can_be_undone);
    let check = |node: &Planned| match node.plan.body {
        Body::Source(_, admission) if admission.sort_if_needed && needs_order.contains(&node.name) => {
            if unordered == Some(node.name.as_str()) {
                OrderCheck::Sort
            } else if can_start_over {
                OrderCheck::WhileReading
            } else {
                OrderCheck::Ahead
            }
        }
        _ => OrderCheck::None,
    };
    nodes.iter().map(check).collect()
}

/// Those that write to a shared resource take turns by time with its readers. A client's query must not change the network's results.
fn depends_on_time(node: &Planned) -> bool {
    let is_timed = node.plan.properties.timing != Timing::Ignores || node.takes_turns || writes_resource(node);
    is_timed && !node.name.starts_with(GUEST)
}

fn writes_resource(node: &Planned) -> bool {
    node.plan.properties.resource.as_ref().is_some_and(|resource| resource.writes)
}

fn can_be_undone(node: &Planned) -> bool {
    match &node.plan.body {
        Body::Source(_, admission) => admission.file && node.plan.properties.follows.is_none(),
        Body::Operator(_) => !node.plan.properties.has_side_effects && !writes_resource(node),
        Body::Sink(sink) => sink.can_start_over(),
    }
}

/// A second reader of a source's input, which delivers and reports nothing.
pub(crate) struct Lookahead {
    source: Box<dyn Source>,
    intake: Intake,
}

impl Lookahead {
    /// Starts where `source` stands. None if that cannot be read twice.
    pub fn of(source: &mut dyn Source, admission: Admission, context: &Context) -> Result<Option<Self>> {
        let Some(mut duplicate) = source.duplicate() else { return Ok(None) };
        let reporter = Reporter::new(context.reporter.name(), Arc::new(Report::new(Arc::new(|_| {}), false)));
        duplicate.open(&Context { reporter: reporter.clone(), ..context.clone() })?;
        duplicate.seek(&source.position()?)?;
        let mut intake = Intake::new(admission, false, &Tuning::default(), reporter);
        intake.expects_order = true;
        Ok(Some(Self { source: duplicate, intake }))
    }

    /// Reads one batch. Gives whether the input is in order, once that is known.
    pub fn poll(&mut self, now: i64) -> Option<bool> {
        self.intake.batch.clear();
        self.intake.begin_poll(now);
        // Damage is reported when the source itself gets there.
        let has_more = matches!(self.source.poll(&mut self.intake), Ok(Poll::More));
        (self.intake.is_unordered || !has_more).then_some(!self.intake.is_unordered)
    }
}
