//! Rules as users write and run them. The language itself is tested in its own crate.

use crate::controlled::Controlled;
use crate::mqtt::Hub;
use crate::support::{Folder, Ran, Running, root};
use serde_json::Value as Json;

const STREAMS: &str = r#"duration patience = 10s;
    stream row { time ts; string kind; int valve; } row rows = in("rows.csv");
    leak, shut = split(kind == "leak", rows);"#;
const ROWS: &str = "ts,kind,valve\n1800000000,leak,1\n1800000000,leak,2\n1800000012,shut,2\n1800000060,shut,9\n";
const RULES: &str = "// Close it, and try once more. It's { the valve } that answers.
    ACTION close{ valve{long} }
      succeeds on and{ event i: action$initiated{ valve{var V} }, event e: shut{ valve{var V} } } where { e during extend(i, patience) }
    END
    FOR make-safe{ valve{var V} } DO
      action a: close{ valve{var V} }, IF event: a$failed{} THEN action b: close{ valve{var V} } END
    END
    ON event: leak{ valve{var V} } DO action: make-safe{ valve{var V} } END
";
const OUTPUT: &str = r#"out("-", join(map(ok = true, make_safe$succeeded), map(ok = false, make_safe$failed)));"#;

fn folder() -> Folder {
    Folder::with(&[
        ("block.mdsl", &format!("{STREAMS} rules {{ {RULES} }} {OUTPUT}")),
        ("import.mdsl", &format!("{STREAMS} import \"lib/safety.dura\"; {OUTPUT}")),
        ("lib/safety.dura", RULES),
        ("rows.csv", ROWS),
    ])
}

/// Each line's second, valve and outcome.
fn outcomes(output: &str) -> Vec<String> {
    let rows = output.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
    rows.map(|row| format!("{} {} {}", &row["ts"].as_str().unwrap()[17..19], row["valve"], row["ok"])).collect()
}

#[test]
fn a_block_a_file_its_lua_and_its_plain_rules_all_do_the_same() {
    let folder = folder();
    let written = folder.dsm("run block.mdsl").ok();
    assert_eq!(outcomes(&written), ["12 2 true", "20 1 false"]);
    assert_eq!(outcomes(&folder.dsm("run block.mdsl --set patience=15s").ok()), ["12 2 true", "30 1 false"]);
    folder.write("block.lua", &folder.dsm("compile block.mdsl").ok());
    assert_eq!(folder.dsm("run block.lua").ok(), written);

    let imported = folder.dsm("run import.mdsl").ok();
    assert_eq!(outcomes(&imported), outcomes(&written));
    let plain = folder.dsm("compile import.mdsl --emit rules").ok();
    assert!(plain.contains("prov{var $Id}") && !plain.contains("FOR") && !plain.contains("IF"), "{plain}");
    folder.write("lib/safety.dura", &plain);
    assert_eq!(folder.dsm("run import.mdsl").ok(), imported);
    assert_eq!(folder.dsm("compile import.mdsl --emit rules").ok(), plain);
}

#[test]
fn one_block_feeds_another_also_across_packages_but_not_itself() {
    let folder = folder();
    let second = "DETECT lost{ valve{var V} } ON event: block.make-safe$failed{ valve{var V} } END";
    folder.write(
        "site.mdsl",
        &format!("import \"block.mdsl\"; rules(max_keys: 50) {{ {second} }} out(\"lost.csv\", select(valve, lost));"),
    );
    folder.dsm("run site.mdsl").ok();
    assert!(folder.read("lost.csv").ends_with(":20.000Z,1\n"), "{}", folder.read("lost.csv"));
    folder.write("loop.mdsl", "rules { DETECT a{} ON event: b{} END } b = filter(true, a);");
    folder.dsm("check loop.mdsl").says(2, &["cycle"]);
}

#[test]
fn errors_point_into_the_block_or_the_file() {
    let folder = folder();
    for (from, to, words) in [
        ("event: leak", "event: laek", ["safety.dura:8:15", "did you mean `leak`?"]),
        ("make-safe{ valve{var V} } END", "make-safe{ valve{var W} } END", ["safety.dura:8:64", "`W` is unbound"]),
        ("THEN", "", ["safety.dura:6:", "expected `THEN`"]),
    ] {
        folder.write("lib/safety.dura", &RULES.replace(from, to));
        let ran = folder.dsm("check import.mdsl").says(2, &words);
        assert_eq!(ran.stderr.matches("error:").count(), 1, "{}", ran.stderr);
    }
    folder.write("twice.mdsl", &format!("{STREAMS}\nrules {{ DETECT leak{{}} ON event: shut{{}} END }}"));
    folder.dsm("check twice.mdsl").says(2, &["twice.mdsl:4:16", "defined twice"]);
    folder.dsm("run lib/safety.dura").says(2, &["import"]);
}

