//! Posts messages to a URL: each by itself or, in line protocol, many at once.

use super::options::OutputOptions;
use super::request::{Request, RequestTemplate};
use super::status::{quote, retry_after};
use crate::delivery::{BatchLimit, Destination, SendError, Transport};
use crate::message::AddressTemplate;
use dsm_net::http;
use flate2::{Compression, write::GzEncoder};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use ureq::http::header::{CONTENT_ENCODING, HeaderMap};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// An answer is read so that its connection can be used again, and to be quoted.
const MAX_ANSWER: u64 = 64 << 10;
/// InfluxDB recommends so many points. The bytes are within what an `in` accepts.
const POINTS: BatchLimit = BatchLimit { messages: 5000, bytes: 1 << 20 };
/// Fewer bytes fit in one packet as they are.
const WORTH_PACKING: usize = 1024;

/// A message's target is the values of the fields in its URL and its headers.
pub(super) fn destination(options: OutputOptions) -> Destination {
    let OutputOptions { url, secure, headers, request, ca, writes_points } = options;
    let packs_from = packs_from(&headers, writes_points);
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
    let transport = Box::new(move || {
        Ok(transport(template.clone(), http::client(secure, ca.as_deref(), REQUEST_TIME)?, packs_from))
    });
    let batch = if writes_points { POINTS } else { BatchLimit::NONE };
    Destination { location, identity, place, addresses: Some(addresses), batch, transport }
}

/// The least size of a body that is gzipped. The user's own `Content-Encoding` has the last word.
fn packs_from(headers: &HeaderMap, writes_points: bool) -> usize {
    match headers.get(CONTENT_ENCODING) {
        Some(encoding) if writes_points && encoding.as_bytes().eq_ignore_ascii_case(b"gzip") => 0,
        None if writes_points => WORTH_PACKING,
        _ => usize::MAX,
    }
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn transport(template: Arc<RequestTemplate>, agent: ureq::Agent, packs_from: usize) -> Transport {
    Box::new(move |message| match template.fill(&message.target) {
        Some(mut request) if message.payload.len() >= packs_from => {
            let packed = gzip(&message.payload).map_err(|error| SendError::Permanent(format!("not sent: {error}")))?;
            request.headers.retain(|(name, _)| name != CONTENT_ENCODING);
            request.headers.push((CONTENT_ENCODING, "gzip".into()));
            post(&agent, &request, &packed)
        }
        Some(request) => post(&agent, &request, &message.payload),
        None => Err(SendError::Permanent("not sent: it was made for a URL or headers with other fields".into())),
    })
}

fn post(agent: &ureq::Agent, request: &Request, payload: &[u8]) -> Result<(), SendError> {
    let Request { url, headers } = request;
    let post = headers.iter().fold(agent.post(url), |post, (name, value)| post.header(name, value.as_bytes()));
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
