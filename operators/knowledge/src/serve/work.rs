//! Parses an operation, checks that it is within the limits, and carries it out.

use super::request::Operation;
use super::{HttpError, results};
use crate::Store;
use crate::sparql::{IriRole, StandardSparql, Visitor, Walk};
use hyper::StatusCode;
use oxigraph::model::{NamedNode, Term};
use spargebra::SparqlParser;
use std::fmt::Display;

const MAX_BRACKETS: usize = 1024;
const MAX_PATTERNS: usize = 256;
/// A join of `VALUES` is built in memory, however small the store is.
const MAX_COMBINATIONS: usize = 100_000;

fn bad(cause: impl Display) -> HttpError {
    (StatusCode::BAD_REQUEST, cause.to_string())
}

/// The media type and the text of the answer, both empty for an update.
pub fn perform(operation: &Operation, store: &Store) -> Result<(&'static str, String), HttpError> {
    let Operation { is_update, text, accept } = operation;
    // The scanner can take `<a:((>` for an IRI where the parser does not.
    if text.matches(['(', '[', '{']).count() > MAX_BRACKETS {
        return Err(bad(format!("a request can have at most {MAX_BRACKETS} brackets")));
    }
    StandardSparql::of(text).map_err(bad)?;
    if *is_update {
        let update = checked(SparqlParser::new().parse_update(text).map_err(bad)?)?;
        return store.update(&update).map(|()| ("", String::new())).map_err(bad);
    }
    let query = checked(SparqlParser::new().parse_query(text).map_err(bad)?)?;
    if query.dataset().is_some() {
        return Err(bad("the store has no named graphs"));
    }
    results::write(store.query(&query).map_err(bad)?, accept)
}

fn checked<T: Walk>(mut parsed: T) -> Result<T, HttpError> {
    let mut size = QuerySize { patterns: 0, combinations: 1, elsewhere: None };
    parsed.walk(&mut size);
    match size.elsewhere {
        Some(keyword) => Err(bad(format!("{keyword} is not allowed"))),
        None if size.patterns > MAX_PATTERNS => {
            Err(bad(format!("a request can have at most {MAX_PATTERNS} triple patterns")))
        }
        None if size.combinations > MAX_COMBINATIONS => {
            Err(bad(format!("the VALUES of a request can combine in at most {MAX_COMBINATIONS} ways")))
        }
        None => Ok(parsed),
    }
}

struct QuerySize {
    patterns: usize,
    combinations: usize,
    elsewhere: Option<&'static str>,
}

impl Visitor for QuerySize {
    fn iri(&mut self, _: &NamedNode, _: IriRole) -> Option<Term> {
        None
    }

    fn elsewhere(&mut self, keyword: &'static str) {
        self.elsewhere = Some(keyword);
    }

    fn patterns(&mut self, count: usize) {
        self.patterns += count;
    }

    fn rows(&mut self, count: usize) {
        self.combinations = self.combinations.saturating_mul(count.max(1));
    }
}
