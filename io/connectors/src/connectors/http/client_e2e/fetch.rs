//! `fetch`.

use super::servers::Nginx;
use super::{becomes, column, run};
use crate::connectors::{listener, reload, shows};
use crate::support::{Folder, connect, eventually, free_port};
use rustix::process::Signal;
use std::io::{Read, Write};

fn post(port: u16, body: &str) {
    let mut stream = connect(port);
    write!(stream, "POST / HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    if answer.contains(" 503 ") {
        post(port, body);
    }
}

#[test]
#[ignore = "needs nginx"]
fn each_tuple_gets_the_fields_of_its_reply_or_unknown_ones() {
    let rooms = ["hall", "a/b?c&d é", "two", "none", "gone", "broken", "busy", "..", "hall"];
    let folder = Folder::with(&[("rooms.csv", &format!("room\n{}\n", rooms.join("\n")))]);
    let mut nginx = Nginx::start(
        &folder.path(""),
        r#"location /a { return 200 '{"limits":{"co2":2}}'; }
           location = /none { return 204; }
           location = /busy { add_header Retry-After 1 always; return 503; }"#,
    );
    nginx.put("hall", r#"{"limits":{"co2":1}}"#);
    nginx.put("two", r#"[{"limits":{"co2":3}},{"limits":{"co2":4}}]"#);
    nginx.put("broken", "{\"limits\":");
    folder.write(
        "n.mdsl",
        &format!(
            r#"stream r {{ string room; }} r s = in("rooms.csv"); stream reply {{ int limit from "/limits/co2"; }}
               reply f = fetch("{}/{{room}}?of={{room}}", s); out("-", f);"#,
            nginx.url()
        ),
    );
    run(&folder, "").exit_status();
    assert_eq!(column(&folder, "out", "limit"), "1 2 3 4 null null null null null 1", "{}", folder.read("err"));
    assert!(column(&folder, "out", "room").ends_with(r#""two" "two" "none" "gone" "broken" "busy" ".." "hall""#));
    let rejects = folder.read("rejects");
    assert!(["404", "JSON", "503", "change the path"].iter().all(|cause| rejects.contains(cause)), "{rejects}");
    assert_eq!(rejects.lines().count(), 4);
    let requests = nginx.requests();
    assert!(requests.contains("/a%2Fb%3Fc%26d%20%C3%A9?of=a%2Fb%3Fc%26d%20%C3%A9 "), "{requests}");
    assert_eq!([requests.matches("GET /busy").count(), requests.matches("GET /gone").count()], [3, 1]);
}

#[test]
#[ignore = "needs nginx"]
fn a_replay_asks_nothing_twice_and_gives_the_same_results() {
    let folder = Folder::with(&[]);
    let nginx = Nginx::start(&folder.path(""), r#"return 200 '{"id":"$request_id"}';"#);
    let port = free_port();
    folder.write(
        "n.mdsl",
        &format!(
            r#"stream r {{ int n; }} r s = in("http://127.0.0.1:{port}"); stream reply {{ string id; }}
               reply f = fetch("{}/order?key=quince", payload: {{n: n}}, s); out("f.jsonl", f);"#,
            nginx.url()
        ),
    );
    let mut before = String::new();
    for (body, expected) in [("{\"n\":1}\n{\"n\":1}", "1 1"), ("{\"n\":1}", "1 1 1"), ("{\"n\":2}", "1 1 1 2")] {
        let _killed = run(&folder, "--state state --checkpoint-every 1h");
        post(port, body);
        becomes(&folder, "f.jsonl", "n", expected);
        let after = folder.read("f.jsonl");
        assert!(after.starts_with(&before) && !after.contains("null"), "{before}\n{after}");
        before = after;
    }
    eventually("the last request in the log", || nginx.requests().lines().count() >= 4);
    assert_eq!(nginx.requests().matches("200 POST /order").count(), 4);
}

#[test]
fn a_peer_that_hangs_delays_no_other_rule_no_reload_and_no_stop() {
    let (hanging, peer_port) = listener();
    let port = free_port();
    let network = format!(
        r#"stream r {{ int n; }} r s = in("http://127.0.0.1:{port}"); stream reply {{ int m; }}
           reply f = fetch("http://127.0.0.1:{peer_port}/{{n}}", timeout: 1h, s); out("f.jsonl", f); out("-", s);"#
    );
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let mut dsm = run(&folder, "--state state --control control --checkpoint-every 50ms");
    post(port, "{\"n\":0}");
    let _request = hanging.accept().unwrap();
    (1..300).for_each(|n| post(port, &format!("{{\"n\":{n}}}")));
    shows(&folder, "out", "\"n\":299");
    (0..5).for_each(|edit| reload(&folder, &format!("{network} out(\"{edit}.jsonl\", s);")));
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    hanging.set_nonblocking(true).unwrap();
    assert!(hanging.accept().is_err(), "a barrier made it ask again");
    assert_eq!(folder.read("f.jsonl") + &folder.read("rejects"), "");

    folder.write("n.mdsl", &network.replace("1h", "50ms"));
    let _dsm = run(&folder, "--state state");
    shows(&folder, "f.jsonl", "\"n\":299,\"m\":null");
    assert_eq!(folder.read("f.jsonl").lines().count(), 300);
    shows(&folder, "err", "no answer came within 50ms");
}

#[test]
fn a_test_answers_it() {
    let network = r#"stream r { time ts; string room; } r s = in("mqtt://hub/a"); stream reply { float limit; }
        reply f = fetch("https://hub/rooms/{room}", payload: {of: room}, token: env("TOKEN"), s);
        test "answers" {
          answer f {"limit": 800};
          answer "https://hub/rooms/den" {"limit": 900};
          at "2027-03-01 08:00";
          give s {room: "hall"}, {room: "den"};
          expect f {room: "hall", limit: 800}, {room: "den", limit: 900};
          expect "https://hub/rooms/hall" {"of": "hall"};
          down 1h;
          give s {room: "den"}, {ts: "08:30", room: "den"};
          answer f null;
          give s {room: "den"};
          expect f {limit: 900}, {limit: null}, {limit: null};
          expect "https://hub/rooms/den" {"of": "den"}, {"of": "den"}, {"of": "den"};
        }"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    let ran = folder.dsm("test n.mdsl");
    let said = ran.stdout + &ran.stderr;
    assert!(ran.status == 0 && said.contains("stale") && said.contains("gives no `answer`"), "{said}");
    for (right, wrong, words) in [
        ("answer f null", "answer s null", "only a `fetch` is answered"),
        ("answer \"https://hub/rooms", "answer \"https://hub/room", "no `fetch` asks this URL"),
        ("float limit;", "string room;", "the input already has `room`"),
        ("reply f =", "f =", "needs the fields of the reply"),
        ("fetch(\"https", "fetch(\"mqtt", "asks an `http://` or `https://` URL"),
    ] {
        folder.write("n.mdsl", &network.replace(right, wrong));
        folder.dsm("check n.mdsl").says(2, &[words]);
    }
}
