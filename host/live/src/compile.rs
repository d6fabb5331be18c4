//! Calls the mDSL compiler, and gives it the file system and the clock.

use crate::{Diagnostics, Error, Result};
use dsm_mdsl::{Compilation, Diagnostic, Outline, Queried, Test};
use dsm_runtime::{Catalogue, Network};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The name that messages give to mDSL that is in no file.
const TYPED: &str = "(console)";

/// Reads one byte more than `limit`, so that the caller can tell that a file is too large.
pub(crate) fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Environment<'a> {
    catalogue: &'a Catalogue,
    /// The text that is read under the name [`TYPED`].
    typed: Option<&'a str>,
}

impl<'a> Environment<'a> {
    fn new(catalogue: &'a Catalogue) -> Self {
        Self { catalogue, typed: None }
    }
}

impl dsm_mdsl::Host for Environment<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.catalogue
    }

    fn now(&self) -> i64 {
        jiff::Timestamp::now().as_millisecond()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.typed {
            Some(text) if path == Path::new(TYPED) => Ok(text.into()),
            _ => read_at_most(path, dsm_mdsl::MAX_SOURCE),
        }
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

pub(crate) fn file(path: &Path, overrides: &BTreeMap<String, String>, catalogue: &Catalogue) -> Compilation {
    dsm_mdsl::compile(path, overrides, &Environment::new(catalogue))
}

/// The tests in and beside a compiled file.
pub(crate) fn tests(compilation: &mut Compilation, catalogue: &Catalogue) -> Result<Vec<Test>, Vec<Diagnostic>> {
    compilation.tests(&Environment::new(catalogue))
}

/// Adds mDSL to a running network's description: the text, or the file that it names.
pub(crate) fn addition(running: &Network, text: &str, is_file: bool, catalogue: &Catalogue) -> Compilation {
    let path = Path::new(if is_file { text } else { TYPED });
    dsm_mdsl::compile_into(running, path, &Environment { catalogue, typed: Some(text) })
}

pub(crate) struct CompiledQuery {
    /// The network that was given, with the query's operators.
    pub network: Network,
    pub outline: Outline,
    pub warnings: Diagnostics,
}

/// Adds a SCEP query to a network.
pub(crate) fn query(
    network: &Network,
    text: &str,
    queried: Queried<'_>,
    catalogue: &Catalogue,
) -> Result<CompiledQuery> {
    let (compilation, outline) = dsm_mdsl::compile_query(network, text, queried, &Environment::new(catalogue));
    let diagnostics = Diagnostics::of_compilation(&compilation);
    match outline {
        Some(outline) => Ok(CompiledQuery { network: compilation.network, outline, warnings: diagnostics }),
        None => Err(Error::Invalid(diagnostics)),
    }
}

/// A network of these sources, with the imports, variables, zone and annotations of an mDSL file, if one is given.
pub(crate) fn setting(sources: Network, path: Option<&Path>, catalogue: &Catalogue) -> Result<Network> {
    let Some(path) = path else { return Ok(sources) };
    let compilation = dsm_mdsl::compile_setting(&sources, path, &Environment::new(catalogue));
    if !compilation.is_ok() {
        return Err(Error::Invalid(Diagnostics::of_compilation(&compilation)));
    }
    Ok(compilation.network)
}

/// The network of some mDSL that is in no file.
pub fn network_of_text(text: &str, catalogue: &Catalogue) -> Result<Network> {
    let path = Path::new(TYPED);
    let compilation = dsm_mdsl::compile(path, &BTreeMap::new(), &Environment { catalogue, typed: Some(text) });
    let Some(lua) = &compilation.lua else { return Err(Error::Invalid(Diagnostics::of_compilation(&compilation))) };
    Ok(dsm_scripts::describe(lua.as_bytes(), path, catalogue)?.network)
}
