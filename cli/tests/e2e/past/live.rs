//! The past of live networks: across edits, restarts and outages.

use super::house::{HOUR, House, MINUTE};
use super::tells;
use crate::mqtt::Hub;
use crate::support::{Folder, connect, eventually, free_port};
use dsm_host::ProgramFile;
use dsm_runtime::past::{Interruption, Past, Question};
use dsm_runtime::time;
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

const START: &str = "2027-02-03T02:00:00Z";

/// A network that listens for readings.
pub struct Site {
    pub folder: Folder,
    port: u16,
}

impl Site {
    pub fn new(rules: &str) -> Self {
        let site = Self { folder: Folder::with(&[]), port: free_port() };
        site.write("n.mdsl", rules);
        site
    }

    fn write(&self, name: &str, rules: &str) {
        let source = format!(r#"reading air = in("tcp://127.0.0.1:{}", listen: true);"#, self.port);
        self.folder.write(name, &format!("stream reading {{ time ts; string room; float co2; }}\n{source}\n{rules}"));
    }

    pub fn house(&self) -> House<'_> {
        House::new(&self.folder, ProgramFile::new(self.folder.path("n.mdsl")), START)
    }

    pub fn send(&self, house: &House<'_>, lines: &str) {
        let wanted = house.taken("air") + lines.lines().count() as u64;
        connect(self.port).write_all(format!("{lines}\n").as_bytes()).unwrap();
        eventually("the readings", || house.taken("air") >= wanted);
    }

