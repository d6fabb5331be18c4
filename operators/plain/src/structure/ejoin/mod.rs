//! `ejoin`: extends each tuple of a stream with the latest tuples of others.

mod interpolating;

use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple, key_cells, restamp};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Kind, Operator, Output, Parameter, Place, Plan, Problem, Remark, Result,
    Schema, Timing, time,
};
use dsm_runtime::{LatePolicy, RECENT};
use interpolating::Interpolating;

inventory::submit!(crate::Registration(declare));

const INTERPOLATE: &str = "Gives a side's floats as they were between its last tuple and its next. Each tuple waits for \
                           that next one, for at most `within:`, and keeps its stamp.";

fn declare() -> Declaration {
    Declaration::new("ejoin", "Extends each tuple of the first stream with the latest tuple of each other.", plan)
        .details(
            "A side's tuple counts from its own `ts` on, and its fields are null until there is one. A file without \
             `ts` is a lookup table: its rows are there from the start, and never grow too old. A null key matches \
             nothing.\n\nWith `interpolate:`, a float is taken from the straight line between two tuples that are \
             both less than `within:` away. Other fields, and a float without a next value, are those of the last \
             tuple. On a live stream, all that follows runs up to `within:` behind.",
        )
        .inputs(2..=super::MAX_INPUTS)
        .keyed()
        .with(Parameter::new("within", Kind::Duration, "Uses a side's tuple only while it is younger than this."))
        .with(Parameter::new("interpolate", Kind::Bool, INTERPOLATE))
        .example("aired = ejoin(air, doors, by: room, within: 1h);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let main = args.input();
    let mut keys = args.keys()?;
    let key = keys.remove(0);
    let mut fields = main.payload().to_vec();
    let mut inputs = vec![Input { reader: Reader::first(main, key.reach()), key, added: Vec::new() }];
    for ((index, side), key) in args.inputs().iter().enumerate().skip(1).zip(keys) {
        let place = Place::Input(index);
        let added: Vec<usize> = (1..side.fields().len()).filter(|index| !key.indexes().contains(index)).collect();
        for field in added.iter().map(|&index| &side.fields()[index]) {
            if fields.iter().any(|known| known.name == field.name) {
                let hint = format!("make it a key with `by:`, or rename it, as in `select(other = {}, …)`", field.name);
                return Err(Problem::new(format!("an earlier input has a field `{}` too", field.name))
                    .hint(hint)
                    .within(&place));
            }
            fields.push(field.clone());
        }
        inputs.push(Input { reader: Reader::new(side), key, added });
    }
    let sides = 1..inputs.len();
    let within = args.duration("within", 1)?;
    let join = Ejoin { inputs, within };
    let output = [Schema::new(fields)?];
    let plan = match within {
        _ if !args.flag("interpolate") => Plan::operator(join, output).adapts(),
        Some(within) => Plan::operator(Interpolating::new(join, within), output).adapts_if_same("interpolate".into()),
        None if args.awaits_env() => Plan::operator(join, output),
        None => {
            let hint = "say how long a tuple may wait for a side's next, as in `within: 15min`";
            return Err(Problem::new("`interpolate` needs `within:`").hint(hint).in_parameter("interpolate"));
        }
    };
    Ok(plan.sides(sides).lookup().late_tuples(LatePolicy::Asks))
}

struct Input {
    reader: Reader,
    key: Key,
    /// The positions of the fields that a side adds.
    added: Vec<usize>,
}

struct Ejoin {
    inputs: Vec<Input>,
    within: Option<i64>,
}

/// Each side's latest tuple; empty if it has none.
type Latest = Vec<Vec<u8>>;

/// When a side's tuple is too old.
fn expiry(tuple: &[u8], within: Option<i64>) -> Clock {
    match (tuple, within) {
        ([], _) => Clock::START,
        (_, Some(within)) if Tuple::new(tuple).ts() != time::MIN => Clock::before(Tuple::new(tuple).ts() + within),
        _ => Clock::NEVER,
    }
}

fn is_table_row(tuple: &[u8]) -> bool {
    !tuple.is_empty() && Tuple::new(tuple).ts() == time::MIN
}

/// Sets a key's timer for when the last of its tuples is too old, or removes a key that has none.
fn await_expiry(id: Id, within: Option<i64>, table: &mut Table<Latest>, out: &Output) {
    let tuples = table.get(id).iter().filter(|tuple| !tuple.is_empty());
    match tuples.map(|tuple| expiry(tuple, within)).max() {
        Some(last) => table.set_timer(id, last.shifted(crate::kept_for_late_tuples(out))),
        None => drop(table.remove(id)),
    }
}

fn keep_latest(tuple: Tuple<'_>, side: &mut Vec<u8>) {
    // A row of a table that is read again is older than all else.
    if tuple.ts() != time::MIN || side.is_empty() || is_table_row(side) {
        tuple.bytes().clone_into(side);
    }
}

/// Moves tuples along with a step of the wall clock.
fn shift(tuples: &mut [Vec<u8>], delta: i64) {
    for tuple in tuples.iter_mut().filter(|tuple| !tuple.is_empty() && !is_table_row(tuple)) {
        let ts = Tuple::new(tuple).ts();
        restamp(tuple, ts + delta);
    }
}

/// The sides' tuples, in the order and with the fields that an edit has given them.
fn convert_sides(latest: &Latest, old: &Ejoin, new: &Ejoin, edit: &Edit<'_>) -> Latest {
    let convert = |(side, before): (&Input, &Option<usize>)| {
        let mut converted = Vec::new();
        if let Some(before) = before.filter(|&before| before > 0 && !latest[before - 1].is_empty()) {
            let from = old.inputs[before].reader.schema();
            Tuple::new(&latest[before - 1]).convert(from, side.reader.schema(), &mut converted);
        }
        converted
    };
    new.inputs.iter().zip(edit.inputs).skip(1).map(convert).collect()
}

impl Ejoin {
    /// A side's late tuple must be its key's newest. A main tuple must not meet a side's that came about well after it.
    fn is_news<'t>(
        &mut self,
        input: usize,
        tuple: Tuple<'_>,
        out: &Output,
        latest_of: impl FnOnce(&[u8]) -> Option<&'t Latest>,
    ) -> bool {
        if out.clock().ms() - tuple.ts() <= RECENT {
            return true;
        }
        let Input { reader, key, .. } = &mut self.inputs[input];
        let latest = latest_of(key.of(&reader.read(tuple))).map_or(&[][..], Vec::as_slice);
        let is_no_newer = |side: &Vec<u8>| side.is_empty() || Tuple::new(side).ts() <= tuple.ts();
        match input.checked_sub(1) {
            Some(side) => latest.get(side).is_none_or(is_no_newer),
            None => latest.iter().all(is_no_newer),
        }
    }
}

