//! A node's state, as a checkpoint holds it. A change to these types is a new version of the checkpoint format.

use crate::clock::live::LiveState;
use crate::clock::runner::SavedRunner;
use crate::flow::merge::{Lane, Merge, SavedMerge};
use crate::flow::node::{Node, Work};
use crate::flow::outlet::Progress;
use crate::flow::source::SavedSource;
use crate::manager::shared::guarded;
use crate::state::{Losses, Part, Saved, Version};
use crate::tuple::Freshness;
use crate::{Clock, Error, Result};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// All of a node but for its table.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    /// The version of its kind's state.
    version: u32,
    /// A checksum of what it depends on outside the description.
    pub outside: u32,
    progress: Progress,
    merge: Option<SavedMerge>,
    pub work: SavedWork,
    #[serde(skip)]
    live: LivePart,
    /// They follow the live part, and are left out if there are none.
    #[serde(skip)]
    losses: Losses,
    /// See [`RepeatFilter::save`](crate::flow::repeats::RepeatFilter::save). It comes last, unless it is empty.
    #[serde(skip)]
    pub joined: Vec<u32>,
}

/// What a node on the arrival clock adds. It follows the head's other bytes, and is left out if it is empty, as it always is in
/// version 1 of the checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct LivePart {
    /// That of the marked tuples in the merge.
    freshness: Vec<Freshness>,
    runner: Option<SavedRunner>,
    source: Option<LiveState>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SavedWork {
    Operator(Clock, Vec<u8>),
    Source(SavedSource),
    Sink(Vec<u8>),
}

/// What became of a saved state.
pub(crate) enum Restored {
    Kept,
    /// A sink is to be started with this position.
    Position(Vec<u8>),
    /// Its plugin, or a file of rules that it reads, has changed, so it starts afresh.
    Reset,
}

impl Head {
    pub fn is_closed(&self) -> bool {
        self.progress.closed
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let bytes = postcard::to_stdvec(self)?;
        if !self.joined.is_empty() {
            return Ok(postcard::to_extend(&(&self.live, &self.losses, &self.joined), bytes)?);
        }
        let LivePart { freshness, runner, source } = &self.live;
        let is_empty = freshness.iter().all(|it| *it == Freshness::NEW) && runner.is_none() && source.is_none();
        if !self.losses.is_empty() {
            return Ok(postcard::to_extend(&(&self.live, &self.losses), bytes)?);
        }
        Ok(if is_empty { bytes } else { postcard::to_extend(&self.live, bytes)? })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut head, mut rest): (Self, _) = postcard::take_from_bytes(bytes)?;
        if !rest.is_empty() {
            (head.live, rest) = postcard::take_from_bytes(rest)?;
        }
        if !rest.is_empty() {
            (head.losses, rest) = postcard::take_from_bytes(rest)?;
        }
        if !rest.is_empty() {
            head.joined = postcard::from_bytes(rest)?;
        }
        Ok(head)
    }

    /// Brings it, and its table, to today's version.
    fn upgrade<'a>(&mut self, saved: &'a Saved, today: Version) -> Result<Cow<'a, Saved>> {
        let (from, mut saved) = (self.version, Cow::Borrowed(saved));
        if from > today.number {
            return Err(Error::new(format!(
                "its saved state is in version {from}, and this dsm reads up to version {}; use a newer dsm",
                today.number
            )));
        }
        if from < today.number {
            let (SavedWork::Operator(_, own)
            | SavedWork::Sink(own)
            | SavedWork::Source(SavedSource { position: own, .. })) = &mut self.work;
            *own = (today.upgrade)(from, Part::Own, own)?;
            saved.to_mut().rows.values_mut().flatten().try_for_each(|row| today.upgrade_row(from, row))?;
        }
        Ok(saved)
    }
}

impl Node {
    /// Its state. A sink's position is filled in later.
    pub fn save(&mut self, whole: bool) -> Result<(Head, Saved)> {
        let no_table = Saved { whole, ..Saved::default() };
        let mut live = LivePart::default();
        let mut losses = Losses::default();
        let (work, saved) = guarded(|| match &mut self.core.work {
            Work::Operator(runner, out) => {
                let (mut saved, part) = runner.save(whole, out)?;
                live.runner = part;
                losses = runner.task.losses().cloned().unwrap_or_default();
                Ok((SavedWork::Operator(out.clock, std::mem::take(&mut saved.head)), saved))
            }
            Work::Source(driver) => {
                live.source = driver.intake.admission.live.then(|| driver.intake.live.clone());
                Ok((SavedWork::Source(driver.save()?), no_table))
            }
            Work::Sink(..) => Ok((SavedWork::Sink(Vec::new()), no_table)),
        })?;
        let merge =
            self.merge.as_mut().filter(|merge| self.pace.is_none() || merge.lanes.len() > 1 || merge.waiting() > 0);
        let merge = merge.map(Merge::save).transpose()?;
        let info = &self.core.info;
        live.freshness = merge.iter().flat_map(SavedMerge::freshness).collect();
        let progress = self.core.outlets.progress;
        let joined = self.core.repeats.save();
        let version = info.version.number;
        Ok((Head { version, outside: info.outside, progress, merge, work, live, losses, joined }, saved))
    }

    /// Takes a saved state back.
    pub fn restore(&mut self, mut head: Head, saved: &Saved, merge_bytes: usize) -> Result<Restored> {
        if let Some(mut saved) = head.merge.take() {
            saved.restore_freshness(std::mem::take(&mut head.live.freshness));
            self.merge.get_or_insert_with(|| Merge::new(vec![Lane::new(merge_bytes)], &[], &[])).restore(saved)?;
        }
        if head.outside != self.info().outside && self.info().adapts.is_none() {
            return Ok(Restored::Reset);
        }
        self.core.outlets.progress = head.progress;
        self.core.repeats.restore(&head.joined);
        guarded(|| {
            let own_rows = match (&mut self.core.work, head.live.runner.take()) {
                (Work::Operator(runner, out), Some(part)) => runner.restore(part, saved, out)?,
                _ => None,
            };
            let saved = head.upgrade(own_rows.as_ref().unwrap_or(saved), self.info().version)?;
            match (&mut self.core.work, head.work) {
                (Work::Operator(runner, out), SavedWork::Operator(clock, own)) => {
                    (out.clock, out.final_clock) = (clock, head.progress.end);
                    runner.task.restore(&own, &saved)?;
                    if let Some(losses) = runner.task.losses() {
                        *losses = head.losses;
                    }
                    runner.task.report(out);
                }
                (Work::Source(driver), SavedWork::Source(source)) => {
                    if driver.restore(source, head.live.source, head.progress.closed, &self.core.info)? {
                        self.reopen();
                    }
                }
                (Work::Sink(..), SavedWork::Sink(position)) => return Ok(Restored::Position(position)),
                _ => return Err(Error::new("its saved state is that of another kind of operator")),
            }
            Ok(Restored::Kept)
        })
    }
}
