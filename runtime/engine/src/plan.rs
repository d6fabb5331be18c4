//! What a declaration makes of its arguments.

use crate::engine::{Driver, Task};
use crate::semantics::StoreUse;
use crate::{Admission, Field, Operator, Schema, Sink, Source, Type};
use std::path::PathBuf;

pub(crate) enum Body {
    Operator(Box<dyn Task>),
    Source(Box<dyn Source>, Admission),
    Sink(Box<dyn Sink>),
}

/// A checked operator, not yet open, with what the manager must know to place it.
pub struct Plan {
    pub(crate) body: Body,
    pub(crate) outputs: Vec<Schema>,
    pub(crate) sides: Vec<usize>,
    pub(crate) prints: bool,
    pub(crate) own_thread: bool,
    pub(crate) store: StoreUse,
    /// It is the gate before the store's users, or stands behind it.
    pub(crate) takes_turns: bool,
    pub(crate) named_fields_only: bool,
    pub(crate) adapts: bool,
    pub(crate) commands: Vec<usize>,
    pub(crate) archive: Option<PathBuf>,
    /// The input of a source. The checker moves it here, since no tuple travels on that link.
    pub(crate) follows: Option<String>,
}

impl Plan {
    fn new(body: Body, outputs: Vec<Schema>) -> Self {
        Self {
            body,
            outputs,
            sides: Vec::new(),
            prints: false,
            own_thread: false,
            store: StoreUse::None,
            takes_turns: false,
            named_fields_only: false,
            adapts: false,
            commands: Vec::new(),
            archive: None,
            follows: None,
        }
    }

    /// An operator with these outputs.
    pub fn operator(operator: impl Operator, outputs: impl IntoIterator<Item = Schema>) -> Self {
        Self::new(Body::Operator(Box::new(Driver::new(operator))), outputs.into_iter().collect())
    }

    /// A source of tuples of this schema. One that has an input gets no tuples from it: it reads what that operator
    /// [`archives`](Self::archives), at its own pace.
    pub fn source(source: impl Source, schema: Schema, admission: Admission) -> Self {
        Self::new(Body::Source(Box::new(source), admission), vec![schema])
    }

    /// A sink. Several inputs must have one schema, and are merged by time.
    pub fn sink(sink: impl Sink) -> Self {
        Self::new(Body::Sink(Box::new(sink)), Vec::new())
    }

    /// Marks inputs as sides: they go first on a tie, and a file without `ts` that feeds one is a lookup table, whose
    /// tuples have [`time::MIN`](crate::time::MIN) as their `ts`.
    pub fn sides(self, inputs: impl IntoIterator<Item = usize>) -> Self {
        Self { sides: inputs.into_iter().collect(), ..self }
    }

    /// Lets the operator call [`Output::print`](crate::Output::print).
    pub fn prints(self) -> Self {
        Self { prints: true, ..self }
    }

    /// Says that the operator stores its tuples, and names a file that stands for the archive. No other output can be that
    /// file, and a consumer learns of it from [`Args::input_archive`](crate::Args::input_archive).
    pub fn archives(self, file: PathBuf) -> Self {
        Self { archive: Some(file), ..self }
    }

    /// Asks for a thread of its own, as slow or foreign code should.
    pub fn own_thread(self) -> Self {
        Self { own_thread: true, ..self }
    }

    /// Says that it reads the semantic store, so that it takes turns with those that write.
    pub fn reads_store(self) -> Self {
        Self { store: StoreUse::Reads, ..self }
    }

    /// Says that it writes to the semantic store.
    pub fn writes_store(self) -> Self {
        Self { store: StoreUse::Writes, ..self }
    }

    /// Promises that its state depends only on the fields that its parameters name, and holds no whole tuple. It then keeps
    /// its state when a change gives its input other fields.
    pub fn named_fields_only(self) -> Self {
        Self { named_fields_only: true, ..self }
    }

    /// Promises that it can take the state that it saved under any other parameters and inputs, and keep what still applies.
    pub fn adapts(self) -> Self {
        Self { adapts: true, ..self }
    }

    /// Marks outputs whose tuples tell a device to act, and so go stale; see [`Args::takes_commands`](crate::Args::takes_commands).
    pub fn commands(self, outputs: impl IntoIterator<Item = usize>) -> Self {
        Self { commands: outputs.into_iter().collect(), ..self }
    }
}

/// A source's hidden second output.
pub(crate) fn status_schema() -> Schema {
    fixed_schema("connected", Type::Bool)
}

/// The hidden last output of an operator that prints.
pub(crate) fn print_schema() -> Schema {
    fixed_schema("text", Type::String)
}

fn fixed_schema(name: &str, ty: Type) -> Schema {
    Schema::new([Field::new(name, ty)]).expect("one field besides `ts` is a valid schema")
}
