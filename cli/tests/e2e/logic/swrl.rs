use super::{HOME, PREFIXES, columns, home, refused, run};
use serde_json::json;

#[test]
fn rules_chain_through_the_ontology_and_their_tags_can_be_removed() {
    let rules =
        "swrl({ Fault(?t) ^ sensor(?t, ?s) ^ locatedIn(?s, ?r) ^ Room(?r) ^ differentFrom(?r, bath) -> place(?t, ?r)
        humidity(?t, ?h), swrlb:greaterThan(?h, $limit) -> home:Damp(?t).
        locatedIn($sensor, ?r) ^ maxHumidity(?r, 60) -> Strict($sensor) }, air)";
    let expected = json!([[true, null, false], [true, "http://example.org/home#hall", true], [false, null, null]]);
    assert_eq!(run(&format!("out(\"-\", {rules});"), &["Damp", "place", "Strict"]), expected);
    assert!(!home(&format!("out(\"-\", untag({rules}));")).dsm("run n.mdsl").ok().contains("Damp"));
}

#[test]
fn a_property_that_can_have_several_values_gives_them_all() {
    let rules = "swrl({ locatedIn($sensor, ?r) ^ window(?r, ?w) ^ area(?w, ?a) -> areas(this, ?a)
        locatedIn($sensor, ?r) ^ maxHumidity(?r, ?m) -> most(this, ?m)
        swrlb:greaterThan($humidity, 71) -> level(this, 'high')  swrlb:lessThanOrEqual($humidity, 71) -> level(this, 'low')
        swrlb:greaterThan($humidity, 71) -> advice(this, 'dry')  swrlb:greaterThan($humidity, 60) -> advice(this, 'air') }, air)";
    let expected =
        json!([[[1.0], 80.0, "low", ["air"]], [[2.0, 2.5], 60.0, "high", ["air", "dry"]], [[], null, null, []]]);
    assert_eq!(run(&format!("out(\"-\", {rules});"), &["areas", "most", "level", "advice"]), expected);
    let declared =
        home(&format!("stream one {{ float areas; }} one judged = {rules}; out(\"-\", judged);")).dsm("run n.mdsl");
    assert_eq!(columns(declared.says(0, &["`[float] areas;`"]), &["areas"]), json!([[1.0], [2.0], [null]]));
}

#[test]
fn built_ins_give_what_xpath_defines() {
    let cases = [
        ("add(?r, 9007199254740992, 1, 2)", json!(9007199254740995i64)),
        ("divide(?r, 1, 0)", json!(null)),
        ("divide(?r, 7, 2)", json!(3.5)),
        ("integerDivide(?r, -7, 2)", json!(-3)),
        ("mod(?r, -7, 2)", json!(-1)),
        ("pow(?r, 2, 10)", json!(1024.0)),
        ("round(?r, -2.5)", json!(-2)),
        ("roundHalfToEven(?r, 2.5)", json!(2)),
        ("abs(?r, -3)", json!(3)),
        ("add(?r, 1, 'a')", json!(null)),
        ("booleanNot(?r, false)", json!(true)),
        ("stringConcat(?r, 'a', 1, 'é')", json!("a1é")),
        ("substring(?r, 'äbcde', 1.5, 2.6)", json!("bcd")),
        ("substringAfter(?r, 'a/b/c', '/')", json!("b/c")),
        ("normalizeSpace(?r, ' a  b ')", json!("a b")),
        ("replace(?r, 'a1b22', '([0-9]+)', '<$1>')", json!("a<1>b<22>")),
        ("equal(?r, 1) ^ swrlb:matches('abc', '^a.c$') ^ swrlb:containsIgnoreCase('ABC', 'bc')", json!(1)),
        ("equal(?r, 1) ^ swrlb:lessThan('b', 'a')", json!(null)),
        ("addDayTimeDurationToDateTime(?r, $ts, 'PT1M'^^xsd:dayTimeDuration)", json!("1970-01-01T00:01:01.000Z")),
    ];
    let names: Vec<String> = (0..cases.len()).map(|number| format!("r{number}")).collect();
    let rules: Vec<_> =
        cases.iter().zip(&names).map(|((call, _), name)| format!("swrlb:{call} -> {name}(this, ?r)\n")).collect();
    let rows = run(
        &format!("out(\"-\", swrl({{ {} }}, air));", rules.concat()),
        &names.iter().map(|name| &**name).collect::<Vec<_>>(),
    );
    cases.iter().enumerate().for_each(|(at, (call, expected))| assert_eq!(rows[0][at], *expected, "{call}"));
}

