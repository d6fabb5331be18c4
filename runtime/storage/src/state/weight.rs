//! Estimates the memory that a value holds, from what it would save.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

/// Saved numbers are packed. In memory each takes a word at least.
const WORD: usize = 8;

struct Scale(usize);

impl Flavor for Scale {
    type Output = usize;

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0 += WORD + bytes.len();
        Ok(())
    }

    fn try_push(&mut self, _: u8) -> postcard::Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.0)
    }
}

pub(super) fn of(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, Scale(0)).unwrap_or(0)
}
