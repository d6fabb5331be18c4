//! Write operators, sources and sinks for dsm in safe Rust: implement [`Node`], and name the types in [`export!`] in a
//! crate of type `cdylib`. Only the C ABI crosses the boundary, so the plugin and dsm may come from different compilers.

#![warn(missing_docs)]

pub mod abi;
mod call;
#[doc(hidden)]
pub mod export;
mod tuple;

pub use call::Call;
pub use tuple::{Document, Field, Tuple, Type, Value};

use std::time::Duration;

/// The result of a callback.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// A failure. From [`Node::create`] it is a compile error; otherwise it ends the run.
#[derive(Debug)]
pub struct Error {
    parameter: &'static str,
    message: String,
}

impl Error {
    /// A failure with this cause.
    pub fn new(message: impl Into<String>) -> Self {
        Self::at("", message)
    }

    /// A failure that mDSL shows at this parameter.
    pub fn at(parameter: &'static str, message: impl Into<String>) -> Self {
        Self { parameter, message: message.into() }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

/// What a [`Node`] is.
#[allow(missing_docs)]
pub enum Role {
    /// It takes from `inputs.0` to `inputs.1` streams. If `keyed` it takes `by:`, and each key has a state and a timer.
    Operator { inputs: (u32, u32), keyed: bool },
    /// Unless it is `stamped`, its tuples get their time of arrival as `ts`.
    Source { stamped: bool },
    /// It takes one stream.
    Sink,
}

/// What a parameter holds.
#[derive(Clone, Copy)]
pub enum Takes {
    /// A constant.
    Value(Type),
    /// A file, resolved against the network's directory. It arrives as text.
    Path,
    /// A path that a sink writes. dsm keeps it apart from its other files, and knows when to [`Start::Continue`] it.
    Destination,
    /// A field of the first input. It arrives as an int: its index.
    Field,
}

/// One parameter.
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub takes: Takes,
    /// One sentence.
    pub help: &'static str,
    /// Whether mDSL gives it by position.
    pub positional: bool,
    /// Whether it must be given.
    pub required: bool,
    /// Its default as mDSL text; empty for none.
    pub default: &'static str,
}

impl Parameter {
    /// A parameter that must be given, by position.
    pub const fn positional(name: &'static str, takes: Takes, help: &'static str) -> Self {
        Self { name, takes, help, positional: true, required: true, default: "" }
    }

    /// An option, with its default as mDSL text; empty for none.
    pub const fn option(name: &'static str, takes: Takes, default: &'static str, help: &'static str) -> Self {
        Self { name, takes, help, positional: false, required: false, default }
    }
}

/// What a sink does with what its destination holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Replace it.
    Fresh,
    /// Add to it.
    Continue,
    /// Go back to the position in [`Call::state`].
    Recover,
}

/// An operator, source or sink. What must outlast a restart goes in [`Call::save`]. A panic becomes an [`Error`].
#[allow(unused_variables)]
pub trait Node: Sized + Send + 'static {
    /// Its name in mDSL and Lua.
    const NAME: &str;
    /// One line on what it does.
    const SUMMARY: &str;
    /// More on what it does.
    const DETAILS: &str = "";
    /// mDSL statements that use it.
    const EXAMPLE: &str = "";
    /// What it is.
    const ROLE: Role;
    /// Its parameters.
    const PARAMETERS: &[Parameter] = &[];
    /// Change it when the meaning of the saved bytes changes. State saved under another version is never handed over.
    const STATE_VERSION: u64 = 0;
    /// An operator's saved bytes hold no tuple, and depend only on the fields that its arguments name. It then keeps them when an
    /// edit changes its inputs' other fields.
    const NAMED_FIELDS: bool = false;

    /// Checks the arguments and adds the outputs. It does no I/O: most instances are never opened.
    fn create(call: &Call) -> Result<Self>;

    /// Gets what it needs from outside, and destroys nothing.
    fn open(&mut self, call: &Call) -> Result {
        Ok(())
    }

    /// An operator or a sink takes a tuple.
    fn tuple(&mut self, call: &Call, input: usize, tuple: Tuple<'_>) -> Result {
        Err(Error::new("it takes no tuples"))
    }

    /// An operator's timer has fired.
    fn timer(&mut self, call: &Call) -> Result {
        Ok(())
    }

    /// A source emits what follows the position in [`Call::state`], and saves the new one. It gives the pause before the
    /// next poll, or none at the end. It may wait, best for under a second.
    fn poll(&mut self, call: &Call) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// A sink gets ready to write.
    fn start(&mut self, call: &Call, start: Start) -> Result {
        Ok(())
    }

    /// A sink writes what it has buffered. If `durable`, it makes that safe and saves its position.
    fn flush(&mut self, call: &Call, durable: bool) -> Result {
        Ok(())
    }

    /// The input has ended. An operator gets this once for each key.
    fn finish(&mut self, call: &Call) -> Result {
        Ok(())
    }
}

/// Defines the library's entry point, with these [`Node`]s.
#[macro_export]
macro_rules! export {
    ($($node:ty),+ $(,)?) => {
        // The name is the ABI's, and a library defines it once.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn dsm_plugin_entry() -> *const $crate::abi::Plugin {
            $crate::export::plugin(|| vec![$($crate::export::kind::<$node>()),+])
        }
    };
}
