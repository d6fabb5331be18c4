//! The options of `dsm run` for the dashboard. A build without one knows them too, so that it can say what it lacks.

use crate::failure::Failure;
use dsm_host::Host;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Serve a dashboard, /metrics and /healthz at HOST:PORT, or at a PORT on loopback
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Demand the bearer token in this file, in place of a random one. Any address but loopback needs one
    #[arg(long, value_name = "FILE", requires = "http")]
    http_token_file: Option<PathBuf>,
    /// A name under which browsers reach the dashboard, besides localhost and addresses
    #[arg(long, value_name = "NAME", requires = "http")]
    http_host: Vec<String>,
}

impl Arguments {
    pub fn is_given(&self) -> bool {
        self.http.is_some()
    }
}

#[cfg(feature = "dashboard")]
pub struct Dashboard(dsm_dashboard::Dashboard);

#[cfg(feature = "dashboard")]
impl Dashboard {
    pub fn listen(arguments: &Arguments) -> Result<Option<Self>, Failure> {
        use dsm_dashboard::ListenError;

        let Some(address) = &arguments.http else { return Ok(None) };
        let token = arguments.http_token_file.as_deref().map(crate::token::read).transpose()?;
        let warn = |warning: &str| crate::terminal::say(&format!("warning: --http: {warning}"));
        let listening = dsm_dashboard::Dashboard::listen(address, token, &arguments.http_host, warn);
        let dashboard = listening.map_err(|error| match error {
            ListenError::NoPort | ListenError::UnknownHost => Failure::usage(format_args!("--http {address}: {error}")),
            ListenError::NeedsToken => Failure::usage(format_args!(
                "--http {address}: other machines could read the data there, so it needs --http-token-file FILE"
            )),
            ListenError::ShortToken => Failure::usage(error),
            ListenError::BadHostName(_) => Failure::usage(format_args!("--http-host {error}")),
            ListenError::Failed(_) => Failure::running(error),
        })?;
        Ok(Some(Self(dashboard)))
    }

    pub fn show(&self, host: Arc<Host>) {
        self.0.show(host);
        crate::terminal::say(&format!("the dashboard is at {}", self.0.url()));
    }
}

#[cfg(not(feature = "dashboard"))]
pub enum Dashboard {}

#[cfg(not(feature = "dashboard"))]
impl Dashboard {
    pub fn listen(arguments: &Arguments) -> Result<Option<Self>, Failure> {
        match arguments.http {
            Some(_) => Err(Failure::lacks_feature("--http", "dashboard")),
            None => Ok(None),
        }
    }

    pub fn show(&self, _: Arc<Host>) {
        match *self {}
    }
}
