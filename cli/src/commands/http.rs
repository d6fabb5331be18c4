//! The options of `dsm run` for the dashboard. A build without one knows them too, so that it can say what it lacks.

#[cfg(feature = "dashboard")]
use crate::dashboard::Dashboard;
use crate::failure::Failure;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Serve a dashboard, /metrics and /healthz at HOST:PORT, or at a PORT on loopback
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Demand the bearer token in this file. Any address but loopback needs one
    #[arg(long, value_name = "FILE", requires = "http")]
    http_token_file: Option<PathBuf>,
    /// A name under which browsers reach the dashboard, besides localhost and addresses
    #[arg(long, value_name = "NAME", requires = "http")]
    http_host: Vec<String>,
}

impl Arguments {
    #[cfg(feature = "dashboard")]
    pub fn listen(&self) -> Result<Option<Dashboard>, Failure> {
        let token = self.http_token_file.as_deref().map(crate::token::read).transpose()?;
        self.http.as_deref().map(|address| Dashboard::listen(address, token, &self.http_host)).transpose()
    }

    #[cfg(not(feature = "dashboard"))]
    pub fn listen(&self) -> Result<Option<Dashboard>, Failure> {
        let lacking = |_| Err(Failure::usage("--http needs the cargo feature `dashboard`, which this build lacks"));
        self.http.as_ref().map_or(Ok(None), lacking)
    }
}

#[cfg(not(feature = "dashboard"))]
pub enum Dashboard {}

#[cfg(not(feature = "dashboard"))]
impl Dashboard {
    pub fn show(&self, _: std::sync::Arc<crate::live::Live>) {
        match *self {}
    }
}
