//! Reads the messages of a WebSocket.

use super::options::{Opener, Options};
use super::socket::Failure;
use crate::live::{Inbox, InboxReader, InboxSender, Outages, shared};
use crate::message::{Incoming, MessageDecoder};
use dsm_formats::MAX_RECORD;
use dsm_net::Worker;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Context, Intake, Poll, Result, Source};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::Notify;

/// How many bytes of an oversized message its reject keeps.
const EXCERPT: usize = 200;

enum Event {
    Connected(bool),
    Message(Vec<u8>),
    /// With as much of its start as is known.
    Oversized(Vec<u8>),
}

/// It passes from a source to its replacement.
struct Connection {
    inbox: Inbox<Event>,
    /// Tells the task that the change has been accepted, so that a refused one connects to nobody.
    go: Arc<Notify>,
    /// As far as the inbox has been read.
    is_connected: AtomicBool,
    _worker: Worker,
}

pub(super) struct WebSocketSource {
    options: Options,
    location: String,
    decoder: MessageDecoder,
    inbox_reader: InboxReader,
    open: Option<(Context, Arc<Connection>)>,
}

impl WebSocketSource {
    pub fn new(options: Options, decoder: MessageDecoder) -> Self {
        let location = options.server.url.to_string();
        Self { options, location, decoder, inbox_reader: InboxReader::default(), open: None }
    }
}

impl Source for WebSocketSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let key = format!("{} {:?}", context.reporter.name(), self.options);
        let connection = shared(context, &key, || {
            let (sender, inbox) = Inbox::new();
            let go = Arc::new(Notify::new());
            let task = keep_up(self.options.opener()?, self.location.clone(), Outages::new(context), sender);
            let accepted = go.clone();
            let worker = Worker::start(|| {
                Ok(async move {
                    accepted.notified().await;
                    task.await;
                })
            })?;
            Ok(Connection { inbox, go, is_connected: AtomicBool::new(false), _worker: worker })
        })?;
        self.open = Some((context.clone(), connection));
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some((context, connection)) = &self.open else { return Ok(Poll::Done) };
        if self.inbox_reader.take(&connection.inbox, &self.location, context)? {
            connection.go.notify_one();
            if connection.is_connected.load(Relaxed) {
                intake.status(true);
            }
        }
        self.inbox_reader.poll(&connection.inbox, intake, |event, intake| match event {
            Event::Connected(is_connected) => {
                connection.is_connected.store(is_connected, Relaxed);
                intake.status(is_connected);
                Ok(())
            }
            Event::Message(payload) => {
                let message = Incoming { payload: &payload, ..Incoming::default() };
                self.decoder.read(message, intake, &context.reporter).map(drop)
            }
            Event::Oversized(start) => {
                context.health.note_loss(context.reporter.name(), 1);
                let raw = String::from_utf8_lossy(&start).into();
                let origin = Origin { source: self.location.as_str().into(), line: None, raw };
                intake.reject(&origin, &format!("the message is larger than the limit of {} MiB", MAX_RECORD >> 20))
            }
        })
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.inbox_reader.stop()
    }
}

async fn keep_up(opener: Opener, location: String, mut outages: Outages, sender: InboxSender<Event>) {
    loop {
        let Err(failure) = read(&opener, &location, &mut outages, &sender).await;
        if matches!(failure, Failure::TooLarge) {
            sender.send(Event::Oversized(Vec::new())).await;
        }
        let pause = outages.failed(&location, &failure);
        sender.send(Event::Connected(false)).await;
        tokio::time::sleep(pause).await;
    }
}

async fn read(
    opener: &Opener,
    location: &str,
    outages: &mut Outages,
    sender: &InboxSender<Event>,
) -> Result<Infallible, Failure> {
    let mut socket = opener.open().await?;
    outages.connected(location);
    sender.send(Event::Connected(true)).await;
    loop {
        let message = socket.receive().await?;
        let is_oversized = message.len() > MAX_RECORD;
        // A copy, since a slice would keep the whole read buffer alive.
        let event =
            if is_oversized { Event::Oversized(message[..EXCERPT].into()) } else { Event::Message(message.to_vec()) };
        sender.send(event).await;
    }
}
