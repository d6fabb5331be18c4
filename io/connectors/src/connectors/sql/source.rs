//! Reads a table or a query once, as a file is read.

use super::Query;
use super::rows::Rows;
use super::snapshot::Snapshot;
use dsm_formats::Reading;
use dsm_runtime::{Context, Error, Intake, Poll, Reporter, Result, Source};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    rows: u64,
    /// A hash of those rows. It is unknown after an edit that may read other columns.
    digest: Option<u64>,
    has_ended: bool,
}

pub(super) struct QuerySource {
    query: Query,
    reading: Arc<Reading>,
    rows: Option<Rows>,
    /// Where an earlier run has ended, if the rows up to there have changed since. Nothing more is then read.
    outdated: Option<Position>,
    reporter: Option<Reporter>,
}

impl QuerySource {
    pub fn new(query: Query, reading: Arc<Reading>) -> Self {
        Self { query, reading, rows: None, outdated: None, reporter: None }
    }
}

impl Source for QuerySource {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.reporter = Some(context.reporter.clone());
        // A duplicate has its rows already.
        if self.rows.is_none() {
            let snapshot = Snapshot::take(&self.query, &self.reading, None)?;
            self.rows.insert(Rows::new(snapshot.into(), self.reading.clone())).check()?;
        }
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let (Some(rows), Some(reporter), None) = (&mut self.rows, &self.reporter, self.outdated) else {
            return Ok(Poll::Done);
        };
        intake.status(true);
        rows.admit(intake, reporter)?;
        Ok(if rows.has_more() { Poll::More } else { Poll::Done })
    }

    fn duplicate(&self) -> Option<Box<dyn Source>> {
        let rows = Some(self.rows.as_ref()?.rewound());
        Some(Box::new(Self { rows, ..Self::new(self.query.clone(), self.reading.clone()) }))
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        let (rows, digest) = self.rows.as_ref().map_or((0, 0), Rows::passed);
        let present = Position { rows, digest: Some(digest), has_ended: !self.has_more() };
        Ok(postcard::to_stdvec(&self.outdated.unwrap_or(present))?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        let position: Position = postcard::from_bytes(position)?;
        let (Some(rows), Some(reporter)) = (&mut self.rows, &self.reporter) else { return Ok(()) };
        rows.skip_to(position.rows)?;
        let (count, digest) = rows.passed();
        if count == position.rows && position.digest.is_none_or(|saved| saved == digest) {
            return Ok(());
        }
        let place = rows.place();
        if !position.has_ended {
            return Err(Error::new(format!(
                "{place} was half read when the state was saved, and those rows have changed; use a new state folder"
            )));
        }
        reporter.warn("changed", || format!("{place} has changed since it was read, and is not read again"));
        self.outdated = Some(position);
        Ok(())
    }

    fn convert_position(&mut self, position: &[u8]) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&Position { digest: None, ..postcard::from_bytes(position)? })?)
    }

    fn has_more(&self) -> bool {
        self.outdated.is_none() && self.rows.as_ref().is_some_and(Rows::has_more)
    }

    fn may_change_unseen(&self) -> bool {
        true
    }

    fn progress(&self) -> Option<(u64, u64)> {
        self.rows.as_ref().map(Rows::progress)
    }
}
