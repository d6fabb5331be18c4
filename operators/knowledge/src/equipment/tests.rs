//! `equipment` against a naive twin, and under changes of the model and of its call.

use dsm_harness::{Harness, Live};
use dsm_runtime::{Catalogue, OperatorSpec, Options};
use serde_json::{Value, json};

const PREFIXES: &str =
    "PREFIX brick: <https://brickschema.org/schema/Brick#> PREFIX unit: <http://qudt.org/vocab/unit/>
    PREFIX ref: <https://brickschema.org/schema/Brick/ref#> PREFIX bacnet: <http://data.ashrae.org/bacnet/2020#>
    PREFIX : <a:>";
const READING: &[&str] = &["time ts", "string point", "float value"];

/// A point of a thing, whose series has the point's name.
fn point(of: &str, name: &str, class: &str, unit: &str) -> String {
    let unit = if unit.is_empty() { String::new() } else { format!("brick:hasUnit unit:{unit} ;") };
    format!(
        ":{of} brick:hasPoint :{name} . :{name} a brick:{class} ; {unit} ref:hasExternalReference [ ref:hasTimeseriesId '{name}' ] ."
    )
}

fn update(name: &str, text: &str) -> OperatorSpec {
    OperatorSpec::new("assert", name)
        .param("update", format!("{PREFIXES} {text}"))
        .input(format!("{name}_time").as_str())
}

/// Has the store updated at this time.
fn update_at(harness: Harness, ts: i64, text: &str) -> Harness {
    let name = format!("at{}", ts + 1);
    harness.feed(&format!("{name}_time"), &["time ts"], &[json!({ "ts": ts })]).with(update(&name, text))
}

fn equipment(points: &[&str]) -> OperatorSpec {
    let points: Vec<String> = points.iter().map(|point| format!("{}\"", point.replacen(": ", " = \"", 1))).collect();
    OperatorSpec::new("equipment", "e").param("class", "brick:AHU").param("points", points).input("s")
}

fn building(model: &str, spec: OperatorSpec, fields: &[&str], rows: &[Value]) -> Harness {
    let harness = update_at(crate::harness(), -1, &format!("INSERT DATA {{ {model} }}"));
    harness.feed("s", fields, rows).with(spec).collect("e").collect_as("findings", "e", 1)
}

fn readings(all: &[(i64, &str, f64)]) -> Vec<Value> {
    all.iter().map(|(ts, point, value)| json!({"ts": ts, "point": point, "value": value})).collect()
}

/// These fields of each row.
fn cut(rows: &[Value], fields: &[&str]) -> Value {
    rows.iter().map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>()).collect()
}

#[test]
fn agrees_with_a_search_of_all_readings_at_every_millisecond() {
    const STALE: i64 = 9;
    let model = [
        ":one a brick:AHU . :two a brick:AHU . :two brick:hasPart :fan .".into(),
        point("one", "one_a", "A", "KiloW"),
        point("one", "one_b", "B", ""),
        point("two", "two_a", "A", "W"),
        point("fan", "two_b", "B", ""),
    ]
    .concat();
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ts = 0;
        let mut all = vec![(0, "one_a", Some(0.0)), (0, "two_a", Some(0.0))];
        all.extend((1..120).map(|n| {
            ts += [0, 0, 1, 2, 3, 14][random.usize(..6)];
            let name = ["one_a", "one_b", "two_a", "two_b", "other"][random.usize(..5)];
            (ts, name, Some(f64::from(n)).filter(|_| random.u8(..8) > 0))
        }));
        let every = (seed % 3 == 0).then_some(4);
        let is_on_change = seed % 2 == 0;

        let last = |names: &[&str], now| all.iter().rfind(|it| it.0 <= now && it.2.is_some() && names.contains(&it.1));
        let mut expected = Vec::new();
        for (name, a, b, factor) in [("one", "one_a", "one_b", 1000.0), ("two", "two_a", "two_b", 1.0)] {
            let values = |now: i64| {
                let is_fresh = |names: &[&str]| last(names, now).is_some_and(|it| now - it.0 < STALE);
                let is_b_fresh = if is_on_change { is_fresh(&[a, b]) } else { is_fresh(&[b]) };
                let value = |name, is_fresh: bool| last(&[name], now).filter(|_| is_fresh).and_then(|it| it.2);
                [value(a, is_fresh(&[a])).map(|a| a * factor), value(b, is_b_fresh)]
            };
            let is_due = |now: &i64| match every {
                Some(every) => now % every == 0 && (values(*now) != [None; 2] || values(now - every) != [None; 2]),
                None => last(&[a, b], *now).is_some_and(|it| it.0 == *now) || values(*now) != values(now - 1),
            };
            expected.extend((0..=ts).filter(is_due).map(|now| json!([now, name, values(now)[0], values(now)[1]])));
        }

        let mut spec = equipment(&["a: brick:A", "b: brick:B"]).param("stale", format!("{STALE}ms"));
        if let Some(every) = every {
            spec = spec.param("every", format!("{every}ms"));
        }
        if is_on_change {
            spec = spec.param("on_change", "b");
        }
        let rows: Vec<Value> =
            all.iter().map(|(ts, name, value)| json!({"ts": ts, "point": name, "value": value})).collect();
        let mut found = building(&model, spec, READING, &rows).check(seed..seed + 2).rows("e");
        found.sort_by_key(|row| row["name"].to_string());
        assert_eq!(cut(&found, &["ts", "name", "a", "b"]), Value::from(expected), "seed {seed}");
    }
}

