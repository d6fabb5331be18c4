//! An answer hides secrets, and says where the replay may differ from what happened.

use super::house::MINUTE;
use super::live::Site;
use super::tells;
use crate::support::{Folder, free_port};

const HEAD: &str = r#"stream reading { time ts; string room; string floor; float co2; } reading air = in("air.csv");"#;
const AIR: &str = "ts,room,floor,co2\n2027-02-03T02:00:00,a,b,1300\n2027-02-03T02:30:00,b,a,500\n";

fn after_run(rules: &str, files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(&[&[("n.mdsl", &*format!("{HEAD} {rules}")), ("air.csv", AIR)], files].concat());
    folder.dsm("run n.mdsl --state state").ok();
    folder
}

#[test]
fn a_changed_input_or_large_ontology_is_named() {
    let ontology = |limit| format!("@prefix : <http://example.org/> . :a :limit {limit} .{}", "\n".repeat(300_000));
    let rules = r#"import "home.ttl"; high = filter(co2 > 1000, air); out("high.csv", high);"#;
    let folder = after_run(rules, &[("home.ttl", &ontology(1))]);
    let answers = || ["why high", "try n.mdsl"].map(|command| folder.dsm(&format!("{command} --state state")).ok());
    assert!(!answers().concat().contains("Take care"));
    folder.write("home.ttl", &ontology(2));
    tells(&answers()[1], &["home.ttl has changed since"]);
    folder.write("air.csv", &AIR.replace("1300", "0013"));
    answers().iter().for_each(|answer| tells(answer, &["air.csv has changed since"]));
}

#[test]
fn a_secret_is_in_no_answer_and_no_saved_test() {
    let rules = format!(
        r#"high = filter(co2 > 1000, air); out("high.jsonl", payload: {{pad: "{}", key: secret("key")}}, high);"#,
        "x".repeat(95)
    );
    let folder = after_run(&rules, &[("key", r#"HIDDEN"word\of-some-length"#)]);
    folder.write("new.mdsl", &folder.read("n.mdsl").replace("> 1000", "> 1"));
    let why = folder.dsm("why high.jsonl --state state --save-test n.test.mdsl").ok();
    let tried = folder.dsm("try new.mdsl --state state").ok();
    tells(&why, &["secret(", "and passes"]);
    assert!(![why, tried, folder.read("n.test.mdsl")].concat().contains("HIDDEN"));
}

#[test]
fn the_values_of_a_key_go_in_the_order_of_its_fields() {
    let folder = after_run("high = hold(co2 > 1000, for: 10min, by: [room, floor], air);", &[]);
    tells(&folder.dsm("why high --key a --key b --at 02:10 --state state").ok(), &["high fired"]);
    tells(&folder.dsm("why high --key b --key a --at 02:10 --state state").ok(), &["high did not fire"]);
    tells(
        &folder.dsm("why high --key floor=b --at 02:05 --state state").ok(),
        &[r#"At 02:05 for room "a" and floor "b""#],
    );
    folder.dsm("try n.mdsl --since 2030-01-01T00:00 --state state").says(1, &["is outside what state keeps"]);
}

#[test]
fn stored_tuples_that_a_replay_lacks_are_owned_up_to() {
    let folder = after_run(r#"all = history(archive("kept", air)); high = filter(co2 > 1000, all);"#, &[]);
    tells(&folder.dsm("why high --state state").ok(), &["`all` also gives what was stored before it started"]);
}

#[test]
fn a_cut_journal_and_a_request_that_was_never_made_are_told() {
    let rules = |limit| {
        let url = format!("http://127.0.0.1:{}/", free_port());
        format!(
            r#"stream advice {{ float limit; }} advice advised = fetch("{url}", filter(co2 > {limit}, air)); out("a.csv", advised);"#
        )
    };
    let site = Site::new(&rules(2000));
    let mut house = site.house();
    house.start();
    for _ in 0..3 {
        site.report(&house, "study", 1200);
        house.wait(MINUTE);
    }
    house.stop();
    site.folder.write("new.mdsl", &site.folder.read("n.mdsl").replace("> 2000", "> 1000"));
    tells(
        &site.folder.dsm("try new.mdsl --state state").ok(),
        &["With the edit, `advised` warns: no request was made"],
    );
    assert!(!site.why("advised").contains("Take care"));

    let segment = site.folder.path("state/journal").read_dir().unwrap().next().unwrap().unwrap().path();
    let bytes = std::fs::read(&segment).unwrap();
    std::fs::write(&segment, &bytes[..bytes.len() / 2]).unwrap();
    tells(&site.why("advised"), &["a part of the kept input is missing"]);
}

#[test]
fn a_killed_run_is_told_from_one_that_goes_on() {
    let site = Site::new("high = filter(co2 > 1000, air);");
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 900);
    assert!(!site.why("high").contains("is not running"));
    // A copy is what a kill would leave.
    assert!(
        std::process::Command::new("cp")
            .args(["-r", "state", "copy"])
            .current_dir(site.folder.path(""))
            .status()
            .unwrap()
            .success()
    );
    tells(&site.folder.dsm("why high --state copy").ok(), &["dsm was killed or lost power"]);
}
