//! `aggregate`, which sums up the tuples in windows, and [`top`], which picks their best.
//!
//! [`shape`] reads the window and [`layout`] the results, whose [`Call`](call::Call)s each get an [`accumulator`] in a key's
//! state. Each family of windows is one operator: [`periodic`], [`runs`], [`sliding`] and [`latest`].

mod accumulator;
mod accumulators;
pub(crate) mod bag;
pub(crate) mod call;
mod carried;
mod counter;
mod fifo;
mod functions;
mod grid;
pub(crate) mod group;
mod kept;
mod latest;
mod layout;
mod periodic;
mod ring;
mod runs;
mod shape;
mod sliding;
pub(crate) mod summary;
#[cfg(test)]
mod tests;
mod top;

use call::Call;
use dsm_runtime::tuple::{Key, Reader, ReadingFields, Tuple};
use dsm_runtime::{Args, Clock, Declaration, Kind, LatePolicy, Output, Parameter, Plan, Problem, Remark, Schema, time};
use functions::Functions;
use latest::Latest;
use layout::{Emits, Layout};
use periodic::Periodic;
use runs::{Runs, Until};
use shape::Shape;
use sliding::Sliding;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let max_values = "The most values that a function keeps for one key's window. Past it, its result is null. \
                      By default only `--memory` limits them.";
    let running = "Emits every tuple at once, with its window's results so far added.";
    let rows = "Emits a window's tuples when it ends, with the results added and their own stamp as `at`.";
    let stale = "How long a value holds at most, for `twavg` and `integral`.";
    let max_fill = "The most empty windows in a row that are emitted for a key. Past it, a warning is given.";
    Declaration::new("aggregate", "Sums up the tuples in windows of time or of a count.", plan)
        .details(include_str!("aggregate.md"))
        // Version 2 adds kinds of accumulator, and still reads the others.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .example("hourly = aggregate(mean = avg(co2), peak = max(co2), by: room, window: batch(1h), air);")
        .with(
            Parameter::new("fields", Kind::Definitions, "The results, as in `mean = avg(co2)`.")
                .positional()
                .required(),
        )
        .with(Parameter::new("window", Kind::Expr, "Which tuples belong together, as in `batch(1h)`.").required())
        .keyed()
        .with(Parameter::new("fill", Kind::Bool, "Also emits the windows that have no tuples."))
        .with(Parameter::new("running", Kind::Bool, running))
        .with(Parameter::new("rows", Kind::Bool, rows))
        .with(Parameter::new("stale", Kind::DurationOrNever, stale).default("1d"))
        .with(Parameter::new("wrap", Kind::Float, "For `increase`: the value at which the counter rolls over to 0."))
        .with(Parameter::new("max_values", Kind::Int, max_values))
        .with(Parameter::new("max_fill", Kind::Int, max_fill).default("100000"))
}

/// What the operators of all windows have.
struct Parts {
    reader: Reader,
    key: Key,
    functions: Functions,
    layout: Layout,
    /// There are some if it only sums or averages one field, by one text.
    reading_fields: Option<ReadingFields>,
}

/// The value of a limit that is not given.
const NO_LIMIT: usize = i32::MAX as usize;

impl Parts {
    fn new(input: &Schema, shape: &Shape, key: Key, functions: Functions, layout: Layout) -> Self {
        let members = if let Shape::Latest(member) = shape { member.reach() } else { 0 };
        let reach = functions.calls.iter().map(Call::reach).fold(members.max(key.reach()), usize::max);
        let reading_fields = match (key.indexes(), functions.only_float()) {
            (&[sensor], Some(value)) if key.fields()[0].ty.is_text() => Some(ReadingFields::new(input, sensor, value)),
            _ => None,
        };
        Self { reader: Reader::first(input, reach.max(layout.reach())), key, functions, layout, reading_fields }
    }

    /// Says that a tuple has gone into a window, and which fields that are summed up it lacks.
    fn explain_tuple(&mut self, tuple: Tuple<'_>, window: &str, remark: &mut Remark) {
        remark.say(format!("it went into {window}"));
        let schema = self.reader.schema().clone();
        let mut lacking = Vec::new();
        for call in &self.functions.calls {
            remark.show(&call.argument);
            let read = call.argument.slots().iter().filter(|slot| slot.group == 0).map(|slot| slot.index);
            lacking.extend(read.filter(|&index| tuple.get(&schema, index).is_null()));
        }
        lacking.sort_unstable();
        lacking.dedup();
        for index in lacking {
            remark.say(format!("`{}` had no value, and was skipped", schema.fields()[index].name));
        }
    }
}

/// Which empty windows are emitted; see [`Periodic`].
#[derive(Default)]
struct Fill {
    max_fill: usize,
    fills_from_start: bool,
}

fn read_window(args: &Args<'_>, max_values: usize) -> Result<Shape, Problem> {
    let window = args.snippet("window").ok_or_else(|| Problem::new("this operator needs `window`"))?;
    Shape::read(args, window, max_values).map_err(|problem| window.blame(problem))
}

