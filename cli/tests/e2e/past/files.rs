//! The past of networks that read files and pipes, whose time is that of their data.

use super::tells;
use crate::support::{Folder, Ran, Running, eventually};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const AIR: &str = "ts,room,co2
2027-02-03T02:41:00,hall,1300
2027-02-03T02:51:07,study,1204
2027-02-03T02:55:00,cellar,1500
2027-02-03T02:56:00,Attic,oops
2027-02-03T02:58:41,study,987
2027-02-03T03:10:00,hall,1250
";
const HEAD: &str = r#"zone "Europe/Brussels";
stream reading { time ts; string room; float co2; }
"#;
const RULES: &str = r#"
clean = filter(co2 > 0 and room != "cellar", air);
stuffy = hold(co2 > 1000, for: 10min, by: room, clean);
hourly = aggregate(mean = avg(co2), by: room, window: batch(1h), clean);
out("stuffy.csv", select(room, co2, stuffy));
out("hourly.csv", hourly);
"#;

fn folder_with(source: &str, rules: &str) -> Folder {
    Folder::with(&[("n.mdsl", &format!("{HEAD}reading air = in({source});{rules}")), ("air.csv", AIR)])
}

fn after_run(rules: &str) -> Folder {
    let folder = folder_with(r#""air.csv""#, rules);
    folder.dsm("run n.mdsl --state state").ok();
    folder
}

fn why(folder: &Folder, question: &str) -> String {
    folder.dsm(&format!("why {question} --state state")).ok()
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() { contents(&path) } else { [(path.clone(), std::fs::read(path).unwrap())].into() }
    };
    paths.flat_map(read).collect()
}

#[test]
fn a_wait_that_ended_is_told_with_the_reading_that_ended_it() {
    let folder = after_run(RULES);
    let before = contents(&folder.path(""));
    let expected = r#"stuffy did not fire for room "study" by 03:10.
  02:51:07  co2 = 1204   the wait of 10min began
  02:58:41  co2 = 987    "co2 > 1000" was false, so the wait ended
The source `air` last gave a tuple for room "study" at 02:58:41: co2 = 987
"#;
    assert_eq!(why(&folder, "stuffy --key study --at 03:10"), expected);
    tells(&why(&folder, "stuffy --key study --at 2027-02-03T02:55"), &["did not fire", "was due to fire at 03:01:07"]);
    folder.dsm("try n.mdsl --state state").ok();
    assert_eq!(contents(&folder.path("")), before);
}

