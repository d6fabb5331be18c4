//! `join`: merges streams by time.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{Args, Declaration, Field, Operator, Output, Place, Plan, Problem, Result, Schema, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("join", "Merges streams by time.", plan)
        .details("The result has the fields of all inputs, null where a tuple's own stream lacks one. Ties go in argument order.")
        .inputs(1..=super::MAX_INPUTS)
        .example("everything = join(air, doors);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let mut fields: Vec<Field> = Vec::new();
    for (index, field) in args
        .inputs()
        .iter()
        .enumerate()
        .flat_map(|(index, input)| input.payload().iter().map(move |field| (index, field)))
    {
        match fields.iter_mut().find(|known| known.name == field.name) {
            Some(known) => {
                let (name, here, before) = (&field.name, field.ty.with_article(), known.ty.with_article());
                let clash = Problem::new(format!("`{name}` is {here} here, but {before} in an earlier input"))
                    .hint("rename or convert one with `select`");
                known.ty = known.ty.unify(field.ty).ok_or(clash.within(&Place::Input(index)))?;
            }
            None => fields.push(field.clone()),
        }
    }
    let output = Schema::new(fields)?;
    let reshape = |input: &Schema| {
        let sources = output
            .payload()
            .iter()
            .map(|field| input.index_of(&field.name).map(|index| (index, input.fields()[index].ty == field.ty)));
        (*input != output).then(|| Reshape { reader: Reader::new(input), sources: sources.collect() })
    };
    Ok(Plan::operator(Join { inputs: args.inputs().iter().map(reshape).collect() }, [output])
        .stateless()
        .named_fields_only())
}

struct Reshape {
    reader: Reader,
    /// For each output field, its position in the input and whether it has the same type there.
    sources: Vec<Option<(usize, bool)>>,
}

struct Join {
    /// None for an input that has the output's fields.
    inputs: Vec<Option<Reshape>>,
}

impl Operator for Join {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let Some(Reshape { reader, sources }) = &mut self.inputs[input] else {
            out.pass(0, tuple);
            return Ok(());
        };
        let (row, mut writer) = (reader.read(tuple), out.emit(0));
        for source in sources {
            match *source {
                Some((index, true)) => writer.cell(row.cell(index)),
                Some((index, false)) if row.cell(index).is_null() => writer.cell(row.cell(index)),
                Some((index, false)) => writer.push(&row.get(index)),
                None => writer.null(),
            };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    #[test]
    fn merges_by_time_then_argument_order_and_places_late_tuples_by_their_clock() {
        let a = [json!({"ts": 1, "v": 1}), json!({"ts": 5, "v": 2}), json!({"ts": 0, "v": 3})];
        let b = [json!({"ts": 1, "v": 0.5, "w": "x"}), json!({"ts": 4, "v": 1.5}), json!({"ts": 5, "v": 2.5})];
        let harness =
            crate::harness().feed("a", &["time ts", "int v"], &a).feed("b", &["time ts", "string w", "float v"], &b);
        let rows =
            harness.with(OperatorSpec::new("join", "j").input("a").input("b")).collect("j").check(0..9).rows("j");
        assert_eq!(rows.iter().map(|row| &row["v"]).collect::<Vec<_>>(), [1.0, 0.5, 1.5, 2.0, 3.0, 2.5]);
        assert_eq!(rows[1].to_string(), r#"{"ts":1,"v":0.5,"w":"x"}"#);
    }

    #[test]
    fn a_name_with_two_types_is_an_error() {
        let harness = crate::harness().feed("a", &["int v"], &[]).feed("b", &["string v"], &[]);
        let error = harness.with(OperatorSpec::new("join", "j").input("a").input("b")).try_run().unwrap_err();
        assert!(error.contains("`v` is a string here, but an int"), "{error}");
    }
}
