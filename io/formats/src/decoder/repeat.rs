//! Decodes a run of records that are like the last, through a [`RecordTemplate`]. The result is the same as that of steps.

use super::{Decoder, Parser};
use crate::MAX_RECORD;
use crate::buffer::is_line_end;
use crate::codecs::json::is_between_records;
use crate::convert::RecordTemplate;
use dsm_runtime::Intake;
use dsm_runtime::tuple::Batch;
use std::ops::RangeInclusive;

/// The most records between two tries to learn a template. It bounds what an input without a pattern pays for them.
const MAX_PAUSE: u32 = 1024;
/// The most bytes between two records that a template takes in.
const MAX_LEAD: usize = 64;

#[derive(Default)]
pub(super) struct Repeater {
    /// With the lines that each record ends.
    template: Option<(RecordTemplate, u64)>,
    /// How many tries have failed since it last learned, and how many make it learn anew.
    misses: u32,
    patience: u32,
}

impl Decoder {
    /// To be called just after a step that gave a tuple. Admits the next records that are laid out like that one, on time,
    /// and stamped no later than `latest`. The step's tuple and origin are then no longer the last.
    #[inline]
    pub fn admit_alike(&mut self, intake: &mut Intake, latest: i64) {
        intake.admit_in_place(|batch, clock, room| self.repeat(batch, room, clock..=latest));
    }

    /// As [`admit_alike`](Self::admit_alike), into about `room` bytes of a batch. Gives the last stamp, or the start of the range if
    /// there was none.
    pub fn repeat(&mut self, batch: &mut Batch, room: usize, stamps: RangeInclusive<i64>) -> i64 {
        if self.repeater.misses >= self.repeater.patience {
            let patience = (2 * self.repeater.patience).clamp(2, MAX_PAUSE);
            self.repeater = Repeater { template: self.learn(), misses: 0, patience };
        }
        let before = batch.len();
        let mut last = *stamps.start();
        if let Some((template, lines)) = &mut self.repeater.template {
            let rest = self.buffer.rest();
            let size = &mut 0;
            (*size, last) =
                template.run(&mut self.converter, &rest[..rest.len().min(MAX_RECORD)], (batch, room), stamps);
            if *size > 0 {
                self.buffer.advance_lines(*size, *lines * (batch.len() - before) as u64);
            }
        }
        let count = batch.len() - before;
        let Repeater { misses, patience, .. } = &mut self.repeater;
        self.tuples += count as u64;
        match count {
            0 => *misses += 1,
            1..16 => *misses = 0,
            _ => (*misses, *patience) = (0, 4),
        }
        last
    }

    #[cold]
    fn learn(&self) -> Option<(RecordTemplate, u64)> {
        let record = self.buffer.record();
        let rest = self.buffer.rest();
        if self.converter.reading.each.is_some() || record.iter().any(|&byte| is_line_end(byte)) {
            return None;
        }
        let (outline, is_between): (_, fn(u8) -> bool) = match &self.parser {
            Parser::Json(json) => (json.outline(record)?, is_between_records),
            Parser::Csv(csv) => (csv.outline(record)?, is_line_end),
            _ => return None,
        };
        let lead = &rest[..rest.iter().take(MAX_LEAD).position(|&byte| !is_between(byte))?];
        let lines = lead.iter().filter(|&&byte| is_line_end(byte)).count()
            - lead.windows(2).filter(|pair| pair == b"\r\n").count();
        Some((RecordTemplate::new(&self.converter, lead, record, &outline)?, lines as u64))
    }
}
