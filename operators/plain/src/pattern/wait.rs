//! A length of time that may depend on the tuple, such as `for:` or `every:`.

use super::packed::unpack;
use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::{Key, Reader, Row, Tuple};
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

    /// Its milliseconds for this tuple, where less than nothing is nothing.
    #[inline]
    pub fn length(&self, row: &Row<'_>) -> Option<i64> {
        self.expr.eval(row).as_int().map(|ms| ms.clamp(0, time::MAX - time::MIN))
    }

    /// Its milliseconds for all tuples whose `key` has this value. None if it reads other fields too.
    pub fn length_for_key(&self, key: &Key, value: &[u8]) -> Option<i64> {
        if self.expr.slots().iter().any(|slot| !key.indexes().contains(&slot.index)) {
            return None;
        }
        let tuple = unpack(value, key.indexes(), &self.schema, time::MIN);
        self.length(&Reader::new(&self.schema).read(Tuple::new(&tuple)))
    }

    /// As [`length`](Self::length). A tuple for which it is null is rejected.
    #[inline]
    pub fn of(&self, row: &Row<'_>, out: &Output) -> Result<Option<i64>> {
        match self.length(row) {
            Some(ms) => Ok(Some(ms)),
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
