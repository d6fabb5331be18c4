//! An operator's state for each key.

use super::timers::{Due, Timers};
use super::{Losses, Saved, weight};
use dsm_model::tuple::{CACHE_LINE, short};
use dsm_model::{Clock, Result};
use hashbrown::HashTable;
use prefetch_index::prefetch_index;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::mem::offset_of;
use std::slice;

/// The limit of a table without `max_keys:`: as many rows as it can number.
pub const NO_LIMIT: usize = NO_ROW as usize;

/// About what the index and the timers take for a row.
const ROW_OVERHEAD: usize = 48;

/// The [`Table::hint`] that names no row.
pub const NO_ROW: u32 = u32::MAX;

/// A row of a [`Table`]. It is good until a row is next removed, which [`Table::entry`] can do, so it is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(u32);

/// Lets an operator change rows for a batch's tuples in any order, and rank them as if it had taken the tuples one by one.
#[derive(Clone, Copy)]
pub struct Ranks(u64);

impl Ranks {
    /// The rank of what is done for the tuple at this position. It is above that of all which was done before the batch.
    #[inline]
    pub fn of(self, position: usize) -> u64 {
        self.0 + 1 + position as u64
    }
}

#[derive(Default)]
struct Row<S> {
    key: SmallVec<[u8; 24]>,
    state: S,
    /// The table's tick when the row was made; 0 while the slot is free.
    created: u64,
    /// The table's tick when a tuple last asked for the row.
    used: u64,
    /// Whether the slot is listed in `changed`.
    listed: bool,
}

/// Maps keys to state, each with at most one timer. An operator with several deadlines for a key sets the earliest.
///
/// It tracks what changed, so a checkpoint writes only that. Nothing that an operator can see depends on hashing or on the
/// layout of the rows, so a restored table behaves as the saved one would have.
pub struct Table<S> {
    rows: Vec<Row<S>>,
    free: Vec<u32>,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    timers: Timers,
    tick: u64,
    limit: usize,
    /// Candidates for eviction with their `used` ticks, the oldest last.
    oldest: Vec<(u64, u32)>,
    evicted: u64,
    /// A row has been [lost](Self::lose) since that was last asked.
    has_lost: bool,
    /// There are some if the operator asks for them.
    pub losses: Option<Losses>,
    /// The tick of the last save; none before the first.
    saved_at: Option<u64>,
    changed: Vec<u32>,
    /// Keys that the last save held, and that have gone since.
    removed: Vec<Vec<u8>>,
    /// The row that [`entry`](Self::entry) tries before it searches.
    pub hint: u32,
}

impl<S> Default for Table<S> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            free: Vec::new(),
            index: HashTable::new(),
            hasher: Default::default(),
            timers: Timers::default(),
            tick: 0,
            limit: NO_LIMIT,
            oldest: Vec::new(),
            evicted: 0,
            has_lost: false,
            losses: None,
            saved_at: None,
            changed: Vec::new(),
            removed: Vec::new(),
            hint: NO_ROW,
        }
    }
}

