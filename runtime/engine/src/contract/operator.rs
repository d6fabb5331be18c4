//! The contract of an operator.

use crate::state::{Id, Table};
use crate::tuple::{Columns, ReadingFields, Tuple};
use crate::{Clock, Context, Event, Output, Remark, Reporter, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::Range;

/// How an operator depends on time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// It takes late tuples like any other, and what it makes of them is late too.
    Ignores,
    /// It takes late tuples only as its [`LatePolicy`](crate::LatePolicy) says. Its timers are deadlines: those beyond the final clock never fire.
    Deadlines,
    /// As `Deadlines`, but its timers close windows: when the input ends, they all fire.
    Windows,
}

/// A change of the network, as an operator that outlasts it sees it.
pub struct Edit<'a> {
    /// For each input, the one that it was before.
    pub inputs: &'a [Option<usize>],
    /// When it happens. An idle live stream's clock may be well behind this.
    pub now: i64,
    /// The operator's clock and timeline.
    pub out: &'a Output,
}

impl Edit<'_> {
    /// When a deadline fires that the edit has moved: at once, if it has passed.
    pub fn deadline(&self, due: Clock) -> Clock {
        due.max(self.out.clock())
    }
}

/// A plain state machine: it takes tuples and timers, and emits tuples.
///
/// It reads no wall clock, starts no thread and never sees a queue. The runtime merges its inputs by time, fires
/// its timers in order between the tuples, and saves its [`Table`]. Whatever else it holds must be scratch space, or be
/// covered by [`save`](Self::save).
#[allow(unused_variables)]
pub trait Operator: Send + 'static {
    /// What it keeps for each key; `()` if nothing.
    type State: Default + Serialize + DeserializeOwned + Send + 'static;

    /// The state of more keys than this is unlikely to fit in the processor's caches; see [`foresee`](Self::foresee).
    const CACHED_KEYS: usize = 8192;

    /// It has no state or timers, and [`tuple`](Self::tuple) does nothing but pass on to its first output what it
    /// [`selects`](Self::selects). The runtime then copies whole runs of tuples for it.
    const ONLY_SELECTS: bool = false;

    /// It can take a lookup table while it runs; see [`forget_table`](Self::forget_table).
    const TAKES_TABLES_AGAIN: bool = false;

    /// It asks [`Table::may_have_lost`] after each [`Table::entry`], so that no result is wrong for state that was dropped.
    const ASKS_FOR_LOSSES: bool = false;

    /// How it depends on time. Asked once.
    fn timing(&self) -> Timing;

    /// Takes a tuple from the input with this index.
    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Self::State>, out: &mut Output)
    -> Result<()>;

    /// Whether it passes this tuple on. Asked only if it [`ONLY_SELECTS`](Self::ONLY_SELECTS).
    fn selects(&mut self, tuple: Tuple<'_>) -> bool {
        true
    }

    /// Where its key and its number lie, if it reads nothing else of a tuple. Most tuples then go to [`reading`](Self::reading).
    fn reading_fields(&self) -> Option<&ReadingFields> {
        None
    }

    /// A short cut through [`tuple`](Self::tuple), for one that has a number and whose key has this state. It does just what
    /// that would have done. Or it does nothing, and gives false.
    fn reading(&mut self, tuple: Tuple<'_>, value: f64, state: &mut Self::State, out: &mut Output) -> bool {
        false
    }

    /// The indexes of the fields whose columns it reads in [`batch`](Self::batch). None if it takes no batches.
    fn columns(&self) -> Option<Vec<usize>> {
        None
    }

    /// Takes a whole batch that other operators read too, or gives false and leaves it to [`tuple`](Self::tuple). Its tuples are
    /// in order and on time, and the timers up to the first have fired. The operator must do just what those tuples, and the timers
    /// up to the last, would have done one by one. It [moves](Output::move_to) the time on as it emits.
    fn batch(&mut self, columns: &Columns<'_>, table: &mut Table<Self::State>, out: &mut Output) -> bool {
        false
    }

    /// Takes the timer of this key, which is now cleared. [`Output::now`] is the time that it was set for.
    fn timer(&mut self, id: Id, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Whether it may still emit for the millisecond before `ts` until all tuples stamped `ts` have come; see
    /// [`Output::one_ms_earlier`]. The clock that it passes on then waits for that.
    fn emits_before(&mut self, ts: i64) -> bool {
        false
    }

    /// The [place](Output::place) of the first tuple that it holds back, to emit it [under its own stamp](Output::emit_held).
    /// The clock that it passes on waits there.
    fn holds_back(&self) -> Option<i64> {
        None
    }

    /// All input has ended while it [holds back](Self::holds_back) a tuple from before the final clock. It emits all such tuples.
    fn let_go(&mut self, table: &mut Table<Self::State>, out: &mut Output) {}

    /// The key that [`tuple`](Self::tuple) will look for. When the table has outgrown the processor's caches, the runtime asks
    /// this for many tuples ahead, so that it waits for their rows together. It changes no result.
    fn foresee<'a>(&'a mut self, input: usize, tuple: Tuple<'a>) -> Option<&'a [u8]> {
        None
    }

    /// Asks the processor to fetch what the next tuple is likely to need of the allocations of a foreseen key's state.
    fn touch(state: &Self::State) {}

    /// Whether it can go on without this row, when memory is short.
    fn can_lose(state: &Self::State) -> bool {
        true
    }

    /// Gets what it needs from outside, once the network has been checked. A failure leaves a running network untouched.
    fn open(&mut self, context: &Context) -> Result<()> {
        Ok(())
    }

    /// Called once, when its input first has a clock: [`Output::now`] is the start of the stream. Lookup tables come before.
    fn begin(&mut self, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Called after each batch or signal, when the timers up to [`Output::clock`] have fired. How often depends on where
    /// batches are cut, so it is for handing work to another thread, and emits nothing.
    fn settled(&mut self, out: &Output) {}

    /// Called when all input has ended and the last timer has fired.
    fn finish(&mut self, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// The wall clock has jumped by `delta` milliseconds, and [`Output::now`] with it. By default timers keep the time that
    /// they had left. An operator that holds times, or follows the calendar, does more.
    fn step(&mut self, delta: i64, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        Ok(())
    }

    /// Whether a late tuple would give a right answer. Asked on a live stream, if its [`LatePolicy`](crate::LatePolicy) says so.
    fn takes_late(&mut self, input: usize, tuple: Tuple<'_>, table: &Table<Self::State>, out: &Output) -> bool {
        false
    }

    /// The clock has reached the start of a time in which the network was not running. What peers kept of that time follows,
    /// in order with the timers that fell due in it. Until its end, [`Output::present`] is that end.
    fn downtime(&mut self, span: Range<i64>, table: &mut Table<Self::State>) {}

    /// A signal has ended the input at [`Output::now`]. What it emits here causes no command.
    fn interrupt(&mut self, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Called before its state is saved, for a checkpoint or an edit.
    fn before_save(&mut self, table: &Table<Self::State>) {}

    /// Its state outside the table, saved whole at each checkpoint.
    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Called once its table and its own state have both been restored. See [`Plan::adapts`](crate::Plan::adapts).
    fn restored(&mut self, table: &mut Table<Self::State>) {}

    /// Goes on from `old`, which had its name and kind before an edit. Its table and its own state have been restored from
    /// what `old` saved, and here it converts them. See [`Plan::adapts`](crate::Plan::adapts).
    fn take_over(&mut self, old: &Self, table: &mut Table<Self::State>, edit: &Edit<'_>) {}

    /// The lookup table of this side is read again, so the rows that it gave are to go. The new ones come before any other
    /// tuple. Called only if it [`TAKES_TABLES_AGAIN`](Self::TAKES_TABLES_AGAIN).
    fn forget_table(&mut self, input: usize, table: &mut Table<Self::State>, edit: &Edit<'_>) {}

    /// Brings its [measures](Reporter::measure) up to date. It is called between batches, which pool each tuple a lock.
    fn report(&self, reporter: &Reporter) {}

    /// Takes the place of [`tuple`](Self::tuple) and [`timer`](Self::timer) when the past is replayed for `dsm why`, and is never called
    /// in an ordinary run. It must [apply](Event::apply) the event. By looking at its state before and after, it can say what came
    /// of that, and why. The runtime adds the time, the tuple and the results.
    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Self::State>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()>
    where
        Self: Sized,
    {
        event.apply(self, table, out)
    }

    /// One key and its state, as a JSON object for people. The runtime adds the key's timer.
    fn describe(&self, key: &[u8], state: &Self::State) -> serde_json::Value {
        serde_json::Value::Null
    }

    /// What its keys mean together, for people. It is added to the description, and a `state` here replaces the list of keys.
    fn overview(&self, table: &Table<Self::State>) -> serde_json::Map<String, serde_json::Value> {
        serde_json::Map::new()
    }

    /// How the keys stand that have no row, in a few words for people.
    fn describe_absent(&self) -> Option<&'static str> {
        None
    }
}
