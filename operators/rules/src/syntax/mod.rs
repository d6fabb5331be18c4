//! Dura's syntax tree. Names are held as mDSL spells them, with `_` for `-`, and nested fields are flattened.

mod expression;
mod lex;
mod lower;
mod parse;
mod print;

pub use parse::{MAX_STATEMENTS, parse};
pub use print::spelled;

use dsm_runtime::{Problem, Span, Type, Value};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// The field that holds an action's id.
pub const ID: &str = "action_id";
/// The field that holds the id of the complex action that an action or a mark belongs to.
pub const PROV: &str = "prov";
/// The field that holds a sub-action's label.
pub const STEP: &str = "prov_step";
/// The field that says why an action failed.
pub const BECAUSE: &str = "because";

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    pub fn new(text: impl Into<String>, span: &Span) -> Self {
        Self { text: text.into(), span: span.clone() }
    }

    /// `fan$failed` as `fan` and `failed`.
    pub fn split(&self) -> Option<(&str, &str)> {
        self.text.rsplit_once('$')
    }

    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(&self.span)
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub args: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Literal(Value<'static>),
    /// A label, or a variable of the package.
    Name(String),
    Var(String),
    /// `action a`: the id of that sub-action.
    Id(String),
    Call(String),
    Not,
    Negate,
    Binary(&'static str),
    /// One of Allen's relations, `valid_at` or `valid_during`.
    Relation(&'static str),
    /// The last argument is the duration.
    Within,
}

impl Expr {
    pub fn leaf(form: Form, span: &Span) -> Self {
        Self { form, args: Vec::new(), span: span.clone() }
    }

    pub fn var(name: &str, span: &Span) -> Self {
        Self::leaf(Form::Var(name.into()), span)
    }

    pub fn literal(value: Value<'static>, span: &Span) -> Self {
        Self::leaf(Form::Literal(value), span)
    }

    pub fn call(name: &str, args: Vec<Expr>) -> Self {
        Self { form: Form::Call(name.into()), span: args[0].span.clone(), args }
    }

    /// `end(label)`.
    pub fn end_of(label: &str, span: &Span) -> Self {
        Self::call("end", vec![Self::leaf(Form::Name(label.into()), span)])
    }

    pub fn binary(self, op: &'static str, right: Expr) -> Self {
        let span = self.span.start.min(right.span.start)..self.span.end.max(right.span.end);
        Self { form: Form::Binary(op), args: vec![self, right], span }
    }

    pub fn as_var(&self) -> Option<&str> {
        if let Form::Var(name) = &self.form { Some(name) } else { None }
    }

    pub fn as_name(&self) -> Option<&str> {
        if let Form::Name(name) = &self.form { Some(name) } else { None }
    }

    /// Itself and all that is inside it.
    pub fn parts(&self) -> Vec<&Expr> {
        std::iter::once(self).chain(self.args.iter().flat_map(Expr::parts)).collect()
    }

    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(&self.span)
    }
}

/// `name{ field{value}, … }`. A bare `var X` has the empty name, and stands for the fields that are not listed.
#[derive(Clone, Debug)]
pub struct Term {
    pub name: Name,
    pub fields: Vec<(Name, Expr)>,
}

impl Term {
    pub fn new(name: impl Into<String>, span: &Span) -> Self {
        Self { name: Name::new(name, span), fields: Vec::new() }
    }

    pub fn with(mut self, field: &str, value: Expr) -> Self {
        self.fields.push((Name::new(field, &value.span), value));
        self
    }

    pub fn get(&self, field: &str) -> Option<&Expr> {
        self.fields.iter().find(|(name, _)| name.text == field).map(|(_, value)| value)
    }

    /// The variables that it binds as a pattern.
    pub fn vars(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter_map(|(_, value)| value.as_var())
    }

    /// The variables that stand in this field.
    pub fn vars_in(&self, field: &str) -> impl Iterator<Item = &str> {
        self.fields.iter().filter(move |(name, _)| name.text == field).filter_map(|(_, value)| value.as_var())
    }

    /// The label of the sub-action that it is about.
    pub fn step(&self) -> Option<&str> {
        if let Form::Literal(value) = &self.get(STEP)?.form { value.as_text() } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Atom {
    pub label: Option<Name>,
    pub is_state: bool,
    pub negated: bool,
    pub term: Term,
}

impl Atom {
    pub fn is_labelled(&self, label: &str) -> bool {
        self.label.as_ref().is_some_and(|own| own.text == label)
    }

    /// Whether a match needs such an event.
    pub fn is_awaited(&self) -> bool {
        !self.negated && !self.is_state
    }
}

#[derive(Clone, Debug)]
pub enum Query {
    Atom(Atom),
    And(Vec<Query>),
    Or(Vec<Query>),
    Not(Box<Query>),
    Where(Box<Query>, Vec<Expr>),
    /// Only as the whole query of a `DETECT` or an `ON`.
    Grouped(Box<Query>, Box<Grouping>),
}

/// `group by { … } aggregate { … } where { … }`.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// The labels of the events that the matches of a group share. There is at least one.
    pub events: Vec<Name>,
    /// The variables in which they agree.
    pub vars: Vec<Name>,
    /// Each variable that is worked out over a group, with its function.
    pub aggregates: Vec<(Name, Expr)>,
    pub conditions: Vec<Expr>,
}

impl Grouping {
    pub fn has_event(&self, atom: &Atom) -> bool {
        self.events.iter().any(|label| atom.is_labelled(&label.text))
    }
}

impl Query {
    pub fn grouping(&self) -> Option<&Grouping> {
        if let Self::Grouped(_, grouping) = self { Some(grouping) } else { None }
    }

    pub fn atoms(&self) -> Vec<&Atom> {
        match self {
            Self::Atom(atom) => vec![atom],
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::atoms).collect(),
            Self::Not(inner) | Self::Where(inner, _) | Self::Grouped(inner, _) => inner.atoms(),
        }
    }

    pub fn atoms_mut(&mut self) -> Vec<&mut Atom> {
        match self {
            Self::Atom(atom) => vec![atom],
            Self::And(parts) | Self::Or(parts) => parts.iter_mut().flat_map(Self::atoms_mut).collect(),
            Self::Not(inner) | Self::Where(inner, _) | Self::Grouped(inner, _) => inner.atoms_mut(),
        }
    }

    /// Its conditions, and the values in its patterns.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Self::Atom(atom) => atom.term.fields.iter().map(|(_, value)| value).collect(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::exprs).collect(),
            Self::Not(inner) => inner.exprs(),
            Self::Where(inner, conditions) => inner.exprs().into_iter().chain(conditions).collect(),
            Self::Grouped(inner, grouping) => {
                let calls = grouping.aggregates.iter().map(|(_, call)| call);
                inner.exprs().into_iter().chain(calls).chain(&grouping.conditions).collect()
            }
        }
    }
}

