//! A checked sequence.

use super::parse::{self, Written};
use super::scope::{self, CANDIDATE, Clause, Column, Names, PREVIOUS, STEP, Sum};
use dsm_runtime::expr::{Expr, Syntax};
use dsm_runtime::tuple::Cell;
use dsm_runtime::{Args, Field, Place, Problem, Schema, Snippet, Type, Value};
use std::collections::BTreeSet;

/// What a tuple must be, to satisfy a step.
pub(super) struct Test {
    pub name: String,
    /// Its position among all the steps.
    pub number: usize,
    /// Whether it reads each input.
    pub reads: Vec<bool>,
    pub condition: Option<Expr>,
    /// The condition reads only the tuple, so its outcome is the same for every run.
    pub independent: bool,
}

/// A step that takes tuples, and the `not` steps that follow it.
pub(super) struct Stage {
    pub test: Test,
    pub least: u32,
    pub most: u32,
    pub forbidden: Vec<Test>,
}

impl Stage {
    pub fn tests(&self) -> impl Iterator<Item = &Test> {
        self.forbidden.iter().chain([&self.test])
    }
}

/// Finds the steps that a tuple of one input can satisfy, each being a bit.
pub(super) struct StepFilter {
    /// The steps that read the input, and have no condition that can be tested without a run.
    pub open: u64,
    pub conditions: Vec<(usize, Expr)>,
    /// Where each column lies in the input.
    pub positions: Vec<Option<usize>>,
}

pub(super) struct Pattern {
    pub stages: Vec<Stage>,
    pub sums: Vec<Sum>,
    pub results: Vec<Expr>,
    pub columns: Vec<Column>,
    /// The columns that runs keep of their tuples: `ts`, and those that an expression reads later.
    pub kept: Vec<usize>,
    inputs: Vec<Schema>,
}

impl Pattern {
    /// Checks the body and the definitions, and gives the fields that those define.
    pub fn compile(args: &Args<'_>, keys: &[Field]) -> Result<(Self, Vec<Field>), Problem> {
        let place = Place::Parameter("steps".into(), 0);
        let steps = parse::steps(args.text("steps").unwrap_or_default()).map_err(|problem| problem.within(&place))?;
        let streams = stream_names(args);
        let reads =
            args.all(steps.iter().map(|step| inputs_of(step, &streams).map_err(|problem| problem.within(&place))))?;
        let mut columns = scope::columns(args.inputs());
        let mut names = Names {
            steps: &steps,
            reads: &reads,
            inputs: args.inputs(),
            columns: &columns,
            keys,
            sums: Vec::new(),
            standing: Clause::Result,
        };

        let mut stages: Vec<Stage> = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            names.standing = Clause::Condition(number);
            let compile = |ast| {
                args.compile(&Snippet { ast, place: place.clone() }, Some(Type::Bool), &mut names)
                    .map_err(|problem| args.report(problem))
                    .ok()
            };
            let condition = step.condition.clone().and_then(compile);
            let independent = condition.iter().flat_map(Expr::slots).all(|slot| slot.group == CANDIDATE);
            let test = Test { name: step.name.clone(), number, reads: reads[number].clone(), condition, independent };
            match stages.last_mut().filter(|_| step.negated) {
                Some(stage) => stage.forbidden.push(test),
                None => stages.push(Stage { test, least: step.least, most: step.most, forbidden: Vec::new() }),
            }
        }
        names.standing = Clause::Result;
        let (fields, results): (_, Vec<Expr>) =
            args.define(args.definitions("fields"), &mut names)?.into_iter().unzip();
        let sums = names.sums;

        let tests = stages.iter().flat_map(Stage::tests);
        let exprs =
            tests.flat_map(|test| &test.condition).chain(&results).chain(sums.iter().map(|sum| &sum.call.argument));
        let stored = exprs.flat_map(Expr::slots).filter(|slot| slot.group == PREVIOUS || slot.group >= STEP);
        let kept = Vec::from_iter(stored.map(|slot| slot.index).chain([0]).collect::<BTreeSet<usize>>());
        kept.iter().enumerate().for_each(|(rank, &column)| columns[column].rank = rank);
        Ok((Self { stages, sums, results, columns, kept, inputs: args.inputs().to_vec() }, fields))
    }

    pub fn sieve(&self, input: usize) -> StepFilter {
        let positions = self.columns.iter().map(|column| column.positions[input]).collect();
        let mut sieve = StepFilter { open: 0, conditions: Vec::new(), positions };
        for test in self.stages.iter().flat_map(Stage::tests).filter(|test| test.reads[input]) {
            match test.condition.as_ref().filter(|_| test.independent) {
                Some(condition) => sieve.conditions.push((test.number, condition.clone())),
                None => sieve.open |= 1 << test.number,
            }
        }
        sieve
    }

    /// The value of a column in a tuple from this input.
    #[inline(always)]
    pub fn value<'a>(&self, column: usize, input: usize, cell: Cell<'a>) -> Value<'a> {
        self.columns[column].positions[input].map_or(Value::Null, |at| cell.value(self.inputs[input].fields()[at].ty))
    }

    /// The names of the fields of a stored tuple.
    pub fn kept_names(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().map(|&column| self.columns[column].name.as_str())
    }

    /// Whether a run that has taken all its tuples must still wait for its deadline.
    pub fn ends_in_absence(&self) -> bool {
        self.stages.last().is_some_and(|stage| !stage.forbidden.is_empty())
    }
}

/// What steps call the inputs.
fn stream_names(args: &Args<'_>) -> Vec<String> {
    let given = |input: usize| match &args.snippets("streams").get(input)?.ast.syntax {
        Syntax::Name(path) => Some(path.join(".")),
        _ => None,
    };
    (0..args.inputs().len()).map(|input| given(input).unwrap_or_else(|| args.input_name(input).into())).collect()
}

fn inputs_of(step: &Written, streams: &[String]) -> Result<Vec<bool>, Problem> {
    let Some((stream, span)) = &step.stream else { return Ok(vec![true; streams.len()]) };
    if !streams.contains(stream) {
        let mut problem = Problem::unknown("stream", stream, streams).at(span);
        problem.message = format!("`{stream}` is not among the inputs of this sequence");
        return Err(problem);
    }
    Ok(streams.iter().map(|name| name == stream).collect())
}
