//! What a declaration makes of its arguments.

use crate::LatePolicy;
use crate::flow::driver::{Driver, Task};
use crate::tuple::Key;
use crate::{
    Admission, Field, Operator, Partitioning, Properties, ResourceUse, Schema, Sink, Source, StateScope, Type,
};
use std::path::PathBuf;

const LOCAL_SOURCE: &str = "it is a local source, which each partition would read in full";
const LOCAL_SINK: &str = "it is a local sink, which no transaction covers";

pub(crate) enum Body {
    Operator(Box<dyn Task>),
    Source(Box<dyn Source>, Admission),
    Sink(Box<dyn Sink>),
}

/// A checked operator, not yet open, with what the manager must know to place it.
pub struct Plan {
    pub(crate) body: Body,
    pub(crate) outputs: Vec<Schema>,
    pub(crate) properties: Properties,
    /// Under [`LatePolicy::NewestOfKey`], the key in each input.
    pub(crate) keys: Vec<Key>,
}

impl Plan {
    /// An operator with these outputs.
    pub fn operator(operator: impl Operator, outputs: impl IntoIterator<Item = Schema>) -> Self {
        let properties = Properties { timing: operator.timing(), ..Properties::default() };
        let body = Body::Operator(Box::new(Driver::new(operator)));
        Self { body, outputs: outputs.into_iter().collect(), properties, keys: Vec::new() }
    }

    /// A source of tuples of this schema. One that has an input gets no tuples from it: it reads what that operator
    /// [`stores`](Self::stores), at its own pace.
    pub fn source(source: impl Source, schema: Schema, admission: Admission) -> Self {
        let body = Body::Source(Box::new(source), admission);
        Self { body, outputs: vec![schema], properties: Properties::default(), keys: Vec::new() }
            .unpartitioned(LOCAL_SOURCE)
    }

    /// A sink. Several inputs must have one schema, and are merged by time.
    pub fn sink(sink: impl Sink) -> Self {
        let plan = Self {
            body: Body::Sink(Box::new(sink)),
            outputs: Vec::new(),
            properties: Properties::default(),
            keys: Vec::new(),
        };
        plan.has_side_effects().unpartitioned(LOCAL_SINK)
    }

    /// Says that it looks at one tuple at a time, so that it can run for each partition of its input.
    pub fn stateless(mut self) -> Self {
        self.properties.partitioning = Partitioning::Stateless;
        self
    }

