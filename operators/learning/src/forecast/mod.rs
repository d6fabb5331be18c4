//! `forecast`: adds the value that a series is expected to have some time later.

mod days;
mod forecaster;
mod history;
#[cfg(test)]
mod tests;

use crate::series::{Series, extended, offset};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Row, Tuple};
use dsm_runtime::{
    Args, Declaration, Edit, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type,
};
use forecaster::{Forecaster, Observation};
use history::DAY;
use jiff::tz::TimeZone;

const MAX_AHEAD: i64 = 7 * DAY;
const MAX_FEATURES: usize = 8;

pub fn declare() -> Declaration {
    let features = "Further numbers or conditions that bear on it, such as the weather that is expected for that time.";
    Declaration::new(
        "forecast",
        "Learns a number's days and weeks, and adds the value to expect some time later.",
        plan,
    )
    .details(include_str!("help.md"))
    .with(Parameter::new("value", Kind::Expr, "The number to forecast.").positional().required())
    .with(Parameter::new("ahead", Kind::Duration, "How much later; at most a week.").default("24h"))
    .with(Parameter::new("features", Kind::Exprs, features))
    .keyed()
    .example("expected = forecast(co2, ahead: 1h, by: room, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input();
    let series = Series::of_value(args)?;
    let ahead = args.duration("ahead", 1)?.unwrap_or(DAY);
    if ahead > MAX_AHEAD {
        return Err(Problem::new("`ahead` can be at most 7d").in_parameter("ahead"));
    }
    if let Some(extra) = args.snippets("features").get(MAX_FEATURES) {
        return Err(extra.blame(Problem::new(format!("a forecast can have at most {MAX_FEATURES} features"))));
    }
    let features = args.all(args.snippets("features").iter().map(|snippet| Series::compile(args, snippet)))?;
    let key = args.key(input)?;
    let output = extended(input, [Field::new("forecast", Type::Float)])?;
    let reader =
        Reader::first(input, features.iter().chain([&series]).map(Series::reach).fold(key.reach(), usize::max));
    let meaning = series.meaning.clone();
    let operator = Forecast { series, features, ahead, key, reader, schema: input.clone(), zone: args.zone() };
    Ok(Plan::operator(operator, [output]).keyed(&["forecast"]).named_fields_only().adapts_if_same(meaning))
}

struct Forecast {
    series: Series,
    features: Vec<Series>,
    ahead: i64,
    key: Key,
    reader: Reader,
    schema: Schema,
    zone: TimeZone,
}

fn observe(series: &Series, row: &Row<'_>) -> Observation {
    match series.read(row) {
        Some(value) if series.is_condition() => Observation::Condition(value != 0.0),
        Some(value) => Observation::Value(value),
        None if series.is_unknown(row) => Observation::Unknown,
        None => Observation::Absent,
    }
}

impl Operator for Forecast {
    type State = Forecaster;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Forecaster>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        let id = table.entry(self.key.of(&row));
        let observed = observe(&self.series, &row);
        let features: Vec<Observation> = self.features.iter().map(|feature| observe(feature, &row)).collect();
        let forecast =
            table.get_mut(id).visit(tuple.ts(), observed, &features, self.ahead, &|ts| offset(&self.zone, ts));
        let mut writer = out.emit(0);
        writer.extend(tuple, &self.schema);
        self.series.write(forecast, &row, &mut writer);
        Ok(())
    }

    /// The histories keep their dates.
    fn step(&mut self, _: i64, table: &mut Table<Forecaster>, _: &mut Output) -> Result<()> {
        for id in table.ids() {
            table.get_mut(id).forget_waiting();
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Forecaster>, _: &Edit<'_>) {
        let place = |feature: &Series| old.features.iter().position(|before| before.meaning == feature.meaning);
        let places: Vec<Option<usize>> = self.features.iter().map(place).collect();
        if self.ahead == old.ahead && places.iter().copied().eq((0..old.features.len()).map(Some)) {
            return;
        }
        for id in table.ids() {
            table.get_mut(id).restart(&places);
        }
    }

    fn describe(&self, key: &[u8], forecaster: &Forecaster) -> serde_json::Value {
        serde_json::json!({ "key": self.key.to_json(key), "learned": forecaster.readings(), "error": forecaster.error() })
    }
}
