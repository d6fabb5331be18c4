//! Turns tuples into samples for each key's tree, and its predictions into fields.

use super::file::{Header, Loaded, Models};
use super::label::{Layout, Predictor};
use super::model::Model;
use super::saver::Saver;
use super::task::Task;
use super::tree::{Limit, MAX_DEPTH, MISSING, Sample, Scratch};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{Context, Edit, Operator, Output, Reporter, Result, Schema, Timing};

pub struct Dtree<L: Predictor> {
    task: Task,
    layout: Layout,
    key: Key,
    reader: Reader,
    is_frozen: bool,
    /// A key takes its tree from here when its first tuple comes.
    loaded: Option<Loaded>,
    /// The checksum of the file that the trees in the table were loaded from.
    origin: Option<u32>,
    saver: Option<Saver>,
    totals: L::Totals,
    numeric: Vec<f64>,
    nominal: Vec<u16>,
    scratch: Scratch,
}

impl<L: Predictor> Dtree<L> {
    pub fn new(task: Task, layout: Layout, key: Key, input: &Schema) -> Self {
        Self {
            numeric: vec![0.0; task.numeric.len()],
            nominal: vec![0; task.nominal.len()],
            task,
            layout,
            key,
            reader: Reader::new(input),
            is_frozen: false,
            loaded: None,
            origin: None,
            saver: None,
            totals: L::Totals::default(),
            scratch: Scratch::default(),
        }
    }

    pub fn with_files(self, loaded: Option<Loaded>, saver: Option<Saver>) -> Self {
        Self { origin: loaded.as_ref().and_then(|loaded| loaded.checksum), loaded, saver, ..self }
    }

    pub fn frozen(self, is_frozen: bool) -> Self {
        Self { is_frozen, ..self }
    }

    /// The trees of the table, and those that were loaded for keys which have not come.
    fn models(&self, table: &Table<Model<L>>) -> Result<Models> {
        let mut models = self.loaded.as_ref().map(|loaded| loaded.models.clone()).unwrap_or_default();
        for id in table.ids().into_iter().filter(|&id| table.get(id).tree.learned > 0) {
            models.insert(table.key(id).into(), postcard::to_stdvec(table.get(id))?);
        }
        Ok(models)
    }

    #[cold]
    fn save_while_running(&mut self, table: &Table<Model<L>>) {
        let models = self.models(table);
        if let Some(saver) = &mut self.saver {
            saver.save_or_warn(&Header::of(&self.task, &self.key), models);
        }
    }
}

#[cold]
fn warn_of(limit: Limit, reporter: &Reporter) {
    reporter.warn("stunted", || match limit {
        Limit::Depth => format!("a tree is {MAX_DEPTH} tests deep, so a leaf that could do better does not split"),
        Limit::Memory => "a tree has no room in its `memory:` for a branch that it needs".into(),
    });
}

