//! A source, a threshold filter and a sink, in memory, beside a bare loop over the same batches.

use crate::measure::{self, Batches};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::OperatorSpec;
use std::hint::black_box;
use std::time::Instant;

/// A loop that knows that `flowrate` is the last field and is never null. `keep` copies a document if it passes.
fn bare_loop(batches: &Batches, keep: impl Fn(&mut Vec<u8>, &[u8], bool)) -> (f64, usize) {
    let (start, mut passed, mut output) = (Instant::now(), 0, Vec::new());
    for (batch, _) in batches.0.iter() {
        output.clear();
        for document in batch.iter().map(|tuple| tuple.bytes()) {
            let flowrate = document[..document.len() - 1].last_chunk().map_or(0.0, |bytes| f64::from_le_bytes(*bytes));
            keep(&mut output, document, flowrate > 500.0);
            passed += usize::from(flowrate > 500.0);
        }
        black_box(&output);
    }
    (start.elapsed().as_secs_f64(), passed)
}

fn copy_if(output: &mut Vec<u8>, document: &[u8], passes: bool) {
    if passes {
        output.extend_from_slice(document);
    }
}

/// The trick that dsm's filter uses too, for a ceiling.
fn copy_without_a_branch(output: &mut Vec<u8>, document: &[u8], passes: bool) {
    let kept = output.len() + document.len() * usize::from(passes);
    output.extend_from_slice(document);
    output.truncate(kept);
}

/// The plain filter, which other workloads compare themselves with.
pub fn filter() -> OperatorSpec {
    OperatorSpec::new("filter", "high").param("where", "flowrate > 500")
}

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(5_000_000);
    let batches = super::batches(count, 1000)?;
    let mut rates = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..setup.rounds() {
        let dsm = measure::in_memory(super::FIELDS, &batches, filter())?;
        for (rates, (seconds, passed)) in
            rates.iter_mut().zip([dsm, bare_loop(&batches, copy_if), bare_loop(&batches, copy_without_a_branch)])
        {
            if passed != dsm.1 {
                return Err(format!("dsm passed {} tuples, and a loop {passed}", dsm.1).into());
            }
            rates.push(count as f64 / seconds / 1e6);
        }
    }
    let [ours, bare, ceiling] = rates;
    let ratio = figure("dsm", "M tuples/s", ours) / figure("bare loop", "M tuples/s", bare);
    figure("bare loop, tuned to have no branch", "M tuples/s", ceiling);
    goal("dsm / bare loop", ratio, 0.5..);
    Ok(())
}
