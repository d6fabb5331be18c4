//! The input formats. No input may decode differently for being cut, resumed from a bookmark, or read through a template.

use crate::seeds::{Seeds, as_seeds, literals_with};
use dsm_formats::{Decoder, Format, Reading, Sample, Settings, Step};
use dsm_runtime::expr::parse_declaration;
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Field, Schema, time};
use std::sync::Arc;

const TESTS: &str = "io/formats/src/tests";
const FIELDS: &str = "time ts; string s; float x; int n; bool b; duration d";
const CSV: [&str; 3] = [
    "title\nts;s;x;n;d;b\r\n13/02/2027 6:15 PM;\"a\"\"\nb\";1.234,5;7;1:00:00;on\n2027-10-31T02:30:00.5+01:00;é;1,5;1e3;2;0\n",
    "ts,s,x,n,b,d,z\n1,a,1.5,2,true,,q\n2,b,2.5,3,true,,q\n3,c,3.5,4,false,,q\n4,d,4.5,5,true,,q\n5,e,5.5,6,true,,q\n",
    "\"ts\",\"s\",\"x\",\"n\",\"b\",\"d\"\n\"1\",\"2027-02-03 08:00:00\",\"'=a\",1,2,0,3\n\"2\",\"2027-02-03 08:01:00\",\"b\",1,2,1,3\n",
];

fn reading(fields: &str, format: Format) -> Reading {
    let declared: Vec<_> = fields.split(';').map(|field| parse_declaration(field.trim()).unwrap()).collect();
    let payload = declared.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty));
    let mut reading = Reading::new(Schema::new(payload).unwrap(), &declared, true).unwrap();
    reading.format = Some(format);
    reading.zone = time::zone("Europe/Oslo").unwrap();
    reading
}

/// What a decoder has given.
#[derive(Debug, Default, PartialEq)]
struct Decoded {
    tuples: Batch,
    reports: Vec<String>,
}

impl Decoded {
    fn note(&mut self, step: Step, decoder: &mut Decoder) {
        self.reports.extend(decoder.take_warning());
        if matches!(step, Step::Flawed | Step::Reject) {
            self.reports.push(format!("{:?}: {}", decoder.origin().line, decoder.reason()));
        }
        if matches!(step, Step::Tuple | Step::Flawed) {
            self.tuples.push(decoder.tuple());
        }
    }
}

/// Feeds pieces of the sizes that `cut` gives. With `can_seek`, a new decoder resumes from a bookmark after each tuple.
fn decode(reading: &Arc<Reading>, bytes: &[u8], mut cut: impl FnMut() -> usize, can_seek: Option<bool>) -> Decoded {
    let mut decoder = Decoder::new(reading, "in");
    let mut decoded = Decoded::default();
    let mut rest = bytes;
    let mut feed = |decoder: &mut Decoder, rest: &mut &[u8]| match rest.split_off(..cut().min(rest.len())) {
        Some([]) | None => decoder.end(),
        Some(part) => decoder.feed(part),
    };
    let mut run = || loop {
        let step = decoder.step()?;
        decoded.note(step, &mut decoder);
        match (step, can_seek) {
            (Step::Tuple | Step::Flawed, Some(can_seek)) => {
                let saved = postcard::to_stdvec(&decoder.bookmark()).unwrap();
                decoder = Decoder::new(reading, "in");
                rest = &bytes[decoder.resume(postcard::from_bytes(&saved).unwrap(), can_seek).unwrap() as usize..];
            }
            (Step::Ambiguity(ambiguity), _) => {
                while !decoder.settle_in_stream(ambiguity)? {
                    feed(&mut decoder, &mut rest);
                }
            }
            (Step::Starved, _) => feed(&mut decoder, &mut rest),
            (Step::End, _) => return decoder.verdict(),
            _ => {}
        }
    };
    let failure = run().err().map(|error| error.to_string());
    decoded.reports.extend(failure);
    decoded
}

/// Also reports each late record and the last bookmark, which templates keep track of by themselves.
fn decode_alike(reading: &Arc<Reading>, bytes: &[u8], with_templates: bool) -> Decoded {
    let mut decoder = Decoder::new(reading, "in");
    let mut decoded = Decoded::default();
    let mut chunks = bytes.chunks(1500);
    let mut clock = time::MIN;
    while let Ok(step) = decoder.step().inspect_err(|error| decoded.reports.push(error.to_string())) {
        decoded.note(step, &mut decoder);
        if matches!(step, Step::Flawed | Step::Reject) {
            decoded.reports.push(format!("{:?}", decoder.origin()));
        }
        match step {
            Step::Tuple | Step::Flawed => {
                decoded.reports.extend((decoder.tuple().ts() < clock).then(|| format!("late: {:?}", decoder.origin())));
                clock = clock.max(decoder.tuple().ts());
                if with_templates {
                    clock = decoder.repeat(&mut decoded.tuples, 1000, clock..=time::MAX);
                }
            }
            Step::Ambiguity(ambiguity) if decoder.settle(ambiguity, decoder.conventions()).is_err() => break,
            Step::Starved => match chunks.next() {
                Some(chunk) => decoder.feed(chunk),
                None => decoder.end(),
            },
            Step::End => break,
            _ => {}
        }
    }
    decoded.reports.push(format!("{:?}", postcard::to_stdvec(&decoder.bookmark()).unwrap()));
    decoded
}

