//! Reads a sample with some declaration.

use super::{Result, Sample};
use crate::{DecodeError, Decoder, Format, Reading, Step};
use dsm_runtime::expr::Declared;
use dsm_runtime::text::Encoding;
use dsm_runtime::{Error, Field, Problem, Schema, Value};
use jiff::tz::TimeZone;
use std::sync::Arc;

pub(super) struct Trial<'a> {
    pub sample: Sample<'a>,
    pub format: Format,
    pub header: bool,
    pub encoding: &'static Encoding,
    pub zone: TimeZone,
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
        let unreadable = |problem: Problem| DecodeError::unreadable(self.sample.name, Error::new(problem.to_string()));
        let reading = reading.map_err(unreadable)?;
        let reading = Arc::new(Reading {
            format: Some(self.format),
            encoding: self.encoding,
            zone: self.zone.clone(),
            time_format: self.sample.settings.time_format.map(String::from),
            date_advice: self.sample.settings.date_advice.unwrap_or(reading.date_advice),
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
                Step::Ambiguity(ambiguity) => {
                    let mut lookahead = start().looking_ahead();
                    while !lookahead.conventions().answers(ambiguity)
                        && !matches!(lookahead.step()?, Step::Starved | Step::End)
                    {}
                    decoder.settle(ambiguity, lookahead.conventions())?;
                }
                Step::Reject => {}
                Step::Starved | Step::End => return Ok(read),
            }
        }
    }
}
