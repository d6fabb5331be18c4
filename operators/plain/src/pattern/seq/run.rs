//! A partial match: where it stands in its pattern, and what its expressions see.

use super::parse::Mode;
use super::pattern::Pattern;
use super::scope::{CANDIDATE, MATCH, PREVIOUS, STEP, SUM};
use super::stages::{Stage, Steps, numbers};
use super::store::{NOTHING, Stored, TupleStore};
use super::sums::{Sum, Tally};
use dsm_runtime::Value;
use dsm_runtime::expr::{Env, Slot};
use dsm_runtime::tuple::{Cell, Row};
use serde::{Deserialize, Serialize};

/// How many steps' tuples a run holds without an allocation.
const NEAR: usize = 2;

/// What only runs of long patterns, or of those with sums, need.
#[derive(Clone, Default, Serialize, Deserialize)]
struct RunExtras {
    taken: Vec<Stored>,
    /// One for each of the pattern's sums.
    tallies: Vec<Tally>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    /// The `ts` of its first tuple.
    pub start: i64,
    /// How many tuples its current stage has taken.
    pub count: u32,
    stage: u8,
    latest: u8,
    /// An `until` has ended its current stage's repeat.
    pub is_closed: bool,
    status: Status,
    /// The last tuple of each step that takes tuples, or [`NOTHING`].
    taken: [Stored; NEAR],
    more: Option<Box<RunExtras>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Status {
    /// A strict step can take its key's next tuple.
    Fresh,
    /// A tuple has passed it by, so none can.
    Passed,
    /// It only keeps a place in its list.
    Ended,
}

impl Run {
    /// A run that is about to take its first tuple.
    #[inline(always)]
    pub fn new(start: i64, sums: &[Sum]) -> Self {
        let more = || Box::new(RunExtras { taken: Vec::new(), tallies: sums.iter().map(Sum::empty).collect() });
        Self {
            start,
            count: 0,
            stage: 0,
            latest: 0,
            is_closed: false,
            status: Status::Fresh,
            taken: [NOTHING; NEAR],
            more: (!sums.is_empty()).then(more),
        }
    }

    /// About how many bytes a run of this pattern takes.
    pub fn size(pattern: &Pattern) -> usize {
        let far = pattern.stage_of_taker.len().saturating_sub(NEAR);
        let extras = far * size_of::<Stored>() + pattern.sums.len() * size_of::<Tally>();
        size_of::<Self>() + if extras > 0 { size_of::<RunExtras>() + extras } else { 0 }
    }

    #[inline(always)]
    pub fn stage(&self) -> usize {
        self.stage.into()
    }

    /// Which of the steps that take tuples took its latest.
    #[inline(always)]
    pub fn latest(&self) -> usize {
        self.latest.into()
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.status == Status::Ended
    }

    #[inline(always)]
    pub fn end(&mut self) {
        self.status = Status::Ended;
    }

    /// The last tuple of one of the steps that take tuples, if it has one.
    #[inline(always)]
    pub fn taken(&self, taker: usize) -> Option<Stored> {
        let far = || self.more.as_ref()?.taken.get(taker - NEAR);
        self.taken.get(taker).or_else(far).copied().filter(|at| *at != NOTHING)
    }

    pub fn places(&mut self) -> impl Iterator<Item = &mut Stored> {
        let far = self.more.iter_mut().flat_map(|more| &mut more.taken);
        self.taken.iter_mut().chain(far).filter(|at| **at != NOTHING)
    }

    pub fn tallies(&self) -> &[Tally] {
        self.more.as_ref().map_or(&[], |more| &more.tallies)
    }

    pub fn tallies_mut(&mut self) -> &mut [Tally] {
        self.more.as_mut().map_or(&mut [], |more| &mut more.tallies)
    }

    pub fn set_tallies(&mut self, tallies: Vec<Tally>) {
        if self.more.is_some() || !tallies.is_empty() {
            self.more.get_or_insert_default().tallies = tallies;
        }
    }

    /// Moves to a stage, unless it is there. A strict step can then take the next tuple.
    #[inline(always)]
    pub fn enter(&mut self, stage: usize) {
        if stage != self.stage() {
            self.stage = stage as u8;
            self.count = 0;
            self.is_closed = false;
        }
        self.status = Status::Fresh;
    }

