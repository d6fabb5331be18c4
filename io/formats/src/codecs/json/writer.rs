//! Writes each tuple as an object on one line.

use super::scan::plain_run;
use crate::Writing;
use crate::codec::{RecordWriter, Unwritable};
use crate::scalars::{ScalarWriter, TimeFormatter};
use dsm_runtime::tuple::{Cell, Tuple, short, tag};
use dsm_runtime::{Field, Schema, Value};

pub(super) struct JsonWriter {
    schema: Schema,
    /// For each field, what goes before its value.
    fields: Vec<(Vec<u8>, ScalarWriter)>,
    times: TimeFormatter,
}

impl JsonWriter {
    pub fn new(writing: &Writing, schema: &Schema) -> Self {
        let field = |(index, field): (usize, &Field)| {
            let mut prefix = vec![if index == 0 { b'{' } else { b',' }];
            json_string(field.name.as_bytes(), &mut prefix);
            prefix.push(b':');
            (prefix, ScalarWriter::new(field.ty))
        };
        let fields = schema.fields().iter().enumerate().map(field).collect();
        Self { schema: schema.clone(), fields, times: TimeFormatter::new(writing) }
    }
}

impl RecordWriter for JsonWriter {
    #[inline]
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        // A zip of the cells is not inlined, which costs a tenth of the speed.
        let mut cells = tuple.cells(&self.schema);
        for (field, (prefix, scalars)) in self.schema.fields().iter().zip(&mut self.fields) {
            let Some(cell) = cells.next() else { break };
            short::append(out, prefix);
            match cell.tag {
                tag::STRING => json_string(cell.bytes(), out),
                tag::NULL | tag::UNKNOWN => out.extend_from_slice(b"null"),
                tag::DATETIME if self.times.is_iso() => {
                    out.push(b'"');
                    scalars.write(cell, out);
                    out.push(b'"');
                }
                tag::DATETIME => json_string(self.times.by_pattern(cell), out),
                tag::DOCUMENT | tag::ARRAY | tag::BINARY => nested_json(&cell.value(field.ty), &mut self.times, out),
                _ => scalars.write(cell, out),
            }
        }
        short::append(out, b"}\n");
        Ok(())
    }
}

/// Appends any value, with its times as the output writes them.
#[inline(never)]
pub(crate) fn nested_json(value: &Value<'_>, times: &mut TimeFormatter, out: &mut Vec<u8>) {
    match value {
        Value::List(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                nested_json(item, times, out);
            }
            out.push(b']');
        }
        Value::Record(record) => {
            for (index, (name, member)) in record.entries().enumerate() {
                out.push(if index == 0 { b'{' } else { b',' });
                json_string(name.as_bytes(), out);
                out.push(b':');
                nested_json(member, times, out);
            }
            out.push(b'}');
        }
        Value::Time(ms) => json_string(times.by_pattern(Cell { tag: tag::DATETIME, payload: &ms.to_le_bytes() }), out),
        other => out.extend_from_slice(other.to_json().to_string().as_bytes()),
    }
}

#[inline]
fn json_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(plain_run(text));
        short::append(out, plain);
        let Some((&byte, rest)) = rest.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.extend_from_slice(&[
                b'\\',
                b'u',
                b'0',
                b'0',
                b'0' + (byte >> 4),
                b"0123456789abcdef"[usize::from(byte & 15)],
            ]),
        }
        text = rest;
    }
}
