//! Compiles lists and records: their literals, `xs[i]` and `record.name`.

use super::compile::{Compiled, describe, slot};
use super::functions::Callable;
use super::{Ast, Compiler, Expr, Scope, Syntax};
use crate::{Problem, Type, Value};

impl Compiler<'_> {
    pub(super) fn list(&self, items: &[Ast], scope: &mut dyn Scope) -> Compiled {
        let (items, item) = self.alike("a list cannot hold", items, scope)?;
        let untyped = || {
            Problem::new("the type of this list's items cannot be told")
                .hint("an empty list stands beside another, as in `coalesce(xs, [])`")
        };
        Ok(list_of(items, Type::list(item.ok_or_else(untyped)?)?))
    }

    pub(super) fn record(&self, members: &[(String, Ast)], scope: &mut dyn Scope) -> Compiled {
        let mut types = Vec::new();
        let mut values = Vec::new();
        for (name, ast) in members {
            let value = self.compile(ast, scope)?;
            let untyped = || {
                Problem::new(format!("the type of `{name}` cannot be told"))
                    .hint("convert it, as in `float(…)`")
                    .at(&ast.span)
            };
            types.push((name.clone(), value.ty.ok_or_else(untyped)?));
            values.push(value);
        }
        let ty = Type::record(types)?;
        let make = Callable::new(move |values| Some(Value::record(ty.members()?, owned(values))));
        Ok(make.of(values, Some(ty)))
    }

    pub(super) fn index(&self, list: &Ast, index: &Ast, scope: &mut dyn Scope) -> Compiled {
        let items = self.compile(list, scope)?;
        let Some(item) = items.ty.and_then(Type::item) else {
            let problem = Problem::new(format!("only a list has items, and this is {}", describe(&items)));
            return Err(problem.at(&list.span));
        };
        let position = self.compile_as(index, Type::Int, scope)?;
        if position.as_constant() == Some(&Value::Int(0)) {
            return Err(Problem::new("items are counted from 1").hint("the last is `[-1]`").at(&index.span));
        }
        let pick = Callable::new(|values| {
            let items = values[0].as_list()?;
            items.get(offset(values[1].as_int()?, items.len())?).cloned()
        });
        Ok(pick.of(vec![items, position], Some(item)))
    }

    pub(super) fn member(&self, record: &Ast, name: &str, scope: &mut dyn Scope) -> Compiled {
        if let Syntax::Index(indexed, index) = &record.syntax
            && let Some(indexed) = indexed.as_name()
            && let Some(index) = whole_number(index)
            && let Some(found) = scope.indexed(indexed, index, name)
        {
            let found = found?;
            self.0.note_field(&[indexed.into(), name.into()], found.1, &record.span);
            return Ok(slot(found));
        }
        member_of(self.compile(record, scope)?, name)
    }
}

/// The value of a literal such as `2` or `-1`.
fn whole_number(ast: &Ast) -> Option<i64> {
    match &ast.syntax {
        Syntax::Literal(Value::Int(n)) => Some(*n),
        Syntax::Negate(inner) => whole_number(inner)?.checked_neg(),
        _ => None,
    }
}

/// The offset from 0 of a position that is counted from 1, or from the end if it is negative.
pub(super) fn offset(position: i64, length: usize) -> Option<usize> {
    let steps = usize::try_from(position.unsigned_abs()).ok()?;
    if position < 0 { length.checked_sub(steps) } else { steps.checked_sub(1) }
}

fn owned<'a>(values: &'a [Value<'_>]) -> impl Iterator<Item = Value<'static>> + 'a {
    values.iter().map(|value| value.borrowed().into_owned())
}

pub(super) fn list_of(items: Vec<Expr>, ty: Type) -> Expr {
    Callable::new(|values| Some(Value::list(owned(values)))).of(items, Some(ty))
}

pub(super) fn member_of(record: Expr, name: &str) -> Compiled {
    let Some(members) = record.ty.and_then(Type::members) else {
        let problem = Problem::new(format!("only a record has members, and this is {}", describe(&record)));
        return Err(match record.ty {
            Some(Type::List(_)) => problem.hint(format!("write `xs[1].{name}`, or `transform(xs, x => x.{name})`")),
            _ => problem,
        });
    };
    let index = members.find(name)?;
    let pick = Callable::new(move |values| values[0].as_record()?.values.get(index).cloned());
    Ok(pick.of(vec![record], Some(members.all()[index].ty)))
}
