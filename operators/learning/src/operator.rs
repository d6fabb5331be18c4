//! Turns tuples into samples for each key's tree, and its votes into fields.

use super::column::{Column, LONGEST, MAX_CLASSES, MAX_VALUES, name_of};
use super::dictionary::Dictionary;
use super::score::{Score, Totals};
use super::tree::{Extent, GREATEST, MISSING, Sample, Scratch, Settings, Tree};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Cell, Key, Reader, Row, Tuple};
use dsm_runtime::{Operator, Output, Reporter, Result, Timing, Type};
use serde::{Deserialize, Serialize};

/// What is learned, from what, and how.
pub struct Task {
    pub label: Column,
    pub numeric: Vec<Column>,
    pub nominal: Vec<Column>,
    pub settings: Settings,
}

/// The output: the input's fields, `prediction`, `confidence`, and perhaps a declared field that repeats the prediction.
pub struct Layout {
    /// An input field that the declared one takes the place of.
    pub dropped: Option<usize>,
    pub prediction: Type,
    pub declared: Option<Type>,
}

/// One key's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Model {
    pub tree: Tree,
    pub score: Score,
    /// The label's, and then each nominal feature's.
    pub dictionaries: Vec<Dictionary>,
    /// The bytes that those take.
    names: u64,
}

pub struct Dtree {
    task: Task,
    layout: Layout,
    key: Key,
    reader: Reader,
    totals: Totals,
    numeric: Vec<f64>,
    nominal: Vec<u16>,
    scratch: Scratch,
}

impl Task {
    /// The label and the nominal features, in the order of a model's dictionaries.
    fn named(&self) -> impl Iterator<Item = &Column> {
        std::iter::once(&self.label).chain(&self.nominal)
    }
}

impl Model {
    fn extend(&mut self, task: &Task) {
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
    fn number(&mut self, task: &Task, slot: usize, row: &Row<'_>, teaches: bool, out: &Output) -> Option<u16> {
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

impl Dtree {
    pub fn new(task: Task, layout: Layout, key: Key, reader: Reader) -> Self {
        let (numeric, nominal) = (vec![0.0; task.numeric.len()], vec![0; task.nominal.len()]);
        Self { task, layout, key, reader, totals: Totals::default(), numeric, nominal, scratch: Scratch::default() }
    }
}

impl Operator for Dtree {
    type State = Model;

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Model>, out: &mut Output) -> Result<()> {
        let (task, width) = (&self.task, self.reader.schema().fields().len());
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        let model = table.get_mut(id);
        if model.dictionaries.is_empty() {
            model.extend(task);
        }
        let class = model.number(task, 0, &row, true, out).map(usize::from);
        for (x, column) in self.numeric.iter_mut().zip(&task.numeric) {
            *x = column.cell(&row).and_then(Cell::float).map_or(f64::NAN, |x| x.clamp(-GREATEST, GREATEST));
        }
        for (index, value) in self.nominal.iter_mut().enumerate() {
            *value = model.number(task, index + 1, &row, class.is_some(), out).unwrap_or(MISSING);
        }
        let (sample, was_squeezed) = (Sample { numeric: &self.numeric, nominal: &self.nominal }, model.tree.squeezed);
        let vote = model.tree.visit(sample, class, &task.settings, &mut self.scratch);
        if model.tree.squeezed != was_squeezed {
            let message = || "a tree has filled its `memory:`, so its least promising leaves stop growing".into();
            out.reporter().warn("squeezed", message);
        }

        let mut writer = out.emit(0);
        match self.layout.dropped {
            Some(index) => writer.copy(&row, 1..index).copy(&row, index + 1..width),
            None => writer.copy(&row, 1..width),
        };
        if let Some(vote) = vote {
            let classes = &model.dictionaries[0];
            task.label.write(classes, vote.class, self.layout.prediction, &mut writer);
            writer.float(vote.confidence);
            if let Some(ty) = self.layout.declared {
                task.label.write(classes, vote.class, ty, &mut writer);
            }
            if let Some(class) = class {
                model.score.add(vote.class, class, &mut self.totals);
            }
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.totals)?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.totals = postcard::from_bytes(saved)?;
        Ok(())
    }

    fn report(&self, reporter: &Reporter) {
        for (name, value) in [("accuracy", self.totals.accuracy()), ("kappa", self.totals.kappa())] {
            value.into_iter().for_each(|value| reporter.measure(name, value));
        }
    }

    fn describe(&self, key: &[u8], Model { tree, score, dictionaries, .. }: &Model) -> serde_json::Value {
        serde_json::json!({
            "key": self.key.to_json(key),
            "learned": tree.learned,
            "tested": score.totals.tested,
            "accuracy": score.totals.accuracy(),
            "kappa": score.totals.kappa(),
            "nodes": tree.node_counts.nodes,
            "active": tree.node_counts.active,
            "replaced": tree.node_counts.replaced,
            "memory": tree.bytes(),
            "rules": super::rules::of(&self.task, dictionaries, &tree.root),
        })
    }
}
