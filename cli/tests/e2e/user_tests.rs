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

/// Its devices stamp their messages.
const DOORS: &str = r#"stream contact { time ts; string door from $topic[2]; bool open; }
stream press { int n; bool old from $retained; }
contact doors = in("mqtt://hub.invalid/doors/+");
press bell = in("mqtt://hub.invalid/bell");
press hasty = in("mqtt://hub.invalid/hasty", qos: 0, retained: true);
stream plain { int n; }
plain posted = in("http://127.0.0.1:9/");
press hidden = in(env("DSM_TEST_UNSET"));
stream line { time ts; int n; }
line logged = in("doors.csv", lateness: 1h);
hourly = aggregate(n = count(), window: batch(1h), doors);
out("mqtt://hub.invalid/lights/{door}", payload: "ON", filter(open, doors));
out("mqtt://hub.invalid/state/{door}", payload: open, retain: true, doors);
"#;

/// Runs one test of `DOORS`, which starts at 08:00.
fn run_doors(steps: &str) -> Ran {
    Folder::with(&[("n.mdsl", &format!("{DOORS} test \"t\" {{ at \"08:00\"; {steps} }}"))]).dsm("test n.mdsl")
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
fn a_stamp_is_believed_only_where_the_test_asks() {
    let report = passes(run_doors(
        r#"publish "doors/a" {"ts": "2001-02-03T04:05:06Z"}; expect doors {ts: "08:00"};
        give doors {door: "a"}; expect doors {ts: "08:00"};
        publish stamped "doors/b" {"ts": "2027-01-04T07:10:00Z"}; expect doors {ts: "07:10", door: "b"};
        give logged {}; expect logged {ts: "08:00"};
        at "08:30"; give doors {ts: "08:10", door: "c"}; expect doors {ts: "08:10"};
        at "09:00"; expect hourly {start: "08:00", n: 3};"#,
    ));
    assert_eq!(report.matches("warning").count(), 1, "only the reading of 07:10 is too late for a window:\n{report}");
}

#[test]
fn a_stamp_is_judged_as_on_a_live_source() {
    for stamp in [r#""2027-01-04 09:00""#, r#""1970-01-01 00:00""#, "null"] {
        let steps = format!(r#"give doors {{ts: {stamp}, door: "a"}}; expect doors {{ts: "08:00"}};"#);
        assert!(passes(run_doors(&steps)).contains("so the arrival time is used"));
    }
    let report = passes(run_doors(
        r#"publish stamped "doors/slow" {"ts": "2027-01-04T07:00:00Z"}; wait 1min;
        publish stamped "doors/other" {"ts": "2027-01-04T07:01:00Z"};
        publish stamped "doors/slow" {"ts": "2027-01-04T07:01:00Z"};
        expect doors {ts: "07:00"}, {ts: "07:01", door: "other"}, {ts: "08:01", door: "slow"};"#,
    ));
    assert!(report.contains("doors/slow: its clock is 1 hour behind"), "{report}");
}

#[test]
fn late_messages_keep_the_order_in_which_they_were_sent() {
    passes(run_doors(
        r#"give doors {door: "a", open: true}, {door: "a", open: false, ts: "07:59"}; expect "state/a" true, false;"#,
    ));
}

#[test]
fn what_a_broker_kept_is_played_after_the_restart() {
    let report = passes(run_doors(
        r#"give doors {door: "a"};
        down 2h + 30min {
          wait 10min; publish "doors/b" {"ts": 0}; publish retained "bell" {n: 1}; give hidden {n: 2};
          at "09:20"; give doors {door: "c"}, {door: "c", ts: "09:20"}; give logged {};
        }
        expect doors {door: "a"}, {door: "b", ts: "08:10"}, {ts: "09:20"}, {ts: "09:20"};
        expect hourly {start: "08:00", n: 2}, {start: "09:00", n: 2};
        expect bell {ts: "08:00", old: false}; expect hidden {ts: "08:00"}; expect logged {ts: "09:20"};
        repeat 2 { down 1min; } give bell {}; expect bell {ts: "10:32"};"#,
    ));
    assert!(!report.contains("warning"), "{report}");
}

#[test]
fn what_nothing_kept_is_lost_with_a_warning() {
    let report = passes(run_doors(
        r#"down 1h { give posted {}, {}; publish "hasty" {n: 1}; publish retained "hasty" {n: 2}, {n: 3}; }
        expect no posted; expect hasty {n: 3, old: true, ts: "09:00"};"#,
    ));
    assert!(
        report.contains("`posted`: 2 messages were lost") && report.contains("`hasty`: 1 message was lost"),
        "{report}"
    );
}

#[test]
fn a_stale_command_is_not_sent() {
    let report = passes(run_doors(
        r#"down 1h { give doors {door: "a", open: true}; wait 56min; give doors {door: "b", open: true}; }
        expect no "lights/a"; expect "lights/b" "ON"; expect "state/a" true; expect "state/b" true;"#,
    ));
    assert!(report.contains("warning:") && report.contains("the command is stale"), "{report}");
}

#[test]
fn tables_and_state_outlast_a_restart() {
    passes(run(r#"give rooms {room: "hall", floor: 2}; give air {co2: 100}; down 1h;
        give air {room: "hall", co2: 1100}; expect placed {floor: 2}; down 1d; expect daily {mean: 600};"#));
}

#[test]
fn the_words_of_steps_are_not_reserved() {
    let network = r#"stream t { int n; } duration down = 1h; t stamped = in("-"); retain = filter(true, stamped);
        test "t" { down down { } publish stamped {n: 1}; expect retain {ts: "01:00"}; expect no retain; }"#;
    passes(Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl"));
}

#[test]
fn an_expectation_can_say_whether_a_message_is_retained() {
    let opens = |steps: &str| run_doors(&format!(r#"give doors {{door: "a", open: true}}; {steps}"#));
    passes(opens(r#"expect retained "state/a" true; expect not retained "lights/a" "ON";"#));
    passes(opens(r#"expect retain "state/a"; expect "lights/a";"#));
    fails(opens(r#"expect retained "lights/a" "ON";"#), &["message: expected retained, found not retained"]);
    fails(
        opens(r#"expect not retained "state/a";"#),
        &["expected not retained, found retained", r#"in: retained "state/a" true"#],
    );
}

#[test]
fn the_manuals_restart_keeps_its_stamps_and_its_rhythm() {
    let page = std::fs::read_to_string(root().join("docs/time.md")).unwrap();
    let (network, _) = crate::docs::blocks(&page)[0].1.split_once("test \"").unwrap();
    let test = r#"test "four hours off" {
        at "07:55"; publish "doors/front" {open: true}; publish "doors/garage" {open: true};
        expect "lights/front" "ON"; expect "lights/garage" "ON";
        at "08:00";
        down 4h {
          at "08:02"; publish "doors/front" {open: false};
          at "09:00"; publish "doors/cellar" {open: true};
          at "09:01"; publish "doors/cellar" {open: false};
        }
        expect left_open {door: "garage", ts: "08:05"}; expect "phone" "garage is open"; expect no "lights/cellar";
        at "12:04:59"; expect no left_open;
        at "12:05"; expect left_open {door: "garage", ts: "12:05"}; expect "phone" "garage is open";
    }"#;
    let folder = Folder::with(&[("time.mdsl", network), ("time.test.mdsl", test)]);
    let report = passes(folder.dsm("test time.mdsl"));
    assert!(report.contains("the command is stale, since the input that caused it was 3 hours old"), "{report}");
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
        ("give stuffy {ts: \"08:00\"};", "only a source whose stream declares `time ts`"),
        ("publish stamped \"sensors/a\" {};", "no `in` that gets this message reads a stamp"),
        ("give stamped air {};", "no form of `give`"),
        ("expect retained air;", "no form of `expect`"),
        ("expect not \"fans/a/set\";", "no form of `expect`"),
        ("down;", "expected a duration"),
        ("down 5;", "give it a unit"),
        ("down -1s;", "cannot go back"),
        ("down 3000000d;", "9999"),
        ("down 1h wait 1s;", "expected `{` or `;`"),
        ("down 1h { wait 61min; }", "to 2027-01-04 01:01:00, but the `down` ends at 2027-01-04 01:00:00"),
        ("down 1h { repeat 3 { wait 30min; } }", "the `down` ends at"),
        ("down 1h { at \"08:00\"; }", "the `down` ends at"),
        ("down 1h { expect air; }", "nothing comes out while dsm is down"),
        ("down 1h { repeat 2 { expect no air; } }", "nothing comes out while dsm is down"),
        ("down 1h { ignore air; }", "nothing comes out while dsm is down"),
        ("down 1h { down 1s; }", "already down"),
        ("down 1h { give stuffy {}; }", "only a source can be given"),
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
#[cfg(feature = "knowledge")]
fn a_test_reads_the_ontology_and_reaches_no_remote_store() {
    let network = r#"stream r { int v; } r s = in("mqtt://hub.invalid/s");
        it = tag({ SELECT ?floor WHERE { <urn:hall> <urn:floor> ?floor } }, s);
        test "t" { give s {v: 1}; expect it {floor: 2}; }"#;
    let folder = Folder::with(&[
        ("home.ttl", "<urn:hall> <urn:floor> 2 ."),
        ("own.mdsl", &format!(r#"import "home.ttl"; {network}"#)),
        ("remote.mdsl", &format!(r#"store "http://127.0.0.1:{}/"; {network}"#, crate::support::free_port())),
    ]);
    folder.dsm("test own.mdsl").ok();
    folder.dsm("test remote.mdsl").says(2, &["cannot use a remote store"]);
}

#[test]
fn two_outputs_to_one_topic_catch_up_in_the_order_of_their_causes() {
    let network = r#"stream r { bool on; } r s = in("mqtt://hub.invalid/switch");
        out("mqtt://hub.invalid/lamp", payload: "ON", filter(on, s));
        out("mqtt://hub.invalid/lamp", payload: "OFF", filter(not on, s));
        out("mqtt://hub.invalid/lamp", payload: "STILL", hold(on, for: 10s, repeat: 10s, s));
        test "t" {
          down 1min { publish "switch" {"on": true}, {"on": false}, {"on": true}; }
          expect "lamp" "ON", "OFF", "ON", "STILL";
        }"#;
    Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl").ok();
}
