//! `select`: keeps `ts` and the fields named.

use dsm_runtime::expr::Expr;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{Args, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("select", "Keeps `ts` and these fields alone.", plan)
        .with(Parameter::new("fields", Kind::Definitions, "Fields to keep, by name, and new ones.").positional())
        .example("brief = select(room, percent = co2 / 10000, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let definitions =
        args.definitions("fields").iter().filter(|definition| !(definition.bare && definition.name == "ts"));
    let (fields, values): (Vec<_>, Vec<Expr>) = args.define(definitions, &mut args.input())?.into_iter().unzip();
    let reader = Reader::first(args.input(), values.iter().map(Expr::reach).max().unwrap_or(0));
    Ok(Plan::operator(Select { values, reader }, [Schema::new(fields)?]).stateless().named_fields_only())
}

struct Select {
    values: Vec<Expr>,
    reader: Reader,
}

impl Operator for Select {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let (row, mut writer) = (self.reader.read(tuple), out.emit(0));
        for value in &self.values {
            match value.as_slot() {
                Some(slot) => _ = writer.cell(row.cell(slot.index)),
                None => value.write(&row, &mut writer),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    fn select(fields: &[&str]) -> Result<String, String> {
        let harness =
            crate::harness().feed("s", &["time ts", "int a", "string b"], &[json!({"ts": 1, "a": 3, "b": "x"})]);
        let outcome = harness
            .with(OperatorSpec::new("select", "p").param("fields", fields.to_vec()).input("s"))
            .collect("p")
            .try_run()?;
        Ok(outcome.rows("p")[0].to_string())
    }

    #[test]
    fn keeps_renames_and_computes_in_the_order_given() {
        assert_eq!(select(&["b", "ts", "half = a / 2", "at = ts"]).unwrap(), r#"{"ts":1,"b":"x","half":1.5,"at":1}"#);
    }

    #[test]
    fn reports_every_bad_field() {
        let errors = select(&["ts = ts", "a + 1", "c"]).unwrap_err();
        assert!(errors.contains("needs a name"), "{errors}");
        let errors = select(&["ts = ts", "c", "a", "a"]).unwrap_err();
        assert_eq!(errors.lines().count(), 3, "{errors}");
    }
}
