//! A source's rejects, as the stream that `rejects(source)` reads.
//!
//! A reject is stamped with the source's clock, which on a file depends only on the records before it.

use crate::contract::plan::rejects_schema;
use crate::tuple::{Batch, Cursor, Freshness, Late, Origin, restamp};
use crate::{Intake, Result, time};

/// The rejects that have yet to be sent on.
#[derive(Default)]
pub(crate) struct Rejected {
    /// An operator reads them. Otherwise they are neither kept nor journalled.
    pub is_wanted: bool,
    pub batch: Batch,
}

impl Intake {
    /// Sets aside a record that cannot be read, or reports one that has lost a value. It fails under `--strict`.
    #[cold]
    pub fn reject(&mut self, origin: &Origin, reason: &str) -> Result<()> {
        self.reporter.reject_at(origin, reason, (!self.admission.live).then_some(self.order.clock))?;
        let is_repeated = self.sorts_again() || self.delivery.repeat.is_some();
        if self.rejected.is_wanted && !is_repeated {
            let texts = self.reporter.redacted_reject(origin, reason);
            let texts = texts.each_ref().map(String::as_str);
            self.log.iter_mut().for_each(|log| log.reject(texts));
            self.keep_reject(texts);
        }
        Ok(())
    }

    /// Takes a reject's reason, record and place.
    pub(crate) fn keep_reject(&mut self, texts: [&str; 3]) {
        let clock = self.order.clock;
        if self.is_catching_up() {
            let age = (self.now() - self.admission.lateness - clock).max(0);
            self.rejected.batch.mark_next(Late { freshness: Freshness::Age(age), ..Late::at(clock) });
        }
        let schema = rejects_schema();
        texts.into_iter().fold(&mut self.rejected.batch.write(&schema, clock), |writer, text| writer.text(text));
    }

    /// The rejects that can go now. Those from before the first clock get it as their stamp, if it is known by now.
    pub(crate) fn sendable_rejects(&mut self) -> Option<&mut Batch> {
        let is_early = self.rejected.batch.iter().next()?.ts() == time::MIN;
        if self.sorts() && self.order.sorted == 0 {
            // After a restore the input is read again, and only a delivered tuple tells that its rejects have gone.
            return None;
        }
        if let Some(first) = self.first.filter(|_| is_early) {
            self.rejected.batch = self.rejected.batch.rewritten(Cursor::default(), 0, |tuple, buffer| {
                let start = buffer.len();
                buffer.extend_from_slice(tuple.bytes());
                restamp(&mut buffer[start..], tuple.ts().max(first));
            });
        }
        Some(&mut self.rejected.batch)
    }
}
