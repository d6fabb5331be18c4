//! What needs no Home Assistant: the check, the stand-ins, and the state that is saved.

use crate::support::{Folder, Ran, root};

const STREAMS: &str = r#"stream r { string room; float co2; [int] list; } r s = in("-"); stream e { float state; }"#;

#[track_caller]
fn passes(files: &[(&str, &str)]) -> String {
    let ran = Folder::with(files).dsm("test n.mdsl");
    assert!(ran.status == 0, "{}{}", ran.stdout, ran.stderr);
    ran.stdout
}

#[test]
fn the_example_passes_its_tests() {
    let mut command = Folder::with(&[]).command("test examples/home-assistant");
    let ran = Ran::from(command.current_dir(root()).output().unwrap());
    assert!(ran.status == 0, "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_state_that_is_unavailable_is_unknown_in_every_field() {
    passes(&[(
        "n.mdsl",
        r#"stream valve { string state; bool available; float degrees from "current_temperature"; }
           valve hall = ha("climate.hall");
           idle = hold(state != "heat", for: 10min, hall);
           warm = hold(degrees > 25, for: 10min, hall);
           test "it" {
             publish "climate.hall" {"state": "off", "current_temperature": 26};
             wait 5min;
             publish "climate.hall" "unavailable";
             wait 1h;
             expect hall {state: "off", available: true, degrees: 26}, {state: null, available: false, degrees: null};
             expect no idle;
             expect no warm;
           }"#,
    )]);
}

#[test]
fn a_restart_brings_the_last_state_at_its_time_and_with_its_age() {
    let printed = passes(&[(
        "n.mdsl",
        r#"stream door { string entity_id; bool state; } door doors = ha("binary_sensor.*");
           left_open = hold(state, for: 10min, by: entity_id, doors);
           ha_call("light.turn_on", payload: {entity_id: replace(entity_id, "binary_sensor", "light")}, filter(state, doors));
           test "it" {
             at "07:55";
             publish "binary_sensor.front" "on";
             expect "light.turn_on" {"entity_id": "light.front"};
             at "08:00";
             down 4h {
               at "08:02"; publish "binary_sensor.front" "off";
               at "09:00"; publish "binary_sensor.back" "on";
               at "11:58"; publish "binary_sensor.loft" "on", "off", "on";
             }
             expect left_open {entity_id: "binary_sensor.back", ts: "09:10"};
             expect "light.turn_on" {"entity_id": "light.loft"};
           }"#,
    )]);
    assert!(printed.contains("3 hours old"), "{printed}");
}

#[test]
fn an_entity_is_named_by_its_key_and_what_home_assistant_cannot_hold_is_a_reject() {
    let long = "x".repeat(256);
    let network = format!(
        r#"{STREAMS} ha_entity("CO2", value: co2, by: room, s);
           test "it" {{
             give s {{room: "a/b", co2: 900}}, {{co2: 1}}, {{room: "{long}"}}, {{room: "a/b"}};
             expect "CO2 a/b" {{"state": 900}}, {{"state": null}};
           }}"#
    );
    let printed = passes(&[("n.mdsl", &network)]);
    assert!(printed.contains("it is null") && printed.contains("longer than 255"), "{printed}");
}

#[test]
fn one_connection_serves_every_file_and_its_absence_is_explained() {
    let connection = r#"connection home_assistant = "http://127.0.0.1:1" { token: env("OURS") };"#;
    let source = r#"stream e { float state; } e hall = ha("sensor.hall"); out("-", hall);"#;
    for (main, other, cause) in [
        (connection, source, "`OURS` is not set"),
        (source, connection, "`OURS` is not set"),
        (source, "", "nothing says where Home Assistant is"),
        (source, r#"path home_assistant = "http://127.0.0.1:1";"#, "needs a token"),
    ] {
        let folder = Folder::with(&[("n.mdsl", &format!(r#"import "other.mdsl"; {main}"#)), ("other.mdsl", other)]);
        folder.dsm("check n.mdsl").ok();
        Ran::from(folder.command("run n.mdsl").env_clear().output().unwrap()).says(2, &[cause]);
    }
}

#[test]
fn mistakes_are_found_by_the_check() {
    for (statement, cause) in [
        (r#"e x = ha("Sensor.Hall");"#, "is no entity id"),
        (r#"e x = ha("hall");"#, "is no entity id"),
        (r#"e x = ha("a.b", location: "mqtt://hub");"#, "starts with `http://`"),
        (r#"e x = in("ha://hub/a.b", format: csv);"#, "does not apply to Home Assistant"),
        (r#"ha_call("turn_on", s);"#, "is no service"),
        (r#"ha_call("light.turn_on", payload: room, s);"#, "needs an object"),
        (r#"out("ha://hub/light.turn_on", s);"#, "needs an object"),
        (r#"ha_entity("CO2 {room}", value: co2, s);"#, "must be in `by:`"),
        (r#"ha_entity("CO2", value: list, s);"#, "can go in `attributes:`"),
        (r#"ha_entity("CO2", value: room, unit: "ppm", s);"#, "is for a value that is a number"),
        (r#"ha_entity("CO2", value: co2, last_reset: ts, s);"#, "needs `state_class: total`"),
        (r#"ha_entity("CO2", value: co2, broker: "hub", s);"#, "starts with `mqtt://`"),
    ] {
        Folder::with(&[("n.mdsl", &format!("{STREAMS} {statement}"))]).dsm("check n.mdsl").says(2, &[cause]);
    }
}
