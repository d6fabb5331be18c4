//! Holds a `RANGE` to the time, and to what its streams remember.

use super::model::{Past, Stream};
use super::resolve::Setting;
use super::{Outcome, parse};
use dsm_runtime::expr::{Ast, Syntax};
use dsm_runtime::{Problem, Type, time};

/// Each end in mDSL and in milliseconds.
pub fn ends(given: &parse::Range, setting: &Setting<'_>) -> Outcome<[Option<(String, i64)>; 2]> {
    let end = |end: &Option<(String, Ast)>| {
        let Some((written, ast)) = end else { return Ok(None) };
        let not_a_time = || Problem::new("this is not a time").hint("write it as 2027-02-03T08:00").at(&ast.span);
        let is_literal = matches!(ast.syntax, Syntax::Literal(_));
        let value = setting
            .compiler
            .constant(ast, Some(Type::Time))
            .map_err(|problem| if is_literal { not_a_time() } else { problem })?;
        Ok::<_, Problem>(Some((written.clone(), value.as_int().ok_or_else(not_a_time)?)))
    };
    let ends = [end(&given.ends[0])?, end(&given.ends[1])?];
    if matches!(&ends, [Some((_, from)), Some((_, to))] if to < from) {
        return Err(Problem::new("this range ends before it starts").at(&given.span));
    }
    let Some((_, past)) = ends.iter().flatten().find(|(_, ms)| *ms < setting.now) else { return Ok(ends) };
    let Some((name, hint)) = without_past(setting) else { return Ok(ends) };
    let message = format!("{} is in the past, and `{name}` is not archived", time::to_iso(*past));
    Err(Problem::new(message).hint(hint).at(&given.span))
}

/// Warns of a range that is sound today, but would keep its network from starting again later.
pub fn expiry(given: &parse::Range, setting: &Setting<'_>) -> Option<Problem> {
    let (name, hint) =
        without_past(setting).filter(|_| setting.is_statement && given.ends.iter().any(Option::is_some))?;
    let message = format!("`{name}` is not archived, so this will be an error once the time has passed");
    Some(Problem::new(message).hint(hint).at(&given.span).as_warning())
}

/// The first stream whose earlier events are gone, and what to do about it.
fn without_past<'a>(setting: &'a Setting<'_>) -> Option<(&'a str, String)> {
    setting.streams.iter().find_map(|Stream { name, past, .. }| {
        let hint = match past {
            Past::Gone(Some(archive)) => format!("query `{archive}`, which is its archive"),
            Past::Gone(None) => format!("store it with `stored = archive(\"folder\", {name});`, and query `stored`"),
            Past::Archived | Past::Ahead => return None,
        };
        Some((name.as_str(), hint))
    })
}
