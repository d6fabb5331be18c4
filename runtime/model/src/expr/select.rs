//! Evaluates a condition for a whole batch, on its columns.

use super::eval::{Node, Outcomes};
use super::{Expr, Slot};
use crate::Value;
use crate::tuple::{Columns, Key, Reader, Selection};

impl Expr {
    /// Of these tuples, those for which a condition on the input is `wanted`. Those for which it is null are never among them.
    pub fn select(&self, wanted: bool, columns: &Columns<'_>, mut among: Selection) -> Selection {
        Selector { columns, reach: self.reach() }.narrow(&self.node, wanted, &mut among);
        among
    }

    /// The tuples for which a condition on the input is true, and those for which it is false.
    pub fn select_both(&self, columns: &Columns<'_>) -> (Selection, Selection) {
        let all = Selection::all(columns.tuples().len());
        let trues = self.select(true, columns, all.clone());
        let falses = match self.node {
            Node::Threshold(_, slot, _) => columns.numbers(slot.index).clone().without(&trues),
            _ => self.select(false, columns, all.without(&trues)),
        };
        (trues, falses)
    }

    /// The indexes of the input's fields whose columns [`select`](Self::select) reads.
    pub fn columns(&self) -> Vec<usize> {
        let mut indexes = Vec::new();
        self.node.note_columns(&mut indexes);
        indexes
    }
}

impl Node {
    /// A field and the texts that it is compared with, and the truth of the comparison if it is one of those.
    fn text_test(&self) -> Option<(Slot, &[Value<'static>], bool)> {
        let (slot, values, if_found) = match self {
            Self::Compare(outcomes @ (Outcomes::EQUAL | Outcomes::UNEQUAL), sides) => match &**sides {
                [Self::Slot(slot), Self::Constant(value)] | [Self::Constant(value), Self::Slot(slot)] => {
                    (slot, std::slice::from_ref(value), *outcomes == Outcomes::EQUAL)
                }
                _ => return None,
            },
            Self::In(item, values, others) if others.is_empty() => match &**item {
                Self::Slot(slot) => (slot, &values[..], true),
                _ => return None,
            },
            _ => return None,
        };
        values.iter().all(|value| matches!(value, Value::Text(_))).then_some((*slot, values, if_found))
    }

    fn note_columns(&self, indexes: &mut Vec<usize>) {
        match self {
            Self::Not(inner) => inner.note_columns(indexes),
            Self::And(sides) | Self::Or(sides) => sides.iter().for_each(|side| side.note_columns(indexes)),
            Self::Threshold(_, slot, _) => indexes.push(slot.index),
            _ => indexes.extend(self.text_test().map(|(slot, ..)| slot.index)),
        }
    }
}

struct Selector<'a, 'b> {
    columns: &'a Columns<'b>,
    reach: usize,
}

impl Selector<'_, '_> {
    /// Keeps the tuples for which the node is `wanted`.
    fn narrow(&self, node: &Node, wanted: bool, among: &mut Selection) {
        if among.is_empty() {
            return;
        }
        match node {
            Node::Not(inner) => self.narrow(inner, !wanted, among),
            Node::And(sides) | Node::Or(sides) if matches!(node, Node::And(_)) == wanted => {
                sides.iter().for_each(|side| self.narrow(side, wanted, among));
            }
            Node::And(sides) | Node::Or(sides) => {
                let mut left = among.clone();
                self.narrow(&sides[0], wanted, &mut left);
                let mut right = among.clone().without(&left);
                self.narrow(&sides[1], wanted, &mut right);
                *among = left.union(&right);
            }
            Node::Threshold(outcomes, slot, limit) => {
                let outcomes = if wanted { *outcomes } else { outcomes.others() };
                compare(self.columns.floats(slot.index), outcomes, *limit, among);
            }
            _ => match node.text_test() {
                Some((slot, texts, if_found)) if texts.len() <= self.columns.tuples().len() => {
                    self.look_up(slot, texts, wanted == if_found, among)
                }
                _ => {
                    let (mut reader, tuples) =
                        (Reader::first(self.columns.schema(), self.reach), self.columns.tuples());
                    among.retain(|at| node.truth(&reader.read(tuples[at])) == Some(wanted));
                }
            },
        }
    }

