//! Drives a [`Sink`]: in its stage, or on a thread of its own if it can block.

use crate::durability::cut::shown;
use crate::flow::node::NodeInfo;
use crate::flow::queue::Wait;
use crate::flow::spill::{MAX_WAITING, SpillBuffer};
use crate::flow::stage::StageContext;
use crate::manager::shared::{STOP_PATIENCE, Shared, guarded};
use crate::tuple::Batch;
use crate::{Context, Error, Result, Sink, SinkStart};
use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, TryRecvError, bounded, unbounded};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a sink that is behind waits for its next flush.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// The longest time between two looks at a sink that is closing.
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// A sink's position, which comes once it has dealt with all that it was given before.
pub(crate) type Prepared = Receiver<Result<Vec<u8>>>;

enum Command {
    Write(Arc<Batch>),
    /// Write the oldest batch of the overflow.
    WriteWaiting,
    Prepare(Sender<Result<Vec<u8>>>),
    Commit,
}

/// The batches of a live stream for which a sink's thread has no room. They wait here, so that the stream's other rules go on.
type Overflow = Arc<Mutex<SpillBuffer>>;

enum Placement {
    Here { sink: Box<dyn Sink>, unflushed: bool },
    Thread { commands: Sender<Command>, overflow: Overflow, thread: JoinHandle<()> },
}

pub(crate) struct SinkDriver {
    placement: Placement,
    /// It was given a batch while it had no room, so that a barrier could pass.
    pub overfull: bool,
    /// Its writes can wait, and it has a thread for that.
    blocks: bool,
    capacity: usize,
}

impl SinkDriver {
    pub fn new(sink: Box<dyn Sink>, queue_capacity: usize) -> Self {
        Self {
            placement: Placement::Here { sink, unflushed: false },
            overfull: false,
            blocks: false,
            capacity: queue_capacity.div_ceil(2),
        }
    }

    /// The sink, until it is started on a thread.
    pub fn sink(&mut self) -> Option<&mut Box<dyn Sink>> {
        if let Placement::Here { sink, .. } = &mut self.placement { Some(sink) } else { None }
    }

    pub fn start(
        &mut self,
        start: SinkStart<'_>,
        context: &Context,
        failed: &Arc<AtomicBool>,
        shared: &Arc<Shared>,
    ) -> Result<()> {
        let Placement::Here { sink, .. } = &mut self.placement else { return Ok(()) };
        sink.start(start)?;
        self.blocks = sink.blocks();
        if self.blocks { self.spawn(context, failed, shared) } else { Ok(()) }
    }

    /// A change is taking it away, and must not wait while it closes.
    pub fn dismiss(&mut self, context: &Context, failed: &Arc<AtomicBool>, shared: &Arc<Shared>) {
        if self.sink().is_some_and(|sink| sink.dismiss()) {
            // Without a thread it is closed in place, which is only slower.
            drop(self.spawn(context, failed, shared));
        }
    }

    fn spawn(&mut self, context: &Context, failed: &Arc<AtomicBool>, shared: &Arc<Shared>) -> Result<()> {
        let ((commands, inbox), (hand_over, handed)) = (unbounded(), bounded(1));
        let (context, failed, shared, capacity) = (context.clone(), failed.clone(), shared.clone(), self.capacity);
        let overflow = Arc::new(Mutex::new(SpillBuffer::new(shared.options.tuning.merge_bytes)));
        let waiting = overflow.clone();
        let serve = move || {
            let Ok(mut sink): Result<Box<dyn Sink>, _> = handed.recv() else { return };
            let mut owed = None;
            if let Err(error) = guarded(|| serve(&mut *sink, &inbox, &waiting, capacity, &context, &mut owed)) {
                context.reporter.note_failure(&error);
                failed.store(true, SeqCst);
                shared.fail(context.reporter.name(), error);
                owed.into_iter().for_each(|(reply, position)| drop(reply.send(position)));
                drop(inbox);
                context.waker.wake();
            }
        };
        let thread = std::thread::Builder::new()
            .name("dsm-sink".into())
            .spawn(serve)
            .map_err(|error| Error::io("cannot start a thread", &error))?;
        if let Placement::Here { sink, .. } =
            std::mem::replace(&mut self.placement, Placement::Thread { commands, overflow, thread })
        {
            hand_over.send(sink).map_err(|_| Error::new("its thread has gone"))?;
        }
        Ok(())
    }

    pub fn blocks(&self) -> bool {
        self.blocks
    }

    pub fn has_room(&mut self) -> bool {
        match &mut self.placement {
            Placement::Here { sink, .. } => sink.ready(),
            Placement::Thread { commands, .. } => commands.len() < self.capacity,
        }
    }

    /// Lets a batch wait for a sink's thread that has no room, if its stream cannot wait. Gives whether it did.
    fn set_aside(&mut self, batch: &Arc<Batch>, context: &Context) -> bool {
        let Placement::Thread { commands, overflow, .. } = &self.placement else { return false };
        let mut overflow = overflow.lock();
        let is_taken = context.timeline.must_flow
            && overflow.spilled_bytes() < MAX_WAITING
            && overflow.push(batch.clone()).is_ok();
        if is_taken {
            context.reporter.gauges().queued.fetch_add(batch.len() as u64, Relaxed);
            drop(commands.send(Command::WriteWaiting));
        }
        is_taken
    }

