//! The reference of all commands, from their declarations for clap.

use super::text;
use clap::{Arg, Command};

const INTRODUCTION: &str = "# Commands

These are the commands of `dsm`, with their arguments. `dsm help --reference` writes this page, and `dsm COMMAND --help`
shows one entry. Results go to standard output, and all else to standard error.

The exit status is 0 when a command is done. That includes a run that had rejects, that a signal stopped, or whose reader
left early, as `head` does. It is 1 after a failure while starting or running, and when a test fails. It is 2 for bad usage
or a compile error, and when `dsm test` finds no tests.
";

/// All the commands, as Markdown. `cli` must have been built.
pub fn reference(cli: &Command) -> String {
    let commands = leaves(cli);
    let mut page = String::from(INTRODUCTION);
    let row = |command: &&Command| {
        let name = full_name(command);
        [format!("[`{name}`](#{})", name.replace(' ', "-")), sentences(command.get_about())]
    };
    page += &text::table(["Command", "Does"], commands.iter().map(row));
    page.extend(commands.into_iter().map(entry));
    page
}

/// The commands that do something, as `dsm archive info` does and `dsm archive` does not.
fn leaves(command: &Command) -> Vec<&Command> {
    if !command.has_subcommands() {
        return vec![command];
    }
    command.get_subcommands().filter(|command| !command.is_hide_set()).flat_map(leaves).collect()
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn entry(command: &Command) -> String {
    let name = full_name(command);
    let usage = command.clone().render_usage().to_string();
    let usage: Vec<&str> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let about = sentences(command.get_long_about().or(command.get_about()));
    let mut entry = format!("\n## {name}\n\n{}\n```text\n{}\n```\n", text::for_page(&about, name), usage.join("\n"));
    let arguments = command.get_arguments().filter(|argument| argument.get_id() != "help" && !argument.is_hide_set());
    let rows = arguments.map(|argument| [format!("`{argument}`"), meaning(argument)]);
    entry += &text::table(["Argument", "Meaning"], rows);
    if let Some(more) = command.get_after_long_help().or(command.get_after_help()) {
        entry += &format!("\n{}", text::for_page(&more.to_string(), name));
    }
    entry
}

fn meaning(argument: &Arg) -> String {
    let mut meaning = sentences(argument.get_long_help().or(argument.get_help())).replace('\n', " ");
    if !argument.get_action().takes_values() {
        return meaning;
    }
    let choice = |value: &clap::builder::PossibleValue| match value.get_help() {
        Some(help) => format!("`{}` ({help})", value.get_name()),
        None => format!("`{}`", value.get_name()),
    };
    let choices: Vec<String> = argument.get_possible_values().iter().map(choice).collect();
    if !choices.is_empty() {
        meaning += &format!(" One of {}.", choices.join(", "));
    }
    if let [default] = argument.get_default_values() {
        meaning += &format!(" Default: `{}`.", default.to_string_lossy());
    }
    meaning
}

/// A help text with the full stop that clap takes off. A default that it gives in brackets becomes a sentence.
fn sentences(help: Option<&clap::builder::StyledStr>) -> String {
    let help = help.map(ToString::to_string).unwrap_or_default();
    match help.strip_suffix(']').and_then(|help| help.rsplit_once(" [default: ")) {
        Some((meaning, default)) => format!("{meaning}. Default: {default}."),
        None => format!("{}.", help.trim_end_matches('.')),
    }
}
