use super::*;
use crate::tuple::{Reader, Tuple, Writer};
use crate::{Field, Problem, Schema, Type, Value, time};

pub(super) struct Brussels;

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

    fn location(&self) -> Option<crate::sun::Location> {
        crate::sun::Location::new(50.85, 4.35).ok()
    }

    fn env(&self, name: &str, default: Option<&str>) -> Result<Value<'static>, Problem> {
        Ok(Value::text(default.map_or(name.to_lowercase(), String::from)))
    }

    fn secret(&self, file: &str) -> Result<Value<'static>, Problem> {
        Ok(Value::text(std::fs::read_to_string(file).unwrap()))
    }
}

fn eval(text: &str) -> Result<String, Problem> {
    let fields = [
        ("n", Type::Int),
        ("big", Type::Int),
        ("x", Type::Float),
        ("room name", Type::String),
        ("in", Type::Bool),
        ("xs", parse_type("[float]").unwrap()),
        ("slots", parse_type("[{ time start; duration span; bytes raw; [string] notes; }]").unwrap()),
        ("gone", Type::Float),
    ];
    let schema = Schema::new(fields.map(|(name, ty)| Field::new(name, ty))).unwrap();
    let constant = |text| Compiler(&Brussels).constant(&parse(text).unwrap(), None).unwrap();
    let mut bytes = Vec::new();
    Writer::new(&mut bytes, &schema, 1_801_641_600_000)
        .push(&Value::Int(7))
        .push(&Value::Int((1 << 53) + 1))
        .float(2.5)
        .text("a_Küche")
        .push(&Value::Bool(true))
        .push(&constant("[3, null, 1]"))
        .push(&constant(r#"[null, {start: time(0), span: 1min, raw: hex("00ff"), notes: ["a", "ü"]}]"#));
    Tuple::checked(&bytes, &schema).unwrap();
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
        ("xs", "[3.0,null,1.0]"),
        ("xs[1] + xs[-1]", "4.0"),
        ("-xs[n - 6]", "-3.0"),
        ("coalesce(xs[4], xs[-4], xs[n - 7], xs[2], 9)", "9.0"),
        ("slots[2]", r#"{"start":"1970-01-01T00:00:00.000Z","span":60.0,"raw":"AP8=","notes":["a","ü"]}"#),
        ("slots[-1].span", "1min"),
        ("slots[1].notes[2]", "null"),
        ("transform(slots, s => s.notes[2] + `room name`)", r#"[null,"üa_Küche"]"#),
        ("transform([1, 2], a => transform(xs, (b, i) => a * i + n))", "[[8,9,10],[9,11,13]]"),
        ("transform(xs, x => x * 2)[1] + x", "8.5"),
        ("{a: {b: n}}.a.b", "7"),
        ("[n] + xs", "[7.0,3.0,null,1.0]"),
        ("if(in, [], xs)", "[]"),
        ("if(in, {a: n}, {a: x})", r#"{"a":7.0}"#),
        ("xs == [3, null, 1] and xs != [] and [1, 2] < [1, 2, 0]", "true"),
        ("sorted([[2, 1], [1, 9], [2, 0]])", "[[1,9],[2,0],[2,1]]"),
        ("sequence(1, big)", "null"),
        ("transform(sequence(1, 1000), i => sequence(n, 100000))", "null"),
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
        ("xs[0]", "0", "counted from 1"),
        ("n[1]", "n", "only a list has items"),
        ("slots[1].strat", "slots[1].strat", "did you mean `start`?"),
        ("slots.start", "slots.start", "transform(xs, x => x.start)"),
        ("[1, \"a\"]", "\"a\"", "a list cannot hold both"),
        ("if(in, 1, [])", "[]", "cannot be told"),
        ("{a: 1, a: 2}", "{a: 1, a: 2}", "two members"),
        ("keep(xs, x => x + 1)", "x + 1", "expected a condition"),
        ("keep(xs, x > 1)", "x > 1", "expected `x => …`"),
        ("abs(y => y)", "y => y", "cannot stand here"),
        ("length(n)", "n", "needs a string or a list or bytes"),
        ("avg(x)", "avg(x)", "sums up many tuples"),
        ("round()", "round()", "`round(x, [decimals])`"),
        ("between(ts, \"22:00\", \"6am\")", "\"6am\"", "no time of day"),
        ("time(\"1\", \"%H:%M\")", "\"%H:%M\"", "bad pattern"),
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
fn every_function_gives_what_its_examples_say() {
    let mut wrong = Vec::new();
    for function in families().iter().flat_map(|family| &family.functions) {
        let call = format!("{}(", function.name());
        assert!(!function.help.is_empty() && !function.examples.is_empty(), "{}", function.signature);
        for Example { expression, value } in &function.examples {
            assert!(expression.contains(&call), "{expression}");
            let expr = Compiler(&Brussels).compile(&parse(expression).unwrap(), &mut ());
            let expr = expr.unwrap_or_else(|problem| panic!("{expression}: {problem}"));
            let schema = Schema::new([Field::new("result", expr.ty().unwrap())]).unwrap();
            let mut bytes = Vec::new();
            Writer::new(&mut bytes, &schema, 0).push(&expr.eval(&()));
            let found = Tuple::checked(&bytes, &schema).unwrap().get(&schema, 1).to_json().to_string();
            wrong.extend((found != *value).then(|| format!("{expression} gives {found}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_arguments_make_a_function_panic_or_leave_its_type() {
    let arguments = [
        "null",
        "0",
        "1",
        "-1",
        "8",
        "64",
        "9223372036854775807",
        "-9223372036854775807 - 1",
        "1e308",
        "-0.5",
        "true",
        "\"\"",
        "\"ü\"",
        "\"24:00\"",
        "\"%Y\"",
        "\"week\"",
        "time(253402207199)",
        "time(-62135596800)",
        "1d",
        "hex(\"\")",
        "hex(\"ffffffffffffffffff\")",
        "[9223372036854775807, null, 1]",
        "[1s]",
        "slice([0.5], 2)",
        "[[\"a\"]]",
        "v => v",
        "v => true",
    ]
    .map(|text| parse(&format!("f({text})")).unwrap().children()[0].clone());
    let mut random = fastrand::Rng::with_seed(1);
    for name in function_names().filter(|&name| name != "secret" && name != "sequence") {
        for _ in 0..400 {
            let chosen = (0..random.usize(1..4)).map(|_| arguments[random.usize(..arguments.len())].clone());
            let call = Ast { syntax: Syntax::Call(name.into(), chosen.collect()), span: 0..0 };
            let Ok(expr) = Compiler(&Brussels).compile(&call, &mut ()) else { continue };
            let schema = Schema::new([Field::new("result", expr.ty().unwrap_or(Type::Bool))]).unwrap();
            let mut bytes = Vec::new();
            Writer::new(&mut bytes, &schema, 0).push(&expr.eval(&()));
            assert!(Tuple::checked(&bytes, &schema).is_ok(), "{call:?}");
        }
    }
}

#[test]
fn a_nested_type_is_stored_and_read_again() {
    let ty = parse_type("{ [{ int `a b`; }] rows; bytes raw; }").unwrap();
    assert_eq!(postcard::from_bytes::<Type>(&postcard::to_stdvec(&ty).unwrap()), Ok(ty));
    assert!(parse_type(&format!("{}int{}", "[".repeat(17), "]".repeat(17))).unwrap_err().message.contains("16 deep"));
}

#[test]
fn an_expression_in_a_body_ends_where_the_body_goes_on() {
    for (body, expression) in
        [("a: v > 5 until done;", "v > 5"), ("a: (x) /* ; */ ; b", "(x)"), ("a: f(\";\") }", "f(\";\")")]
    {
        assert_eq!(&body[parse_leading(body, 2).unwrap().span], expression);
    }
}

#[test]
fn declarations() {
    let from = |text| parse_declaration(text).unwrap().from;
    assert_eq!(from("float co2"), Selector::OwnName);
    assert_eq!(from("time ts from \"Date\" \"Time\";"), Selector::Names(vec!["Date".into(), "Time".into()]));
    assert_eq!(from("int from from 2"), Selector::Column(2));
    assert_eq!(from("string room from $topic[2]"), Selector::Special("topic".into(), Some(2)));
    assert!(matches!(from("time ts = time(stamp) - 30min;"), Selector::Computed(_)));
    assert!(matches!(from("float watts from holding(83, i16) * 0.1;"), Selector::Computed(_)));
    assert!(matches!(from("float watts from -0.1 * (input(1) + input(2))"), Selector::Computed(_)));
    assert!(parse_declaration("float watts from power").is_err());
    let slots = parse_declaration(r#"[{ time start; float eur from "value" }] slots from "/data""#).unwrap();
    assert_eq!(slots.ty.to_string(), "[{ time start; float eur; }]");
    assert_eq!(slots.members[1].from, Selector::Names(vec!["value".into()]));
    assert!(parse_declaration("flaot x").unwrap_err().to_string().contains("`float`"));
    assert!(parse_declaration("int x from 0").is_err());
}
