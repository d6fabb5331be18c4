//! The bounded queue from a socket's thread to whichever source reads that socket at the moment.

use dsm_runtime::{Context, Error, Intake, Poll, Result, Waker};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::mpsc::{self, error::TrySendError};

const CAPACITY: usize = 64;

/// The sending end.
pub(crate) struct InboxSender<T> {
    sender: mpsc::Sender<T>,
    reader: Arc<Mutex<Option<Waker>>>,
}

impl<T> Clone for InboxSender<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), reader: self.reader.clone() }
    }
}

impl<T> InboxSender<T> {
    /// Waits for room. Senders take turns, so one that floods cannot shut out another.
    pub async fn send(&self, item: T) {
        if self.sender.send(item).await.is_ok() {
            self.wake();
        }
    }

    /// As [`send`](Self::send), and the calling task may [work the item off](Waker::work_or_wake) itself.
    pub async fn send_and_work(&self, item: T) {
        if self.sender.send(item).await.is_ok() {
            let reader = self.reader.lock().clone();
            reader.iter().for_each(Waker::work_or_wake);
        }
    }

    pub fn try_send(&self, item: T) -> Result<(), TrySendError<T>> {
        self.sender.try_send(item).map(|()| self.wake())
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    fn wake(&self) {
        self.reader.lock().iter().for_each(Waker::wake);
    }
}

/// The receiving end, which outlives a source that is replaced.
pub(crate) struct Inbox<T> {
    receiver: Mutex<mpsc::Receiver<T>>,
    reader: Arc<Mutex<Option<Waker>>>,
}

impl<T> Inbox<T> {
    pub fn new() -> (InboxSender<T>, Self) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        let reader = Arc::new(Mutex::new(None));
        (InboxSender { sender, reader: reader.clone() }, Self { receiver: Mutex::new(receiver), reader })
    }
}

/// One source's right to read an [`Inbox`].
#[derive(Default)]
pub(crate) struct InboxReader {
    held: Option<Arc<Mutex<Option<Waker>>>>,
    /// Once stopped, how many more items may have been waiting by then.
    left: Option<usize>,
}

impl InboxReader {
    /// Becomes the inbox's reader, and returns whether it has just done so. This is for a poll and not for `open`, when the
    /// source that it replaces is still reading.
    pub fn take<T>(&mut self, inbox: &Inbox<T>, location: &str, context: &Context) -> Result<bool> {
        if self.held.is_some() || self.left.is_some() {
            return Ok(false);
        }
        let mut reader = inbox.reader.lock();
        if reader.is_some() {
            let advice = "a stream can feed any number of operators";
            return Err(Error::new(format!("{location} can have only one `in`; {advice}")));
        }
        *reader = Some(context.waker.clone());
        self.held = Some(inbox.reader.clone());
        Ok(true)
    }

    /// Hands what waits to `read`, until the intake is full.
    pub fn poll<T>(
        &mut self,
        inbox: &Inbox<T>,
        intake: &mut Intake,
        mut read: impl FnMut(T, &mut Intake) -> Result<()>,
    ) -> Result<Poll> {
        let mut receiver = inbox.receiver.lock();
        for _ in 0..CAPACITY {
            let Some(item) = (self.left != Some(0)).then(|| receiver.try_recv().ok()).flatten() else {
                return Ok(if self.left.is_some() { Poll::Done } else { Poll::Idle });
            };
            self.left = self.left.map(|left| left - 1);
            read(item, intake)?;
            if intake.is_full() {
                break;
            }
        }
        Ok(Poll::More)
    }

    /// Lets go, and returns whether it was the reader.
    pub fn stop(&mut self) -> bool {
        self.left.get_or_insert(CAPACITY);
        self.held.take().map(|reader| reader.lock().take()).is_some()
    }
}

impl Drop for InboxReader {
    fn drop(&mut self) {
        self.stop();
    }
}
