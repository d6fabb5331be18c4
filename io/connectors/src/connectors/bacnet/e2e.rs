//! BACnet, through the `dsm` binary, against bacpypes3.

use crate::connectors::{reload, shows, start, start_controlled};
use crate::devices::Device;
use crate::support::{Folder, eventually, free_port};
use std::io::Write;

pub fn device(port: u16, kind: &str) -> Device {
    Device::start("cli/tests/peers/bacnet_device.py", &[&port.to_string(), kind])
}

#[test]
#[ignore = "needs bacpypes3 in target/peers/python"]
fn a_device_is_read_in_requests_that_it_takes_and_a_fault_is_unknown() {
    let zones: String = (1..=40).map(|n| format!(r#"float z{n} from "analog-input:{n}"; "#)).collect();
    // The requests of one poll: with many properties, and with one.
    for (kind, multiple, single) in [("", 2..=2, 3..=3), ("small", 10..=12, 3..=4), ("plain", 1..=1, 88..=88)] {
        let port = free_port();
        let mut device = device(port, kind);
        device.tell("Zone 2|reliability|open-loop");
        let (folder, _dsm) = start(&format!(
            r#"stream r {{ {zones} float none from "analog-input:99"; bool fan from "binary-output:1";
                           string name from "device:1234/object-name"; float twice = 2 * z1; }}
               r s = in("bacnet://127.0.0.1:{port}/1234", every: 1h, timeout: 20s); out("-", s);"#
        ));
        shows(&folder, "out", r#""z1":1.3,"z2":null,"z3":3.3,"#);
        shows(&folder, "out", r#""z40":40.3,"none":null,"fan":false,"name":"Test","twice":2.6}"#);
        shows(&folder, "err", "analog-input:99: the answer is the error unknown-object");
        let counts = (device.count("ReadPropertyMultipleRequest"), device.count("ReadPropertyRequest"));
        assert!(multiple.contains(&counts.0) && single.contains(&counts.1), "{kind}: {counts:?}");
    }
}

#[test]
#[ignore = "needs bacpypes3 in target/peers/python"]
fn changes_come_between_polls_and_subscriptions_are_renewed_and_cancelled() {
    let port = free_port();
    let mut device = device(port, "");
    let (folder, _dsm) = start_controlled(&format!(
        r#"stream r {{ float t from "analog-input:3"; }}
           r s = in("bacnet://127.0.0.1:{port}/1234", every: 1h, cov: true, cov_lifetime: 2s); out("-", s);"#
    ));
    eventually("more than a lifetime", || device.count("SubscribeCOVRequest 2") > 3);
    device.tell("Zone 3|presentValue|21.5");
    shows(&folder, "out", r#""t":21.5}"#);
    device.tell("Zone 3|reliability|open-loop");
    shows(&folder, "out", r#""t":null}"#);
    assert_eq!(folder.read("out").lines().count(), 3);
    device.tell("Zone 3|reliability|no-fault-detected");
    eventually("the end of the fault", || folder.read("out").matches(r#""t":21.5}"#).count() == 2);
    reload(&folder, r#"stream r { int v; } r two = in("two.json"); out("-", two);"#);
    eventually("the cancellation", || device.count("SubscribeCOVRequest None") == 1);
}

#[test]
#[ignore = "needs bacpypes3 in target/peers/python"]
fn an_object_without_subscriptions_is_polled_and_another_device_is_not_read() {
    let port = free_port();
    let mut device = device(port, "plain");
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ float t from "analog-input:3"; }}
           r s = in("bacnet://127.0.0.1:{port}/1234", every: 100ms, cov: true); out("-", s);
           r other = in("bacnet://127.0.0.1:{port}/77", every: 100ms); out("other", other);"#
    ));
    shows(&folder, "err", "analog-input:3 is only polled");
    shows(&folder, "err", "has another number");
    device.tell("Zone 3|presentValue|21.5");
    shows(&folder, "out", r#""t":21.5}"#);
    assert!(folder.read("other").trim_end().ends_with(r#""t":null}"#));
}

#[test]
#[ignore = "needs bacpypes3 in target/peers/python"]
fn writes_have_the_type_of_their_property_and_a_release_uncovers_the_next_priority() {
    let port = free_port();
    let device = device(port, "");
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ float low; float high; bool done; bool fan; int mode; }} r s = in("-");
           connection ahu = "bacnet://127.0.0.1:{port}/1234" {{ timeout: 20s }};
           out(ahu + "/analog-value:1", payload: low, s);
           out(ahu + "/analog-value:1", payload: high, priority: 8, release: done, s);
           out(ahu + "/binary-output:1", payload: fan, s); out(ahu + "/multi-state-output:1", payload: mode, s);"#
    ));
    let steps = [
        (r#"{"high": 23.5}"#, "analog-value,1 8 23.5"),
        (r#"{"low": 20}"#, "analog-value,1 16 23.5"),
        (r#"{"high": 24, "done": true}"#, "analog-value,1 8 20.0"),
        (r#"{"mode": -1, "fan": true}"#, "binary-output,1 16 active"),
        (r#"{"mode": 3}"#, "multi-state-output,1 16 3"),
    ];
    for (count, (record, state)) in steps.into_iter().enumerate() {
        writeln!(dsm.0.stdin.as_mut().unwrap(), "{record}").unwrap();
        eventually(state, || device.count("write") > count);
        assert_eq!(device.lines("write")[count..], [state]);
    }
    shows(&folder, "err", "-1 does not fit the property");
}

#[test]
#[ignore = "needs bacpypes3 in target/peers/python"]
fn a_small_device_is_inferred_without_its_number() {
    let port = free_port();
    let _device = device(port, "small");
    let network = Folder::with(&[]).dsm(&format!("infer bacnet://127.0.0.1:{port}")).ok();
    for part in [r#"float zone_40 from "analog-input:40";"#, "40.3 degrees-celsius", "bool fan from", "/1234\", every"]
    {
        assert!(network.contains(part), "{network}");
    }
}
