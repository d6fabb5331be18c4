//! Publishes tuples.

use super::MESSAGE_LIMIT;
use super::broker::{self, Broker};
use super::connection::{Connection, State};
use super::outbox::{Outbox, Owner};
use crate::io::live::{Backlog, PARTING};
use crate::io::location::Url;
use crate::io::message::{Addressing, Maker, Outgoing};
use dsm_runtime::tuple::{Batch, Origin};
use dsm_runtime::{Args, Context, Plan, Problem, Reporter, Result, Sink, SinkStart};
use rumqttc::QoS;
use std::sync::Arc;
use std::time::Instant;

pub fn plan(args: &Args<'_>, url: &Url) -> Result<Plan, Problem> {
    let (broker, qos) = (Broker::from_args(args, url)?, broker::qos(args)?);
    if url.path.replace("{+", "{").contains(['+', '#']) {
        return Err(Problem::new("a topic to publish to holds no `+` or `#`").in_parameter("location"));
    }
    let maker = Maker::from_args(args, &url.path, Addressing::Topic)?;
    let backlog = Some(Backlog::from_args(args, &url.to_string())?);
    Ok(Plan::sink(Publisher { broker, maker, backlog, qos, retain: args.flag("retain"), open: None }))
}

struct Publisher {
    broker: Broker,
    maker: Maker,
    /// It moves to the connection when the sink opens.
    backlog: Option<Backlog>,
    qos: QoS,
    retain: bool,
    open: Option<Open>,
}

struct Open {
    connection: Arc<Connection>,
    id: u64,
    reporter: Reporter,
}

impl Sink for Publisher {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let Some(backlog) = self.backlog.take() else { return Ok(()) };
        let (connection, id) = Connection::join(&self.broker, context, |state, id| {
            let owner = Owner { id, context: context.clone(), backlog, qos: self.qos, retain: self.retain };
            let name = context.reporter.name();
            match state.outboxes.get_mut(name) {
                Some(outbox) => outbox.heir = Some(owner),
                None => {
                    state
                        .outboxes
                        .insert(name.into(), Outbox { owner, heir: None, unconfirmed: 0, confirmed: 0, failure: None });
                }
            }
        })?;
        self.open = Some(Open { connection, id, reporter: context.reporter.clone() });
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    /// A slow broker holds the network back. An absent one does not, so that other outputs go on.
    fn ready(&mut self) -> bool {
        let Some(open) = &self.open else { return true };
        let state = open.connection.shared.state.lock();
        state.outage.is_some()
            || state.outboxes.get(open.reporter.name()).is_none_or(|outbox| !outbox.owner.backlog.is_crowded())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some(Open { connection, reporter, .. }) = &self.open else { return Ok(()) };
        let mut state = connection.shared.state.lock();
        let Some(outbox) = state.outboxes.get_mut(reporter.name()) else { return Ok(()) };
        connection.shared.work.notify_one();
        for tuple in batch.iter() {
            let Some(Outgoing { address, payload }) = self.maker.make(tuple, reporter)? else { continue };
            let reason = if address.is_empty() || !broker::is_sendable(address) {
                "not sent: the topic is empty or too long, or holds a control character".into()
            } else if address.len() + payload.len() > MESSAGE_LIMIT {
                format!("not sent: the message is larger than {} MiB", MESSAGE_LIMIT >> 20)
            } else {
                outbox.owner.backlog.push(address.into(), payload.into(), reporter)?;
                continue;
            };
            let raw = String::from_utf8_lossy(payload).into();
            reporter.reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)?;
        }
        outbox.failure.take().map_or(Ok(()), Err)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let (shared, name) = (&open.connection.shared, open.reporter.name());
        let busy =
            |state: &State| state.outboxes.get(name).is_some_and(|outbox| outbox.heir.is_none() && !outbox.is_done());
        let mut state = shared.state.lock();
        state.hurry |= state.outage.is_some() && busy(&state);
        shared.work.notify_one();
        let (mut confirmed, mut deadline) = (0, Instant::now() + PARTING);
        while busy(&state) && !shared.progress.wait_until(&mut state, deadline).timed_out() {
            let now = state.outboxes.get(name).map_or(0, |outbox| outbox.confirmed);
            if std::mem::replace(&mut confirmed, now) != now {
                deadline = Instant::now() + PARTING;
            }
        }
        open.leave(&mut state)
    }
}

impl Open {
    /// Leaves the outbox to an heir, or else reports all that it still holds.
    fn leave(&self, state: &mut State) -> Result<()> {
        let Some(outbox) = state.outboxes.get_mut(self.reporter.name()) else { return Ok(()) };
        if outbox.owner.id != self.id {
            outbox.heir.take_if(|heir| heir.id == self.id);
            return Ok(());
        }
        if outbox.bequeath() {
            return Ok(());
        }
        let Some(mut outbox) = state.outboxes.remove(self.reporter.name()) else { return Ok(()) };
        let lost = outbox.owner.backlog.abandon(&self.reporter)? + outbox.unconfirmed;
        if lost > 0 {
            self.reporter.warn_of("undelivered messages", lost as u64, || {
                let broker = &self.connection.shared.broker;
                format!("gave up on {broker} after {} s; messages not delivered: {lost}", PARTING.as_secs())
            });
        }
        outbox.failure.map_or(Ok(()), Err)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            // Only a refused change or a run that has already failed drops a sink without closing it.
            drop(open.leave(&mut open.connection.shared.state.lock()));
        }
    }
}
