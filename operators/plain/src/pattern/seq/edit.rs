//! Carries runs over from a pattern to its edited form.

use super::pattern::Pattern;
use super::run::Run;
use super::runs::Runs;
use super::scope::{PREVIOUS, STEP, SUM};
use super::stages::{Stage, Steps, Wait, numbers};
use super::store::{NOTHING, Stored, TupleStore};
use super::sums::{Sum, Tally};
use dsm_runtime::Field;
use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::{Cell, key_cells};
use std::collections::HashMap;

/// Where a field of a stored tuple comes from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// This field of the tuple as it was stored.
    Stored(usize),
    /// This field of the key.
    Key(usize),
    /// The tuple had no such field.
    Absent,
    /// It was not stored, or not with this type.
    Lost,
}

/// What becomes of the tuples of one of the old inputs.
struct Conversion {
    input: usize,
    /// One for each column that is now kept.
    sources: Vec<Source>,
}

pub(super) struct Succession<'a> {
    old: &'a Pattern,
    new: &'a Pattern,
    /// For each input, the one that it was before.
    inputs: &'a [Option<usize>],
    conversions: HashMap<usize, Conversion>,
}

impl<'a> Succession<'a> {
    pub fn new(old: &'a Pattern, new: &'a Pattern, inputs: &'a [Option<usize>], keys: &[Field]) -> Self {
        let conversion = |input: usize, old_input: usize| {
            let source = |&column: &usize| {
                let name = &new.columns[column].name;
                let before = old.columns.iter().position(|old| old.name == *name);
                let Some((before, ty)) = before.and_then(|before| Some((before, old.type_in(before, old_input)?)))
                else {
                    return Source::Absent;
                };
                let stored = old.kept.iter().position(|&kept| kept == before);
                let stored = stored.filter(|_| new.type_in(column, input) == Some(ty)).map(Source::Stored);
                let of_key = keys.iter().position(|key| key.name == *name).map(Source::Key);
                stored.or(of_key).unwrap_or(Source::Lost)
            };
            Conversion { input, sources: new.kept.iter().map(source).collect() }
        };
        let pairs = inputs.iter().enumerate().filter_map(|(input, before)| Some((input, (*before)?)));
        let conversions = pairs.map(|(input, before)| (before, conversion(input, before))).collect();
        Self { old, new, inputs, conversions }
    }

    /// Whether the steps of two sets are the same, in order.
    fn are_same(&self, old: Steps, new: Steps) -> bool {
        let is_same = |(old, new): (usize, usize)| {
            let old = &self.old.tests[old];
            let new = &self.new.tests[new];
            let mut reads = self.inputs.iter().zip(&new.reads);
            old.meaning == new.meaning && reads.all(|(before, reads)| before.is_none_or(|at| old.reads[at] == *reads))
        };
        old.count_ones() == new.count_ones() && numbers(old).zip(numbers(new)).all(is_same)
    }

    fn forbid_the_same(&self, old: Wait, new: Wait) -> bool {
        self.are_same(1 << old.step, 1 << new.step)
    }

    /// Whether what the old lookback saw still counts.
    pub fn keeps_lookback(&self) -> bool {
        self.old.lookback.zip(self.new.lookback).is_some_and(|(old, new)| self.forbid_the_same(old, new))
    }

    /// Whether a run that got through one wait would get through the other.
    fn passes(&self, old: Option<Wait>, new: Option<Wait>) -> bool {
        match (old, new) {
            (Some(old), Some(new)) => self.forbid_the_same(old, new) && new.length <= old.length,
            (old, new) => old.is_none() && new.is_none(),
        }
    }

