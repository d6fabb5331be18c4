//! Writes one table of a database file.

use crate::connectors::sql::{Column, ColumnType, Connection, Members, SqlError, quote};
use dsm_runtime::Value;
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, Statement};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long one attempt waits for another program's lock. In a rollback journal, that wait keeps new readers out.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct SqliteTable {
    connection: rusqlite::Connection,
    table: String,
    path: PathBuf,
    /// That of the file which was opened.
    inode: Option<u64>,
}

impl SqliteTable {
    pub fn open(path: &Path, table: &str) -> Result<Self, SqlError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        // With a write-ahead log, readers and the writer do not wait for each other. A database that exists keeps its mode.
        if connection.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
            connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
        }
        // The backlog forgets a row once it is committed, so a commit must outlast a power cut.
        connection.execute_batch("PRAGMA synchronous = EXTRA")?;
        Ok(Self { connection, table: table.into(), path: path.into(), inode: inode(path) })
    }

    fn column_names(&self) -> Result<Vec<String>, SqlError> {
        let mut statement = self.connection.prepare("SELECT name FROM pragma_table_xinfo(?1)")?;
        Ok(statement.query_map([&self.table], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The statements that give the table these columns.
    fn changes_for(&self, columns: &[Column]) -> Result<String, SqlError> {
        let table = quote(&self.table);
        let present = self.column_names()?;
        let is_missing = |column: &&Column| present.iter().all(|name| !name.eq_ignore_ascii_case(&column.name));
        let missing =
            columns.iter().filter(is_missing).map(|it| format!("{} {}", quote(&it.name), declared_type(it.ty)));
        if !present.is_empty() {
            return Ok(missing.map(|column| format!("ALTER TABLE {table} ADD COLUMN {column};")).collect());
        }
        let definitions = missing.collect::<Vec<_>>().join(", ");
        let index = quote(&format!("dsm_{}_ts", self.table));
        Ok(format!("CREATE TABLE {table} ({definitions}); CREATE INDEX IF NOT EXISTS {index} ON {table} (ts);"))
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| found.ino())
}

impl Connection for SqliteTable {
    fn execute(&mut self, sql: &str) -> Result<(), SqlError> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn begin(&mut self) -> Result<(), SqlError> {
        // SQLite would go on writing a file that no longer has a name.
        if inode(&self.path) != self.inode {
            return Err(SqlError::Unavailable("the file has been removed or replaced".into()));
        }
        self.execute("BEGIN IMMEDIATE")
    }

    fn fit_table(&mut self, columns: &[Column]) -> Result<(), SqlError> {
        if self.changes_for(columns)?.is_empty() {
            return Ok(());
        }
        // Another writer may have made them by the time that the lock is ours.
        self.begin()?;
        let changes = self.changes_for(columns)?;
        self.execute(&format!("{changes} COMMIT"))
    }

    fn make_progress_table(&mut self) -> Result<String, SqlError> {
        self.execute(
            "CREATE TABLE IF NOT EXISTS dsm_progress (writer TEXT PRIMARY KEY, reached INTEGER) WITHOUT ROWID",
        )?;
        Ok("dsm_progress".into())
    }

    fn query_number(&mut self, sql: &str, text: &str, number: i64) -> Result<i64, SqlError> {
        Ok(self.connection.prepare_cached(sql)?.query_one((text, number), |row| row.get(0))?)
    }

    fn insert(&mut self, columns: &[Column], rows: &[&[u8]]) -> Result<(), SqlError> {
        let names = columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ");
        let places = vec!["?"; columns.len()].join(", ");
        let sql = format!("INSERT INTO {} ({names}) VALUES ({places})", quote(&self.table));
        let mut statement = self.connection.prepare_cached(&sql)?;
        for row in rows {
            let Members::<IgnoredAny, &RawValue>(members) = serde_json::from_slice(row).map_err(damaged)?;
            for ((place, column), (_, value)) in (1..).zip(columns).zip(members) {
                bind(&mut statement, place, column.ty, value.get())?;
            }
            statement.raw_execute()?;
        }
        Ok(())
    }
}

fn declared_type(ty: ColumnType) -> &'static str {
    match ty {
        ColumnType::Int => "INTEGER",
        ColumnType::Float | ColumnType::Duration => "REAL",
        ColumnType::Bool => "BOOLEAN",
        ColumnType::Text | ColumnType::Time | ColumnType::Json => "TEXT",
        ColumnType::Bytes => "BLOB",
    }
}

/// Gives a parameter the value that this JSON stands for.
fn bind(statement: &mut Statement<'_>, place: usize, ty: ColumnType, json: &str) -> Result<(), SqlError> {
    let text;
    let bytes;
    let value = match ty {
        _ if json == "null" => ValueRef::Null,
        ColumnType::Int => ValueRef::Integer(json.parse().map_err(damaged)?),
        ColumnType::Float | ColumnType::Duration => ValueRef::Real(json.parse().map_err(damaged)?),
        ColumnType::Bool => ValueRef::Integer((json == "true").into()),
        ColumnType::Json => ValueRef::Text(json.as_bytes()),
        ColumnType::Text | ColumnType::Time if !json.contains('\\') => {
            ValueRef::Text(json.trim_matches('"').as_bytes())
        }
        ColumnType::Text | ColumnType::Time => {
            text = serde_json::from_str::<String>(json).map_err(damaged)?;
            ValueRef::Text(text.as_bytes())
        }
        ColumnType::Bytes => {
            bytes = Value::from_base64(json.trim_matches('"')).unwrap_or_default();
            bytes.as_bytes().map_or(ValueRef::Null, ValueRef::Blob)
        }
    };
    Ok(statement.raw_bind_parameter(place, value)?)
}

fn damaged(error: impl std::fmt::Display) -> SqlError {
    SqlError::Refused(format!("it is damaged: {error}"))
}
