//! "Why?": replays the kept past, apart from the running network.

use super::ErrorReply;
use super::query::Query;
use crate::graph::source;
use dsm_host::Host;
use hyper::StatusCode;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

/// How long a question waits for those before it.
const TURN_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs one replay at a time, since each takes a core and as much memory as the network.
#[derive(Default)]
pub struct Replayer(Arc<Mutex<()>>);

impl Replayer {
    pub async fn answer(&self, host: Arc<Host>, query: &Query) -> Result<String, ErrorReply> {
        let Some(folder) = host.state_folder().map(std::path::Path::to_path_buf) else {
            let cause = "this run keeps no past; start it with `--state DIR` to ask why";
            return Err((StatusCode::CONFLICT, cause.into()));
        };
        let request = dsm_past::Request {
            operator: query.operator()?.into(),
            key: query.all("key").map(String::from).collect(),
            at: query.get("at").map(String::from),
            since: query.get("since").map(String::from),
        };
        let turn = tokio::time::timeout(TURN_TIMEOUT, self.0.clone().lock_owned()).await;
        let turn =
            turn.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "another replay is still running".to_string()))?;
        let replay = move || {
            // The turn lasts as long as the replay, even if its client has gone.
            let _turn = turn;
            let shown = |text: String| source::without_logins(&host.handle().redact(&text));
            match dsm_past::why(&folder, host.catalogue(), &request) {
                Ok(answer) => Ok(shown(answer.to_string())),
                Err(error) => Err((StatusCode::UNPROCESSABLE_ENTITY, shown(error.to_string()))),
            }
        };
        let done = tokio::task::spawn_blocking(replay).await;
        done.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the replay has failed".to_string()))?
    }
}
