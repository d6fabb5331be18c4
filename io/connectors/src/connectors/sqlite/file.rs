//! A database file, and reading from it.

use super::table::SqliteTable;
use super::watchdog::Watchdog;
use crate::connectors::sql::{Column, Connection, Database, RowReceiver, SqlError, quote};
use dsm_formats::Datum;
use dsm_runtime::disk::folder_of;
use dsm_runtime::{Error, Result, Type};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a query waits for a writer's lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct SqliteFile {
    /// The path as the network has it.
    written: String,
    path: PathBuf,
}

impl SqliteFile {
    pub fn new(written: &str, path: PathBuf) -> Self {
        // SQLite gives a meaning of its own to `:memory:` and to a name that starts with `file:`.
        Self { written: written.into(), path: Path::new(".").join(path) }
    }
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        let cause = match &error {
            rusqlite::Error::SqliteFailure(_, Some(message)) | rusqlite::Error::SqlInputError { msg: message, .. } => {
                message.clone()
            }
            other => other.to_string(),
        };
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => Self::Refused(cause),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked(cause),
            _ => Self::Unavailable(cause),
        }
    }
}

impl Database for SqliteFile {
    fn location(&self) -> String {
        format!("sqlite://{}", self.written)
    }

    fn identity(&self) -> String {
        std::path::absolute(&self.path).unwrap_or_default().to_string_lossy().into()
    }

    fn check_table(&self, table: &str) -> Result<(), String> {
        if table.eq_ignore_ascii_case("dsm_progress") {
            Err("dsm keeps `dsm_progress` for itself".into())
        } else {
            Ok(())
        }
    }

    fn check_columns(&self, columns: &[Column]) -> Result<(), String> {
        let mut seen = HashMap::new();
        for Column { name, .. } in columns {
            if let Some(first) = seen.insert(name.to_ascii_lowercase(), name) {
                return Err(format!("SQLite takes `{first}` and `{name}` for one column"));
            }
        }
        Ok(())
    }

    fn check_files(&self) -> Result<()> {
        let cause = match folder_of(&self.path) {
            _ if self.path.is_dir() => "it is a folder".into(),
            folder if !folder.is_dir() => format!("there is no folder {}", folder_of(self.written.as_ref()).display()),
            _ => return Ok(()),
        };
        Err(Error::new(format!("cannot open {}: {cause}", self.location())))
    }

    fn quote_table(&self, table: &str) -> String {
        quote(table)
    }

    fn tables_query(&self) -> &'static str {
        r"SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
          AND name <> 'dsm_progress' ORDER BY name"
    }

    fn select(&self, sql: &str, timeout: Duration, receiver: &mut dyn RowReceiver) -> Result<(), SqlError> {
        self.path.metadata().map_err(|error| Error::io("cannot open the file", &error))?;
        let connection = rusqlite::Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(LOCK_PATIENCE.min(timeout))?;
        let watchdog = Watchdog::start(&connection, timeout)?;
        let mut statement = connection.prepare(sql)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(SqlError::Unavailable("the query must be a `SELECT`".into()));
        }
        let columns = statement.columns().map(|column| (column.name().into(), column.decl_type().and_then(type_of)));
        let wanted = receiver.columns(columns.collect())?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next().map_err(|error| watchdog.explain(error))? {
            watchdog.note_progress();
            let value = |(column, is_wanted): (usize, &bool)| {
                if *is_wanted { row.get_ref(column).map(datum) } else { Ok(Datum::Null) }
            };
            let values: Vec<Datum<'_>> = wanted.iter().enumerate().map(value).collect::<Result<_, _>>()?;
            if !receiver.row(&values)? {
                break;
            }
        }
        Ok(())
    }

    fn connect(&self, table: &str) -> Result<Box<dyn Connection>, SqlError> {
        Ok(Box::new(SqliteTable::open(&self.path, table)?))
    }
}

fn datum(value: ValueRef<'_>) -> Datum<'_> {
    match value {
        ValueRef::Null => Datum::Null,
        ValueRef::Integer(n) => Datum::Int(n),
        ValueRef::Real(x) => Datum::Float(x),
        ValueRef::Text(text) => Datum::Text(text),
        ValueRef::Blob(bytes) => Datum::Bytes(bytes),
    }
}

/// What a declared type says for certain. Text may hold times, numbers or JSON, so its values must tell.
fn type_of(declared: &str) -> Option<Type> {
    let declared = declared.to_ascii_uppercase();
    let words = [
        ("BOOL", Type::Bool),
        ("INT", Type::Int),
        ("BLOB", Type::Bytes),
        ("REAL", Type::Float),
        ("FLOA", Type::Float),
        ("DOUB", Type::Float),
    ];
    words.into_iter().find(|(word, _)| declared.contains(word)).map(|(_, ty)| ty)
}
