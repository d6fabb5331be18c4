//! Writes each tuple as a row.

use super::CsvOptions;
use crate::Writing;
use crate::codec::{RecordWriter, Unwritable};
use crate::codecs::json::nested_json;
use crate::convert::is_formula;
use crate::scalars::{ScalarWriter, TimeFormatter};
use dsm_runtime::Schema;
use dsm_runtime::tuple::{Tuple, short, tag};

pub(super) struct CsvWriter {
    schema: Schema,
    has_header: bool,
    separator: u8,
    /// The separator can occur in a number or a time.
    quotes_all: bool,
    times: TimeFormatter,
    /// One for each field.
    scalars: Vec<ScalarWriter>,
}

impl CsvWriter {
    pub fn new(writing: &Writing, schema: &Schema) -> Self {
        let options: CsvOptions = writing.options.get();
        let separator = options.separator.unwrap_or(b',');
        Self {
            schema: schema.clone(),
            has_header: options.header,
            separator,
            quotes_all: matches!(separator, b'.' | b'-' | b'+' | b':'),
            times: TimeFormatter::new(writing),
            scalars: schema.fields().iter().map(|field| ScalarWriter::new(field.ty)).collect(),
        }
    }
}

impl RecordWriter for CsvWriter {
    fn header(&self, out: &mut Vec<u8>) {
        if self.has_header {
            for name in self.schema.names() {
                csv_text(name.as_bytes(), self.separator, out);
                out.push(self.separator);
            }
            end_row(out);
        }
    }

    #[inline]
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let mut cells = tuple.cells(&self.schema);
        for (field, scalars) in self.schema.fields().iter().zip(&mut self.scalars) {
            let Some(cell) = cells.next() else { break };
            match cell.tag {
                tag::STRING => csv_text(cell.bytes(), self.separator, out),
                tag::NULL | tag::UNKNOWN => {}
                tag::DATETIME if !self.times.is_iso() => csv_text(self.times.by_pattern(cell), self.separator, out),
                tag::BINARY => csv_text(cell.value(field.ty).to_string().as_bytes(), self.separator, out),
                tag::DOCUMENT | tag::ARRAY => {
                    let mut json = Vec::new();
                    nested_json(&cell.value(field.ty), &mut self.times, &mut json);
                    csv_text(&json, self.separator, out);
                }
                _ => {
                    if self.quotes_all {
                        out.push(b'"');
                    }
                    scalars.write(cell, out);
                    if self.quotes_all {
                        out.push(b'"');
                    }
                }
            }
            out.push(self.separator);
        }
        end_row(out);
        Ok(())
    }
}

/// Turns the last separator into a line end. There is one, since every schema has `ts`.
#[inline]
fn end_row(out: &mut [u8]) {
    if let Some(last) = out.last_mut() {
        *last = b'\n';
    }
}

/// Text with any usual separator is quoted, since a spreadsheet that splits on another could find a formula inside it.
fn csv_text(text: &[u8], separator: u8, out: &mut Vec<u8>) {
    let is_special = |&byte: &u8| byte == separator || matches!(byte, b'"' | b',' | b';' | b'\t' | b'\n' | b'\r');
    let needs_guard = is_formula(text);
    if !needs_guard && text.trim_ascii().len() == text.len() && !text.iter().any(is_special) {
        return short::append(out, text);
    }
    out.extend_from_slice(if needs_guard { b"\"'" } else { b"\"" });
    for &byte in text {
        out.push(byte);
        out.extend((byte == b'"').then_some(byte));
    }
    out.push(b'"');
}
