//! The scenarios for a connector that runs until it is stopped. They share one state folder.

use super::proxy::{NONSENSE, Proxy, endless_nonsense};
use super::site::{Site, request};
use super::{Fault, Link};
use crate::support::{Running, connect};
use dsm_connectors::Delivery;
use std::io::Write;
use std::net::UdpSocket;
use std::time::{Duration, SystemTime};

/// How many numbers are on their way when something happens.
const BURST: u64 = 20;
/// What a reload adds.
const EDIT: &str = r#"out("edit.jsonl", filter(n > 0, s));"#;

pub fn run(site: &mut Site) {
    down_at_the_start(site);
    reload(site);
    cut_connection(site);
    crash(site);
    hang(site);
    nonsense(site);
    bad_clients(site);
    death(site);
    removal(site);
    stale_command(site);
    site.stop();
    wrong_secret(site);
}

fn down_at_the_start(site: &mut Site) {
    site.begin("the peer is down at the start");
    let is_down = site.fail(Fault::Down);
    site.folder.write("n.mdsl", &network(site, ""));
    start(site);
    if is_down {
        if !site.is_source() {
            site.offer(1);
        }
        shows_trouble(site);
        site.mend(Fault::Down);
    }
    site.passes();
    shows_no_trouble(site);
    // A peer keeps nothing for a source that it has never met.
    site.demand(if site.is_source() { Delivery::Unconfirmed } else { site.delivery });
}

fn reload(site: &mut Site) {
    site.begin("a reload loses and repeats nothing");
    site.offer(BURST);
    apply(site, &network(site, EDIT));
    site.offer(BURST);
    site.passes();
    site.demand(Delivery::ExactlyOnce);
}

fn cut_connection(site: &mut Site) {
    site.begin("the connection is cut");
    site.offer(BURST);
    if site.fail(Fault::Down) {
        shows_trouble(site);
        site.offer(BURST);
        pulse(site);
        site.mend(Fault::Down);
    }
    site.passes();
    shows_no_trouble(site);
    site.demand(site.delivery);
}

/// The first crash comes with numbers on their way, the second when they have arrived, the third while the peer hangs.
fn crash(site: &mut Site) {
    site.begin("kill -9");
    for round in 0..3 {
        let hangs = round == 2 && site.fail(Fault::Hang);
        site.offer(BURST);
        if round == 1 {
            site.passes();
        }
        if hangs {
            pulse(site);
        }
        site.kill();
        let read = site.folder.read("read.jsonl");
        if hangs {
            site.proxy.iter().for_each(Proxy::abandon_connections);
            site.mend(Fault::Hang);
        }
        site.offer(BURST);
        start(site);
        site.passes();
        assert!(site.folder.read("read.jsonl").starts_with(&read), "what was read before the crash has changed");
    }
    site.demand(site.delivery);
}

fn hang(site: &mut Site) {
    site.begin("the peer hangs");
    if !site.fail(Fault::Hang) {
        return;
    }
    site.offer(BURST);
    pulse(site);
    if site.case.times_out {
        shows_trouble(site);
        site.proxy.iter().for_each(Proxy::abandon_connections);
    }
    apply(site, &network(site, ""));
    pulse(site);
    site.mend(Fault::Hang);
    site.passes();
    site.demand(site.delivery);

    site.begin("dsm is stopped while the peer hangs");
    site.fail(Fault::Hang);
    site.offer(BURST);
    pulse(site);
    site.stop_with_status(site.case.lacks_backlog.into());
    site.mend(Fault::Hang);
    start(site);
    site.passes();
    site.demand(site.delivery);
}

fn nonsense(site: &mut Site) {
    site.begin("the peer answers nonsense");
    let reported = reports(site);
    if !site.fail(Fault::Nonsense) {
        return;
    }
    site.offer(1);
    site.wait("the nonsense to be sent", |site| site.proxy.as_ref().is_none_or(Proxy::was_reached));
    if site.is_source() || site.delivery != Delivery::Unconfirmed {
        site.wait("a warning or a reject", |site| reports(site) > reported || !is_healthy(site));
    }
    pulse(site);
    site.mend(Fault::Nonsense);
    site.passes();
    // A reply that cannot be understood may make a reject of the message that it answers.
    site.demand(if site.delivery == Delivery::ExactlyOnce { Delivery::AtMostOnce } else { Delivery::Unconfirmed });
}

/// The faults of a listener's peers. None of them may harm another peer.
fn bad_clients(site: &mut Site) {
    site.begin("other clients hang, die and send nonsense");
    let mut hanging = Vec::new();
    match site.counterpart.link() {
        Link::TcpListener(port) => {
            hanging.extend([connect(port), connect(port)]);
            hanging[0].write_all(b"{\"n\":").unwrap();
            connect(port).write_all(b"{\"n\":").unwrap();
            let mut babbler = connect(port);
            babbler.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
            let _ = babbler.write_all(&endless_nonsense());
        }
        Link::UdpListener(port) => {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            for datagram in [NONSENSE, b"", b"{\"n\":"] {
                socket.send_to(datagram, ("127.0.0.1", port)).unwrap();
            }
        }
        _ => return,
    }
    site.offer(BURST);
    pulse(site);
    site.passes();
    site.demand(Delivery::ExactlyOnce);
}

