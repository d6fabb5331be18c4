//! `dsm help`: the catalogue's declarations, put in words.

use super::function_help;
use crate::failure::Failure;
use crate::packaging::{self, Shell};
use crate::terminal;
use clap::CommandFactory;
use dsm_runtime::{Catalogue, Declaration, Kind, Parameter, Problem};

const WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// An operator, a function or a command
    topic: Option<String>,
    /// Print the reference of all operators, as Markdown
    #[arg(long, conflicts_with = "topic")]
    markdown: bool,
    /// Print the reference of all functions, as Markdown
    #[arg(long, conflicts_with_all = ["topic", "markdown", "man", "completions"])]
    functions: bool,
    /// Print the manual page, as roff
    #[arg(long, conflicts_with_all = ["topic", "markdown"])]
    man: bool,
    /// Print the completions for a shell
    #[arg(long, value_name = "SHELL", conflicts_with_all = ["topic", "markdown", "man"])]
    completions: Option<Shell>,
    /// Include the operators of this plugin, which runs its code
    #[arg(long = "plugin", value_name = "LIB")]
    plugins: Vec<std::path::PathBuf>,
}

pub fn help(arguments: &Arguments) -> Result<(), Failure> {
    let (mut catalogue, mut cli) = (dsm_host::catalogue(), crate::Cli::command());
    cli.build();
    arguments.plugins.iter().try_for_each(|path| catalogue.load_plugin(path)).map_err(Failure::usage)?;
    let text = match arguments.topic.as_deref() {
        None if let Some(shell) = arguments.completions => packaging::completions(shell, &mut cli),
        None if arguments.man => packaging::manual(&cli, &catalogue),
        None if arguments.functions => function_help::reference(),
        None if arguments.markdown => reference(&catalogue),
        None => format!(
            "{}\nOperators (dsm help OPERATOR):\n{}",
            cli.render_help(),
            columns(catalogue.iter().map(|known| (known.name.clone(), known.summary.clone())))
        ),
        Some(topic) => match (catalogue.get(topic), cli.find_subcommand_mut(topic)) {
            (Some(declaration), _) => page(declaration),
            (None, Some(command)) => command.render_long_help().to_string(),
            (None, None) if let Some(problem) = catalogue.lacks(topic) => return Err(Failure::usage(problem)),
            (None, None) if let Some(page) = function_help::page(topic) => page,
            (None, None) => {
                let topics = catalogue
                    .iter()
                    .map(|known| known.name.as_str())
                    .chain(cli.get_subcommands().map(clap::Command::get_name))
                    .chain(dsm_runtime::expr::function_names().map(|name| -> &str { name }));
                return Err(Failure::usage(Problem::unknown("operator, function or command", topic, topics)));
            }
        },
    };
    terminal::print(&text)
}

/// How mDSL writes a parameter.
fn spelling(parameter: &Parameter) -> String {
    match parameter.kind {
        Kind::Definitions if parameter.positional => "field, name = expression, …".into(),
        Kind::Definitions | Kind::Body => parameter.kind.describe(),
        kind if parameter.positional => {
            format!("{}{}", parameter.name.to_uppercase(), if kind.is_list() { ", …" } else { "" })
        }
        _ => format!("{}:", parameter.name),
    }
}

fn is_option(parameter: &Parameter) -> bool {
    !parameter.positional && !matches!(parameter.kind, Kind::Definitions | Kind::Body)
}

fn signature(declaration: &Declaration) -> String {
    let shown = declaration.parameters.iter().filter(|parameter| parameter.required || !is_option(parameter));
    let optional = |parameter: &Parameter| !parameter.required && !parameter.kind.is_list();
    let spell = |parameter: &Parameter| match spelling(parameter) {
        text if is_option(parameter) => text + " …",
        text if optional(parameter) => format!("[{text}]"),
        text => text,
    };
    let mut parts: Vec<String> = shown.map(spell).collect();
    parts.extend(
        declaration
            .parameters
            .iter()
            .any(|parameter| is_option(parameter) && !parameter.required)
            .then(|| "[options]".into()),
    );
    let (least, most) = (*declaration.inputs.start(), *declaration.inputs.end());
    parts.extend(std::iter::repeat_n("STREAM".into(), least));
    parts.extend((most > least).then(|| if most == least + 1 { "[STREAM]" } else { "…" }.into()));
    format!("{}({})", declaration.name, parts.join(", "))
}

