//! A tuple as the journal holds it: without the names of its fields, and with numbers no longer than they need to be.

use crate::tuple::{Cell, Tuple, Writer, tag};
use crate::{Schema, Type, time};
use serde::{Deserialize, Serialize};

/// What a float is multiplied by to make it whole, by its number of decimals.
const SCALES: [f64; 5] = [1.0, 10.0, 100.0, 1000.0, 10_000.0];

/// Room for most tuples, so that unpacking one allocates once.
const USUAL_BYTES: usize = 256;

#[derive(Serialize, Deserialize)]
enum Field<'a> {
    Null,
    Int(i64),
    /// A float: its number of decimals, and its digits.
    Decimal(u8, i32),
    Text(&'a [u8]),
    /// Any other BSON type and value.
    Other(u8, &'a [u8]),
}

impl<'a> Field<'a> {
    fn of(cell: Cell<'a>) -> Self {
        let short = match (cell.tag, cell.payload.try_into()) {
            (tag::NULL, _) => Some(Self::Null),
            (tag::STRING, _) => Some(Self::Text(cell.bytes())),
            (tag::INT64, Ok(word)) => Some(Self::Int(i64::from_le_bytes(word))),
            (tag::DOUBLE, Ok(word)) => Self::decimal(f64::from_le_bytes(word)),
            _ => None,
        };
        short.unwrap_or(Self::Other(cell.tag, cell.payload))
    }

    /// Whether any such value is right for this type, so that it need not be checked as BSON.
    fn surely_fits(&self, ty: Type) -> bool {
        matches!(
            (self, ty),
            (Self::Null, _)
                | (Self::Int(_), Type::Int)
                | (Self::Decimal(..), Type::Float)
                | (Self::Text(_), Type::String)
                | (Self::Other(tag::BOOL, [0 | 1]), Type::Bool)
        )
    }

    /// None unless it gives back the very same bits.
    fn decimal(x: f64) -> Option<Self> {
        SCALES.iter().zip(0..).find_map(|(scale, decimals)| {
            let digits = (x * scale).round() as i32;
            ((f64::from(digits) / scale).to_bits() == x.to_bits()).then_some(Self::Decimal(decimals, digits))
        })
    }
}

/// Appends a value in postcard.
pub(super) fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    // Only a value with a length that is not known in advance can fail, and the journal has none.
    let _ = postcard::to_io(value, bytes);
}

/// Appends the fields that follow `ts`.
pub(super) fn pack(tuple: Tuple<'_>, schema: &Schema, bytes: &mut Vec<u8>) {
    tuple.cells(schema).skip(1).for_each(|cell| append(bytes, &Field::of(cell)));
}

/// Takes a tuple's fields from the start of `bytes`, and builds it in `buffer`. None if they are garbled.
pub(super) fn unpack<'a>(bytes: &mut &[u8], ts: i64, schema: &Schema, buffer: &'a mut Vec<u8>) -> Option<Tuple<'a>> {
    buffer.clear();
    buffer.reserve(USUAL_BYTES);
    let mut writer = Writer::new(buffer, schema, ts);
    let mut is_sound = (time::MIN..=time::MAX).contains(&ts);
    for declared in schema.payload() {
        let field: Field<'_>;
        (field, *bytes) = postcard::take_from_bytes(bytes).ok()?;
        is_sound &= field.surely_fits(declared.ty);
        match field {
            Field::Null => writer.null(),
            Field::Int(n) => writer.cell(Cell { tag: tag::INT64, payload: &n.to_le_bytes() }),
            Field::Decimal(decimals, digits) => writer.float(f64::from(digits) / SCALES.get(usize::from(decimals))?),
            Field::Text(text) => writer.text(str::from_utf8(text).ok()?),
            Field::Other(tag, payload) => writer.cell(Cell { tag, payload }),
        };
    }
    drop(writer);
    if is_sound { Some(Tuple::new(buffer)) } else { Tuple::checked(buffer, schema).ok() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Type, Value};

    #[test]
    fn every_value_comes_back_bit_for_bit_and_a_cut_tuple_is_refused() {
        let floats = [0.0, -0.0, 21.37, -0.0001, 0.1 + 0.2, 2_147_483_648.0, 1e-320, f64::MAX];
        let mut values: Vec<_> = floats.map(|x| (Type::Float, Value::Float(x))).into();
        values.extend([
            (Type::Int, Value::Int(i64::MIN)),
            (Type::Duration, Value::Duration(-5)),
            (Type::Time, Value::Time(1_801_641_600_000)),
            (Type::Bool, Value::Bool(true)),
            (Type::String, Value::text("Küche")),
            (Type::String, Value::text("abc")),
            (Type::Iri, Value::text("")),
            (Type::Float, Value::Null),
        ]);
        let fields = values.iter().enumerate().map(|(at, (ty, _))| crate::Field::new(format!("f{at}"), *ty));
        let schema = Schema::new(fields).unwrap();
        let mut original = Vec::new();
        let mut writer = Writer::new(&mut original, &schema, 7);
        for (_, value) in &values {
            writer.push(value);
        }
        drop(writer);
        let mut packed = Vec::new();
        pack(Tuple::new(&original), &schema, &mut packed);
        let mut buffer = Vec::new();
        assert_eq!(unpack(&mut &packed[..], 7, &schema, &mut buffer), Some(Tuple::new(&original)));
        for end in 0..packed.len() {
            assert_eq!(unpack(&mut &packed[..end], 7, &schema, &mut buffer), None);
        }
    }
}
