//! `silent`: fires when a key has sent nothing for some time.

use super::wait::Wait;
use dsm_runtime::expr::{Ast, Syntax};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Batch, Key, Reader, Tuple, key_cells};
use dsm_runtime::{
    Args, Clock, Declaration, Edit, Event, Field, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result,
    Role, Schema, Snippet, Timing, Type, Value, time,
};
use dsm_runtime::{LatePolicy, RECENT};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    let expect = "Also watches keys that have never been seen, from the start of the stream: a list such as `[\"a\", \"b\"]`, \
                  a lookup table with the key's fields, or `true` if there is no `by:`.";
    Declaration::new("silent", "Fires once when a key has sent nothing for some time.", plan)
        .details("It emits the keys and `last`, the `ts` of the key's last tuple, which is null if it never sent one. The time in which dsm was down does not count. In Lua, a lookup table is a second input.")
        .inputs(1..=2)
        .with(Parameter::new("for", Kind::Expr, "How long; worked out from the key's last tuple.").required())
        .keyed()
        .with(Parameter::new("expect", Kind::Expr, expect).role(Role::ValueOrInput))
        .with(Parameter::new("cleared", Kind::Bool, "Also reports a key's return, and adds the field `silent`.").default("false"))
        .example("lost = silent(for: 1h, by: room, expect: [\"hall\", \"loft\"], air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input =
        |(schema, key)| Ok(Input { key, wait: Wait::new(args, "for", 1, schema)?, reader: Reader::new(schema) });
    let inputs: Vec<Input> = args.inputs().iter().zip(args.keys()?).map(input).collect::<Result<_, Problem>>()?;
    let main = &inputs[0];
    let expected = args.snippet("expect").map(|list| listed(args, list, main)).transpose()?.unwrap_or_default();
    let reports_return = args.flag("cleared");
    let added =
        [Field::new("last", Type::Time)].into_iter().chain(reports_return.then(|| Field::new("silent", Type::Bool)));
    let output = Schema::new(main.key.fields().iter().cloned().chain(added))?;
    let plan = Plan::operator(Silent { inputs, expected, reports_return, edited: time::MIN }, [output])
        .sides([1])
        .late_tuples(LatePolicy::NewestOfKey)
        .named_fields_only()
        .adapts();
    if args.is_given("expect") || args.inputs().len() > 1 {
        return Ok(plan.unpartitioned("each partition would report the expected keys of all the others"));
    }
    Ok(plan.keyed(&["last", "silent"]))
}

/// A tuple of the input for each key that `expect:` lists, with null in its other fields.
fn listed(args: &Args<'_>, list: &Snippet, main: &Input) -> Result<Batch, Problem> {
    let (indexes, schema) = (main.key.indexes(), args.input());
    let keys: Vec<&[Ast]> = match (&list.ast.syntax, indexes.len()) {
        (Syntax::Literal(Value::Bool(expected)), 0) => expected.then_some(&[][..]).into_iter().collect(),
        (_, 0) => {
            return Err(
                list.blame(Problem::new("without `by:` there are no keys to list").hint("write `expect: true`"))
            );
        }
        (Syntax::List(items), _) => items
            .iter()
            .map(|item| if let Syntax::List(parts) = &item.syntax { parts } else { std::slice::from_ref(item) })
            .collect(),
        _ => return Err(list.blame(Problem::new("expected a list of keys, or a stream"))),
    };
    if main.wait.expr().slots().iter().any(|slot| !indexes.contains(&slot.index)) {
        let problem = Problem::new("a key that was never seen has no tuple for `for:` to read");
        return Err(
            list.blame(problem.hint("use only the key in `for:`, or expect a lookup table that has those fields"))
        );
    }
    let mut batch = Batch::default();
    for parts in keys {
        if parts.len() != indexes.len() {
            return Err(list
                .blame(Problem::new(format!("each key needs {} values, one for each field of `by:`", indexes.len()))));
        }
        let mut values = vec![Value::Null; schema.fields().len()];
        for (part, &index) in parts.iter().zip(indexes) {
            values[index] = args
                .compiler()
                .constant(part, Some(schema.fields()[index].ty))
                .map_err(|problem| list.blame(problem))?;
        }
        values[1..].iter().fold(&mut batch.write(schema, time::MIN), |writer, value| writer.push(value));
    }
    Ok(batch)
}

