//! Times processes and networks.

use crate::Result;
use dsm_runtime::tuple::{Batch, Tuple};
use dsm_runtime::{
    Admission, Context, Declaration, Intake, Manager, Network, OperatorSpec, Options, Plan, Poll, Sink, SinkStart,
    Source, Stats, Status,
};
use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use wait4::Wait4;

/// What a process used.
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Runs a command to its end.
pub fn process(command: &mut Command) -> Result<Usage> {
    let (start, program) = (Instant::now(), command.get_program().to_string_lossy().into_owned());
    let used = command.spawn().map_err(|error| format!("cannot start {program}: {error}"))?.wait4()?;
    if !used.status.success() {
        return Err(format!("{program} failed: {}", used.status).into());
    }
    let cpu_seconds = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    Ok(Usage {
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds,
        peak_mib: used.rusage.maxrss as f64 / f64::from(1 << 20),
    })
}

/// Batches in order, each with the `ts` of its last tuple.
#[derive(Clone)]
pub struct Batches(pub Arc<[(Arc<Batch>, i64)]>);

impl FromIterator<Batch> for Batches {
    fn from_iter<I: IntoIterator<Item = Batch>>(batches: I) -> Self {
        Self(
            batches
                .into_iter()
                .filter_map(|batch| batch.iter().last().map(Tuple::ts).map(|last| (Arc::new(batch), last)))
                .collect(),
        )
    }
}

/// Runs one operator between a source in memory and a sink that counts. Gives the seconds taken and the count.
pub fn in_memory(fields: &[&str], batches: &Batches, operator: OperatorSpec) -> Result<(f64, usize)> {
    with_stats(fields, batches, operator).map(|(seconds, count, _)| (seconds, count))
}

/// As [`in_memory`], and gives the operator's counters too.
pub fn with_stats(fields: &[&str], batches: &Batches, operator: OperatorSpec) -> Result<(f64, usize, Stats)> {
    with_ontologies(fields, batches, operator, Vec::new())
}

/// As [`with_stats`], with these files in the semantic store. Reading them is not timed.
pub fn with_ontologies(
    fields: &[&str],
    batches: &Batches,
    operator: OperatorSpec,
    ontologies: Vec<std::path::PathBuf>,
) -> Result<(f64, usize, Stats)> {
    network(fields, &[("source", batches)], operator, ontologies, None)
}

/// As [`in_memory`], with an input for each of these named sources.
pub fn merged(fields: &[&str], sources: &[(&'static str, &Batches)], operator: OperatorSpec) -> Result<(f64, usize)> {
    network(fields, sources, operator, Vec::new(), None).map(|(seconds, count, _)| (seconds, count))
}

/// Runs one operator as [`in_memory`] does, and gives its output.
pub fn output(fields: &[&str], batches: &Batches, operator: OperatorSpec) -> Result<Batch> {
    let kept = Kept::default();
    network(fields, &[("source", batches)], operator, Vec::new(), Some(kept.clone()))?;
    Ok(std::mem::take(&mut *kept.lock().map_err(|_| "the sink panicked")?))
}

type Kept = Arc<Mutex<Batch>>;

/// Runs an operator between these sources and a sink.
fn network(
    fields: &[&str],
    sources: &[(&'static str, &Batches)],
    measured: OperatorSpec,
    ontologies: Vec<std::path::PathBuf>,
    kept: Option<Kept>,
) -> Result<(f64, usize, Stats)> {
    let name = measured.name.clone();
    let (mut catalogue, count) = (dsm_catalogue::catalogue(), Arc::new(AtomicUsize::new(0)));
    let batches: HashMap<&str, Batches> = sources.iter().map(|&(name, batches)| (name, batches.clone())).collect();
    let counted = count.clone();
    let admission = Admission { stamped: true, ..Admission::default() };
    catalogue.add(
        Declaration::new("memory", "", move |args| {
            Ok(Plan::source(Memory(batches[args.name()].clone(), 0), args.source_schema()?, admission))
        })
        .inputs(0..=0),
    );
    catalogue.add(Declaration::new("count", "", move |_| Ok(Plan::sink(Count(counted.clone(), kept.clone())))));
    let mut operators: Vec<_> =
        sources.iter().map(|(name, _)| OperatorSpec::new("memory", name).declare(fields)).collect();
    let sink = OperatorSpec::new("count", "sink").input(&name);
    operators.extend([sources.iter().fold(measured, |operator, (name, _)| operator.input(name)), sink]);

    let (mut manager, empty) =
        (Manager::new(catalogue, Options::default()), Network { ontologies, ..Network::default() });
    manager.apply(&empty)?;
    let start = Instant::now();
    manager.apply(&Network { operators, ..empty })?;
    while manager.poll() == Status::Running {
        manager.handle().wait(Duration::from_secs(1));
    }
    let stats = manager.operators().into_iter().find(|info| info.name == name).map(|info| info.stats);
    manager.finish()?;
    Ok((start.elapsed().as_secs_f64(), count.load(Relaxed), stats.unwrap_or_default()))
}

struct Memory(Batches, usize);

impl Source for Memory {
    fn open(&mut self, _: &Context) -> dsm_runtime::Result<()> {
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> dsm_runtime::Result<Poll> {
        let Some((batch, last)) = self.0.0.get(self.1) else { return Ok(Poll::Done) };
        self.1 += 1;
        intake.admit_ordered(batch, *last).map(|()| Poll::More)
    }
}

struct Count(Arc<AtomicUsize>, Option<Kept>);

impl Sink for Count {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, _: &Context) -> dsm_runtime::Result<()> {
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> dsm_runtime::Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> dsm_runtime::Result<()> {
        self.0.fetch_add(std::hint::black_box(batch).len(), Relaxed);
        if let Some(Ok(mut kept)) = self.1.as_ref().map(|kept| kept.lock()) {
            batch.iter().for_each(|tuple| kept.push(tuple));
        }
        Ok(())
    }

    fn flush(&mut self) -> dsm_runtime::Result<()> {
        Ok(())
    }
}
