//! Writes one table. A batch is one parameter of JSON, whose values the server converts to the types of the columns.

use super::client::Client;
use super::server::{qualified, split_schema};
use crate::connectors::sql::{Column, ColumnType, Connection, SqlError, quote};
use std::collections::HashMap;
use std::time::Duration;

/// The key of the lock under which writers make and change tables, since two cannot make the same one at once.
const SCHEMA_LOCK: i64 = i64::from_be_bytes(*b"dsm-tabl");

/// A column that the table has.
struct Present {
    /// As SQL writes it.
    ty: String,
    /// The letter of `pg_type.typcategory`.
    category: String,
}

pub(super) struct PostgresTable {
    client: Client,
    /// As SQL writes them.
    table: String,
    progress_table: String,
    columns: HashMap<String, Present>,
}

impl PostgresTable {
    /// How long the server may take over a statement.
    pub const PATIENCE: Duration = Duration::from_secs(30);

    pub fn new(client: Client, table: &str) -> Self {
        let (schema, name) = split_schema(table);
        let progress_table = qualified(schema, "dsm_progress");
        Self { client, table: qualified(schema, name), progress_table, columns: HashMap::new() }
    }

    /// There are none if there is no such table.
    fn columns_of(&self, table: &str) -> Result<HashMap<String, Present>, SqlError> {
        let sql = "SELECT attname::text, format_type(atttypid, atttypmod), typcategory::text
                   FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
                   WHERE attrelid = to_regclass($1::text) AND attnum > 0 AND NOT attisdropped";
        let column = |row: &tokio_postgres::Row| {
            Ok((row.try_get(0)?, Present { ty: row.try_get(1)?, category: row.try_get(2)? }))
        };
        self.client.query(sql, &[&table])?.iter().map(column).collect()
    }

    /// The statements that give the table these columns. One that has them needs no right but `INSERT`.
    fn changes_for(&mut self, columns: &[Column]) -> Result<String, SqlError> {
        self.columns = self.columns_of(&self.table)?;
        let table = &self.table;
        let missing = columns.iter().filter(|column| !self.columns.contains_key(&column.name));
        let missing = missing.map(|column| format!("{} {}", quote(&column.name), declared_type(column.ty)));
        if !self.columns.is_empty() {
            return Ok(missing.map(|column| format!("ALTER TABLE {table} ADD COLUMN {column};")).collect());
        }
        let definitions = missing.collect::<Vec<_>>().join(", ");
        Ok(format!("CREATE TABLE {table} ({definitions}); CREATE INDEX ON {table} (ts);"))
    }

    fn begin_changing(&mut self) -> Result<(), SqlError> {
        self.begin()?;
        self.execute(&format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK})"))
    }

    /// A column of the wrong kind would refuse every row. They wait instead, until it is mended.
    fn check_types(&self, columns: &[Column]) -> Result<(), SqlError> {
        for Column { name, ty } in columns {
            if let Some(present) = self.columns.get(name).filter(|present| !takes(present, *ty)) {
                return Err(SqlError::Unavailable(format!(
                    "the column `{name}` is {}, and the field needs {}; change the column's type, or rename the column",
                    present.ty,
                    declared_type(*ty)
                )));
            }
        }
        Ok(())
    }
}

impl Connection for PostgresTable {
    fn execute(&mut self, sql: &str) -> Result<(), SqlError> {
        self.client.execute(sql)
    }

    fn begin(&mut self) -> Result<(), SqlError> {
        self.client.begin("ISOLATION LEVEL READ COMMITTED")?;
        self.execute("SET LOCAL lock_timeout = '5s'")
    }

    fn fit_table(&mut self, columns: &[Column]) -> Result<(), SqlError> {
        if !self.changes_for(columns)?.is_empty() {
            self.begin_changing()?;
            let changes = self.changes_for(columns)?;
            self.execute(&format!("{changes} COMMIT"))?;
            self.columns = self.columns_of(&self.table)?;
        }
        self.check_types(columns)
    }

    fn make_progress_table(&mut self) -> Result<String, SqlError> {
        let table = self.progress_table.clone();
        if self.columns_of(&table)?.is_empty() {
            self.begin_changing()?;
            self.execute(&format!(
                "CREATE TABLE IF NOT EXISTS {table} (writer text PRIMARY KEY, reached bigint); COMMIT"
            ))?;
        }
        Ok(table)
    }

    fn query_number(&mut self, sql: &str, text: &str, number: i64) -> Result<i64, SqlError> {
        let rows = self.client.query(sql, &[&text, &number])?;
        Ok(rows.first().ok_or_else(|| SqlError::Unavailable("`dsm_progress` keeps no row".into()))?.try_get(0)?)
    }

    fn insert(&mut self, columns: &[Column], rows: &[&[u8]]) -> Result<(), SqlError> {
        let mut names = Vec::new();
        let mut values = Vec::new();
        let mut definitions = Vec::new();
        for column in columns {
            let name = quote(&column.name);
            let present = self.columns.get(&column.name).map_or(declared_type(column.ty), |present| &present.ty);
            let is_base64 = column.ty == ColumnType::Bytes && present == "bytea";
            values.push(if is_base64 { format!("decode({name}, 'base64')") } else { name.clone() });
            definitions.push(format!("{name} {}", if is_base64 { "text" } else { present }));
            names.push(name);
        }
        let sql = format!(
            "INSERT INTO {} ({}) SELECT {} FROM json_to_recordset($1::text::json) AS given ({})",
            self.table,
            names.join(", "),
            values.join(", "),
            definitions.join(", ")
        );
        let array = format!("[{}]", String::from_utf8_lossy(&rows.join(&b',')));
        self.client.query(&sql, &[&array]).map(drop)
    }
}

fn declared_type(ty: ColumnType) -> &'static str {
    match ty {
        ColumnType::Int => "bigint",
        ColumnType::Float => "double precision",
        ColumnType::Bool => "boolean",
        ColumnType::Text => "text",
        ColumnType::Time => "timestamptz",
        ColumnType::Duration => "interval",
        ColumnType::Bytes => "bytea",
        ColumnType::Json => "jsonb",
    }
}

/// Whether a column can hold the usual values of a field.
fn takes(Present { ty: name, category }: &Present, ty: ColumnType) -> bool {
    let is_whole = ["smallint", "integer", "bigint"].contains(&name.as_str());
    match (category.as_str(), ty) {
        ("N", ColumnType::Float | ColumnType::Duration) => !is_whole,
        ("N" | "B" | "T", ColumnType::Int) | ("T", ColumnType::Float | ColumnType::Duration) => true,
        ("B", ColumnType::Bool) | ("D", ColumnType::Time | ColumnType::Text) | ("A", ColumnType::Json) => true,
        ("N" | "B" | "T" | "D" | "A", _) => false,
        _ => true,
    }
}
