//! Functions of binary data.

use super::declaration::{BYTES, INT, NUMBER, Outcome, TEXT};
use super::lists::span;
use super::text::text;
use super::{Family, Function};
use crate::expr::nested::offset;
use crate::{Type, Value};
use Order::{BigEndian, LittleEndian};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    BigEndian,
    LittleEndian,
}

pub(super) fn family() -> Family {
    let functions =
        vec![
Function::plain("base64(s)", &[TEXT], Type::Bytes, |a| Value::from_base64(a[0].as_text()?))
.help("The bytes that Base64 stands for, with or without its padding, in either alphabet.")
.example(r#"hex(base64("AQD/"))"#, r#""0100ff""#).example(r#"hex(base64("_w"))"#, r#""ff""#),
Function::plain("base64(b)", &[BYTES], Type::String, |a| text(STANDARD.encode(a[0].as_bytes()?)))
.help("The bytes in Base64.")
.example(r#"base64(hex("ff"))"#, r#""/w==""#),
Function::plain("hex(s)", &[TEXT], Type::Bytes, |a| from_hex(a[0].as_text()?))
.help("The bytes that pairs of hexadecimal digits stand for. Spaces, colons and a leading `0x` are skipped.")
.example(r#"uint(hex("0x01 FF"), 1, 2)"#, "511"),
Function::plain("hex(b)", &[BYTES], Type::String, |a| text(hex::encode(a[0].as_bytes()?)))
.help("The bytes in hexadecimal.")
.example(r#"hex(utf8("OK"))"#, r#""4f4b""#),
Function::plain("utf8(s)", &[TEXT], Type::Bytes, |a| Some(Value::bytes(a[0].as_text()?.as_bytes())))
.help("The text as bytes.")
.example(r#"length(utf8("ü"))"#, "2"),
Function::plain("utf8(b)", &[BYTES], Type::String, |a| text(std::str::from_utf8(a[0].as_bytes()?).ok()?))
.help("The bytes as text.")
.example(r#"utf8(hex("4f4b"))"#, r#""OK""#),
Function::plain("length(b)", &[BYTES], Type::Int, |a| Some(Value::Int(a[0].as_bytes()?.len() as i64)))
.help("The number of bytes.")
.example(r#"length(hex("0102") + hex("03"))"#, "3"),
Function::plain("slice(b, from, [count])", &[BYTES, INT, INT], Type::Bytes, slice)
.help("So many bytes from that one, as far as there are any, or all the rest.")
.example(r#"hex(slice(hex("010203"), 2))"#, r#""0203""#),
Function::plain("uint(b, at, size)", &[BYTES, INT, INT], Type::Int, |a| unsigned(&cut(a, BigEndian)?))
.help("The number without a sign in 1 to 8 bytes.")
.example(r#"uint(hex("01ff38"), 2, 2)"#, "65336").example(r#"uint(hex("01"), 1, 2)"#, "null"),
Function::plain("sint(b, at, size)", &[BYTES, INT, INT], Type::Int, |a| signed(&cut(a, BigEndian)?))
.help("The number in two's complement.")
.example(r#"sint(hex("01ff38"), 2, 2)"#, "-200"),
Function::plain("ieee(b, at, size)", &[BYTES, INT, INT], Type::Float, |a| ieee(&cut(a, BigEndian)?))
.help("The IEEE 754 float in 4 or 8 bytes.")
.example(r#"ieee(hex("41ac0000"), 1, 4)"#, "21.5"),
Function::plain("uint_le(b, at, size)", &[BYTES, INT, INT], Type::Int, |a| unsigned(&cut(a, LittleEndian)?))
.help("As `uint`, with the lowest byte first.")
.example(r#"uint_le(hex("0001"), 1, 2)"#, "256"),
Function::plain("sint_le(b, at, size)", &[BYTES, INT, INT], Type::Int, |a| signed(&cut(a, LittleEndian)?))
.help("As `sint`, with the lowest byte first.")
.example(r#"sint_le(hex("38ff"), 1, 2)"#, "-200"),
Function::plain("ieee_le(b, at, size)", &[BYTES, INT, INT], Type::Float, |a| ieee(&cut(a, LittleEndian)?))
.help("As `ieee`, with the lowest byte first.")
.example(r#"ieee_le(hex("0000ac41"), 1, 4)"#, "21.5"),
Function::plain("pack(n, size)", &[INT, INT], Type::Bytes, |a| pack(a, BigEndian))
.help("An int in 1 to 8 bytes, as `uint` or `sint` reads it.")
.example("hex(pack(-200, 2))", r#""ff38""#).example("pack(256, 1)", "null"),
Function::plain("pack_le(n, size)", &[INT, INT], Type::Bytes, |a| pack(a, LittleEndian))
.help("As `pack`, with the lowest byte first.")
.example("hex(pack_le(256, 3))", r#""000100""#),
Function::plain("pack_ieee(x, size)", &[NUMBER, INT], Type::Bytes, |a| pack_ieee(a, BigEndian))
.help("A float in 4 or 8 bytes.")
.example("hex(pack_ieee(21.5, 4))", r#""41ac0000""#),
Function::plain("pack_ieee_le(x, size)", &[NUMBER, INT], Type::Bytes, |a| pack_ieee(a, LittleEndian))
.help("As `pack_ieee`, with the lowest byte first.")
.example("ieee_le(pack_ieee_le(0.1, 8), 1, 8)", "0.1"),
];
    Family {
        name: "Bytes",
        details: "Bytes are counted from 1, and from the end if the number is negative. The highest byte comes first, unless the name ends in `_le`. What lies outside the bytes, or does not fit, gives null. `+` joins bytes. JSON shows them in Base64.",
        functions,
    }
}

fn from_hex(text: &str) -> Outcome {
    let text = text.trim();
    let digits = text.strip_prefix("0x").unwrap_or(text).replace([' ', ':'], "");
    Some(Value::bytes(&hex::decode(digits).ok()?))
}

fn slice(arguments: &[Value]) -> Outcome {
    let bytes = arguments[0].as_bytes()?;
    Some(Value::bytes(&bytes[span(&arguments[1..], bytes.len())?]))
}

fn size(value: &Value) -> Option<usize> {
    usize::try_from(value.as_int()?).ok().filter(|size| (1..=8).contains(size))
}

/// Turns bytes between this order and big-endian.
fn turned(bytes: &[u8], order: Order) -> Vec<u8> {
    if order == BigEndian { bytes.into() } else { bytes.iter().rev().copied().collect() }
}

/// The bytes that the arguments `b`, `at` and `size` name, the highest first.
fn cut(arguments: &[Value], order: Order) -> Option<Vec<u8>> {
    let bytes = arguments[0].as_bytes()?;
    let start = offset(arguments[1].as_int()?, bytes.len())?;
    Some(turned(bytes.get(start..)?.get(..size(&arguments[2])?)?, order))
}

/// The number in these bytes, with all the bits above them taken from `above`.
fn number(bytes: &[u8], above: i128) -> Outcome {
    let number = bytes.iter().fold(above, |number, &byte| number << 8 | i128::from(byte));
    number.try_into().ok().map(Value::Int)
}

fn unsigned(bytes: &[u8]) -> Outcome {
    number(bytes, 0)
}

fn signed(bytes: &[u8]) -> Outcome {
    number(bytes, if bytes[0] >= 0x80 { -1 } else { 0 })
}

fn ieee(bytes: &[u8]) -> Outcome {
    let number = match bytes.try_into() {
        // By way of its shortest digits, a reading of 21.3 stays 21.3 and does not become 21.299999237060547.
        Ok(single) => f32::from_be_bytes(single).to_string().parse().ok()?,
        Err(_) => f64::from_be_bytes(bytes.try_into().ok()?),
    };
    Some(Value::float(number))
}

fn pack(arguments: &[Value], order: Order) -> Outcome {
    let number = arguments[0].as_int()?;
    let size = size(&arguments[1])?;
    let values = 1i128 << (8 * size);
    let fits = (-values / 2..values).contains(&number.into());
    fits.then(|| Value::bytes(&turned(&number.to_be_bytes()[8 - size..], order)))
}

fn pack_ieee(arguments: &[Value], order: Order) -> Outcome {
    let number = arguments[0].as_float()?;
    let bytes = match size(&arguments[1])? {
        4 if (number as f32).is_finite() => turned(&(number as f32).to_be_bytes(), order),
        8 => turned(&number.to_be_bytes(), order),
        _ => return None,
    };
    Some(Value::bytes(&bytes))
}
