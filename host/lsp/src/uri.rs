//! Between paths and the URIs by which an editor names its documents.

use lsp_types::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// A document that is no file, such as `untitled:1`, gets a name in the working directory.
pub fn path_of(uri: &Uri) -> PathBuf {
    let after_scheme = uri.0.strip_prefix("file:");
    match after_scheme.map(|rest| rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest)) {
        Some(path) => OsString::from_vec(percent_decode_str(path).collect()).into(),
        None => uri.0.replace('/', "_").into(),
    }
}

pub fn uri_of(absolute: &Path) -> Uri {
    Uri(format!("file://{}", percent_encode(absolute.as_os_str().as_bytes(), ESCAPED)))
}
