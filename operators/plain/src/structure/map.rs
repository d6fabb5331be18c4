//! `map`: adds or replaces fields, from the tuple and from the previous output.

use dsm_runtime::expr::{Ast, Compiler, Env, Expr, Scope, Slot, Syntax};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Row, Tuple, Tuples, Writer, restamp};
use dsm_runtime::{
    Args, Declaration, Edit, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type,
    Value,
};
use std::ops::Range;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("map", "Adds or replaces fields.", plan)
        .details(
            "Every expression sees the input tuple, and not the other new fields. `prev.x` is the field `x` of the \
             previous output, for the same key if there is a `by:`, and null at first. `prev[2].x` is that of the \
             output before. A `map` that uses `prev` sets late tuples aside.\n\n`prev` can look 1,000 outputs back. A \
             field that reads its own past needs a first value to have a type, as in `n = coalesce(prev.n, 0) + 1`.",
        )
        .with(Parameter::new("fields", Kind::Definitions, "The fields to add or replace.").required())
        .keyed()
        .example("trend = map(rise = co2 - prev.co2, by: room, air);")
}

/// The group of the slots of `prev`. Those of `prev[n]` are in group `n`.
const PREVIOUS: usize = 1;
/// The greatest `n` of `prev[n]`.
const MAX_DEPTH: i64 = 1000;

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

    fn indexed(&mut self, name: &str, index: i64, field: &str) -> Option<Result<(Slot, Type), Problem>> {
        if name != "prev" || self.input.fields().iter().any(|field| field.name == name && field.ty.is_nested()) {
            return None;
        }
        if !(1..=MAX_DEPTH).contains(&index) {
            let problem = Problem::new(format!("`prev[n]` counts back from 1 to {MAX_DEPTH}"));
            return Some(Err(problem.hint("`prev[1]` is `prev`, and `prev[2]` is the output before it")));
        }
        let path = [name.to_string(), field.to_string()];
        let found = self.find(&path).map(|(slot, ty)| (Slot { group: index as usize, ..slot }, ty));
        let unknown = || Problem::unknown("field", field, self.output.iter().map(|(name, _)| name));
        Some(found.ok_or_else(|| self.explain(&path).unwrap_or_else(unknown)))
    }

    fn names(&self) -> Vec<String> {
        self.input.names().map(String::from).chain(self.output.iter().map(|(name, _)| format!("prev.{name}"))).collect()
    }

    fn explain(&self, path: &[String]) -> Option<Problem> {
        match path {
            [name] if name == "prev" => {
                Some(Problem::new("`prev` needs a field").hint("write `prev.x`, or `prev[2].x` with a whole number"))
            }
            [name] if self.output.iter().any(|(known, _)| known == name) => Some(
                Problem::new(format!("`{name}` is defined in this `map`, whose expressions see only its input"))
                    .hint("use it in a second `map`"),
            ),
            [prev, name, ..] if prev == "prev" && self.is_untyped(name) => Some(
                Problem::new(format!("the type of `prev.{name}` cannot be told"))
                    .hint(format!("give it a first value, as in `coalesce(prev.{name}, 0)`")),
            ),
            _ => None,
        }
    }
}

impl Names<'_> {
    fn is_untyped(&self, name: &str) -> bool {
        self.output.iter().any(|(known, ty)| known == name && ty.is_none())
    }

    /// Puts null for each `prev.x` whose type is not known yet, and for what then has no type either, such as
    /// `coalesce(prev.xs, [])`. Gives whether there was any. A part of a lambda cannot be compiled alone.
    fn blank_untyped(&mut self, ast: &mut Ast, compiler: Compiler<'_>, is_in_lambda: bool) -> bool {
        if previous_field(ast).is_some_and(|name| self.is_untyped(name)) {
            ast.syntax = Syntax::Literal(Value::Null);
            return true;
        }
        let is_in_lambda = is_in_lambda || matches!(ast.syntax, Syntax::Lambda(..));
        let mut has_blanks = false;
        for child in ast.children_mut() {
            has_blanks |= self.blank_untyped(child, compiler, is_in_lambda);
        }
        if has_blanks && !is_in_lambda && compiler.compile(ast, self).is_err() {
            ast.syntax = Syntax::Literal(Value::Null);
        }
        has_blanks
    }
}

