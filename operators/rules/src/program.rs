//! A block, compiled: what to do for each kind of event.
//!
//! Variables are numbered slots, and values are *cells*: a BSON type and its payload, so equal values are equal bytes.
//! Whatever names saved state is a digest of what it depends on, never a position, so that it outlives an edit of other rules.

use crate::logic::Formula;
use dsm_operators::GroupFunction;
use dsm_runtime::expr::Expr;
use dsm_runtime::{Schema, Type};
use foldhash::HashMap;

/// Longer than all of time, in milliseconds.
pub const FOREVER: i64 = 1 << 58;

#[derive(Default)]
pub struct Program {
    pub digest: u64,
    pub kinds: Vec<EventKind>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Schema>,
    pub actions: Vec<Action>,
    pub states: Vec<ObjectType>,
    /// The alternatives of all rules, in the order of the text.
    pub branches: Vec<Branch>,
    /// For each index of events, how many milliseconds its two queues keep them.
    pub buckets: HashMap<u64, [i64; 2]>,
    /// The position of each action, state and branch, by its digest.
    pub positions: HashMap<u64, usize>,
    /// The greatest [`Groups::memory`], if a rule has groups.
    pub group_memory: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// None if nothing but null ever comes here.
    pub ty: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Initiated,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventOrigin {
    Input,
    Derived,
    Action(usize, Phase),
    /// A note that an action makes of its own progress.
    Mark,
    /// `x$created` and the like.
    Change,
    /// The versions of a state.
    Version(usize),
}

/// A type of event. Its first cell is `ts`. Then a derived event has `begin`, a mark has `prov`, and an action's event has
/// its id, its parameters, `prov`, `prov_step` and `because`.
pub struct EventKind {
    pub name: String,
    pub digest: u64,
    pub origin: EventOrigin,
    pub columns: Vec<Column>,
    pub output: Option<usize>,
    pub triggers: Vec<Trigger>,
}

pub struct Input {
    pub schema: Schema,
    pub kind: usize,
    /// The fields that `EVENT` declares and the stream lacks.
    pub implied: Vec<Implied>,
    /// Each state that it feeds, with the position here of each of the state's fields.
    pub feeds: Vec<(usize, Vec<Option<usize>>)>,
}

#[derive(Clone, Copy)]
pub enum Implied {
    Id,
    ReceptionTime,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Write,
    Terminate,
}

pub struct Action {
    pub name: String,
    /// Of its name, parameters, steps and marks. While these stand, an instance can go on under edited rules.
    pub digest: u64,
    /// By [`Phase`].
    pub kinds: [usize; 3],
    pub parameters: usize,
    /// What it does to a state, if it is an internal action.
    pub change: Option<(usize, Change)>,
    /// Its own rules. With none, it succeeds at once.
    pub branches: Vec<usize>,
    /// How many milliseconds past its end another rule can still ask what happened to it.
    pub linger: Option<i64>,
}

pub struct ObjectType {
    pub name: String,
    pub digest: u64,
    /// The kind of its versions.
    pub kind: usize,
    /// The kinds `$created`, `$updated` and `$terminated`.
    pub changes: [usize; 3],
    /// Positions among the cells of a version.
    pub key: Vec<usize>,
    /// The other sets of cells by which queries look for objects.
    pub indexes: Vec<(u64, Vec<usize>)>,
    /// How many milliseconds a query can reach an ended version; none if no query can.
    pub history: Option<i64>,
    /// Indexes of actions in flight that can reach back this far from their start.
    pub pins: Vec<(u64, i64)>,
}

#[derive(Clone)]
pub enum CellTest {
    /// A variable that joins is `required`, since null equals nothing.
    Bind {
        slot: usize,
        is_float: bool,
        required: bool,
    },
    Same {
        slot: usize,
        is_float: bool,
    },
    Is(Vec<u8>),
}

/// A pattern, sorted by cell, and the conditions that can be decided once it fits.
#[derive(Clone, Default)]
pub struct Filter {
    pub tests: Vec<(usize, CellTest)>,
    pub conditions: Vec<Formula<Expr>>,
}

#[derive(Clone)]
pub enum Operand {
    Slot(usize),
    Constant(Vec<u8>),
    Computed(Expr),
}

/// A digest and some values, which together are a key in the table.
#[derive(Clone)]
pub struct Index {
    pub digest: u64,
    pub values: Vec<Operand>,
}

/// Where the candidates for an atom are.
#[derive(Clone)]
pub enum Access {
    Queue(Index, usize),
    /// Under this digest, with the action whose id the anchor holds.
    Facts(u64),
    /// No candidates yet, but the actions that have some: it binds the anchor.
    Instances(Index),
    Object(Index),
    Objects(Index),
}

/// Which candidates count. So that each combination matches once, it is found by its newest member alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    Any,
    UpToTrigger,
    BeforeTrigger,
    Current,
    /// The version that the atom has, which may have ended since.
    Same,
}

