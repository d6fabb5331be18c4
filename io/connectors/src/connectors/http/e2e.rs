//! HTTP, through the `dsm` binary.

use crate::connectors::{listener, reload, shows, start, start_controlled};
use crate::support::{Folder, Running, connect, eventually, free_port};
use rustix::process::Signal;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The head and the body of each request that a server has had, and the status that it answered.
type Requests = Arc<Mutex<Vec<(String, String, u16)>>>;

/// `answer` gets a request's head and body. It gives the status, further header lines, and the body.
fn serve(
    server: TcpListener,
    mut answer: impl FnMut(&str, &str) -> (u16, &'static str, String) + Send + 'static,
) -> Requests {
    let requests = Requests::default();
    let seen = requests.clone();
    std::thread::spawn(move || {
        for stream in server.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(size) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) else { continue };
            let body = std::io::read_to_string(stream.by_ref().take(size.parse().unwrap())).unwrap();
            let head = head.join("\n");
            let (status, headers, text) = answer(&head, &body);
            seen.lock().unwrap().push((head, body, status));
            let size = text.len();
            let _ = write!(
                stream.get_mut(),
                "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {size}\r\n\r\n{text}"
            );
        }
    });
    requests
}

fn taken(requests: &Requests) -> Vec<String> {
    requests.lock().unwrap().iter().filter(|(.., status)| *status == 200).map(|(_, body, _)| body.clone()).collect()
}

/// Posts, closes its own side at once, and gives the status.
fn post_with(port: u16, headers: &str, body: &[u8]) -> String {
    let mut stream = connect(port);
    let head = format!("POST / HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let _ = stream.shutdown(Shutdown::Write);
    BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_string()
}

#[test]
fn refusals_of_everything_are_an_outage_and_retry_after_is_obeyed() {
    let (server, port) = listener();
    let mut script = [(401, ""), (403, ""), (404, ""), (200, ""), (429, "retry-after: 2\r\n")].into_iter();
    let mut postponed = None::<Instant>;
    let requests = serve(server, move |_, _| {
        let is_early = postponed.is_some_and(|at| at.elapsed() < Duration::from_secs(2));
        let (status, headers) = script.next().unwrap_or((if is_early { 400 } else { 200 }, ""));
        postponed = (status == 429).then(Instant::now);
        (status, headers, String::new())
    });
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("two.json"); out("http://127.0.0.1:{port}", payload: v, s);"#
    ));
    assert_eq!(dsm.exit_status(), Some(0));
    assert_eq!(taken(&requests), ["1", "2"], "{}", folder.read("err"));
}

#[test]
fn a_message_that_alone_keeps_failing_is_set_aside_with_the_servers_words() {
    for status in [404, 500] {
        let (server, port) = listener();
        let requests = serve(server, move |head, body| match body {
            "1" => (status, "", format!("no such\nroom: {}", head.lines().next().unwrap())),
            _ => (200, "", String::new()),
        });
        let (folder, mut dsm) = start(&format!(
            r#"stream r {{ int v; }} r s = in("-"); out("http://127.0.0.1:{port}/{{v}}?key=quince", payload: v, expire: never, s);"#
        ));
        dsm.0.stdin.as_mut().unwrap().write_all(b"v\n1\n2\n3\n4\n5\n").unwrap();
        eventually("the others", || taken(&requests).len() == 4);
        assert_eq!(taken(&requests), ["2", "3", "4", "5"]);
        let log = folder.read("err");
        assert!(log.contains("/1?•••: set aside") && log.contains("no such room: POST /1?key=•••"), "{log}");
        assert!(!log.contains("quince"), "{log}");
    }
}

#[test]
fn headers_take_fields_and_utf_8_but_no_line_end() {
    let (server, port) = listener();
    let requests = serve(server, |_, _| (200, "", String::new()));
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ string room; }} r s = in("-");
           out("http://127.0.0.1:{port}/{{room}}", headers: "Title: Tür {{{{{{room}}}}}}", token: "a{{b", s);"#
    ));
    dsm.0.stdin.take().unwrap().write_all("{\"room\":\"a\\r\\nX: y\"}\n{\"room\":\"Küche\"}\n".as_bytes()).unwrap();
    assert_eq!(dsm.exit_status(), Some(0), "{}", folder.read("err"));
    let [(head, ..)] = &requests.lock().unwrap()[..] else { panic!("{}", folder.read("err")) };
    assert!(["POST /K%C3%BCche ", "title: Tür {Küche}", "Bearer a{b"].iter().all(|text| head.contains(text)), "{head}");
    shows(&folder, "err", "`room` cannot go in a header");
}

