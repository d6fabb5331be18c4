//! `equipment` as mDSL writes it, the conditions of `std/g36`, and the example that joins them.

use crate::controlled::Controlled;
use crate::support::{Folder, Ran, root};
use serde_json::{Value as Json, json};
use std::process::Command;

fn rows(lines: &str) -> Vec<Json> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_example_finds_the_faults_that_were_generated_as_the_manual_shows() {
    let script = format!("python3 simulate.py | '{}' run faults.mdsl", env!("CARGO_BIN_EXE_dsm"));
    let output = Command::new("sh").args(["-ec", &script]).current_dir(root().join("examples/air-handlers")).output();
    let printed = Ran::from(output.unwrap()).says(0, &["`Garage` is skipped"]).stdout;
    let faults: Vec<String> =
        printed.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()[1..4].join(" ")).collect();
    assert_eq!(faults, ["2027-05-04 North FC10", "2027-05-04 South FC13"]);
    assert!(std::fs::read_to_string(root().join("docs/equipment.md")).unwrap().contains(&printed), "{printed}");
}

/// A sound air handler in one of the operating states.
fn sound(state: u8) -> Json {
    let common = json!({"rat": 22, "heating_setpoint": 14, "cooling_setpoint": 14, "sat": 14, "after_cooling": 13,
        "heating_valve": 0, "cooling_valve": 0, "fan_status": 1, "fan_speed": 0.7, "duct_pressure": 250,
        "duct_setpoint": 250, "supply_flow": 5, "min_outdoor_flow": 2, "occupied": 1});
    let own = match state {
        1 => json!({"oat": -8, "mat": 10, "after_heating": 13, "heating_valve": 0.5, "outdoor_damper": 0.3}),
        2 => json!({"oat": 10, "mat": 13, "after_heating": 13, "outdoor_damper": 0.75}),
        3 => json!({"oat": 18, "mat": 18, "after_heating": 18, "cooling_valve": 0.5, "outdoor_damper": 1}),
        _ => json!({"oat": 32, "mat": 26, "after_heating": 26, "cooling_valve": 0.5, "outdoor_damper": 0.3}),
    };
    with(common, own)
}

fn with(mut row: Json, changes: Json) -> Json {
    row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    row
}

/// Runs a flow from `g36.conditions` on one tuple a minute of each air handler.
fn judge(flow: &str, minutes: i64, units: impl Fn(i64) -> Vec<Json>) -> Vec<Json> {
    let mut lines = String::new();
    for minute in 0..minutes {
        for (number, unit) in units(minute).into_iter().enumerate() {
            let about = json!({"ts": 1_800_000_000 + 60 * minute, "equipment": format!("a:{number}"), "name": number});
            lines += &format!("{}\n", with(unit, about));
        }
    }
    let fields: String = sound(1).as_object().unwrap().keys().map(|field| format!("float {field}; ")).collect();
    let network = format!(
        r#"import "std/g36"; stream unit {{ time ts; iri equipment; string name; {fields} }}
           unit units = in("units.jsonl"); units |> g36.{flow} |> out("-");"#
    );
    rows(&Folder::with(&[("n.mdsl", &network), ("units.jsonl", &lines)]).dsm("run n.mdsl").ok())
}

#[test]
fn each_condition_is_true_just_past_its_tolerance_and_only_in_its_states() {
    // The condition, its state, what else it needs, and a field with a value just within the limit and one just past it.
    let cases = [
        ("FC1", 4, json!({"fan_speed": 0.95}), "duct_pressure", 226.0, 224.0),
        ("FC2", 3, json!({}), "mat", 12.1, 11.9),
        ("FC3", 4, json!({}), "mat", 37.9, 38.1),
        ("FC5", 1, json!({}), "sat", 7.1, 6.9),
        ("FC6", 4, json!({}), "mat", 28.9, 29.1),
        ("FC6", 1, json!({}), "mat", 18.9, 19.1),
        ("FC7", 1, json!({"heating_valve": 1}), "sat", 13.1, 12.9),
        ("FC8", 2, json!({}), "sat", 17.1, 17.2),
        ("FC8", 2, json!({}), "sat", 10.9, 10.8),
        ("FC9", 2, json!({}), "oat", 16.9, 17.1),
        ("FC10", 3, json!({}), "mat", 22.2, 22.3),
        ("FC11", 3, json!({}), "oat", 9.1, 8.9),
        ("FC12", 4, json!({}), "sat", 30.9, 31.1),
        ("FC13", 3, json!({"cooling_valve": 1}), "sat", 14.9, 15.1),
        ("FC14", 1, json!({}), "after_cooling", 9.9, 9.8),
        ("FC15", 4, json!({}), "after_heating", 29.1, 29.2),
    ];
    let mut units: Vec<Json> = (1..=4).map(sound).collect();
    for (_, state, base, field, within, past) in &cases {
        units.extend([within, past].map(|value| with(with(sound(*state), base.clone()), json!({*field: value}))));
    }
    let found = judge("conditions(mode_delay: 0s, alarm_delay: 0s)", 1, |_| units.clone());
    let having = |unit: usize, status: &str| -> Vec<&str> {
        let its = found.iter().filter(|row| row["name"] == unit.to_string().as_str() && row["status"] == status);
        its.map(|row| row["condition"].as_str().unwrap()).collect()
    };
    let tested = ["5 6 7 14", "8 9 12 14 15", "10 11 12 13 15", "6 12 13 15"];
    for (unit, own) in tested.iter().enumerate() {
        assert_eq!(having(unit, "passed").join(" ").replace("FC", ""), format!("1 2 3 4 {own}"));
    }
    for (index, (condition, ..)) in cases.iter().enumerate() {
        assert!(having(4 + 2 * index, "passed").contains(condition), "{condition} within");
        assert!(having(5 + 2 * index, "fault").contains(condition), "{condition} past");
    }
}

