//! A sink whose tuples are writes to one point of a device.

use crate::delivery::{Destination, Encode, Expiry, ForwardingSink, Purpose};
use crate::message::Outgoing;
use dsm_formats::Direction;
use dsm_runtime::tuple::{Origin, Reader, Row, Tuple};
use dsm_runtime::{Args, Plan, Problem, Reporter, Result, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

/// One write. It waits in the backlog as JSON, which is also what a reject shows.
pub(crate) trait Command: Serialize + DeserializeOwned + 'static {
    /// What a test expects of it.
    fn shown(&self) -> String;
}

/// A tuple's command, if it has one, or why it is a reject.
type Make<C> = Box<dyn Fn(&Row<'_>) -> Result<Option<C>, String> + Send>;

pub(crate) struct CommandEncoder<C> {
    /// The point's path below the device, with all else that makes one write replace another.
    target: String,
    make: Make<C>,
    schema: Schema,
    reader: Reader,
    payload: Vec<u8>,
}

impl<C: Command> CommandEncoder<C> {
    pub fn new(
        args: &Args<'_>,
        target: String,
        make: impl Fn(&Row<'_>) -> Result<Option<C>, String> + Send + 'static,
    ) -> Result<Self, Problem> {
        super::refuse_format_options(args, Direction::Out)?;
        let schema = args.input().clone();
        Ok(Self { target, make: Box::new(make), reader: Reader::new(&schema), schema, payload: Vec::new() })
    }

    pub(super) fn command(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<C>> {
        (self.make)(&self.reader.read(tuple)).or_else(|reason| {
            let raw = tuple.to_json(&self.schema).to_string();
            let origin = Origin { source: reporter.name().into(), line: None, raw };
            reporter.reject(&origin, &format!("not written to {}: {reason}", self.target)).map(|()| None)
        })
    }
}

impl<C: Command> Encode for CommandEncoder<C> {
    const SETS_A_STATE: bool = true;

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Outgoing<'_>>> {
        let Some(command) = self.command(tuple, reporter)? else { return Ok(None) };
        self.payload = serde_json::to_vec(&command).expect("a command can be serialised");
        Ok(Some(Outgoing { address: &self.target, payload: &self.payload }))
    }
}

/// Plans the sink. All that write to one device share its destination, and so keep their order.
pub(crate) fn command_sink<C: Command>(
    args: &Args<'_>,
    mut destination: Destination,
    encoder: CommandEncoder<C>,
) -> Result<Plan, Problem> {
    let device = destination.location.clone();
    destination.addresses = Some(Arc::new(move |target| format!("{device}/{target}")));
    let expiry = Expiry::from_args(args, Purpose::Commands)?;
    Ok(expiry.plan(ForwardingSink::new(destination, encoder, expiry.wait)))
}
