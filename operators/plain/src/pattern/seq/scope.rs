//! The names that a sequence's conditions and results can use.

use super::parse::{Effect, Step};
use super::sums::{Formula, Sum};
use crate::window::call::{Call, FUNCTIONS};
use dsm_runtime::expr::{Ast, Compiler, Expr, Scope, Slot, Syntax, function_names};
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
    pub compiler: Compiler<'a>,
    pub steps: &'a [Step],
    /// For each step, whether it reads each input.
    pub reads: &'a [Vec<bool>],
    pub inputs: &'a [Schema],
    pub columns: &'a [Column],
    pub keys: &'a [Field],
    pub sums: Vec<Sum>,
    pub standing: Clause,
    /// Whether what is being compiled is only looked at, and so must draw no warning.
    pub is_probing: bool,
}

type Found = Result<(Slot, Type), Problem>;

impl Names<'_> {
    fn step(&self, name: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.name == name)
    }

    /// How many steps that take tuples come before this one.
    pub fn taker(&self, step: usize) -> usize {
        self.steps[..step].iter().filter(|step| step.effect == Effect::Taken).count()
    }

    /// Whether this step's name stands for the tuple in hand. In its `until` it does, if that reads the same streams.
    fn is_in_hand(&self, step: usize) -> bool {
        self.own()
            .is_some_and(|own| self.steps[own].name == self.steps[step].name && self.reads[own] == self.reads[step])
    }

    /// Compiles a part of an expression, to learn its type and what it reads.
    pub fn probe(&mut self, ast: &Ast) -> Option<Expr> {
        let compiler = self.compiler;
        let was_probing = std::mem::replace(&mut self.is_probing, true);
        let expr = compiler.compile(ast, self);
        self.is_probing = was_probing;
        expr.ok()
    }

    /// What a compiled expression means, in words that stay the same when fields and steps move. `dump` is the debug
    /// text of what holds it.
    pub fn meaning(&self, dump: String, expr: &Expr) -> String {
        let mut text = dump;
        for slot in expr.slots() {
            let meaning = match slot.group {
                SUM => format!("({})", self.sums[slot.index].meaning),
                MATCH => continue,
                group => {
                    let name = &self.columns[slot.index].name;
                    let mut types: Vec<String> = self.types(None, name).iter().map(Type::to_string).collect();
                    types.sort();
                    types.dedup();
                    format!("({group} {name:?} {types:?})")
                }
            };
            text = text.replace(&format!("{slot:?}"), &meaning);
        }
        text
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
            own if self.steps[step].effect != Effect::Taken && own != Some(step) => {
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

    /// Compiles what is worked out for each tuple of a step, and gives the slot of the result.
    fn sum_over(&mut self, step: usize, compile: impl FnOnce(&mut Self) -> Result<(Formula, Type), Problem>) -> Found {
        if let Some(problem) = self.barred(step) {
            return Err(problem);
        }
        if self.steps[step].effect != Effect::Taken {
            return Err(Problem::new("a `not` step has no tuples to sum up"));
        }
        let outer = std::mem::replace(&mut self.standing, Clause::Argument(step));
        let compiled = compile(self);
        self.standing = outer;
        let (formula, ty) = compiled?;
        let mut sum = Sum { taker: self.taker(step), formula, meaning: String::new() };
        sum.meaning = self.meaning(format!("{} {:?}", sum.taker, sum.formula), sum.argument());
        let index = self.sums.iter().position(|known| known.meaning == sum.meaning).unwrap_or_else(|| {
            self.sums.push(sum);
            self.sums.len() - 1
        });
        Ok((Slot { group: SUM, index }, ty))
    }

    fn sum(&mut self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Found {
        let unnamed =
            || Problem::new(format!("`{name}` sums up one step here")).hint("name it, as in `count(b)` or `avg(b.x)`");
        let first = arguments.first().ok_or_else(unnamed)?;
        let whole = first.as_name().and_then(|name| self.step(name)).filter(|_| name == "count");
        let step = whole.or_else(|| self.last_named(first)).ok_or_else(unnamed)?;
        let always = [Ast { syntax: Syntax::Literal(Value::Bool(true)), span: 0..0 }];
        let arguments = if whole.is_some() && arguments.len() == 1 { &always[..] } else { arguments };
        self.sum_over(step, |names| {
            if name == "collect" {
                return collect(compiler, arguments, names);
            }
            let call = Call::compile(compiler, name, arguments, names).ok_or_else(unnamed)??;
            if call.function.is_carried() {
                return Err(Problem::new(format!("`{name}` needs a window")).hint("use it in `aggregate`"));
            }
            let ty = call.ty;
            Ok((Formula::Window(call), ty))
        })
    }

    /// Whether a call is of the function of lists that has this name, and not of the one that sums up a step.
    fn is_of_list(&mut self, name: &str, arguments: &[Ast]) -> Result<bool, Problem> {
        let Some(first) = arguments.first().filter(|_| function_names().any(|known| known == name)) else {
            return Ok(false);
        };
        let known = self.sums.len();
        let is_list = self.probe(first).and_then(|expr| expr.ty()?.item()).is_some();
        self.sums.truncate(known);
        if let (true, Syntax::Name(path), [_]) = (is_list, &first.syntax, arguments)
            && let Some(step) = self.last_named(first)
            && self.steps[step].repeats
            && !self.is_in_hand(step)
        {
            let list = path.join(".");
            let problem = Problem::new(format!("`{}` repeats, so it has a list for each tuple", path[0]));
            return Err(problem.hint(format!("say which, as in `{name}(last({list}))`")));
        }
        Ok(is_list)
    }
}

fn collect(compiler: &Compiler<'_>, arguments: &[Ast], names: &mut Names<'_>) -> Result<(Formula, Type), Problem> {
    let [ast] = arguments else {
        return Err(Problem::new(format!("`collect` takes 1 argument, not {}", arguments.len())));
    };
    let argument = compiler.compile(ast, names)?;
    let item = argument.ty().ok_or_else(|| Problem::new("this value is always null").at(&ast.span))?;
    Ok((Formula::Collect(argument), Type::list(item)?))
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
            ([step, name], _) => {
                let step = self.step(step).filter(|&step| self.barred(step).is_none())?;
                self.field(if self.is_in_hand(step) { CANDIDATE } else { STEP + self.taker(step) }, Some(step), name)
            }
            _ => None,
        }
    }

    fn is_local(&self, _: &str) -> bool {
        self.is_probing
    }

    fn names(&self) -> Vec<String> {
        let steps = (0..self.steps.len())
            .filter(|&step| self.steps[step].effect != Effect::EndsRepeat && self.barred(step).is_none())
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

    fn call(&mut self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Option<Found> {
        let compares = matches!(name, "min" | "max") && arguments.len() > 1;
        let is_known = FUNCTIONS.contains(&name) || name == "collect";
        if !is_known || compares || matches!(self.standing, Clause::Argument(_)) {
            return None;
        }
        match self.is_of_list(name, arguments) {
            Ok(true) => None,
            Ok(false) => Some(self.sum(compiler, name, arguments)),
            Err(problem) => Some(Err(problem)),
        }
    }

    fn indexed(&mut self, name: &str, position: i64, field: &str) -> Option<Found> {
        let step = self.step(name)?;
        if position == 0 {
            return Some(Err(Problem::new("a step's tuples are counted from 1").hint("the last is `[-1]`")));
        }
        if matches!(self.standing, Clause::Argument(_)) {
            return Some(Err(Problem::new(format!("`{name}[{position}]` cannot stand in a function of a step"))));
        }
        let ast = Ast { syntax: Syntax::Name(vec![name.into(), field.into()]), span: 0..0 };
        let compiler = self.compiler;
        Some(self.sum_over(step, |names| {
            // The name has no place of its own in the text, so its problem takes that of the whole.
            let argument = compiler.compile(&ast, names).map_err(|mut problem| {
                problem.span = None;
                problem
            })?;
            let ty = argument.ty().ok_or_else(|| Problem::new("this value is always null"))?;
            Ok((Formula::Item(argument, position), ty))
        }))
    }

    fn functions(&self) -> Vec<String> {
        FUNCTIONS.iter().copied().chain(["collect"]).map(String::from).collect()
    }
}
