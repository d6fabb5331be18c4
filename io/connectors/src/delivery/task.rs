//! A transport whose connection needs care between messages, such as answers to pings, and so lives in a task.

use super::{QueuedMessage, SendError, Transport};
use dsm_net::Worker;
use dsm_runtime::Result;
use tokio::sync::{mpsc, oneshot};

/// A message that the task is asked to deliver.
pub(crate) struct Request {
    pub message: QueuedMessage,
    outcome: oneshot::Sender<Result<(), SendError>>,
}

impl Request {
    pub fn answer(self, outcome: Result<(), SendError>) {
        // The sender's thread waits for it as long as it has a transport.
        drop(self.outcome.send(outcome));
    }
}

impl QueuedMessage {
    /// Fails if it has expired in the time that it took to connect.
    pub(crate) fn check_age(&self) -> Result<(), SendError> {
        if self.time_left().is_some_and(|left| left.is_zero()) {
            return Err(SendError::Permanent("not sent: it expired while its peer was slow to answer".into()));
        }
        Ok(())
    }
}

/// They come one at a time, and end when the destination closes.
pub(crate) type Requests = mpsc::Receiver<Request>;

/// Its fields are dropped in order, so the task learns of the end while its thread still runs.
struct Handle {
    requests: mpsc::Sender<Request>,
    _worker: Worker,
}

impl Handle {
    fn send(&self, message: &QueuedMessage) -> Result<(), SendError> {
        let (outcome, answered) = oneshot::channel();
        drop(self.requests.blocking_send(Request { message: message.clone(), outcome }));
        answered.blocking_recv().unwrap_or_else(|_| Err(SendError::Transient("its connection's task has ended".into())))
    }
}

pub(crate) fn task_transport<F: Future<Output = ()> + Send + 'static>(
    task: impl FnOnce(Requests) -> F,
) -> Result<Transport> {
    let (requests, receiver) = mpsc::channel(1);
    let handle = Handle { requests, _worker: Worker::start(|| Ok(task(receiver)))? };
    Ok(Box::new(move |message| handle.send(message)))
}
