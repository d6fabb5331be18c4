//! Changes to a network that runs: reloads, and edits through the control socket.

use crate::support::{Folder, Running, eventually};
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Each bound lets every tuple through, and renames the unnamed `filter` and `out`.
fn network(bound: usize) -> String {
    format!(
        r#"stream Count {{ int n; }}
        Count numbers = in("-", format: "json");
        kept = numbers |> filter(n >= 0);
        kept |> filter(n > -{bound} - 1) |> out("all.jsonl");"#
    )
}

fn start(options: &str) -> (Folder, Running) {
    let folder = Folder::with(&[("net.mdsl", &network(0))]);
    drop(UnixListener::bind(folder.path("stale")).unwrap());
    let mut command = folder.command(&format!("run net.mdsl --control stale {options}"));
    let log = std::fs::File::create(folder.path("log")).unwrap();
    let run = Running(command.stdin(Stdio::piped()).stderr(log).spawn().unwrap());
    eventually("the socket", || folder.dsm("console --control stale -e 1").status == 0);
    (folder, run)
}

fn ask(stream: &UnixStream, mut request: serde_json::Value) {
    request["version"] = 1.into();
    (&mut &*stream).write_all(format!("{request}\n").as_bytes()).unwrap();
    let last = BufReader::new(stream).lines().map(Result::unwrap).find(|line| !line.contains(r#""reply":"output""#));
    assert!(last.as_ref().unwrap().contains(r#""reply":"done""#), "{last:?}");
}

fn reload(folder: &Folder, stream: &UnixStream, bound: usize) {
    folder.write("net.mdsl", &network(bound));
    ask(stream, serde_json::json!({ "request": "reload" }));
}

#[test]
fn a_thousand_changes_under_load_lose_nothing() {
    let (folder, mut run) = start("");
    let (stream, done) =
        (UnixStream::connect(folder.path("stale")).unwrap(), std::sync::Arc::new(AtomicBool::new(false)));
    let (mut input, stop) = (run.0.stdin.take().unwrap(), done.clone());
    let feeder = std::thread::spawn(move || {
        let mut sent = 0;
        while !stop.load(SeqCst) {
            input
                .write_all((sent..sent + 20).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>().as_bytes())
                .unwrap();
            sent += 20;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        sent
    });
    let eval = |code: &str| ask(&stream, serde_json::json!({ "request": "eval", "code": code }));
    for round in 1..=200 {
        eval("dsm.insert(dsm.operator('filter', 'gate', { where = 'n > -1' }), 'numbers', 'kept')");
        eval("dsm.get('gate'):set{ where = 'n > -2' }");
        eval("dsm.queue('gate', 'kept')");
        eval("dsm.apply(function() dsm.remove('gate') end)");
        reload(&folder, &stream, round);
    }
    done.store(true, SeqCst);
    let sent: u64 = feeder.join().unwrap();
    eventually("every tuple", || folder.read("all.jsonl").lines().count() as u64 >= sent);
    eval(&format!("assert(dsm.get('kept'):stats().received == {sent})"));
    run.signal(Signal::TERM);
    assert_eq!(run.exit_status(), Some(0));
    let number = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["n"].as_u64().unwrap();
    assert!(folder.read("all.jsonl").lines().map(number).eq(0..sent));
    assert!(!folder.path("stale").exists());
}

#[test]
#[ignore = "5,000 reloads are slow on a busy machine"]
fn memory_is_flat_over_five_thousand_reloads() {
    let (folder, run) = start("");
    let stream = UnixStream::connect(folder.path("stale")).unwrap();
    let after = |rounds: std::ops::Range<usize>| {
        rounds.for_each(|round| reload(&folder, &stream, round));
        let process = format!("/proc/{}", run.0.id());
        let count = |what| std::fs::read_dir(format!("{process}/{what}")).unwrap().count();
        let memory = std::fs::read_to_string(format!("{process}/statm")).unwrap();
        (memory.split(' ').nth(1).unwrap().parse::<usize>().unwrap(), count("task"), count("fd"))
    };
    let (early, late) = (after(0..500), after(500..5500));
    assert!(late.0 <= early.0 + 256 && late.1 <= early.1 + 2 && late.2 <= early.2 + 2, "{early:?} to {late:?}");
}

#[test]
fn bad_edits_and_bad_clients_leave_the_network_running() {
    let (folder, mut run) = start("--watch");
    assert_eq!(folder.path("stale").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    folder.dsm("run net.mdsl --control stale").says(1, &["another process"]);
    folder.dsm("run net.mdsl --control net.mdsl").says(1, &["not a socket"]);
    let _ = UnixStream::connect(folder.path("stale")).unwrap().write_all(&vec![b'x'; 3 << 20]);
    let mut busy = UnixStream::connect(folder.path("stale")).unwrap();
    busy.write_all(b"{\"version\":1,\"request\":\"eval\",\"code\":\"while true do end\"}\n").unwrap();
    folder.dsm("console --control stale -e dsm.get('kept'):set{where='m>1'}").says(1, &["`m`"]);
    folder.dsm("console --control stale -e dsm.queue('numbers','kept')").ok();
    for broken in ["", "kept = "] {
        folder.write("net.mdsl", broken);
        folder.dsm("reload --control stale").says(1, &["not reloaded"]);
    }
    folder.write("saved", &format!("{} more = kept |> filter(n > 5);", network(0)));
    std::fs::rename(folder.path("saved"), folder.path("net.mdsl")).unwrap();
    eventually("the watcher", || folder.read("log").contains("added: more"));
    let reloads = || folder.read("log").matches("kept: numbers").count();
    let before = reloads();
    run.signal(Signal::HUP);
    eventually("the hang-up", || reloads() > before);
    run.signal(Signal::TERM);
    assert_eq!(run.exit_status(), Some(0));
}
