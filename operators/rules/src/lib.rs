//! Dura: event queries, stateful objects and complex actions, as the operator `rules`.
//!
//! ```text
//! text --syntax--> statements --rewrite--> plain rules --compile--> Program --engine--> tuples
//! ```

#![warn(missing_docs)]

mod compile;
mod engine;
mod interface;
mod logic;
mod program;
mod rewrite;
mod syntax;
#[cfg(test)]
mod tests;

pub use interface::{Interface, interface};

use dsm_runtime::expr::{Compiler, Syntax};
use dsm_runtime::{Args, Declaration, Kind, Parameter, Place, Plan, Problem, Role};
use logic::Environment;

/// The operator's name in the catalogue.
pub const KIND: &str = "rules";
/// The parameter that holds a block's text.
pub const TEXT: &str = "text";
/// The parameter that says what the text calls the inputs.
pub const STREAMS: &str = "streams";

const MAX_INPUTS: usize = 256;

/// The operator's declaration.
pub fn declare() -> Declaration {
    let streams = "What the rules call the inputs, if not by their operators' names. mDSL fills it in.";
    let keys = "The most keys to keep: objects, actions in flight, deadlines, and the values that queries join on. \
                The last fifth is for the actions in flight; other new keys are then refused, counted and warned about. \
                By default only `--memory` limits them.";
    let events = "The most events or versions to keep for one key. Past it, the oldest is dropped, counted and warned about. \
         By default only `--memory` limits them.";
    Declaration::new(KIND, "Detects complex events, keeps stateful objects, and runs actions until it knows their outcome.", plan)
        .details(include_str!("help.md"))
        .inputs(1..=MAX_INPUTS)
        // Version 2 may add the chains of its waiting matches.
        .state_version(2, |_, _, bytes| Ok(bytes.into()))
        .with(Parameter::new(TEXT, Kind::Body, "The rules, in Dura.").positional().required())
        .with(Parameter::new("max_keys", Kind::Int, keys))
        .with(Parameter::new("max_events", Kind::Int, events))
        .with(Parameter::new(STREAMS, Kind::Exprs, streams).role(Role::InputNames))
        .example(
            "rules {\n  DETECT aired{ room{var R} }\n  ON and{ event a: air{ room{var R}, co2{var C} }, event d: doors{ room{var R}, \
             open{true} } }\n  where { var C > 1000, d during extend(a, 5 min) }\n  END\n}",
        )
}

/// A block as the declarations and plain rules that run it. The result is a block too, and does the same.
pub fn plain_rules(text: &str, compiler: Compiler<'_>) -> Result<String, Problem> {
    Ok(rewrite::rewrite(&syntax::parse(text)?, &Environment::new(compiler))?.to_string())
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let in_text = |problem: Problem| problem.in_parameter(TEXT);
    let statements = syntax::parse(args.text(TEXT).unwrap_or_default()).map_err(in_text)?;
    let interface = interface::of(&statements);
    let environment = Environment::new(args.compiler());
    let plain = rewrite::rewrite(&statements, &environment).map_err(in_text)?;
    let names = input_names(args)?;
    let inputs: Vec<_> = names.iter().map(String::as_str).zip(args.inputs()).collect();
    let report = |problem| args.report(in_text(problem));
    let program = compile::compile(&plain, &interface, &inputs, &environment, &report).map_err(in_text)?;
    // The runtime gives this limit to the table.
    args.count("max_keys", 5..=1 << 30)?;
    let max_events = args.count("max_events", 1..=1 << 24)?.unwrap_or(usize::MAX);
    let feeds: Vec<usize> = (0..inputs.len()).filter(|&input| !program.inputs[input].feeds.is_empty()).collect();
    let commands: Vec<usize> =
        program.actions.iter().filter_map(|action| program.kinds[action.kinds[0]].output).collect();
    let outputs = program.outputs.clone();
    Ok(Plan::operator(engine::Engine::new(program, args.name(), max_events), outputs)
        .sides(feeds)
        .actions(commands)
        .adapts())
}

fn input_names(args: &Args<'_>) -> Result<Vec<String>, Problem> {
    let given = args.snippets(STREAMS);
    if !given.is_empty() && given.len() != args.inputs().len() {
        return Err(Problem::new(format!("`{STREAMS}` must name each input")).in_parameter(STREAMS));
    }
    let mut names = Vec::new();
    for input in 0..args.inputs().len() {
        let name = match given.get(input).map(|snippet| (snippet, &snippet.ast.syntax)) {
            None => args.input_name(input).into(),
            Some((_, Syntax::Name(path))) => path.join("."),
            Some((snippet, _)) => return Err(snippet.blame(Problem::new("expected the name of a stream"))),
        };
        if names.contains(&name) {
            return Err(Problem::new(format!("two inputs are called `{name}`")).within(&Place::Input(input)));
        }
        names.push(name);
    }
    Ok(names)
}

/// FNV-1a. Saved state is found by these, so they must not change with the compiler or the platform.
fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
