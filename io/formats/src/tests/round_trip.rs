use super::reading;
use crate::codec::FormatOptions;
use crate::codecs::csv::CsvOptions;
use crate::{Decoder, Encoder, Format, Reading, Step, Writing};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Type, Value, time};
use std::sync::Arc;

fn random_value(ty: Type, random: &mut fastrand::Rng) -> Value<'static> {
    const PIECES: [&str; 18] =
        ["a", "é", " ", "\"", "'", "=", "-", "@", ",", ";", "\t", "\n", "\r", "\\", "\0", "NA", "1", "😀"];
    match ty {
        _ if random.u8(..8) == 0 => Value::Null,
        Type::Int => Value::Int(random.i64(..) >> random.u8(..64)),
        Type::Float if random.bool() => Value::float(f64::from_bits(random.u64(..))),
        Type::Float => Value::Float(f64::from(random.i32(-9999..9999)) / 1000.0),
        Type::Bool => Value::Bool(random.bool()),
        Type::Time => Value::Time(random.i64(time::MIN..=time::MAX)),
        Type::Duration => Value::Duration(random.i64(-time::MAX..time::MAX) >> random.u8(..48)),
        Type::Bytes | Type::List(_) | Type::Record(_) => unreachable!("the stream has no such field"),
        Type::String | Type::Iri => {
            Value::text((0..random.usize(1..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>())
        }
    }
}

fn encode(writing: Writing, reading: &Reading, batch: &Batch) -> Vec<u8> {
    let mut encoder = Encoder::new(writing, &reading.schema);
    let mut bytes = Vec::new();
    encoder.header(&mut bytes);
    batch.iter().for_each(|tuple| encoder.encode(tuple, &mut bytes).unwrap());
    bytes
}

#[test]
fn each_format_reads_its_own_output_back_unchanged() {
    let reading =
        Arc::new(reading("time ts; string s; int n; float x; bool b; time t; duration d; iri i; string `=a,  \"b\"`"));
    let csv = |separator| Writing {
        options: FormatOptions::new(CsvOptions { header: true, separator: Some(separator) }),
        ..Writing::new(Format::CSV)
    };
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut batch = Batch::default();
        for _ in 0..50 {
            let mut writer = batch.write(&reading.schema, random.i64(time::MIN..time::MAX));
            for field in reading.schema.payload() {
                writer.push(&random_value(field.ty, &mut random));
            }
        }
        for writing in [csv(b','), csv(b';'), csv(b'\t'), Writing::new(Format::JSON), Writing::new(Format::BSON)] {
            let mut decoder = Decoder::new(&reading, "in");
            decoder.message(&encode(writing.clone(), &reading, &batch));
            for tuple in batch.iter() {
                let mut step = decoder.step().unwrap();
                if let Step::Ambiguity(ambiguity) = step {
                    assert!(decoder.settle_in_stream(ambiguity).unwrap());
                    step = decoder.step().unwrap();
                }
                assert_eq!(step, Step::Tuple, "{writing:?}: {}", decoder.reason());
                assert_eq!(decoder.tuple().to_json(&reading.schema), tuple.to_json(&reading.schema), "{writing:?}");
                if writing.format == Format::JSON {
                    assert_eq!(decoder.origin().raw, tuple.to_json(&reading.schema).to_string());
                }
            }
            assert_eq!(decoder.step(), Ok(Step::End));
        }
    }
}

#[test]
fn text_that_looks_like_a_formula_stays_text() {
    let (reading, mut batch) = (reading("string s; float x"), Batch::default());
    for text in ["=1+1", "@cmd", "a;=1", "plain"] {
        batch.write(&reading.schema, 0).text(text).float(-1.0);
    }
    let text = String::from_utf8(encode(Writing::new(Format::CSV), &reading, &batch)).unwrap();
    assert_eq!(
        text.replace("1970-01-01T00:00:00.000Z,", ""),
        "ts,s,x\n\"'=1+1\",-1.0\n\"'@cmd\",-1.0\n\"a;=1\",-1.0\nplain,-1.0\n"
    );
}
