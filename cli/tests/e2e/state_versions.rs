//! State that a release wrote must open in every later one. `docs/formats.md` says how to add a fixture.

use crate::durability::{HEADER, STREAM, readings};
use crate::support::{Folder, Running, eventually, root};
use dsm_runtime::Catalogue;
use dsm_runtime::disk::RealDisk;
use dsm_runtime::state::{Checkpoint, DiskStore, Part, StateStore};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The kinds that save nothing. Every other one needs a case.
const STATELESS: &[&str] =
    &["status", "filter", "select", "each", "split", "print", "log", "tag", "untag", "sparql", "swrl", "ocl"];

/// Each case has a name, and statements that read `air` and define `it`, whose state is held to its fixtures.
const CASES: &[(&str, &str)] = &[
    ("in", r#"reading it = in("air.csv");"#),
    ("in-json", r#"reading it = in("air.jsonl");"#),
    ("map", "it = map(rise = co2 - prev.co2, by: room, air);"),
    ("join", "it = join(air, filter(co2 > 900, air));"),
    ("ejoin", "it = ejoin(air, select(room, high = co2, filter(co2 > 1200, air)), by: room, within: 1h);"),
    (
        "ejoin-interpolated",
        "it = ejoin(air, select(room, high = co2, filter(co2 > 900, air)), by: room, within: 2min, interpolate: true);",
    ),
    ("shed", "it = shed(keep: 0.5, seed: 1, air);"),
    ("batch", "it = aggregate(FUNCTIONS, by: room, window: batch(3min), fill: true, air);"),
    ("batch-count", "it = aggregate(PLAIN, by: room, window: batch(7), air);"),
    ("hopping", "it = aggregate(FUNCTIONS, by: room, window: hopping(4min, 1min), air);"),
    ("session", "it = aggregate(PLAIN, by: room, window: session(1min), air);"),
    ("sliding", "it = aggregate(FUNCTIONS, by: room, window: sliding(2min), air);"),
    ("sliding-count", "it = aggregate(PLAIN, by: room, window: sliding(4), air);"),
    ("latest", "it = aggregate(n = count(), mean = avg(co2), peak = max(co2), window: latest(room), air);"),
    ("batch-rows", "it = aggregate(PAIRED, by: room, window: batch(3min, offset: 1min, closed: end), rows: true, air);"),
    ("all-running", "it = aggregate(PAIRED, by: room, window: all, running: true, air);"),
    ("latest-paired", "it = aggregate(PAIRED, window: latest(room), air);"),
    ("top", "it = top(3, co2, by: room, window: hopping(4min, 1min), air);"),
    ("hold", "it = hold(co2 > 600, for: 40s, by: room, air);"),
    ("silent", "it = silent(for: 45s, by: room, air);"),
    ("changed", "it = changed(high, by: room, map(high = co2 > 700, air));"),
    ("throttle", "it = throttle(every: 2min, by: room, air);"),
    (
        "machine",
        "it = machine({ low -> high: co2 > 900; high -> stuck: after 35s; * -> low: co2 < 600; }, by: room, air);",
    ),
    ("delay", "it = delay(45s, air);"),
    ("pair", "it = pair(air, select(room, high = co2, filter(co2 > 1200, air)), by: room, within: 1min);"),
    ("pivot", "it = pivot(room, co2, fields: [hall, loft, den], air);"),
    ("rejects", r#"stream odd { time ts; int room; } odd bad = in("air.csv"); it = rejects(bad);"#),
    ("schedule", r#"it = schedule("*/2 * * * *", air);"#),
    (
        "seq",
        "it = seq({ a; b: b.co2 - a.co2 > 300; }, low = a.co2, high = b.co2, by: room, within: 5min, mode: all, air);",
    ),
    (
        "seq-waits",
        "it = seq({ not low for 1s: co2 < 420; a{2}; not high for 40s: co2 > 1450; b: co2 > least(a[1].co2, a[-1].co2); },
            both = collect(a.co2), by: room, within: 5min, overlap: true, air);",
    ),
    (
        "dtree",
        "it = dtree(label: high, features: [co2, room], grace: 10, delta: 0.3, drift: true, map(high = co2 > 900, air));",
    ),
    ("dtree-number", "it = dtree(label: co2, features: [rise, room], grace: 10, delta: 0.3, drift: true, map(rise = co2 - prev.co2, air));"),
    ("anomaly", "it = anomaly(co2, air);"),
    ("forecast", r#"it = forecast(co2, ahead: 1min, features: [room == "hall"], air);"#),
    (
        "rules-groups",
        r#"rules it {
             DETECT report{ room{var R}, n{var N}, peak{var P}, middle{var M}, all{var L} }
             ON and{ event a: air{ room{var R} }, event b: air{ room{var R}, co2{var C} } } where { b during extend(a, 2 min) }
             group by { a } aggregate { var N = count(b), var P = max(var C), var M = median(var C), var L = collect(var C) } END
           }"#,
    ),
    (
        "rules",
        r#"rules it {
             STATE level{ room{string}, co2{double} } KEY room FROM air END
             DETECT report{ what{"rise"}, co2{var B} }
             ON and{ event a: air{ room{var R}, co2{var A} }, event b: air{ room{var R}, co2{var B} }, state s: level{ co2{var A} } }
             where { a before b, {a,b} within 2 min, var B > var A + 600, s valid-at end(a) } END
             ACTION vent{ room{string} } succeeds on and{ event i: action$initiated{ room{var R} }, event e: air{ room{var R}, co2{var C} } }
             where { var C < 700, e during extend(i, 1 min) } END
             FOR clear{ room{var R} } DO action a: vent{ room{var R} },
               IF event e: air{ room{var R}, co2{var C} } where { var C > 1000, e during extend(a, 30 sec) } THEN action: vent{ room{var R} } END
             END
             ON event: air{ room{var R}, co2{var C} } where { var C > 900 } DO action: clear{ room{var R} } END
             DETECT report{ what{var I} } ON or{ event: clear$succeeded{ id{var I} }, event: vent$failed{ id{var I} } } END
           }"#,
    ),
    // With a null for its payload, it asks nothing.
    ("fetch", r#"stream reply { int n; } reply it = fetch("http://hub/", payload: if(co2 < 0, 1, null), air);"#),
    ("archive", r#"it = archive("kept", air);"#),
    ("history", r#"it = history(archive("kept", air));"#),
    ("replay", r#"it = replay("old");"#),
    ("lua", r#"stream tally { int n; } tally it = lua("tally.lua", by: room, air);"#),
    ("equipment", r#"import "rooms.ttl"; it = equipment(brick:Room, level: brick:CO2_Sensor, point: room, value: co2, air);"#),
    (
        "assert",
        r#"asked = sparql({ SELECT (COUNT(*) AS ?n) WHERE { ?s <urn:saw> $room } }, asked.known, air);
           it = assert({ INSERT { [] <urn:saw> $room } WHERE {} }, asked);"#,
    ),
];

const PLAIN: &str =
    "n = count(), total = sum(co2), mean = avg(co2), low = min(co2), peak = max(co2), spread = stddev(co2),
    oldest = first(co2), newest = last(co2), some = any(co2 > 1400), each = all(co2 > 450), kinds = distinct(co2),
    median = quantile(co2, 0.5), trend = slope(co2)";
const PAIRED: &str = "levels = collect(co2), worst = argmax(ts, co2), best = argmin(room, co2), spread = variance(co2),
    trend = slope(co2, ts), fit = corr(co2, ts)";
const TIMED: &str = "level = twavg(co2), area = integral(co2), gain = increase(co2)";
const ROOMS: &str = r#"@prefix brick: <https://brickschema.org/schema/Brick#> .
    @prefix ref: <https://brickschema.org/schema/Brick/ref#> .
    <urn:hall> a brick:Room ; brick:hasPoint <urn:co2> . <urn:loft> a brick:Room .
    <urn:co2> a brick:CO2_Sensor ; ref:hasExternalReference [ ref:hasTimeseriesId "hall" ] ."#;
pub const TALLY: &str = "function on_tuple(t, state)
    state.n, state.last = (state.n or 0) + 1, { t.room, t.co2, true }
    set_timer('quiet', 25)
end
function on_timer(_, state) emit { n = state.n } end";

/// A fixture holds the state after this many readings, and a test goes on to twice as many.
const SAVED_AT: u64 = 50;

/// Runs a case with `--state` over so many readings, from a fixture if one is given.
fn run(statements: &str, rows: u64, fixture: Option<&Path>) -> Folder {
    let statements = statements.replace("FUNCTIONS", &format!("PLAIN, {TIMED}")).replace("PLAIN", PLAIN);
    let statements = statements.replace("PAIRED", PAIRED);
    let followed = if statements.contains("in(\"air") || statements.contains("replay") {
        ""
    } else {
        r#"reading air = in("air.csv", follow: true);"#
    };
    let seen = if followed.is_empty() || statements.contains("history") { "it" } else { "air" };
    // A block of rules is not itself a stream.
    let result = if statements.starts_with("rules") { "report" } else { "it" };
    let as_json = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        format!("{{\"ts\":\"{}\",\"room\":\"{}\",\"co2\":{}}}\n", cells[0], cells[1], cells[2])
    };
    let folder = Folder::with(&[
        (
            "n.mdsl",
            &format!(r#"{STREAM} {followed} {statements} out("it.jsonl", {result}); out("seen.jsonl", {seen});"#),
        ),
        ("air.csv", &(HEADER.to_string() + &readings(0..rows))),
        ("air.jsonl", &readings(0..rows).lines().map(as_json).collect::<String>()),
        ("tally.lua", TALLY),
        ("rooms.ttl", ROOMS),
    ]);
    copy_segments(&root().join("cli/tests/fixtures/archive-1"), &folder.path("old"));
    if let Some(fixture) = fixture {
        copy_segments(&fixture.with_added_extension("archive"), &folder.path("kept"));
        std::fs::create_dir(folder.path("st")).unwrap();
        std::fs::copy(fixture, folder.path("st/checkpoint.a")).unwrap();
    }
    let (command, new_rows) = ("run n.mdsl --state st", if fixture.is_some() { rows - SAVED_AT } else { rows });
    let ran = if followed.is_empty() {
        folder.dsm(command)
    } else {
        folder.dsm_until(command, "seen.jsonl", new_rows as usize)
    };
    assert!(ran.status == 0 && !ran.stderr.contains("reset"), "{statements}\n{}", ran.stderr);
    folder
}

/// Copies an archive, if there is one.
fn copy_segments(from: &Path, to: &Path) {
    for path in from.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "seg") {
            std::fs::create_dir_all(to).unwrap();
            std::fs::copy(&path, to.join(path.file_name().unwrap())).unwrap();
        }
    }
}

fn load(folder: &Folder) -> Checkpoint {
    DiskStore::open(Arc::new(RealDisk), &folder.path("st"), &|line| panic!("{line}")).unwrap().load().unwrap().unwrap()
}

fn fixture(case: &str, version: u32) -> PathBuf {
    root().join(format!("cli/tests/state/{case}.v{version}"))
}

pub fn load_fixture(path: &Path) -> Checkpoint {
    let folder = Folder::with(&[("st/lock", "")]);
    std::fs::copy(path, folder.path("st/checkpoint.a")).unwrap();
    load(&folder)
}

pub fn catalogue() -> Catalogue {
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    catalogue
}

/// The lines, with the number in `gain` left out. A null stays. They are sorted, since an upgrade may reorder a window's keys.
fn without_gain(lines: &str) -> Vec<(&str, bool)> {
    let cut = |line| match str::split_once(line, r#""gain":"#) {
        Some((before, gain)) => (before, gain.starts_with("null")),
        None => (line, false),
    };
    let mut lines: Vec<_> = lines.lines().map(cut).collect();
    lines.sort_unstable();
    lines
}

#[test]
fn every_stateful_kind_has_a_fixture_that_resumes_and_the_layouts_stand() {
    let catalogue = catalogue();
    // The fixtures of these lie with their connectors' tests.
    let mut covered = ["out", "ha", "ha_call", "ha_entity"].map(String::from).to_vec();
    for (case, statements) in CASES {
        let half = run(statements, SAVED_AT, None);
        let today = load(&half);
        let kind = catalogue.get(&today.network.operator("it").unwrap().kind).unwrap();
        let newest = fixture(case, kind.saves_version());
        if !newest.exists() {
            assert!(std::env::var_os("DSM_NEW_FIXTURES").is_some(), "no {}; see docs/formats.md", newest.display());
            let written = Folder::with(&[]);
            DiskStore::open(Arc::new(RealDisk), &written.path("st"), &|_| {}).unwrap().commit(today.clone()).unwrap();
            std::fs::copy(written.path("st/checkpoint.a"), &newest).unwrap();
            copy_segments(&half.path("kept"), &newest.with_added_extension("archive"));
        }
        // A position in an archive names the run that wrote it, so only resuming can test its layout.
        assert!(
            half.path("kept").exists() || load_fixture(&newest).operators["it"] == today.operators["it"],
            "{case}: `{}` saves other bytes than its fixture holds, so it needs a new state version; see docs/formats.md",
            kind.name
        );
        let whole = run(statements, 2 * SAVED_AT, None).read("it.jsonl");
        for version in (1..=kind.saves_version()).filter(|version| fixture(case, *version).exists()) {
            let rest = run(statements, 2 * SAVED_AT, Some(&fixture(case, version))).read("it.jsonl");
            let resumed = half.read("it.jsonl") + &rest;
            // Version 1 judged a counter's readings by other rules, and these are not a counter's.
            let agrees = if version == 1 && whole.contains("gain") {
                without_gain(&resumed) == without_gain(&whole)
            } else {
                resumed == whole
            };
            assert!((!rest.is_empty() || *case == "replay") && agrees, "{case} does not resume from version {version}");
        }
        covered.push(kind.name.clone());
    }
    for kind in catalogue.iter().filter(|kind| !STATELESS.contains(&kind.name.as_str())) {
        assert!(
            covered.contains(&kind.name),
            "`{}` needs a case here, or a place in STATELESS; see docs/formats.md",
            kind.name
        );
    }
}

#[test]
fn an_older_version_is_upgraded_and_a_newer_one_is_refused() {
    use dsm_runtime::{Manager, Options, state::MemoryStore};
    let (folder, mut saved) = (
        Folder::with(&[("air.csv", &(HEADER.to_string() + &readings(0..SAVED_AT)))]),
        load_fixture(&fixture("map", 1)),
    );
    saved.network.packages.get_mut("").unwrap().directory = folder.path("");
    let quiet = || Options { log: Arc::new(|_| {}), ..Options::default() };
    let forgetful = |from, part, bytes: &[u8]| Ok(if (from, part) == (1, Part::Row) { vec![0] } else { bytes.into() });
    let later = catalogue()
        .iter()
        .cloned()
        .map(|kind| if kind.name == "map" { kind.state_version(2, forgetful) } else { kind })
        .collect();
    let (mut manager, mut store) = (Manager::new(later, quiet()), MemoryStore::default());
    manager.recover(&saved).unwrap();
    manager.checkpoint(&mut store).unwrap();
    drop(manager);
    let upgraded = store.load().unwrap().unwrap();
    let sizes = |state: &Checkpoint| state.operators["it"].rows.values().flatten().map(Vec::len).collect::<Vec<_>>();
    assert!(sizes(&upgraded).len() == 3 && sizes(&upgraded) < sizes(&saved));
    let refusal = Manager::new(catalogue(), quiet()).recover(&upgraded).unwrap_err().to_string();
    assert!(refusal.contains("`it`: its saved state is in version 2"), "{refusal}");
}

/// Each folder is that of a run which was killed with a window and a wait open. Its checkpoint holds two stamped readings, the
/// second still on its way to the window, and its journal a third.
#[test]
fn a_killed_live_network_goes_on_from_each_version() {
    let fixtures = root().join("cli/tests/fixtures");
    for version in 1..=2 {
        let folder = Folder::with(&[("n.mdsl", &std::fs::read_to_string(fixtures.join("live-state.mdsl")).unwrap())]);
        std::fs::create_dir_all(folder.path("st/journal")).unwrap();
        for file in ["checkpoint.a", "checkpoint.b", "journal/0000000001-1.log"] {
            let fixture = fixtures.join(format!("live-state-{version}")).join(file);
            std::fs::copy(fixture, folder.path("st").join(file)).unwrap();
        }
        let printed = folder.dsm("run n.mdsl --state st").ok();
        for row in [r#"08:59:59.999Z","room":"hall","total":7,"final":4}"#, r#""room":"hall","since":"08:00"}"#] {
            assert_eq!(printed.matches(row).count(), 1, "version {version}: {printed}");
        }
    }
}

/// 0.1.0 saved the fixture in the middle of a day. One meter had used 7, and the other 3 before it fell to 0.
#[test]
fn counters_go_on_from_version_1() {
    let network = r#"stream meter { time ts; string name; float kwh; }
meter meters = in("meters.csv", follow: true);
daily = aggregate(used = increase(kwh), by: name, window: batch(1d), meters);
out("daily.jsonl", daily);
"#;
    let saved = "ts,name,kwh
2027-02-03 08:00,a,500\n2027-02-03 08:00,b,900\n2027-02-03 09:00,a,507\n2027-02-03 09:00,b,903\n2027-02-03 10:00,b,0\n";
    let later = "2027-02-03 11:00,a,509\n2027-02-03 11:00,b,905\n2027-02-04 08:00,a,510\n";
    let folder = Folder::with(&[("n.mdsl", network), ("meters.csv", &(saved.to_string() + later)), ("st/lock", "")]);
    std::fs::copy(root().join("cli/tests/fixtures/counters-1"), folder.path("st/checkpoint.a")).unwrap();
    let ran = folder.dsm_until("run n.mdsl --state st", "daily.jsonl", 2);
    assert!(ran.status == 0 && !ran.stderr.contains("reset"), "{}", ran.stderr);
    let daily = folder.read("daily.jsonl");
    assert!(daily.contains(r#""a","used":9"#) && daily.contains(r#""b","used":5"#), "{daily}");
}

/// The fixture has the names that 0.1.0 gives to unnamed operators with comments in them. They have seen one reading, of 10.
#[test]
fn unnamed_operators_with_comments_go_on_under_their_released_names() {
    let fixture = root().join("cli/tests/fixtures/commented-1");
    let outputs = [
        ("seq.csv", "02:00:00.000Z,hall,10.0"),
        ("hold.csv", "02:15:00.000Z,hall,10.0,2027-02-03T02:00:00.000Z,true"),
        ("tag.csv", ",60.0"),
        ("swrl.csv", ",60.0"),
        ("ocl.csv", ",60.0"),
    ];
    let folder = Folder::with(&[("st/lock", "")]);
    for file in ["n.mdsl", "air.csv", "st/checkpoint.a", "st/checkpoint.b"].into_iter().chain(outputs.map(|it| it.0)) {
        std::fs::copy(fixture.join(file), folder.path(file)).unwrap();
    }
    folder.append("air.csv", "2027-02-03T02:20:00,hall,50\n");
    let ran = folder.dsm_until("run n.mdsl --state st", "hold.csv", 2);
    assert_eq!((ran.status, ran.stderr.trim()), (0, "resumed from checkpoint 2 in st"));

    let edited = folder.read("n.mdsl").replace("|>", "// and then\n|>").replace("sum(co2)", "sum(/* ppm */ co2)");
    folder.write("n.mdsl", &edited);
    folder.append("air.csv", "2027-02-03T04:00:00,hall,0\n");
    let _running = Running(folder.command("run n.mdsl --state st").spawn().unwrap());
    for (file, row) in outputs {
        let is_whole = |text: String| text.lines().count() > 1 && text.ends_with('\n');
        eventually(file, || is_whole(folder.read(file)));
        let text = folder.read(file);
        assert!(text.lines().count() == 2 && text.trim_end().ends_with(row), "{file}: {text}");
    }
}
