//! The window functions for a group that only grows, as one of a rule does.

use super::bag::Bag;
use super::call::{Call, FUNCTIONS, Fold, Function, WINDOW_FUNCTIONS};
use super::summary::Summary;
use dsm_runtime::expr::{Ast, Compiler, Env, Expr, Scope};
use dsm_runtime::{Problem, Type, Value};
use serde::{Deserialize, Serialize};

/// A checked call such as `avg(x)`.
#[derive(Clone)]
pub struct GroupFunction(Call);

/// What a [`GroupFunction`] keeps of a group's members.
#[derive(Default, Serialize, Deserialize)]
pub struct GroupValues(Kept);

#[derive(Default, Serialize, Deserialize)]
enum Kept {
    #[default]
    Nothing,
    Summary(Summary),
    Bag(Bag),
    /// In the order of their times.
    Values(Vec<(i64, Value<'static>)>),
}

impl GroupFunction {
    /// Checks a call whose arguments read `scope`.
    pub fn compile(
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
        scope: &mut dyn Scope,
    ) -> Result<Self, Problem> {
        let unknown = || match name {
            "min" | "max" => Problem::new(format!("`{name}` takes 1 argument, not {}", arguments.len())),
            _ => Problem::unknown("window function", name, FUNCTIONS.into_iter().chain(WINDOW_FUNCTIONS)),
        };
        let mut call = Call::compile_for_window(compiler, name, arguments, scope).ok_or_else(unknown)??;
        call.function = match call.function {
            function if function.is_carried() => {
                let problem = Problem::new(format!("`{name}` carries a value from one window to the next"));
                return Err(problem.hint("work it out with the operator `aggregate`, and query that stream"));
            }
            Function::Fold(Fold::First) => Function::Fold(Fold::Earliest),
            Function::Fold(Fold::Last) => Function::Fold(Fold::Newest),
            function => function,
        };
        Ok(Self(call))
    }

    /// The type of its result.
    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.0.arguments()
    }

    /// Takes a member whose time is `ts`. Members can come in any order.
    pub fn add(&self, values: &mut GroupValues, member: &impl Env, ts: i64) {
        let call = &self.0;
        if matches!(values.0, Kept::Nothing) {
            values.0 = self.empty();
        }
        let value = || Some(call.argument.eval(member).into_owned()).filter(|value| !value.is_null());
        match (&mut values.0, call.function) {
            (Kept::Summary(summary), Function::Fold(fold)) => summary.add(fold, call, member, ts),
            (Kept::Bag(bag), _) => value().into_iter().for_each(|value| bag.insert(call, value)),
            (Kept::Values(values), _) => {
                let place = values.partition_point(|(other, _)| *other <= ts);
                value().into_iter().for_each(|value| values.insert(place, (ts, value)));
            }
            _ => {}
        }
    }

    pub fn result(&self, values: &GroupValues) -> Value<'static> {
        match (&values.0, self.0.function) {
            (Kept::Nothing, _) => self.result(&GroupValues(self.empty())),
            (Kept::Summary(summary), Function::Fold(fold)) => summary.result(fold, self.0.ty),
            (Kept::Bag(bag), _) => bag.result(&self.0),
            (Kept::Values(values), _) => Value::list(values.iter().map(|(_, value)| value.clone())),
            (Kept::Summary(_), _) => Value::Null,
        }
    }

    fn empty(&self) -> Kept {
        match self.0.function {
            Function::Fold(_) => Kept::Summary(Summary::Empty),
            Function::Collect => Kept::Values(Vec::new()),
            _ => Kept::Bag(Bag::default()),
        }
    }
}
