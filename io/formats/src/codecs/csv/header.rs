//! Finds the header below any title lines, and with it the separator.

use super::row::{Cell, Extent, Frame, split};
use super::{SEPARATORS, can_separate, looks_like_time};
use crate::buffer::{Buffer, is_line_end};
use crate::convert::{Quoting, unquote};
use crate::reading::Slot;
use crate::{MAX_RECORD, Reading, TOO_LONG};
use dsm_runtime::{Error, Result, nearest};
use serde::{Deserialize, Serialize};

/// The most lines above a header, empty ones aside.
const MAX_TITLE_LINES: usize = 100;
/// After so many lines in a row that start with a digit, the header is behind us.
const DATA_LINES: usize = 5;
/// The most names that a message lists.
const LISTED: usize = 40;

/// The names in a CSV's header, and the declared ones that are not among them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Columns {
    /// The header's names, in order.
    pub names: Vec<String>,
    /// The declared names that it lacks.
    pub missing: Vec<String>,
}

impl Columns {
    /// The failure for the missing columns.
    pub fn error(&self) -> Error {
        let named = || self.names.iter().filter(|name| !name.is_empty());
        let list = |names: &mut dyn Iterator<Item = &String>| {
            let shown: Vec<_> =
                names.take(LISTED).map(|name| format!("`{}`", crate::convert::excerpt(name.as_bytes()))).collect();
            shown.join(", ") + if names.next().is_some() { ", …" } else { "" }
        };
        let meant = self.missing.iter().find_map(|name| nearest(name, named().map(String::as_str)));
        let hint = match meant {
            Some(meant) => format!("; did you mean `{meant}`?"),
            None if named().any(|name| looks_like_time(name.as_bytes())) => {
                "; if there is no header, say `header: false`".into()
            }
            None => "; `from \"name\"` reads a field from a column of another name".into(),
        };
        Error::new(format!(
            "there is no column {}; the columns are {}{hint}",
            list(&mut self.missing.iter()),
            list(&mut named())
        ))
    }
}

/// One line, taken as the header with one separator.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub separator: u8,
    pub columns: Columns,
    /// The column of each slot.
    pub places: Vec<Option<usize>>,
    /// A declared name that two columns have.
    pub repeated: Option<String>,
    /// Where the line starts and ends.
    pub line: (usize, usize),
}

impl Header {
    fn new(line: (usize, usize), row: &[u8], separator: u8, cells: &[Cell], reading: &Reading) -> Self {
        let name = |cell: &Cell| {
            let mut name = String::new();
            unquote(
                &String::from_utf8_lossy(cell.text(row)),
                if cell.is_quoted { Quoting::Csv } else { Quoting::Cell },
                &mut name,
            );
            name
        };
        let names: Vec<String> = cells.iter().map(name).collect();
        let fold = |name: &str| name.trim().to_lowercase();
        let folded: Vec<String> = names.iter().map(|name| fold(name)).collect();
        let mut missing = Vec::new();
        let mut repeated = None;
        let places = reading.slots.iter().map(|slot| {
            let name = match slot {
                Slot::Column(index) => return Some(*index),
                Slot::Name(name) => name,
            };
            let (among, wanted) = if names.contains(name) { (&names, name.clone()) } else { (&folded, fold(name)) };
            let mut matches = (0..among.len()).filter(|&at| among[at] == wanted);
            let place = matches.next();
            missing.extend(place.is_none().then(|| name.clone()));
            repeated = repeated.take().or(matches.next().map(|_| name.clone()));
            place
        });
        let places = places.collect();
        Self { separator, columns: Columns { names, missing }, places, repeated, line }
    }

    /// The header of a further table, if this row is one: it names the columns of `ts`, or without those all that are declared.
    pub fn of_further_table(row: &[u8], separator: u8, reading: &Reading) -> Option<Self> {
        let is_named = |slot: &usize| matches!(reading.slots[*slot], Slot::Name(_));
        let mut needed: Vec<usize> = reading.stamp_slots().iter().copied().filter(is_named).collect();
        if needed.is_empty() {
            needed = (0..reading.slots.len()).filter(is_named).collect();
        }
        // Files that are joined end to end may each bring a byte order mark.
        let text = row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(row);
        let mut cells = Vec::new();
        split(text, separator, &mut cells)?;
        // Most rows that come here are data with a bad value, and are turned away before any name is copied.
        let Slot::Name(first) = &reading.slots[*needed.first()?] else { return None };
        cells.iter().find(|cell| cell.text(text).trim_ascii().eq_ignore_ascii_case(first.trim().as_bytes()))?;
        let header = Self::new((row.len() - text.len(), row.len()), text, separator, &cells, reading);
        needed.iter().all(|&slot| header.places[slot].is_some()).then_some(header)
    }

    /// Whether it heads one of the tables that InfluxDB exports. Each of those has its own tags as columns.
    pub fn is_of_influx(&self) -> bool {
        matches!(&self.columns.names[..], [first, result, table, ..] if first.is_empty() && result == "result" && table == "table")
    }

