//! The cost of a tuple in a short window, beside one that is a hundred times as long.

use crate::report::{figure, goal};
use crate::{Result, Setup, measure};
use dsm_runtime::OperatorSpec;

pub fn run(setup: &Setup) -> Result<()> {
    let count = setup.size(2_000_000);
    let batches = super::batches(count, 100)?;
    for windows in [
        ["batch(1min)", "batch(100min)"],
        ["hopping(1min, 10s)", "hopping(100min, 10s)"],
        ["sliding(10s)", "sliding(1000s)"],
    ] {
        let mut costs = [Vec::new(), Vec::new()];
        for _ in 0..setup.rounds() {
            for (window, costs) in windows.iter().zip(&mut costs) {
                let fields = ["mean = avg(flowrate)", "peak = max(flowrate)"];
                let aggregate = OperatorSpec::new("aggregate", "means")
                    .param("fields", fields)
                    .param("by", "sensorID")
                    .param("window", *window);
                costs.push(measure::in_memory(super::FIELDS, &batches, aggregate)?.0 * 1e9 / count as f64);
            }
        }
        let [short, long] = costs;
        let short = figure(windows[0], "ns a tuple", short);
        goal("long / short", figure(windows[1], "ns a tuple", long) / short, ..=2.0);
    }
    Ok(())
}
