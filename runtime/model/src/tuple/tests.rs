//! The lean reader and writer, held to the `bson` crate.

use super::*;
use crate::{Field, Type, time};
use bson::{Bson, Document, RawDocument};

fn random_value(random: &mut fastrand::Rng, ty: Type) -> Value<'static> {
    match ty {
        _ if random.u8(..5) == 0 => Value::Null,
        Type::Int => Value::Int(random.i64(..)),
        Type::Float => Value::float(f64::from_bits(random.u64(..))),
        Type::Bool => Value::Bool(random.bool()),
        Type::String | Type::Iri => {
            Value::text((0..random.usize(..9)).map(|_| random.char('\0'..'\u{900}')).collect::<String>())
        }
        Type::Time => Value::Time(random.i64(time::MIN..=time::MAX)),
        Type::Duration => Value::Duration(random.i64(..)),
        Type::Bytes => Value::bytes(&random.u64(..).to_le_bytes()[random.usize(..=8)..]),
        Type::List(item) => Value::list((0..random.usize(..12)).map(|_| random_value(random, item.ty()))),
        Type::Record(members) => {
            Value::record(members, members.all().iter().map(|member| random_value(random, member.ty)))
        }
    }
}

fn to_bson(value: &Value) -> Bson {
    match value {
        Value::Null => Bson::Null,
        Value::Bool(b) => Bson::Boolean(*b),
        Value::Int(n) | Value::Duration(n) => Bson::Int64(*n),
        Value::Float(x) => Bson::Double(*x),
        Value::Text(text) => Bson::String(text.to_string()),
        Value::Time(t) => Bson::DateTime(bson::DateTime::from_millis(*t)),
        Value::Bytes(bytes) => {
            Bson::Binary(bson::Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: bytes.to_vec() })
        }
        Value::List(items) => Bson::Array(items.iter().map(to_bson).collect()),
        Value::Record(record) => {
            Bson::Document(record.entries().map(|(name, value)| (name.into(), to_bson(value))).collect())
        }
    }
}

#[test]
fn random_tuples_have_the_bytes_and_values_of_the_bson_crate() {
    let mut random = fastrand::Rng::with_seed(7);
    let nested =
        ["[[duration]]", "{ string s; [{ float x; bytes b; }] rows; }"].map(|ty| crate::expr::parse_type(ty).unwrap());
    let types = [&Type::ALL[..], &nested].concat();
    for _ in 0..500 {
        let fields = (0..random.usize(..9))
            .map(|i| Field::new(format!("{}{i}", "é".repeat(i % 3)), types[random.usize(..types.len())]));
        let schema = Schema::new(fields.collect::<Vec<_>>()).unwrap();
        let ts = random.i64(time::MIN..=time::MAX);
        let mut values = vec![Value::Time(ts)];
        values.extend(schema.payload().iter().map(|field| random_value(&mut random, field.ty)));

        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, &schema, ts);
        for value in &values[1..] {
            writer.push(value);
        }
        drop(writer);
        let document: Document = schema.names().map(String::from).zip(values.iter().map(to_bson)).collect();
        assert_eq!(bytes, document.to_vec().unwrap());

        let tuple = Tuple::checked(&bytes, &schema).unwrap();
        assert_eq!(tuple.values(&schema).collect::<Vec<_>>(), values);
        let mut reader = Reader::new(&schema);
        let row = reader.read(tuple);
        for (index, value) in values.iter().enumerate() {
            assert_eq!((&row.get(index), &tuple.get(&schema, index)), (value, value));
        }
    }
}

#[test]
fn damaged_documents_never_pass_as_tuples_that_cannot_be_read() {
    let schema =
        Schema::new([Field::new("s", Type::String), Field::new("b", Type::Bool), Field::new("x", Type::Float)])
            .unwrap();
    let mut clean = Vec::new();
    Writer::new(&mut clean, &schema, 5).text("hall").push(&Value::Bool(true)).float(1.5);
    for at in 0..clean.len() {
        assert!(Tuple::checked(&clean[..at], &schema).is_err());
        for byte in [0, 1, 2, 3, 0x0A, 0x7F, 0xFF] {
            let mut bytes = clean.clone();
            bytes[at] = byte;
            if let Ok(tuple) = Tuple::checked(&bytes, &schema) {
                assert_eq!(tuple.values(&schema).count(), 4);
            }
        }
    }
}

#[test]
fn deep_nesting_is_refused() {
    let document = (0..MAX_DEPTH).fold(Document::new(), |inner, _| bson::doc! { "a": inner });
    assert_eq!(validate(&document.to_vec().unwrap()), Err(BsonError::TooDeep));
}

fn unhex(text: &serde_json::Value) -> Option<Vec<u8>> {
    let text = text.as_str()?;
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).ok()).collect()
}

/// Reads a document with the lean reader, and writes it again with the lean writer.
fn assert_round_trip(bytes: &[u8]) {
    let theirs: Vec<_> = RawDocument::from_bytes(bytes).unwrap().iter().map(Result::unwrap).collect();
    let ours: Vec<_> = elements(bytes).collect();
    assert_eq!(ours.len(), theirs.len());
    for ((name, cell), (their_name, their_value)) in ours.iter().zip(&theirs) {
        assert_eq!((*name, cell.tag), (their_name.as_str().as_bytes(), their_value.element_type() as u8));
        match cell.value(Type::Int) {
            Value::Null => {}
            Value::Float(x) => assert_eq!(Some(x.to_bits()), their_value.as_f64().map(f64::to_bits)),
            value => assert_eq!(to_bson(&value), Bson::try_from(*their_value).unwrap()),
        }
    }
    let Ok(schema) = Schema::new(theirs.iter().map(|(name, _)| Field::new(name.as_str(), Type::Int))) else {
        return assert!(theirs.iter().any(|(name, _)| name.is_empty()));
    };
    let mut written = Vec::new();
    let mut writer = Writer::new(&mut written, &schema, 0);
    for (_, cell) in &ours {
        writer.cell(*cell);
    }
    drop(writer);
    assert_eq!(written[TS.end..], bytes[4..]);
    validate(&written).unwrap();
}

#[test]
#[ignore = "needs MongoDB's BSON corpus, in the folder that DSM_BSON_CORPUS names"]
fn corpus_cases_are_read_or_refused() {
    let folder = std::env::var("DSM_BSON_CORPUS").expect("DSM_BSON_CORPUS is not set");
    let (mut valid, mut invalid) = (0, 0);
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let file: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        for case in file["valid"].as_array().into_iter().flatten() {
            for bytes in
                ["canonical_bson", "degenerate_bson", "converted_bson"].iter().filter_map(|form| unhex(&case[form]))
            {
                assert_eq!(validate(&bytes), Ok(()), "{case}");
                assert_round_trip(&bytes);
            }
            valid += 1;
        }
        for case in file["decodeErrors"].as_array().into_iter().flatten() {
            assert!(validate(&unhex(&case["bson"]).unwrap()).is_err(), "{case}");
            invalid += 1;
        }
    }
    assert!(valid >= 728 && invalid >= 75, "found {valid} valid and {invalid} invalid cases");
}
