//! Where the results of a request go.

use std::ops::ControlFlow;

/// Takes the output of a query, an export or a console's entry, as it comes.
pub trait Recipient {
    /// Gives `Break` once nobody reads any more, which ends a query or an export without an error.
    fn output(&mut self, bytes: &[u8]) -> dsm_runtime::Result<ControlFlow<()>>;

    /// Takes a warning that is ready to show.
    fn warn(&mut self, text: &str);
}
