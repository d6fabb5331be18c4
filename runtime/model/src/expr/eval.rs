//! Compiled expressions, and their evaluation.

use super::BinaryOp;
use super::arithmetic;
use super::functions::Callable;
use super::lambda::Loop;
use crate::tuple::{Row, Writer};
use crate::{Type, Value};
use smallvec::SmallVec;
use std::cmp::Ordering;

/// Where a [`Scope`](super::Scope) put a name. What the numbers mean is between that scope and its [`Env`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Which tuple, or other set of values. The operator's input tuple is group 0.
    pub group: usize,
    /// Which of its values.
    pub index: usize,
}

/// The values that an expression reads.
pub trait Env {
    /// The value in this slot.
    fn value(&self, slot: Slot) -> Value<'_>;

    /// The int or float in this slot, as a float.
    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        self.value(slot).as_float()
    }

    /// Whether this slot [says that a value is now unknown](crate::tuple::Cell::says_unknown).
    fn says_unknown(&self, _: Slot) -> bool {
        false
    }
}

impl Env for Row<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        self.get(slot.index)
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        self.cell(slot.index).float()
    }

    fn says_unknown(&self, slot: Slot) -> bool {
        self.cell(slot.index).says_unknown()
    }
}

/// No values, for constants.
impl Env for () {
    fn value(&self, _: Slot) -> Value<'_> {
        Value::Null
    }
}

/// The outcomes of a comparison that make it true, one bit each for less, equal and greater.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Outcomes(u8);

impl Outcomes {
    pub const LESS: Self = Self(0b001);
    pub const EQUAL: Self = Self(0b010);
    pub const GREATER: Self = Self(0b100);
    pub const AT_MOST: Self = Self(0b011);
    pub const UNEQUAL: Self = Self(0b101);
    pub const AT_LEAST: Self = Self(0b110);

    /// Those that make it false.
    pub fn others(self) -> Self {
        Self(self.0 ^ 0b111)
    }

    pub fn of(op: BinaryOp) -> Option<Self> {
        Some(match op {
            BinaryOp::Less => Self::LESS,
            BinaryOp::Equal => Self::EQUAL,
            BinaryOp::Greater => Self::GREATER,
            BinaryOp::AtMost => Self::AT_MOST,
            BinaryOp::Unequal => Self::UNEQUAL,
            BinaryOp::AtLeast => Self::AT_LEAST,
            _ => return None,
        })
    }

    #[inline]
    fn include(self, ordering: Ordering) -> bool {
        self.0 >> (ordering as i8 + 1) & 1 == 1
    }

    /// Floats here are never NaN. This has no branch, since sensor values are no help to a branch predictor.
    #[inline(always)]
    fn hold(self, a: f64, b: f64) -> bool {
        self.0 >> (u8::from(a >= b) + u8::from(a > b)) & 1 == 1
    }
}

/// A comparison with a number.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    outcomes: Outcomes,
    limit: f64,
}

