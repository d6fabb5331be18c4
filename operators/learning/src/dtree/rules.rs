//! A tree as rules for people, one for each leaf.

use super::dictionary::Dictionary;
use super::label::Predictor;
use super::task::Task;
use super::tree::{Body, Node, Test};
use dsm_runtime::Value;
use dsm_runtime::expr::quote_name;

const MOST_RULES: usize = 500;

struct Rules<'a> {
    task: &'a Task,
    dictionaries: &'a [Dictionary],
    /// The tests on the way to the current node, each with the branch taken.
    path: Vec<(Test, usize)>,
    rules: Vec<String>,
    left_out: usize,
}

pub fn of<L: Predictor>(task: &Task, dictionaries: &[Dictionary], root: &Node<L>) -> Vec<String> {
    let mut rules = Rules { task, dictionaries, path: Vec::new(), rules: Vec::new(), left_out: 0 };
    rules.descend(root);
    rules.rules.extend((rules.left_out > 0).then(|| format!("and {} more", rules.left_out)));
    rules.rules
}

impl Rules<'_> {
    fn descend<L: Predictor>(&mut self, node: &Node<L>) {
        match &node.body {
            Body::Leaf(_) if self.rules.len() == MOST_RULES => self.left_out += 1,
            Body::Leaf(leaf) => self.rules.extend(self.rule(leaf)),
            Body::Fork(fork) => {
                for (index, branch) in fork.branches.iter().enumerate() {
                    self.path.push((fork.test, index));
                    branch.node.iter().for_each(|node| self.descend(node));
                    self.path.pop();
                }
            }
        }
    }

    fn rule(&self, leaf: &impl Predictor) -> Option<String> {
        let conclusion = leaf.conclusion(self.task, &self.dictionaries[0])?;
        let conditions: Vec<String> = (0..self.path.len()).filter_map(|step| self.condition(step)).collect();
        let condition = if conditions.is_empty() { "true".into() } else { conditions.join(" and ") };
        Some(format!("if {condition} then {} = {conclusion}", quote_name(&self.task.label.name)))
    }

    /// None if a later test on the same side of the same feature is tighter, as it always is.
    fn condition(&self, step: usize) -> Option<String> {
        match self.path[step] {
            (Test::Threshold(feature, threshold), side) => {
                let same =
                    |later: &(Test, usize)| matches!(*later, (Test::Threshold(f, _), s) if (f, s) == (feature, side));
                let (name, sign) = (quote_name(&self.task.numeric[feature].name), ["<=", ">"][side]);
                (!self.path[step + 1..].iter().any(same)).then(|| format!("{name} {sign} {}", Value::Float(threshold)))
            }
            (Test::Value(feature), value) => {
                let column = &self.task.nominal[feature];
                Some(format!(
                    "{} == {}",
                    quote_name(&column.name),
                    column.to_json(&self.dictionaries[feature + 1], value)
                ))
            }
        }
    }
}
