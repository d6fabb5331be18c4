//! Moves one key's runs on by a tuple, or by time.

use super::list::RunList;
use super::parse::Mode;
use super::pattern::{Pattern, StepFilter};
use super::run::{Run, SingleTuple};
use super::runs::Runs;
use super::stages::{Steps, numbers};
use super::store::{NOTHING, TupleStore};
use super::turn::{Candidate, Turn, emit};
use dsm_runtime::tuple::Row;
use dsm_runtime::{Error, Output, Result};

/// The most bytes of one key's state under `all`. Its runs can double with each tuple, which is too fast for the memory budget.
const MAX_FORKING_BYTES: usize = 128 << 20;
/// The most in any other mode. A store numbers its bytes with 32 bits.
const MAX_BYTES: usize = (1 << 31) - 1;

pub(super) struct Matcher {
    pub pattern: Pattern,
    /// Since when a lookback has seen all that it forbids.
    pub watching_since: Option<i64>,
    overlap: bool,
    max_runs: usize,
    max_bytes: usize,
    /// What a run counts towards that. Nothing, unless runs fork and `max_runs:` does not bound them.
    run_size: usize,
    /// The steps by which a tuple can move a run that has started.
    moving: Steps,
    has_strict_stage: bool,
    ends_in_wait: bool,
    /// An empty store, for conditions that are tested outside any run.
    nothing: TupleStore,
}

/// What a tuple does to its key, whatever runs that has.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    /// The steps with which it starts a run.
    starts: Steps,
    /// The lookback forbids it.
    blocks: bool,
}

impl Opening {
    #[inline(always)]
    pub fn needs_row(self) -> bool {
        self.starts != 0 || self.blocks
    }
}

impl Matcher {
    pub fn new(pattern: Pattern, overlap: bool, max_runs: Option<usize>) -> Self {
        let stages = &pattern.stages;
        let own = stages.iter().filter(|stage| stage.most > 1).map(|stage| stage.members | stage.until);
        let forks = stages.iter().any(|stage| stage.mode == Mode::All);
        Self {
            watching_since: None,
            overlap: overlap || forks,
            max_runs: max_runs.unwrap_or(usize::MAX),
            max_bytes: if forks { MAX_FORKING_BYTES } else { MAX_BYTES },
            run_size: if forks && max_runs.is_none() { Run::size(&pattern) } else { 0 },
            moving: own.chain(stages.iter().map(|stage| stage.exits.steps)).fold(0, |all, steps| all | steps),
            has_strict_stage: stages.iter().any(|stage| stage.mode == Mode::Strict),
            ends_in_wait: stages.iter().any(|stage| stage.exits.completes_by_waiting),
            nothing: TupleStore::default(),
            pattern,
        }
    }

    /// Tests once what is the same for every run. None if the tuple can change nothing.
    #[inline(always)]
    pub fn candidate<'a>(&self, sieve: &StepFilter, input: usize, row: &'a Row<'a>) -> Option<Candidate<'a>> {
        let alone = SingleTuple { row, positions: &sieve.positions };
        let mut possible = sieve.open;
        for (number, condition) in &sieve.conditions {
            possible |= u64::from(condition.holds(&alone)) << number;
        }
        (possible != 0 || self.has_strict_stage).then_some(Candidate { input, row, possible })
    }

    #[inline(always)]
    pub fn opening(&self, candidate: &Candidate<'_>) -> Opening {
        let pattern = &self.pattern;
        let first_of = |steps| candidate.first_of(steps, pattern, None, &self.nothing);
        let blocks = pattern.lookback.is_some_and(|wait| first_of(1 << wait.step).is_some());
        let mut starts = 0;
        for &way in &pattern.entries.ways {
            let stage = &pattern.stages[way];
            let mut steps = if stage.until != 0 && first_of(stage.until).is_some() { 0 } else { stage.members };
            while let Some(number) = first_of(steps) {
                starts |= 1 << number;
                if stage.mode != Mode::All {
                    return Opening { starts, blocks };
                }
                steps &= Steps::MAX << number << 1;
            }
        }
        Opening { starts, blocks }
    }