    /// Gives the view's candidate, which is stored `at`, to this step.
    #[inline(always)]
    pub fn take(&mut self, taker: usize, at: Stored, view: &View<'_>) {
        if !view.pattern.sums.is_empty() {
            self.tally(taker, view);
        }
        self.enter(view.pattern.stage_of_taker[taker]);
        self.count = self.count.saturating_add(1);
        self.hold(taker, at);
    }

    /// Makes this the last tuple of a step, and the run's latest.
    #[inline(always)]
    pub fn hold(&mut self, taker: usize, at: Stored) {
        self.latest = taker as u8;
        match self.taken.get_mut(taker) {
            Some(place) => *place = at,
            None => self.hold_far(taker - NEAR, at),
        }
    }

    fn hold_far(&mut self, index: usize, at: Stored) {
        let far = &mut self.more.get_or_insert_default().taken;
        far.resize(far.len().max(index + 1), NOTHING);
        far[index] = at;
    }

    fn tally(&mut self, taker: usize, view: &View<'_>) {
        // An argument cannot read a sum, so the run can be read while its sums are out.
        let mut tallies = self.more.as_mut().map(|more| std::mem::take(&mut more.tallies)).unwrap_or_default();
        let view = View { run: Some(self), ..*view };
        for (tally, sum) in tallies.iter_mut().zip(&view.pattern.sums).filter(|(_, sum)| sum.taker == taker) {
            sum.add(tally, &view, view.now);
        }
        self.set_tallies(tallies);
    }

    /// Whether it has met the least count of `stage`, its current one, and so can leave it.
    #[inline(always)]
    pub fn is_ready(&self, stage: &Stage) -> bool {
        self.count >= stage.least
    }

    /// Whether `stage`, its current one, can take more.
    #[inline(always)]
    pub fn is_open(&self, stage: &Stage) -> bool {
        self.count < stage.most && !self.is_closed
    }

    /// Whether it is a match as it stands.
    #[inline(always)]
    pub fn is_complete(&self, pattern: &Pattern) -> bool {
        let stage = &pattern.stages[self.stage()];
        stage.exits.completes && self.is_ready(stage) && (stage.until == 0 || !self.is_open(stage))
    }

    /// Whether it only has to outlast a `not` step, and so is a match at its deadline.
    pub fn awaits_deadline(&self, pattern: &Pattern) -> bool {
        let stage = &pattern.stages[self.stage()];
        self.is_ready(stage) && stage.exits.is_end && stage.exits.forbidden != 0
    }

    /// The steps of a stage that can still take a tuple for it.
    #[inline(always)]
    pub fn vacancies(&self, stage: &Stage, pattern: &Pattern) -> Steps {
        if stage.mode == Mode::Strict && self.status == Status::Passed {
            return 0;
        }
        if stage.members.is_power_of_two() {
            return stage.members;
        }
        let vacant = numbers(stage.members).filter(|&number| self.taken(pattern.tests[number].taker).is_none());
        vacant.fold(0, |steps, number| steps | 1 << number)
    }

    /// The steps that can take its next tuple.
    pub fn takers(&self, pattern: &Pattern) -> Steps {
        let stage = &pattern.stages[self.stage()];
        let ways = stage.exits.ways.iter().filter(|_| self.is_ready(stage)).map(|&way| &pattern.stages[way]);
        let own = self.is_open(stage).then_some(stage);
        ways.chain(own).fold(0, |steps, stage| steps | self.vacancies(stage, pattern))
    }

    /// Whether it matters to it that a tuple passes it by, since a strict step is next.
    #[inline(always)]
    pub fn is_strict(&self, pattern: &Pattern) -> bool {
        let stage = &pattern.stages[self.stage()];
        // A last repeat that only waits for the deadline has no next step to be strict about.
        let is_last = || self.stage() + 1 == pattern.stages.len() && self.awaits_deadline(pattern);
        let repeats_strictly = stage.mode == Mode::Strict && self.is_open(stage) && !is_last();
        self.status == Status::Fresh && (repeats_strictly || stage.exits.has_strict_way && self.is_ready(stage))
    }

