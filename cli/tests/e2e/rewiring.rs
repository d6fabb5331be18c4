//! Edits and reloads while tuples flow.

use crate::controlled::{COPY, Connection, Controlled, eval};
use crate::support::eventually;
use serde_json::{Value as Json, json};

const COUNTER: &str = "return function(t, state) state.seen = (state.seen or 0) + 1 return { seen = state.seen } end";

/// Each bound lets every tuple through, and renames the unnamed `filter` and `out`. Two operators have state.
fn network(bound: usize) -> String {
    format!(
        r#"stream Count {{ int n; }} stream Seen {{ int seen; }}
        Count numbers = in("-", format: "json");
        kept = numbers |> filter(n >= 0);
        summed = kept |> aggregate(window: sliding(50), total = sum(n));
        Seen counted = lua("counter.lua", timeout: 1h, summed);
        counted |> filter(n > -{bound} - 1) |> out("all.jsonl");"#
    )
}

fn start(options: &str) -> Controlled {
    Controlled::start(&[("net.mdsl", &network(0)), ("counter.lua", COUNTER)], options)
}

fn reload(net: &Controlled, client: &mut Connection, bound: usize) {
    net.folder.write("net.mdsl", &network(bound));
    client.demand(json!({ "request": "reload" }));
}

/// Feeds a burst of numbers just before each change, so that the two race however slow the machine is.
struct Load<'a> {
    net: &'a Controlled,
    sent: u64,
}

impl Load<'_> {
    /// A burst ends inside a record, which the next one completes.
    fn burst(&mut self, count: u64) {
        let start = if self.sent == 0 { "{\"n\":" } else { "" };
        let records: String = (self.sent..self.sent + count).map(|n| format!("{n}}}\n{{\"n\":")).collect();
        self.net.feed(&format!("{start}{records}"));
        self.sent += count;
    }

    /// Gives how many were sent.
    fn end(self) -> u64 {
        self.net.feed(&format!("{}}}\n", self.sent));
        self.sent + 1
    }
}

/// Demands every number once and in order, with the results of state that was never reset.
fn stop_and_compare(net: &mut Controlled, sent: u64) {
    eventually("every tuple", || net.folder.read("all.jsonl").lines().count() as u64 >= sent);
    net.stop();
    let written = net.folder.read("all.jsonl");
    assert_eq!(written.lines().count() as u64, sent);
    for (line, n) in written.lines().zip(0u64..) {
        let row: Json = serde_json::from_str(line).unwrap();
        let expected = [n, n + 1, (n.saturating_sub(49)..=n).sum()];
        assert_eq!(["n", "seen", "total"].map(|field| row[field].as_u64().unwrap()), expected);
    }
}

fn rewire(options: &str, rounds: usize) {
    let edits = [
        "dsm.apply(function() dsm.insert(dsm.operator('filter', 'gate', { where = 'n > -1' }), 'numbers', 'kept') end)",
        "dsm.get('gate'):set{ where = 'n > -2' }",
        "dsm.queue('kept', 'summed', 2)",
        "dsm.apply(function() dsm.unlink('gate', 'kept') dsm.link('numbers', 'kept') end)",
        "dsm.load 'side = gate |> filter(n > 5);'",
        "dsm.unlink('gate', 'side')",
        "dsm.link('counted', 'side')",
        "dsm.remove('kept')",
        "dsm.get('numbers'):set{ zone = 'Europe/Vienna' }",
    ];
    let mut net = start(options);
    let mut client = net.connect();
    let refused = "dsm.apply(function() dsm.unlink('summed', 'counted') dsm.get('gate'):set{ where = 'm' } end)";
    let mut load = Load { net: &net, sent: 0 };
    for round in 1..=rounds {
        for edit in edits {
            load.burst(50);
            client.demand(eval(edit));
        }
        assert_eq!(client.ask(eval(refused))["reply"], "failed");
        load.burst(50);
        reload(&net, &mut client, round);
    }
    let sent = load.end();
    stop_and_compare(&mut net, sent);
}

#[test]
fn a_thousand_changes_under_load_lose_no_tuple_and_no_state() {
    rewire("", 100);
}

#[test]
fn changes_lose_nothing_with_other_thread_plans() {
    rewire("--threads each", 10);
    rewire("--threads one", 10);
}

#[test]
#[ignore = "5,000 reloads are slow on a busy machine"]
fn memory_is_flat_over_five_thousand_reloads() {
    let mut net = start("");
    let mut client = net.connect();
    let mut load = Load { net: &net, sent: 0 };
    let mut after = |rounds: std::ops::Range<usize>| {
        for round in rounds {
            load.burst(2);
            reload(&net, &mut client, round);
        }
        let process = format!("/proc/{}", net.run.0.id());
        let count = |what| std::fs::read_dir(format!("{process}/{what}")).unwrap().count();
        let memory = std::fs::read_to_string(format!("{process}/statm")).unwrap();
        (memory.split(' ').nth(1).unwrap().parse::<usize>().unwrap(), count("task"), count("fd"))
    };
    let (early, late) = (after(0..500), after(500..5500));
    assert!(late.0 <= early.0 + 256 && late.1 <= early.1 + 2 && late.2 <= early.2 + 2, "{early:?} to {late:?}");
    let sent = load.end();
    stop_and_compare(&mut net, sent);
}

#[test]
fn a_transaction_that_fails_changes_nothing() {
    let net = Controlled::start(&[("net.mdsl", COPY), ("other.csv", "n\n77\n")], "");
    let before = net.eval("dsm.list()").ok();
    let replace = |file: &str| {
        format!(
            "dsm.apply(function() dsm.remove('numbers')
                dsm.link(dsm.operator('in', 'other', {{ location = '{file}', schema = {{ 'int n' }} }}), 'kept') end)"
        )
    };
    for (n, (code, why)) in (1..).zip([
        ("dsm.apply(function() dsm.remove('kept') error('no') end)", "no"),
        ("dsm.apply(function() dsm.load 'x = kept |> filter(n > 1);' dsm.get('x'):set{ where = 'm' } end)", "`m`"),
        ("dsm.load 'x = kept |> filter(n > 1); y = x |> filter(m > 1);'", "(console):1:"),
        (r#"dsm.load 'kept |> out("gone/x.csv");'"#, "gone"),
        (&replace("gone.csv"), "gone.csv"),
    ]) {
        net.eval(code).says(1, &[why]);
        assert_eq!(net.eval("dsm.list()").ok(), before);
        net.copies(n);
    }
    net.eval(&replace("other.csv")).ok();
    net.sees("all.jsonl", "\"n\":77}");
}

#[test]
fn stats_tap_and_inspect_show_a_running_operator() {
    let net = start("");
    let mut client = net.connect();
    let mut load = Load { net: &net, sent: 0 };
    let tap = "rows = dsm.get('counted'):tap(3, 0.5) assert(#rows == 3 and rows[3].seen == rows[1].n + 3)";
    eventually("a tap to catch a burst", || {
        client.send(eval(tap));
        std::thread::sleep(std::time::Duration::from_millis(20));
        load.burst(10);
        client.reply()["reply"] == "done"
    });
    load.end();
    net.feed("{\"n\":-1}\n");
    let check = "s = dsm.get('kept'):stats() assert(s.received == s.emitted + 1 and s.status == 'running')
        assert(dsm.get('counted'):inspect().state[1].state.seen == s.emitted)";
    eventually("the counters", || client.ask(eval(check))["reply"] == "done");
    assert_eq!(net.eval("dsm.get('kept'):tap(5, 0.01)").ok(), "{}\n");
}
