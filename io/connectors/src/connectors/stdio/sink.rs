//! Standard output. It is an operator that prints, so that the runtime orders its lines by time among other writers'.

use dsm_formats::{Encoder, Unwritable};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Operator, Output, Result, Timing};

pub(crate) struct StandardOutput {
    encoder: Encoder,
    /// The header, until it has been printed.
    header: Vec<u8>,
}

impl StandardOutput {
    pub fn new(encoder: Encoder) -> Self {
        let mut header = Vec::new();
        encoder.header(&mut header);
        Self { encoder, header }
    }

    #[inline]
    fn print_header(&mut self, out: &mut Output) {
        if !self.header.is_empty() {
            out.print(|buffer| buffer.append(&mut self.header));
        }
    }
}

impl Operator for StandardOutput {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    #[inline]
    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        self.print_header(out);
        let mut written = Ok(());
        out.print(|buffer| written = self.encoder.encode(tuple, buffer));
        written.or_else(|Unwritable(reason)| out.reject(tuple, self.encoder.schema(), reason))
    }

    fn finish(&mut self, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        self.print_header(out);
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(self.header.clone())
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.header = saved.into();
        Ok(())
    }
}
