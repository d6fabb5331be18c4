//! Text is UTF-8, unless a byte order mark or `encoding:` says otherwise.

use super::{assert_lines, decode, decode_with, parse_declaration, reading};
use crate::{Decoder, Reading, Step};
use dsm_runtime::text::encoding_named;
use dsm_runtime::{Field, Schema, Type};
use std::sync::Arc;

fn encoded_as(name: &str, plain: Reading) -> Reading {
    Reading { encoding: encoding_named(name).unwrap(), ..plain }
}

#[test]
fn a_declared_encoding_is_read_and_a_byte_order_mark_overrules_it() {
    for (name, bytes, expected) in [
        ("windows-1252", &b"s\nK\xFCche \x80\n"[..], "Küche €"),
        ("windows-1252", b"{\"s\":\"K\xFCche\"}", "Küche"),
        ("windows-1252", "\u{feff}s\nKüche\n".as_bytes(), "Küche"),
        ("windows-1251", b"s\n\xE4\xEE\xEC\n", "дом"),
        ("shift_jis", b"{\"s\":\"\x95\x5C\"}", "表"),
        ("utf-16le", b"s\0\n\0\xFC\0", "ü"),
        ("utf-16be", b"\0s\0\n\0\xFC", "ü"),
    ] {
        assert_lines(decode_with(&encoded_as(name, reading("string s")), bytes), &[expected]);
    }
}

#[test]
fn bytes_that_are_not_valid_cost_one_value_and_are_never_guessed() {
    let report =
        "`s`: \"B\u{fffd}ro\" is not valid text; if the input is not UTF-8, name its encoding, as in `encoding:…";
    let at = |line: u32| format!("{line}: {report}");
    assert_lines(decode("string s; int n", b"s,n\nB\xFCro,1\nK\xC3\xBCche,2\n"), &[&at(2), "null|1", "Küche|2"]);
    assert_lines(decode("string s", b"{\"s\":\"B\xFCro\"}"), &[&at(1), "null"]);
    assert_lines(decode(r#"string s from "a" "b""#, b"a,b\n1,B\xFCro\n"), &[&at(2), "null"]);
    assert_lines(decode("string s", b"\xFF\xFEs\0\n\0B\0\0\xD8r\0o\0"), &[&at(2), "null"]);
}

#[test]
fn a_name_that_is_not_valid_is_not_taken_for_a_missing_one() {
    let csv = b"Title\nn,T \xB0C\n1,2\n";
    assert_lines(decode(r#"int t from "T °C""#, csv), &["failed in: the header, in line 2, is not valid text; if…"]);
    assert_lines(decode("int n", csv), &["warning in: the header, in line 2, is not valid text; if…", "1"]);
    let json = b"{\"n\":1}\n{\"T \xB0C\":2}";
    assert_lines(decode(r#"int t from "T °C""#, json), &["null", "2: the record is not valid text; if…"]);
}

#[test]
fn what_is_no_text_is_named() {
    assert_lines(decode("string s", b"PK\x03\x04\x14\0"), &["failed in: this is a ZIP archive…"]);
    let failure = &decode("string s", b"s\0\n\0a\0")[0];
    assert!(failure.contains("line 1") && failure.contains("encoding: \"utf-16le\""), "{failure}");
}

#[test]
fn a_bare_message_is_decoded_and_loses_its_final_nul() {
    let schema = Schema::new([Field::new("s", Type::String)]).unwrap();
    let declared = [parse_declaration("string s from $payload").unwrap()];
    let plain = Reading::with_offers(schema.clone(), &declared, true, &["payload"]).unwrap();
    for (name, message, expected) in [
        ("utf-8", &b"5\0"[..], "5"),
        ("utf-8", b"ON\0\0\0\0", "ON"),
        ("latin1", b"B\xFCro\0", "Büro"),
        ("utf-16le", b"5\0", "5"),
    ] {
        let mut decoder = Decoder::new(&Arc::new(encoded_as(name, plain.clone())), "in");
        decoder.message(message);
        assert_eq!(decoder.step(), Ok(Step::Tuple));
        assert_eq!(decoder.tuple().to_json(&schema)["s"], expected);
    }
}
