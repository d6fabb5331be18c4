//! HTTP, through the `dsm` binary.

use crate::connectors::{listener, shows, start};
use crate::support::{Folder, Running, connect, free_port};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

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
    shows(&post("other").0, "err", "certificate");
    let _trusting = post("ours");
    shows(&server, "seen", "\"v\":1}");
    assert!(server.read("seen").starts_with("POST /ours "));
}