    fn named(&self) -> usize {
        self.columns.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// More of the declared names first, then more names.
    fn is_better_than(&self, other: &Self) -> bool {
        (other.columns.missing.len(), self.named()) > (self.columns.missing.len(), other.named())
    }

    fn is_complete(&self, reading: &Reading) -> bool {
        let needed = self.places.iter().flatten().max().map_or(0, |last| last + 1);
        let by_name = reading.slots.iter().any(|slot| matches!(slot, Slot::Name(_)));
        // Column numbers alone cannot tell a header from a title, but its width can. R leaves the first name out.
        self.columns.missing.is_empty()
            && (by_name || (self.named() >= needed.min(2) && self.columns.names.len() + 1 >= needed))
    }
}

/// The search for the header. It takes nothing from the buffer, since the best line may turn out to be an earlier one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Search {
    at: usize,
    frame: Frame,
    lines: usize,
    data_lines: usize,
    best: Option<Header>,
}

impl Search {
    /// The first line that has every declared name, or else the one that has most. None if it needs more input, or if
    /// there are no lines.
    pub fn run(&mut self, buffer: &mut Buffer, reading: &Reading, given: &mut Option<u8>) -> Result<Option<Header>> {
        if self.at == 0 {
            buffer.pass_while(is_line_end);
        }
        let rest = buffer.rest();
        let mut cells = Vec::new();
        while self.lines <= MAX_TITLE_LINES && self.data_lines < DATA_LINES && self.at < MAX_RECORD {
            let Some(&first) = rest.get(self.at) else {
                return Ok(self.best.take_if(|_| buffer.ended));
            };
            if is_line_end(first) {
                self.at += 1;
                continue;
            }
            let separators = given.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
            let size = match self.frame.find(&rest[self.at..], buffer.ended, &separators) {
                Some(Extent::Plain(size) | Extent::Quoted(size) | Extent::Broken(size)) => size,
                Some(Extent::TooLong) => break,
                None => return Ok(None),
            };
            let line = (self.at, self.at + size);
            let row = &rest[self.at..self.at + size];
            self.at += size;
            self.lines += 1;
            self.data_lines = if row.iter().find(|&&byte| byte != b'"').is_some_and(u8::is_ascii_digit) {
                self.data_lines + 1
            } else {
                0
            };
            if let Some(separator) = declared_separator(row) {
                given.get_or_insert(separator);
                continue;
            }
            if is_annotation(row) || row.iter().all(|byte| byte.is_ascii_whitespace() || separators.contains(byte)) {
                continue;
            }
            let by_name = reading.slots.iter().any(|slot| matches!(slot, Slot::Name(_)));
            let mut headers = separators.iter().filter_map(|&separator| {
                split(row, separator, &mut cells).map(|()| Header::new(line, row, separator, &cells, reading))
            });
            let better = |best: Header, next: Header| {
                if (by_name || !best.is_complete(reading) || best.named() < 2) && next.is_better_than(&best) {
                    next
                } else {
                    best
                }
            };
            let Some(header) = headers.by_ref().reduce(better) else { continue };
            if header.is_complete(reading) || header.is_of_influx() {
                return Ok(Some(header));
            }
            if self.best.as_ref().is_none_or(|best| {
                header.is_better_than(best)
                    && (header.columns.missing.len() < best.columns.missing.len() || self.data_lines == 0)
            }) {
                self.best = Some(header);
            }
        }
        match self.best.take() {
            Some(header) => Ok(Some(header)),
            None if self.lines == 0 => Err(Error::new(format!("there is no header: {TOO_LONG}"))),
            None => Err(Error::new("there is no header: the first lines are empty or have broken quotes")),
        }
    }

    /// Whether it has seen a line that it could not split, and no other.
    pub fn saw_only_broken_lines(&self, buffer: &Buffer) -> bool {
        self.best.is_none() && buffer.rest().contains(&b'"')
    }
}

/// The separator that a `sep=` line gives.
pub(super) fn declared_separator(row: &[u8]) -> Option<u8> {
    let row = row.strip_prefix(b"\"").and_then(|row| row.strip_suffix(b"\"")).unwrap_or(row);
    let (word, rest) = row.split_at_checked(4)?;
    let (&separator, padding) = rest.split_first()?;
    let is_alone = padding.iter().all(|&byte| byte == separator || byte == b' ');
    (word.eq_ignore_ascii_case(b"sep=") && is_alone && can_separate(separator)).then_some(separator)
}

/// Whether this is one of the lines that InfluxDB writes above each header.
#[inline]
pub(super) fn is_annotation(row: &[u8]) -> bool {
    let Some(rest) = row.strip_prefix(b"#") else { return false };
    ["group,", "datatype,", "default,"].iter().any(|word| rest.starts_with(word.as_bytes()))
}
