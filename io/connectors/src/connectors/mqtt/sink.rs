//! Publishes tuples.

use super::MESSAGE_LIMIT;
use super::broker;
use super::connection::ConnectionState;
use super::endpoint::{Endpoint, Member};
use super::handover::Handover;
use super::options::OutputOptions;
use super::outbox::Outbox;
use crate::delivery::{Backlog, PEER_PATIENCE, PeerSink, SinkId, digest};
use crate::message::{Addressing, MessageEncoder, Outgoing};
use dsm_runtime::tuple::{Batch, Origin};
use dsm_runtime::{Args, Context, Plan, Problem, Result, SinkStart};
use rumqttc::QoS;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) fn plan(args: &Args<'_>, options: OutputOptions) -> Result<Plan, Problem> {
    let OutputOptions { url, broker, terms, qos, retain, expiry } = options;
    let encoder = MessageEncoder::from_args(args, &url.path, Addressing::Topic)?;
    let outbox = format!("{} {qos:?} {retain}", url.path);
    Ok(expiry.plan(MqttSink {
        endpoint: Endpoint::plan(args, broker, terms),
        outbox,
        encoder,
        expire: expiry.wait,
        qos,
        retain,
        open: None,
    }))
}

struct MqttSink {
    endpoint: Arc<Endpoint>,
    /// The name of its outbox.
    outbox: String,
    encoder: MessageEncoder,
    expire: Option<Duration>,
    qos: QoS,
    retain: bool,
    open: Option<(Member, SinkId, Context)>,
}

impl PeerSink for MqttSink {
    fn with_backlog<T>(&self, work: impl FnOnce(&mut Backlog, SinkId) -> T) -> Option<T> {
        let (connection, sink_id, _) = self.open.as_ref()?;
        Some(work(&mut connection.shared().state.lock().outboxes.get_mut(&self.outbox)?.backlog, *sink_id))
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        let was_here = |state: &ConnectionState| state.outboxes.contains_key(&self.outbox);
        let (connection, sink_id) = self.endpoint.join(context, was_here, |state| {
            let outbox = state.outboxes.entry(self.outbox.clone()).or_insert_with(|| {
                let backlog = Backlog::new(&self.endpoint.broker.to_string(), &self.outbox, context);
                Outbox { backlog, qos: self.qos, retain: self.retain, confirmed: 0, has_started: false }
            });
            outbox.backlog.join(context)
        })?;
        self.open = Some((connection, sink_id, context.clone()));
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let Some((connection, sink_id, context)) = &self.open else { return Ok(()) };
        let shared = connection.shared();
        let mut state = shared.state.lock();
        if self.qos == QoS::ExactlyOnce && shared.persistent && state.handover.is_none() {
            // Unlike a default id, one that the user chose may be in use at several brokers.
            let broker = &self.endpoint.broker;
            let address = if broker.client_id.is_some() { broker.to_string() } else { String::new() };
            state.handover = Some(Handover::open(digest(&[shared.client_id.as_bytes(), address.as_bytes()]), context)?);
        }
        if let Some(outbox) = state.outboxes.get_mut(&self.outbox) {
            outbox.backlog.start(*sink_id, start)?;
            outbox.has_started = true;
        }
        state.begin();
        shared.work.notify_one();
        Ok(())
    }

    /// A slow broker holds back a run over files. An absent or stalled one does not, so that other outputs go on.
    fn ready(&mut self) -> bool {
        let Some((connection, sink_id, _)) = &self.open else { return true };
        let state = connection.shared().state.lock();
        state.outage.is_some()
            || state.stalled
            || state.waits
            || state.outboxes.get(&self.outbox).is_none_or(|outbox| !outbox.backlog.holds_back(*sink_id))
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some((connection, sink_id, Context { reporter, .. })) = &self.open else { return Ok(()) };
        let mut state = connection.shared().state.lock();
        let Some(outbox) = state.outboxes.get_mut(&self.outbox) else { return Ok(()) };
        connection.shared().work.notify_one();
        for tuple in batch.iter() {
            let Some(Outgoing { address, payload }) = self.encoder.make(tuple, reporter)? else { continue };
            let reason = if address.is_empty() || !broker::is_sendable(address) {
                "not sent: the topic is empty or too long, or holds a control character".into()
            } else if address.len() + payload.len() > MESSAGE_LIMIT {
                format!("not sent: the message is larger than {} MiB", MESSAGE_LIMIT >> 20)
            } else {
                outbox.backlog.push(*sink_id, tuple.ts(), address.into(), payload.into(), self.expire);
                continue;
            };
            let raw = String::from_utf8_lossy(payload).into();
            reporter.reject(&Origin { source: reporter.name().into(), line: None, raw }, &reason)?;
        }
        outbox.backlog.check()
    }

    fn committed(&mut self) {
        if let Some((connection, ..)) = &self.open {
            connection.shared().state.lock().handover.iter_mut().for_each(Handover::trim);
        }
    }

    /// Even with nothing to deliver, the goodbye to a broker that hangs takes time.
    fn dismissed(&mut self) -> bool {
        self.open.iter().for_each(|(connection, ..)| connection.resign());
        true
    }

    fn close(&mut self) -> Result<()> {
        let Some((connection, sink_id, Context { reporter, .. })) = self.open.take() else { return Ok(()) };
        let shared = connection.shared();
        let name = &self.outbox;
        let mut state = shared.state.lock();
        if !state.outboxes.get_mut(name).is_some_and(|outbox| outbox.backlog.leave(sink_id)) {
            return Ok(());
        }
        let busy = |state: &ConnectionState| {
            state.outboxes.get(name).is_some_and(|Outbox { backlog, .. }| {
                backlog.is_deserted()
                    && !backlog.is_done()
                    && !((state.waits || state.outage.is_some()) && backlog.is_kept())
            })
        };
        state.hurry |= state.outage.is_some() && busy(&state);
        shared.work.notify_one();
        let mut confirmed = 0;
        let mut progress = Instant::now();
        while busy(&state)
            && let Some(deadline) = state.outboxes.get(name).map(|outbox| outbox.backlog.deadline(progress))
            && Instant::now() < deadline
        {
            shared.progress.wait_until(&mut state, deadline);
            let now = state.outboxes.get(name).map_or(0, |outbox| outbox.confirmed);
            if std::mem::replace(&mut confirmed, now) != now {
                progress = Instant::now();
            }
        }
        if state.outboxes.get(name).is_some_and(|outbox| !outbox.backlog.is_deserted()) {
            return Ok(());
        }
        let Some(mut outbox) = state.outboxes.remove(name) else { return Ok(()) };
        let lost = outbox.backlog.abandon();
        if lost > 0 {
            reporter.warn_of("undelivered messages", lost as u64, || {
                format!(
                    "gave up on {} after {} s; messages not delivered: {lost}",
                    self.endpoint.broker,
                    PEER_PATIENCE.as_secs()
                )
            });
        }
        outbox.backlog.check()
    }
}
