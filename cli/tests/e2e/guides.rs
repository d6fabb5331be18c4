//! The steps of the manual that need a broker, taken from its pages and typed into a shell.

use crate::docs::blocks;
use crate::mqtt::Hub;
use crate::support::{eventually, root};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A reader of one page, with a shell and a broker.
struct Reader {
    page: String,
    shell: Child,
    hub: Hub,
}

impl Reader {
    /// The page is changed to use free ports, and to wait one second for ten seconds or minutes.
    fn of(path: &str) -> Self {
        let hub = Hub::up();
        let broker = format!("mqtt://{}", hub.address());
        let page = std::fs::read_to_string(root().join(path)).unwrap();
        let page = page
            .replace("18830", &hub.port.to_string())
            .replace("mqtt://localhost", &broker)
            .replace("--recipe occupied", &format!("--recipe occupied --broker {broker}"))
            .replace("--http 8080", "--http 0")
            .replace(" 10s", " 1s")
            .replace(" 10min", " 1s");

        let binaries = Path::new(env!("CARGO_BIN_EXE_dsm")).parent().unwrap();
        let screen = File::create(hub.folder.path("screen")).unwrap();
        let mut shell = Command::new("bash");
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        shell.current_dir(hub.folder.path("")).process_group(0);
        shell.stdin(Stdio::piped()).stdout(screen.try_clone().unwrap()).stderr(screen);
        let mut reader = Self { page, shell: shell.spawn().unwrap(), hub };
        // The broker is running already.
        reader.enter("mosquitto() { :; }");
        for client in ["mosquitto_pub", "mosquitto_sub"] {
            reader.enter(&format!(r#"{client}() {{ command {client} -h 127.0.0.1 -p {} "$@"; }}"#, reader.hub.port));
        }
        reader
    }

    /// The page's first block that holds this text.
    #[track_caller]
    fn block(&self, text: &str) -> String {
        let found = blocks(&self.page).into_iter().find(|(_, block)| block.contains(text));
        found.unwrap_or_else(|| panic!("no block holds {text:?}")).1.into()
    }

    fn enter(&mut self, lines: &str) {
        writeln!(self.shell.stdin.as_mut().unwrap(), "{lines}").unwrap();
    }

    fn save(&self, name: &str) {
        self.hub.folder.write(name, &self.block(&format!("// {name}\n")));
    }

    fn follow(&mut self, text: &str) {
        self.enter(&self.block(text));
    }

    /// Leaves the block running, as in a terminal of its own.
    fn start(&mut self, text: &str) {
        self.enter(&format!("({}) &", self.block(text)));
    }

    fn wait_for_subscription(&self, filter: &str) {
        self.hub.wait("broker.log", &format!("\t{filter} (QoS"));
    }

    #[track_caller]
    fn sees(&self, text: &str) {
        eventually(text, || self.hub.folder.read("screen").contains(text));
    }

    /// Waits for a text that the page promises.
    #[track_caller]
    fn sees_as_promised(&self, text: &str) {
        assert!(self.page.contains(&format!("`{text}`")), "the page does not show {text:?}");
        self.sees(text);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::KILL);
        let _ = self.shell.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.hub.folder.read("screen"));
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn the_readmes_rule_switches_a_fan() {
    let mut reader = Reader::of("README.md");
    reader.save("fans.mdsl");
    reader.start("dsm run fans.mdsl");
    reader.enter("mosquitto_sub -t 'fans/#' -v &");
    reader.wait_for_subscription("air/+");
    reader.wait_for_subscription("fans/#");
    reader.enter(r#"mosquitto_pub -t air/study -m '{"co2": 1200}'"#);
    reader.sees("fans/study/set ON");
}

#[test]
#[ignore = "needs mosquitto"]
fn the_tutorials_rule_runs_live_and_outlasts_a_kill() {
    let mut reader = Reader::of("docs/tutorial.md");
    reader.save("fans.mdsl");
    reader.follow("mosquitto_sub");
    reader.wait_for_subscription("air/+");
    reader.wait_for_subscription("fans/#");
    reader.follow("-t air/study");
    reader.sees_as_promised("fans/study/set ON");
    reader.follow("kill -9");
    reader.sees_as_promised("fans/study/set OFF");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_first_live_rule_is_added_to_a_running_recipe_and_explained() {
    let mut reader = Reader::of("docs/first-live-rule.md");
    reader.follow("dsm new home");
    reader.start("dsm run");
    reader.wait_for_subscription("zigbee2mqtt/study-motion");
    reader.wait_for_subscription("zigbee2mqtt/study-door");
    reader.follow("mosquitto_sub");
    reader.sees_as_promised("home/study/occupied true");
    reader.follow("cat >> home.mdsl");
    reader.sees("added: left_open");
    reader.follow("-t zigbee2mqtt/study-door");
    reader.sees_as_promised("home/notify The study door is open");
    reader.follow("dsm why");
    reader.sees("left_open fired at");
}

#[test]
#[ignore = "needs mosquitto"]
fn the_guide_to_zigbee2mqtt_lights_a_lamp() {
    let mut reader = Reader::of("docs/zigbee2mqtt.md");
    reader.save("lamps.mdsl");
    reader.start("dsm run");
    reader.follow("mosquitto_sub");
    reader.wait_for_subscription("zigbee2mqtt/+");
    reader.wait_for_subscription("zigbee2mqtt/+/set");
    reader.follow("mosquitto_pub");
    reader.sees_as_promised(r#"zigbee2mqtt/hall-lamp/set {"state":"ON"}"#);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_flow_from_node_red_warns_of_a_freezer() {
    let mut reader = Reader::of("docs/node-red.md");
    reader.save("freezers.mdsl");
    reader.start("dsm run");
    reader.enter("mosquitto_sub -t home/notify &");
    reader.wait_for_subscription("freezers/+");
    reader.wait_for_subscription("home/notify");
    reader.sees("the dashboard is at");
    reader.enter(r#"mosquitto_pub -t freezers/loft -m '{"temperature": -3}'"#);
    reader.sees("loft is too warm");
}
