//! Users' tests of their networks: a `test` block is checked into a [`Script`], which is then played in a simulation.

mod clock;
mod play;
mod script;
mod search;
mod values;

pub use clock::show as show_time;
pub use play::Verdict;
pub use script::Script;
pub use search::{SearchError, find_suites};
pub use values::{show as show_value, show_payload};

use dsm_host::{Error, Program, ProgramFile, Result};
use dsm_mdsl::{Diagnostic, Test};
use dsm_runtime::Catalogue;
use std::path::{Path, PathBuf};

/// The stack that a thread needs to play any script. A simulation runs all operators as one chain of calls, which can be as
/// long as the network.
pub const STACK: usize = 64 << 20;

/// A network and its tests.
pub struct Suite {
    pub program: Program,
    pub tests: Vec<Test>,
}

/// The file to load for this one: the network, if it holds the tests beside one.
fn main_file(path: &Path) -> PathBuf {
    dsm_mdsl::network_of(path).filter(|network| network.exists() && path.exists()).unwrap_or_else(|| path.into())
}

impl Suite {
    /// Loads a network, and checks each of its tests.
    pub fn load(file: ProgramFile, catalogue: &Catalogue) -> Result<Self> {
        let mut program = Program::load(ProgramFile { path: main_file(&file.path), ..file }, catalogue)?;
        let tests = program.tests(catalogue)?;
        let errors: Vec<Diagnostic> =
            tests.iter().filter_map(|test| Script::new(test, &program, catalogue).err()).flatten().collect();
        if errors.is_empty() { Ok(Self { program, tests }) } else { Err(invalid(errors)) }
    }

    /// The script of one of its tests.
    pub fn script<'a>(&'a self, test: &'a Test, catalogue: &Catalogue) -> Result<Script<'a>> {
        Script::new(test, &self.program, catalogue).map_err(invalid)
    }
}

fn invalid(errors: Vec<Diagnostic>) -> Error {
    Error::Invalid(errors.into_iter().collect())
}
