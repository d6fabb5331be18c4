//! Infers a stream from the start of a file.

use crate::{Error, Stream};
use dsm_formats::Sample;
use flate2::read::MultiGzDecoder;
use std::io::{self, BufRead, BufReader, Read};

/// How much of a file is read.
const MAX_SAMPLE: u64 = 4 << 20;

/// The file may be gzipped, and `-` is standard input. `time_format` is how it writes times, if the user has said, and
/// `date_advice` tells the user how to say so.
pub fn of_file(path: &str, time_format: Option<&str>, date_advice: &'static str) -> Result<Stream, Error> {
    let bytes = read(path).map_err(|error| dsm_runtime::Error::io(format_args!("cannot read {path}"), &error))?;
    let is_whole = (bytes.len() as u64) < MAX_SAMPLE;
    let sample =
        Sample { name: path, bytes: &bytes, is_whole, is_live: false, time_format, date_advice: Some(date_advice) };
    let mut inferred = dsm_formats::infer(sample).map_err(dsm_runtime::Error::from)?;
    let extent = if is_whole { "the file's" } else { "the first" };
    inferred.notes.insert(0, format!("Inferred from {extent} {} records.", inferred.records));
    Ok(Stream { name: "readings".into(), location: path.into(), inferred })
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut input = BufReader::new(input);
    let is_gzip = input.fill_buf()?.starts_with(&[0x1F, 0x8B, 8]);
    let input: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let mut bytes = Vec::new();
    input.take(MAX_SAMPLE).read_to_end(&mut bytes)?;
    Ok(bytes)
}