impl<S: Default> Table<S> {
    /// How many keys it holds.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// The row of this key, if it has one.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Id> {
        self.lookup(self.hasher.hash_one(key), key)
    }

    #[inline(always)]
    fn lookup(&self, hash: u64, key: &[u8]) -> Option<Id> {
        let row = self.index.find(
            hash,
            #[inline(always)]
            |&row| short::equal(&self.rows[row as usize].key, key),
        );
        row.copied().map(Id)
    }

    /// A [likely](Self::find_likely) row, if it is that of this key.
    #[inline(always)]
    fn confirm(&self, likely: u32, key: &[u8]) -> Option<Id> {
        let row = self.rows.get(likely as usize)?;
        (row.created != 0 && short::equal(&row.key, key)).then_some(Id(likely))
    }

    /// Lets `change` change the state of a [likely](Self::find_likely) row, if that is this key's. Gives whether it has, and the
    /// row then counts as used.
    #[inline(always)]
    pub fn change_likely(&mut self, likely: u32, key: &[u8], change: impl FnOnce(&mut S) -> bool) -> bool {
        let Some(row) = self.rows.get_mut(likely as usize) else { return false };
        let is_changed = row.created != 0 && short::equal(&row.key, key) && change(&mut row.state);
        if is_changed {
            self.tick += 1;
            row.used = self.tick;
            if !std::mem::replace(&mut row.listed, true) {
                self.changed.push(likely);
            }
        }
        is_changed
    }

    /// The row of this key, made with the default state if need be. At the limit, that evicts the row unused for longest.
    #[inline(always)]
    pub fn entry(&mut self, key: &[u8]) -> Id {
        self.tick += 1;
        let id = match self.confirm(self.hint, key) {
            Some(id) => id,
            None => {
                let hash = self.hasher.hash_one(key);
                self.lookup(hash, key).unwrap_or_else(|| self.insert(hash, key))
            }
        };
        let tick = self.tick;
        self.row_mut(id).used = tick;
        id
    }

    fn insert(&mut self, hash: u64, key: &[u8]) -> Id {
        while self.len() >= self.limit {
            self.evict();
        }
        let at = self.free.pop().unwrap_or_else(|| {
            self.rows.push(Row::default());
            self.rows.len() as u32 - 1
        });
        let row = &mut self.rows[at as usize];
        (row.key, row.created) = (key.into(), self.tick);
        self.index.insert_unique(hash, at, |&row| self.hasher.hash_one(&*self.rows[row as usize].key));
        Id(at)
    }

    /// Lists the oldest quarter at a time, which costs a tuple nothing until the limit is reached.
    #[cold]
    fn evict(&mut self) {
        loop {
            match self.oldest.pop() {
                Some((used, at)) if self.rows[at as usize].used == used => {
                    self.evicted += 1;
                    self.lose(Id(at));
                    return;
                }
                Some(_) => {}
                None => {
                    self.oldest.extend(self.index.iter().map(|&at| (self.rows[at as usize].used, at)));
                    self.oldest.sort_unstable();
                    self.oldest.truncate(self.len() / 4 + 1);
                    self.oldest.reverse();
                }
            }
        }
    }

    /// Removes a row whose state was still needed.
    pub fn lose(&mut self, id: Id) {
        if let Some(losses) = &mut self.losses {
            losses.add(&self.rows[id.0 as usize].key);
        }
        self.has_lost = true;
        self.remove(id);
    }

    /// Whether any row has been [lost](Self::lose) since this was last asked.
    #[inline]
    pub fn take_has_lost(&mut self) -> bool {
        std::mem::take(&mut self.has_lost)
    }

    /// Whether [`entry`](Self::entry) has just made this row, and [`last_loss`](Self::last_loss) is worth asking.
    #[inline]
    pub fn may_have_lost(&self, id: Id) -> bool {
        let is_new = |row: &Row<S>| row.created == row.used;
        self.losses.as_ref().is_some_and(|losses| !losses.is_empty()) && is_new(&self.rows[id.0 as usize])
    }

    /// When this row's key may last have lost its state, unless that was before `since`.
    #[cold]
    pub fn last_loss(&mut self, id: Id, now: i64, since: i64) -> Option<i64> {
        let losses = self.losses.as_mut()?;
        losses.date(now);
        losses.last(&self.rows[id.0 as usize].key, since)
    }

    /// Counts a row that was [found](Self::find) as used, as [`entry`](Self::entry) does.
    #[inline]
    pub fn mark_used(&mut self, id: Id) -> Id {
        self.tick += 1;
        self.row_mut(id).used = self.tick;
        id
    }

    /// All rows, the one unused for longest first.
    pub fn ids_by_use(&self) -> Vec<Id> {
        let mut ids: Vec<Id> = self.index.iter().copied().map(Id).collect();
        ids.sort_unstable_by_key(|id| self.rows[id.0 as usize].used);
        ids
    }

    #[inline]
    fn row_mut(&mut self, id: Id) -> &mut Row<S> {
        let row = &mut self.rows[id.0 as usize];
        if !row.listed {
            row.listed = true;
            self.changed.push(id.0);
        }
        row
    }

    /// A row's key.
    #[inline]
    pub fn key(&self, id: Id) -> &[u8] {
        &self.rows[id.0 as usize].key
    }

    /// A row's state.
    #[inline]
    pub fn get(&self, id: Id) -> &S {
        &self.rows[id.0 as usize].state
    }

    /// A row's state, to change it.
    #[inline]
    pub fn get_mut(&mut self, id: Id) -> &mut S {
        &mut self.row_mut(id).state
    }

    /// A row's key, and its state to change.
    #[inline]
    pub fn key_and_state(&mut self, id: Id) -> (&[u8], &mut S) {
        let row = self.row_mut(id);
        (&row.key, &mut row.state)
    }

    /// Removes a row and its timer, and gives its state.
    pub fn remove(&mut self, id: Id) -> S {
        let slot = &mut self.rows[id.0 as usize];
        let row = std::mem::replace(slot, Row { listed: slot.listed, ..Row::default() });
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(&*row.key), |&at| at == id.0) {
            entry.remove();
            self.free.push(id.0);
            self.timers.clear(id.0);
            if self.saved_at.is_some_and(|tick| row.created <= tick) {
                self.removed.push(row.key.to_vec());
            }
        }
        row.state
    }

    /// All rows, oldest first.
    pub fn ids(&self) -> Vec<Id> {
        let mut rows: Vec<(u64, u32)> = self.index.iter().map(|&at| (self.rows[at as usize].created, at)).collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, at)| Id(at)).collect()
    }

    /// When a row's timer fires, if it is set.
    #[inline]
    pub fn timer(&self, id: Id) -> Option<Clock> {
        self.timers.get(id.0).map(|due| due.0)
    }

    /// Sets a row's timer. Setting it to the time that it has keeps its rank among the timers of that moment.
    #[inline]
    pub fn set_timer(&mut self, id: Id, at: Clock) {
        if at == Clock::NEVER {
            self.clear_timer(id);
        } else if self.timer(id) != Some(at) {
            self.tick += 1;
            self.row_mut(id);
            self.timers.set(id.0, Due(at, self.tick));
        }
    }

    /// Clears a row's timer.
    #[inline]
    pub fn clear_timer(&mut self, id: Id) {
        self.row_mut(id);
        self.timers.clear(id.0);
    }

    /// Sets ranks aside for so many tuples.
    pub fn reserve_ranks(&mut self, count: usize) -> Ranks {
        let ranks = Ranks(self.tick);
        self.tick += count as u64;
        ranks
    }

    /// Ranks a row as used by one tuple of a batch. With `created`, it is as if the row had been removed, and made again then.
    #[inline]
    pub fn rank(&mut self, id: Id, created: Option<u64>, used: u64) {
        let row = &self.rows[id.0 as usize];
        if created.is_some() && self.saved_at.is_some_and(|tick| row.created <= tick) {
            self.removed.push(row.key.to_vec());
        }
        let row = self.row_mut(id);
        (row.created, row.used) = (created.unwrap_or(row.created), used);
    }

    /// A row's timer, and its rank among the timers of that moment.
    #[inline]
    pub fn ranked_timer(&self, id: Id) -> Option<(Clock, u64)> {
        self.timers.get(id.0).map(|due| (due.0, due.1))
    }

    /// Sets a row's timer with one of the [reserved](Self::reserve_ranks) ranks, or with the one that it has.
    #[inline]
    pub fn set_ranked_timer(&mut self, id: Id, at: Clock, rank: u64) {
        self.row_mut(id);
        self.timers.set(id.0, Due(at, rank));
    }

    /// Moves every timer by `delta` milliseconds.
    pub fn shift_timers(&mut self, delta: i64) {
        for id in self.ids() {
            if let Some(Due(at, rank)) = self.timers.get(id.0) {
                self.row_mut(id);
                self.timers.set(id.0, Due(at.shifted(delta), rank));
            }
        }
    }

    /// A key's hash, for [`find_likely`](Self::find_likely).
    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    /// The row that a key with this hash is likely to have, or [`NO_ROW`]. It asks for that row to be brought into the cache,
    /// and does not wait for it.
    #[inline(always)]
    pub fn find_likely(&self, hash: u64) -> u32 {
        let likely = self.index.find(hash, |_| true).copied().unwrap_or(NO_ROW);
        if let Some(row) = self.rows.get(likely as usize) {
            // A field of one byte lets the lines of the row be counted in bytes.
            let start = offset_of!(Row<S>, listed).wrapping_neg();
            for line in 0..size_of::<Row<S>>().div_ceil(CACHE_LINE) + 1 {
                let at = (line * CACHE_LINE).min(size_of::<Row<S>>() - 1);
                prefetch_index(slice::from_ref(&row.listed), start.wrapping_add(at));
            }
        }
        likely
    }

    /// Asks for the timers of these rows to be brought into the cache, and lets `touch` ask for what their states point to.
    #[inline(always)]
    pub fn warm(&self, likely: &[u32], touch: impl Fn(&S)) {
        for &at in likely {
            self.timers.touch(at);
            self.rows.get(at as usize).inspect(|row| touch(&row.state));
        }
    }

    /// No timer is earlier than this. It is cheap enough to ask before each tuple.
    #[inline]
    pub fn timer_bound(&self) -> Clock {
        self.timers.lower_bound()
    }

    /// The timer that is due first, and its row.
    pub fn first_timer(&mut self) -> Option<(Clock, Id)> {
        self.timers.first().map(|(at, row)| (at, Id(row)))
    }

    /// How many timers are set.
    pub fn timer_count(&self) -> usize {
        self.timers.len()
    }

    /// The most keys that it holds.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Sets the most keys that it holds.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit.max(1);
    }

    /// How many rows were evicted since this was last asked.
    pub fn take_evicted(&mut self) -> u64 {
        std::mem::take(&mut self.evicted)
    }
}