    /// Says that all its state is kept for each value of `by:`. `made` are the fields of its output that it fills itself.
    pub fn keyed(mut self, made: &'static [&'static str]) -> Self {
        self.properties.partitioning = Partitioning::Keyed(made);
        self.late_tuples(LatePolicy::NewestOfKey)
    }

    /// Says what it does with the late tuples of a live stream. [`keyed`](Self::keyed) sets this too, so it goes first.
    pub fn late_tuples(mut self, policy: LatePolicy) -> Self {
        self.properties.late_policy = policy;
        self
    }

    /// Says that it emits only at times of the calendar, or when a window closes. When a clock that booted in the past is set,
    /// it is then told of a [downtime](Operator::downtime) and not of a [step](Operator::step).
    pub fn keeps_dates(mut self) -> Self {
        self.properties.keeps_dates = true;
        self
    }

    /// Says whether it groups tuples by how far apart their stamps are, which makes no sense for a file without `ts`.
    pub fn windows_by_time(mut self, does: bool) -> Self {
        self.properties.windows_by_time = does;
        self
    }

    /// Says whether this source gives the stored tuples of a live stream with stamps, so that the operators below it treat late
    /// tuples as those below that stream did.
    pub fn replays_live_stream(mut self, does: bool) -> Self {
        self.properties.replays_live_stream = does;
        self
    }

    /// Under [`LatePolicy::NewestOfKey`], gives each value of a finer key than `by:` its own line of time. It is for an
    /// operator with one input and no timers.
    pub fn newest_of(mut self, key: Key) -> Self {
        self.keys = vec![key];
        self
    }

    /// Says that this sink's tuples are commands. It is not given those whose cause was more than `age` milliseconds old when
    /// it was read, nor those of a window that a signal cut short.
    pub fn commands(mut self, age: i64) -> Self {
        self.properties.command_age = Some(age);
        self
    }

    /// Says that it keeps nothing but the tuples of its [`sides`](Self::sides), for each value of `by:`.
    pub fn lookup(mut self) -> Self {
        self.properties.partitioning = Partitioning::Lookup;
        self
    }

    /// Says why it cannot run once for each partition.
    pub fn unpartitioned(mut self, reason: &'static str) -> Self {
        self.properties.partitioning = Partitioning::Whole(reason);
        self
    }

    /// Says that it acts on something outside the network. A simulation refuses such an operator unless it has a
    /// [stand-in](crate::Declaration::stand_in).
    pub fn has_side_effects(mut self) -> Self {
        self.properties.has_side_effects = true;
        self
    }

    /// Marks inputs as sides: they go first on a tie, and a file without `ts` that feeds one is a lookup table, whose
    /// tuples have [`time::MIN`](crate::time::MIN) as their `ts`.
    pub fn sides(mut self, inputs: impl IntoIterator<Item = usize>) -> Self {
        self.properties.sides = inputs.into_iter().collect();
        if let Body::Operator(task) = &mut self.body {
            task.set_sides(&self.properties.sides);
        }
        self
    }

    /// Lets the operator call [`Output::print`](crate::Output::print).
    pub fn prints(mut self) -> Self {
        self.properties.prints = true;
        self.unpartitioned(LOCAL_SINK)
    }

    /// Says that the operator stores its tuples, and names a file that stands for the place. No other output can be that
    /// file, and a consumer learns of it from [`Args::input_store`](crate::Args::input_store).
    pub fn stores(mut self, file: PathBuf) -> Self {
        self.properties.stores = Some(file);
        self.has_side_effects()
    }

    /// Says that the operator replaces this file. No input and no other output can be that file.
    pub fn replaces(mut self, file: PathBuf) -> Self {
        self.properties.replaces = Some(file);
        self.has_side_effects()
    }

    /// Asks for a thread of its own, as slow or foreign code should.
    pub fn own_thread(mut self) -> Self {
        self.properties.own_thread = true;
        self
    }

    /// Says that one tuple may take this operator long, as with a user's code. It gets a thread of its own, and its input waits on
    /// disk, so that it delays no other operator, no barrier and no stop.
    pub fn may_be_slow(mut self) -> Self {
        self.properties.may_be_slow = true;
        self.own_thread()
    }

    /// Says that it reads this shared resource, so that it takes turns with those that write to it.
    pub fn reads(mut self, resource: &'static str) -> Self {
        self.properties.resource = Some(ResourceUse { name: resource, writes: false });
        self
    }

    /// Says that it writes to this shared resource.
    pub fn writes(mut self, resource: &'static str) -> Self {
        self.properties.resource = Some(ResourceUse { name: resource, writes: true });
        self
    }

    /// Promises that its state depends only on the fields that its parameters name, and holds no whole tuple. It then keeps
    /// its state when a change gives its input other fields.
    pub fn named_fields_only(mut self) -> Self {
        self.properties.state_scope = StateScope::NamedFields;
        self
    }

    /// Promises that it can [take over](Operator::take_over) its state after any edit that leaves its `by:` as it is, and keep
    /// what still applies. For a source: that it can [go on](Source::convert_position) after an edit of its declared fields.
    pub fn adapts(self) -> Self {
        self.adapts_if_same(String::new())
    }

    /// As [`adapts`](Self::adapts), for the edits that also leave this as it is, such as a description of its window.
    pub fn adapts_if_same(mut self, basis: String) -> Self {
        self.properties.adapts = Some(basis);
        self
    }

    /// Marks outputs whose tuples tell a device to act, and so go stale; see [`Args::takes_actions`](crate::Args::takes_actions).
    pub fn actions(mut self, outputs: impl IntoIterator<Item = usize>) -> Self {
        self.properties.actions = outputs.into_iter().collect();
        self
    }
}

/// A source's hidden second output.
pub(crate) fn status_schema() -> Schema {
    fixed_schema("connected", Type::Bool)
}

/// A source's hidden third output.
pub(crate) fn rejects_schema() -> Schema {
    Schema::new(["reason", "record", "place"].map(|name| Field::new(name, Type::String))).expect("the names differ")
}

/// The hidden last output of an operator that prints.
pub(crate) fn print_schema() -> Schema {
    fixed_schema("text", Type::String)
}

fn fixed_schema(name: &str, ty: Type) -> Schema {
    Schema::new([Field::new(name, ty)]).expect("one field besides `ts` is a valid schema")
}
