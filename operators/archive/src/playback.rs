//! What `history` and `replay` share: hands the stored tuples of a range to an intake, with their clocks.

use super::rows::Rows;
use super::scan::{Scan, Step};
use super::{Folder, Span};
use dsm_runtime::tuple::Origin;
use dsm_runtime::{Args, Field, Intake, Kind, Parameter, Problem, Reporter, Result, Schema, Timeline, Type, time};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(super) fn options() -> [Parameter; 3] {
    [
        Parameter::new("from", Kind::Time, "The earliest `ts` wanted. By default it is the oldest stored."),
        Parameter::new("to", Kind::Time, "The first `ts` that is not wanted."),
        Parameter::new("sequence", Kind::Text, "Adds an `int` field of this name: the tuple's number in the archive."),
    ]
}

/// Where a playback stands, as a checkpoint holds it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct PlaybackPosition {
    /// The sequence number of the next tuple to look at.
    pub next: u64,
    /// The tuples from this number on came while it ran, so the first whose place is beyond the range ends it.
    pub live_from: u64,
    /// Some tuple lay beyond the range.
    pub passed: bool,
    pub ended: bool,
}

pub(super) struct Playback {
    pub schema: Schema,
    pub span: Span,
    pub place: PlaybackPosition,
    /// Under `sort: true`, the clock is that of the tuples alone.
    pub moves_clock: bool,
    /// That of the stream which it follows. If that is live, tuples get their places and their ages.
    pub timeline: Timeline,
    /// The field that takes the sequence number.
    numbered: Option<usize>,
    rows: Option<Arc<Rows>>,
    scan: Option<Scan>,
    misfits: Vec<Field>,
}

impl Playback {
    /// Reads [`options`]. `fields` are those to take from the archive.
    pub fn new(args: &Args<'_>, fields: &Schema) -> Result<Self, Problem> {
        let span = Span::new(args.int("from"), args.int("to"))
            .ok_or_else(|| Problem::new("`to` is before `from`").in_parameter("to"))?;
        let sequence = args.text("sequence").map(|name| Field::new(name, Type::Int));
        let numbered = sequence.is_some().then_some(fields.fields().len());
        let schema = Schema::new(fields.payload().iter().cloned().chain(sequence))
            .map_err(|problem| problem.in_parameter("sequence"))?;
        let place = PlaybackPosition { live_from: u64::MAX, ..PlaybackPosition::default() };
        Ok(Self {
            schema,
            span,
            place,
            numbered,
            moves_clock: true,
            timeline: Timeline::default(),
            rows: None,
            scan: None,
            misfits: Vec::new(),
        })
    }

    /// The time on the stream's clock at which no more tuples of the range are on their way.
    pub fn end(&self) -> i64 {
        self.span.to.saturating_add(self.timeline.grace())
    }

    /// Warns if the range starts before the oldest stored tuple. `unwritten` has the oldest, if the folder has none yet.
    pub fn note_start(&self, folder: &Folder, unwritten: Option<&Rows>, reporter: &Reporter) -> Result<()> {
        let note = match unwritten.and_then(|rows| rows.iter().map(|(_, tuple)| tuple.ts()).min()) {
            Some(oldest) => {
                (time::MIN + 1..oldest).contains(&self.span.from).then(|| folder.too_early(self.span, oldest))
            }
            None => folder.starts_after(self.span)?,
        };
        if let Some(note) = note {
            reporter.warn("range before the archive", || note);
        }
        Ok(())
    }

    /// Moves the clock, but keeps it within the range.
    pub fn advance(&self, clock: i64, intake: &mut Intake) {
        if self.moves_clock && clock > time::MIN {
            intake.advance(clock.clamp(self.span.from, self.span.to));
        }
    }

