//! What a package installs beside the binary: shell completions and the manual page.

use clap::Command;
use clap_complete::aot::{Bash, Fish, Zsh, generate};
use dsm_runtime::Catalogue;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Fish,
    Zsh,
}

pub fn completions(shell: Shell, cli: &mut Command) -> String {
    let mut script = Vec::new();
    match shell {
        Shell::Bash => generate(Bash, cli, "dsm", &mut script),
        Shell::Fish => generate(Fish, cli, "dsm", &mut script),
        Shell::Zsh => generate(Zsh, cli, "dsm", &mut script),
    }
    String::from_utf8_lossy(&script).into()
}

/// One page for all commands and operators.
pub fn manual(cli: &Command, catalogue: &Catalogue) -> String {
    let about = cli.get_about().map(ToString::to_string).unwrap_or_default();
    let mut page = format!(
        ".TH DSM 1 \"\" \"dsm {}\"\n.SH NAME\ndsm \\- {}\n.SH SYNOPSIS\n.B dsm\n.I COMMAND\n[\\fIOPTIONS\\fR]\n.SH DESCRIPTION\n{}\n.SH COMMANDS\n",
        env!("CARGO_PKG_VERSION"),
        roff(&about),
        roff(&cli.get_after_help().map(ToString::to_string).unwrap_or_default()),
    );
    cli.get_subcommands().for_each(|command| add_command(command, &mut page));
    page += ".SH OPERATORS\n\\fBdsm help\\fR \\fIOPERATOR\\fR explains one.\n";
    page.extend(catalogue.iter().map(|known| entry(&known.name, &known.summary)));
    page + ".SH FILES\n" + &entry("/usr/share/doc/dsm/", "The manual, with a tutorial, and examples.")
}

fn add_command(command: &Command, page: &mut String) {
    if command.has_subcommands() {
        return command.get_subcommands().for_each(|command| add_command(command, page));
    }
    let usage = command.clone().render_usage().to_string();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    *page += &format!(".SS {}\n{}\n", roff(&usage.trim_start_matches("Usage: ").replace('\n', " ")), roff(&about));
    for argument in command.get_arguments().filter(|argument| argument.get_id() != "help" && !argument.is_hide_set()) {
        *page += &entry(&argument.to_string(), &argument.get_help().map(ToString::to_string).unwrap_or_default());
    }
}

fn entry(term: &str, meaning: &str) -> String {
    format!(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(meaning))
}

/// Text in which nothing is a request or an escape.
fn roff(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' => "\\e".into(),
        '-' => "\\-".into(),
        '\n' => "\n\\&".into(),
        _ if c.is_ascii() => c.to_string(),
        _ => format!("\\[u{:04X}]", u32::from(c)),
    };
    std::iter::once("\\&".into()).chain(text.chars().map(escape)).collect()
}
