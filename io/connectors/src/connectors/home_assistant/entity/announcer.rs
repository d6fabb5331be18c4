//! The task that keeps a board's entities on the broker.
//!
//! It has a connection of its own, whose last will makes them unavailable however dsm ends. Each connection starts by
//! sending everything, so nothing needs to be acknowledged.

use super::board::{Board, OFFLINE, ONLINE};
use crate::connectors::mqtt::plain::{Dialer, Incoming};
use crate::delivery::digest;
use crate::live::Outages;
use dsm_net::Worker;
use dsm_runtime::{Context, Result};
use parking_lot::{Condvar, Mutex};
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// Where Home Assistant says that it has started, whatever its discovery prefix.
const BIRTH_TOPIC: &str = "homeassistant/status";
/// How long the task waits to be [released](Announcer::release) after it has been [prepared](Announcer::prepare).
const LONGEST_HOLD: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Signals {
    prepared: Notify,
    released: Notify,
    updated: Notify,
    /// The broker has read all that has been taken from the board. It is locked before the board.
    is_settled: Mutex<bool>,
    settled: Condvar,
}

/// Dropping it ends the connection.
pub(super) struct Announcer {
    board: Arc<Mutex<Board>>,
    signals: Arc<Signals>,
    _worker: Worker,
}

impl Announcer {
    pub fn start(dialer: Dialer, availability: String, board: Arc<Mutex<Board>>, context: &Context) -> Result<Self> {
        let signals = Arc::<Signals>::default();
        let task = Task { dialer, availability, board: board.clone(), signals: signals.clone() };
        let worker = Worker::start(|| Ok(task.keep_up(Outages::new(context))))?;
        Ok(Self { board, signals, _worker: worker })
    }

    /// Its sink has started, so it may connect soon.
    pub fn prepare(&self) {
        self.signals.prepared.notify_one();
    }

    /// The board is up to date, so it may connect now.
    pub fn release(&self) {
        self.signals.released.notify_one();
    }

    pub fn wake(&self) {
        self.signals.updated.notify_one();
    }

    /// Waits until the broker has every state, and gives whether it does.
    pub fn wait_until_settled(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        let mut is_settled = self.signals.is_settled.lock();
        while !(*is_settled && self.board.lock().owes_nothing()) {
            if self.signals.settled.wait_until(&mut is_settled, deadline).timed_out() {
                return false;
            }
        }
        true
    }
}

struct Task {
    dialer: Dialer,
    /// The topic of the entities' availability.
    availability: String,
    board: Arc<Mutex<Board>>,
    signals: Arc<Signals>,
}

impl Task {
    async fn keep_up(self, mut outages: Outages) {
        self.signals.prepared.notified().await;
        drop(tokio::time::timeout(LONGEST_HOLD, self.signals.released.notified()).await);
        let peer = self.dialer.to_string();
        loop {
            let Err(error) = self.serve(&peer, &mut outages).await;
            self.board.lock().owe_all();
            tokio::time::sleep(outages.failed(&peer, &error)).await;
        }
    }

    async fn serve(&self, peer: &str, outages: &mut Outages) -> io::Result<Infallible> {
        // With the same id in each run, the broker ends a dead connection, and sends its will, before this one says `online`.
        let client_id = format!("dsm{:016x}", digest(&[self.availability.as_bytes()]));
        let mut client = self.dialer.connect(&client_id, &self.availability, OFFLINE).await?;
        outages.connected(peer);
        self.board.lock().owe_all();
        client.subscribe(&[BIRTH_TOPIC, &self.availability]).await?;
        loop {
            let publications = {
                let mut is_settled = self.signals.is_settled.lock();
                let publications = self.board.lock().take();
                *is_settled = publications.is_empty() && client.is_settled();
                publications
            };
            self.signals.settled.notify_all();
            client.retain(publications).await?;
            tokio::select! {
                () = self.signals.updated.notified() => {}
                incoming = client.next() => {
                    if self.calls_for_all(&incoming?) {
                        self.board.lock().owe_all();
                    }
                }
            }
        }
    }

    /// Home Assistant has started, or the will of an earlier connection has come late.
    fn calls_for_all(&self, incoming: &Incoming) -> bool {
        let Incoming::Live { topic, payload } = incoming else { return false };
        let wanted = if *topic == self.availability { OFFLINE } else { ONLINE };
        payload == wanted.as_bytes()
    }
}
