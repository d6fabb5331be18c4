//! Where an operator puts its results.

use crate::past::tracer::Tracer;
use crate::report::Reporter;
use crate::tuple::{Batch, Freshness, Late, Origin, Tuple, Tuples, Writer};
use crate::{Clock, Interrupter, Result, Schema, Timeline, time};

/// An operator's outputs, and its view of time.
pub struct Output {
    pub(crate) batches: Vec<Batch>,
    pub(crate) schemas: Vec<Schema>,
    /// The `ts` of the tuple or timer being handled.
    pub(crate) now: i64,
    pub(crate) clock: Clock,
    pub(crate) final_clock: Option<i64>,
    pub(crate) timeline: Timeline,
    /// The end of the last downtime that the clock has entered.
    pub(crate) resumed: i64,
    /// The mark of the tuple being handled, if it is late.
    pub(crate) late: Option<Late>,
    /// How many bytes a batch holds before it is sent on.
    pub(crate) batch_bytes: usize,
    pub(crate) full: bool,
    pub(crate) backlog: usize,
    /// There is one while the tuple being handled can be put back.
    pub(crate) interrupter: Option<Interrupter>,
    pub(crate) is_put_back: bool,
    pub(crate) reporter: Reporter,
    /// There is one while the past is replayed for an explanation.
    pub(crate) tracer: Option<Box<Tracer>>,
}

impl Output {
    pub(crate) fn new(schemas: Vec<Schema>, timeline: Timeline, batch_bytes: usize, reporter: Reporter) -> Self {
        let batches = vec![Batch::default(); schemas.len()];
        Self {
            batches,
            schemas,
            now: time::MIN,
            clock: Clock::START,
            final_clock: None,
            timeline,
            resumed: time::MIN,
            late: None,
            batch_bytes,
            full: false,
            backlog: 0,
            interrupter: None,
            is_put_back: false,
            reporter,
            tracer: None,
        }
    }

    /// The `ts` of the tuple being handled, or the time of the timer.
    #[inline]
    pub fn now(&self) -> i64 {
        self.now
    }

    /// The input's clock. For a late tuple, it is the clock that the tuple was behind.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The input's final clock, once it has ended. It is known before any tuple or `Clock::after` timer later than it.
    #[inline]
    pub fn final_clock(&self) -> Option<i64> {
        self.final_clock
    }

    /// The clocks of the sources above the operator.
    #[inline]
    pub fn timeline(&self) -> Timeline {
        self.timeline
    }

    /// The time up to which the stream is known to be past. It is later than [`now`](Self::now) for a late tuple, and while
    /// the network catches up after downtime. Whatever repeats should skip to here, so that a gap causes no flood.
    #[inline]
    pub fn present(&self) -> i64 {
        self.clock.ms().max(self.resumed)
    }

    /// The time of something that is `due` and then repeats with this period, without the times up to the
    /// [`present`](Self::present) if what is being handled is overdue.
    pub fn skip_missed(&self, due: i64, period: i64) -> i64 {
        let present = self.present();
        if present <= self.now || due > present {
            return due;
        }
        due + ((present - due) / period + 1) * period
    }

    /// That of the tuple being handled, and of all that is emitted for it.
    #[inline]
    pub fn freshness(&self) -> Freshness {
        self.late.as_ref().map_or(Freshness::NEW, |late| late.freshness)
    }

    /// For a timer that only ends the work on a tuple: what it emits from here on has this freshness. It must be set back to
    /// [`Freshness::NEW`] before the timer returns.
    pub fn set_freshness(&mut self, freshness: Freshness) {
        let mark = Late { freshness, ..self.late.take().unwrap_or(Late::at(self.now)) };
        self.late = (mark != Late::at(self.now)).then_some(mark);
    }

    /// Whether the stamp of the tuple being handled differs from its place in the stream, which is the [`clock`](Self::clock).
    #[inline]
    pub fn is_late(&self) -> bool {
        self.late.as_ref().is_some_and(|late| late.clock != self.now)
    }

    /// How many tuples wait in the queues just before and after this operator. It differs from run to run.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// For an operator that [may be slow](crate::Plan::may_be_slow): what says when to [put back](Self::put_back) the tuple
    /// being handled. None if that cannot be done.
    pub fn interrupter(&self) -> Option<&Interrupter> {
        self.interrupter.as_ref()
    }

    /// Says that the tuple being handled has had no effect, and is to be given again later. Unless the
    /// [`interrupter`](Self::interrupter) is due, that is at once: an operator that waits for a peer does so in short steps.
    pub fn put_back(&mut self) {
        self.is_put_back = true;
    }

    #[inline(always)]
    fn batch(&mut self, output: usize) -> (&mut Batch, &Schema) {
        let batch = &mut self.batches[output];
        self.full |= batch.bytes().len() >= self.batch_bytes;
        if let Some(late) = &self.late {
            batch.mark_next(late.clone());
        }
        (batch, &self.schemas[output])
    }

