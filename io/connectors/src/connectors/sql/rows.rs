//! Turns the rows of a [`Snapshot`] into tuples.

use super::snapshot::Snapshot;
use crate::STEPS_IN_A_POLL;
use crate::delivery::digest;
use dsm_formats::{Ambiguity, Datum, Decoder, Reading, Step};
use dsm_runtime::{Intake, Reporter, Result};
use std::sync::Arc;

pub(super) struct Rows {
    snapshot: Arc<Snapshot>,
    reading: Arc<Reading>,
    decoder: Decoder,
    block: Vec<u8>,
    /// Where in the block the next row starts.
    at: usize,
    next_block: u64,
    /// A hash of all the rows so far.
    digest: u64,
}

impl Rows {
    pub fn new(snapshot: Arc<Snapshot>, reading: Arc<Reading>) -> Self {
        let decoder = Decoder::new(&reading, &snapshot.place);
        Self { snapshot, reading, decoder, block: Vec::new(), at: 0, next_block: 0, digest: 0 }
    }

    /// The same rows, from the first.
    pub fn rewound(&self) -> Self {
        Self::new(self.snapshot.clone(), self.reading.clone())
    }

    pub fn place(&self) -> &str {
        &self.snapshot.place
    }

    /// How many rows have been read, and their hash.
    pub fn passed(&self) -> (u64, u64) {
        (self.decoder.rows(), self.digest)
    }

    pub fn has_more(&self) -> bool {
        self.at < self.block.len() || self.next_block < self.snapshot.size
    }

    /// The bytes read, and the bytes in all.
    pub fn progress(&self) -> (u64, u64) {
        (self.next_block, self.snapshot.size)
    }

    /// Fails if there are rows, and none gives a tuple.
    pub fn check(&self) -> Result<()> {
        let mut rows = self.rewound();
        while rows.step()? == Step::Reject {}
        rows.decoder.verdict()
    }

    /// Reads on until this many rows have been read, or to the end.
    pub fn skip_to(&mut self, count: u64) -> Result<()> {
        while self.decoder.rows() < count && self.step()? != Step::End {}
        Ok(())
    }

    /// Admits tuples until the intake is full.
    pub fn admit(&mut self, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        for _ in 0..STEPS_IN_A_POLL {
            if intake.is_full() || !self.has_more() {
                break;
            }
            let step = self.step()?;
            self.decoder.report(step, intake, reporter)?;
            if matches!(step, Step::Tuple | Step::Flawed) {
                intake.admit(self.decoder.tuple(), || self.decoder.origin())?;
            }
        }
        Ok(())
    }

    /// Converts the next row, and settles what is ambiguous in it.
    fn step(&mut self) -> Result<Step> {
        while self.has_more() {
            if self.at == self.block.len() {
                self.next_block = self.snapshot.read_block(self.next_block, &mut self.block)?;
                self.at = 0;
            }
            let (row, rest) = postcard::take_from_bytes::<Vec<Datum<'_>>>(&self.block[self.at..])?;
            let end = self.block.len() - rest.len();
            match self.decoder.convert_row(&self.snapshot.layout, |column| row[column]) {
                Step::Ambiguity(ambiguity) => self.settle(ambiguity)?,
                step => {
                    self.digest = digest(&[&self.digest.to_le_bytes(), &self.block[self.at..end]]);
                    self.at = end;
                    return Ok(step);
                }
            }
        }
        Ok(Step::End)
    }

    /// As in a file, the other rows decide.
    fn settle(&mut self, ambiguity: Ambiguity) -> Result<()> {
        let mut ahead = self.rewound();
        ahead.decoder = ahead.decoder.looking_ahead();
        while !ahead.decoder.conventions().answers(ambiguity) && ahead.step()? != Step::End {}
        Ok(self.decoder.settle(ambiguity, ahead.decoder.conventions())?)
    }
}
