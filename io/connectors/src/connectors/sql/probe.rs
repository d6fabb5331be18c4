//! `dsm infer` of a table, a query or a whole database.

use super::{Database, QUERY_PATIENCE, Query, RowReceiver, Selection};
use crate::infer::InferredStream;
use dsm_formats::{Datum, Inferred, RowSample, Settings};
use dsm_runtime::{Error, Result, Type};
use std::sync::Arc;

/// The most tables that become streams.
const MAX_TABLES: usize = 20;

pub(super) fn of_query(query: &Query, settings: Settings<'_>) -> Result<Vec<InferredStream>> {
    Ok(vec![InferredStream::new("rows", infer(query, settings)?)])
}

pub(super) fn of_all_tables(database: &Arc<dyn Database>, settings: Settings<'_>) -> Result<Vec<InferredStream>> {
    let query = |selection| Query { database: database.clone(), selection, timeout: QUERY_PATIENCE };
    let mut tables = TableNames(Vec::new());
    query(Selection::Query(database.tables_query().into())).run(&mut tables)?;
    let TableNames(tables) = tables;
    let mut streams: Vec<InferredStream> = Vec::new();
    for table in tables.iter().take(MAX_TABLES) {
        let mut inferred = infer(&query(Selection::Table(table.clone())), settings)?;
        inferred.options.insert(0, format!("table: {}", serde_json::Value::from(table.as_str())));
        let word = table.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let name = format!("{word}_rows");
        let is_usable = word.starts_with(char::is_alphabetic) && streams.iter().all(|other| other.name != name);
        let name = if is_usable { name } else { format!("rows_{}", streams.len() + 1) };
        streams.push(InferredStream::new(&name, inferred));
    }
    let first = streams.first_mut().ok_or_else(|| Error::new(format!("{} has no tables", database.location())))?;
    if tables.len() > MAX_TABLES {
        let left_out = tables.len() - MAX_TABLES;
        first
            .inferred
            .notes
            .push(format!(r#"{left_out} more tables are left out. Choose one with --with 'table: "NAME"'."#));
    }
    Ok(streams)
}

fn infer(query: &Query, settings: Settings<'_>) -> Result<Inferred> {
    let mut sampler = Sampler(RowSample::new(Vec::new()));
    query.run(&mut sampler)?;
    let mut inferred = sampler.0.infer(&query.place(), settings)?;
    let rows = if inferred.records == 1 { "row" } else { "rows" };
    inferred.notes.insert(0, format!("Inferred from the columns, and {} {rows}.", inferred.records));
    Ok(inferred)
}

struct Sampler(RowSample);

impl RowReceiver for Sampler {
    fn columns(&mut self, columns: Vec<(String, Option<Type>)>) -> Result<Vec<bool>> {
        let wanted = vec![true; columns.len()];
        self.0 = RowSample::new(columns);
        Ok(wanted)
    }

    fn row(&mut self, row: &[Datum<'_>]) -> Result<bool> {
        self.0.push(|column| row[column]);
        Ok(!self.0.is_full())
    }
}

struct TableNames(Vec<String>);

impl RowReceiver for TableNames {
    fn columns(&mut self, _: Vec<(String, Option<Type>)>) -> Result<Vec<bool>> {
        Ok(vec![true])
    }

    fn row(&mut self, row: &[Datum<'_>]) -> Result<bool> {
        if let [Datum::Text(name)] = row {
            self.0.push(String::from_utf8_lossy(name).into());
        }
        Ok(true)
    }
}
