//! Moves one key's runs on by a tuple, or by time.

use super::pattern::{Pattern, StepFilter, Test};
use super::runs::{Run, Runs, SingleTuple, View};
use super::store::{Stored, TupleStore};
use dsm_runtime::tuple::{Row, key_cells};
use dsm_runtime::{Output, Value};
use std::collections::VecDeque;

/// The most bytes of tuples that one key's runs hold.
const MAX_STORED: usize = 64 << 20;
/// The most values that `distinct` or `quantile` keeps for one run.
const MAX_VALUES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Next,
    Strict,
    All,
}

pub(super) struct Matcher {
    pub pattern: Pattern,
    pub mode: Mode,
    pub overlap: bool,
    pub within: i64,
    pub max_runs: usize,
    /// An empty store, for conditions that are tested outside any run.
    pub nothing: TupleStore,
}

/// A tuple, with the steps that it can satisfy.
pub(super) struct Candidate<'a> {
    input: usize,
    row: &'a Row<'a>,
    /// A bit for each step, which is clear if the tuple fails it whatever the run.
    possible: u64,
    stored: Option<Stored>,
}

impl Candidate<'_> {
    #[inline(always)]
    fn stored(&mut self, pattern: &Pattern, store: &mut TupleStore) -> Stored {
        let at = match self.stored {
            Some(at) => at,
            None => store.add(pattern, self.input, self.row),
        };
        *self.stored.insert(at)
    }
}

/// What a tuple can do to a run.
#[derive(Clone, Copy, Default)]
struct Moves {
    ends: bool,
    advances: bool,
    repeats: bool,
}

impl Matcher {
    #[inline(always)]
    fn view<'a>(&'a self, candidate: &Candidate<'a>, run: Option<&'a Run>, store: &'a TupleStore) -> View<'a> {
        View {
            pattern: &self.pattern,
            candidate: Some((candidate.input, candidate.row)),
            run,
            store,
            now: candidate.row.tuple().ts(),
        }
    }

    /// Tests once what is the same for every run. None if the tuple can change nothing.
    #[inline(always)]
    pub fn candidate<'a>(&self, sieve: &StepFilter, input: usize, row: &'a Row<'a>) -> Option<Candidate<'a>> {
        let (alone, mut possible) = (SingleTuple { row, positions: &sieve.positions }, sieve.open);
        for (number, condition) in &sieve.conditions {
            possible |= u64::from(condition.holds(&alone)) << number;
        }
        let candidate = Candidate { input, row, possible, stored: None };
        (possible != 0 || self.mode == Mode::Strict).then_some(candidate)
    }

    #[inline(always)]
    fn satisfies(&self, test: &Test, candidate: &Candidate<'_>, run: Option<&Run>, store: &TupleStore) -> bool {
        candidate.possible >> test.number & 1 == 1
            && (test.independent
                || test.condition.as_ref().is_none_or(|condition| condition.holds(&self.view(candidate, run, store))))
    }

    /// Whether the tuple satisfies the first step.
    #[inline(always)]
    pub fn starts(&self, candidate: &Candidate<'_>) -> bool {
        self.satisfies(&self.pattern.stages[0].test, candidate, None, &self.nothing)
    }

    #[inline(always)]
    fn moves(&self, run: &Run, candidate: &Candidate<'_>, store: &TupleStore) -> Moves {
        let (stages, satisfies) = (&self.pattern.stages, |test| self.satisfies(test, candidate, Some(run), store));
        let stage = &stages[run.stage()];
        let ready = run.count >= stage.least;
        if ready && stage.forbidden.iter().any(satisfies) {
            return Moves { ends: true, ..Moves::default() };
        }
        let following = stages.get(run.stage() + 1);
        let advances = ready && following.is_some_and(|next| satisfies(&next.test));
        let repeats = run.count < stage.most && (!advances || self.mode == Mode::All) && satisfies(&stage.test);
        // A run that only waits for its deadline has no next step to be strict about.
        let ends = self.mode == Mode::Strict && !advances && !repeats && (!ready || following.is_some());
        Moves { ends, advances, repeats }
    }

    #[inline(always)]
    fn give(&self, run: &mut Run, stage: usize, candidate: &mut Candidate<'_>, store: &mut TupleStore) {
        let at = candidate.stored(&self.pattern, store);
        run.take(stage, at, &self.view(candidate, None, store));
    }

    /// Whether a run has taken all the tuples that it needs.
    #[inline(always)]
    fn is_full(&self, run: &Run) -> bool {
        run.stage() + 1 == self.pattern.stages.len() && run.count >= self.pattern.stages[run.stage()].least
    }

    fn emit(&self, run: &Run, key: &[u8], store: &TupleStore, out: &mut Output) {
        let view = View { pattern: &self.pattern, candidate: None, run: Some(run), store, now: out.now() };
        let mut writer = out.emit(0);
        key_cells(key).fold(writer.push(&Value::time(run.start)), |writer, cell| writer.cell(cell));
        for result in &self.pattern.results {
            writer.push(&result.eval(&view));
        }
    }