#[derive(Clone)]
pub struct JoinStep {
    pub atom: usize,
    pub access: Access,
    pub age: Age,
    pub filter: Filter,
    /// The atoms found before it whose events it must not take again.
    pub distinct_from: Vec<usize>,
    /// For a negation, the atoms whose events are of its kind, and so do not count against their own match.
    pub negation: Option<Vec<usize>>,
}

/// A place where an event is put for later ones to find.
#[derive(Clone)]
pub enum Destination {
    /// With `copies`, it is left out if that many with the same values are there.
    Queue { index: Index, queue: usize, keep: i64, slots: Vec<usize>, copies: Option<usize> },
    /// Its action is listed there until it ends.
    Instances(Index),
}

/// A copy of an outside event, kept with an action for as long as that runs.
#[derive(Clone)]
pub struct Hold {
    pub atom: usize,
    pub digest: u64,
    pub slots: Vec<usize>,
}

/// What an event does as one atom of one branch.
pub struct Trigger {
    pub branch: usize,
    pub atom: usize,
    pub filter: Filter,
    pub destinations: Vec<Destination>,
    /// The joins that lead to a hold.
    pub holds: Vec<(Vec<JoinStep>, Hold)>,
    /// The join that leads to a match, if this event can be the last of one.
    pub join: Option<Vec<JoinStep>>,
}

/// The variable for the action that ties a branch's events together.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub slot: usize,
    /// How many milliseconds past its end the action still ties them. None if the rule is its own.
    pub linger: Option<i64>,
}

/// A match waits until the earliest of these gaps after points.
pub type Wait = Vec<(usize, i64)>;

/// The part of a match that is saved for later.
#[derive(Default)]
pub struct Extent {
    pub atoms: Vec<usize>,
    pub slots: Vec<usize>,
}

pub struct Start {
    pub action: usize,
    pub label: String,
    pub values: Vec<Operand>,
}

pub enum CompiledHead {
    Derive(usize, Vec<Operand>),
    Mark(usize, Vec<Operand>),
    End { action: usize, phase: Phase, because: Operand },
    Start(Vec<Start>),
}

/// Something that an action's rule needs of the action itself.
#[derive(Clone, PartialEq)]
pub enum Precondition {
    Step(String, Phase),
    Mark(String, Option<bool>),
}

/// A variable that is worked out over a group.
pub struct Aggregate {
    pub function: GroupFunction,
    /// Whether this alternative's matches have a value for it.
    pub takes_matches: bool,
    pub slot: usize,
}

/// How the matches of one alternative are grouped.
pub struct Groups {
    /// The digest of the rule, whose alternatives share their groups.
    pub rule: u64,
    /// The atoms and the slots in which the matches of a group agree.
    pub events: Vec<usize>,
    pub keys: Vec<usize>,
    pub aggregates: Vec<Aggregate>,
    pub conditions: Vec<Expr>,
    /// After it, no alternative can add a match.
    pub wait: Wait,
    /// For how many milliseconds the loss of an event can show in a result.
    pub memory: i64,
}

/// One alternative of a rule.
pub struct Branch {
    pub digest: u64,
    /// Among matches that are due together, those whose results can bear on others go first.
    pub rank: u32,
    pub atoms: usize,
    pub slots: Vec<Option<Type>>,
    /// The atoms whose events a match spans.
    pub events: Vec<usize>,
    pub anchor: Option<Anchor>,
    pub waits: Vec<Wait>,
    /// What is joined once the waits are over: current states, the ends of versions, and negations.
    pub last_steps: Vec<JoinStep>,
    /// What a match has before those steps, and after.
    pub extents: [Extent; 2],
    /// If another alternative can match the same events: the rule's digest, and how many milliseconds it can do so later.
    pub overlap: Option<(u64, i64)>,
    /// If there are any, the head is carried out for each group, and not for each match.
    pub groups: Option<Groups>,
    pub head: CompiledHead,
    /// For people: what it needs of its action, and the outside events that it then listens for.
    pub needs: Vec<Precondition>,
    pub listens: Vec<String>,
}

impl Branch {
    /// The slot of the action whose own rule this is.
    pub fn owner(&self) -> Option<usize> {
        self.anchor.filter(|anchor| anchor.linger.is_none()).map(|anchor| anchor.slot)
    }
}

impl Program {
    pub fn action(&self, digest: u64) -> Option<&Action> {
        self.actions.get(*self.positions.get(&digest)?)
    }

    pub fn state(&self, digest: u64) -> Option<&ObjectType> {
        self.states.get(*self.positions.get(&digest)?)
    }

    pub fn parameters(&self, action: &Action) -> &[Column] {
        &self.kinds[action.kinds[0]].columns[2..2 + action.parameters]
    }
}
