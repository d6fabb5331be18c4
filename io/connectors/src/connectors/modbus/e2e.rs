//! Modbus, through the `dsm` binary, against pymodbus. mbpoll is a second opinion on what the registers hold.

use crate::connectors::{listener, shows, start};
use crate::devices::Device;
use crate::support::{Folder, Ran, eventually, free_port};
use std::io::{Read, Write};
use std::process::Command;

pub fn device(kind: &str, place: &str) -> Device {
    Device::start("cli/tests/peers/modbus_device.py", &[kind, place])
}

fn tcp_device() -> (Device, String) {
    let port = free_port().to_string();
    (device("tcp", &port), port)
}

/// mbpoll has the low word first, unless it is given `-B`.
fn mbpoll(port: &str, options: &str, values: &[&str]) -> String {
    let mut command = Command::new("mbpoll");
    command.args(["-1", "-0", "-o", "10", "-p", port]).args(options.split(' ')).args(["127.0.0.1", "--"]).args(values);
    Ran::from(command.output().unwrap()).ok()
}

#[test]
#[ignore = "needs pymodbus in target/peers/python, and mbpoll"]
fn every_table_and_type_is_read_and_a_refused_gap_costs_no_neighbour() {
    let (device, port) = tcp_device();
    mbpoll(&port, "-r 10 -t 4:float -B", &["230.1"]);
    mbpoll(&port, "-r 12 -t 4:int", &["-70000"]);
    mbpoll(&port, "-r 83", &["65413"]);
    let (folder, _dsm) = start(&format!(
        r#"stream r {{
             float volts from holding(10, f32); int low from holding(12, i32, word_order: low_first);
             float watts from holding(83, i16) * 0.5; int before from holding(99); int missing from holding(100);
             int after from holding(115); string name from input(0, text, 2); int unset from input(2, i16, unknown: 32768);
             bool off from coil(2); bool on from discrete(19); float twice = 2 * missing;
           }}
           r s = in("modbus://127.0.0.1:{port}/1", every: 20ms); out("-", s);"#
    ));
    let row = r#""volts":230.1,"low":-70000,"watts":-61.5,"before":1099,"missing":null,"after":1115,"name":"ABC","#;
    shows(&folder, "out", &format!(r#"{row}"unset":null,"off":false,"on":true,"twice":null}}"#));
    eventually("more polls", || folder.read("out").lines().count() > 5);
    assert_eq!(device.count("request 1 3 10 106"), 1);
    assert_eq!(folder.read("err").matches("holding/100: the answer is exception 2").count(), 1);
}

#[test]
#[ignore = "needs pymodbus in target/peers/python, and mbpoll"]
fn writes_share_the_connection_of_the_reads_and_are_never_wrapped() {
    let (device, port) = tcp_device();
    let (folder, _dsm) = start(&format!(
        r#"path unit = "modbus://127.0.0.1:{port}/1";
           stream r {{ int a from holding(0); int b from holding(60); }} r polled = in(unit, every: 20ms); out("-", polled);
           s = filter(true, changed(a, polled));
           out(unit + "/holding/300", payload: -a, register_type: i16, s);
           out(unit + "/holding/301", payload: a * 100, s);
           out(unit + "/holding/302", payload: a / 16, register_type: f32, s);
           out(unit + "/holding/304", payload: "hi!", register_type: text, registers: 2, s);
           out(unit + "/holding/310", payload: 16, s);
           out(unit + "/holding/320", payload: 1, s);
           out(unit + "/coil/4", payload: true, s);"#
    ));
    shows(&folder, "err", "100000 does not fit the register, which holds 0 to 65535");
    shows(&folder, "err", "holding/320: not written: the answer is exception 2");
    eventually("the writes", || device.count("write") == 5);
    let mut written = device.lines("write");
    written.sort();
    assert_eq!(written, ["300 64536", "302 17018 0", "304 26729 8448", "310 16", "4 1"]);
    assert_eq!(device.count("connected"), 1);
    assert!(device.lines("request 1 3").iter().all(|request| request == "0 61"));
    assert!(mbpoll(&port, "-r 302 -t 4:float -B", &[]).contains("62.5"));
}

#[test]
#[ignore = "needs pymodbus in target/peers/python"]
fn a_gap_or_a_register_that_is_never_answered_costs_no_neighbour() {
    let (_device, port) = tcp_device();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int a from holding(500); int mute from holding(510); int b from holding(520); }}
           r s = in("modbus://127.0.0.1:{port}/1", every: 20ms, timeout: 300ms); out("-", s);"#
    ));
    shows(&folder, "out", r#""a":1500,"mute":null,"b":1520}"#);
}

