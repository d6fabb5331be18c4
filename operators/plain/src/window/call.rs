//! The functions that sum up many tuples: their names, arguments and types.

use dsm_runtime::expr::{Ast, Compiler, Expr, Scope};
use dsm_runtime::{Problem, Schema, Type};

/// The names of the functions.
pub(crate) const FUNCTIONS: [&str; 16] = [
    "count", "sum", "avg", "min", "max", "stddev", "first", "last", "any", "all", "distinct", "quantile", "slope",
    "twavg", "integral", "increase",
];

/// A function whose value over many tuples follows from its values over parts of them; see [`Summary`](super::Summary).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fold {
    Count,
    Sum,
    Avg,
    /// Also `all`.
    Min,
    /// Also `any`.
    Max,
    First,
    Last,
    /// As `First` and `Last`, where tuples may come out of order.
    Earliest,
    Newest,
    Stddev,
    Slope,
}

/// A function, by what it must keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Fold(Fold),
    Distinct,
    Quantile(f64),
    Twavg,
    Integral,
    Increase,
}

impl Function {
    /// Whether it weighs each value by how long it held.
    pub fn is_time_weighted(self) -> bool {
        matches!(self, Self::Twavg | Self::Integral)
    }

    /// Whether it carries a value from one window into the next.
    pub fn is_carried(self) -> bool {
        self.is_time_weighted() || self == Self::Increase
    }
}

/// A checked call such as `avg(co2)`.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub function: Function,
    /// For `count()`, a constant.
    pub argument: Expr,
    /// The type of its result.
    pub ty: Type,
}

impl Call {
    /// Checks a call whose argument reads `scope`. None if it is not one of these functions.
    pub fn compile(
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
        scope: &mut dyn Scope,
    ) -> Option<Result<Self, Problem>> {
        // The compiler explains that `min(a, b)` is written `least(a, b)`.
        let compares = matches!(name, "min" | "max") && arguments.len() > 1;
        (FUNCTIONS.contains(&name) && !compares).then(|| Self::check(compiler, name, arguments, scope))
    }

    fn check(compiler: &Compiler<'_>, name: &str, arguments: &[Ast], scope: &mut dyn Scope) -> Result<Self, Problem> {
        let ast = match (name, arguments) {
            ("count", []) => {
                let always = dsm_runtime::expr::parse("true")?;
                return Self::check(compiler, name, &[always], scope);
            }
            ("quantile", [ast, _]) => ast,
            ("quantile", _) => {
                return Err(Problem::new("`quantile` takes a value and a fraction").hint("write `quantile(x, 0.95)`"));
            }
            (_, [ast]) => ast,
            _ => return Err(Problem::new(format!("`{name}` takes 1 argument, not {}", arguments.len()))),
        };
        let argument = compiler.compile(ast, scope)?;
        let given = argument.ty().ok_or_else(|| Problem::new("this value is always null").at(&ast.span))?;
        let unfit = |wanted: &str| {
            let problem = Problem::new(format!("`{name}` needs {wanted}, not {}", given.with_article())).at(&ast.span);
            Err(match given {
                Type::Bool => problem.hint("turn a condition into a number with `if(x, 1, 0)`"),
                Type::Duration => problem.hint("turn a duration into a number with `seconds(x)`"),
                _ => problem,
            })
        };
        let ty = match name {
            "count" | "distinct" => Type::Int,
            "min" | "max" | "first" | "last" => given,
            "any" | "all" if given == Type::Bool => given,
            "any" | "all" => return unfit("a condition"),
            "sum" | "avg" | "stddev" | "quantile" if given == Type::Duration => given,
            _ if !given.is_number() => return unfit("a number"),
            "sum" => given,
            _ => Type::Float,
        };
        let function = match name {
            "count" => Function::Fold(Fold::Count),
            "sum" => Function::Fold(Fold::Sum),
            "avg" => Function::Fold(Fold::Avg),
            "min" | "all" => Function::Fold(Fold::Min),
            "max" | "any" => Function::Fold(Fold::Max),
            "first" => Function::Fold(Fold::First),
            "last" => Function::Fold(Fold::Last),
            "stddev" => Function::Fold(Fold::Stddev),
            "slope" => Function::Fold(Fold::Slope),
            "distinct" => Function::Distinct,
            "quantile" => Function::Quantile(fraction(compiler, &arguments[1])?),
            "twavg" => Function::Twavg,
            "integral" => Function::Integral,
            _ => Function::Increase,
        };
        Ok(Self { function, argument, ty })
    }

    /// Calls with one signature always give the same result. Compiled expressions have no equality, but their dumps are complete.
    pub fn signature(&self) -> String {
        format!("{self:?}")
    }

    /// Its signature with the fields of `input` by name, so that it stays the same when they move.
    pub fn meaning(&self, input: &Schema) -> String {
        self.argument.slots().iter().fold(self.signature(), |text, slot| {
            let field = &input.fields()[slot.index];
            text.replace(&format!("{slot:?}"), &format!("{:?}", (&field.name, field.ty)))
        })
    }
}

fn fraction(compiler: &Compiler<'_>, ast: &Ast) -> Result<f64, Problem> {
    let outside = || Problem::new("a quantile is a constant from 0 to 1").hint("the 95th percentile is 0.95");
    let value = compiler.constant(ast, Some(Type::Float))?;
    value.as_float().filter(|q| (0.0..=1.0).contains(q)).ok_or_else(|| outside().at(&ast.span))
}
