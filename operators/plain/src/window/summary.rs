//! Summaries of a fixed size, which take values one by one and merge with each other.
//!
//! Nothing is ever subtracted from one, so a huge value leaves no trace in a window that no longer holds it.

use super::call::{Call, Fold};
use super::fifo::Merge;
use dsm_runtime::expr::{Env, Expr};
use dsm_runtime::{Type, Value};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// A sum of floats with the rounding error that it has made, which doubles its precision.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Total {
    sum: f64,
    error: f64,
}

impl Total {
    pub fn of(x: f64) -> Self {
        Self { sum: x, error: 0.0 }
    }

    pub fn product(a: f64, b: f64) -> Self {
        Self { sum: a * b, error: a.mul_add(b, -(a * b)) }
    }

    /// Knuth's two-sum, which has no branch.
    #[inline]
    fn add(&mut self, x: f64) {
        let sum = self.sum + x;
        let taken = sum - self.sum;
        self.error += (self.sum - (sum - taken)) + (x - taken);
        self.sum = sum;
    }

    pub fn value(self) -> f64 {
        self.sum + self.error
    }

    /// Divides before rounding, so that the mean of equal values is that value.
    #[inline]
    pub fn over(self, divisor: f64) -> f64 {
        let inverse = divisor.recip();
        let rough = self.sum * inverse;
        rough + ((-rough).mul_add(divisor, self.sum) + self.error) * inverse
    }
}

impl Merge for Total {
    #[inline]
    fn merge(&mut self, later: &Self) {
        self.add(later.sum);
        self.error += later.error;
    }
}

/// What `sum` and `avg` keep of floats.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Floats {
    count: i64,
    total: Total,
}

impl Floats {
    /// Whether this call keeps one.
    #[inline]
    pub fn serves(fold: Fold, call: &Call) -> bool {
        matches!(fold, Fold::Sum | Fold::Avg) && call.argument.ty() == Some(Type::Float)
    }

    #[inline]
    pub fn of(x: f64) -> Self {
        Self { count: 1, total: Total::of(x) }
    }

    #[inline]
    pub fn add(&mut self, x: f64) {
        self.count += 1;
        self.total.add(x);
    }

    #[inline]
    pub fn result(self, fold: Fold) -> Option<f64> {
        let result = if fold == Fold::Sum { self.total.value() } else { self.total.over(self.count as f64) };
        (self.count > 0 && result.is_finite()).then_some(result)
    }
}

impl Merge for Floats {
    #[inline]
    fn merge(&mut self, later: &Self) {
        self.count += later.count;
        self.total.merge(&later.total);
    }
}

/// An `i128` that does not raise the alignment, and so the size, of every summary.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(C, packed(8))]
pub(crate) struct Wide(i128);

/// A count, a mean and the sum of squares around it, merged as Chan, Golub and LeVeque do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn of(x: f64) -> Self {
        Self { count: 1.0, mean: x, squares: 0.0 }
    }

    fn merge(&mut self, later: Self) {
        let (count, gap) = (self.count + later.count, later.mean - self.mean);
        self.squares += later.squares + gap * gap * (self.count * later.count / count);
        self.mean += gap * (later.count / count);
        self.count = count;
    }
}

/// What a least-squares line needs. Times count from `origin`, so that their size costs no precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trend {
    origin: i64,
    times: Spread,
    mean: f64,
    products: f64,
}

impl Trend {
    fn merge(&mut self, later: &Self) {
        let times = Spread { mean: later.times.mean + (later.origin - self.origin) as f64, ..later.times };
        let (share, gap) = (times.count / (self.times.count + times.count), later.mean - self.mean);
        self.products += later.products + (times.mean - self.times.mean) * gap * self.times.count * share;
        self.mean += gap * share;
        self.times.merge(times);
    }
}

/// What `corr(y, x)` and `slope(y, x)` need. Both values count from the first pair, so that their size costs no precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Pairs {
    x_origin: f64,
    y_origin: f64,
    xs: Spread,
    ys: Spread,
    products: f64,
    /// Whether `x` is the tuple's stamp, which moves with a step of the clock.
    x_is_stamp: bool,
}

impl Pairs {
    fn of(y: f64, x: f64, x_is_stamp: bool) -> Self {
        Self { x_origin: x, y_origin: y, xs: Spread::of(0.0), ys: Spread::of(0.0), products: 0.0, x_is_stamp }
    }

    fn merge(&mut self, later: &Self) {
        let xs = Spread { mean: later.xs.mean + (later.x_origin - self.x_origin), ..later.xs };
        let ys = Spread { mean: later.ys.mean + (later.y_origin - self.y_origin), ..later.ys };
        let weight = self.xs.count * xs.count / (self.xs.count + xs.count);
        self.products += later.products + (xs.mean - self.xs.mean) * (ys.mean - self.ys.mean) * weight;
        self.xs.merge(xs);
        self.ys.merge(ys);
    }

