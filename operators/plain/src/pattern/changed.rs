//! `changed`: passes the tuples in which a field has a new value.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{
    Args, Declaration, Edit, Event, Kind, Operator, Output, Parameter, Plan, Problem, Remark, Result, Timing, Type,
    Value,
};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new(
        "changed",
        "Passes a key's first tuple, and those in which one of these fields has a new value.",
        plan,
    )
    .details("Each field is compared with its last value that was not null, and null itself is no change.")
    .with(Parameter::new("fields", Kind::Names, "The fields to watch.").positional().required())
    .keyed()
    .example("moved = changed(open, by: room, doors);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let (watched, key) = (args.fields("fields", input)?, args.key(input)?);
    let reader = Reader::first(input, watched.iter().map(|index| index + 1).fold(key.reach(), usize::max));
    Ok(Plan::operator(Changed { watched, key, reader }, [input.clone()]).keyed(&[]).named_fields_only().adapts())
}

struct Changed {
    watched: Vec<usize>,
    key: Key,
    reader: Reader,
}

impl Changed {
    fn watched_fields(&self) -> impl Iterator<Item = (&str, Type)> {
        self.watched.iter().map(|&index| &self.reader.schema().fields()[index]).map(|field| (&*field.name, field.ty))
    }
}

/// Each watched field's last known value; empty before the key's first tuple.
type Known = Vec<Value<'static>>;

impl Operator for Changed {
    type State = Known;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Known>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        let known = table.get_mut(id);
        let mut changed = known.is_empty();
        known.resize(self.watched.len(), Value::Null);
        for (known, value) in known.iter_mut().zip(self.watched.iter().map(|&index| row.get(index))) {
            if !value.is_null() && value != *known {
                (*known, changed) = (value.into_owned(), true);
            }
        }
        out.pass_if(changed, 0, tuple);
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Known>, _: &Edit<'_>) {
        let places: Vec<Option<usize>> =
            self.watched_fields().map(|field| old.watched_fields().position(|before| before == field)).collect();
        for id in table.ids() {
            let known = table.get_mut(id);
            *known = places.iter().map(|place| place.map_or(Value::Null, |place| known[place].clone())).collect();
        }
    }

    fn explain(
        &mut self,
        event: Event<'_>,
        table: &mut Table<Known>,
        out: &mut Output,
        remark: &mut Remark,
    ) -> Result<()> {
        event.apply(self, table, out)?;
        if let Event::Tuple(..) = event {
            remark.show_fields(self.watched.iter().copied());
            remark.say(if remark.has_emitted(out) { "that was a change" } else { "that was no change" });
        }
        Ok(())
    }

    fn describe(&self, key: &[u8], known: &Known) -> serde_json::Value {
        let names = self.watched_fields().map(|(name, _)| name);
        serde_json::json!({ "key": self.key.to_json(key), "known": names.zip(known.iter().map(Value::to_json)).collect::<serde_json::Value>() })
    }
}
