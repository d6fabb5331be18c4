//! A source, a threshold filter and a sink, in memory, beside a bare loop over the same batches.

use crate::measure::{self, Batches};
use crate::report::{figure, goal};
use crate::{Result, Setup};
use dsm_runtime::OperatorSpec;
use std::hint::black_box;
use std::time::Instant;

/// The least work that does the job: it knows that `flowrate` is the last field and is never null, and copies what passes.
fn bare_loop(batches: &Batches) -> (f64, usize) {
    let (start, mut passed, mut output) = (Instant::now(), 0, Vec::new());
    for (batch, _) in batches.0.iter() {
        output.clear();
        for document in batch.iter().map(|tuple| tuple.bytes()) {
            let flowrate = document[..document.len() - 1].last_chunk().map_or(0.0, |bytes| f64::from_le_bytes(*bytes));
            if flowrate > 500.0 {
                output.extend_from_slice(document);
                passed += 1;
            }
        }
        black_box(&output);
    }
    (start.elapsed().as_secs_f64(), passed)
}

/// The plain filter, which other workloads compare themselves with.
pub fn filter() -> OperatorSpec {
    OperatorSpec::new("filter", "high").param("where", "flowrate > 500")
}

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(5_000_000);
    let batches = super::batches(count, 1000)?;
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..setup.rounds() {
        let (dsm, peer) = (measure::in_memory(super::FIELDS, &batches, filter())?, bare_loop(&batches));
        if dsm.1 != peer.1 {
            return Err(format!("dsm passed {} tuples, and the loop {}", dsm.1, peer.1).into());
        }
        ours.push(count as f64 / dsm.0 / 1e6);
        bare.push(count as f64 / peer.0 / 1e6);
    }
    let ratio = figure("dsm", "M tuples/s", ours) / figure("bare loop", "M tuples/s", bare);
    goal("dsm / bare loop", ratio, 0.5..);
    Ok(())
}
