//! A script that is behind delays no other rule, no reload and no stop, and its own input waits for it.

use crate::controlled::Controlled;
use crate::journal::has_logged;
use crate::support::{Folder, eventually};
use dsm_runtime::{Declaration, OperatorSpec, Output, Plan, Timing, state::Table, tuple::Tuple};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

const NETWORK: &str = r#"stream r { int n; } r s = in("-", format: json);
    f = lua("f.lua", timeout: 1h, s); out("f.txt", payload: n, f); out("all.txt", payload: n, s);"#;
const STUCK_AT_2: &str = "function on_tuple(t) while t.n == 2 do end return t end";
const SOUND: &str = "function on_tuple(t) return t end";

fn stuck(options: &str) -> Controlled {
    let net = Controlled::start(&[("n.mdsl", NETWORK), ("f.lua", STUCK_AT_2)], options);
    net.feed("{\"n\":1}\n");
    net.sees("f.txt", "1\n");
    net.feed("{\"n\":2}\n{\"n\":3}\n");
    net.sees("all.txt", "3\n");
    net
}

#[test]
fn a_reload_passes_a_stuck_script_and_the_mended_one_gets_what_waited() {
    let mut net = stuck("");
    net.folder.write("f.lua", SOUND);
    net.reload().ok();
    net.sees("f.txt", "1\n2\n3\n");
    net.stop();
}

#[test]
fn a_stop_passes_a_stuck_script_and_the_next_run_gets_what_waited() {
    let mut net = stuck("--state st");
    net.stop();
    net.folder.write("f.lua", SOUND);
    let mut net = Controlled::start_in(net.folder, "n.mdsl --state st");
    net.sees("f.txt", "3\n");
    net.stop();
    assert_eq!([net.folder.read("f.txt"), net.folder.read("all.txt")], ["1\n2\n3\n"; 2]);
}

#[test]
fn what_a_stuck_script_cannot_keep_is_rejected() {
    let mut net = stuck("");
    net.folder.write("n.mdsl", &NETWORK.replace("f = ", "g = ").replace("n, f)", "n, g)"));
    net.reload().ok();
    assert_eq!(net.folder.read("log").matches("not handled: an edit removed").count(), 2);
    net.feed("{\"n\":2}\n{\"n\":4}\n");
    net.sees("all.txt", "4\n");
    net.stop();
    assert_eq!(net.folder.read("log").matches("not handled: the run was stopped").count(), 2);
}

#[test]
fn a_file_waits_for_its_script_and_loses_nothing() {
    let network = r#"stream r { time ts; string text; } r s = in("s.csv");
        lua("f.lua", s) |> aggregate(n = count(), window: batch(1d)) |> out("-", payload: n);"#;
    let rows = format!("ts,text\n{}", format!("2027-01-01,{}\n", "x".repeat(1000)).repeat(5000));
    let folder = Folder::with(&[("n.mdsl", network), ("s.csv", &rows), ("f.lua", SOUND)]);
    assert_eq!(folder.dsm("run n.mdsl").ok(), "5000\n");
}

/// Passes its tuples on while it is open, and is otherwise stuck.
struct Valve(Arc<AtomicBool>);

impl dsm_runtime::Operator for Valve {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> dsm_runtime::Result<()> {
        while !self.0.load(SeqCst) {
            if out.interrupter().is_some_and(dsm_runtime::Interrupter::is_due) {
                out.put_back();
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        out.pass(0, tuple);
        Ok(())
    }
}

#[test]
fn a_command_whose_cause_has_waited_too_long_for_a_slow_operator_is_not_sent() {
    let is_open = Arc::new(AtomicBool::new(false));
    let mut catalogue = dsm_catalogue::catalogue();
    let theirs = is_open.clone();
    catalogue.add(Declaration::new("valve", "", move |args| {
        Ok(Plan::operator(Valve(theirs.clone()), [args.input().clone()]).may_be_slow())
    }));
    let mut live = dsm_harness::Live::new(catalogue, Default::default(), 0);
    let network = [
        OperatorSpec::new("push", "s").declare(&["int n"]),
        OperatorSpec::new("collect", "seen").input("s"),
        OperatorSpec::new("valve", "v").input("s"),
        OperatorSpec::new("collect", "all").input("v"),
        OperatorSpec::new("collect", "sent").param("command", true).input("v"),
    ];
    live.apply(&network).unwrap();
    live.offer("s", &[json!({"n": 1}), json!({"n": 2})]);
    eventually("the other rule", || live.rows("seen").len() == 2);
    live.manager.hold();
    live.time.advance(600_000);
    is_open.store(true, SeqCst);
    live.manager.release();
    live.push("s", &[json!({"n": 3})]);
    assert_eq!(live.rows("all").len(), 3);
    assert_eq!(live.rows("sent").iter().map(|row| row["n"].clone()).collect::<Vec<_>>(), [3]);
    assert!(has_logged(&live, &["the command is stale"]));
}
