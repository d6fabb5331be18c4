//! The editor's open documents, laid over the file system, and the programs that they belong to.

use crate::lines::Lines;
use crate::uri::{path_of, uri_of};
use dsm_mdsl::analysis::{Analysis, Mention, Plugins, Site};
use dsm_runtime::Catalogue;
use lsp_types::{Position, Uri};
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Other text for some files, by their [`identity`].
pub type Drafts = HashMap<PathBuf, String>;

pub struct Document {
    pub uri: Uri,
    pub version: i32,
    /// Its lines end in `\n`, as the compiler's do. That moves no position.
    pub text: String,
    pub line_end: &'static str,
}

pub struct Workspace {
    catalogue: Catalogue,
    plugins: Plugins,
    /// The folders that the editor has open.
    pub roots: Vec<PathBuf>,
    /// By their [`identity`].
    documents: BTreeMap<PathBuf, Document>,
    /// The analyses since the last change, by main file.
    analyses: HashMap<PathBuf, Rc<Analysis>>,
}

/// One file of a program.
pub struct View {
    pub analysis: Rc<Analysis>,
    pub file: usize,
}

/// The one name of a file, which may not have been saved yet.
pub fn identity(path: &Path) -> PathBuf {
    let unsaved = || Some(dsm_runtime::disk::folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(unsaved).unwrap_or_else(|| path.into())
}

impl Workspace {
    pub fn new(catalogue: Catalogue, plugins: Plugins, roots: Vec<PathBuf>) -> Self {
        Self { catalogue, plugins, roots, documents: BTreeMap::new(), analyses: HashMap::new() }
    }

    pub fn set(&mut self, uri: Uri, version: i32, text: &str) {
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.documents.insert(identity(&path_of(&uri)), Document { uri, version, text, line_end });
    }

    pub fn close(&mut self, uri: &Uri) {
        self.documents.retain(|_, document| document.uri != *uri);
    }

    /// Drops what was worked out, since a document or a file has changed.
    pub fn forget(&mut self) {
        self.analyses.clear();
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.documents.values()
    }

    pub fn document(&self, uri: &Uri) -> Option<&Document> {
        self.documents.get(&identity(&path_of(uri)))
    }

    /// A file's URI, as the editor spells it if it has the file open.
    pub fn uri(&self, path: &Path) -> Uri {
        let path = identity(path);
        self.documents.get(&path).map_or_else(|| uri_of(&path), |document| document.uri.clone())
    }

    /// The file to compile for this one: the network, if it holds the tests beside one.
    pub fn main_file(&self, path: &Path) -> PathBuf {
        let exists = |network: &PathBuf| network.exists() || self.documents.contains_key(&identity(network));
        dsm_mdsl::network_of(path).filter(exists).unwrap_or_else(|| path.into())
    }

    pub fn analyse(&self, main: &Path, drafts: &Drafts) -> Analysis {
        Analysis::of(main, &Files { workspace: self, drafts }, self.plugins)
    }

    pub fn analysis(&mut self, main: &Path) -> Rc<Analysis> {
        if !self.analyses.contains_key(main) {
            self.analyses.insert(main.into(), Rc::new(self.analyse(main, &Drafts::new())));
        }
        self.analyses[main].clone()
    }

    /// None if the compiler cannot read the document.
    pub fn view(&mut self, uri: &Uri) -> Option<View> {
        let path = path_of(uri);
        View::of(self.analysis(&self.main_file(&path)), &path)
    }

    /// The text of a file, as the compiler would read it.
    pub fn text(&self, path: &Path) -> Option<String> {
        let bytes = dsm_mdsl::Host::read(&Files { workspace: self, drafts: &Drafts::new() }, path).ok()?;
        dsm_runtime::text::decode(&bytes).ok()
    }
}

impl View {
    pub fn of(analysis: Rc<Analysis>, path: &Path) -> Option<Self> {
        let wanted = identity(path);
        let file = analysis.files().find(|&it| !analysis.is_built_in(it) && identity(analysis.path(it)) == wanted)?;
        Some(Self { analysis, file })
    }

    pub fn lines(&self) -> Lines<'_> {
        Lines::new(self.analysis.text(self.file))
    }

    /// The name that the cursor is in, or just behind.
    pub fn mention(&self, position: Position) -> Option<Mention<'_>> {
        let cursor = self.lines().offset(position);
        let here = Site { file: self.file, start: cursor, end: cursor };
        self.analysis.mentions(self.file).into_iter().rfind(|mention| mention.site.contains(here))
    }
}

struct Files<'a> {
    workspace: &'a Workspace,
    drafts: &'a Drafts,
}

impl dsm_mdsl::Host for Files<'_> {
    fn catalogue(&self) -> &Catalogue {
        &self.workspace.catalogue
    }

    fn now(&self) -> i64 {
        std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let path = identity(path);
        if let Some(text) = self.drafts.get(&path).or(self.workspace.documents.get(&path).map(|it| &it.text)) {
            // The compiler drops one byte order mark. With this one to drop, it keeps the text whole, and offsets agree.
            return Ok(format!("\u{FEFF}{text}").into());
        }
        // Reading a pipe or a device could stop the server.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(dsm_mdsl::MAX_SOURCE as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(identity(path))
    }
}
