//! Fuzz targets. No input may panic, or decode differently for being cut, resumed or read through a template.

use super::{decode_with, reading, templates};
use crate::{Format, Reading, Sample, Settings, infer};
use dsm_harness::{Fuzzer, literals};
use dsm_runtime::expr::parse_declaration;
use std::sync::Arc;

const FIELDS: &str = r#"time ts; string s; float x; int n; bool b; duration d"#;
const WORDS: &str = r#", ; | : = . e - + \u \ud83d \r\n "" NA null true sep=; 1,234 1.234 04/05/2027 13.02.2027 PM Z +01:00
    2027-10-31T02:30 1:30:00 5min "bn" "bt" "bver" "t" "v" 1i # nan -inf °C kW EST 24:00 #group, ts,s,x"#;
const CSV: [&str; 3] = [
    "title\nts;s;x;n;d;b\r\n13/02/2027 6:15 PM;\"a\"\"\nb\";1.234,5;7;1:00:00;on\n2027-10-31T02:30:00.5+01:00;é;1,5;1e3;2;0\n",
    "ts,s,x,n,b,d,z\n1,a,1.5,2,true,,q\n2,b,2.5,3,true,,q\n3,c,3.5,4,false,,q\n4,d,4.5,5,true,,q\n5,e,5.5,6,true,,q\n",
    "\"ts\",\"s\",\"x\",\"n\",\"b\",\"d\"\n\"1\",\"2027-02-03 08:00:00\",\"'=a\",1,2,0,3\n\"2\",\"2027-02-03 08:01:00\",\"b\",1,2,1,3\n",
];

/// The texts of the formats' own tests that hold this.
fn examples(mark: &str) -> Vec<String> {
    let tests = [include_str!("csv.rs"), include_str!("json.rs"), include_str!("others.rs"), include_str!("values.rs")];
    tests.into_iter().flat_map(literals).filter(|text| text.contains(mark)).collect()
}

fn json() -> Vec<String> {
    let line = |n| format!("{{\"ts\":{n},\"s\":\"a\",\"x\":{n}.5,\"z\":[\"q\",{n}],\"n\":{n},\"b\":true}}\n");
    let lines = (1..6).map(line).collect::<String>();
    let others = examples("{\"");
    [vec![lines; others.len() / 2], others].concat()
}

fn bson() -> Vec<u8> {
    let inner = bson::rawdoc! { "a": [7_i64, "b", null], "t": bson::DateTime::from_millis(5) };
    bson::rawdoc! { "ts": 5, "s": inner, "x": 1.5, "n": 7_i64, "d": "5min", "b": true }.as_bytes().repeat(2)
}

fn decodes(fuzzer: Fuzzer, rounds: usize, fields: &str, format: Format) {
    let zone = dsm_runtime::time::zone("Europe/Oslo").unwrap();
    let reading = Arc::new(Reading { format: Some(format), zone, ..reading(fields) });
    fuzzer.run(rounds, |bytes| {
        decode_with(&reading, bytes);
        let [(quick, _), (plain, _)] = [true, false].map(|repeats| templates::decode(&reading, bytes, repeats));
        assert!(quick == plain, "templates differ: {quick:?} is not {plain:?}");
        !plain.0.is_empty()
    });
}

#[test]
fn fuzz_csv() {
    decodes(Fuzzer::text("csv", CSV, WORDS), 300, FIELDS, Format::CSV);
}

#[test]
fn fuzz_json() {
    decodes(Fuzzer::text("json", json(), WORDS), 300, FIELDS, Format::JSON);
}

#[test]
fn fuzz_bson() {
    decodes(Fuzzer::binary("bson", [bson()]), 300, FIELDS, Format::BSON);
}

#[test]
fn fuzz_senml() {
    let fields = "time ts; string n; string u; float v; bool vb; float s";
    // A pack without a base time counts from now, so no two readings of it agree.
    let reading = Arc::new(Reading { format: Some(Format::SENML), ..reading(fields) });
    Fuzzer::text("senml", examples("\"bn\""), WORDS)
        .run(1000, |bytes| !templates::decode(&reading, bytes, true).0.0.is_empty());
}

#[test]
fn fuzz_influx() {
    decodes(Fuzzer::text("influx", examples("n=7u"), WORDS), 300, FIELDS, Format::INFLUX);
}

#[test]
fn fuzz_infer() {
    let texts = [examples("\n"), examples("{\""), CSV.map(String::from).into()].concat();
    Fuzzer::text("infer", texts.into_iter().map(Vec::from).chain([bson()]), WORDS).run(300, |bytes| {
        let sample = Sample {
            name: "in",
            bytes,
            is_whole: bytes.len() % 4 > 0,
            is_all: bytes.len() % 4 > 1,
            is_live: false,
            settings: Settings::default(),
        };
        let Ok(inferred) = infer(sample) else { return false };
        for (field, _) in inferred.fields {
            let read = parse_declaration(&format!("{} {}", field.ty, field.name));
            assert!(read.is_ok_and(|read| read.name == field.name), "a name needs quotes: {}", field.name);
        }
        true
    });
}
