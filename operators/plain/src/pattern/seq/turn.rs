//! What one tuple does to one run.

use super::parse::Mode;
use super::pattern::Pattern;
use super::run::{Run, View};
use super::stages::{Steps, numbers};
use super::store::{Stored, TupleStore};
use dsm_runtime::Output;
use dsm_runtime::tuple::{Row, key_cells};

/// A tuple, with the steps that it can satisfy.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub input: usize,
    pub row: &'a Row<'a>,
    /// It fails the other steps, whatever the run.
    pub possible: Steps,
}

impl<'a> Candidate<'a> {
    #[inline(always)]
    pub fn view(&self, pattern: &'a Pattern, run: Option<&'a Run>, store: &'a TupleStore) -> View<'a> {
        View { pattern, candidate: Some((self.input, self.row)), run, store, now: self.row.tuple().ts() }
    }

    /// The first of these steps that it satisfies, for this run.
    #[inline(always)]
    pub fn first_of(&self, steps: Steps, pattern: &Pattern, run: Option<&Run>, store: &TupleStore) -> Option<usize> {
        for number in numbers(steps & self.possible) {
            let condition = || pattern.tests[number].condition.as_ref();
            if pattern.dependent >> number & 1 == 0
                || condition().is_none_or(|condition| condition.holds(&self.view(pattern, run, store)))
            {
                return Some(number);
            }
        }
        None
    }
}

pub(super) fn emit(run: &Run, key: &[u8], pattern: &Pattern, store: &TupleStore, out: &mut Output) {
    let view = View { pattern, candidate: None, run: Some(run), store, now: out.now() };
    let mut writer = out.emit(0);
    key_cells(key).fold(writer.time(run.start), |writer, cell| writer.cell(cell));
    for result in &pattern.results {
        result.write(&view, &mut writer);
    }
}

/// One tuple on its way past its key's runs.
pub(super) struct Turn<'a> {
    pub pattern: &'a Pattern,
    pub key: &'a [u8],
    pub candidate: Candidate<'a>,
    pub store: &'a mut TupleStore,
    pub out: &'a mut Output,
    /// Where the tuple lies in the store, once it is there.
    pub stored: Option<Stored>,
    /// The runs that have branched off, each with the position of the one that it came from.
    pub forks: Vec<(usize, Run)>,
    pub has_matched: bool,
    /// When the first of the runs that took the tuple becomes a match by waiting.
    pub due: i64,
}

impl Turn<'_> {
    #[inline(always)]
    pub fn stored(&mut self) -> Stored {
        let at = match self.stored {
            Some(at) => at,
            None => self.store.add(self.pattern, self.candidate.input, self.candidate.row),
        };
        *self.stored.insert(at)
    }

    #[inline(always)]
    fn first_of(&self, steps: Steps, run: &Run) -> Option<usize> {
        self.candidate.first_of(steps, self.pattern, Some(run), self.store)
    }

    /// Moves the run at this position on, or ends it.
    #[inline(always)]
    pub fn play(&mut self, position: usize, run: &mut Run) {
        let pattern = self.pattern;
        pattern.count_evaluation();
        if pattern.waits > 0 {
            run.pass_waits(self.out.now(), pattern, self.store);
            // Its timer lay beyond the final clock.
            if run.is_complete(pattern) {
                return run.end();
            }
        }
        let stage = &pattern.stages[run.stage()];
        let is_ready = run.is_ready(stage);
        if is_ready && self.first_of(stage.exits.forbidden, run).is_some() {
            return run.end();
        }
        let closes = stage.until != 0 && run.is_open(stage) && self.first_of(stage.until, run).is_some();
        if closes {
            self.close(run.stage(), run);
            if run.has_ended() {
                return;
            }
        }
        if is_ready {
            for &way in &stage.exits.ways {
                if self.offer(way, position, run) {
                    return;
                }
            }
        }
        if run.is_open(stage) && self.offer(run.stage(), position, run) {
            return;
        }
        // No step has taken the tuple from this run.
        if is_ready
            && let Some((wait, _)) = stage.exits.wait
            && self.first_of(1 << wait.step, run).is_some()
        {
            return run.end();
        }
        if is_ready && stage.exits.untils != 0 {
            let is_ended = |way: &usize| self.first_of(pattern.stages[*way].until, run).is_some();
            if let Some(way) = stage.exits.ways.iter().copied().find(is_ended) {
                return self.close(way, run);
            }
        }
        if !closes && run.is_strict(pattern) {
            run.pass_by(pattern);
        }
    }

    /// Lets a stage take the tuple, for the run or for forks of it. Gives whether the run itself took it.
    #[inline(always)]
    fn offer(&mut self, index: usize, position: usize, run: &mut Run) -> bool {
        let stage = &self.pattern.stages[index];
        let mut steps = run.vacancies(stage, self.pattern);
        while let Some(number) = self.first_of(steps, run) {
            if stage.until != 0 && index != run.stage() && self.first_of(stage.until, run).is_some() {
                break;
            }
            if stage.mode != Mode::All {
                self.give(number, run);
                return true;
            }
            self.fork(number, position, run);
            steps &= Steps::MAX << number << 1;
        }
        false
    }

    fn fork(&mut self, number: usize, position: usize, run: &Run) {
        let mut fork = run.clone();
        self.give(number, &mut fork);
        if !fork.has_ended() {
            self.forks.push((position, fork));
        }
    }

    /// Gives the tuple to this step of a run. The run ends if it is then a match, or can no longer become one.
    #[inline(always)]
    pub fn give(&mut self, number: usize, run: &mut Run) {
        let pattern = self.pattern;
        let at = self.stored();
        run.take(pattern.tests[number].taker, at, &self.candidate.view(pattern, None, self.store));
        if run.is_complete(pattern) {
            self.complete(run);
        } else if pattern.waits > 0 {
            match run.earliest_end(pattern, self.store) {
                Some(_) => self.due = self.due.min(run.due(pattern, self.store).unwrap_or(i64::MAX)),
                None => run.end(),
            }
        }
    }

    /// Ends the repeat of a stage, which may not have taken a tuple yet.
    fn close(&mut self, stage: usize, run: &mut Run) {
        run.enter(stage);
        run.is_closed = true;
        if !run.is_ready(&self.pattern.stages[stage]) {
            run.end();
        } else if run.is_complete(self.pattern) {
            self.complete(run);
        }
    }

    #[inline(always)]
    fn complete(&mut self, run: &mut Run) {
        emit(run, self.key, self.pattern, self.store, self.out);
        self.has_matched = true;
        run.end();
    }
}
