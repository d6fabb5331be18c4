//! A query on archives, in a network of its own.

use super::outbox::Outbox;
use super::rows::Printer;
use crate::failure::Failure;
use crate::{program, terminal};
use dsm_archive::{Folder, Span};
use dsm_mdsl::{Outline, Queried};
use dsm_runtime::{Catalogue, CheckOptions, Manager, Network, OperatorSpec, Options, Schema, Status, time};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// An archive that the query reads.
pub struct Archive {
    pub stream: String,
    pub folder: Folder,
    /// What the rewriting to SPARQL calls it.
    #[cfg(feature = "knowledge")]
    pub exported_as: String,
}

pub struct Stored {
    catalogue: Catalogue,
    pub network: Network,
    pub outline: Outline,
    pub archives: Vec<Archive>,
    pub span: Span,
    /// Of its rows.
    pub schema: Schema,
}

/// What an export calls the archive in this folder, unless it is told otherwise.
pub fn export_name(folder: &Path) -> String {
    folder
        .canonicalize()
        .unwrap_or_else(|_| folder.into())
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// A network of these sources, with all else that `--with` gives.
pub fn setting(sources: Network, with: Option<&Path>, catalogue: &Catalogue) -> Result<Network, Failure> {
    let Some(path) = with else { return Ok(sources) };
    let compilation = program::compile_setting(&sources, path, catalogue);
    if compilation.is_ok() {
        Ok(compilation.network)
    } else {
        Err(Failure::compile(compilation.render(terminal::color())))
    }
}

impl Stored {
    pub fn compile(
        given: &[(String, PathBuf)],
        with: Option<&Path>,
        text: &str,
        as_sparql: bool,
    ) -> Result<Self, Failure> {
        let catalogue = crate::catalogue::with_queries(crate::catalogue::built_in());
        let (mut sources, mut names) = (Network::default(), BTreeMap::new());
        for (stream, path) in given {
            Folder::new(path).numbers().map_err(Failure::running)?;
            let name = export_name(path);
            let is_shared = given.iter().any(|(other, path)| other != stream && export_name(path) == name);
            if names.insert(stream.clone(), if is_shared { stream.clone() } else { name }).is_some() {
                return Err(Failure::usage(format_args!("--archive names `{stream}` twice")));
            }
            let path = std::path::absolute(path).map_err(Failure::running)?;
            sources.operators.push(OperatorSpec::new("replay", stream).param("folder", &*path.to_string_lossy()));
        }
        let queried = if as_sparql { Queried::Exports(&names) } else { Queried::Archives };
        let (compilation, outline) =
            program::compile_query(&setting(sources, with, &catalogue)?, text, queried, &catalogue);
        let diagnostics = compilation.render(terminal::color());
        let Some(outline) = outline else { return Err(Failure::compile(diagnostics)) };
        terminal::say(&diagnostics);

        let mut network = compilation.network;
        let read: Vec<String> =
            network.operators.iter().flat_map(|spec| &spec.inputs).map(|input| input.from.clone()).collect();
        network.operators.retain(|spec| !spec.inputs.is_empty() || read.contains(&spec.name));
        let archive = |(stream, path): &(String, PathBuf)| Archive {
            stream: stream.clone(),
            folder: Folder::new(path),
            #[cfg(feature = "knowledge")]
            exported_as: names[stream].clone(),
        };
        let archives = given.iter().filter(|(stream, _)| read.contains(stream)).map(archive).collect();
        let checked = dsm_runtime::check(&network, &catalogue, &CheckOptions::default());
        let schema = checked.outputs(&outline.output).and_then(<[_]>::first).cloned();
        let schema = schema.ok_or_else(|| Failure::running("an archive changed while the query was compiled"))?;
        let span = Span::new(outline.range[0], outline.range[1]).unwrap_or(Span::ALL);
        Ok(Self { catalogue, network, outline, archives, span, schema })
    }

    /// Runs its operators, and prints the rows as they come.
    pub fn run(mut self, mut printer: Printer) -> Result<(), Failure> {
        for Archive { stream, folder, .. } in &self.archives {
            let sort = !folder.is_in_order(self.span).map_err(Failure::running)?;
            let ends = ["from", "to"]
                .into_iter()
                .zip(self.outline.range)
                .filter_map(|(name, end)| Some((name.into(), time::to_iso(end?).into())));
            if let Some(replay) = self.network.operator_mut(stream) {
                replay.params.extend(ends.chain([("sort".into(), sort.into())]));
            }
        }
        let outbox = Outbox::new();
        outbox.let_wait(true);
        self.network.operators.push(outbox.sink(&self.outline.output));
        let mut manager = Manager::new(self.catalogue, Options::default());
        manager.apply(&self.network).map_err(Failure::running)?;
        loop {
            let (status, news) = (manager.poll(), outbox.take());
            if !terminal::offer(&printer.text(&news.rows))? {
                return Ok(());
            }
            if news.ended || status != Status::Running {
                break;
            }
        }
        let lost: u64 = manager.operators().iter().filter_map(|operator| operator.stats.counts.get("lost")).sum();
        manager.finish().map_err(Failure::running)?;
        whole(lost)
    }
}

/// Fails if damage has cost tuples.
pub fn whole(lost: u64) -> Result<(), Failure> {
    if lost > 0 { Err(Failure::running(format_args!("{lost} tuples could not be read"))) } else { Ok(()) }
}
