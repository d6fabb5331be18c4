//! Ends an evaluation from another thread.
//!
//! The evaluator's own token is looked at only when a triple is read, and a product of tables in memory reads none. But every
//! join copies terms, so that is where a cancelled thread unwinds. An update has changed nothing while it is evaluated.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static CANCELLED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Has the calling thread unwind, without a message, if it evaluates once this flag is set.
pub fn cancel_on(flag: Arc<AtomicBool>) {
    CANCELLED.with(|cancelled| drop(cancelled.set(flag)));
}

#[inline]
pub(super) fn check() {
    if CANCELLED.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed))) {
        std::panic::resume_unwind(Box::new(()));
    }
}
