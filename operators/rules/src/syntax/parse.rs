//! Reads statements, queries and actions.

use super::lex::{Cursor, Token};
use super::{
    Action, Atom, Expr, FieldDeclaration, Form, Group, Grouping, Head, Name, OutcomeClause, Query, Result, Rule,
    SchemaDeclaration, StateDeclaration, Statement, Term,
};
use dsm_runtime::{MAX_FIELDS, Problem, Span, Type};
use std::collections::HashSet;

/// The most bytes in a block.
const MAX_TEXT: usize = 1 << 20;
/// The most statements in a block, and the most plain rules that it can make.
pub const MAX_STATEMENTS: usize = 10_000;

pub(super) const TYPES: [(&str, Type); 7] = [
    ("long", Type::Int),
    ("double", Type::Float),
    ("string", Type::String),
    ("boolean", Type::Bool),
    ("time", Type::Time),
    ("duration", Type::Duration),
    ("identifier", Type::String),
];

pub fn parse(text: &str) -> Result<Vec<Statement>> {
    if text.len() > MAX_TEXT {
        return Err(Problem::new(format!("a block can be at most {} KiB", MAX_TEXT >> 10)).at(&(0..0)));
    }
    let mut cursor = Cursor::new(text)?;
    let mut statements = Vec::new();
    while *cursor.peek(0) != Token::End {
        if statements.len() == MAX_STATEMENTS {
            return Err(Problem::new(format!("a block can have at most {MAX_STATEMENTS} rules")).at(&cursor.span()));
        }
        statements.push(cursor.statement()?);
        cursor.expect("END")?;
    }
    Ok(statements)
}

fn joined(outer: &str, inner: Name) -> Name {
    Name { text: if outer.is_empty() { inner.text } else { format!("{outer}_{}", inner.text) }, ..inner }
}

/// Adds the actions of a group that only starts them, all at once. Gives false for any other.
fn simple_starts(group: &Group, starts: &mut Vec<(Option<Name>, Term)>) -> bool {
    let is_id = |(_, value): &(Name, Expr)| matches!(value.form, Form::Id(_));
    let add = |item: &Action| match item {
        Action::Start(label, term) => {
            starts.push((label.clone(), term.clone()));
            !term.fields.iter().any(is_id)
        }
        Action::Group(_, inner, _) => simple_starts(inner, starts),
        Action::If { .. } => false,
    };
    group.constraints.is_empty() && !group.has_verdict() && group.items.iter().all(add)
}

impl Cursor {
    fn statement(&mut self) -> Result<Statement> {
        let start = self.span();
        Ok(if self.eat("EVENT") {
            Statement::Event(self.declaration()?)
        } else if self.eat("STATE") {
            let schema = self.declaration()?;
            self.expect("KEY")?;
            let mut key = vec![self.name("a field")?];
            while self.eat(",") {
                key.push(self.name("a field")?);
            }
            let from = self.eat("FROM").then(|| self.name("a stream")).transpose()?;
            Statement::State(StateDeclaration { schema, key, from })
        } else if self.eat("ACTION") {
            Statement::Action(self.declaration()?, self.verdicts(Group::default())?)
        } else if self.eat("FOR") {
            let head = self.term()?;
            self.expect("DO")?;
            Statement::For(head, self.body()?)
        } else if self.eat("DETECT") {
            let head = Head::Detect(self.term()?);
            self.expect("ON")?;
            Statement::Plain(Rule { query: self.whole_query()?, head })
        } else if self.eat("ON") {
            let query = self.whole_query()?;
            self.eat(",");
            self.expect("DO")?;
            let group = self.body()?;
            let mut starts = Vec::new();
            if simple_starts(&group, &mut starts) {
                Statement::Plain(Rule { query, head: Head::Start(starts) })
            } else {
                Statement::React(query, group, start)
            }
        } else {
            return Err(self.expected("`EVENT`, `STATE`, `ACTION`, `DETECT`, `ON` or `FOR`"));
        })
    }

    fn declaration(&mut self) -> Result<SchemaDeclaration> {
        let name = self.name("a name")?;
        let mut fields = Vec::new();
        self.schema("", &mut fields)?;
        few_enough(&name, fields.len())?;
        Ok(SchemaDeclaration { name, fields })
    }