#[test]
#[ignore = "needs pymodbus in target/peers/python, and socat"]
fn units_take_turns_on_a_bus_and_one_that_is_missing_is_seldom_asked() {
    let ports = Folder::with(&[]);
    let _plugged = crate::serial::cable(&ports);
    let device = device("serial", &ports.path("ours").display().to_string());
    let (folder, _dsm) = start(&format!(
        r#"connection bus = "modbus://{}" {{ baud: 19200, every: 20ms, timeout: 500ms }};
           stream r {{ int n from holding(7); }}
           r one = in(bus + "/1"); r two = in(bus + "/2"); r nine = in(bus + "/9");
           out("one", one); out("two", two); out("nine", nine); out("link", status(nine));
           out(bus + "/2/holding/300", payload: n, changed(n, one));"#,
        ports.path("theirs").display()
    ));
    eventually("many polls", || folder.read("two").lines().count() > 100);
    assert!(folder.read("one").lines().all(|line| line.ends_with(r#""n":1007}"#)), "{}", folder.read("err"));
    assert!(folder.read("two").lines().all(|line| line.ends_with(r#""n":2007}"#)), "{}", folder.read("err"));
    assert!(folder.read("nine").trim_end().ends_with(r#""n":null}"#) && folder.read("nine").lines().count() == 1);
    assert!(folder.read("link").contains("false"));
    assert_eq!(device.lines("write"), ["300 1007"]);
}

#[test]
#[ignore = "needs pymodbus in target/peers/python"]
fn a_device_that_comes_back_gets_only_the_last_value_and_none_that_expired() {
    let port = free_port();
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int n; }} r s = in("-"); path unit = "modbus+rtu://127.0.0.1:{port}/1";
           out(unit + "/holding/300", payload: n, s); out(unit + "/holding/301", payload: n, expire: 100ms, s);"#
    ));
    dsm.0.stdin.as_mut().unwrap().write_all(b"{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n").unwrap();
    shows(&folder, "err", "a later value took their place");
    let device = device("rtu", &port.to_string());
    eventually("the write", || device.count("write") > 0);
    assert_eq!(device.lines("write"), ["300 3"]);
}

#[test]
fn a_short_answer_is_a_reject_and_a_hanging_device_delays_no_other() {
    let (short, short_port) = listener();
    let (_hanging, hanging_port) = listener();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int n from holding(0, u32); }}
           r hanging = in("modbus://127.0.0.1:{hanging_port}/1", every: 20ms, timeout: 1h);
           r s = in("modbus://127.0.0.1:{short_port}/1", every: 20ms, timeout: 1h); out("-", join(hanging, s));"#
    ));
    let (mut stream, _) = short.accept().unwrap();
    for data in [&[2, 0, 7][..], &[4, 0, 0, 0, 7]] {
        let mut request = [0; 12];
        stream.read_exact(&mut request).unwrap();
        stream.write_all(&[&request[..5], &[2 + data.len() as u8, 1, 3], data].concat()).unwrap();
    }
    shows(&folder, "out", r#""n":7}"#);
    assert!(folder.read("out").lines().next().unwrap().ends_with(r#""n":null}"#));
    shows(&folder, "err", "it has 1 values, and 2 were asked for");
}

#[test]
fn an_rtu_frame_between_requests_is_not_taken_for_an_answer() {
    const ONE: [u8; 7] = [1, 3, 2, 0, 1, 0x79, 0x84];
    const TWO: [u8; 7] = [1, 3, 2, 0, 2, 0x39, 0x85];
    let (server, port) = listener();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int n from holding(0); }}
           r s = in("modbus+rtu://127.0.0.1:{port}/1", every: 20ms, pause: 2s, timeout: 1h); out("-", s);"#
    ));
    let (mut stream, _) = server.accept().unwrap();
    stream.write_all(&ONE).unwrap();
    stream.read_exact(&mut [0; 8]).unwrap();
    stream.write_all(&TWO).unwrap();
    shows(&folder, "out", "}");
    assert!(folder.read("out").lines().next().unwrap().ends_with(r#""n":2}"#));
}

#[test]
fn a_test_gives_values_or_registers_and_needs_no_location() {
    let network = r#"stream r { float watts from holding(83, i16) * 0.1; int total from input(2, u32); }
        r s = in("modbus://" + env("HOST") + "/1", every: 5s, word_order: low_first);
        dark = hold(watts < 1, for: 1min, s);
        test "values" { publish s {"holding/83": -120, "input/2": [1, 2]}; expect s {watts: -12, total: 131073}; }
        test "a failed read ends a wait" { publish s {"holding/83": 0}; publish s {"input/2": 1}; wait 2min; expect no dark; }"#;
    assert!(Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl").ok().contains("2 passed"));
}
