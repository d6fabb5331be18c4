//! The contracts of sources and sinks. The runtime drives both, so neither sees a clock or a barrier.

use crate::tuple::Batch;
use crate::{Context, Intake, Result};
use std::path::PathBuf;
use std::sync::Arc;

/// Lists the files that match a pattern.
pub type FileLister = Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

/// How the runtime orders a source's records and keeps its clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Admission {
    /// The records carry their own `ts`. Otherwise they get the time of arrival.
    pub stamped: bool,
    /// The clock is the arrival clock less `lateness`, and runs in silence. Otherwise it is the greatest `ts` delivered.
    pub live: bool,
    /// Records are put in order within this many milliseconds.
    pub lateness: i64,
    /// On the arrival clock: windows close this many milliseconds after their end.
    pub grace: i64,
    /// Its input waits without harm while it is not read, as that of a pipe does.
    pub can_wait: bool,
    /// The whole input is sorted, stably and in bounded memory.
    pub sort: bool,
    /// It is sorted if it turns out not to be in order, and something below it depends on time. The source must be able to
    /// [`duplicate`](Source::duplicate) itself.
    pub sort_if_needed: bool,
    /// A clock that follows the data runs on after this many milliseconds of silence.
    pub idle: Option<i64>,
    /// It reads files that are all there. So it can be a lookup table, and its parsing is worth a thread.
    pub file: bool,
    /// If it is read again, its records may come in another order, as those of several partitions do.
    pub order_may_vary: bool,
}

/// What a source has to say after a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    /// There may be more at once.
    More,
    /// There is nothing now. The source calls its [`Waker`](crate::Waker) when there is.
    Idle,
    /// The input has ended.
    Done,
}

