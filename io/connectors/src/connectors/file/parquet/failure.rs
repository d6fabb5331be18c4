//! Turns the failures of the `parquet` crate into errors. On some damage it panics.

use parquet::errors::ParquetError;
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs work on a file's bytes. A panic in it becomes an error, and is not printed.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> io::Result<T> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                usual(info);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(was_guarded);
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ParquetError::NYI(what))) => {
            Err(io::Error::new(ErrorKind::Unsupported, format!("not supported: {what}")))
        }
        Ok(Err(ParquetError::General(cause) | ParquetError::EOF(cause))) => Err(damaged(cause)),
        Ok(Err(ParquetError::External(cause))) => match cause.downcast::<io::Error>() {
            Ok(error) if error.raw_os_error().is_some() => Err(*error),
            Ok(error) => Err(damaged(error)),
            Err(cause) => Err(damaged(cause)),
        },
        Ok(Err(other)) => Err(damaged(other)),
        Err(panic) => {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(damaged(text.unwrap_or("its data contradicts itself")))
        }
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("it is damaged ({cause})"))
}
