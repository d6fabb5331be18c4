//! When and how the file of `save:` is replaced.

use super::file::{self, Header, Models};
use dsm_runtime::disk::{Access, folder_of};
use dsm_runtime::{Context, Error, Result};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

/// The milliseconds between two saves of a live run. An SD card wears out with each.
const PERIOD: i64 = 3_600_000;

pub struct Saver {
    pub path: PathBuf,
    context: Option<Context>,
    /// Whether the trees in the file, if there is one, are earlier forms of the operator's own.
    pub owns_file: bool,
    /// Whether the trees have changed since they were last saved.
    pub has_news: bool,
    /// By the arrival clock.
    next_save: i64,
}

impl Saver {
    pub fn new(path: &Path, owns_file: bool) -> Self {
        Self { path: path.into(), context: None, owns_file, has_news: false, next_save: 0 }
    }

    /// Where a link leads, so that the link stays.
    fn target(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    fn draft(&self) -> PathBuf {
        self.target().with_added_extension("dsm-draft")
    }

    fn unwritable(&self, error: &std::io::Error) -> Error {
        Error::io(format_args!("cannot write {}", self.path.display()), error)
    }

    /// Fails now, and not after the training, if the file cannot be written or holds something else.
    pub fn open(&mut self, context: &Context) -> Result<()> {
        let disk = &*context.disk;
        if self.path.metadata().is_ok_and(|metadata| !metadata.is_file() || metadata.len() > 0) {
            file::open(disk, &self.path).map_err(|error| Error::new(format!("{error}, so it is not replaced")))?;
        }
        // It has a name of its own, since the operator that this one follows may be writing its draft.
        let probe = self.target().with_added_extension("dsm-probe");
        disk.open(&probe, Access::Create).and_then(|_| disk.remove(&probe)).map_err(|error| self.unwritable(&error))?;
        self.next_save = context.clock.now() + PERIOD;
        self.context = Some(context.clone());
        Ok(())
    }

    /// Whether to save now, though the input has not ended.
    pub fn is_due(&self) -> bool {
        let is_time = |context: &Context| {
            // More than a period is left if the wall clock was set back.
            context.timeline.is_fleeting && !(1..=PERIOD).contains(&(self.next_save - context.clock.now()))
        };
        self.has_news && self.context.as_ref().is_some_and(is_time)
    }

    /// Whether a live run is about to stop with trees that are not in the file.
    pub fn is_last_chance(&self) -> bool {
        let is_stopping = |context: &Context| context.timeline.is_fleeting && context.stopping.load(SeqCst);
        self.has_news && self.context.as_ref().is_some_and(is_stopping)
    }

    /// Whether a signal has cut a run over files short. Its trees are then not worth the file that they would replace.
    pub fn is_cut_short(&self) -> bool {
        self.context.as_ref().is_some_and(|context| !context.timeline.is_fleeting && context.stopping.load(SeqCst))
    }

    /// The file is whole at every moment, and stays as it was if this fails.
    pub fn save(&mut self, header: &Header, models: &Models) -> Result<()> {
        let Some(context) = self.context.clone() else { return Ok(()) };
        self.next_save = context.clock.now() + PERIOD;
        let part = format!("the file of `{}`", context.reporter.name());
        if let Err(error) = self.replace(&context, header, models) {
            let _ = context.disk.remove(&self.draft());
            let error = self.unwritable(&error);
            context.health.degrade(&part, &error);
            return Err(error);
        }
        context.health.mend(&part);
        self.owns_file = true;
        self.has_news = false;
        Ok(())
    }

    /// As [`save`](Self::save), for a run that goes on if it fails.
    pub fn save_or_warn(&mut self, header: &Header, models: Result<Models>) {
        if let (Err(error), Some(context)) = (models.and_then(|models| self.save(header, &models)), &self.context) {
            context.reporter.warn("unsaved", || error.to_string());
        }
    }

    fn replace(&self, context: &Context, header: &Header, models: &Models) -> std::io::Result<()> {
        let disk = &*context.disk;
        let target = self.target();
        let draft = self.draft();
        file::write(disk, &draft, header, models)?;
        // What an earlier run learned from live input cannot be learned again.
        if context.timeline.is_fleeting && !self.owns_file && target.exists() {
            let mut names = (1u32..).map(|number| target.with_added_extension(number.to_string()));
            let kept = names.find(|name| !name.exists()).unwrap_or_default();
            disk.rename(&target, &kept)?;
            let advice = "to go on from them, give `load:` the same file as `save:`";
            context.reporter.log(&format!("the trees of an earlier run are kept as {}; {advice}", kept.display()));
        }
        disk.rename(&draft, &target)?;
        disk.sync_folder(folder_of(&target))
    }
}
