//! The options of an HTTP source and of an HTTP sink.

use super::request::RequestTemplate;
use crate::delivery::Expiry;
use crate::live::tls;
use crate::location::{Location, Url};
use dsm_runtime::{Args, Kind, Parameter, Problem};
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

pub(super) struct InputOptions {
    pub url: Url,
    pub token: Option<String>,
}

impl InputOptions {
    pub fn parameters() -> Vec<Parameter> {
        vec![Parameter::new("token", Kind::Text, "The bearer token that an HTTP request must carry.")]
    }

    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = url(location)?;
        if location.is_secure() {
            return Err(location.unreadable());
        }
        if url.path.contains(['?', '#', ' ']) {
            return Err(Problem::new("the path to accept holds no `?`, `#` or space").in_parameter("location"));
        }
        if args.text("token") == Some("") {
            return Err(Problem::new("the token is empty").in_parameter("token"));
        }
        Ok(Self { url, token: args.text("token").map(String::from) })
    }
}

pub(super) struct OutputOptions {
    pub url: Url,
    pub secure: bool,
    /// Those of each request, with the token and the media type, as they were written.
    pub headers: HeaderMap,
    pub request: RequestTemplate,
    pub ca: Option<String>,
}

impl OutputOptions {
    pub fn parameters() -> Vec<Parameter> {
        vec![
            Parameter::new("token", Kind::Text, "A bearer token to send with each HTTP request.").secret(),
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

    pub fn from_args(args: &Args<'_>, location: &Location, media_type: &'static str) -> Result<Self, Problem> {
        let url = url(location)?;
        let headers = headers(args, media_type)?;
        Ok(Self {
            url,
            secure: location.is_secure(),
            request: RequestTemplate::new(args, &headers)?,
            headers,
            ca: tls::ca(args, location)?.map(String::from),
        })
    }
}

fn url(location: &Location) -> Result<Url, Problem> {
    location.url(Some(if location.is_secure() { 443 } else { 80 }))
}

fn headers(args: &Args<'_>, media_type: &'static str) -> Result<HeaderMap, Problem> {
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
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type));
    Ok(headers)
}
