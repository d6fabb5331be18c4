//! `dsm store serve`: the embedded store as an endpoint of the SPARQL 1.1 protocol.
//!
//! [`request`] decides whether a request is let in, [`work`] carries it out, and [`results`] writes the answer.

mod request;
mod results;
mod work;

use super::Store;
use dsm_net::http::{self, Listener, Request};
use dsm_runtime::Result;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, VARY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

const PATH: &str = "/sparql";
const MAX_HEAD: usize = 64 << 10;
/// How many requests are worked on at once.
const WORKERS: usize = 4;
/// The parser and the evaluator recurse. Only what they touch of it takes memory.
const STACK: usize = 64 << 20;
const TEXT: &str = "text/plain; charset=utf-8";

/// A status, and its cause.
type HttpError = (StatusCode, String);

/// Who can do what.
pub struct Access {
    /// The bearer token that updates need. Without one there are none.
    pub token: Option<String>,
    /// The names under which it can be reached, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// How long a request can wait for its turn, and again how long it can run.
    pub timeout: Duration,
}

/// A running endpoint. Dropping it closes its sockets.
pub struct Server(Listener);

struct Service {
    store: Store,
    access: Access,
    workers: Arc<Semaphore>,
}

impl Server {
    /// Serves a store at `host:port`. `warn` hears of peers that are turned away.
    pub fn start(store: Store, address: &str, access: Access, warn: impl Fn(String) + Send + 'static) -> Result<Self> {
        let shared = Arc::new(Service { store, access, workers: Arc::new(Semaphore::new(WORKERS)) });
        let serve = move |stream| {
            let shared = shared.clone();
            http::converse(stream, MAX_HEAD, move |request| respond(request, shared.clone()))
        };
        Listener::start(address, warn, serve).map(Self)
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}{PATH}", self.0.address)
    }
}

/// Ends the work on a request that took too long, or whose client has left.
struct Cancel(Arc<AtomicBool>);

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

async fn answer(request: Request, shared: Arc<Service>) -> Result<(&'static str, String), HttpError> {
    let operation = request::read(request, &shared.access).await?;
    let limit = shared.access.timeout;
    let busy = || (StatusCode::SERVICE_UNAVAILABLE, "the store is busy".to_string());
    let turn =
        timeout(limit, shared.workers.clone().acquire_owned()).await.ok().and_then(Result::ok).ok_or_else(busy)?;
    let cancel = Cancel(Arc::default());
    let (sender, mut outcome) = oneshot::channel();
    let cancelled = cancel.0.clone();
    let is_update = operation.is_update;
    let work = move || {
        super::graph::cancel_on(cancelled);
        let _ = sender.send(work::perform(&operation, &shared.store));
        drop(turn);
    };
    std::thread::Builder::new().name("dsm-query".into()).stack_size(STACK).spawn(work).map_err(|_| busy())?;
    // Not 503, since asking again would not help.
    let failed = |cause: String| (StatusCode::INTERNAL_SERVER_ERROR, cause);
    if let Ok(outcome) = timeout(limit, &mut outcome).await {
        return outcome.map_err(|_| failed("the store failed".into()))?;
    }
    drop(cancel);
    // An update that is past its `WHERE` goes through, and its client must know.
    if is_update && let Ok(Ok(done)) = outcome.await {
        return Ok(done);
    }
    Err(failed(format!("it took more than {limit:?}")))
}

async fn respond(request: Request, shared: Arc<Service>) -> Response<String> {
    let (status, media_type, text) = match answer(request, shared).await {
        Ok(("", _)) => (StatusCode::NO_CONTENT, TEXT, String::new()),
        Ok((media_type, text)) => (StatusCode::OK, media_type, text),
        Err((status, cause)) => (status, TEXT, cause + "\n"),
    };
    let extra = match status {
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
        StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "GET, POST"),
        StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
        _ => (VARY, "Accept"),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    for (name, value) in [extra, (CONTENT_TYPE, media_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
