//! Passes sockets and their threads from a connector to its replacement.

use dsm_runtime::{Context, Result, Services};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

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
    shared_through(&context.services, key, make)
}

/// As [`shared`], for what a process can have only once, such as a serial port.
pub(crate) fn shared_in_process<T: Send + Sync + 'static>(
    key: &str,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    static SERVICES: LazyLock<Services> = LazyLock::new(Services::default);
    shared_through(&SERVICES, key, make)
}

fn shared_through<T: Send + Sync + 'static>(
    services: &Services,
    key: &str,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let endpoints = services.get::<Endpoints<T>>();
    let mut endpoints = endpoints.0.lock();
    endpoints.retain(|_, endpoint| endpoint.strong_count() > 0);
    if let Some(endpoint) = endpoints.get(key).and_then(Weak::upgrade) {
        return Ok(endpoint);
    }
    let endpoint = Arc::new(make()?);
    endpoints.insert(key.into(), Arc::downgrade(&endpoint));
    Ok(endpoint)
}
