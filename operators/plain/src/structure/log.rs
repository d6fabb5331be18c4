//! `log`: writes a message and the tuple to standard error.

use super::print::Display;
use dsm_runtime::expr::Expr;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{Args, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Timing};

inventory::submit!(crate::Registration(declare));

fn declare() -> Declaration {
    Declaration::new("log", "Writes a message and the tuple to standard error, and passes the tuple on.", plan)
        .with(
            Parameter::new("message", Kind::Expr, "The message, which may use the tuple's fields.")
                .positional()
                .required(),
        )
        .with(
            Parameter::new(
                "level",
                Kind::Word(&["debug", "info", "warn", "warning", "error"]),
                "The word that starts the line.",
            )
            .default("info"),
        )
        .example("air |> filter(co2 > 1400) |> log(\"open a window in the \" + room, level: warning);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let message =
        args.snippet("message").map_or(Ok(Expr::null()), |message| args.compile(message, None, &mut args.input()))?;
    let level = args.text("level").map_or("info", |level| if level == "warn" { "warning" } else { level }).into();
    let log = Log { reader: Reader::first(args.input(), message.reach()), message, level, display: Display::new(args) };
    Ok(Plan::operator(log, [args.input().clone()]).stateless().named_fields_only())
}

struct Log {
    message: Expr,
    level: String,
    reader: Reader,
    display: Display,
}

impl Operator for Log {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let row = self.reader.read(tuple);
        out.reporter().log(&format!("{}: {}  {}", self.level, self.message.eval(&row), self.display.line(tuple)));
        out.pass(0, tuple);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use dsm_runtime::OperatorSpec;
    use serde_json::json;

    #[test]
    fn data_cannot_forge_a_line() {
        let log = OperatorSpec::new("log", "l").param("message", "\"in \" + room").param("level", "warn").input("s");
        let outcome = crate::harness()
            .feed("s", &["time ts", "string room"], &[json!({"ts": 0, "room": "a\nb"})])
            .with(log)
            .collect("l")
            .run();
        assert_eq!(outcome.log, [r#"warning: in a\nb  1970-01-01 00:00:00.000  room="a\nb""#]);
        assert_eq!(outcome.rows("l").len(), 1);
    }
}
