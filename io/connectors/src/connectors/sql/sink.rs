//! A sink whose rows wait in a backlog, from which a [`Writer`] takes them.

use super::replay::{Measure, Replay};
use super::writer::{Writer, WriterState};
use super::{Column, Database};
use crate::delivery::SinkId;
use crate::live::shared;
use dsm_formats::{Encoder, Format, Unwritable, Writing};
use dsm_runtime::tuple::Batch;
use dsm_runtime::{Context, Result, Schema, Sink, SinkStart, Timeline};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// How often a sink that is closing looks whether the run has been told to stop.
const TICK: Duration = Duration::from_millis(200);
/// A backlog keeps the rows of the last few checkpoints on disk. After so many bytes of rows, the sink asks for the next.
const BYTES_PER_CHECKPOINT: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Position {
    writer: u64,
    replay: Replay,
    backlog: Vec<u8>,
}

struct Attachment {
    writer: Arc<Writer>,
    sink_id: SinkId,
    context: Context,
}

pub(super) struct TableSink {
    database: Arc<dyn Database>,
    table: String,
    columns: Vec<Column>,
    target: String,
    encoder: Encoder,
    row: Vec<u8>,
    /// The bytes of the rows since its last position.
    unprepared: usize,
    replay: Replay,
    /// The change that added it, until it has looked for what a sink that went in the same change has left.
    inherits_from: Option<usize>,
    open: Option<Attachment>,
}

impl TableSink {
    pub fn new(database: Arc<dyn Database>, table: String, schema: &Schema) -> Self {
        let columns = Column::all_of(schema);
        Self {
            database,
            table,
            target: Column::target(&columns),
            columns,
            encoder: Encoder::new(Writing::new(Format::JSON), schema),
            row: Vec::new(),
            unprepared: 0,
            replay: Replay::default(),
            inherits_from: None,
            open: None,
        }
    }

    /// An edit above an unnamed `out` replaces it. If that comes with a restart, the new one meets the replay.
    fn inherit(&mut self) {
        let (Some(change), Some(open)) = (self.inherits_from.take(), &self.open) else { return };
        let bequeathed = &mut open.writer.shared.state.lock().bequeathed;
        bequeathed.retain(|(left_in, _)| *left_in >= change);
        if let Some(at) = bequeathed.iter().position(|(left_in, _)| *left_in == change) {
            self.replay = bequeathed.remove(at).1;
        }
    }
}

fn comes_again_in_order(timeline: Timeline) -> bool {
    timeline.is_read_again && !timeline.is_live && !timeline.order_may_vary
}

