//! `dsm help CONNECTOR` and `dsm help FORMAT`, and the reference of them all.

use super::operators::{meaning, spelling};
use super::text;
use dsm_connectors::reference::{Entry, connectors, formats, operator_name};

fn entries() -> impl Iterator<Item = Entry> {
    connectors().into_iter().chain(formats())
}

/// Every word that has a page.
pub fn topics() -> Vec<String> {
    entries().flat_map(|entry| entry.topics).collect()
}

/// The names of the connectors and the formats, for a terminal.
pub fn overview() -> String {
    let names =
        |entries: Vec<Entry>| entries.iter().map(|entry| entry.topics[0].as_str()).collect::<Vec<_>>().join(", ");
    let rows = [("connectors".into(), names(connectors())), ("formats".into(), names(formats()))];
    format!("Connectors and formats (dsm help NAME):\n{}", text::columns(rows.into_iter()))
}

/// The help of a connector or a format, for a terminal.
pub fn page(topic: &str) -> Option<String> {
    let entry = entries().find(|entry| entry.topics.iter().any(|known| known.eq_ignore_ascii_case(topic)))?;
    Some(format!("{}\n\n{}", entry.title, text::for_terminal(&markdown(&entry))))
}

/// All the connectors and formats, as Markdown.
pub fn reference() -> String {
    let links = |entries: Vec<Entry>| {
        let link = |entry: &Entry| format!("[{}](#{})", entry.title, entry.title.to_lowercase().replace(' ', "-"));
        entries.iter().map(link).collect::<Vec<_>>().join(", ")
    };
    let (introduction, sections) = text::split_at_sections(include_str!("connectors.md"));
    let mut page =
        format!("{introduction}\n- Connectors: {}\n- Formats: {}\n{sections}", links(connectors()), links(formats()));
    for entry in entries() {
        page += &format!("\n## {}\n\n{}", entry.title, text::for_page(&markdown(&entry), &entry.title));
    }
    page
}

fn markdown(entry: &Entry) -> String {
    let (opening, sections) = text::split_at_sections(entry.help);
    let (example, remarks) = opening.split_at(opening.find("\n```\n").map_or(opening.len(), |at| at + "\n```\n".len()));
    let mut markdown = format!("{example}\n{}\n{remarks}{}{sections}", entry.usage, options(entry));
    if !entry.guarantees.is_empty() {
        markdown += &format!("\n## After a crash\n{}", guarantees(entry));
    }
    markdown
}

/// The table of options. One that `in` and `out` describe alike has a single row.
fn options(entry: &Entry) -> String {
    let mut rows: Vec<[String; 4]> = Vec::new();
    for (direction, option) in &entry.options {
        let name = format!("`{}`", spelling(option));
        let operator = format!("`{}`", operator_name(*direction));
        let meaning = meaning(option);
        match rows.iter_mut().find(|[known, .., known_meaning]| *known == name && *known_meaning == meaning) {
            Some([_, operators, ..]) => *operators += &format!(", {operator}"),
            None => rows.push([name, operator, option.kind.describe(), meaning]),
        }
    }
    text::table(["Option", "For", "Takes", "Meaning"], rows.into_iter())
}

fn guarantees(entry: &Entry) -> String {
    let rows = entry.guarantees.iter().map(|(direction, guarantee)| {
        [
            guarantee.case.into(),
            format!("`{}`", operator_name(*direction)),
            format!("{}, from {}", guarantee.delivery, guarantee.recovery),
            guarantee.note.into(),
        ]
    });
    text::table(["Case", "For", "Delivery", "Notes"], rows)
}
