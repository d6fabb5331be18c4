//! The options of a WebSocket, which are the same for a source and a sink.

use super::socket::{Dialer, Failure, PING, Server, Socket};
use crate::live::tls;
use crate::location::Location;
use dsm_runtime::expr::Syntax;
use dsm_runtime::{Args, Kind, Parameter, Problem, Result, Snippet};
use serde_json::Value as Json;
use std::time::Duration;
use tungstenite::Message;
use tungstenite::http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

/// In milliseconds.
const SHORTEST_PING: i64 = 100;

/// Its `Debug` shows secrets, and is only for telling connections apart.
#[derive(Clone, Debug)]
pub(super) struct Options {
    pub server: Server,
    first_messages: Vec<String>,
}

impl Options {
    pub fn parameters() -> Vec<Parameter> {
        let first = "Sent at the start of each connection: a text, an object, or a list of several messages.";
        vec![
            Parameter::new("first", Kind::Exprs, first),
            Parameter::new("token", Kind::Text, "A bearer token to send with the opening request.").secret(),
            Parameter::new("headers", Kind::Text, "Headers of the opening request, one `Name: value` a line.").secret(),
            ping_parameter(),
            tls::ca_parameter(),
        ]
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let server = Server {
            url: location.url(Some(if location.is_secure() { 443 } else { 80 }))?,
            headers: headers(args)?,
            ca: tls::ca(args, location)?.map(String::from),
            ping: ping(args)?,
        };
        if server.request().is_err() || server.url.path.contains(['#', '{']) {
            let problem = Problem::new("the path of a WebSocket holds no field, `#` or space");
            return Err(problem.hint("write such a character as `%20` is written").in_parameter("location"));
        }
        let first_messages = args.all(args.snippets("first").iter().map(|snippet| first_message(args, snippet)))?;
        Ok(Self { server, first_messages })
    }

    pub fn opener(&self) -> Result<Opener> {
        Ok(Opener { dialer: Dialer::new(self.server.clone())?, first_messages: self.first_messages.clone() })
    }
}

/// Opens connections, and sends the first messages on each.
pub(super) struct Opener {
    dialer: Dialer,
    first_messages: Vec<String>,
}

impl Opener {
    pub async fn open(&self) -> Result<Socket, Failure> {
        let mut socket = self.dialer.connect().await?;
        for message in &self.first_messages {
            socket.send(Message::text(message)).await?;
        }
        Ok(socket)
    }
}

pub(crate) fn ping_parameter() -> Parameter {
    let help = "The silence after which the peer is pinged, 20 s by default. It has as long again to answer.";
    Parameter::new("ping", Kind::Duration, help)
}

pub(crate) fn ping(args: &Args<'_>) -> Result<Duration, Problem> {
    Ok(args.duration("ping", SHORTEST_PING)?.map_or(PING, |ms| Duration::from_millis(ms.unsigned_abs())))
}

fn headers(args: &Args<'_>) -> Result<HeaderMap, Problem> {
    let value = |text: &str| HeaderValue::try_from(text.trim()).ok().filter(|_| text.is_ascii());
    let mut headers = HeaderMap::new();
    for line in args.text("headers").unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
        let header =
            line.split_once(':').and_then(|(name, text)| HeaderName::try_from(name.trim()).ok().zip(value(text)));
        let wrong = || Problem::new("each header is a line `Name: value`, in ASCII").in_parameter("headers");
        let (name, value) = header.ok_or_else(wrong)?;
        headers.append(name, value);
    }
    if let Some(token) = args.text("token") {
        let wrong = || Problem::new("a token is printable ASCII").in_parameter("token");
        headers.insert(AUTHORIZATION, value(&format!("Bearer {token}")).ok_or_else(wrong)?);
    }
    Ok(headers)
}

fn first_message(args: &Args<'_>, snippet: &Snippet) -> Result<String, Problem> {
    Ok(match constant_json(args, snippet)? {
        Json::String(text) => text,
        other => other.to_string(),
    })
}

/// As in a `payload:`, a list can hold values of several types.
fn constant_json(args: &Args<'_>, snippet: &Snippet) -> Result<Json, Problem> {
    let part = |ast| constant_json(args, &snippet.part(ast));
    match &snippet.ast.syntax {
        Syntax::List(items) => items.iter().map(part).collect(),
        Syntax::Object(members) => members.iter().map(|(key, ast)| Ok((key.clone(), part(ast)?))).collect(),
        _ => Ok(args.compile(snippet, None, &mut ())?.eval(&()).to_json()),
    }
}