    /// A tuple has passed it by, where it [`is_strict`](Self::is_strict). It ends if that leaves it no way on.
    #[inline(always)]
    pub fn pass_by(&mut self, pattern: &Pattern) {
        let stage = &pattern.stages[self.stage()];
        let can_repeat = stage.mode != Mode::Strict && self.is_open(stage);
        let can_leave = stage.exits.has_loose_way && self.is_ready(stage);
        self.status = if can_repeat || can_leave { Status::Passed } else { Status::Ended };
    }

    /// When its waits up to this length, counted from the pattern's start, are over unless it takes another tuple.
    fn time_after(&self, waited: i64, pattern: &Pattern, store: &TupleStore) -> i64 {
        let latest = self.latest();
        let since = self.taken(latest).map_or(self.start, |at| store.ts(at));
        since + waited - pattern.stages[pattern.stage_of_taker[latest]].waited
    }

    /// When the wait that it is in ends, and that wait's stage.
    pub fn wait_end(&self, pattern: &Pattern, store: &TupleStore) -> Option<(i64, usize)> {
        let stage = &pattern.stages[self.stage()];
        let (_, next) = stage.exits.wait.filter(|_| self.is_ready(stage))?;
        Some((self.time_after(pattern.stages[next].waited, pattern, store), next))
    }

    /// Moves past the waits that are over. No timer does this, so a late tuple still falls into the wait of its stamp.
    pub fn pass_waits(&mut self, now: i64, pattern: &Pattern, store: &TupleStore) {
        while let Some((_, next)) = self.wait_end(pattern, store).filter(|(end, _)| *end <= now) {
            self.enter(next);
        }
    }

    /// When its last wait can be over, at the earliest. None if that is after its deadline.
    pub fn earliest_end(&self, pattern: &Pattern, store: &TupleStore) -> Option<i64> {
        Some(self.time_after(pattern.waits, pattern, store)).filter(|end| *end <= self.start + pattern.within)
    }

    /// When it becomes a match by waiting, if it needs nothing else.
    pub fn due(&self, pattern: &Pattern, store: &TupleStore) -> Option<i64> {
        let stage = &pattern.stages[self.stage()];
        (stage.exits.completes_by_waiting && self.is_ready(stage)).then(|| self.earliest_end(pattern, store))?
    }
}

/// What an expression sees.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub pattern: &'a Pattern,
    /// The tuple in hand, and its input.
    pub candidate: Option<(usize, &'a Row<'a>)>,
    pub run: Option<&'a Run>,
    pub store: &'a TupleStore,
    pub now: i64,
}

impl<'a> View<'a> {
    /// A field of a tuple, and the input that it is from.
    #[inline(always)]
    fn cell(&self, slot: Slot) -> Option<(Cell<'a>, usize)> {
        let column = &self.pattern.columns[slot.index];
        if slot.group == CANDIDATE {
            let (input, row) = self.candidate?;
            return Some((row.cell(column.positions[input]?), input));
        }
        let run = self.run?;
        let taker = if slot.group == PREVIOUS { run.latest() } else { slot.group - STEP };
        let (input, mut cells) = self.store.get(run.taken(taker)?);
        Some((cells.nth(column.rank)?, input))
    }
}

impl Env for View<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        match slot.group {
            MATCH => self.run.map_or(Value::Null, |run| Value::time([run.start, self.now][slot.index])),
            SUM => {
                let sum = &self.pattern.sums[slot.index];
                match self.run {
                    Some(run) => run.tallies().get(slot.index).map_or(Value::Null, |tally| sum.result(tally)),
                    None => sum.result(&sum.empty()),
                }
            }
            _ => self.cell(slot).map_or(Value::Null, |(cell, input)| self.pattern.value(slot.index, input, cell)),
        }
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        if matches!(slot.group, MATCH | SUM) { self.value(slot).as_float() } else { self.cell(slot)?.0.float() }
    }
}

/// What a condition sees that reads only the tuple in hand.
pub(super) struct SingleTuple<'a> {
    pub row: &'a Row<'a>,
    /// Where each column lies in the tuple.
    pub positions: &'a [Option<usize>],
}

impl Env for SingleTuple<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        self.positions[slot.index].map_or(Value::Null, |position| self.row.get(position))
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        self.row.cell(self.positions[slot.index]?).float()
    }
}
