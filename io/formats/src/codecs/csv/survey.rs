//! Finds the header of a CSV whose names nobody has declared.

use super::header::{declared_separator, is_annotation};
use super::row::split;
use super::{SEPARATORS, looks_like_time};
use crate::convert::{Quoting, unquote};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many lines are looked at.
const LINES: usize = 300;

/// The header's names if there is one, and how many cells most rows have.
pub(crate) fn survey<'a>(lines: impl Iterator<Item = &'a str>) -> (Option<Vec<String>>, usize) {
    let mut lines: Vec<&str> = lines.take(LINES).collect();
    let given = lines.iter().find_map(|line| declared_separator(line.as_bytes()));
    lines.retain(|line| declared_separator(line.as_bytes()).is_none() && !is_annotation(line.as_bytes()));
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
        // Titles have fewer words, or none for a time. Of equal rows it is the first, since those above it are skipped.
        Some((last, data)) => {
            let words = |row: &&Vec<String>| row.iter().filter(|cell| cell.starts_with(char::is_alphabetic)).count();
            let above = wide().take(last).filter(|row| !row.iter().any(is_value));
            let heads_times = |row: &[String]| {
                row.iter().zip(data).any(|(name, cell)| names_time(name) && looks_like_time(cell.as_bytes()))
            };
            let rank = |row: &&Vec<String>| Reverse((words(row), heads_times(row)));
            above.min_by_key(rank).filter(|row| 2 * words(row) >= width)
        }
    };
    (header.cloned(), width)
}

/// Whether a column of this name is likely to hold times.
pub(crate) fn names_time(label: &str) -> bool {
    let label = label.to_lowercase();
    matches!(&*label, "ts" | "t")
        || ["time", "date", "epoch", "stamp", "datum", "zeit"].iter().any(|word| label.contains(word))
}

fn cells(row: &[u8], separator: u8) -> Option<Vec<String>> {
    let mut cells = Vec::new();
    split(row, separator, &mut cells)?;
    let text = |cell: &super::row::Cell| {
        let mut text = String::new();
        let quoting = if cell.is_quoted { Quoting::Csv } else { Quoting::Cell };
        unquote(&String::from_utf8_lossy(cell.text(row)), quoting, &mut text);
        text
    };
    Some(cells.iter().map(text).collect())
}
