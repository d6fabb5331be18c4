//! `in` with `every:`, and `dsm infer` on a URL.

use super::servers::Nginx;
use super::{becomes, column, run};
use crate::connectors::{reload, shows};
use crate::support::{Folder, eventually};
use std::io::Write;

fn serving(directives: &str) -> (Folder, Nginx) {
    let folder = Folder::with(&[]);
    let nginx = Nginx::start(&folder.path(""), directives);
    (folder, nginx)
}

fn network(url: &str, options: &str) -> String {
    format!(r#"stream r {{ int n; }} r s = in("{url}", {options}); out("-", s);"#)
}

#[test]
#[ignore = "needs nginx"]
fn a_poll_logs_in_takes_gzip_and_brings_only_what_has_changed() {
    let (folder, mut nginx) =
        serving("gzip on; gzip_min_length 1; gzip_types *; auth_basic home; auth_basic_user_file www/users;");
    nginx.put("users", "dsm:{PLAIN}quince\n");
    nginx.put("now", format!("{{\"n\":1}}{}", " ".repeat(1000)));
    let options = r#"every: 20ms, user: "dsm", password: "quince", headers: "X-Key: k""#;
    folder.write("n.mdsl", &network(&format!("{}/now", nginx.url()), options));
    let _dsm = run(&folder, "");
    eventually("two polls without news", || nginx.requests().matches("304 GET").count() >= 2);
    let requests = nginx.requests();
    let ratio = requests.lines().next().unwrap().strip_prefix("200 GET /now Basic ZHNtOnF1aW5jZQ== k ");
    assert!(ratio.unwrap().parse::<f64>().unwrap() > 2.0);
    nginx.put("now", r#"{"n":2}"#);
    becomes(&folder, "out", "n", "1 2");

    nginx.stop();
    becomes(&folder, "out", "n", "1 2 null");
    nginx.restart();
    becomes(&folder, "out", "n", "1 2 null 2");
}

#[test]
#[ignore = "needs nginx"]
fn pages_are_followed_and_credentials_stay_with_their_origin() {
    let (folder, nginx) = serving(
        r#"location = /1 { add_header Link '</0>; rel="prev", <2?page[n]=2>; rel="next"'; return 200 '[{"n":1},{"n":2}]'; }
           location = /2 { return 302 /3; }
           location = /3 { add_header Link '<4>; rel="next"'; return 200 '{"n":3}'; }
           location = /4 { return 307 http://127.0.0.1:OTHER/5; }
           location = /5 { add_header Link '<http://127.0.0.1:PORT/6>; rel="next"'; return 200 '{"n":4}'; }
           location = /6 { return 200 '{"n":5}'; }
           location = /a { return 200 '{"n":6,"links":{"next":"http://127.0.0.1:OTHER/b"}}'; }
           location = /b { return 200 '{"n":7,"links":{"next":null}}'; }"#,
    );
    let options = r#"every: 1h, token: "quince", headers: "X-Key: tulip""#;
    folder.write("n.mdsl", &network(&format!("{}/1", nginx.url()), options));
    let dsm = run(&folder, "");
    becomes(&folder, "out", "n", "1 2 3 4 5");
    drop(dsm);
    folder.write("n.mdsl", &network(&format!("{}/a", nginx.url()), &format!(r#"{options}, next: "/links/next""#)));
    let _dsm = run(&folder, "");
    becomes(&folder, "out", "n", "1 2 3 4 5 6 7");
    eventually("the last request in the log", || nginx.requests().contains("/b "));
    let requests = nginx.requests();
    let with = |credentials: &str| -> Vec<&str> {
        requests.lines().filter(|line| line.contains(credentials)).map(|line| line.split(' ').nth(2).unwrap()).collect()
    };
    assert_eq!(with("Bearer quince tulip"), ["/1", "/2?page[n]=2", "/3", "/4", "/a"]);
    assert_eq!(with(" - - "), ["/5", "/6", "/b"]);
}

#[test]
#[ignore = "needs nginx"]
fn a_reply_that_is_too_large_malformed_or_endless_is_a_reject_with_its_cause() {
    let (folder, mut nginx) = serving(
        r#"location = /slow { limit_rate 1k; }
           location ~ ^/(bomb|garbled) { add_header Content-Encoding gzip; }
           location = /circle { return 302 /circle; }
           location = /pages { add_header Link '<?p=x$arg_p>; rel=next'; return 200 '{"n":1}'; }
           location = /again { add_header Link '</again>; rel=next'; return 200 '{"n":2}'; }
           location = /wrong { return 400 'no such key: $arg_key'; }"#,
    );
    let large = " ".repeat(9 << 20);
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(large.as_bytes()).unwrap();
    nginx.put("bomb", bomb.finish().unwrap());
    ["large", "slow"].iter().for_each(|name| nginx.put(name, &large));
    ["garbled", "broken"].iter().for_each(|name| nginx.put(name, "{\"n\":"));
    let cases = [
        ("large", "", "over the limit of 8 MiB"),
        ("bomb", "", "over the limit of 8 MiB"),
        ("slow", ", timeout: 1500ms", "did not end within"),
        ("garbled", "", "not whole gzip"),
        ("broken", "", "JSON"),
        ("circle", "", "redirects more than 10 times"),
        ("pages", ", max_pages: 3", "more than 3 pages"),
        ("again", "", "leads back"),
        ("wrong", "", "400 Bad Request: no such key: •••"),
    ];
    let source = |(path, options, _): (&str, &str, &str)| {
        format!(r#"r {path} = in("{}/{path}?key=quince", every: 1h{options}); out("-", {path});"#, nginx.url())
    };
    folder.write("n.mdsl", &format!("stream r {{ int n; }} {}", cases.map(source).concat()));
    let _dsm = run(&folder, "--state state");
    for (path, _, cause) in cases {
        let is_it = |line: &str| line.contains(&format!("/{path}?")) && line.contains(cause);
        eventually(path, || folder.read("err").lines().any(is_it));
    }
    eventually("the pages that were read", || column(&folder, "out", "n").matches('1').count() == 3);
    assert!(!column(&folder, "out", "n").contains('0'));
    let checkpoint = ["a", "b"].map(|name| std::fs::read(folder.path(&format!("state/checkpoint.{name}"))));
    let stored = String::from_utf8_lossy(&checkpoint.into_iter().flatten().flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("/large?") && !(stored + &folder.read("err")).contains("quince"));
}

#[test]
#[ignore = "needs nginx"]
fn retry_after_is_obeyed() {
    let (folder, mut nginx) = serving("location = /busy { add_header Retry-After 3600 always; return 429; }");
    nginx.put("beat", "");
    let url = nginx.url();
    let busy = network(&format!("{url}/busy"), "every: 10ms");
    folder.write("n.mdsl", &format!(r#"{busy} r beat = in("{url}/beat", every: "* * * * * *"); out("beat", beat);"#));
    let _dsm = run(&folder, "");
    eventually("three cron times", || nginx.requests().matches("/beat").count() > 3);
    assert_eq!(nginx.requests().matches("/busy").count(), 1);
    shows(&folder, "err", "429 Too Many Requests");
}

#[test]
#[ignore = "needs nginx"]
fn an_edit_gives_the_reply_to_new_operators_only_and_a_crash_repeats_nothing() {
    let (folder, mut nginx) = serving("");
    nginx.put("now", r#"{"n":1}"#);
    let first =
        format!(r#"stream r {{ int n; }} r s = in("{}/now?key=k", every: 1h); out("old.jsonl", s);"#, nginx.url());
    folder.write("n.mdsl", &first);
    let dsm = run(&folder, "--state state --control control");
    becomes(&folder, "old.jsonl", "n", "1");
    reload(&folder, &format!(r#"{first} out("new.jsonl", s);"#));
    becomes(&folder, "new.jsonl", "n", "1");
    drop(dsm);

    let dsm = run(&folder, "--state state");
    eventually("the poll at the start", || nginx.requests().contains("304 GET"));
    drop(dsm);
    nginx.put("now", r#"{"n":2}"#);
    let _dsm = run(&folder, "--state state");
    becomes(&folder, "old.jsonl", "n", "1 2");
    becomes(&folder, "new.jsonl", "n", "1 2");
}

#[test]
#[ignore = "needs nginx"]
fn infer_prints_a_network_that_runs_and_holds_no_secret() {
    let (folder, mut nginx) = serving(
        r#"if ($http_authorization != "Bearer quince") { return 401; }
           location = /keyed { if ($arg_api_key != tulip) { return 403; } }"#,
    );
    nginx.put("keyed", r#"{"meter":{"watts":40.5},"key":"quince","next":"/last?api_key=tulip"}"#);
    nginx.put("last", r#"{"meter":{"watts":41.5},"next":null}"#);
    let url = format!("{}/keyed?api_key=tulip&zone=2", nginx.url());
    folder.dsm(&format!("infer {url}")).says(1, &["401 Unauthorized"]);
    let printed = folder.dsm(&format!("infer {url} --with token:\"quince\",every:1h")).ok();
    assert!(!printed.contains("quince") && !printed.contains("tulip") && !printed.contains("5min"), "{printed}");
    folder.write("n.mdsl", &printed);
    let mut command = folder.command("run n.mdsl");
    command.env("DSM_TOKEN", "quince").env("DSM_API_KEY", "tulip");
    let _dsm =
        crate::support::Running(command.stdout(std::fs::File::create(folder.path("out")).unwrap()).spawn().unwrap());
    becomes(&folder, "out", "meter_watts", "40.5 41.5");
}

#[test]
fn mistakes_in_the_options_are_named() {
    for (url, options, words) in [
        ("https://hub/a", "format: json", "add `every:`"),
        ("http://hub/a", r#"headers: "A: b""#, "`headers` is for a URL that is polled"),
        ("http://hub/a", "every: 5", "a duration or a cron pattern"),
        ("http://hub/a", r#"every: "5min""#, "a duration without quotes"),
        ("http://hub/a", "every: 0s", "at least"),
        ("http://hub/a", r#"every: 1h, method: GET, payload: "a""#, "has no payload"),
        ("http://me:pw@hub/a", "every: 1h", "holds no user or password"),
    ] {
        Folder::with(&[("n.mdsl", &network(url, options))]).dsm("check n.mdsl").says(2, &[words]);
    }
}