fn decodes_one_way(reading: Reading, bytes: &[u8]) -> bool {
    let reading = Arc::new(reading);
    let whole = decode(&reading, bytes, || usize::MAX, None);
    let scale = 1 + bytes.len() / 2000;
    for longest in [1, 3, 40] {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(decode(&reading, bytes, || random.usize(1..=longest * scale), None), whole, "cuts differ");
    }
    for can_seek in [true, false] {
        assert_eq!(decode(&reading, bytes, || 7 * scale, Some(can_seek)), whole, "bookmarks differ");
    }
    assert_eq!(decode_alike(&reading, bytes, true), decode_alike(&reading, bytes, false), "templates differ");
    !whole.tuples.is_empty()
}

pub fn csv_seeds() -> Seeds {
    [as_seeds(CSV), as_seeds(literals_with(TESTS, "ts,"))].concat()
}

pub fn csv(bytes: &[u8]) -> bool {
    decodes_one_way(reading(FIELDS, Format::CSV), bytes)
}

pub fn json_seeds() -> Seeds {
    let line = |n| format!("{{\"ts\":{n},\"s\":\"a\",\"x\":{n}.5,\"z\":[\"q\",{n}],\"n\":{n},\"b\":true}}\n");
    as_seeds([(1..6).map(line).collect()].into_iter().chain(literals_with(TESTS, "{\"")))
}

pub fn json(bytes: &[u8]) -> bool {
    decodes_one_way(reading(FIELDS, Format::JSON), bytes)
}

pub fn bson_seeds() -> Seeds {
    let inner = bson::rawdoc! { "a": [7_i64, "b", null], "t": bson::DateTime::from_millis(5) };
    vec![bson::rawdoc! { "ts": 5, "s": inner, "x": 1.5, "n": 7_i64, "d": "5min", "b": true }.as_bytes().repeat(2)]
}

pub fn bson(bytes: &[u8]) -> bool {
    decodes_one_way(reading(FIELDS, Format::BSON), bytes)
}

pub fn influx_seeds() -> Seeds {
    as_seeds(literals_with(TESTS, "n=7u"))
}

pub fn influx(bytes: &[u8]) -> bool {
    decodes_one_way(reading(FIELDS, Format::INFLUX), bytes)
}

pub fn senml_seeds() -> Seeds {
    as_seeds(literals_with(TESTS, "\"bn\""))
}

/// A pack without a base time counts from now, so no two readings of it agree.
pub fn senml(bytes: &[u8]) -> bool {
    let reading = reading("time ts; string n; string u; float v; bool vb; float s", Format::SENML);
    !decode_alike(&Arc::new(reading), bytes, true).tuples.is_empty()
}

pub fn dates_seeds() -> Seeds {
    as_seeds([
        "\n2027-10-31 02:30:00\n2027-10-31 02:45:00\n2027-10-31 02:15:00\n2027-10-31T02:30:00.5+01:00\n",
        "\n04/05/2027 6:15 PM\n13.02.2027 18:15\n1 Feb 2027\nWed, 03 Feb 2027 08:00:00 GMT\n1801641600\n1801641600000.5\n",
        "%d/%m/%Y %H:%M\n13/02/2027 18:15\n31/10/2027 02:30\n",
        "%y%m%d %I:%M:%S%.f %p %z\n270213 06:15:00.25 PM +0100\n",
        "%s\n1801641600\n",
    ])
}

/// The first line is the `time_format`, unless it is empty. The others are a column of times.
pub fn dates(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let Some((pattern, times)) = text.split_once('\n') else { return false };
    let mut reading = reading("time ts; int n", Format::CSV);
    reading.time_format = (!pattern.is_empty()).then(|| pattern.into());
    let rows: String = times.lines().map(|time| format!("{time};1\n")).collect();
    decodes_one_way(reading, format!("ts;n\n{rows}").as_bytes())
}

pub fn infer_seeds() -> Seeds {
    [as_seeds(literals_with(TESTS, "\n")), csv_seeds(), json_seeds(), bson_seeds()].concat()
}

/// Each field that it finds must be one that can be declared.
pub fn infer(bytes: &[u8]) -> bool {
    let is_whole = !bytes.len().is_multiple_of(4);
    let is_all = bytes.len() % 4 > 1;
    let sample = Sample { name: "in", bytes, is_whole, is_all, is_live: false, settings: Settings::default() };
    let Ok(inferred) = dsm_formats::infer(sample) else { return false };
    for (field, _) in inferred.fields {
        let read = parse_declaration(&format!("{} {}", field.ty, field.name));
        assert!(read.is_ok_and(|read| read.name == field.name), "a name needs quotes: {}", field.name);
    }
    true
}
