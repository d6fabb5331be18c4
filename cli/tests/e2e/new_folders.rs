//! `dsm new`.

use crate::mqtt::Hub;
use crate::support::{Folder, Ran, Running, eventually, root};
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Demands what every new folder promises.
#[track_caller]
fn works(folder: &Folder, name: &str) {
    assert!(folder.dsm(&format!("test {name}")).ok().ends_with(" passed, 0 failed\n"));
    folder.dsm(&format!("fmt --check {name}")).ok();
}

#[test]
#[cfg(feature = "rules")]
fn each_recipe_of_the_cookbook_starts_a_folder_with_the_users_broker() {
    let folder = Folder::with(&[]);
    let list = folder.dsm("new --list").ok();
    let names: Vec<&str> = list.lines().filter_map(|line| line.split(' ').next()).collect();
    let files = root().join("examples/cookbook").read_dir().unwrap().count();
    assert_eq!(names.len() * 2, files, "host/infer/src/starter/recipes.rs should list each recipe");
    for name in names {
        folder.dsm(&format!("new {name} --recipe {name} --broker mqtt://ada:tulip-42@127.0.0.1:1")).ok();
        let network = folder.read(&format!("{name}/home.mdsl"));
        let broker = r#"connection broker = "mqtt://127.0.0.1:1" { user: "ada", password: env("DSM_PASSWORD") };"#;
        assert!(network.contains(broker) && !network.contains("localhost"), "{network}");
        works(&folder, name);
    }
}

#[test]
fn a_folder_alone_gets_the_first_recipe() {
    let folder = Folder::with(&[]);
    let ran = folder.dsm("new in/house").says(0, &["`washer`", "dsm test home.mdsl"]);
    assert_eq!(ran.stdout, "in/house/home.mdsl\nin/house/home.test.mdsl\nin/house/dsm-house.service\n");
    assert_eq!(folder.read("in/house/home.mdsl"), include_str!("../../../examples/cookbook/washer.mdsl"));
    works(&folder, "in/house");
}

