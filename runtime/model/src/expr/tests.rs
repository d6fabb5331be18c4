use super::*;
use crate::tuple::{Reader, Tuple, Writer};
use crate::{Field, Problem, Schema, Type, Value, time};

struct Brussels;

impl Constants for Brussels {
    fn zone(&self) -> jiff::tz::TimeZone {
        time::zone("Europe/Brussels").unwrap()
    }

    fn variable(&self, path: &[String]) -> Option<(Value<'static>, Type)> {
        (path == ["limit"]).then_some((Value::Float(10.0), Type::Float))
    }

    fn names(&self) -> Vec<String> {
        vec!["limit".into()]
    }

    fn env(&self, name: &str) -> Result<Value<'static>, Problem> {
        Ok(Value::text(name.to_lowercase()))
    }
}

fn eval(text: &str) -> Result<String, Problem> {
    let fields = [
        ("n", Type::Int),
        ("big", Type::Int),
        ("x", Type::Float),
        ("room name", Type::String),
        ("in", Type::Bool),
        ("gone", Type::Float),
    ];
    let schema = Schema::new(fields.map(|(name, ty)| Field::new(name, ty))).unwrap();
    let mut bytes = Vec::new();
    Writer::new(&mut bytes, &schema, 1_801_641_600_000)
        .push(&Value::Int(7))
        .push(&Value::Int((1 << 53) + 1))
        .float(2.5)
        .text("a_Küche")
        .push(&Value::Bool(true));
    let expr = Compiler(&Brussels).compile(&parse(text)?, &mut &schema)?;
    let mut reader = Reader::first(&schema, expr.reach());
    Ok(expr.eval(&reader.read(Tuple::new(&bytes))).to_string())
}

#[test]
fn values() {
    let cases = [
        ("1 + 2 * 3 - -n", "14"),
        ("n / 2", "3.5"),
        ("-n % 4", "-3"),
        ("n / 0", "null"),
        ("n % 0", "null"),
        ("big * big", "null"),
        ("sqrt(-x)", "null"),
        ("big > 9007199254740992.0", "true"),
        ("big == 9007199254740992", "false"),
        ("x < limit and not n == 8", "true"),
        ("gone > 1", "null"),
        ("not gone > 1", "null"),
        ("gone > 1 or in", "true"),
        ("gone > 1 and in", "null"),
        ("gone > 1 and not in", "false"),
        ("gone + 1 is null == in", "true"),
        ("n is not null", "true"),
        ("n in [9, 7.0, 1]", "true"),
        ("n in [1, gone]", "null"),
        ("n not in [1, 2]", "true"),
        ("7 in [n]", "true"),
        ("if(gone > 1, 1, x)", "2.5"),
        ("coalesce(gone, n)", "7.0"),
        ("least(n, gone, x)", "2.5"),
        ("greatest(n, 9)", "9"),
        ("round(x) + round(-x) + round(1.256, 2)", "1.26"),
        ("round(1250, -2)", "1300"),
        ("floor(-x) + ceil(x)", "0.0"),
        ("int(\" 12.9\") + int(in) + int(-x)", "11"),
        ("float(\"nan\")", "null"),
        ("upper(part(`room name`, \"_\", 2)) + string(n)", "KÜCHE7"),
        ("part(`room name`, \"_\", 3)", "null"),
        ("length(`room name`)", "7"),
        ("matches(`room name`, \"^a_K\") and ends_with(trim(\" ab \"), \"b\")", "true"),
        ("replace(\"a.b.c\", \".\", \"\\u002f\")", "a/b/c"),
        ("ts + 2 days - ts", "2d"),
        ("seconds(1.5min * 2) /* three minutes */ // in all", "180.0"),
        ("1h / 30min", "2.0"),
        ("hour(ts) * 10 + weekday(ts)", "93"),
        ("format(ts, \"%d.%m. %H:%M\")", "03.02. 09:00"),
        ("ts == \"2027-02-03 09:00\"", "true"),
        ("ts + 3000000d", "null"),
        ("env(\"HOME\")", "home"),
    ];
    for (text, expected) in cases {
        assert_eq!(eval(text).map_err(|problem| problem.to_string()).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let cases = [
        ("1 + limt > 2", "limt", "did you mean `limit`?"),
        ("x > \"high\"", "x > \"high\"", "cannot compare a float with a string"),
        ("in and n", "n", "expected a condition"),
        ("n = 1", "=", "compare with `==`"),
        ("in && in", "&", "write `and`"),
        ("n >", "", "expected a value"),
        ("5 parsecs", "5 parsecs", "unknown unit"),
        ("lower(n)", "n", "needs a string"),
        ("sqr(x)", "sqr(x)", "did you mean `sqrt`?"),
        ("matches(\"a\", \"(\")", "\"(\"", "bad pattern"),
        ("if(in, 1, \"a\")", "\"a\"", "cannot give both"),
        ("ts > \"noon\"", "\"noon\"", "not a time"),
        ("99999999999999999999", "99999999999999999999", "too large"),
    ];
    for (text, place, cause) in cases {
        let problem = eval(text).unwrap_err();
        assert_eq!(&text[problem.span.clone().unwrap()], place, "{text}");
        assert!(problem.to_string().contains(cause), "{text}: {problem}");
    }
}

#[test]
fn size_is_limited_and_the_limits_fit_the_stack() {
    assert!(eval(&"(".repeat(100_000)).unwrap_err().message.contains("nested"));
    assert!(eval(&("-".repeat(10_000) + "1")).unwrap_err().message.contains("at most"));
    assert_eq!(eval(&format!("{}n{}", "abs(".repeat(MAX_NESTING), ")".repeat(MAX_NESTING))).unwrap(), "7");
    assert_eq!(eval(&("n + ".repeat(200) + "0")).unwrap(), "1400");
    assert!(eval(&"abs([(".repeat(MAX_NESTING / 3)).unwrap_err().message.contains("expected"));
}

#[test]
fn declarations() {
    let from = |text| parse_declaration(text).unwrap().from;
    assert_eq!(from("float co2"), Selector::OwnName);
    assert_eq!(from("time ts from \"Date\" \"Time\";"), Selector::Names(vec!["Date".into(), "Time".into()]));
    assert_eq!(from("int from from 2"), Selector::Column(2));
    assert_eq!(from("string room from $topic[2]"), Selector::Special("topic".into(), Some(2)));
    assert!(parse_declaration("flaot x").unwrap_err().to_string().contains("`float`"));
    assert!(parse_declaration("int x from 0").is_err());
}

#[test]
fn fuzz_expressions() {
    let mut seeds = dsm_harness::literals(include_str!("tests.rs"));
    seeds.retain(|text| eval(text).is_ok() || parse_declaration(text).is_ok());
    let words = function_names().map(|name| format!("{name} ")).collect::<String>();
    dsm_harness::Fuzzer::text("expressions", seeds, &(words + "+ - * / % , ts big gone 9999d 1mo")).run(
        2000,
        |bytes| {
            let text = String::from_utf8_lossy(bytes);
            let problems = [eval(&text).err(), parse_declaration(&text).err(), parse_definition(&text).err()];
            for span in problems.iter().flatten().filter_map(|problem| problem.span.clone()) {
                assert!(text.get(span).is_some(), "an error's place is not in the text");
            }
            problems[0].is_none()
        },
    );
}
