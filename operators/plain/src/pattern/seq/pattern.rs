//! A checked sequence.

use super::bounds::{Bound, BoundBuilder, Term};
use super::parse::{self, Mode, Step};
use super::scope::{self, CANDIDATE, Clause, Column, Names, PREVIOUS, STEP};
use super::stages::{Exits, Order, Stage, Steps, Wait, numbers};
use super::sums::Sum;
use dsm_runtime::expr::{Ast, Expr, Syntax};
use dsm_runtime::tuple::Cell;
use dsm_runtime::{Args, Field, Place, Problem, Schema, Snippet, Type, Value, time};
use std::collections::BTreeSet;

/// What a tuple must be, to satisfy a step.
pub(super) struct Test {
    pub name: String,
    /// Its position among the steps that take tuples, if it is one.
    pub taker: usize,
    /// Whether it reads each input.
    pub reads: Vec<bool>,
    pub condition: Option<Expr>,
    /// The condition as it is written.
    pub written: String,
    pub bound: Bound,
    /// Conditions with the same meaning hold for the same tuples, also in two patterns.
    pub meaning: String,
}

/// Finds the steps that a tuple of one input can satisfy.
pub(super) struct StepFilter {
    /// The steps that read the input, and have no condition that can be tested without a run.
    pub open: Steps,
    pub conditions: Vec<(usize, Expr)>,
    /// Where each column lies in the input.
    pub positions: Vec<Option<usize>>,
}

pub(super) struct Pattern {
    /// One for each step.
    pub tests: Vec<Test>,
    /// The steps whose conditions read the run. Any other's outcome is the same for all runs.
    pub dependent: Steps,
    pub terms: Vec<Term>,
    pub stages: Vec<Stage>,
    /// The stage of each step that takes tuples.
    pub stage_of_taker: Vec<usize>,
    pub entries: Exits,
    pub lookback: Option<Wait>,
    /// The length of the waits of all stages.
    pub waits: i64,
    pub within: i64,
    pub sums: Vec<Sum>,
    pub results: Vec<Expr>,
    pub columns: Vec<Column>,
    /// The columns that runs keep of their tuples: `ts`, and those that an expression reads later.
    pub kept: Vec<usize>,
    inputs: Vec<Schema>,
    #[cfg(test)]
    pub evaluations: std::cell::Cell<u64>,
}