impl<S: Default + Serialize + DeserializeOwned> Table<S> {
    /// Gives the rows that changed since the last save, or all of them if `whole` or if there was none.
    pub fn save(&mut self, whole: bool) -> Result<Saved> {
        let mut saved = Saved { whole: whole || self.saved_at.is_none(), ..Saved::default() };
        let changed = std::mem::take(&mut self.changed);
        changed.iter().for_each(|&at| self.rows[at as usize].listed = false);
        saved.rows.extend(self.removed.drain(..).filter(|_| !saved.whole).map(|key| (key, None)));
        for at in if saved.whole { self.index.iter().copied().collect() } else { changed } {
            let row = &self.rows[at as usize];
            if row.created != 0 {
                let bytes = postcard::to_stdvec(&(row.created, row.used, self.timers.get(at), &row.state))?;
                saved.rows.insert(row.key.to_vec(), Some(bytes));
            }
        }
        self.saved_at = Some(self.tick);
        Ok(saved)
    }

    /// Fills an empty table from a whole save.
    pub fn restore(&mut self, saved: &Saved) -> Result<()> {
        let limit = std::mem::replace(&mut self.limit, usize::MAX);
        let mut tick = 0;
        for (key, bytes) in saved.rows.iter().filter_map(|(key, row)| Some((key, row.as_ref()?))) {
            let (created, used, timer, state): (u64, u64, Option<Due>, S) = postcard::from_bytes(bytes)?;
            let Id(at) = self.insert(self.hasher.hash_one(key.as_slice()), key);
            let row = &mut self.rows[at as usize];
            (row.created, row.used, row.state) = (created, used, state);
            timer.into_iter().for_each(|due| self.timers.set(at, due));
            tick = tick.max(used).max(timer.map_or(0, |due| due.1));
        }
        (self.limit, self.tick, self.saved_at) = (limit, tick, Some(tick));
        Ok(())
    }

