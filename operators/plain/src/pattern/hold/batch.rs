//! `hold` on a whole batch. It takes one key at a time, and skips from each change of that key's phase to the next.
//!
//! Positions here are those in the batch sorted by key, unless they are said to be the batch's own.

use super::{Emitter, Hold, HoldState, Phase};
use dsm_runtime::state::{Ranks, Table};
use dsm_runtime::tuple::{Columns, Selection, Tuple, key_cells};
use dsm_runtime::{Clock, Output, time};
use std::ops::Range;

/// The tuples that can change a phase.
struct Truths {
    /// The condition is true.
    starts: Selection,
    /// It is false, or reads a value that is now unknown.
    ends: Selection,
    /// It is not null.
    known: Selection,
    clears: Selection,
}

/// Where the fields of a result come from.
enum Fields {
    Tuple(usize),
    /// A key's latest tuple from before the batch, in [`Scan::stored`].
    Stored(Range<usize>),
}

struct Emission {
    at: Clock,
    /// Timers go before the tuples of their moment.
    is_cleared: bool,
    rank: u64,
    since: i64,
    fields: Fields,
}

/// One key on its way through the batch.
struct Progress {
    phase: Phase,
    /// While it waits, with its rank.
    timer: (Clock, u64),
    /// The rank of the tuple that last took it out of its first phase, and so would have made its row.
    created: Option<u64>,
}

struct Scan<'a> {
    truths: Truths,
    stamps: &'a [i64],
    /// The batch's own position of each tuple.
    positions: &'a [u32],
    ranks: Ranks,
    /// The clock at the batch's last tuple.
    end: Clock,
    wait: i64,
    first: Phase,
    emits_cleared: bool,
    emissions: Vec<Emission>,
    stored: Vec<u8>,
}

impl Scan<'_> {
    #[inline]
    fn rank(&self, at: usize) -> u64 {
        self.ranks.of(self.positions[at] as usize)
    }

    fn store(&mut self, latest: &[u8]) -> Fields {
        self.stored.extend_from_slice(latest);
        Fields::Stored(self.stored.len() - latest.len()..self.stored.len())
    }

    /// The first tuple here that starts a wait of an armed key. It passes over most of the waits that end in vain, since those
    /// leave no trace.
    #[inline(never)]
    fn next_start(&self, span: Range<usize>) -> Option<usize> {
        let (mut starts, mut ends) = (self.truths.starts.bits_in(span.clone()), self.truths.ends.bits_in(span.clone()));
        let (stamps, from_lowest) = (&self.stamps[span.clone()], |bits: u64| bits | bits.wrapping_neg());
        while starts != 0 {
            let start = starts.trailing_zeros() as usize;
            ends &= from_lowest(starts);
            if ends == 0 || stamps[ends.trailing_zeros() as usize] - stamps[start] >= self.wait {
                return Some(span.start + start);
            }
            starts &= from_lowest(ends);
        }
        self.truths.starts.first_in(span.start + u64::BITS as usize..span.end)
    }

    /// Takes a key through its tuples, and through its timers up to the end of the batch. `latest` is what its row holds.
    #[inline(always)]
    fn follow(&mut self, key: &mut Progress, span: Range<usize>, latest: Option<&[u8]>) {
        let mut at = span.start;
        // A wait that starts with this tuple finds the key's row still there.
        let mut keeps_row_at = latest.map(|_| at);
        loop {
            if let Phase::Unarmed | Phase::Fired(_) = key.phase {
                let Some(clearing) = self.truths.clears.first_in(at..span.end) else { return };
                match key.phase {
                    Phase::Fired(since) if self.emits_cleared => self.emissions.push(Emission {
                        at: Clock::of_tuple(self.stamps[clearing]),
                        is_cleared: true,
                        rank: self.rank(clearing),
                        since,
                        fields: Fields::Tuple(clearing),
                    }),
                    Phase::Unarmed => key.created = Some(self.rank(clearing)),
                    _ => {}
                }
                (key.phase, at, keeps_row_at) = (Phase::Armed, clearing, Some(clearing));
            }
            let since = loop {
                if key.phase == Phase::Armed {
                    let Some(start) = self.next_start(at..span.end) else { return };
                    let (since, rank) = (self.stamps[start], self.rank(start));
                    if self.first == Phase::Armed && keeps_row_at != Some(start) {
                        key.created = Some(rank);
                    }
                    (key.phase, key.timer, at) =
                        (Phase::Waiting(since), (Clock::before(since + self.wait), rank), start + 1);
                }
                let end = self.truths.ends.first_in(at..span.end);
                match (end, key.phase.since()) {
                    (Some(end), _) if Clock::of_tuple(self.stamps[end]) < key.timer.0 => {
                        (key.phase, at) = (Phase::Armed, end + 1)
                    }
                    (_, Some(since)) if key.timer.0 <= self.end => break since,
                    _ => return,
                }
            };
            let (due, rank) = key.timer;
            at += self.stamps[at..span.end].partition_point(|ts| Clock::of_tuple(*ts) < due);
            let fields = match self.truths.known.last_in(span.start..at) {
                Some(known) => Fields::Tuple(known),
                None => self.store(latest.unwrap_or_default()),
            };
            self.emissions.push(Emission { at: due, is_cleared: false, rank, since, fields });
            key.phase = Phase::Fired(since);
        }
    }

    /// Fires the timers of the keys that have no tuple in the batch.
    fn fire_others(&mut self, table: &mut Table<HoldState>) {
        while table.timer_bound() <= self.end {
            let Some((_, id)) = table.first_timer().filter(|(due, _)| *due <= self.end) else { return };
            if let (Some((at, rank)), Some(since)) = (table.ranked_timer(id), table.get(id).phase.since()) {
                let fields = self.store(&table.get(id).latest.bytes);
                self.emissions.push(Emission { at, is_cleared: false, rank, since, fields });
                table.get_mut(id).phase = Phase::Fired(since);
            }
            table.clear_timer(id);
        }
    }
}

