//! What a leaf's stored values stand for, by its logical type.

use super::leaf::Stored;
use dsm_formats::Datum;
use dsm_runtime::{Type, time};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::schema::types::ColumnDescriptor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// What its physical type says.
    Plain,
    Unsigned,
    Text,
    Json,
    Decimal {
        scale: u32,
    },
    Date,
    /// `digits` is the number of decimal places of a second.
    Timestamp {
        digits: u32,
        is_utc: bool,
    },
    TimeOfDay {
        digits: u32,
    },
    Duration {
        digits: u32,
    },
    /// Months, days and milliseconds.
    Interval,
    Uuid,
    Float16,
}

/// Values that are not null, in the forms of [`Datum`].
pub(super) enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Time(Vec<i64>),
    LocalTime(Vec<i64>),
    Number(Vec<ByteArray>),
    Text(Vec<ByteArray>),
    Bytes(Vec<ByteArray>),
}

impl Values {
    #[inline(always)]
    pub fn get(&self, at: usize) -> Option<Datum<'_>> {
        Some(match self {
            Self::Bool(values) => Datum::Bool(*values.get(at)?),
            Self::Int(values) => Datum::Int(*values.get(at)?),
            Self::Float(values) => Datum::Float(*values.get(at)?),
            Self::Time(values) => Datum::Time(*values.get(at)?),
            Self::LocalTime(values) => Datum::LocalTime(*values.get(at)?),
            Self::Number(values) => Datum::Number(values.get(at)?.data()),
            Self::Text(values) => Datum::Text(values.get(at)?.data()),
            Self::Bytes(values) => Datum::Bytes(values.get(at)?.data()),
        })
    }
}

fn digits(unit: &TimeUnit) -> u32 {
    match unit {
        TimeUnit::MILLIS => 3,
        TimeUnit::MICROS => 6,
        TimeUnit::NANOS => 9,
    }
}

impl Meaning {
    /// Older writers give only a converted type.
    pub fn of(column: &ColumnDescriptor) -> Self {
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(it)), _) => {
                Self::Timestamp { digits: digits(&it.unit), is_utc: it.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(it)), _) => Self::TimeOfDay { digits: digits(&it.unit) },
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, ConvertedType::UTF8 | ConvertedType::ENUM) => Self::Text,
            (_, ConvertedType::JSON) => Self::Json,
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: column.type_scale().clamp(0, 308).unsigned_abs() },
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Timestamp { digits: 3, is_utc: true },
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Timestamp { digits: 6, is_utc: true },
            (_, ConvertedType::TIME_MILLIS) => Self::TimeOfDay { digits: 3 },
            (_, ConvertedType::TIME_MICROS) => Self::TimeOfDay { digits: 6 },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            (_, ConvertedType::INTERVAL) => Self::Interval,
            _ => Self::Plain,
        }
    }

    /// The type of a field for such a column. None if its values must tell.
    pub fn field_type(self, physical: Physical) -> Option<Type> {
        Some(match (self, physical) {
            (Self::Json, _) => return None,
            (Self::Text | Self::Uuid, _) => Type::String,
            (Self::Date | Self::Timestamp { .. }, _) | (_, Physical::INT96) => Type::Time,
            (Self::TimeOfDay { .. } | Self::Duration { .. } | Self::Interval, _) => Type::Duration,
            (Self::Decimal { scale: 1.. } | Self::Float16, _) | (_, Physical::FLOAT | Physical::DOUBLE) => Type::Float,
            (Self::Decimal { .. }, _) | (_, Physical::INT32 | Physical::INT64) => Type::Int,
            (_, Physical::BOOLEAN) => Type::Bool,
            (_, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Type::Bytes,
        })
    }

    pub fn convert(self, stored: Stored) -> Values {
        match stored {
            Stored::Bool(values) => Values::Bool(values),
            Stored::Int32(values) if self == Self::Unsigned => {
                Values::Int(values.iter().map(|n| n.cast_unsigned().into()).collect())
            }
            Stored::Int32(values) => self.convert_ints(values.into_iter().map(i64::from).collect()),
            Stored::Int64(values) => self.convert_ints(values),
            Stored::Int96(values) => Values::Time(values.iter().map(|at| at.to_millis()).collect()),
            Stored::Float(values) => Values::Float(values.into_iter().map(widen).collect()),
            Stored::Double(values) => Values::Float(values),
            Stored::Binary(values) => self.convert_binary(values),
            Stored::Fixed(values) => self.convert_binary(values.into_iter().map(ByteArray::from).collect()),
        }
    }

    fn convert_ints(self, mut values: Vec<i64>) -> Values {
        match self {
            Self::Unsigned if values.iter().any(|n| *n < 0) => {
                Values::Number(spell(&values, |n| n.cast_unsigned().to_string()))
            }
            Self::Decimal { scale: digits } | Self::Duration { digits } => {
                Values::Number(spell(&values, |&n| decimal(n.into(), digits)))
            }
            Self::Date => Values::Text(spell(&values, |&days| date(days))),
            Self::TimeOfDay { digits } => Values::Text(spell(&values, |n| clock(n / 10_i64.pow(digits - 3)))),
            Self::Timestamp { digits, is_utc } => {
                match digits {
                    6 => values.iter_mut().for_each(|at| *at = at.div_euclid(1000)),
                    9 => values.iter_mut().for_each(|at| *at = at.div_euclid(1_000_000)),
                    _ => {}
                }
                if is_utc { Values::Time(values) } else { Values::LocalTime(values) }
            }
            _ => Values::Int(values),
        }
    }

    fn convert_binary(self, values: Vec<ByteArray>) -> Values {
        match self {
            Self::Text | Self::Json => Values::Text(values),
            Self::Decimal { scale } => Values::Number(spell(&values, |bytes| wide_decimal(bytes.data(), scale))),
            Self::Interval => Values::Number(spell(&values, |bytes| interval(bytes.data()))),
            Self::Uuid => Values::Text(spell(&values, |bytes| uuid(bytes.data()))),
            Self::Float16 => Values::Float(values.iter().map(|bytes| half(bytes.data())).collect()),
            _ => Values::Bytes(values),
        }
    }
}

