use super::decoder::Record;
use super::{AddressTemplate, Addressing, Incoming, MessageDecoder};
use dsm_formats::Reading;
use dsm_harness::batch_of;
use dsm_runtime::expr::parse_declaration;
use dsm_runtime::{Field, Problem, Schema, Type};
use serde_json::json;
use std::sync::Arc;

fn reading(fields: &str, offers: &[&str]) -> Result<Reading, Problem> {
    let declared: Vec<_> = fields.split(';').map(|field| parse_declaration(field.trim()).unwrap()).collect();
    let payload = declared.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty));
    Reading::with_offers(Schema::new(payload).unwrap(), &declared, true, offers)
}

/// A line for each tuple, and the place of each fault.
fn read(fields: &str, payloads: &[impl AsRef<[u8]>]) -> Vec<String> {
    let reading = Arc::new(reading(fields, &["topic", "payload", "retained"]).unwrap());
    let mut decoder = MessageDecoder::new(&reading, "hub");
    let mut lines = Vec::new();
    for payload in payloads {
        let message =
            Incoming { payload: payload.as_ref(), topic: Some("tele/boiler/SENSOR"), key: &[], retained: true };
        let read = decoder.records(message, |record, origin| {
            match record {
                Record::Tuple(tuple) => {
                    let values = tuple.values(&reading.schema).skip(usize::from(!reading.is_stamped()));
                    lines.push(values.map(|value| value.to_string()).collect::<Vec<_>>().join("|"));
                }
                Record::Fault(_) => lines.push(format!("fault {}", origin().source)),
                Record::Warning(_) => {}
            }
            Ok(())
        });
        read.unwrap();
    }
    lines
}

#[test]
fn device_payloads_need_only_a_declaration() {
    let tasmota = r#"{"Time":"2027-03-09T06:30:00","DS18B20-1":{"Temperature":61.25}}"#;
    let fields = r#"time ts from "Time"; string d from $topic[2]; float t from "/DS18B20-1/Temperature""#;
    assert_eq!(read(fields, &[tasmota]), ["2027-03-09T06:30:00.000Z|boiler|61.25"]);
    let shelly = r#"{"params":{"ts":1800000000.75,"switch:1":{"apower":8.5}}}"#;
    let fields = r#"time ts from "/params/ts"; float w from "/params/switch:1/apower""#;
    assert_eq!(read(fields, &[shelly]), ["2027-01-15T08:00:00.750Z|8.5"]);
    assert_eq!(read("float v from $payload", &["7.5", "nan", "3\n", ""]), ["7.5", "null", "3.0", "null"]);
    assert_eq!(read("bool v from $payload; bool r from $retained", &["OFF"]), ["false|true"]);
    assert_eq!(read("string all from $payload; int n", &[r#"{"n":1}"#, "up"]), [r#"{"n":1}|1"#, "up|null"]);
}

#[test]
fn a_bad_payload_is_a_reject_under_its_topic() {
    let fault = "fault tele/boiler/SENSOR";
    let payloads = ["offline", "{\"t\":", "a,b\n1,2", "PK\x03\x04..", "t", "{\"t\":4}"];
    assert_eq!(read("int t", &payloads), [fault, fault, fault, fault, fault, "4"]);
    assert!(reading("string t from $topic", &["payload"]).is_err());
}

#[test]
fn garbage_leaves_the_next_message_readable() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let letters = b"{}[]\",:t1/.\n \0\xFF\xFE\x05";
        let garbage: Vec<u8> = (0..random.usize(..24)).map(|_| letters[random.usize(..letters.len())]).collect();
        assert_eq!(read("int t", &[&garbage[..], b"{\"t\":4}"]).last().unwrap(), "4");
    }
}

#[test]
fn a_value_cannot_change_the_shape_of_an_address() {
    let schema = Schema::new([Field::new("room", Type::String)]).unwrap();
    let fill = |text, addressing, room: Option<&str>| {
        let batch = batch_of(&schema, &[json!({"ts": 0, "room": room})]);
        let mut address = String::new();
        let template = AddressTemplate::new(text, addressing, &schema).unwrap();
        template.fill(batch.iter().next().unwrap(), &mut address).ok().map(|()| address)
    };
    assert_eq!(fill("{{a}}/{room}/set", Addressing::Topic, Some("hall")).unwrap(), "{a}/hall/set");
    assert_eq!(fill("a/{+room}", Addressing::Topic, Some("b/c")).unwrap(), "a/b/c");
    for room in [None, Some(""), Some("a/b"), Some("#"), Some("+"), Some("a\0"), Some("$SYS")] {
        assert_eq!(fill("{room}/set", Addressing::Topic, room), None);
    }
    assert_eq!(fill("/a/{room}", Addressing::Url, Some("é/?x=1")).unwrap(), "/a/%C3%A9%2F%3Fx%3D1");
    assert_eq!(fill("/a/{room}", Addressing::Url, Some("..")), None);
    for text in ["/{rom}", "/{room", "/{+room}", "http://{room}/a"] {
        assert!(AddressTemplate::new(text, Addressing::Url, &schema).is_err(), "{text}");
    }
}