impl Hold {
    /// The wait in milliseconds, if it is the same for all tuples, and a key has no other timer.
    pub(super) fn fixed_wait(&self) -> Option<i64> {
        let wait = self.wait.expr().as_constant()?.as_int()?.min(time::MAX - time::MIN);
        (wait > 0 && self.stale.is_none() && self.emitter.repeat.is_none()).then_some(wait)
    }

    fn truths(&mut self, columns: &Columns<'_>) -> Truths {
        let all = Selection::all(columns.tuples().len());
        let (starts, falses) = self.condition.select_both(columns);
        let known = starts.clone().union(&falses);
        let mut unknown = all.clone().without(&known);
        unknown.retain(|at| self.condition.reads_unknown(&self.reader.read(columns.tuples()[at])));
        let ends = unknown.union(&falses);
        let clears = self.clear.as_ref().map_or(falses, |clear| clear.select(true, columns, all));
        Truths { starts, ends, known, clears }
    }

    pub(super) fn take_batch(&mut self, batch: &Columns<'_>, table: &mut Table<HoldState>, out: &mut Output) -> bool {
        let groups = batch.groups(self.key.indexes());
        let (Some(wait), Some(last)) = (self.fixed_wait(), batch.tuples().last()) else { return false };
        // Which key is dropped at the limit depends on the rows that there are at each tuple.
        if table.len() + groups.count() > table.limit() {
            return false;
        }
        let columns = groups.sorted(batch);
        let mut scan = Scan {
            truths: self.truths(columns),
            stamps: columns.stamps(),
            positions: groups.positions(),
            ranks: table.reserve_ranks(batch.tuples().len()),
            end: Clock::of_tuple(last.ts()),
            wait,
            first: Phase::first(self.starts_armed),
            emits_cleared: self.emits_cleared,
            emissions: Vec::new(),
            stored: Vec::new(),
        };
        for (key, span) in groups.iter() {
            self.take_key(key, span, columns.tuples(), &mut scan, table);
        }
        scan.fire_others(table);

        scan.emissions.sort_unstable_by_key(|emission| (emission.at, emission.is_cleared, emission.rank));
        for Emission { at, is_cleared, since, fields, .. } in scan.emissions {
            out.move_to(at);
            match fields {
                Fields::Stored(span) => Emitter::emit(key_cells(&scan.stored[span]), since, !is_cleared, out),
                Fields::Tuple(at) => {
                    let row = self.reader.read(columns.tuples()[at]);
                    Emitter::emit(self.emitter.kept.iter().map(|&index| row.cell(index)), since, !is_cleared, out);
                }
            }
        }
        true
    }

    #[inline(always)]
    fn take_key(
        &mut self,
        key: &[u8],
        span: Range<usize>,
        tuples: &[Tuple<'_>],
        scan: &mut Scan<'_>,
        table: &mut Table<HoldState>,
    ) {
        let found = table.find(key);
        let mut progress = Progress {
            phase: found.map_or(scan.first, |id| table.get(id).phase),
            timer: found.and_then(|id| table.ranked_timer(id)).unwrap_or((Clock::NEVER, 0)),
            created: None,
        };
        scan.follow(&mut progress, span.clone(), found.map(|id| &table.get(id).latest.bytes[..]));
        if progress.phase == scan.first {
            found.map(|id| table.remove(id));
            return;
        }
        let id = found.unwrap_or_else(|| table.entry(key));
        table.rank(id, progress.created, scan.rank(span.end - 1));
        match progress.timer {
            (due, rank) if progress.phase.is_waiting() && due != Clock::NEVER => table.set_ranked_timer(id, due, rank),
            _ => table.clear_timer(id),
        }
        let state = table.get_mut(id);
        state.phase = progress.phase;
        if let Some(known) = scan.truths.known.last_in(span).filter(|_| progress.phase != Phase::Armed) {
            let row = self.reader.read(tuples[known]);
            state.latest.bytes.clear();
            self.emitter.kept.iter().for_each(|&index| state.latest.push(row.cell(index)));
        }
    }
}
