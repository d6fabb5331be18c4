//! `filter`: passes the tuples for which a condition is true.

use dsm_runtime::expr::{Env, Expr, Slot, Threshold};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Columns, Finder, Reader, Selection, Tuple};
use dsm_runtime::{
    Args, Clauses, Declaration, Event, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result, Schema,
    Timing, Value,
};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("filter", "Passes the tuples for which a condition is true.", plan)
        .details("A condition that is null, as a comparison with a missing value is, does not pass.")
        .with(Parameter::new("where", Kind::Expr, "The condition.").positional().required())
        .keeping_annotations()
        .example("stuffy = filter(co2 > 1000 and room != \"cellar\", air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let condition = args.snippet("where").map_or_else(Expr::null, |snippet| args.condition(snippet));
    let reader = Reader::first(args.input(), condition.reach());
    let outputs = [args.input().clone()];
    let threshold = condition.as_threshold().filter(|(slot, _)| slot.index > 0);
    let clauses = args.snippet("where").map(|snippet| args.clauses(snippet)).unwrap_or_default();
    let filter = Filter { condition, reader, clauses };
    let plan = match threshold {
        Some((slot, threshold)) => Plan::operator(
            ThresholdFilter { finder: Finder::new(args.input(), slot.index), threshold, filter },
            outputs,
        ),
        None => Plan::operator(filter, outputs),
    };
    Ok(plan.stateless().named_fields_only())
}

struct Filter {
    condition: Expr,
    reader: Reader,
    clauses: Clauses,
}

/// Walks to a field when it is asked for. For one field that is quicker than noting where all lie.
struct Unread<'a>(Tuple<'a>, &'a Schema);

impl Env for Unread<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        self.0.cell(self.1, slot.index).value(self.1.fields()[slot.index].ty)
    }

    #[inline(always)]
    fn float(&self, slot: Slot) -> Option<f64> {
        self.0.cell(self.1, slot.index).float()
    }
}

impl Operator for Filter {
    type State = ();
    const ONLY_SELECTS: bool = true;

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    #[inline(always)]
    fn selects(&mut self, tuple: Tuple<'_>) -> bool {
        if self.condition.slots().len() == 1 {
            return self.condition.holds(&Unread(tuple, self.reader.schema()));
        }
        self.condition.holds(&self.reader.read(tuple))
    }

    fn columns(&self) -> Option<Vec<usize>> {
        Some(self.condition.columns()).filter(|columns| !columns.is_empty())
    }

    fn batch(&mut self, columns: &Columns<'_>, _: &mut Table<()>, out: &mut Output) -> bool {
        let tuples = columns.tuples();
        self.condition.select(true, columns, Selection::all(tuples.len())).for_each(|at| out.pass(0, tuples[at]));
        true
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        if self.selects(tuple) {
            out.pass(0, tuple);
        }
        Ok(())
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<()>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        event.apply(self, table, out)?;
        remark.show(&self.condition);
        match event {
            Event::Tuple(..) if remark.has_emitted(out) => remark.say(format!("{} was true", self.clauses.text())),
            Event::Tuple(_, tuple) => remark.say(self.clauses.why_not(&self.reader.read(tuple))),
            Event::Timer(_) | Event::Standing(_) => {}
        }
        Ok(())
    }
}

/// The commonest filter, in a loop that knows its types.
struct ThresholdFilter {
    finder: Finder,
    threshold: Threshold,
    filter: Filter,
}

impl Operator for ThresholdFilter {
    type State = ();
    const ONLY_SELECTS: bool = true;

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    #[inline(always)]
    fn selects(&mut self, tuple: Tuple<'_>) -> bool {
        self.finder.float(tuple).is_some_and(|value| self.threshold.holds(value))
    }

    fn columns(&self) -> Option<Vec<usize>> {
        self.filter.columns()
    }

    fn batch(&mut self, columns: &Columns<'_>, table: &mut Table<()>, out: &mut Output) -> bool {
        self.filter.batch(columns, table, out)
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<()>, out: &mut Output) -> Result<()> {
        self.filter.tuple(input, tuple, table, out)
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<()>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        self.filter.explain(event, table, out, remark)
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    #[test]
    fn only_true_passes_and_late_tuples_do_too() {
        let rows =
            [json!({"ts": 5, "v": 3}), json!({"ts": 6, "v": null}), json!({"ts": 7, "v": 1}), json!({"ts": 2, "v": 9})];
        let filter = OperatorSpec::new("filter", "f").param("where", "v > 2").input("s");
        let outcome = crate::harness().feed("s", &["time ts", "int v"], &rows).with(filter).collect("f").check(0..3);
        assert_eq!(outcome.rows("f"), [rows[0].clone(), rows[3].clone()]);
        assert!(outcome.log.is_empty());
    }

    #[test]
    fn tuples_of_every_size_pass_unchanged() {
        let mut random = fastrand::Rng::with_seed(1);
        let row = |ts: usize| json!({"ts": ts, "text": "x".repeat(random.usize(..160)), "keep": random.bool()});
        let mut rows: Vec<_> = (0..600).map(row).collect();
        let filter = OperatorSpec::new("filter", "f").param("where", "keep").input("s");
        let network = crate::harness().feed("s", &["time ts", "string text", "bool keep"], &rows).with(filter);
        rows.retain(|row| row["keep"] == true);
        assert_eq!(network.collect("f").check(0..3).rows("f"), rows);
    }
}
