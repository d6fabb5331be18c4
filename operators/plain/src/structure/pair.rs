//! `pair`: joins the tuples of two streams that lie close in time.

use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Key, Reader, Tuple, Writer, key_cells, restamp};
use dsm_runtime::{
    Args, COMMAND_AGE, Clock, Declaration, Edit, Kind, LatePolicy, Operator, Output, Parameter, Place, Plan, Problem,
    Result, Schema, Timing, time,
};
use std::collections::VecDeque;

/// On a live stream, a tuple that is at most this many milliseconds late still meets all its partners.
const MAX_LAG: i64 = COMMAND_AGE;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("pair", "Joins every two tuples, one of each stream, that lie close in time.", plan)
        .details(
            "Either can come first. A pair has the later stamp, the fields of the first stream, and those of the \
             second that are not keys. A null key matches nothing. A tuple is in as many pairs as it has partners. It \
             is kept for `within:`, and on a stamped live stream for five minutes more, so that late tuples find it.",
        )
        .inputs(2..=2)
        .keyed()
        .with(Parameter::new("within", Kind::Duration, "The two stamps are less than this apart.").required())
        .example("together = pair(air, doors, by: room, within: 1min);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let keys = args.keys()?;
    let first = args.input();
    let second = &args.inputs()[1];
    let added: Vec<usize> = (1..second.fields().len()).filter(|index| !keys[1].indexes().contains(index)).collect();
    let added_fields = added.iter().map(|&index| &second.fields()[index]);
    if let Some(clash) = added_fields.clone().find(|field| first.index_of(&field.name).is_some()) {
        let hint = format!("make it a key with `by:`, or rename it, as in `select(other = {}, …)`", clash.name);
        let problem = Problem::new(format!("both inputs have a field `{}`", clash.name));
        return Err(problem.hint(hint).within(&Place::Input(1)));
    }
    let output = Schema::new(first.payload().iter().chain(added_fields).cloned())?;
    let pair = Pair {
        readers: args.inputs().iter().map(Reader::new).collect(),
        keys,
        added,
        within: args.duration("within", 1)?.unwrap_or(1),
        output: output.clone(),
        scratch: Vec::new(),
    };
    Ok(Plan::operator(pair, [output]).keyed(&[]).late_tuples(LatePolicy::Asks).adapts())
}

struct Pair {
    readers: Vec<Reader>,
    keys: Vec<Key>,
    /// The positions of the fields that the second input adds.
    added: Vec<usize>,
    within: i64,
    output: Schema,
    scratch: Vec<u8>,
}

/// Each input's tuples that may still find a partner, in order of their stamps.
type Recent = [VecDeque<Vec<u8>>; 2];

fn stamp(tuple: &[u8]) -> i64 {
    Tuple::new(tuple).ts()
}

impl Pair {
    /// For how many milliseconds a tuple is kept.
    fn lifetime(&self, out: &Output) -> i64 {
        self.within + if out.timeline().expects_late_tuples() { MAX_LAG } else { 0 }
    }

    /// Sets a key's timer for when its oldest tuple expires, or removes a key that has none.
    fn await_expiry(&self, id: Id, table: &mut Table<Recent>, out: &Output) {
        match table.get(id).iter().filter_map(VecDeque::front).map(|tuple| stamp(tuple)).min() {
            Some(oldest) => table.set_timer(id, Clock::before(oldest + self.lifetime(out))),
            None => drop(table.remove(id)),
        }
    }

    fn emit(&mut self, first: Tuple<'_>, second: Tuple<'_>, out: &mut Output) {
        // The partner of a late tuple can be the later one, and a device's stamp can be a little ahead of the clock.
        let ts = first.ts().max(second.ts()).min(out.clock().ms()).max(out.now());
        self.scratch.clear();
        let mut writer = Writer::new(&mut self.scratch, &self.output, ts);
        writer.extend(first, self.readers[0].schema());
        let row = self.readers[1].read(second);
        self.added.iter().fold(&mut writer, |writer, &index| writer.cell(row.cell(index)));
        drop(writer);
        out.pass(0, Tuple::new(&self.scratch));
    }
}

