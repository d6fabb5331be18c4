//! The names that a sequence's conditions and results can use.

use super::parse::Written;
use crate::window::call::{Call, FUNCTIONS};
use dsm_runtime::expr::{Ast, Compiler, Scope, Slot, Syntax};
use dsm_runtime::{Field, Problem, Schema, Type, Value};

/// Slots in this group are fields of the tuple in hand.
pub(super) const CANDIDATE: usize = 0;
/// Fields of the run's latest tuple.
pub(super) const PREVIOUS: usize = 1;
/// The run's sums.
pub(super) const SUM: usize = 2;
/// The `start` (index 0) and `ts` (index 1) of a match.
pub(super) const MATCH: usize = 3;
/// This group and those after it are fields of the last tuple of each step that takes tuples.
pub(super) const STEP: usize = 4;

/// A field, wherever it lies in each input. A slot's index for a field is its position among these.
pub(super) struct Column {
    pub name: String,
    pub positions: Vec<Option<usize>>,
    /// Its position in a stored tuple, if it is kept.
    pub rank: usize,
}

pub(super) fn columns(inputs: &[Schema]) -> Vec<Column> {
    let mut seen = std::collections::HashSet::new();
    let names = inputs.iter().flat_map(Schema::names).filter(|name| seen.insert(*name));
    names
        .map(|name| Column {
            name: name.into(),
            positions: inputs.iter().map(|input| input.index_of(name)).collect(),
            rank: 0,
        })
        .collect()
}

/// A function of all the tuples that one step has taken.
pub(super) struct Sum {
    /// Which of the steps that take tuples.
    pub stage: usize,
    pub call: Call,
}

/// Where an expression stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clause {
    /// In the condition of this step.
    Condition(usize),
    /// In the argument of a sum over this step.
    Argument(usize),
    Result,
}

pub(super) struct Names<'a> {
    pub steps: &'a [Written],
    /// For each step, whether it reads each input.
    pub reads: &'a [Vec<bool>],
    pub inputs: &'a [Schema],
    pub columns: &'a [Column],
    pub keys: &'a [Field],
    pub sums: Vec<Sum>,
    pub standing: Clause,
}

impl Names<'_> {
    fn step(&self, name: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.name == name)
    }

    fn stage(&self, step: usize) -> usize {
        self.steps[..step].iter().filter(|step| !step.negated).count()
    }

    fn own(&self) -> Option<usize> {
        if let Clause::Condition(step) | Clause::Argument(step) = self.standing { Some(step) } else { None }
    }

    /// The types that a field has in the streams of a step, or of any.
    fn types(&self, step: Option<usize>, name: &str) -> Vec<Type> {
        let inputs =
            self.inputs.iter().enumerate().filter(|(input, _)| step.is_none_or(|step| self.reads[step][*input]));
        inputs.filter_map(|(_, schema)| schema.index_of(name).map(|index| schema.fields()[index].ty)).collect()
    }

    fn field(&self, group: usize, step: Option<usize>, name: &str) -> Option<(Slot, Type)> {
        let types = self.types(step, name);
        let ty = types.iter().try_fold(*types.first()?, |ty, other| ty.unify(*other))?;
        Some((Slot { group, index: self.columns.iter().position(|column| column.name == name)? }, ty))
    }

    /// Why the tuples of this step cannot be used here.
    fn barred(&self, step: usize) -> Option<Problem> {
        let name = &self.steps[step].name;
        match self.own() {
            Some(own) if step > own => Some(Problem::new(format!("`{name}` is a later step, so it has no tuple yet"))),
            own if self.steps[step].negated && own != Some(step) => {
                Some(Problem::new(format!("`{name}` is a `not` step, so it never has a tuple")))
            }
            _ => None,
        }
    }

    /// The last step that an expression names.
    fn last_named(&self, ast: &Ast) -> Option<usize> {
        let own =
            if let Syntax::Name(path) = &ast.syntax { self.step(&path[0]).filter(|_| path.len() > 1) } else { None };
        ast.children().into_iter().filter_map(|child| self.last_named(child)).chain(own).max()
    }

    fn sum(&mut self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Option<Result<(Slot, Type), Problem>> {
        let whole =
            arguments.first().and_then(Ast::as_name).and_then(|name| self.step(name)).filter(|_| name == "count");
        let Some(step) = whole.or_else(|| self.last_named(arguments.first()?)) else {
            return Some(Err(
                Problem::new(format!("`{name}` sums up one step here")).hint("name it, as in `count(b)` or `avg(b.x)`")
            ));
        };
        let negated = || self.steps[step].negated.then(|| Problem::new("a `not` step has no tuples to sum up"));
        if let Some(problem) = self.barred(step).or_else(negated) {
            return Some(Err(problem));
        }
        let always = [Ast { syntax: Syntax::Literal(Value::Bool(true)), span: 0..0 }];
        let outer = std::mem::replace(&mut self.standing, Clause::Argument(step));
        let call = Call::compile(
            compiler,
            name,
            if whole.is_some() && arguments.len() == 1 { &always } else { arguments },
            self,
        );
        self.standing = outer;
        Some(call?.and_then(|call| {
            if call.function.is_carried() {
                return Err(Problem::new(format!("`{name}` needs a window")).hint("use it in `aggregate`"));
            }
            let (stage, ty) = (self.stage(step), call.ty);
            let known = self.sums.iter().position(|sum| sum.stage == stage && sum.call.signature() == call.signature());
            let index = known.unwrap_or(self.sums.len());
            self.sums.extend(known.is_none().then_some(Sum { stage, call }));
            Ok((Slot { group: SUM, index }, ty))
        }))
    }
}