#[test]
fn a_password_goes_only_into_a_private_file_that_a_shell_can_read() {
    let password = r#"a/b@c "d" $e `f` \g 'h'"#;
    let folder = Folder::with(&[]);
    let mut command = folder.command("new house --recipe washer --broker");
    let ran = Ran::from(command.arg(format!("mqtt://ada:{password}@127.0.0.1:1")).output().unwrap()).says(0, &[]);
    let others = ["home.mdsl", "home.test.mdsl", "dsm-house.service"].map(|name| folder.read(&format!("house/{name}")));
    assert!(others.iter().chain([&ran.stdout, &ran.stderr]).all(|text| !text.contains("a/b")));
    assert_eq!(folder.path("house/environment").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let script = ". ./house/environment; printf %s \"$DSM_PASSWORD\"";
    let shell = Command::new("sh").args(["-ec", script]).current_dir(folder.path("")).output();
    assert_eq!(Ran::from(shell.unwrap()).ok(), password);
}

#[test]
fn an_at_sign_in_a_topic_is_no_login() {
    let folder = Folder::with(&[]);
    for (name, broker) in [("a", "127.0.0.1/a@b"), ("b", "127.0.0.1:1/a@b"), ("c", "ada:tulip@127.0.0.1/a@b")] {
        folder.dsm(&format!("new {name} --recipe washer --broker mqtt://{broker}")).says(0, &["is not used"]);
        assert!(folder.read(&format!("{name}/home.mdsl")).contains(r#"broker = "mqtt://127.0.0.1"#));
    }
}

#[test]
fn a_refusal_writes_nothing() {
    let folder = Folder::with(&[("house/home.test.mdsl", "mine")]);
    folder.dsm("new house").says(2, &["house/home.test.mdsl is there already"]);
    folder.dsm("new flat --recipe wahser").says(2, &["did you mean `washer`?"]);
    folder.dsm("new fl$t").says(2, &["a service file cannot name"]);
    for broker in ["ada:tulip@127.0.0.1", "mqtt://ada:tulip@", "mqtt://ada:tulip@127.0.0.1:port", "http://127.0.0.1"] {
        let ran = folder.dsm(&format!("new flat --recipe washer --broker {broker}")).says(2, &["error"]);
        assert!(!ran.stderr.contains("tulip"), "{}", ran.stderr);
    }
    assert_eq!(folder.read("house/home.test.mdsl"), "mine");
    assert_eq!([folder.path(""), folder.path("house")].map(|path| path.read_dir().unwrap().count()), [1, 1]);
}

#[test]
fn the_service_shares_no_path_with_the_shipped_one() {
    let folder = Folder::with(&[]);
    folder.dsm("new house").ok();
    let unit = folder.read("house/dsm-house.service");
    let network = folder.path("house/home.mdsl").canonicalize().unwrap();
    let start = format!(" run {} --state /var/lib/dsm-house/state --control /run/dsm-house/control", network.display());
    assert!(unit.contains(&start) && unit.contains("\nStateDirectory=dsm-house\n"), "{unit}");
    assert!(["/etc/dsm", "/var/lib/dsm/", "/run/dsm/"].iter().all(|path| !unit.contains(path)), "{unit}");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_service() {
    let folder = Folder::with(&[]);
    Ran::from(folder.command("new").arg("my 100% höuse").output().unwrap()).ok();
    let unit = folder.path("my 100% höuse/dsm-my-100--h-use.service");
    let output = Command::new("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(unit).output();
    assert_eq!(Ran::from(output.unwrap()).says(0, &[]).stderr, "");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_look_at_a_broker_gives_a_network_that_runs_there() {
    let mut hub = Hub::down("password_file users");
    hub.sh("touch users; mosquitto_passwd -b users ada tulip-42");
    hub.start();
    for (topic, payload) in [
        ("zigbee2mqtt/hall", r#"{"occupancy":true,"battery":90,"update":{"state":"idle"}}"#),
        ("zigbee2mqtt/loft", r#"{"occupancy":false,"battery":12,"update":{"state":"idle"}}"#),
        (
            "zigbee2mqtt/Küche \"1\"",
            r#"{"temperature":-2.5,"last_seen":"2027-01-04T08:00:00Z","tags":[1,"a"],"x":null}"#,
        ),
        ("zigbee2mqtt/bridge/info", r#"{"version":"2.1"}"#),
        (
            "tele/plug/SENSOR",
            r#"{"Time":"2027-01-04T09:00:00","ENERGY":{"Power":1930,"Total":1e3},"Password":"nettle-17"}"#,
        ),
        ("tele/plug/LWT", "Online"),
        ("cellar/level", "21.5"),
        ("cellar/word", r#""quoted""#),
        ("cellar/token", "nettle-17"),
        ("zigbee2mqtt/0x00158d", r#"{"leak":false}"#),
        ("home/all-occupancy-devices", "1"),
        ("1/not", "1"),
    ] {
        hub.sh(&format!("PUB -u ada -P tulip-42 -r -t '{topic}' -m '{payload}'"));
    }
    let folder = &hub.folder;
    let dsm = |arguments: &str| {
        let mut command = folder.command(arguments);
        command.env("DSM_PASSWORD", "tulip-42");
        command
    };
    let look = |name: &str, topic: &str| {
        let arguments = format!("new {name} --seconds 2 --broker mqtt://ada@{}{topic}", hub.address());
        Ran::from(dsm(&arguments).output().unwrap())
    };
    look("all", "").ok();
    works(folder, "all");
    let written = folder.read("all/home.mdsl") + &folder.read("all/home.test.mdsl");
    assert!(["tulip", "nettle", "bridge"].iter().all(|word| !written.contains(word)), "{written}");
    for name in ["all_occupancy_devices", "plug_sensor", "plug_lwt", "level", "zigbee2mqtt_0x00158d", "messages"] {
        assert!(written.contains(&format!("_record {name} = in(")), "{name} in {written}");
    }
    assert!(written.contains("from 1 message. ") && written.contains("from 2 messages. "), "{written}");
    assert!(written.contains(r#"{device: "hall", occupancy: true, battery: 90"#), "{written}");

    look("none", "/garden").says(1, &["no message came from", "/garden/#"]);
    assert!(!folder.path("none").exists());

    look("some", "/zigbee2mqtt").ok();
    assert!(!folder.read("some/home.mdsl").contains("tele"));
    let _run = Running(dsm("run some/home.mdsl").stdout(File::create(folder.path("seen")).unwrap()).spawn().unwrap());
    eventually("the network to print a message", || {
        hub.sh(r#"PUB -u ada -P tulip-42 -t zigbee2mqtt/shed -m '{"occupancy":true,"battery":5}'"#);
        folder.read("seen").contains(r#""device":"shed","occupancy":true,"battery":5"#)
    });
}
