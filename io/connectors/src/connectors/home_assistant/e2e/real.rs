//! Against a real Home Assistant.

use super::Hass;
use crate::connectors::reload;
use crate::support::{Ran, Running, eventually, root};
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use std::fs::File;
use std::io::Write;
use std::process::Stdio;

const RUN: &str = "run n.mdsl --state state --control control --rejects rejects";

impl Hass {
    /// Runs `dsm` in the broker's folder, with the environment that leads to this Home Assistant.
    fn dsm(&self, arguments: &str) -> Running {
        let folder = &self.hub.folder;
        let file = |name| File::options().create(true).append(true).open(folder.path(name)).unwrap();
        let mut command = folder.command(arguments);
        command.env("HASS_SERVER", format!("http://127.0.0.1:{}/", self.port)).env("HASS_TOKEN", &self.token);
        Running(command.stdin(Stdio::piped()).stdout(file("n.out")).stderr(file("n.err")).spawn().unwrap())
    }

    #[track_caller]
    fn shows(&self, entity_id: &str, state: &str) {
        eventually(&format!("{entity_id} to be {state}"), || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.get(entity_id)["state"] == state
        });
    }

    /// Waits until a file has as many rows as are expected, and compares these fields of each.
    #[track_caller]
    fn wrote(&self, file: &str, fields: &[&str], expected: &[Json]) {
        eventually(file, || self.hub.count(file, "\n") >= expected.len());
        let row = |line| {
            let row: Json = serde_json::from_str(line).unwrap();
            fields.iter().map(|field| row[field].clone()).collect::<Json>()
        };
        assert_eq!(self.hub.folder.read(file).lines().map(row).collect::<Vec<_>>(), expected);
    }
}

fn feed(dsm: &mut Running, record: Json) {
    writeln!(dsm.0.stdin.as_mut().unwrap(), "{record}").unwrap();
}