fn meaning(parameter: &Parameter) -> String {
    let default = parameter.default.as_ref().map(|default| format!(" Default: `{default}`.")).unwrap_or_default();
    let in_lua = if is_option(parameter) { String::new() } else { format!(" In Lua: `{}`.", parameter.name) };
    format!("{}{default}{in_lua}", parameter.help)
}

fn details(declaration: &Declaration) -> String {
    let aliases = declaration.aliases.iter().map(|alias| format!("It is also called `{alias}`."));
    let paragraphs = [declaration.summary.clone(), declaration.details.clone()].into_iter().chain(aliases);
    paragraphs.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Breaks long lines between words. Rows of a table stay whole.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let mut line = String::new();
        for (index, word) in paragraph.split(' ').enumerate() {
            if index > 0 && line.chars().count() + word.chars().count() >= width && !paragraph.starts_with('|') {
                lines.push(std::mem::take(&mut line));
            } else if index > 0 {
                line.push(' ');
            }
            line += word;
        }
        lines.push(line);
    }
    lines
}

fn columns(rows: impl Iterator<Item = (String, String)>) -> String {
    let rows: Vec<_> = rows.collect();
    let width = rows.iter().map(|(left, _)| left.chars().count()).max().unwrap_or(0);
    let next_line = format!("\n{}", " ".repeat(width + 4));
    rows.iter()
        .map(|(left, right)| {
            format!("  {left:width$}  {}\n", wrap(right, WIDTH.saturating_sub(width + 4)).join(&next_line))
        })
        .collect()
}

/// One operator's help, for a terminal.
pub fn page(declaration: &Declaration) -> String {
    let mut text = format!("{}\n\n{}\n", signature(declaration), wrap(&details(declaration), WIDTH).join("\n"));
    let row = |parameter: &Parameter| match parameter.kind {
        Kind::Definitions | Kind::Body => (spelling(parameter), meaning(parameter)),
        kind => (spelling(parameter), format!("({}) {}", kind.describe(), meaning(parameter))),
    };
    if ungrouped(declaration).next().is_some() {
        text += &format!("\nParameters:\n{}", columns(ungrouped(declaration).map(row)));
    }
    for group in &declaration.groups {
        text += &format!("\n{}:\n", group.heading);
        let lines = wrap(&group.details, WIDTH - 2);
        text.extend(lines.iter().filter(|line| !line.is_empty()).map(|line| format!("  {line}\n")));
        text += &columns(group.parameters.iter().map(row));
    }
    if !declaration.example.is_empty() {
        text += &format!("\nExample:\n  {}\n", declaration.example.trim_end().replace('\n', "\n  "));
    }
    text
}

fn reference(catalogue: &Catalogue) -> String {
    let mut text = String::from(
        "# Operators\n\nThis page is the output of `dsm help --markdown`; `dsm help OPERATOR` shows one entry. The examples assume these \
         streams:\n\n```\nair:   { time ts; string room; float co2; }\ndoors: { time ts; string room; bool open; }\n```\n\n| Operator | Does |\n|---|---|\n",
    );
    text.extend(catalogue.iter().map(|known| format!("| [`{0}`](#{0}) | {1} |\n", known.name, known.summary)));
    for declaration in catalogue.iter() {
        text += &format!(
            "\n## {}\n\n`{}`\n\n{}\n",
            declaration.name,
            signature(declaration),
            wrap(&details(declaration), 120).join("\n")
        );
        text += &table(ungrouped(declaration));
        text += &format!("\n```\n{}\n```\n", declaration.example.trim_end());
        for group in &declaration.groups {
            text += &format!("\n### {}: {}\n", declaration.name, group.heading);
            if !group.details.is_empty() {
                text += &format!("\n{}\n", wrap(&group.details, 120).join("\n"));
            }
            text += &table(group.parameters.iter());
        }
    }
    text
}

fn ungrouped(declaration: &Declaration) -> impl Iterator<Item = &Parameter> {
    declaration.parameters.iter().filter(|parameter| parameter.group.is_none())
}

/// A Markdown table, or nothing if there are no parameters.
fn table<'a>(parameters: impl Iterator<Item = &'a Parameter>) -> String {
    let row = |parameter: &Parameter| {
        let meaning = meaning(parameter).replace('|', "\\|");
        format!("| `{}` | {} | {meaning} |\n", spelling(parameter), parameter.kind.describe())
    };
    let rows: String = parameters.map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Parameter | Takes | Meaning |\n|---|---|---|\n{rows}") }
}
