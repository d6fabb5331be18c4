//! What an editor asks about a program: its errors, what each name means, and what can be written at a place.
//!
//! It runs the compiler's own passes, and goes on after errors as they do. All places are in text whose lines end in `\n`.

mod completion;
mod context;
mod fields;
mod highlights;
mod mentions;
mod symbols;

pub use crate::source::Site;
pub use context::mended;
pub use highlights::Highlight;
pub use mentions::Mention;
pub use symbols::{Symbol, SymbolKind};

use crate::findings::Findings;
use crate::load::{self, Unit};
use crate::lower::{self, Notes, Occasion, qualified};
use crate::source::Sources;
use crate::suite::{self, Action, Phrase, Step, Target, Test};
use crate::syntax::Form;
use crate::{Diagnostic, Host, origins};
use dsm_runtime::{Catalogue, Checked, Declaration, Input, Network, Parameter, Problem, Type};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// Whether to load the plugins that a program names, which runs their code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plugins {
    /// As the compiler does.
    Load,
    /// Any unknown operator is taken for a plugin's, and what it feeds is not checked.
    Skip,
}

/// What a name stands for.
#[derive(Clone)]
pub enum Meaning<'a> {
    /// Something that the program defines.
    Symbol(&'a Symbol),
    /// A field of the stream that is read there.
    Field {
        /// Its type.
        ty: Type,
        /// Where it gets its name, unless an operator adds it by itself.
        origin: Option<Site>,
    },
    /// A built-in operator, or a plugin's.
    Operator(&'a Declaration),
    /// An option of one.
    Option(&'a Parameter),
    /// The built-in functions of this name.
    Function(&'static str),
    /// An imported file, with its number if the compiler has read it.
    File(PathBuf, Option<usize>),
    /// A word of the language, or one that an option takes.
    Keyword,
}

/// An error or a warning.
pub struct Finding {
    /// As `dsm check` shows it.
    pub diagnostic: Diagnostic,
    /// Its place, and then the calls that lead there, the innermost first.
    pub sites: Vec<Site>,
}

/// A program, with the tests in and beside its main file.
pub struct Analysis {
    /// In the order of the source.
    pub findings: Vec<Finding>,
    /// It names a plugin that was not loaded, so a part of it is not checked.
    pub lacks_plugins: bool,
    sources: Sources,
    units: Vec<Unit>,
    catalogue: Catalogue,
    network: Network,
    notes: Notes,
    tests: Vec<Test>,
    symbols: Vec<Symbol>,
    symbols_by_name: HashMap<String, Vec<usize>>,
}

impl Analysis {
    /// Reads the program whose main file is at `path`. It opens no connection.
    pub fn of(path: &Path, host: &dyn Host, plugins: Plugins) -> Self {
        let mut sources = Sources::default();
        let mut findings = Findings::default();
        let mut units = load::load(path, host, &mut sources, &mut findings);
        if plugins == Plugins::Skip {
            skip_plugins(&mut units, &mut findings);
        }
        let catalogue = load::plugins(&units, None, host, &mut findings);
        let mut occasion = Occasion { notes: Some(Notes::default()), ..Occasion::default() };
        let (network, _, streams) = if findings.lacks_foundation || findings.is_full() {
            Default::default()
        } else {
            lower::lower(&units, None, &sources, &BTreeMap::new(), host, &catalogue, &mut findings, &mut occasion)
        };
        let is_sound = !findings.has_errors();
        let blocks = units.last().map(|main| suite::blocks(&main.statements)).unwrap_or_default();
        let tests = suite::read(blocks, host, &mut sources, &mut findings);
        for test in tests.iter().filter(|_| is_sound) {
            check_names(&test.steps, &network, &streams, &mut findings);
        }
        let finding = |(position, problem): (Option<origins::Position>, Problem)| Finding {
            diagnostic: origins::diagnostic(&problem, position.as_ref(), &sources),
            sites: position
                .iter()
                .flat_map(|it| [&it.site].into_iter().chain(it.calls.iter().rev()))
                .copied()
                .collect(),
        };
        let lacks_plugins = findings.lacks_plugins;
        let findings = findings.into_problems(&sources).into_iter().map(finding).collect();
        let symbols = symbols::of(&units, &sources);
        Self {
            findings,
            lacks_plugins,
            sources,
            units,
            catalogue,
            network,
            notes: occasion.notes.unwrap_or_default(),
            tests,
            symbols_by_name: symbols::by_name(&symbols),
            symbols,
        }
    }

    /// The numbers of its files. The main one is 0.
    pub fn files(&self) -> std::ops::Range<usize> {
        0..self.sources.count()
    }

    /// The path by which a file was read.
    pub fn path(&self, file: usize) -> &Path {
        self.sources.path(file)
    }

    /// Whether a file is part of the standard library, and so on no disk.
    pub fn is_built_in(&self, file: usize) -> bool {
        self.sources.is_built_in(file)
    }

    /// The text of a file.
    pub fn text(&self, file: usize) -> &str {
        self.sources.file(file)
    }

    /// The outcome of the runtime's check, if the compiler came that far.
    pub fn checked(&self) -> Option<&Checked> {
        self.notes.checked.as_ref()
    }

    /// The import in the file `from` by which the program comes to `file`, directly or not.
    pub fn import_of(&self, file: usize, from: usize) -> Option<Site> {
        let mut wanted = file;
        // A file comes after all that it imports, so one pass follows a chain.
        for unit in &self.units {
            let Some(&(site, _)) = unit.imports.iter().find(|(_, imported)| *imported == wanted) else { continue };
            if unit.file == from {
                return Some(site);
            }
            wanted = unit.file;
        }
        None
    }

    /// The package whose names a file sees. A file of tests sees those of the main one.
    fn unit(&self, file: usize) -> Option<&Unit> {
        let has_rules = |unit: &&Unit| {
            unit.statements.iter().any(|it| matches!(&it.form, Form::Rules(rules) if rules.text.file == file))
        };
        let own = self.units.iter().find(|unit| unit.file == file);
        own.or_else(|| self.units.iter().find(has_rules)).or(self.units.last())
    }
}

fn skip_plugins(units: &mut [Unit], findings: &mut Findings) {
    for unit in units {
        unit.statements.retain(|statement| {
            let Form::Plugin(file) = &statement.form else { return true };
            let problem =
                Problem::new("this plugin is not loaded, so its operators and what they feed are not checked");
            findings.report(file.site, problem.hint("loading it runs its code; `dsm lsp --plugins` does").as_warning());
            findings.lacks_plugins = true;
            false
        });
    }
}

/// Each of these steps, with those that it holds.
fn all_steps(steps: &[Step]) -> Vec<&Step> {
    let mut all = Vec::new();
    for step in steps {
        all.push(step);
        if let Action::Repeat(_, inner) | Action::Down(_, inner) = &step.action {
            all.extend(all_steps(inner));
        }
    }
    all
}

/// The stream that a step names, and its values.
fn parts(action: &Action) -> (Option<&Phrase>, &[Phrase]) {
    use std::slice::from_ref;
    let (target, values) = match action {
        Action::Give(stream, values) => return (Some(stream), values),
        Action::Set(_, value) | Action::At(value) | Action::Wait(value) | Action::Down(value, _) => {
            return (None, from_ref(value));
        }
        Action::Repeat(..) => return (None, &[]),
        Action::Publish(target, values, _) | Action::Expect(target, values, _) => (target, &values[..]),
        Action::Answer(target, value) => (target, from_ref(value)),
        Action::ExpectNo(target) | Action::Ignore(target) => (target, &[][..]),
    };
    (if let Target::Stream(stream) = target { Some(stream) } else { None }, values)
}

/// Reports the streams and variables that a test names and the network lacks.
fn check_names(steps: &[Step], network: &Network, streams: &BTreeMap<String, Input>, findings: &mut Findings) {
    let variables = || {
        let packages = network.packages.iter();
        packages.flat_map(|(package, it)| it.variables.keys().map(move |name| qualified(package, name)))
    };
    for step in all_steps(steps) {
        if let Some(name) = parts(&step.action).0.filter(|name| !streams.contains_key(&name.text)) {
            findings.report(name.site, Problem::unknown("stream", &name.text, streams.keys()));
        }
        if let Action::Set(name, _) = &step.action
            && !variables().any(|known| known == name.text)
        {
            findings.report(name.site, Problem::unknown("variable", &name.text, variables()));
        }
    }
}
