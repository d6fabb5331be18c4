//! `anomaly`: scores each reading by how strange it is for its series.

mod detector;
mod envelope;
#[cfg(test)]
mod tests;

use crate::series::{Series, extended, offset};
use detector::Detector;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{
    Args, Declaration, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type, Value,
};
use jiff::tz::TimeZone;

pub fn declare() -> Declaration {
    Declaration::new("anomaly", "Learns how a number usually behaves, and marks the tuples in which it does not.", plan)
        .details(include_str!("help.md"))
        .with(Parameter::new("value", Kind::Expr, "The number to watch.").positional().required())
        .keyed()
        .example("odd = air |> anomaly(co2, by: room) |> filter(anomalous);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let series = Series::of_value(args)?;
    let key = args.key(input)?;
    let output = extended(input, [Field::new("score", Type::Float), Field::new("anomalous", Type::Bool)])?;
    let reader = Reader::first(input, series.reach().max(key.reach()));
    let meaning = series.meaning.clone();
    let operator = Anomaly { series, key, reader, schema: input.clone(), zone: args.zone() };
    Ok(Plan::operator(operator, [output]).keyed(&["score", "anomalous"]).named_fields_only().adapts_if_same(meaning))
}

struct Anomaly {
    series: Series,
    key: Key,
    reader: Reader,
    schema: Schema,
    zone: TimeZone,
}

impl Operator for Anomaly {
    type State = Detector;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Detector>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let ts = tuple.ts();
        let verdict = self.series.read(&row).and_then(|value| {
            let id = table.entry(self.key.of(&row));
            table.get_mut(id).visit(value, ts, ts + offset(&self.zone, ts))
        });
        let mut writer = out.emit(0);
        writer.extend(tuple, &self.schema);
        self.series.write(verdict.map(|verdict| verdict.score), &row, &mut writer);
        writer.push(&Value::Bool(verdict.is_some_and(|verdict| verdict.is_alarm)));
        Ok(())
    }

    fn describe(&self, key: &[u8], detector: &Detector) -> serde_json::Value {
        serde_json::json!({
            "key": self.key.to_json(key),
            "learned": detector.readings(),
            "usual": detector.usual().map(|span| [span.low, span.high]),
            "in an episode": detector.is_in_episode(),
        })
    }
}
