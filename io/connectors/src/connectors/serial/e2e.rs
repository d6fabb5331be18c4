//! Serial lines, through the `dsm` binary and socat's pseudo-terminals.

use crate::connectors::{reload, shows, start, start_controlled};
use crate::support::{Folder, Running, eventually};
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

/// A cable between `ours` and `theirs` in the folder. Dropping it unplugs it.
pub fn cable(folder: &Folder) -> Running {
    let ends = ["ours", "theirs"].map(|name| folder.path(name));
    ends.iter().for_each(|end| drop(std::fs::remove_file(end)));
    let arguments = ends.iter().map(|end| format!("pty,raw,echo=0,link={}", end.display()));
    let socat = Running(Command::new("socat").args(arguments).spawn().unwrap());
    eventually("the terminals", || ends.iter().all(|end| end.exists()));
    socat
}

fn our_end(folder: &Folder) -> File {
    rustix::fs::open(folder.path("ours"), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
        .unwrap()
        .into()
}

fn location(folder: &Folder) -> String {
    format!("serial://{}", folder.path("theirs").display())
}

#[test]
#[ignore = "needs socat"]
fn lines_go_both_ways_across_an_edit_and_an_unplugging() {
    let ports = Folder::with(&[]);
    let plugged = cable(&ports);
    let network = |fields: &str| {
        format!(
            r#"stream r {{ {fields} }} r s = in("{0}", baud: 57600); out("-", s); out("link", status(s));
               out("{0}", payload: say, frame_end: "\r\n", s);"#,
            location(&ports)
        )
    };
    let (folder, _dsm) = start_controlled(&network("string say;"));
    shows(&folder, "link", "true");
    let mut line = our_end(&ports);
    line.write_all(b"booting\r\n{\"say\":\"a\\nRESET\"}\r\n{\"say\":\"hello\"}\r\n{\"say\":").unwrap();
    let mut answer = [0; 7];
    line.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"hello\r\n");
    shows(&folder, "err", "for two messages");

    reload(&folder, &network("string say; int n;"));
    line.write_all(b"\"b\",\"n\":1}\n{\"n\":2}\n{\"n\":3").unwrap();
    shows(&folder, "out", r#""say":"b","n":1}"#);
    shows(&folder, "out", r#""n":2}"#);
    drop((plugged, line));
    shows(&folder, "link", "false");
    shows(&folder, "err", "lost within a message");

    let _plugged = cable(&ports);
    eventually("the port", || folder.read("link").trim_end().ends_with("true}"));
    our_end(&ports).write_all(b"{\"n\":4}\n").unwrap();
    shows(&folder, "out", r#""n":4}"#);
}

#[test]
#[ignore = "needs socat"]
fn binary_frames_end_in_silence_and_a_port_has_one_reader() {
    let ports = Folder::with(&[]);
    let _plugged = cable(&ports);
    let network = format!(
        r#"stream r {{ bytes frame from $payload; }} r s = in("{}", frame_gap: 100ms);
           out("-", payload: hex(frame), s); out("link", status(s));"#,
        location(&ports)
    );
    let (folder, _dsm) = start(&network);
    shows(&folder, "link", "true");
    let (second, _other) = start(&network);
    shows(&second, "err", "the port is in use");
    our_end(&ports).write_all(b"\x00\x0a\xff\x0d\x00").unwrap();
    shows(&folder, "out", "000aff0d00\n");
}

#[test]
#[ignore = "needs socat"]
fn a_meter_is_inferred_and_read_from_the_middle_of_a_telegram() {
    const TELEGRAM: &str = "/ABC5 meter\r\n\r\n1-0:1.8.1(00100.100*kWh)\r\n1-0:1.7.0(0001.25*kW)\r\n!\r\n";
    let ports = Folder::with(&[]);
    let _plugged = cable(&ports);
    let mut line = our_end(&ports);
    let mut send = || {
        line.write_all([&TELEGRAM[30..], &TELEGRAM[..30]].concat().as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    };
    let printed = File::create(ports.path("n.mdsl")).unwrap();
    let mut inferring = Running(ports.command(&format!("infer {}", location(&ports))).stdout(printed).spawn().unwrap());
    eventually("`dsm infer`", || {
        send();
        inferring.0.try_wait().unwrap().is_some()
    });
    let (folder, _dsm) = start(&ports.read("n.mdsl"));
    eventually("a telegram", || {
        send();
        folder.read("out").contains(r#""import_kwh_1":100.1,"import_kw":1.25"#)
    });
}