fn spell<T>(values: &[T], text: impl Fn(&T) -> String) -> Vec<ByteArray> {
    values.iter().map(|value| text(value).into_bytes().into()).collect()
}

/// The number with the fewest decimals that is stored as this one, so that 21.3 does not become 21.299999237060547.
fn widen(x: f32) -> f64 {
    let exact = f64::from(x);
    let scales = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    scales.into_iter().map(|scale| (exact * scale).round() / scale).find(|short| *short as f32 == x).unwrap_or(exact)
}

fn decimal(unscaled: i128, scale: u32) -> String {
    let scale = scale as usize;
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    format!("{sign}{whole}{point}{fraction}")
}

/// Of a number in two's complement, with its high byte first.
fn wide_decimal(bytes: &[u8], scale: u32) -> String {
    let sign = -i8::from(bytes.first().is_some_and(|high| *high >= 0x80));
    match bytes.iter().try_fold(i128::from(sign), |n, byte| n.checked_mul(256)?.checked_add((*byte).into())) {
        Some(unscaled) => decimal(unscaled, scale),
        None => {
            let high = f64::from(bytes[0].cast_signed());
            let (extension, rest) =
                bytes.split_at(bytes.iter().take_while(|byte| **byte == sign.cast_unsigned()).count());
            let (start, rest) = if extension.is_empty() { (high, &rest[1..]) } else { (f64::from(sign), rest) };
            format!("{}e-{scale}", rest.iter().fold(start, |x, byte| x * 256.0 + f64::from(*byte)))
        }
    }
}

fn date(days: i64) -> String {
    let at = days.saturating_mul(time::DAY);
    if (time::MIN..=time::MAX).contains(&at) { time::to_iso(at)[..10].into() } else { format!("day {days} since 1970") }
}

fn clock(ms: i64) -> String {
    format!("{:02}:{:02}:{:02}.{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
}

/// In seconds. A month counts as 30 days, as it does in DuckDB and PostgreSQL.
fn interval(bytes: &[u8]) -> String {
    let lengths = [30 * time::DAY, time::DAY, 1];
    let parts = bytes.as_chunks().0.iter().zip(lengths);
    decimal(parts.map(|(count, length)| i128::from(i32::from_le_bytes(*count)) * i128::from(length)).sum(), 3)
}

fn uuid(bytes: &[u8]) -> String {
    let hyphen = |at| if [4, 6, 8, 10].contains(&at) { "-" } else { "" };
    bytes.iter().enumerate().map(|(at, byte)| format!("{}{byte:02x}", hyphen(at))).collect()
}

fn half(bytes: &[u8]) -> f64 {
    let bits = u16::from_le_bytes(bytes.first_chunk().copied().unwrap_or_default());
    let fraction = f64::from(bits & 0x3FF) / 1024.0;
    let magnitude = match bits >> 10 & 0x1F {
        0 => fraction * 2_f64.powi(-14),
        0x1F if fraction == 0.0 => f64::INFINITY,
        0x1F => f64::NAN,
        exponent => (1.0 + fraction) * 2_f64.powi(i32::from(exponent) - 15),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
