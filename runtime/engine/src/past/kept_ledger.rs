//! Reads a ledger together with what it has retired, while a run may be writing it.

use crate::disk::{Entry, Format, RecordReader};
use crate::durability::ledger::{parse_name, position};
use crate::state::PAST;
use crate::{Error, Position, Result};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const HEADER_BYTES: u64 = 16;

struct Segment {
    /// Where it is at first, and where once it is retired.
    paths: [PathBuf; 2],
    bytes: u64,
}

/// All that a state folder has of a ledger that is [kept for the past](crate::Ledger::kept_for_past).
pub struct KeptLedger {
    format: Format,
    segments: BTreeMap<u32, Segment>,
    has_met_damage: AtomicBool,
}

impl KeptLedger {
    /// Lists the segments of the ledger in `folder`, below the state folder. It has none if that is missing.
    pub fn open(state: &Path, folder: &str, format: Format) -> Self {
        let (current, past, prefix) = (state.join(folder), state.join(PAST), format!("{folder}-"));
        let mut segments = BTreeMap::new();
        // In this order, a segment that is retired meanwhile is found twice, and never missed.
        for (place, start) in [(&current, ""), (&past, prefix.as_str())] {
            for entry in place.read_dir().into_iter().flatten().flatten() {
                let file_name = entry.file_name();
                let Some(name) = file_name.to_str().and_then(|name| name.strip_prefix(start)) else { continue };
                let Some((number, Some(_))) = parse_name(Path::new(name)) else { continue };
                let paths = [current.join(name), past.join(format!("{prefix}{name}"))];
                segments.insert(number, Segment { paths, bytes: entry.metadata().map_or(0, |found| found.len()) });
            }
        }
        Self { format, segments, has_met_damage: AtomicBool::new(false) }
    }

    pub(super) fn reaches_back_to(&self, from: Position) -> bool {
        self.segments.keys().next().is_none_or(|&oldest| position(oldest, 0) <= from)
    }

    /// Whether something that was written up to one of these positions has gone, or reading has met damage.
    pub(super) fn lacks_any(&self, mut ends: impl Iterator<Item = Position>) -> bool {
        let is_lacking = |end: Position| {
            let bytes = self.segments.get(&((end >> 32) as u32)).map_or(0, |segment| segment.bytes);
            u64::from(end as u32) > bytes.max(HEADER_BYTES)
        };
        self.has_met_damage.load(Relaxed) || ends.any(is_lacking)
    }

    /// About how many bytes lie between two positions.
    pub(super) fn bytes_in(&self, span: Range<Position>) -> u64 {
        let overlap = |(&number, segment): (&u32, &Segment)| {
            span.end.min(position(number, segment.bytes)).saturating_sub(span.start.max(position(number, 0)))
        };
        self.segments.iter().map(overlap).sum()
    }

    /// Shows `visit` the whole records from a position on, while it answers true.
    pub fn read(&self, from: Position, mut visit: impl FnMut(Position, &[u8]) -> Result<bool>) -> Result<()> {
        for (&number, Segment { paths: [current, retired], .. }) in self.segments.range((from >> 32) as u32..) {
            let file = File::open(current).or_else(|_| File::open(retired));
            let file = file.map_err(|error| Error::io(format_args!("cannot read {}", current.display()), &error))?;
            let mut reader = RecordReader::buffered(file, current, &self.format)?;
            reader.seek(from.saturating_sub(position(number, 0)).max(reader.offset()));
            loop {
                match reader.read()? {
                    Entry::Record(offset, record) if !visit(position(number, offset), record)? => return Ok(()),
                    Entry::Record(..) => {}
                    Entry::Damaged(_) => self.has_met_damage.store(true, Relaxed),
                    Entry::Torn(_) | Entry::End => break,
                }
            }
        }
        Ok(())
    }
}
