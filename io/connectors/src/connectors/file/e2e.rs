//! What becomes of output files, and of followed ones, when runs fail, crash or meet other programs.

use crate::journal::{Gateway, checkpoint, has_logged, is_degraded};
use crate::support::{Folder, eventually};
use dsm_harness::{Fault, Live};
use dsm_runtime::OperatorSpec;
use serde_json::{Value, json};
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

fn copying(input: &str, output: &str) -> String {
    format!(r#"stream s {{ int n; }} s rows = in({input}); out("{output}", payload: n, rows);"#)
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = folder.path("").read_dir().unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_run_over_files_replaces_its_output_only_when_it_succeeds() {
    let network = copying(r#""in.csv""#, "link.txt");
    let folder = Folder::with(&[("n.mdsl", &network), ("in.csv", "n\n1\nx\n"), ("old.txt", "precious\n")]);
    symlink("old.txt", folder.path("link.txt")).unwrap();
    fs::set_permissions(folder.path("old.txt"), Permissions::from_mode(0o640)).unwrap();
    let before = names(&folder);
    folder.dsm("run n.mdsl --strict").says(1, &["link.txt is left as it was"]);
    assert_eq!((folder.read("old.txt").as_str(), &names(&folder)), ("precious\n", &before));

    folder.write("in.csv", "n\n1\n2\n");
    folder.dsm("run n.mdsl").ok();
    assert_eq!((folder.read("old.txt").as_str(), &names(&folder)), ("1\n2\n", &before));
    assert_eq!(folder.path("old.txt").metadata().unwrap().permissions().mode() & 0o777, 0o640);

    fs::hard_link(folder.path("old.txt"), folder.path("twin.txt")).unwrap();
    folder.write("in.csv", "n\n3\n");
    folder.dsm("run n.mdsl").ok();
    assert_eq!(folder.read("twin.txt"), "3\n");

    folder.write("in.csv", "n\n4\n5\n");
    folder.dsm_until("run n.mdsl --watch", "old.txt", 2).says(0, &[]);
    assert_eq!(folder.read("old.txt"), "4\n5\n");
}

#[test]
fn a_failed_run_with_state_goes_on_with_its_draft_and_keeps_lines_that_were_added_later() {
    let network = copying(r#""in.csv""#, "out.txt");
    let folder = Folder::with(&[("n.mdsl", &network), ("in.csv", "n\n1\nx\n2\n"), ("out.txt", "precious\n")]);
    folder.dsm("run n.mdsl --state st --strict").says(1, &[]);
    assert_eq!(folder.read("out.txt"), "precious\n");
    folder.dsm("run n.mdsl --state st").says(0, &[]);
    folder.append("out.txt", "theirs\n");
    folder.dsm("run n.mdsl --state st").says(0, &[]);
    assert_eq!(folder.read("out.txt"), "1\n2\ntheirs\n");
}

#[test]
fn a_pipe_is_appended_and_a_second_writer_is_refused() {
    let network = copying(r#""-", format: csv"#, "out.txt");
    let folder = Folder::with(&[("n.mdsl", &network), ("in.csv", "n\n1\n"), ("out.txt", "0\n")]);
    let run = || folder.command("run n.mdsl").stdin(File::open(folder.path("in.csv")).unwrap()).output().unwrap();
    assert!(run().status.success());
    let other = File::open(folder.path("out.txt")).unwrap();
    other.lock().unwrap();
    crate::support::Ran::from(run()).says(1, &["in use by another dsm"]);
    assert_eq!(folder.read("out.txt"), "0\n1\n");
}

#[test]
fn a_live_log_that_cannot_be_continued_is_set_aside() {
    let gateway = Gateway::new();
    gateway.folder.write("o.csv", "other,columns\n1,2\n");
    let mut live = gateway.start(&logging(&gateway), 0).unwrap();
    log(&gateway, &mut live, "a");
    assert_eq!([values(&gateway, "o.old-1.csv"), values(&gateway, "o.csv")], [["columns", "2"], ["v", "a"]]);
    assert!(has_logged(&live, &["its columns are", "o.old-1.csv"]));
}

#[test]
fn an_output_cannot_lie_in_a_state_folder_or_an_archive() {
    let folder = Folder::with(&[("in.csv", "n\n1\n"), ("kept/writer.lock", "")]);
    for (output, options, place) in [("st/o.txt", "--state st", "a state folder"), ("kept/o.txt", "", "an archive")] {
        folder.write("n.mdsl", &copying(r#""in.csv""#, output));
        folder.dsm(&format!("run n.mdsl {options}")).says(1, &[place]);
        assert!(!folder.path(output).exists());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn rejects_that_cannot_be_written_end_no_run() {
    let folder = Folder::with(&[("n.mdsl", &copying(r#""in.csv""#, "out.txt")), ("in.csv", "n\n1\nx\n2\n")]);
    folder.dsm("run n.mdsl --rejects /dev/full").says(0, &["cannot write the rejects", "1 of the rejects"]);
    assert_eq!(folder.read("out.txt"), "1\n2\n");
}

/// A live source, and a CSV file of its values.
fn logging(gateway: &Gateway) -> [OperatorSpec; 2] {
    let file = OperatorSpec::new("out", "o").param("location", gateway.folder.path("o.csv").to_str().unwrap());
    [OperatorSpec::new("push", "a").declare(&["string v"]), file.input("a")]
}

/// The last cell of each line.
fn values(gateway: &Gateway, name: &str) -> Vec<String> {
    gateway.folder.read(name).lines().map(|line| line.rsplit(',').next().unwrap().into()).collect()
}

fn log(gateway: &Gateway, live: &mut Live, v: &str) {
    live.push("a", &[json!({ "v": v })]);
    eventually("the line", || values(gateway, "o.csv").last().is_some_and(|last| last == v));
}

#[test]
fn a_crash_keeps_the_lines_of_others_and_doubles_none_of_ours() {
    let gateway = Gateway::new();
    let mut live = gateway.start(&logging(&gateway), 0).unwrap();
    log(&gateway, &mut live, "a");
    gateway.folder.append("o.csv", "during\n");
    log(&gateway, &mut live, "b");
    gateway.kill(live);
    gateway.folder.append("o.csv", "after\nhalf a li");
    let mut live = gateway.start(&logging(&gateway), 0).unwrap();
    log(&gateway, &mut live, "a");
    assert_eq!(values(&gateway, "o.csv"), ["v", "a", "during", "b", "after", "a"]);
}

#[test]
fn a_rotated_output_is_reopened_and_a_crash_then_doubles_nothing() {
    let gateway = Gateway::new();
    let mut live = gateway.start(&logging(&gateway), 0).unwrap();
    log(&gateway, &mut live, "a");
    fs::rename(gateway.folder.path("o.csv"), gateway.folder.path("o.csv.1")).unwrap();
    gateway.folder.write("o.csv", "");
    log(&gateway, &mut live, "b");
    gateway.kill(live);
    let mut live = gateway.start(&logging(&gateway), 0).unwrap();
    log(&gateway, &mut live, "c");
    assert_eq!([values(&gateway, "o.csv.1"), values(&gateway, "o.csv")], [&["v", "a"][..], &["v", "b", "c"]]);
    gateway.folder.write("o.csv", "");
    log(&gateway, &mut live, "d");
    assert_eq!(values(&gateway, "o.csv"), ["v", "d"]);
}

#[test]
fn an_output_outlasts_a_full_disk_and_cannot_be_removed_while_it_owes_lines() {
    let gateway = Gateway { interactive: true, ..Gateway::new() };
    let network = logging(&gateway);
    let mut live = gateway.start(&network, 0).unwrap();
    log(&gateway, &mut live, "first");
    gateway.disk.fail_at(gateway.disk.steps(), Fault::Full);
    let rows: Vec<String> = (0..12).map(|n| n.to_string() + &"x".repeat(900_000)).collect();
    rows.iter().for_each(|v| live.push("a", &[json!({ "v": v })]));
    eventually("the full disk", || live.manager.handle().health().degraded().contains_key("o"));
    assert!(live.apply(&network[..1]).unwrap_err().to_string().contains("until it has written its output"));
    gateway.disk.mend();
    eventually("the rows", || values(&gateway, "o.csv").len() == 14);
    assert!(values(&gateway, "o.csv")[2..] == rows);
    live.apply(&network[..1]).unwrap();
    eventually("health", || {
        checkpoint(&mut live);
        !is_degraded(&live, "")
    });
}

#[test]
fn a_journal_that_is_missing_or_empty_is_a_warning() {
    for words in ["are missing from", "is empty"] {
        let gateway = Gateway::new();
        let mut live = gateway.start(&logging(&gateway), 0).unwrap();
        log(&gateway, &mut live, "a");
        gateway.kill(live);
        for file in gateway.files("journal") {
            if words == "is empty" { fs::write(file, "") } else { fs::remove_file(file) }.unwrap();
        }
        assert!(has_logged(&gateway.start(&logging(&gateway), 0).unwrap(), &["warning", words]));
    }
}

#[test]
fn a_followed_file_that_was_rotated_twice_before_a_crash_is_read_whole() {
    for is_copied in [false, true] {
        let gateway = Gateway::new();
        let folder = &gateway.folder;
        let network = following(folder);
        folder.write("log", "ts,n\n1,1\n");
        let mut live = gateway.start(&network, 0).unwrap();
        if is_copied {
            eventually("the first row", || live.rows("all").len() == 1);
            checkpoint(&mut live);
        }
        gateway.kill(live);
        folder.append("log", "2,2\n");
        if is_copied {
            fs::copy(folder.path("log"), folder.path("log.2")).unwrap();
        } else {
            fs::rename(folder.path("log"), folder.path("log.2")).unwrap();
        }
        File::open(folder.path("log.2")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
        folder.write("log.1", "ts,n\n3,3\n");
        folder.write("log", "ts,n\n4,4\n");
        let live = gateway.start(&network, 0).unwrap();
        let numbers = || live.rows("all").iter().map(|row| row["n"].clone()).collect::<Vec<Value>>();
        eventually("the last row", || numbers().last() == Some(&json!(4)));
        assert!(numbers() == [1, 2, 3, 4] || (is_copied && numbers() == [2, 3, 4]), "{:?}", numbers());
    }
}

fn following(folder: &Folder) -> [OperatorSpec; 2] {
    let input = OperatorSpec::new("in", "s").param("location", folder.path("log").to_str().unwrap());
    [
        input.param("follow", true).param("format", "csv").declare(&["time ts", "int n"]),
        OperatorSpec::new("collect", "all").input("s"),
    ]
}

/// Writes a rotated file that was last changed so many seconds from now.
fn write_rotated(folder: &Folder, name: &str, text: &str, seconds: i64) {
    let mut file = File::create(folder.path(name)).unwrap();
    if name.ends_with(".gz") {
        std::io::copy(&mut flate2::read::GzEncoder::new(text.as_bytes(), Default::default()), &mut file).unwrap();
    } else {
        file.write_all(text.as_bytes()).unwrap();
    }
    file.set_modified(SystemTime::now() - Duration::from_secs(600) + Duration::from_secs((600 + seconds) as u64))
        .unwrap();
}

#[track_caller]
fn numbers_up_to(last: i64, live: &Live) -> Vec<i64> {
    let numbers = || live.rows("all").iter().map(|row| row["n"].as_i64().unwrap()).collect::<Vec<_>>();
    eventually("the last row", || numbers().contains(&last));
    numbers()
}

#[test]
fn lines_that_are_truncated_away_unread_come_from_the_copy_and_none_from_an_older_one() {
    for copy in ["log.1", "log.1.gz", "log-20270101"] {
        let gateway = Gateway::new();
        let folder = &gateway.folder;
        write_rotated(folder, "log.2", "ts,n\n1,1\n2,2\n9,9\n", -60);
        folder.write("log", "ts,n\n1,1\n2,");
        let live = gateway.start(&following(folder), 0).unwrap();
        numbers_up_to(1, &live);
        write_rotated(folder, copy, "ts,n\n1,1\n2,2\n3,3\n", 1);
        folder.write("log", "n,ts\n4,4\n");
        assert_eq!(numbers_up_to(4, &live), [1, 2, 3, 4], "{copy}");

        write_rotated(folder, "log.2", "n,ts\n4,4\n9,9\n", -60);
        folder.write("log", "ts,n\n5,5\n");
        assert_eq!(numbers_up_to(5, &live), [1, 2, 3, 4, 5], "{copy}");
    }
}

#[test]
fn a_log_that_was_rotated_and_compressed_during_a_downtime_is_read_whole_and_once() {
    let gateway = Gateway::new();
    let folder = &gateway.folder;
    let lines =
        |numbers: std::ops::Range<i64>| numbers.fold("ts,n\n".to_string(), |text, n| text + &format!("{n},{n}\n"));
    folder.write("log", &(lines(1..100) + "100,1"));
    let mut live = gateway.start(&following(folder), 0).unwrap();
    numbers_up_to(99, &live);
    checkpoint(&mut live);
    gateway.kill(live);
    write_rotated(folder, "log.4.gz", &lines(900..1000), -90);
    write_rotated(folder, "log.3.gz", &lines(1..200), -60);
    write_rotated(folder, "log.2.gz", &lines(200..300), -40);
    // This one is still being compressed.
    write_rotated(folder, "log.1", &lines(300..400), -20);
    write_rotated(folder, "log.1.gz", &lines(300..350), -10);
    fs::remove_file(folder.path("log")).unwrap();
    folder.write("log", &lines(400..402));
    let live = gateway.start(&following(folder), 0).unwrap();
    let numbers = numbers_up_to(401, &live);
    assert_eq!(numbers[numbers.iter().position(|n| *n == 100).unwrap()..], Vec::from_iter(100..402));

    // The compressed form of the file in hand is newer than that, and is not read again.
    fs::remove_file(folder.path("log.1.gz")).unwrap();
    write_rotated(folder, "log.0.gz", &lines(400..402), 1);
    fs::remove_file(folder.path("log")).unwrap();
    folder.write("log", &lines(402..403));
    assert_eq!(numbers_up_to(402, &live)[numbers.len()..], [402]);
}

#[test]
fn a_post_that_cannot_be_journalled_gets_503_and_has_no_effect() {
    refuses_a_post("0s");
    refuses_a_post("30s");
}

/// Gives the status.
fn post(port: u16, body: &str) -> String {
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(stream, "POST /in HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    String::from_utf8_lossy(&status[9..]).into_owned()
}

#[test]
fn a_refused_post_does_not_move_a_clock_that_follows_the_data() {
    for lateness in ["0s", "30s"] {
        let gateway = Gateway::new();
        let port = crate::support::free_port();
        let input = OperatorSpec::new("in", "s").param("location", format!("http://127.0.0.1:{port}/in"));
        let network = [
            input.param("clock", "data").param("lateness", lateness).declare(&["time ts", "int n"]),
            OperatorSpec::new("changed", "new").param("fields", "n").input("s"),
            OperatorSpec::new("collect", "all").input("s"),
            OperatorSpec::new("collect", "in time").input("new"),
        ];
        let mut live = gateway.start(&network, 0).unwrap();
        let post = |minutes: &[u8]| {
            post(
                port,
                &minutes
                    .iter()
                    .map(|n| format!("{{\"ts\":\"2027-01-01T00:0{n}:00Z\",\"n\":{n}}}\n"))
                    .collect::<String>(),
            )
        };
        assert_eq!(post(&[1]), "204");
        gateway.disk.fail_at(gateway.disk.steps(), Fault::Full);
        assert_eq!(post(&[2, 3]), "503");
        gateway.disk.mend();
        live.advance(2000);
        assert_eq!(post(&[2, 3, 4, 5]), "204");
        eventually("the last post", || live.rows("in time").iter().any(|row| row["n"] == 4));
        for name in ["all", "in time"] {
            assert_eq!(live.rows(name)[..4].iter().map(|row| row["n"].clone()).collect::<Vec<_>>(), [1, 2, 3, 4]);
        }
    }
}

#[test]
fn crashes_keep_the_lines_of_others_in_the_output_of_a_followed_file() {
    let network =
        r#"stream s { time ts; int n; } s rows = in("log.csv", follow: true); out("o.txt", payload: n, rows);"#;
    let folder = Folder::with(&[("n.mdsl", network), ("log.csv", "ts,n\n")]);
    let mut expected = String::new();
    for n in 1..=3 {
        let dsm = crate::support::Running(folder.command("run n.mdsl --state st").spawn().unwrap());
        folder.append("log.csv", &format!("2027-01-01,0\n2027-01-01,{n}\n"));
        eventually("the line", || folder.read("o.txt").ends_with(&format!("{n}\n")));
        drop(dsm);
        folder.append("o.txt", "theirs\n");
        expected += &format!("0\n{n}\ntheirs\n");
    }
    assert_eq!(folder.read("o.txt"), expected);
}

#[test]
fn the_file_of_rejects_has_one_writer_and_follows_a_rotation() {
    let network = copying(r#""-", format: json"#, "-");
    let mut net = crate::controlled::Controlled::start(&[("n.mdsl", &network)], "--rejects bad");
    net.feed("{\"n\":\"first\"}\n");
    net.sees("bad", "first");
    net.folder.dsm("run n.mdsl --rejects bad").says(1, &["in use by another dsm"]);
    fs::rename(net.folder.path("bad"), net.folder.path("bad.1")).unwrap();
    net.feed("{\"n\":\"second\"}\n");
    net.sees("bad", "second");
    net.stop();
    assert_eq!(net.folder.read("bad.1").lines().count(), 1);
}

fn refuses_a_post(lateness: &str) {
    let gateway = Gateway::new();
    let port = crate::support::free_port();
    let input = OperatorSpec::new("in", "s").param("location", format!("http://127.0.0.1:{port}/in"));
    let network =
        [input.param("lateness", lateness).declare(&["int n"]), OperatorSpec::new("collect", "all").input("s")];
    let mut live = gateway.start(&network, 0).unwrap();
    let post = |n: u8| post(port, &format!("{{\"n\":{n}}}"));
    assert_eq!(post(1), "204");
    gateway.disk.fail_at(gateway.disk.steps(), Fault::Full);
    assert_eq!(post(2), "503");
    gateway.disk.mend();
    live.advance(2000);
    assert_eq!(post(3), "204");
    live.advance(30_000);
    eventually("the last post", || live.rows("all").last().is_some_and(|row| row["n"] == 3));
    assert_eq!(live.rows("all").len(), 2);
}

#[test]
fn crashes_keep_what_others_add_to_a_file_that_is_cut_back() {
    let network = r#"stream s { time ts; int n; } s rows = in("log.csv", follow: true, idle: 1h);
        out("o.txt", payload: n, rows); out("o.txt.gz", payload: n, rows);"#;
    let folder = Folder::with(&[("n.mdsl", network), ("log.csv", "ts,n\n")]);
    let add = |n: u8| {
        folder.append("log.csv", &format!("2027-01-01,{n}\n"));
        eventually("the line", || folder.read("o.txt").ends_with(&format!("{n}\n")));
    };
    for n in [1, 3, 5] {
        let mut dsm = crate::support::Running(folder.command("run n.mdsl --state st").spawn().unwrap());
        add(n);
        folder.append("o.txt", "during\n");
        add(n + 1);
        if n == 5 {
            dsm.signal(rustix::process::Signal::TERM);
            assert_eq!(dsm.exit_status(), Some(0));
        }
        drop(dsm);
        folder.append("o.txt", "after\n");
        let packed = File::options().append(true).open(folder.path("o.txt.gz")).unwrap();
        flate2::write::GzEncoder::new(packed, Default::default()).write_all(b"after\n").unwrap();
    }
    for (text, theirs) in [(folder.read("o.txt"), "during after "), (folder.gunzip("o.txt.gz"), "after ")] {
        let (ours, others): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.len() == 1);
        assert_eq!([ours.concat(), others.join(" ") + " "], ["123456".into(), theirs.repeat(3)]);
    }
}

#[test]
fn an_edit_of_the_columns_sets_a_log_aside_or_is_refused_if_it_appends() {
    let network = |fields: &str, options: &str| {
        format!(r#"stream s {{ {fields} }} s rows = in("-", format: json); out("o.csv"{options}, rows);"#)
    };
    let mut net = crate::controlled::Controlled::start(&[("n.mdsl", &network("int a;", ""))], "--state st");
    net.feed("{\"a\":1}\n");
    net.sees("o.csv", ",1\n");
    net.folder.write("n.mdsl", &network("int a; int b;", ", append: true"));
    net.reload().says(1, &["its columns are `ts,a`"]);
    net.folder.write("n.mdsl", &network("int a; int b;", ""));
    net.reload().ok();
    net.feed("{\"a\":2,\"b\":3}\n");
    net.sees("o.csv", ",2,3\n");
    net.stop();
    let cells =
        |name| net.folder.read(name).lines().map(|line| line.split_once(',').unwrap().1).collect::<Vec<_>>().join(" ");
    assert_eq!([cells("o.old-1.csv"), cells("o.csv")], ["a 1", "a,b 2,3"]);
}
