//! The short cut for an operator that takes [readings](Operator::reading). One short loop finds the fields of many tuples, the next
//! their rows, and the last applies them. So the processor works on several tuples at once.

use super::{Driver, FORESEEN};
use crate::tuple::{ReadingFields, Tuple, Tuples};
use crate::{Clock, Operator, Output, Result, Schema};

#[derive(Clone, Copy)]
struct Reading<'a> {
    tuple: Tuple<'a>,
    key: &'a [u8],
    value: f64,
}

/// Fills `readings` from the first tuples, and gives how many there were.
#[inline(never)]
fn find_readings<'a>(fields: &ReadingFields, tuples: Tuples<'a>, readings: &mut [Reading<'a>]) -> usize {
    let mut found = 0;
    for (reading, tuple) in readings.iter_mut().zip(tuples) {
        // No row has the empty key here, so a tuple that lacks either field goes the long way.
        let (key, value) = fields.of(tuple).unwrap_or_default();
        *reading = Reading { tuple, key, value };
        found += 1;
    }
    found
}

impl<O: Operator> Driver<O> {
    /// As [`Task::run`](super::Task::run).
    #[inline(never)]
    pub(super) fn run_readings(
        &mut self,
        input: usize,
        schema: &Schema,
        tuples: &mut Tuples<'_>,
        out: &mut Output,
    ) -> Result<u64> {
        let mut count = 0;
        let mut readings = [Reading { tuple: Tuple::new(&[]), key: &[], value: 0.0 }; FORESEEN];
        let mut hashes = [0; FORESEEN];
        while !out.full && !tuples.bytes().is_empty() {
            let Some(fields) = self.operator.reading_fields() else { break };
            let found = find_readings(fields, tuples.clone(), &mut readings);
            hashes.iter_mut().zip(&readings[..found]).for_each(|(hash, reading)| *hash = self.table.hash(reading.key));
            let rows = self.likely_rows(&hashes[..found]);
            let mut done = 0;
            while done < found {
                done += self.take_readings(&readings[done..found], &rows[done..], out);
                let Some(Reading { tuple, .. }) = readings[..found].get(done) else { break };
                if self.run_each(input, schema, &mut Tuples::new(tuple.bytes()), false, out)? == 0 {
                    break;
                }
                done += 1;
            }
            let size: usize = readings[..done].iter().map(|reading| reading.tuple.bytes().len()).sum();
            (*tuples, count) = (Tuples::new(&tuples.bytes()[size..]), count + done as u64);
        }
        Ok(count)
    }

    /// Gives how many of the first readings the operator has taken by its short cut.
    #[inline(never)]
    fn take_readings(&mut self, readings: &[Reading<'_>], rows: &[u32], out: &mut Output) -> usize {
        if out.clock == Clock::START {
            return 0;
        }
        let bound = self.table.timer_bound();
        let is_left = |(&Reading { tuple, key, value }, &row): (&Reading<'_>, &u32)| {
            let ts = tuple.ts();
            let at = Clock::of_tuple(ts);
            if at < out.clock || at >= bound {
                return true;
            }
            (out.now, out.clock) = (ts, at);
            !self.table.change_likely(
                row,
                key,
                #[inline(always)]
                |state| self.operator.reading(tuple, value, state, out),
            )
        };
        readings.iter().zip(rows).position(is_left).unwrap_or(readings.len())
    }
}