    /// About how many bytes of memory a row takes, with what it holds on the heap.
    pub fn row_weight(&self, id: Id) -> usize {
        let row = &self.rows[id.0 as usize];
        size_of::<Row<S>>() + ROW_OVERHEAD + row.key.len() + weight::of(&row.state)
    }

    /// The same for all rows. It walks through all that they hold.
    pub fn weight(&self) -> usize {
        let used = (0..).zip(&self.rows).filter(|(_, row)| row.created != 0);
        used.map(|(at, _)| self.row_weight(Id(at))).sum()
    }

    /// The size of its keys and states when saved.
    pub fn bytes(&self) -> usize {
        let size = |row: &Row<S>| {
            row.key.len()
                + postcard::serialize_with_flavor(&row.state, postcard::ser_flavors::Size::default()).unwrap_or(0)
        };
        self.index.iter().map(|&at| size(&self.rows[at as usize])).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{Checkpoint, MemoryStore, StateStore};

    /// The naive twin's row.
    #[derive(Debug, PartialEq)]
    struct Plain {
        key: u8,
        state: u32,
        used: u32,
        timer: Option<(Clock, u32)>,
    }

    fn through_store(table: &mut Table<u32>, store: &mut MemoryStore) -> Table<u32> {
        let operators = [("t".to_string(), table.save(false).unwrap())].into();
        store.commit(Checkpoint { operators, ..Checkpoint::default() }).unwrap();
        let mut restored = Table::default();
        restored.set_limit(table.limit);
        restored.restore(&store.load().unwrap().unwrap().operators["t"]).unwrap();
        restored
    }

    #[test]
    fn agrees_with_a_list_through_evictions_timers_and_saves() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut table, mut plain, mut store) =
                (Table::<u32>::default(), Vec::<Plain>::new(), MemoryStore::default());
            table.set_limit(12);
            for step in 0..400 {
                let key = random.u8(..20);
                let id = table.entry(&[key]);
                if !plain.iter().any(|row| row.key == key) {
                    let oldest = plain.iter().map(|row| row.used).min().filter(|_| plain.len() == 12);
                    plain.retain(|row| Some(row.used) != oldest);
                    plain.push(Plain { key, state: 0, used: 0, timer: None });
                }
                let row = plain.iter_mut().find(|row| row.key == key).unwrap();
                row.used = step;
                match random.u8(..12) {
                    0..3 => (*table.get_mut(id), row.state) = (step, step),
                    3..8 => {
                        let at = Clock::before(random.i64(0..6));
                        table.set_timer(id, at);
                        row.timer = row.timer.filter(|(old, _)| *old == at).or(Some((at, step)));
                    }
                    8 => {
                        table.clear_timer(id);
                        row.timer = None;
                    }
                    9 => {
                        table.remove(id);
                        plain.retain(|row| row.key != key);
                    }
                    10 => table = through_store(&mut table, &mut store),
                    _ => drop(through_store(&mut table, &mut store)),
                }
                let rows: Vec<_> = table.ids().into_iter().map(|id| (table.key(id)[0], *table.get(id))).collect();
                assert_eq!(rows, plain.iter().map(|row| (row.key, row.state)).collect::<Vec<_>>());
                let first = plain.iter().filter_map(|row| Some((row.timer?, row.key))).min();
                assert_eq!(
                    table.first_timer().map(|(at, id)| (at, table.key(id)[0])),
                    first.map(|((at, _), key)| (at, key))
                );
                assert_eq!(table.timer_count(), plain.iter().filter(|row| row.timer.is_some()).count());
            }
        }
    }

    #[test]
    fn a_save_holds_only_what_changed() {
        let mut table = Table::<u32>::default();
        let ids: Vec<Id> = (0..100u8).map(|key| table.entry(&[key])).collect();
        assert_eq!(table.save(false).unwrap().rows.len(), 100);
        *table.get_mut(ids[3]) = 1;
        table.remove(ids[4]);
        let rows = table.save(false).unwrap().rows;
        assert_eq!(rows.iter().map(|(key, row)| (key[0], row.is_some())).collect::<Vec<_>>(), [(3, true), (4, false)]);
    }
}