#[test]
fn what_waits_goes_with_a_new_token_and_not_with_that_of_another_output() {
    let (server, port) = listener();
    let requests = serve(server, |head, _| (if head.contains("stale") { 401 } else { 200 }, "", String::new()));
    let out = |name: &str, token: &str, bound: i32| {
        format!(r#"s |> filter(v > {bound}) |> out("http://127.0.0.1:{port}/{name}", token: "{token}", payload: v);"#)
    };
    let network = |outs: &[&str]| format!(r#"stream r {{ int v; }} r s = in("-"); {}"#, outs.join(" "));
    let tenant = out("b", "other", 9);
    let (folder, mut dsm) = start_controlled(&network(&[&out("a", "stale", 0), &out("b", "stale", 0)]));
    dsm.0.stdin.as_mut().unwrap().write_all(b"v\n1\n2\n").unwrap();
    shows(&folder, "err", "401");
    reload(&folder, &network(&[&out("a", "stale", 0), &out("b", "stale", 0), &tenant]));
    reload(&folder, &network(&[&out("a", "fresh", 0), &tenant]));
    shows(&folder, "err", "the output closed before its peer took it (cannot post to");
    assert_eq!(taken(&requests), ["1", "2"]);
    assert!(requests.lock().unwrap().iter().all(|(head, ..)| !head.contains("other")));
}

#[test]
fn a_stuck_peer_holds_up_neither_another_rule_nor_a_stop() {
    let (_stuck, port) = listener();
    let from = free_port();
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int v; string text; }} r s = in("tcp://127.0.0.1:{from}", listen: true);
           out("http://127.0.0.1:{port}", s); out("-", payload: v, s);"#
    ));
    let text = "x".repeat(100_000);
    let mut feed = connect(from);
    (1..=70).for_each(|v| writeln!(feed, "{{\"v\":{v},\"text\":\"{text}\"}}").unwrap());
    shows(&folder, "out", "\n70\n");
    // The first post has not yet run out of time.
    assert!(!folder.read("err").contains("cannot post"), "{}", folder.read("err"));
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    shows(&folder, "err", "70 rejects in all");
}

#[test]
fn a_pipe_waits_for_a_slow_peer_and_loses_nothing() {
    let (slow, port) = listener();
    let requests = serve(slow, |_, _| {
        std::thread::sleep(Duration::from_millis(20));
        (200, "", String::new())
    });
    let network = format!(r#"stream r {{ string text; }} r s = in("-"); out("http://127.0.0.1:{port}", s);"#);
    let (folder, mut dsm) = start(&network);
    let text = "x".repeat(200_000);
    let mut feed = dsm.0.stdin.take().unwrap();
    (0..80).for_each(|_| writeln!(feed, "{{\"text\":\"{text}\"}}").unwrap());
    drop(feed);
    assert_eq!(dsm.exit_status(), Some(0));
    assert_eq!(taken(&requests).len(), 80, "{}", folder.read("err"));
}

#[test]
fn secrets_stay_out_of_the_state_folder_and_what_waits_gets_those_of_the_next_run() {
    let from = free_port();
    let to = free_port();
    let network = format!(
        r#"stream r {{ int v; }} r s = in("http://127.0.0.1:{from}");
           out("http://127.0.0.1:{to}/{{v}}?key=" + env("KEY"), payload: "token=" + env("KEY"), s);"#
    );
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let start = |key: &str| {
        let log = File::create(folder.path("err")).unwrap();
        Running(folder.command("run n.mdsl --state state").env("KEY", key).stderr(log).spawn().unwrap())
    };
    let mut dsm = start("quince");
    eventually("a post to be taken", || post_with(from, "", b"{\"v\":7}") == "204");
    shows(&folder, "err", "cannot post");
    dsm.signal(Signal::TERM);
    assert_eq!(dsm.exit_status(), Some(0));
    let found = Command::new("grep").args(["-rl", "quince"]).arg(folder.path("")).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8(found.stdout).unwrap()), (Some(1), String::new()));
    let requests = serve(TcpListener::bind(("127.0.0.1", to)).unwrap(), |_, _| (200, "", String::new()));
    let _dsm = start("medlar");
    eventually("the post", || taken(&requests) == ["token=medlar"]);
    assert!(requests.lock().unwrap()[0].0.starts_with("POST /7?key=medlar "));
}

