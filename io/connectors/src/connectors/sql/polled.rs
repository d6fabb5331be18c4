//! Reads a table or a query again and again, on a thread of its own.

use super::Query;
use super::rows::Rows;
use super::snapshot::Snapshot;
use crate::live::{Every, PeerHealth, PollSchedule};
use dsm_formats::Reading;
use dsm_runtime::{Context, Error, Intake, Poll, Reporter, Result, Source};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

/// The most bytes in the result of one poll.
const MAX_RESULT: u64 = 64 << 20;

struct Running {
    results: Receiver<Result<Rows>>,
    /// Dropping it ends the thread, once its query has ended.
    _stop: Sender<()>,
    reporter: Reporter,
    health: PeerHealth,
}

pub(super) struct PolledSource {
    query: Query,
    reading: Arc<Reading>,
    every: Every,
    running: Option<Running>,
    /// The result that is being admitted.
    rows: Option<Rows>,
    is_stopped: bool,
}

impl PolledSource {
    pub fn new(query: Query, reading: Arc<Reading>, every: Every) -> Self {
        Self { query, reading, every, running: None, rows: None, is_stopped: false }
    }
}

fn read(query: &Query, reading: &Arc<Reading>) -> Result<Rows> {
    Ok(Rows::new(Snapshot::take(query, reading, Some(MAX_RESULT))?.into(), reading.clone()))
}

impl Source for PolledSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.query.database.check_files()?;
        let (sender, results) = mpsc::sync_channel(1);
        let (stop, stopped) = mpsc::channel();
        let mut schedule = PollSchedule::new(self.every.clone(), context.clock.clone());
        let query = self.query.clone();
        let reading = self.reading.clone();
        let waker = context.waker.clone();
        let ask = move || {
            while schedule.wait(&stopped) {
                let result = read(&query, &reading);
                let is_answered = result.is_ok();
                if sender.send(result).is_err() {
                    return;
                }
                waker.wake();
                if is_answered { schedule.answered() } else { schedule.failed() }
            }
        };
        let thread = std::thread::Builder::new().name("dsm-sql".into());
        thread.spawn(ask).map_err(|error| Error::io("cannot start a thread", &error))?;
        let reporter = context.reporter.clone();
        self.running = Some(Running { results, _stop: stop, reporter, health: PeerHealth::new(context) });
        Ok(())
    }

    fn asks_for_input(&self) -> bool {
        true
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let Some(Running { results, reporter, health, .. }) = &mut self.running else { return Ok(Poll::Done) };
        if self.rows.is_none() {
            let Some(result) = results.try_recv().ok().filter(|_| !self.is_stopped) else { return Ok(Poll::Idle) };
            intake.status(result.is_ok());
            match result {
                Ok(rows) => {
                    health.set_up();
                    self.rows = Some(rows);
                }
                Err(error) => {
                    health.set_down(reporter, &error);
                    reporter.warn("disconnected", || format!("{error}; trying again"));
                }
            }
        }
        if let Some(rows) = &mut self.rows {
            rows.admit(intake, reporter)?;
        }
        self.rows.take_if(|rows| !rows.has_more());
        Ok(Poll::More)
    }

    fn is_fleeting(&self) -> bool {
        true
    }

    fn stop(&mut self) -> bool {
        self.is_stopped = true;
        self.rows.is_some()
    }
}
