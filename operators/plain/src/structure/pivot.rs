//! `pivot`: gathers the rows of one key and stamp, each with a name and a value, into one tuple.

use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Cell, Freshness, Key, Reader, Tuple, key_cells};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Field, Kind, LatePolicy, Operator, Output, Parameter, Plan, Problem, Result,
    Schema, Snippet, Timing, Type, time,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let field = |name, help| Parameter::new(name, Kind::Expr, help).positional().required();
    Declaration::new("pivot", "Makes long rows wide: one tuple for each key and stamp.", plan)
        .details(
            "A tuple has the keys and `fields:`, which are null where no row had that name. Rows with other names are \
             counted and left out. Of several values for one name, the last counts. On a stamped live stream without \
             `lateness:`, a tuple goes 2 s after its first row came, and a later row starts another.",
        )
        .with(field("name", "The field whose text says what a row holds."))
        .with(field("value", "The field that holds it."))
        .with(Parameter::new("fields", Kind::Names, "The names that become fields.").required())
        .keyed()
        .example("wide = pivot(room, co2, fields: [hall, loft], air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let snippet = |name| args.snippet(name).ok_or_else(|| Problem::new(format!("`{name}` is missing")));
    let name = args.field(snippet("name")?, input)?;
    let value = args.field(snippet("value")?, input)?;
    let name_type = input.fields()[name].ty;
    if !name_type.is_text() {
        let problem = Problem::new(format!("a name is text, but this is {}", name_type.with_article()));
        return Err(snippet("name")?.blame(problem.hint("turn it into text in a `map` first, with `string(x)`")));
    }
    let key = args.key(input)?;
    let ty = input.fields()[value].ty;
    let column = |snippet: &Snippet| Field::new(snippet.ast.as_name().unwrap_or_default(), ty);
    let columns: Vec<Field> = args.snippets("fields").iter().map(column).collect();
    let output =
        Schema::new(key.fields().iter().chain(&columns).cloned()).map_err(|problem| problem.in_parameter("fields"))?;
    let reader = Reader::first(input, key.reach().max(name + 1).max(value + 1));
    let pivot = Pivot { name, value, columns, key, reader, scratch: Vec::new() };
    Ok(Plan::operator(pivot, [output]).keyed(&[]).late_tuples(LatePolicy::Asks).named_fields_only().adapts())
}

/// A row of its table is under the key of `by:`, followed by the stamp.
struct Pivot {
    name: usize,
    value: usize,
    columns: Vec<Field>,
    key: Key,
    reader: Reader,
    scratch: Vec<u8>,
}

fn without_stamp(key: &[u8]) -> &[u8] {
    &key[..key.len() - size_of::<i64>()]
}

/// A cell's BSON type and then its payload; empty if no row has given one.
type Stored = SmallVec<[u8; 24]>;

fn cell(stored: &Stored) -> Cell<'_> {
    stored.split_first().map_or(Cell::NULL, |(&tag, payload)| Cell { tag, payload })
}

/// A tuple that is being gathered.
#[derive(Default, Serialize, Deserialize)]
struct Wide {
    ts: i64,
    cells: Vec<Stored>,
    /// That of its last row.
    freshness: Freshness,
}

impl Operator for Pivot {
    type State = Wide;

    fn timing(&self) -> Timing {
        Timing::Windows
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Wide>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let name = row.cell(self.name).bytes();
        let Some(column) = self.columns.iter().position(|column| column.name.as_bytes() == name) else {
            out.reporter().count("other names", 1);
            return Ok(());
        };
        self.scratch.clear();
        self.scratch.extend_from_slice(self.key.of(&row));
        self.scratch.extend(tuple.ts().to_le_bytes());
        let id = table.entry(&self.scratch);
        if table.timer(id).is_none() {
            *table.get_mut(id) =
                Wide { ts: tuple.ts(), cells: vec![Stored::new(); self.columns.len()], ..Wide::default() };
            // On a live stream, the other rows of this stamp may still be on their way.
            table.set_timer(id, Clock::after(tuple.ts().max(out.clock().ms()) + out.timeline().grace()));
        }
        let wide = table.get_mut(id);
        wide.freshness = out.freshness();
        let value = row.cell(self.value);
        if value != Cell::NULL {
            wide.cells[column] = std::iter::once(value.tag).chain(value.payload.iter().copied()).collect();
        }
        Ok(())
    }

