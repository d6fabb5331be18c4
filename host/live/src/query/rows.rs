//! A query's rows as text: a table for a person, or JSON lines.

use dsm_formats::{Encoder, Format, Writing};
use dsm_runtime::tuple::Tuples;
use dsm_runtime::{Network, Schema, Type, Value, time};
use jiff::tz::TimeZone;

/// How a query's rows are written.
#[derive(Clone, Copy, PartialEq)]
pub enum RowFormat {
    JsonLines,
    /// With times in the network's zone.
    Table,
}

pub(crate) enum RowWriter {
    Json(Box<Encoder>),
    /// Rows come without end, so a column that has to grow does so under a new heading.
    Table {
        schema: Schema,
        zone: TimeZone,
        widths: Vec<usize>,
    },
}

impl RowWriter {
    pub fn new(schema: &Schema, network: &Network, format: RowFormat) -> Self {
        if format == RowFormat::JsonLines {
            return Self::Json(Box::new(Encoder::new(Writing::new(Format::JSON), schema)));
        }
        let zone = network.packages.get("").and_then(|package| time::zone(package.zone.as_deref()?));
        Self::Table { schema: schema.clone(), zone: zone.unwrap_or(TimeZone::UTC), widths: Vec::new() }
    }

    /// `rows` holds tuples, end to end.
    pub fn text(&mut self, rows: &[u8]) -> String {
        match self {
            Self::Json(encoder) => {
                let mut text = Vec::new();
                // JSON holds any tuple.
                Tuples::new(rows).for_each(|tuple| _ = encoder.encode(tuple, &mut text));
                String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
            }
            Self::Table { .. } if rows.is_empty() => String::new(),
            Self::Table { schema, zone, widths } => {
                let cells = |tuple: dsm_runtime::tuple::Tuple<'_>| {
                    tuple.values(schema).map(|value| cell(&value, zone)).collect()
                };
                let heading: Vec<String> = schema.names().map(without_controls).collect();
                let lines: Vec<Vec<String>> = std::iter::once(heading).chain(Tuples::new(rows).map(cells)).collect();
                let before = widths.clone();
                widths.resize(schema.fields().len(), 0);
                for (column, cell) in lines.iter().flat_map(|line| line.iter().enumerate()) {
                    widths[column] = widths[column].max(cell.chars().count());
                }
                lines.iter().skip(usize::from(before == *widths)).map(|line| aligned(line, schema, widths)).collect()
            }
        }
    }
}

/// Text that cannot drive a terminal.
pub fn without_controls(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn cell(value: &Value<'_>, zone: &TimeZone) -> String {
    match value {
        Value::Time(ms) => zone.to_datetime(time::timestamp(*ms)).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        Value::Text(text) => without_controls(text),
        other => other.to_string(),
    }
}

fn aligned(cells: &[String], schema: &Schema, widths: &[usize]) -> String {
    let pad = |((cell, field), width): ((&String, &dsm_runtime::Field), &usize)| match field.ty {
        Type::Int | Type::Float | Type::Duration => format!("{}{cell}", " ".repeat(width - cell.chars().count())),
        _ => format!("{cell}{}", " ".repeat(width - cell.chars().count())),
    };
    let line = cells.iter().zip(schema.fields()).zip(widths).map(pad).collect::<Vec<_>>().join("  ");
    format!("{}\n", line.trim_end())
}
