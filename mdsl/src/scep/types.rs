//! Type-checks a query's expressions, so that errors are in its own words and not in those of its operators.

use super::Outcome;
use super::model::{AGGREGATES, Name, Query, as_aggregate};
use dsm_runtime::expr::{Ast, Compiler, Scope, Slot};
use dsm_runtime::{Problem, Type};

/// Nothing here is evaluated.
const SLOT: Slot = Slot { group: 0, index: 0 };

pub struct Names<'a> {
    pub query: &'a Query<'a>,
    pub aggregates: bool,
}

impl Scope for Names<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        let ty = match Name::at(path)? {
            Name::Attribute(event, attribute) => {
                *self.query.events[self.query.position(event)?].attributes.get(attribute)?
            }
            Name::Variable(name) => self.query.variables.get(name)?.ty,
        };
        Some((SLOT, ty))
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        let events = || self.query.events.iter();
        let Some(name) = path[0].strip_prefix('$') else {
            let event =
                events().find(|event| event.streams.iter().any(|stream| stream.schema.index_of(&path[0]).is_some()))?;
            let hint = format!("write `?{}.{}`", event.name, path[0]);
            return Some(Problem::new(format!("`{}` needs its event", path[0])).hint(hint));
        };
        if self.query.position(name).is_some() {
            return Some(
                Problem::new(format!("`?{name}` is an event")).hint(format!("name an attribute, as in `?{name}.ts`")),
            );
        }
        let known = self
            .query
            .patterns
            .iter()
            .flat_map(|pattern| pattern.variables())
            .chain(events().map(|event| &*event.name));
        let known: std::collections::BTreeSet<String> = known.map(|name| format!("?{name}")).collect();
        Some(Problem::unknown("variable", &format!("?{name}"), known))
    }

    fn call(&mut self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Option<Outcome<(Slot, Type)>> {
        AGGREGATES.contains(&name).then(|| self.aggregate(compiler, name, arguments).map(|ty| (SLOT, ty)))
    }

    fn functions(&self) -> Vec<String> {
        AGGREGATES.map(String::from).into()
    }
}

impl Names<'_> {
    fn aggregate(&self, compiler: &Compiler<'_>, name: &str, arguments: &[Ast]) -> Outcome<Type> {
        let upper = name.to_uppercase();
        if !self.aggregates {
            return Err(Problem::new(format!("`{upper}` can stand only in `SELECT`, and not in another aggregate")));
        }
        let ty = match arguments {
            [] if name == "count" => return Ok(Type::Int),
            [only] if name == "count" && is_event(self.query, only) => return Ok(Type::Int),
            [only] => compiler.compile(only, &mut Names { aggregates: false, ..*self })?.ty().unwrap_or(Type::Float),
            _ => return Err(Problem::new(format!("`{upper}` takes one value"))),
        };
        match name {
            "count" => Ok(Type::Int),
            "min" | "max" => Ok(ty),
            _ if ty == Type::Duration || name == "sum" && ty.is_number() => Ok(ty),
            _ if ty.is_number() => Ok(Type::Float),
            _ => {
                Err(Problem::new(format!("`{upper}` needs a number, not {}", ty.with_article())).at(&arguments[0].span))
            }
        }
    }
}

pub fn is_event(query: &Query<'_>, ast: &Ast) -> bool {
    matches!(Name::of(ast), Some(Name::Variable(name)) if query.position(name).is_some())
}

pub fn check(query: &Query<'_>, compiler: Compiler<'_>) -> Outcome<()> {
    for condition in &query.conditions {
        compiler.compile_as(condition, Type::Bool, &mut Names { query, aggregates: false })?;
    }
    for key in &query.keys {
        compiler.compile(key, &mut Names { query, aggregates: false })?;
    }
    for (_, value) in &query.columns {
        if compiler.compile(value, &mut Names { query, aggregates: true })?.ty().is_none() {
            return Err(Problem::new("this is always null").at(&value.span));
        }
        if query.is_batched() {
            has_one_value(query, value)?;
        }
    }
    Ok(())
}

fn has_one_value(query: &Query<'_>, ast: &Ast) -> Outcome<()> {
    match Name::of(ast) {
        Some(name) if query.keys.iter().all(|key| Name::of(key) != Some(name)) => {
            let problem = Problem::new("this has many values in one batch");
            Err(problem.hint("put it in `GROUP BY`, or in an aggregate such as `MAX`").at(&ast.span))
        }
        _ if as_aggregate(ast).is_some() => Ok(()),
        _ => ast.children().into_iter().try_for_each(|child| has_one_value(query, child)),
    }
}
