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
    /// Lists what would be kept, reset, added and removed, and changes nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn reload(arguments: &Arguments) -> Result<(), Failure> {
    let request = if arguments.dry_run { Request::PreviewReload } else { Request::Reload };
    Ok(Client::connect(&arguments.control)?.execute(&request, &mut Terminal)?)
}