#[test]
fn each_piece_that_is_skipped_has_its_reason() {
    let model = [
        ":good a brick:AHU . :bare a brick:AHU . :twice a brick:AHU . :unitless a brick:AHU . :wrong a brick:AHU ."
            .into(),
        ":unlinked a brick:AHU ; brick:hasPoint :loose . :loose a brick:T .".into(),
        point("good", "t", "T", "DEG_F"),
        point("good", "u1", "U", ""),
        point("good", "u2", "U", ""),
        point("twice", "t1", "T", "K"),
        point("twice", "t2", "T", "K"),
        point("unitless", "t3", "T", ""),
        point("wrong", "t4", "T", "PA"),
    ];
    let spec = equipment(&["t: brick:T in unit:DEG_C", "u: brick:U or null", "v: brick:V or null"]);
    let outcome = building(&model.concat(), spec, READING, &readings(&[(0, "t", 68.0), (0, "t4", 1.0)])).check(0..4);
    assert_eq!(cut(&outcome.rows("e"), &["equipment", "t", "u", "v"]), json!([["a:good", 20.0, null, null]]));
    let expected = json!([
        ["bare", true, "`t`: it has no brick:T"],
        ["good", false, "`u`: 2 points fit brick:U, such as `u1` and `u2`"],
        ["twice", true, "`t`: 2 points fit brick:T, such as `t1` and `t2`"],
        ["unitless", true, "`t`: `t3` has no `brick:hasUnit`, so it cannot be given in unit:DEG_C"],
        [
            "unlinked",
            true,
            "`t`: `loose` has no external reference to a series, or to the present value of a BACnet object"
        ],
        ["wrong", true, "`t`: `t4` is in unit:PA, which cannot be converted to unit:DEG_C"],
    ]);
    assert_eq!(cut(&outcome.rows("findings"), &["name", "skipped", "reason"]), expected);
}

#[test]
fn a_field_never_mixes_units() {
    let run = |units: [&str; 2], field: &str| {
        let model = ":x a brick:AHU . :y a brick:AHU .".to_string()
            + &point("x", "p", "P", units[0])
            + &point("y", "q", "P", units[1]);
        let rows = readings(&[(0, "p", 50.0), (0, "q", 0.5)]);
        cut(&building(&model, equipment(&[field]), READING, &rows).run().rows("e"), &["p"])
    };
    assert_eq!(run(["PERCENT", "UNITLESS"], "p: brick:P"), json!([]));
    assert_eq!(run(["PERCENT", "UNITLESS"], "p: brick:P in unit:PERCENT"), json!([[50.0], [50.0]]));
    assert_eq!(run(["DEG_F", ""], "p: brick:P"), json!([[10.0]]));
    assert_eq!(run(["PPM", "PPM"], "p: brick:P"), json!([[50.0], [0.5]]));
}

#[test]
fn a_selector_finds_the_nearest_and_plainest_point() {
    let model = [
        ":x a brick:RTU ; brick:hasPart :coil . brick:RTU <http://www.w3.org/2000/01/rdf-schema#subClassOf> brick:AHU .".into(),
        ":x <http://www.w3.org/2002/07/owl#sameAs> :y . :coil a brick:Coil ; brick:hasPart :valve . :valve brick:hasPart :x .".into(),
        "brick:Narrow <http://www.w3.org/2000/01/rdf-schema#subClassOf> brick:T .".into(),
        point("x", "plain", "T", ""),
        point("x", "narrow", "Narrow", ""),
        point("valve", "deep", "T", ""),
        point("roof", "outside", "Outside", ""),
    ];
    let spec = equipment(&[
        "a: brick:T",
        "b: brick:Coil/brick:T",
        "c: brick:None or brick:Narrow",
        "d: brick:Outside or any brick:Outside",
        "e: brick:Narrow except brick:T or null",
    ]);
    let rows = readings(&[(0, "plain", 1.0), (0, "narrow", 2.0), (0, "deep", 3.0), (0, "outside", 4.0)]);
    let found = building(&model.concat(), spec, READING, &rows).run().rows("e");
    assert_eq!(cut(&found, &["name", "a", "b", "c", "d", "e"]), json!([["x", 1.0, 3.0, 2.0, 4.0, null]]));
}

