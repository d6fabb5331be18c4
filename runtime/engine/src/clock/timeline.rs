//! What kinds of clock a stream comes from, which decides how its operators treat late tuples.

use crate::check::Planned;
use crate::contract::plan::Body;
use crate::{LatePolicy, Properties};
use std::collections::HashMap;

/// How far apart two clocks that are both right may be, in milliseconds. A stamp that is further ahead of its arrival is not
/// believed, and a window waits this long for the readings that are on their way.
pub const CLOCK_SKEW: i64 = 2000;
/// A tuple that is at most this many milliseconds behind the clock is news, and one that is further comes from a buffer. It
/// leaves room for the skew of a device, and then that of a window.
pub const RECENT: i64 = 5000;
/// Live input that is older than this many milliseconds when it is read causes no command, unless the user gives another age.
pub const COMMAND_AGE: i64 = 5 * 60_000;

/// The clocks of the sources above an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// One of them is the arrival clock.
    pub is_live: bool,
    /// One of them is live and [cannot wait](crate::Admission::can_wait), so a slow output must not hold it back.
    pub must_flow: bool,
    /// One of them gives what a later run could not read again: it is live, a pipe or a followed file.
    pub is_fleeting: bool,
    /// After a crash, one of them reads its input again from the checkpoint, where others are replayed from the journal.
    pub is_read_again: bool,
    /// One of those may then give its records in another order, or its clock may move otherwise.
    pub order_may_vary: bool,
    /// An operator above [may be slow](crate::Plan::may_be_slow), so the journal's replay may not have come this far at the start.
    pub may_lag: bool,
    /// One of them runs on the arrival clock and believes its records' stamps.
    pub(crate) has_stamps: bool,
    /// One of them follows its data and can wait for more, as a followed file does.
    pub(crate) can_go_quiet: bool,
    /// All its tuples come from windows or schedules. Their dates hold when a clock that booted in the past is set.
    pub(crate) keeps_dates: bool,
    /// It merges such tuples with others, which move on at that moment and so leave them behind.
    pub(crate) is_mixed: bool,
    /// One of them is live and has `lateness:`.
    pub(crate) has_lateness: bool,
    /// How many milliseconds a window stays open after its end.
    pub(crate) grace: i64,
}

impl Timeline {
    /// Whether late tuples are to be expected, and so are used wherever that gives a right answer. On a file's clock they
    /// are a fault of the file.
    #[inline]
    pub fn expects_late_tuples(&self) -> bool {
        self.has_stamps || (self.is_live && (self.can_go_quiet || self.is_mixed))
    }

    /// How many milliseconds after the end of a span of time its tuples may still be on their way.
    pub fn grace(&self) -> i64 {
        self.grace
    }

    /// Whether a window can wait for the tuples that are stamped with its very end. On a live stream that waits for no late
    /// tuples, it must close as the clock gets there.
    pub fn can_wait_for_ties(&self) -> bool {
        !self.is_live || self.grace > 0 || self.has_lateness
    }

    fn merged(self, other: Self) -> Self {
        Self {
            is_live: self.is_live || other.is_live,
            must_flow: self.must_flow || other.must_flow,
            is_fleeting: self.is_fleeting || other.is_fleeting,
            is_read_again: self.is_read_again || other.is_read_again,
            order_may_vary: self.order_may_vary || other.order_may_vary,
            may_lag: self.may_lag || other.may_lag,
            has_stamps: self.has_stamps || other.has_stamps,
            can_go_quiet: self.can_go_quiet || other.can_go_quiet,
            keeps_dates: false,
            is_mixed: self.is_mixed || other.is_mixed,
            has_lateness: self.has_lateness || other.has_lateness,
            grace: self.grace.max(other.grace),
        }
    }
}

fn of_operator(inputs: &[Timeline], properties: &Properties) -> Timeline {
    let mut timeline = inputs.iter().copied().fold(Timeline::default(), Timeline::merged);
    let mut main = inputs.iter().enumerate().filter(|(index, _)| !properties.sides.contains(index));
    timeline.may_lag |= properties.may_be_slow;
    timeline.keeps_dates = properties.keeps_dates || main.all(|(_, input)| input.keeps_dates);
    timeline.is_mixed |= !timeline.keeps_dates && inputs.iter().any(|input| input.keeps_dates && input.is_live);
    timeline
}

/// Gives each node its timeline, and says which of its inputs are live. Producers come first.
pub(crate) fn assign(nodes: &mut [Planned]) {
    let mut known = HashMap::<String, Timeline>::new();
    for node in nodes {
        let of = |name: &String| known.get(name).copied().unwrap_or_default();
        node.live_inputs = node.inputs.iter().map(|input| of(&input.from).is_live).collect();
        node.timeline = match (&node.plan.body, &node.plan.properties.follows) {
            (_, Some(followed)) => {
                Timeline { is_read_again: true, can_go_quiet: false, keeps_dates: false, ..of(followed) }
            }
            (Body::Source(..), None) if node.plan.properties.replays_live_stream => Timeline {
                is_live: true,
                is_read_again: true,
                has_stamps: true,
                grace: CLOCK_SKEW,
                ..Timeline::default()
            },
            (Body::Source(_, admission), None) => Timeline {
                is_live: admission.live,
                must_flow: admission.live && !admission.can_wait,
                is_fleeting: admission.live || !admission.file,
                is_read_again: !admission.live && !node.lookup_table,
                order_may_vary: admission.order_may_vary || admission.idle.is_some(),
                has_stamps: admission.live && admission.stamped,
                can_go_quiet: !admission.live && !admission.file,
                has_lateness: admission.live && admission.lateness > 0,
                grace: admission.grace,
                ..Timeline::default()
            },
            _ => {
                of_operator(&node.inputs.iter().map(|input| of(&input.from)).collect::<Vec<_>>(), &node.plan.properties)
            }
        };
        // Nothing is gained by looking up promptly for a window's result or a schedule. Its sides may still owe it a window, and
        // may already have moved on.
        let properties = &mut node.plan.properties;
        let looks_up = properties.late_policy == LatePolicy::Asks && !properties.sides.is_empty();
        if looks_up && node.timeline.keeps_dates && node.timeline.grace > 0 {
            properties.late_policy = LatePolicy::SortsThenAsks;
        }
        known.insert(node.name.clone(), node.timeline);
    }
}
