//! Puts waiting rows into a table, each once.
//!
//! A transaction also notes the backlog position of its last row, in the table `dsm_progress`. So after a crash, or a commit
//! whose answer was lost, the database itself tells which rows it has.

use super::{Column, Connection, Database, SqlError};
use crate::delivery::QueuedMessage;
use dsm_runtime::Position;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// What a writer with a state folder knows of its progress.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// Its key in `dsm_progress`.
    pub writer: u64,
    /// No row from this position on has been offered to the database. That holds even if the state is a copy of an older one.
    pub untried_from: Position,
}

/// What became of a batch.
#[derive(Default)]
pub(super) struct Outcome {
    /// How many of its first rows are in the table, or have been refused.
    pub finished: usize,
    /// The refused ones, by their index, with the cause.
    pub refused: Vec<(usize, String)>,
    /// Why it went no further.
    pub failure: Option<SqlError>,
}

struct Session {
    connection: Box<dyn Connection>,
    /// The columns of each target to which the table has been fitted.
    fitted: HashMap<String, Vec<Column>>,
    progress_table: Option<String>,
}

pub(super) struct Inserter {
    database: Arc<dyn Database>,
    table: String,
    session: Option<Session>,
}

impl Inserter {
    pub fn new(database: Arc<dyn Database>, table: String) -> Self {
        Self { database, table, session: None }
    }

    /// Goes over to another login, if this is one.
    pub fn use_database(&mut self, database: &Arc<dyn Database>) {
        if !Arc::ptr_eq(&self.database, database) {
            self.database = database.clone();
            self.session = None;
        }
    }

    /// Gets the table ready for these columns.
    pub fn fit(&mut self, columns: &[Column]) -> Result<(), SqlError> {
        self.in_session(|session| session.fit(&Column::target(columns), columns))
    }

    pub fn insert(&mut self, rows: &[QueuedMessage], progress: Option<Progress>) -> Outcome {
        let mut outcome = Outcome::default();
        // A deferred constraint refuses a whole transaction, so the row is then sought with smaller ones.
        let mut size = rows.len();
        while outcome.finished < rows.len() {
            let range = outcome.finished..rows.len().min(outcome.finished + size);
            match self.in_session(|session| session.commit(rows, range.clone(), progress)) {
                Ok(refused) => {
                    outcome.refused.extend(refused);
                    outcome.finished = range.end;
                    size = rows.len().min(2 * size);
                }
                Err(SqlError::Refused(cause)) if range.len() == 1 => {
                    outcome.refused.push((range.start, cause));
                    outcome.finished = range.end;
                }
                Err(SqlError::Refused(_)) => size = range.len() / 2,
                Err(error) => return Outcome { failure: Some(error), ..outcome },
            }
        }
        outcome
    }

    /// After a failure, the next work gets a new connection.
    fn in_session<T>(&mut self, work: impl FnOnce(&mut Session) -> Result<T, SqlError>) -> Result<T, SqlError> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let connection = self.database.connect(&self.table).map_err(blaming_no_row)?;
                Session { connection, fitted: HashMap::new(), progress_table: None }
            }
        };
        let result = work(&mut session)?;
        self.session = Some(session);
        Ok(result)
    }
}

fn blaming_no_row(error: SqlError) -> SqlError {
    if let SqlError::Refused(cause) = error { SqlError::Unavailable(cause) } else { error }
}

impl Session {
    fn fit(&mut self, target: &str, columns: &[Column]) -> Result<(), SqlError> {
        self.connection.fit_table(columns).map_err(blaming_no_row)?;
        self.fitted.insert(target.into(), columns.into());
        Ok(())
    }

    /// Writes a range of the rows in one transaction, and gives those that were refused.
    fn commit(
        &mut self,
        rows: &[QueuedMessage],
        range: Range<usize>,
        progress: Option<Progress>,
    ) -> Result<Vec<(usize, String)>, SqlError> {
        for same in rows[range.clone()].chunk_by(|a, b| a.target == b.target) {
            if !self.fitted.contains_key(&same[0].target) {
                let columns = Column::all_in(&same[0].target, &same[0].payload);
                self.fit(&same[0].target, &columns.ok_or_else(|| SqlError::Refused("it is damaged".into()))?)?;
            }
        }
        let reached = self.begin(progress).map_err(blaming_no_row)?;
        let was_tried = |position| progress.is_some_and(|progress| position < progress.untried_from);
        let is_there = |row: &QueuedMessage| row.position().is_some_and(|it| it <= reached && was_tried(it));
        let new: Vec<usize> = range.filter(|&index| !is_there(&rows[index])).collect();
        let mut refused = Vec::new();
        for same in new.chunk_by(|&a, &b| rows[a].target == rows[b].target) {
            self.insert_acceptable(rows, same, &mut refused)?;
        }
        if let (Some(progress), Some(last)) = (progress, new.iter().rev().find_map(|&index| rows[index].position())) {
            self.update_progress(progress, "reached = excluded.reached", last).map_err(blaming_no_row)?;
        }
        self.connection.execute("COMMIT")?;
        Ok(refused)
    }

    /// Gives the position of the last row that the database has. Locking it waits for a transaction whose connection was lost.
    fn begin(&mut self, progress: Option<Progress>) -> Result<Position, SqlError> {
        if progress.is_some() && self.progress_table.is_none() {
            self.progress_table = Some(self.connection.make_progress_table()?);
        }
        self.connection.begin()?;
        progress.map_or(Ok(0), |progress| self.update_progress(progress, "writer = excluded.writer", 0))
    }

    fn update_progress(&mut self, progress: Progress, change: &str, reached: Position) -> Result<Position, SqlError> {
        let table = self.progress_table.as_deref().unwrap_or_default();
        let sql = format!(
            "INSERT INTO {table} (writer, reached) VALUES ($1, $2) ON CONFLICT (writer) DO UPDATE SET {change} RETURNING reached"
        );
        let writer = format!("{:016x}", progress.writer);
        self.connection.query_number(&sql, &writer, reached.cast_signed()).map(i64::cast_unsigned)
    }

    /// Inserts the rows with these indexes, which have one target. It finds those that are refused by halving.
    fn insert_acceptable(
        &mut self,
        rows: &[QueuedMessage],
        indexes: &[usize],
        refused: &mut Vec<(usize, String)>,
    ) -> Result<(), SqlError> {
        let payloads: Vec<&[u8]> = indexes.iter().map(|&index| &rows[index].payload[..]).collect();
        self.connection.execute("SAVEPOINT part")?;
        let cause = match self.connection.insert(&self.fitted[&rows[indexes[0]].target], &payloads) {
            Ok(()) => return self.connection.execute("RELEASE part"),
            Err(SqlError::Refused(cause)) => cause,
            Err(error) => return Err(error),
        };
        // A constraint in SQLite can roll back the whole transaction, with its savepoints.
        if self.connection.execute("ROLLBACK TO part; RELEASE part").is_err() {
            return Err(SqlError::Refused(cause));
        }
        if let [index] = indexes {
            refused.push((*index, cause));
            return Ok(());
        }
        let (first, second) = indexes.split_at(indexes.len() / 2);
        self.insert_acceptable(rows, first, refused)?;
        self.insert_acceptable(rows, second, refused)
    }
}
