//! Rules that run on the thread which read their message, while their own thread sleeps.

use crate::support::{Folder, Running, connect, eventually, free_port};
use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

/// Long enough for the stage's own thread to fall asleep.
const PAUSE: Duration = Duration::from_millis(20);

/// Runs `rules` on the stream `s`, into `out.csv`.
fn listening(rules: &str) -> (Folder, Running, TcpStream) {
    let port = free_port();
    let network =
        format!(r#"stream r {{ int n; }} r s = in("tcp://127.0.0.1:{port}", listen: true); out("out.csv", {rules});"#);
    let folder = Folder::with(&[("n.mdsl", &network)]);
    let dsm = Running(folder.command("run n.mdsl").spawn().unwrap());
    (folder, dsm, connect(port))
}

fn send(peer: &mut TcpStream, numbers: std::ops::Range<usize>) {
    std::thread::sleep(PAUSE);
    peer.write_all(numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>().as_bytes()).unwrap();
}

/// The last column, once there are so many rows.
fn written(folder: &Folder, rows: usize) -> Vec<usize> {
    let text = || std::fs::read_to_string(folder.path("out.csv")).unwrap_or_default();
    eventually("the rows", || text().matches('\n').count() > rows);
    text().lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn a_timer_fires_that_is_due_before_the_one_that_the_stage_sleeps_for() {
    let rules = "select(n, join(hold(n == 1, for: 1h, by: n, s), hold(n == 2, for: 50ms, by: n, s)))";
    let (folder, _dsm, mut peer) = listening(rules);
    send(&mut peer, 1..2);
    send(&mut peer, 2..3);
    assert_eq!(written(&folder, 1), [2]);
}

#[test]
fn lone_messages_and_floods_keep_their_order() {
    let (folder, _dsm, mut peer) =
        listening("join(filter(n % 3 == 0, s), filter(n % 3 == 1, s), filter(n % 3 == 2, s))");
    let mut sent = 0;
    for count in [1, 1, 10_000, 1, 3, 10_000, 1] {
        send(&mut peer, sent..sent + count);
        sent += count;
    }
    let written = written(&folder, sent);
    for rule in 0..3 {
        assert!(written.iter().copied().filter(|n| n % 3 == rule).eq((rule..sent).step_by(3)), "rule {rule}");
    }
}
