//! The thread that waits on an endpoint's sockets.

use dsm_model::{Error, Result};
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::oneshot;

/// How long tasks go on after the stop, so that answers already decided are written.
const GRACE: Duration = Duration::from_millis(20);

/// A thread that runs a task and those that it spawns. Dropping it closes their sockets and ends the thread.
pub struct Worker(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Worker {
    /// `make` runs on the calling thread, where it can bind a socket and fail.
    pub fn start<F: Future<Output = ()> + Send + 'static>(make: impl FnOnce() -> Result<F>) -> Result<Self> {
        Self::start_with(|| Ok((make()?, ()))).map(|(worker, ())| worker)
    }

    /// As [`start`](Self::start), where `make` also gives something for the caller to keep, such as the socket.
    pub fn start_with<F: Future<Output = ()> + Send + 'static, T>(
        make: impl FnOnce() -> Result<(F, T)>,
    ) -> Result<(Self, T)> {
        let failed = |error| Error::io("cannot start a thread", &error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (task, kept) = {
            let _inside = runtime.enter();
            make()?
        };
        runtime.spawn(task);
        let (stop, stopped) = oneshot::channel();
        let run = move || {
            runtime.block_on(async {
                let _ = stopped.await;
                tokio::time::sleep(GRACE).await;
            });
            // A name lookup cannot be called back, and must not hold up a change.
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("dsm-socket".into()).spawn(run).map_err(failed)?;
        Ok((Self(Some((stop, thread))), kept))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