impl Scope for Names<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        match (path, self.own()) {
            ([name], Some(own)) => self.field(CANDIDATE, Some(own), name),
            ([name], None) => match ["start", "ts"].iter().position(|known| known == name) {
                Some(index) => Some((Slot { group: MATCH, index }, Type::Time)),
                None => self.field(PREVIOUS, None, name).filter(|_| self.keys.iter().any(|key| key.name == *name)),
            },
            ([prev, name], _) if prev == "prev" => self.field(PREVIOUS, None, name),
            ([step, name], own) => {
                let step = self.step(step).filter(|&step| self.barred(step).is_none())?;
                self.field(if own == Some(step) { CANDIDATE } else { STEP + self.stage(step) }, Some(step), name)
            }
            _ => None,
        }
    }

    fn names(&self) -> Vec<String> {
        let steps = (0..self.steps.len())
            .filter(|&step| self.barred(step).is_none())
            .map(|step| (self.steps[step].name.as_str(), Some(step)));
        let fields = |step| {
            self.columns.iter().map(|column| &column.name).filter(move |name| !self.types(step, name).is_empty())
        };
        let dotted = steps
            .chain([("prev", None)])
            .flat_map(|(owner, step)| fields(step).map(move |name| format!("{owner}.{name}")));
        let bare: Vec<String> = match self.own() {
            Some(own) => fields(Some(own)).cloned().collect(),
            None => self.keys.iter().map(|key| key.name.clone()).chain(["start".into(), "ts".into()]).collect(),
        };
        dotted.chain(bare).collect()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        let (name, named) = (path.last()?, self.step(&path[0]));
        let step = if path.len() == 1 { self.own() } else { named };
        match path {
            [_] if named.is_some() => Some(
                Problem::new(format!("`{name}` is a step")).hint(format!("name one of its fields, as in `{name}.ts`")),
            ),
            [_, _] if named.is_some_and(|step| self.barred(step).is_some()) => self.barred(named?),
            [owner, _] if named.is_none() && owner != "prev" => {
                Some(Problem::unknown("step", owner, self.steps.iter().map(|step| &step.name)))
            }
            _ if self.types(step, name).is_empty() => None,
            [_] if step.is_none() => Some(
                Problem::new(format!("a match has a `{name}` for each step"))
                    .hint(format!("say which, as in `{}.{name}`", self.steps[0].name)),
            ),
            _ => Some(
                Problem::new(format!("`{name}` has different types in the inputs"))
                    .hint("tie the step to one of them with `in`"),
            ),
        }
    }

    fn call(
        &mut self,
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
    ) -> Option<Result<(Slot, Type), Problem>> {
        let compares = matches!(name, "min" | "max") && arguments.len() > 1;
        (FUNCTIONS.contains(&name) && !compares && !matches!(self.standing, Clause::Argument(_)))
            .then(|| self.sum(compiler, name, arguments))?
    }

    fn functions(&self) -> Vec<String> {
        FUNCTIONS.map(String::from).into()
    }
}
