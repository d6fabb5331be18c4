//! Posts each message to a URL.

use super::options::OutputOptions;
use super::request::{Request, RequestTemplate};
use crate::delivery::{Destination, SendError, Transport};
use crate::message::AddressTemplate;
use dsm_net::http;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use ureq::http::header::{HeaderMap, RETRY_AFTER};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// An answer is read so that its connection can be used again, and to be quoted.
const MAX_ANSWER: u64 = 64 << 10;
/// The most characters of an answer that are quoted.
const LONGEST_QUOTE: usize = 200;
/// The longest `Retry-After` that is obeyed in full.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A message's target is the values of the fields in its URL and its headers.
pub(super) fn destination(options: OutputOptions) -> Destination {
    let OutputOptions { url, secure, headers, request, ca } = options;
    let location = url.to_string();
    let fields: Vec<&str> = request.templates().flat_map(AddressTemplate::fields).collect();
    let place = format!("{} {fields:?}", location.split('?').next().unwrap_or_default());
    let identity = format!("{headers:?} {ca:?}");
    let template = Arc::new(request);
    let addresses = {
        let template = template.clone();
        let location = location.clone();
        Arc::new(move |target: &str| template.fill(target).map_or_else(|| location.clone(), |request| request.url))
    };
    let transport =
        Box::new(move || Ok(transport(template.clone(), http::client(secure, ca.as_deref(), REQUEST_TIME)?)));
    Destination { location, identity, place, addresses: Some(addresses), transport }
}

fn transport(template: Arc<RequestTemplate>, agent: ureq::Agent) -> Transport {
    Box::new(move |message| match template.fill(&message.target) {
        Some(request) => post(&agent, &request, &message.payload),
        None => Err(SendError::Permanent("not sent: it was made for a URL or headers with other fields".into())),
    })
}

fn post(agent: &ureq::Agent, request: &Request<'_>, payload: &[u8]) -> Result<(), SendError> {
    let Request { url, headers } = request;
    let post = headers.iter().fold(agent.post(url), |post, (name, value)| post.header(*name, value.as_bytes()));
    let mut answer = post.send(payload).map_err(|error| match error {
        ureq::Error::Http(_) | ureq::Error::BadUri(_) => SendError::Permanent(format!("not sent: {error}")),
        _ => SendError::Transient(format!("cannot post to {url}: {}", http::explain(error))),
    })?;
    let mut body = Vec::new();
    // What came before a failure is still worth quoting.
    let _ = answer.body_mut().as_reader().take(MAX_ANSWER).read_to_end(&mut body);
    let status = answer.status();
    if status.is_success() {
        return Ok(());
    }
    let quote = quote(&request.hide_in(&String::from_utf8_lossy(&body)));
    let cause = format!("the server answered {status}{quote}");
    let failure = format!("cannot post to {url}: {cause}");
    Err(match (status.as_u16(), retry_after(answer.headers(), SystemTime::now())) {
        (401 | 403 | 404 | 408 | 429 | 500.., Some(span)) => SendError::Postponed(failure, span),
        (401 | 408 | 429 | 503, None) => SendError::Transient(failure),
        (403 | 404, None) => SendError::Refused { cause: failure, blames_target: true },
        (500.., None) => SendError::Refused { cause: failure, blames_target: false },
        _ => SendError::Permanent(cause),
    })
}

/// The start of an answer on one line, after a colon; nothing if it is empty.
fn quote(body: &str) -> String {
    let line = body.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!(": {}…", &line[..end]),
        None if line.is_empty() => line,
        None => format!(": {line}"),
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let span = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    Some(span.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        for (text, seconds) in
            [("7", Some(7)), ("Thu, 01 Jan 1970 00:02:00 GMT", Some(120)), ("99999", Some(3600)), ("soon", None)]
        {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            assert_eq!(retry_after(&headers, SystemTime::UNIX_EPOCH), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
