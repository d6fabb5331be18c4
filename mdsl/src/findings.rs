//! The errors and warnings of one compilation.

use crate::origins::{self, Position};
use crate::source::{Site, Sources};
use dsm_diagnostics::Diagnostic;
use dsm_runtime::{Problem, ProblemKind, Subject};
use std::collections::HashSet;

/// The most errors, and the most warnings, that one run reports.
const MAX_FINDINGS: usize = 50;
/// The statements without which much else would be wrong, in ways that no name tells.
const FOUNDATIONS: [&str; 5] = ["import", "package", "plugin", "prefix", "store"];

/// The problems found so far.
#[derive(Default)]
pub(crate) struct Findings {
    found: Vec<(Option<Position>, Problem)>,
    errors: usize,
    /// The words of the statements that could not be read. Each may be a name that such a statement defines.
    lost: HashSet<String>,
    /// Something is missing that makes it pointless to check names and types.
    pub lacks_foundation: bool,
    /// The program's plugins are not loaded, so an unknown operator is no error, and leaves a gap in the network.
    pub lacks_plugins: bool,
    /// The calls of defined operators that are being expanded.
    pub calls: Vec<Site>,
}

/// A `$` parts words, since an action `fan` defines the stream `fan$failed`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl Findings {
    pub fn report(&mut self, site: impl Into<Option<Site>>, problem: Problem) {
        self.report_at(site.into().map(|site| Position { site, calls: self.calls.clone() }), problem);
    }

    /// A place in a definition is shown for one call, however many there are.
    pub fn report_at(&mut self, position: Option<Position>, problem: Problem) {
        let site = position.as_ref().map(|position| position.site);
        let calls = position.as_ref().map_or(&[][..], |position| &position.calls);
        let same = |(known_position, known): &(Option<Position>, Problem)| {
            let is_another_call = known_position.as_ref().is_some_and(|known| known.calls != calls);
            known_position.as_ref().map(|known| known.site) == site
                && known.location == problem.location
                && (known.message == problem.message || is_another_call && known.warning == problem.warning)
        };
        let count = if problem.warning { self.found.len() - self.errors } else { self.errors };
        if count < MAX_FINDINGS && !self.found.iter().any(same) {
            self.errors += usize::from(!problem.warning);
            self.found.push((position, problem));
        }
    }

    /// Notes text whose error has been reported, so that the names which it may define draw no more.
    pub fn lose(&mut self, text: &str) {
        let first = words(text).next().unwrap_or_default();
        self.lacks_foundation |= FOUNDATIONS.contains(&first);
        self.lose_words(text);
    }

    /// As [`lose`](Self::lose), for text that is not a whole statement.
    pub fn lose_words(&mut self, text: &str) {
        self.lost.extend(words(text).map(String::from));
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    pub fn errors(&self) -> usize {
        self.errors
    }

    /// Whether the network may lack operators that the text has.
    pub fn may_have_gaps(&self) -> bool {
        self.has_errors() || self.lacks_plugins
    }

    /// Whether to stop looking, which bounds the time spent on a file that is no mDSL at all.
    pub fn is_full(&self) -> bool {
        self.errors == MAX_FINDINGS
    }

    /// Whether a statement that was lost may explain this problem.
    fn is_echo(&self, position: Option<&Position>, problem: &Problem, sources: &Sources) -> bool {
        let is_lost = |text: &str| words(text).any(|word| self.lost.contains(word));
        match (&problem.kind, &problem.subject) {
            (ProblemKind::UnknownName { .. }, _) => position.is_some_and(|it| is_lost(sources.text(it.site))),
            (ProblemKind::Undeclared, Subject::Operator(name)) => is_lost(name),
            (ProblemKind::NoLocation, _) => is_lost("location"),
            (ProblemKind::Override, Subject::Network) => !self.lost.is_empty(),
            _ => false,
        }
    }

    pub fn into_diagnostics(self, sources: &Sources) -> Vec<Diagnostic> {
        let found = self.into_problems(sources);
        found.iter().map(|(position, problem)| origins::diagnostic(problem, position.as_ref(), sources)).collect()
    }

    /// Those that are shown, in the order of the source.
    pub fn into_problems(mut self, sources: &Sources) -> Vec<(Option<Position>, Problem)> {
        let mut found = std::mem::take(&mut self.found);
        let warnings = found.len() - self.errors;
        let mut first_error = found.iter().position(|(_, problem)| !problem.warning);
        // The first error is never an echo, so that a run which fails always says why.
        found.retain(|(position, problem)| {
            let is_first = first_error == Some(0);
            first_error = first_error.and_then(|index| index.checked_sub(1));
            is_first || !self.is_echo(position.as_ref(), problem, sources)
        });
        found.sort_by_key(|(position, _)| position.as_ref().map(|position| position.site));
        if warnings == MAX_FINDINGS {
            found.push((None, Problem::new(format!("only {MAX_FINDINGS} warnings are shown")).as_warning()));
        }
        if self.is_full() {
            found.push((None, Problem::new(format!("stopped after {MAX_FINDINGS} errors"))));
        }
        found
    }
}