#[test]
fn a_server_whose_token_is_set_replays_its_journal_after_its_port_and_token_have_changed() {
    let network =
        r#"string key = ""; string at = ""; stream r { int v; } r s = in(at, token: key); out("out.jsonl", s);"#;
    let folder = Folder::with(&[("n.mdsl", network)]);
    for (key, v) in [("quince", 1), ("medlar", 2)] {
        let port = free_port();
        let arguments = format!("run n.mdsl --state state --set key={key} --set at=http://127.0.0.1:{port}");
        let _dsm = Running(folder.command(&arguments).spawn().unwrap());
        let login = format!("authorization: Bearer {key}\r\n");
        eventually("a post to be taken", || post_with(port, &login, format!("{{\"v\":{v}}}").as_bytes()) == "204");
        if v == 2 {
            shows(&folder, "out.jsonl", "\"v\":2");
        }
    }
    assert_eq!(folder.read("out.jsonl").matches("\"v\":1").count(), 1);
    let found = Command::new("grep").args(["-rlE", "quince|medlar"]).arg(folder.path("state")).output().unwrap();
    assert_eq!((found.status.code(), String::from_utf8(found.stdout).unwrap()), (Some(1), String::new()));
}

#[test]
fn literal_secrets_stay_out_of_the_state_folder_and_go_only_to_their_own_place() {
    let from = free_port();
    let to = free_port();
    let folder = Folder::with(&[]);
    let start = |path: &str, key: &str| {
        let network = format!(
            r#"stream r {{ int v; }} r s = in("http://127.0.0.1:{from}");
               out("http://127.0.0.1:{to}/{path}?v={{v}}&key={key}", headers: "X-Key: {key}", token: "{key}", payload: v, s);"#
        );
        folder.write("n.mdsl", &network);
        let log = File::create(folder.path("err")).unwrap();
        Running(folder.command("run n.mdsl --state state").stderr(log).spawn().unwrap())
    };
    let stop = |mut dsm: Running| {
        dsm.signal(Signal::TERM);
        assert_eq!(dsm.exit_status(), Some(0));
        let found = Command::new("grep").args(["-rlE", "quince|medlar"]).arg(folder.path("state")).output().unwrap();
        assert_eq!((found.status.code(), String::from_utf8(found.stdout).unwrap()), (Some(1), String::new()));
    };
    let post = |key: &str, v: u8| {
        let dsm = start("a", key);
        eventually("a post to be taken", || post_with(from, "", format!("{{\"v\":{v}}}").as_bytes()) == "204");
        shows(&folder, "err", "cannot post");
        stop(dsm);
    };
    post("quince", 1);
    let elsewhere = start("b", "medlar");
    shows(&folder, "err", "holds 1 unsent message");
    stop(elsewhere);
    post("quince", 2);
    post("medlar", 3);
    let requests = serve(TcpListener::bind(("127.0.0.1", to)).unwrap(), |_, _| (200, "", String::new()));
    let _dsm = start("a", "medlar");
    eventually("the posts", || taken(&requests) == ["1", "2", "3"]);
    assert!(requests.lock().unwrap()[0].0.starts_with("POST /a?v=1&key=medlar "));
}

#[test]
fn gzip_and_influx_tokens_are_taken_and_other_sites_need_a_token() {
    let open = free_port();
    let guarded = free_port();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r a = in("http://127.0.0.1:{open}"); r b = in("http://127.0.0.1:{guarded}", token: "sesame");
           out("-", payload: v, a); out("b.json", b); link = status(b); out("up", link);"#
    ));
    shows(&folder, "up", "true");
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    const GZIP: &str = "content-encoding: gzip\r\n";
    const FOREIGN: &str = "origin: https://other.example\r\n";
    let record = b"{\"v\":1}";
    assert_eq!(post_with(open, GZIP, &gzip(&vec![b' '; 2 << 20])), "413");
    assert_eq!(post_with(open, GZIP, record), "400");
    assert_eq!(post_with(open, "content-encoding: br\r\n", record), "415");
    assert_eq!(post_with(open, FOREIGN, record), "403");
    assert_eq!(post_with(open, "sec-fetch-site: same-site\r\n", record), "403");
    assert_eq!(post_with(guarded, &format!("{FOREIGN}authorization: Token sesame\r\n"), record), "204");
    assert_eq!(post_with(open, GZIP, &gzip(b"{\"v\":2}")), "204");
    eventually("the one record", || folder.read("out") == "2\n");
}

