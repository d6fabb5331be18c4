//! Archives as RDF: the export, and the engine that runs a query's rewriting.

use super::rows::Printer;
use super::stored::{self, Archive, Stored};
use crate::failure::Failure;
use crate::terminal;
use dsm_archive::{Folder, Span, Step};
use dsm_knowledge::events::{Describer, Events};
use dsm_runtime::Network;
use dsm_runtime::tuple::Tuple;
use std::path::Path;

/// Room for the parser and the evaluator, which recurse on each pattern and operator.
const STACK: usize = 256 << 20;

/// Visits each tuple of a span, with the fields of the whole archive, until `visit` gives false. Gives how many were lost.
fn each_event(
    folder: &Folder,
    name: &str,
    span: Span,
    mut visit: impl FnMut(&Describer, &mut dyn Iterator<Item = (u64, Tuple<'_>)>) -> Result<bool, Failure>,
) -> Result<u64, Failure> {
    let (mut scan, mut lost) = (folder.scan(span).map_err(Failure::running)?, 0);
    if let Some(note) = folder.starts_after(span).map_err(Failure::running)? {
        terminal::say(&format!("warning: {note}"));
    }
    let schema = folder.info().map_err(Failure::running)?.schema;
    let describer = Describer::new(name, &schema);
    while let Some(step) = scan.step().map_err(Failure::running)? {
        match step {
            Step::Rows(rows) => {
                let rows = if rows.schema == schema { rows } else { rows.convert(&schema, None) };
                if !visit(&describer, &mut rows.iter().filter(|(_, tuple)| span.contains(tuple.ts())))? {
                    break;
                }
            }
            Step::Lost(loss) => {
                lost += loss.numbers.end - loss.numbers.start;
                terminal::say(&format!("warning: {loss}"));
            }
            Step::Skipped { .. } => {}
        }
    }
    Ok(lost)
}

/// Prints N-Triples: those of the ontologies that `with` imports, and then the archive's.
pub fn export(folder: &Path, name: Option<&str>, span: Span, with: Option<&Path>) -> Result<(), Failure> {
    let mut text = Vec::new();
    let ontologies = stored::setting(Network::default(), with, &crate::catalogue::built_in())?.ontologies;
    Events::new(&ontologies).map_err(Failure::running)?.write(&mut text);
    let name = name.map_or_else(|| stored::export_name(folder), String::from);
    let lost = each_event(&Folder::new(folder), &name, span, |describer, tuples| {
        tuples.for_each(|(number, tuple)| describer.write(number, tuple, &mut text));
        terminal::offer(&String::from_utf8_lossy(&std::mem::take(&mut text)))
    })?;
    terminal::print(&String::from_utf8_lossy(&text))?;
    stored::whole(lost)
}

pub fn run(query: &Stored, mut printer: Printer) -> Result<(), Failure> {
    let (mut events, mut lost) = (Events::new(&query.network.ontologies).map_err(Failure::running)?, 0);
    for Archive { folder, exported_as, .. } in &query.archives {
        lost += each_event(folder, exported_as, query.span, |describer, tuples| {
            for (number, tuple) in tuples {
                events.add(describer, number, tuple).map_err(Failure::running)?;
            }
            Ok(true)
        })?;
    }
    let (text, schema) = (query.outline.sparql.clone().unwrap_or_default(), query.schema.clone());
    let engine = std::thread::Builder::new().stack_size(STACK).spawn(move || events.select(&text, &schema));
    let rows =
        engine.map_err(Failure::running)?.join().map_err(|_| Failure::running("the SPARQL engine has failed"))?;
    terminal::print(&printer.text(rows.map_err(Failure::running)?.bytes()))?;
    stored::whole(lost)
}
