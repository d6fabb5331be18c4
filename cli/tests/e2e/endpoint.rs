//! `dsm store serve`, and `store "http://…";`.

use crate::support::{Folder, Ran, Running, connect, eventually, free_port, root};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

const HOME: &str = "@prefix : <http://example.org/home#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    :Bathroom rdfs:subClassOf :Room . :bath a :Bathroom ; :id 'b' ; :most 80 .";
const HEAD: &str = r#"prefix : <http://example.org/home#>; stream t { time ts; string id; } t s = in("s.json");"#;
const TAG: &str = r#"s |> tag({ SELECT ?room WHERE { ?room :id $id } }) |> out("out.json");"#;

fn folder() -> Folder {
    Folder::with(&[
        ("home.ttl", HOME),
        ("token", "sesame\n"),
        ("s.json", r#"{"ts": 1, "id": "b"} {"ts": 2, "id": "c"}"#),
    ])
}

fn serve(folder: &Folder, port: u16, options: &str) -> Running {
    let mut command = folder.command(&format!("store serve home.ttl --listen 127.0.0.1:{port} {options}"));
    let server = Running(command.stderr(Stdio::null()).spawn().unwrap());
    connect(port);
    server
}

/// `head` is the method and target, and any headers on further lines.
fn http(port: u16, head: &str, body: &str) -> String {
    let (first, headers) = head.split_once('\n').unwrap_or((head, "X: y"));
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let (headers, length, mut stream) = (headers.replace('\n', "\r\n"), body.len(), connect(port));
    write!(
        stream,
        "{first} HTTP/1.1\r\n{host}{headers}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
    .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_server_speaks_the_protocol_and_refuses_what_it_should() {
    const QUERY: &str = "POST /sparql\nContent-Type: application/sparql-query";
    const UPDATE: &str = "POST /sparql\nContent-Type: application/sparql-update";
    let (folder, port, closed) = (folder(), free_port(), free_port());
    let (mut server, _other) =
        (serve(&folder, port, "--token-file token --host hub --timeout 1"), serve(&folder, closed, ""));
    let (bearer, insert) = (format!("{UPDATE}\nAuthorization: Bearer sesame"), "INSERT DATA { <a:a> <a:b> 'é' }");
    let csv = format!("{QUERY}\nAccept: application/*;q=0.5, text/csv");
    let endless = format!(
        "SELECT (COUNT(*) AS ?n) {{ {} }}",
        (0..16).map(|n| format!("?s{n} ?p{n} ?o{n} .")).collect::<String>()
    );
    let values =
        format!("ASK {{ {} }}", (0..6).map(|n| format!("VALUES ?v{n} {{ 0 1 2 3 4 5 6 7 8 9 }}")).collect::<String>());
    for (head, body, status, words) in [
        ("GET /sparql?query=ASK+%7B%7D\nHost: hub:80", "", 200, r#""boolean":true"#),
        ("GET /sparql?query=ASK+%7B%7D\nHost: other.example", "", 421, "--host"),
        ("GET /sparql?query=ASK+%7B%7D\nAccept: image/png", "", 406, "text/csv"),
        ("GET /sparql?query=ASK+%7B%7D&query=ASK+%7B%7D", "", 400, "one `query`"),
        ("GET /sparql?update=CLEAR+ALL", "", 400, "POST"),
        ("PUT /sparql", "", 405, "GET, POST"),
        ("POST /sparql\nContent-Type: text/plain", "ASK {}", 415, "form"),
        (UPDATE, insert, 401, "token"),
        (&bearer, insert, 204, ""),
        (&csv, "SELECT $o { <a:a> <a:b> $o }", 200, "o\r\né\r\n"),
        (QUERY, "CONSTRUCT WHERE { <a:a> ?p ?o }", 200, "<a:a> <a:b> \"é\""),
        (QUERY, "ASK {", 400, "error at 1:6"),
        (QUERY, &format!("ASK {{ SERVICE <http://127.0.0.1:{closed}/sparql> {{}} }}"), 400, "SERVICE is not allowed"),
        (&bearer, &format!("LOAD <http://127.0.0.1:{closed}/sparql>"), 400, "LOAD is not allowed"),
        (QUERY, &format!("ASK {}", "{".repeat(100)), 400, "levels of brackets"),
        (QUERY, &format!("ASK {{ ?s ?p ({}) }}", "1 ".repeat(500)), 400, "triple patterns"),
        (QUERY, &values, 400, "VALUES"),
        (QUERY, &endless, 500, "took more than 1s"),
        (&bearer, insert, 204, ""),
    ] {
        let response = http(port, head, body);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(words),
            "{head}\n{body}\n{response}"
        );
    }
    assert!(http(closed, &bearer, insert).contains("read-only"));
    server.signal(Signal::TERM);
    assert_eq!(server.exit_status(), Some(0));
}

fn column(text: &str, name: &str) -> Value {
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].clone()).collect()
}

/// Writes awkward values, reads each back, and runs rules and invariants, all on this store.
fn use_store(folder: &Folder, store: &str) {
    let values = ["b", r#"" } ; DROP ALL #"#, r"\u0022 } #", r"\\U00000022\", "\u{1}0022\n\r\t'é😀", "a&update=b+%41"];
    folder.write("s.json", &values.map(|id| json!({"ts": 1, "id": id}).to_string()).join("\n"));
    let network = r#"s |> assert({ DELETE { :bath :last ?old } INSERT { :bath :last $id } WHERE { OPTIONAL { :bath :last ?old } } })
        |> tag({ SELECT ?room ?back (STRLEN(?back) AS ?size) WHERE { ?room :last $id, ?back } })
        |> swrl({ :last($room, $id) ^ :most($room, ?m) ^ swrlb:add(?n, ?m, 1) -> next(this, ?n) })
        |> ocl({ inv: room.<http://example.org/home#last> = id and room.oclIsKindOf(<http://example.org/home#Bathroom>) })
        |> out("-");"#;
    folder.write("n.mdsl", &format!("{store} {HEAD} {network}"));
    folder.write("n.lua", &folder.dsm("compile n.mdsl").ok());
    for file in ["n.mdsl", "n.lua"] {
        let ran = Ran::from(folder.command(&format!("run {file}")).env("TOKEN", "sesame").output().unwrap());
        assert_eq!(ran.stderr, "");
        assert_eq!(column(&ran.stdout, "back"), json!(values));
        assert_eq!(column(&ran.stdout, "next"), json!(values.map(|_| 81.0)));
    }
}

#[test]
fn a_network_reads_and_writes_a_served_store() {
    let (folder, port) = (folder(), free_port());
    let _server = serve(&folder, port, "--token-file token");
    use_store(&folder, &format!(r#"store "http://127.0.0.1:{port}/sparql", token: env("TOKEN"), timeout: 1min;"#));
    folder.write("n.mdsl", &format!(r#"store "http://127.0.0.1:{port}/sparkle"; {HEAD} {TAG}"#));
    folder.dsm("run n.mdsl").says(0, &["404 Not Found: the endpoint is /sparql", "6 rejects"]);
    for (store, words) in [
        (r#"store "ftp://hub";"#, "expected a URL"),
        (r#"store "http://hub", timout: 1s;"#, "did you mean `timeout`"),
        (r#"store "http://hub", outage: 3;"#, "n.mdsl:1:29"),
        (r#"store "http://hub"; import "home.ttl";"#, "cannot also import"),
    ] {
        folder.write("n.mdsl", &format!("{store} {HEAD} {TAG}"));
        folder.dsm("check n.mdsl").says(2, &[words]);
    }
}

fn start(folder: &Folder, port: u16, options: &str) -> Running {
    folder.write("n.mdsl", &format!(r#"store "http://127.0.0.1:{port}/sparql"{options}; {HEAD} {TAG}"#));
    Running(folder.command("run n.mdsl").stderr(File::create(folder.path("log")).unwrap()).spawn().unwrap())
}

#[test]
fn an_outage_delays_tuples_or_leaves_their_tags_null() {
    let (folder, port) = (folder(), free_port());
    assert_eq!(start(&folder, port, ", outage: null").exit_status(), Some(0));
    assert_eq!(column(&folder.read("out.json"), "room"), json!([null, null]));
    assert_eq!(folder.read("log").matches("so its tags are null").count(), 2);

    let mut network = start(&folder, port, "");
    eventually("the warning", || folder.read("log").contains("tuples wait"));
    let _server = serve(&folder, port, "");
    assert_eq!(network.exit_status(), Some(0));
    assert_eq!(column(&folder.read("out.json"), "room"), json!(["http://example.org/home#bath", null]));
}

#[test]
fn in_an_outage_a_required_tag_passes_nothing() {
    let (folder, port) = (folder(), free_port());
    let required = TAG.replace("tag(", "tag(required: true, ");
    folder.write("n.mdsl", &format!(r#"store "http://127.0.0.1:{port}/sparql", outage: null; {HEAD} {required}"#));
    folder.dsm("run n.mdsl").says(0, &["so a tuple does not pass"]);
    assert_eq!(folder.read("out.json"), "");
}

#[test]
fn a_store_that_hangs_does_not_block_a_stop() {
    let (folder, silent) = (folder(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut network = start(&folder, silent.local_addr().unwrap().port(), ", timeout: 1h");
    let _request = silent.accept().unwrap();
    network.signal(Signal::TERM);
    assert_eq!(network.exit_status(), Some(0));
    assert!(folder.read("log").contains("the network is stopping"));
}

#[test]
fn what_others_write_shows_after_a_refresh() {
    let (folder, port) = (folder(), free_port());
    let _server = serve(&folder, port, "--token-file token");
    let head = HEAD.replace(r#""s.json""#, r#""-", format: json"#);
    folder.write("n.mdsl", &format!(r#"store "http://127.0.0.1:{port}/sparql", refresh: 100ms; {head} {TAG}"#));
    let mut network =
        Running(folder.command("run n.mdsl").stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut shows = |tag: &str| {
        eventually(tag, || {
            writeln!(network.0.stdin.as_mut().unwrap(), r#"{{"ts": 1, "id": "c"}}"#).unwrap();
            folder.read("out.json").contains(tag)
        });
    };
    shows("null");
    let head = "POST /sparql\nContent-Type: application/sparql-update\nAuthorization: Bearer sesame";
    http(port, head, "INSERT DATA { <a:cellar> <http://example.org/home#id> 'c' }");
    shows("a:cellar");
}

#[test]
#[ignore = "needs rdflib in target/peers/python"]
fn rdflib_uses_our_server() {
    let (folder, port) = (folder(), free_port());
    let _server = serve(&folder, port, "--token-file token");
    let mut client = Command::new("python3");
    client.env("PYTHONPATH", root().join("target/peers/python")).env("no_proxy", "127.0.0.1");
    client
        .arg(root().join("cli/tests/peers/rdflib_client.py"))
        .args([&format!("http://127.0.0.1:{port}/sparql"), "sesame"]);
    Ran::from(client.output().unwrap()).ok();
}

#[test]
#[ignore = "needs Java, and Fuseki in target/peers/fuseki"]
fn a_network_reads_and_writes_fuseki() {
    let (folder, port) = (folder(), free_port());
    let mut java = Command::new("java");
    java.arg("-cp").arg(root().join("target/peers/fuseki/*")).arg("org.apache.jena.fuseki.main.cmds.FusekiMainCmd");
    java.args(["--localhost", "--port", &port.to_string(), "--update", "--file", "home.ttl", "/home"]);
    let _server =
        Running(java.current_dir(folder.path("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("Fuseki", || http(port, "GET /home/query?query=ASK%7B%7D", "").starts_with("HTTP/1.1 200"));
    let url = format!("http://127.0.0.1:{port}/home");
    use_store(&folder, &format!(r#"store "{url}/query", update: "{url}/update", timeout: 1min;"#));
}
