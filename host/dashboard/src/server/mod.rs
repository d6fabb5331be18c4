//! Serves the dashboard, `/metrics` and `/healthz`.
//!
//! [`guard`] decides who is let in, and [`view`], [`detail`] and [`metrics`] write the answers. The page is in `host/dashboard/page`.
//! Nothing is sampled or kept here between requests: the page works out rates from the counters.

mod detail;
mod guard;
mod metrics;
mod view;

use dsm_host::Host;
use dsm_net::http::{self, Listener, Request};
pub use guard::ListenError;

use guard::Guard;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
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
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// The page runs only its own scripts, talks only to this server, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The page's files hold no data, so they need no token, and the page can ask for it.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    ("/api.js", SCRIPT, include_str!("../../page/api.js")),
    ("/chart.js", SCRIPT, include_str!("../../page/chart.js")),
    ("/detail.js", SCRIPT, include_str!("../../page/detail.js")),
    ("/dom.js", SCRIPT, include_str!("../../page/dom.js")),
    ("/format.js", SCRIPT, include_str!("../../page/format.js")),
    ("/graph.js", SCRIPT, include_str!("../../page/graph.js")),
    ("/main.js", SCRIPT, include_str!("../../page/main.js")),
    ("/plot.js", SCRIPT, include_str!("../../page/plot.js")),
    ("/rates.js", SCRIPT, include_str!("../../page/rates.js")),
    ("/state.js", SCRIPT, include_str!("../../page/state.js")),
];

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
}

struct Responder {
    view: view::View,
    inspector: detail::Inspector,
    started: jiff::Timestamp,
}

enum Route {
    Health,
    Metrics,
    Network,
    Stats,
    Operator(String, usize),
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
        let shared = Arc::new(Shared { guard, host: OnceLock::new(), responder: Arc::new(responder.into()) });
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
    let parameter = |name: &str| {
        let mut pairs = request.uri().query()?.split('&').filter_map(|pair| pair.split_once('='));
        percent_encoding::percent_decode_str(pairs.find(|pair| pair.0 == name)?.1).decode_utf8().ok()
    };
    match request.uri().path() {
        "/healthz" => Ok(Route::Health),
        "/metrics" => Ok(Route::Metrics),
        "/api/network" => Ok(Route::Network),
        "/api/stats" => Ok(Route::Stats),
        "/api/operator" => match (parameter("name"), parameter("output").map_or(Ok(0), |output| output.parse())) {
            (Some(name), Ok(output)) => Ok(Route::Operator(name.into(), output)),
            _ => Err((StatusCode::BAD_REQUEST, "give an operator's `name`, and its `output` as a number".into())),
        },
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
            Route::Operator(name, output) => match detail::of(host, &name, output, &mut self.inspector) {
                Some(detail) => Ok((JSON, detail.to_string())),
                None => Err((StatusCode::NOT_FOUND, "there is no such operator".into())),
            },
        }
    }
}

async fn answer(request: Request, shared: Arc<Shared>) -> Answer {
    shared.guard.admit(&request)?;
    if let Some((_, media_type, text)) = FILES.iter().find(|file| file.0 == request.uri().path()) {
        return Ok((media_type, (*text).into()));
    }
    shared.guard.admit_to_data(&request)?;
    let route = route(&request)?;
    let unavailable = |cause: &str| (StatusCode::SERVICE_UNAVAILABLE, cause.to_string());
    let host = shared.host.get().cloned().ok_or_else(|| unavailable("the network is starting"))?;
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