fn death(site: &mut Site) {
    site.begin("the peer dies and comes back");
    if site.fail(Fault::Down) {
        site.counterpart.restart();
        pulse(site);
        site.mend(Fault::Down);
        site.passes();
        site.demand(Delivery::Unconfirmed);
    }
}

/// The new operator needs the port, the device or the lock that the old one had.
fn removal(site: &mut Site) {
    site.begin("one reload removes the connector, and the next adds it");
    apply(site, &own_branch(site));
    pulse(site);
    apply(site, &network(site, ""));
    site.passes();
    site.demand(Delivery::Unconfirmed);
}

fn stale_command(site: &mut Site) {
    site.begin("a stale command is not sent");
    if !site.case.sends_commands {
        return;
    }
    let stale = site.new_numbers(1).start;
    let stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 600;
    assert!(site.feed(&format!("{{\"ts\":{stamp},\"n\":{stale}}}\n")));
    site.wait("its reject", |site| site.folder.read("rejects.jsonl").contains(" old"));
    assert!(!site.arrived().contains(&stale));
    site.passes();
    assert!(!site.arrived().contains(&stale));
}

/// A refusal is where a secret is most likely to be quoted. The wrong one holds the right one, which is looked for later.
fn wrong_secret(site: &mut Site) {
    site.begin("the secret is wrong");
    if !site.case.network.contains("SECRET") {
        return;
    }
    let right = site.secret.clone();
    site.secret += "-not";
    site.folder.write("n.mdsl", &network(site, ""));
    start(site);
    let first = site.offer(1).start;
    if site.proxy.is_some() {
        site.wait("the refusal", |site| {
            site.offer(1);
            !is_healthy(site) || site.arrived().iter().any(|n| *n >= first)
        });
    }
    site.stop();
    site.secret = right;
}

/// The suite's own source, and the branch that no fault may delay.
fn own_branch(site: &Site) -> String {
    format!(
        "stream suite_record {{ time ts; int n; int beat; }}\n\
         suite_record suite_feed = in(\"http://127.0.0.1:{}/\");\n\
         out(\"beats.jsonl\", filter(beat > 0, suite_feed));\n",
        site.feed_port
    )
}

pub fn network(site: &Site, more: &str) -> String {
    let own = own_branch(site);
    let tried = site.fill(site.case.network);
    if site.is_source() {
        format!("{tried}\n{own}out(\"read.jsonl\", s);\nout(\"status.jsonl\", status(s));\n{more}\n")
    } else {
        format!("{own}s = suite_feed |> filter(n > 0) |> select(n);\n{tried}\n{more}\n")
    }
}

fn start(site: &mut Site) {
    let options = "--state state --checkpoint-every 300ms --control control --rejects rejects.jsonl";
    let mut command = site.command(&format!("run n.mdsl {options} --http 127.0.0.1:{}", site.health_port));
    site.dsm = Some(Running(command.spawn().unwrap()));
    pulse(site);
}

fn apply(site: &mut Site, network: &str) {
    site.folder.write("n.mdsl", network);
    site.wait("the control socket", |site| site.folder.path("control").exists());
    site.folder.dsm("reload --control control").ok();
}

/// Demands that a branch which does not depend on the connector is at work.
#[track_caller]
fn pulse(site: &mut Site) {
    let beats = site.folder.read("beats.jsonl").len();
    site.wait("the suite's own source", |site| site.feed("{\"beat\":1}\n"));
    site.wait("the other branch", |site| site.folder.read("beats.jsonl").len() > beats);
}

/// How much has been logged and rejected.
fn reports(site: &Site) -> usize {
    site.folder.read("dsm.log").len() + site.folder.read("rejects.jsonl").len()
}

fn health(site: &Site) -> String {
    request(site.health_port, "GET /healthz", "\r\n")
}

fn is_healthy(site: &Site) -> bool {
    health(site).starts_with("HTTP/1.1 200")
}

fn is_connected(site: &Site) -> bool {
    site.folder.read("status.jsonl").lines().last().is_some_and(|line| line.contains("\"connected\":true"))
}

/// A sink may only learn of trouble when it sends, and one whose datagrams get no answer never does.
#[track_caller]
fn shows_trouble(site: &mut Site) {
    if site.is_source() {
        site.wait("`status` to be false", |site| !is_connected(site));
    }
    let is_blind = matches!(site.counterpart.link(), Link::Udp(_)) && site.delivery == Delivery::Unconfirmed;
    if site.proxy.is_some() && !is_blind {
        site.wait("/healthz to show the peer", |site| {
            if !site.is_source() {
                site.offer(1);
            }
            !is_healthy(site)
        });
    }
}

#[track_caller]
fn shows_no_trouble(site: &mut Site) {
    if site.is_source() {
        site.wait("`status` to be true", |site| is_connected(site));
    }
    site.wait("/healthz to be well", |site| is_healthy(site));
}
