//! Functions of all the tuples that one step has taken, and what a run keeps for them.

use crate::window::bag::Bag;
use crate::window::call::{Call, Function};
use crate::window::summary::Summary;
use dsm_runtime::Value;
use dsm_runtime::expr::{Env, Expr};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

#[derive(Debug)]
pub(super) enum Formula {
    /// `avg(b.x)` and the like.
    Window(Call),
    /// `collect(b.x)`
    Collect(Expr),
    /// `b[2].x`, or `b[-2].x` from the end.
    Item(Expr, i64),
}

pub(super) struct Sum {
    /// The step; see [`Test::taker`](super::pattern::Test::taker).
    pub taker: usize,
    pub formula: Formula,
    /// Sums with the same meaning give the same results, also in two patterns.
    pub meaning: String,
}

/// What a run keeps for a [`Sum`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Tally {
    Summary(Summary),
    Bag(Box<Bag>),
    /// All values, or the last few.
    Values(VecDeque<Value<'static>>),
    /// How many tuples there have been, and the value of the one that is wanted.
    Item(i64, Value<'static>),
    /// An edit brought the sum, after some of its tuples had gone by.
    Unknown,
}

impl Sum {
    pub fn argument(&self) -> &Expr {
        match &self.formula {
            Formula::Window(call) => &call.argument,
            Formula::Collect(argument) | Formula::Item(argument, _) => argument,
        }
    }

    pub fn empty(&self) -> Tally {
        match &self.formula {
            Formula::Window(Call { function: Function::Fold(_), .. }) => Tally::Summary(Summary::Empty),
            Formula::Window(_) => Tally::Bag(Box::default()),
            Formula::Item(_, 1..) => Tally::Item(0, Value::Null),
            Formula::Collect(_) | Formula::Item(..) => Tally::Values(VecDeque::new()),
        }
    }

    /// Takes one more tuple, which is stamped `ts`.
    pub fn add(&self, tally: &mut Tally, tuple: &impl Env, ts: i64) {
        let value = || self.argument().eval(tuple).into_owned();
        let known = || Some(value()).filter(|value| !value.is_null());
        match (tally, &self.formula) {
            (Tally::Summary(summary), Formula::Window(call @ Call { function: Function::Fold(fold), .. })) => {
                summary.add(*fold, call, tuple, ts);
            }
            (Tally::Bag(bag), Formula::Window(call)) => known().into_iter().for_each(|value| bag.insert(call, value)),
            (Tally::Values(values), Formula::Collect(_)) => values.extend(known()),
            (Tally::Values(values), Formula::Item(_, position)) => {
                if values.len() as u64 == position.unsigned_abs() {
                    values.pop_front();
                }
                values.push_back(value());
            }
            (Tally::Item(count, wanted), Formula::Item(_, position)) => {
                *count += 1;
                if count == position {
                    *wanted = value();
                }
            }
            _ => {}
        }
    }

    pub fn result(&self, tally: &Tally) -> Value<'static> {
        match (tally, &self.formula) {
            (Tally::Summary(summary), Formula::Window(Call { function: Function::Fold(fold), ty, .. })) => {
                summary.result(*fold, *ty)
            }
            (Tally::Bag(bag), Formula::Window(call)) => bag.result(call),
            (Tally::Values(values), Formula::Collect(_)) => Value::list(values.iter().cloned()),
            (Tally::Values(values), Formula::Item(_, position)) if values.len() as u64 == position.unsigned_abs() => {
                values.front().cloned().unwrap_or_default()
            }
            (Tally::Item(_, value), _) => value.clone(),
            _ => Value::Null,
        }
    }

    /// Moves the stamps in a tally by `delta` milliseconds.
    pub fn shift(&self, tally: &mut Tally, delta: i64) {
        // `ts` is the first column.
        let holds_stamps = self.argument().as_slot().is_some_and(|slot| slot.index == 0);
        let shift = |value: &mut Value<'static>| {
            if let (true, Value::Time(ts)) = (holds_stamps, value) {
                *ts += delta;
            }
        };
        match tally {
            Tally::Summary(Summary::Min(ts) | Summary::Max(ts) | Summary::First(ts) | Summary::Last(ts)) => shift(ts),
            Tally::Summary(summary) => summary.shift(delta),
            Tally::Values(values) => values.iter_mut().for_each(shift),
            Tally::Item(_, value) => shift(value),
            Tally::Bag(_) | Tally::Unknown => {}
        }
    }
}
