//! `dsm reload`.

use crate::control::{Client, Request};
use crate::failure::Failure;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The socket that `dsm run --control` listens on
    #[arg(long, value_name = "SOCKET")]
    control: PathBuf,
}

pub fn reload(arguments: &Arguments) -> Result<(), Failure> {
    Client::connect(&arguments.control)?.demand(&Request::Reload)
}
