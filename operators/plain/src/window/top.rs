//! `top`: the best tuples of each window. It is a window with one call, which [keeps](super::kept::Top) them.

use super::call::{Best, Call};
use super::functions::Functions;
use super::layout::Layout;
use super::{Fill, NO_LIMIT, Parts, plan_for_shape, read_window};
use dsm_runtime::{Args, Declaration, Kind, Parameter, Plan, Problem};

const DETAILS: &str = "\
When a window ends, its best tuples are emitted in order. Each is stamped as the window's result is, and gets its own stamp \
as `at` and its place from 1 as `rank`. The earlier tuple wins a tie, and one whose score is null is left out.

The window is `batch`, `hopping`, `session` or `all`, as for `aggregate`.";

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("top", "Gives the best tuples of each window.", plan)
        .details(DETAILS)
        .example("worst = top(3, co2, by: room, window: batch(1d), air);")
        .with(Parameter::new("count", Kind::Int, "How many tuples to give for each window.").positional().required())
        .with(Parameter::new("score", Kind::Expr, "What to rank them by, highest first.").positional().required())
        .with(Parameter::new("lowest", Kind::Bool, "Ranks the lowest score first."))
        .with(Parameter::new("window", Kind::Expr, "Which tuples belong together, as in `batch(1d)`.").required())
        .keyed()
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let best = Best { count: args.count("count", 1..=NO_LIMIT)?.unwrap_or(1), is_lowest: args.flag("lowest") };
    let written = args.snippet("score").ok_or_else(|| Problem::new("`top` needs a score"))?;
    let score = args.compile(written, None, &mut args.input())?;
    let shape = read_window(args, NO_LIMIT)?;
    if shape.extends_tuples() {
        let problem = Problem::new("`top` needs a window that ends").hint("use `batch`, `hopping`, `session` or `all`");
        return Err(problem.in_parameter("window"));
    }
    let key = args.key(input)?;
    let (layout, schema) = Layout::of_ranks(input, &key)?;
    let call = Call::top(best, score, &written.ast);
    let meanings = vec![call.meaning(input)];
    let functions =
        Functions { calls: vec![call], meanings, overlaps: shape.overlaps(), stale: 0, wrap: None, limit: NO_LIMIT };
    let parts = Parts::new(input, &shape, key, functions, layout);
    Ok(plan_for_shape(shape, parts, Fill::default(), schema))
}
