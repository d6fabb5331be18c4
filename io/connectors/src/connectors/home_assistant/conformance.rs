//! Home Assistant in the conformance suite.

use crate::conformance::{Case, Counterpart, Flow, Link, Numbers, conforms, numbers_in};
use crate::home_assistant::Hass;
use crate::support::Running;
use serde_json::json;
use std::path::Path;

const STATES: Case = Case {
    guarantee: "`ha`",
    network: r#"connection home_assistant = "http://ADDRESS" { token: SECRET, ping: 3s };
                stream r { int n from "state"; } r s = ha("sensor.n");"#,
    start: Api::start,
    test: r#"publish "sensor.n" 7; expect s {n: 7};"#,
    infer: &["ha://ADDRESS/sensor.*", "--with", "token: SECRET"],
    times_out: true,
    ..Case::SOURCE
};

const CALLS: Case = Case {
    guarantee: "`ha_call`",
    network: r#"connection home_assistant = "http://ADDRESS" { token: SECRET, ping: 3s };
                ha_call("mqtt.publish", payload: {topic: "out", payload: string(n)}, s);"#,
    start: Api::start,
    test: r#"give s {n: 7}; expect "mqtt.publish" {"payload": "7"};"#,
    times_out: true,
    sends_commands: true,
    ..Case::SINK
};

const ENTITY: Case = Case {
    guarantee: "`ha_entity`",
    network: r#"ha_entity("N", value: n, broker: "mqtt://ADDRESS", user: "dsm", password: SECRET, s);"#,
    flow: Flow::Latest,
    start: |_| Box::new(Discovery(Hass::up())),
    test: r#"give s {n: 7}; expect "N" {"state": 7};"#,
    ..Case::SINK
};

conforms!(
    #[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
    states,
    STATES
);
conforms!(
    #[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
    calls,
    CALLS
);
conforms!(
    #[ignore = "needs Home Assistant: run cli/tests/home-assistant.sh"]
    entity,
    ENTITY
);

/// A call has Home Assistant publish its number, which a client of the broker writes down.
struct Api {
    _watcher: Running,
    hass: Hass,
}

impl Api {
    fn start(_: &Path) -> Box<dyn Counterpart> {
        let hass = Hass::up();
        Box::new(Self { _watcher: hass.hub.watch("-t out"), hass })
    }
}

impl Counterpart for Api {
    fn link(&self) -> Link {
        Link::Tcp(self.hass.port)
    }

    fn give(&mut self, numbers: Numbers) -> bool {
        numbers.for_each(|n| self.hass.set("sensor.n", &n.to_string(), json!({ "unit_of_measurement": "W" })));
        true
    }

    fn taken(&mut self) -> Vec<u64> {
        numbers_in(&self.hass.hub.folder.read("seen"))
    }

    fn secret(&self) -> String {
        self.hass.token.clone()
    }
}

struct Discovery(Hass);

impl Counterpart for Discovery {
    fn link(&self) -> Link {
        Link::Tcp(self.0.hub.port)
    }

    fn taken(&mut self) -> Vec<u64> {
        self.0.get("sensor.n")["state"].as_str().and_then(|state| state.parse().ok()).into_iter().collect()
    }
}
