//! What a plugin handed back in one callback, and its validation.

use super::library::Kind;
use crate::tuple::{Origin, Tuple};
use crate::{Error, Reporter, Result, Schema};

/// The most bytes that one callback hands back.
const MAX_BYTES: usize = 64 << 20;
/// What an item costs besides its bytes.
const OVERHEAD: usize = 48;

#[derive(Default)]
pub(super) struct Reply {
    /// The parameter at fault, which may be empty, and the cause.
    pub failure: Option<(String, String)>,
    pub outputs: Vec<Vec<(String, u32)>>,
    pub batches: Vec<(usize, Vec<u8>)>,
    pub saved: Option<Vec<u8>>,
    pub timer: Option<i64>,
    /// Each record, and the reason.
    pub rejects: Vec<(String, String)>,
    pub warnings: Vec<String>,
    /// The milliseconds until a source's next poll; none if it has ended.
    pub pause: Option<u64>,
    pub size: usize,
}

impl Reply {
    pub fn fail(&mut self, cause: String) {
        self.failure.get_or_insert((String::new(), cause));
    }

    /// Whether there is room for an item of this size. If not, the callback fails.
    pub fn admits(&mut self, size: usize) -> bool {
        self.size = self.size.saturating_add(size).saturating_add(OVERHEAD);
        if self.size > MAX_BYTES {
            self.fail(format!("it handed back more than {} MiB in one call", MAX_BYTES >> 20));
        }
        self.failure.is_none()
    }

    /// Passes on its warnings and rejects.
    pub fn report(&mut self, reporter: &Reporter) -> Result<()> {
        self.warnings.drain(..).for_each(|warning| reporter.warn("warnings", || warning));
        let origin = |raw| Origin { source: reporter.name().into(), line: None, raw };
        self.rejects.drain(..).try_for_each(|(record, reason)| reporter.reject(&origin(record), &reason))
    }

    /// Gives `take` each tuple that fits its output. One that does not is an error.
    pub fn tuples(
        &self,
        kind: &Kind,
        outputs: &[Schema],
        mut take: impl FnMut(usize, Tuple<'_>) -> Result<()>,
    ) -> Result<()> {
        let bad = |cause: String| Error::new(kind.blame(&format!("it emitted a bad tuple: {cause}")));
        for (output, batch) in &self.batches {
            let schema = outputs.get(*output).ok_or_else(|| bad(format!("it has no output with index {output}")))?;
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                let size = rest.first_chunk().map_or(usize::MAX, |size| u32::from_le_bytes(*size) as usize);
                let bytes = rest.split_off(..size).ok_or_else(|| bad("it is cut short".into()))?;
                take(*output, Tuple::checked(bytes, schema).map_err(bad)?)?;
            }
        }
        Ok(())
    }

    /// For a callback that cannot emit: reports, and gives what it saved.
    pub fn settle(mut self, kind: &Kind, reporter: &Reporter) -> Result<Option<Vec<u8>>> {
        if !self.batches.is_empty() {
            return Err(Error::new(kind.blame("it emitted tuples in a callback that cannot")));
        }
        self.report(reporter).map(|()| self.saved)
    }
}