    /// Takes a tuple of this key. Gives a time by which the key's timer must fire, or `i64::MAX`.
    #[inline(always)]
    pub fn tuple(
        &self,
        key: &[u8],
        runs: &mut Runs,
        candidate: Candidate<'_>,
        opening: Opening,
        out: &mut Output,
    ) -> Result<i64> {
        let pattern = &self.pattern;
        let now = out.now();
        // Timers do not fire between the windows that are flushed at the end, so a run can be overdue here.
        while out.final_clock().is_some() && runs.all.pop_oldest_if(|run| run.start + pattern.within <= now).is_some() {
        }
        let starts = match pattern.lookback {
            Some(wait) if self.quiet_since(runs).is_none_or(|since| now < since + wait.length) => 0,
            _ => opening.starts,
        };
        let Runs { all, store, blocker, .. } = runs;
        let mut turn = Turn {
            pattern,
            key,
            candidate,
            store,
            out,
            stored: None,
            forks: Vec::new(),
            has_matched: false,
            due: i64::MAX,
        };
        if candidate.possible & self.moving != 0 || self.has_strict_stage {
            self.move_runs(all, &mut turn);
        }
        if self.is_spent(&turn) {
            all.clear();
        } else {
            for number in numbers(starts) {
                let mut run = Run::new(now, &pattern.sums);
                turn.give(number, &mut run);
                if !run.has_ended() {
                    all.push(run, pattern, turn.store);
                }
            }
        }
        if opening.blocks {
            *blocker = turn.stored();
        }
        // The timer also frees a row that has no run.
        let due = if opening.needs_row() { turn.due.min(now + pattern.within) } else { turn.due };
        runs.sweep(pattern);
        if runs.all.len() > self.max_runs || self.size(runs) > self.max_bytes {
            self.enforce_limits(runs, out)?;
        }
        Ok(due)
    }

    /// Since when the key is known to have had no tuple that the lookback forbids.
    fn quiet_since(&self, runs: &Runs) -> Option<i64> {
        runs.blocked_at().max(self.watching_since)
    }

    /// Whether a match has used the tuple up, and all the key's runs with it.
    #[inline(always)]
    fn is_spent(&self, turn: &Turn<'_>) -> bool {
        turn.has_matched && !self.overlap
    }

    #[inline(always)]
    fn move_runs(&self, all: &mut RunList, turn: &mut Turn<'_>) {
        let Some(few) = all.few() else { return self.move_many(all, turn) };
        let mut has_ended = false;
        for (position, run) in few.iter_mut().enumerate() {
            turn.play(position, run);
            if self.is_spent(turn) {
                return;
            }
            has_ended |= run.has_ended();
        }
        if !turn.forks.is_empty() {
            all.insert(std::mem::take(&mut turn.forks));
        } else if has_ended {
            few.retain(|run| !run.has_ended());
        }
    }

    #[inline(never)]
    fn move_many(&self, all: &mut RunList, turn: &mut Turn<'_>) {
        let pattern = &self.pattern;
        let view = turn.candidate.view(pattern, None, turn.store);
        let selected = all.select(|watch| watch.may_move(turn.candidate.possible, &view), pattern, turn.store);
        let mut ended = 0;
        for positions in &selected {
            for (position, run) in all.at(positions.clone()).filter(|(_, run)| !run.has_ended()) {
                turn.play(position, run);
                if self.is_spent(turn) {
                    return;
                }
                ended += usize::from(run.has_ended());
            }
        }
        if turn.forks.is_empty() {
            all.settle(&selected, ended, pattern, turn.store);
        } else {
            all.insert(std::mem::take(&mut turn.forks));
        }
    }

