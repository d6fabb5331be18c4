//! Each recipe, with its input broken in a way that its user would not notice. `dsm why` must name the cause.

use super::house::{HOUR, House, MINUTE};
use super::tells;
use crate::mqtt::Hub;
use crate::support::{eventually, root};
use dsm_host::ProgramFile;

/// So many milliseconds pass, and then a topic gets a payload. Without a topic, only the time passes.
type Step = (i64, &'static str, &'static str);

struct Case {
    recipe: &'static str,
    /// From Monday 1 February 2027 at 04:00 UTC, which is 05:00 in Brussels.
    steps: &'static [Step],
    question: &'static str,
    cause: &'static [&'static str],
}

const CASES: &[Case] = &[
    // Someone has lengthened `TelePeriod` to ten minutes.
    Case {
        recipe: "washer",
        steps: &[
            (0, "tele/washer/SENSOR", r#"{"ENERGY":{"Power":1900}}"#),
            (10 * MINUTE, "tele/washer/SENSOR", r#"{"ENERGY":{"Power":2}}"#),
            (10 * MINUTE, "tele/washer/SENSOR", r#"{"ENERGY":{"Power":2}}"#),
            (9 * MINUTE, "", ""),
        ],
        question: "finished",
        cause: &[
            "finished did not fire",
            r#"no tuple had shown "watts < idle" for 6min (`stale:`), so the wait ended"#,
        ],
    },
    // The relay has been replaced by one that calls its state `ison`.
    Case {
        recipe: "door-cooling",
        steps: &[
            (0, "shelly-cooler/status/switch:0", r#"{"ison":true}"#),
            (MINUTE, "zigbee2mqtt/patio-door", r#"{"contact":false}"#),
            (20 * MINUTE, "", ""),
        ],
        question: "home/notify",
        cause: &["did not send a message", r#""cooling" was null, since `cooling` had no value"#, "`cooler`", "output"],
    },
    // A new sensor in the garden sees the cat.
    Case {
        recipe: "no-motion",
        steps: &[(2 * HOUR, "zigbee2mqtt/garden", r#"{"occupancy":true}"#), (4 * HOUR, "", "")],
        question: "unseen",
        cause: &[
            "unseen did not fire",
            "07:00:00  occupancy = true",
            "the run of 06:00:00 died, since the step `moved` forbids it",
        ],
    },
    // The bridge's clock is an hour behind, so every report looks like a cached one.
    Case {
        recipe: "silent-sensor",
        steps: &[(HOUR, "zigbee2mqtt/cellar-leak", r#"{"last_seen":"2027-02-01T04:00:00Z"}"#), (HOUR, "", "")],
        question: "health --key cellar-leak",
        cause: &["health fired", "nothing had ever come", "`heard`", r#""ts - last_seen < 5min" was false"#],
    },
    // An update has moved the counter.
    Case {
        recipe: "daily-energy",
        steps: &[
            (0, "boiler/status/switch:0", r#"{"aenergy":{"total":500}}"#),
            (HOUR, "boiler/status/switch:0", r#"{"energy":{"total":1500}}"#),
            (20 * HOUR, "", ""),
        ],
        question: "daily --key boiler",
        cause: &["`wh` had no value, and was skipped", "the window closed"],
    },
    // The new sensor gives a fraction.
    Case {
        recipe: "shower-fan",
        steps: &[
            (0, "zigbee2mqtt/bathroom-climate", r#"{"humidity":0.5}"#),
            (HOUR, "zigbee2mqtt/bathroom-climate", r#"{"humidity":0.95}"#),
            (5 * MINUTE, "", ""),
        ],
        question: "steam",
        cause: &["steam did not fire", "humidity = 0.95, usual = 0.5", r#""humidity > usual + 10" was false"#],
    },
    // The door's battery dies while it is shut, so the room never empties.
    Case {
        recipe: "occupied",
        steps: &[
            (0, "zigbee2mqtt/study-door", r#"{"contact":true}"#),
            (MINUTE, "zigbee2mqtt/study-motion", r#"{"occupancy":true}"#),
            (HOUR, "zigbee2mqtt/study-motion", r#"{"occupancy":false}"#),
            (HOUR, "", ""),
        ],
        question: "left",
        cause: &[
            "left did not fire",
            r#""not shut_in" was false"#,
            "`door` last gave a tuple at 04:00:00: contact = true",
        ],
    },
    // The window was paired again, under a name with underscores.
    Case {
        recipe: "window-heating",
        steps: &[(0, "zigbee2mqtt/lounge_window_left", r#"{"contact":false}"#), (10 * MINUTE, "", "")],
        question: "airing --key lounge",
        cause: &[
            "airing did not fire for room \"lounge\"",
            r#"had tuples for "lounge_window_left", which is another key"#,
        ],
    },
    // The meter's contact sticks for a quarter of an hour.
    Case {
        recipe: "water-flow",
        steps: &[
            (MINUTE, "tele/water/SENSOR", r#"{"Time":"2027-02-01T05:01:00","COUNTER":{"C1":100}}"#),
            (5 * MINUTE, "tele/water/SENSOR", r#"{"Time":"2027-02-01T05:06:00","COUNTER":{"C1":105}}"#),
            (10 * MINUTE, "tele/water/SENSOR", r#"{"Time":"2027-02-01T05:16:00","COUNTER":{"C1":115}}"#),
            (10 * MINUTE, "tele/water/SENSOR", r#"{"Time":"2027-02-01T05:26:00","COUNTER":{"C1":115}}"#),
            (10 * MINUTE, "", ""),
        ],
        question: "leak",
        cause: &["leak did not fire", "litres = 0", r#"died at the step `wet`, since `wet` needs "litres > 0""#],
    },
    // The plug's `StateText` has been changed, so its answer is not recognised and a person is called.
    Case {
        recipe: "confirmed-plug",
        steps: &[
            (0, "zigbee2mqtt/cellar-leak", r#"{"water_leak":true}"#),
            (1000, "stat/pump/POWER", "Off"),
            (MINUTE, "", ""),
        ],
        question: "call$initiated",
        cause: &["call$initiated fired", r#"it did not fit the success of `switch-off`, since `power` was not "OFF""#],
    },
    // Someone has brushed against the switch.
    Case {
        recipe: "motion-lights",
        steps: &[
            (0, "zigbee2mqtt/hall/switch", r#"{"action":"off"}"#),
            (30 * MINUTE, "zigbee2mqtt/hall/motion", r#"{"occupancy":true}"#),
            (2 * MINUTE, "", ""),
        ],
        question: "lamps --key hall",
        cause: &["did not fire again", "it stayed in `kept_off`", "due to go to `off` at 07:00:00"],
    },
    // The provider has renamed the price.
    Case {
        recipe: "cheapest-hours",
        steps: &[
            (MINUTE, "energy/prices", r#"{"data":[{"start":"2027-02-01T05:00:00Z","price":0.1}]}"#),
            (90 * MINUTE, "", ""),
        ],
        question: "charging",
        cause: &["did not fire again", "that was no change", "`prices` last gave", r#""price":null"#],
    },
    // The provider has no price.
    Case {
        recipe: "cost-today",
        steps: &[
            (0, "energy/price", "n/a"),
            (MINUTE, "tele/mains/SENSOR", r#"{"ENERGY":{"Total":10}}"#),
            (MINUTE, "tele/mains/SENSOR", r#"{"ENERGY":{"Total":10.01}}"#),
            (MINUTE, "", ""),
        ],
        question: "today",
        cause: &["cost = null", "`tariff` last gave a tuple at 05:00:00: price = null"],
    },
    // The sensor counts its battery in half per cents.
    Case {
        recipe: "low-batteries",
        steps: &[(0, "zigbee2mqtt/loft", r#"{"battery":30}"#), (5 * HOUR, "", "")],
        question: "list",
        cause: &["list did not fire", "level = 30", r#""level <= 20" was false"#],
    },
    // The input's type is `button`, which has no state.
    Case {
        recipe: "button-presses",
        steps: &[(0, "porch/status/input:0", r#"{"id":0,"state":null}"#), (2 * MINUTE, "", "")],
        question: "gestures --key porch",
        cause: &["gestures did not fire", "it stayed in `idle`", "since `pressed` had no value"],
    },
    // The keypad shouts.
    Case {
        recipe: "alarm-panel",
        steps: &[(0, "home/alarm/set", "ARM"), (2 * MINUTE, "", "")],
        question: "panel",
        cause: &["panel did not fire", r#"command = "ARM""#, r#"for `arming`, "command == "arm"" was false"#],
    },
    // New firmware sends on another port.
    Case {
        recipe: "lorawan-uplink",
        steps: &[
            (
                0,
                "v3/home/devices/shed/up",
                r#"{"end_device_ids":{"device_id":"shed"},"uplink_message":{"f_port":3,"frm_payload":"AADXZLgL"}}"#,
            ),
            (2 * MINUTE, "", ""),
        ],
        question: "readings --key shed",
        cause: &["readings did not fire", "port = 3", r#""port == 2" was false"#],
    },
];

fn answer(case: &Case) -> String {
    let hub = Hub::up();
    let mut file = ProgramFile::new(root().join(format!("examples/cookbook/{}.mdsl", case.recipe)));
    file.overrides.insert("broker".into(), format!("mqtt://{}", hub.address()));
    let mut house = House::new(&hub.folder, file, "2027-02-01T04:00:00Z");
    house.start();
    hub.subscribed();
    for (pause, topic, payload) in case.steps {
        house.wait(*pause);
        if !topic.is_empty() {
            hub.sh(&format!("PUB -q 1 -t '{topic}' -m '{payload}'"));
            // dsm acknowledges a message once it is in the journal.
            let count = |text| hub.count("broker.log", text);
            eventually("dsm to take it", || count("Received PUBACK from dsm") == count("Sending PUBLISH to dsm"));
        }
    }
    house.stop();
    hub.folder.dsm(&format!("why {} --state state", case.question)).ok()
}

#[test]
#[ignore = "needs mosquitto and mosquitto_pub"]
fn why_names_the_cause_in_each_broken_recipe() {
    let answers: Vec<String> = CASES.iter().map(answer).inspect(|answer| println!("{answer}")).collect();
    CASES.iter().zip(answers).for_each(|(case, answer)| tells(&answer, case.cause));
}

#[test]
fn every_recipe_has_a_broken_case() {
    let files = root().join("examples/cookbook").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    for file in files.filter_map(|name| Some(name.to_str()?.strip_suffix(".test.mdsl")?.to_string())) {
        assert!(CASES.iter().any(|case| case.recipe == file), "{file}");
    }
}
