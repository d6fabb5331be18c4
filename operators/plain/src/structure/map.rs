//! `map`: adds or replaces fields, from the tuple and from the previous output.

use dsm_runtime::expr::{Ast, Env, Expr, Scope, Slot, Syntax};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Row, Tuple, Writer, restamp};
use dsm_runtime::{
    Args, Declaration, Edit, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type,
    Value,
};
use std::ops::Range;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("map", "Adds or replaces fields.", plan)
        .details(
            "Every expression sees the input tuple, and not the other new fields. `prev.x` is the field `x` of the previous \
             output, for the same key if there is a `by:`, and null at first. A `map` that uses `prev` sets late tuples aside.",
        )
        .with(Parameter::new("fields", Kind::Definitions, "The fields to add or replace.").required())
        .keyed()
        .example("trend = map(rise = co2 - prev.co2, by: room, air);")
}

/// The group of the slots of `prev`.
const PREVIOUS: usize = 1;

struct Names<'a> {
    input: &'a Schema,
    /// The output's fields, `ts` first, with none for a type that is not known yet.
    output: Vec<(String, Option<Type>)>,
}

impl Scope for Names<'_> {
    fn find(&mut self, path: &[String]) -> Option<(Slot, Type)> {
        match path {
            [prev, name] if prev == "prev" => {
                let index = self.output.iter().position(|(known, _)| known == name)?;
                Some((Slot { group: PREVIOUS, index }, self.output[index].1?))
            }
            _ => Scope::find(&mut self.input, path),
        }
    }

    fn names(&self) -> Vec<String> {
        self.input.names().map(String::from).chain(self.output.iter().map(|(name, _)| format!("prev.{name}"))).collect()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        let name = path.last().filter(|name| self.output.iter().any(|(known, _)| known == *name))?;
        match path {
            [_] => Some(
                Problem::new(format!("`{name}` is defined in this `map`, whose expressions see only its input"))
                    .hint("use it in a second `map`"),
            ),
            [prev, _] if prev == "prev" => Some(
                Problem::new(format!("the type of `prev.{name}` cannot be told"))
                    .hint(format!("give it a first value, as in `coalesce(prev.{name}, 0)`")),
            ),
            _ => None,
        }
    }
}

impl Names<'_> {
    /// This expression, with null for each `prev.x` whose type is not known yet.
    fn without_unknowns(&self, ast: &Ast) -> Ast {
        let mut ast = ast.clone();
        let mut pending = vec![&mut ast];
        while let Some(ast) = pending.pop() {
            if matches!(&ast.syntax, Syntax::Name(path) if path.len() == 2 && path[0] == "prev" && self.output.contains(&(path[1].clone(), None)))
            {
                ast.syntax = Syntax::Literal(Value::Null);
            }
            pending.extend(ast.children_mut());
        }
        ast
    }
}

/// The output's fields. A field's type can depend on its own previous value, so this goes round until none changes.
fn infer<'a>(args: &'a Args<'_>) -> Names<'a> {
    let input = args.input();
    let mut names =
        Names { input, output: input.fields().iter().map(|field| (field.name.clone(), Some(field.ty))).collect() };
    let mut defined = Vec::new();
    for definition in args.definitions("fields").iter().filter(|definition| definition.name != "ts") {
        let index = names.output.iter().position(|(name, _)| *name == definition.name).unwrap_or(names.output.len());
        names.output.splice(index..(index + 1).min(names.output.len()), [(definition.name.clone(), None)]);
        defined.push((index, definition));
    }
    for _ in 0..defined.len() + 2 {
        let before = names.output.clone();
        for (index, definition) in &defined {
            let found = args
                .compiler()
                .compile(&names.without_unknowns(&definition.value.ast), &mut names)
                .ok()
                .and_then(|expr| expr.ty());
            names.output[*index].1 = found.or(names.output[*index].1).or(args.declared_type(&definition.name));
        }
        if names.output == before {
            break;
        }
    }
    names
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let (input, mut names) = (args.input(), infer(args));
    let mut defined = args.define(args.definitions("fields"), &mut names)?;
    let remembers = defined.iter().any(|(_, value)| value.slots().iter().any(|slot| slot.group == PREVIOUS));
    if let (false, Some(by)) = (remembers, args.snippet("by")) {
        args.report(by.blame(Problem::new("`by:` has no effect, since this `map` does not use `prev`").as_warning()));
    }

    let (mut fields, mut steps) = (Vec::<Field>::new(), Vec::new());
    for (index, (name, _)) in names.output.iter().enumerate().skip(1) {
        if let Some(at) = defined.iter().position(|(field, _)| field.name == *name) {
            let (field, value) = defined.swap_remove(at);
            fields.push(field);
            steps.push(Step::Compute(value));
            continue;
        }
        fields.push(input.fields()[index].clone());
        match steps.last_mut() {
            Some(Step::Copy(range)) => range.end += 1,
            _ => steps.push(Step::Copy(index..index + 1)),
        }
    }
    let output = Schema::new(fields)?;
    let memory = Memory { key: args.key(input)?, reader: Reader::new(&output), scratch: Vec::new() };
    let plan = Plan::operator(Map { steps, reader: Reader::new(input), memory: remembers.then_some(memory) }, [output]);
    Ok(if remembers { plan.keyed(&[]).adapts() } else { plan.stateless().named_fields_only() })
}

enum Step {
    Copy(Range<usize>),
    Compute(Expr),
}

/// What a `map` that uses `prev` needs.
struct Memory {
    key: Key,
    reader: Reader,
    scratch: Vec<u8>,
}

struct Map {
    steps: Vec<Step>,
    reader: Reader,
    memory: Option<Memory>,
}