    #[inline(always)]
    fn size(&self, runs: &Runs) -> usize {
        runs.all.len() * self.run_size + runs.store.size()
    }

    fn enforce_limits(&self, runs: &mut Runs, out: &Output) -> Result<()> {
        let drop_oldest = |all: &mut RunList, count: usize, limit: &dyn Fn() -> String| {
            (0..count).for_each(|_| drop(all.pop_oldest_if(|_| true)));
            out.reporter().warn_of("runs evicted", count as u64, || {
                format!("a key is at its limit of {}, so its oldest runs were dropped", limit())
            });
        };
        if let excess @ 1.. = runs.all.len().saturating_sub(self.max_runs) {
            drop_oldest(&mut runs.all, excess, &|| format!("{} runs (`max_runs:`)", self.max_runs));
        }
        if self.size(runs) <= self.max_bytes {
            return Ok(());
        }
        let limit = || format!("{} MiB", self.max_bytes.div_ceil(1 << 20));
        runs.compact(&self.pattern);
        // Leaving a quarter free keeps the next tuples from coming back here.
        while self.size(runs) > self.max_bytes / 4 * 3 && !runs.all.is_empty() {
            if !out.timeline().is_fleeting {
                let advice = "narrow its steps, shorten `within:`, or let `max_runs:` drop the oldest";
                return Err(Error::new(format!("the runs of one key have outgrown {}; {advice}", limit())));
            }
            let quarter = runs.all.len().div_ceil(4);
            drop_oldest(&mut runs.all, quarter, &limit);
            runs.compact(&self.pattern);
        }
        Ok(())
    }

    /// Emits the runs that time has completed, and ends those whose deadline has come.
    pub fn timer(&self, key: &[u8], runs: &mut Runs, out: &mut Output) {
        let pattern = &self.pattern;
        let now = out.now();
        if self.ends_in_wait {
            self.complete_waits(key, runs, out);
        }
        while let Some(mut run) = runs.all.pop_oldest_if(|run| run.start + pattern.within <= now) {
            run.pass_waits(run.start + pattern.within, pattern, &runs.store);
            if run.awaits_deadline(pattern) {
                emit(&run, key, pattern, &runs.store, out);
                if !self.overlap {
                    runs.all.clear();
                }
            }
        }
        if self.blocker_expiry(runs, out).is_some_and(|expiry| expiry <= now) {
            runs.blocker = NOTHING;
        }
    }

    fn complete_waits(&self, key: &[u8], runs: &mut Runs, out: &mut Output) {
        let pattern = &self.pattern;
        let now = out.now();
        let Runs { all, store, .. } = runs;
        let selected = all.select(|watch| watch.due <= now, pattern, store);
        let mut ended = 0;
        for positions in &selected {
            for (_, run) in all.at(positions.clone()) {
                pattern.count_evaluation();
                if run.has_ended() || run.due(pattern, store).is_none_or(|due| due > now) {
                    continue;
                }
                emit(run, key, pattern, store, out);
                run.end();
                ended += 1;
                if !self.overlap {
                    break;
                }
            }
            if ended > 0 && !self.overlap {
                return all.clear();
            }
        }
        all.settle(&selected, ended, pattern, store);
    }

    /// When the tuple that the lookback forbids can be forgotten. Where a late tuple may still need it, never.
    fn blocker_expiry(&self, runs: &Runs, out: &Output) -> Option<i64> {
        let wait = self.pattern.lookback.filter(|_| !out.timeline().expects_late_tuples())?;
        Some(runs.blocked_at()? + wait.length)
    }

    /// When the key next needs its timer.
    pub fn next_timer(&self, runs: &mut Runs, out: &Output) -> Option<i64> {
        let deadline = runs.all.oldest().map(|run| run.start + self.pattern.within);
        let due = if self.ends_in_wait { runs.all.first_due(&self.pattern, &runs.store) } else { None };
        [deadline, due, self.blocker_expiry(runs, out)].into_iter().flatten().min()
    }
}
