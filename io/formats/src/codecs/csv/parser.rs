//! Reads CSV as people save it.

use super::header::{Header, Search, declared_separator, is_annotation};
use super::row::{Cell, Extent, Frame, split, split_plain};
use super::{Columns, CsvOptions, SEPARATORS};
use crate::buffer::{Buffer, is_between_lines, is_line_end};
use crate::convert::{Converter, Filling, Outcome, Outline, Raw, Spelling};
use crate::decoder::ENCODING_ADVICE;
use crate::reading::Slot;
use crate::{Found, MAX_RECORD, Reading, TOO_LONG};
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

const BROKEN_QUOTE: &str = "a quote is not closed, or text follows it";

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Header(Box<Search>),
    /// The first row will show the separator of a file without a header, or whether rows have one cell more than it.
    FirstRow,
    Rows,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Csv {
    stage: Stage,
    separator: Option<u8>,
    columns: Option<Columns>,
    /// The header's line.
    heading: Vec<u8>,
    /// The names that `each:` matches, by their place in the header.
    matched: Vec<usize>,
    /// The column of each slot.
    places: Vec<Option<usize>>,
    /// A row has at least `least` cells, and those past `most` are empty.
    least: usize,
    most: usize,
    frame: Frame,
    /// The line at the front is too long, and has been reported.
    discarding: bool,
    #[serde(skip)]
    cells: Vec<Cell>,
    /// What is doubtful about the header. It is told with the first row below that.
    #[serde(skip)]
    warning: Option<String>,
}

impl Csv {
    pub fn new(reading: &Reading) -> Self {
        let place = |slot: &Slot| if let Slot::Column(index) = slot { Some(*index) } else { None };
        let places: Vec<_> = reading.slots.iter().map(place).collect();
        Self {
            stage: if reading.header { Stage::Header(Box::default()) } else { Stage::FirstRow },
            separator: reading.options.get::<CsvOptions>().separator,
            columns: None,
            heading: Vec::new(),
            matched: Vec::new(),
            least: places.iter().flatten().max().map_or(1, |last| last + 1),
            most: usize::MAX,
            places,
            frame: Frame::default(),
            discarding: false,
            cells: Vec::new(),
            warning: None,
        }
    }

    /// A parser for another declaration, which has read the same header.
    pub fn rebound(self, converter: &mut Converter) -> Result<Self> {
        let mut csv = Self::new(&converter.reading);
        csv.separator = csv.separator.or(self.separator);
        if !self.heading.is_empty() {
            let mut buffer = Buffer::default();
            buffer.push(&self.heading);
            buffer.ended = true;
            csv.read_header(&mut buffer, converter, false)?;
        }
        Ok(csv)
    }

    pub fn columns(&self) -> Option<&Columns> {
        self.columns.as_ref()
    }

    #[inline]
    pub fn next(&mut self, buffer: &mut Buffer, converter: &mut Converter, in_glob: bool) -> Result<Found> {
        let found = self.next_row(buffer, converter, in_glob);
        if self.warning.is_some() && matches!(found, Ok(Found::Record(_) | Found::Broken(_))) {
            converter.warning = self.warning.take();
        }
        found
    }

