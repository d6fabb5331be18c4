//! The mDSL compiler: text, to a syntax tree, to a checked network, to Lua.
//!
//! It does no I/O, and knows no operator but those that queries become: files and the catalogue come from a [`Host`].
//! The network holds each expression as text, as one from Lua does. The runtime's checker types it, and what that finds wrong is
//! mapped back to the source.

#![warn(missing_docs)]

pub mod analysis;
mod emit;
mod findings;
mod format;
mod load;
mod lower;
mod origins;
mod query;
mod scep;
mod source;
mod standard;
mod suite;
mod syntax;
#[cfg(test)]
mod tests;

pub use dsm_diagnostics::Diagnostic;
pub use format::format;
pub use query::{Outline, Queried, compile_query, compile_setting};
pub use suite::{Action, Phrase, Publishing, Step, Target, Test, network_of};

use dsm_runtime::{Catalogue, Input, Network, Problem};
use findings::Findings;
use lower::Occasion;
use origins::Origins;
use source::Sources;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// The most bytes in a program, with all its imports.
pub const MAX_SOURCE: usize = 1 << 20;

/// What the compiler needs from outside.
pub trait Host {
    /// The kinds of operator.
    fn catalogue(&self) -> &Catalogue;

    /// Adds a plugin's operators to a catalogue.
    fn load_plugin(&self, catalogue: &mut Catalogue, path: &Path) -> Result<(), Problem> {
        catalogue.load_plugin(path)
    }

    /// The time, in milliseconds. A query cannot ask a live stream for what came before it.
    fn now(&self) -> i64 {
        dsm_runtime::time::MIN
    }

    /// The bytes of a file. It is enough to read one more than [`MAX_SOURCE`].
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// The one absolute name of a file or directory, as `std::fs::canonicalize` gives it.
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf>;
}

/// The outcome of [`compile`].
pub struct Compilation {
    /// Errors and warnings, in the order of the source.
    pub diagnostics: Vec<Diagnostic>,
    /// The Lua that describes the network, if there is no error.
    pub lua: Option<String>,
    /// The network. After an error it is incomplete.
    pub network: Network,
    /// The files that were read, the main one first.
    pub files: Vec<PathBuf>,
    sources: Sources,
    origins: Origins,
    streams: BTreeMap<String, Input>,
    /// The name and the body of each test in the main file.
    test_blocks: Vec<(syntax::Word, source::Site)>,
}

impl Compilation {
    /// Whether there is no error.
    pub fn is_ok(&self) -> bool {
        self.lua.is_some()
    }

    /// All the diagnostics, for a person to read.
    pub fn render(&self, color: bool) -> String {
        dsm_diagnostics::render_all(&self.diagnostics, color)
    }

    /// The name of a stream that is this output of this operator, if it has one.
    pub fn stream_name(&self, operator: &str, output: usize) -> Option<&str> {
        let mut streams = self.streams.iter();
        streams.find(|(_, stream)| stream.from == operator && stream.output == output).map(|(name, _)| name.as_str())
    }

    /// Each stream's name, with the output that it stands for.
    pub fn streams(&self) -> &BTreeMap<String, Input> {
        &self.streams
    }

    /// The plain rules that its blocks of rules run as.
    pub fn plain_rules(&self) -> Result<String, Problem> {
        lower::plain_rules(&self.network)
    }

    /// Places a problem that the runtime found later, such as when the network started.
    pub fn locate(&self, problem: &Problem) -> Diagnostic {
        origins::diagnostic(problem, self.origins.find(problem).as_ref(), &self.sources)
    }
}

/// Compiles the file at `path`. `overrides` holds what `--set` gave.
pub fn compile(path: &Path, overrides: &BTreeMap<String, String>, host: &dyn Host) -> Compilation {
    compile_beside(None, path, overrides, host, Occasion::default())
}

/// Compiles the file as an addition to a running network, whose streams and variables it can use or define anew.
pub fn compile_into(running: &Network, path: &Path, host: &dyn Host) -> Compilation {
    compile_beside(Some(running), path, &running.overrides, host, Occasion::default())
}

fn compile_beside(
    running: Option<&Network>,
    path: &Path,
    overrides: &BTreeMap<String, String>,
    host: &dyn Host,
    mut occasion: Occasion<'_>,
) -> Compilation {
    let mut sources = Sources::default();
    let mut findings = Findings::default();
    let units = load::load(path, host, &mut sources, &mut findings);
    let catalogue = load::plugins(&units, running, host, &mut findings);
    let (network, origins, streams) = if findings.lacks_foundation || findings.is_full() {
        Default::default()
    } else {
        lower::lower(&units, running, &sources, overrides, host, &catalogue, &mut findings, &mut occasion)
    };
    let lua = (!findings.has_errors()).then(|| emit::lua(&network, &catalogue, path));
    Compilation {
        diagnostics: findings.into_diagnostics(&sources),
        lua,
        network,
        files: sources.paths(),
        sources,
        origins,
        streams,
        test_blocks: units.last().map(|main| suite::blocks(&main.statements)).unwrap_or_default(),
    }
}
