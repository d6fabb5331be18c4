//! Puts producers before their consumers, and finds the names and links that prevent it.

use crate::{Network, OperatorSpec, Place, Problem, ProblemKind, Subject};
use std::collections::{BTreeSet, HashMap};

/// The operators that are on no cycle and behind none. Where the links leave a choice, the order is the network's.
pub(super) fn producers_first<'a>(network: &'a Network, problems: &mut Vec<Problem>) -> Vec<&'a OperatorSpec> {
    let specs = &network.operators;
    let mut report =
        |at: usize, problem: Problem| problems.push(problem.about(Subject::Operator(specs[at].name.clone())));
    let mut positions = HashMap::new();
    for (at, spec) in specs.iter().enumerate() {
        if spec.name.is_empty() || spec.name.contains(char::is_control) {
            report(at, Problem::new(format!("{:?} cannot be the name of an operator", spec.name)));
        } else if positions.insert(spec.name.as_str(), at).is_some() {
            report(at, Problem::new(format!("there are two operators named `{}`", spec.name)));
        }
    }
    let (mut waits_for, mut consumers) = (vec![0usize; specs.len()], vec![Vec::new(); specs.len()]);
    for (at, spec) in specs.iter().enumerate() {
        for (index, input) in spec.inputs.iter().enumerate() {
            match positions.get(input.from.as_str()) {
                Some(&producer) => {
                    consumers[producer].push(at);
                    waits_for[at] += 1;
                }
                None => report(
                    at,
                    Problem::unknown("stream", &input.from, specs.iter().map(|spec| &spec.name))
                        .within(&Place::Input(index)),
                ),
            }
        }
    }

    let mut ready: BTreeSet<usize> = (0..specs.len()).filter(|&at| waits_for[at] == 0).collect();
    let mut order = Vec::new();
    while let Some(at) = ready.pop_first() {
        order.push(&specs[at]);
        for &consumer in &consumers[at] {
            waits_for[consumer] -= 1;
            if waits_for[consumer] == 0 {
                ready.insert(consumer);
            }
        }
    }

    // Each operator left has an input that is left too, so following those must come round.
    let stuck_input = |at: usize| {
        specs[at]
            .inputs
            .iter()
            .filter_map(|input| positions.get(input.from.as_str()).copied())
            .find(|&from| waits_for[from] > 0)
    };
    let mut seen = vec![false; specs.len()];
    for start in (0..specs.len()).filter(|&at| waits_for[at] > 0) {
        let (mut path, mut next) = (Vec::new(), Some(start));
        while let Some(at) = next.filter(|&at| !seen[at]) {
            seen[at] = true;
            path.push(at);
            next = stuck_input(at);
        }
        if let Some(first) = path.iter().position(|&at| Some(at) == next) {
            let names: Vec<&str> =
                [path[first]].iter().chain(path[first..].iter().rev()).map(|&at| specs[at].name.as_str()).collect();
            let problem = Problem::new(format!("these streams form a cycle: {}", names.join(" -> ")));
            report(path[first], problem.of_kind(ProblemKind::Cycle));
        }
    }
    order
}
