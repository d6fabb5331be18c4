//! Makes each tuple's request.

use crate::connectors::http::client::Query;
use crate::connectors::http::options;
use crate::connectors::http::request::RequestTemplate;
use dsm_formats::{Encoder, Unwritable};
use dsm_runtime::tuple::{Freshness, Tuple};
use dsm_runtime::{Args, COMMAND_AGE, Problem, time};
use ureq::http::Method;

/// The requests of one `fetch`.
pub(super) struct Questions {
    method: Method,
    template: RequestTemplate,
    payload: Option<Encoder>,
    /// The greatest age in milliseconds of the input that causes a request. A GET changes nothing, and has no limit.
    command_age: i64,
}

impl Questions {
    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        let method = options::method(args)?;
        let payload = Encoder::of_payload(args)?;
        let headers = options::client_headers(args, payload.as_ref().map(Encoder::media_type))?;
        let usual_age = if method.is_safe() { i64::MAX } else { COMMAND_AGE };
        let command_age = args.duration_or_never("expire", 1)?.unwrap_or(usual_age);
        Ok(Self { method, template: RequestTemplate::new(args, &headers)?, payload, command_age })
    }

    /// This tuple's request, or why it can have none. There is none, and no fault, if its payload is null.
    pub fn of(&mut self, tuple: Tuple<'_>) -> Result<Option<Query>, String> {
        let mut payload = Vec::new();
        if let Some(encoder) = &mut self.payload
            && !encoder.encode_message(tuple, &mut payload).map_err(|Unwritable(reason)| reason)?
        {
            return Ok(None);
        }
        let request = self.template.of(tuple).map_err(|error| format!("not sent: {error}"))?;
        Ok(Some(Query { method: self.method.clone(), request, payload }))
    }

    /// Why a tuple must cause no request, if it is stale. `lag` is the further milliseconds that it has waited.
    pub fn staleness(&self, freshness: Freshness, lag: i64) -> Option<String> {
        let age = match freshness {
            Freshness::Age(age) | Freshness::Repeat { age, .. } => age.saturating_add(lag),
            Freshness::UnknownAge => i64::MAX,
            Freshness::CutShort if self.method.is_safe() => 0,
            Freshness::CutShort => return Some("not sent: a command from a window that the stop cut short".into()),
        };
        (age > self.command_age).then(|| {
            let limit = time::duration_text(self.command_age);
            format!("not sent: the command is stale, since the input that caused it is over {limit} old; see `expire:`")
        })
    }
}
