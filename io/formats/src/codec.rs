//! What a format must provide.

use crate::buffer::Buffer;
use crate::convert::{Converter, Outcome};
use crate::decoder::Parser;
use crate::{Direction, Reading, Writing};
use dsm_runtime::tuple::{Batch, Tuple};
use dsm_runtime::{Args, Parameter, Problem, Result, Schema};
use std::any::Any;
use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

/// One format. It is asked when an input or an output is set up, and never for a record.
#[allow(unused_variables)]
pub(crate) trait Codec: Sync {
    /// Its word for `format:`. Checkpoints hold it.
    fn name(&self) -> &'static str;

    /// Its name in a sentence.
    fn title(&self) -> &'static str;

    /// Its part of the reference, in Markdown: what it is for, an example, and its limits.
    fn help(&self) -> &'static str;

    /// The extensions of its files, in lower case.
    fn extensions(&self) -> &'static [&'static str];

    fn media_type(&self) -> &'static str;

    /// Whether its records are not lines of text.
    fn is_binary(&self) -> bool {
        false
    }

    /// Whether it exists only as a whole file, and so not in a message or a stream of bytes.
    fn needs_file(&self) -> bool {
        false
    }

    /// Whether an output can have it. If not, it is never asked for a [`writer`](Self::writer).
    fn is_written(&self) -> bool {
        true
    }

    /// Whether it can write lists and records.
    fn holds_nested(&self) -> bool {
        true
    }

    /// Whether its parser understands `each:`.
    fn takes_each(&self) -> bool {
        false
    }

    /// Whether its writer follows [`Writing::times`].
    fn takes_time_format(&self) -> bool {
        false
    }

    /// The `$` names that its records offer, whatever their source.
    fn dollar_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its own options. Giving one of them implies this format.
    fn parameters(&self, direction: Direction) -> Vec<Parameter> {
        Vec::new()
    }

    /// Reads its own options. `file` is the file to be written, if there is one.
    fn options(&self, args: &Args<'_>, file: Option<&Path>) -> Result<FormatOptions, Problem> {
        Ok(FormatOptions::default())
    }

    /// Refuses a declaration that it could never fill.
    fn check(&self, reading: &Reading) -> Result<(), Problem> {
        Ok(())
    }

    fn parser(&self, reading: &Reading) -> Result<Parser>;

    fn writer(&self, writing: &Writing, schema: &Schema) -> Box<dyn RecordWriter>;
}

/// A format's own options, in a type that only the format knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct FormatOptions(Option<Arc<dyn Any + Send + Sync>>);

impl FormatOptions {
    pub fn new(options: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(options)))
    }

    /// The options, or their defaults if the format was not known when the options were read.
    pub fn get<T: Any + Clone + Default>(&self) -> T {
        self.0.as_deref().and_then(|options| options.downcast_ref()).cloned().unwrap_or_default()
    }
}

/// What a parser finds at the front of its buffer.
pub(crate) enum Found {
    /// A record, which it has taken from the buffer unless the outcome is an ambiguity.
    Record(Outcome),
    /// Bytes that are no record, which it has taken.
    Broken(Cow<'static, str>),
    /// The header of a further table, which it has taken. What follows is laid out anew.
    Header,
    /// Less than a record.
    Nothing,
}

/// Finds the records of one input, and hands their values to the converter.
pub(crate) trait RecordParser: Send {
    /// An error means that the rest of the input cannot be read.
    fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter) -> Result<Found>;

    /// What it must remember between two records. Checkpoints hold it.
    fn save(&self) -> Vec<u8>;

    /// Takes up what [`save`](Self::save) gave.
    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}

/// Why a format cannot hold a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unwritable(pub &'static str);

/// Appends tuples of one schema to a buffer.
pub(crate) trait RecordWriter: Send {
    /// Appends what goes before the first tuple.
    fn header(&self, _out: &mut Vec<u8>) {}

    /// Appends one tuple, with its line end, or else nothing.
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable>;

    /// Appends many tuples, for the price of one dynamic call. Gives those that it could not write.
    fn write_batch<'b>(&mut self, batch: &'b Batch, out: &mut Vec<u8>) -> Vec<(Tuple<'b>, Unwritable)> {
        let mut refused = Vec::new();
        for tuple in batch.iter() {
            if let Err(why) = self.write(tuple, out) {
                refused.push((tuple, why));
            }
        }
        refused
    }

    /// Fills an empty buffer with the header and one tuple, with no final line end. Returns whether that is a message.
    fn write_message(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>, is_binary: bool) -> Result<bool, Unwritable> {
        self.header(out);
        self.write(tuple, out)?;
        Ok(is_binary || out.pop().is_some())
    }
}

impl<F: FnMut(Tuple<'_>, &mut Vec<u8>) + Send> RecordWriter for F {
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        self(tuple, out);
        Ok(())
    }
}

/// The writer of a format that holds any tuple, and needs nothing but the schema.
pub(crate) fn plain_writer(schema: &Schema, write: fn(Tuple<'_>, &Schema, &mut Vec<u8>)) -> Box<dyn RecordWriter> {
    let schema = schema.clone();
    Box::new(move |tuple: Tuple<'_>, out: &mut Vec<u8>| write(tuple, &schema, out))
}
