//! Plugins at work: the examples, and their state.

use crate::support::{Folder, Running, eventually, root};
use dsm_harness::Harness;
use dsm_runtime::state::{MemoryStore, StateStore};
use dsm_runtime::{Catalogue, Manager, OperatorSpec, Options, Param, Status};
use serde_json::{Value, json};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Compiles a C file to a library in the folder.
pub fn compile(folder: &Folder, source: PathBuf, library: &str) {
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-I"])
        .arg(root().join("plugin/include"))
        .arg(source)
        .arg("-o")
        .arg(folder.path(library));
    assert!(cc.status().unwrap().success());
}

/// A library that Cargo built, as a dependency of the tests.
pub fn built(library: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(library)
}

fn with_examples(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(files);
    compile(&folder, root().join("examples/plugins/c/energy.c"), "libenergy.so");
    std::os::unix::fs::symlink(built("libsensors.so"), folder.path("libsensors.so")).unwrap();
    folder
}

fn column(lines: &str, name: &str) -> Vec<f64> {
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].as_f64().unwrap()).collect()
}

#[test]
fn the_c_example_runs_from_mdsl_and_from_lua() {
    let lua = r#"dsm.plugin("libenergy.so")
        local plugs = dsm.operator("in", "plugs", { location = "plugs.csv", schema = { "time ts", "string plug", "float watts" } })
        local used = dsm.operator("energy", "used", { power = "watts", by = "plug", hold = "15min" })
        dsm.link(plugs, used)
        dsm.link(used, dsm.operator("out", "shown", { location = "-" }))"#;
    let folder = with_examples(&[
        ("plugs.mdsl", include_str!("../../../examples/plugins/plugs.mdsl")),
        ("plugs.csv", include_str!("../../../examples/plugins/plugs.csv")),
        ("plugs.lua", lua),
    ]);
    assert_eq!(column(&folder.dsm("run plugs.mdsl").ok(), "kwh"), [0.0, 0.0, 0.1, 0.04]);
    assert_eq!(column(&folder.dsm("run plugs.lua").ok(), "kwh"), [0.0, 0.0, 0.1, 0.02]);
    folder.write("elsewhere/compiled.lua", &folder.dsm("compile plugs.mdsl").ok());
    folder.write("plugs.csv", "ts,plug,watts\n2027-02-01T07:00:00Z,kettle,\n");
    folder.dsm("run elsewhere/compiled.lua").says(0, &["the power is null"]);
}

#[test]
fn the_rust_example_reads_a_sensor_and_writes_gauges() {
    let network = r#"plugin "libsensors.so"; path target = "cpu.prom";
        cpu = sensor("temp", every: 1ms, divisor: 1000, count: 3);
        cpu |> out("-"); cpu |> gauges(target, prefix: "cpu");"#;
    let example = include_str!("../../../examples/plugins/load.mdsl").replace("../../target/release/", "");
    let folder = with_examples(&[("n.mdsl", network), ("temp", "41500\n"), ("load.mdsl", &example)]);
    assert_eq!(column(&folder.dsm("run n.mdsl").ok(), "value"), [41.5; 3]);
    assert_eq!(folder.read("cpu.prom"), "# TYPE cpu_value gauge\ncpu_value 41.5\n");
    folder.dsm("run n.mdsl --set target=temp").says(1, &["is the same file as"]);
    folder.dsm("run n.mdsl --set target=libsensors.so").says(1, &["is the same file as"]);
    folder.dsm("run n.mdsl --set target=no/such").says(1, &["`gauges` of the plugin libsensors.so: cannot write"]);
    let mut run = Running(folder.command("run load.mdsl").spawn().unwrap());
    eventually("a sample", || folder.read("load.prom").contains("\ngateway_load "));
    run.signal(rustix::process::Signal::TERM);
    assert_eq!(run.exit_status(), Some(0));
}

#[test]
fn plugins_are_checked_and_explained_like_built_ins() {
    let folder = with_examples(&[]);
    for (statement, words) in [
        ("plugs |> energy(wats);", ["n.mdsl:3:17", "`watts`"]),
        ("plugs |> energy(plug);", ["n.mdsl:3:17", "must be an int or a float"]),
        ("plugs |> energy(watts, hld: 1h);", ["n.mdsl:3:24", "`hold`"]),
        ("plugs |> energy(watts, hold: true);", ["n.mdsl:3:30", "duration"]),
        ("plugs |> energy(watts) |> filter(kw > 1);", ["n.mdsl:3:34", "`kwh`"]),
        ("plugs |> energy(watts) |> energy(watts);", ["n.mdsl:3:", "`kwh`"]),
        ("s = sensor(\"f\", every: 0s);", ["n.mdsl:3:24", "longer than zero"]),
        ("reading s = sensor(\"f\");", ["n.mdsl:", "this source has no string `plug`"]),
    ] {
        let start = r#"plugin "libenergy.so"; plugin "libsensors.so"; plugin "./libenergy.so";
            stream reading { time ts; string plug; float watts; } reading plugs = in("plugs.csv");"#;
        folder.write("n.mdsl", &format!("{start}\n{statement}"));
        folder.dsm("check n.mdsl").says(2, &words);
    }
    let list = folder.dsm("help --plugin libenergy.so --plugin libsensors.so").ok();
    assert!(
        ["filter", "Adds up power", "Samples the first", "Keeps the latest"].iter().all(|words| list.contains(words))
    );
    let page = folder.dsm("help energy --plugin libenergy.so").ok();
    assert!(page.starts_with("energy(POWER, [options], STREAM)") && page.contains("Default: `1h`"), "{page}");
}

