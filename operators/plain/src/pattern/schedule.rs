//! `schedule`: emits a tuple at each time of a cron pattern, or by the sun.

use super::firings::FiringLimit;
use super::sun_times::SunTimes;
use dsm_runtime::cron::CronTimes;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Args, Clock, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, time,
};

/// A shorter step of the wall clock corrects one that was about right, so the next firing keeps its time.
const CORRECTION: i64 = 5 * 60_000;
/// The last time that a downtime has missed still fires if it is less than this many milliseconds old.
const STILL_DUE: i64 = 5 * 60_000;
/// The most missed times that are counted one by one.
const MAX_COUNTED: u64 = 100_000;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let pattern = "Minute, hour, day of the month, month and weekday, as cron has them; a sixth field in front is the second. \
         Or `sunrise` or `sunset`, with an offset as in `\"sunset - 30min\"`; a day that has none does not fire.";
    Declaration::new("schedule", "Emits a tuple with only `ts` at each time of a cron pattern, or by the sun.", plan)
        .details(
            "It follows its input's clock or, with no input, the wall clock. Times are in the package's zone. One \
             that the clocks skip in spring fires when the gap ends, and one that comes twice in autumn fires the \
             first time, or both times if the pattern has every hour. The times that pass while dsm is down are \
             skipped and counted, but for the last if that is under five minutes old.\n\nAs in cron, if both the day \
             of the month and the weekday are given, either will do. The sun goes by the `location` statement. When \
             the wall clock jumps, nothing that was jumped over is made up for, but a correction of under five \
             minutes skips no firing and repeats none.",
        )
        .inputs(0..=1)
        .with(Parameter::new("cron", Kind::Text, pattern).positional().required())
        .with(
            Parameter::new(
                "missed",
                Kind::Word(&["skip", "last"]),
                "With `last`, the last time that a downtime missed fires at any age.",
            )
            .default("skip"),
        )
        .with(FiringLimit::parameter())
        // Version 2 adds its own bytes, which may be empty.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .example("mornings = schedule(\"30 6 * * MON-FRI\", air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let schedule = Schedule {
        times: Times::parse(args).map_err(|problem| problem.in_parameter("cron"))?,
        pattern: args.text("cron").unwrap_or_default().into(),
        runs_last_missed: args.text("missed") == Some("last"),
        limit: FiringLimit::from_args(args)?,
        firings: 0,
    };
    if schedule.next(0).is_none() {
        return Err(Problem::new("bad schedule: no date matches it").in_parameter("cron"));
    }
    Ok(Plan::operator(schedule, [Schema::new([])?])
        .keeps_dates()
        .late_tuples(dsm_runtime::LatePolicy::Asks)
        .named_fields_only()
        .unpartitioned("it would fire once in each partition"))
}

enum Times {
    Cron(Box<CronTimes>),
    Sun(SunTimes),
}

impl Times {
    fn parse(args: &Args<'_>) -> Result<Self, Problem> {
        let text = args.text("cron").unwrap_or("* * * * *");
        Ok(match SunTimes::parse(text, args.compiler())? {
            Some(times) => Self::Sun(times),
            None => Self::Cron(CronTimes::parse(text, args.zone())?.into()),
        })
    }
}

struct Schedule {
    times: Times,
    pattern: String,
    runs_last_missed: bool,
    limit: FiringLimit,
    /// How often it has fired since the last tuple.
    firings: i64,
}

impl Schedule {
    /// The first firing at or after `from`.
    fn next(&self, from: i64) -> Option<i64> {
        match &self.times {
            Times::Cron(times) => times.next(from),
            Times::Sun(times) => times.next(from),
        }
    }

    /// The last firing at or before `to`, given one such. The search doubles its reach, so a long gap costs little.
    fn last(&self, known: i64, to: i64) -> i64 {
        let is_past = |at: &i64| *at <= to;
        let reaches = std::iter::successors(Some(1000), |reach: &i64| reach.checked_mul(2));
        let near =
            reaches.map(|reach| to.saturating_sub(reach).max(known)).find_map(|from| self.next(from).filter(is_past));
        std::iter::successors(near, |at| self.next(at + 1).filter(is_past)).last().unwrap_or(known)
    }

    /// The first firing from this overdue one on that is still to happen. Those before it are counted.
    fn skip_missed(&self, due: i64, out: &Output) -> i64 {
        let present = out.present();
        let last = self.last(due, present);
        let from = if self.runs_last_missed || present - last < STILL_DUE { last } else { present + 1 };
        let missed = std::iter::successors(Some(due), |at| self.next(at + 1)).take_while(|at| *at < from);
        let count = missed.take(MAX_COUNTED as usize).count() as u64;
        if count > 0 {
            out.reporter().warn_of("missed", count, || {
                let more = if count == MAX_COUNTED { " or more" } else { "" };
                format!(
                    "skipped {count}{more} of its times while dsm was down, from {} on; see `missed:`",
                    time::to_iso(due)
                )
            });
        }
        from
    }

    fn arm(&self, from: i64, table: &mut Table<Option<i64>>) {
        let id = table.entry(&[]);
        table.set_timer(id, self.next(from).map_or(Clock::NEVER, Clock::before));
    }
}

impl Operator for Schedule {
    /// When it last fired.
    type State = Option<i64>;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn begin(&mut self, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        self.arm(out.now(), table);
        Ok(())
    }

    fn takes_late(&mut self, _: usize, _: Tuple<'_>, _: &Table<Self::State>, _: &Output) -> bool {
        true
    }

    fn tuple(&mut self, _: usize, _: Tuple<'_>, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        let had_reached_limit = std::mem::take(&mut self.firings) >= self.limit.0 as i64 && !out.timeline().is_live;
        if had_reached_limit {
            self.arm(out.clock().ms() + 1, table);
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        let now = out.now();
        let from = if out.present() > now { self.skip_missed(now, out) } else { now };
        if from > now {
            self.arm(from, table);
            return Ok(());
        }
        out.emit(0);
        *table.get_mut(id) = Some(now);
        self.firings += 1;
        if self.limit.allows_more(self.firings, out) {
            self.arm(now + 1, table);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(if self.firings == 0 { Vec::new() } else { self.firings.to_le_bytes().into() })
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.firings = saved.try_into().map_or(0, i64::from_le_bytes);
        Ok(())
    }

    /// The times that a long jump passes never came, so none is made up for. A correction skips none and repeats none.
    fn step(&mut self, delta: i64, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        if delta.abs() >= CORRECTION {
            self.arm(out.now(), table);
        }
        Ok(())
    }

    fn describe(&self, _: &[u8], last: &Self::State) -> serde_json::Value {
        serde_json::json!({ "schedule": self.pattern, "last fired": last.map(time::to_iso) })
    }
}
