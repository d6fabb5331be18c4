//! What a plugin handed back in one callback, and its validation.

use super::instance::Event;
use super::library::Kind;
use crate::tuple::{Origin, Tuple};
use crate::{Error, Reporter, Result, Schema};
use dsm_plugin::abi;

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
                take(*output, Tuple::checked(bytes, schema).map_err(|cause| bad(cause.to_string()))?)?;
            }
        }
        Ok(())
    }

    /// For a callback that cannot emit: reports, and gives what it saved.
    pub fn settle(mut self, reporter: &Reporter) -> Result<Option<Vec<u8>>> {
        self.report(reporter).map(|()| self.saved)
    }

    /// A complaint about anything that it did which has no meaning in this callback. No event stands for `create`.
    pub fn misplaced(&self, event: Option<Event<'_>>, role: u32) -> Option<String> {
        let runs = !matches!(event, None | Some(Event::Open));
        let uses = [
            ("add_output", !self.outputs.is_empty(), event.is_none()),
            ("emit", !self.batches.is_empty(), runs && role != abi::SINK),
            ("save", self.saved.is_some(), runs),
            ("set_timer", self.timer.is_some(), runs && role == abi::OPERATOR),
            ("reject", !self.rejects.is_empty(), event.is_some()),
        ];
        let (name, ..) = uses.into_iter().find(|&(_, used, allowed)| used && !allowed)?;
        Some(format!("it called `{name}` in a callback that cannot"))
    }
}