struct Rows<'a> {
    input: Row<'a>,
    previous: Option<Row<'a>>,
}

impl Env for Rows<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        let row = if slot.group == PREVIOUS { self.previous } else { Some(self.input) };
        row.map_or(Value::Null, |row| row.get(slot.index))
    }

    /// An earlier value that was unknown says nothing about the present.
    fn says_unknown(&self, slot: Slot) -> bool {
        slot.group != PREVIOUS && self.input.says_unknown(slot)
    }
}

#[inline]
fn write(steps: &[Step], mut writer: Writer<'_>, input: &Row<'_>, env: &impl Env) {
    for step in steps {
        match step {
            Step::Copy(range) => _ = writer.copy(input, range.clone()),
            Step::Compute(value) => value.write(env, &mut writer),
        }
    }
}

impl Operator for Map {
    /// The key's previous output.
    type State = Vec<u8>;

    fn timing(&self) -> Timing {
        if self.memory.is_some() { Timing::Deadlines } else { Timing::Ignores }
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        let input = self.reader.read(tuple);
        let Some(Memory { key, reader, scratch }) = &mut self.memory else {
            write(&self.steps, out.emit(0), &input, &input);
            return Ok(());
        };
        let id = table.entry(key.of(&input));
        let (last, schema) = (table.get_mut(id), reader.schema().clone());
        let previous = (!last.is_empty()).then(|| reader.read(Tuple::new(last)));
        scratch.clear();
        write(&self.steps, Writer::new(scratch, &schema, tuple.ts()), &input, &Rows { input, previous });
        out.pass(0, Tuple::new(scratch));
        last.clone_from(scratch);
        Ok(())
    }

    /// `ts - prev.ts` stays the time that has passed.
    fn step(&mut self, delta: i64, table: &mut Table<Vec<u8>>, _: &mut Output) -> Result<()> {
        for id in table.ids() {
            let last = table.get_mut(id);
            let ts = Tuple::new(last).ts();
            restamp(last, ts + delta);
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Vec<u8>>, _: &Edit<'_>) {
        let (Some(from), Some(to)) = (&old.memory, &self.memory) else { return };
        for id in table.ids() {
            let last = table.get_mut(id);
            let before = std::mem::take(last);
            Tuple::new(&before).convert(from.reader.schema(), to.reader.schema(), last);
        }
    }

    fn describe(&self, key: &[u8], last: &Vec<u8>) -> serde_json::Value {
        let Some(memory) = &self.memory else { return serde_json::Value::Null };
        serde_json::json!({ "key": memory.key.to_json(key), "prev": Tuple::new(last).to_json(memory.reader.schema()) })
    }
}

#[cfg(test)]
mod tests {
    use dsm_harness::Harness;
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    fn map(spec: OperatorSpec, rows: &[Value]) -> Harness {
        crate::harness().feed("s", &["time ts", "string k", "float v"], rows).with(spec.input("s")).collect("m")
    }

    fn spec(fields: &[&str]) -> OperatorSpec {
        OperatorSpec::new("map", "m").param("fields", fields.to_vec())
    }

    #[test]
    fn replaces_in_place_and_every_expression_sees_the_input() {
        let rows = map(spec(&["w = v", "k = v > 1", "v = k"]), &[json!({"ts": 1, "k": "a", "v": 2.0})]).run().rows("m");
        assert_eq!(rows[0].to_string(), r#"{"ts":1,"k":true,"v":"a","w":2.0}"#);
    }

    #[test]
    fn prev_is_the_previous_output_of_the_key() {
        let rows = [("a", json!(1.5)), ("b", json!(7.0)), ("a", json!(null)), ("a", json!(2.0))];
        let rows: Vec<Value> = rows.iter().zip(0..).map(|((k, v), ts)| json!({"ts": ts, "k": k, "v": v})).collect();
        let fields =
            ["v = coalesce(v, prev.v)", "total = coalesce(prev.total, 0) + coalesce(v, 0)", "gap = ts - prev.ts"];
        let rows = map(spec(&fields).param("by", "k"), &rows).check(0..6).rows("m");
        let seen: Vec<Value> = rows.iter().map(|row| json!([row["v"], row["total"], row["gap"]])).collect();
        assert_eq!(
            seen,
            [json!([1.5, 1.5, null]), json!([7.0, 7.0, null]), json!([1.5, 1.5, 2]), json!([2.0, 3.5, 1])]
        );
    }

    #[test]
    fn with_prev_it_rejects_late_tuples_and_evicts_at_the_limit() {
        let rows = [
            json!({"ts": 5, "k": "a"}),
            json!({"ts": 4, "k": "a"}),
            json!({"ts": 6, "k": "b"}),
            json!({"ts": 7, "k": "a"}),
        ];
        let outcome =
            map(spec(&["n = coalesce(prev.n, 0) + 1"]).param("by", "k").param("max_keys", 1), &rows).check(0..3);
        assert_eq!(outcome.rows("m").iter().map(|row| &row["n"]).collect::<Vec<_>>(), [1, 1, 1]);
        assert_eq!((outcome.count("m", "late"), outcome.count("m", "evicted")), (1, 2));
        assert!(outcome.log[0].contains("s:2: late") && outcome.log[0].contains("`sort: true`"), "{:?}", outcome.log);
    }

    #[test]
    fn says_why_a_name_cannot_be_used() {
        assert!(map(spec(&["x = prev.x"]), &[]).try_run().unwrap_err().contains("cannot be told"));
        assert!(map(spec(&["x = 1", "y = x"]), &[]).try_run().unwrap_err().contains("second `map`"));
    }
}