    /// Sends on the tuple being handled, or another with the output's schema and [`now`](Self::now) as its `ts`. For a late
    /// tuple, that can be any time up to the [`clock`](Self::clock).
    #[inline(always)]
    pub fn pass(&mut self, output: usize, tuple: Tuple<'_>) {
        self.batch(output).0.push(tuple);
    }

    /// As [`pass`](Self::pass), if `wanted`. Copying a small tuple and taking it back costs less than a branch that the
    /// processor cannot predict.
    #[inline(always)]
    pub fn pass_if(&mut self, wanted: bool, output: usize, tuple: Tuple<'_>) {
        const SMALL: usize = 128;
        if self.late.is_none() && tuple.bytes().len() <= SMALL {
            self.batch(output).0.push_if(wanted, tuple);
        } else if wanted {
            self.pass(output, tuple);
        }
    }

    /// Takes a whole run that is on time, sends the selected tuples to the first output, and gives how many it took.
    #[inline(always)]
    pub(crate) fn pass_selected(&mut self, run: &mut Tuples<'_>, selects: impl FnMut(Tuple<'_>) -> bool) -> u64 {
        let batch = &mut self.batches[0];
        let (count, last) = batch.push_selected(std::mem::replace(run, Tuples::new(&[])), selects);
        self.full |= batch.bytes().len() >= self.batch_bytes;
        (self.now, self.clock) = (last, self.clock.max(Clock::of_tuple(last)));
        count
    }

    /// Moves the time on to a tuple or a timer of the [batch](crate::Operator::batch) being handled.
    #[inline]
    pub fn move_to(&mut self, clock: Clock) {
        self.clock = self.clock.max(clock);
        self.now = self.clock.ms();
    }

    /// Starts a tuple whose `ts` is [`now`](Self::now).
    #[inline(always)]
    pub fn emit(&mut self, output: usize) -> Writer<'_> {
        let now = self.now;
        let (batch, schema) = self.batch(output);
        batch.write(schema, now)
    }

    /// As [`emit`](Self::emit), for a tuple that reports no event. If it fell due in a downtime, it is as old as that makes it,
    /// so that a gap causes no row of commands.
    pub fn emit_missed(&mut self, output: usize) -> Writer<'_> {
        let age = self.resumed.saturating_sub(self.now);
        if age <= 0 {
            return self.emit(output);
        }
        let clock = self.late.as_ref().map_or(self.now, |late| late.clock);
        let batch = &mut self.batches[output];
        self.full |= batch.bytes().len() >= self.batch_bytes;
        batch.mark_next(Late { freshness: Freshness::Age(age), ..Late::at(clock) });
        batch.write(&self.schemas[output], self.now)
    }

    /// Starts a tuple with a `ts` of at most [`now`](Self::now). An earlier one is late.
    pub fn emit_at(&mut self, output: usize, ts: i64) -> Writer<'_> {
        if ts < self.now && self.late.is_none() {
            self.batches[output].mark_next(Late::at(self.now));
        }
        let ts = ts.min(self.now);
        let (batch, schema) = self.batch(output);
        batch.write(schema, ts)
    }

    /// The place of the tuple being handled in its stream. It is its stamp, unless it [is late](Self::is_late).
    pub fn place(&self) -> i64 {
        self.late.as_ref().map_or(self.now, |late| late.clock)
    }

    /// Starts a tuple that the operator has [held back](crate::Operator::holds_back), with the stamp and the place that it had.
    pub fn emit_held(&mut self, output: usize, ts: i64, place: i64, freshness: Freshness) -> Writer<'_> {
        let batch = &mut self.batches[output];
        self.full |= batch.bytes().len() >= self.batch_bytes;
        if ts != place || freshness != Freshness::NEW {
            batch.mark_next(Late { freshness, ..Late::at(place) });
        }
        batch.write(&self.schemas[output], ts)
    }

    /// Does some work as a timer of the millisecond before [`now`](Self::now) would. It is for an operator that
    /// [`emits_before`](crate::Operator::emits_before) that time.
    pub fn one_ms_earlier(&mut self, work: impl FnOnce(&mut Self)) {
        let mark = self.late.take();
        self.late = mark.as_ref().map(|mark| Late::at(mark.clock - 1));
        self.now -= 1;
        work(self);
        self.now += 1;
        self.late = mark;
    }

    /// Writes what `fill` appends to standard output, in time order with the other writers. See [`Plan::prints`](crate::Plan::prints).
    #[inline]
    pub fn print(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.emit(self.batches.len() - 1).binary(fill);
    }

    /// Sets a tuple aside, and says why. It fails under `--strict`.
    pub fn reject(&self, tuple: Tuple<'_>, schema: &Schema, reason: &str) -> Result<()> {
        match self.late.as_ref().and_then(|late| late.origin.as_deref()) {
            Some(origin) => self.reporter.reject(origin, reason),
            None => self.reporter.reject(
                &Origin { source: self.reporter.name().into(), line: None, raw: tuple.to_json(schema).to_string() },
                reason,
            ),
        }
    }

    /// How many tuples wait to be sent on.
    pub(crate) fn pending(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    /// Warnings and counters.
    #[inline]
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }
}
