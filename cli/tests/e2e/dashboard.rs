//! `dsm run --http`.

use crate::controlled::{COPY, Controlled};
use crate::support::{Folder, Ran, Running, connect, eventually, free_port, root};
use serde_json::{Value as Json, json};
use std::io::{Read, Write};
use std::process::{Command, Stdio};

const TOKEN: &str = "0123456789abcdef";

struct Served {
    network: Controlled,
    port: u16,
    /// The header with the token that the run has printed, if it has.
    authorization: String,
}

impl Served {
    fn start(text: &str, options: &str) -> Self {
        Self::start_file("n.mdsl", text, options)
    }

    fn start_file(file: &str, text: &str, options: &str) -> Self {
        let (folder, port) = (Folder::with(&[(file, text), ("token", TOKEN)]), free_port());
        let mut command = folder.command(&format!("run {file} --control control --http {port} {options}"));
        command.env("SITE_KEY", "sesame-42").stdin(Stdio::piped()).stdout(Stdio::null());
        let mut run = Running(command.stderr(std::fs::File::create(folder.path("log")).unwrap()).spawn().unwrap());
        eventually("the dashboard", || {
            assert!(run.0.try_wait().unwrap().is_none(), "{}", folder.read("log"));
            folder.read("log").contains(&format!("the dashboard is at http://127.0.0.1:{port}/"))
        });
        let token = folder.read("log").lines().find_map(|line| Some(line.split_once("#token=")?.1.to_string()));
        let authorization = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        Self { network: Controlled { run, folder }, port, authorization }
    }

    /// The status, and the whole response.
    fn send(&self, request: &str) -> (u16, String) {
        let (mut stream, mut response) = (connect(self.port), Vec::new());
        // A server that refuses a request before its end resets the connection, after its answer.
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        (response.get(9..12).map_or(0, |status| status.parse().unwrap()), response)
    }

    fn get(&self, path: &str, headers: &str) -> (u16, String) {
        let (status, response) = self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"));
        (status, response.split_once("\r\n\r\n").unwrap_or_default().1.into())
    }

