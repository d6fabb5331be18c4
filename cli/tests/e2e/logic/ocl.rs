use super::{columns, home, refused, run};
use serde_json::json;

#[test]
fn expressions_are_true_false_or_undefined() {
    let holds = [
        "1 + 2 * 3 = 7 and 7 / 2 = 3.5 and 7 div 2 = 3 and (-7).mod(2) = -1 and (2.5).round().max(1) = 3",
        "not false and false or true",
        "(1 / 0 > 1 or true) and (false implies invalid) and (invalid implies true) and not (invalid and false)",
        "let a = 1, b : Real = a + 1 in if b > a then let a = 5 in a = 5 else false endif",
        "'ab' + 'é' = 'abé'.substring(1, 3) and 'abé'.size() = 3 and '12'.toInteger() = 12",
        "sensor.locatedIn.oclIsKindOf(Room) and self.sensor.locatedIn = home:bath and humidity.oclIsKindOf(Real)",
        "sensor.locatedIn.label = 'Bad' and sensor.window = null and sensor.window.oclIsUndefined()",
        "Room.allInstances().window->size() = 3 and hall.window.area->sum() = 4.5",
        "hall.window->select(area > 2)->includes(w3) and hall.window->reject(w | w.area > 2) = Set{w2}",
        "hall.window->collect(w | w.area * 2) = Bag{5, 4} and hall.window->isUnique(area)",
        "hall.window->forAll(a, b | a <> b implies a.area <> b.area) and Set{}->forAll(x | false)",
        "Set{0, 1}->exists(x | 1 / x = 1) and Set{1, 1.0}->size() = 1 and Bag{1, 1}->count(1) = 2",
        "humidity > limit and ts + 60 - ts = 60 and humidity->notEmpty()",
    ];
    let fails = [
        "true implies false",
        "true xor true",
        "humidity = null",
        "hall.oclIsKindOf(Bathroom)",
        "hall.window->one(area > 1)",
    ];
    let undefined =
        ["1 / 0 = 1", "null < 1", "hall.window.area > 1", "Set{0, 1}->forAll(x | 1 / x = 1)", "true and null"];
    let invariants: Vec<_> =
        [&holds[..], &fails, &undefined].concat().iter().map(|text| format!("inv `{text}`: {text}\n")).collect();
    let network =
        format!("ok, broken = ocl({{ {} }}, filter(humidity == 70, air)); out(\"-\", broken);", invariants.concat());
    let expected = [fails.map(|text| json!([text, false])), undefined.map(|text| json!([text, true]))].concat();
    assert_eq!(run(&network, &["invariant", "undefined"]), json!(expected));
}

#[test]
fn imported_invariants_apply_in_their_context() {
    let folder = home(r#"import "i.ocl"; ok, broken = ocl(about: sensor, air); out("-", ok);"#);
    folder.write(
        "i.ocl",
        "package home -- it's a comment\ncontext Hygrometer inv: humidity > self.locatedIn.maxHumidity\nendpackage",
    );
    assert_eq!(columns(folder.dsm("run n.mdsl"), &["humidity"]), json!([[72.5]]));
    folder.write("i.ocl", "context Hygrometer\n  def: x : Real = 1");
    folder.dsm("check n.mdsl").says(2, &["i.ocl:2:3", "`def`"]);
}

#[test]
fn what_is_outside_the_subset_is_named_where_it_stands() {
    for (body, at, words) in [
        ("inv a: hall.window->iterate(w; s = 0 | s)", "iterate", "`iterate` is not in the supported subset"),
        ("inv a: sensor.oclIsTypeOf(Room)", "ocl", "`oclIsTypeOf`"),
        ("pre a: true", "pre", "`pre`"),
        ("inv a: humidity@pre > 1", "@", "`@pre`"),
        ("inv a: Sequence{1}->notEmpty()", "Seq", "`Sequence{…}`"),
        ("inv a: humidty > 1", "hum", "did you mean `humidity`"),
        ("inv a: sensor.locatedIm = null", "loc", "did you mean `locatedIn`"),
        ("inv a: humidity > 'x'", "'", "expected a number, but this is a String"),
        ("inv a: humidity + 1", "hum", "expected a Boolean"),
        ("context Room inv a: true", "Room", "`about:`"),
    ] {
        refused("ocl", body, at, words);
    }
}

#[test]
fn depth_and_work_are_limited() {
    let folder = home(r#"import "i.ocl"; out("-", ocl(air));"#);
    for part in ["(", "not ", "true and ", "let a = 1 in ", "Set{1}->forAll(x | "] {
        folder.write("i.ocl", &format!("inv: {}true", part.repeat(20_000)));
        folder.dsm("check n.mdsl").says(2, &["at most 100 levels"]);
    }
    folder.write("i.ocl", &format!("inv: {}true{}", "(not ".repeat(48), ")".repeat(48)));
    assert_eq!(folder.dsm("run n.mdsl").ok().lines().count(), 3);
    folder.write(
        "i.ocl",
        &format!("inv: humidity <> 70 or {}true{}", "Bag{1, 2, 3}->forAll(x | ".repeat(30), ")".repeat(30)),
    );
    assert_eq!(folder.dsm("run n.mdsl").says(0, &["more than 1000000 steps"]).stdout.lines().count(), 2);
}