    #[inline]
    fn next_row(&mut self, buffer: &mut Buffer, converter: &mut Converter, in_glob: bool) -> Result<Found> {
        if matches!(self.stage, Stage::Header(_)) && !self.read_header(buffer, converter, in_glob)? {
            return Ok(Found::Nothing);
        }
        loop {
            if self.discarding {
                self.discarding = buffer.pass_while(|byte| !is_line_end(byte)).is_none();
            }
            buffer.pass_while(is_between_lines);
            let separators = if self.separator.is_some() { self.separator.as_slice() } else { SEPARATORS };
            let (size, is_plain) = match self.frame.find(buffer.rest(), buffer.ended, separators) {
                None => return Ok(Found::Nothing),
                Some(Extent::Plain(size)) => (size, true),
                Some(Extent::Quoted(size)) => (size, false),
                Some(Extent::Broken(size)) => return Ok(reject_line(buffer, size, BROKEN_QUOTE.into())),
                Some(Extent::TooLong) => {
                    self.discarding = true;
                    return Ok(reject_line(buffer, MAX_RECORD, TOO_LONG.into()));
                }
            };
            if is_annotation(&buffer.rest()[..size]) {
                buffer.pass(size);
                continue;
            }
            if matches!(self.stage, Stage::FirstRow) {
                if self.columns.is_none()
                    && let Some(separator) = declared_separator(&buffer.rest()[..size])
                {
                    self.separator.get_or_insert(separator);
                    buffer.pass(size);
                    continue;
                }
                if self.study_first_row(buffer, size, converter).is_none() {
                    return Ok(Found::Nothing);
                }
            }
            let row = &buffer.rest()[..size];
            let separator = self.separator.unwrap_or(b',');
            if is_plain {
                split_plain(row, separator, &mut self.cells);
            } else if split(row, separator, &mut self.cells).is_none() {
                return Ok(reject_line(buffer, size, BROKEN_QUOTE.into()));
            }
            if are_empty(&self.cells, row) {
                buffer.pass(size);
                continue;
            }
            if self.cells.len() < self.least || !are_empty(self.cells.get(self.most..).unwrap_or_default(), row) {
                if self.read_further_header(buffer, size, converter)? {
                    return Ok(Found::Header);
                }
                return Ok(reject_line(buffer, size, self.misfit()));
            }
            if self.cells.len() > 1 && row == self.heading && self.read_further_header(buffer, size, converter)? {
                return Ok(Found::Header);
            }
            let row = &buffer.rest()[..size];
            let get = |slot: usize| self.places[slot].map_or(Raw::Absent, |place| self.cells[place].raw(row));
            let outcome = match &self.columns {
                Some(Columns { names, .. }) if !self.matched.is_empty() => {
                    let cell = |at| {
                        self.cells.get(at + self.most - names.len()).map_or(Raw::Null, |cell: &Cell| cell.raw(row))
                    };
                    let ending = self.matched.iter().find_map(|&at| converter.enqueue(&names[at], cell(at), get));
                    ending.unwrap_or(Outcome::Queued)
                }
                _ => converter.convert(get),
            };
            if matches!(outcome, Outcome::Flawed | Outcome::Unstamped)
                && self.read_further_header(buffer, size, converter)?
            {
                return Ok(Found::Header);
            }
            buffer.mark(size);
            match outcome {
                Outcome::Ambiguity(_) => {}
                _ if is_plain => buffer.advance(size),
                _ => buffer.pass(size),
            }
            return Ok(Found::Record(outcome));
        }
    }

    /// Where the values lie in the row that was last read. Empty cells count as part of what lies between them.
    pub fn outline(&self, row: &[u8]) -> Option<Outline> {
        let separator = self.separator.filter(|separator| SEPARATORS.contains(separator))?;
        let spelling = |cell: &Cell| if cell.is_quoted { Spelling::QuotedCell } else { Spelling::BareCell(separator) };
        let values = self.cells.iter().map(|cell| (cell.span(row), spelling(cell)));
        let filling = |place: &Option<usize>| match place.map(|place| self.cells[place].span(row)) {
            None => Filling::Absent,
            Some(span) if span.is_empty() => Filling::Null,
            Some(span) => Filling::At(span.start),
        };
        matches!(self.stage, Stage::Rows).then(|| Outline {
            values: values.filter(|(span, _)| !span.is_empty()).collect(),
            slots: self.places.iter().map(filling).collect(),
            ends_with_line: true,
        })
    }

    fn misfit(&self) -> String {
        let count = self.cells.len();
        let expected = if count < self.least { self.least } else { self.most };
        format!("the row has {count} cell{}, where {expected} are expected", if count == 1 { "" } else { "s" })
    }