#[test]
fn a_tuple_is_followed_up_to_where_it_was_dropped_or_rejected_and_a_firing_to_its_input() {
    let folder = after_run(RULES);
    tells(&why(&folder, "stuffy --key cellar"), &["Nothing reached it", "`clean`", r#""room != "cellar"" was false"#]);
    tells(&why(&folder, "stuffy --key Attic"), &["\"co2 > 0\" was null", "air.csv:5", "\"oops\" is not a float"]);
    tells(&why(&folder, "stuffy --key attic"), &["gave no tuple", "\"Attic\", which is another key"]);
    let sent = why(&folder, "stuffy.csv --at 02:51");
    tells(
        &sent,
        &[
            "sent a message at 02:51:00",
            "That came from:",
            "co2 = 1300",
            "the wait of 10min began",
            "had held for 10min",
        ],
    );
    tells(&why(&folder, "hourly --key hall --at 03:11"), &["mean = 1300", "At 03:11: mean = 1250"]);
}

#[test]
fn questions_that_cannot_be_answered_say_what_can() {
    let folder = after_run(RULES);
    let range = "from 2027-02-03 02:41:00 to 2027-02-03 03:10:00";
    for (question, words) in [
        ("stuffy --at 2027-02-03T02:00", range),
        ("stuffy --at 2027-02-04T12:00", range),
        ("stuffy --at noon", "that is not a time"),
        ("stufy", "did you mean `stuffy`?"),
        ("out", "fits several operators"),
    ] {
        folder.dsm(&format!("why {question} --state state")).says(1, &[words]);
    }
    folder.dsm("why stuffy --state nowhere").says(1, &["cannot read nowhere"]);
    folder.dsm("run n.mdsl --state forgetful --keep 0").ok();
    folder.dsm("why stuffy --state forgetful").says(1, &["holds no past"]);
}

#[test]
fn a_pipe_is_replayed_from_the_journal_with_its_rejects_and_its_end() {
    let folder = folder_with(r#""-", format: csv"#, RULES);
    let input = std::fs::File::open(folder.path("air.csv")).unwrap();
    Ran::from(folder.command("run n.mdsl --state state").stdin(input).output().unwrap()).ok();
    std::fs::remove_file(folder.path("air.csv")).unwrap();
    tells(&why(&folder, "stuffy --key study"), &["the wait of 10min began", "so the wait ended"]);
    tells(&why(&folder, "stuffy --key Attic"), &["\"oops\" is not a float"]);
    tells(&why(&folder, "hourly --key hall"), &["hourly fired for room \"hall\" at 03:59:59", "mean = 1250"]);
}

#[test]
fn a_followed_file_is_explained_while_it_is_read_and_from_another_directory() {
    let folder = folder_with(r#""air.csv", follow: true"#, RULES);
    let _run = Running(folder.command("run n.mdsl --state state").spawn().unwrap());
    eventually("the firing", || {
        std::fs::read_to_string(folder.path("stuffy.csv")).is_ok_and(|text| text.contains("hall"))
    });
    let elsewhere = Folder::with(&[]);
    let answer = elsewhere.dsm(&format!("why stuffy --key study --state {}", folder.path("state").display())).ok();
    tells(&answer, &["did not fire", "so the wait ended"]);
}

#[test]
fn sequences_rules_and_throttles_name_what_they_lacked() {
    let folder = after_run(
        r#"
        jump = seq({ a: co2 > 1100; b: b.co2 > a.co2; }, by: room, within: 20min, mode: strict, air);
        rare = throttle(every: 1h, by: room, air);
        rules {
          DETECT twice{ room{var R} }
          ON and{ event a: air{ room{var R} }, event b: air{ room{var R} } } where { a before b, {a,b} within 1 min } END
          DETECT alone{ room{var R} }
          ON and{ event a: air{ room{var R} }, not event b: air{ room{var R} } } where { b during extend(a, 10 min) } END
        }"#,
    );
    tells(
        &why(&folder, "jump --key study"),
        &["a run began with `a`", "died at the step `b`, since `b` needs \"b.co2 > a.co2\""],
    );
    tells(
        &why(&folder, "jump --key hall --at 03:05"),
        &["03:01:00", "died at the step `b`, since `within: 20min` ran out"],
    );
    tells(&why(&folder, "rare --key study"), &["it passed", "dropped, since nothing could pass before 03:51:07"]);
    tells(
        &why(&folder, "twice --key study"),
        &["twice did not fire", "the rule for `twice`, but it had no `air` that fitted"],
    );
    tells(
        &why(&folder, "alone --key study --at 03:02"),
        &["the wait of the rule for `alone` ended, but `air` forbade it"],
    );
}

#[test]
fn a_key_is_followed_up_through_the_operators_that_make_it() {
    let air = "ts,device,state,co2
2027-02-03T02:00:00,d1,on,500
2027-02-03T02:00:00,d2,on,600
2027-02-03T02:10:00,d1,off,1500
2027-02-03T02:20:00,d2,on,-7
2027-02-03T02:30:00,d2,on,700
";
    let head = r#"stream reading { time ts; string device; string state; float co2; } reading air = in("air.csv");
        stream place { string device; string room; } place places = in("places.csv");
        sound = filter(state == "on" and co2 > 0, air);"#;
    for (makers, key, made) in [
        ("ejoin(sound, places, by: device)", "study", r#"made room "study" from device "d1""#),
        ("map(room = upper(device), sound)", "D1", r#"made room "D1" from device "d1""#),
        ("map(room = device, sound) |> map(room = upper(room))", "D1", r#"made room "d1" from device "d1""#),
    ] {
        let network = format!("{head} stuffy = {makers} |> hold(co2 > 1000, for: 5min, by: room);");
        let places = "device,room\nd1,study\nd2,hall\nd3,loft\n";
        let folder = Folder::with(&[("n.mdsl", &network), ("air.csv", air), ("places.csv", places)]);
        folder.dsm("run n.mdsl --state state").ok();
        let answer = why(&folder, &format!("stuffy --key {key} --save-test n.test.mdsl"));
        let dropped = r#""state == "on"" was false"#;
        tells(&answer, &["did not fire", made, dropped, r#"for device "d1" at 02:10:00"#, "and passes"]);
        assert!(!answer.contains("co2 = -7"), "{answer}");
        if makers.starts_with("ejoin") {
            tells(&folder.read("n.test.mdsl"), &[r#"give places {device: "d1", room: "study"}"#]);
            // Only the table knows this room.
            tells(&why(&folder, "stuffy --key loft"), &[r#"from device "d3""#, r#"gave no tuple for device "d3""#]);
        }
    }
}

#[test]
fn a_key_that_was_never_made_is_followed_up_to_what_held_its_tuples_back() {
    let air = "ts,device,state,co2
2027-02-03T02:00:00,d1,off,500
2027-02-03T02:00:00,d2,on,1600
2027-02-03T02:10:00,d1,off,1500
2027-02-03T02:12:00,d2,on,-7
2027-02-03T02:14:00,d3,on,700
";
    let head = r#"stream reading { time ts; string device; string state; float co2; } reading air = in("air.csv");
        sound = filter(state == "on" and co2 > 0, air); ok, odd = split(state == "on", air);"#;
    let dropped = r#""state == "on"" was false"#;
    for (flow, key, cause) in [
        ("map(room = upper(device), sound)", "room=D1", dropped),
        ("map(device = upper(device), sound)", "device=D1", dropped),
        ("map(room = upper(device), ok)", "room=D1", "it went to `odd`"),
        ("map(name = device, sound) |> filter(co2 < 5000) |> select(room = upper(name))", "room=D1", dropped),
        ("hold(co2 > 1000, for: 5min, by: device, air) |> map(room = upper(device))", "room=D1", "wait of 5min began"),
    ] {
        let folder = Folder::with(&[("n.mdsl", &format!("{head} named = {flow};")), ("air.csv", air)]);
        folder.dsm("run n.mdsl --state state").ok();
        let answer = why(&folder, &format!("named --key {key}"));
        tells(&answer, &["did not fire", "would make", r#"from device "d1""#, cause, r#"for device "d1" at 02:10:00"#]);
        assert!(!answer.contains("co2 = -7"), "{answer}");
        assert!(!why(&folder, &format!("named --key {key}0")).contains("would make"));
    }
    // Any device would get this key if it came that far, so none is its origin.
    let network =
        format!(r#"{head} named = map(room = "loft", changed(state, by: device, filter(device == "d4", air)));"#);
    let folder = Folder::with(&[("n.mdsl", &network), ("air.csv", air)]);
    folder.dsm("run n.mdsl --state state").ok();
    let answer = why(&folder, "named --key room=loft");
    assert!(answer.contains(r#""device == "d4"" was false"#) && !answer.contains("would make"), "{answer}");
}

#[test]
fn a_delay_names_the_tuple_that_waited() {
    let folder = after_run("later = delay(12min, filter(co2 > 0, air));");
    let came = ["fired at 03:03:07", "the tuple of 02:51:07 had waited", "That came from", "02:51:07", "co2 = 1204"];
    tells(&why(&folder, "later --at 03:04"), &came);
    let answer = why(&folder, "later --key study --at 03:00");
    tells(
        &answer,
        &["did not fire", "co2 = 1204", "held until 03:03:07", "the tuple of 02:51:07 waited until 03:03:07"],
    );
    assert!(!answer.contains("02:55:00"), "{answer}");
}

#[test]
fn a_wide_tuple_shows_the_fields_that_have_values_and_an_output_is_found_by_a_filled_in_address() {
    let network = r#"stream r { time ts; string room; int a; int b; int c; int d; int e; int f; int g; } r all = in("all.jsonl");
        out("logs/{room}/day.csv", all); out("logs/{room}/night.csv", all); none = aggregate(n = count(), by: a, window: batch(1h), all);"#;
    let folder =
        Folder::with(&[("n.mdsl", network), ("all.jsonl", r#"{"ts":"2027-02-03T02:00:00","room":"hall","g":7}"#)]);
    std::fs::create_dir(folder.path("logs")).unwrap();
    folder.dsm("run n.mdsl --state state").ok();
    tells(&why(&folder, "logs/hall/day.csv"), &["day.csv) sent a message", r#"room = "hall", g = 7, …"#]);
    folder.dsm("why logs --state state").says(1, &["fits several", "day.csv, all)"]);
    folder.dsm("why hall --state state").says(1, &["had no operator"]);
    tells(&why(&folder, "none"), &["fired for a null at"]);
}

#[test]
fn a_time_in_the_repeated_hour_is_taken_as_an_answer_shows_it() {
    let folder = folder_with(r#""air.csv""#, "high = filter(co2 > 1000, air);");
    folder.write("air.csv", "ts,room,co2\n2026-10-25T00:30:00Z,hall,900\n2026-10-25T01:30:00Z,hall,1100\n");
    folder.dsm("run n.mdsl --state state").ok();
    tells(&why(&folder, "high --at 02:30:00+01"), &["fired at 02:30:00+01"]);
    tells(&why(&folder, "high --at 02:30:00+02"), &["did not fire"]);
}

#[test]
fn a_firing_is_found_however_much_has_happened_since() {
    let start = 1_801_620_000_000_i64;
    let firing = format!("ts,room,co2\n{start},study,1200\n{},study,1200\n", start + 700_000);
    let flicker = |n: i64| format!("{},study,{}\n", start + 800_000 + n * 5000, 900 + n % 2 * 300);
    let folder = folder_with(r#""air.csv""#, RULES);
    folder.write("air.csv", &(firing + &(0..24_000).map(flicker).collect::<String>()));
    folder.dsm("run n.mdsl --state state").ok();
    tells(&why(&folder, "stuffy --key study"), &["stuffy fired", "03:10:00, and did not fire again"]);
    tells(&why(&folder, "stuffy --key study --since 09:00"), &["stuffy did not fire", "This looks back to 09:00"]);
}

#[test]
fn a_test_of_a_long_window_has_all_its_input() {
    let start = 1_801_620_000_000_i64;
    let reading = |hour: i64| format!("{},study,{}\n", start + hour * 3_600_000, 400 + hour);
    let folder = folder_with(r#""air.csv""#, "mean = aggregate(mean = avg(co2), by: room, window: sliding(30h), air);");
    folder.write("air.csv", &(0..40).map(reading).fold("ts,room,co2\n".to_string(), |text, line| text + &line));
    folder.dsm("run n.mdsl --state state").ok();
    tells(&why(&folder, "mean --key study --save-test n.test.mdsl"), &["and passes."]);
}

#[test]
fn try_lists_what_an_edit_adds_and_leaves_out() {
    let folder = after_run(RULES);
    folder.write("new.mdsl", &folder.read("n.mdsl").replace("co2 > 1000", "co2 > 900 and co2 < 1280"));
    let expected = "From 2027-02-03 02:41:00 to 2027-02-03 03:10:00, the edit would have added 1 message (+) and left out 1 message (-).
  - 2027-02-03 02:51:00  stuffy.csv   2027-02-03T01:51:00.000Z,hall,1300.0
  + 2027-02-03 03:01:07  stuffy.csv   2027-02-03T02:01:07.000Z,study,987.0
The outputs that depend on the edit made 1 message, and would have made 1.
1 output does not depend on the edit.
";
    assert_eq!(folder.dsm("try new.mdsl --state state").ok(), expected);
    tells(&folder.dsm("try n.mdsl --state state").ok(), &["no output would have differed"]);
}

#[test]
fn a_saved_test_passes_until_the_rule_changes_and_overwrites_nothing() {
    let folder = Folder::with(&[("air.csv", AIR), ("limits.csv", "room,limit\nhall,1000\nstudy,900\n")]);
    let rules = r#"stream rule { string room; float limit; }
        rule limits = in("limits.csv");
        duration wait = 5min;
        stuffy = ejoin(air, limits, by: room) |> hold(co2 > limit, for: wait, by: room);"#;
    folder.write("my-house.mdsl", &format!("{HEAD}reading air = in(\"air.csv\");{rules}"));
    folder.dsm("run my-house.mdsl --state state --set wait=10min").ok();
    for file in ["my-house.test.mdsl", "my-house.test.mdsl", "moment.mdsl"] {
        tells(&why(&folder, &format!("stuffy --key study --save-test {file}")), &["stuffy fired", "and passes."]);
    }
    tells(
        &folder.read("moment.mdsl"),
        &["set `my-house`.wait = 10min;", "limit: 900.0", "co2: 1204.0", "expect `my-house`.stuffy {"],
    );
    tells(&folder.dsm("test my-house.mdsl moment.mdsl").ok(), &["3 passed, 0 failed"]);
    folder.dsm("why stuffy --state state --save-test moment.mdsl").says(1, &["cannot write moment.mdsl"]);
    folder.write("my-house.mdsl", &folder.read("my-house.mdsl").replace("co2 > limit", "co2 > limit + 100"));
    assert_eq!(folder.dsm("test my-house.mdsl").status, 1);
}

#[test]
fn the_environment_is_needed_only_where_an_operator_reads_it_and_is_never_shown() {
    let folder = folder_with(
        r#""air.csv""#,
        r#"string hidden = env("ROOM"); mine = filter(room == hidden, air); all = filter(co2 > 0, air);"#,
    );
    let with_room = |arguments: &str| Ran::from(folder.command(arguments).env("ROOM", "cellar").output().unwrap());
    with_room("run n.mdsl --state state").ok();
    tells(&why(&folder, "all"), &["all fired"]);
    folder.dsm("why mine --state state").says(1, &["`mine`", "ROOM"]);
    let answer = with_room("why mine --state state").ok();
    assert!(answer.contains("env(\"ROOM\")") && !answer.contains("cellar"), "{answer}");
}
