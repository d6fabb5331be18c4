//! The options of an HTTP server, a polled URL and an HTTP sink, and those that `fetch` shares with them.

use super::client::{ClientOptions, Query};
use super::pages::{Paging, json_of};
use super::request::{Request, RequestTemplate};
use crate::delivery::Expiry;
use crate::live::{Every, tls};
use crate::location::{Location, Url};
use crate::message::MessageEncoder;
use base64::prelude::{BASE64_STANDARD, Engine};
use dsm_formats::Format;
use dsm_runtime::{Args, Kind, Parameter, Problem};
use std::time::Duration;
use ureq::http::Method;
use ureq::http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT,
};

/// In milliseconds.
const DEFAULT_TIMEOUT: i64 = 10_000;
const LONGEST_TIMEOUT: i64 = 3_600_000;
const DEFAULT_MAX_PAGES: usize = 100;
const METHODS: &[&str] = &["GET", "POST", "PUT", "PATCH", "DELETE", "get", "post", "put", "patch", "delete"];

pub(super) struct InputOptions {
    pub url: Url,
    pub token: Option<String>,
}

impl InputOptions {
    pub fn parameters() -> Vec<Parameter> {
        let token = "The bearer token that each post must carry or, with `every:`, that each request is sent with.";
        let mut all = vec![Parameter::new("token", Kind::Text, token).secret()];
        all.extend(PollOptions::parameters());
        all
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = url(location)?;
        let hint = "add `every:` to ask this URL; without it, `in` listens for posts";
        if location.is_secure() {
            return Err(location.unreadable().hint(hint));
        }
        if let Some(Parameter { name, .. }) = PollOptions::parameters().iter().find(|it| args.is_given(&it.name)) {
            return Err(Problem::new(format!("`{name}` is for a URL that is polled")).hint(hint).in_parameter(name));
        }
        if url.path.contains(['?', '#', ' ']) {
            return Err(Problem::new("the path to accept holds no `?`, `#` or space")
                .hint(hint)
                .in_parameter("location"));
        }
        if args.text("token") == Some("") {
            return Err(Problem::new("the token is empty").in_parameter("token"));
        }
        Ok(Self { url, token: args.text("token").map(String::from) })
    }
}

#[derive(Clone)]
pub(super) struct PollOptions {
    pub query: Query,
    pub paging: Paging,
    pub client: ClientOptions,
}

impl PollOptions {
    fn parameters() -> Vec<Parameter> {
        let next = "The key or JSON pointer of the link to the next page. By default the header `Link` has it.";
        let max_pages = "The most pages in one poll, by default 100. With 1, no link is looked for.";
        let mut all = vec![
            Every::parameter("Asks the URL at the start and then this often, in place of listening."),
            method_parameter(),
            Parameter::new("payload", Kind::Text, "The body of each request."),
            Parameter::new("headers", Kind::Text, "HTTP headers to send, one `Name: value` a line.").secret(),
        ];
        all.extend(login_parameters());
        all.extend([
            tls::ca_parameter(),
            timeout_parameter(),
            Parameter::new("next", Kind::Text, next),
            Parameter::new("max_pages", Kind::Int, max_pages),
        ]);
        all
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let payload = args.text("payload");
        let format = payload.map(|text| if json_of(text.as_bytes()).is_some() { Format::JSON } else { Format::TEXT });
        let headers = client_headers(args, format.map(Format::media_type))?;
        let request = Request::new(args.text("location").unwrap_or_default(), &headers);
        let query = Query { method: method(args)?, request, payload: payload.unwrap_or_default().into() };
        let pointer = |name: &str| {
            if name.starts_with('/') { name.into() } else { format!("/{}", name.replace('~', "~0").replace('/', "~1")) }
        };
        let max_pages = args.count("max_pages", 1..=10_000)?.unwrap_or(DEFAULT_MAX_PAGES);
        let paging = Paging { field: args.text("next").map(pointer), max_pages };
        Ok(Self { query, paging, client: client_options(args, Some(location))? })
    }
}

pub(super) struct OutputOptions {
    pub url: Url,
    pub secure: bool,
    /// Those of each request, with the token and the media type, as they were written.
    pub headers: HeaderMap,
    pub request: RequestTemplate,
    pub ca: Option<String>,
    /// Its messages are points of line protocol.
    pub writes_points: bool,
}

impl OutputOptions {
    pub fn parameters() -> Vec<Parameter> {
        let [user, password] = login_parameters();
        vec![
            Parameter::new("token", Kind::Text, "A bearer token to send with each HTTP request.").secret(),
            user,
            password,
            Parameter::new(
                "headers",
                Kind::Text,
                "HTTP headers to send, one `Name: value` a line. `{field}` in a value is filled in.",
            )
            .secret(),
            tls::ca_parameter(),
            Expiry::parameter(),
        ]
    }

