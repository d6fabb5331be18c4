//! The control socket, and clients that behave badly.

use crate::controlled::{COPY, Controlled, eval};
use crate::support::{Folder, eventually};
use serde_json::json;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

fn start() -> Controlled {
    Controlled::start(&[("net.mdsl", COPY)], "")
}

#[test]
fn the_socket_is_its_owners_and_replaces_only_a_stale_one() {
    let folder = Folder::with(&[("net.mdsl", COPY)]);
    drop(UnixListener::bind(folder.path("control")).unwrap());
    let mut net = Controlled::start_in(folder, "net.mdsl");
    assert_eq!(net.folder.path("control").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    net.copies(1);
    net.folder.dsm("run net.mdsl --control control").says(1, &["another process"]);
    net.folder.dsm("run net.mdsl --control net.mdsl").says(1, &["not a socket"]);
    net.folder.dsm(&format!("run net.mdsl --control {}", "x".repeat(200))).says(1, &["too long"]);
    net.copies(2);
    net.stop();
    assert_eq!(net.folder.read("all.jsonl").lines().count(), 2);
    assert!(!net.folder.path("control").exists());
    net.reload().says(1, &["cannot connect to control"]);
}

#[test]
fn clients_that_stall_or_never_end_hold_up_neither_tuples_nor_a_stop() {
    let mut net = start();
    let endless = [
        "while true do end",
        "while true do print(('x'):rep(60000)) end",
        "while true do dsm.get('kept'):inspect() end",
        "while true do dsm.queue('numbers', 'kept') dsm.queue('numbers', 'kept', false) end",
        "dsm.apply(function() dsm.remove('kept') dsm.get('numbers'):tap(1000) end)",
    ];
    let _busy = endless.map(|code| {
        let mut client = net.connect();
        client.send(eval(&format!("print('started') {code}")));
        assert_eq!(client.reply()["text"], "started\n");
        client
    });
    let silent = net.connect();
    silent.0.get_ref().write_all(b"{\"version\":").unwrap();
    net.copies(1);
    net.reload().ok();
    net.copies(2);
    net.stop();
}

#[test]
fn an_interrupt_ends_lua_that_catches_errors() {
    let net = start();
    let mut client = net.connect();
    client.demand(eval("function spin() print('started') while true do end end"));
    for code in [
        "while true do pcall(spin) end",
        "xpcall(spin, function() while true do end end)",
        "xpcall(error, spin)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
    ] {
        client.send(eval(code));
        assert_eq!(client.reply()["text"], "started\n");
        assert_eq!(client.ask(json!({ "request": "interrupt" }))["why"], "error: interrupted", "{code}");
    }
    client.demand(eval("assert(select(2, xpcall(error, string.upper, 'a')) == 'A')"));
}

#[test]
fn bad_requests_and_too_many_clients_are_told_why() {
    let net = start();
    for (bytes, why) in [(&b"hello\n"[..], "bad request"), (b"{}\n", "version 1"), (&[b'x'; 2 << 20], "at most 2 MiB")]
    {
        let mut client = net.connect();
        client.0.get_ref().write_all(bytes).unwrap();
        assert!(client.reply()["why"].as_str().unwrap().contains(why));
    }
    net.eval("error(('long '):rep(1e6))").says(1, &["long long", "…"]);
    net.eval("('x'):rep(1 << 29)").says(1, &["256 MiB"]);
    let mut crowd = Vec::new();
    eventually("a refusal", || {
        crowd.push(net.connect());
        net.eval("1").stderr.contains("at most 32 clients")
    });
    drop(crowd);
    eventually("room", || net.eval("1").status == 0);
    net.copies(1);
}

#[test]
fn an_operator_that_fails_stops_its_branch_alone() {
    let mut net = Controlled::start(&[("net.mdsl", &format!(r#"{COPY} kept |> out("/dev/full", format: csv);"#))], "");
    net.copies(1);
    net.sees("log", "that branch has stopped");
    let states = net.eval("for _, row in ipairs(dsm.list()) do print(dsm.get(row.name):stats().status) end").ok();
    assert_eq!(states, "running\nrunning\nrunning\nfailed\n");
    net.copies(2);
    net.stop();
}