impl<L: Predictor> Operator for Dtree<L> {
    type State = Model<L>;

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.saver.as_mut().map_or(Ok(()), |saver| saver.open(context))
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Model<L>>, out: &mut Output) -> Result<()> {
        let task = &self.task;
        let width = self.reader.schema().fields().len();
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        let (key, model) = table.key_and_state(id);
        if model.dictionaries.is_empty() {
            match self.loaded.as_ref().and_then(|loaded| loaded.model(key)) {
                Some(loaded) => *model = loaded,
                None if self.is_frozen || task.label.index.is_none() && self.loaded.is_some() => {
                    let message =
                        || format!("there is no tree for {}, so it gets no predictions", self.key.to_json(key));
                    out.reporter().warn("untrained", message);
                }
                None => {}
            }
            model.extend(task);
        }
        let label = L::read(model, task, &row, out);
        let lesson = label.filter(|_| !self.is_frozen).map(|label| L::lesson(model, task, label));
        for (x, column) in self.numeric.iter_mut().zip(&task.numeric) {
            *x = column.float(&row).unwrap_or(f64::NAN);
        }
        for (index, value) in self.nominal.iter_mut().enumerate() {
            *value = model.number(task, index + 1, &row, lesson.is_some(), out).unwrap_or(MISSING);
        }
        let sample = Sample { numeric: &self.numeric, nominal: &self.nominal };
        let was_squeezed = model.tree.squeezed;
        let prediction = model.tree.visit(sample, lesson, &task.settings, &mut self.scratch);
        if model.tree.squeezed != was_squeezed {
            let message = || "a tree has filled its `memory:`, so its least promising leaves stop growing".into();
            out.reporter().warn("squeezed", message);
        }
        if let Some(limit) = self.scratch.stunted.take() {
            warn_of(limit, out.reporter());
        }

        let mut writer = out.emit(0);
        match self.layout.dropped {
            Some(index) => writer.copy(&row, 1..index).copy(&row, index + 1..width),
            None => writer.copy(&row, 1..width),
        };
        if let Some(prediction) = prediction {
            L::write(prediction, task, &self.layout, &model.dictionaries[0], &mut writer);
            if task.label.cell(&row).is_some() {
                L::score(prediction, label, &mut model.score, &mut self.totals);
            }
        }
        drop(writer);
        if let Some(saver) = &mut self.saver {
            saver.has_news |= lesson.is_some();
            if saver.is_due() {
                self.save_while_running(table);
            }
        }
        Ok(())
    }

    fn finish(&mut self, table: &mut Table<Model<L>>, _: &mut Output) -> Result<()> {
        if self.saver.as_ref().is_none_or(|saver| !saver.has_news || saver.is_cut_short()) {
            return Ok(());
        }
        let models = self.models(table)?;
        self.saver.as_mut().map_or(Ok(()), |saver| saver.save(&Header::of(&self.task, &self.key), &models))
    }

    fn before_save(&mut self, table: &Table<Model<L>>) {
        if self.saver.as_ref().is_some_and(|saver| saver.is_due() || saver.is_last_chance()) {
            self.save_while_running(table);
        }
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        let saved = postcard::to_stdvec(&self.totals)?;
        Ok(match self.origin {
            Some(checksum) => postcard::to_extend(&checksum, saved)?,
            None => saved,
        })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let origin;
        (self.totals, origin) = postcard::take_from_bytes(saved)?;
        self.origin = (!origin.is_empty()).then(|| postcard::from_bytes(origin)).transpose()?;
        Ok(())
    }

    /// A new file takes the place of the trees that were restored.
    fn restored(&mut self, table: &mut Table<Model<L>>) {
        let checksum = self.loaded.as_ref().and_then(|loaded| loaded.checksum);
        if checksum.is_some() && checksum != self.origin {
            table.ids().into_iter().for_each(|id| drop(table.remove(id)));
            self.totals = L::Totals::default();
            self.origin = checksum;
        }
        if let Some(saver) = &mut self.saver {
            saver.owns_file = true;
            saver.has_news = table.ids().into_iter().any(|id| table.get(id).tree.learned > 0);
        }
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Model<L>>, _: &Edit<'_>) {
        if self.task.settings.memory != old.task.settings.memory {
            table.ids().into_iter().for_each(|id| table.get_mut(id).extend(&self.task));
        }
        if let Some(saver) = &mut self.saver {
            let continues_file = self.loaded.as_ref().is_some_and(|loaded| loaded.checksum.is_none());
            let owned = old.saver.as_ref().filter(|old| old.owns_file).map(|old| &old.path);
            saver.owns_file = continues_file || owned == Some(&saver.path);
        }
    }

    fn report(&self, reporter: &Reporter) {
        for (name, value) in L::measures(&self.totals) {
            value.into_iter().for_each(|value| reporter.measure(name, value));
        }
    }

    fn describe(&self, key: &[u8], Model { tree, score, dictionaries, .. }: &Model<L>) -> serde_json::Value {
        let (totals, tested) = L::totals(score);
        let [(first, first_value), (second, second_value)] = L::measures(totals);
        serde_json::json!({
            "key": self.key.to_json(key),
            "learned": tree.learned,
            "tested": tested,
            first: first_value,
            second: second_value,
            "nodes": tree.node_counts.nodes,
            "active": tree.node_counts.active,
            "replaced": tree.node_counts.replaced,
            "memory": tree.bytes(),
            "rules": super::rules::of(&self.task, dictionaries, &tree.root),
        })
    }
}