struct Input {
    reader: Reader,
    key: Key,
    wait: Wait,
}

struct Silent {
    /// The stream, and perhaps a table of expected keys.
    inputs: Vec<Input>,
    expected: Batch,
    reports_return: bool,
    /// When its lookup table was last read again. A key that is new in it is watched from then.
    edited: i64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct SilenceState {
    last: Option<i64>,
    silent: bool,
    /// The wait of a key from a lookup table, until the stream starts. While a table is read again, what is left of it.
    pending: Option<i64>,
}

impl Silent {
    /// The keys that `expect:` lists.
    fn listed_keys(&self) -> BTreeSet<Vec<u8>> {
        let mut reader = self.inputs[0].reader.clone();
        let mut key = self.inputs[0].key.clone();
        self.expected.iter().map(|tuple| key.of(&reader.read(tuple)).to_vec()).collect()
    }

    /// The wait of a key, if the key alone decides it.
    fn wait_of(&self, key: &[u8]) -> Option<i64> {
        self.inputs[0].wait.length_for_key(&self.inputs[0].key, key)
    }

    fn emit(&self, key: &[u8], last: Option<i64>, silent: bool, out: &mut Output) {
        let mut writer = out.emit(0);
        key_cells(key).fold(&mut writer, |writer, cell| writer.cell(cell)).push(&last.map_or(Value::Null, Value::time));
        if self.reports_return {
            writer.push(&Value::Bool(silent));
        }
    }
}

impl Input {
    /// Starts to watch this tuple's key, unless it is watched already. Its wait starts no earlier than `from`.
    fn expect(&mut self, tuple: Tuple<'_>, from: i64, table: &mut Table<SilenceState>, out: &Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let key = self.key.of(&row);
        let Some(whole) = self.wait.of(&row, out)? else { return Ok(()) };
        let Some(wait) = table.find(key).map_or(Some(whole), |id| table.get_mut(id).pending.take()) else {
            return Ok(());
        };
        let id = table.entry(key);
        match out.clock().ms() {
            time::MIN => table.get_mut(id).pending = Some(wait),
            _ => table.set_timer(id, Clock::before(out.present().max(from) + wait)),
        }
        Ok(())
    }
}

impl Operator for Silent {
    type State = SilenceState;
    const TAKES_TABLES_AGAIN: bool = true;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn begin(&mut self, table: &mut Table<SilenceState>, out: &mut Output) -> Result<()> {
        for id in table.ids() {
            if let Some(wait) = table.get_mut(id).pending.take() {
                table.set_timer(id, Clock::before(out.now() + wait));
            }
        }
        self.expected.iter().try_for_each(|tuple| self.inputs[0].expect(tuple, time::MIN, table, out))
    }

    fn tuple(
        &mut self,
        input: usize,
        tuple: Tuple<'_>,
        table: &mut Table<SilenceState>,
        out: &mut Output,
    ) -> Result<()> {
        if input > 0 {
            return self.inputs[input].expect(tuple, self.edited, table, out);
        }
        let Input { reader, key, wait } = &mut self.inputs[0];
        let row = reader.read(tuple);
        let Some(wait) = wait.of(&row, out)? else { return Ok(()) };
        let id = table.entry(key.of(&row));
        let before =
            std::mem::replace(table.get_mut(id), SilenceState { last: Some(tuple.ts()), ..SilenceState::default() });
        // A key whose buffered tuples arrive now is not silent, and downtime does not count as silence.
        let is_buffered = out.clock().ms() - tuple.ts() > RECENT;
        let heard = if is_buffered || out.present() > out.clock().ms() { out.present() } else { tuple.ts() };
        table.set_timer(id, Clock::before(heard + wait));
        if before.silent && self.reports_return {
            self.emit(table.key(id), before.last, false, out);
        }
        Ok(())
    }

