//! Loads a network from its file. There is one way in: mDSL compiles to Lua, and Lua describes the network.

use crate::failure::Failure;
use crate::terminal;
use dsm_mdsl::{Compilation, Diagnostic, Outline, Queried, Test};
use dsm_runtime::{Catalogue, CheckOptions, Error, Network, Problem};
use dsm_scripts::Described;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The most bytes in a Lua file.
const MAX_LUA: usize = 16 << 20;
/// The longest that a Lua file can run in a reload, where no one can interrupt it and later reloads wait.
const RELOAD_LIMIT: Duration = Duration::from_secs(5);

/// A network's file, and its variables.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The network: a .mdsl file, or a .lua file
    pub file: PathBuf,
    /// Give a variable another value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub overrides: Vec<(String, String)>,
}

impl Arguments {
    pub fn is_lua(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("lua"))
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or_else(|| "expected NAME=VALUE".into())
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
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

struct Files<'a>(&'a Catalogue);

impl dsm_mdsl::Host for Files<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.0
    }

    fn now(&self) -> i64 {
        jiff::Timestamp::now().as_millisecond()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        read_at_most(path, dsm_mdsl::MAX_SOURCE)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }
}

/// The name that messages give to mDSL typed at a console.
const TYPED: &str = "(console)";

/// The files, and one text that is in none.
struct WithText<'a>(Files<'a>, &'a str);

impl dsm_mdsl::Host for WithText<'_> {
    fn catalogue(&self) -> &Catalogue {
        self.0.catalogue()
    }

    fn now(&self) -> i64 {
        self.0.now()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if path == Path::new(TYPED) { Ok(self.1.into()) } else { self.0.read(path) }
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.0.canonicalize(path)
    }
}

/// Adds mDSL to a running network's description: the text, or the file that it names.
pub fn compile_into(running: &Network, text: &str, is_file: bool, catalogue: &Catalogue) -> Compilation {
    dsm_mdsl::compile_into(running, Path::new(if is_file { text } else { TYPED }), &WithText(Files(catalogue), text))
}

/// Adds a SCEP query to a network. There is no outline after an error.
pub fn compile_query(
    network: &Network,
    text: &str,
    queried: Queried<'_>,
    catalogue: &Catalogue,
) -> (Compilation, Option<Outline>) {
    dsm_mdsl::compile_query(network, text, queried, &Files(catalogue))
}

/// Gives a query's sources what an mDSL file has for them.
pub fn compile_setting(sources: &Network, path: &Path, catalogue: &Catalogue) -> Compilation {
    dsm_mdsl::compile_setting(sources, path, &Files(catalogue))
}

/// The network of some mDSL that is in no file.
pub fn of_text(text: &str, catalogue: &Catalogue) -> Result<Network, Failure> {
    let compilation = dsm_mdsl::compile(Path::new(TYPED), &BTreeMap::new(), &WithText(Files(catalogue), text));
    let Some(lua) = &compilation.lua else { return Err(Failure::compile(compilation.render(terminal::color()))) };
    let described = dsm_scripts::describe_within(lua.as_bytes(), Path::new(TYPED), catalogue, None);
    described.map(|described| described.network).map_err(Failure::usage)
}

/// A network that has been checked.
pub struct Program {
    described: Described,
    /// None for a Lua file.
    compilation: Option<Compilation>,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    /// The warnings, rendered.
    pub warnings: String,
    color: bool,
}

impl Program {
    pub fn load(arguments: &Arguments, catalogue: &Catalogue) -> Result<Self, Failure> {
        Self::read(arguments, catalogue, terminal::color(), None)
    }

    /// Loads it for a network that runs. Messages are plain, since they may be shown far from this terminal.
    pub fn reload(arguments: &Arguments, catalogue: &Catalogue) -> Result<Self, Failure> {
        Self::read(arguments, catalogue, false, arguments.is_lua().then_some(RELOAD_LIMIT))
    }

    fn read(
        arguments: &Arguments,
        catalogue: &Catalogue,
        color: bool,
        limit: Option<Duration>,
    ) -> Result<Self, Failure> {
        let (path, overrides) = (&arguments.file, arguments.overrides.iter().cloned().collect::<BTreeMap<_, _>>());
        let describe = |lua: &[u8]| {
            let mut described = dsm_scripts::describe_within(lua, path, catalogue, limit).map_err(Failure::usage)?;
            described.network.overrides.extend(overrides.clone());
            shorten_directories(&mut described.network);
            Ok(described)
        };
        if !arguments.is_lua() {
            let compilation = dsm_mdsl::compile(path, &overrides, &Files(catalogue));
            let warnings = compilation.render(color);
            let Some(lua) = &compilation.lua else { return Err(Failure::compile(warnings)) };
            let described = describe(lua.as_bytes())?;
            let scripts = dsm_runtime::check(&described.network, catalogue, &CheckOptions::default()).files;
            return Ok(Self {
                described,
                files: [compilation.files.clone(), scripts].concat(),
                compilation: Some(compilation),
                warnings,
                color,
            });
        }
        let lua = read_at_most(path, MAX_LUA)
            .map_err(|error| Failure::usage(Error::io(format_args!("cannot read {}", path.display()), &error)))?;
        if lua.len() > MAX_LUA {
            return Err(Failure::usage(format_args!(
                "{}: a Lua file can be at most {} MiB",
                path.display(),
                MAX_LUA >> 20
            )));
        }
        let described = describe(&lua)?;
        let files = [std::slice::from_ref(path), &described.modules].concat();
        let mut program = Self { described, compilation: None, files, warnings: String::new(), color };
        let checked = dsm_runtime::check(program.network(), catalogue, &CheckOptions::default());
        program.warnings = program.render(&checked.problems);
        program.files.extend_from_slice(&checked.files);
        if checked.is_ok() { Ok(program) } else { Err(Failure::compile(program.warnings)) }
    }

    pub fn network(&self) -> &Network {
        &self.described.network
    }

    /// What the compiler made of it, if it is mDSL.
    pub fn compilation(&self) -> Option<&Compilation> {
        self.compilation.as_ref()
    }

    /// Reads the tests in and beside its file.
    pub fn tests(&mut self, catalogue: &Catalogue) -> Result<Vec<Test>, Vec<Diagnostic>> {
        self.compilation.as_mut().map_or(Ok(Vec::new()), |compilation| compilation.tests(&Files(catalogue)))
    }

    /// The Lua that it compiled to, if it is mDSL.
    pub fn lua(&self) -> Option<&str> {
        self.compilation.as_ref()?.lua.as_deref()
    }

    /// Where an operator is written, as `file:line`.
    #[cfg(feature = "dashboard")]
    pub fn place_of(&self, operator: &str) -> Option<String> {
        let problem = Problem::new("").about(dsm_runtime::Subject::Operator(operator.into()));
        let (path, line) = match &self.compilation {
            Some(compilation) => compilation.locate(&problem).location.map(|place| (place.path, place.line))?,
            None => self.described.line(&problem).map(|line| (line.path.clone(), line.number))?,
        };
        Some(format!("{}:{line}", path.file_name()?.display()))
    }

    /// Shows problems at their places in the source.
    pub fn render<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) -> String {
        let render = |problem| match &self.compilation {
            Some(compilation) => compilation.locate(problem).render(self.color),
            None => self.described.render(problem),
        };
        problems.into_iter().map(render).collect::<Vec<_>>().join("\n")
    }
}
