//! `print`: shows tuples to a person on standard output.

use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Declaration, Operator, Output, Plan, Problem, Result, Schema, Timing, Value, time};
use jiff::tz::TimeZone;
use std::fmt::Write;

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("print", "Shows each tuple on standard output, and passes it on.", plan)
        .details("Times are in the package's zone. The form is for people; for a program, use `out(\"-\", …)`.")
        .example("air |> filter(co2 > 1400) |> print();")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    Ok(Plan::operator(Print(Display::new(args)), [args.input().clone()]).prints().named_fields_only())
}

/// Puts tuples in words.
pub(super) struct Display {
    schema: Schema,
    zone: TimeZone,
    line: String,
}

impl Display {
    pub fn new(args: &Args<'_>) -> Self {
        Self { schema: args.input().clone(), zone: args.zone(), line: String::new() }
    }

    /// The time, then `name=value` for each field. Text is quoted and escaped, so it cannot drive a terminal.
    pub fn line(&mut self, tuple: Tuple<'_>) -> &str {
        self.line.clear();
        for (index, (name, value)) in self.schema.names().zip(tuple.values(&self.schema)).enumerate() {
            if index > 0 {
                self.line.extend(["  ", name, "="]);
            }
            // Writing to a string cannot fail.
            let _ = match value {
                Value::Time(ms) => write!(
                    self.line,
                    "{}",
                    self.zone.to_datetime(time::timestamp(ms)).strftime("%Y-%m-%d %H:%M:%S%.3f")
                ),
                Value::Text(text) => write!(self.line, "{text:?}"),
                other => write!(self.line, "{other}"),
            };
        }
        &self.line
    }
}

struct Print(Display);

impl Operator for Print {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        out.print(|text| {
            text.extend_from_slice(self.0.line(tuple).as_bytes());
            text.push(b'\n');
        });
        out.pass(0, tuple);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    #[test]
    fn several_printers_interleave_in_time_order() {
        let outcome = crate::harness()
            .zone("Asia/Kolkata")
            .feed("a", &["time ts", "string room"], &[json!({"ts": 0, "room": "K\u{1b}ü"}), json!({"ts": 2000})])
            .feed("b", &["time ts", "duration open"], &[json!({"ts": 1500, "open": 90_000})])
            .with(OperatorSpec::new("print", "p").input("a"))
            .with(OperatorSpec::new("print", "q").input("b"))
            .collect("q")
            .check(0..12);
        let expected = [
            "1970-01-01 05:30:00.000  room=\"K\\u{1b}ü\"",
            "1970-01-01 05:30:01.500  open=90s",
            "1970-01-01 05:30:02.000  room=null",
        ];
        assert_eq!(outcome.stdout.lines().collect::<Vec<_>>(), expected);
        assert_eq!(outcome.rows("q").len(), 1);
    }
}
