//! Finds the header of a CSV whose names nobody has declared.

use super::header::declared_separator;
use super::row::split;
use super::{SEPARATORS, looks_like_time};
use crate::io::format::convert::{Quoting, decode_text, unquote};
use std::collections::BTreeMap;

/// How many lines are looked at.
const LINES: usize = 300;

/// The header's names if there is one, and how many cells most rows have.
pub(in crate::io::format) fn survey<'a>(lines: impl Iterator<Item = &'a str>) -> (Option<Vec<String>>, usize) {
    let mut lines: Vec<&str> = lines.take(LINES).collect();
    let given = lines.iter().find_map(|line| declared_separator(line.as_bytes()));
    lines.retain(|line| declared_separator(line.as_bytes()).is_none());
    let separators = given.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let tables = separators.iter().rev().map(|&separator| {
        let rows: Vec<Vec<String>> = lines.iter().filter_map(|line| cells(line.as_bytes(), separator)).collect();
        let mut widths = BTreeMap::<usize, usize>::new();
        rows.iter().for_each(|row| *widths.entry(row.len()).or_default() += 1);
        let (width, count) = widths.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default();
        (if width > 1 { count } else { 0 }, width, rows)
    });
    let Some((_, width, rows)) = tables.max_by_key(|(count, ..)| *count) else { return (None, 0) };
    let is_value =
        |cell: &String| cell.replace(',', ".").parse().is_ok_and(f64::is_finite) || looks_like_time(cell.as_bytes());
    let wide = || rows.iter().filter(|row| row.len() + 1 >= width && row.iter().any(|cell| !cell.is_empty()));
    let header = match wide().enumerate().filter(|(_, row)| row.iter().any(is_value)).last() {
        None => wide().next(),
        // Titles above the header have fewer words, and so has a row of units below it.
        Some((last, _)) => {
            let words = |row: &&Vec<String>| row.iter().filter(|cell| cell.starts_with(char::is_alphabetic)).count();
            let above = wide().take(last).filter(|row| !row.iter().any(is_value));
            above.max_by_key(words).filter(|row| 2 * words(row) >= width)
        }
    };
    (header.cloned(), width)
}

fn cells(row: &[u8], separator: u8) -> Option<Vec<String>> {
    let mut cells = Vec::new();
    split(row, separator, &mut cells)?;
    let text = |cell: &super::Cell| {
        let (mut text, quoting) = (String::new(), if cell.is_quoted { Quoting::Csv } else { Quoting::Cell });
        unquote(&decode_text(cell.text(row)), quoting, &mut text);
        text
    };
    Some(cells.iter().map(text).collect())
}
