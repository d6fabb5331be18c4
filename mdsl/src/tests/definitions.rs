//! What nested types, connections, functions and defined operators compile to.

use super::networks::{inputs, network, sound};
use super::{AIR, Memory, catalogue, compile, compile_files};
use crate::findings::Findings;
use crate::{standard, syntax};
use dsm_runtime::{Network, Param};
use std::path::Path;

const STUFFY: &str = "operator stuffy(float limit, duration span = 5min, reading input) {
    high = hold(co2 > limit, for: span, by: room, input);
    return high |> select(room, limit);
}";

fn param<'a>(network: &'a Network, operator: &str, name: &str) -> &'a Param {
    &network.operator(operator).unwrap().params[name]
}

fn messages(text: &str) -> Vec<String> {
    compile(&format!("{AIR}{text}")).diagnostics.into_iter().map(|diagnostic| diagnostic.message).collect()
}

#[test]
fn the_tree_has_every_statement_and_comment() {
    let text = "// one\nint n = 1 /* two */ + 2; string s = \"// no\";\nx = echo({ <http://a/b> // three\n}, y);";
    let file = syntax::parse(0, text, &mut Findings::default());
    let comments: Vec<_> = file.comments.iter().map(|site| &text[site.start..site.end]).collect();
    assert_eq!(comments, ["// one", "/* two */", "// three"]);
    let site = file.statements[1].site;
    assert_eq!((file.statements.len(), &text[site.start..site.end]), (3, "string s = \"// no\";"));
}

