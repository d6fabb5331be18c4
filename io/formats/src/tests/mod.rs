//! Every example here is decoded whole, in seeded random cuts, and from a bookmark after each record.

mod csv;
mod encodings;
mod json;
mod others;
mod p1;
mod round_trip;
mod templates;
mod values;

use super::{Decoder, Reading, Step};
use dsm_runtime::expr::parse_declaration;
use dsm_runtime::{Field, Schema, Type};
use std::sync::Arc;

fn reading(fields: &str) -> Reading {
    reading_with(fields, true)
}

fn reading_with(fields: &str, header: bool) -> Reading {
    let declared: Vec<_> = fields.split(';').map(|field| parse_declaration(field.trim()).unwrap()).collect();
    let payload = declared.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty));
    Reading::new(Schema::new(payload).unwrap(), &declared, header).unwrap()
}

/// Decodes until the end, and gives one line for each tuple, report and failure. `after` may replace the decoder.
fn drive(
    reading: &Arc<Reading>,
    bytes: &[u8],
    mut cut: impl FnMut() -> usize,
    mut after: impl FnMut(&mut Decoder) -> Option<usize>,
) -> Vec<String> {
    let mut decoder = Decoder::new(reading, "in");
    let mut rest = bytes;
    let mut lines = Vec::new();
    let mut feed = |decoder: &mut Decoder, rest: &mut &[u8]| match rest.split_off(..cut().min(rest.len())) {
        Some([]) | None => decoder.end(),
        Some(part) => decoder.feed(part),
    };
    let mut run = || loop {
        let step = decoder.step()?;
        lines.extend(decoder.take_warning().map(|warning| format!("warning {warning}")));
        if matches!(step, Step::Flawed | Step::Reject) {
            lines.push(format!("{}: {}", decoder.origin().line.unwrap(), decoder.reason()));
        }
        match step {
            Step::Tuple | Step::Flawed => {
                let values = decoder.tuple().values(&reading.schema).zip(reading.schema.fields());
                let shown = values.skip(usize::from(!reading.is_stamped())).map(|(value, field)| match field.ty {
                    Type::Time => value.to_string().replace(".000Z", ""),
                    _ => value.to_string(),
                });
                lines.push(shown.collect::<Vec<_>>().join("|"));
                rest = after(&mut decoder).map_or(rest, |offset| &bytes[offset..]);
            }
            Step::Ambiguity(ambiguity) => {
                while !decoder.settle_in_stream(ambiguity)? {
                    feed(&mut decoder, &mut rest);
                }
            }
            Step::Starved => feed(&mut decoder, &mut rest),
            Step::Reject => {}
            Step::End => return decoder.verdict(),
        }
    };
    let failure = run().err().map(|error| format!("failed {error}"));
    lines.into_iter().chain(failure).collect()
}

#[track_caller]
fn decode_with(reading: &Reading, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let reading = Arc::new(reading.clone());
    let bytes = bytes.as_ref();
    let whole = drive(&reading, bytes, || usize::MAX, |_| None);
    let scale = 1 + bytes.len() / 2000;
    for (seed, longest) in [(1, 1), (2, 3), (3, 40)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let cut = drive(&reading, bytes, || random.usize(1..=longest * scale), |_| None);
        assert_eq!(cut, whole, "cuts of {:?}", bytes[..bytes.len().min(400)].escape_ascii().to_string());
    }
    for can_seek in [true, false] {
        let resume = |decoder: &mut Decoder| {
            let saved = postcard::to_stdvec(&decoder.bookmark()).unwrap();
            *decoder = Decoder::new(&reading, "in");
            Some(decoder.resume(postcard::from_bytes(&saved).unwrap(), can_seek).unwrap() as usize)
        };
        let resumed = drive(&reading, bytes, || 7 * scale, resume);
        assert_eq!(resumed, whole, "bookmarks in {:?}", bytes[..bytes.len().min(400)].escape_ascii().to_string());
    }
    whole
}

#[track_caller]
fn decode(fields: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    decode_with(&reading(fields), bytes)
}

/// Each line must start as expected, so that a test can leave out the end of a message.
#[track_caller]
fn assert_lines(lines: Vec<String>, expected: &[&str]) {
    let fits = |(line, expected): (&String, &&str)| {
        expected.strip_suffix('…').map_or(line == expected, |start| line.starts_with(start))
    };
    assert!(lines.len() == expected.len() && lines.iter().zip(expected).all(fits), "{lines:#?}\nis not\n{expected:#?}");
}

#[test]
fn damaged_input_never_panics_and_decodes_the_same_however_it_is_cut() {
    let fields = r#"time ts; string s; float x; int n from "/a/0"; duration d; bool b"#;
    let document = bson::rawdoc! { "ts": 5, "s": "é", "x": 1.5, "a": [7_i64], "d": "5min", "b": true };
    let csv = "title\nts;s;x;/a/0;d;b\r\n13/02/2027 6:15 PM;\"a\"\"\nb\";1.234,5;7;1:00:00;on\n2027-10-31T02:30:00.5+01:00;é;1,5;1e3;2;0\n";
    let samples = [
        csv.as_bytes().to_vec(),
        format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        br#"{"ts":1e9,"s":"\ud83d\ude00\n","x":-0.5,"a":[7,{"b":[]}],"d":1.5,"b":null}
            [{"ts":"1 Feb 2027"},
{
"ts": 3 } ]"#
            .to_vec(),
        document.as_bytes().repeat(3),
    ];
    let reading = Reading { zone: dsm_runtime::time::zone("Europe/Oslo").unwrap(), ..reading(fields) };
    let mut random = fastrand::Rng::with_seed(9);
    for round in 0..2400 {
        let mut bytes = samples[round % samples.len()].clone();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..bytes.len());
            let from = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes[at] = random.u8(..),
                1 => drop(bytes.remove(at)),
                2 => bytes.insert(at, random.choice(*b"\"\\{}[],;.\r\n09 -e").unwrap()),
                _ => drop(bytes.splice(at..at, bytes[from..bytes.len().min(from + 12)].to_vec())),
            }
        }
        decode_with(&reading, &bytes);
        decode_with(&reading, (0..round % 24).map(|_| random.u8(..)).collect::<Vec<_>>());
    }
}

#[test]
fn a_lone_line_is_decoded_without_waiting_for_more() {
    for (fields, header, text) in [
        ("int n", true, "{\"n\":1}"),
        ("int n", true, "n\n1\n"),
        ("int n", false, "12\n"),
        ("int n from 2", false, "5\t1\r"),
    ] {
        let mut decoder = Decoder::new(&Arc::new(reading_with(fields, header)), "in");
        decoder.feed(text.as_bytes());
        assert_eq!((decoder.step(), decoder.step()), (Ok(Step::Tuple), Ok(Step::Starved)), "{text}");
    }
}

#[test]
fn a_broken_message_leaves_the_next_alone() {
    let mut decoder = Decoder::new(&Arc::new(Reading { format: Some(super::Format::JSON), ..reading("int n") }), "in");
    for (message, first) in [
        ("{\"n\":[\"", Step::Reject),
        ("{\"n\":1}", Step::Tuple),
        ("online", Step::Reject),
        ("[{\"n\":2}]", Step::Tuple),
    ] {
        decoder.message(message.as_bytes());
        assert_eq!((decoder.step(), decoder.step()), (Ok(first), Ok(Step::End)), "{message}");
    }
}
