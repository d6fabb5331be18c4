//! The thread that waits on an endpoint's sockets, and the sharing of endpoints across a change.

use dsm_runtime::{Context, Error, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::oneshot;

/// How long tasks go on after the stop, so that answers already decided are written.
const GRACE: Duration = Duration::from_millis(20);

/// A thread that runs a task and those that it spawns. Dropping it closes their sockets and ends the thread.
pub(crate) struct Worker(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Worker {
    /// `make` runs on the calling thread, where it can bind a socket and fail.
    pub fn start<F: Future<Output = ()> + Send + 'static>(make: impl FnOnce() -> Result<F>) -> Result<Self> {
        let failed = |error| Error::io("cannot start a thread", &error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let task = {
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
        Ok(Self(Some((stop, std::thread::Builder::new().name("dsm-socket".into()).spawn(run).map_err(failed)?))))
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

struct Endpoints<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for Endpoints<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// The endpoint that a running connector holds under this key, or else a new one. It lives as long as someone holds it, so
/// it passes from a connector to its replacement, and a refused change leaves it as it was.
pub(crate) fn shared<T: Send + Sync + 'static>(
    context: &Context,
    key: &str,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let endpoints = context.services.get::<Endpoints<T>>();
    let mut endpoints = endpoints.0.lock();
    endpoints.retain(|_, endpoint| endpoint.strong_count() > 0);
    if let Some(endpoint) = endpoints.get(key).and_then(Weak::upgrade) {
        return Ok(endpoint);
    }
    let endpoint = Arc::new(make()?);
    endpoints.insert(key.into(), Arc::downgrade(&endpoint));
    Ok(endpoint)
}
