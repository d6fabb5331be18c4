//! The URLs that a server names, in a redirect or as the next page.

use oxiri::Iri;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ureq::http::Uri;
use ureq::http::header::{HeaderMap, LINK};

/// What a request line cannot hold, besides all that is not ASCII.
const FORBIDDEN: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The URL as it is sent: without its fragment, and with what people leave unescaped escaped.
pub(super) fn normalised(url: &str) -> String {
    utf8_percent_encode(url.split('#').next().unwrap_or_default(), FORBIDDEN).to_string()
}

/// The URL that a reference in the reply from `base` stands for.
pub(super) fn resolve(base: &str, reference: &str) -> String {
    // A strict reading would refuse the brackets of `?page[number]=2`. The client checks the result.
    Iri::parse_unchecked(base).resolve_unchecked(&normalised(reference.trim())).into_inner()
}

/// The scheme, the host and the port of a URL. Credentials are for one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct WebOrigin {
    pub is_secure: bool,
    host: String,
    port: u16,
}

impl WebOrigin {
    /// None unless it is a URL of HTTP or HTTPS, with no login in it.
    pub fn of(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let is_secure = match uri.scheme_str()?.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return None,
        };
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'))?;
        let port = authority.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        Some(Self { is_secure, host: authority.host().to_ascii_lowercase(), port })
    }
}

/// The target of the link with `rel="next"`, as RFC 8288 writes it.
pub(super) fn next_in(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all(LINK).iter();
    values.filter_map(|value| next_of(&String::from_utf8_lossy(value.as_bytes())).map(String::from)).next()
}

fn next_of(mut links: &str) -> Option<&str> {
    loop {
        let (target, after) = links.split_once('<')?.1.split_once('>')?;
        let parameters = split_outside_quotes(after, ',').next()?;
        if split_outside_quotes(parameters, ';').any(is_next) {
            return Some(target);
        }
        links = &after[parameters.len()..];
    }
}

fn is_next(parameter: &str) -> bool {
    let Some((name, value)) = parameter.split_once('=') else { return false };
    let mut relations = value.trim().trim_matches('"').split_whitespace();
    name.trim().eq_ignore_ascii_case("rel") && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
}

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.split(move |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == separator && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        for (header, next) in [
            (r#"<http://a/1>; rel="prev", <http://a/3?x=1,2>; rel="next""#, Some("http://a/3?x=1,2")),
            (r#"</a>; title="x, <y>; rel=next"; rel=last, </b>; REL="last Next""#, Some("/b")),
            ("<p2>;rel=next", Some("p2")),
            (r#"</a>; rel="nextish""#, None),
            ("<", None),
        ] {
            assert_eq!(next_of(header), next, "{header}");
        }
    }

    #[test]
    fn references_are_resolved_and_escaped() {
        for (reference, url) in [
            ("?page[n]=2", "http://hub/a/b?page[n]=2"),
            ("../Küche 1#top", "http://hub/K%C3%BCche%201"),
            ("//other:81/c", "http://other:81/c"),
            ("https://hub/%20", "https://hub/%20"),
        ] {
            assert_eq!(resolve("http://hub/a/b?key=k", reference), url);
        }
    }

    #[test]
    fn an_origin_is_the_scheme_the_host_and_the_port() {
        let own = WebOrigin::of("http://hub/a");
        assert!(own.is_some() && WebOrigin::of("HTTP://Hub:80?b") == own);
        for other in ["https://hub/a", "http://hub:81/a", "http://hub.example/a", "http://hub@other/", "file:///a"] {
            assert_ne!(WebOrigin::of(other), own, "{other}");
        }
    }
}
