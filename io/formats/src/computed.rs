//! Fields that a declaration works out from its others, as in `time ts = time(stamp) - 30min`.

use dsm_runtime::expr::{Ast, Compiler, Declared, Env, Expr, Scope, Selector, Slot};
use dsm_runtime::{Problem, Type, Value};

/// A problem, and the position of the declared field that it is about.
pub type Misdeclared = (usize, Problem);

/// The calls that a source offers to computed fields, such as `holding(83)`. It reads their values itself.
pub trait SourceCalls {
    /// The position of this call's value in the [`Record`], past all fields, and its type. None if the call is not its own.
    fn call(&mut self, compiler: Compiler<'_>, name: &str, arguments: &[Ast])
    -> Option<Result<(usize, Type), Problem>>;

    /// Their names, to suggest one.
    fn names(&self) -> Vec<String>;
}

/// No calls.
impl SourceCalls for () {
    fn call(&mut self, _: Compiler<'_>, _: &str, _: &[Ast]) -> Option<Result<(usize, Type), Problem>> {
        None
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The computed fields of one record, in an order in which each needs only earlier ones.
#[derive(Clone, Debug, Default)]
pub struct Computed(Vec<(usize, Expr)>);

impl Computed {
    /// `place` gives a field's position among the values, from its position in `declared`.
    pub fn compile(
        declared: &[Declared],
        compiler: Compiler<'_>,
        place: &dyn Fn(usize) -> usize,
    ) -> Result<Self, Misdeclared> {
        Self::compile_with(declared, compiler, place, &mut ())
    }

    /// As [`compile`](Self::compile), for a source that offers these calls.
    pub fn compile_with(
        declared: &[Declared],
        compiler: Compiler<'_>,
        place: &dyn Fn(usize) -> usize,
        calls: &mut dyn SourceCalls,
    ) -> Result<Self, Misdeclared> {
        let mut waiting = Vec::new();
        for (at, field) in declared.iter().enumerate() {
            if let Selector::Computed(ast) = &field.from {
                let expr = compiler.compile_as(ast, field.ty, &mut Siblings { declared, place, calls });
                waiting.push((at, expr.map_err(|problem| (at, problem))?));
            }
        }
        let mut ordered = Vec::new();
        while let Some(&(first, _)) = waiting.first() {
            let unknown: Vec<usize> = waiting.iter().map(|(at, _)| place(*at)).collect();
            let is_ready =
                |(_, expr): &mut (usize, Expr)| !expr.slots().iter().any(|slot| unknown.contains(&slot.index));
            ordered.extend(waiting.extract_if(.., is_ready).map(|(at, expr)| (place(at), expr)));
            if waiting.len() == unknown.len() {
                let problem = Problem::new(format!(
                    "`{}` is computed from itself, or from a field that is",
                    declared[first].name
                ));
                return Err((
                    first,
                    problem.hint("read the raw value under another name, as in `float raw from \"t\";`"),
                ));
            }
        }
        Ok(Self(ordered))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts their values among those that were read.
    pub fn fill(&self, record: &mut Record<'_>) {
        for (index, expr) in &self.0 {
            let value = expr.eval(record).into_owned();
            if value.is_null() && expr.reads_unknown(record) {
                record.unknown.push(*index);
            }
            record.values[*index] = value;
        }
    }
}

/// The values of one record.
pub struct Record<'a> {
    pub values: Vec<Value<'a>>,
    /// The positions of those that say that they are now unknown.
    pub unknown: Vec<usize>,
}

impl Env for Record<'_> {
    fn value(&self, slot: Slot) -> Value<'_> {
        self.values[slot.index].borrowed()
    }

    fn says_unknown(&self, slot: Slot) -> bool {
        self.unknown.contains(&slot.index)
    }
}

struct Siblings<'a> {
    declared: &'a [Declared],
    place: &'a dyn Fn(usize) -> usize,
    calls: &'a mut dyn SourceCalls,
}

impl Scope for Siblings<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let [name] = path else { return None };
        let at = self.declared.iter().position(|field| field.name == *name)?;
        Some((Slot { group: 0, index: (self.place)(at) }, self.declared[at].ty))
    }

    fn names(&self) -> Vec<String> {
        self.declared.iter().map(|field| field.name.clone()).collect()
    }

    fn call(
        &mut self,
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
    ) -> Option<Result<(Slot, Type), Problem>> {
        let called = self.calls.call(*compiler, name, arguments)?;
        Some(called.map(|(index, ty)| (Slot { group: 0, index }, ty)))
    }

    fn functions(&self) -> Vec<String> {
        self.calls.names()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        let problem = || Problem::new("`ts` is not declared here, so it is not yet known").hint("use it in a `map`");
        (path == ["ts"]).then(problem)
    }
}
