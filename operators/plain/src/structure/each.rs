//! `each`: gives a tuple for each item of a list.

use dsm_runtime::expr::Expr;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{
    Args, Declaration, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type,
};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("each", "Gives a tuple for each item of a list, with the item in place of the list.", plan)
        .details(
            "The lists that the expression reads are left out, and all other fields are repeated. A list that is empty or null gives \
             no tuple.",
        )
        .with(Parameter::new("fields", Kind::Definitions, "One `name = list`, or a list's own name.").positional().required())
        .example("words = each(word = parts(room, \" \"), air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let definitions = args.definitions("fields");
    if let Some(second) = definitions.get(1) {
        let hint = "to walk two lists side by side, write `each(p = transform(xs, (x, i) => {x: x, y: ys[i]}), …)`";
        return Err(second.blame(Problem::new("`each` takes one list").hint(hint)));
    }
    let (field, list) = args.define(definitions, &mut args.input())?.pop().ok_or_else(|| Problem::new("no list"))?;
    let Some(item) = field.ty.item() else {
        let problem = Problem::new(format!("expected a list, but this is {}", field.ty.with_article()));
        return Err(definitions[0].value.blame(problem));
    };
    let is_replaced = |index: usize| {
        let Field { name, ty, .. } = &input.fields()[index];
        *name == field.name || (matches!(ty, Type::List(_)) && list.slots().iter().any(|slot| slot.index == index))
    };
    let payload = 1..input.fields().len();
    let kept: Vec<usize> = payload.clone().filter(|&index| !is_replaced(index)).collect();
    let position = payload.take_while(|&index| !is_replaced(index)).count();
    let mut fields: Vec<Field> = kept.iter().map(|&index| input.fields()[index].clone()).collect();
    fields.insert(position, Field::new(field.name, item));
    let each = Each { list, kept, position, reader: Reader::new(input) };
    Ok(Plan::operator(each, [Schema::new(fields)?]).stateless().named_fields_only())
}

struct Each {
    list: Expr,
    /// The input's fields that are repeated.
    kept: Vec<usize>,
    /// How many of those go before the item.
    position: usize,
    reader: Reader,
}

impl Operator for Each {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let (before, after) = self.kept.split_at(self.position);
        let list = self.list.eval(&row);
        for item in list.as_list().into_iter().flatten() {
            let mut writer = out.emit(0);
            before.iter().fold(&mut writer, |writer, &index| writer.cell(row.cell(index)));
            writer.push(item);
            after.iter().fold(&mut writer, |writer, &index| writer.cell(row.cell(index)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_harness::Harness;
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    /// `each` on a stream whose fields are `xs`, the first `n` of `[v, null, 7]`, and then `n`.
    fn each(definitions: &[&str], rows: &[Value]) -> Harness {
        let lists = OperatorSpec::new("select", "lists").param("fields", vec!["xs = slice([v, null, 7], 1, n)", "n"]);
        crate::harness()
            .feed("s", &["time ts", "int v", "int n"], rows)
            .with(lists.input("s"))
            .with(OperatorSpec::new("each", "e").param("fields", definitions.to_vec()).input("lists"))
            .collect("e")
    }

    #[test]
    fn agrees_with_a_loop_over_the_items() {
        let mut random = fastrand::Rng::with_seed(1);
        let row = |ts| json!({"ts": ts, "v": random.i64(0..9), "n": Some(random.usize(..5)).filter(|n| *n < 4)});
        let rows: Vec<Value> = (0..80).map(row).collect();
        let mut expected = Vec::new();
        for row in &rows {
            let items = [row["v"].clone(), Value::Null, json!(7)];
            for item in &items[..row["n"].as_u64().unwrap_or(0) as usize] {
                expected.push(json!({"ts": row["ts"], "x": item, "n": row["n"]}));
            }
        }
        assert_eq!(each(&["x = xs"], &rows).check(0..4).rows("e"), expected);
    }

    #[test]
    fn the_item_takes_the_place_of_the_lists_that_are_read() {
        let first =
            |definition| each(&[definition], &[json!({"ts": 1, "v": 5, "n": 1})]).run().rows("e")[0].to_string();
        assert_eq!(first("xs"), r#"{"ts":1,"xs":5,"n":1}"#);
        assert_eq!(first("p = transform(xs, x => {sum: x + n})"), r#"{"ts":1,"p":{"sum":6},"n":1}"#);
        assert_eq!(first("y = [n]"), r#"{"ts":1,"xs":[5],"n":1,"y":1}"#);
        assert_eq!(first("n = xs"), r#"{"ts":1,"n":5}"#);
    }

    #[test]
    fn it_takes_exactly_one_list() {
        let error = |definitions| each(definitions, &[]).try_run().unwrap_err();
        assert!(error(&["x = n"]).contains("expected a list, but this is an int"));
        assert!(error(&["x = xs", "y = xs"]).contains("takes one list"));
        assert!(error(&[]).contains("needs `fields`"));
    }
}
