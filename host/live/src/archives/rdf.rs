//! Archives as RDF: the export, and the engine that runs a query's rewriting.

use super::query::{Archive, Query};
use super::{check_none_lost, export_name};
use crate::query::{RowFormat, RowWriter};
use crate::{Error, QueryError, Recipient, Result, compile};
use dsm_archive::{Folder, Span, Step};
use dsm_knowledge::events::{Describer, Events};
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Catalogue, Network};
use std::ops::ControlFlow;
use std::path::Path;

/// Room for the parser and the evaluator, which recurse on each pattern and operator.
const STACK: usize = 256 << 20;

/// Tuples, each with its number in the archive.
type Numbered<'a, 't> = &'a mut dyn Iterator<Item = (u64, Tuple<'t>)>;

/// Visits the tuples of a span, with the fields of the whole archive, until `visit` breaks off. Gives how many were lost.
fn each_event(
    folder: &Folder,
    name: &str,
    span: Span,
    recipient: &mut dyn Recipient,
    mut visit: impl FnMut(&Describer, Numbered<'_, '_>, &mut dyn Recipient) -> Result<ControlFlow<()>>,
) -> Result<u64> {
    let mut scan = folder.scan(span)?;
    if let Some(note) = folder.starts_after(span)? {
        recipient.warn(&format!("warning: {note}"));
    }
    let schema = folder.info()?.schema;
    let describer = Describer::new(name, &schema);
    let mut lost = 0;
    while let Some(step) = scan.step()? {
        match step {
            Step::Rows(rows) => {
                let rows = if rows.schema == schema { rows } else { rows.convert(&schema, None) };
                let mut wanted = rows.iter().filter(|(_, tuple)| span.contains(tuple.ts()));
                if visit(&describer, &mut wanted, recipient)?.is_break() {
                    break;
                }
            }
            Step::Lost(loss) => {
                lost += loss.numbers.end - loss.numbers.start;
                recipient.warn(&format!("warning: {loss}"));
            }
            Step::Skipped { .. } => {}
        }
    }
    Ok(lost)
}

/// Writes N-Triples: those of the ontologies that the mDSL file `setting` imports, and then the archive's. The stream's
/// `name` is the folder's, unless one is given.
pub fn export_triples(
    folder: &Path,
    span: Span,
    name: Option<&str>,
    setting: Option<&Path>,
    catalogue: &Catalogue,
    recipient: &mut dyn Recipient,
) -> Result<()> {
    let mut text = Vec::new();
    let ontologies = compile::setting(Network::default(), setting, catalogue)?.ontologies;
    Events::new(&ontologies).map_err(Error::Ontology)?.write(&mut text);
    let name = name.map_or_else(|| export_name(folder), String::from);
    let lost = each_event(&Folder::new(folder), &name, span, recipient, |describer, tuples, recipient| {
        for (number, tuple) in tuples {
            describer.write(number, tuple, &mut text);
        }
        Ok(recipient.output(&std::mem::take(&mut text))?)
    })?;
    let _ = recipient.output(&text)?;
    check_none_lost(lost)
}

impl Query {
    /// Loads the archives into a triple store, and runs the query's [rewriting](Self::sparql) there.
    pub fn run_as_sparql(&self, format: RowFormat, recipient: &mut dyn Recipient) -> Result<()> {
        let mut events = Events::new(&self.network.ontologies).map_err(Error::Ontology)?;
        let mut lost = 0;
        for Archive { folder, exported_as, .. } in &self.archives {
            lost += each_event(folder, exported_as, self.span, recipient, |describer, tuples, _| {
                for (number, tuple) in tuples {
                    events.add(describer, number, tuple)?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        let text = self.sparql().unwrap_or_default().to_string();
        let schema = self.schema.clone();
        let engine = std::thread::Builder::new().stack_size(STACK).spawn(move || events.select(&text, &schema));
        let rows = engine.map_err(Error::no_thread)?.join().map_err(|_| QueryError::SparqlEngineFailed)??;
        let mut writer = RowWriter::new(&self.schema, &self.network, format);
        let _ = recipient.output(writer.text(rows.bytes()).as_bytes())?;
        check_none_lost(lost)
    }
}
