//! The bearer token of a server.

use crate::failure::Failure;
use dsm_runtime::Error;
use std::path::Path;

pub fn read(path: &Path) -> Result<String, Failure> {
    let unreadable = |error| Failure::usage(Error::io(format_args!("cannot read {}", path.display()), &error));
    let token = std::fs::read_to_string(path).map_err(unreadable)?.trim().to_string();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::usage(format_args!("{} must hold a token: one word of ASCII", path.display())));
    }
    Ok(token)
}
