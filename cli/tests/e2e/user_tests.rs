//! `dsm test`.

use crate::plugins;
use crate::support::{Folder, Ran, root};

/// Its broker does not exist, its files are not there, and its variable is not set.
const HOME: &str = r#"zone "Europe/Brussels";
float limit = 1000;
stream reading { string room from $topic[2]; float co2 from "/air/co2"; bool old from $retained; }
stream place { string room; int floor; }
reading air = in("mqtt://hub.invalid/sensors/+", user: "dsm", password: env("DSM_TEST_UNSET"));
place rooms = in("rooms.csv");
stuffy, fresh$air = split(co2 > limit, air);
placed = ejoin(stuffy, rooms, by: room);
daily = aggregate(mean = avg(co2), window: batch(1d), air);
out("mqtt://hub.invalid/fans/{room}/set", payload: {state: "ON", at: {floor: floor, co2: co2}}, placed);
out("daily.csv", select(mean, daily));
"#;

/// Runs one test of `HOME`, written on line 2 of the file beside it.
fn run(steps: &str) -> Ran {
    let folder = Folder::with(&[("home.mdsl", HOME), ("home.test.mdsl", &format!("test \"t\" {{\n{steps}\n}}"))]);
    let ran = folder.dsm("test .");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2, "a file was written");
    ran
}

#[track_caller]
fn fails(ran: Ran, words: &[&str]) {
    assert_eq!(ran.status, 1, "{}{}", ran.stdout, ran.stderr);
    words.iter().for_each(|word| assert!(ran.stdout.contains(word), "no {word:?} in:\n{}", ran.stdout));
}

#[track_caller]
fn passes(ran: Ran) -> String {
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
    ran.stdout
}

