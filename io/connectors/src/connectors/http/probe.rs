//! `dsm infer` on a URL: asks once, and learns from the reply.

use super::client::Client;
use super::options::PollOptions;
use super::pages::json_of;
use crate::infer::{InferredStream, Probe};
use dsm_formats::Sample;
use dsm_runtime::Error;

/// Where services put the link to the next page.
const NEXT_FIELDS: [&str; 7] =
    ["/next", "/next_url", "/nextLink", "/@odata.nextLink", "/links/next", "/_links/next/href", "/paging/next"];

pub(super) fn probe(options: PollOptions) -> Probe {
    Box::new(move |settings| {
        let name = options.query.request.url.split(['?', '#']).next().unwrap_or_default();
        let reply = Client::new(&options.client)?.ask(&options.query);
        let body = reply.map_err(|failure| Error::new(format!("cannot read {name}: {failure}")))?.body;
        if body.trim_ascii_start().starts_with(b"<") {
            return Err(Error::new(format!("{name} answers with HTML or XML; give the URL of its JSON or CSV")));
        }
        let sample = Sample { name, bytes: &body, is_whole: true, is_all: false, is_live: true, settings };
        let mut inferred = dsm_formats::infer(sample)?;
        // A reply may repeat the key, as in its link to the next page. A summary that is cut short could hold a part of that.
        for (_, summary) in &mut inferred.fields {
            *summary = options.query.request.hide_in(summary.split('?').next().unwrap_or_default());
        }
        inferred.notes.insert(0, "Inferred from one reply. `ts` is the time of arrival.".into());
        inferred.options.insert(0, "every: 5min".into());
        inferred.options.extend(next_field(&body).map(|pointer| format!("next: \"{pointer}\"")));
        Ok(vec![InferredStream::new("replies", inferred)])
    })
}

fn next_field(body: &[u8]) -> Option<&'static str> {
    let json = json_of(body)?;
    let is_link = |text: &str| ["http://", "https://", "/", "?"].iter().any(|start| text.starts_with(start));
    NEXT_FIELDS.into_iter().find(|pointer| json.pointer(pointer).and_then(|value| value.as_str()).is_some_and(is_link))
}
