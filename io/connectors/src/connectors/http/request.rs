//! The URL and the headers of a request. A message that waits holds only the values of their fields, and so none of their secrets.

use crate::message::{AddressError, AddressTemplate, Addressing};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Args, Problem};
use ureq::http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, USER_AGENT,
};

/// A shorter value would match too much innocent text.
const SHORTEST_SECRET: usize = 4;

pub(super) struct RequestTemplate {
    url: AddressTemplate,
    headers: Vec<(HeaderName, AddressTemplate)>,
}

#[derive(Clone)]
pub(super) struct Request {
    pub url: String,
    pub headers: Vec<(HeaderName, String)>,
}

impl RequestTemplate {
    pub fn new(args: &Args<'_>, headers: &HeaderMap) -> Result<Self, Problem> {
        let url = AddressTemplate::new(args.text("location").unwrap_or_default(), Addressing::Url, args.input());
        let url = url.map_err(|problem| problem.in_parameter("location"))?;
        let mut templates = Vec::new();
        for (name, value) in headers {
            let mut text = String::from_utf8_lossy(value.as_bytes()).into_owned();
            if name == AUTHORIZATION && args.text("token").is_some() {
                text = text.replace('{', "{{").replace('}', "}}");
            }
            let template = AddressTemplate::new(&text, Addressing::Header, args.input())
                .map_err(|problem| problem.in_parameter("headers"))?;
            templates.push((name.clone(), template));
        }
        Ok(Self { url, headers: templates })
    }

    /// In the order in which a message holds their values.
    pub fn templates(&self) -> impl Iterator<Item = &AddressTemplate> {
        std::iter::once(&self.url).chain(self.headers.iter().map(|(_, template)| template))
    }

    /// The request for a tuple.
    pub fn of(&self, tuple: Tuple<'_>) -> Result<Request, AddressError> {
        let filled = |template: &AddressTemplate| {
            let mut text = String::new();
            template.fill(tuple, &mut text).map(|()| text)
        };
        let headers = self.headers.iter().map(|(name, template)| Ok((name.clone(), filled(template)?)));
        Ok(Request { url: filled(&self.url)?, headers: headers.collect::<Result<_, _>>()? })
    }

    /// The request for a message's target. There is none if the target was written for other templates.
    pub fn fill(&self, target: &str) -> Option<Request> {
        // In a backlog that 0.1.0 wrote, a target is the whole URL. Values end with a line end.
        let is_whole_url = !target.is_empty() && !target.ends_with('\n');
        let mut values = target.split_terminator('\n').filter(|_| !is_whole_url);
        let url = if is_whole_url { target.into() } else { self.url.fill_with(&mut values)? };
        let headers =
            self.headers.iter().map(|(name, template)| Some((name.clone(), template.fill_with(&mut values)?)));
        let headers = headers.collect::<Option<_>>()?;
        values.next().is_none().then_some(Request { url, headers })
    }
}

impl Request {
    /// One with no fields in it.
    pub fn new(url: &str, headers: &HeaderMap) -> Self {
        let headers =
            headers.iter().map(|(name, value)| (name.clone(), String::from_utf8_lossy(value.as_bytes()).into()));
        Self { url: url.into(), headers: headers.collect() }
    }

    /// Hides whatever of the query and the headers a server repeats in its answer.
    pub fn hide_in(&self, answer: &str) -> String {
        let query = self.url.split_once('?').map_or("", |(_, query)| query);
        let in_query = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        // The last word of a header is its credential, as in `Bearer TOKEN`.
        let headers = self
            .headers
            .iter()
            .filter(|(name, _)| ![ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, USER_AGENT].contains(name));
        let in_headers = headers.flat_map(|(_, value)| [Some(&**value), value.rsplit(' ').next()]).flatten();
        let mut secrets: Vec<&str> = in_query.chain(in_headers).filter(|it| it.len() >= SHORTEST_SECRET).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(answer.into(), |answer: String, secret| answer.replace(secret, "•••"))
    }
}
