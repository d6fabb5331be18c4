//! Sends each message on a WebSocket.

use super::options::{Opener, Options};
use super::socket::{Failure, Socket};
use crate::delivery::{Destination, QueuedMessage, Requests, SendError, task_transport};
use tungstenite::Message;

/// Whether messages go as text or as binary data.
#[derive(Clone, Copy, Debug)]
pub(super) enum Frames {
    Text,
    Binary,
}

pub(super) fn destination(options: Options, frames: Frames) -> Destination {
    let location = options.server.url.to_string();
    let place = format!("{} {frames:?}", location.split('?').next().unwrap_or_default());
    let identity = format!("{options:?} {frames:?}");
    let transport = move || {
        let location = options.server.url.to_string();
        let sender = Sender { opener: options.opener()?, location, frames, socket: None };
        task_transport(|requests| sender.serve(requests))
    };
    Destination { place, identity, ..Destination::new(location, transport) }
}

struct Sender {
    opener: Opener,
    location: String,
    frames: Frames,
    socket: Option<Socket>,
}

impl Sender {
    async fn serve(mut self, mut requests: Requests) {
        loop {
            tokio::select! {
                request = requests.recv() => {
                    let Some(request) = request else { break };
                    let outcome = self.send(&request.message).await;
                    request.answer(outcome);
                }
                // What the peer sends is dropped, and the next message replaces a connection that has ended.
                is_open = listen(&mut self.socket) => drop(self.socket.take_if(|_| !is_open)),
            }
        }
        if let Some(socket) = self.socket {
            socket.close().await;
        }
    }

    async fn send(&mut self, queued: &QueuedMessage) -> Result<(), SendError> {
        let failed = |failure: Failure| SendError::Transient(format!("cannot send to {}: {failure}", self.location));
        let mut socket = match self.socket.take() {
            Some(socket) => socket,
            None => self.opener.open().await.map_err(failed)?,
        };
        let outcome = queued.check_age();
        if outcome.is_ok() {
            let message = match self.frames {
                Frames::Text => Message::text(String::from_utf8_lossy(&queued.payload).into_owned()),
                Frames::Binary => Message::binary(queued.payload.clone()),
            };
            socket.send(message).await.map_err(failed)?;
        }
        self.socket = Some(socket);
        outcome
    }
}

/// Waits for a message, and gives whether the connection is still open.
async fn listen(socket: &mut Option<Socket>) -> bool {
    match socket {
        Some(socket) => socket.receive().await.is_ok(),
        None => std::future::pending().await,
    }
}
