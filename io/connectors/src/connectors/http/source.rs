//! Accepts POSTs. The sources on one address share a server, and a request is answered once its records are journalled.

use crate::live::tcp;
use crate::live::{Inbox, InboxReader, InboxSender, shared};
use crate::location::Url;
use crate::message::{Incoming, MessageDecoder, RecordCounts};
use dsm_net::Worker;
use dsm_net::http::{self, CROWDED, Request, bears};
use dsm_net::tcp::Place;
use dsm_runtime::{Context, Intake, Poll, Reporter, Result, Source};
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{Method, Response, StatusCode};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};

const MAX_HEAD: usize = 16 << 10;

struct Posted {
    /// The client's IP address.
    peer: Arc<str>,
    payload: Bytes,
    reply: oneshot::Sender<RecordCounts>,
}

type Token = Arc<Mutex<Option<String>>>;
type Routes = Arc<Mutex<HashMap<String, (InboxSender<Posted>, Token)>>>;

struct Server {
    routes: Routes,
    _worker: Worker,
}

struct Route {
    inbox: Inbox<Posted>,
    token: Token,
    _server: Arc<Server>,
}

pub(crate) struct HttpSource {
    url: Url,
    name: String,
    token: Option<String>,
    decoder: MessageDecoder,
    inbox_reader: InboxReader,
    open: Option<(Context, Arc<Route>)>,
    /// The answers to the requests of this poll.
    answers: Vec<(oneshot::Sender<RecordCounts>, RecordCounts)>,
}

impl HttpSource {
    pub fn new(url: Url, token: Option<String>, decoder: MessageDecoder) -> Self {
        Self {
            name: url.to_string(),
            url,
            token,
            decoder,
            inbox_reader: InboxReader::default(),
            open: None,
            answers: Vec::new(),
        }
    }
}

impl Source for HttpSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let server = shared(context, &self.url.authority(), || {
            let routes = Routes::default();
            let reporter = context.reporter.clone();
            let served = routes.clone();
            let serve = move |stream, _, place| serve(stream, place, served.clone(), reporter.clone());
            let worker = Worker::start(|| {
                Ok(tcp::accept(dsm_net::tcp::bind(&self.url.authority())?, context.reporter.clone(), CROWDED, serve))
            })?;
            Ok(Server { routes, _worker: worker })
        })?;
        let route = shared(context, &self.name, || {
            let (sender, inbox) = Inbox::new();
            let token = Arc::new(Mutex::new(self.token.clone()));
            server.routes.lock().retain(|_, (sender, _)| !sender.is_closed());
            server.routes.lock().insert(format!("/{}", self.url.path), (sender, token.clone()));
            Ok(Route { inbox, token, _server: server })
        })?;
        self.open = Some((context.clone(), route));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some((context, route)) = &self.open else { return Ok(Poll::Done) };
        if self.inbox_reader.take(&route.inbox, &self.name, context)? {
            route.token.lock().clone_from(&self.token);
            intake.status(true);
        }
        self.inbox_reader.poll(&route.inbox, intake, |Posted { peer, payload, reply }, intake| {
            intake.sent_by(&peer);
            let message = Incoming { payload: &payload, ..Incoming::default() };
            self.answers.push((reply, self.decoder.read(message, intake, &context.reporter)?));
            Ok(())
        })
    }

    fn confirm(&mut self) {
        self.answers.drain(..).for_each(|(reply, counts)| drop(reply.send(counts)));
    }

    /// A request whose answer is dropped gets 503.
    fn refuse(&mut self) -> bool {
        self.answers.clear();
        true
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.inbox_reader.stop()
    }
}

async fn serve(stream: TcpStream, place: Place, routes: Routes, reporter: Reporter) {
    let peer: Arc<str> = tcp::sender(&stream).into();
    let requested = Notify::new();
    let requested = &requested;
    let answer = move |request| {
        requested.notify_one();
        let peer = peer.clone();
        let routes = routes.clone();
        let reporter = reporter.clone();
        async move {
            let (status, text) = admit(request, peer, routes).await.unwrap_or_else(|(status, cause)| {
                reporter.warn("refused", || format!("a request got {status}: {cause}"));
                (status, format!("{cause}\n"))
            });
            response(status, text)
        }
    };
    let displaced = async {
        let mut has_spoken = false;
        loop {
            tokio::select! {
                () = requested.notified() => has_spoken = true,
                () = place.taken(has_spoken) => return,
            }
        }
    };
    tokio::select! {
        () = http::converse(stream, MAX_HEAD, answer) => {}
        () = displaced => {}
    }
}

async fn admit(
    request: Request,
    peer: Arc<str>,
    routes: Routes,
) -> Result<(StatusCode, String), (StatusCode, &'static str)> {
    const BUSY: (StatusCode, &str) = (StatusCode::SERVICE_UNAVAILABLE, "the input has no room now");
    if routes.lock().is_empty() {
        // The server listens a moment before its first input has opened.
        return Err(BUSY);
    }
    let route = routes.lock().get(request.uri().path()).filter(|(sender, _)| !sender.is_closed()).cloned();
    let (sender, token) = route.ok_or((StatusCode::NOT_FOUND, "no input has this path"))?;
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "only POST is accepted"));
    }
    if token.lock().as_ref().is_some_and(|token| !bears(&request, token)) {
        return Err((StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"));
    }
    if token.lock().is_none() && http::is_cross_site(&request) {
        return Err((StatusCode::FORBIDDEN, "a page of another site may post only to an input that has a token"));
    }
    let payload = http::body(request).await?;
    let (reply, counts) = oneshot::channel();
    sender.try_send(Posted { peer, payload, reply }).map_err(|_| BUSY)?;
    let RecordCounts { tuples, rejects, reason } = counts.await.map_err(|_| BUSY)?;
    let account = format!("{tuples} admitted, {rejects} rejected: {}\n", reason.as_deref().unwrap_or("no record"));
    Ok(match (tuples, rejects) {
        (0, _) => (StatusCode::BAD_REQUEST, account),
        (_, 0) => (StatusCode::NO_CONTENT, String::new()),
        _ => (StatusCode::UNPROCESSABLE_ENTITY, account),
    })
}

fn response(status: StatusCode, text: String) -> Response<String> {
    let mut response = Response::new(text);
    *response.status_mut() = status;
    let extra = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    for (name, value) in extra.into_iter().chain([(CONTENT_TYPE, "text/plain; charset=utf-8")]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
