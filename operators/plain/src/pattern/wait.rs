//! A length of time that may depend on the tuple, such as `for:` or `every:`.

use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::Row;
use dsm_runtime::{Args, Output, Problem, Result, Schema, Type, time};

pub(super) struct Wait {
    name: &'static str,
    expr: Expr,
    schema: Schema,
}

impl Wait {
    /// Compiles the parameter `name`, for tuples of this schema. It must be at least `least` milliseconds.
    pub fn new(args: &Args<'_>, name: &'static str, least: i64, mut schema: &Schema) -> Result<Self, Problem> {
        let snippet = args.snippet(name).ok_or_else(|| Problem::new(format!("`{name}:` is missing")))?;
        let expr = args.compile(snippet, Some(Type::Duration), &mut schema)?;
        match expr.as_constant().map(|value| value.as_int()) {
            Some(Some(ms)) if ms < least => {
                Err(snippet.blame(Problem::new(format!("`{name}` must be at least {}", time::duration_text(least)))))
            }
            Some(None) if !args.awaits_env() => Err(snippet.blame(Problem::new("this value is null"))),
            _ => Ok(Self { name, expr, schema: schema.clone() }),
        }
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }

    /// Its milliseconds for this tuple, where less than nothing is nothing. A tuple for which it is null is rejected.
    #[inline]
    pub fn of(&self, row: &Row<'_>, out: &Output) -> Result<Option<i64>> {
        match self.expr.eval(row).as_int() {
            Some(ms) => Ok(Some(ms.clamp(0, time::MAX - time::MIN))),
            None => out
                .reject(
                    row.tuple(),
                    &self.schema,
                    &format!("`{}:` is null for this tuple; give it a default with `coalesce`", self.name),
                )
                .map(|()| None),
        }
    }
}