    /// Emits a run that has just taken a tuple, if that completes it. Gives whether it did.
    #[inline(always)]
    fn completes(&self, run: &Run, key: &[u8], store: &TupleStore, out: &mut Output) -> bool {
        let complete = self.is_full(run) && !self.pattern.ends_in_absence();
        if complete {
            self.emit(run, key, store, out);
        }
        complete
    }

    /// Takes a tuple of this key, which `starts` a run or not.
    #[inline(always)]
    pub fn tuple(&self, key: &[u8], runs: &mut Runs, mut candidate: Candidate<'_>, starts: bool, out: &mut Output) {
        let now = out.now();
        // Timers do not fire between the windows that are flushed at the end, so a run can be overdue here.
        while out.final_clock().is_some() && runs.all.pop_front_if(|run| run.start + self.within <= now).is_some() {}
        let can_move = candidate.possible > u64::from(self.pattern.stages[0].most == 1) || self.mode == Mode::Strict;
        let matched = match self.mode {
            _ if !can_move => false,
            Mode::All => self.fork_all(key, runs, &mut candidate, out),
            _ => self.move_all(key, runs, &mut candidate, out),
        };
        if matched && !self.overlap {
            runs.all.clear();
        } else if starts {
            let mut run = Run::new(now, &self.pattern);
            self.give(&mut run, 0, &mut candidate, &mut runs.store);
            if !self.completes(&run, key, &runs.store, out) {
                if runs.all.capacity() == 0 {
                    runs.all.reserve_exact(1);
                }
                runs.all.push_back(run);
            }
        }
        runs.sweep(&self.pattern);
        if runs.all.len() > self.max_runs || runs.store.size() > MAX_STORED || !self.pattern.sums.is_empty() && can_move
        {
            self.enforce_limits(runs, out);
        }
    }

    /// Each run takes the tuple in at most one way. Gives whether one completed.
    #[inline(always)]
    fn move_all(&self, key: &[u8], runs: &mut Runs, candidate: &mut Candidate<'_>, out: &mut Output) -> bool {
        let (Runs { all, store, .. }, mut matched, mut ended) = (runs, false, false);
        for run in all.iter_mut() {
            let mut moves = self.moves(run, candidate, store);
            if moves.advances || moves.repeats {
                self.give(run, run.stage() + usize::from(moves.advances), candidate, store);
                moves.ends = self.completes(run, key, store, out);
                matched |= moves.ends;
                if matched && !self.overlap {
                    return true;
                }
            }
            if moves.ends {
                (run.count, ended) = (0, true);
            }
        }
        if ended {
            all.retain(|run| run.count > 0);
        }
        matched
    }

    /// Each run takes the tuple in every way that it can, and also passes it by.
    fn fork_all(&self, key: &[u8], runs: &mut Runs, candidate: &mut Candidate<'_>, out: &mut Output) -> bool {
        let mut next = VecDeque::with_capacity(runs.all.len() + 1);
        for run in std::mem::take(&mut runs.all) {
            let moves = self.moves(&run, candidate, &runs.store);
            for (_, stage) in
                [(moves.advances, run.stage() + 1), (moves.repeats, run.stage())].into_iter().filter(|(can, _)| *can)
            {
                let mut fork = run.clone();
                self.give(&mut fork, stage, candidate, &mut runs.store);
                if !self.completes(&fork, key, &runs.store, out) {
                    next.push_back(fork);
                }
            }
            next.extend((!moves.ends).then_some(run));
        }
        runs.all = next;
        false
    }

    fn enforce_limits(&self, runs: &mut Runs, out: &Output) {
        let before = runs.all.len();
        runs.all.retain(|run| run.values() <= MAX_VALUES);
        runs.all.drain(..runs.all.len().saturating_sub(self.max_runs));
        if runs.store.size() > MAX_STORED {
            runs.compact(&self.pattern);
            while runs.store.size() > MAX_STORED * 3 / 4 {
                runs.all.drain(..runs.all.len().div_ceil(4));
                runs.compact(&self.pattern);
            }
        }
        if runs.all.len() < before {
            let limits = || {
                format!(
                    "{} runs (`max_runs:`), {} MiB of tuples or {MAX_VALUES} values in a sum",
                    self.max_runs,
                    MAX_STORED >> 20
                )
            };
            out.reporter().warn_of("runs evicted", (before - runs.all.len()) as u64, || {
                format!("a key is at its limit of {}, so its oldest runs were dropped", limits())
            });
        }
    }

    /// Ends the runs whose deadline has come. One that only had to outlast a `not` step is a match.
    pub fn expire(&self, key: &[u8], runs: &mut Runs, out: &mut Output) {
        let now = out.now();
        while let Some(run) = runs.all.pop_front_if(|run| run.start + self.within <= now) {
            if self.is_full(&run) {
                self.emit(&run, key, &runs.store, out);
                if !self.overlap {
                    runs.all.clear();
                }
            }
        }
    }
}