impl Pattern {
    /// Checks the body and the definitions, and gives the fields that those define.
    pub fn compile(args: &Args<'_>, keys: &[Field], mode: Mode) -> Result<(Self, Vec<Field>), Problem> {
        let place = Place::Parameter("steps".into(), 0);
        let in_body = |problem: Problem| problem.within(&place);
        let snippet = |ast: &Ast| Snippet { ast: ast.clone(), place: place.clone() };
        let body = parse::body(args.text("steps").unwrap_or_default()).map_err(in_body)?;
        let order = Order::of(&body, mode, |ast| wait_length(args, &snippet(ast))).map_err(in_body)?;
        let within = args.duration("within", 1)?;
        for warning in order.warnings(&body, within.unwrap_or(i64::MAX)) {
            args.report(in_body(warning));
        }
        let streams = stream_names(args);
        let reads = args.all(body.steps.iter().map(|step| inputs_of(step, &streams).map_err(in_body)))?;
        let mut columns = scope::columns(args.inputs());
        let mut names = Names {
            compiler: args.compiler(),
            steps: &body.steps,
            reads: &reads,
            inputs: args.inputs(),
            columns: &columns,
            keys,
            sums: Vec::new(),
            standing: Clause::Result,
            is_probing: false,
        };

        let mut tests = Vec::new();
        let mut terms = Vec::new();
        let mut dependent = 0;
        for (number, step) in body.steps.iter().enumerate() {
            names.standing = Clause::Condition(number);
            let mut test = Test {
                name: step.name.clone(),
                taker: names.taker(number),
                reads: reads[number].clone(),
                condition: None,
                written: step.condition.as_ref().map(|ast| args.written(&snippet(ast))).unwrap_or_default(),
                bound: Bound::Nothing,
                meaning: String::new(),
            };
            if let Some(ast) = &step.condition {
                let condition = args.compile(&snippet(ast), Some(Type::Bool), &mut names).unwrap_or_else(|problem| {
                    args.report(problem);
                    Expr::null()
                });
                if condition.slots().iter().any(|slot| slot.group != CANDIDATE) {
                    dependent |= 1 << number;
                    test.bound = BoundBuilder { names: &mut names, step: number, terms: &mut terms }.bound(ast, true);
                }
                test.meaning = names.meaning(format!("{condition:?}"), &condition);
                test.condition = Some(condition);
            }
            tests.push(test);
        }
        names.standing = Clause::Result;
        let (fields, results): (_, Vec<Expr>) =
            args.define(args.definitions("fields"), &mut names)?.into_iter().unzip();
        let sums = names.sums;

        let conditions = tests.iter().flat_map(|test| &test.condition);
        let exprs = conditions.chain(&results).chain(sums.iter().map(Sum::argument));
        let stored = exprs.flat_map(Expr::slots).filter(|slot| slot.group == PREVIOUS || slot.group >= STEP);
        let kept = Vec::from_iter(stored.map(|slot| slot.index).chain([0]).collect::<BTreeSet<usize>>());
        kept.iter().enumerate().for_each(|(rank, &column)| columns[column].rank = rank);

        let Order { stages, entries, lookback } = order;
        let takers = |(index, stage): (usize, &Stage)| numbers(stage.members).map(move |_| index);
        let pattern = Self {
            tests,
            dependent,
            terms,
            stage_of_taker: stages.iter().enumerate().flat_map(takers).collect(),
            waits: stages.last().map_or(0, |stage| stage.waited),
            stages,
            entries,
            lookback,
            within: within.unwrap_or(1),
            sums,
            results,
            columns,
            kept,
            inputs: args.inputs().to_vec(),
            #[cfg(test)]
            evaluations: Default::default(),
        };
        Ok((pattern, fields))
    }

    pub fn sieve(&self, input: usize) -> StepFilter {
        let positions = self.columns.iter().map(|column| column.positions[input]).collect();
        let mut sieve = StepFilter { open: 0, conditions: Vec::new(), positions };
        for (number, test) in self.tests.iter().enumerate().filter(|(_, test)| test.reads[input]) {
            match test.condition.as_ref().filter(|_| self.dependent >> number & 1 == 0) {
                Some(condition) => sieve.conditions.push((number, condition.clone())),
                None => sieve.open |= 1 << number,
            }
        }
        sieve
    }

    /// The type of a column in this input, if it has it.
    #[inline(always)]
    pub fn type_in(&self, column: usize, input: usize) -> Option<Type> {
        self.columns[column].positions[input].map(|at| self.inputs[input].fields()[at].ty)
    }

    /// The value of a column in a tuple from this input.
    #[inline(always)]
    pub fn value<'a>(&self, column: usize, input: usize, cell: Cell<'a>) -> Value<'a> {
        self.type_in(column, input).map_or(Value::Null, |ty| cell.value(ty))
    }

    /// Notes that one run, or one block of runs, has been looked at. Tests measure the cost of a tuple by it.
    #[inline(always)]
    pub fn count_evaluation(&self) {
        #[cfg(test)]
        self.evaluations.set(self.evaluations.get() + 1);
    }
}

/// The milliseconds of a `for`.
fn wait_length(args: &Args<'_>, snippet: &Snippet) -> Result<i64, Problem> {
    match args.compile(snippet, Some(Type::Duration), &mut ())?.eval(&()).as_int() {
        Some(ms @ 1..) => Ok(ms.min(time::MAX - time::MIN)),
        None if args.awaits_env() => Ok(1),
        _ => Err(snippet.blame(Problem::new("`for` must be at least 1ms"))),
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

fn inputs_of(step: &Step, streams: &[String]) -> Result<Vec<bool>, Problem> {
    let Some((stream, span)) = &step.stream else { return Ok(vec![true; streams.len()]) };
    if !streams.contains(stream) {
        let mut problem = Problem::unknown("stream", stream, streams).at(span);
        problem.message = format!("`{stream}` is not among the inputs of this sequence");
        return Err(problem);
    }
    Ok(streams.iter().map(|name| name == stream).collect())
}