    fn timer(&mut self, id: Id, table: &mut Table<SilenceState>, out: &mut Output) -> Result<()> {
        self.emit(table.key(id), table.get(id).last, true, out);
        // With a lookup table the row stays, so that reading the table again does not report the key again.
        if self.reports_return || self.inputs.len() > 1 {
            table.get_mut(id).silent = true;
        } else {
            table.remove(id);
        }
        Ok(())
    }

    fn downtime(&mut self, span: Range<i64>, table: &mut Table<SilenceState>) {
        table.shift_timers(span.end - span.start);
    }

    fn step(&mut self, delta: i64, table: &mut Table<SilenceState>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        table.ids().into_iter().for_each(|id| table.get_mut(id).last.iter_mut().for_each(|last| *last += delta));
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<SilenceState>, edit: &Edit<'_>) {
        let listed = self.listed_keys();
        let was_listed = old.listed_keys();
        for id in table.ids() {
            let key = table.key(id);
            let was_expected = was_listed.contains(key) || old.inputs.len() > 1;
            let is_expected = listed.contains(key) || self.inputs.len() > 1;
            if table.get(id).last.is_none() && was_expected && !is_expected {
                table.remove(id);
            } else if let Some((before, now)) = old.wait_of(key).zip(self.wait_of(key)).filter(|(a, b)| a != b) {
                table.get_mut(id).pending.iter_mut().for_each(|wait| *wait += now - before);
                if let Some(due) = table.timer(id) {
                    table.set_timer(id, edit.deadline(due.shifted(now - before)));
                }
            }
        }
        if edit.out.clock() == Clock::START {
            return;
        }
        for key in listed.difference(&was_listed) {
            if let (None, Some(wait)) = (table.find(key), self.wait_of(key)) {
                let id = table.entry(key);
                table.set_timer(id, Clock::before(edit.now + wait));
            }
        }
    }

    /// The wait of a key that has never been seen is put aside, and goes on if the table still has that key.
    fn forget_table(&mut self, _: usize, table: &mut Table<SilenceState>, edit: &Edit<'_>) {
        self.edited = edit.now;
        let listed = self.listed_keys();
        for id in table.ids() {
            if table.get(id).last.is_some() || listed.contains(table.key(id)) {
                continue;
            }
            if let Some(due) = table.timer(id) {
                table.get_mut(id).pending = Some(due.ms() - edit.now);
                table.clear_timer(id);
            } else if table.get(id).pending.is_some() {
                table.remove(id);
            }
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<SilenceState>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        let heard = |id, remark: &Remark| match table.get(id).last {
            Some(last) => format!("nothing had come since {}", remark.time(last)),
            None => "nothing had ever come".into(),
        };
        match event {
            Event::Tuple(0, tuple) => {
                let Input { reader, wait, .. } = &mut self.inputs[0];
                let wait = time::duration_text(wait.length(&reader.read(tuple)).unwrap_or_default());
                remark.say(format!("it was heard, so the wait of {wait} began again"));
            }
            Event::Tuple(..) => remark.say("it is expected"),
            Event::Timer(id) => remark.say(format!("{}, so it fired", heard(id, remark))),
            Event::Standing(id) => remark.say(match table.timer(id) {
                Some(due) => format!("{}, and it was due to fire at {}", heard(id, remark), remark.time(due.ms())),
                None => format!("{}, and it had fired", heard(id, remark)),
            }),
        }
        event.apply(self, table, out)
    }

    fn describe(&self, key: &[u8], state: &SilenceState) -> serde_json::Value {
        serde_json::json!({ "key": self.inputs[0].key.to_json(key), "last": state.last.map(time::to_iso), "silent": state.silent })
    }

    fn describe_absent(&self) -> Option<&'static str> {
        Some("not watched until they send a tuple")
    }
}
