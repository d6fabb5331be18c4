//! `dsm help OPERATOR`, and the reference of all operators.

use super::text::{self, columns};
use dsm_runtime::{Catalogue, Declaration, Kind, Parameter};

const INTRODUCTION: &str = "# Operators

An operator takes streams and gives others. `dsm help --reference` writes this page, and `dsm help OPERATOR` shows one
entry. The options of each kind of location are under [Connectors and formats](connectors.md). The examples assume these
streams:

```text
air:   { time ts; string room; float co2; }
doors: { time ts; string room; bool open; }
```

| Operator | Does |
|---|---|
";

/// One operator's help, for a terminal.
pub fn page(declaration: &Declaration) -> String {
    let mut page = format!("{}\n\n{}", signature(declaration), text::for_terminal(&opening(declaration)));
    let row = |parameter: &Parameter| match parameter.kind {
        Kind::Definitions | Kind::Body => (spelling(parameter), meaning(parameter)),
        kind => (spelling(parameter), format!("({}) {}", kind.describe(), meaning(parameter))),
    };
    if ungrouped(declaration).next().is_some() {
        page += &format!("\nParameters:\n{}", columns(ungrouped(declaration).map(row)));
    }
    for group in &declaration.groups {
        page += &format!("\n{}:\n", group.heading);
        page.extend(text::for_terminal(&group.details).lines().map(|line| format!("  {line}\n")));
        page += &columns(group.parameters.iter().map(row));
    }
    if !declaration.example.is_empty() {
        page += &format!("\nExample:\n  {}\n", declaration.example.trim_end().replace('\n', "\n  "));
    }
    let (_, sections) = text::split_at_sections(&declaration.details);
    page + &text::for_terminal(sections)
}

/// All the operators, as Markdown. Groups of parameters belong to connectors and formats, which have their own page.
pub fn reference(catalogue: &Catalogue) -> String {
    let mut page = String::from(INTRODUCTION);
    page.extend(catalogue.iter().map(|known| format!("| [`{0}`](#{0}) | {1} |\n", known.name, known.summary)));
    for declaration in catalogue.iter() {
        let name = &declaration.name;
        page += &format!("\n## {name}\n\n`{}`\n\n", signature(declaration));
        page += &text::for_page(&opening(declaration), name);
        page += &format!("\n```mdsl\n{}\n```\n", declaration.example.trim_end());
        let row = |parameter| [format!("`{}`", spelling(parameter)), parameter.kind.describe(), meaning(parameter)];
        page += &text::table(["Parameter", "Takes", "Meaning"], ungrouped(declaration).map(row));
        let (_, sections) = text::split_at_sections(&declaration.details);
        page += &text::for_page(sections, name);
    }
    page
}

/// What is said before the parameters.
fn opening(declaration: &Declaration) -> String {
    let (details, _) = text::split_at_sections(&declaration.details);
    let aliases = declaration.aliases.iter().map(|alias| format!("It is also called `{alias}`."));
    let paragraphs = [declaration.summary.clone(), details.trim_end().into()].into_iter().chain(aliases);
    paragraphs.filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn ungrouped(declaration: &Declaration) -> impl Iterator<Item = &Parameter> {
    declaration.parameters.iter().filter(|parameter| parameter.group.is_none())
}

/// How mDSL writes a parameter.
pub fn spelling(parameter: &Parameter) -> String {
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

pub fn meaning(parameter: &Parameter) -> String {
    let default = parameter.default.as_ref().map(|default| format!(" Default: `{default}`.")).unwrap_or_default();
    let in_lua = if is_option(parameter) { String::new() } else { format!(" In Lua: `{}`.", parameter.name) };
    format!("{}{default}{in_lua}", parameter.help)
}