/// What follows `succeeds on` or `fails on`. A formula is a query with conditions alone.
#[derive(Clone, Debug)]
pub struct OutcomeClause {
    pub query: Query,
    pub span: Span,
}

/// Sub-actions, with the constraints on their starts and what decides the outcome.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub items: Vec<Action>,
    pub constraints: Vec<Expr>,
    pub succeeds: Option<OutcomeClause>,
    pub fails: Option<OutcomeClause>,
}

impl Group {
    pub fn has_verdict(&self) -> bool {
        self.succeeds.is_some() || self.fails.is_some()
    }

    /// Its own queries, and all those inside it.
    pub fn queries(&self) -> Vec<&Query> {
        let own = self.succeeds.iter().chain(&self.fails).map(|verdict| &verdict.query);
        let inner = self.items.iter().flat_map(|item| match item {
            Action::Start(..) => Vec::new(),
            Action::Group(_, group, _) => group.queries(),
            Action::If { query, then, otherwise, .. } => [vec![query], then.queries(), otherwise.queries()].concat(),
        });
        own.chain(inner).collect()
    }

    /// The actions that it can start.
    pub fn calls(&self) -> Vec<&Term> {
        let calls = self.items.iter().flat_map(|item| match item {
            Action::Start(_, term) => vec![term],
            Action::Group(_, group, _) => group.calls(),
            Action::If { then, otherwise, .. } => [then.calls(), otherwise.calls()].concat(),
        });
        calls.collect()
    }

    pub fn labels(&self) -> Vec<&str> {
        let labels = self.items.iter().flat_map(|item| match item {
            Action::Start(label, _) => label.iter().map(|label| label.text.as_str()).collect(),
            Action::Group(label, group, _) => {
                label.iter().map(|label| label.text.as_str()).chain(group.labels()).collect()
            }
            Action::If { then, otherwise, .. } => [then.labels(), otherwise.labels()].concat(),
        });
        labels.collect()
    }

    pub fn uses(&self, var: &str) -> bool {
        let arguments = self.calls().into_iter().flat_map(|term| &term.fields).map(|(_, value)| value);
        let mut exprs = self.queries().into_iter().flat_map(Query::exprs).chain(arguments);
        exprs.any(|expr| expr.parts().iter().any(|part| part.as_var() == Some(var)))
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Start(Option<Name>, Term),
    Group(Option<Name>, Box<Group>, Span),
    If { query: Query, then: Box<Group>, otherwise: Box<Group>, span: Span },
}

/// A field of a schema. With no type, as `any`, it takes the type of what it is given.
#[derive(Clone, Debug)]
pub struct FieldDeclaration {
    pub name: Name,
    pub ty: Option<Type>,
    pub is_identifier: bool,
}

#[derive(Clone, Debug)]
pub struct SchemaDeclaration {
    pub name: Name,
    pub fields: Vec<FieldDeclaration>,
}

#[derive(Clone, Debug)]
pub struct StateDeclaration {
    pub schema: SchemaDeclaration,
    pub key: Vec<Name>,
    pub from: Option<Name>,
}

#[derive(Clone, Debug)]
pub enum Head {
    Detect(Term),
    Start(Vec<(Option<Name>, Term)>),
}

impl Head {
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Self::Detect(term) => vec![term],
            Self::Start(actions) => actions.iter().map(|(_, term)| term).collect(),
        }
    }

    /// The variable for the action that this head belongs to, if it is an outcome, a mark or the start of sub-actions.
    pub fn owner(&self) -> Option<&Expr> {
        match self {
            Self::Detect(term) => match term.name.split()? {
                (_, "succeeded" | "failed") => term.get(ID).or_else(|| term.get("id")),
                _ => term.get(PROV),
            },
            Self::Start(actions) => actions.iter().find_map(|(_, term)| term.get(PROV)),
        }
    }
}

/// A plain rule.
#[derive(Clone, Debug)]
pub struct Rule {
    pub query: Query,
    pub head: Head,
}

#[derive(Debug)]
pub enum Statement {
    Event(SchemaDeclaration),
    State(StateDeclaration),
    /// Its group has no items.
    Action(SchemaDeclaration, Group),
    For(Term, Group),
    Plain(Rule),
    /// A reactive rule whose action is complex.
    React(Query, Group, Span),
}

/// What the engine runs: declarations, and plain rules in the order in which they fire.
#[derive(Debug, Default)]
pub struct PlainRules {
    pub events: Vec<SchemaDeclaration>,
    pub states: Vec<StateDeclaration>,
    pub actions: Vec<SchemaDeclaration>,
    pub rules: Vec<Rule>,
}