    /// The commas are optional, as in the paper's listing.
    fn schema(&mut self, outer: &str, fields: &mut Vec<FieldDeclaration>) -> Result<()> {
        self.expect("{")?;
        while !self.eat("}") {
            let name = joined(outer, self.name("a field")?);
            if self.sees(2, "{") {
                self.nested(|cursor| cursor.schema(&name.text, fields))?;
            } else {
                self.expect("{")?;
                let word = self.name("a type")?;
                let field = |name, ty| FieldDeclaration { name, ty, is_identifier: word.text == "identifier" };
                match TYPES.iter().find(|(known, _)| *known == word.text) {
                    Some(&(_, ty)) => fields.push(field(name, Some(ty))),
                    None if word.text == "any" => fields.push(field(name, None)),
                    None if word.text == "time_interval" => fields.extend(
                        ["begin", "end"]
                            .map(|end| field(joined(&name.text, Name::new(end, &name.span)), Some(Type::Time))),
                    ),
                    None => {
                        let known = TYPES.iter().map(|(name, _)| *name).chain(["time-interval"]);
                        return Err(Problem::unknown("type", &word.text, known).at(&word.span));
                    }
                }
                self.expect("}")?;
            }
            self.eat(",");
        }
        Ok(())
    }

    fn term(&mut self) -> Result<Term> {
        let name = self.name("a name")?;
        let mut fields = Vec::new();
        self.fields("", &mut fields)?;
        few_enough(&name, fields.len())?;
        Ok(Term { name, fields })
    }

    fn fields(&mut self, outer: &str, fields: &mut Vec<(Name, Expr)>) -> Result<()> {
        let field = |cursor: &mut Self| {
            if cursor.sees(0, "var") && !cursor.sees(1, "{") {
                fields.push((Name::new(outer, &cursor.span()), cursor.expression()?));
                return Ok(());
            }
            let name = joined(outer, cursor.name("a field")?);
            if matches!(cursor.peek(1), Token::Word(_)) && cursor.sees(2, "{") {
                return cursor.fields(&name.text, fields);
            }
            cursor.expect("{")?;
            fields.push((name, cursor.expression()?));
            cursor.expect("}")
        };
        self.braced(field).map(drop)
    }

    /// `a:`, or the colon alone.
    fn label(&mut self) -> Result<Option<Name>> {
        let label = (!self.sees(0, ":")).then(|| self.name("a label or `:`")).transpose()?;
        if let Some(label) = label.as_ref().filter(|label| label.text == "action") {
            return Err(label.error("`action` names the whole action, so it cannot be a label"));
        }
        self.expect(":").map(|()| label)
    }