#[test]
fn an_action_keeps_its_id_through_a_reload_of_edited_rules() {
    let streams = STREAMS.replace("time ts; ", "").replace("10s", "1h").replace("\"rows.csv\"", "\"-\", format: json");
    let outputs =
        r#"import "safety.dura"; out("started.jsonl", make_safe$initiated); out("done.jsonl", make_safe$succeeded);"#;
    let mut net = Controlled::start(&[("net.mdsl", &(streams + outputs)), ("safety.dura", RULES)], "");
    net.feed("{\"kind\":\"leak\",\"valve\":7}\n");
    net.sees("started.jsonl", "\n");
    let id = serde_json::from_str::<Json>(&net.folder.read("started.jsonl")).unwrap()["action_id"]
        .as_str()
        .unwrap()
        .to_string();
    net.folder.write("safety.dura", &format!("DETECT seen{{}} ON event: shut{{}} END {RULES}"));
    let report = net.reload().ok();
    assert!(!report.contains("reset: rules"), "{report}");
    let tree = net.eval("dsm.get('rules_safety'):inspect().running").ok();
    assert!(tree.contains(&id) && tree.contains("IF 1 to take THEN"), "{tree}");
    net.feed("{\"kind\":\"shut\",\"valve\":7}\n");
    net.sees("done.jsonl", &id);
    net.stop();
}

#[test]
fn the_metro_example_passes_its_tests_and_plays_its_drill() {
    let dsm = |arguments| {
        Ran::from(Folder::with(&[]).command(arguments).current_dir(root().join("examples/metro")).output().unwrap())
    };
    let (tests, drill) = (dsm("test ."), dsm("run metro.mdsl"));
    assert!(tests.status == 0 && !tests.stdout.contains("warning"), "{}{}", tests.stdout, tests.stderr);
    assert_eq!(drill.stderr, "");
    let page = std::fs::read_to_string(root().join("examples/metro/README.md")).unwrap();
    assert!(page.contains(&format!("```\n{}```", drill.stdout)), "{}", drill.stdout);
}

/// A valve is closed, and then a pump is stopped. Each device answers with the id of its command.
const PLANT: &str = r#"stream message { string text from $payload; }
    message leak = in("mqtt://HUB/leak"); message ack = in("mqtt://HUB/ack");
    rules {
      ACTION stop{ device{string} } succeeds on and{ event i: action$initiated{ id{var I} }, event e: ack{ text{var I} } }
        where { e during extend(i, 10 min) } END
      FOR secure{} DO concurrent{ action a: stop{ device{"valve"} }, action b: stop{ device{"pump"} } } where { a before b } END
      ON event: leak{} DO action: secure{} END
    }
    out("mqtt://HUB/do/{device}", payload: action_id, stop$initiated);
    out("mqtt://HUB/began", payload: action_id, secure$initiated); out("mqtt://HUB/done", payload: action_id, secure$succeeded);"#;

#[test]
#[ignore = "needs Mosquitto"]
fn a_workflow_finishes_with_its_ids_after_a_kill_in_the_middle() {
    for checkpoints in ["10ms", "1h"] {
        let hub = Hub::up();
        let _watcher = hub.watch("-v -t 'do/#' -t began -t done");
        // A device acts once the test lets it.
        let device = |name: &str| {
            let script = format!(
                "until [ -e {name} ]; do sleep 0.02; done; PUB -q 1 -t ack -m \"$(grep -m 1 do/{name} seen | cut -d ' ' -f 2)\""
            );
            Running(hub.shell(&script).spawn().unwrap())
        };
        let (mut valve, mut pump) = (device("valve"), device("pump"));
        let start = || hub.run_with("n", &format!("--state state --checkpoint-every {checkpoints}"), PLANT);
        let dsm = start();
        crate::support::eventually("both subscriptions", || {
            ["\tleak", "\tack"].iter().all(|topic| hub.count("broker.log", topic) > 0)
        });
        hub.subscribed();
        hub.sh("PUB -q 1 -t leak -m wet");
        hub.wait("seen", "do/valve");
        drop(dsm);
        hub.folder.write("valve", "");
        assert_eq!((valve.exit_status(), hub.count("seen", "do/pump")), (Some(0), 0));
        let dsm = start();
        hub.wait("seen", "do/pump");
        drop(dsm);
        let _dsm = start();
        hub.folder.write("pump", "");
        assert_eq!(pump.exit_status(), Some(0));
        hub.wait("seen", "done ");

        // A command that was in flight may be sent again, but only with the id that it had.
        let seen = hub.folder.read("seen");
        let ids = |topic: &str| {
            seen.lines().filter_map(|line| line.strip_prefix(topic)).collect::<std::collections::BTreeSet<_>>()
        };
        assert!(
            ["began ", "do/valve ", "do/pump "].iter().all(|topic| ids(topic).len() == 1)
                && ids("done ") == ids("began "),
            "{seen}"
        );
    }
}
