//! Standard input, through the `dsm` binary.

use crate::connectors::{reload, shows, start_controlled};
use std::io::Write;

#[test]
fn standard_input_keeps_its_header_and_half_a_record_when_its_source_is_replaced() {
    let (folder, mut dsm) = start_controlled(r#"stream r { int v; } r s = in("-"); out("-", s);"#);
    let mut input = dsm.0.stdin.take().unwrap();
    input.write_all(b"v,w\n1,10\n2,2").unwrap();
    shows(&folder, "out", "\"v\":1}");
    reload(&folder, r#"stream r { int v; int w; } r s = in("-"); out("-", s);"#);
    input.write_all(b"0\n").unwrap();
    drop(input);
    shows(&folder, "out", "\"v\":2,\"w\":20}");
    assert_eq!(folder.read("out").lines().count(), 2);
}
