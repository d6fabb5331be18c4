//! The solutions of a SPARQL query as text. A cell is None where its variable is unbound.

use dsm_runtime::Value;

/// A value of a column that is wider than this sticks out, and does not push all rows apart.
const MAX_WIDTH: usize = 60;

pub fn json_lines<Row: Iterator<Item = Option<Value<'static>>>>(
    names: &[&str],
    rows: impl Iterator<Item = Row>,
) -> String {
    let line = |row: Row| {
        let member = |(name, value): (&&str, Option<Value<'_>>)| {
            format!("{}:{}", Value::text(*name).to_json(), value.unwrap_or_default().to_json())
        };
        format!("{{{}}}\n", names.iter().zip(row).map(member).collect::<Vec<_>>().join(","))
    };
    rows.map(line).collect()
}

pub fn table<Row: Iterator<Item = Option<String>>>(names: &[&str], rows: impl Iterator<Item = Row>) -> String {
    let heading = names.iter().map(|name| name.to_string()).collect();
    let cells = |row: Row| row.map(|cell| dsm_host::without_controls(&cell.unwrap_or_default())).collect();
    let lines: Vec<Vec<String>> = std::iter::once(heading).chain(rows.map(cells)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths: Vec<usize> = (0..names.len()).map(width).collect();
    let aligned = |line: &Vec<String>| {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", padded.trim_end())
    };
    lines.iter().map(aligned).collect()
}
