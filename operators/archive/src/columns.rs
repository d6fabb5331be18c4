//! Packs tuples column by column, so that LZ4 finds like beside like.
//!
//! `postcard` writes whole numbers in as few bytes as they need, so a column of small differences is small.

use super::placement::{Cause, Placement};
use super::rows::{Mark, Rows};
use dsm_runtime::tuple::{Cell, tag};
use dsm_runtime::{Schema, Type, Value, time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// A float with at most nine decimals is stored as a whole number over one of these.
const SCALES: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// LZ4 never shrinks its input by more than this.
const GREATEST_RATIO: usize = 256;

#[derive(Serialize, Deserialize)]
struct ColumnTable<'a> {
    marks: Vec<Mark>,
    /// Differences.
    stamps: Vec<i64>,
    #[serde(borrow)]
    columns: Vec<Column<'a>>,
}

/// It follows the table, for tuples of a live stream, and if [`Unknowns`] follow it.
#[derive(Default, Serialize, Deserialize)]
struct Placements {
    lags: Vec<i64>,
    /// Empty if each is at its stamp.
    causes: Vec<Cause>,
}

/// For each column, a bit for each tuple, set where its null is an unknown value. It ends a block that has any.
type Unknowns = Vec<Vec<u8>>;

#[derive(Serialize, Deserialize)]
struct Column<'a> {
    /// A bit for each tuple, set where it is null. Empty if none is.
    nulls: Vec<u8>,
    #[serde(borrow)]
    values: Values<'a>,
}

/// The values that are not null.
#[derive(Serialize, Deserialize)]
enum Values<'a> {
    /// Differences.
    Whole(Vec<i64>),
    /// A number of decimals, and differences.
    Decimal(usize, Vec<i64>),
    /// The first byte of every float, then the second, and so on.
    Planes(Vec<u8>),
    Flags(Vec<bool>),
    /// The distinct texts, and an index for each value.
    Texts(#[serde(borrow)] Vec<Cow<'a, str>>, Vec<u32>),
    /// The contents of each `bytes`, or the BSON of each list or record.
    Blobs(#[serde(borrow)] Vec<&'a [u8]>),
}

pub(super) fn pack(rows: &Rows) -> postcard::Result<Vec<u8>> {
    let fields = rows.schema.payload();
    let mut cells: Vec<Vec<Cell>> = fields.iter().map(|_| Vec::with_capacity(rows.len())).collect();
    for (_, tuple) in rows.iter() {
        cells.iter_mut().zip(tuple.cells(&rows.schema).skip(1)).for_each(|(column, cell)| column.push(cell));
    }
    let table = ColumnTable {
        marks: rows.marks.clone(),
        stamps: differences(rows.iter().map(|(_, tuple)| tuple.ts())),
        columns: cells.iter().zip(fields).map(|(cells, field)| column(cells, field.ty)).collect(),
    };
    let mut bytes = postcard::to_stdvec(&table)?;
    let unknowns: Unknowns = cells.iter().map(|cells| bitmap(cells, |cell| cell.tag == tag::UNKNOWN)).collect();
    let has_unknowns = unknowns.iter().any(|bitmap| !bitmap.is_empty());
    if !rows.placements.is_empty() || has_unknowns {
        let lags = rows.placements.iter().map(|placement| placement.lag).collect();
        let causes = rows.placements.iter().map(|placement| placement.cause);
        let causes = if causes.clone().all(|cause| cause == Cause::AtStamp) { Vec::new() } else { causes.collect() };
        bytes = postcard::to_extend(&Placements { lags, causes }, bytes)?;
    }
    if has_unknowns {
        bytes = postcard::to_extend(&unknowns, bytes)?;
    }
    Ok(lz4_flex::block::compress_prepend_size(&bytes))
}

/// A bit for each cell, or nothing if none would be set.
fn bitmap(cells: &[Cell<'_>], is_set: impl Fn(&Cell<'_>) -> bool) -> Vec<u8> {
    let bits = |cells: &[Cell]| cells.iter().rev().fold(0, |bits, cell| bits << 1 | u8::from(is_set(cell)));
    if cells.iter().any(&is_set) { cells.chunks(8).map(bits).collect() } else { Vec::new() }
}

fn has_bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|bits| bits >> (index % 8) & 1 == 1)
}

fn column<'a>(cells: &[Cell<'a>], ty: Type) -> Column<'a> {
    let nulls = bitmap(cells, |cell| cell.is_null());
    let present = cells.iter().filter(|cell| !cell.is_null());
    let values = match ty {
        Type::Int | Type::Time | Type::Duration => {
            Values::Whole(differences(present.map(|cell| cell.value(ty).as_int().unwrap_or_default())))
        }
        Type::Float => floats(&present.map(|cell| cell.float().unwrap_or_default()).collect::<Vec<_>>()),
        Type::Bool => Values::Flags(present.map(|cell| cell.value(ty) == Value::Bool(true)).collect()),
        Type::String | Type::Iri => {
            let (mut texts, mut known) = (Vec::new(), foldhash::HashMap::default());
            let index = |cell: &Cell<'a>| {
                *known.entry(cell.bytes()).or_insert_with(|| {
                    texts.push(String::from_utf8_lossy(cell.bytes()));
                    texts.len() as u32 - 1
                })
            };
            let indices = present.map(index).collect();
            Values::Texts(texts, indices)
        }
        Type::Bytes => Values::Blobs(present.map(|cell| cell.bytes()).collect()),
        Type::List(_) | Type::Record(_) => Values::Blobs(present.map(|cell| cell.payload).collect()),
    };
    Column { nulls, values }
}