#[test]
fn new_keywords_are_still_names() {
    let network = network(
        "stream connection { float operator; } stream bytes { int function; } stream location { int n; }
         connection function = in(\"a.csv\"); bytes operator = in(\"b.csv\"); location return = in(\"c.csv\");
         location = filter(operator > 1, function); return |> print(); operator |> print(); bytes expression;
         expression = operator;",
    );
    assert_eq!(inputs(&network, "location"), [("function", 0)]);
    assert!(network.packages[""].variables.is_empty());
}

#[test]
fn a_stream_type_is_spelt_out_in_a_field() {
    let network = network(
        "stream tariff { [slot] slots from \"/data\"; slot best /* c */; bytes raw; }
         stream slot { time start; float eur from \"value\" // c\n }
         tariff t; t = select(slots = [{start: ts, eur: co2}], best = {start: ts, eur: co2}, raw = hex(room), air);",
    );
    let slot = "{ time start; float eur from \"value\"; }";
    let expected = [format!("[{slot}] slots from \"/data\""), format!("{slot} best"), "bytes raw".into()];
    assert_eq!(network.operator("t").unwrap().declared[&0], expected);
}

#[test]
fn an_imported_type_computes_with_the_names_of_its_own_file() {
    let library =
        b"float scale = 2; float raw = 0; function f(float x) = x; stream t { float raw; float y = f(raw) * scale; }";
    let main = format!("import \"lib.mdsl\"; {AIR} lib.t s = select(raw = co2, y = co2, air);");
    let network = sound(compile_files(&[("net.mdsl", main.as_bytes()), ("lib.mdsl", library)]));
    assert_eq!(network.operator("s").unwrap().declared[&0][1], "float y = lib.f(raw) * lib.scale");
}

#[test]
fn a_call_names_its_operators_and_values_after_itself() {
    let network = network(&format!("{STUFFY} last = print(hall); hall = air |> stuffy(900);"));
    let names: Vec<_> = network.operators.iter().map(|spec| &*spec.name).collect();
    assert_eq!(names, ["air", "hall.high", "hall", "last"]);
    assert_eq!(*param(&network, "hall", "fields"), Param::from(["room", "limit = `hall.limit`"]));
    let variables = &network.packages[""].variables;
    assert_eq!(variables.keys().collect::<Vec<_>>(), ["hall.limit", "hall.span"]);
    assert_eq!(variables["hall.span"].value, Param::from("5min"));
}

#[test]
fn an_edited_argument_renames_nothing_inside() {
    let operators = |limit| {
        let text = format!(
            "operator f(float x, reading s) {{ return s |> filter(co2 > x) |> print(); }} a = f({limit}, air);"
        );
        network(&text).operators
    };
    assert_eq!(operators(1), operators(2));
    assert!(operators(1)[1].name.starts_with("a.filter_"));
}

#[test]
fn outputs_lead_to_the_operators_that_give_them() {
    let network = network(
        "both = join(a, b, c); x = seq({ p in a; q in b; }, within: 1h, a, b); a, b, c = sort(air);
         operator sort(reading s) { high, low = split(co2 > 9, s); return low, pass(high), s; }
         operator pass(reading s) { low = print(s); return print(low); }",
    );
    assert_eq!(inputs(&network, "both"), [("a.high", 1), ("b", 0), ("air", 0)]);
    assert_eq!(inputs(&network, "b"), [("b.low", 0)]);
    assert_eq!(*param(&network, "x", "streams"), Param::from(["a", "b"]));
}

#[test]
fn an_expression_keeps_its_meaning() {
    let network = network(
        "operator f(expression e, expression key, reading s) {
           a = select(key, e, twice = e * 2, all = transform([1], co2 => co2 + e), own = transform([1], e => e), s);
           return seq({ first: e > 1; second: e > 2 /* e */ and room != \"e\"; }, by: key, within: 1h, s);
         }
         x = f(co2 + 1, room, air); y = f(abs(co2) // why
, room, air);",
    );
    let fields = [
        "room",
        "e = co2 + 1",
        "twice = (co2 + 1) * 2",
        "all = transform([1], co2_1 => co2_1 + (co2 + 1))",
        "own = transform([1], e => e)",
    ];
    assert_eq!(*param(&network, "x.a", "fields"), Param::from(fields));
    assert!(matches!(param(&network, "y.a", "fields"), Param::List(all) if all[2] == "twice = abs(co2) * 2".into()));
    let steps = " first: (co2 + 1) > 1; second: (co2 + 1) > 2 /* e */ and room != \"e\"; ";
    assert_eq!(*param(&network, "x", "steps"), Param::from(steps));
}

#[test]
fn an_imported_operator_sees_the_names_of_its_own_file() {
    let library = b"float limit = 5; function half(float x) = x / 2; stream t { float co2; }
        operator f(t s) { return filter(abs(half(co2)) > limit and sun_elevation(ts) < 0, s); }";
    let main = format!(
        "import \"lib.mdsl\"; location 50, 4; string limit = \"\"; function abs(string s) = s; {AIR} x = lib.f(air);"
    );
    let network = sound(compile_files(&[("net.mdsl", main.as_bytes()), ("lib.mdsl", library)]));
    let expected = "builtin.abs(lib.half(co2)) > lib.limit and sun_elevation(ts) < 0";
    assert_eq!(*param(&network, "x", "where"), Param::from(expected));
}

#[test]
fn a_definition_is_not_blamed_for_what_only_a_call_can_give() {
    let network = network(
        "operator f(string pattern, int n, duration span, path place, expression window, expression key, reading s) {
           duration half = span / 2;
           a = select(x = extract(room, pattern), y = round(co2, n), s);
           b = aggregate(m = avg(co2), window: batch(span), by: room, s);
           c = aggregate(m = avg(co2), window: window, by: key, s);
           d = silent(for: half, s);
           e = aggregate(q = quantile(co2, n / 100), window: sliding(span), s);
           g = seq({ a; not b for 2 * span: co2 > n; }, within: 3 * span, s);
           out(place, s);
           return in(place);
         }",
    );
    assert_eq!(network.operators.len(), 1);
    assert!(network.packages[""].variables.is_empty());
}

#[test]
fn every_standard_library_is_silent_and_makes_nothing() {
    for (name, _) in standard::FILES {
        let compilation = compile(&format!("import \"{name}\";"));
        assert_eq!(compilation.files, [Path::new("net.mdsl")]);
        assert_eq!(sound(compilation).operators, []);
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("std");
    assert_eq!(folder.read_dir().unwrap().count(), standard::FILES.len(), "a file in `std` is not listed");
}

#[test]
fn a_call_made_anew_replaces_all_of_the_running_one() {
    let running = network(&format!("{STUFFY} hall = stuffy(900, air); last = print(hall);"));
    let text = b"stream t {} operator f(t s) { inner = print(s); return inner; } hall = f(air);";
    let host = Memory(catalogue(), &[("edit.mdsl", text)]);
    let edited = sound(crate::compile_into(&running, Path::new("edit.mdsl"), &host));
    assert_eq!(edited.operators.iter().map(|spec| &*spec.name).collect::<Vec<_>>(), ["air", "hall.inner", "last"]);
    assert_eq!(inputs(&edited, "last"), [("hall.inner", 0)]);
}

#[test]
fn what_doubles_at_each_step_meets_a_limit() {
    let chain = |first: &str, step: &dyn Fn(usize) -> String, count| (1..count).map(step).collect::<String>() + first;
    let functions = |n| format!("function f{n}(int x) = f{0}(x) + f{0}(x);", n - 1);
    assert_eq!(messages(&chain("function f0(int x) = x;", &functions, 15)), ["`f11` is too large"]);
    let calls = |n| format!("function f{n}(int x) = f{}(x);", n - 1);
    assert!(messages(&chain("function f0(int x) = x;", &calls, 200))[0].contains("at most 16 deep"));
    let operators = |n| format!("operator f{n}(reading s) {{ return f{0}(f{0}(f{0}(s))); }}", n - 1);
    assert!(messages(&chain("operator f0(reading s) { return s; }", &operators, 15))[0].contains("8 MiB"));
    let expressions = |n| format!("operator f{n}(expression e) {{ f{}([e, e, e, e, e, e, e, e]); }}", n - 1);
    assert!(messages(&chain("operator f0(expression e) {}", &expressions, 15))[0].contains("8 MiB"));
    let nested = |n| format!("operator f{n}() {{ f{}(); }}", n - 1);
    assert!(messages(&chain("operator f0() {}", &nested, 18))[0].contains("at most 16 deep"));
    let types = |n| format!("stream t{n} {{ t{0} a; t{0} b; }}", n - 1);
    assert!(messages(&chain("stream t0 { int x; }", &types, 15))[0].contains("at most 1024 members"));
}