impl Operator for Ejoin {
    type State = Latest;
    const TAKES_TABLES_AGAIN: bool = true;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Latest>, out: &mut Output) -> Result<()> {
        let (within, sides) = (self.within, self.inputs.len() - 1);
        let Input { reader, key, .. } = &mut self.inputs[input];
        let key = Some(key.of(&reader.read(tuple))).filter(|key| !key_cells(key).any(|cell| cell.is_null()));
        if input > 0 {
            let Some(id) = key.map(|key| table.entry(key)) else {
                out.reporter().count("null key", 1);
                return Ok(());
            };
            let latest = table.get_mut(id);
            latest.resize(sides, Vec::new());
            keep_latest(tuple, &mut latest[input - 1]);
            await_expiry(id, within, table, out);
            return Ok(());
        }
        let latest = key.and_then(|key| table.find(key)).map_or(&[][..], |id| table.get(id));
        let mut writer = out.emit(0);
        writer.extend(tuple, self.inputs[0].reader.schema());
        for (Input { reader, added, .. }, side) in self.inputs[1..].iter_mut().zip(latest) {
            let row = (expiry(side, within) > Clock::before(tuple.ts())).then(|| reader.read(Tuple::new(side)));
            for &index in added.iter() {
                match row {
                    Some(row) => writer.cell(row.cell(index)),
                    None => writer.null(),
                };
            }
        }
        Ok(())
    }

    fn takes_late(&mut self, input: usize, tuple: Tuple<'_>, table: &Table<Latest>, out: &Output) -> bool {
        self.is_news(input, tuple, out, |key| table.find(key).map(|id| table.get(id)))
    }

    fn timer(&mut self, id: Id, table: &mut Table<Latest>, _: &mut Output) -> Result<()> {
        table.remove(id);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Latest>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            shift(table.get_mut(id), delta);
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Latest>, edit: &Edit<'_>) {
        for id in table.ids() {
            let latest = table.get_mut(id);
            *latest = convert_sides(latest, old, self, edit);
            await_expiry(id, self.within, table, edit.out);
        }
    }

    fn forget_table(&mut self, input: usize, table: &mut Table<Latest>, edit: &Edit<'_>) {
        for id in table.ids() {
            if is_table_row(&table.get(id)[input - 1]) {
                table.get_mut(id)[input - 1].clear();
                await_expiry(id, self.within, table, edit.out);
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Latest>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        if let Event::Tuple(input, tuple) = event {
            let Input { reader, key, .. } = &mut self.inputs[input];
            let latest = table.find(key.of(&reader.read(tuple))).map_or(&[][..], |id| table.get(id));
            let is_current = |side: &&Vec<u8>| expiry(side, self.within) > Clock::before(tuple.ts());
            if input > 0 {
                remark.say("it was kept, to be looked up");
            } else if latest.iter().filter(is_current).count() < self.inputs.len() - 1 {
                remark.say("a side had no tuple for its key, so those fields were null");
            }
        }
        event.apply(self, table, out)
    }

    fn describe(&self, key: &[u8], latest: &Latest) -> serde_json::Value {
        let show = |(side, input): (&Vec<u8>, &Input)| {
            (!side.is_empty()).then(|| Tuple::new(side).to_json(input.reader.schema()))
        };
        serde_json::json!({ "key": self.inputs[0].key.to_json(key), "latest": latest.iter().zip(&self.inputs[1..]).map(show).collect::<Vec<_>>() })
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    fn ejoin(sides: &[&str]) -> OperatorSpec {
        sides.iter().fold(OperatorSpec::new("ejoin", "e").input("main").param("by", "k"), |spec, side| spec.input(side))
    }

    #[test]
    fn agrees_with_a_search_of_the_whole_side() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut stream = |field: &str| -> Vec<Value> {
                let mut ts = 0;
                let row = |n| {
                    ts += random.i64(0..3);
                    json!({"ts": ts, "k": Some(random.i64(0..4)).filter(|k| *k > 0), field: n})
                };
                (0..60).map(row).collect()
            };
            let (main, a, b) = (stream("m"), stream("a"), stream("b"));
            let within = if seed % 2 == 0 { 4 } else { 1000 };
            let latest = |side: &[Value], row: &Value, field: &str| {
                let age = |other: &Value| row["ts"].as_i64().unwrap() - other["ts"].as_i64().unwrap();
                let found = side
                    .iter()
                    .rfind(|other| !row["k"].is_null() && other["k"] == row["k"] && (0..within).contains(&age(other)));
                found.map_or(Value::Null, |other| other[field].clone())
            };
            let extend = |row: &Value| json!({"ts": row["ts"], "k": row["k"], "m": row["m"], "a": latest(&a, row, "a"), "b": latest(&b, row, "b")});
            let outcome = crate::harness()
                .feed("main", &["time ts", "int k", "int m"], &main)
                .feed("a", &["time ts", "int a", "int k"], &a)
                .feed("b", &["time ts", "int k", "int b"], &b)
                .with(ejoin(&["a", "b"]).param("within", format!("{within}ms")))
                .collect("e")
                .check(seed..seed + 2);
            assert_eq!(outcome.rows("e"), main.iter().map(extend).collect::<Vec<_>>());
        }
    }

    #[test]
    fn interpolation_agrees_with_a_search_and_a_window_takes_all_that_it_gives() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut stream = |field: &str| -> Vec<Value> {
                let mut ts = 0;
                let row = |n| {
                    ts += random.i64(0..4);
                    let value = Some(random.f64()).filter(|_| random.u8(..8) > 0);
                    json!({"ts": ts, "k": Some(random.i64(0..3)).filter(|k| *k > 0), field: value, "n": n})
                };
                (0..60).map(row).collect()
            };
            let [main, a, b] = ["m", "a", "b"].map(&mut stream);
            let within = if seed % 2 == 0 { 7 } else { 1000 };
            let ts = |row: &Value| row["ts"].as_i64().unwrap();
            let around = |side: &[Value], row: &Value| {
                let is_near = |other: &&Value| {
                    !row["k"].is_null() && other["k"] == row["k"] && (ts(other) - ts(row)).abs() < within
                };
                let before = side.iter().filter(is_near).rfind(|other| ts(other) <= ts(row));
                (before.cloned(), side.iter().filter(is_near).find(|other| ts(other) > ts(row)).cloned())
            };
            let between = |side: &[Value], row: &Value, field: &str| {
                let (before, after) = around(side, row);
                let before = before?;
                let from = before[field].as_f64()?;
                let Some((end, to)) = after.and_then(|after| Some((ts(&after), after[field].as_f64()?))) else {
                    return Some(from);
                };
                Some(from + (to - from) * ((ts(row) - ts(&before)) as f64 / (end - ts(&before)) as f64))
            };
            let extend = |row: &Value| {
                let n = around(&a, row).0.map(|before| before["n"].clone());
                json!({"ts": row["ts"], "k": row["k"], "a": between(&a, row, "a"), "n": n, "b": between(&b, row, "b")})
            };
            let count =
                OperatorSpec::new("aggregate", "w").param("fields", "rows = count()").param("window", "batch(5ms)");
            let outcome = crate::harness()
                .feed("main", &["time ts", "int k"], &main)
                .feed("a", &["time ts", "float a", "int k", "int n"], &a)
                .feed("b", &["time ts", "int k", "float b"], &b)
                .with(ejoin(&["a", "b"]).param("within", format!("{within}ms")).param("interpolate", true))
                .with(count.input("e"))
                .collect("e")
                .collect("w")
                .check(seed..seed + 3);
            assert_eq!(outcome.rows("e"), main.iter().map(extend).collect::<Vec<_>>(), "seed {seed}");
            assert_eq!(outcome.rows("w").iter().map(|window| window["rows"].as_i64().unwrap()).sum::<i64>(), 60);
        }
    }

    #[test]
    fn a_file_without_ts_is_there_from_the_start_and_never_too_old() {
        let outcome = crate::harness()
            .feed("main", &["time ts", "int k"], &[json!({"ts": -5, "k": 1}), json!({"ts": 9000, "k": 2})])
            .feed(
                "file",
                &["int k", "string room"],
                &[json!({"k": 1, "room": "hall"}), json!({"k": 2, "room": "loft"})],
            )
            .with(OperatorSpec::new("map", "table").param("fields", "room = upper(room)").input("file"))
            .with(ejoin(&["table"]).param("within", "1s"))
            .collect("e")
            .check(0..6);
        assert_eq!(outcome.rows("e").iter().map(|row| &row["room"]).collect::<Vec<_>>(), ["HALL", "LOFT"]);
    }

    #[test]
    fn clashing_names_and_key_types_are_errors() {
        let error = |side: &[&str]| {
            crate::harness()
                .feed("main", &["int k", "int v"], &[])
                .feed("side", side, &[])
                .with(ejoin(&["side"]))
                .try_run()
                .unwrap_err()
        };
        assert!(error(&["int k", "int v"]).contains("has a field `v` too"));
        assert!(error(&["string k"]).contains("the key `k` is a string here"));
        assert!(error(&["int w"]).contains("unknown field `k` in `side`"));
    }
}
