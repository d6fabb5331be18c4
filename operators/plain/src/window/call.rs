//! The functions that sum up many tuples: their names, arguments and types.

use dsm_runtime::expr::{Ast, Compiler, Expr, Scope, Syntax};
use dsm_runtime::{Problem, Schema, Type};

/// The names of the functions that windows and the steps of a pattern share.
pub(crate) const FUNCTIONS: [&str; 18] = [
    "count", "sum", "avg", "min", "max", "stddev", "variance", "first", "last", "any", "all", "distinct", "quantile",
    "median", "slope", "twavg", "integral", "increase",
];

/// The names of those that only [`Call::compile_for_window`] knows.
pub(super) const WINDOW_FUNCTIONS: [&str; 4] = ["collect", "argmax", "argmin", "corr"];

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
    Variance,
    /// The slope over the tuples' stamps.
    Slope,
    /// The slope over a number.
    SlopeByNumber,
    /// The slope over a time or a duration.
    SlopeByTime,
    Corr,
    ArgMin,
    ArgMax,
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
    Collect,
    /// Keeps the window's tuples, for `rows: true`.
    Rows,
    /// Keeps the tuples for which its argument is best, for `top`.
    Top(Best),
}

/// Which tuples `top` keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Best {
    pub count: usize,
    pub is_lowest: bool,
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
    /// The `by` of `argmax(x, by)`, or the `x` of `corr(y, x)` and `slope(y, x)`.
    pub second: Option<Expr>,
    /// The type of its result.
    pub ty: Type,
    /// The functions and members that its arguments name, which the dump of an [`Expr`] leaves out.
    outline: String,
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

    /// As [`compile`](Self::compile), with the functions that only a window has.
    pub fn compile_for_window(
        compiler: &Compiler<'_>,
        name: &str,
        arguments: &[Ast],
        scope: &mut dyn Scope,
    ) -> Option<Result<Self, Problem>> {
        let needs_two = |form: &str| {
            let problem = Problem::new(format!("`{name}` takes 2 arguments, not {}", arguments.len()));
            Some(Err(problem.hint(format!("write `{name}({form})`"))))
        };
        match (name, arguments) {
            ("argmax" | "argmin" | "corr" | "slope", [first, second]) => {
                Some(Self::check_pair(compiler, name, [first, second], scope))
            }
            ("argmax" | "argmin", _) => needs_two("room, co2"),
            ("corr", _) => needs_two("y, x"),
            ("collect", _) => Some(Self::check(compiler, name, arguments, scope)),
            _ => Self::compile(compiler, name, arguments, scope),
        }
    }

    /// The call that keeps all tuples of a window.
    pub fn rows() -> Self {
        Self { function: Function::Rows, argument: Expr::null(), second: None, ty: Type::Int, outline: String::new() }
    }

    /// The call that keeps the best tuples of a window. `score` is compiled from `written`.
    pub fn top(best: Best, score: Expr, written: &Ast) -> Self {
        Self { function: Function::Top(best), argument: score, outline: outline(written), ..Self::rows() }
    }

    fn check_pair(
        compiler: &Compiler<'_>,
        name: &str,
        written: [&Ast; 2],
        scope: &mut dyn Scope,
    ) -> Result<Self, Problem> {
        let (argument, given) = typed(compiler, written[0], scope)?;
        let (second, second_type) = typed(compiler, written[1], scope)?;
        let is_in_time = matches!(second_type, Type::Time | Type::Duration);
        let (fold, ty) = match name {
            "argmax" => (Fold::ArgMax, given),
            "argmin" => (Fold::ArgMin, given),
            _ if !given.is_number() => return Err(unfit(name, "a number", given, written[0])),
            _ if !is_in_time && !second_type.is_number() => {
                return Err(unfit(name, "a number, a time or a duration", second_type, written[1]));
            }
            "corr" => (Fold::Corr, Type::Float),
            _ if is_in_time => (Fold::SlopeByTime, Type::Float),
            _ => (Fold::SlopeByNumber, Type::Float),
        };
        let outline = written.map(outline).join(",");
        Ok(Self { function: Function::Fold(fold), argument, second: Some(second), ty, outline })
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
        let (argument, given) = typed(compiler, ast, scope)?;
        let unfit = |wanted: &str| Err(unfit(name, wanted, given, ast));
        let ty = match name {
            "count" | "distinct" => Type::Int,
            "collect" => Type::list(given)?,
            "min" | "max" if given.item().is_some() => return unfit("one value of each tuple"),
            "min" | "max" | "first" | "last" => given,
            "any" | "all" if given == Type::Bool => given,
            "any" | "all" => return unfit("a condition"),
            "sum" | "avg" | "stddev" | "quantile" | "median" if given == Type::Duration => given,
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
            "variance" => Function::Fold(Fold::Variance),
            "slope" => Function::Fold(Fold::Slope),
            "collect" => Function::Collect,
            "median" => Function::Quantile(0.5),
            "distinct" => Function::Distinct,
            "quantile" => Function::Quantile(fraction(compiler, &arguments[1])?),
            "twavg" => Function::Twavg,
            "integral" => Function::Integral,
            _ => Function::Increase,
        };
        Ok(Self { function, argument, second: None, ty, outline: outline(ast) })
    }

    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        std::iter::once(&self.argument).chain(&self.second)
    }

    /// How many leading fields of a tuple it reads.
    pub fn reach(&self) -> usize {
        self.arguments().map(Expr::reach).fold(0, usize::max)
    }

    /// Calls with one signature always give the same result.
    pub fn signature(&self) -> String {
        let Self { function, argument, second, ty, outline } = self;
        format!("{function:?} {argument:?} {second:?} {ty:?} {outline}")
    }

    /// Its signature with the fields of `input` by name, so that it stays the same when they move.
    pub fn meaning(&self, input: &Schema) -> String {
        self.arguments().flat_map(Expr::slots).fold(self.signature(), |text, slot| {
            let field = &input.fields()[slot.index];
            text.replace(&format!("{slot:?}"), &format!("{:?}", (&field.name, field.ty)))
        })
    }
}

