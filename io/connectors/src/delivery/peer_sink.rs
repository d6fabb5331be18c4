//! What the sinks that write to a [`Backlog`] have in common.

use super::{Backlog, SinkId};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Result, Sink, SinkStart};

/// A sink whose messages wait for a peer in a backlog. Its methods are those of a [`Sink`], and it never blocks.
pub(crate) trait PeerSink: Send + 'static {
    /// Lends its backlog. None unless it is open.
    fn with_backlog<T>(&self, work: impl FnOnce(&mut Backlog, SinkId) -> T) -> Option<T>;

    fn open(&mut self, context: &Context) -> Result<()>;

    fn start(&mut self, start: SinkStart<'_>) -> Result<()>;

    fn ready(&mut self) -> bool;

    fn write(&mut self, batch: &Batch) -> Result<()>;

    /// A checkpoint has been committed, and its backlog knows.
    fn committed(&mut self) {}

    /// A change is taking it away, and its backlog knows. Gives whether closing may wait even if nothing is left to deliver.
    fn dismissed(&mut self) -> bool {
        false
    }

    /// It may be called twice.
    fn close(&mut self) -> Result<()>;
}

/// Makes a [`Sink`] of it, and hands the checkpoints to its backlog.
pub(super) struct Backlogged<S: PeerSink>(pub S);

impl<S: PeerSink> Sink for Backlogged<S> {
    fn blocks(&self) -> bool {
        false
    }

    fn backlog_id(&self) -> Option<u64> {
        self.0.with_backlog(|backlog, _| backlog.id())
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.0.open(context)
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        self.0.start(start)
    }

    fn ready(&mut self) -> bool {
        self.0.ready()
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.0.write(batch)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.0.with_backlog(Backlog::prepare).unwrap_or(Ok(Vec::new()))
    }

    fn commit(&mut self) -> Result<()> {
        self.0.with_backlog(|backlog, _| backlog.commit());
        self.0.committed();
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        self.0.with_backlog(Backlog::dismiss);
        self.0.dismissed() || self.0.with_backlog(|backlog, _| !backlog.is_done()).unwrap_or(false)
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}

impl<S: PeerSink> Drop for Backlogged<S> {
    fn drop(&mut self) {
        // Only a refused change or a run that has already failed drops a sink without closing it.
        drop(self.0.close());
    }
}
