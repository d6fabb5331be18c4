//! A plugin's operator. Its state is bytes in the table, so keys, limits, timers and checkpoints work as for a built-in.

use super::instance::{Event, Instance};
use crate::state::{Id, Table};
use crate::tuple::{Key, Reader, Tuple};
use crate::{Args, Clock, Context, Operator, Output, Problem, Result, Schema, Timing, time};
use dsm_plugin::abi;

pub(super) struct PluginOperator {
    instance: Instance,
    inputs: Vec<(Schema, Reader, Key)>,
    outputs: Vec<Schema>,
    scratch: Vec<u8>,
}

impl PluginOperator {
    pub fn new(instance: Instance, args: &Args<'_>, outputs: Vec<Schema>) -> Result<Self, Problem> {
        let first = args.key(args.input())?;
        let inputs = args.all(args.inputs().iter().map(|schema| {
            let key = args.key(schema)?;
            if key.fields() != first.fields() {
                return Err(Problem::new("the key must have the same types in every input").in_parameter("by"));
            }
            Ok((schema.clone(), Reader::new(schema), key))
        }))?;
        Ok(Self { instance, inputs, outputs, scratch: Vec::new() })
    }

    fn call(&mut self, event: Event<'_>, id: Id, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        let now = out.now();
        let handled = if let Event::Input(input, bytes) = event { Some((input, Tuple::new(bytes))) } else { None };
        let mut reply = self.instance.call(event, now, table.get(id))?;
        if let Some((input, tuple)) = handled {
            for (_, reason) in reply.rejects.extract_if(.., |(record, _)| record.is_empty()) {
                out.reject(tuple, &self.inputs[input].0, &reason)?;
            }
        }
        reply.report(out.reporter())?;
        reply.tuples(self.instance.kind, &self.outputs, |output, tuple| {
            if tuple.ts() != now {
                let (ts, now) = (time::to_iso(tuple.ts()), time::to_iso(now));
                return Err(self.instance.error(&format!("it emitted a bad tuple: `ts` is {ts}, but `now` is {now}")));
            }
            out.pass(output, tuple);
            Ok(())
        })?;
        match reply.timer {
            Some(at) if at <= now => return Err(self.instance.error("it set a timer that is not after `now`")),
            Some(abi::NEVER) => table.clear_timer(id),
            Some(at) => {
                let at = at.min(time::MAX + 1);
                // A key has one timer, so a timer that sets another repeats.
                let at = if matches!(event, Event::Timer) { out.skip_missed(at, at - now) } else { at };
                table.set_timer(id, Clock::before(at));
            }
            None => {}
        }
        if let Some(state) = reply.saved {
            *table.get_mut(id) = state;
        }
        if table.get(id).is_empty() && table.timer(id).is_none() {
            table.remove(id);
        }
        Ok(())
    }
}

impl Operator for PluginOperator {
    type State = Vec<u8>;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.instance.call(Event::Open, 0, &[])?.settle(&context.reporter).map(drop)
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        let (_, reader, key) = &mut self.inputs[input];
        let id = table.entry(key.of(&reader.read(tuple)));
        let mut document = std::mem::take(&mut self.scratch);
        document.clear();
        tuple.export(&mut document);
        let result = self.call(Event::Input(input, &document), id, table, out);
        self.scratch = document;
        result
    }

    fn timer(&mut self, id: Id, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        self.call(Event::Timer, id, table, out)
    }

    fn finish(&mut self, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        table.ids().into_iter().try_for_each(|id| self.call(Event::Finish, id, table, out))
    }

    fn describe(&self, key: &[u8], state: &Vec<u8>) -> serde_json::Value {
        serde_json::json!({ "key": self.inputs[0].2.to_json(key), "bytes": state.len() })
    }
}
