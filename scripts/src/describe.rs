//! Runs a script from the empty network.

use crate::session::{Draft, Session};
use crate::{interrupt, module};
use dsm_diagnostics::{Diagnostic, Location};
use dsm_runtime::{Catalogue, Network, Problem, Subject};
use mlua::Lua;
use mlua::chunk::ChunkMode;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The most memory that a script can use.
pub(crate) const MAX_MEMORY: usize = 256 << 20;

/// Standard output is for results, the process may be a running network's, and a script's own modules lie beside it.
/// Gives a list that collects the files of the modules that are required.
const PRELUDE: &str = r#"
local directory = ...
function print(...)
  local words = table.pack(...)
  for index = 1, words.n do words[index] = tostring(words[index]) end
  io.stderr:write(table.concat(words, "\t"), "\n")
end
if not directory:find("[?;]") then package.path = directory .. "/?.lua;" .. package.path end
function os.exit() error("a network's script cannot call os.exit; use `error` or `return`", 2) end
local modules, search = {}, package.searchers[2]
package.searchers[2] = function(name)
  local loader, file = search(name)
  modules[#modules + 1] = file
  return loader, file
end
return modules
"#;

/// The network that a script describes. It has not been checked.
#[derive(Debug)]
pub struct Described {
    /// The network.
    pub network: Network,
    /// The files of the modules that it required, and those that its mDSL imported.
    pub modules: Vec<PathBuf>,
    lines: HashMap<Subject, Location>,
}

impl Described {
    /// Places a problem at the line that made or last set its operator, variable or zone.
    pub fn locate(&self, problem: &Problem) -> Diagnostic {
        let line = self.lines.get(&problem.subject).cloned();
        // A line of Lua has no caret, and can make many operators.
        Diagnostic { message: problem.subject_prefix() + &problem.message, ..problem.diagnostic(line) }
    }
}

/// Why a script failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScriptError {
    /// This file is not text.
    NotText(PathBuf, dsm_runtime::text::DecodeError),
    /// It needs more memory than a script can have.
    OutOfMemory,
    /// Lua's message for a syntax error or for an error that was raised, as a rule `file:line: cause`.
    Lua(String),
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotText(path, error) => write!(f, "{}: {error}", path.display()),
            Self::OutOfMemory => write!(f, "a script can use at most {} MiB", MAX_MEMORY >> 20),
            Self::Lua(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for ScriptError {}

impl From<mlua::Error> for ScriptError {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::from((*cause).clone()),
            mlua::Error::MemoryError(_) => Self::OutOfMemory,
            mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => {
                Self::Lua(without_traceback(&message).into())
            }
            other => Self::Lua(other.to_string()),
        }
    }
}

/// mlua gives a message and its traceback only as one text.
fn without_traceback(message: &str) -> &str {
    message.split_once("\nstack traceback:").map_or(message, |(message, _)| message)
}

/// Runs the script that was read from `path`. Its relative paths are relative to that file.
pub fn describe(source: &[u8], path: &Path, catalogue: &Catalogue) -> Result<Described, ScriptError> {
    describe_within(source, path, catalogue, None)
}

/// As [`describe`], but the script fails if it runs for longer than `limit`.
pub fn describe_within(
    source: &[u8],
    path: &Path,
    catalogue: &Catalogue,
    limit: Option<Duration>,
) -> Result<Described, ScriptError> {
    let source = dsm_runtime::text::decode(source).map_err(|error| ScriptError::NotText(path.into(), error))?;
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let directory = parent.canonicalize().unwrap_or_else(|_| parent.into());
    let lua = Lua::new();
    lua.set_memory_limit(MAX_MEMORY)?;
    let modules: mlua::Table = lua.load(PRELUDE).set_name("=dsm").call(directory.to_string_lossy().into_owned())?;
    if let Some(limit) = limit {
        let start = Instant::now();
        let why = format!("{}: it ran for longer than {} s", path.display(), limit.as_secs());
        interrupt::install(
            &lua,
            move || if start.elapsed() < limit { Ok(()) } else { Err(mlua::Error::runtime(&why)) },
        )?;
    }
    module::install(&lua, Session::new(catalogue.clone(), directory))?;
    lua.load(code(&source)).set_name(format!("@{}", path.display())).set_mode(ChunkMode::Text).exec()?;
    let Draft { network, lines, files, .. } = Session::read(&lua, |session| session.draft.clone());
    let modules = modules.sequence_values().chain(files.into_iter().map(Ok)).collect::<mlua::Result<_>>()?;
    Ok(Described { network, modules, lines })
}

/// Drops a `#!` line, as the `lua` program does.
fn code(source: &str) -> &str {
    if source.starts_with('#') { source.trim_start_matches(|c| c != '\n') } else { source }
}