/// Brings records in.
#[allow(unused_variables)]
pub trait Source: Send + 'static {
    /// Opens the input and checks what it can, such as a header. No output has been touched yet, and a failure leaves a
    /// running network as it is.
    fn open(&mut self, context: &Context) -> Result<()>;

    /// Hands over the records that are ready, until [`Intake::is_full`]. It never waits for a peer: a source that must wait
    /// does so on a thread of its own.
    fn poll(&mut self, intake: &mut Intake) -> Result<Poll>;

    /// Whether, until it is stopped, a poll is so quick and so plain that it can run in another connection's task.
    fn polls_on_any_thread(&self) -> bool {
        false
    }

    /// Whether its input cannot be read again. With a state folder, such a source is journalled, as is any on the arrival
    /// clock. Asked after `open`.
    fn is_fleeting(&self) -> bool {
        false
    }

    /// Whether it has found its input to be out of order, and wants all of it sorted. Asked after `open`.
    fn needs_sorting(&self) -> bool {
        false
    }

    /// A second source of the same input, not yet open, through which the runtime looks at the order. Asked after `open`.
    fn duplicate(&self) -> Option<Box<dyn Source>> {
        None
    }

    /// The rest of its input will be sorted, so it need not merge its parts.
    fn stop_merging(&mut self) {}

    /// Whether its peer keeps the input while it is not listening. After a restart, its clock then stands still until it has
    /// [caught up](Intake::caught_up). Asked after `open`.
    fn peer_keeps_input(&self) -> bool {
        false
    }

    /// Whether it asks for each record, so that none has waited for it while the process stood still.
    fn asks_for_input(&self) -> bool {
        false
    }

    /// Whether its peer holds current values, such as a broker's retained messages.
    fn has_current_values(&self) -> bool {
        false
    }

    /// The edit with this number has added or reset an operator below it. It should deliver again, as
    /// [repeats](Intake::are_repeats), the current values that it has delivered before.
    fn repeat_current_values(&mut self, edit: u32) {}

    /// What the last poll handed over is in the journal, if there is one, so its senders can be told.
    /// After a poll that could not be journalled, this is not called until a checkpoint holds that poll.
    fn confirm(&mut self) {}

    /// What the last poll handed over could not be journalled. Returns true if it has told the senders to send it again, so
    /// that the tuples are dropped. Otherwise they go on, unconfirmed.
    fn refuse(&mut self) -> bool {
        false
    }

    /// A change is taking it away, so its peer need keep nothing for it. [`stop`](Self::stop) follows.
    fn dismiss(&mut self) {}

    /// Takes no more input. Later polls hand over what had already been received, and the first that is not
    /// [`Poll::More`] is the last. Returns whether there may be any such records.
    fn stop(&mut self) -> bool {
        false
    }

    /// Whether it is about to end by itself when the network is stopped, and so needs no [`stop`](Self::stop) for that.
    fn ends_with_network(&self) -> bool {
        false
    }

    /// Asked of a source that follows another operator's stored tuples, when that stream's clock is about to step with the wall clock: whether it
    /// can step too. If so, it is first polled until it has nothing more, while the whole network waits.
    fn can_step(&self, delta: i64) -> bool {
        false
    }

    /// Asked of a source that follows another operator's stored tuples: the time on that stream's clock that it waits for.
    fn awaited(&self) -> Option<i64> {
        None
    }

    /// Its position: just after the last record handed over. Empty if it cannot go back.
    fn position(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Goes on from a position. Called after `open`, before any poll.
    fn seek(&mut self, position: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Its own position for that of the source which it replaces, and which declared other fields. Called after `open`, if its
    /// plan [adapts](crate::Plan::adapts).
    fn convert_position(&mut self, position: &[u8]) -> Result<Vec<u8>> {
        Ok(position.into())
    }

    /// Which input it reads, if it can [convert](Self::convert_position) the position of any source of that input, whatever
    /// the options. It may hold secrets.
    fn input_name(&self) -> Option<String> {
        None
    }

    /// The position that is journalled with a poll. A source whose position is large gives only what has changed since it was last
    /// asked for this one, and takes that in through [`replayed`](Self::replayed).
    fn journal_position(&mut self) -> Result<Vec<u8>> {
        self.position()
    }

    /// A poll with this position has been replayed from the journal. [`seek`](Self::seek) gets only the last of them.
    fn replayed(&mut self, position: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Asked after `seek` if its input had ended: whether there is more now, as when a file has grown.
    fn has_more(&self) -> bool {
        false
    }

    /// The checkpoint that holds its last position has been committed.
    fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }

    /// The files that it reads, so that no output can be one of them. One that can be a lookup table is also asked before it is open.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// If it reads the files that match a pattern: what lists those that match now. Asked of a lookup table that is not open.
    fn file_lister(&self) -> Option<FileLister> {
        None
    }

    /// Whether its input can change while its [`files`](Self::files) do not, as a database's can. As a lookup table, it is then read
    /// again at every reload and start.
    fn may_change_unseen(&self) -> bool {
        false
    }

    /// The bytes read and the bytes in all, if that is known.
    fn progress(&self) -> Option<(u64, u64)> {
        None
    }
}

/// What a sink should do with what its destination already holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkStart<'a> {
    /// A new run: replace it, unless the user asked to append or the input cannot be read again.
    Fresh,
    /// This run has written there before: keep it, and go on after it.
    Continue,
    /// Go back to this position, which [`Sink::prepare`] gave.
    Recover(&'a [u8]),
}

/// Takes tuples out.
#[allow(unused_variables)]
pub trait Sink: Send + 'static {
    /// Whether a write can wait, as for a disk or a pipe. Such a sink gets a thread of its own, and so holds up no barrier.
    fn blocks(&self) -> bool {
        true
    }

    /// The file that it writes, so that no input or other output can be the same.
    fn file(&self) -> Option<PathBuf> {
        None
    }

    /// Names the queue in which its messages wait, if it is open and does not block. Sinks that share one get their tuples in the
    /// order of what caused them.
    fn backlog_id(&self) -> Option<u64> {
        None
    }

    /// Whether a new sink that starts afresh undoes all that this one has written. Asked before `open`.
    fn can_start_over(&self) -> bool {
        false
    }

    /// Checks that it can write, and destroys nothing. Every source is open by now.
    fn open(&mut self, context: &Context) -> Result<()>;

    /// Gets ready to write. Every sink is open by now, so this is where a file is first changed. One that it writes should be
    /// an [`OutputFile`](crate::OutputFile).
    fn start(&mut self, start: SinkStart<'_>) -> Result<()>;

    /// Whether a sink that does not block has room. While it has none, its thread waits for its [`Waker`](crate::Waker),
    /// unless a barrier is on its way.
    fn ready(&mut self) -> bool {
        true
    }

    /// Takes a batch. It may buffer.
    fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Nothing more is waiting, so what was buffered should go out.
    fn flush(&mut self) -> Result<()>;

    /// Whether a sink that blocks holds output which it could not write. If so, it is flushed again after a while.
    fn is_behind(&self) -> bool {
        false
    }

    /// Makes what it has taken safe, and gives its position for a checkpoint.
    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.flush().map(|()| Vec::new())
    }

    /// The checkpoint that holds its last position has been committed.
    fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    /// A change is taking it away, so it should keep nothing for a later run. Returns whether closing may wait for a
    /// peer, in which case it is closed on a thread of its own.
    fn dismiss(&mut self) -> bool {
        false
    }

    /// Its input has ended, and all of it has been written. Only a sink that does not block is told.
    fn input_ended(&mut self) {}

    /// Nothing follows.
    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