impl Sink for TableSink {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.database.check_files()?;
        let location = format!("{}/{}", self.database.location(), self.table);
        let key = format!("{location}\n{}", self.database.identity());
        let writer = shared(context, &key, || Writer::start(&self.database, &self.table, &location, context))?;
        let sink_id = writer.shared.state.lock().backlog.join(context);
        self.open = Some(Attachment { writer, sink_id, context: context.clone() });
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let Some(Attachment { writer, sink_id, context }) = &self.open else { return Ok(()) };
        let mut state = writer.shared.state.lock();
        let saved: Option<Position> = match start {
            SinkStart::Recover(saved) => Some(postcard::from_bytes(saved)?),
            SinkStart::Fresh | SinkStart::Continue => None,
        };
        match &saved {
            Some(saved) => {
                state.id = saved.writer;
                self.replay = saved.replay.clone();
            }
            None if comes_again_in_order(context.timeline) => self.inherits_from = Some(context.changes.load(SeqCst)),
            None => {}
        }
        let start = saved.as_ref().map_or(start, |saved| SinkStart::Recover(&saved.backlog));
        if comes_again_in_order(context.timeline) {
            state.backlog.start_with(*sink_id, start, |ts| self.replay.expect(ts))?;
        } else {
            state.backlog.start(*sink_id, start)?;
        }
        if !self.replay.is_over() && context.timeline.is_fleeting {
            self.replay.measure_by(Measure::Stamp);
        } else if !self.replay.is_over() && context.is_restart_edited {
            self.replay.measure_by(Measure::StampIfBefore(context.clock.now()));
        }
        state.database = self.database.clone();
        state.to_fit.push(self.columns.clone());
        state.hurry = false;
        writer.shared.changed.notify_all();
        Ok(())
    }

    fn ready(&mut self) -> bool {
        let Some(Attachment { writer, sink_id, .. }) = &self.open else { return true };
        let state = writer.shared.state.lock();
        let holds_up_a_stop = state.backlog.is_stopping() && (state.is_locked || state.backlog.is_kept());
        state.gives_way || holds_up_a_stop || !state.backlog.holds_back(*sink_id)
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.inherit();
        let Some(Attachment { writer, sink_id, context }) = &self.open else { return Ok(()) };
        let mut rows = Vec::with_capacity(batch.len());
        for tuple in batch.iter() {
            if self.replay.repeats(tuple.ts()) {
                context.reporter.count("not repeated", 1);
            } else if let Err(Unwritable(reason)) = self.encoder.encode_message(tuple, &mut self.row) {
                self.encoder.reject(tuple, reason, &context.reporter)?;
            } else {
                rows.push((tuple.ts(), self.row.clone()));
            }
        }
        let bytes = rows.iter().map(|(_, row)| row.len()).sum();
        self.unprepared = self.unprepared.saturating_add(bytes);
        if let Some(folder) = context.state.as_ref().filter(|_| self.unprepared >= BYTES_PER_CHECKPOINT) {
            folder.request_checkpoint();
        }
        let mut state = writer.shared.state.lock();
        let was_empty = state.backlog.is_empty();
        if state.gather(bytes) || was_empty {
            writer.shared.changed.notify_all();
        }
        for (ts, row) in rows {
            state.backlog.push(*sink_id, ts, self.target.clone(), row, None);
        }
        state.backlog.check()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        self.inherit();
        self.unprepared = 0;
        let Some(Attachment { writer, sink_id, .. }) = &self.open else { return Ok(Vec::new()) };
        let mut state = writer.shared.state.lock();
        let backlog = state.backlog.prepare(*sink_id)?;
        Ok(postcard::to_stdvec(&Position { writer: state.id, replay: self.replay.clone(), backlog })?)
    }

    fn commit(&mut self) -> Result<()> {
        self.open.iter().for_each(|open| open.writer.shared.state.lock().backlog.commit());
        Ok(())
    }

    fn dismiss(&mut self) -> bool {
        let Some(Attachment { writer, sink_id, context }) = &self.open else { return false };
        let mut state = writer.shared.state.lock();
        state.backlog.dismiss(*sink_id);
        state.to_fit.retain(|columns| *columns != self.columns || Arc::strong_count(writer) > 1);
        if !self.replay.is_over() {
            state.bequeathed.push((context.changes.load(SeqCst), std::mem::take(&mut self.replay)));
        }
        true
    }

    fn close(&mut self) -> Result<()> {
        let Some(Attachment { writer, sink_id, .. }) = self.open.take() else { return Ok(()) };
        let shared = writer.shared.clone();
        let mut state = shared.state.lock();
        if state.backlog.leave(sink_id) {
            state.hurry = true;
            shared.changed.notify_all();
            let mut progress = Instant::now();
            while is_worth_waiting(&state) && Instant::now() < state.backlog.deadline(progress) {
                shared.changed.wait_for(&mut state, TICK);
                progress = if is_merely_slow(&state) { Instant::now() } else { progress.max(state.last_answer) };
            }
        }
        drop(state);
        drop(writer);
        shared.state.lock().backlog.check()
    }
}

impl Drop for TableSink {
    fn drop(&mut self) {
        // Only a refused change or a run that has already failed drops a sink without closing it.
        drop(self.close());
    }
}

fn is_worth_waiting(state: &WriterState) -> bool {
    let leaves_rows_for_later = state.is_down && state.backlog.is_kept() && state.backlog.is_stopping();
    let has_rows = !state.backlog.is_done() && !leaves_rows_for_later;
    let has_table_to_make = !state.to_fit.is_empty() && !state.is_down && !state.is_locked;
    state.backlog.is_deserted() && (has_rows || has_table_to_make)
}

/// Whether the database is at work or only locked, and no one has asked for a stop.
fn is_merely_slow(state: &WriterState) -> bool {
    (state.is_locked || (state.is_writing() && !state.is_down)) && !state.backlog.is_stopping()
}
