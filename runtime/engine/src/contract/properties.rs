//! What an operator says about itself, so that nothing else needs to know it by name.

use crate::{ResourceUse, Timing};
use std::path::PathBuf;

/// What happens to an operator's meaning when each partition of its input has an instance of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// Nothing: it looks at one tuple at a time.
    Stateless,
    /// Nothing, if the partitions follow one of its [`key`](Properties::key) fields. It fills these fields of its output
    /// itself, whatever its input holds under their names.
    Keyed(&'static [&'static str]),
    /// It keeps nothing but the tuples of its [`sides`](Properties::sides), for each key. So nothing happens if each instance
    /// has all of those, or if the partitions follow one of its key fields.
    Lookup,
    /// It changes, for this reason.
    Whole(&'static str),
}

/// Which edits an operator's state outlasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateScope {
    /// Those that leave its parameters and its inputs' fields as they are.
    WholeTuples,
    /// Also those that change fields which its parameters do not name.
    NamedFields,
}

/// What an operator that depends on time can do with a late tuple of a live stream. Those that it cannot use are rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LatePolicy {
    /// Time never goes back for it. A tuple that is late by less than a command's age is handled as if it were recent.
    AsIfRecent,
    /// The rows of its table are those of `by:`, and no key affects another. So each key has its own line of time, on which a
    /// tuple is news if it is the key's newest.
    NewestOfKey,
    /// It decides for each, in [`takes_late`](crate::Operator::takes_late).
    Asks,
    /// It emits only when a window closes, so it runs a little behind the clock and gets its tuples sorted. For those that are
    /// later still, it is asked.
    SortsThenAsks,
}

/// The properties of one checked operator. A [`Plan`](crate::Plan)'s methods set them.
#[derive(Clone, Debug)]
pub struct Properties {
    /// How it depends on time.
    pub timing: Timing,
    /// What it does with late tuples.
    pub late_policy: LatePolicy,
    /// It emits only at times of the calendar, or when a window closes.
    pub keeps_dates: bool,
    /// It groups tuples by how far apart their stamps are.
    pub windows_by_time: bool,
    /// It is a source of the stored tuples of a live stream with stamps, each at its place on that stream's clock.
    pub replays_live_stream: bool,
    /// For a sink of commands: the greatest age in milliseconds of the input that may cause one.
    pub command_age: Option<i64>,
    /// The fields of its `by:`.
    pub key: Vec<String>,
    /// Whether it can run once for each partition.
    pub partitioning: Partitioning,
    /// It acts on something outside the network.
    pub has_side_effects: bool,
    /// The shared resource that it uses.
    pub resource: Option<ResourceUse>,
    /// The inputs that are only looked up, and go first on a tie.
    pub sides: Vec<usize>,
    /// The outputs that carry actions for devices.
    pub actions: Vec<usize>,
    /// The file that stands for the place where it stores its tuples.
    pub stores: Option<PathBuf>,
    /// A file that the operator replaces, besides its outputs.
    pub replaces: Option<PathBuf>,
    /// Its hidden link: the operator whose stored tuples this source reads. No tuple travels on that link.
    pub follows: Option<String>,
    /// Which edits its state outlasts.
    pub state_scope: StateScope,
    /// If it takes its state over after an edit: what must stay the same for that, besides its kind and its key. This may hold
    /// secrets, so it is compared and never shown.
    pub adapts: Option<String>,
    /// It writes to standard output.
    pub prints: bool,
    /// It asks for a thread of its own.
    pub own_thread: bool,
    /// One tuple may take it long.
    pub may_be_slow: bool,
}

impl Default for Properties {
    /// The safe assumptions about an operator that says nothing.
    fn default() -> Self {
        Self {
            timing: Timing::Ignores,
            late_policy: LatePolicy::AsIfRecent,
            keeps_dates: false,
            windows_by_time: false,
            replays_live_stream: false,
            command_age: None,
            key: Vec::new(),
            partitioning: Partitioning::Whole("dsm does not know it to treat each key apart"),
            has_side_effects: false,
            resource: None,
            sides: Vec::new(),
            actions: Vec::new(),
            stores: None,
            replaces: None,
            follows: None,
            state_scope: StateScope::WholeTuples,
            adapts: None,
            prints: false,
            own_thread: false,
            may_be_slow: false,
        }
    }
}