    /// Keeps the tuples whose field is one of these texts, or is another text. It visits only those that it finds.
    fn look_up(&self, slot: Slot, texts: &[Value<'_>], wants_these: bool, among: &mut Selection) {
        let groups = self.columns.groups(&[slot.index]);
        let positions = |key: &[u8]| groups.positions_of(key).iter().map(|&at| at as usize);
        let found = texts.iter().filter_map(Value::as_text).flat_map(|text| positions(&Key::of_text(text)));
        if wants_these {
            return among.retain_among(found);
        }
        let mut unwanted = among.clone();
        unwanted.retain_among(found.chain(positions(&[crate::tuple::tag::NULL])));
        *among = among.clone().without(&unwanted);
    }
}

/// Each comparison has a loop of its own, which the compiler can vectorise. None of them holds for NaN.
fn compare(values: &[f64], outcomes: Outcomes, limit: f64, among: &mut Selection) {
    match outcomes {
        Outcomes::LESS => among.retain_values(values, |x| x < limit),
        Outcomes::EQUAL => among.retain_values(values, |x| x == limit),
        Outcomes::GREATER => among.retain_values(values, |x| x > limit),
        Outcomes::AT_MOST => among.retain_values(values, |x| x <= limit),
        Outcomes::AT_LEAST => among.retain_values(values, |x| x >= limit),
        _ => among.retain_values(values, |x| x != limit && !x.is_nan()),
    }
}

#[cfg(test)]
mod tests {
    use crate::expr::{Compiler, Constants, parse};
    use crate::tuple::{Batch, Columns, Reader, Selection};
    use crate::{Field, Schema, Type, Value};

    fn condition(random: &mut fastrand::Rng, depth: usize) -> String {
        let comparison = ["<", "<=", "==", "!=", ">=", ">"][random.usize(..6)];
        let (number, text) = (random.u8(..4), ["a", "b", "", "none"][random.usize(..4)]);
        match random.u8(..if depth == 0 { 7 } else { 12 }) {
            0 => format!("x {comparison} {number}"),
            1 => format!("n {comparison} {number}"),
            2 => format!("x + n {comparison} {number}"),
            3 => format!("room {comparison} \"{text}\""),
            4 => format!("\"{text}\" == room"),
            5 => format!("room in [\"{text}\", \"c\"]"),
            6 => "null".into(),
            7 => format!("not ({})", condition(random, depth - 1)),
            8 | 9 => format!("({}) and ({})", condition(random, depth - 1), condition(random, depth - 1)),
            _ => format!("({}) or ({})", condition(random, depth - 1), condition(random, depth - 1)),
        }
    }

    #[test]
    fn agrees_with_one_tuple_at_a_time() {
        let fields = [("room", Type::String), ("n", Type::Int), ("x", Type::Float)];
        let schema = Schema::new(fields.map(|(name, ty)| Field::new(name, ty))).unwrap();
        for seed in 0..400 {
            let (random, mut batch) = (&mut fastrand::Rng::with_seed(seed), Batch::default());
            for ts in 0..random.i64(0..200) {
                let room = Value::text(["a", "b", "c", ""][random.usize(..4)]);
                let mut writer = batch.write(&schema, ts);
                for value in [room, Value::Int(random.i64(0..4)), Value::Float(f64::from(random.u8(..8)) / 2.0)] {
                    match random.u8(..12) {
                        0 => writer.null(),
                        1 => writer.unknown(),
                        _ => writer.push(&value),
                    };
                }
            }
            let text = condition(random, 3);
            let constants: &dyn Constants = &crate::expr::tests::Brussels;
            let expr = Compiler(constants).compile(&parse(&text).unwrap(), &mut &schema).unwrap();
            let (columns, mut reader) = (Columns::new(&schema, batch.iter(), batch.len()), Reader::new(&schema));
            for wanted in [false, true] {
                let mut expected = Selection::all(batch.len());
                expected.retain(|at| expr.truth(&reader.read(columns.tuples()[at])) == Some(wanted));
                assert_eq!(expr.select(wanted, &columns, Selection::all(batch.len())), expected, "{text} is {wanted}");
                let (trues, falses) = expr.select_both(&columns);
                assert_eq!(if wanted { trues } else { falses }, expected, "{text} is {wanted}");
            }
        }
    }
}
