//! Loads a network from its file. There is one way in: mDSL compiles to Lua, and Lua describes the network.

use crate::{Diagnostics, Error, Result, compile};
use dsm_diagnostics::{Diagnostic, Location};
use dsm_mdsl::{Compilation, Test};
use dsm_runtime::{Catalogue, CheckOptions, FileLister, Input, Network, Problem, Refusal, Subject, check};
use dsm_scripts::Described;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// The most bytes in a Lua file.
pub(crate) const MAX_LUA: usize = 16 << 20;
/// The longest that a Lua file can run in a reload, where no one can interrupt it and later reloads wait.
const RELOAD_LIMIT: Duration = Duration::from_secs(5);

/// Where a program is, and the values that its variables are given.
#[derive(Clone, Debug)]
pub struct ProgramFile {
    /// A file of Lua if it ends in `.lua`, and otherwise of mDSL.
    pub path: PathBuf,
    /// By the variable's name.
    pub overrides: BTreeMap<String, String>,
}

impl ProgramFile {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), overrides: BTreeMap::new() }
    }

    pub fn is_lua(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("lua"))
    }

    fn describe(&self, lua: &[u8], catalogue: &Catalogue, limit: Option<Duration>) -> Result<Described> {
        let mut described = dsm_scripts::describe_within(lua, &self.path, catalogue, limit)?;
        described.network.overrides.extend(self.overrides.clone());
        shorten_directories(&mut described.network);
        Ok(described)
    }
}

/// Compiled Lua names its directories in full. Messages read better with paths as the user would type them here.
fn shorten_directories(network: &mut Network) {
    let Ok(here) = std::env::current_dir() else { return };
    for package in network.packages.values_mut() {
        if let Ok(relative) = package.directory.strip_prefix(&here) {
            package.directory = relative.into();
        }
    }
}

/// A network that has been read from its file, and checked.
pub struct Program {
    file: ProgramFile,
    described: Described,
    /// None for a Lua file.
    compilation: Option<Compilation>,
    files: Vec<PathBuf>,
    globs: Vec<FileLister>,
    warnings: Diagnostics,
}

impl Program {
    pub fn load(file: ProgramFile, catalogue: &Catalogue) -> Result<Self> {
        if file.is_lua() { Self::load_lua(file, catalogue, None) } else { Self::load_mdsl(file, catalogue) }
    }

    /// Loads it for a network that runs.
    pub(crate) fn load_again(file: ProgramFile, catalogue: &Catalogue) -> Result<Self> {
        if file.is_lua() {
            Self::load_lua(file, catalogue, Some(RELOAD_LIMIT))
        } else {
            Self::load_mdsl(file, catalogue)
        }
    }

    fn load_mdsl(file: ProgramFile, catalogue: &Catalogue) -> Result<Self> {
        let compilation = compile::file(&file.path, &file.overrides, catalogue);
        let diagnostics = Diagnostics::of_compilation(&compilation);
        let Some(lua) = &compilation.lua else { return Err(Error::Invalid(diagnostics)) };
        let described = file.describe(lua.as_bytes(), catalogue, None)?;
        let checked = check(&described.network, catalogue, &CheckOptions::default());
        let files = [compilation.files.clone(), checked.files].concat();
        Ok(Self { file, described, compilation: Some(compilation), files, globs: checked.globs, warnings: diagnostics })
    }

    fn load_lua(file: ProgramFile, catalogue: &Catalogue, limit: Option<Duration>) -> Result<Self> {
        let lua = compile::read_at_most(&file.path, MAX_LUA).map_err(|error| {
            Error::Unreadable(dsm_runtime::Error::io(format_args!("cannot read {}", file.path.display()), &error))
        })?;
        if lua.len() > MAX_LUA {
            return Err(Error::LuaTooLarge(file.path));
        }
        let described = file.describe(&lua, catalogue, limit)?;
        let checked = check(&described.network, catalogue, &CheckOptions::default());
        let files = [std::slice::from_ref(&file.path), &described.modules, &checked.files].concat();
        let globs = checked.globs.clone();
        let mut program = Self { file, described, compilation: None, files, globs, warnings: Diagnostics::default() };
        let diagnostics = program.locate(&checked.problems);
        if !checked.is_ok() {
            return Err(Error::Invalid(diagnostics));
        }
        program.warnings = diagnostics;
        Ok(program)
    }

    pub fn file(&self) -> &ProgramFile {
        &self.file
    }

    /// All the files that it was read from, the main one first.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What lists the files of each lookup table that is a glob.
    pub(crate) fn globs(&self) -> &[FileLister] {
        &self.globs
    }

    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    pub fn network(&self) -> &Network {
        &self.described.network
    }

    /// What the compiler made of it, if it is mDSL.
    pub fn compilation(&self) -> Option<&Compilation> {
        self.compilation.as_ref()
    }

    /// Each name that its text gives to a stream.
    pub(crate) fn streams(&self) -> BTreeMap<String, Input> {
        self.compilation.as_ref().map(|compilation| compilation.streams().clone()).unwrap_or_default()
    }

    /// Reads the tests in and beside its file.
    pub fn tests(&mut self, catalogue: &Catalogue) -> Result<Vec<Test>> {
        let Some(compilation) = &mut self.compilation else { return Ok(Vec::new()) };
        compile::tests(compilation, catalogue).map_err(|errors| Error::Invalid(errors.into_iter().collect()))
    }

    /// The Lua that it compiled to, if it is mDSL.
    pub fn lua(&self) -> Option<&str> {
        self.compilation.as_ref()?.lua.as_deref()
    }

    /// Where an operator is written, as `file:line`.
    pub fn place_of(&self, operator: &str) -> Option<String> {
        let location = self.location_of(operator)?;
        Some(format!("{}:{}", location.path.file_name()?.display(), location.line))
    }

    fn location_of(&self, operator: &str) -> Option<Location> {
        self.diagnostic(&Problem::new("").about(Subject::Operator(operator.into()))).location
    }

    /// Finds the places of problems in the source.
    pub fn locate<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) -> Diagnostics {
        problems.into_iter().map(|problem| self.diagnostic(problem)).collect()
    }

    fn diagnostic(&self, problem: &Problem) -> Diagnostic {
        match &self.compilation {
            Some(compilation) => compilation.locate(problem),
            None => self.described.locate(problem),
        }
    }

    /// The error for a manager's refusal to run it.
    pub(crate) fn refused(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Invalid(problems) => Error::Invalid(self.locate(problems.iter().filter(|it| !it.warning))),
            Refusal::Failed(error) => Error::Failed(error),
        }
    }

    /// As [`refused`](Self::refused), for a reload. An operator that cannot be opened gets its place too.
    pub(crate) fn refused_as_edit(&self, refusal: Refusal) -> Error {
        let Refusal::Failed(error) = refusal else { return self.refused(refusal) };
        match error.operator().and_then(|operator| self.location_of(operator)) {
            Some(location) => Error::Failed(error.context(location)),
            None => Error::Failed(error),
        }
    }
}