impl Operator for Pair {
    type State = Recent;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        let row = self.readers[input].read(tuple);
        let key = self.keys[input].of(&row);
        if key_cells(key).any(|cell| cell.is_null()) {
            out.reporter().count("null key", 1);
            return Ok(());
        }
        let id = table.entry(key);
        let recent = table.get_mut(id);
        let ts = tuple.ts();
        let others = &recent[1 - input];
        let start = others.partition_point(|other| stamp(other) <= ts - self.within);
        let end = others.partition_point(|other| stamp(other) < ts + self.within);
        for other in others.range(start..end).map(|other| Tuple::new(other)) {
            if input == 0 { self.emit(tuple, other, out) } else { self.emit(other, tuple, out) }
        }
        let own = &mut recent[input];
        own.insert(own.partition_point(|known| stamp(known) <= ts), tuple.bytes().into());
        self.await_expiry(id, table, out);
        Ok(())
    }

    fn takes_late(&mut self, _: usize, tuple: Tuple<'_>, _: &Table<Recent>, out: &Output) -> bool {
        out.clock().ms() - tuple.ts() <= MAX_LAG
    }

    fn timer(&mut self, id: Id, table: &mut Table<Recent>, out: &mut Output) -> Result<()> {
        let expired = out.now() - self.lifetime(out);
        for tuples in table.get_mut(id) {
            tuples.drain(..tuples.partition_point(|tuple| stamp(tuple) <= expired));
        }
        self.await_expiry(id, table, out);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Recent>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            for tuple in table.get_mut(id).iter_mut().flatten() {
                let ts = stamp(tuple);
                restamp(tuple, ts + delta);
            }
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Recent>, edit: &Edit<'_>) {
        for id in table.ids() {
            let before = std::mem::take(table.get_mut(id));
            for (input, old_input) in edit.inputs.iter().enumerate() {
                let Some(old_input) = *old_input else { continue };
                let convert = |tuple: &Vec<u8>| {
                    let mut converted = Vec::new();
                    let from = old.readers[old_input].schema();
                    Tuple::new(tuple).convert(from, self.readers[input].schema(), &mut converted);
                    converted
                };
                table.get_mut(id)[input] = before[old_input].iter().map(convert).collect();
            }
            self.await_expiry(id, table, edit.out);
        }
    }

    fn describe(&self, key: &[u8], recent: &Recent) -> serde_json::Value {
        let side = |tuples: &VecDeque<Vec<u8>>| serde_json::json!({ "tuples": tuples.len(), "newest": tuples.back().map(|tuple| time::to_iso(stamp(tuple))) });
        serde_json::json!({ "key": self.keys[0].to_json(key), "first": side(&recent[0]), "second": side(&recent[1]) })
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::{Value, json};

    fn pair(within: i64) -> OperatorSpec {
        OperatorSpec::new("pair", "p").param("by", "k").param("within", format!("{within}ms")).input("a").input("b")
    }

    #[test]
    fn agrees_with_a_comparison_of_every_two_tuples() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let within = random.i64(1..12);
            let mut stream = |field: &str| -> Vec<Value> {
                let mut ts = 0;
                let row = |n| {
                    ts += random.i64(0..3);
                    json!({"ts": ts, "k": Some(random.i64(0..4)).filter(|k| *k > 0), field: n})
                };
                (0..60).map(row).collect()
            };
            let a = stream("x");
            let b = stream("y");
            let ts = |row: &Value| row["ts"].as_i64().unwrap();
            let mut merged: Vec<&Value> = a.iter().chain(&b).collect();
            merged.sort_by_key(|row| ts(row));
            let mut expected = Vec::new();
            for (position, &later) in merged.iter().enumerate() {
                for &earlier in &merged[..position] {
                    let (x, y) = if later["x"].is_null() { (earlier, later) } else { (later, earlier) };
                    let is_pair = !x["x"].is_null() && !y["y"].is_null() && !x["k"].is_null() && x["k"] == y["k"];
                    if is_pair && ts(later) - ts(earlier) < within {
                        expected.push(json!({"ts": ts(later), "k": x["k"], "x": x["x"], "y": y["y"]}));
                    }
                }
            }
            let outcome = crate::harness()
                .feed("a", &["time ts", "int k", "int x"], &a)
                .feed("b", &["time ts", "int y", "int k"], &b)
                .with(pair(within))
                .collect("p")
                .until(1000)
                .check(seed..seed + 1);
            assert!(!expected.is_empty());
            assert_eq!(outcome.rows("p"), expected, "seed {seed}");
            assert!(outcome.operators.iter().all(|info| info.stats.keys == 0), "expired tuples are forgotten");
        }
    }

    #[test]
    fn fields_that_clash_are_an_error() {
        let fields = ["time ts", "int k", "int v"];
        let harness = crate::harness().feed("a", &fields, &[]).feed("b", &fields, &[]).with(pair(1));
        assert!(harness.try_run().unwrap_err().contains("both inputs have a field `v`"));
    }
}
