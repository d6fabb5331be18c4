//! A program's `test` blocks. They are read only on request, so that nothing in them can keep a network from running.

use crate::findings::Findings;
use crate::source::{Site, Sources};
use crate::syntax::{self, Form, Statement};
use crate::{Compilation, Diagnostic, Host, MAX_SOURCE};
use dsm_runtime::expr::Ast;
use dsm_runtime::{Input, Problem, text};
use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// How the name of a file of tests ends.
const BESIDE: &str = ".test.mdsl";

/// A name, the contents of a string or an expression, and its place.
#[derive(Clone, Debug)]
pub struct Phrase {
    /// Its text.
    pub text: String,
    pub(crate) site: Site,
    pub(crate) tree: Option<Ast>,
}

impl Phrase {
    pub(crate) fn new(text: &str, site: Site) -> Self {
        Self { text: text.into(), site, tree: None }
    }

    /// The tree of an expression, whose spans count from the start of the text.
    pub fn tree(&self) -> Result<&Ast, Problem> {
        self.tree.as_ref().ok_or_else(|| Problem::new("expected a value"))
    }
}

/// `test "name" { … }`.
pub struct Test {
    /// Its name.
    pub name: Phrase,
    /// Its steps, in order.
    pub steps: Vec<Step>,
}

/// One statement of a test.
pub struct Step {
    /// All of its text, or the head of a `repeat` or a `down`.
    pub whole: Phrase,
    /// What it does.
    pub action: Action,
}

/// What a step does. Values are expressions.
pub enum Action {
    /// `set name = value;`
    Set(Phrase, Phrase),
    /// `at time;`
    At(Phrase),
    /// `wait duration;`
    Wait(Phrase),
    /// `give stream tuple, …;`
    Give(Phrase, Vec<Phrase>),
    /// `publish target payload, …;`
    Publish(Target, Vec<Phrase>, Publishing),
    /// `answer target payload;`
    Answer(Target, Phrase),
    /// `expect target value, …;`, perhaps with no value, and whether the messages must be retained, if it says.
    Expect(Target, Vec<Phrase>, Option<bool>),
    /// `expect no target;`
    ExpectNo(Target),
    /// `ignore target;`
    Ignore(Target),
    /// `repeat count { … }`
    Repeat(Phrase, Vec<Step>),
    /// `down duration { … }`, or `down duration;`
    Down(Phrase, Vec<Step>),
}

/// The words that can follow `publish`.
#[derive(Clone, Copy)]
pub struct Publishing {
    /// The broker retains the message.
    pub retained: bool,
    /// Its records keep their own stamps.
    pub stamped: bool,
}

/// What a step is about.
pub enum Target {
    /// `name` or `package.name`.
    Stream(Phrase),
    /// A topic or a location, in quotes.
    Address(Phrase),
}

/// The network that a file's tests are about: `a.mdsl` for `a.test.mdsl`. None for a file with any other name.
pub fn network_of(path: &Path) -> Option<PathBuf> {
    Some(path.with_file_name(format!("{}.mdsl", path.file_name()?.to_str()?.strip_suffix(BESIDE)?)))
}

impl Compilation {
    /// Reads the tests of the main file, and of the file of tests beside it. It fails with their syntax errors.
    pub fn tests(&mut self, host: &dyn Host) -> Result<Vec<Test>, Vec<Diagnostic>> {
        let mut findings = Findings::default();
        let tests = read(self.test_blocks.clone(), host, &mut self.sources, &mut findings);
        if findings.has_errors() { Err(findings.into_diagnostics(&self.sources)) } else { Ok(tests) }
    }

    /// The stream that the main file knows by this name.
    pub fn stream(&self, name: &str) -> Result<&Input, Problem> {
        self.streams.get(name).ok_or_else(|| Problem::unknown("stream", name, self.streams.keys()))
    }

    /// Places a problem in a test. Its span, if it has one, counts from the start of the phrase.
    pub fn locate_in(&self, phrase: &Phrase, problem: &Problem) -> Diagnostic {
        let site = phrase.site.narrowed(problem.span.as_ref());
        problem.diagnostic(Some(self.sources.locate(site)))
    }
}

/// The tests of these blocks of the main file, and those of the file beside it.
pub(crate) fn read(
    mut blocks: Vec<(syntax::Word, Site)>,
    host: &dyn Host,
    sources: &mut Sources,
    findings: &mut Findings,
) -> Vec<Test> {
    blocks.extend(blocks_beside(host, sources, findings));
    let mut names = HashSet::new();
    let mut tests = Vec::new();
    for (name, body) in blocks {
        if !names.insert(name.text.clone()) {
            findings.report(name.site, Problem::new("another test has this name"));
        }
        let steps = syntax::steps(body, sources.file(body.file), findings);
        tests.push(Test { name: Phrase::new(&name.text, name.site), steps: steps.unwrap_or_default() });
    }
    tests
}

fn blocks_beside(host: &dyn Host, sources: &mut Sources, findings: &mut Findings) -> Vec<(syntax::Word, Site)> {
    let Some(main) = sources.paths().into_iter().next() else { return Vec::new() };
    let path = main.with_extension(&BESIDE[1..]);
    let decode = |bytes: Vec<u8>| match bytes.len() {
        ..=MAX_SOURCE => text::decode(&bytes).map_err(io::Error::other),
        _ => Err(io::Error::other(format!("it is larger than {} MiB", MAX_SOURCE >> 20))),
    };
    let problem = match host.read(&path).and_then(decode) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Vec::new(),
        Err(error) => format!("cannot read {}: {error}", path.display()),
        Ok(text) => {
            let file = sources.add(&path, &text);
            let statements = syntax::parse(file, sources.file(file), findings).statements;
            let blocks = blocks(&statements);
            if blocks.len() == statements.len() {
                return blocks;
            }
            format!(
                "{} can hold only tests, which see the names of {} without an import",
                path.display(),
                main.display()
            )
        }
    };
    findings.report(None, Problem::new(problem));
    Vec::new()
}

/// The name and the body of each test among these statements.
pub(crate) fn blocks(statements: &[Statement]) -> Vec<(syntax::Word, Site)> {
    let block = |statement: &Statement| match &statement.form {
        Form::Test { name, body } => Some((name.clone(), *body)),
        _ => None,
    };
    statements.iter().filter_map(block).collect()
}
