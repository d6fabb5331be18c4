//! One poll: the first page, and those that its next links lead to.

use super::client::{Client, Failure, MAX_REPLY, Query, Reply};
use super::links;
use serde_json::Value as Json;
use ureq::http::StatusCode;
use ureq::http::header::{ETAG, IF_NONE_MATCH};

/// How a reply leads on to its next page.
#[derive(Clone)]
pub(super) struct Paging {
    /// The JSON pointer of the field that holds the link. Without one, the link is in the header `Link`.
    pub field: Option<String>,
    pub max_pages: usize,
}

/// All the pages of one poll.
#[derive(Default)]
pub(super) struct Pages {
    pub bodies: Vec<Vec<u8>>,
    /// That of the only page. One of several says nothing about the others.
    pub etag: Option<String>,
    /// Why the last page's link was not followed.
    pub cut_short: Option<String>,
}

impl Paging {
    /// Gives none if the server says that its reply still has this `etag`. If any page fails, all do, so that the next
    /// attempt repeats no record.
    pub fn read(&self, client: &Client, first: &Query, etag: Option<&str>) -> Result<Option<Pages>, Failure> {
        let mut conditional = first.clone();
        conditional.request.headers.extend(etag.map(|etag| (IF_NONE_MATCH, etag.into())));
        let mut reply = client.ask(&conditional)?;
        if reply.status == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let mut pages = Pages::default();
        let mut query = first.clone();
        let mut visited = vec![links::normalised(&first.request.url)];
        loop {
            let next = self.next_url(&reply);
            if next.is_none() && pages.bodies.is_empty() && first.method.is_safe() {
                pages.etag = reply.headers.get(ETAG).and_then(|etag| etag.to_str().ok()).map(String::from);
            }
            pages.bodies.push(reply.body);
            if pages.bodies.iter().map(Vec::len).sum::<usize>() > MAX_REPLY {
                return Err(Failure::too_large());
            }
            let Some(url) = next else { return Ok(Some(pages)) };
            pages.cut_short = self.reason_to_stop(&url, &visited);
            if pages.cut_short.is_some() {
                return Ok(Some(pages));
            }
            visited.push(url.clone());
            // A server that a redirect led to must not direct the credentials of the first.
            query = query.moved_to(reply.url)?.moved_to(url)?;
            reply = client.ask(&query)?;
        }
    }

    fn next_url(&self, reply: &Reply) -> Option<String> {
        let link = match &self.field {
            _ if self.max_pages == 1 => return None,
            Some(pointer) => json_of(&reply.body)?.pointer(pointer)?.as_str()?.to_owned(),
            None => links::next_in(&reply.headers)?,
        };
        (!link.trim().is_empty()).then(|| links::resolve(&reply.url, &link))
    }

    fn reason_to_stop(&self, url: &String, visited: &[String]) -> Option<String> {
        if visited.contains(url) {
            return Some(format!("the next link of page {} leads back to a page that was read", visited.len()));
        }
        let limit = self.max_pages;
        (visited.len() >= limit)
            .then(|| format!("the reply has more than {limit} pages, and the rest is not read; see `max_pages:`"))
    }
}

pub(super) fn json_of(body: &[u8]) -> Option<Json> {
    serde_json::from_slice(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)).ok()
}