    fn takes_late(&mut self, _: usize, _: Tuple<'_>, _: &Table<Wide>, _: &Output) -> bool {
        true
    }

    fn timer(&mut self, id: Id, table: &mut Table<Wide>, out: &mut Output) -> Result<()> {
        let wide = table.get(id);
        crate::overdue::emit(wide.freshness, out, |out| {
            let cells = key_cells(without_stamp(table.key(id))).chain(wide.cells.iter().map(cell));
            cells.fold(&mut out.emit_at(0, wide.ts), |writer, cell| writer.cell(cell));
        });
        table.remove(id);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Wide>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        table.ids().into_iter().for_each(|id| table.get_mut(id).ts += delta);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Wide>, _: &Edit<'_>) {
        let places: Vec<Option<usize>> =
            self.columns.iter().map(|column| old.columns.iter().position(|before| before == column)).collect();
        for id in table.ids() {
            let cells = &mut table.get_mut(id).cells;
            *cells = places.iter().map(|place| place.map_or(Stored::new(), |place| cells[place].clone())).collect();
        }
    }

    fn describe(&self, key: &[u8], wide: &Wide) -> serde_json::Value {
        let value = |stored, ty: Type| cell(stored).value(ty).to_json();
        let columns = self.columns.iter().zip(&wide.cells);
        let so_far: serde_json::Value =
            columns.map(|(column, stored)| (&*column.name, value(stored, column.ty))).collect();
        serde_json::json!({ "key": self.key.to_json(without_stamp(key)), "ts": time::to_iso(wide.ts), "so_far": so_far })
    }
}

#[cfg(test)]
mod tests {
    use dsm_harness::Harness;
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    fn pivot(name: &str, fields: &str, rows: &[Value]) -> Harness {
        let spec = OperatorSpec::new("pivot", "p").param("name", name).param("value", "v").param("fields", fields);
        let harness = crate::harness().feed("s", &["time ts", "string what", "int v", "int k"], rows);
        harness.with(spec.param("by", "k").input("s")).collect("p")
    }

    #[test]
    fn agrees_with_a_search_for_each_key_and_stamp() {
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ts = 0;
            let row = |n| {
                ts += random.i64(0..6) / 5;
                let what = [Some("a"), Some("b c"), Some("other"), None][random.usize(..4)];
                let k = Some(random.i64(0..3)).filter(|k| *k > 0);
                json!({"ts": ts, "what": what, "v": Some(n).filter(|_| random.u8(..5) > 0), "k": k})
            };
            let rows: Vec<Value> = (0..120).map(row).collect();
            let mut expected = Vec::new();
            for row in rows.iter().filter(|row| row["what"] == "a" || row["what"] == "b c") {
                let last = |what: &str| {
                    let is_alike = |other: &&Value| other["ts"] == row["ts"] && other["k"] == row["k"];
                    let mut alike = rows.iter().filter(is_alike);
                    alike.rfind(|other| other["what"] == what && !other["v"].is_null()).map(|other| &other["v"])
                };
                let wide = json!({"ts": row["ts"], "k": row["k"], "a": last("a"), "b c": last("b c")});
                if !expected.contains(&wide) {
                    expected.push(wide);
                }
            }
            assert_eq!(pivot("what", "[a, `b c`]", &rows).check(seed..seed + 1).rows("p"), expected, "seed {seed}");
        }
    }

    #[test]
    fn a_name_must_be_text_and_a_field_must_be_new() {
        let error = |name, fields| pivot(name, fields, &[]).try_run().unwrap_err();
        assert!(error("k", "[a]").contains("a name is text, but this is an int"));
        assert!(error("what", "[a, k]").contains("two fields named `k`"));
        assert!(error("wat", "[a]").contains("did you mean `what`"));
    }
}
