//! SenML, line protocol, text and `each:`.

use super::super::each::Each;
use super::super::{Format, Reading};
use super::{assert_lines, decode_with, parse_declaration, reading};
use dsm_runtime::{Field, Schema};

const PACKS: &str = r#"[{"bn":"a/","bt":1800000000,"bv":10,"bu":"W"},{"n":"p","t":-1.5,"v":2},{"n":"on","vb":true}]
[{"n":"q","t":1800000000,"v":1},{"n":"r","x_":1},{"n":"s","v":1}]"#;
const POINTS: &str =
    "# note\nm\\ 1,k=a\\,b s=\"x \\\"y\\\", z\",n=-3i,b=T 1800000000000000000\nm n=1x 5\nm n=7u 1800000001";

fn in_format(fields: &str, format: Format) -> Reading {
    Reading { format: Some(format), ..reading(fields) }
}

#[test]
fn senml_bases_end_with_their_pack() {
    let lines = decode_with(&in_format("time ts; string n; string u; float v; bool vb", Format::SENML), PACKS);
    let expected = [
        "2027-01-15T07:59:58.500Z|a/p|W|12.0|null",
        "2027-01-15T08:00:00|a/on|W|null|true",
        "2027-01-15T08:00:00|q|null|1.0|null",
        "2: the pack cannot…",
        "2: the pack cannot…",
    ];
    assert_lines(lines, &expected);
}

#[test]
fn line_protocol_has_escapes_and_types() {
    let fields = "time ts; string measurement; string k; string s; int n; bool b";
    let expected = [
        "2027-01-15T08:00:00|m 1|a,b|x \"y\", z|-3|true",
        "3: the line is not…",
        "2027-01-15T08:00:01|m|null|null|7|null",
    ];
    assert_lines(decode_with(&in_format(fields, Format::INFLUX), POINTS), &expected);
    assert_lines(decode_with(&in_format("string line", Format::TEXT), "a,b\r\n\n{c"), &["a,b", "{c"]);
}

#[test]
fn each_gives_a_tuple_for_every_match() {
    let each = |pattern, input: &str| {
        let declared =
            ["string k from $key", "string v from $value", "int n"].map(|text| parse_declaration(text).unwrap());
        let schema = Schema::new(declared.iter().map(|field| Field::new(&field.name, field.ty))).unwrap();
        let plain = Reading::with_offers(schema, &declared, true, &["key", "value"]).unwrap();
        decode_with(&Reading { each: Some(Each::new(pattern).unwrap()), ..plain }, input)
    };
    assert_lines(each("/p*/t", r#"{"p1":{"t":4},"n":1,"p2":{"t":5}}{"n":2}"#), &["p1|4|1", "p2|5|1"]);
    assert_lines(each("/a/*", r#"{"n":1,"a":[{"n":2},7]}"#), &[r#"0|{"n":2}|2"#, "1|7|1"]);
    assert_lines(each("[t] *", "n,[t] a,[t] b\n1,2,3\n"), &["[t] a|2|1", "[t] b|3|1"]);
}

#[test]
fn damage_never_panics_and_cuts_change_nothing() {
    let mut random = fastrand::Rng::with_seed(9);
    for (format, sample) in [(Format::SENML, PACKS), (Format::INFLUX, POINTS), (Format::TEXT, POINTS)].repeat(100) {
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..3 {
            bytes[random.usize(8..sample.len())] = random.choice(*b"\\\",= \n{}[]\xFF9").unwrap();
        }
        decode_with(&in_format("string n", format), bytes);
    }
}
