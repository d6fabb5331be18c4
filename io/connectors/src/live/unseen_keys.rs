//! Names the declared keys that no live record has, which are likely to be misspelt. A live input has no end at which to do so.

use dsm_formats::Decoder;
use dsm_runtime::Reporter;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

/// How long after the first record the keys are named. Devices of several shapes may share a source.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) enum UnseenKeys {
    #[default]
    NoRecord,
    /// A thread waits to name these fields, and is told of each shorter list. Hanging up on it ends it.
    Watching(Vec<String>, Sender<Vec<String>>),
    Settled,
}

impl UnseenKeys {
    /// To be called once a decoder of this source has given a tuple.
    #[inline]
    pub fn note(&mut self, decoder: &Decoder, reporter: &Reporter) {
        if !matches!(self, Self::Settled) {
            self.narrow(&decoder.unseen_fields(), reporter);
        }
    }

    fn narrow(&mut self, unseen: &[&str], reporter: &Reporter) {
        match self {
            _ if unseen.is_empty() => *self = Self::Settled,
            Self::NoRecord => {
                let fields: Vec<String> = unseen.iter().map(|name| name.to_string()).collect();
                let reporter = reporter.clone();
                let warn = move |names: String| {
                    reporter
                        .warn("doubtful", || format!("no record so far has a key for `{names}`, so it is always null"));
                };
                *self = Self::Watching(fields.clone(), watch(fields, PATIENCE, warn));
            }
            Self::Watching(fields, watcher) => {
                let before = fields.len();
                fields.retain(|name| unseen.contains(&name.as_str()));
                if fields.is_empty() || (fields.len() < before && watcher.send(fields.clone()).is_err()) {
                    *self = Self::Settled;
                }
            }
            Self::Settled => {}
        }
    }
}

/// The source may never be polled again, so the time is kept by a thread.
fn watch(
    mut fields: Vec<String>,
    patience: Duration,
    warn: impl FnOnce(String) + Send + 'static,
) -> Sender<Vec<String>> {
    let (sender, news) = channel();
    let deadline = Instant::now() + patience;
    let wait = move || {
        loop {
            match news.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(fewer) => fields = fewer,
                Err(RecvTimeoutError::Timeout) => return warn(fields.join("`, `")),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    };
    // Without the thread, only the warning is lost.
    drop(std::thread::Builder::new().name("dsm-keys".into()).spawn(wait));
    sender
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_named_in_silence_unless_the_watch_is_called_off() {
        let (said, heard) = channel();
        let warn = |said: Sender<String>| move |names| said.send(names).unwrap();
        drop(watch(vec!["seen".into()], Duration::from_secs(3600), warn(said.clone())));
        let _watching = watch(vec!["temp".into(), "hum".into()], Duration::ZERO, warn(said));
        assert_eq!(heard.iter().collect::<Vec<_>>(), ["temp`, `hum"]);
    }
}