#[test]
fn idle_and_half_sent_requests_shut_no_one_out() {
    let port = free_port();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("http://127.0.0.1:{port}"); link = status(s); out("-", link);"#
    ));
    shows(&folder, "out", "true");
    let half_sent = |_| {
        let mut stream = connect(port);
        let head = b"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 1000000\r\n\r\n";
        // It may be refused before its end.
        let _ = stream.write_all(head).and_then(|()| stream.write_all(&vec![b' '; 999_999]));
        stream
    };
    let _half_sent: Vec<_> = (0..20).map(half_sent).collect();
    shows(&folder, "err", "too many large requests are half sent");
    let _idle: Vec<_> = (0..256).map(|_| connect(port)).collect();
    assert_eq!(post_with(port, "", b"{\"v\":1}"), "204");
}

#[test]
fn http_answers_say_what_was_admitted() {
    let port = free_port();
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r a = in("http://127.0.0.1:{port}/a", token: "sesame"); out("-", a);
           r b = in("http://127.0.0.1:{port}/b", format: json); out("b.json", b); link = status(b); out("up", link);"#
    ));
    shows(&folder, "up", "true");
    let post = |path: &str, token: &str, size: usize, body: &str| {
        let mut stream = connect(port);
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: {size}");
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_string()
    };
    let _stalled = connect(port);
    assert_eq!(post("/a", "guess", 7, "{\"v\":1}"), "401");
    assert_eq!(post("/c", "", 7, "{\"v\":1}"), "404");
    assert_eq!(post("/b", "", 3, "{\"v"), "400");
    assert_eq!(post("/b", "", 2 << 20, ""), "413");
    assert_eq!(post("/a", "sesame", 7, "{\"v\":5}"), "204");
    shows(&folder, "out", "\"v\":5");
    assert_eq!(folder.read("out").lines().count(), 1);
}

#[test]
fn a_post_is_repeated_after_503_and_rejected_after_400() {
    let (server, port) = listener();
    let (folder, mut dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("two.json"); out("http://127.0.0.1:{port}/v/{{v}}", payload: v, token: "abc", s);"#
    ));
    for (path, status) in [("/v/1", 503), ("/v/1", 200), ("/v/2", 400)] {
        let mut stream = BufReader::new(server.accept().unwrap().0);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("POST {path} HTTP/1.1"));
        assert!(head.iter().any(|line| line.ends_with("Bearer abc")));
        stream.read_exact(&mut [0]).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    }
    assert_eq!(dsm.exit_status(), Some(0));
    shows(&folder, "err", "the server answered 400");
}

#[test]
#[ignore = "needs OpenSSL"]
fn https_posts_only_to_a_server_that_its_authority_vouches_for() {
    let port = free_port();
    let server = Folder::with(&[]);
    server.certificates();
    let mut command = Command::new("openssl");
    command.args(format!("s_server -quiet -accept 127.0.0.1:{port} -cert hub.pem -key hub.key").split(' '));
    command.current_dir(server.path("")).stdin(Stdio::piped()).stderr(Stdio::null());
    let _server = Running(command.stdout(File::create(server.path("seen")).unwrap()).spawn().unwrap());
    let post = |ca: &str| {
        let file = server.path(&format!("{ca}.pem"));
        start(&format!(
            r#"stream r {{ int v; }} r s = in("two.json"); out("https://127.0.0.1:{port}/{ca}", ca: {file:?}, s);"#
        ))
    };
    drop(connect(port));
    shows(&post("other").0, "err", "give `ca:` the PEM file of the one that signed it");
    let _trusting = post("ours");
    shows(&server, "seen", "\"v\":1}");
    assert!(server.read("seen").starts_with("POST /ours "));
}
