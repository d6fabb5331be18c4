//! The `lua` operator, as a user meets it.

use crate::controlled::Controlled;
use crate::support::{Folder, Ran, eventually, root};
use dsm_harness::{Harness, Live};
use dsm_runtime::{OperatorSpec, Options};
use serde_json::json;

fn folder(script: &str) -> Folder {
    let network = r#"stream r { time ts; int n; } r s = in("s.csv"); lua("f.lua", timeout: 500ms, s) |> out("-");"#;
    Folder::with(&[("n.mdsl", network), ("s.csv", "ts,n\n2027-01-01,1\n2027-01-02,777\n"), ("f.lua", script)])
}

#[test]
fn a_call_that_breaks_a_rule_is_rejected_and_the_run_goes_on() {
    for (code, words) in [
        ("emit { m = 1 }", "f.lua:2: the field `m` is not declared"),
        ("emit { n = 'x' }", "f.lua:2: `n` is an int"),
        ("count = 1", "f.lua:2: the global `count`"),
        ("state.s = state", "cycle"),
        ("state.f = print", "cannot hold a function"),
        (
            "assert(io or os or load or dofile or loadfile or require or debug or coroutine or ('').dump, 'none')",
            "none",
        ),
        ("while true do pcall(function() while true do end end) end", "`timeout`"),
        ("local function f() while true do end end xpcall(f, f)", "`timeout`"),
        ("error(setmetatable({}, { __tostring = function() while true do end end }))", "`timeout`"),
        ("string.rep('', 1 << 60) string.rep('x', 1 << 28)", "`max_memory`"),
        ("setmetatable({}, { __gc = print })", "`__gc`"),
        ("setmetatable({}, { __close = print })", "`__close`"),
        ("setmetatable({}, { __len = print })", "`__len`"),
        ("table.move({}, 1, 1 << 60, 2)", "a range"),
        ("table.concat({}, '', 1, 1 << 60)", "a range"),
        ("local s = ('a'):rep(200) s:find(('a*'):rep(20) .. 'b')", "this pattern"),
        ("for _ = 1, 10001 do emit(t) end", "10000 tuples"),
        ("set_timer('x', 0)", "at least 0.001"),
        ("state.s = ('x'):rep(1 << 20)", "at most 1 MiB"),
        ("for i = 1, 65 do set_timer(i, 1) end", "64 timers"),
        ("for i = 1, 101 do print(i) end", "100 lines"),
        ("table.insert(setmetatable({}, {}), 1)", "without a metatable"),
        ("table.sort(setmetatable({}, {}))", "without a metatable"),
        ("for key in pairs { c = 1, a = 1, b = 1 } do error('first ' .. key) end", "f.lua:2: first a"),
        ("math.random()", "no random numbers"),
    ] {
        let folder = folder(&format!("function on_tuple(t, state)\nif t.n == 1 then {code} end\nreturn t end"));
        folder.write(
            "n.mdsl",
            &folder.read("n.mdsl").replace("500ms", if words == "`timeout`" { "500ms" } else { "1h" }),
        );
        let ran = folder.dsm("run n.mdsl");
        assert!(ran.stderr.contains(words) && ran.stdout.contains("777"), "{code}: {}", ran.stderr);
    }
}

#[test]
fn a_timer_fires_before_a_tuple_of_the_same_stamp() {
    let script = "function on_tuple(t) set_timer('quiet', 86400) return t end function on_timer() emit { n = 0 } end";
    let output = folder(script).dsm("run n.mdsl").ok();
    let numbers: Vec<&str> = output.lines().filter_map(|line| line.rsplit(':').next()).collect();
    assert_eq!(numbers, ["1}", "0}", "777}"]);
}

#[test]
fn a_script_is_part_of_the_program() {
    assert!(folder("\nfunction (").dsm("check n.mdsl").stderr.contains("f.lua:2:"));
    let folder = folder("return print");
    folder.write("o.mdsl", &folder.read("n.mdsl").replace("\"-\"", "\"f.lua\", format: csv"));
    assert_ne!(folder.dsm("run o.mdsl").status, 0);
    assert_eq!(folder.read("f.lua"), "return print");
}

#[test]
fn results_do_not_depend_on_batches_threads_or_restores() {
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    let script = root().join("examples/lua/fan.lua").display().to_string();
    let fan = OperatorSpec::new("lua", "fan").param("script", script.as_str()).param("by", "room");
    let rows: Vec<_> = (0..20)
        .map(|i| json!({"ts": i * 600_000, "room": "a", "co2": if i % 10 < 2 { 1200.0 } else { 500.0 }}))
        .collect();
    let harness = Harness::new(catalogue).feed("s", &["time ts", "string room", "float co2"], &rows);
    let rows = harness.with(fan.input("s").declare(&["string action"])).collect("fan").check(0..8).rows("fan");
    assert_eq!(rows.len(), 4);
    assert_eq!(rows[1], json!({"ts": 2_400_000, "room": "a", "co2": null, "action": "stop"}));
}

#[test]
fn the_example_starts_and_stops_fans() {
    let mut command = Folder::with(&[]).command("run examples/lua/fan.mdsl --strict");
    let output = Ran::from(command.current_dir(root()).output().unwrap()).ok();
    assert!(output.contains("start") && output.contains("stop"), "{output}");
}

