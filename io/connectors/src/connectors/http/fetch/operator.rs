//! The operator. While a request is on its way it puts its tuple back, so that barriers pass and its input waits on disk.

use super::asker::{Asker, Pending};
use super::question::Questions;
use super::replies::{Answer, ReplyReader};
use super::reply_log::ReplyLog;
use crate::connectors::http::client::{Client, ClientOptions, Query};
use crate::delivery::digest;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Tuple, restamp};
use dsm_runtime::{ArrivalClock, Context, Error, Operator, Output, Position, Result, Timing};
use std::sync::Arc;
use std::time::Duration;

/// How long it waits for its peer before it puts the tuple back.
const WAIT: Duration = Duration::from_millis(20);

pub(super) struct Fetch {
    questions: Questions,
    reader: ReplyReader,
    client: ClientOptions,
    /// The request of the tuple that was put back, with its key.
    pending: Option<(u64, Pending)>,
    /// Where the log stood at the checkpoint that it was restored from.
    restored: Option<Position>,
    open: Option<Open>,
}

struct Open {
    asker: Asker,
    log: Option<ReplyLog>,
    clock: Arc<ArrivalClock>,
}

impl Fetch {
    pub fn new(questions: Questions, reader: ReplyReader, client: ClientOptions) -> Self {
        Self { questions, reader, client, pending: None, restored: None, open: None }
    }

    /// None while the request is on its way.
    fn answer(&mut self, tuple: Tuple<'_>, query: Query, out: &Output) -> Result<Option<Answer>> {
        let Open { asker, log, clock } = self.open.as_mut().ok_or_else(|| Error::new("it is not open"))?;
        let key = key(tuple, out);
        // The engine may have rejected the tuple that was put back.
        let mut pending = match self.pending.take().filter(|(pending_key, _)| *pending_key == key) {
            Some((_, pending)) => pending,
            None => {
                let logged = log.as_mut().and_then(|log| log.take(key, self.restored));
                if let Some(answer) = logged.filter(|answer| self.reader.fits(answer)) {
                    out.reporter().count("replayed", 1);
                    return Ok(Some(answer));
                }
                let lag = clock.replay_lag().as_millis().try_into().unwrap_or(i64::MAX);
                if let Some(reason) = self.questions.staleness(out.freshness(), lag) {
                    out.reporter().count("stale", 1);
                    return self.reader.give_up(tuple, &reason, out).map(Some);
                }
                Pending::new(query)
            }
        };
        let outcome = loop {
            match asker.advance(&mut pending, WAIT)? {
                Some(outcome) => break outcome,
                None if out.interrupter().is_none() => dsm_runtime::heartbeat(),
                None => {
                    self.pending = Some((key, pending));
                    return Ok(None);
                }
            }
        };
        let answer = match outcome {
            Ok(body) => self.reader.read(&body, out)?,
            Err(cause) => self.reader.give_up(tuple, &cause, out)?,
        };
        log.iter_mut().for_each(|log| log.add(key, &answer));
        Ok(Some(answer))
    }
}

/// What tells a tuple from others in the log. A live one's stamp keeps an old reply from serving a new tuple. A file that is
/// read again may give other stamps, but gives the same values in the same order.
pub(super) fn key(tuple: Tuple<'_>, out: &Output) -> u64 {
    let mut bytes = tuple.bytes().to_vec();
    if !out.timeline().is_live {
        restamp(&mut bytes, 0);
    }
    digest(&[&bytes])
}

impl Operator for Fetch {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let asker = Asker::new(Client::new(&self.client)?, context);
        self.open = Some(Open { asker, log: ReplyLog::open(context)?, clock: context.clock.clone() });
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let answer = match self.questions.of(tuple) {
            Ok(Some(query)) => self.answer(tuple, query, out)?,
            Ok(None) => Some(Answer::Records(Vec::new())),
            Err(reason) => Some(self.reader.give_up(tuple, &reason, out)?),
        };
        match answer {
            Some(answer) => self.reader.emit(tuple, &answer, out),
            None => out.put_back(),
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        let log = self.open.as_mut().and_then(|open| open.log.as_mut());
        Ok(postcard::to_stdvec(&log.map(|log| log.cut(self.restored)))?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.restored = postcard::from_bytes(saved)?;
        Ok(())
    }
}
