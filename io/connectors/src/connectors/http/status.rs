//! What a server says when it refuses a request.

use std::time::{Duration, SystemTime};
use ureq::http::header::{HeaderMap, RETRY_AFTER};

/// The most characters of an answer that are quoted.
const LONGEST_QUOTE: usize = 200;
/// The longest `Retry-After` that is obeyed in full.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// The start of an answer on one line, after a colon; nothing if it is empty.
pub(super) fn quote(body: &str) -> String {
    let line = body.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!(": {}…", &line[..end]),
        None if line.is_empty() => line,
        None => format!(": {line}"),
    }
}

/// `Retry-After` is a number of seconds, or a date.
pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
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
