//! UDP, through the `dsm` binary.

use crate::connectors::{shows, start};
use crate::support::eventually;
use rustix::process::Signal;
use std::net::UdpSocket;

#[test]
fn datagrams_go_in_and_out() {
    let [ours, theirs] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let to = ours.local_addr().unwrap();
    let from = theirs.local_addr().unwrap();
    drop(theirs);
    let (folder, _dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("udp://{from}"); out("udp://{to}", payload: v + 1, s);
           link = status(s); out("-", link);"#
    ));
    shows(&folder, "out", "true");
    ours.send_to(b"{\"v\":", from).unwrap();
    ours.send_to(b"{\"v\":41}", from).unwrap();
    let mut datagram = [0; 16];
    let size = ours.recv(&mut datagram).unwrap();
    assert_eq!(&datagram[..size], b"42");
}

#[test]
fn each_datagram_is_read_or_counted_as_dropped() {
    const SENT: usize = 600;
    let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (folder, dsm) = start(&format!(
        r#"stream r {{ int v; }} r s = in("udp://{address}"); out("-", s); link = status(s); out("link", link);"#
    ));
    shows(&folder, "link", "true");
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let datagram = format!("{{\"v\":1}}{}", " ".repeat(30_000));
    dsm.signal(Signal::STOP);
    (0..SENT).for_each(|_| _ = socket.send_to(datagram.as_bytes(), address).unwrap());
    dsm.signal(Signal::CONT);
    let dropped = || -> usize {
        let log = folder.read("err");
        log.lines().filter_map(|line| line.split_once("they were read: ")?.1.parse::<usize>().ok()).sum()
    };
    eventually("the count", || dropped() > 0 && dropped() + folder.read("out").lines().count() == SENT);
}