/// Reads `running:` and `rows:`.
fn read_emits(args: &Args<'_>, shape: &Shape) -> Result<Emits, Problem> {
    let (name, emits) = match (args.flag("running"), args.flag("rows")) {
        (false, false) => return Ok(if shape.extends_tuples() { Emits::Running } else { Emits::Windows }),
        (true, false) => ("running", Emits::Running),
        (false, true) => ("rows", Emits::Rows),
        (true, true) => return Err(Problem::new("give `running` or `rows`, not both").in_parameter("rows")),
    };
    let problem = if shape.extends_tuples() {
        Problem::new("this window already adds its results to every tuple").hint(format!("leave `{name}` out"))
    } else if emits == Emits::Running && shape.overlaps() {
        Problem::new("`running` needs each tuple to be in one window")
            .hint("use `batch`, or `sliding` without `running`")
    } else if args.flag("fill") {
        Problem::new(format!("`{name}` emits tuples of the input, so there is nothing to fill"))
            .hint("leave `fill` out")
    } else {
        return Ok(emits);
    };
    Err(problem.in_parameter(name))
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let limit = |name| Ok::<_, Problem>(args.count(name, 1..=NO_LIMIT)?.unwrap_or(NO_LIMIT));
    let (max_values, max_fill) = (limit("max_values")?, limit("max_fill")?);
    let shape = read_window(args, max_values)?;
    let key = args.key(args.input())?;
    let emits = read_emits(args, &shape)?;
    let (layout, calls, schema) = Layout::new(args, &key, &shape, emits)?;

    let (fill, weighs_time) = (args.flag("fill"), calls.iter().any(|call| call.function.is_time_weighted()));
    if fill && !matches!(shape, Shape::Periodic(_)) {
        let problem = Problem::new("this window is never empty, so there is nothing to fill");
        return Err(problem.hint("`fill` is for `batch` and `hopping` by time").in_parameter("fill"));
    }
    if args.is_given("stale") && !weighs_time {
        args.report(Problem::new("`stale` affects only `twavg` and `integral`").in_parameter("stale").as_warning());
    }

    let stale = args.duration_or_never("stale", 1)?.unwrap_or(time::DAY).min(time::MAX - time::MIN);
    let wrap = args.float("wrap");
    if wrap.is_some_and(|modulus| modulus <= 0.0) {
        let problem = Problem::new("`wrap` must be above 0").hint("a counter of 16 bits has `wrap: 65536`");
        return Err(problem.in_parameter("wrap"));
    }
    let meanings = calls.iter().map(|call| call.meaning(args.input())).collect();
    let functions = Functions { calls, meanings, overlaps: shape.overlaps(), stale, wrap, limit: max_values };
    if args.is_given("wrap") && !functions.has_counters() {
        args.report(Problem::new("`wrap` affects only `increase`").in_parameter("wrap").as_warning());
    }
    let fills = emits == Emits::Windows && (fill || weighs_time);
    let fill = Fill { max_fill: if fills { max_fill } else { 0 }, fills_from_start: fill && key.fields().is_empty() };
    let parts = Parts::new(args.input(), &shape, key, functions, layout);
    Ok(plan_for_shape(shape, parts, fill, schema))
}

fn plan_for_shape(shape: Shape, parts: Parts, fill: Fill, schema: Schema) -> Plan {
    let (emits, outputs) = (parts.layout.emits, [schema]);
    let closes_by_time = matches!(shape, Shape::Periodic(_) | Shape::Session(_));
    let goes_by_time = closes_by_time || matches!(shape, Shape::SlidingTime(_));
    let signature = shape.signature();
    let plan = match shape {
        Shape::Periodic(grid) => {
            let Fill { max_fill, fills_from_start } = fill;
            Plan::operator(Periodic { parts, grid: *grid, max_fill, fills_from_start, waits_at_end: false }, outputs)
        }
        Shape::Session(gap) => Plan::operator(Runs { parts, until: Until::Gap(gap) }, outputs),
        Shape::Batch(count) => Plan::operator(Runs { parts, until: Until::Count(count) }, outputs),
        Shape::All => Plan::operator(Runs { parts, until: Until::End }, outputs),
        Shape::SlidingTime(size) => Plan::operator(Sliding { parts, size, by_time: true }, outputs),
        Shape::SlidingCount(size) => Plan::operator(Sliding { parts, size, by_time: false }, outputs),
        Shape::Latest(member) => {
            let of_member = Key::new(parts.reader.schema(), [parts.key.indexes(), member.indexes()].concat());
            Plan::operator(Latest { parts, member }, outputs).newest_of(of_member)
        }
    };
    let plan = match emits {
        Emits::Windows | Emits::Running => plan.keyed(&["start", "end"]).named_fields_only(),
        Emits::Rows => plan.keyed(&["at"]),
        Emits::Ranks => plan.keyed(&["at", "rank"]),
    };
    let plan = plan.adapts_if_same(signature).windows_by_time(goes_by_time);
    match (closes_by_time, emits) {
        (false, _) => plan,
        (true, Emits::Running) => plan.late_tuples(LatePolicy::SortsThenAsks),
        (true, _) => plan.late_tuples(LatePolicy::SortsThenAsks).keeps_dates(),
    }
}

/// When a window with this end closes: after its last millisecond, which is the stamp of its result.
#[inline]
fn closing(end: i64) -> Clock {
    Clock::after((end - 1).min(time::MAX))
}

/// The time past which the input shows nothing, as far as that is known.
#[inline]
fn horizon(out: &Output) -> i64 {
    out.final_clock().unwrap_or(i64::MAX)
}