    fn json(&self, path: &str) -> Json {
        let (status, body) = self.get(path, &self.authorization);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// The second field of an operator's latest tuples.
    fn latest(&self, query: &str) -> Json {
        let detail = self.json(&format!("/api/operator?name={query}"));
        detail["tuples"].as_array().unwrap().iter().map(|tuple| tuple[1].clone()).collect()
    }
}

#[test]
fn metrics_count_by_operator() {
    let served = Served::start(&COPY.replace("kept", r#"`k"e\pt`"#), "");
    served.network.feed("{\"n\":-1}\nnonsense\n");
    served.network.copies(7);
    let (status, text) = served.get("/metrics", "");
    assert_eq!(status, 200);
    for line in [
        "# TYPE dsm_operator_received_total counter",
        r#"dsm_operator_received_total{operator="k\"e\\pt",kind="filter"} 2"#,
        r#"dsm_operator_emitted_total{operator="k\"e\\pt",kind="filter"} 1"#,
        r#"dsm_operator_rejected_total{operator="numbers",kind="in"} 1"#,
        "# TYPE dsm_operator_waiting gauge",
        "dsm_healthy 1",
    ] {
        assert!(text.lines().any(|given| given == line), "no {line} in:\n{text}");
    }
}

#[test]
fn health_names_an_operator_that_has_failed() {
    let served = Served::start(&format!(r#"{COPY} out("/dev/full", format: json, kept);"#), "");
    assert_eq!(served.get("/healthz", ""), (200, "ok\n".into()));
    served.network.copies(1);
    let name = served.json("/api/network")["nodes"][3]["name"].as_str().unwrap().to_string();
    eventually("the failure", || served.get("/healthz", "") == (503, format!("`{name}` has failed\n")));
    assert!(served.get("/metrics", "").1.contains("\ndsm_healthy 0\n"));
    let cause = served.json(&format!("/api/operator?name={name}"))["complaints"]["failed"].to_string();
    assert!(cause.contains("/dev/full"), "{cause}");
}

#[test]
fn the_latest_tuples_begin_with_those_from_before_the_first_look() {
    let served = Served::start(&format!("{COPY} small, large = split(n < 100, kept);"), "");
    served.network.copies(500);
    let sink = served.json("/api/network")["nodes"][2]["name"].as_str().unwrap().to_string();
    for query in ["numbers", "kept", &sink, "small&output=1"] {
        assert_eq!(served.latest(query), json!([500]), "{query}");
    }
    served.network.feed(&(1..300).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>());
    served.network.copies(9_007_199_254_740_993);
    let newest: Json = [json!("9007199254740993")].into_iter().chain((251..300).rev().map(Json::from)).collect();
    assert_eq!((served.latest("kept"), served.latest(&sink)), (newest.clone(), newest));
    assert_eq!(served.get("/api/operator?name=nobody", &served.authorization).0, 404);
    assert_eq!(served.get("/api/operator?name=kept&output=x", &served.authorization).0, 400);
}

#[test]
fn the_plot_of_a_live_source_reaches_back_before_the_first_look() {
    let others: String = (0..9).map(|n| format!("other{n} = filter(true, numbers);")).collect();
    let served = Served::start(&format!("{COPY} {others}"), "");
    let points = || served.json("/api/plot?name=numbers&field=n")["lines"][0]["points"].as_array().unwrap().len();
    (1..=40).for_each(|n| served.network.copies(n));
    assert_eq!(points(), 40);
    // These take all the leases, and the reload shares the reserve out anew.
    (0..9).for_each(|n| drop(served.latest(&format!("other{n}"))));
    served.network.reload().ok();
    served.network.copies(41);
    assert_eq!(points(), 41);
}

#[test]
fn looking_changes_no_result() {
    let mut served = Served::start(COPY, "");
    for n in 0..100 {
        served.network.feed(&format!("{{\"n\":{n}}}\n"));
        served.latest(["numbers", "kept"][n % 2]);
    }
    served.network.copies(100);
    served.network.stop();
    let text = served.network.folder.read("all.jsonl");
    assert!(text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()["n"].as_i64().unwrap()).eq(0..=100));
}

#[test]
fn no_secret_is_shown() {
    let peer = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = peer.local_addr().unwrap();
    let more = format!(
        r#"marked = kept |> map(site = "at " + env("SITE_KEY"));
        calm = throttle(every: 1h, by: site, marked);
        marked |> filter(n > 5) |> out("http://{address}/w?key=hunter1", token: "hunter2", headers: "X-Key: hunter3");"#
    );
    let served = Served::start(&format!("{COPY}{more}"), "");
    served.network.copies(1);
    let network = served.json("/api/network");
    eventually("the state", || served.json("/api/operator?name=calm")["state"]["keys"] == 1);
    let detail = |node: &Json| served.json(&format!("/api/operator?name={}", node["name"].as_str().unwrap()));
    let details: Json = network["nodes"].as_array().unwrap().iter().map(detail).collect();
    assert_eq!(details[3]["tuples"][0][2], r#"at env("SITE_KEY")"#);
    assert_eq!(details[4]["state"]["state"][0]["key"]["site"], r#"at env("SITE_KEY")"#);
    let all = format!("{network}{details}{}{}", served.json("/api/stats"), served.get("/metrics", "").1);
    assert!(all.contains("token: •••") && !all.contains("hunter") && !all.contains("sesame"), "{all}");
}

#[test]
fn only_small_reads_for_a_known_host_are_answered() {
    let served = Served::start(COPY, "--http-host hub.local");
    for (host, status) in [("localhost:1", 200), ("[::1]", 200), ("HUB.local", 200), ("other.example", 421), ("", 421)]
    {
        for path in ["/", "/metrics"] {
            assert_eq!(served.send(&format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n")).0, status, "{host}");
        }
    }
    for method in ["POST", "PUT", "DELETE", "OPTIONS"] {
        assert_eq!(served.send(&format!("{method} /api/stats HTTP/1.1\r\nHost: localhost\r\n\r\n")).0, 405);
    }
    assert_eq!(served.get("/api/stats", "Content-Length: 99999999\r\n").0, 413);
    assert_eq!(served.get("/api/stats", &format!("X: {}\r\n", "x".repeat(40_000))).0, 431);
    assert_eq!(served.get("/api/stats", "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: image\r\n").0, 403);
    assert_eq!(served.get("/../n.mdsl", "").0, 404);
    assert!(served.send("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n").1.contains("default-src 'none'"));
}

#[test]
fn connections_past_the_limit_are_turned_away_while_tuples_flow() {
    let served = Served::start(COPY, "");
    let idle: Vec<_> = (0..256).map(|_| connect(served.port)).collect();
    assert_eq!(served.send("").0, 503);
    served.network.copies(1);
    drop(idle);
    eventually("room", || served.get("/healthz", "").0 == 200);
}

#[test]
fn a_token_guards_all_data() {
    let served = Served::start(COPY, "--http-token-file token");
    for path in
        ["/metrics", "/healthz", "/api/network", "/api/stats", "/api/operator?name=kept", "/api/plot?name=kept&field=n"]
    {
        assert_eq!(served.get(path, "").0, 401);
        assert_eq!(served.get(path, "Authorization: Bearer 0123456789abcdeX\r\n").0, 401);
        assert_eq!(served.get(path, &format!("Authorization: Bearer {TOKEN}\r\n")).0, 200);
    }
}

#[test]
fn each_run_has_a_token_of_its_own_which_health_and_metrics_do_not_need() {
    let [served, other] = [(); 2].map(|()| Served::start(COPY, ""));
    for path in ["/api/network", "/api/stats", "/api/operator?name=kept"] {
        assert_eq!(served.get(path, "").0, 401);
        assert_eq!(served.get(path, &other.authorization).0, 401);
        assert_eq!(served.get(path, &served.authorization).0, 200);
    }
    assert_eq!(["/healthz", "/metrics"].map(|path| served.get(path, "").0), [200, 200]);
}

#[test]
fn health_and_metrics_show_a_peer_that_is_down_and_a_loss() {
    let port = free_port();
    let more =
        format!(r#"out("tcp://127.0.0.1:{port}", kept); out("http://127.0.0.1:{}", expire: 50ms, kept);"#, free_port());
    let served = Served::start(&format!("{COPY} {more}"), "");
    let health = || served.get("/healthz", "").1;
    eventually("the outage", || health().contains("it is down"));
    assert!(served.get("/metrics", "").1.contains("\ndsm_degraded{part=\"the peer of "));
    let _peer = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    eventually("health", || health() == "ok\n");
    served.network.copies(1);
    eventually("the loss", || health().contains("has lost messages in the last 5 min: 1 in all"));
    assert!(
        served.get("/metrics", "").1.lines().any(|line| line.starts_with("dsm_lost_total{") && line.ends_with(" 1"))
    );
}

#[test]
fn a_taken_port_fails_before_an_output_is_touched() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = Folder::with(&[("n.mdsl", COPY), ("all.jsonl", "old")]);
    folder.dsm(&format!("run n.mdsl --http {}", taken.local_addr().unwrap())).says(1, &["cannot listen on"]);
    assert_eq!(folder.read("all.jsonl"), "old");
    folder.dsm("run n.mdsl --http 0").says(0, &["--watch keeps it open"]);
}

#[test]
fn a_plot_keeps_keys_apart_and_hides_secrets() {
    let more = r#"marked = kept |> map(site = if(n % 2 == 0, "even", env("SITE_KEY"))); out("marked.jsonl", marked);"#;
    let served = Served::start(&format!("{COPY}{more}"), "");
    let plot = |keys: &str| served.json(&format!("/api/plot?name=marked&field=n&by=site{keys}"));
    let values = |line: &Json| -> Json { line["points"].as_array().unwrap().iter().map(|it| it[1].clone()).collect() };
    plot("");
    served.network.feed(&(1..1000).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>());
    let even: Json = (2..1000).step_by(2).map(f64::from).collect();
    eventually("the points", || values(&plot("&key=even")["lines"][0]) == even);
    assert!(plot("")["keys"].as_array().unwrap().contains(&json!(r#"env("SITE_KEY")"#)));
    assert_eq!(values(&plot("&key=sesame-42")["lines"][0]), json!([]));
    assert_eq!(served.get("/api/plot?name=marked&field=nothing", &served.authorization).0, 404);
}

#[test]
fn why_needs_a_state_folder_and_hides_secrets() {
    let text = format!(
        r#"{COPY} marked = kept |> map(site = env("SITE_KEY")); here = filter(site == "x", marked); out("here.jsonl", here);"#
    );
    let served = Served::start(&text, "");
    let (status, cause) = served.get("/api/why?name=here", &served.authorization);
    assert!(status == 409 && cause.contains("--state"), "{cause}");

    let served = Served::start(&text, "--state state");
    served.network.copies(1);
    let why = |name: &str| served.get(&format!("/api/why?name={name}"), &served.authorization);
    eventually("the answer", || why("here").1.contains(r#"env("SITE_KEY")"#));
    assert!(!why("here").1.contains("sesame"));
    assert_eq!(why("nobody").0, 422);
    assert_eq!(served.get("/api/why?name=here", "").0, 401);
}

#[test]
fn a_refused_edit_gives_its_place_and_none_of_its_secrets() {
    let lua = r#"local s = dsm.operator("in", "s", { location = "-", format = "json", schema = { "int n" } })
        dsm.link(s, dsm.operator("out", "sink", { location = "all.jsonl" }))"#;
    for (file, text, mistake, cause) in [
        ("n.mdsl", COPY, r#"out("a.csv", password "hunter2", kept);"#, "expected `,`"),
        ("n.mdsl", COPY, r#"out(env("SITE_KEY") + "://a", kept);"#, r#"`env("SITE_KEY")://`"#),
        ("n.mdsl", COPY, r#"out("gone/" + env("SITE_KEY") + ".csv", kept);"#, "there is no folder gone"),
        ("n.lua", lua, r#"local login = { user = "me" "hunter2" }"#, "near a string"),
    ] {
        let served = Served::start_file(file, text, "--watch");
        served.network.folder.write(file, &format!("{mistake}\n{text}"));
        eventually("the refusal", || served.json("/api/stats")["refusal"].is_array());
        let error = served.json("/api/stats")["refusal"][0].as_str().unwrap().to_string();
        assert!(error.contains(&format!("{file}:1:")) && error.contains(cause), "{error}");
        assert!(!error.contains("hunter") && !error.contains("sesame"), "{error}");
    }
}

/// Runs a script of `host/dashboard/page/test`, which starts a network and does what a user would.
fn browse(script: &str) {
    let mut command = Command::new("node");
    command.arg(root().join("host/dashboard/page/test").join(script)).env("DSM", env!("CARGO_BIN_EXE_dsm"));
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
}

#[test]
#[ignore = "needs Chromium, Node.js, and `npm ci` in host/dashboard/page"]
fn a_small_network_works_in_a_browser() {
    browse("small.js");
}

#[test]
#[ignore = "needs Chromium, Mosquitto, Node.js, and `npm ci` in host/dashboard/page"]
fn a_whole_house_works_in_a_browser() {
    browse("house.js");
}
