//! Gathers a topic's messages, by running a network that prints them.

use super::quoted;
use crate::failure::Failure;
use crate::terminal;
use dsm_runtime::{Manager, Network, Options, Refusal, Status};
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

pub fn listen(location: &str, with: Option<&str>, span: Duration) -> Result<Messages, Failure> {
    let catalogue = dsm_host::catalogue();
    let with = with.map(|with| format!(", {with}")).unwrap_or_default();
    let text = format!(
        "stream message {{ string topic from $topic; string payload from $payload; }}\n\
         message messages = in({}, retained: true{with});\nout(\"-\", messages);",
        quoted(location)
    );
    let network: Network = dsm_host::network_of_text(&text, &catalogue)?;
    let printed = Arc::new(Mutex::new(Vec::new()));
    let options = Options { stdout: Some(printed.clone()), log: Arc::new(terminal::say), ..Options::default() };
    let mut manager = Manager::new(catalogue, options);
    manager.apply(&network).map_err(|refusal| match refusal {
        Refusal::Invalid(problems) => {
            Failure::usage(problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
        }
        Refusal::Failed(error) => Failure::running(error),
    })?;
    terminal::say(&format!("listening to {location} for {} s", span.as_secs()));
    let handle = manager.handle();
    let start = Instant::now();
    while manager.poll() == Status::Running {
        if start.elapsed() >= span || printed.lock().len() >= ENOUGH {
            handle.stop();
        }
        handle.wait(Duration::from_millis(50));
    }
    manager.finish().map_err(Failure::running)?;
    let mut messages = Messages::new();
    for Message { topic, payload } in serde_json::Deserializer::from_slice(&printed.lock()).into_iter().flatten() {
        payload
            .filter(|text| !text.is_empty())
            .into_iter()
            .for_each(|text| messages.entry(topic.clone()).or_default().push(text));
    }
    if messages.is_empty() {
        return Err(Failure::running(format_args!(
            "no message came from {location}; end the topic with /# to take in those below it, or give more --seconds"
        )));
    }
    Ok(messages)
}
