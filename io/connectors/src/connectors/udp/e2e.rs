//! UDP, through the `dsm` binary.

use crate::connectors::{shows, start};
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
