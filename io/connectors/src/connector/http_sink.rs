//! Posts each message to a URL.

use crate::live::{Carrier, Destination, Undelivered};
use crate::location::Url;
use dsm_net::http;
use dsm_runtime::{Args, Problem};
use std::time::Duration;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// An answer is read only so that its connection can be used again.
const MAX_ANSWER: u64 = 64 << 10;

/// Reads `headers:`, `token:` and `ca:`. A message's target is its whole URL.
pub(crate) fn destination(args: &Args<'_>, url: &Url, content_type: &'static str) -> Result<Destination, Problem> {
    let (headers, ca) = (headers(args, content_type)?, args.text("ca").map(String::from));
    let (terms, secure) = (format!("{headers:?} {ca:?}"), url.scheme == "https");
    let carrier = Box::new(move || Ok(carrier(headers.clone(), http::client(secure, ca.as_deref(), REQUEST_TIME)?)));
    Ok(Destination { location: url.to_string(), terms, carrier })
}

fn carrier(headers: HeaderMap, agent: ureq::Agent) -> Carrier {
    Box::new(move |message| {
        let url = &message.target;
        let request = headers.iter().fold(agent.post(url), |request, (name, value)| request.header(name, value));
        let mut answer = request.send(&message.payload[..]).map_err(|error| match error {
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => Undelivered::ForGood(format!("not sent: {error}")),
            _ => Undelivered::ForNow(format!("cannot post to {url}: {error}")),
        })?;
        let _ = answer.body_mut().with_config().limit(MAX_ANSWER).read_to_vec();
        let status = answer.status();
        match status.as_u16() {
            200..300 => Ok(()),
            408 | 429 | 500.. => Err(Undelivered::ForNow(format!("{url} answered {status}"))),
            _ => Err(Undelivered::ForGood(format!("the server answered {status}"))),
        }
    })
}

fn headers(args: &Args<'_>, content_type: &'static str) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for line in args.text("headers").unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
        let header = line.split_once(':').and_then(|(name, value)| {
            HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok())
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
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    Ok(headers)
}
