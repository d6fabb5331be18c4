//! Plain rules as text that reads back as the same rules.

use super::lex::is_word_part;
use super::parse::TYPES;
use super::{Expr, Form, Grouping, Head, Name, PlainRules, Query, Rule, SchemaDeclaration, Term};
use dsm_runtime::Value;
use std::fmt::{Display, Formatter, Result};

/// A name as Dura writes it.
pub fn spelled(name: &str) -> String {
    if !name.chars().all(is_word_part) || name.starts_with(|c: char| c.is_ascii_digit()) {
        return format!("`{name}`");
    }
    let is_inner =
        |at: usize| name[..at].ends_with(char::is_alphanumeric) && name[at + 1..].starts_with(char::is_alphanumeric);
    name.char_indices().map(|(at, c)| if c == '_' && is_inner(at) { '-' } else { c }).collect()
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn braced(name: &Name, items: impl IntoIterator<Item = String>, f: &mut Formatter<'_>) -> Result {
    match list(items, ", ") {
        inside if inside.is_empty() => write!(f, "{name}{{}}"),
        inside => write!(f, "{name}{{ {inside} }}"),
    }
}

fn labelled(keyword: &str, label: Option<&Name>, term: &Term) -> String {
    format!("{keyword}{}: {term}", label.map_or_else(String::new, |label| format!(" {label}")))
}

fn indented(text: impl Display) -> String {
    format!("  {}", text.to_string().replace('\n', "\n  "))
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(&spelled(&self.text))
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let arg = |index: usize, least: usize| match &self.args[index] {
            arg if arg.level() < least => format!("({arg})"),
            arg => arg.to_string(),
        };
        let level = self.level();
        match &self.form {
            Form::Literal(Value::Text(text)) => write!(f, "{}", serde_json::Value::from(text.as_ref())),
            Form::Literal(value) => write!(f, "{value}"),
            Form::Name(name) => f.write_str(&spelled(name)),
            Form::Var(name) if name.chars().all(is_word_part) => write!(f, "var {name}"),
            Form::Var(name) => write!(f, "var `{name}`"),
            Form::Id(label) => write!(f, "action {}", spelled(label)),
            Form::Call(name) => write!(f, "{name}({})", list(&self.args, ", ")),
            Form::Not => write!(f, "not {}", arg(0, level + 1)),
            Form::Negate => write!(f, "-{}", arg(0, level)),
            Form::Binary(op) => write!(f, "{} {op} {}", arg(0, level + usize::from(level == 2)), arg(1, level + 1)),
            Form::Relation(name) => write!(f, "{} {} {}", arg(0, level + 1), spelled(name), arg(1, level + 1)),
            Form::Within => {
                let last = self.args.len() - 1;
                write!(f, "{{{}}} within {}", list(&self.args[..last], ", "), arg(last, level + 1))
            }
        }
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let field = |(name, value): &(Name, Expr)| {
            if name.text.is_empty() { value.to_string() } else { format!("{name}{{{value}}}") }
        };
        braced(&self.name, self.fields.iter().map(field), f)
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Atom(atom) => {
                let text = labelled(if atom.is_state { "state" } else { "event" }, atom.label.as_ref(), &atom.term);
                write!(f, "{}{text}", if atom.negated { "not " } else { "" })
            }
            Self::And(parts) => write!(f, "and{{\n{}\n}}", indented(list(parts, ",\n"))),
            Self::Or(parts) => write!(f, "or{{\n{}\n}}", indented(list(parts, ",\n"))),
            Self::Not(inner) => write!(f, "not {inner}"),
            Self::Where(inner, conditions) if conditions.is_empty() => inner.fmt(f),
            Self::Where(inner, conditions) => write!(f, "{inner} where {{ {} }}", list(conditions, ", ")),
            Self::Grouped(inner, grouping) => write!(f, "{inner}\n{grouping}"),
        }
    }
}

impl Display for Grouping {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let var = |name: &Name| Expr::var(&name.text, &name.span).to_string();
        let keys = self.events.iter().map(Name::to_string).chain(self.vars.iter().map(var));
        write!(f, "group by {{ {} }}", list(keys, ", "))?;
        if !self.aggregates.is_empty() {
            let aggregates = self.aggregates.iter().map(|(name, call)| format!("{} = {call}", var(name)));
            write!(f, " aggregate {{ {} }}", list(aggregates, ", "))?;
        }
        if !self.conditions.is_empty() {
            write!(f, " where {{ {} }}", list(&self.conditions, ", "))?;
        }
        Ok(())
    }
}

impl Display for SchemaDeclaration {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let fields = self.fields.iter().map(|field| {
            let ty = TYPES.iter().find(|(_, ty)| Some(*ty) == field.ty).map_or("any", |(name, _)| name);
            format!("{}{{{}}}", field.name, if field.is_identifier { "identifier" } else { ty })
        });
        braced(&self.name, fields, f)
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.head {
            Head::Detect(term) => write!(f, "DETECT {term}\nON {}\nEND", self.query),
            Head::Start(actions) => {
                let actions = actions.iter().map(|(label, term)| labelled("action", label.as_ref(), term));
                write!(f, "ON {}\nDO {}\nEND", self.query, list(actions, ",\n   "))
            }
        }
    }
}

impl Display for PlainRules {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.events.iter().try_for_each(|event| writeln!(f, "EVENT {event} END"))?;
        for state in &self.states {
            let from = state.from.as_ref().map_or_else(String::new, |from| format!(" FROM {from}"));
            writeln!(f, "STATE {} KEY {}{from} END", state.schema, list(&state.key, ", "))?;
        }
        self.actions.iter().try_for_each(|action| writeln!(f, "ACTION {action} END"))?;
        self.rules.iter().try_for_each(|rule| writeln!(f, "\n{rule}"))
    }
}
