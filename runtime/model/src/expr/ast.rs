//! The syntax tree of expressions and field declarations.

use crate::{Span, Type, Value};

/// An expression, and where it stands in its text.
#[derive(Clone, Debug, PartialEq)]
pub struct Ast {
    /// What it is.
    pub syntax: Syntax,
    /// Where it is.
    pub span: Span,
}

impl Ast {
    /// The name, if the expression is one undotted name.
    pub fn as_name(&self) -> Option<&str> {
        match &self.syntax {
            Syntax::Name(path) if path.len() == 1 => Some(&path[0]),
            _ => None,
        }
    }

    /// The expressions directly inside it.
    pub fn children(&self) -> Vec<&Ast> {
        match &self.syntax {
            Syntax::Literal(_) | Syntax::Duration(_) | Syntax::Name(_) => Vec::new(),
            Syntax::Call(_, items) | Syntax::List(items) => items.iter().collect(),
            Syntax::Not(inner)
            | Syntax::Negate(inner)
            | Syntax::IsNull(inner)
            | Syntax::Member(inner, _)
            | Syntax::Named(_, inner)
            | Syntax::Lambda(_, inner) => vec![inner],
            Syntax::Binary(_, left, right) | Syntax::Index(left, right) => vec![left, right],
            Syntax::In(item, list) => std::iter::once(&**item).chain(list).collect(),
            Syntax::Object(members) => members.iter().map(|(_, value)| value).collect(),
        }
    }

    /// The expressions directly inside it, to rewrite them.
    pub fn children_mut(&mut self) -> Vec<&mut Ast> {
        match &mut self.syntax {
            Syntax::Literal(_) | Syntax::Duration(_) | Syntax::Name(_) => Vec::new(),
            Syntax::Call(_, items) | Syntax::List(items) => items.iter_mut().collect(),
            Syntax::Not(inner)
            | Syntax::Negate(inner)
            | Syntax::IsNull(inner)
            | Syntax::Member(inner, _)
            | Syntax::Named(_, inner)
            | Syntax::Lambda(_, inner) => vec![inner],
            Syntax::Binary(_, left, right) | Syntax::Index(left, right) => vec![left, right],
            Syntax::In(item, list) => list.iter_mut().chain([&mut **item]).collect(),
            Syntax::Object(members) => members.iter_mut().map(|(_, value)| value).collect(),
        }
    }
}

/// The forms of expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Syntax {
    /// A number, string, bool or null.
    Literal(Value<'static>),
    /// `5min`, `1d`, `2 months`.
    Duration(Length),
    /// `co2`, `prev.co2`.
    Name(Vec<String>),
    /// `f(a, b)`, or `package.f(a, b)`.
    Call(String, Vec<Ast>),
    /// `not a`.
    Not(Box<Ast>),
    /// `-a`.
    Negate(Box<Ast>),
    /// `a + b` and the like.
    Binary(BinaryOp, Box<Ast>, Box<Ast>),
    /// `a is null`.
    IsNull(Box<Ast>),
    /// `a in [b, c]`.
    In(Box<Ast>, Vec<Ast>),
    /// `[a, b]`.
    List(Vec<Ast>),
    /// `{name: a}`.
    Object(Vec<(String, Ast)>),
    /// `xs[i]`.
    Index(Box<Ast>, Box<Ast>),
    /// `.name` after anything but a name.
    Member(Box<Ast>, String),
    /// `x => a` or `(x, i) => a`, as an argument.
    Lambda(Vec<String>, Box<Ast>),
    /// `name: a`, as an argument.
    Named(String, Box<Ast>),
}

/// The operators with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    /// `or`
    Or,
    /// `and`
    And,
    /// `==`
    Equal,
    /// `!=`
    Unequal,
    /// `<`
    Less,
    /// `<=`
    AtMost,
    /// `>`
    Greater,
    /// `>=`
    AtLeast,
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Remainder,
}

impl BinaryOp {
    /// As it is written.
    pub fn symbol(self) -> &'static str {
        ["or", "and", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%"][self as usize]
    }
}

/// A length of time as it was written, since a window of `1d` follows the calendar and one of `24h` does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// So many milliseconds.
    Fixed(i64),
    /// A whole number of days, weeks or months.
    Calendar(i64, Calendar),
}

/// The units of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calendar {
    /// 24 hours, outside a window.
    Days,
    /// Seven days.
    Weeks,
    /// Only windows can use these.
    Months,
}

impl Length {
    /// Its milliseconds, with days of 24 hours. Months have none.
    pub fn ms(self) -> Option<i64> {
        match self {
            Self::Fixed(ms) => Some(ms),
            Self::Calendar(count, Calendar::Days) => count.checked_mul(crate::time::DAY),
            Self::Calendar(count, Calendar::Weeks) => count.checked_mul(7 * crate::time::DAY),
            Self::Calendar(_, Calendar::Months) => None,
        }
    }
}

/// `fahrenheit(float c) = c * 9 / 5 + 32`.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionSyntax {
    /// Its name.
    pub name: String,
    /// Its parameters.
    pub parameters: Vec<ParameterSyntax>,
    /// What it gives.
    pub body: Ast,
}

/// `float c`, or `int decimals = 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterSyntax {
    /// Its name.
    pub name: String,
    /// Where the name stands.
    pub span: Span,
    /// Its type.
    pub ty: Type,
    /// With a default, it is an option.
    pub default: Option<Ast>,
}

/// One field of a stream declaration, such as `float co2 from "CO2 (ppm)"`.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// The field's name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Where a source reads it from.
    pub from: Selector,
    /// The declarations of the members, if its type is a record or a list of records.
    pub members: Vec<Declared>,
}

impl Declared {
    /// The field with empty spans. Its `Debug` text is then the same however it was spaced, as a fingerprint must be.
    pub fn without_spans(&self) -> Self {
        fn clear(ast: &mut Ast) {
            ast.span = Span::default();
            ast.children_mut().into_iter().for_each(clear);
        }
        let mut from = self.from.clone();
        if let Selector::Computed(ast) = &mut from {
            clear(ast);
        }
        let members = self.members.iter().map(Self::without_spans).collect();
        Self { name: self.name.clone(), ty: self.ty, from, members }
    }
}

/// Where in a record a field is read from.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    /// The column or key of the field's own name.
    OwnName,
    /// These columns, keys or JSON pointers, joined by a space.
    Names(Vec<String>),
    /// The column of this number, counted from 1.
    Column(usize),
    /// `$file`, `$topic[2]` and the like: the name without its `$`, and the level counted from 1.
    Special(String, Option<usize>),
    /// It is worked out from the other fields, and from calls that the source offers, such as `holding(83)`.
    Computed(Ast),
}