#[test]
fn timers_outlast_a_clock_step_and_a_reload_and_an_edit() {
    let script = "function on_tuple() set_timer('a', 600) set_timer('b', 1200) end function on_timer() return {} end";
    let folder = folder(script);
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    let network = [
        OperatorSpec::new("push", "s").declare(&["int n"]),
        OperatorSpec::new("lua", "f").param("script", folder.path("f.lua").to_str().unwrap()).input("s"),
        OperatorSpec::new("collect", "c").input("f"),
    ];
    let mut live = Live::new(catalogue, Options::default(), 1_800_000_000_000);
    live.apply(&network).unwrap();
    live.push("s", &[json!({"n": 1})]);
    live.step(86_400_000);
    live.apply(&network).unwrap();
    live.advance(601_000);
    assert_eq!(live.rows("c").len(), 1);
    live.advance(601_000);
    assert_eq!(live.rows("c").len(), 2);

    live.push("s", &[json!({"n": 2})]);
    folder.write("f.lua", &script.replace("1200", "1100"));
    live.apply(&network).unwrap();
    live.advance(2_000_000);
    assert_eq!(live.rows("c").len(), 4);
}

#[test]
fn the_memory_limit_covers_the_state_of_all_keys() {
    let folder = folder("function on_tuple(t, state) state.text = ('x'):rep(400000) return t end");
    folder.write(
        "s.csv",
        "ts,n\n2027-01-01,1\n2027-01-02,2\n2027-01-03,3\n2027-01-04,4\n2027-01-05,5\n2027-01-06,6\n2027-01-07,1\n",
    );
    let network = folder.read("n.mdsl");
    folder.write("n.mdsl", &network.replace("timeout: 500ms", "by: n, max_memory: 2"));
    let ran =
        folder.dsm("run n.mdsl").says(0, &["the state of all keys needs more than `max_memory`", "1 reject in all"]);
    assert!(ran.stdout.contains("2027-01-07"), "{}", ran.stdout);
    // A key that is evicted gives its part back.
    folder.write("n.mdsl", &network.replace("timeout: 500ms", "by: n, max_memory: 2, max_keys: 2"));
    assert!(!folder.dsm("run n.mdsl").stderr.contains("max_memory"));
}

#[test]
fn calls_that_never_end_cost_no_other_tuple() {
    let folder = folder("function on_tuple(t) while t.n == 1 do end return t end");
    folder.write("n.mdsl", &folder.read("n.mdsl").replace("500ms", "2ms"));
    folder.write("s.csv", &format!("ts,n\n{}", "2027-01-01,1\n2027-01-01,777\n".repeat(50)));
    let ran = folder.dsm("run n.mdsl").says(0, &["longer than `timeout`", "50 rejects in all"]);
    assert_eq!(ran.stdout.matches("777").count(), 50);
}

#[test]
fn a_script_that_cannot_be_used_is_a_compile_error() {
    let folder = folder("");
    let oversized = format!("return print --{}", "x".repeat(1 << 20));
    for (bytes, why) in [
        (&b""[..], "must define"),
        (oversized.as_bytes(), "at most 1 MiB"),
        (b"\x1bLua\x54\x00\x19\x93\r\n\x1a\n", "not UTF-8"),
        (b"\x1bLua\x54\x00", "binary chunk"),
        (b"while true do end", "`timeout`"),
        (b"emit {}", "only in `on_tuple`"),
    ] {
        std::fs::write(folder.path("f.lua"), bytes).unwrap();
        folder.dsm("check n.mdsl").says(2, &["n.mdsl:1:", "f.lua", why]);
    }
    std::fs::remove_file(folder.path("f.lua")).unwrap();
    folder.dsm("check n.mdsl").says(2, &["cannot read", "f.lua"]);
    std::fs::create_dir(folder.path("f.lua")).unwrap();
    folder.dsm("check n.mdsl").says(2, &["not a regular file"]);
}

#[test]
fn a_short_timer_that_repeats_cannot_take_days_over_a_gap() {
    let folder = folder(
        "function on_tuple(t, state) if t.n == 1 then set_timer('t', 0.001) end return { n = state.fired } end
         function on_timer(_, state) state.fired = (state.fired or 0) + 1 set_timer('t', 0.001) end",
    );
    folder.write("n.mdsl", &folder.read("n.mdsl").replace("500ms", "1h"));
    // The burst, and one more for each 100 ms that it lasts.
    let ran = folder.dsm("run n.mdsl").says(0, &["timers are cancelled"]);
    assert!(ran.stdout.contains("101010"), "{}", ran.stdout);
}

#[test]
fn inspect_shows_each_keys_state_and_timers() {
    let network = r#"stream r { time ts; string room; } r s = in("-"); f = lua("f.lua", by: room, s);"#;
    let script = "return function(t, state) state.list, state.on = { 1.5, 'x' }, true set_timer('off', 60) end";
    let net = Controlled::start(&[("n.mdsl", network), ("f.lua", script)], "");
    net.feed("{\"ts\":\"2027-01-01T00:00:00Z\",\"room\":\"hall\"}\n");
    eventually("the key", || net.eval("dsm.get('f'):inspect().keys").ok() == "1\n");
    let shown = net.eval("dsm.get('f'):inspect()").ok();
    for part in ["{room = hall}", "{list = {1.5, x}, on = true}", "{off = 2027-01-01T00:01:00"] {
        assert!(shown.contains(part), "{shown}");
    }
}
