//! The errors and warnings of one compilation.

use crate::source::{Site, Sources};
use dsm_diagnostics::Diagnostic;
use dsm_runtime::Problem;

/// The most errors, and the most warnings, that one run reports.
const MAX_FINDINGS: usize = 50;

/// The problems found so far.
#[derive(Default)]
pub(crate) struct Findings {
    found: Vec<(Option<Site>, Problem)>,
    errors: usize,
}

impl Findings {
    pub fn report(&mut self, site: impl Into<Option<Site>>, problem: Problem) {
        let site = site.into();
        let same = |(known_site, known): &(Option<Site>, Problem)| {
            *known_site == site && known.location == problem.location && known.message == problem.message
        };
        let count = if problem.warning { self.found.len() - self.errors } else { self.errors };
        if count < MAX_FINDINGS && !self.found.iter().any(same) {
            self.errors += usize::from(!problem.warning);
            self.found.push((site, problem));
        }
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Whether to stop looking, which bounds the time spent on a file that is no mDSL at all.
    pub fn is_full(&self) -> bool {
        self.errors == MAX_FINDINGS
    }

    pub fn into_diagnostics(mut self, sources: &Sources) -> Vec<Diagnostic> {
        self.found.sort_by_key(|(site, _)| *site);
        if self.found.len() - self.errors == MAX_FINDINGS {
            self.found.push((None, Problem::new(format!("only {MAX_FINDINGS} warnings are shown")).as_warning()));
        }
        if self.is_full() {
            self.found.push((None, Problem::new(format!("stopped after {MAX_FINDINGS} errors"))));
        }
        self.found.iter().map(|(site, problem)| problem.diagnostic(site.map(|site| sources.locate(site)))).collect()
    }
}
