//! `lua`: a user's function from a tuple to any number of tuples, with state and timers.

mod data;
mod interpreter;
mod memory;
mod overdue;
mod run;
mod stopwatch;

use dsm_runtime::{Args, Declaration, Field, Kind, Parameter, Plan, Problem, Schema};
use interpreter::{Interpreter, Script};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

const MAX_SCRIPT: usize = 1 << 20;

/// The declaration of the `lua` operator.
pub fn declare() -> Declaration {
    Declaration::new("lua", "Runs a Lua function on each tuple, with state and timers.", plan)
        .details(include_str!("help.md"))
        .with(Parameter::new("script", Kind::Path, "The Lua file.").positional().required())
        .keyed()
        // Version 2 adds its own bytes, which may be empty.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .with(Parameter::new("timeout", Kind::Duration, "The most CPU time that one call may take.").default("1s"))
        .with(
            Parameter::new(
                "max_memory",
                Kind::Int,
                "The most memory that Lua may use, and that the state of all keys may take, in MiB.",
            )
            .default("16"),
        )
        .example("stream advice { string action; }\nadvice fan = lua(\"fan.lua\", by: room, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let input = args.input().clone();
    let added = args.declared(0).unwrap_or_default().iter().filter(|field| input.index_of(&field.name).is_none());
    let output =
        Schema::new(input.payload().iter().cloned().chain(added.map(|field| Field::new(&field.name, field.ty))))?;
    let key = args.key(&input)?;
    let timeout = Duration::from_millis(args.duration("timeout", 1)?.unwrap_or(1000).unsigned_abs());
    let memory = args.count("max_memory", 1..=2048)?.unwrap_or(16) << 20;
    let mut script = Script { name: String::new(), text: String::new(), output: output.clone(), timeout, memory };
    // There is no path while it waits for `env()`, and such a plan is never run.
    if let Some(path) = args.text("script").map(Path::new) {
        let blame = |message| Problem::new(message).in_parameter("script");
        script.name = path.file_name().unwrap_or_default().to_string_lossy().into();
        script.text =
            args.script(path, read).map_err(|error| blame(format!("cannot read {}: {error}", path.display())))?;
        args.depends_on(script.text.clone());
        Interpreter::new(&script).map_err(|error| blame(script.explain(&error)))?;
    }
    Ok(Plan::operator(run::LuaOperator::new(script, input, key), [output])
        .may_be_slow()
        .adapts()
        .late_tuples(dsm_runtime::LatePolicy::NewestOfKey)
        .unpartitioned("a script can share state between keys"))
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe would wait for its writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_SCRIPT as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SCRIPT {
        return Err(io::Error::other("a script can be at most 1 MiB"));
    }
    dsm_runtime::text::decode_verbatim(&bytes).map_err(io::Error::other)
}
