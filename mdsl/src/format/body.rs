//! Indents text whose language the formatter does not know.

use super::layout::STEP;

const BLANKS: [char; 2] = [' ', '\t'];

/// Whether a line end may lie inside a string, in SPARQL, Lua, OCL or mDSL.
fn may_hold_long_string(text: &str) -> bool {
    let leaves_quote_open = |line: &str| {
        let unescaped = line.replace("\\\\", "").replace("\\\"", "").replace("\\'", "");
        ['"', '\''].iter().any(|&quote| unescaped.matches(quote).count() % 2 == 1) || line.trim_end().ends_with('\\')
    };
    ["\"\"\"", "'''", "[[", "[="].iter().any(|opening| text.contains(opening)) || text.lines().any(leaves_quote_open)
}

/// The text, for a line with this indent. Its later lines move together, and so keep their own indents.
pub fn indented(text: &str, indent: usize) -> String {
    let Some((first, later)) = text.split_once('\n').filter(|_| !may_hold_long_string(text)) else {
        return text.into();
    };
    let mut lines: Vec<&str> = later.split('\n').map(|line| line.trim_end_matches(BLANKS)).collect();
    let closing = lines.pop_if(|last| last.trim_start_matches(BLANKS) == "}");
    let margin = |line: &str| -> usize {
        line.chars().take_while(|c| BLANKS.contains(c)).map(|blank| if blank == '\t' { STEP } else { 1 }).sum()
    };
    let least = lines.iter().filter(|line| !line.is_empty()).map(|line| margin(line)).min().unwrap_or(0);
    let mut moved = first.trim_end_matches(BLANKS).to_string();
    for line in lines {
        moved.push('\n');
        if !line.is_empty() {
            moved += &" ".repeat(indent + STEP + margin(line) - least);
            moved += line.trim_start_matches(BLANKS);
        }
    }
    if closing.is_some() {
        moved += &format!("\n{}}}", " ".repeat(indent));
    }
    moved
}