fn typed(compiler: &Compiler<'_>, ast: &Ast, scope: &mut dyn Scope) -> Result<(Expr, Type), Problem> {
    let expr = compiler.compile(ast, scope)?;
    let ty = expr.ty().ok_or_else(|| Problem::new("this value is always null").at(&ast.span))?;
    Ok((expr, ty))
}

fn unfit(name: &str, wanted: &str, given: Type, ast: &Ast) -> Problem {
    let problem = Problem::new(format!("`{name}` needs {wanted}, not {}", given.with_article())).at(&ast.span);
    match given {
        Type::Bool => problem.hint("turn a condition into a number with `if(x, 1, 0)`"),
        Type::Duration => problem.hint("turn a duration into a number with `seconds(x)`"),
        Type::List(_) => problem.hint("sum up each tuple's list first, as in `max(max(xs))` or `avg(sum(xs))`"),
        _ => problem,
    }
}

/// The names of the functions and members in an expression, each in its place.
fn outline(ast: &Ast) -> String {
    let own = match &ast.syntax {
        Syntax::Call(name, _) | Syntax::Member(_, name) => format!("{name:?}"),
        Syntax::Name(path) => format!("{:?}", path.iter().skip(1).collect::<Vec<_>>()),
        Syntax::Object(members) => format!("{:?}", members.iter().map(|(name, _)| name).collect::<Vec<_>>()),
        other => format!("{:?}", std::mem::discriminant(other)),
    };
    format!("{own}({})", ast.children().into_iter().map(outline).collect::<String>())
}

fn fraction(compiler: &Compiler<'_>, ast: &Ast) -> Result<f64, Problem> {
    let outside = || Problem::new("a quantile is a constant from 0 to 1").hint("the 95th percentile is 0.95");
    let value = compiler.constant(ast, Some(Type::Float))?;
    value.as_float().filter(|q| (0.0..=1.0).contains(q)).ok_or_else(|| outside().at(&ast.span))
}