    /// Takes the tuples that [`play`](Self::play) hands over next.
    pub fn load(&mut self, rows: Arc<Rows>, reporter: &Reporter) {
        if rows.schema == self.schema && self.numbered.is_none() {
            self.rows = Some(rows);
            return;
        }
        for field in rows.misfits(&self.schema) {
            if !self.misfits.contains(field) {
                self.misfits.push(field.clone());
                let (name, ty) = (&field.name, field.ty.with_article());
                reporter.warn("type changed", || format!("`{name}` is null where it was stored as {ty}"));
            }
        }
        self.rows = Some(Arc::new(rows.convert(&self.schema, self.numbered)));
    }

    /// Takes one step through what the disk holds before the number `end`. Gives whether there may be more.
    pub fn read(&mut self, folder: &Folder, end: u64, intake: &mut Intake, reporter: &Reporter) -> Result<bool> {
        let next = self.place.next;
        let scan = match self.scan.take().filter(|scan| scan.position() == next) {
            Some(scan) => scan,
            None => Scan::new(folder, self.span, next..end)?,
        };
        let scan = self.scan.insert(scan);
        let (step, position) = (scan.step()?, scan.position());
        match step {
            Some(Step::Rows(rows)) => {
                self.place.next = next.max(rows.first);
                self.load(Arc::new(rows), reporter);
                return Ok(true);
            }
            Some(Step::Skipped { least, greatest }) => {
                if least < self.span.from {
                    self.advance(least, intake);
                }
                // The stamps of a live stream do not show its clock.
                if !self.timeline.is_live || position <= self.place.live_from {
                    self.place.passed |= greatest >= self.span.to;
                    self.place.ended |= least >= self.span.to && position > self.place.live_from;
                }
            }
            Some(Step::Lost(loss)) => reporter.warn_of("lost", position - next, || loss.to_string()),
            None => self.scan = None,
        }
        self.place.next = position;
        Ok(self.scan.is_some())
    }

    /// Hands over loaded tuples until the intake is full. Gives whether any were loaded.
    pub fn play(&mut self, intake: &mut Intake, source: &Arc<str>) -> Result<bool> {
        let Some(rows) = self.rows.take() else { return Ok(false) };
        let mut index = (self.place.next - rows.first) as usize;
        let mut marks = &rows.marks[rows.marks.partition_point(|(at, _)| *at < index)..];
        while index < rows.len() && !intake.is_full() && !self.place.ended {
            let tuple = rows.tuple(index);
            let wanted = self.span.contains(tuple.ts());
            let placement = rows.placements.get(index).copied().unwrap_or_default();
            let place = tuple.ts() + if self.timeline.expects_late_tuples() { placement.lag } else { 0 };
            let mut reached = place;
            while let Some(((_, clock), rest)) = marks.split_first().filter(|((at, _), _)| *at == index) {
                if wanted || *clock < self.span.to {
                    self.advance(*clock, intake);
                }
                (marks, reached) = (rest, reached.max(*clock));
            }
            if reached >= self.span.to {
                self.place.passed = true;
                self.place.ended = reached >= self.end() && self.place.next >= self.place.live_from;
            }
            if wanted && !self.place.ended {
                let raw = || tuple.to_json(&rows.schema).to_string();
                let origin = || Origin { source: source.clone(), line: None, raw: raw() };
                if self.timeline.is_live {
                    let freshness = placement.freshness(tuple.ts(), intake.now());
                    intake.admit_stored(tuple, place.clamp(self.span.from, self.span.to), freshness, origin);
                } else {
                    intake.admit(tuple, origin)?;
                }
            } else if tuple.ts() < self.span.from {
                self.advance(self.span.from, intake);
            }
            index += 1;
            self.place.next += 1;
        }
        self.rows = (index < rows.len()).then_some(rows);
        Ok(true)
    }

    /// Gives the final clock: the end of the range, if the archive goes on beyond it.
    pub fn finish(&self, intake: &mut Intake) {
        if self.place.passed {
            self.advance(self.span.to, intake);
        }
    }
}
