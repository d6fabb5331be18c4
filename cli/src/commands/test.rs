//! `dsm test`.

use crate::failure::Failure;
use crate::testing::{self, Script, Suite, Verdict};
use crate::{program, terminal};
use dsm_runtime::Error;
use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

/// A simulation runs all operators as one chain of calls, which can be as long as the network.
const STACK: usize = 64 << 20;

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
    let catalogue = crate::catalogue::built_in();
    let (mut passed, mut failed) = (0, 0);
    for (file, suite) in load(&arguments.paths, &catalogue)? {
        let mut tests = suite
            .tests
            .iter()
            .filter(|test| arguments.only.as_ref().is_none_or(|only| test.name.text.contains(only)))
            .peekable();
        if tests.peek().is_some() {
            terminal::say(&suite.program.warnings);
            terminal::print(&format!("{}\n", file.display()))?;
        }
        for test in tests {
            let verdict = Script::new(test, &suite.program, &catalogue).map_err(testing::refuse)?.play();
            *if verdict.failure.is_some() { &mut failed } else { &mut passed } += 1;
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
    if failed == 0 { Ok(()) } else { Err(Failure::reported(String::new())) }
}

/// Checks everything before anything runs, and reports all that is wrong.
fn load(paths: &[PathBuf], catalogue: &dsm_runtime::Catalogue) -> Result<Vec<(PathBuf, Suite)>, Failure> {
    let (mut suites, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let (mut files, before) = (Vec::new(), (suites.len(), errors.len()));
        find(path, &mut files)?;
        for file in once_each(files, |file| file) {
            match Suite::load(&program::Arguments { file: file.clone(), overrides: Vec::new() }, catalogue) {
                Ok(suite) if suite.tests.is_empty() => {}
                Ok(suite) => suites.push((file, suite)),
                Err(failure) => errors.push(failure.into_text()),
            }
        }
        if before == (suites.len(), errors.len()) {
            errors.push(format!("error: {} has no tests; write one as `test \"name\" {{ … }}`\n", path.display()));
        }
    }
    if errors.is_empty() { Ok(once_each(suites, |(file, _)| file)) } else { Err(Failure::compile(errors.join("\n"))) }
}

fn once_each<T>(mut items: Vec<T>, file: impl Fn(&T) -> &PathBuf) -> Vec<T> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(file(item).canonicalize().unwrap_or_else(|_| file(item).clone())));
    items
}

/// The networks at a path, in order of name. Hidden entries are skipped, and links to folders are not followed.
fn find(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), Failure> {
    if !path.is_dir() {
        files.push(testing::main_file(path));
        return Ok(());
    }
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        entries.map_err(|error| Failure::usage(Error::io(format_args!("cannot read {}", path.display()), &error)))?;
    entries.sort();
    let is_wanted = |entry: &&PathBuf| {
        let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_network =
            entry.is_file() && entry.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mdsl"));
        !is_hidden && (is_network || entry.is_dir() && !entry.is_symlink())
    };
    entries.iter().filter(is_wanted).try_for_each(|entry| find(entry, files))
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
