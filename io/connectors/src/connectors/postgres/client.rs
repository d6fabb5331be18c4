//! A connection whose calls block, each for a limited time.

use crate::connectors::sql::SqlError;
use dsm_runtime::{Error, time};
use std::io;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, NoTls, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// How much longer than the server's own limit a call waits, so that a server which is alive can say what happened.
const GRACE: Duration = Duration::from_secs(2);
/// How long a connection may take to close in good order, which keeps a complaint out of the server's log.
const FAREWELL: Duration = Duration::from_millis(200);

pub(super) struct Client {
    client: tokio_postgres::Client,
    /// It is dropped after the client, and then takes leave of the server.
    driver: Driver,
    timeout: Duration,
}

/// What moves a connection's bytes. It runs only during a call.
struct Driver {
    runtime: Runtime,
    task: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(async { tokio::time::timeout(FAREWELL, &mut self.task).await });
    }
}

impl Client {
    pub fn connect(mut config: Config, tls: Option<MakeRustlsConnect>, timeout: Duration) -> Result<Self, SqlError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::io("cannot start a connection", &error))?;
        config.ssl_mode(if tls.is_some() { SslMode::Require } else { SslMode::Disable });
        let connect = async {
            Ok(match tls {
                Some(tls) => {
                    let (client, connection) = config.connect(tls).await?;
                    (client, tokio::spawn(connection))
                }
                None => {
                    let (client, connection) = config.connect(NoTls).await?;
                    (client, tokio::spawn(connection))
                }
            })
        };
        match within(&runtime, CONNECT_PATIENCE.min(timeout), connect) {
            Ok((client, task)) => Ok(Self { client, driver: Driver { runtime, task }, timeout }),
            Err(error) => {
                // A name lookup cannot be called back.
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    /// Begins a transaction. The server ends it if a statement takes too long, or if this end has gone without a word.
    pub fn begin(&self, mode: &str) -> Result<(), SqlError> {
        let limit = self.timeout.as_millis().min(i32::MAX as u128 / 2);
        self.execute(&format!(
            "BEGIN {mode}; SET LOCAL statement_timeout = {limit}; SET LOCAL idle_in_transaction_session_timeout = {}",
            limit.max(CONNECT_PATIENCE.as_millis())
        ))
    }

    /// Runs statements that have no parameters.
    pub fn execute(&self, sql: &str) -> Result<(), SqlError> {
        self.call(self.client.batch_execute(sql))
    }

    pub fn prepare(&self, sql: &str) -> Result<Statement, SqlError> {
        self.call(self.client.prepare(sql))
    }

    pub fn query(&self, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, SqlError> {
        self.call(self.client.query(sql, parameters))
    }

    fn call<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T, SqlError> {
        within(&self.driver.runtime, self.timeout + GRACE, work)
    }
}

fn within<T>(
    runtime: &Runtime,
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, SqlError> {
    match runtime.block_on(async { tokio::time::timeout(limit, work).await }) {
        Ok(result) => Ok(result?),
        Err(_) => Err(SqlError::Unavailable(format!("no answer in {}", time::duration_text(limit.as_millis() as i64)))),
    }
}

impl From<tokio_postgres::Error> for SqlError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self::Unavailable(describe_failure(error)) };
        let cause = refusal.message().to_owned();
        let code = refusal.code();
        // The classes of bad data, of constraints, of a view's check, of a value that is too large, and of what a trigger raises.
        if ["22", "23", "44", "54", "P0"].iter().any(|class| code.code().starts_with(class)) {
            Self::Refused(cause)
        } else if *code == SqlState::LOCK_NOT_AVAILABLE {
            Self::Locked(cause)
        } else if *code == SqlState::INVALID_AUTHORIZATION_SPECIFICATION && cause.contains("no encryption") {
            Self::Unavailable(format!("{cause}; if the server wants TLS, give `tls: true`"))
        } else {
            Self::Unavailable(cause)
        }
    }
}

/// A failure of the connection, with its cause.
fn describe_failure(error: tokio_postgres::Error) -> String {
    let what = error.to_string();
    match error.into_source().map(|cause| cause.downcast::<io::Error>()) {
        Some(Ok(cause)) => Error::io(what, &dsm_net::tls::explain(*cause)).to_string(),
        Some(Err(cause)) => format!("{what}: {cause}"),
        None => what,
    }
}
