//! Users' tests of their networks: a `test` block is checked into a [`Script`], which is then played in a simulation.

mod clock;
mod play;
mod script;
mod values;

pub use play::Verdict;
pub use script::Script;

use crate::failure::Failure;
use crate::program::{Arguments, Program};
use crate::terminal;
use dsm_mdsl::{Diagnostic, Test};
use dsm_runtime::Catalogue;
use std::path::{Path, PathBuf};

/// A network and its tests.
pub struct Suite {
    pub program: Program,
    pub tests: Vec<Test>,
}

/// The file to load for this one: the network, if it holds the tests beside one.
pub fn main_file(path: &Path) -> PathBuf {
    dsm_mdsl::network_of(path).filter(|network| network.exists() && path.exists()).unwrap_or_else(|| path.into())
}

impl Suite {
    /// Loads a network, and checks each of its tests.
    pub fn load(arguments: &Arguments, catalogue: &Catalogue) -> Result<Self, Failure> {
        let arguments = Arguments { file: main_file(&arguments.file), ..arguments.clone() };
        let mut program = Program::load(&arguments, catalogue)?;
        let tests = program.tests(catalogue).map_err(refuse)?;
        let errors: Vec<Diagnostic> =
            tests.iter().filter_map(|test| Script::new(test, &program, catalogue).err()).flatten().collect();
        if errors.is_empty() { Ok(Self { program, tests }) } else { Err(refuse(errors)) }
    }
}

/// Errors in tests, as a failure.
pub fn refuse(errors: Vec<Diagnostic>) -> Failure {
    Failure::compile(errors.iter().map(|error| error.render(terminal::color())).collect::<Vec<_>>().join("\n"))
}