    /// Whether a run would have come as far under the new pattern, and by the same tuples.
    fn has_same_past(&self, run: &Run) -> bool {
        let is_same = |index: usize, old: &Stage, new: &Stage| {
            // A run that can still repeat has not been affected by the counts.
            let is_filling = index == run.stage() && run.count < old.most && run.count <= new.most;
            let has_same_counts = (old.least, old.most) == (new.least, new.most) || is_filling;
            let has_same_mode = old.mode == new.mode || index == 0 && old.most == 1;
            has_same_counts
                && has_same_mode
                && self.are_same(old.members, new.members)
                && self.are_same(old.until, new.until)
                && self.passes(old.wait, new.wait)
                && (index == run.stage() || self.are_same(old.forbidden, new.forbidden))
        };
        let mut reached = self.old.stages.iter().enumerate().take(run.stage() + 1);
        (self.new.lookback.is_none() || self.passes(self.old.lookback, self.new.lookback))
            && reached.all(|(index, old)| self.new.stages.get(index).is_some_and(|new| is_same(index, old, new)))
    }

    /// Whether an expression reads a field that the run's tuples have lost, or one of these sums that is unknown.
    fn reads_lost(&self, expr: &Expr, run: &Run, tallies: &[Tally], store: &TupleStore) -> bool {
        expr.slots().iter().any(|slot| {
            let is_lost = |taker: usize| {
                let conversion = run.taken(taker).and_then(|at| self.conversions.get(&store.get(at).0));
                conversion.is_some_and(|it| it.sources[self.new.columns[slot.index].rank] == Source::Lost)
            };
            match slot.group {
                SUM => matches!(tallies.get(slot.index), Some(Tally::Unknown)),
                PREVIOUS => is_lost(run.latest()),
                STEP.. => is_lost(slot.group - STEP),
                _ => false,
            }
        })
    }

    fn tally(&self, sum: &Sum, run: &Run, store: &TupleStore) -> Tally {
        let same = self.old.sums.iter().position(|old| old.meaning == sum.meaning);
        match same.and_then(|index| run.tallies().get(index)) {
            _ if self.reads_lost(sum.argument(), run, &[], store) => Tally::Unknown,
            _ if run.taken(sum.taker).is_none() => sum.empty(),
            Some(tally) => tally.clone(),
            None => Tally::Unknown,
        }
    }

    /// Gives a run the new pattern's sums, if it can go on. It cannot if a condition needs what it has not kept.
    fn adapt(&self, run: &mut Run, store: &TupleStore) -> bool {
        if !self.has_same_past(run) || run.places().any(|at| !self.conversions.contains_key(&store.get(*at).0)) {
            return false;
        }
        let tallies: Vec<Tally> = self.new.sums.iter().map(|sum| self.tally(sum, run, store)).collect();
        let mut conditions = self.new.tests.iter().flat_map(|test| &test.condition);
        let is_blind = conditions.any(|condition| self.reads_lost(condition, run, &tallies, store));
        run.set_tallies(tallies);
        // With its last steps gone it would have matched in the past, and that is no news.
        !is_blind && !run.is_complete(self.new)
    }

    pub fn convert(&self, key: &[u8], runs: &mut Runs) {
        let Runs { all, store, blocker, .. } = runs;
        let old_store = std::mem::take(store);
        let mut moved: HashMap<Stored, Stored> = HashMap::new();
        let mut copy = |at: Stored| {
            let Some(conversion) = self.conversions.get(&old_store.get(at).0) else { return NOTHING };
            let cell = |source: &Source| match *source {
                Source::Stored(rank) => old_store.get(at).1.nth(rank),
                Source::Key(index) => key_cells(key).nth(index),
                Source::Absent | Source::Lost => None,
            };
            let cells = conversion.sources.iter().map(|source| cell(source).unwrap_or(Cell::NULL));
            *moved.entry(at).or_insert_with(|| store.add_cells(conversion.input, cells))
        };
        all.rewrite(|run| {
            let goes_on = self.adapt(run, &old_store);
            if goes_on {
                run.places().for_each(|at| *at = copy(*at));
            }
            goes_on
        });
        *blocker = if *blocker != NOTHING && self.keeps_lookback() { copy(*blocker) } else { NOTHING };
    }
}