#[test]
fn rules_are_found_in_an_ontology() {
    let rule = |builtin: &str| {
        format!(
            "{PREFIXES}{HOME} :t a swrl:Variable . :h a swrl:Variable .
            :wet a swrl:Imp ; swrl:head ([ a swrl:ClassAtom ; swrl:classPredicate :Damp ; swrl:argument1 :t ]) ; swrl:body (
              [ a swrl:ClassAtom ; swrl:classPredicate :Hygrometer ; swrl:argument1 :t ]
              [ a swrl:DatavaluedPropertyAtom ; swrl:propertyPredicate :humidity ; swrl:argument1 :t ; swrl:argument2 :h ]
              [ a swrl:BuiltinAtom ; swrl:builtin swrlb:{builtin} ; swrl:arguments (:h 50) ]) ."
        )
    };
    let folder = home(r#"out("-", swrl(about: sensor, air));"#);
    folder.dsm("check n.mdsl").says(2, &["has no rules"]);
    folder.write("home.ttl", &rule("greaterThan"));
    assert_eq!(columns(folder.dsm("run n.mdsl"), &["Damp"]), json!([[true], [false], [false]]));
    folder.write("home.ttl", &rule("member"));
    folder.dsm("check n.mdsl").says(2, &["home#wet", "`swrlb:member`"]);
}

#[test]
fn what_is_outside_the_subset_is_named_where_it_stands() {
    for (body, at, words) in [
        ("Room(?r) -> sqwrl:select(?r)", "sqwrl", "`sqwrl:select`"),
        ("swrlb:greaterThen($humidity, 1) -> A(this)", "swrlb", "did you mean `swrlb:greaterThan`"),
        ("Room(?r) ^ not Bathroom(?r) -> A(?r)", "not", "negation"),
        ("(window min 2)(?r) -> A(?r)", "(", "class expression"),
        ("Room(?r) -> swrlb:equal(?r, 1)", "swrlb", "built-in in a rule's head"),
        ("Room(?r) -> A(?s)", "A(", "nothing gives `?s` a value"),
        ("Rooom(?r) -> A(?r)", "Rooom", "did you mean `Room`"),
        ("Room($é) -> A(this)", "$", "unknown field"),
        ("Room(?r) -> humidity(this, 1)", "hum", "name of a field"),
    ] {
        refused("swrl", body, at, words);
    }
    let folder = home(r#"import "r.swrl"; x = swrl(air);"#);
    folder.write("r.swrl", "# one\nRoom(?r) ^ xsd:int(?r) -> A(?r)");
    folder.dsm("check n.mdsl").says(2, &["r.swrl:2:12", "data range"]);
    home("x = swrl({ home:Rooom(?r) -> A(?r) }, air);").dsm("check n.mdsl").says(0, &["did you mean `home:Room`"]);
}

#[test]
fn a_tuple_without_a_fixed_point_is_a_reject_and_the_run_goes_on() {
    let rules = "swrlb:greaterThan($humidity, 71) -> n(this, 0)  n(?t, ?n) ^ swrlb:add(?m, ?n, 1) -> n(?t, ?m)";
    let ran =
        home(&format!("out(\"-\", swrl({{ {rules} }}, air));")).dsm("run n.mdsl").says(0, &["more than 10000 facts"]);
    assert_eq!(columns(ran, &["humidity"]), json!([[70.0], [null]]));
}