    /// The query of a `DETECT` or an `ON`, which can group its matches.
    fn whole_query(&mut self) -> Result<Query> {
        let query = self.query()?;
        let start = self.span();
        if self.sees(0, "aggregate") {
            let hint = "put `group by { e }` before it, where `e` is the event that each result is about";
            return Err(Problem::new("`aggregate` needs a group").hint(hint).at(&start));
        }
        if !self.eat("group") {
            return Ok(query);
        }
        self.expect("by")?;
        let mut grouping = Grouping::default();
        self.braced(|cursor| {
            let names = if cursor.eat("var") { &mut grouping.vars } else { &mut grouping.events };
            cursor.name("a label or a variable").map(|name| names.push(name))
        })?;
        if grouping.events.is_empty() {
            let hint = "add the label of the event from which its time bound counts";
            return Err(Problem::new("a group needs an event, or it would never end")
                .hint(hint)
                .at(&self.since(&start)));
        }
        if self.eat("aggregate") {
            grouping.aggregates = self.braced(Self::aggregate)?;
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = grouping.aggregates.iter().find(|(name, _)| !seen.insert(&name.text)) {
            return Err(name.error(format!("the variable `{}` is defined twice", name.text)));
        }
        few_enough(&grouping.events[0], grouping.events.len() + grouping.vars.len() + grouping.aggregates.len())?;
        if self.eat("where") {
            grouping.conditions = self.braced(Self::expression)?;
        }
        Ok(Query::Grouped(Box::new(query), Box::new(grouping)))
    }

    /// `var N = count()`.
    fn aggregate(&mut self) -> Result<(Name, Expr)> {
        self.expect("var")?;
        let name = self.name("the name of a variable")?;
        self.expect("=")?;
        Ok((name, self.expression()?))
    }

    fn query(&mut self) -> Result<Query> {
        let query = self.nested(Self::bare_query)?;
        Ok(if self.eat("where") { Query::Where(Box::new(query), self.braced(Self::expression)?) } else { query })
    }

    fn bare_query(&mut self) -> Result<Query> {
        let is_state = self.sees(0, "state");
        if self.eat("event") || self.eat("state") {
            return Ok(Query::Atom(Atom { label: self.label()?, is_state, negated: false, term: self.term()? }));
        }
        if self.eat("not") {
            return Ok(Query::Not(Box::new(self.nested(Self::bare_query)?)));
        }
        let start = self.span();
        let is_or = self.sees(0, "or");
        if !(self.eat("or") || self.eat("and") || self.sees(0, "{")) {
            return Err(self.expected("`event`, `state`, `and`, `or` or `not`"));
        }
        match self.braced(Self::query)? {
            parts if parts.is_empty() => Err(Problem::new("this query is empty").at(&self.since(&start))),
            parts => Ok(if is_or { Query::Or(parts) } else { Query::And(parts) }),
        }
    }

    /// Actions with commas between them. A lone `concurrent` is the group itself.
    fn body(&mut self) -> Result<Group> {
        let mut items = vec![self.nested(Self::action)?];
        while self.eat(",") {
            items.push(self.nested(Self::action)?);
        }
        if let [Action::Group(None, only, _)] = items.as_mut_slice() {
            return Ok(std::mem::take(only));
        }
        self.group(items)
    }

    fn group(&mut self, items: Vec<Action>) -> Result<Group> {
        let constraints = if self.eat("where") { self.braced(Self::expression)? } else { Vec::new() };
        self.verdicts(Group { items, constraints, ..Group::default() })
    }

    fn verdicts(&mut self, mut group: Group) -> Result<Group> {
        loop {
            let start = self.span();
            let slot = match () {
                () if self.eat("succeeds") => &mut group.succeeds,
                () if self.eat("fails") => &mut group.fails,
                () => return Ok(group),
            };
            self.expect("on")?;
            let span = self.since(&start);
            let first = (0..).find(|&ahead| !self.sees(ahead, "{") && !self.sees(ahead, "not")).unwrap_or(0);
            let query = if ["event", "state", "and", "or"].iter().any(|word| self.sees(first, word)) {
                self.query()?
            } else {
                Query::Where(Box::new(Query::And(Vec::new())), self.braced(Self::expression)?)
            };
            if slot.replace(OutcomeClause { query, span: span.clone() }).is_some() {
                return Err(Problem::new("this is given twice").hint("join the two with `or{ … }`").at(&span));
            }
        }
    }

    fn action(&mut self) -> Result<Action> {
        let span = self.span();
        if self.eat("IF") {
            let query = self.query()?;
            self.expect("THEN")?;
            let then = self.branch(&span)?;
            let otherwise = if self.eat("ELSE") { self.branch(&span)? } else { Box::default() };
            return self.expect("END").map(|()| Action::If { query, then, otherwise, span });
        }
        let mut label = None;
        if self.eat("action") {
            label = self.label()?;
            if !self.sees(0, "concurrent") {
                return Ok(Action::Start(label, self.term()?));
            }
        }
        if !self.eat("concurrent") {
            return Err(self.expected("`action`, `concurrent` or `IF`"));
        }
        match self.braced(Self::action)? {
            items if items.is_empty() => Err(Problem::new("this starts no action").at(&span)),
            items => Ok(Action::Group(label, Box::new(self.group(items)?), span)),
        }
    }

    /// What follows `THEN` or `ELSE`. It has no outcome of its own, so a group that has one becomes its only item.
    fn branch(&mut self, span: &Span) -> Result<Box<Group>> {
        let group = Box::new(self.body()?);
        if group.has_verdict() {
            return Ok(Box::new(Group { items: vec![Action::Group(None, group, span.clone())], ..Group::default() }));
        }
        Ok(group)
    }
}

fn few_enough(name: &Name, fields: usize) -> Result<()> {
    if fields > MAX_FIELDS { Err(name.error(format!("this can have at most {MAX_FIELDS} fields"))) } else { Ok(()) }
}
