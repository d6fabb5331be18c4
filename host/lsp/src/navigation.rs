//! Goes to the definition of a name.

use crate::lines::Lines;
use crate::workspace::Workspace;
use dsm_mdsl::analysis::{Analysis, Meaning, Site};
use lsp_types::{Location, Range, TextDocumentPositionParams};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use tempfile::TempDir;

/// Read-only copies of the standard library's files, since an editor can show only what is on a disk.
#[derive(Default)]
pub struct LibraryCopies(Option<TempDir>);

impl LibraryCopies {
    fn path(&mut self, analysis: &Analysis, file: usize) -> Option<PathBuf> {
        if self.0.is_none() {
            self.0 = Some(TempDir::with_prefix("dsm-std-").ok()?);
        }
        let path = self.0.as_ref()?.path().join(analysis.path(file).file_name()?);
        if !path.exists() {
            let mut copy = std::fs::File::options().write(true).create_new(true).mode(0o444).open(&path).ok()?;
            copy.write_all(analysis.text(file).as_bytes()).ok()?;
        }
        Some(path)
    }
}

pub fn definition(
    workspace: &mut Workspace,
    copies: &mut LibraryCopies,
    at: TextDocumentPositionParams,
) -> Option<Location> {
    let view = workspace.view(&at.text_document.uri)?;
    let analysis = &view.analysis;
    let site = match view.mention(at.position)?.meaning {
        Meaning::Symbol(symbol) => symbol.site,
        Meaning::Field { origin, .. } => origin?,
        Meaning::File(_, Some(file)) => Site { file, start: 0, end: 0 },
        Meaning::File(path, None) => return Some(Location { uri: workspace.uri(&path), range: Range::default() }),
        _ => return None,
    };
    let path = if analysis.is_built_in(site.file) {
        copies.path(analysis, site.file)?
    } else {
        analysis.path(site.file).into()
    };
    Some(Location {
        uri: workspace.uri(&path),
        range: Lines::new(analysis.text(site.file)).range(site.start..site.end),
    })
}
