//! Serves the dashboard, `/metrics` and `/healthz`.
//!
//! [`guard`] decides who is let in, and [`view`], [`detail`], [`plot`], [`why`] and [`metrics`] write the answers.
//! Nothing is sampled or kept here between requests: the page works out rates from the counters.

mod detail;
mod files;
mod guard;
mod inspector;
mod metrics;
mod plot;
mod query;
mod sanitizer;
mod view;
mod why;

use dsm_host::Host;
use dsm_net::http::{self, Listener, Request};
pub use guard::ListenError;

use guard::Guard;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
use query::Query;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// The most bytes in a request. None has a body.
const MAX_HEAD: usize = 16 << 10;
/// How long a request waits for the network, which a change or a checkpoint may hold.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection carries one request, and is dropped after this long, so a client that does not read holds nothing for good.
const LIFETIME: Duration = Duration::from_secs(30);
const WARN_EVERY: Duration = Duration::from_secs(60);

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
/// The page runs only its own scripts, talks only to this server, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// A media type and a body, or else a status and its cause.
type Answer = Result<(&'static str, String), ErrorReply>;
type ErrorReply = (StatusCode, String);

/// A server that listens. Dropping it closes its sockets.
pub struct Dashboard {
    shared: Arc<Shared>,
    listener: Listener,
}

struct Shared {
    guard: Guard,
    /// Empty while the network starts.
    host: OnceLock<Arc<Host>>,
    /// One request at a time works on the network.
    responder: Arc<tokio::sync::Mutex<Responder>>,
    replayer: why::Replayer,
}

struct Responder {
    view: view::View,
    inspector: inspector::Inspector,
    started: jiff::Timestamp,
}

enum Route {
    Health,
    Metrics,
    Network,
    Stats,
    Operator(Query),
    Plot(Query),
}

impl Dashboard {
    /// Listens at `HOST:PORT`, or at a port on loopback. Any other address needs a `token`, and loopback gets a random one.
    /// `hosts` are the names under which
    /// browsers reach it, besides localhost and addresses. `warn` is told of trouble with connections, at most once a minute.
    pub fn listen(
        address: &str,
        token: Option<String>,
        hosts: &[String],
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, ListenError> {
        let (address, guard) = Guard::new(address, token, hosts)?;
        let responder =
            Responder { view: Default::default(), inspector: Default::default(), started: jiff::Timestamp::now() };
        let shared = Arc::new(Shared {
            guard,
            host: OnceLock::new(),
            responder: Arc::new(responder.into()),
            replayer: Default::default(),
        });
        let theirs = shared.clone();
        let warned = Mutex::new(None::<Instant>);
        let warn = move |warning: String| {
            let mut warned = warned.lock();
            if warned.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                *warned = Some(Instant::now());
                warn(&warning);
            }
        };
        let serve = move |stream| {
            let shared = theirs.clone();
            let conversation = http::converse(stream, MAX_HEAD, move |request| respond(request, shared.clone()));
            async move { timeout(LIFETIME, conversation).await.unwrap_or_default() }
        };
        Ok(Self { shared, listener: Listener::start(&address.to_string(), warn, serve).map_err(ListenError::Failed)? })
    }

    /// Where to open the page. A random token is in the fragment, which a browser sends to no server.
    pub fn url(&self) -> String {
        let token = self.shared.guard.random_token().map(|token| format!("#token={token}"));
        format!("http://{}/{}", self.listener.address, token.unwrap_or_default())
    }

    /// Shows a host whose network has started. Until then, requests for data are told to wait.
    pub fn show(&self, host: Arc<Host>) {
        self.shared.host.get_or_init(|| host);
    }
}

fn route(request: &Request) -> Result<Route, ErrorReply> {
    match request.uri().path() {
        "/healthz" => Ok(Route::Health),
        "/metrics" => Ok(Route::Metrics),
        "/api/network" => Ok(Route::Network),
        "/api/stats" => Ok(Route::Stats),
        "/api/operator" => Ok(Route::Operator(Query::of(request))),
        "/api/plot" => Ok(Route::Plot(Query::of(request))),
        _ => Err((StatusCode::NOT_FOUND, "there is no such page; try /, /metrics or /healthz".into())),
    }
}

impl Responder {
    fn answer(&mut self, route: Route, host: &Host) -> Answer {
        match route {
            Route::Health => match view::faults(host, &view::operators(&host.lock())) {
                faults if faults.is_empty() => Ok((TEXT, "ok\n".into())),
                faults => Err((StatusCode::SERVICE_UNAVAILABLE, faults.join("\n"))),
            },
            Route::Metrics => Ok((metrics::MEDIA_TYPE, metrics::write(host, self.started))),
            Route::Network => Ok((JSON, self.view.network(host).to_string())),
            Route::Stats => Ok((JSON, self.view.stats(host, self.started).to_string())),
            Route::Operator(query) => Ok((JSON, detail::of(host, &query, &mut self.inspector)?.to_string())),
            Route::Plot(query) => Ok((JSON, plot::of(host, &query)?.to_string())),
        }
    }
}

async fn answer(request: Request, shared: Arc<Shared>) -> Answer {
    shared.guard.admit(&request)?;
    if let Some((_, media_type, text)) = files::ALL.iter().find(|file| file.0 == request.uri().path()) {
        return Ok((media_type, (*text).into()));
    }
    shared.guard.admit_to_data(&request)?;
    let unavailable = |cause: &str| (StatusCode::SERVICE_UNAVAILABLE, cause.to_string());
    let started = || shared.host.get().cloned().ok_or_else(|| unavailable("the network is starting"));
    if request.uri().path() == "/api/why" {
        return Ok((TEXT, shared.replayer.answer(started()?, &Query::of(&request)).await?));
    }
    let route = route(&request)?;
    let host = started()?;
    let work = async {
        let mut responder = shared.responder.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || responder.answer(route, &host)).await
    };
    let done = timeout(LOCK_TIMEOUT, work).await.map_err(|_| unavailable("the network has not answered for 5 s"))?;
    done.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the answer could not be written".to_string()))?
}

async fn respond(request: Request, shared: Arc<Shared>) -> Response<String> {
    let (status, media_type, text) = match answer(request, shared).await {
        Ok((media_type, text)) => (StatusCode::OK, media_type, text),
        Err((status, cause)) => (status, TEXT, cause + "\n"),
    };
    let extra = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "GET, HEAD")),
        _ => None,
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONNECTION, "close"),
    ];
    let mut response = Response::new(text);
    *response.status_mut() = status;
    for (name, value) in headers.into_iter().chain(extra) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