#[test]
#[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
fn each_state_comes_once_across_edits_and_restarts_of_either_side() {
    let mut hass = Hass::up();
    let network = r#"stream r { string entity_id; string state; int level; }
        r s = ha("sensor.hall_*, input_boolean.lamp, light.nowhere"); out("read.jsonl", s); out("link", status(s));"#;
    hass.hub.folder.write("n.mdsl", network);
    hass.set("sensor.hall_a", "1", json!({ "level": 7 }));
    hass.set("sensor.loft_a", "9", json!({}));
    let dsm = hass.dsm(RUN);
    let mut rows = Vec::new();
    let mut gains = |hass: &Hass, more: &[Json]| {
        rows.extend_from_slice(more);
        hass.wrote("read.jsonl", &["entity_id", "state", "level"], &rows);
    };
    gains(&hass, &[json!(["input_boolean.lamp", "off", null]), json!(["sensor.hall_a", "1", 7])]);
    hass.hub.wait("n.err", "no entity matches `light.nowhere`");

    // An attribute that no field reads gives no tuple.
    hass.set("sensor.hall_a", "1", json!({ "level": 7, "signal": 3 }));
    hass.set("sensor.hall_a", "1", json!({ "level": 8 }));
    hass.set("sensor.hall_a", "unavailable", json!({}));
    hass.set("sensor.hall_b", "2", json!({}));
    gains(
        &hass,
        &[json!(["sensor.hall_a", "1", 8]), json!(["sensor.hall_a", null, null]), json!(["sensor.hall_b", "2", null])],
    );

    drop(dsm);
    hass.set("sensor.hall_a", "3", json!({}));
    hass.set("sensor.hall_a", "4", json!({}));
    let _dsm = hass.dsm(RUN);
    gains(&hass, &[json!(["sensor.hall_a", "4", null])]);

    // Only the new output gets the present states.
    reload(&hass.hub.folder, &format!(r#"{network} out("new.jsonl", select(state, s));"#));
    hass.wrote("new.jsonl", &["state"], &[json!(["off"]), json!(["2"]), json!(["4"])]);
    reload(&hass.hub.folder, &network.replace("light.nowhere", "sensor.loft_?"));
    gains(&hass, &[json!(["sensor.loft_a", "9", null])]);
    hass.ask("DELETE", "states/sensor.loft_a", "");
    gains(&hass, &[json!(["sensor.loft_a", null, null])]);

    hass.stop();
    hass.hub.wait("link", "false");
    hass.start();
    eventually("the connection", || hass.hub.folder.read("link").ends_with("true}\n"));
    hass.set("sensor.hall_b", "2", json!({}));
    hass.set("sensor.hall_b", "5", json!({}));
    gains(&hass, &[json!(["sensor.hall_b", "5", null])]);
}

#[test]
#[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
fn a_failed_call_is_a_reject_and_a_stale_one_is_not_made() {
    let hass = Hass::up();
    let folder = &hass.hub.folder;
    folder.write(
        "n.mdsl",
        r#"stream r { string domain; string service; string id; } r s = in("-");
           ha_call("{domain}.{service}", payload: {entity_id: id}, filter(id is not null, s));
           ha_call("{domain}.{service}", filter(id is null, s));
           stream door { bool state; } door front = ha("binary_sensor.front");
           ha_call("input_boolean.toggle", payload: {entity_id: "input_boolean.lamp"}, expire: 2s, filter(state, front));"#,
    );
    let mut dsm = hass.dsm(RUN);
    let mut call = |service: &str, id: Option<&str>| {
        let (domain, service) = service.split_once('.').unwrap();
        feed(&mut dsm, json!({ "domain": domain, "service": service, "id": id }));
    };
    hass.set("input_boolean.gone", "unavailable", json!({}));
    for (service, id, cause) in [
        ("light.explode", None, "Service light.explode not found"),
        ("input_boolean.turn_on", Some("no id"), "the call failed: Entity ID no id is an invalid entity ID"),
        ("input_boolean.turn_on", Some("input_boolean.lump"), "there is no entity `input_boolean.lump`"),
        ("input_boolean.turn_on", Some("input_boolean.gone"), "`input_boolean.gone` is unavailable"),
    ] {
        call(service, id);
        hass.hub.wait("rejects", cause);
    }

    // The script fails after its delay, which holds up no other call.
    call("script.slow_failure", None);
    hass.shows("script.slow_failure", "on");
    call("input_boolean.turn_on", Some("input_boolean.lamp"));
    hass.shows("input_boolean.lamp", "on");
    hass.hub.wait("rejects", "no_such_service");
    assert_eq!(hass.hub.count("rejects", "\n"), 5);

    hass.set("binary_sensor.front", "on", json!({}));
    hass.shows("input_boolean.lamp", "off");
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    folder
        .write("n.mdsl", &folder.read("n.mdsl").replace("front = ", "back = ").replace("state, front", "state, back"));
    std::thread::sleep(std::time::Duration::from_secs(3));
    let _dsm = hass.dsm(RUN);
    hass.hub.wait("rejects", "the command is stale");
    assert_eq!(hass.get("input_boolean.lamp")["state"], "off");
}

#[test]
#[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
fn calls_wait_until_a_restart_has_brought_their_services_and_entities() {
    let mut hass = Hass::up();
    let network = r#"stream r { string service; string id; } r s = in("-");
        ha_call("input_boolean.{service}", payload: {entity_id: "input_boolean." + id}, expire: never, s);"#;
    hass.hub.folder.write("n.mdsl", network);
    hass.stop();
    let mut dsm = hass.dsm(RUN);
    for (service, id) in [("turn_on", "lamp"), ("turn_on", "late"), ("turn_off", "lamp")] {
        feed(&mut dsm, json!({ "service": service, "id": id }));
    }
    hass.hub.folder.write("hass/slow", "");
    hass.start();
    hass.shows("input_boolean.lamp", "on");
    hass.set("input_boolean.late", "off", json!({}));
    hass.shows("input_boolean.lamp", "off");
    assert_eq!(hass.hub.folder.read("rejects"), "");
}

#[test]
#[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
fn entities_appear_for_each_key_and_are_announced_again() {
    let hass = Hass::up();
    let network = format!(
        r#"connection home_assistant = "http://127.0.0.1:1" {{ broker: "mqtt://{}" }};
           stream r {{ string room; float co2; }} r s = in("-");
           ha_entity("CO2", value: co2, unit: "ppm", state_class: measurement, attributes: {{room: room}}, by: room, s);
           ha_entity("{{room}} is stuffy", value: co2 > 1000, by: room, s);
           ha_entity("Last report", value: time("2027-01-04T08:00Z"), s);
           ha_entity("Aired for", value: 90s, s);
           ha_entity("Last room", value: room, s);"#,
        hass.hub.address()
    );
    hass.hub.folder.write("n.mdsl", &network);
    let mut dsm = hass.dsm(RUN);
    feed(&mut dsm, json!({ "room": "Küche/#", "co2": 1200 }));
    feed(&mut dsm, json!({ "room": "hall {{ 1 }}", "co2": null }));
    let shown = [
        ("sensor.co2_kuche", "1200.0"),
        ("sensor.co2_hall_1", "unknown"),
        ("binary_sensor.kuche_is_stuffy", "on"),
        ("binary_sensor.hall_1_is_stuffy", "unknown"),
        ("sensor.last_report", "2027-01-04T08:00:00+00:00"),
        ("sensor.aired_for", "90.0"),
        ("sensor.last_room", "hall {{ 1 }}"),
    ];
    let shows_all = || shown.iter().for_each(|(entity_id, state)| hass.shows(entity_id, state));
    shows_all();
    let attributes = &hass.get("sensor.co2_kuche")["attributes"];
    assert_eq!([&attributes["unit_of_measurement"], &attributes["room"]], ["ppm", "Küche/#"]);

    // An edit leaves the connection, and so the entity, as it is.
    let changed = hass.get("sensor.co2_kuche")["last_changed"].clone();
    reload(&hass.hub.folder, &network.replace("unit: \"ppm\"", "unit: \"ppm\", device_class: \"carbon_dioxide\""));
    eventually("the class", || hass.get("sensor.co2_kuche")["attributes"]["device_class"] == "carbon_dioxide");
    assert_eq!(hass.get("sensor.co2_kuche")["last_changed"], changed);
    assert!(!hass.hub.folder.read("hass.log").contains("mqtt"));

    // This clears what the broker retains, and Home Assistant then removes the entities.
    hass.hub.sh(&format!(
        "mosquitto_sub -h 127.0.0.1 -p {} -t '#' --retained-only --remove-retained -W 2 || true",
        hass.hub.port
    ));
    eventually("the entity to go", || hass.get("sensor.co2_kuche")["state"].is_null());
    hass.hub.sh("PUB -t homeassistant/status -m online");
    shows_all();

    drop(dsm);
    shown.iter().for_each(|(entity_id, _)| hass.shows(entity_id, "unavailable"));
    let _dsm = hass.dsm(RUN);
    shows_all();
}

#[test]
#[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
fn the_example_keeps_its_cost_across_restarts_of_either_side() {
    let mut hass = Hass::up();
    let example = root().join("examples/home-assistant");
    // In this zone it is about noon, so that no midnight falls into the test.
    let offset = 12 - std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 3600 % 24;
    let network = std::fs::read_to_string(example.join("house.mdsl")).unwrap();
    hass.hub.folder.write("n.mdsl", &network.replace("Europe/Brussels", &format!("{offset:+03}:00")));
    let run =
        format!("{RUN} --set home_assistant=http://127.0.0.1:{} --set broker=mqtt://{}", hass.port, hass.hub.address());
    // Gives the cost so far, as the simulator has worked it out.
    let play = |hass: &Hass, first: u32, last: u32| {
        let line = format!("{} {} {first} {last} 0.1", example.join("devices.sh").display(), hass.hub.port);
        let printed = Ran::from(hass.hub.shell(&line).output().unwrap()).ok();
        format!("{:?}", printed.split_whitespace().last().unwrap().parse::<f64>().unwrap())
    };
    let dsm = hass.dsm(&run);
    hass.shows("sensor.cost_today", &play(&hass, 0, 0));
    hass.shows("sensor.cost_today", &play(&hass, 1, 11));
    hass.shows("light.hall", "on");
    assert_eq!(hass.get("light.hall")["attributes"]["brightness"], 102);

    drop(dsm);
    hass.shows("sensor.cost_today", "unavailable");
    let cost = play(&hass, 12, 15);
    let _dsm = hass.dsm(&run);
    hass.shows("sensor.cost_today", &cost);

    hass.stop();
    let cost = play(&hass, 16, 18);
    hass.start();
    hass.shows("sensor.cost_today", &cost);
    hass.shows("sensor.cost_today", &play(&hass, 19, 34));
    assert!(hass.get("sensor.cost_today")["attributes"]["last_reset"].is_string());
    assert_eq!(hass.hub.folder.read("rejects"), "");

    let mut infer = hass.hub.folder.command(&format!("infer ha://127.0.0.1:{}", hass.port));
    let inferred = Ran::from(infer.env("HASS_TOKEN", &hass.token).output().unwrap()).ok();
    for text in
        ["connection home_assistant", r#"ha("light.*")"#, r#"ha("sensor.grid_energy")"#, "float state;", "bool state;"]
    {
        assert!(inferred.contains(text) && !inferred.contains(&hass.token), "{inferred}");
    }
    hass.hub.folder.write("inferred.mdsl", &inferred);
    let _inferred = hass.dsm("run inferred.mdsl --strict");
    ["light.hall", "sensor.cost_today", "input_boolean.lamp"].iter().for_each(|id| hass.hub.wait("n.out", id));
}