#[test]
fn bacnet_objects_are_told_apart_by_their_device() {
    let model =
        ":x a brick:AHU ; brick:hasPoint :p . :y a brick:AHU . :q brick:isPointOf :y . :d bacnet:device-instance 7 .
        :p a brick:T ; ref:hasExternalReference [ bacnet:object-identifier 'analogInput,3' ; bacnet:objectOf :d ] .
        :q a brick:T ; ref:hasExternalReference [ ref:BACnetURI 'bacnet://8/analog-input,3/present-value' ] ,
            [ ref:BACnetURI 'bacnet://8/analog-input,4/reliability' ] .";
    let reading = |device, point, value| json!({"ts": 0, "device": device, "point": point, "value": value});
    let rows = [(7, "analog-input:3"), (8, "analog-input,3"), (9, "analog-input:3"), (8, "analog-input:4")];
    let rows = rows.map(|(device, point)| reading(device, point, if point.ends_with('4') { 0 } else { device }));
    let run = |fields: &[&str]| building(model, equipment(&["t: brick:T"]), fields, &rows).run();
    let told = run(&["time ts", "int device", "string point", "int value"]);
    assert_eq!(cut(&told.rows("e"), &["name", "t"]), json!([["x", 7.0], ["y", 8.0]]));
    let wide = [7, 8].map(|device| json!({"ts": 0, "device": device, "analog-input:3": device}));
    let wide = building(model, equipment(&["t: brick:T"]), &["time ts", "int device", "float `analog-input:3`"], &wide);
    assert_eq!(wide.run().rows("e"), told.rows("e"));
    let untold = run(&["time ts", "string point", "int value"]);
    assert!(untold.rows("e").is_empty() && untold.rows("findings")[0]["reason"].to_string().contains("`source:`"));
}

#[test]
fn it_follows_a_change_of_the_model() {
    let model = ":x a brick:AHU . :y a brick:AHU . :z a brick:AHU .".to_string()
        + &point("x", "xa", "A", "W")
        + &point("x", "xb", "B", "W")
        + &point("z", "za", "A", "W");
    let added = point("y", "ya", "A", "W");
    let change = format!(
        "DELETE DATA {{ :z a brick:AHU . :xb brick:hasUnit unit:W }}; INSERT DATA {{ {added} :xb brick:hasUnit unit:KiloW }}"
    );
    let rows =
        readings(&[(0, "xa", 1.0), (0, "xb", 2.0), (1, "ya", 3.0), (1, "za", 4.0), (9, "ya", 5.0), (10, "xa", 6.0)]);
    let harness = building(&model, equipment(&["a: brick:A", "b: brick:B or null"]), READING, &rows);
    let outcome = update_at(harness, 5, &change).check(0..8);
    let expected = json!([
        [0, "x", 1.0, 2.0],
        [1, "z", 4.0, null],
        [9, "z", null, null],
        [9, "y", 5.0, null],
        [10, "x", 6.0, 2000.0]
    ]);
    assert_eq!(cut(&outcome.rows("e"), &["ts", "name", "a", "b"]), expected);
    assert_eq!(cut(&outcome.rows("findings"), &["name", "skipped"]), json!([["y", true], ["y", false]]));
}

#[test]
fn an_edit_keeps_the_values_of_the_points_that_remain() {
    let mut catalogue = Catalogue::from_iter(dsm_operators::declarations());
    crate::add_to(&mut catalogue);
    let model = ":x a brick:AHU .".to_string() + &point("x", "p", "A", "DEG_C") + &point("x", "q", "B", "");
    let network = |points: &[&str], collector: &str| {
        [
            OperatorSpec::new("push", "model_time").declare(&["int n"]),
            update("model", &format!("INSERT DATA {{ {model} }}")),
            OperatorSpec::new("push", "s").declare(&["string point", "float value"]),
            equipment(points),
            OperatorSpec::new("collect", collector).input("e"),
        ]
    };
    let mut live = Live::new(catalogue, Options::default(), 1_800_000_000_000);
    live.apply(&network(&["a: brick:A"], "before")).unwrap();
    live.push("model_time", &[json!({"n": 1})]);
    live.advance(10);
    live.push("s", &[json!({"point": "p", "value": 20.0})]);
    live.advance(10);
    live.apply(&network(&["b: brick:B", "renamed: brick:A in unit:DEG_F"], "c")).unwrap();
    live.advance(10);
    assert_eq!(live.rows("c").last().unwrap()["renamed"], 68.0);
    live.advance(30 * 60_000);
    assert_eq!(live.rows("c").last().unwrap()["renamed"], Value::Null);
}

#[test]
fn mistakes_in_a_call_are_named() {
    let error = |spec: OperatorSpec| building("", spec, READING, &[]).try_run().unwrap_err();
    assert!(error(equipment(&["t: brik:T"])).contains("did you mean `brick`"));
    assert!(error(equipment(&["t: brick:T and brick:U"])).contains("`and` cannot stand here"));
    assert!(error(equipment(&["t: brick:T in unit:deg_f"])).contains("unknown unit `deg_f`"));
    assert!(error(equipment(&["t: brick:T or"])).contains("expected a prefixed name at the end"));
    assert!(error(equipment(&["t: <a:b>c>"])).contains("is not an IRI"));
    assert!(error(equipment(&["name: brick:T"])).contains("two fields named `name`"));
    assert!(error(equipment(&["t: brick:T"]).param("on_change", "u")).contains("unknown point `u`"));
    assert!(error(equipment(&["t: brick:T"]).param("value", "point")).contains("a number or a bool"));
}