fn floats(values: &[f64]) -> Values<'static> {
    let whole = |x: f64, scale: f64| (x * scale + 0.5f64.copysign(x)) as i64;
    let exact = |&scale: &f64| values.iter().all(|&x| (whole(x, scale) as f64 / scale).to_bits() == x.to_bits());
    match SCALES.iter().position(exact) {
        Some(decimals) => Values::Decimal(decimals, differences(values.iter().map(|&x| whole(x, SCALES[decimals])))),
        None => Values::Planes((0..8).flat_map(|byte| values.iter().map(move |x| x.to_le_bytes()[byte])).collect()),
    }
}

fn differences(values: impl Iterator<Item = i64>) -> Vec<i64> {
    values.scan(0, |last, value| Some(value.wrapping_sub(std::mem::replace(last, value)))).collect()
}

fn sums(differences: &[i64]) -> impl Iterator<Item = i64> {
    differences.iter().scan(0i64, |sum, difference| {
        *sum = sum.wrapping_add(*difference);
        Some(*sum)
    })
}

fn decompress(packed: &[u8]) -> Option<Vec<u8>> {
    let (size, compressed) = lz4_flex::block::uncompressed_size(packed).ok()?;
    if size / GREATEST_RATIO > compressed.len() {
        return None;
    }
    lz4_flex::block::decompress(compressed, size).ok()
}

/// Only the marks and the stamps, with which a table starts.
pub(super) fn unpack_times(packed: &[u8]) -> Option<(Vec<Mark>, Vec<i64>)> {
    let (marks, stamps): (Vec<Mark>, Vec<i64>) = postcard::from_bytes(&decompress(packed)?).ok()?;
    Some((marks, sums(&stamps).collect()))
}

/// A part that the bytes may end before, and the bytes after it.
fn optional_part<T: DeserializeOwned + Default>(bytes: &[u8]) -> Option<(T, &[u8])> {
    if bytes.is_empty() { Some((T::default(), bytes)) } else { postcard::take_from_bytes(bytes).ok() }
}

fn unpack_placements(Placements { lags, causes }: Placements) -> Option<Vec<Placement>> {
    let causes = causes.into_iter().chain(std::iter::repeat(Cause::AtStamp));
    let placements = lags.into_iter().zip(causes).map(|(lag, cause)| Placement { lag, cause });
    placements.map(|placement| placement.is_plausible().then_some(placement)).collect()
}

/// None unless [`pack`] made these bytes of tuples of this schema.
pub(super) fn unpack(packed: &[u8], first: u64, schema: &Schema) -> Option<Rows> {
    let bytes = decompress(packed)?;
    let (ColumnTable { marks, stamps, columns }, rest) = postcard::take_from_bytes(&bytes).ok()?;
    let in_range = |ms: i64| (time::MIN..=time::MAX).contains(&ms);
    let marked_well = marks.is_sorted_by_key(|(index, _)| *index) && marks.iter().all(|(_, clock)| in_range(*clock));
    if columns.len() != schema.payload().len() || !marked_well || !sums(&stamps).all(in_range) {
        return None;
    }
    let mut values = Vec::new();
    for (column, field) in columns.iter().zip(schema.payload()) {
        values.push((&column.nulls, values_of(&column.values, field.ty)?.into_iter()));
    }
    let mut rows = Rows::new(first, schema);
    rows.marks = marks;
    let (placements, rest) = optional_part(rest)?;
    let (unknowns, _): (Unknowns, _) = optional_part(rest)?;
    rows.placements = unpack_placements(placements).filter(|placements| placements.len() <= stamps.len())?;
    for (index, ts) in sums(&stamps).enumerate() {
        let mut writer = rows.write(ts);
        for (column, (nulls, values)) in values.iter_mut().enumerate() {
            if !has_bit(nulls, index) {
                writer.push(&values.next()?);
            } else if unknowns.get(column).is_some_and(|bitmap| has_bit(bitmap, index)) {
                writer.unknown();
            } else {
                writer.null();
            }
        }
    }
    Some(rows)
}

fn values_of<'a>(values: &'a Values<'_>, ty: Type) -> Option<Vec<Value<'a>>> {
    Some(match (values, ty) {
        (Values::Whole(differences), Type::Int | Type::Duration) => sums(differences).map(Value::Int).collect(),
        (Values::Whole(differences), Type::Time) => sums(differences).map(Value::time).collect(),
        (Values::Decimal(decimals, differences), Type::Float) => {
            let scale = SCALES.get(*decimals)?;
            sums(differences).map(|whole| Value::Float(whole as f64 / scale)).collect()
        }
        (Values::Planes(bytes), Type::Float) => {
            let count = bytes.len() / 8;
            let float = |index| f64::from_le_bytes(std::array::from_fn(|byte| bytes[byte * count + index]));
            (0..count).map(|index| Value::Float(float(index))).collect()
        }
        (Values::Flags(flags), Type::Bool) => flags.iter().copied().map(Value::Bool).collect(),
        (Values::Texts(texts, indices), Type::String | Type::Iri) => {
            let text = |&index: &u32| texts.get(index as usize).map(|text| Value::Text(Cow::Borrowed(text)));
            indices.iter().map(text).collect::<Option<_>>()?
        }
        (Values::Blobs(blobs), Type::Bytes) => blobs.iter().map(|blob| Value::bytes(blob)).collect(),
        (Values::Blobs(blobs), Type::List(_) | Type::Record(_)) => {
            blobs.iter().map(|blob| Some(Cell::checked(blob, ty)?.value(ty))).collect::<Option<_>>()?
        }
        _ => return None,
    })
}
