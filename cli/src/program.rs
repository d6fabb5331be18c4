//! The arguments that name a program.

use crate::failure::Failure;
use crate::terminal;
use dsm_host::{Program, ProgramFile};
use dsm_runtime::Catalogue;
use std::path::PathBuf;

/// A network's file, and its variables.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The network: a .mdsl file, or a .lua file
    pub file: PathBuf,
    /// Give a variable another value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    overrides: Vec<(String, String)>,
}

impl Arguments {
    pub fn program_file(&self) -> ProgramFile {
        ProgramFile { path: self.file.clone(), overrides: self.overrides.iter().cloned().collect() }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

/// Loads a program, and shows its warnings.
pub fn load(file: ProgramFile, catalogue: &Catalogue) -> Result<Program, Failure> {
    let program = Program::load(file, catalogue)?;
    terminal::show(program.warnings());
    Ok(program)
}
