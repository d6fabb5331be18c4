//! What a kind of database must provide.

use super::Column;
use dsm_formats::Datum;
use dsm_runtime::{Error, Result, Type};
use std::sync::Arc;
use std::time::Duration;

/// Why a statement failed.
#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    /// The database objects to a row's values.
    #[error("{0}")]
    Refused(String),
    /// Another program holds a lock.
    #[error("{0}")]
    Locked(String),
    /// No row is to blame: the database is down or full, or the user lacks a right.
    #[error("{0}")]
    Unavailable(String),
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

/// A database, and how to log in to it.
pub trait Database: Send + Sync {
    /// Its URL, without a secret.
    fn location(&self) -> String;

    /// What else tells it from other databases. A change of login leaves it as it is.
    fn identity(&self) -> String;

    /// Refuses a name that a table cannot have.
    fn check_table(&self, table: &str) -> Result<(), String>;

    /// Refuses names that the columns of one table cannot have.
    fn check_columns(&self, columns: &[Column]) -> Result<(), String>;

    /// Fails on a mistake that waiting would not mend, such as a missing folder. It asks no server.
    fn check_files(&self) -> Result<()>;

    /// A table's name as SQL writes it.
    fn quote_table(&self, table: &str) -> String;

    /// The query that gives the name of each of the user's tables.
    fn tables_query(&self) -> &'static str;

    /// Runs a query that can change nothing.
    fn select(&self, sql: &str, timeout: Duration, receiver: &mut dyn RowReceiver) -> Result<(), SqlError>;

    /// Connects, in order to write this table.
    fn connect(&self, table: &str) -> Result<Box<dyn Connection>, SqlError>;
}

/// A connection that writes one table. Dropping it rolls back what is not committed.
pub trait Connection {
    /// Runs statements that have no parameters.
    fn execute(&mut self, sql: &str) -> Result<(), SqlError>;

    /// Begins a transaction that will write.
    fn begin(&mut self) -> Result<(), SqlError>;

    /// Makes the table if it is missing, and adds the columns that it lacks.
    fn fit_table(&mut self, columns: &[Column]) -> Result<(), SqlError>;

    /// Makes the table of the writers' progress if it is missing, and gives its name as SQL writes it.
    fn make_progress_table(&mut self) -> Result<String, SqlError>;

    /// Runs a statement with these as `$1` and `$2`, which gives one number.
    fn query_number(&mut self, sql: &str, text: &str, number: i64) -> Result<i64, SqlError>;

    /// Inserts rows, each a JSON object with these columns in order. The table has been fitted to them.
    fn insert(&mut self, columns: &[Column], rows: &[&[u8]]) -> Result<(), SqlError>;
}

/// Takes the result of a query.
pub trait RowReceiver {
    /// Takes each column's name, with its type if the database knows it. Gives whether each is wanted; the others are null.
    fn columns(&mut self, columns: Vec<(String, Option<Type>)>) -> Result<Vec<bool>>;

    /// Takes a row, and gives whether it wants more.
    fn row(&mut self, row: &[Datum<'_>]) -> Result<bool>;
}

#[derive(Clone)]
pub enum Selection {
    Table(String),
    Query(String),
}

impl Selection {
    pub fn sql(&self, database: &dyn Database) -> String {
        match self {
            Self::Table(table) => format!("SELECT * FROM {}", database.quote_table(table)),
            Self::Query(sql) => sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).into(),
        }
    }
}

/// What a source reads.
#[derive(Clone)]
pub struct Query {
    pub database: Arc<dyn Database>,
    pub selection: Selection,
    pub timeout: Duration,
}

impl Query {
    /// What messages call it.
    pub fn place(&self) -> String {
        match &self.selection {
            Selection::Table(table) => format!("{}/{table}", self.database.location()),
            Selection::Query(_) => self.database.location(),
        }
    }

    pub fn run(&self, receiver: &mut dyn RowReceiver) -> Result<()> {
        let selected = self.database.select(&self.selection.sql(&*self.database), self.timeout, receiver);
        selected.map_err(|error| Error::new(format!("cannot read {}: {error}", self.place())))
    }
}

/// A name as SQL writes it, whatever it holds.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
