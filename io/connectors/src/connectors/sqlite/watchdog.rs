//! Interrupts a query that gives no row for too long.

use crate::connectors::sql::SqlError;
use dsm_runtime::{Error, Result, time};
use rusqlite::{Connection, ErrorCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

/// How often within the timeout it looks for progress.
const LOOKS: u32 = 8;

pub(super) struct Watchdog {
    has_progressed: Arc<AtomicBool>,
    timeout: Duration,
    /// Dropping it ends the thread.
    _stop: Sender<()>,
}

impl Watchdog {
    pub fn start(connection: &Connection, timeout: Duration) -> Result<Self> {
        let handle = connection.get_interrupt_handle();
        let has_progressed = Arc::new(AtomicBool::new(false));
        let progress = has_progressed.clone();
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            let mut idle_looks = 0;
            while stopped.recv_timeout(timeout / LOOKS) == Err(RecvTimeoutError::Timeout) {
                idle_looks = if progress.swap(false, Relaxed) { 0 } else { idle_looks + 1 };
                if idle_looks >= LOOKS {
                    handle.interrupt();
                }
            }
        };
        let thread = std::thread::Builder::new().name("dsm-sql".into());
        thread.spawn(watch).map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(Self { has_progressed, timeout, _stop: stop })
    }

    pub fn note_progress(&self) {
        self.has_progressed.store(true, Relaxed);
    }

    pub fn explain(&self, error: rusqlite::Error) -> SqlError {
        if error.sqlite_error_code() != Some(ErrorCode::OperationInterrupted) {
            return error.into();
        }
        let span = time::duration_text(self.timeout.as_millis() as i64);
        SqlError::Unavailable(format!("the query gave no row in {span}; `timeout:` allows it longer"))
    }
}