    /// Returns whether the header has been read.
    #[cold]
    fn read_header(&mut self, buffer: &mut Buffer, converter: &mut Converter, in_glob: bool) -> Result<bool> {
        let (Stage::Header(search), reading) = (&mut self.stage, &converter.reading) else { return Ok(true) };
        let Some(mut header) = search.run(buffer, reading, &mut self.separator)? else {
            let is_broken = buffer.ended && search.saw_only_broken_lines(buffer);
            return if is_broken { Err(Error::new(format!("there is no header: {BROKEN_QUOTE}"))) } else { Ok(false) };
        };
        let has_stamp = reading.stamp_slots().iter().all(|&slot| header.places[slot].is_some());
        if has_stamp && header.is_of_influx() {
            header.columns.missing.clear();
        }
        let lacks_column = !header.columns.missing.is_empty();
        let is_text = str::from_utf8(&buffer.rest()[header.line.0..header.line.1]).is_ok();
        let no_text = (!is_text).then(|| {
            let mut at_header = buffer.clone();
            at_header.pass(header.line.0);
            format!("the header, in line {}, is not valid text; {ENCODING_ADVICE}", at_header.point.lines + 1)
        });
        if let Some(message) = no_text.as_ref().filter(|_| lacks_column || reading.each.is_some()) {
            return Err(Error::new(message.clone()));
        }
        if lacks_column && !(in_glob && has_stamp) {
            return Err(header.columns.error());
        }
        self.use_header(header, buffer, converter)?;
        self.warning = self.warning.take().or(no_text);
        Ok(true)
    }

    /// Takes the row at the front of the buffer as the header of those below it, if it is one. Returns whether it is.
    #[cold]
    fn read_further_header(&mut self, buffer: &mut Buffer, size: usize, converter: &mut Converter) -> Result<bool> {
        let (Some(separator), Some(_)) = (self.separator, &self.columns) else { return Ok(false) };
        let Some(header) = Header::of_further_table(&buffer.rest()[..size], separator, &converter.reading) else {
            return Ok(false);
        };
        let line = buffer.point.lines + 1;
        let lacking = header.columns.missing.first().filter(|_| !header.is_of_influx());
        let lacking = lacking.map(|name| format!("the table at line {line} has no column `{name}`, so that is null"));
        *self = Self::new(&converter.reading);
        self.use_header(header, buffer, converter)?;
        self.warning = self.warning.take().or(lacking);
        Ok(true)
    }

