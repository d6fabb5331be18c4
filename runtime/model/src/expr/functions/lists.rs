//! Functions of lists.

use super::choice::extreme_of;
use super::declaration::{Accepts, CallSite, Gives, INT, LIST, Outcome, TEXT};
use super::{Callable, Family, Function};
use crate::expr::compile::{Compiled, describe};
use crate::expr::lambda::{Gather, Lambda};
use crate::expr::{Ast, BinaryOp, Compiler, Expr, Scope, arithmetic};
use crate::{Problem, Type, Value, tuple};
use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;

type Items<'a> = &'a [Value<'static>];
/// What a lambda gives for each item.
type Results<'a> = &'a mut dyn Iterator<Item = Value<'static>>;

const AMOUNTS: Accepts =
    Accepts::Such(|ty| ty.item().is_some_and(|item| item.is_number() || item == Type::Duration), "a list of numbers");
const LISTS: Accepts = Accepts::Such(|ty| ty.item().and_then(Type::item).is_some(), "a list of lists");
const MEAN: Gives = Gives::FromItem(|item| if item == Type::Int { Type::Float } else { item });

pub(super) fn family() -> Family {
    let functions = vec![
        Function::plain("length(xs)", &[LIST], Type::Int, |a| Some(Value::Int(a[0].as_list()?.len() as i64)))
            .help("The number of items.")
            .example("length([4, null])", "2"),
        Function::plain("contains(xs, x)", &[LIST, Accepts::Item], Type::Bool, |a| {
            (!a[0].is_null() && !a[1].is_null()).then(|| Value::Bool(position(a).is_some()))
        })
        .help("Whether an item equals `x`.")
        .example(r#"contains(["hall", "attic"], "attic")"#, "true"),
        Function::plain("position(xs, x)", &[LIST, Accepts::Item], Type::Int, position)
            .help("The position of the first such item, or null.")
            .example("position([5, 7], 7.0)", "2"),
        Function::plain("slice(xs, from, [count])", &[LIST, INT, INT], Gives::First, slice)
            .help("So many items from that one, or all the rest.")
            .example("slice([5, 6, 7], 2, 9)", "[6,7]")
            .example("slice([5, 6, 7], -5, 3)", "[5]"),
        Function::prepared("sum(xs)", &[AMOUNTS], Gives::Item, sum)
            .help("The sum of the items that are not null. That of an empty list is 0.")
            .example("sum([1, null, 2])", "3")
            .example("sum(keep([1.5], x => x > 2))", "0.0"),
        Function::plain("avg(xs)", &[AMOUNTS], MEAN, |a| mean(&known(a[0].as_list()?)))
            .help("Their mean.")
            .example("avg([1, null, 2])", "1.5"),
        Function::plain("median(xs)", &[AMOUNTS], MEAN, |a| median(known(a[0].as_list()?)))
            .help("The middle one, or the mean of the middle two.")
            .example("median([9, 1, 4, 2])", "3.0"),
        Function::plain("min(xs)", &[LIST], Gives::Item, |a| extreme_of(a[0].as_list()?, Ordering::Less))
            .help("The least of them.")
            .example("min([3, 1, 2])", "1"),
        Function::plain("max(xs)", &[LIST], Gives::Item, |a| extreme_of(a[0].as_list()?, Ordering::Greater))
            .help("The greatest of them.")
            .example(r#"max(["a", "c", null])"#, r#""c""#),
        Function::special("transform(xs, x => value)", transform).help("The value for each item.").example(
            "transform([5, 6], (x, i) => {at: i, twice: 2 * x})",
            r#"[{"at":1,"twice":10},{"at":2,"twice":12}]"#,
        ),
        Function::special("keep(xs, x => condition)", keep)
            .help("The items for which the condition is true.")
            .example("keep([1, null, 8], x => x > 2)", "[8]"),
        Function::special("sorted(xs, [x => key])", sorted)
            .help("The items in rising order, or in that of their keys. Ties keep their order, and nulls come last.")
            .example("sorted([3, null, 1])", "[1,3,null]")
            .example("sorted([3, 1, 2], x => -x)", "[3,2,1]"),
        Function::special("any(xs, x => condition)", |compiler, arguments, scope| {
            test(compiler, arguments, scope, |_, truths| decide(truths, true))
        })
        .help("The conditions joined by `or`.")
        .example("any([1, 8], x => x > 2)", "true"),
        Function::special("all(xs, x => condition)", |compiler, arguments, scope| {
            test(compiler, arguments, scope, |_, truths| decide(truths, false))
        })
        .help("The conditions joined by `and`.")
        .example("all([1, 8], x => x > 2)", "false")
        .example("all([null, 8], x => x > 2)", "null"),
        Function::plain("reversed(xs)", &[LIST], Gives::First, |a| {
            Some(Value::list(a[0].as_list()?.iter().rev().cloned()))
        })
        .help("The items from the last to the first.")
        .example("reversed([1, 2])", "[2,1]"),
        Function::plain("unique(xs)", &[LIST], Gives::First, |a| a[0].as_list().map(unique))
            .help("The items without repeats.")
            .example("unique([2, 1, 2])", "[2,1]"),
        Function::plain("flatten(lists)", &[LISTS], Gives::Item, |a| {
            Some(Value::list(a[0].as_list()?.iter().filter_map(Value::as_list).flatten().cloned()))
        })
        .help("The items of all the lists.")
        .example("flatten([[1], [], [2, 3]])", "[1,2,3]"),
        Function::plain("joined(xs, separator)", &[LIST, TEXT], Type::String, |a| {
            super::text::join(known(a[0].as_list()?).iter().map(Value::to_string), a[1].as_text()?)
        })
        .help("The items that are not null, as one text.")
        .example(r#"joined(["hall", "attic"], ", ")"#, r#""hall, attic""#),
        Function::plain("sequence(first, last)", &[INT, INT], Gives::ListOf(Type::Int), |a| {
            Some(Value::list((a[0].as_int()?..=a[1].as_int()?).map(Value::Int)))
        })
        .help("The ints from the one to the other.")
        .example("sequence(1, 3)", "[1,2,3]"),
    ];
    Family {
        name: "Lists",
        details: "Items are counted from 1, and from the end if the number is negative. `x => …` is worked out for each item `x`, and `(x, i) => …` also has its position. `+` joins two lists.",
        functions,
    }
}

/// What lies in `0..length` of the range that the arguments `from` and perhaps `count` name.
pub(super) fn span(arguments: &[Value], length: usize) -> Option<Range<usize>> {
    let length = length as i64;
    let from = arguments[0].as_int()?;
    let count = arguments.get(1).map_or(Some(i64::MAX), Value::as_int).filter(|&count| count >= 0)?;
    let start = if from < 0 { length + from } else { from - 1 };
    let end = if arguments.len() > 1 { start.saturating_add(count) } else { length };
    Some(start.clamp(0, length) as usize..end.clamp(0, length) as usize)
}

fn slice(arguments: &[Value]) -> Outcome {
    let items = arguments[0].as_list()?;
    Some(Value::List(items[span(&arguments[1..], items.len())?].into()))
}

fn position(arguments: &[Value]) -> Outcome {
    let is_equal = |item: &Value| item.compare(&arguments[1]) == Some(Ordering::Equal);
    Some(Value::Int(arguments[0].as_list()?.iter().position(is_equal)? as i64 + 1))
}

fn known(items: Items<'_>) -> Vec<Value<'static>> {
    items.iter().filter(|item| !item.is_null()).cloned().collect()
}

fn add(amounts: impl IntoIterator<Item = Value<'static>>) -> Outcome {
    amounts.into_iter().reduce(|total, amount| arithmetic::apply(BinaryOp::Add, total, amount))
}

fn sum(call: &CallSite<'_>) -> Compiled<Callable> {
    let zero = match call.arguments[0].ty.and_then(Type::item) {
        Some(Type::Int) => Value::Int(0),
        Some(Type::Duration) => Value::Duration(0),
        _ => Value::Float(0.0),
    };
    Ok(Callable::new(move |a| match a[0].as_list()? {
        [] => Some(zero.clone()),
        items => add(known(items)),
    }))
}

fn mean(amounts: Items<'_>) -> Outcome {
    let total = add(amounts.iter().map(|amount| amount.widened(Type::Float)))?;
    Some(arithmetic::apply(BinaryOp::Divide, total, Value::Int(amounts.len() as i64)))
}

fn median(mut amounts: Vec<Value<'static>>) -> Outcome {
    amounts.sort_by(nulls_last);
    mean(&amounts[amounts.len().checked_sub(1)? / 2..=amounts.len() / 2])
}

fn nulls_last(a: &Value, b: &Value) -> Ordering {
    a.compare(b).unwrap_or(a.is_null().cmp(&b.is_null()))
}

fn unique(items: Items<'_>) -> Value<'static> {
    let mut seen = HashSet::new();
    let is_new = |item: &&Value| {
        let mut key = Vec::new();
        tuple::pack(&mut key, item);
        seen.insert(key)
    };
    Value::list(items.iter().filter(is_new).cloned())
}

/// The first argument, with its type and that of its items.
fn list_argument(compiler: &Compiler<'_>, ast: &Ast, scope: &mut dyn Scope) -> Compiled<(Expr, Type, Type)> {
    let list = compiler.compile(ast, scope)?;
    match list.ty {
        Some(ty @ Type::List(item)) => Ok((list, ty, item.ty())),
        _ => Err(Problem::new(format!("expected a list, but this is {}", describe(&list))).at(&ast.span)),
    }
}

fn transform(compiler: &Compiler<'_>, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let (list, _, item) = list_argument(compiler, &arguments[0], scope)?;
    let lambda = Lambda::compile(compiler, &arguments[1], item, None, scope)?;
    let result = lambda.ty().ok_or_else(|| Problem::new("this is always null").at(&arguments[1].span))?;
    Ok(lambda.over(list, Type::list(result)?, |_, results| Value::list(results)))
}

fn keep(compiler: &Compiler<'_>, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let (list, ty, item) = list_argument(compiler, &arguments[0], scope)?;
    let lambda = Lambda::compile(compiler, &arguments[1], item, Some(Type::Bool), scope)?;
    Ok(lambda.over(list, ty, |items, truths| {
        let kept = items.iter().zip(truths).filter(|(_, truth)| truth.as_bool() == Some(true));
        Value::list(kept.map(|(item, _)| item.clone()))
    }))
}

fn sorted(compiler: &Compiler<'_>, arguments: &[Ast], scope: &mut dyn Scope) -> Compiled {
    let (list, ty, item) = list_argument(compiler, &arguments[0], scope)?;
    let Some(key) = arguments.get(1) else {
        let by_themselves = Callable::new(|a| a[0].as_list().map(|items| sort(items, &mut items.iter().cloned())));
        return Ok(by_themselves.of(vec![list], Some(ty)));
    };
    Ok(Lambda::compile(compiler, key, item, None, scope)?.over(list, ty, sort))
}

fn sort(items: Items<'_>, keys: Results<'_>) -> Value<'static> {
    let Value::List(keys) = Value::list(keys) else { return Value::Null };
    let mut keyed: Vec<_> = keys.iter().zip(items).collect();
    keyed.sort_by(|a, b| nulls_last(a.0, b.0));
    Value::list(keyed.into_iter().map(|(_, item)| item.clone()))
}

fn test(compiler: &Compiler<'_>, arguments: &[Ast], scope: &mut dyn Scope, gather: Gather) -> Compiled {
    let (list, _, item) = list_argument(compiler, &arguments[0], scope)?;
    Ok(Lambda::compile(compiler, &arguments[1], item, Some(Type::Bool), scope)?.over(list, Type::Bool, gather))
}

/// `decisive` if one of the truths is. Otherwise null if one is null, and else the opposite.
fn decide(truths: Results<'_>, decisive: bool) -> Value<'static> {
    let mut otherwise = Value::Bool(!decisive);
    for truth in truths {
        match truth.as_bool() {
            Some(truth) if truth == decisive => return Value::Bool(decisive),
            Some(_) => {}
            None => otherwise = Value::Null,
        }
    }
    otherwise
}
