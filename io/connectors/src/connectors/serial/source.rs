//! Reads the messages of a port, and opens it again after it was unplugged.

use super::framing::{Frame, Framer, Framing};
use super::line::{LineSettings, for_task};
use super::port::SharedPort;
use crate::live::{Inbox, InboxReader, InboxSender, PeerHealth, shared};
use crate::message::{Incoming, MessageDecoder};
use dsm_net::{Backoff, Worker};
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Context, Intake, Poll, Result, Source};
use parking_lot::Mutex;
use serial2::SerialPort;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::time::timeout;

/// A line that is silent for this long after it is opened is between messages. A USB adapter holds bytes for 16 ms.
const SETTLING: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Looking for a port costs next to nothing.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(super) struct Listening {
    pub settings: LineSettings,
    pub framing: Framing,
}

enum Event {
    Opened,
    Frame(Frame),
    /// The port failed or could not be opened, for this cause.
    Closed(String),
}

/// It passes from a source to its replacement.
struct Endpoint {
    inbox: Inbox<Event>,
    /// None until a change that reads the port has been accepted.
    listening: watch::Sender<Option<Listening>>,
    /// Whether the port is open, or else why not, as far as the sources have read.
    condition: Mutex<Option<Result<(), String>>>,
    _worker: Worker,
}

pub(super) struct SerialSource {
    path: PathBuf,
    name: Arc<str>,
    listening: Listening,
    decoder: MessageDecoder,
    inbox_reader: InboxReader,
    open: Option<OpenSource>,
}

struct OpenSource {
    context: Context,
    endpoint: Arc<Endpoint>,
    health: PeerHealth,
    _reservation: Arc<LineSettings>,
}

impl SerialSource {
    pub fn new(path: PathBuf, listening: Listening, decoder: MessageDecoder) -> Self {
        let name = super::name_of(&path).into();
        Self { path, name, listening, decoder, inbox_reader: InboxReader::default(), open: None }
    }
}

impl Source for SerialSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        let port = SharedPort::at(&self.path)?;
        let reservation = port.reserve(self.listening.settings);
        let endpoint = shared(context, &self.name, || {
            let (events, inbox) = Inbox::new();
            let (listening, wishes) = watch::channel(None);
            let worker = Worker::start(|| Ok(serve(port, wishes, events)))?;
            Ok(Endpoint { inbox, listening, condition: Mutex::default(), _worker: worker })
        })?;
        let health = PeerHealth::new(context);
        self.open = Some(OpenSource { context: context.clone(), endpoint, health, _reservation: reservation });
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(OpenSource { context, endpoint, health, .. }) = &mut self.open else { return Ok(Poll::Done) };
        let reporter = &context.reporter;
        if self.inbox_reader.take(&endpoint.inbox, &self.name, context)? {
            let wish = Some(self.listening.clone());
            endpoint.listening.send_if_modified(|listening| std::mem::replace(listening, wish.clone()) != wish);
        }
        let mut condition = endpoint.condition.lock();
        let poll = self.inbox_reader.poll(&endpoint.inbox, intake, |event, intake| {
            match event {
                Event::Opened => *condition = Some(Ok(())),
                Event::Closed(cause) => {
                    if condition.replace(Err(cause.clone())) != Some(Err(cause.clone())) {
                        reporter.warn("disconnected", || format!("{}: {cause}; trying again", self.name));
                    }
                }
                Event::Frame(Frame::Whole(payload)) => {
                    self.decoder.read(Incoming { payload: &payload, ..Incoming::default() }, intake, reporter)?;
                }
                Event::Frame(Frame::Broken(bytes, reason)) => {
                    let raw = String::from_utf8_lossy(&bytes).into_owned();
                    intake.reject(&Origin { source: self.name.clone(), line: None, raw }, reason)?;
                }
            }
            condition.iter().for_each(|condition| intake.status(condition.is_ok()));
            Ok(())
        })?;
        if let Some(condition) = &*condition {
            intake.status(condition.is_ok());
            match condition {
                Ok(()) => health.set_up(),
                Err(cause) => health.set_down(reporter, cause),
            }
        }
        Ok(poll)
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.inbox_reader.stop()
    }
}

/// Starts again whenever an edit changes how the port is read.
async fn serve(port: Arc<SharedPort>, mut wishes: watch::Receiver<Option<Listening>>, events: InboxSender<Event>) {
    loop {
        let wish = wishes.borrow_and_update().clone();
        let work = async {
            match &wish {
                Some(listening) => keep_reading(&port, listening, &events).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = work => {}
            changed = wishes.changed() => if changed.is_err() { return },
        }
    }
}

async fn keep_reading(shared: &SharedPort, listening: &Listening, events: &InboxSender<Event>) {
    let mut backoff = Backoff::between(FIRST_PAUSE, LONGEST_PAUSE);
    loop {
        let cause = match shared.get(listening.settings) {
            Ok(port) => {
                let ended = read(&port, listening, events).await;
                shared.close(&port);
                backoff.reset();
                ended.map_or_else(|error| format!("the port is gone: {error}"), |()| "the port is gone".into())
            }
            Err(error) => format!("cannot open the port: {error}"),
        };
        events.send(Event::Closed(cause)).await;
        tokio::time::sleep(backoff.pause()).await;
    }
}

/// Reads until the port fails. What it held from before is of unknown age, and is dropped.
async fn read(port: &SerialPort, listening: &Listening, events: &InboxSender<Event>) -> io::Result<()> {
    port.discard_input_buffer()?;
    let mut line = for_task(port)?;
    let mut chunk = [0; 4096];
    let mut read = timeout(SETTLING + listening.settings.character_time() * 4, line.read(&mut chunk)).await.ok();
    let mut framer = Framer::new(listening.framing.clone(), read.is_some());
    events.send(Event::Opened).await;
    let mut pending_since = Instant::now();
    loop {
        let mut frames = Vec::new();
        let was_empty = framer.is_empty();
        match read {
            None => frames.extend(framer.expire()),
            Some(Ok(size @ 1..)) => frames.extend(chunk[..size].iter().filter_map(|byte| framer.push(*byte))),
            Some(ended) => {
                if let Some(frame) = framer.break_off("the port was lost within a message") {
                    events.send(Event::Frame(frame)).await;
                }
                return ended.map(drop);
            }
        }
        if was_empty || !frames.is_empty() {
            pending_since = Instant::now();
        }
        for frame in frames {
            events.send(Event::Frame(frame)).await;
        }
        read = match framer.patience(pending_since.elapsed()) {
            Some(Duration::ZERO) => None,
            Some(patience) => timeout(patience, line.read(&mut chunk)).await.ok(),
            None => Some(line.read(&mut chunk).await),
        };
    }
}
