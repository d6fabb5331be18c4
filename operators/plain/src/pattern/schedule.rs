//! `schedule`: emits a tuple at each time of a cron pattern.

use croner::Cron;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Args, Clock, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, time,
};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

/// A shorter step of the wall clock corrects one that was about right, so the next firing keeps its time.
const CORRECTION: i64 = 5 * 60_000;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let pattern =
        "Minute, hour, day of the month, month and weekday, as cron has them; a sixth field in front is the second.";
    Declaration::new("schedule", "Emits a tuple with only `ts` at each time of a cron pattern.", plan)
        .details(
            "It follows its input's clock or, with no input, the wall clock. Times are in the package's zone. One that the clocks \
             skip in spring fires when the gap ends, and one that comes twice in autumn fires the first time.",
        )
        .inputs(0..=1)
        .with(Parameter::new("cron", Kind::Text, pattern).positional().required())
        .example("mornings = schedule(\"30 6 * * MON-FRI\", air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let bad = |cause: &dyn std::fmt::Display| {
        Problem::new(format!("bad schedule: {cause}"))
            .hint("give minute, hour, day, month and weekday, as in \"0 10 * * *\"")
            .in_parameter("cron")
    };
    let cron: Cron = args.text("cron").unwrap_or("* * * * *").parse().map_err(|error| bad(&error))?;
    let schedule = Schedule { cron, zone: args.zone(), pattern: args.text("cron").unwrap_or_default().into() };
    if schedule.next(0).is_none() {
        return Err(bad(&"no date matches it"));
    }
    Ok(Plan::operator(schedule, [Schema::new([])?])
        .named_fields_only()
        .unpartitioned("it would fire once in each partition"))
}

struct Schedule {
    cron: Cron,
    zone: TimeZone,
    pattern: String,
}

impl Schedule {
    /// When a local time fires.
    fn instant(&self, local: DateTime) -> Option<i64> {
        let ambiguous = self.zone.to_ambiguous_timestamp(local);
        let stamp = match ambiguous.offset() {
            AmbiguousOffset::Gap { .. } => self.zone.following(ambiguous.earlier().ok()?).next()?.timestamp(),
            _ => ambiguous.earlier().ok()?,
        };
        Some(stamp.as_millisecond())
    }

    /// The first firing at or after `from`. The search starts just before, in case a gap ends right there.
    fn next(&self, from: i64) -> Option<i64> {
        let mut local = self.zone.to_datetime(time::timestamp((from - 1).div_euclid(1000) * 1000));
        loop {
            local = self.cron.find_next_occurrence(&local, false).ok()?;
            match self.instant(local)? {
                instant if instant >= from => return Some(instant),
                _ => {}
            }
        }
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

    fn tuple(&mut self, _: usize, _: Tuple<'_>, _: &mut Table<Self::State>, _: &mut Output) -> Result<()> {
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<Self::State>, out: &mut Output) -> Result<()> {
        out.emit(0);
        *table.get_mut(id) = Some(out.now());
        self.arm(out.now() + 1, table);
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
