use super::{assert_lines, decode, decode_with, reading};
use crate::{Format, MAX_RECORD, Reading};
use serde_json::{Value, json};

#[test]
fn lines_arrays_and_pretty_objects_give_the_same_tuples() {
    let records = json!([{"n": 1, "deep": {"list": [{"x": "}"}]}}, {"n": 2}]);
    let pretty = |value| serde_json::to_string_pretty(value).unwrap();
    let flush_left: Vec<_> = pretty(&records).lines().map(|line| line.trim().to_string()).collect();
    let first = &records[0];
    let second = &records[1];
    let texts = [
        format!("{first}\r\n\n{second}"),
        format!("{first}{second}"),
        records.to_string(),
        pretty(&records),
        flush_left.join("\n"),
        pretty(first) + &pretty(second),
    ];
    for text in texts {
        assert_lines(decode(r#"int n; string x from "/deep/list/0/x""#, text), &["1|}", "2|null"]);
    }
}

#[test]
fn keys_match_exactly_and_else_in_any_case() {
    let fields = r#"int t; int T; int rh; int w from "/a~1b/Été"; string whole from "a/b""#;
    let lines = decode(fields, "{\"t\":1,\"RH\":2,\"A/B\":{\"été\":3}}\n{\"r\\u0068\":4,\"Rh\":5,\"T\":6}");
    assert_lines(lines, &["1|null|2|3|{\"été\":3}", "null|6|4|null|null"]);
}

#[test]
fn a_bad_record_costs_only_itself() {
    let text = "{\"n\":1,\n{\"n\":2}\n{\"n\":\"cut\n{\"n\":3}\n{\"n\":[\n{\"n\":4} oops\n[INFO] up\n{\"n\":5,}\n{\"n\":NaN}\n{\"n\":";
    let expected = [
        "1: not valid JSON…",
        "2",
        "3: not valid…",
        "3",
        "5: not valid…",
        "4",
        "6: expected a JSON object…",
        "7: expected…",
        "8: not valid JSON at `}`",
        "null",
        "10: not valid…",
    ];
    assert_lines(decode("int n", text), &expected);
    let lines = decode("int n", "[{\"n\":1},7,[1,2],{\"n\":},\n{\"n\":2}");
    assert_lines(
        lines,
        &["1", "1: expected…", "1: expected…", "1: not valid…", "2", "2: the input ends before its array does"],
    );
}

#[test]
fn what_firmware_writes_for_no_number_costs_one_value() {
    let text = "{\"x\":nan,\"n\":1}\0{\"x\":-NAN,\"n\":2}\0\n{\"x\":-inf,\"n\":3}{\"z\":[Inf],\"x\":1,\"n\":4}\0";
    assert_lines(
        decode("float x; int n", text),
        &["null|1", "null|2", "2: `x`: \"-inf\" is not a float", "null|3", "1.0|4"],
    );
}

#[test]
fn size_and_nesting_have_limits() {
    let nested = |depth: usize| format!("{{\"n\":1,\"a\":{}{}}}\n", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_lines(
        decode("int n", nested(64) + &nested(65) + &nested(100_000)),
        &["1", "2: the record is nested…", "3: the record is nested…"],
    );
    let long = "x".repeat(MAX_RECORD);
    let lines = decode("int n", format!("{{\"s\":\"{long}\",\"inner\":{{\"n\":0}}}}\n{long}{long}\n{{\"n\":1}}"));
    assert_lines(lines, &["1: the record is longer…", "2: the record is longer…", "1"]);
}

#[test]
fn a_record_without_a_time_is_a_reject_and_names_every_bad_field() {
    let lines = decode("time ts; int n; bool b", "{\"n\":1}\n{\"ts\":0,\"n\":1.5,\"b\":\"ajar\"}");
    assert_lines(
        lines,
        &[
            "1: `ts`: the record has no `ts`",
            "2: `n`: 1.5 is not an int; `b`: \"ajar\" is not a bool",
            "1970-01-01T00:00:00|null|null",
        ],
    );
}

#[test]
fn the_scanner_agrees_with_serde_json() {
    let reading = Reading { format: Some(Format::JSON), ..reading(r#"string s; float x; float y from "/o/1""#) };
    let sample = r#"{"s":"a\"\\\/\u00e9\ud83d\ude00 long enough","x":-12.5e-1, "o":[true,0.1234567890123456789,{"k":null},[]],"z":false}"#;
    let mut random = fastrand::Rng::with_seed(4);
    let mut valid = 0;
    for _ in 0..4000 {
        let mut text = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(1..text.len());
            let byte = random.choice(*b"\"\\{}[],:.-+e019 \tu").unwrap();
            drop(text.splice(at..at + random.usize(..2), random.bool().then_some(byte)));
        }
        let lines = decode_with(&reading, &text);
        let is_broken = lines.iter().any(|line| line.contains("JSON"));
        // Commas between records are let through.
        let record = String::from_utf8_lossy(&text);
        let record = record.trim_end_matches([',', ' ', '\t']);
        assert_eq!(is_broken, serde_json::from_str::<serde::de::IgnoredAny>(record).is_err(), "{record}");
        let Ok(value) = serde_json::from_str::<Value>(record) else { continue };
        if let (Some(s), Some(x), Some(y)) = (value["s"].as_str(), value["x"].as_f64(), value["o"][1].as_f64()) {
            assert_eq!(lines, [format!("{s}|{}|{}", dsm_runtime::Value::Float(x), dsm_runtime::Value::Float(y))]);
            valid += 1;
        }
    }
    assert!(valid > 300, "{valid}");
}

#[test]
fn bson_is_checked_and_converted() {
    let good =
        bson::rawdoc! { "TS": bson::DateTime::from_millis(1000), "a": { "list": [1, 2.5] }, "n": "7", "s": 8_i64 }
            .into_bytes();
    let mut bad = good.clone();
    bad[4] = 0x42;
    let fields = r#"time ts; float x from "/a/list/1"; int n; string s"#;
    let tuple = "1970-01-01T00:00:01|2.5|7|8";
    let lines = decode(fields, [&good[..], &bad, &good, &good[..9]].concat());
    assert_lines(lines, &[tuple, "2: not valid BSON…", tuple, "4: the input ends in the middle of a document"]);
    assert_lines(decode(fields, [&good[..], &good[1..], &good].concat()), &[tuple, "failed in: document 2, at byte…"]);
}
