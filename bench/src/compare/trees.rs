//! A Hoeffding tree that predicts each generated row and then learns from it, beside MOA's.

use super::Peer;
use super::contest::{Contest, DSM, Digest, Round, dsm_startup};
use super::results::Target;
use crate::measure::{self, Batches};
use crate::workloads::dtree::{GENERATORS, Generator};
use crate::{Result, Setup, workloads};
use dsm_runtime::tuple::Tuple;
use std::path::Path;

/// Writes the rows for MOA, without their stamps, under a header of declarations.
fn write_rows(path: &Path, generator: &Generator, batches: &Batches) -> Result<()> {
    let schema = generator.schema()?;
    let row = |tuple: Tuple<'_>| tuple.values(&schema).skip(1).map(|value| value.to_string()).collect::<Vec<_>>();
    let rows = batches.0.iter().flat_map(|(batch, _)| batch.iter()).map(|tuple| row(tuple).join(","));
    workloads::write_lines(path, [generator.declared()[1..].join(",")].into_iter().chain(rows))
}

fn run(setup: &Setup, generator: &Generator) -> Result<()> {
    let (count, fields) = (setup.size(1_000_000), generator.declared());
    let call = format!("dtree(label: class, features: [{}])", generator.features().join(", "));
    let batches = generator.batches(count)?;
    let mut contest = Contest::new(setup, count);
    contest.add(DSM, Some(dsm_startup(setup, &fields, &call)?), |_| {
        let (seconds, count, stats) = measure::with_stats(&fields, &batches, generator.tree())?;
        let accuracy = *stats.measures.get("accuracy").ok_or("the tree has no accuracy")?;
        Ok(Round { seconds, accuracy, digest: Digest::of_count(count), ..Round::default() })
    });
    if contest.invites(Peer::Moa) {
        write_rows(&setup.scratch.path().join("rows.csv"), generator, &batches)?;
        contest.add_worker(Peer::Moa, "tree", "rows.csv")?;
    }
    contest.run(Some(Digest::of_count(count)))?;
    let accuracy = contest.measure("accuracy", "%", |round| 100.0 * round.accuracy).aiming(Target::PointsAtLeast(-0.5));
    let measures = vec![contest.rate().aiming(Target::TimesAtLeast(3.0)), accuracy];
    contest.record(&generator.name.to_lowercase(), &format!("VFDT on {}", generator.name), measures)
}

pub fn sea(setup: &Setup) -> Result<()> {
    run(setup, &GENERATORS[0])
}

pub fn agrawal(setup: &Setup) -> Result<()> {
    run(setup, &GENERATORS[1])
}
