//! A server's address, and how to log in to it.

use super::client::Client;
use super::select::select;
use super::table::PostgresTable;
use crate::connectors::sql::{Column, Connection, Database, RowReceiver, SqlError, quote};
use crate::location::{Location, Url};
use dsm_runtime::{Args, Problem, Result};
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

const USUAL_PORT: u16 = 5432;
/// The server cuts a longer name short, in silence.
const MAX_NAME: usize = 63;

/// It holds a password, so it has no `Debug`.
pub(super) struct Server {
    /// Its path is the database.
    url: Url,
    user: Option<String>,
    password: Option<String>,
    uses_tls: bool,
    ca: Option<String>,
}

impl Server {
    pub fn from_args(args: &Args<'_>, location: &Location) -> Result<Self, Problem> {
        let url = location.url(Some(USUAL_PORT))?;
        let refuse = |cause, hint: &str| Err(Problem::new(cause).hint(hint).in_parameter("location"));
        if url.path.is_empty() {
            return refuse("the location names no database", "write `postgres://host/database`");
        }
        if url.path.contains('?') {
            return refuse(
                "the location takes no settings after `?`",
                "give `user:`, `password:` and `tls:` as options",
            );
        }
        if args.is_given("ca") && args.is_given("tls") && !args.flag("tls") {
            return Err(Problem::new("`ca` does not apply without TLS").in_parameter("ca"));
        }
        let text = |name| args.text(name).map(String::from);
        let uses_tls = args.flag("tls") || args.is_given("ca");
        Ok(Self { url, user: text("user"), password: text("password"), uses_tls, ca: text("ca") })
    }

    /// None if it does without TLS.
    fn tls(&self) -> Result<Option<MakeRustlsConnect>> {
        if !self.uses_tls {
            return Ok(None);
        }
        let (connector, _) = dsm_net::tls::for_host(&self.url.host, self.ca.as_deref())?;
        Ok(Some(MakeRustlsConnect::new((**connector.config()).clone())))
    }

    fn client(&self, timeout: Duration) -> Result<Client, SqlError> {
        let mut config = Config::new();
        config.host(&self.url.host).port(self.url.port).dbname(&self.url.path).application_name("dsm");
        if let Some(user) = &self.user {
            config.user(user);
        }
        if let Some(password) = &self.password {
            config.password(password);
        }
        Client::connect(config, self.tls()?, timeout)
    }
}

/// A table's schema, if its name has one before a dot, and the rest of the name.
pub(super) fn split_schema(table: &str) -> (Option<&str>, &str) {
    table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
}

pub(super) fn qualified(schema: Option<&str>, name: &str) -> String {
    schema.map_or_else(|| quote(name), |schema| format!("{}.{}", quote(schema), quote(name)))
}

fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        1..=MAX_NAME => Ok(()),
        _ => Err(format!("`{name}` cannot be a name in PostgreSQL, which has from 1 to {MAX_NAME} bytes")),
    }
}

impl Database for Server {
    fn location(&self) -> String {
        self.url.to_string()
    }

    fn identity(&self) -> String {
        String::new()
    }

    fn check_table(&self, table: &str) -> Result<(), String> {
        match split_schema(table) {
            (_, "dsm_progress") => Err("dsm keeps `dsm_progress` for itself".into()),
            (schema, name) => schema.into_iter().chain([name]).try_for_each(check_name),
        }
    }

    fn check_columns(&self, columns: &[Column]) -> Result<(), String> {
        const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
        if let Some(Column { name, .. }) = columns.iter().find(|column| SYSTEM_COLUMNS.contains(&column.name.as_str()))
        {
            return Err(format!("PostgreSQL keeps the column `{name}` for itself"));
        }
        columns.iter().try_for_each(|column| check_name(&column.name))
    }

    fn check_files(&self) -> Result<()> {
        self.tls().map(drop)
    }

    fn quote_table(&self, table: &str) -> String {
        let (schema, name) = split_schema(table);
        qualified(schema, name)
    }

    fn tables_query(&self) -> &'static str {
        "SELECT CASE WHEN pg_table_is_visible(c.oid) AND strpos(relname, '.') = 0 THEN relname::text
                ELSE nspname || '.' || relname END
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p') AND NOT relispartition AND has_table_privilege(c.oid, 'SELECT')
           AND nspname !~ '^(pg_|_timescaledb|information_schema$)' AND relname <> 'dsm_progress' ORDER BY 1"
    }

    fn select(&self, sql: &str, timeout: Duration, receiver: &mut dyn RowReceiver) -> Result<(), SqlError> {
        select(&self.client(timeout)?, sql, receiver)
    }

    fn connect(&self, table: &str) -> Result<Box<dyn Connection>, SqlError> {
        Ok(Box::new(PostgresTable::new(self.client(PostgresTable::PATIENCE)?, table)))
    }
}
