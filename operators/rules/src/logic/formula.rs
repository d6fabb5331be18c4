//! Conditions, with Allen's relations and the like spelt out as comparisons of points in time.

use super::{Alternative, Environment};
use crate::syntax::{Expr, Form, Result, spelled};

/// No span of time is longer, so sums of a few cannot overflow.
const LONGEST: i64 = 1 << 49;

/// The most intervals before `within`, which compares each with each.
const MAX_LISTED: usize = 48;

/// The point at which an atom begins.
pub fn begin(atom: usize) -> usize {
    2 * atom
}

/// The point at which an atom ends.
pub fn end(atom: usize) -> usize {
    2 * atom + 1
}

/// A condition whose negations have been pushed to its leaves.
#[derive(Clone, Debug)]
pub enum Formula<V = Expr> {
    /// The time of `to` less that of `from` is at most `most` half milliseconds: `<= d` is `2d`, and `< d` is `2d - 1`.
    Gap {
        from: usize,
        to: usize,
        most: i64,
    },
    /// Whether the event at one point was handled before the event at the other.
    Handled {
        first: usize,
        second: usize,
        wanted: bool,
    },
    Value(V),
    All(Vec<Formula<V>>),
    Any(Vec<Formula<V>>),
}

impl<V> Formula<V> {
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// The parts that must each hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        if let Self::All(parts) = self { parts.iter().flat_map(Self::conjuncts).collect() } else { vec![self] }
    }
}

/// Reads the conditions of one alternative.
pub struct ConditionReader<'a> {
    pub branch: &'a Alternative,
    pub environment: &'a Environment<'a>,
}

fn all(wanted: bool, parts: Vec<Formula>) -> Formula {
    if wanted { Formula::All(parts) } else { Formula::Any(parts) }
}