#[test]
fn a_fault_waits_for_both_delays_and_a_lost_point_is_no_pass() {
    let unit = |minute| {
        let sat = Some(20).filter(|_| minute != 70);
        vec![with(sound(4), json!({"cooling_valve": 1, "sat": sat, "occupied": i32::from(minute < 110)}))]
    };
    let found = judge(r#"conditions() |> filter(condition == "FC13") |> changed(status)"#, 120, unit);
    let steps: Vec<String> = found
        .iter()
        .map(|row| format!("{} {}", &row["ts"].as_str().unwrap()[11..16], row["status"].as_str().unwrap()))
        .collect();
    let expected =
        ["08:00 idle", "08:30 pending", "09:00 fault", "09:10 missing", "09:11 pending", "09:41 fault", "09:50 idle"];
    assert_eq!(steps, expected);
    assert_eq!(found[3]["missing"], json!(["sat"]));
}

#[test]
fn a_day_tells_hunting_from_a_travelling_damper_and_names_what_it_could_not_test() {
    let units = |minute: i64| {
        let travelling = with(sound(3), json!({"outdoor_damper": 0.7}));
        vec![
            sound(if minute / 5 % 2 == 0 { 2 } else { 3 }),
            if minute % 12 == 0 { travelling } else { sound(if minute / 12 % 2 == 0 { 3 } else { 4 }) },
            with(sound(3), json!({"cooling_valve": null})),
            with(sound(3), json!({"fan_status": 0})),
        ]
    };
    let found = judge(r#"conditions() |> g36.daily() |> filter(condition == "FC4")"#, 100, units);
    let statuses: Json = found.iter().map(|row| json!([row["status"], row["missing"]])).collect();
    assert_eq!(statuses, json!([["fault", null], ["passed", null], ["missing", "cooling_valve"], ["idle", null]]));
}

const MODEL: &str = r#"@prefix : <a:> . @prefix brick: <https://brickschema.org/schema/Brick#> .
    @prefix ref: <https://brickschema.org/schema/Brick/ref#> . @prefix unit: <http://qudt.org/vocab/unit/> .
    :one a brick:AHU ; brick:hasPoint :t . :two a brick:AHU .
    :t a brick:Temperature_Sensor ; brick:hasUnit unit:DEG_F ; ref:hasExternalReference [ ref:hasTimeseriesId "t" ] .
    :u a brick:Temperature_Sensor ; brick:hasUnit unit:K ; ref:hasExternalReference [ ref:hasTimeseriesId "u" ] ."#;

fn network(call: &str) -> String {
    format!(
        r#"import "m.ttl"; stream reading {{ string point; float value; }} reading readings = in("-", format: "json");
           found, skipped = {call}; out("found.jsonl", found); out("skipped.jsonl", skipped);"#
    )
}

#[test]
fn a_reload_brings_in_the_equipment_that_the_model_has_gained() {
    let network = network("equipment(brick:AHU, t: brick:Temperature_Sensor, readings)");
    let running = Controlled::start(&[("n.mdsl", &network), ("m.ttl", MODEL)], "");
    running.feed("{\"point\": \"t\", \"value\": 68}\n");
    running.sees("found.jsonl", r#""name":"one","t":20"#);
    running.sees("skipped.jsonl", r#""name":"two","skipped":true,"reason":"`t`: it has no brick:Temperature_Sensor""#);
    running.folder.append("m.ttl", ":u brick:isPointOf :two .");
    running.reload().ok();
    running.feed("{\"point\": \"u\", \"value\": 274.15}\n");
    running.sees("found.jsonl", r#""name":"two","t":1"#);
    running.sees("skipped.jsonl", r#""name":"two","skipped":false"#);
}

#[test]
fn a_mistake_in_a_call_is_shown_where_it_stands() {
    let check = |call: &str| Folder::with(&[("n.mdsl", &network(call)), ("m.ttl", MODEL)]).dsm("check n.mdsl");
    check("equipment(brick:AHU, t: brick:Temperature_Sensor, stael: 5min, readings)").says(2, &["2:86", "`stale:`"]);
    check("equipment(brick:AHU, t: brick:Temperatur_Sensor, readings)").says(0, &["mean `brick:Temperature_Sensor`"]);
    check("equipment(brick:AHV, t: brick:Temperature_Sensor, readings)").says(0, &["mean `brick:AHU`"]);
    check("readings |> equipment(brik:AHU, t: brick:Temperature_Sensor)").says(2, &["unknown prefix `brik`"]);
    check("equipment(t: brick:Temperature_Sensor, readings)").says(2, &["needs `class`"]);
}
