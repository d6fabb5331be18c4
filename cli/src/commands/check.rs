//! `dsm check` and `dsm compile`.

use crate::failure::Failure;
use crate::program::{Arguments, Program};
use crate::terminal;

pub fn check(arguments: &Arguments) -> Result<(), Failure> {
    let program = Program::load(arguments, &crate::catalogue::built_in())?;
    let count = program.network().operators.len();
    terminal::say(&program.warnings);
    terminal::say(&format!(
        "{}: no errors in {count} operator{}",
        arguments.file.display(),
        if count == 1 { "" } else { "s" }
    ));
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
