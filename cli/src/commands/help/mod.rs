//! `dsm help`: the declarations of operators, functions, connectors and commands, put in words.

mod commands;
mod connectors;
mod functions;
mod operators;
mod text;

use crate::failure::Failure;
use crate::packaging::{self, Shell};
use crate::terminal;
use clap::CommandFactory;
use dsm_runtime::{Catalogue, Problem};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operator, a function, a connector, a format or a command
    topic: Option<String>,
    /// Print the reference of all operators, as Markdown
    #[arg(long, conflicts_with = "topic")]
    markdown: bool,
    /// Print the reference of all functions, as Markdown
    #[arg(long, conflicts_with_all = ["topic", "markdown", "man", "completions"])]
    functions: bool,
    /// Write the whole reference into this folder: operators.md, functions.md, connectors.md and commands.md
    #[arg(long, value_name = "DIR", conflicts_with_all = ["topic", "markdown", "functions", "man", "completions"])]
    reference: Option<PathBuf>,
    /// Print the manual page, as roff
    #[arg(long, conflicts_with_all = ["topic", "markdown"])]
    man: bool,
    /// Print the completions for a shell
    #[arg(long, value_name = "SHELL", conflicts_with_all = ["topic", "markdown", "man"])]
    completions: Option<Shell>,
    /// Include the operators of this plugin, which runs its code
    #[arg(long = "plugin", value_name = "LIB")]
    plugins: Vec<PathBuf>,
}

pub fn help(arguments: &Arguments) -> Result<(), Failure> {
    let mut catalogue = dsm_host::catalogue();
    arguments.plugins.iter().try_for_each(|path| catalogue.load_plugin(path)).map_err(Failure::usage)?;
    let mut cli = crate::Cli::command();
    cli.build();
    if let Some(folder) = &arguments.reference {
        return write_reference(folder, &catalogue, &cli);
    }
    let text = match arguments.topic.as_deref() {
        None if let Some(shell) = arguments.completions => packaging::completions(shell, &mut cli),
        None if arguments.man => packaging::manual(&cli, &catalogue),
        None if arguments.functions => functions::reference(),
        None if arguments.markdown => operators::reference(&catalogue),
        None => format!(
            "{}\nOperators (dsm help OPERATOR):\n{}\n{}",
            cli.render_help(),
            text::columns(catalogue.iter().map(|known| (known.name.clone(), known.summary.clone()))),
            connectors::overview()
        ),
        Some(topic) => explain(topic, &catalogue, &mut cli)?,
    };
    terminal::print(&text)
}

/// The help of everything that has this name. `archive`, for one, is both an operator and a command.
fn explain(topic: &str, catalogue: &Catalogue, cli: &mut clap::Command) -> Result<String, Failure> {
    let pages = [
        catalogue.get(topic).map(operators::page),
        cli.find_subcommand_mut(topic).map(|command| command.render_long_help().to_string()),
        functions::page(topic),
        connectors::page(topic),
    ];
    let pages: Vec<String> = pages.into_iter().flatten().collect();
    if !pages.is_empty() {
        return Ok(pages.join("\n"));
    }
    if let Some(problem) = catalogue.lacks(topic) {
        return Err(Failure::usage(problem));
    }
    let connectors = connectors::topics();
    let topics = catalogue
        .iter()
        .map(|known| known.name.as_str())
        .chain(cli.get_subcommands().map(clap::Command::get_name))
        .chain(dsm_runtime::expr::function_names().map(|name| -> &str { name }))
        .chain(connectors.iter().map(String::as_str));
    Err(Failure::usage(Problem::unknown("operator, function, connector or command", topic, topics)))
}

fn write_reference(folder: &Path, catalogue: &Catalogue, cli: &clap::Command) -> Result<(), Failure> {
    let pages = [
        ("operators.md", operators::reference(catalogue)),
        ("functions.md", functions::reference()),
        ("connectors.md", connectors::reference()),
        ("commands.md", commands::reference(cli)),
    ];
    for (name, page) in pages {
        let path = folder.join(name);
        std::fs::write(&path, page)
            .map_err(|error| Failure::running(format!("cannot write {}: {error}", path.display())))?;
    }
    Ok(())
}
