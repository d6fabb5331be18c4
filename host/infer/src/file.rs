//! Infers a stream from the start of a file, or of some of a glob's files.

use crate::{Error, Stream, counted, topics::free};
use dsm_formats::{Inferred, Sample, Settings};
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};
use flate2::read::MultiGzDecoder;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// How much of a file is read.
const MAX_SAMPLE: u64 = 4 << 20;
/// How many of a glob's files are read.
const MAX_FILES: usize = 12;

/// The location is a file, gzipped or not, a glob, or `-` for standard input.
pub fn of_file(location: &str, settings: Settings<'_>) -> Result<Stream, Error> {
    let is_glob = location.contains(['*', '?', '[']) && !Path::new(location).exists();
    let inferred = if is_glob { of_glob(location, settings)? } else { of_one_file(location, settings)? };
    Ok(Stream::new("readings", inferred))
}

fn of_one_file(path: &str, settings: Settings<'_>) -> dsm_runtime::Result<Inferred> {
    let (mut inferred, is_whole) = sample(path, settings, false)?;
    let extent = if is_whole { "the file's" } else { "the first" };
    inferred.notes.insert(0, format!("Inferred from {extent} {}.", counted(inferred.records, "record")));
    Ok(inferred)
}

/// A file that shows nothing by itself is passed over: it may be empty, or need the others to tell day from month.
fn of_glob(pattern: &str, settings: Settings<'_>) -> dsm_runtime::Result<Inferred> {
    let paths = matches(pattern)?;
    let count = paths.len().min(MAX_FILES);
    let spread = (0..count).map(|step| &paths[step * (paths.len() - 1) / (count - 1).max(1)]);
    let mut samples = Vec::new();
    let mut failures = Vec::new();
    for path in spread {
        match sample(&path.to_string_lossy(), settings, count < paths.len()) {
            Ok((inferred, _)) => samples.push(inferred),
            Err(error) => failures.push(error),
        }
    }
    let files = samples.len();
    let Some(mut inferred) = samples.into_iter().reduce(Inferred::merged) else {
        let no_match = || dsm_runtime::Error::new(format!("no file matches {pattern}"));
        return Err(failures.into_iter().next().unwrap_or_else(no_match));
    };
    let name = free("file", |name| inferred.fields.iter().any(|(field, _)| field.name == name));
    let field = Declared { name, ty: Type::String, from: Selector::Special("file".into(), None), members: Vec::new() };
    inferred.fields.push((field, "the file's name".into()));
    let records = counted(inferred.records, "record");
    let extent = format!("Inferred from {records} in {files} of {}.", counted(paths.len(), "file"));
    inferred.notes.insert(0, extent + " A field's comment is about the first file that has it.");
    inferred.notes.extend(failures.first().map(|error| format!("Nothing was learned from {error}")));
    Ok(inferred)
}

/// In order of their names. As in a shell, only a dot matches the dot of a hidden file.
fn matches(pattern: &str) -> dsm_runtime::Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let found = glob::glob(pattern)
        .map_err(|error| dsm_runtime::Error::new(format!("{pattern} is neither a file nor a glob: {}", error.msg)))?;
    Ok(found.flatten().filter(|path| path.is_file() && (is_hidden(pattern.as_ref()) || !is_hidden(path))).collect())
}

/// Also gives whether the file was read whole.
fn sample(path: &str, settings: Settings<'_>, has_unread_files: bool) -> dsm_runtime::Result<(Inferred, bool)> {
    #[cfg(feature = "parquet")]
    if let Some(inferred) = dsm_connectors::infer_parquet(path.as_ref(), settings)? {
        return Ok((inferred, false));
    }
    let bytes = read(path).map_err(|error| dsm_runtime::Error::io(format_args!("cannot read {path}"), &error))?;
    dsm_formats::check_is_no_database(path.as_ref(), &bytes)?;
    let is_whole = (bytes.len() as u64) < MAX_SAMPLE;
    let is_all = is_whole && !has_unread_files;
    let sample = Sample { name: path, bytes: &bytes, is_whole, is_all, is_live: false, settings };
    Ok((dsm_formats::infer(sample)?, is_whole))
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
