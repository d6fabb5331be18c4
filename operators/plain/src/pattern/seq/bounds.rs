//! Tests a condition for many runs at once, by interval arithmetic.
//!
//! The parts of a condition that read only the run are its **terms**, such as `a.x + 5` in `x > a.x + 5`. Given the range of
//! each term over some runs, a [`Bound`] tells whether a tuple may satisfy the condition for any of them. It can err only by
//! saying that it may.

use super::scope::{CANDIDATE, Names};
use dsm_runtime::expr::{Ast, BinaryOp, Env, Expr, Syntax};
use dsm_runtime::{Type, Value};

/// The least and the greatest of some values. Times and durations are milliseconds, and bools are 0 and 1.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    low: f64,
    high: f64,
}

impl Interval {
    /// There is no value but null.
    pub const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
    const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// Rounding keeps the order of floats, so their intervals are exact. Only ints that no float holds need a margin.
    fn new(low: f64, high: f64) -> Self {
        const EXACT: f64 = (1u64 << 53) as f64;
        match () {
            () if low.is_nan() || high.is_nan() => Self::ALL,
            () if low > -EXACT && high < EXACT => Self { low, high },
            () => Self { low: low.next_down(), high: high.next_up() },
        }
    }

    pub fn of(value: &Value<'_>) -> Self {
        let number = match *value {
            Value::Float(x) => x,
            Value::Int(n) | Value::Time(n) | Value::Duration(n) => n as f64,
            Value::Bool(truth) => f64::from(u8::from(truth)),
            _ => return Self::EMPTY,
        };
        Self::new(number, number)
    }

    pub fn include(&mut self, other: Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
    }

    fn is_empty(self) -> bool {
        self.low > self.high
    }

    /// For an operation whose extremes lie at the ends of both sides.
    fn corners(self, other: Self, apply: impl Fn(f64, f64) -> f64) -> Self {
        let values = [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)]
            .map(|(a, b)| apply(a, b));
        if values.iter().any(|value| value.is_nan()) {
            return Self::ALL;
        }
        Self::new(
            values.into_iter().fold(f64::INFINITY, f64::min),
            values.into_iter().fold(f64::NEG_INFINITY, f64::max),
        )
    }

    fn apply(self, op: BinaryOp, other: Self) -> Self {
        match op {
            _ if self.is_empty() || other.is_empty() => Self::EMPTY,
            BinaryOp::Add => Self::new(self.low + other.low, self.high + other.high),
            BinaryOp::Subtract => Self::new(self.low - other.high, self.high - other.low),
            BinaryOp::Multiply => self.corners(other, |a, b| a * b),
            BinaryOp::Divide if other.low > 0.0 || other.high < 0.0 => self.corners(other, |a, b| a / b),
            _ => Self::ALL,
        }
    }

    fn abs(self) -> Self {
        if self.is_empty() {
            return self;
        }
        Self { low: self.low.max(-self.high).max(0.0), high: self.high.max(-self.low) }
    }

    fn may_compare(self, op: BinaryOp, other: Self) -> bool {
        match op {
            _ if self.is_empty() || other.is_empty() => false,
            BinaryOp::Less => self.low < other.high,
            BinaryOp::AtMost => self.low <= other.high,
            BinaryOp::Greater => self.high > other.low,
            BinaryOp::AtLeast => self.high >= other.low,
            BinaryOp::Equal => self.low <= other.high && self.high >= other.low,
            _ => self.low < other.high || self.high > other.low,
        }
    }
}

/// The values that a part of a condition can have.
pub(super) enum Amount {
    Any,
    Constant(Interval),
    OfTuple(Expr),
    /// The term with this index.
    OfRun(usize),
    Arithmetic(BinaryOp, Box<[Amount; 2]>),
    Abs(Box<Amount>),
    /// A duration that is rounded to milliseconds.
    Rounded(Box<Amount>),
}

impl Amount {
    fn interval(&self, tuple: &impl Env, terms: &[Interval]) -> Interval {
        match self {
            Self::Any => Interval::ALL,
            Self::Constant(interval) => *interval,
            Self::OfTuple(expr) => Interval::of(&expr.eval(tuple)),
            Self::OfRun(term) => terms[*term],
            Self::Arithmetic(op, sides) => sides[0].interval(tuple, terms).apply(*op, sides[1].interval(tuple, terms)),
            Self::Abs(inner) => inner.interval(tuple, terms).abs(),
            Self::Rounded(inner) => {
                let exact = inner.interval(tuple, terms);
                Interval { low: exact.low.floor(), high: exact.high.ceil() }
            }
        }
    }

