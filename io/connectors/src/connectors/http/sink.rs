//! Posts each message to a URL.

use super::options::OutputOptions;
use crate::delivery::{Destination, SendError, Transport};
use dsm_net::http;
use std::time::Duration;
use ureq::http::header::HeaderMap;

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// An answer is read only so that its connection can be used again.
const MAX_ANSWER: u64 = 64 << 10;

/// A message's target is its whole URL.
pub(super) fn destination(options: OutputOptions) -> Destination {
    let OutputOptions { url, secure, headers, ca } = options;
    let identity = format!("{headers:?} {ca:?}");
    let transport =
        Box::new(move || Ok(transport(headers.clone(), http::client(secure, ca.as_deref(), REQUEST_TIME)?)));
    Destination { location: url.to_string(), identity, transport }
}

fn transport(headers: HeaderMap, agent: ureq::Agent) -> Transport {
    Box::new(move |message| {
        let url = &message.target;
        let request = headers.iter().fold(agent.post(url), |request, (name, value)| request.header(name, value));
        let mut answer = request.send(&message.payload[..]).map_err(|error| match error {
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => SendError::Permanent(format!("not sent: {error}")),
            _ => SendError::Transient(format!("cannot post to {url}: {error}")),
        })?;
        let _ = answer.body_mut().with_config().limit(MAX_ANSWER).read_to_vec();
        let status = answer.status();
        match status.as_u16() {
            200..300 => Ok(()),
            408 | 429 | 500.. => Err(SendError::Transient(format!("{url} answered {status}"))),
            _ => Err(SendError::Permanent(format!("the server answered {status}"))),
        }
    })
}
