//! Where a sink, or a source's rejects, put their records.

use super::Membership;
use super::cluster::Cluster;
use super::forwarder::Forwarder;
use dsm_runtime::{Context, Result, SinkStart};
use std::sync::Arc;

pub(super) enum TopicWriter {
    /// They are sent as they come, at least once.
    Forwarded(Forwarder),
    /// They wait for the transaction of the next checkpoint, to go to this topic.
    Transacted(Arc<Membership>, Arc<str>),
}

impl TopicWriter {
    pub fn open(cluster: &Cluster, topic: &str, context: &Context) -> Result<Self> {
        match Membership::of(context) {
            Some(membership) => Ok(Self::Transacted(membership, topic.into())),
            None => Forwarder::open(cluster, topic, context).map(Self::Forwarded),
        }
    }

    fn forwarder(&self) -> Option<&Forwarder> {
        if let Self::Forwarded(forwarder) = self { Some(forwarder) } else { None }
    }

    pub fn start(&self, start: SinkStart<'_>) -> Result<()> {
        self.forwarder().map_or(Ok(()), |forwarder| forwarder.start(start))
    }

    pub fn has_room(&self) -> bool {
        match self {
            Self::Forwarded(forwarder) => forwarder.has_room(),
            Self::Transacted(membership, _) => !membership.is_crowded(),
        }
    }

    /// Takes the record made from a tuple with this `ts`. [`check`](Self::check) ends a series of them.
    pub fn push(&self, ts: i64, key: Option<&str>, value: &[u8]) {
        match self {
            Self::Forwarded(forwarder) => forwarder.push(ts, key, value),
            Self::Transacted(membership, topic) => membership.push(topic, key, value),
        }
    }

    pub fn check(&self) -> Result<()> {
        self.forwarder().map_or(Ok(()), Forwarder::check)
    }

    pub fn prepare(&self) -> Result<Vec<u8>> {
        self.forwarder().map_or(Ok(Vec::new()), Forwarder::prepare)
    }

    pub fn commit(&self) {
        self.forwarder().inspect(|forwarder| forwarder.commit());
    }

    /// Gives whether closing may wait for the cluster.
    pub fn dismiss(&mut self) -> bool {
        if let Self::Forwarded(forwarder) = self { forwarder.dismiss() } else { false }
    }

    pub fn close(self) -> Result<()> {
        if let Self::Forwarded(mut forwarder) = self { forwarder.close() } else { Ok(()) }
    }
}