    fn constant(value: Value<'_>) -> Self {
        Self::Constant(Interval::of(&value))
    }
}

/// What must be so for a condition to hold.
pub(super) enum Bound {
    Nothing,
    Compare(BinaryOp, Box<[Amount; 2]>),
    Both(Box<[Bound; 2]>),
    Either(Box<[Bound; 2]>),
}

impl Bound {
    pub fn may_hold(&self, tuple: &impl Env, terms: &[Interval]) -> bool {
        match self {
            Self::Nothing => true,
            Self::Compare(op, sides) => {
                let [left, right] = &**sides;
                left.interval(tuple, terms).may_compare(*op, right.interval(tuple, terms))
            }
            Self::Both(sides) => sides.iter().all(|side| side.may_hold(tuple, terms)),
            Self::Either(sides) => sides.iter().any(|side| side.may_hold(tuple, terms)),
        }
    }
}

/// A part of a step's condition that reads only the run.
pub(super) struct Term {
    pub step: usize,
    pub expr: Expr,
}

/// Makes the bound of one step's condition, which has been compiled without an error.
pub(super) struct BoundBuilder<'a, 'b> {
    pub names: &'a mut Names<'b>,
    pub step: usize,
    pub terms: &'a mut Vec<Term>,
}

impl BoundBuilder<'_, '_> {
    /// What must be so for a condition to have the value `wanted`.
    pub fn bound(&mut self, ast: &Ast, wanted: bool) -> Bound {
        if let Some(truth) = self.names.probe(ast).and_then(|expr| self.one_sided(expr)) {
            return Bound::Compare(BinaryOp::Equal, Box::new([truth, Amount::constant(Value::Bool(wanted))]));
        }
        match &ast.syntax {
            Syntax::Not(inner) => self.bound(inner, !wanted),
            Syntax::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let sides = Box::new([self.bound(left, wanted), self.bound(right, wanted)]);
                if (*op == BinaryOp::And) == wanted { Bound::Both(sides) } else { Bound::Either(sides) }
            }
            Syntax::Binary(op, left, right) => {
                let op = if wanted { *op } else { opposite(*op) };
                Bound::Compare(op, Box::new([self.amount(left), self.amount(right)]))
            }
            _ => Bound::Nothing,
        }
    }

    /// None if it reads both the tuple and the run.
    fn one_sided(&mut self, expr: Expr) -> Option<Amount> {
        if expr.slots().iter().all(|slot| slot.group == CANDIDATE) {
            return Some(Amount::OfTuple(expr));
        }
        if expr.slots().iter().any(|slot| slot.group == CANDIDATE) {
            return None;
        }
        self.terms.push(Term { step: self.step, expr });
        Some(Amount::OfRun(self.terms.len() - 1))
    }

    fn amount(&mut self, ast: &Ast) -> Amount {
        let Some(expr) = self.names.probe(ast) else { return Amount::Any };
        let ty = expr.ty();
        if !matches!(ty, Some(Type::Int | Type::Float | Type::Time | Type::Duration | Type::Bool)) {
            return Amount::Any;
        }
        if let Some(amount) = self.one_sided(expr) {
            return amount;
        }
        let arithmetic = |op, left, right| Amount::Arithmetic(op, Box::new([left, right]));
        match &ast.syntax {
            Syntax::Binary(op @ (BinaryOp::Multiply | BinaryOp::Divide), left, right) if ty == Some(Type::Duration) => {
                Amount::Rounded(arithmetic(*op, self.amount(left), self.amount(right)).into())
            }
            Syntax::Binary(op, left, right) if ty != Some(Type::Bool) => {
                arithmetic(*op, self.amount(left), self.amount(right))
            }
            Syntax::Negate(inner) => {
                arithmetic(BinaryOp::Subtract, Amount::constant(Value::Int(0)), self.amount(inner))
            }
            Syntax::Call(name, arguments) => match (name.as_str(), &arguments[..]) {
                ("abs", [inner]) => Amount::Abs(self.amount(inner).into()),
                ("seconds", [inner]) if ty == Some(Type::Float) => {
                    arithmetic(BinaryOp::Divide, self.amount(inner), Amount::constant(Value::Int(1000)))
                }
                _ => Amount::Any,
            },
            _ => Amount::Any,
        }
    }
}

/// The comparison that is true where this one is false.
fn opposite(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Less => BinaryOp::AtLeast,
        BinaryOp::AtMost => BinaryOp::Greater,
        BinaryOp::Greater => BinaryOp::AtMost,
        BinaryOp::AtLeast => BinaryOp::Less,
        BinaryOp::Equal => BinaryOp::Unequal,
        _ => BinaryOp::Equal,
    }
}