    fn result(&self, fold: Fold) -> Value<'static> {
        let divisor =
            if fold == Fold::Corr { self.xs.squares.sqrt() * self.ys.squares.sqrt() } else { self.xs.squares };
        let ratio = self.products / divisor;
        match fold {
            _ if !divisor.is_finite() || !ratio.is_finite() => Value::Null,
            Fold::Corr => Value::Float(ratio.clamp(-1.0, 1.0)),
            Fold::SlopeByTime => Value::float(1000.0 * ratio),
            _ => Value::Float(ratio),
        }
    }
}

/// The value that `argmin` or `argmax` gives so far, with the score and the stamp of its tuple.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Leader {
    value: Value<'static>,
    score: Value<'static>,
    ts: i64,
}

impl Leader {
    /// Whether a tuple that came later takes its place. The earlier stamp wins a tie.
    fn yields_to(&self, wanted: Ordering, later: &Self) -> bool {
        later.score.compare(&self.score).is_some_and(|order| order == wanted || (order.is_eq() && later.ts < self.ts))
    }
}

/// What a [`Fold`] keeps of the values that it has seen. Nulls are skipped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Summary {
    #[default]
    Empty,
    Count(i64),
    Floats(Floats),
    /// Ints or durations, exactly.
    Ints(i64, Wide),
    Spread(Spread),
    Trend(Box<Trend>),
    Min(Value<'static>),
    Max(Value<'static>),
    First(Value<'static>),
    Last(Value<'static>),
    /// A value and its stamp.
    Earliest(Box<(i64, Value<'static>)>),
    Newest(Box<(i64, Value<'static>)>),
    Pairs(Box<Pairs>),
    ArgMin(Box<Leader>),
    ArgMax(Box<Leader>),
}

impl Summary {
    /// The summary of one tuple, which is stamped `ts`.
    #[inline]
    pub fn of(fold: Fold, call: &Call, tuple: &impl Env, ts: i64) -> Self {
        if Floats::serves(fold, call) {
            return call.argument.float(tuple).map_or(Self::Empty, |x| Self::Floats(Floats::of(x)));
        }
        match &call.second {
            Some(second) => Self::of_pair(fold, call.argument.eval(tuple), second, tuple, ts),
            None => Self::of_value(fold, call.argument.eval(tuple), ts),
        }
    }

    #[inline(never)]
    fn of_pair(fold: Fold, value: Value<'_>, second: &Expr, tuple: &impl Env, ts: i64) -> Self {
        let other = second.eval(tuple);
        if value.is_null() || other.is_null() {
            return Self::Empty;
        }
        if !matches!(fold, Fold::ArgMin | Fold::ArgMax) {
            // `ts` is the first field.
            let is_stamp = second.as_slot().is_some_and(|slot| slot.index == 0);
            return Self::Pairs(Pairs::of(number(&value), number(&other), is_stamp).into());
        }
        let leader = Box::new(Leader { value: value.into_owned(), score: other.into_owned(), ts });
        if fold == Fold::ArgMin { Self::ArgMin(leader) } else { Self::ArgMax(leader) }
    }

    fn of_value(fold: Fold, value: Value<'_>, ts: i64) -> Self {
        match fold {
            _ if value.is_null() => Self::Empty,
            Fold::Count => Self::Count(1),
            Fold::Sum | Fold::Avg => value.as_int().map_or(Self::Empty, |n| Self::Ints(1, Wide(n.into()))),
            Fold::Min => Self::Min(value.into_owned()),
            Fold::Max => Self::Max(value.into_owned()),
            Fold::First => Self::First(value.into_owned()),
            Fold::Last => Self::Last(value.into_owned()),
            Fold::Earliest => Self::Earliest((ts, value.into_owned()).into()),
            Fold::Newest => Self::Newest((ts, value.into_owned()).into()),
            Fold::SlopeByNumber | Fold::SlopeByTime | Fold::Corr | Fold::ArgMin | Fold::ArgMax => Self::Empty,
            Fold::Stddev | Fold::Variance => Self::Spread(Spread::of(number(&value))),
            Fold::Slope => {
                Self::Trend(Box::new(Trend { origin: ts, times: Spread::of(0.0), mean: number(&value), products: 0.0 }))
            }
        }
    }

    /// Takes one more tuple, which is stamped `ts`.
    #[inline]
    pub fn add(&mut self, fold: Fold, call: &Call, tuple: &impl Env, ts: i64) {
        match self {
            Self::Floats(floats) => call.argument.float(tuple).into_iter().for_each(|x| floats.add(x)),
            Self::First(_) => {}
            Self::Min(best) => keep_if(Ordering::Less, best, &call.argument.eval(tuple)),
            Self::Max(best) => keep_if(Ordering::Greater, best, &call.argument.eval(tuple)),
            _ => self.merge(&Self::of(fold, call, tuple, ts)),
        }
    }

    /// The function's value, of type `ty`.
    #[inline]
    pub fn result(&self, fold: Fold, ty: Type) -> Value<'static> {
        match self {
            Self::Empty if fold == Fold::Count => Value::Int(0),
            Self::Empty => Value::Null,
            Self::Count(count) => Value::Int(*count),
            Self::Floats(floats) => floats.result(fold).map_or(Value::Null, Value::Float),
            Self::Ints(count, sum) => exact_result(fold, ty, (*count).into(), sum.0),
            Self::Pairs(pairs) => pairs.result(fold),
            Self::ArgMin(leader) | Self::ArgMax(leader) => leader.value.clone(),
            Self::Spread(spread) if fold == Fold::Variance => Value::float(spread.squares / (spread.count - 1.0)),
            Self::Spread(spread) => measure((spread.squares / (spread.count - 1.0)).sqrt(), ty),
            Self::Trend(trend) => Value::float(1000.0 * trend.products / trend.times.squares),
            Self::Min(value) | Self::Max(value) | Self::First(value) | Self::Last(value) => value.clone(),
            Self::Earliest(stamped) | Self::Newest(stamped) => stamped.1.clone(),
        }
    }

    /// Moves the stamps of its tuples by `delta` milliseconds.
    pub fn shift(&mut self, delta: i64) {
        match self {
            Self::Trend(trend) => trend.origin += delta,
            Self::Earliest(stamped) | Self::Newest(stamped) => stamped.0 += delta,
            Self::Pairs(pairs) if pairs.x_is_stamp => pairs.x_origin += delta as f64,
            Self::ArgMin(leader) | Self::ArgMax(leader) => leader.ts += delta,
            _ => {}
        }
    }
}

impl Merge for Summary {
    fn merge(&mut self, later: &Self) {
        match (self, later) {
            (_, Self::Empty) | (Self::First(_), _) => {}
            (Self::Floats(floats), Self::Floats(more)) => floats.merge(more),
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Ints(count, sum), Self::Ints(more, other)) => {
                (*count, *sum) = (*count + more, Wide(sum.0 + other.0))
            }
            (Self::Spread(spread), Self::Spread(other)) => spread.merge(*other),
            (Self::Trend(trend), Self::Trend(other)) => trend.merge(other),
            (Self::Min(best), Self::Min(other)) => keep_if(Ordering::Less, best, other),
            (Self::Max(best), Self::Max(other)) => keep_if(Ordering::Greater, best, other),
            (Self::Earliest(best), Self::Earliest(other)) if best.0 <= other.0 => {}
            (Self::Newest(best), Self::Newest(other)) if best.0 > other.0 => {}
            (Self::Earliest(_), Self::First(_)) => {}
            (Self::Pairs(pairs), Self::Pairs(other)) => pairs.merge(other),
            (Self::ArgMin(best), Self::ArgMin(other)) if !best.yields_to(Ordering::Less, other) => {}
            (Self::ArgMax(best), Self::ArgMax(other)) if !best.yields_to(Ordering::Greater, other) => {}
            (empty_or_last, _) => *empty_or_last = later.clone(),
        }
    }
}

#[inline]
fn keep_if(wanted: Ordering, best: &mut Value<'static>, value: &Value<'_>) {
    if value.compare(best) == Some(wanted) {
        *best = value.clone().into_owned();
    }
}

fn exact_result(fold: Fold, ty: Type, count: i128, sum: i128) -> Value<'static> {
    let whole = match (fold, ty) {
        (Fold::Sum, _) => sum,
        (_, Type::Float) => return Value::float(sum as f64 / count as f64),
        _ => (sum + sum.signum() * (count / 2)) / count,
    };
    i64::try_from(whole).map_or(Value::Null, if ty == Type::Duration { Value::Duration } else { Value::Int })
}

/// A number, or the milliseconds of a duration.
pub(super) fn number(value: &Value<'_>) -> f64 {
    value.as_int().map(|n| n as f64).or(value.as_float()).unwrap_or(f64::NAN)
}

/// The inverse of [`number`], for a result of type `ty`.
pub(super) fn measure(x: f64, ty: Type) -> Value<'static> {
    if ty == Type::Duration && x.is_finite() { Value::Duration(x.round() as i64) } else { Value::float(x) }
}
