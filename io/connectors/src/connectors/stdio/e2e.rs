//! Standard input, through the `dsm` binary.

use crate::connectors::{reload, shows, start_controlled};
use std::io::Write;

#[test]
fn standard_input_keeps_its_header_and_half_a_record_when_its_source_is_replaced() {
    let (folder, mut dsm) = start_controlled(r#"stream r { int v; } r s = in("-"); out("-", s);"#);
    let mut input = dsm.0.stdin.take().unwrap();
    input.write_all(b"v,w\n1,10\n2,2").unwrap();
    shows(&folder, "out", "\"v\":1}");
    reload(&folder, r#"stream r { int v; int w; } r s = in("-"); out("-", s);"#);
    input.write_all(b"0\n").unwrap();
    drop(input);
    shows(&folder, "out", "\"v\":2,\"w\":20}");
    assert_eq!(folder.read("out").lines().count(), 2);
}

#[test]
fn a_reader_that_takes_nothing_holds_up_neither_another_rule_nor_a_stop() {
    use crate::support::{Folder, Running, connect, eventually, free_port};
    use std::io::Write;
    let port = free_port();
    let network = format!(
        r#"stream r {{ int v; string text; }} r s = in("tcp://127.0.0.1:{port}", listen: true);
           out("-", s); out("all.txt", payload: v, s);"#
    );
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let log = std::fs::File::create(folder.path("log")).unwrap();
    let mut dsm =
        Running(folder.command("run n.mdsl").stdout(std::process::Stdio::piped()).stderr(log).spawn().unwrap());
    let mut feed = connect(port);
    let text = "x".repeat(100_000);
    (1..=80).for_each(|v| writeln!(feed, "{{\"v\":{v},\"text\":\"{text}\"}}").unwrap());
    eventually("the other rule", || folder.read("all.txt").ends_with("\n80\n"));
    dsm.signal(rustix::process::Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    assert!(folder.read("log").contains("standard output is blocked; up to"), "{}", folder.read("log"));
}