    pub fn from_args(args: &Args<'_>, location: &Location, encoder: &MessageEncoder) -> Result<Self, Problem> {
        let url = url(location)?;
        let headers = headers(args, Some(encoder.media_type()))?;
        Ok(Self {
            url,
            secure: location.is_secure(),
            request: RequestTemplate::new(args, &headers)?,
            headers,
            ca: tls::ca(args, location)?.map(String::from),
            writes_points: encoder.format() == Format::INFLUX,
        })
    }
}

fn url(location: &Location) -> Result<Url, Problem> {
    location.url(Some(if location.is_secure() { 443 } else { 80 }))
}

pub(super) fn method_parameter() -> Parameter {
    Parameter::new(
        "method",
        Kind::Word(METHODS),
        "The HTTP method. By default it is `GET`, or `POST` with a `payload:`.",
    )
}

pub(super) fn method(args: &Args<'_>) -> Result<Method, Problem> {
    let has_payload = args.is_given("payload");
    let name = args.text("method").unwrap_or(if has_payload { "POST" } else { "GET" }).to_ascii_uppercase();
    match name.parse() {
        Ok(Method::GET | Method::DELETE) if has_payload => {
            Err(Problem::new(format!("a `{name}` has no payload")).in_parameter("method"))
        }
        parsed => parsed.map_err(|_| Problem::unknown("method", &name, METHODS).in_parameter("method")),
    }
}

pub(super) fn login_parameters() -> [Parameter; 2] {
    [
        Parameter::new("user", Kind::Text, "The user to log in as, by basic authentication."),
        Parameter::new("password", Kind::Text, "The user's password. Give it as `env(\"NAME\")`."),
    ]
}

pub(super) fn timeout_parameter() -> Parameter {
    Parameter::new("timeout", Kind::Duration, "How long one request may take, with its reply. By default 10 s.")
}

/// There is no location while it waits for `env()`.
pub(super) fn client_options(args: &Args<'_>, location: Option<&Location>) -> Result<ClientOptions, Problem> {
    let timeout = args.duration("timeout", 1)?.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT);
    let timeout = Duration::from_millis(timeout.unsigned_abs());
    let Some(location) = location else { return Ok(ClientOptions { is_secure: false, ca: None, timeout }) };
    let authority = location.rest.split(['/', '?', '#']).next().unwrap_or_default();
    Url::parse(location.scheme.name().unwrap_or_default(), authority, Some(80))
        .map_err(|problem| problem.in_parameter("location"))?;
    Ok(ClientOptions { is_secure: location.is_secure(), ca: tls::ca(args, location)?.map(String::from), timeout })
}

/// The headers of a request whose reply is read. Some services refuse a client that does not name itself.
pub(super) fn client_headers(args: &Args<'_>, media_type: Option<&'static str>) -> Result<HeaderMap, Problem> {
    let mut headers = headers(args, media_type)?;
    headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("dsm/", env!("CARGO_PKG_VERSION"))));
    Ok(headers)
}

/// The value of `Authorization` for `user:` and `password:`.
fn login(args: &Args<'_>) -> Result<Option<HeaderValue>, Problem> {
    let refuse = |option, cause: &str| Err(Problem::new(cause).in_parameter(option));
    match args.text("user") {
        _ if args.is_given("password") && !args.is_given("user") => refuse("password", "a `password` needs a `user`"),
        _ if args.is_given("user") && args.is_given("token") => refuse("token", "give a `token` or a `user`, not both"),
        Some(user) if user.contains(':') => refuse("user", "in HTTP, a user's name holds no `:`"),
        Some(user) => {
            let pair = format!("{user}:{}", args.text("password").unwrap_or_default());
            Ok(HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok())
        }
        None => Ok(None),
    }
}

fn headers(args: &Args<'_>, media_type: Option<&'static str>) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for line in args.text("headers").unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
        let header = line.split_once(':').and_then(|(name, value)| {
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok())
        });
        let (name, value) =
            header.ok_or_else(|| Problem::new("each header is a line `Name: value`").in_parameter("headers"))?;
        headers.append(name, value);
    }
    if let Some(token) = args.text("token") {
        let value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Problem::new("a token holds no control characters").in_parameter("token"))?;
        headers.insert(AUTHORIZATION, value);
    }
    if let Some(login) = login(args)? {
        headers.insert(AUTHORIZATION, login);
    }
    if let Some(media_type) = media_type {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
    }
    Ok(headers)
}
