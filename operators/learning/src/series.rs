//! What `anomaly` and `forecast` share: they read a number from each tuple, and add fields to it.

use crate::GREATEST;
use dsm_runtime::expr::{Ast, Expr, Syntax};
use dsm_runtime::tuple::{Row, Writer};
use dsm_runtime::{Args, Field, Problem, Schema, Snippet, Type, time};
use jiff::tz::TimeZone;

/// An expression whose values over time are a series of numbers.
pub struct Series {
    expr: Expr,
    /// Series with the same meaning have the same values, wherever their fields lie in a tuple.
    pub meaning: String,
}

impl Series {
    /// It takes a number, or a condition as 0 and 1.
    pub fn compile(args: &Args<'_>, snippet: &Snippet) -> Result<Self, Problem> {
        let input = args.input();
        let expr = args.compile(snippet, None, &mut { input })?;
        if !expr.ty().is_some_and(|ty| ty.is_number() || ty == Type::Bool) {
            let found = expr.ty().map_or_else(|| "always null".into(), Type::with_article);
            let problem = Problem::new(format!("expected a number, but this is {found}"));
            return Err(snippet.blame(problem.hint("convert it, as in `float(x)` or `seconds(x)`")));
        }
        let dump = format!("{expr:?} {:?}", functions_and_members(&snippet.ast));
        let meaning = expr
            .slots()
            .iter()
            .fold(dump, |text, slot| text.replace(&format!("{slot:?}"), &input.fields()[slot.index].name));
        Ok(Self { expr, meaning })
    }

    /// The series that the parameter `value` gives.
    pub fn of_value(args: &Args<'_>) -> Result<Self, Problem> {
        let snippet = args.snippet("value").ok_or_else(|| Problem::new("this operator needs a value"))?;
        Self::compile(args, snippet)
    }

    /// How many leading fields of a tuple it reads.
    pub fn reach(&self) -> usize {
        self.expr.reach()
    }

    pub fn is_condition(&self) -> bool {
        self.expr.ty() == Some(Type::Bool)
    }

    #[inline]
    pub fn read(&self, row: &Row<'_>) -> Option<f64> {
        let value = self.expr.eval(row);
        let number = value.as_float().or_else(|| value.as_bool().map(f64::from))?;
        Some(number.clamp(-GREATEST, GREATEST))
    }

    /// For a tuple without a value: whether it says that the value is now unknown.
    pub fn is_unknown(&self, row: &Row<'_>) -> bool {
        self.expr.reads_unknown(row)
    }

    /// Writes a result. If there is none because the value is unknown, it is unknown too.
    #[inline]
    pub fn write(&self, result: Option<f64>, row: &Row<'_>, writer: &mut Writer<'_>) {
        match result {
            Some(result) => writer.float(result),
            None if self.is_unknown(row) => writer.unknown(),
            None => writer.null(),
        };
    }
}

/// The dump of an [`Expr`] leaves these out.
fn functions_and_members(ast: &Ast) -> Vec<String> {
    let own = match &ast.syntax {
        Syntax::Call(name, _) | Syntax::Member(_, name) => vec![name.clone()],
        Syntax::Name(path) => path[1..].to_vec(),
        _ => Vec::new(),
    };
    own.into_iter().chain(ast.children().into_iter().flat_map(functions_and_members)).collect()
}

/// The input's fields, and then these.
pub fn extended(input: &Schema, added: impl IntoIterator<Item = Field>) -> Result<Schema, Problem> {
    let fields = input.payload().iter().cloned().chain(added);
    Schema::new(fields).map_err(|problem| problem.hint("rename or drop the input's field with `select`"))
}

/// How many milliseconds the local clock is ahead of UTC at this time.
#[inline]
pub fn offset(zone: &TimeZone, ts: i64) -> i64 {
    1000 * i64::from(zone.to_offset(time::timestamp(ts)).seconds())
}
