//! Runs the runtime's checker, and then the checks that need the outputs that it works out.

use super::Lowering;
use crate::source::Site;
use crate::syntax::Word;
use dsm_runtime::{CheckOptions, Checked, Input, OperatorSpec, Place, Problem, ProblemKind, Subject, expr};
use std::collections::{BTreeSet, HashMap};

/// What the source asks of operators' outputs, and the network cannot express.
#[derive(Default)]
pub(super) struct Demands<'a> {
    /// An operator, and where each of its first outputs is named or used.
    pub outputs: Vec<(String, Vec<Site>)>,
    /// A declaration on an alias of a stream that has one already.
    pub fields: Vec<(Input, &'a Word, &'a [Site])>,
}

impl Demands<'_> {
    /// Notes that a call is used as a stream.
    pub fn first_output(&mut self, (output, site): &(Option<Input>, Site)) {
        self.outputs.extend(output.iter().map(|output| (output.from.clone(), vec![*site])));
    }
}

impl Lowering<'_> {
    pub(super) fn verify(&mut self, allow_dormant: bool) {
        if self.findings.is_full() {
            return;
        }
        let checked = dsm_runtime::check(
            &self.network,
            self.catalogue,
            &CheckOptions { allow_dormant, ..CheckOptions::default() },
        );
        for problem in &checked.problems {
            if !self.is_echo(problem, &checked) {
                self.findings.report(self.origins.find(problem), problem.clone());
            }
        }
        for (operator, sites) in std::mem::take(&mut self.demands.outputs) {
            self.count_outputs(&operator, &sites, &checked);
        }
        for (output, name, fields) in std::mem::take(&mut self.demands.fields) {
            self.find_fields(&output, name, fields, &checked);
        }
        if !self.findings.has_errors() {
            self.network.operators = producers_first(std::mem::take(&mut self.network.operators));
        }
    }

    /// Whether a problem follows from one that is reported in the source's own terms.
    fn is_echo(&self, problem: &Problem, checked: &Checked) -> bool {
        match (&problem.subject, &problem.place) {
            (Subject::Network, _) => self.findings.has_errors() && problem.kind != ProblemKind::Override,
            (Subject::Operator(name), Place::Input(index)) => {
                self.network.operator(name).and_then(|spec| spec.inputs.get(*index)).is_some_and(|input| {
                    let lacks_output =
                        checked.outputs(&input.from).is_some_and(|outputs| input.output >= outputs.len());
                    lacks_output || self.network.operator(&input.from).is_none()
                })
            }
            _ => false,
        }
    }

    fn count_outputs(&mut self, operator: &str, sites: &[Site], checked: &Checked) {
        let (Some(outputs), Some(spec)) = (checked.outputs(operator), self.network.operator(operator)) else { return };
        let kind = &spec.kind;
        let count = outputs.len();
        let (site, problem) = match sites.get(count) {
            Some(&site) if count == 0 => {
                let problem = Problem::new(format!("`{kind}` has no output"));
                (site, problem.hint("let it end a statement of its own; a stream can feed any number of operators"))
            }
            Some(&site) => {
                let plural = if count == 1 { "" } else { "s" };
                (site, Problem::new(format!("this `{kind}` has {count} output{plural}, but {} are named", sites.len())))
            }
            None if count > sites.len() + 1 => {
                let problem = Problem::new(format!(
                    "this `{kind}` has {count} outputs, and the last {} are dropped",
                    count - sites.len()
                ));
                (sites[0], problem.hint(format!("name them, as in `a, b = {kind}(…);`")).as_warning())
            }
            None => return,
        };
        self.findings.report(site, problem);
    }

    fn find_fields(&mut self, output: &Input, name: &Word, fields: &[Site], checked: &Checked) {
        let Some(schema) = checked.outputs(&output.from).and_then(|outputs| outputs.get(output.output)) else { return };
        for wanted in fields.iter().filter_map(|&field| expr::parse_declaration(self.sources.text(field)).ok()) {
            let problem = match schema.find(&wanted.name).map(|index| schema.fields()[index].ty) {
                Ok(found) if found == wanted.ty => continue,
                Ok(found) => {
                    let declared = wanted.ty.with_article();
                    let found = found.with_article();
                    Problem::new(format!("`{}` is declared as {declared}, but here it is {found}", wanted.name))
                }
                Err(mut problem) => {
                    problem.message = format!("the declared field `{}` is not in this stream", wanted.name);
                    problem
                }
            };
            self.findings.report(name.site, problem);
        }
    }
}

/// Keeps the order of the source as far as it can. The network has passed the check, so it has no cycle.
fn producers_first(specs: Vec<OperatorSpec>) -> Vec<OperatorSpec> {
    let mut consumers = HashMap::<&str, Vec<usize>>::new();
    for (at, spec) in specs.iter().enumerate() {
        spec.inputs.iter().for_each(|input| consumers.entry(&input.from).or_default().push(at));
    }
    let mut waits_for: Vec<usize> = specs.iter().map(|spec| spec.inputs.len()).collect();
    let mut ready: BTreeSet<usize> = (0..specs.len()).filter(|&at| waits_for[at] == 0).collect();
    let mut sorted = Vec::new();
    while let Some(at) = ready.pop_first() {
        sorted.push(specs[at].clone());
        for consumer in consumers.remove(specs[at].name.as_str()).unwrap_or_default() {
            waits_for[consumer] -= 1;
            ready.extend((waits_for[consumer] == 0).then_some(consumer));
        }
    }
    sorted
}