impl Threshold {
    /// Whether it is true of this value.
    #[inline(always)]
    pub fn holds(self, value: f64) -> bool {
        self.outcomes.hold(value, self.limit)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value<'static>),
    Slot(Slot),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    IsNull(Box<Node>),
    Compare(Outcomes, Box<[Node; 2]>),
    /// A comparison in which both sides are exact as floats.
    CompareFloats(Outcomes, Box<[Node; 2]>),
    /// The commonest of those: a field against a number.
    Threshold(Outcomes, Slot, f64),
    /// A value among sorted constants and other expressions.
    In(Box<Node>, Vec<Value<'static>>, Vec<Node>),
    Arithmetic(BinaryOp, Box<[Node; 2]>),
    FloatArithmetic(BinaryOp, Box<[Node; 2]>),
    Widen(Box<Node>),
    If(Box<[Node; 3]>),
    Coalesce(Vec<Node>),
    Call(Callable, Vec<Node>),
    Loop(Box<Loop>),
}

impl Node {
    #[inline]
    pub fn value<'a, E: Env>(&'a self, env: &'a E) -> Value<'a> {
        match self {
            Self::Slot(slot) => env.value(*slot),
            Self::Constant(value) => value.borrowed(),
            _ => self.compound_value(env),
        }
    }

    fn compound_value<'a, E: Env>(&'a self, env: &'a E) -> Value<'a> {
        match self {
            Self::Slot(_) | Self::Constant(_) => self.value(env),
            Self::Arithmetic(op, sides) => arithmetic::apply(*op, sides[0].value(env), sides[1].value(env)),
            Self::FloatArithmetic(..) | Self::Widen(_) => self.float(env).map_or(Value::Null, Value::Float),
            Self::If(parts) => parts[if parts[0].truth(env) == Some(true) { 1 } else { 2 }].value(env),
            Self::Coalesce(items) => {
                items.iter().map(|item| item.value(env)).find(|value| !value.is_null()).unwrap_or_default()
            }
            Self::Call(function, arguments) => {
                let values: SmallVec<[Value; 3]> = arguments.iter().map(|argument| argument.value(env)).collect();
                function.apply(&values)
            }
            Self::Loop(over) => over.run(env),
            Self::Not(_)
            | Self::And(_)
            | Self::Or(_)
            | Self::IsNull(_)
            | Self::Compare(..)
            | Self::CompareFloats(..)
            | Self::Threshold(..)
            | Self::In(..) => self.truth(env).map_or(Value::Null, Value::Bool),
        }
    }

    #[inline(always)]
    fn float<E: Env>(&self, env: &E) -> Option<f64> {
        match self {
            Self::Slot(slot) => env.float(*slot),
            Self::Constant(value) => value.as_float(),
            _ => self.compound_float(env),
        }
    }

    fn compound_float<E: Env>(&self, env: &E) -> Option<f64> {
        match self {
            Self::FloatArithmetic(op, sides) => arithmetic::floats(*op, sides[0].float(env)?, sides[1].float(env)?),
            Self::Widen(inner) => inner.float(env),
            _ => self.value(env).as_float(),
        }
    }

    #[inline(always)]
    pub fn truth<E: Env>(&self, env: &E) -> Option<bool> {
        match self {
            Self::Threshold(outcomes, slot, limit) => Some(outcomes.hold(env.float(*slot)?, *limit)),
            _ => self.compound_truth(env),
        }
    }

    fn compound_truth<E: Env>(&self, env: &E) -> Option<bool> {
        match self {
            Self::Not(inner) => inner.truth(env).map(|truth| !truth),
            Self::And(sides) | Self::Or(sides) => {
                let decisive = Some(matches!(self, Self::Or(_)));
                let left = sides[0].truth(env);
                if left == decisive {
                    return left;
                }
                let right = sides[1].truth(env);
                if right == decisive { right } else { left.and(right) }
            }
            Self::IsNull(inner) => Some(inner.value(env).is_null()),
            Self::Compare(outcomes, sides) => {
                Some(outcomes.include(sides[0].value(env).compare(&sides[1].value(env))?))
            }
            Self::CompareFloats(outcomes, sides) => Some(outcomes.hold(sides[0].float(env)?, sides[1].float(env)?)),
            Self::In(item, constants, others) => {
                let item = Some(item.value(env)).filter(|item| !item.is_null())?;
                if constants.binary_search_by(|constant| constant.compare(&item).unwrap_or(Ordering::Less)).is_ok() {
                    return Some(true);
                }
                let mut found = Some(false);
                for other in others {
                    match other.value(env).compare(&item) {
                        Some(Ordering::Equal) => return Some(true),
                        Some(_) => {}
                        None => found = None,
                    }
                }
                found
            }
            _ => self.value(env).as_bool(),
        }
    }
}

/// A type-checked expression.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(super) node: Node,
    pub(super) ty: Option<Type>,
    pub(super) slots: Vec<Slot>,
}

impl Expr {
    /// The expression `null`.
    pub fn null() -> Self {
        Self { node: Node::Constant(Value::Null), ty: None, slots: Vec::new() }
    }

    /// Its type; none if it is always null.
    pub fn ty(&self) -> Option<Type> {
        self.ty
    }

    /// The slots that it reads.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// How many leading fields of the input tuple a [`Reader`](crate::tuple::Reader) must find for it.
    pub fn reach(&self) -> usize {
        self.slots.iter().filter(|slot| slot.group == 0).map(|slot| slot.index + 1).max().unwrap_or(0)
    }

    /// Its value, if that is known without a tuple.
    pub fn as_constant(&self) -> Option<&Value<'static>> {
        if let Node::Constant(value) = &self.node { Some(value) } else { None }
    }

    /// Its slot and its test, if it compares a bare name with a number.
    pub fn as_threshold(&self) -> Option<(Slot, Threshold)> {
        let Node::Threshold(outcomes, slot, limit) = self.node else { return None };
        Some((slot, Threshold { outcomes, limit }))
    }

    /// Its slot, if it is a bare name.
    pub fn as_slot(&self) -> Option<Slot> {
        if let Node::Slot(slot) = self.node { Some(slot) } else { None }
    }

    /// Its value.
    #[inline]
    pub fn eval<'a>(&'a self, env: &'a impl Env) -> Value<'a> {
        self.node.value(env)
    }

    /// Whether it reads a value that is now unknown. If its own value is null, that is then unknown too, and not just absent.
    #[cold]
    pub fn reads_unknown(&self, env: &impl Env) -> bool {
        self.slots.iter().any(|slot| env.says_unknown(*slot))
    }

    /// Writes its value as the next field of a tuple.
    #[inline]
    pub fn write(&self, env: &impl Env, writer: &mut Writer<'_>) {
        // A float goes straight to its place, since moving a `Value` that was just built stalls the processor.
        if let Node::FloatArithmetic(..) = self.node
            && let Some(x) = self.float(env)
        {
            writer.float(x);
            return;
        }
        match self.eval(env) {
            Value::Null if self.reads_unknown(env) => writer.unknown(),
            value => writer.push(&value),
        };
    }

    /// The value of a condition: true, false or null.
    #[inline(always)]
    pub fn truth(&self, env: &impl Env) -> Option<bool> {
        self.node.truth(env)
    }

    /// Whether a condition is true, rather than false or null.
    #[inline(always)]
    pub fn holds(&self, env: &impl Env) -> bool {
        self.node.truth(env) == Some(true)
    }

    /// The value of an int or float expression, as a float.
    #[inline(always)]
    pub fn float(&self, env: &impl Env) -> Option<f64> {
        self.node.float(env)
    }
}
