//! Gathers a topic's messages, by running a network that prints them.

use crate::{Error, Stream, quoted, topics};
use dsm_runtime::{Log, Manager, Network, Options, Refusal, Status};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Listening ends early once this many bytes have come.
const ENOUGH: usize = 8 << 20;

/// The payloads of each topic.
pub type Messages = BTreeMap<String, Vec<String>>;

#[derive(serde::Deserialize)]
struct Message {
    topic: String,
    payload: Option<String>,
}

/// Listens to a topic filter for a while. `with` is more options for `in`. Topics whose messages are alike share a stream.
pub fn of_topic(location: &str, with: Option<&str>, span: Duration, log: Log) -> Result<Vec<Stream>, Error> {
    let messages = listen(location, with, span, log)?;
    Ok(topics::by_topic(location, &messages).into_iter().map(|(stream, _)| stream).collect())
}

pub(crate) fn listen(location: &str, with: Option<&str>, span: Duration, log: Log) -> Result<Messages, Error> {
    let catalogue = dsm_host::catalogue();
    let with = with.map(|with| format!(", {with}")).unwrap_or_default();
    let text = format!(
        "stream message {{ string topic from $topic; string payload from $payload; }}\n\
         message messages = in({}, retained: true{with});\nout(\"-\", messages);",
        quoted(location)
    );
    let network: Network = dsm_host::network_of_text(&text, &catalogue)?;
    let printed = Arc::new(Mutex::new(Vec::new()));
    let options = Options { stdout: Some(printed.clone()), log: log.clone(), ..Options::default() };
    let mut manager = Manager::new(catalogue, options);
    manager.apply(&network).map_err(|refusal| match refusal {
        Refusal::Invalid(problems) => Error::Invalid(problems),
        Refusal::Failed(error) => Error::Failed(error),
    })?;
    log(&format!("listening to {location} for {} s", span.as_secs()));
    let handle = manager.handle();
    let start = Instant::now();
    while manager.poll() == Status::Running {
        if start.elapsed() >= span || printed.lock().len() >= ENOUGH {
            handle.stop();
        }
        handle.wait(Duration::from_millis(50));
    }
    manager.finish()?;
    let mut messages = Messages::new();
    for Message { topic, payload } in serde_json::Deserializer::from_slice(&printed.lock()).into_iter().flatten() {
        payload
            .filter(|text| !text.is_empty())
            .into_iter()
            .for_each(|text| messages.entry(topic.clone()).or_default().push(text));
    }
    if messages.is_empty() {
        return Err(Error::NoMessages(location.into()));
    }
    Ok(messages)
}