    /// Lays the rows out by a header in the buffer, and moves past it.
    fn use_header(&mut self, header: Header, buffer: &mut Buffer, converter: &mut Converter) -> Result<()> {
        let Header { separator, columns, places, repeated, line } = header;
        let reading = &converter.reading;
        let stamp = reading.stamp_slots().first().filter(|&&slot| matches!(reading.slots[slot], Slot::Column(_)));
        let is_data = stamp
            .and_then(|&slot| columns.names.get(places[slot]?))
            .is_some_and(|name| looks_like_time(name.as_bytes()));
        if let Some(each) = &reading.each {
            self.matched = (0..columns.names.len()).filter(|&at| each.whole.matches(&columns.names[at])).collect();
            if self.matched.is_empty() {
                return Err(Columns { missing: vec![each.whole.to_string()], ..columns }.error());
            }
        }
        self.heading = buffer.rest()[line.0..line.1].into();
        buffer.pass(if is_data { line.0 } else { line.1 });
        self.most = columns.names.len();
        if !is_data {
            self.least =
                self.least.max(columns.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
        }
        self.least = places.iter().flatten().fold(self.least, |least, place| least.max(place + 1));
        self.warning = repeated.map(|name| format!("several columns are named `{name}`, and the first is read"));
        // A lone name shows no separator, and so says nothing about points in numbers.
        converter.memory.conventions.separated_by(if columns.names.len() > 1 { separator } else { b',' });
        (self.stage, self.separator, self.places) = (Stage::FirstRow, Some(separator), places);
        self.columns = Some(columns);
        Ok(())
    }

    /// Moves on to [`Stage::Rows`] if this row shows how rows are laid out. None if that takes more input.
    #[cold]
    fn study_first_row(&mut self, buffer: &Buffer, size: usize, converter: &mut Converter) -> Option<()> {
        let row = &buffer.rest()[..size];
        if self.columns.is_none() {
            let candidates = self.separator.map_or(SEPARATORS.to_vec(), |given| vec![given]);
            let needed = self.least;
            let mut fits = |separator, least| {
                split(row, separator, &mut self.cells).is_some()
                    && self.cells.len() >= least
                    && !are_empty(&self.cells, row)
            };
            let splitting = candidates.iter().copied().find(|&separator| fits(separator, needed.max(2)));
            if let Some(separator) =
                splitting.or_else(|| self.separator.or(Some(b',')).filter(|&separator| fits(separator, needed)))
            {
                (self.stage, self.separator, self.most) = (Stage::Rows, Some(separator), self.cells.len());
                converter.memory.conventions.separated_by(separator);
            }
            return Some(());
        }
        let separator = self.separator?;
        if split(row, separator, &mut self.cells).is_none() || are_empty(&self.cells, row) {
            return Some(());
        }
        if self.starts_with_row_name(row, &converter.reading) {
            if self.next_rows_agree(&buffer.rest()[size..], buffer.ended, separator)? {
                let named = converter
                    .reading
                    .slots
                    .iter()
                    .zip(&mut self.places)
                    .filter(|(slot, _)| matches!(slot, Slot::Name(_)));
                named.for_each(|(_, place)| *place = place.map(|place| place + 1));
                (self.stage, self.least, self.most) = (Stage::Rows, self.most + 1, self.most + 1);
                self.least = self.places.iter().flatten().fold(self.least, |least, place| least.max(place + 1));
            }
        } else if self.cells.len() >= self.least && are_empty(self.cells.get(self.most..).unwrap_or_default(), row) {
            self.stage = Stage::Rows;
        }
        Some(())
    }

    /// One row with a cell too many may just be broken, so the next sound row must have as many. None if it is still to come.
    fn next_rows_agree(&mut self, mut rest: &[u8], ended: bool, separator: u8) -> Option<bool> {
        for _ in 0..10 {
            rest = &rest[rest.iter().take(MAX_RECORD).take_while(|&&byte| is_line_end(byte)).count()..];
            let row = match Frame::default().find(rest, ended, &[separator]) {
                None if !ended => return None,
                None | Some(Extent::TooLong) => break,
                Some(Extent::Plain(size) | Extent::Quoted(size) | Extent::Broken(size)) => rest.split_off(..size)?,
            };
            let is_sound = split(row, separator, &mut self.cells).is_some() && !are_empty(&self.cells, row);
            if is_sound && (self.most..=self.most + 1).contains(&self.cells.len()) {
                return Some(self.cells.len() > self.most);
            }
        }
        Some(true)
    }

    /// Whether the row has one cell more than the header, and that is its first. A separator at the end of the row, or a
    /// decimal comma that lacks its quotes, also makes one more.
    fn starts_with_row_name(&self, row: &[u8], reading: &Reading) -> bool {
        if self.cells.len() != self.most + 1 {
            return false;
        }
        let is_time = |place: usize| self.cells.get(place).is_some_and(|cell| looks_like_time(cell.text(row)));
        let stamp = reading.stamp_slots().first().filter(|&&slot| matches!(reading.slots[slot], Slot::Name(_)));
        match stamp.and_then(|&slot| self.places[slot]) {
            Some(place) if is_time(place) != is_time(place + 1) => is_time(place + 1),
            _ => !are_empty(&self.cells[self.most..], row) && !is_time(0),
        }
    }
}

#[inline]
fn are_empty(cells: &[Cell], row: &[u8]) -> bool {
    cells.iter().all(|cell| cell.text(row).is_empty())
}

/// Rejects the first line of these bytes. Further lines are there only because of a quote, which may be the fault.
fn reject_line(buffer: &mut Buffer, size: usize, reason: String) -> Found {
    let size = buffer.rest()[..size].iter().position(|&byte| is_line_end(byte)).unwrap_or(size);
    buffer.mark(size);
    buffer.advance(size);
    Found::Broken(reason.into())
}

/// Whether a cell has the shape of a date, or of seconds since the epoch.
pub(super) fn looks_like_time(cell: &[u8]) -> bool {
    let digits = cell.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digits >= 9 || (digits > 0 && cell.iter().filter(|byte| b"-/.:".contains(byte)).count() >= 2)
}
