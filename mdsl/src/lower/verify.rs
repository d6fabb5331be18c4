//! Runs the runtime's checker, and then the checks that need the outputs that it works out.

use super::Lowering;
use super::definitions::is_trial;
use super::types::Fields;
use crate::origins::Position;
use crate::source::Site;
use dsm_runtime::{CheckOptions, Checked, Input, OperatorSpec, Place, Problem, ProblemKind, Subject};
use std::collections::{BTreeSet, HashMap};

/// What the source asks of operators' outputs, and the network cannot express.
#[derive(Default)]
pub(super) struct Demands {
    /// An operator, and where each of its first outputs is named or used.
    pub outputs: Vec<(String, Vec<Site>)>,
    pub fields: Vec<WantedFields>,
}

/// Fields that a stream must have.
pub(super) struct WantedFields {
    pub output: Input,
    pub fields: Fields,
    pub position: Position,
    pub by: Demander,
}

pub(super) enum Demander {
    /// One on an alias of a stream that has a declaration already.
    Declaration,
    /// The defined operator of this name, which these calls lead into.
    Call(String, Vec<Site>),
}

pub(super) fn too_many_names(kind: &str, outputs: usize, names: usize) -> Problem {
    if outputs == 0 {
        let hint = "let it end a statement of its own; a stream can feed any number of operators";
        return Problem::new(format!("`{kind}` has no output")).hint(hint);
    }
    let plural = if outputs == 1 { "" } else { "s" };
    Problem::new(format!("this `{kind}` has {outputs} output{plural}, but {names} are named"))
}

impl Demands {
    /// Notes that a call is used as a stream.
    pub fn first_output(&mut self, (output, site): &(Option<Input>, Site)) {
        self.outputs.extend(output.iter().map(|output| (output.from.clone(), vec![*site])));
    }
}

impl Lowering<'_> {
    pub(super) fn verify(&mut self, trials: Vec<OperatorSpec>, allow_dormant: bool) {
        if self.findings.is_full() {
            return;
        }
        self.network.operators.extend(trials);
        let checked = dsm_runtime::check(
            &self.network,
            self.catalogue,
            &CheckOptions { allow_dormant, ..CheckOptions::default() },
        );
        let mut unfit_calls = Vec::new();
        for wanted in std::mem::take(&mut self.demands.fields) {
            if let (false, Demander::Call(_, calls)) = (self.find_fields(&wanted, &checked), wanted.by) {
                unfit_calls.push(calls);
            }
        }
        // A mistake in a definition is shown there, and not again for its calls.
        let mut problems: Vec<&Problem> = checked.problems.iter().collect();
        problems.sort_by_key(
            |it| !matches!(&it.subject, Subject::Operator(name) | Subject::Variable(_, name) if is_trial(name)),
        );
        for problem in problems {
            let position = self.origins.find(problem);
            let is_in_unfit_call = position
                .as_ref()
                .is_some_and(|position| unfit_calls.iter().any(|calls| position.calls.starts_with(calls)));
            if !is_in_unfit_call
                && !self.is_echo(problem, &checked)
                && !self.depends_on_call(problem, position.as_ref())
            {
                self.findings.report_at(position, problem.clone());
            }
        }
        for (operator, sites) in std::mem::take(&mut self.demands.outputs) {
            self.count_outputs(&operator, &sites, &checked);
        }
        self.note_outcome(checked);
        self.forget_trials();
        if !self.findings.may_have_gaps() {
            self.network.operators = producers_first(std::mem::take(&mut self.network.operators));
        }
    }

    /// Whether a problem follows from one that is reported in the source's own terms.
    fn is_echo(&self, problem: &Problem, checked: &Checked) -> bool {
        match (&problem.subject, &problem.place) {
            (Subject::Network, _) => self.findings.may_have_gaps() && problem.kind != ProblemKind::Override,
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
        if let Some(kind) = self.instances.sinks.get(operator) {
            return self.findings.report(sites[0], too_many_names(kind, 0, 1));
        }
        let (Some(outputs), Some(spec)) = (checked.outputs(operator), self.network.operator(operator)) else { return };
        let kind = &spec.kind;
        let count = outputs.len();
        let (site, problem) = match sites.get(count) {
            Some(&site) => (site, too_many_names(kind, count, sites.len())),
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

    /// Gives whether none is lacking.
    fn find_fields(&mut self, wanted: &WantedFields, checked: &Checked) -> bool {
        let outputs = checked.outputs(&wanted.output.from);
        let Some(schema) = outputs.and_then(|outputs| outputs.get(wanted.output.output)) else { return true };
        let mut fits = true;
        for field in wanted.fields.iter() {
            let name = &field.name;
            let declared = field.ty.with_article();
            let problem = match (schema.find(name).map(|index| schema.fields()[index].ty), &wanted.by) {
                (Ok(found), _) if found == field.ty => continue,
                (Ok(found), Demander::Call(..)) if found.serves_as(field.ty) => continue,
                (Ok(found), Demander::Call(kind, _)) => Problem::new(format!(
                    "`{kind}` needs `{name}` as {declared}, but here it is {}",
                    found.with_article()
                )),
                (Ok(found), Demander::Declaration) => {
                    Problem::new(format!("`{name}` is declared as {declared}, but here it is {}", found.with_article()))
                }
                (Err(mut problem), by) => {
                    problem.message = match by {
                        Demander::Call(kind, _) => {
                            format!("`{kind}` needs the field `{name}`, which is not in this stream")
                        }
                        Demander::Declaration => format!("the declared field `{name}` is not in this stream"),
                    };
                    problem
                }
            };
            self.findings.report_at(Some(wanted.position.clone()), problem);
            fits = false;
        }
        fits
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
