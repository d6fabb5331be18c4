//! Writes an answer in the format that the client likes best.

use super::HttpError;
use crate::Answer;
use hyper::StatusCode;
use oxigraph::io::{RdfFormat, RdfSerializer};
use oxigraph::sparql::results::{QueryResultsFormat, QueryResultsSerializer};
use std::io::{self, Write};

const MAX_BYTES: usize = 64 << 20;

/// The media types that can be asked for, with the default first.
const RESULTS: [&str; 6] = [
    "application/sparql-results+json",
    "application/sparql-results+xml",
    "text/csv",
    "text/tab-separated-values",
    "application/json",
    "application/xml",
];
const GRAPHS: [&str; 5] =
    ["text/turtle", "application/n-triples", "application/rdf+xml", "application/ld+json", "text/plain"];

pub fn write(answer: Answer, accept: &str) -> Result<(&'static str, String), HttpError> {
    let mut text = BoundedBuffer(Vec::new());
    let results = || negotiate(accept, &RESULTS, QueryResultsFormat::from_media_type);
    let (media_type, written) = match answer {
        Answer::Boolean(holds) => {
            let format = results()?;
            (
                format.media_type(),
                QueryResultsSerializer::from_format(format).serialize_boolean_to_writer(&mut text, holds),
            )
        }
        Answer::Solutions { variables, rows } => {
            let format = results()?;
            let writer =
                QueryResultsSerializer::from_format(format).serialize_solutions_to_writer(&mut text, variables.clone());
            let written = writer.and_then(|mut writer| {
                for row in &rows {
                    writer
                        .serialize(variables.iter().zip(row).filter_map(|(name, term)| Some((name, term.as_ref()?))))?;
                }
                writer.finish()
            });
            (format.media_type(), written)
        }
        Answer::Triples(triples) => {
            let format = negotiate(accept, &GRAPHS, RdfFormat::from_media_type)?;
            let mut writer = RdfSerializer::from_format(format).for_writer(&mut text);
            (
                format.media_type(),
                triples.iter().try_for_each(|triple| writer.serialize_triple(triple)).and_then(|()| writer.finish()),
            )
        }
    };
    written.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    String::from_utf8(text.0)
        .map(|text| (media_type, text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn negotiate<T>(accept: &str, offers: &[&str], format: fn(&str) -> Option<T>) -> Result<T, HttpError> {
    let accept = if accept.trim().is_empty() { "*/*".into() } else { accept.to_ascii_lowercase() };
    let rated = offers.iter().rev().filter_map(|offer| Some((quality(&accept, offer).filter(|(q, _)| *q > 0)?, offer)));
    let best = rated.max_by_key(|(quality, _)| *quality).and_then(|(_, offer)| format(offer));
    best.ok_or_else(|| (StatusCode::NOT_ACCEPTABLE, format!("this answer can be had as {}", offers.join(", "))))
}

/// The weight, in thousandths, of the most specific range that covers a media type; and how specific that is.
fn quality(accept: &str, offer: &str) -> Option<(u32, usize)> {
    let covering = ["*/*", &format!("{}/*", offer.split('/').next()?), offer];
    let ranges = accept.split(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?;
        let weight = parts.find_map(|part| part.strip_prefix("q=")).map_or(Ok(1.0), str::parse::<f32>).ok()?;
        Some(((weight * 1000.0) as u32, covering.iter().position(|covering| *covering == name)?))
    });
    ranges.max_by_key(|(_, specific)| *specific)
}

struct BoundedBuffer(Vec<u8>);

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::Error::other(format!("the answer is over {} MiB; use LIMIT", MAX_BYTES >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
