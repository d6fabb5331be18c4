//! Lays out help texts, which are Markdown, for a terminal or for a page of the manual.

const TERMINAL_WIDTH: usize = 100;
const PAGE_WIDTH: usize = 120;

/// What comes before the first `## ` heading, and the rest, which begins with an empty line.
pub fn split_at_sections(markdown: &str) -> (&str, &str) {
    markdown.split_at(markdown.find("\n## ").unwrap_or(markdown.len()))
}

/// The text as a part of the entry `owner`, whose name keeps its headings apart from those of other entries.
pub fn for_page(markdown: &str, owner: &str) -> String {
    let mut page = String::new();
    let mut is_code = false;
    for line in markdown.lines() {
        is_code ^= line.starts_with("```");
        if is_code || line.starts_with('|') {
            page += line;
        } else if let Some(heading) = line.strip_prefix("## ") {
            page += &format!("### {owner}: {heading}");
        } else {
            page += &wrap(line, PAGE_WIDTH).join("\n");
        }
        page.push('\n');
    }
    page
}

/// A Markdown table after an empty line, or nothing if there are no rows.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let rows: String = rows.map(line).collect();
    if rows.is_empty() { rows } else { format!("\n| {} |\n|{}\n{rows}", headings.join(" | "), "---|".repeat(N)) }
}

/// The text with its paragraphs filled, its code indented and its tables in two columns.
pub fn for_terminal(markdown: &str) -> String {
    let mut text = String::new();
    let mut lines = markdown.lines().peekable();
    while let Some(line) = lines.next() {
        if line.is_empty() {
            text.push('\n');
        } else if line.starts_with("```") {
            for code in lines.by_ref().take_while(|line| !line.starts_with("```")) {
                text += format!("  {code}").trim_end();
                text.push('\n');
            }
        } else if line.starts_with('|') {
            // The next line is the rule below the headings.
            let rows = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('|'))).skip(1);
            text += &columns(std::iter::once(line).chain(rows).map(term_and_meaning));
        } else if let Some(heading) = line.strip_prefix("## ") {
            text += &format!("{heading}:\n");
        } else {
            let mut paragraph = line.to_string();
            let goes_on =
                |line: &&str| !line.is_empty() && !["- ", "|", "```"].iter().any(|mark| line.starts_with(mark));
            while let Some(more) = lines.next_if(goes_on) {
                paragraph += &format!(" {}", more.trim_start());
            }
            let next_line = if line.starts_with("- ") { "\n  " } else { "\n" };
            text += &wrap(&without_links(&paragraph), TERMINAL_WIDTH - 2).join(next_line);
            text.push('\n');
        }
    }
    text
}

/// A table's row as its first cell and its last, with any others in brackets before the last.
fn term_and_meaning(row: &str) -> (String, String) {
    let row = without_links(row.trim_matches(['|', ' ']));
    let cells: Vec<String> = row.split(" | ").map(|cell| cell.replace("\\|", "|")).collect();
    let meaning = match &cells[1..] {
        [middle @ .., last] if !middle.is_empty() => format!("({}) {last}", middle.join("; ")),
        rest => rest.concat(),
    };
    (cells[0].replace('`', ""), meaning)
}

/// Writes `[words](page.md#part)` as `words (page.md)`.
fn without_links(markdown: &str) -> String {
    let mut text = String::new();
    let mut rest = markdown;
    while let Some((before, after)) = rest.split_once("](")
        && let Some((before, words)) = before.rsplit_once('[')
        && let Some((target, after)) = after.split_once(')')
    {
        let page = target.split_once('#').map_or(target, |(page, _)| page);
        text += before;
        text += words;
        // A link to a file of the examples has its name as its words.
        if !page.starts_with("../") {
            text += &format!(" ({page})");
        }
        rest = after;
    }
    text + rest
}

/// Terms, each with its meaning beside it.
pub fn columns(rows: impl Iterator<Item = (String, String)>) -> String {
    let rows: Vec<_> = rows.collect();
    let width = rows.iter().map(|(term, _)| term.chars().count()).max().unwrap_or(0);
    let next_line = format!("\n{}", " ".repeat(width + 4));
    let room = TERMINAL_WIDTH.saturating_sub(width + 4);
    rows.iter().map(|(term, meaning)| format!("  {term:width$}  {}\n", wrap(meaning, room).join(&next_line))).collect()
}

/// Breaks a line between words.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for (index, word) in text.split(' ').enumerate() {
        if index > 0 && line.chars().count() + word.chars().count() >= width {
            lines.push(std::mem::take(&mut line));
        } else if index > 0 {
            line.push(' ');
        }
        line += word;
    }
    lines.push(line);
    lines
}
