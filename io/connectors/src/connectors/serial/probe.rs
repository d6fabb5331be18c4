//! Listens to a port for `dsm infer`.

use super::framing::{Frame, Framer, Framing};
use super::line::{self, LineSettings};
use crate::infer::InferredStream;
use dsm_formats::{Sample, Settings};
use dsm_runtime::{Error, Result};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

/// Older meters send a telegram every 10 s, and the first may be cut.
const LONGEST: Duration = Duration::from_secs(25);
const ENOUGH_LINES: usize = 5;
const MAX_SAMPLE: usize = 256 << 10;

pub(super) fn listen(path: &Path, line: LineSettings, settings: Settings<'_>) -> Result<Vec<InferredStream>> {
    let name = super::name_of(path);
    let port = line::open(path, line).map_err(|error| Error::io(format!("cannot open {name}"), &error))?;
    let mut framer = Framer::new(Framing::Lines, true);
    let mut lines = Vec::new();
    let mut chunk = [0; 4096];
    let mut total = 0;
    let start = Instant::now();
    while start.elapsed() < LONGEST && total < MAX_SAMPLE && !is_enough(&lines) {
        let size = match port.read(&mut chunk) {
            Ok(0) => break,
            Ok(size) => size,
            Err(error) if error.kind() == ErrorKind::TimedOut => continue,
            Err(error) => return Err(Error::io(format!("cannot read {name}"), &error)),
        };
        total += size;
        for frame in chunk[..size].iter().filter_map(|byte| framer.push(*byte)) {
            let Frame::Whole(line) = frame else { continue };
            // The empty line after a telegram's header is part of its checksum.
            let is_header = line.starts_with(b"/");
            lines.push(line);
            lines.extend(is_header.then(Vec::new));
        }
    }
    if lines.is_empty() {
        return Err(Error::new(format!("no line came from {name}; name its speed, as in --with 'baud: 115200'")));
    }
    let bytes = lines.join(&b"\r\n"[..]);
    let sample = Sample { name: "the port", bytes: &bytes, is_whole: true, is_all: false, is_live: true, settings };
    let mut inferred = dsm_formats::infer(sample)?;
    inferred.options.push(format!("baud: {}", line.baud));
    Ok(vec![InferredStream::new("readings", inferred)])
}

/// A few lines, or from a meter one whole telegram.
fn is_enough(lines: &[Vec<u8>]) -> bool {
    let is_from_meter = lines.iter().any(|line| line.ends_with(b")") && line.get(1) == Some(&b'-'));
    let mut from_header = lines.iter().skip_while(|line| !line.starts_with(b"/"));
    if is_from_meter { from_header.any(|line| line.starts_with(b"!")) } else { lines.len() >= ENOUGH_LINES }
}