/// The `x` of `prev.x`, `prev.x.member` or `prev[2].x`.
fn previous_field(ast: &Ast) -> Option<&str> {
    match &ast.syntax {
        Syntax::Name(path) if path[0] == "prev" => path.get(1).map(String::as_str),
        Syntax::Member(of, name) => {
            matches!(&of.syntax, Syntax::Index(list, _) if list.as_name() == Some("prev")).then_some(name.as_str())
        }
        _ => None,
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
            let mut ast = definition.value.ast.clone();
            names.blank_untyped(&mut ast, args.compiler(), false);
            let found = args.compiler().compile(&ast, &mut names).ok().and_then(|expr| expr.ty());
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
    let depth = defined.iter().flat_map(|(_, value)| value.slots()).map(|slot| slot.group).max().unwrap_or(0);
    let remembers = depth > 0;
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
    let memory = Memory { key: args.key(input)?, reader: Reader::new(&output), depth, scratch: Vec::new() };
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
    /// How many outputs it keeps for each key.
    depth: usize,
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
    /// All the outputs that are kept, the newest first, and their schema.
    kept: Tuples<'a>,
    schema: &'a Schema,
}

impl Env for Rows<'_> {
    #[inline]
    fn value(&self, slot: Slot) -> Value<'_> {
        match slot.group {
            0 => self.input.get(slot.index),
            PREVIOUS => self.previous.map_or(Value::Null, |row| row.get(slot.index)),
            depth => self.kept.clone().nth(depth - 1).map_or(Value::Null, |tuple| tuple.get(self.schema, slot.index)),
        }
    }

    /// An earlier value that was unknown says nothing about the present.
    fn says_unknown(&self, slot: Slot) -> bool {
        slot.group < PREVIOUS && self.input.says_unknown(slot)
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
    /// The key's last outputs, end to end and the newest first.
    type State = Vec<u8>;

    fn timing(&self) -> Timing {
        if self.memory.is_some() { Timing::Deadlines } else { Timing::Ignores }
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Vec<u8>>, out: &mut Output) -> Result<()> {
        let input = self.reader.read(tuple);
        let Some(Memory { key, reader, depth, scratch }) = &mut self.memory else {
            write(&self.steps, out.emit(0), &input, &input);
            return Ok(());
        };
        let id = table.entry(key.of(&input));
        let last = table.get_mut(id);
        let schema = reader.schema().clone();
        let kept = Tuples::new(last);
        let previous = kept.clone().next().map(|tuple| reader.read(tuple));
        let rows = Rows { input, previous, kept: kept.clone(), schema: &schema };
        scratch.clear();
        write(&self.steps, Writer::new(scratch, &schema, tuple.ts()), &input, &rows);
        out.pass(0, Tuple::new(scratch));
        kept.take(*depth - 1).for_each(|tuple| scratch.extend_from_slice(tuple.bytes()));
        last.clone_from(scratch);
        Ok(())
    }

    /// `ts - prev.ts` stays the time that has passed.
    fn step(&mut self, delta: i64, table: &mut Table<Vec<u8>>, _: &mut Output) -> Result<()> {
        for id in table.ids() {
            let last = table.get_mut(id);
            for tuple in Tuples::new(&std::mem::take(last)) {
                let start = last.len();
                last.extend_from_slice(tuple.bytes());
                restamp(&mut last[start..], tuple.ts() + delta);
            }
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Vec<u8>>, _: &Edit<'_>) {
        let (Some(from), Some(to)) = (&old.memory, &self.memory) else { return };
        for id in table.ids() {
            let last = table.get_mut(id);
            let before = std::mem::take(last);
            for tuple in Tuples::new(&before).take(to.depth) {
                tuple.convert(from.reader.schema(), to.reader.schema(), last);
            }
        }
    }

    fn describe(&self, key: &[u8], last: &Vec<u8>) -> serde_json::Value {
        let Some(memory) = &self.memory else { return serde_json::Value::Null };
        let mut row = serde_json::json!({ "key": memory.key.to_json(key) });
        for (tuple, depth) in Tuples::new(last).zip(1..) {
            let name = if depth == 1 { "prev".into() } else { format!("prev[{depth}]") };
            row[name] = tuple.to_json(memory.reader.schema());
        }
        row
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
    fn earlier_outputs_and_lists_agree_with_a_search_of_the_input() {
        let mut random = fastrand::Rng::with_seed(1);
        let row = |ts: i32| json!({"ts": ts, "k": random.choice(["a", "b", "c"]), "v": f64::from(ts) + 0.5});
        let rows: Vec<Value> = (0..60).map(row).collect();
        let fields = [
            "old = prev[3].v",
            "same = prev[1].v == prev.v",
            "xs = slice(coalesce(prev.xs, []) + [v], -3)",
            "ys = coalesce(slice(prev.ys, -2), []) + [v]",
            "r = {n: coalesce(prev.r.n, 0) + 1, odd: coalesce(prev[2].r.odd, 0) + 1}",
        ];
        let found = map(spec(&fields).param("by", "k"), &rows).check(0..4).rows("m");
        assert_eq!(found.len(), rows.len());
        for (position, row) in found.iter().enumerate() {
            let own: Vec<&Value> =
                rows[..=position].iter().filter(|it| it["k"] == row["k"]).map(|it| &it["v"]).collect();
            let newest = json!(own[own.len().saturating_sub(3)..]);
            assert_eq!(row["old"], json!(own.iter().nth_back(3)));
            assert_eq!(row["same"], json!((own.len() > 1).then_some(true)));
            assert_eq!([&row["xs"], &row["ys"]], [&newest, &newest]);
            assert_eq!(row["r"], json!({"n": own.len(), "odd": own.len().div_ceil(2)}));
        }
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
        for (field, cause) in [
            ("x = prev[2].x", "cannot be told"),
            ("x = prev[0].v", "counts back from 1"),
            ("x = prev[2].w", "unknown field `w`"),
            ("x = prev[int(v)].v", "with a whole number"),
        ] {
            let error = map(spec(&[field]), &[]).try_run().unwrap_err();
            assert!(error.contains(cause), "{field}: {error}");
        }
    }
}
