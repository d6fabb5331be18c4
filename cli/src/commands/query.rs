//! `dsm query`.

use crate::control::{Client, Request};
use crate::failure::Failure;
use crate::query::rows::Printer;
use crate::query::stored::Stored;
use crate::terminal;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("events").required(true).args(["archive", "control"]))]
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
        let was_signalled = std::sync::Arc::<std::sync::atomic::AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            // A second signal ends a client that is stuck in a write.
            signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, was_signalled.clone())
                .map_err(Failure::running)?;
            for flag in [&was_signalled, &client.interrupt] {
                signal_hook::flag::register(signal, flag.clone()).map_err(Failure::running)?;
            }
        }
        return client.demand(&Request::Query { text: arguments.query.clone(), table });
    }
    let on_sparql = arguments.engine.as_deref() == Some("sparql");
    let as_sparql = on_sparql || arguments.emit.is_some();
    let query = Stored::compile(&arguments.archive, arguments.with.as_deref(), &arguments.query, as_sparql)?;
    if arguments.emit.is_some() {
        return terminal::print(query.outline.sparql.as_deref().unwrap_or_default());
    }
    let printer = Printer::new(&query.schema, &query.network, table);
    match on_sparql {
        #[cfg(feature = "knowledge")]
        true => crate::query::sparql::run(&query, printer),
        #[cfg(not(feature = "knowledge"))]
        true => Err(crate::query::needs_knowledge("--engine sparql")),
        false => query.run(printer),
    }
}
