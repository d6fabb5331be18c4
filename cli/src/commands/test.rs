//! `dsm test`.

use crate::failure::Failure;
use crate::terminal;
use dsm_runtime::Error;
use dsm_testing::{STACK, SearchError, Verdict};
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .mdsl file, or a folder to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names hold this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

pub fn test(arguments: &Arguments) -> Result<(), Failure> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || run(arguments));
        let thread = thread.map_err(|error| Failure::running(Error::io("cannot start a thread", &error)))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    let catalogue = dsm_host::catalogue();
    let mut passed = 0;
    let mut failed = 0;
    for (file, suite) in dsm_testing::find_suites(&arguments.paths, &catalogue).map_err(refuse)? {
        let mut tests = suite
            .tests
            .iter()
            .filter(|test| arguments.only.as_ref().is_none_or(|only| test.name.text.contains(only)))
            .peekable();
        if tests.peek().is_some() {
            terminal::show(suite.program.warnings());
            terminal::print(&format!("{}\n", file.display()))?;
        }
        for test in tests {
            let verdict = suite.script(test, &catalogue)?.play();
            if verdict.failure.is_some() {
                failed += 1;
            } else {
                passed += 1;
            }
            terminal::print(&report(&test.name.text, &verdict))?;
        }
    }
    if passed + failed == 0 {
        return Err(Failure::usage(format_args!(
            "no test's name holds {:?}",
            arguments.only.as_deref().unwrap_or_default()
        )));
    }
    terminal::print(&format!("{passed} passed, {failed} failed\n"))?;
    if failed == 0 { Ok(()) } else { Err(Failure::already_shown()) }
}

fn refuse(errors: Vec<SearchError>) -> Failure {
    let render = |error: &SearchError| match error {
        SearchError::Load(error) => error.render(terminal::color()),
        other => format!("error: {other}\n"),
    };
    Failure::compile(errors.iter().map(render).collect::<Vec<_>>().join("\n"))
}

/// A test that passed shows only its warnings: a message that was rejected may be why nothing fired.
fn report(name: &str, Verdict { failure, said }: &Verdict) -> String {
    let plain = |text: &str| text.replace(char::is_control, "\u{FFFD}");
    let mut text = format!("  {:<6} {}\n", if failure.is_some() { "FAILED" } else { "ok" }, plain(name));
    if let Some((diagnostic, details)) = failure {
        text += &format!("\n{}", diagnostic.render(terminal::color() && std::io::stdout().is_terminal()));
        text.extend(details.iter().map(|line| format!("    {}\n", plain(line))));
    }
    let shown = said.iter().filter(|line| failure.is_some() || line.starts_with("warning:"));
    text.extend(shown.map(|line| format!("    > {}\n", plain(line))));
    if failure.is_some() { text + "\n" } else { text }
}
