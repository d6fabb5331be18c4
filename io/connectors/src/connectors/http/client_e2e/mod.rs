//! Polling, `fetch` and InfluxDB, through the `dsm` binary and against real servers.

mod fetch;
mod influx;
mod polling;
pub mod servers;

use crate::support::{Folder, Running, eventually};
use serde_json::Value as Json;
use std::fs::File;
use std::process::Stdio;

/// Runs `n.mdsl`. What it prints is added to `out`, and its log to `err`.
fn run(folder: &Folder, options: &str) -> Running {
    let file = |name| File::options().create(true).append(true).open(folder.path(name)).unwrap();
    let mut command = folder.command(&format!("run n.mdsl --rejects rejects {options}"));
    Running(command.stdin(Stdio::piped()).stdout(file("out")).stderr(file("err")).spawn().unwrap())
}

/// One field of each whole line of a file, as JSON, with spaces between.
fn column(folder: &Folder, file: &str, field: &str) -> String {
    let text = folder.read(file);
    let rows = text.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    rows.map(|row| row[field].to_string()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn becomes(folder: &Folder, file: &str, field: &str, expected: &str) {
    eventually(expected, || {
        column(folder, file, field).split(' ').filter(|it| !it.is_empty()).count() >= expected.split(' ').count()
    });
    assert_eq!(column(folder, file, field), expected, "{}", folder.read("err"));
}