#[test]
fn state_and_timers_survive_changes_checkpoints_and_crashes() {
    let (folder, mut catalogue) = (with_examples(&[]), Catalogue::default());
    catalogue.load_plugin(&folder.path("libenergy.so")).unwrap();
    catalogue.load_plugin(&built("libfaulty.so")).unwrap();
    // Each of two plugs reports 3.6 MW in bursts of ten, 2 ms apart, so that a millisecond is a thousandth of a kWh.
    let rows: Vec<_> =
        (0..400).map(|n| json!({ "ts": n / 20 * 100 + n % 20, "plug": n % 2, "watts": 3_600_000 })).collect();
    let keyed = |kind| OperatorSpec::new(kind, kind).param("by", Param::Expr("plug".into())).input("plugs");
    let outcome = Harness::new(catalogue)
        .feed("plugs", &["time ts", "int plug", "int watts"], &rows)
        .with(keyed("energy").param("power", Param::Expr("watts".into())))
        .with(keyed("burst"))
        .collect("energy")
        .collect_as("bursts", "burst", 1)
        .check(0..6);
    assert_eq!(outcome.rows("energy")[399]["kwh"], 1.918);
    let timers = (0..38).map(|n| json!({ "ts": n / 2 * 100 + 28 + n % 2, "n": 10 }));
    let expected: Vec<_> = timers.chain(vec![json!({ "ts": 1919, "n": -10 }); 2]).collect();
    assert_eq!(outcome.rows("bursts"), expected);
}

#[test]
fn a_source_and_a_sink_go_back_to_their_positions() {
    let network = br#"dsm.plugin("libsensors.so")
        dsm.link(dsm.operator("sensor", "s", { file = "temp", every = "1h", count = 2 }), dsm.operator("gauges", "g", { file = "g.prom" }))"#;
    let folder = with_examples(&[("temp", "7")]);
    let network = dsm_scripts::describe(network, &folder.path("n.lua"), &Catalogue::default()).unwrap().network;
    let (mut manager, mut store) = (Manager::new(Catalogue::default(), Options::default()), MemoryStore::default());
    manager.apply(&network).unwrap();
    eventually("a sample", || folder.read("g.prom").ends_with(" 7\n"));
    manager.checkpoint(&mut store).unwrap();
    drop(manager);
    folder.write("g.prom", "lost");
    folder.write("temp", "no number");
    let mut manager =
        Manager::new(Catalogue::default(), Options { log: std::sync::Arc::new(|_| ()), ..Options::default() });
    manager.recover(&store.load().unwrap().unwrap()).unwrap();
    eventually("the saved gauge", || folder.read("g.prom").ends_with(" 7\n"));
    drop(manager);
    folder.write("temp", "8");
    let mut manager = Manager::new(Catalogue::default(), Options::default());
    manager.recover(&store.load().unwrap().unwrap()).unwrap();
    eventually("the second sample to be the last", || manager.poll() == Status::Done);
    manager.finish().unwrap();
    assert!(folder.read("g.prom").ends_with(" 8\n"));
}

#[test]
fn a_reload_keeps_state_and_the_build_in_use() {
    let network = |library: &str, more: &str| {
        format!(
            r#"plugin "{library}"; stream reading {{ time ts; float watts; }} reading plugs = in("-", format: "json");
            used = plugs |> energy(watts); used |> out("used.jsonl"); {more}"#
        )
    };
    let folder = with_examples(&[("n.mdsl", &network("libenergy.so", ""))]);
    let mut run = Running(
        folder.command("run n.mdsl --control socket").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
    );
    eventually("the socket", || folder.dsm("console --control socket -e 1").status == 0);
    let (mut input, mut sent) = (run.0.stdin.take().unwrap(), 0);
    let mut after_an_hour = || {
        writeln!(input, r#"{{"ts":"2027-02-01T0{sent}:00:00Z","watts":1000}}"#).unwrap();
        sent += 1;
        eventually("the total", || folder.read("used.jsonl").matches('\n').count() == sent);
        column(&folder.read("used.jsonl"), "kwh")[sent - 1]
    };
    let reload = |library, more| {
        folder.write("n.mdsl", &network(library, more));
        let ran = folder.dsm("reload --control socket");
        ran.stdout + &ran.stderr
    };
    assert_eq!(after_an_hour(), 0.0);
    let report = reload("libenergy.so", "more = used |> filter(kwh > 1);");
    assert!(report.contains("added: more") && !report.contains("reset") && !report.contains("has changed"), "{report}");
    assert_eq!(after_an_hour(), 1.0);
    folder.dsm("console --control socket -e dsm.load('again=plugs|>energy(watts);')").ok();

    folder.write("n.mdsl", &network("libenergy.so", "").replace("float watts;", "int volts; float watts;"));
    folder.dsm("reload --control socket").ok();

    folder.write("libenergy.so", "overwritten in place");
    assert!(reload("libenergy.so", "").contains("the file has changed, but the build that is in use runs on"));
    assert_eq!(after_an_hour(), 2.0);

    // A build that was never in use is replaced by the next.
    let source = include_str!("../../../examples/plugins/c/energy.c").replace("3.6e9", "3.6e6");
    for (abi, says) in [("99,", "ABI version 99"), ("DSM_ABI,", "reset: used")] {
        folder.write("next.c", &source.replace("DSM_ABI,", abi));
        compile(&folder, folder.path("next.c"), "libenergy-2.so");
        let report = reload("libenergy-2.so", "");
        assert!(report.contains(says), "{report}");
    }
    assert_eq!([after_an_hour(), after_an_hour()], [0.0, 1000.0]);
}