impl ConditionReader<'_> {
    /// The formula that holds when the condition is `wanted`.
    pub fn formula(&self, condition: &Expr, wanted: bool) -> Result<Formula> {
        let args = &condition.args;
        let each = || args.iter().map(|arg| self.formula(arg, wanted)).collect::<Result<Vec<_>>>();
        match condition.form {
            Form::Not => self.formula(&args[0], !wanted),
            Form::Binary("and") => Ok(all(wanted, each()?)),
            Form::Binary("or") => Ok(all(!wanted, each()?)),
            Form::Binary(op @ ("==" | "!=" | "<" | "<=" | ">" | ">=")) => self.compare(&args[0], op, &args[1], wanted),
            Form::Relation(name) => self.relation(name, self.interval(&args[0])?, self.interval(&args[1])?, wanted),
            Form::Within if !(2..=MAX_LISTED + 1).contains(&args.len()) => {
                Err(condition.error(format!("`within` takes from 1 to {MAX_LISTED} intervals")))
            }
            Form::Within => {
                let (limit, listed) = args.split_last().expect("`within` has a duration");
                let intervals = listed.iter().map(|arg| self.interval(arg)).collect::<Result<Vec<_>>>()?;
                let pairs = intervals.iter().flat_map(|[begin, _]| intervals.iter().map(move |[_, end]| (begin, end)));
                let near = |(begin, end): (&Expr, &Expr)| {
                    self.compare(&end.clone().binary("-", begin.clone()), "<=", limit, wanted)
                };
                Ok(all(wanted, pairs.map(near).collect::<Result<_>>()?))
            }
            _ => self.value(condition.clone(), wanted),
        }
    }

    fn value(&self, expr: Expr, wanted: bool) -> Result<Formula> {
        let expr = self.simplified(&expr)?;
        Ok(Formula::Value(if wanted {
            expr
        } else {
            Expr { form: Form::Not, span: expr.span.clone(), args: vec![expr] }
        }))
    }

    /// Leaves `begin` and `end` only around labels and variables.
    pub fn simplified(&self, expr: &Expr) -> Result<Expr> {
        match (&expr.form, expr.args.as_slice()) {
            (Form::Call(name), [inner]) if name == "begin" || name == "end" => {
                let [begin, end] = self.interval(inner)?;
                Ok(if name == "begin" { begin } else { end })
            }
            _ => Ok(Expr {
                args: expr.args.iter().map(|arg| self.simplified(arg)).collect::<Result<_>>()?,
                form: expr.form.clone(),
                span: expr.span.clone(),
            }),
        }
    }

    fn interval(&self, expr: &Expr) -> Result<[Expr; 2]> {
        match (&expr.form, expr.args.as_slice()) {
            (Form::Name(label), _) if self.branch.labelled(label).is_none() => {
                let labels = self.branch.atoms.iter().filter_map(|atom| atom.label.as_ref());
                let known = labels.filter(|label| !label.text.contains('$')).map(ToString::to_string);
                Err(dsm_runtime::Problem::unknown("label", &spelled(label), known).at(&expr.span))
            }
            (Form::Name(_) | Form::Var(_), _) => Ok(["begin", "end"].map(|side| Expr::call(side, vec![expr.clone()]))),
            (Form::Call(name), [inner, more]) if name == "extend" => {
                let [begin, end] = self.interval(inner)?;
                Ok([begin, end.binary("+", self.simplified(more)?)])
            }
            (Form::Call(name), [from, to]) if name == "interval" => Ok([self.simplified(from)?, self.simplified(to)?]),
            (Form::Call(name), _) if name == "extend" || name == "interval" => {
                Err(expr.error(format!("`{name}` takes two arguments")))
            }
            _ => self.simplified(expr).map(|instant| [instant.clone(), instant]),
        }
    }

    fn relation(&self, name: &str, x: [Expr; 2], y: [Expr; 2], wanted: bool) -> Result<Formula> {
        let ([b, e], [yb, ye]) = (&x, &y);
        let every = |parts: &[(&Expr, &'static str, &Expr)]| {
            let parts = parts.iter().map(|&(left, op, right)| self.compare(left, op, right, wanted));
            parts.collect::<Result<Vec<_>>>().map(|parts| all(wanted, parts))
        };
        let converse = |name| self.relation(name, y.clone(), x.clone(), wanted);
        match name {
            "before" => every(&[(e, "<", yb)]),
            "meets" => every(&[(e, "==", yb)]),
            "overlaps" => every(&[(b, "<", yb), (yb, "<", e), (e, "<", ye)]),
            "starts" => every(&[(b, "==", yb), (e, "<", ye)]),
            "finishes" => every(&[(b, ">", yb), (e, "==", ye)]),
            "equals" => every(&[(b, "==", yb), (e, "==", ye)]),
            "after" => converse("before"),
            "met_by" => converse("meets"),
            "overlapped_by" => converse("overlaps"),
            "started_by" => converse("starts"),
            "finished_by" => converse("finishes"),
            "contains" => converse("during"),
            "valid_at" => every(&[(b, "<=", ye), (ye, "<", e)]),
            "valid_during" => {
                let reaches = all(!wanted, vec![every(&[(e, ">", yb)])?, every(&[(b, ">=", yb)])?]);
                Ok(all(wanted, vec![every(&[(b, "<=", ye)])?, reaches]))
            }
            _ => {
                let mut instant = vec![every(&[(b, "==", e)])?];
                if let (Some(first), Some(second)) = (self.point(e), self.point(yb)) {
                    let in_turn = Formula::Handled { first, second, wanted: !wanted };
                    instant.push(all(!wanted, vec![every(&[(b, ">", yb)])?, in_turn]));
                }
                let inside = all(!wanted, vec![every(&[(b, ">", yb), (e, "<", ye)])?, all(wanted, instant)]);
                Ok(all(wanted, vec![every(&[(b, ">=", yb), (e, "<=", ye)])?, inside]))
            }
        }
    }

    fn compare(&self, left: &Expr, op: &'static str, right: &Expr, wanted: bool) -> Result<Formula> {
        let left = self.simplified(left)?;
        let right = self.simplified(right)?;
        self.environment.spend(super::PART * (left.parts().len() + right.parts().len()), &left.span)?;
        let mut points = Vec::new();
        let mut offset = 0;
        let linear =
            self.add(&left, 1, &mut points, &mut offset).and_then(|()| self.add(&right, -1, &mut points, &mut offset));
        let (Some(()), &([(plus, 1), (minus, -1)] | [(minus, -1), (plus, 1)])) = (linear, points.as_slice()) else {
            return self.value(left.binary(op, right), wanted);
        };
        let offset = offset.clamp(-LONGEST, LONGEST);
        let gap = |from, to, most: i64, wanted| {
            if wanted { Formula::Gap { from, to, most } } else { Formula::Gap { from: to, to: from, most: -most - 1 } }
        };
        let at_most = |wanted| gap(minus, plus, -2 * offset, wanted);
        let at_least = |wanted| gap(plus, minus, 2 * offset, wanted);
        let equal = |wanted| all(wanted, vec![at_most(wanted), at_least(wanted)]);
        Ok(match op {
            "<=" => at_most(wanted),
            ">" => at_most(!wanted),
            ">=" => at_least(wanted),
            "<" => at_least(!wanted),
            "==" => equal(wanted),
            _ => equal(!wanted),
        })
    }

    /// The point that `begin(e)` or `end(e)` names.
    pub fn point(&self, expr: &Expr) -> Option<usize> {
        let (Form::Call(name), [label]) = (&expr.form, expr.args.as_slice()) else { return None };
        let atom = self.branch.labelled(label.as_name()?)?;
        [("begin", begin(atom)), ("end", end(atom))].into_iter().find(|(side, _)| side == name).map(|(_, point)| point)
    }

    /// Adds up a sum of points and constant durations. Gives none for any other expression.
    fn add(&self, expr: &Expr, sign: i64, points: &mut Vec<(usize, i64)>, offset: &mut i64) -> Option<()> {
        match (&expr.form, self.point(expr)) {
            (_, Some(point)) => points.push((point, sign)),
            (Form::Binary(op @ ("+" | "-")), _) => {
                self.add(&expr.args[0], sign, points, offset)?;
                self.add(&expr.args[1], if *op == "+" { sign } else { -sign }, points, offset)?;
            }
            _ => *offset = offset.saturating_add(self.environment.duration(expr)?.saturating_mul(sign)),
        }
        Some(())
    }
}
