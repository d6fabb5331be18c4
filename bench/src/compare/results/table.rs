//! The outcomes as Markdown.

use super::{Figure, Measure, Outcome};

fn row(outcome: &Outcome, measure: &Measure) -> String {
    let named = |figure: &Figure| match figure.side.as_str() {
        crate::compare::contest::DSM => figure.text(),
        side => format!("{side}: {}", figure.text()),
    };
    let cell = |figures: &[Figure]| figures.iter().map(named).collect::<Vec<_>>().join("<br>");
    let (ours, others) = measure.figures.split_at(1);
    let what = format!("{}: {}", outcome.title, measure.name);
    format!("| {} |", [what, measure.unit.clone(), cell(ours), cell(others), measure.comparison()].join(" | "))
}

/// A row for each product, with the range of its start-up times over the workloads.
fn startups(outcomes: &[Outcome]) -> Vec<String> {
    let mut products: Vec<(String, Vec<f64>)> = Vec::new();
    for side in outcomes.iter().flat_map(|outcome| &outcome.sides) {
        let Some(startup) = side.startup_ms else { continue };
        let product = format!("{} | {}", side.name, side.version);
        match products.iter_mut().find(|(known, _)| *known == product) {
            Some((_, startups)) => startups.push(startup),
            None => products.push((product, vec![startup])),
        }
    }
    let row = |(product, startups): (String, _)| format!("| {product} | {} |", Figure::new("", startups).text());
    products.into_iter().map(row).collect()
}

pub fn markdown(outcomes: &[Outcome]) -> String {
    let mut lines: Vec<String> =
        vec!["| Workload | Unit | dsm | Beside | Ratio |".into(), "|---|---|---|---|---|".into()];
    lines.extend(outcomes.iter().flat_map(|outcome| outcome.measures.iter().map(|measure| row(outcome, measure))));
    lines.extend(["", "| Product | Version | Start-up, ms |", "|---|---|---|"].map(String::from));
    lines.extend(startups(outcomes));

    let mut machines: Vec<&str> = outcomes.iter().map(|outcome| outcome.machine.as_str()).collect();
    machines.sort_unstable();
    machines.dedup();
    lines.push(format!("\nFigures are medians, with the range in brackets. Measured on: {}.", machines.join("; ")));
    for outcome in outcomes {
        lines.extend(outcome.missing.iter().map(|missing| format!("\nLeft out of \"{}\": {missing}.", outcome.title)));
    }
    lines.join("\n") + "\n"
}
