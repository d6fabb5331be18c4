//! A query on archives, in a network of its own.

use super::{check_none_lost, export_name};
use crate::query::outbox::Outbox;
use crate::query::{RowFormat, RowWriter};
use crate::{Diagnostics, QueryError, Recipient, Result, compile};
use dsm_archive::{Folder, Span};
use dsm_mdsl::{Outline, Queried};
use dsm_runtime::{Catalogue, CheckOptions, Log, Manager, Network, OperatorSpec, Options, Schema, Status, check, time};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What a query is compiled to.
#[derive(Clone, Copy, PartialEq)]
pub enum QueryTarget {
    Operators,
    /// Its rewriting for a triple store that holds the archives' exports.
    Sparql,
}

/// An archive that the query reads.
pub(super) struct Archive {
    pub stream: String,
    pub folder: Folder,
    /// What the rewriting to SPARQL calls it.
    #[cfg(feature = "knowledge")]
    pub exported_as: String,
}

/// A SCEP query that has been compiled for some archives.
pub struct Query {
    catalogue: Catalogue,
    outline: Outline,
    warnings: Diagnostics,
    pub(super) network: Network,
    pub(super) archives: Vec<Archive>,
    pub(super) span: Span,
    /// Of its rows.
    pub(super) schema: Schema,
}

impl Query {
    /// `streams` has each stream's name, with its archive's folder. `setting` is an mDSL file that gives imports, prefixes,
    /// variables, the zone and annotations.
    pub fn compile(
        text: &str,
        streams: &[(String, PathBuf)],
        setting: Option<&Path>,
        target: QueryTarget,
        catalogue: Catalogue,
    ) -> Result<Self> {
        let catalogue = crate::catalogue::with_queries(catalogue);
        let mut sources = Network::default();
        let mut export_names = BTreeMap::new();
        for (stream, path) in streams {
            Folder::new(path).numbers()?;
            let name = export_name(path);
            let is_shared = streams.iter().any(|(other, path)| other != stream && export_name(path) == name);
            if export_names.insert(stream.clone(), if is_shared { stream.clone() } else { name }).is_some() {
                return Err(QueryError::StreamGivenTwice(stream.clone()).into());
            }
            let path = std::path::absolute(path).map_err(|error| dsm_runtime::Error::new(error.to_string()))?;
            sources.operators.push(OperatorSpec::new("replay", stream).param("folder", &*path.to_string_lossy()));
        }
        let queried = match target {
            QueryTarget::Operators => Queried::Archives,
            QueryTarget::Sparql => Queried::Exports(&export_names),
        };
        let sources = compile::setting(sources, setting, &catalogue)?;
        let compile::CompiledQuery { mut network, outline, warnings } =
            compile::query(&sources, text, queried, &catalogue)?;

        let read: Vec<String> =
            network.operators.iter().flat_map(|spec| &spec.inputs).map(|input| input.from.clone()).collect();
        network.operators.retain(|spec| !spec.inputs.is_empty() || read.contains(&spec.name));
        let archive = |(stream, path): &(String, PathBuf)| Archive {
            stream: stream.clone(),
            folder: Folder::new(path),
            #[cfg(feature = "knowledge")]
            exported_as: export_names[stream].clone(),
        };
        let archives = streams.iter().filter(|(stream, _)| read.contains(stream)).map(archive).collect();
        let checked = check(&network, &catalogue, &CheckOptions::default());
        let schema = checked.outputs(&outline.output).and_then(<[_]>::first).cloned();
        let schema = schema.ok_or(QueryError::ArchiveChanged)?;
        let span = Span::new(outline.range[0], outline.range[1]).unwrap_or(Span::ALL);
        Ok(Self { catalogue, outline, warnings, network, archives, span, schema })
    }

    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// Its rewriting, if it was compiled for [`QueryTarget::Sparql`].
    pub fn sparql(&self) -> Option<&str> {
        self.outline.sparql.as_deref()
    }

    /// Runs its operators, and hands over the rows as they come. `log` takes what the operators report.
    pub fn run(mut self, format: RowFormat, log: Log, recipient: &mut dyn Recipient) -> Result<()> {
        for Archive { stream, folder, .. } in &self.archives {
            let ends = ["from", "to"]
                .into_iter()
                .zip(self.outline.range)
                .filter_map(|(name, end)| Some((name.into(), time::to_iso(end?).into())));
            if let Some(replay) = self.network.operator_mut(stream) {
                replay.params.extend(ends);
                // A query in the network gets late events as they came, and so must this one.
                // Only whole runs that were archived out of order are put in place.
                let is_live = folder.has_late_live_tuples(self.span)?;
                replay.params.insert("sort".into(), (!is_live && folder.scan(self.span)?.runs_overlap()?).into());
                replay.params.insert("live".into(), is_live.into());
            }
        }
        let mut writer = RowWriter::new(&self.schema, &self.network, format);
        let outbox = Outbox::new();
        outbox.let_wait(true);
        self.network.operators.push(outbox.sink(&self.outline.output));
        let mut manager = Manager::new(self.catalogue, Options { log, ..Options::default() });
        manager.apply(&self.network).map_err(|refusal| dsm_runtime::Error::new(refusal.to_string()))?;
        loop {
            let status = manager.poll();
            let news = outbox.take();
            if recipient.output(writer.text(&news.rows).as_bytes())?.is_break() {
                return Ok(());
            }
            if news.ended || status != Status::Running {
                break;
            }
        }
        let lost: u64 = manager.operators().iter().filter_map(|operator| operator.stats.counts.get("lost")).sum();
        manager.finish()?;
        check_none_lost(lost)
    }
}
