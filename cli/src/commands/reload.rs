//! `dsm reload`.

use crate::failure::Failure;
use crate::terminal::Terminal;
use dsm_host::control::{Client, Request};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The socket that `dsm run --control` listens on
    #[arg(long, value_name = "SOCKET")]
    control: PathBuf,
}

pub fn reload(arguments: &Arguments) -> Result<(), Failure> {
    Ok(Client::connect(&arguments.control)?.execute(&Request::Reload, &mut Terminal)?)
}