#[test]
fn a_message_goes_through_mappings_and_tables_to_what_would_be_sent() {
    let report = passes(run(r#"give rooms {room: "hall", floor: 2}; publish rooms "room;floor\nloft;3";
        publish "sensors/hall" {"air": {"co2": "1200"}}; publish "sensors/loft" {air: {co2: limit + 1}};
        expect air {room: "hall", co2: 1200, old: false, ts: "2027-01-04 00:00"}, {room: "loft"};
        expect "fans/loft/set" {at: {floor: 3}}; expect "fans/hall/set" {state: "ON", at: {co2: 1200}};
        publish retained "sensors/hall" {air: {co2: 1}}; expect no air;"#));
    assert_eq!(report, "./home.mdsl\n  ok     t\n1 passed, 0 failed\n");
}

#[test]
fn any_stream_can_be_given_tuples_and_variables_can_be_set() {
    passes(run(r#"give stuffy {room: "hall"}; expect placed {room: "hall", floor: null}; expect no air;"#));
    passes(run("set limit = 5; give air {co2: 6}, {co2: 0.1 + 0.2}; expect stuffy; expect fresh$air {co2: 0.3};"));
    passes(run("repeat 3 { repeat 2 { give air {}; } wait 1s; } ignore air; give air {co2: 1}; expect air {co2: 1};"));
}

#[test]
fn time_follows_the_local_calendar() {
    passes(run(r#"at "2027-03-28 00:00"; give air {co2: 500}; wait 23h - 1ms; expect no daily; wait 1ms;
        expect daily {mean: 500, end: "00:00", start: "2027-03-27T23:00Z"};
        expect "daily.csv" "2027-03-28T21:59:59.999Z,500.0";
        at "23:00"; at "1:00"; give air {}; expect air {co2: 500}, {ts: "2027-03-30 01:00"};"#));
}

#[test]
fn steps_of_one_instant_keep_their_order_through_merges() {
    let network = r#"stream t { int n; } t a = in("-"); t b = in("tcp://127.0.0.1:9"); test = join(a, b);
        test "order" { give b {n: 1}; expect test {n: 1}; give b {n: 2}; publish a {n: 3}; expect test {n: 2}, {n: 3}; }"#;
    passes(Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl"));
}

#[test]
fn a_failure_shows_the_place_and_the_difference() {
    fails(
        run(r#"give air {room: "a", co2: 5}; expect air {room: "a", co2: 6};"#),
        &[
            "home.test.mdsl:2:42:",
            "co2: expected 6.0, found 5.0",
            r#"{ts: "2027-01-04 00:00:00", room: "a""#,
            "0 passed, 1 failed",
        ],
    );
    fails(run("wait 1h; expect air;"), &["by 2027-01-04 01:00:00, but `air` carried nothing"]);
    fails(run("give air {}; expect no air;"), &["`air` carried 1 tuple"]);
    fails(run("expect no air; repeat 7 { give air {}; }"), &["nothing more", "7 tuples", "and 2 more"]);
    let sent = r#"give placed {room: "a", floor: 1};"#;
    fails(
        run(&format!(r#"{sent} expect "fans/a/set" {{at: {{floor: 2, x: 1}}}};"#)),
        &["payload.at.floor: expected 2, found 1", "(missing)"],
    );
    fails(run(&format!(r#"{sent} expect "fans/b/set";"#)), &[r#"sent elsewhere: "fans/a/set""#]);
    fails(run(&format!(r#"{sent} expect no "fans/b/set";"#)), &["`fans/a/set` was sent 1 message"]);
}

#[test]
fn a_reject_is_shown_even_if_the_test_passes() {
    assert!(passes(run(r#"publish "sensors/a" "{oops"; expect no air;"#)).contains("warning: sensors/a"));
}

#[test]
fn a_plugins_source_and_sink_are_not_opened() {
    let network = r#"plugin "libsensors.so"; cpu = sensor("absent", every: 1ms); cpu |> gauges("cpu.prom");
        test "t" { give cpu {value: 1}; expect cpu {value: 1}; }"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    std::os::unix::fs::symlink(plugins::built("libsensors.so"), folder.path("libsensors.so")).unwrap();
    passes(folder.dsm("test n.mdsl"));
    assert!(!folder.path("cpu.prom").exists());
}

#[test]
fn an_operator_that_fails_fails_the_test() {
    let network = r#"plugin "libx.so"; stream t { int n; } t a = in("-"); b = echo(a);
        test "t" { give a {n: 1}; expect no b; }"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    plugins::compile(&folder, root().join("cli/tests/plugins/faulty.c"), "libx.so");
    fails(folder.command("test n.mdsl").env("FAULT", "fails").output().unwrap().into(), &["n.mdsl:2:", "as told"]);
}

#[test]
fn a_location_from_the_environment_can_be_set() {
    let network = r#"string broker = env("DSM_TEST_UNSET"); stream t { string name; }
        t a = in(broker + "/x/+"); out("http://hub.invalid/{name}", payload: [name], a);
        b = ejoin(schedule("0 * * * *"), a);
        test "unset" { wait 1min; give a {name: "n"}; wait 1h; expect b {name: null}, {name: "n"}; }
        test "set" { set broker = "mqtt://h"; publish "x/k" {name: "k 1"}; expect "http://hub.invalid/k%201" ["k 1"]; }"#;
    passes(Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl"));
}

#[test]
fn mistakes_in_a_test_are_compile_errors() {
    for (steps, words) in [
        ("expekt air;", "did you mean `expect`?"),
        ("expect stufy;", "did you mean `stuffy`?"),
        ("expect air {rom: 1};", "2:13: error: unknown field `rom`"),
        ("give air {co2: \"x\"};", "expected a float"),
        ("give air {ts: \"08:00\"};", "the test's time"),
        ("give air 5;", "expected a tuple"),
        ("give air;", "no form of `give`"),
        ("give air {}", "expected `;`"),
        ("expect;", "a stream's name"),
        ("at 08:00;", "write `at \"08:00\";`"),
        ("wait 5;", "give it a unit"),
        ("wait -1s;", "cannot go back"),
        ("wait 3000000d;", "9999"),
        ("at \"25:00\";", "not a time"),
        ("set limt = 1;", "did you mean `limit`?"),
        ("set limit = \"x\";", "home.test.mdsl:2:13"),
        ("wait 1s; set limit = 1;", "before all other steps"),
        ("publish \"sensor/a\" 1;", "`sensors/+`"),
        ("publish stuffy 1;", "only an `in`"),
        ("expect no \"fans/a/b/set\";", "`fans/{room}/set`"),
        ("repeat 99999999999999999999999 { }", "at most 100000 steps"),
        ("repeat { }", "a number of times"),
        ("expect air; } test {", "a test needs a name"),
        ("give air {};", "expects nothing"),
        ("expect air; } test \"t\" { expect air;", "another test has this name"),
        ("expect air; } float x = 1; test \"u\" {", "only tests"),
    ] {
        run(steps).says(2, &[words]);
    }
}

#[test]
fn run_and_compile_ignore_tests_and_check_does_not() {
    let network = "stream t { int n; } t a = in(\"a.csv\"); out(\"-\", payload: n, a);";
    let folder = Folder::with(&[("n.mdsl", &format!("{network} test \"t\" {{ expekt a; }}")), ("a.csv", "n\n7\n")]);
    assert_eq!(folder.dsm("run n.mdsl").ok(), "7\n");
    assert!(!folder.dsm("compile n.mdsl").ok().contains("expekt"));
    folder.dsm("check n.mdsl").says(2, &["did you mean `expect`?"]);
    folder.write("n.mdsl", network);
    folder.dsm("test .").says(2, &["has no tests"]);
    folder.dsm("test absent.mdsl").says(2, &["cannot read"]);
    folder.write("n.test.mdsl", "test \"one\" { give a {n: 1}; expect \"-\" 1; } test \"two\" { expect a; }");
    folder.dsm("check n.mdsl").says(0, &["and 2 tests"]);
    assert!(passes(folder.dsm("test n.test.mdsl . --only one")).ends_with("1 passed, 0 failed\n"));
    folder.dsm("test . --only three").says(2, &["no test's name"]);
}

#[test]
fn the_names_of_imports_are_qualified() {
    let tests = r#"import "home.mdsl"; test "t" { set home.limit = 1; give home.air {co2: 2}; expect home.stuffy; }"#;
    passes(Folder::with(&[("home.mdsl", HOME), ("all.mdsl", tests)]).dsm("test all.mdsl"));
}

#[test]
fn the_manual_shows_a_test_that_passes_and_how_it_would_fail() {
    let page = std::fs::read_to_string(root().join("docs/testing.md")).unwrap();
    let blocks: Vec<&str> = crate::docs::blocks(&page).into_iter().map(|(_, block)| block).collect();
    let folder = Folder::with(&[("air.mdsl", blocks[0])]);
    assert!(page.contains(&passes(folder.dsm("test air.mdsl"))));
    folder.write("air.mdsl", &blocks[0].replace("avg(co2)", "max(co2)"));
    let report = folder.dsm("test air.mdsl").stdout;
    assert!(report.contains("FAILED") && page.contains(&report), "{report}");
}

#[test]
#[cfg(feature = "knowledge")]
fn a_test_reads_the_ontology_and_reaches_no_remote_store() {
    let network = r#"stream r { int v; } r s = in("mqtt://hub.invalid/s");
        it = tag({ SELECT ?floor WHERE { <urn:hall> <urn:floor> ?floor } }, s);
        test "t" { give s {v: 1}; expect it {floor: "2"}; }"#;
    let folder = Folder::with(&[
        ("home.ttl", "<urn:hall> <urn:floor> 2 ."),
        ("own.mdsl", &format!(r#"import "home.ttl"; {network}"#)),
        ("remote.mdsl", &format!(r#"store "http://127.0.0.1:{}/"; {network}"#, crate::support::free_port())),
    ]);
    folder.dsm("test own.mdsl").ok();
    folder.dsm("test remote.mdsl").says(2, &["cannot use a remote store"]);
}
