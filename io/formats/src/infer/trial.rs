//! Reads a sample with some declaration.

use super::Sample;
use crate::{Decoder, Format, Reading, Step};
use dsm_runtime::expr::Declared;
use dsm_runtime::{Error, Field, Result, Schema, Value};
use std::sync::Arc;

pub(super) struct Trial<'a> {
    pub sample: Sample<'a>,
    pub format: Format,
    pub header: bool,
}

#[derive(Default)]
pub(super) struct Read {
    /// The values of each declared field.
    pub columns: Vec<Vec<Value<'static>>>,
    pub faults: usize,
    pub first_fault: Option<String>,
}

impl Trial<'_> {
    pub fn read(&self, fields: &[Declared]) -> Result<Read> {
        let payload = fields.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty));
        let reading = Schema::new(payload).and_then(|schema| Reading::new(schema, fields, self.header));
        let reading = reading.map_err(|problem| Error::new(format!("{}: {problem}", self.sample.name)))?;
        let reading = Arc::new(Reading {
            format: Some(self.format),
            time_format: self.sample.time_format.map(String::from),
            date_advice: self.sample.date_advice.unwrap_or(reading.date_advice),
            ..reading
        });
        let start = || {
            let mut decoder = Decoder::new(&reading, self.sample.name);
            decoder.feed(self.sample.bytes);
            if self.sample.is_whole {
                decoder.end();
            }
            decoder
        };
        let (mut decoder, mut read) = (start(), Read { columns: vec![Vec::new(); fields.len()], ..Read::default() });
        loop {
            let step = decoder.step()?;
            if matches!(step, Step::Flawed | Step::Reject) {
                read.faults += 1;
                let line = || decoder.origin().line.unwrap_or_default();
                read.first_fault.get_or_insert_with(|| format!("at line {}: {}", line(), decoder.reason()));
            }
            match step {
                Step::Tuple | Step::Flawed => {
                    let values = decoder.tuple().values(&reading.schema).skip(usize::from(!reading.is_stamped()));
                    read.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value.into_owned()));
                }
                Step::Doubt(doubt) => {
                    let mut scout = start().scouting();
                    while !scout.habits().answers(doubt) && !matches!(scout.step()?, Step::Starved | Step::End) {}
                    decoder.settle(doubt, scout.habits())?;
                }
                Step::Reject => {}
                Step::Starved | Step::End => return Ok(read),
            }
        }
    }
}