    /// Waits for room, unless its stage is lent, a barrier is on its way or a stop has waited long enough.
    pub fn write(&mut self, batch: &Arc<Batch>, info: &NodeInfo, stage: &StageContext) -> Result<()> {
        let (NodeInfo { context, failed, .. }, shared) = (info, &stage.shared);
        let mut wait = Wait::default();
        while !self.has_room() && !failed.load(SeqCst) {
            if self.set_aside(batch, context) {
                return Ok(());
            }
            if stage.is_lent {
                stage.lacked_room.set(true);
                break;
            }
            self.flush()?;
            if shared.pausing.load(SeqCst) || (self.blocks && shared.has_stop_waited(STOP_PATIENCE)) {
                self.overfull = true;
                break;
            }
            wait.park_at_most(RETRY_AFTER);
        }
        match &mut self.placement {
            Placement::Here { sink, unflushed } => {
                *unflushed = true;
                sink.write(batch)?;
            }
            Placement::Thread { commands, .. } => {
                context.reporter.gauges().queued.fetch_add(batch.len() as u64, Relaxed);
                // A thread that has gone has reported why.
                drop(commands.send(Command::Write(batch.clone())));
            }
        }
        Ok(())
    }

    pub fn is_unflushed(&self) -> bool {
        matches!(self.placement, Placement::Here { unflushed: true, .. })
    }

    /// Its stage has nothing to do.
    pub fn flush(&mut self) -> Result<()> {
        match &mut self.placement {
            Placement::Here { sink, unflushed } if *unflushed => {
                *unflushed = false;
                sink.flush()
            }
            _ => Ok(()),
        }
    }

    pub fn prepare(&mut self) -> Prepared {
        let (reply, prepared) = bounded(1);
        match &mut self.placement {
            Placement::Here { sink, .. } => drop(reply.send(guarded(|| sink.prepare()))),
            Placement::Thread { commands, .. } => drop(commands.send(Command::Prepare(reply))),
        }
        prepared
    }

    pub fn commit(&mut self) -> Result<()> {
        match &mut self.placement {
            Placement::Here { sink, .. } => return sink.commit(),
            Placement::Thread { commands, .. } => drop(commands.send(Command::Commit)),
        }
        Ok(())
    }

    /// Closes the sink. One on a thread does so when it has written all that it was given, which the caller can wait for.
    pub fn close(self) -> Result<Option<JoinHandle<()>>> {
        match self.placement {
            Placement::Here { mut sink, .. } => guarded(|| sink.close()).map(|()| None),
            Placement::Thread { thread, .. } => Ok(Some(thread)),
        }
    }
}

/// A sink that has been closed, and whose thread may still be writing.
pub(crate) struct ClosingSink {
    pub thread: JoinHandle<()>,
    /// It has no deadline of its own, as with a pipe that nobody reads.
    pub may_block: bool,
    pub info: NodeInfo,
}

impl ClosingSink {
    /// Waits for the thread, unless it is blocked and a stop has waited long enough.
    pub fn wait(self, shared: &Shared) {
        let mut pause = Duration::from_micros(50);
        let mut since_stop = None;
        while self.may_block && !self.thread.is_finished() {
            // It is given a moment even if others have used up the stop's patience.
            if shared.has_stop_waited(STOP_PATIENCE)
                && since_stop.get_or_insert_with(Instant::now).elapsed() > RETRY_AFTER
            {
                let left = self.info.context.reporter.gauges().queued.load(Relaxed);
                let name = shown(&self.info.name);
                return shared.report.log(&format!("warning: {name} is blocked; up to {left} tuples were not written"));
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
        drop(self.thread.join());
    }
}

/// Gives the next command, or none at the end.
fn flush_and_wait(sink: &mut dyn Sink, inbox: &Receiver<Command>) -> Result<Option<Command>> {
    loop {
        sink.flush()?;
        if !sink.is_behind() {
            return Ok(inbox.recv().ok());
        }
        match inbox.recv_timeout(RETRY_AFTER) {
            Err(RecvTimeoutError::Timeout) => {}
            command => return Ok(command.ok()),
        }
    }
}

/// A position that has yet to be sent.
type Owed = Option<(Sender<Result<Vec<u8>>>, Result<Vec<u8>>)>;

/// If it fails, the caller ends the run and only then sends what is `owed`. Otherwise tuples could reach the other sinks
/// with no checkpoint before them, and come twice after a restart.
fn serve(
    sink: &mut dyn Sink,
    inbox: &Receiver<Command>,
    overflow: &Overflow,
    capacity: usize,
    context: &Context,
    owed: &mut Owed,
) -> Result<()> {
    loop {
        let command = match inbox.try_recv() {
            Ok(command) => Some(command),
            Err(TryRecvError::Empty) => flush_and_wait(sink, inbox)?,
            Err(TryRecvError::Disconnected) => None,
        };
        // Only this thread takes from the inbox, so on the way down from full it sees every length.
        if inbox.len() == capacity / 2 {
            context.waker.wake();
        }
        let mut write = |batch: Arc<Batch>| -> Result<()> {
            sink.write(&batch)?;
            context.reporter.gauges().queued.fetch_sub(batch.len() as u64, Relaxed);
            Ok(())
        };
        match command {
            Some(Command::Write(batch)) => write(batch)?,
            Some(Command::WriteWaiting) => {
                let oldest = overflow.lock().pop()?;
                oldest.map_or(Ok(()), write)?;
            }
            Some(Command::Prepare(reply)) => {
                let (_, position) = owed.insert((reply, sink.prepare()));
                if position.is_err() {
                    // This shows whether the sink has failed for good.
                    sink.flush()?;
                }
                owed.take().into_iter().for_each(|(reply, position)| drop(reply.send(position)));
            }
            Some(Command::Commit) => sink.commit()?,
            None => return sink.close(),
        }
    }
}
