//! `split`: sends each tuple to the output of the first condition that is true.

use dsm_runtime::expr::Expr;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{
    Args, Clauses, Declaration, Event, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result, Timing,
};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("split", "Sends each tuple to the output of the first condition that is true.", plan)
        .details("There is one output for each condition, and a last one for the rest, which need not be named.")
        .with(Parameter::new("where", Kind::Exprs, "The conditions, in order.").positional().required())
        .example("bad, fair, good = split(co2 > 1400, co2 > 800, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let conditions: Vec<Expr> = args.snippets("where").iter().map(|snippet| args.condition(snippet)).collect();
    let reader = Reader::first(args.input(), conditions.iter().map(Expr::reach).max().unwrap_or(0));
    let outputs = vec![args.input().clone(); conditions.len() + 1];
    let clauses = args.snippets("where").iter().map(|snippet| args.clauses(snippet)).collect();
    Ok(Plan::operator(Split { conditions, clauses, reader }, outputs).stateless().named_fields_only())
}

struct Split {
    conditions: Vec<Expr>,
    clauses: Vec<Clauses>,
    reader: Reader,
}

impl Operator for Split {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        out.pass(
            self.conditions.iter().position(|condition| condition.holds(&row)).unwrap_or(self.conditions.len()),
            tuple,
        );
        Ok(())
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<()>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        if let Event::Tuple(_, tuple) = event {
            let row = self.reader.read(tuple);
            for (condition, clauses) in self.conditions.iter().zip(&self.clauses) {
                remark.show(condition);
                if condition.holds(&row) {
                    remark.say(format!("{} was true", clauses.text()));
                    break;
                }
                remark.say(clauses.why_not(&row));
            }
        }
        event.apply(self, table, out)
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    #[test]
    fn the_first_true_condition_wins_and_null_goes_to_the_rest() {
        let rows = [json!({"ts": 1, "v": 9}), json!({"ts": 2, "v": 3}), json!({"ts": 3, "v": null})];
        let split = OperatorSpec::new("split", "x").param("where", ["v > 5", "v > 1"]).input("s");
        let harness = crate::harness().feed("s", &["time ts", "int v"], &rows).with(split);
        let outcome = harness.collect_as("0", "x", 0).collect_as("1", "x", 1).collect_as("2", "x", 2).check(0..3);
        assert_eq!(["0", "1", "2"].map(|output| outcome.rows(output)), rows.map(|row| vec![row]));
    }
}
