//! One request of the SPARQL 1.1 protocol.

use super::endpoint::Endpoint;
use super::print;
use crate::Answer;
use dsm_net::http;
use dsm_runtime::Problem;
use oxigraph::sparql::results::{QueryResultsFormat, QueryResultsParser, SliceQueryResultsParserOutput};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spargebra::{Query, Update};
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use ureq::http::{HeaderValue, Uri};

const MAX_ANSWER: u64 = 16 << 20;
/// How much of a refusal is passed on.
const EXCERPT: usize = 200;

pub struct Request {
    is_update: bool,
    form: String,
}

impl Request {
    pub fn query(query: &Query) -> Self {
        Self::new(false, &print::query(query))
    }

    pub fn update(update: &Update) -> Self {
        Self::new(true, &print::update(update))
    }

    fn new(is_update: bool, text: &str) -> Self {
        let name = if is_update { "update" } else { "query" };
        Self { is_update, form: format!("{name}={}", utf8_percent_encode(&unambiguous(text), NON_ALPHANUMERIC)) }
    }

    pub fn is_update(&self) -> bool {
        self.is_update
    }
}

/// Some servers replace `\u0022` before they parse, even after an escaped backslash, and some read eight digits after `\u` if
/// they can. This spells strings so that all read them alike. Only strings hold backslashes.
fn unambiguous(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        result.push(character);
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('u') => result += "U0000",
            Some('\\') => {
                result.push('\\');
                let letter = characters.next_if(|next| matches!(next, 'u' | 'U'));
                result.extend(letter.map(|letter| format!("\\U{:08X}", u32::from(letter))));
            }
            other => result.extend(other),
        }
    }
    result
}

pub enum RequestError {
    /// The request was not carried out, and may be later.
    Unavailable(String),
    /// Whether it was carried out is unknown.
    Unanswered(String),
    /// Asking again would not help.
    Refused(String),
}

pub struct Client {
    /// The URL without its parameters, which can hold a key.
    pub name: String,
    queries: Uri,
    updates: Uri,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
}

fn url(text: &str, option: &str) -> Result<Uri, Problem> {
    let is_web = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
    };
    match text.parse::<Uri>().ok().filter(is_web) {
        Some(url) if url.authority().is_some_and(|authority| authority.as_str().contains('@')) => {
            Err(Problem::new("the URL holds a user or password").hint("give a `token:`").in_parameter(option))
        }
        Some(url) => Ok(url),
        None => Err(Problem::new("expected a URL, such as `http://host:7878/sparql`").in_parameter(option)),
    }
}

impl Client {
    pub fn new(location: &str, endpoint: &Endpoint) -> Result<Self, Problem> {
        let queries = url(location, "location")?;
        let updates = url(endpoint.update.as_deref().unwrap_or(location), "update")?;
        let authorization =
            endpoint.token.as_ref().map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let secure = [&queries, &updates].iter().any(|url| url.scheme_str() == Some("https"));
        let agent = http::client(secure, endpoint.ca.as_deref(), endpoint.timeout);
        Ok(Self {
            name: location.split('?').next().unwrap_or(location).into(),
            queries,
            updates,
            authorization: authorization
                .map_err(|_| Problem::new("a token holds no control characters").in_parameter("token"))?,
            agent: agent.map_err(|error| Problem::new(error.to_string()).in_parameter("ca"))?,
        })
    }

    pub fn send(&self, request: &Request) -> Result<Answer, RequestError> {
        let post = self.agent.post(if request.is_update { &self.updates } else { &self.queries });
        let post = self.authorization.iter().fold(post, |post, token| post.header(AUTHORIZATION, token));
        let post = post
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/sparql-results+json, application/sparql-results+xml;q=0.9, */*;q=0.1");
        let mut response = post.send(&request.form).map_err(failure)?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(MAX_ANSWER).read_to_vec();
        match status.as_u16() {
            200..300 if request.is_update => Ok(Answer::Boolean(true)),
            200..300 => read(response.body().mime_type().unwrap_or_default(), &body.map_err(failure)?),
            408 | 429 | 503 => Err(RequestError::Unavailable(status.to_string())),
            502 | 504 => Err(RequestError::Unanswered(status.to_string())),
            _ => {
                let text = String::from_utf8_lossy(body.as_deref().unwrap_or_default());
                let excerpt: String = text.trim().lines().next().unwrap_or_default().chars().take(EXCERPT).collect();
                Err(RequestError::Refused(format!("answered {status}: {excerpt}")))
            }
        }
    }
}

fn failure(error: ureq::Error) -> RequestError {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
    use ureq::Timeout::{Connect, Resolve};
    match &error {
        ureq::Error::BodyExceedsLimit(_) => {
            RequestError::Refused(format!("answered with over {} MiB", MAX_ANSWER >> 20))
        }
        ureq::Error::Io(cause)
            if matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof) =>
        {
            RequestError::Unanswered(cause.kind().to_string())
        }
        ureq::Error::Io(_) => RequestError::Unavailable(dsm_net::http::explain(error)),
        ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Timeout(Connect | Resolve) => {
            RequestError::Unavailable(error.to_string())
        }
        ureq::Error::Timeout(_) => RequestError::Unanswered("no answer in time".into()),
        _ => RequestError::Unanswered(error.to_string()),
    }
}

fn read(media_type: &str, body: &[u8]) -> Result<Answer, RequestError> {
    // CSV does not tell an IRI from a string.
    let format = QueryResultsFormat::from_media_type(media_type).filter(|format| *format != QueryResultsFormat::Csv);
    let format = format
        .ok_or_else(|| RequestError::Refused(format!("answered with `{media_type}`, not with SPARQL results")))?;
    let garbled = |error| RequestError::Refused(format!("gave results that cannot be read: {error}"));
    match QueryResultsParser::from_format(format).for_slice(body).map_err(garbled)? {
        SliceQueryResultsParserOutput::Boolean(holds) => Ok(Answer::Boolean(holds)),
        SliceQueryResultsParserOutput::Solutions(solutions) => {
            let variables = solutions.variables().to_vec();
            let rows =
                solutions.map(|row| row.map(|row| variables.iter().map(|name| row.get(name).cloned()).collect()));
            Ok(Answer::Solutions { rows: rows.collect::<Result<_, _>>().map_err(garbled)?, variables })
        }
    }
}
