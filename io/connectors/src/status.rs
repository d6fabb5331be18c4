//! `status`: the changes in a source's connection.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Declaration, Operator, Output, Plan, Result, SourceOutput, Timing};

pub(crate) fn declare() -> Declaration {
    let summary = "Gives a tuple with the field `connected` whenever a source gains or loses its peer.";
    let mut declaration = Declaration::new("status", summary, |args| {
        Ok(Plan::operator(Status, [args.input().clone()])
            .unpartitioned("each partition would report its own connection"))
    })
    .details("Its input must be an `in`. A TCP listener is connected while it has at least one peer.")
    .example("stream meter { float watts; }\nmeter mains = in(\"tcp://127.0.0.1:9000\");\nlink = status(mains);");
    declaration.reads = SourceOutput::Status;
    declaration
}

struct Status;

impl Operator for Status {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        out.pass(0, tuple);
        Ok(())
    }
}
