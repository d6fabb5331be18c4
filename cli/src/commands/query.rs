//! `dsm query`.

use crate::failure::Failure;
use crate::terminal::{self, Terminal};
use dsm_host::RowFormat;
use dsm_host::archives::{Query, QueryTarget};
use dsm_host::control::{Client, Request};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("events").required(true).args(["archive", "control"]))]
#[command(after_long_help = include_str!("query.md"))]
pub struct Arguments {
    /// The query, such as 'SELECT ?e FROM ?e air WHERE ?e.co2 > 1000'
    query: String,
    /// Query the archive in this folder, as the stream of this name; can be given several times
    #[arg(long, value_name = "STREAM=DIR", value_parser = archive)]
    archive: Vec<(String, PathBuf)>,
    /// Query the running network that listens on this socket, until interrupted
    #[arg(long, value_name = "SOCKET", conflicts_with_all = ["with", "emit", "engine"])]
    control: Option<PathBuf>,
    /// Take imports, prefixes, variables, the zone and annotations from this mDSL file, which is not run
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// Print the query's rewriting, and run nothing
    #[arg(long, value_name = "LANGUAGE", value_parser = ["sparql"], conflicts_with = "engine")]
    emit: Option<String>,
    /// What answers it: dsm's operators, or its rewriting in a triple store [default: native]
    #[arg(long, value_parser = ["native", "sparql"])]
    engine: Option<String>,
    /// How to write the rows [default: a table on a terminal, otherwise JSON lines]
    #[arg(long, value_parser = ["table", "json"])]
    format: Option<String>,
}

fn archive(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(stream, folder)| !stream.is_empty() && !folder.is_empty());
    parts.map(|(stream, folder)| (stream.into(), folder.into())).ok_or("expected STREAM=DIR")
}

pub fn query(arguments: &Arguments) -> Result<(), Failure> {
    let table = arguments.format.as_ref().map_or_else(|| std::io::stdout().is_terminal(), |format| format == "table");
    if let Some(path) = &arguments.control {
        let mut client = Client::connect(path)?;
        let was_signalled = Arc::<std::sync::atomic::AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            // A second signal ends a client that is stuck in a write.
            signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, was_signalled.clone())
                .map_err(Failure::running)?;
            for flag in [&was_signalled, &client.interrupt] {
                signal_hook::flag::register(signal, flag.clone()).map_err(Failure::running)?;
            }
        }
        return Ok(client.execute(&Request::Query { text: arguments.query.clone(), table }, &mut Terminal)?);
    }
    let on_sparql = arguments.engine.as_deref() == Some("sparql");
    let target = if on_sparql || arguments.emit.is_some() { QueryTarget::Sparql } else { QueryTarget::Operators };
    let setting = arguments.with.as_deref();
    let query = Query::compile(&arguments.query, &arguments.archive, setting, target, dsm_host::catalogue())?;
    terminal::show(query.warnings());
    if arguments.emit.is_some() {
        return terminal::print(query.sparql().unwrap_or_default());
    }
    let format = if table { RowFormat::Table } else { RowFormat::JsonLines };
    match on_sparql {
        #[cfg(feature = "knowledge")]
        true => Ok(query.run_as_sparql(format, &mut Terminal)?),
        #[cfg(not(feature = "knowledge"))]
        true => Err(Failure::lacks_feature("--engine sparql", "knowledge")),
        false => Ok(query.run(format, Arc::new(terminal::say), &mut Terminal)?),
    }
}
