//! `dsm store`.

mod rows;

use crate::failure::Failure;
use crate::terminal;
use dsm_diagnostics::{Location, render_all};
use dsm_knowledge::{Access, Answer, FileStore, Server};
use dsm_runtime::Problem;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve ontologies, and what follows from them, as a SPARQL 1.1 endpoint
    Serve(ServeArguments),
    /// Run a SPARQL query on ontologies, and what follows from them
    Query(QueryArguments),
    /// Show each axiom of ontologies that is contradicted, or that inference does not use
    Check {
        /// The ontologies
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct QueryArguments {
    /// The query, such as 'SELECT ?x { ?x a brick:AHU }', or a file that holds it and ends in .rq. It can use the prefixes
    /// of the ontologies
    query: String,
    /// The ontologies
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to write the rows of a SELECT [default: a table on a terminal, otherwise JSON lines]
    #[arg(long, value_parser = ["table", "json"])]
    format: Option<String>,
}

#[derive(clap::Args)]
#[command(after_long_help = include_str!("serve.md"))]
pub struct ServeArguments {
    /// The ontologies
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The address and port to listen on. Whoever can reach it can read the store
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,
    /// A name under which clients reach it, besides localhost and addresses
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// Accept updates that bear the token in this file. They are kept in memory only
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long a request can run
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

pub fn store(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Serve(arguments) => serve(arguments),
        Command::Query(arguments) => query(arguments),
        Command::Check { files } => read(files).map(|store| terminal::say(&render(store.all_warnings()))),
    }
}

fn render(problems: &[Problem]) -> String {
    render_all(problems.iter().map(|problem| problem.diagnostic(None)), terminal::color())
}

fn read(files: &[PathBuf]) -> Result<FileStore, Failure> {
    FileStore::read(files).map_err(|problem| Failure::compile(render(&[problem])))
}

fn query(arguments: &QueryArguments) -> Result<(), Failure> {
    let given = Path::new(&arguments.query);
    let (name, text) = if given.extension().is_some_and(|extension| extension == "rq") && !arguments.query.contains('{')
    {
        (given, FileStore::read_text(given).map_err(Failure::usage)?)
    } else if given.is_file() {
        return Err(Failure::usage("the query comes first, and then the ontologies"));
    } else {
        (Path::new("query"), arguments.query.clone())
    };
    let placed = |problem: Problem| {
        let location = problem.span.as_ref().map(|span| Location::of_span(name, &text, span));
        problem.diagnostic(location).render(terminal::color())
    };
    let store = read(&arguments.files)?;
    terminal::say(&render(&store.warnings()));
    let (query, warnings) = store.parse(&text).map_err(|problem| Failure::compile(placed(problem)))?;
    warnings.into_iter().for_each(|warning| terminal::say(&placed(warning)));
    let is_table =
        arguments.format.as_ref().map_or_else(|| std::io::stdout().is_terminal(), |format| format == "table");
    terminal::print(&match store.store.query(&query)? {
        Answer::Boolean(holds) => format!("{holds}\n"),
        Answer::Triples(triples) => triples.iter().map(|triple| format!("{triple} .\n")).collect(),
        Answer::Solutions { variables, rows } => {
            let names: Vec<&str> = variables.iter().map(|variable| variable.as_str()).collect();
            if is_table {
                rows::table(
                    &names,
                    rows.iter().map(|row| row.iter().map(|term| term.as_ref().map(|term| store.short(term)))),
                )
            } else {
                rows::json_lines(
                    &names,
                    rows.iter().map(|row| row.iter().map(|term| term.as_ref().map(FileStore::value))),
                )
            }
        }
    })
}

fn serve(arguments: &ServeArguments) -> Result<(), Failure> {
    let token = arguments.token_file.as_deref().map(crate::token::read).transpose()?;
    let files = read(&arguments.files)?;
    terminal::say(&render(&files.warnings()));
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM]).map_err(crate::signals::cannot_handle)?;
    let mode = if token.is_some() { "with updates" } else { "read-only" };
    let access = Access { token, hosts: arguments.host.clone(), timeout: Duration::from_secs(arguments.timeout) };
    let warn = |warning| terminal::say(&format!("warning: {warning}"));
    let server = Server::start(files.store, &arguments.listen, access, warn).map_err(Failure::running)?;
    terminal::say(&format!("serving {} ({mode})", server.url()));
    signals.forever().next();
    Ok(())
}
