//! The nodes that the manager adds to a network: the sinks for standard output, and a clock for operators without input.

use crate::Options;
use crate::check::Planned;
use crate::contract::plan::{Body, print_schema};
use crate::tuple::Batch;
use crate::{Admission, Context, Error, Input, Intake, Plan, Poll, Result, Sink, SinkStart, Source};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

/// A user's names hold no control characters, so these cannot clash with one.
pub(crate) const CLOCK: &str = "\0clock";
/// The name under which a checkpoint holds the files that have been outputs.
pub(crate) const WRITTEN: &str = "\0written";
const STDOUT: &str = "\0stdout";

/// The name under which a checkpoint holds a shared resource.
pub(crate) fn resource(name: &str) -> String {
    format!("\0{name}")
}

pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with('\0')
}

fn planned(name: String, plan: Plan, inputs: Vec<Input>) -> Planned {
    let input_schemas = inputs.iter().map(|_| print_schema()).collect();
    Planned {
        name,
        plan,
        inputs,
        input_schemas,
        fingerprint: String::new(),
        outside: 0,
        version: Default::default(),
        max_keys: None,
        lookup_table: false,
        takes_turns: false,
        timeline: Default::default(),
        live_inputs: Vec::new(),
    }
}

/// Writers that files alone feed share one sink, which merges them by time, so their output is the same on every run. Any other
/// writer has its own, so that it waits for no one.
pub(crate) fn add_to(nodes: &mut Vec<Planned>, options: &Options) {
    let mut needs_clock = false;
    for node in nodes.iter_mut().filter(|node| node.inputs.is_empty() && matches!(node.plan.body, Body::Operator(_))) {
        node.inputs.push(Input { from: CLOCK.into(), output: 0, queue: None });
        node.input_schemas.push(print_schema());
        needs_clock = true;
    }
    if needs_clock {
        let plan = Plan::source(Silence, print_schema(), Admission { live: true, ..Admission::default() });
        nodes.insert(0, planned(CLOCK.into(), plan, Vec::new()));
    }

    let stdout = || Plan::sink(Stdout { stand_in: options.stdout.clone(), text: Vec::new() });
    let (mut from_files, mut together, mut sinks) = (HashSet::new(), Vec::new(), Vec::new());
    for node in nodes.iter() {
        let only_files = match node.plan.body {
            Body::Source(_, admission) => {
                node.plan.properties.follows.as_ref().map_or(admission.file, |followed| from_files.contains(followed))
            }
            _ => node.inputs.iter().all(|input| from_files.contains(&input.from)),
        };
        from_files.extend(only_files.then_some(&node.name));
        let input = Input { from: node.name.clone(), output: node.plan.outputs.len(), queue: None };
        match (node.plan.properties.prints, only_files) {
            (true, true) => together.push(input),
            (true, false) => sinks.push(planned(format!("{STDOUT} {}", node.name), stdout(), vec![input])),
            (false, _) => {}
        }
    }
    sinks.extend((!together.is_empty()).then(|| planned(STDOUT.into(), stdout(), together)));
    nodes.extend(sinks);
}

/// A live source that has nothing but its clock.
struct Silence;

impl Source for Silence {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn polls_on_any_thread(&self) -> bool {
        true
    }

    fn poll(&mut self, _: &mut Intake) -> Result<Poll> {
        Ok(Poll::Idle)
    }
}

struct Stdout {
    stand_in: Option<Arc<Mutex<dyn Write + Send>>>,
    text: Vec<u8>,
}

/// The path under which standard output is compared with other files.
pub(crate) fn stdout_path() -> PathBuf {
    "/dev/stdout".into()
}

impl Sink for Stdout {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let schema = print_schema();
        self.text.clear();
        batch.iter().for_each(|tuple| self.text.extend_from_slice(tuple.cell(&schema, 1).bytes()));
        let write = |to: &mut dyn Write| to.write_all(&self.text).and_then(|()| to.flush());
        let result = match &self.stand_in {
            Some(stand_in) => write(&mut *stand_in.lock()),
            None => write(&mut std::io::stdout().lock()),
        };
        result.map_err(|error| match error.kind() {
            std::io::ErrorKind::BrokenPipe => Error::closed_pipe(),
            _ => Error::io("cannot write to standard output", &error),
        })
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
