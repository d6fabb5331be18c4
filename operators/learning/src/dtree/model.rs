//! One key's tree, with the names that its numbers stand for.

use super::column::{Column, LONGEST, MAX_CLASSES, MAX_VALUES, name_of};
use super::dictionary::Dictionary;
use super::label::Predictor;
use super::task::Task;
use super::tree::{Extent, Tree};
use dsm_runtime::tuple::{Cell, Row};
use dsm_runtime::{Output, Reporter};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Model<L: Predictor> {
    pub tree: Tree<L>,
    pub score: L::Score,
    /// The label's, and then each nominal feature's.
    pub dictionaries: Vec<Dictionary>,
    /// The bytes that those take.
    names: u64,
}

impl<L: Predictor> Default for Model<L> {
    fn default() -> Self {
        Self { tree: Tree::default(), score: L::Score::default(), dictionaries: Vec::new(), names: 0 }
    }
}

impl<L: Predictor> Model<L> {
    /// Fits its budget to the task, and to the names that it has met.
    pub fn extend(&mut self, task: &Task) {
        self.dictionaries.resize_with(1 + task.nominal.len(), Dictionary::default);
        let mut sizes = task.named().zip(&self.dictionaries).map(|(column, met)| column.names(met).len() as u64);
        let extent = Extent {
            classes: sizes.next().unwrap_or(0),
            values: sizes.sum(),
            numeric: task.numeric.len() as u64,
            nominal: task.nominal.len() as u64,
            names: self.names,
        };
        self.tree.extend(extent, &task.settings);
    }

    /// The number of the class (slot 0) or of a nominal value. Only a tuple that `teaches` can bring a new one.
    #[inline]
    pub fn number(&mut self, task: &Task, slot: usize, row: &Row<'_>, teaches: bool, out: &Output) -> Option<u16> {
        let column = if slot == 0 { &task.label } else { &task.nominal[slot - 1] };
        let cell = column.cell(row)?;
        column.names(&self.dictionaries[slot]).find(name_of(cell)).or_else(|| {
            let refuse = |reason: &str| refuse(column, cell, slot == 0, reason, out.reporter());
            match column.listed {
                Some(_) => refuse("is not among its listed values"),
                None if teaches => self.admit(task, slot, name_of(cell)).map_or_else(|reason| refuse(&reason), Some),
                None => None,
            }
        })
    }

    #[cold]
    fn admit(&mut self, task: &Task, slot: usize, name: &[u8]) -> std::result::Result<u16, String> {
        let (most, what) = if slot == 0 { (MAX_CLASSES, "classes") } else { (MAX_VALUES, "values") };
        if name.len() > LONGEST {
            return Err(format!("is longer than {LONGEST} bytes"));
        }
        if self.dictionaries[slot].len() == most {
            return Err(format!("is past the limit of {most} {what}"));
        }
        if !self.tree.can_afford(self.names + Dictionary::price(name), slot == 0, &task.settings) {
            return Err("does not fit in `memory:`".into());
        }
        self.names += Dictionary::price(name);
        let number = self.dictionaries[slot].add(name);
        self.extend(task);
        Ok(number)
    }
}

#[cold]
fn refuse(column: &Column, cell: Cell<'_>, is_label: bool, reason: &str, reporter: &Reporter) -> Option<u16> {
    let (kind, outcome) =
        if is_label { ("unlearned", "the tuple is not learned from") } else { ("ignored", "it counts as missing") };
    reporter.warn(kind, || {
        let value: String = cell.value(column.ty).to_json().to_string().chars().take(60).collect();
        format!("{value} in `{}` {reason}, so {outcome}", column.name)
    });
    None
}
