//! What an operator uses to [explain](crate::Operator::explain) itself.

use crate::expr::{Ast, BinaryOp, Compiler, Env, Expr, Slot, Syntax};
use crate::past::LocalTimes;
use crate::state::{Id, Table};
use crate::tuple::Tuple;
use crate::{Operator, Output, Result, Schema, Type, Value};

/// What an operator is asked to explain.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A tuple from the input with this index.
    Tuple(usize, Tuple<'a>),
    /// The timer of this key.
    Timer(Id),
    /// Nothing happens. The replay has reached the time that was asked about, and wants to know how this key stands. If the operator
    /// says nothing, its [description](Operator::describe) is shown.
    Standing(Id),
}

impl Event<'_> {
    /// Has the operator take it, as in an ordinary run.
    #[inline(always)]
    pub fn apply<O: Operator>(self, operator: &mut O, table: &mut Table<O::State>, out: &mut Output) -> Result<()> {
        match self {
            Self::Tuple(input, tuple) => operator.tuple(input, tuple, table, out),
            Self::Timer(id) => operator.timer(id, table, out),
            Self::Standing(_) => Ok(()),
        }
    }
}

/// What an operator says of one event. Events in a row with the same text are shown as one line, so leave the tuple's values out.
pub struct Remark {
    pub(crate) text: String,
    pub(crate) fields: Vec<usize>,
    pub(crate) cause: Option<Box<[u8]>>,
    times: LocalTimes,
    /// How many tuples waited in the output before the event.
    pending: usize,
}

impl Remark {
    pub(crate) fn new(times: &LocalTimes, out: &Output) -> Self {
        Self { text: String::new(), fields: Vec::new(), cause: None, times: times.clone(), pending: out.pending() }
    }

    /// Adds a clause, in the past tense.
    pub fn say(&mut self, clause: impl AsRef<str>) {
        if !self.text.is_empty() {
            self.text += "; ";
        }
        self.text += clause.as_ref();
    }

    /// Has the line show the fields of the tuple that this expression reads. By default it shows the first few.
    pub fn show(&mut self, expr: &Expr) {
        self.show_fields(expr.slots().iter().filter(|slot| slot.group == 0).map(|slot| slot.index));
    }

    /// As [`show`](Self::show), for the fields at these positions.
    pub fn show_fields(&mut self, indexes: impl IntoIterator<Item = usize>) {
        for index in indexes {
            if !self.fields.contains(&index) {
                self.fields.push(index);
            }
        }
    }

    /// Says which tuple a timer was set for, where that need not be the last of its key.
    pub fn comes_of(&mut self, tuple: Tuple<'_>) {
        self.cause = Some(tuple.bytes().into());
    }

    /// A time as the reader's clock shows it.
    pub fn time(&self, ms: i64) -> String {
        self.times.show(ms)
    }

    /// Whether the event has had a result.
    pub fn has_emitted(&self, out: &Output) -> bool {
        out.pending() > self.pending
    }
}

/// A condition, taken apart at `and` and `or` so that the part which failed can be named. See [`Args::clauses`](crate::Args::clauses).
#[derive(Default)]
pub struct Clauses {
    /// The whole of it, in quotes.
    text: String,
    expr: Option<Expr>,
    /// The two sides of an `and` or an `or`.
    sides: Vec<Clauses>,
    /// The names of the fields that it reads.
    fields: Vec<(Slot, String)>,
    /// The values of the variables that it reads, as in ` (limit = 5)`.
    variables: String,
}

/// The text of an expression, on one line and without its comments.
pub(crate) fn excerpt(source: &str, ast: &Ast) -> String {
    let mut rest = source.get(ast.span.clone()).unwrap_or(source);
    let mut text = String::new();
    let mut quote = None;
    while let Some(c) = rest.chars().next() {
        let (size, is_gap) = match (quote, c) {
            (Some('"'), '\\') => (rest.ceil_char_boundary(2), false),
            (None, '/') if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), true),
            (None, '/') if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), true),
            _ => (c.len_utf8(), quote.is_none() && c.is_whitespace()),
        };
        quote =
            if quote.is_none() { Some(c).filter(|c| matches!(c, '"' | '`')) } else { quote.filter(|open| *open != c) };
        if !is_gap {
            text += &rest[..size];
        } else if !text.ends_with(' ') {
            text.push(' ');
        }
        rest = &rest[size..];
    }
    text
}

fn variables_in(ast: &Ast, schema: &Schema, compiler: Compiler<'_>, found: &mut Vec<String>) {
    if let Syntax::Name(path) = &ast.syntax
        && ast.as_name().and_then(|name| schema.index_of(name)).is_none()
        && let Ok(value) = compiler.constant(ast, None)
    {
        let text = format!("{} = {}", path.join("."), crate::past::show_value(&value, None));
        found.extend((!found.contains(&text)).then_some(text));
    }
    ast.children().into_iter().for_each(|child| variables_in(child, schema, compiler, found));
}

impl Clauses {
    pub(crate) fn of(ast: &Ast, source: &str, mut schema: &Schema, compiler: Compiler<'_>) -> Self {
        let expr = compiler.compile_as(ast, Type::Bool, &mut schema).ok();
        let sides = match &ast.syntax {
            Syntax::Binary(BinaryOp::And | BinaryOp::Or, left, right) => {
                [left, right].map(|side| Self::of(side, source, schema, compiler)).into()
            }
            _ => Vec::new(),
        };
        let slots = expr.iter().flat_map(Expr::slots).filter(|slot| slot.group == 0);
        let fields = slots.map(|slot| (*slot, schema.fields()[slot.index].name.clone())).collect();
        let mut variables = Vec::new();
        variables_in(ast, schema, compiler, &mut variables);
        let variables = if variables.is_empty() { String::new() } else { format!(" ({})", variables.join(", ")) };
        Self { text: format!("\"{}\"", excerpt(source, ast)), expr, sides, fields, variables }
    }

    /// The condition as it is written, in quotes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Names the parts that keep it from being true, as in `"co2 > 1000" was false`.
    pub fn why_not(&self, row: &impl Env) -> String {
        let truth = |clauses: &Self| clauses.expr.as_ref().and_then(|expr| expr.truth(row));
        let failed: Vec<String> =
            self.sides.iter().filter(|side| truth(side) != Some(true)).map(|side| side.why_not(row)).collect();
        if !failed.is_empty() {
            return failed.join(", and ");
        }
        let Self { text, variables, .. } = self;
        let is_null = |(slot, _): &&(Slot, String)| row.value(*slot) == Value::Null;
        match (truth(self), self.fields.iter().find(is_null)) {
            (Some(truth), _) => format!("{text} was {truth}{variables}"),
            (None, Some((slot, name))) if row.says_unknown(*slot) => {
                format!("{text} was null, since `{name}` was unknown")
            }
            (None, Some((_, name))) => format!("{text} was null, since `{name}` had no value"),
            (None, None) => format!("{text} was null{variables}"),
        }
    }
}
