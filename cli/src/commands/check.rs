//! `dsm check` and `dsm compile`.

use crate::failure::Failure;
use crate::program::{Arguments, Program};
use crate::terminal;
use crate::testing::Suite;

pub fn check(arguments: &Arguments) -> Result<(), Failure> {
    let Suite { program, tests } = Suite::load(arguments, &crate::catalogue::built_in())?;
    let count = |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let operators = count(program.network().operators.len(), "operator");
    let tests = if tests.is_empty() { String::new() } else { format!(" and {}", count(tests.len(), "test")) };
    terminal::say(&program.warnings);
    terminal::say(&format!("{}: no errors in {operators}{tests}", arguments.file.display()));
    Ok(())
}

pub fn compile(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.is_lua() {
        return Err(Failure::usage(format_args!(
            "{} is Lua already; `dsm compile` takes an mDSL file",
            arguments.file.display()
        )));
    }
    let program = Program::load(arguments, &crate::catalogue::built_in())?;
    terminal::say(&program.warnings);
    terminal::print(program.lua().unwrap_or_default())
}
