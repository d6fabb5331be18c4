//! Writes each message to a port.

use super::line::LineSettings;
use super::port::SharedPort;
use crate::delivery::{Destination, QueuedMessage, SendError, Transport};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

/// Without `settings`, it takes those of the `in` that reads the port.
pub(super) fn destination(
    path: PathBuf,
    settings: Option<LineSettings>,
    ending: Vec<u8>,
    is_text: bool,
) -> Destination {
    let name = super::name_of(&path);
    let identity = format!("{settings:?} {ending:?} {is_text}");
    let location = name.clone();
    let transport = move || {
        let writer =
            PortWriter { name: name.clone(), port: SharedPort::at(&path)?, settings, ending: ending.clone(), is_text };
        Ok(Box::new(move |message: &QueuedMessage| writer.write(&message.payload)) as Transport)
    };
    Destination { identity, ..Destination::new(location, transport) }
}

struct PortWriter {
    name: String,
    port: Arc<SharedPort>,
    settings: Option<LineSettings>,
    ending: Vec<u8>,
    is_text: bool,
}

impl PortWriter {
    fn write(&self, payload: &[u8]) -> Result<(), SendError> {
        if self.would_end_early(payload) {
            let reason = "not sent: the device would take it for two messages; `frame_end` says what ends one";
            return Err(SendError::Permanent(reason.into()));
        }
        let failed =
            |cause: &dyn std::fmt::Display| SendError::Transient(format!("cannot write to {}: {cause}", self.name));
        let settings = match (self.settings, self.port.readers_settings()) {
            (Some(ours), Some(theirs)) if ours != theirs => return Err(failed(&"its `in` has other settings")),
            (ours, theirs) => ours.or(theirs).unwrap_or_default(),
        };
        let port = self.port.get(settings).map_err(|error| failed(&error))?;
        port.write_all(&[payload, &self.ending].concat()).map_err(|error| {
            if error.kind() == ErrorKind::TimedOut {
                // What waits in the port would go out whenever it moves again, however stale by then.
                let _ = port.discard_output_buffer();
            } else {
                self.port.close(&port);
            }
            failed(&error)
        })
    }

    /// A value must not be able to add a command.
    fn would_end_early(&self, payload: &[u8]) -> bool {
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        match &self.ending[..] {
            _ if !self.is_text => false,
            [] => false,
            ending if ending.iter().all(is_line_end) => payload.trim_ascii_end().iter().any(is_line_end),
            ending => memchr::memmem::find(payload, ending).is_some(),
        }
    }
}
