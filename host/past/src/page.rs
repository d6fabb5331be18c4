//! Lays an answer out: sentences, and rows of a time, some values and what came of them.

/// Values that are wider than this do not push the other rows' words to the right.
const WIDEST_VALUES: usize = 44;

pub struct Row {
    pub at: i64,
    pub time: String,
    pub values: String,
    pub words: String,
}

/// Text in which nothing from the data can start a line or drive a terminal.
#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn line(&mut self, text: &str) {
        for c in text.trim_end().chars() {
            if c.is_control() { self.0.extend(c.escape_default()) } else { self.0.push(c) }
        }
        self.0.push('\n');
    }

    pub fn rows(&mut self, rows: &[Row]) {
        let width = |text: &String| text.chars().count();
        let times = rows.iter().map(|row| width(&row.time)).max().unwrap_or(0);
        let values =
            rows.iter().map(|row| width(&row.values)).filter(|width| *width <= WIDEST_VALUES).max().unwrap_or(0);
        for Row { time, values: shown, words, .. } in rows {
            let gap = if values == 0 && shown.is_empty() { "" } else { "   " };
            self.line(&format!("  {time:>times$}  {shown:<values$}{gap}{words}"));
        }
    }
}
