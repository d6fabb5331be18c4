//! `dsm check` and `dsm compile`.

use crate::failure::Failure;
use crate::program::{self, Arguments};
use crate::terminal;
use dsm_testing::Suite;

#[derive(clap::Args)]
pub struct CompileArguments {
    #[command(flatten)]
    program: Arguments,
    /// What to print
    #[arg(long, value_enum, default_value_t = Emit::Lua)]
    emit: Emit,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The Lua that describes the network
    Lua,
    /// The plain rules that its complex actions are rewritten to
    Rules,
}

pub fn check(arguments: &Arguments) -> Result<(), Failure> {
    let Suite { program, tests } = Suite::load(arguments.program_file(), &dsm_host::catalogue())?;
    let count = |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let operators = count(program.network().operators.len(), "operator");
    let tests = if tests.is_empty() { String::new() } else { format!(" and {}", count(tests.len(), "test")) };
    terminal::show(program.warnings());
    terminal::say(&format!("{}: no errors in {operators}{tests}", arguments.file.display()));
    Ok(())
}

pub fn compile(CompileArguments { program: arguments, emit }: &CompileArguments) -> Result<(), Failure> {
    let file = arguments.program_file();
    if file.is_lua() {
        return Err(Failure::usage(format_args!(
            "{} is Lua already; `dsm compile` takes an mDSL file",
            arguments.file.display()
        )));
    }
    let program = program::load(file, &dsm_host::catalogue())?;
    match program.compilation().filter(|_| *emit == Emit::Rules).map(|compilation| compilation.plain_rules()) {
        Some(Ok(rules)) if rules.is_empty() => {
            Err(Failure::usage(format_args!("{} has no rules", arguments.file.display())))
        }
        Some(rules) => terminal::print(&rules.map_err(Failure::usage)?),
        None => terminal::print(program.lua().unwrap_or_default()),
    }
}