    /// A reading with the present time.
    pub fn report(&self, house: &House<'_>, room: &str, co2: i64) {
        self.send(house, &format!(r#"{{"ts":{},"room":"{room}","co2":{co2}}}"#, house.now()));
    }

    pub fn why(&self, question: &str) -> String {
        self.folder.dsm(&format!("why {question} --state state")).ok()
    }
}

fn stuffy(limit: i64) -> String {
    format!(r#"stuffy = hold(co2 > {limit}, for: 10min, by: room, air); out("stuffy.csv", select(room, stuffy));"#)
}

#[test]
fn each_time_is_explained_by_the_network_that_ran_then() {
    let site = Site::new(&stuffy(1000));
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 950);
    house.wait(HOUR);
    site.write("n.mdsl", &stuffy(900));
    house.host().reload().unwrap();
    house.wait(MINUTE);
    site.report(&house, "study", 950);
    house.wait(20 * MINUTE);
    site.send(&house, r#"{"room":"study","co2":"#);

    tells(&site.why("stuffy --key study --at 02:30"), &["did not fire", "\"co2 > 1000\" was false"]);
    let later = [
        "fired for room \"study\" at 03:11:00",
        "\"co2 > 1000\" was false",
        "03:00:00",
        "was edited",
        "\"co2 > 900\" had held",
    ];
    tells(&site.why("stuffy --key study --at 03:12"), &later);
    tells(&site.why("stuffy --key study"), &["`air`", "03:21:00", "rejected"]);
}

#[test]
fn a_script_is_replayed_as_it_was_and_an_edit_of_it_can_be_tried() {
    let script =
        |limit: i64| format!("function on_tuple(t) if t.co2 > {limit} then emit {{ limit = {limit} }} end end");
    let site = Site::new(
        r#"stream alarm { int limit; } alarm high = lua("high.lua", timeout: 1h, air); out("high.csv", select(limit, high));"#,
    );
    site.folder.write("high.lua", &script(1000));
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1100);
    house.wait(HOUR);
    eventually("the script", || house.taken("high") == 1);
    site.folder.write("high.lua", &script(1200));
    house.host().reload().unwrap();
    house.wait(MINUTE);
    site.report(&house, "study", 1100);
    house.wait(MINUTE);
    house.stop();

    site.folder.write("high.lua", &script(900));
    let tried = site.folder.dsm("try n.mdsl --state state").ok();
    tells(&tried, &["added 2 messages (+) and left out 1 message", ",1000", ",900", ",900"]);
    std::fs::remove_file(site.folder.path("high.lua")).unwrap();
    let answer = site.why("high");
    tells(&answer, &["fired at 02:00:00, and did not fire again", "limit = 1000", "was edited"]);
    assert!(!(answer + &tried).contains("Take care"));
}

#[test]
fn a_table_and_an_ontology_are_replayed_as_they_were_and_an_edit_of_one_can_be_tried() {
    let table =
        r#"stream row { string room; int limit; } row rows = in("limits.csv"); known = ejoin(air, rows, by: room);"#;
    let ontology = r#"import "limits.ttl"; known = tag({ SELECT ?limit WHERE { ?r <urn:name> $room; <urn:limit> ?limit } }, air);"#;
    for (rules, file, text) in [
        (table, "limits.csv", "\u{FEFF}room,limit\r\nstudy,LIMIT\r\nhall,\"1\r\n"),
        (ontology, "limits.ttl", r#"<urn:a> <urn:name> "study"; <urn:limit> LIMIT ."#),
    ] {
        let site =
            Site::new(&format!(r#"{rules} high = filter(co2 > limit, known); out("high.csv", select(limit, high));"#));
        let set_limit = |limit: &str| site.folder.write(file, &text.replace("LIMIT", limit));
        set_limit("1000");
        let mut house = site.house();
        house.start();
        site.report(&house, "study", 1100);
        house.wait(HOUR);
        eventually("the reading", || house.taken("high") == 1);
        set_limit("1200");
        house.host().reload().unwrap();
        house.wait(MINUTE);
        site.report(&house, "study", 1100);
        house.wait(MINUTE);
        house.stop();

        let untouched = site.folder.dsm("try n.mdsl --state state --since 03:00:30").ok();
        tells(&untouched, &["no output would have differed"]);
        set_limit("900");
        let tried = site.folder.dsm("try n.mdsl --state state").ok();
        tells(&tried, &["added 2 messages (+) and left out 1 message", ",1000", ",900", ",900"]);
        std::fs::remove_file(site.folder.path(file)).unwrap();
        let answer = site.why("high");
        tells(&answer, &["fired at 02:00:00, and did not fire again", "limit = 1000", "was edited", "limit = 1200"]);
        assert_eq!(
            answer.contains(&format!("{}:3", site.folder.path(file).display())),
            file == "limits.csv",
            "{answer}"
        );
        assert!(!(answer + &tried).contains("Take care"));
    }
}

#[test]
fn a_key_is_followed_through_a_table_that_has_moved_its_device_and_a_moved_folder_can_be_tried() {
    let site = Site::new(
        r#"stream row { string room; string area; } row rows = in("areas.csv");
        high = hold(co2 > 1000 // "stuffy"
            and area != "a  // b", for: 1min, by: area, ejoin(air, rows, by: room));
        out("high.csv", select(room, area, high));"#,
    );
    site.folder.write("areas.csv", "room,area\nstudy,north\nhall,west\n");
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 900);
    house.wait(MINUTE);
    eventually("the reading", || house.taken("high") == 1);
    site.folder.write("areas.csv", "room,area\nstudy,south\nhall,west\n");
    house.host().reload().unwrap();
    house.wait(MINUTE);
    site.report(&house, "study", 1100);
    site.report(&house, "hall", 900);
    house.wait(2 * MINUTE);
    house.stop();
    let held = r#""co2 > 1000 and area != "a  // b"" had held"#;
    let answer = site.why("high.csv --key south --save-test n.test.mdsl");
    tells(&answer, &["sent a message", "`air`: it was read", held, r#"from room "study""#, "and passes"]);
    tells(&site.why("ejoin --key hall"), &[r#"latest = [room = "hall", area = "west"]"#]);
    assert!(!site.why("high.csv --key study").contains(" made "));

    std::fs::create_dir(site.folder.path("moved")).unwrap();
    for name in ["n.mdsl", "areas.csv"] {
        std::fs::rename(site.folder.path(name), site.folder.path(&format!("moved/{name}"))).unwrap();
    }
    site.folder.write("moved/areas.csv", "room,area\nstudy,east\n");
    tells(&site.folder.dsm("try moved/n.mdsl --state state").ok(), &["added 1 message", "study,south", "study,east"]);
}

#[test]
#[ignore = "needs sqlite3"]
fn a_table_in_a_database_is_replayed_as_it_was() {
    let rules = |limit: i64, rows: &str| {
        format!(
            r#"stream row {{ string room; int most; }} row rows = in("sqlite://home.db", table: "limits");
            known = ejoin(air, {rows}, by: room); high = filter(co2 > most + {limit}, known); out("high.csv", high);"#
        )
    };
    let site = Site::new(&rules(0, "rows"));
    let sql = |text: &str| {
        assert!(Command::new("sqlite3").arg(site.folder.path("home.db")).arg(text).status().unwrap().success())
    };
    sql("create table limits(room, most); insert into limits values('study', 1000)");
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1100);
    house.wait(MINUTE);
    eventually("the reading", || house.taken("high") == 1);
    sql("update limits set most = 1200");
    house.host().reload().unwrap();
    house.wait(MINUTE);
    site.report(&house, "study", 1100);
    house.stop();
    sql("drop table limits");
    tells(&site.why("high"), &["most = 1000", "was true", "most = 1200", "was false"]);
    site.write("new.mdsl", &rules(500, "rows"));
    tells(&site.folder.dsm("try new.mdsl --state state").ok(), &["added 0 messages (+) and left out 1 message"]);
    site.write("new.mdsl", &rules(0, "filter(most > 0, rows)"));
    site.folder.dsm("try new.mdsl --state state").says(1, &["needs the rows of `rows` again"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_retained_message_that_an_edit_asked_for_is_followed_through_the_operators_that_relayed_it() {
    let hub = Hub::up();
    hub.sh("PUB -q 1 -r -t z/study -m 900; PUB -q 1 -r -t z/hall -m 1900");
    let network = r#"stream r { string room from $topic[2]; float co2 from $payload; }
        r air = in("mqtt://HUB/z/+", retained: true); high = filter(co2 > 1000, air); out("first.csv", air); out("high.csv", high);"#;
    let mut dsm = hub.run_with("n", "--state state", network);
    eventually("the values", || hub.count("first.csv", "00.0") == 2);
    // The second output shows when both values have come again.
    let added = r#" late = select(room, high); out("late.csv", late); out("second.csv", air);"#;
    hub.folder.write("n.mdsl", &(hub.folder.read("n.mdsl") + added));
    dsm.signal(Signal::HUP);
    eventually("the values again", || hub.count("second.csv", "00.0") == 2);
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));

    let why = |question: &str| hub.folder.dsm(&format!("why {question} --state state")).ok();
    let dropped = r#""co2 > 1000" was false"#;
    tells(&why("late --key study"), &["an edit added it", "`high`", dropped, r#"last gave a tuple for room "study""#]);
    tells(&why("late --key hall"), &["late fired", "That came from", "`air`: it was read"]);
    tells(&why("high --key study"), &[dropped, "2 times"]);
    assert_eq!(why("high.csv").matches("the message").count(), 1);

    let past = Past::open(&hub.folder.path("state"), &dsm_host::catalogue()).unwrap();
    let question = Question { operator: "late".into(), key: Vec::new(), at: None, since: None };
    let [Interruption::Added(edited)] = past.explain(&question).unwrap().interruptions[..] else { panic!("no edit") };
    hub.folder.write("new.mdsl", &hub.folder.read("n.mdsl").replace("select(room,", "select(room, co2,"));
    let tried = hub.folder.dsm(&format!("try new.mdsl --state state --since {}", time::to_iso(edited))).ok();
    tells(&tried, &["added 1 message (+) and left out 1 message", "hall,1900"]);
}

#[test]
fn a_burst_of_rejects_is_told_by_its_last_and_one_without_the_key_is_doubted() {
    let site = Site::new(&stuffy(1000));
    let mut house = site.house();
    house.start();
    let broken = |room: &str, n| format!(r#"{{"room":"{room}","co2":{n},,}}"#);
    site.send(&house, &(1..=20).map(|n| broken("study", n)).collect::<Vec<_>>().join("\n"));
    house.stop();
    let answer = site.why("stuffy --key study");
    tells(&answer, &[&broken("study", 20)]);
    assert!(!answer.contains("another key's"), "{answer}");
    tells(&site.why("stuffy --key hall"), &[&broken("study", 20), "it may be another key's"]);
}

#[test]
fn a_downtime_is_told_and_so_is_the_command_that_it_made_stale() {
    let site =
        Site::new(&format!(r#"out("http://127.0.0.1:{}", payload: "ON", filter(co2 > 1000, air));"#, free_port()));
    let mut house = site.house();
    house.start();
    house.wait(MINUTE);
    let stamp = house.now();
    site.report(&house, "study", 900);
    house.stop();
    house.wait(2 * HOUR);
    house.start();
    site.report(&house, "study", 900);
    site.send(&house, &format!(r#"{{"ts":{},"room":"study","co2":1500}}"#, stamp + HOUR));
    house.wait(MINUTE);
    house.stop();
    tells(
        &site.why("out --at 03:00"),
        &["did not send a message by 03:00", "02:01:00", "dsm was not running from here until 04:01:00"],
    );
    tells(&site.why("out"), &["did not send a message", "not sent: the command is stale", "1 hour old"]);
}

#[test]
fn a_sink_whose_peer_was_down_says_so_with_the_cause() {
    let port = free_port();
    let site = Site::new(&format!(r#"out("http://127.0.0.1:{port}/fan", filter(co2 > 1000, air));"#));
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1500);
    eventually("the outage", || !house.host().handle().health().degraded().is_empty());
    house.wait(MINUTE);
    tells(&site.why("/fan"), &["had a message at 02:00:00, but its peer was down", "its peer was down:", "refused"]);
    house.stop();
    let answer = site.why("/fan");
    tells(&answer, &["but its peer was down", "stopped, with its peer still down"]);
    assert!(!answer.contains("was back"), "{answer}");
}

#[test]
fn a_replay_has_the_replies_of_fetch_and_asks_nothing() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::new(&format!(
        r#"stream advice {{ float limit; }} advice advised = fetch("http://{}/{{room}}", air); over = filter(co2 > limit, advised);"#,
        server.local_addr().unwrap()
    ));
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1100);
    let (mut client, _) = server.accept().unwrap();
    BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\nConnection: close\r\n\r\n{\"limit\":1200}").unwrap();
    eventually("the reply", || house.taken("over") == 1);
    house.stop();
    tells(&site.why("over"), &["co2 = 1100, limit = 1200", "\"co2 > limit\" was false"]);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn a_tuple_that_waits_at_an_edit_is_replayed_once() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let rules = |limit: i64| {
        let url = format!("http://{}/{{room}}", server.local_addr().unwrap());
        format!(
            r#"stream advice {{ float limit; }} advice advised = fetch("{url}", timeout: 1h, air);
            over = filter(limit > {limit}, advised); out("over.csv", select(room, over));"#
        )
    };
    let site = Site::new(&rules(0));
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1100);
    site.report(&house, "hall", 1100);
    let mut first = Some(server.accept().unwrap());
    house.host().reload().unwrap();
    for _ in 0..2 {
        let (mut client, _) = first.take().unwrap_or_else(|| server.accept().unwrap());
        BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
        client
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 14\r\nConnection: close\r\n\r\n{\"limit\":1200}")
            .unwrap();
    }
    eventually("the replies", || house.taken("over") == 2);
    house.stop();
    let answer = site.why("over");
    assert_eq!(answer.matches("limit = 1200   \"limit > 0\" was true").count(), 2, "{answer}");
    site.write("new.mdsl", &rules(1));
    tells(&site.folder.dsm("try new.mdsl --state state").ok(), &["no output would have differed", "made 2 messages"]);
}

#[test]
fn what_came_before_a_kill_is_replayed_once_though_a_table_was_unread_at_the_last_checkpoint() {
    let rules = |limit: i64| {
        format!(
            r#"stream row {{ string room; int floor; }} row rows = in("rooms.csv");
            high = filter(co2 > {limit}, ejoin(air, rows, by: room)); out("high.csv", high);"#
        )
    };
    let site = Site::new(&rules(1000));
    site.folder.write("rooms.csv", "room,floor\nstudy,1\n");
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1100);
    eventually("the reading", || house.taken("high") == 1);
    // A copy is what a kill would leave.
    assert!(
        Command::new("cp").args(["-r", "state", "copy"]).current_dir(site.folder.path("")).status().unwrap().success()
    );
    house.stop();
    std::fs::remove_dir_all(site.folder.path("state")).unwrap();
    std::fs::rename(site.folder.path("copy"), site.folder.path("state")).unwrap();
    house.wait(MINUTE);
    house.start();
    house.wait(MINUTE);
    house.stop();
    let answer = site.why("high");
    assert_eq!(answer.matches("was true").count(), 1, "{answer}");
    site.write("new.mdsl", &rules(1001));
    tells(&site.folder.dsm("try new.mdsl --state state").ok(), &["no output would have differed", "made 1 message"]);
}

/// The network that ran is the naive twin: trying an edit must give what running it on the same input gives.
#[test]
fn try_agrees_with_a_real_run_of_the_edit_across_restarts_and_edits() {
    let rules = |limit: i64, extra: &str| {
        format!(
            r#"{extra}
            held = hold(co2 > {limit}, for: 3min, by: room, air);
            quiet = silent(for: 7min, by: room, filter(co2 > {limit}, air));
            sums = aggregate(n = count(), by: room, window: batch(10min), filter(co2 > {limit}, air));
            out("held.csv", select(room, held)); out("quiet.csv", select(room, quiet)); out("sums.csv", select(room, n, sums));"#
        )
    };
    let run = |limit: i64| {
        let site = Site::new(&rules(limit, ""));
        let mut house = site.house();
        house.start();
        let mut random = fastrand::Rng::with_seed(7);
        for step in 0..60 {
            site.report(&house, ["hall", "study", "loft"][random.usize(..3)], random.i64(800..1300));
            house.wait(random.i64(MINUTE..3 * MINUTE));
            if step == 20 {
                site.write("n.mdsl", &rules(limit, "spare = filter(co2 > 0, air);"));
                house.host().reload().unwrap();
            } else if step == 40 {
                house.stop();
                house.wait(5 * MINUTE);
                house.start();
            }
        }
        house.stop();
        drop(house);
        let lines = |file: &str| {
            site.folder.read(file).lines().skip(1).map(|line| format!("{file} {line}")).collect::<Vec<_>>()
        };
        (["held.csv", "quiet.csv", "sums.csv"].map(lines).concat(), site)
    };
    let ((before, site), (after, _)) = (run(1000), run(1100));
    site.write("new.mdsl", &rules(1100, ""));
    let answer = site.folder.dsm("try new.mdsl --state state --all").ok();
    let answer = answer.replace(&site.folder.path("").display().to_string(), "");
    for (sign, ours, theirs) in [("+", &after, &before), ("-", &before, &after)] {
        let rows =
            answer.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|words| words[0] == sign);
        let mut listed: Vec<String> = rows.map(|words| words[3..].join(" ")).collect();
        let mut expected: Vec<String> = ours.iter().filter(|line| !theirs.contains(line)).cloned().collect();
        listed.sort();
        expected.sort();
        assert!(!expected.is_empty());
        assert_eq!(listed, expected, "{answer}");
    }
}

#[test]
fn try_runs_a_new_schedule_and_refuses_input_that_was_not_kept() {
    let site = Site::new(&stuffy(1000));
    let mut house = site.house();
    house.start();
    (0..3).for_each(|_| house.wait(50 * MINUTE));
    house.stop();
    site.write("new.mdsl", &format!(r#"{} out("hours.csv", schedule("30 * * * *"));"#, stuffy(1000)));
    tells(
        &site.folder.dsm("try new.mdsl --state state").ok(),
        &["added 3 messages", "02:30:00", "03:30:00", "04:30:00"],
    );
    site.folder.write("new.mdsl", &site.folder.read("n.mdsl").replace("float co2;", "float co2; float voc;"));
    site.folder.dsm("try new.mdsl --state state").says(1, &["gives `air` other fields"]);
    site.write("new.mdsl", r#"reading more = in("udp://127.0.0.1:9"); out("more.csv", more);"#);
    site.folder.dsm("try new.mdsl --state state").says(1, &["`more`", "none of its input is kept"]);
}
