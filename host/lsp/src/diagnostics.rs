//! The errors and warnings of one document.

use crate::uri::path_of;
use crate::workspace::{View, Workspace};
use dsm_diagnostics::Severity;
use dsm_mdsl::analysis::Finding;
use lsp_types::{Diagnostic, DiagnosticSeverity, Message, Range, Uri};

pub fn of(workspace: &mut Workspace, uri: &Uri) -> Vec<Diagnostic> {
    let path = path_of(uri);
    let analysis = workspace.analysis(&workspace.main_file(&path));
    let Some(view) = View::of(analysis.clone(), &path) else {
        return analysis.findings.iter().map(|finding| diagnostic(finding, Range::default(), true)).collect();
    };
    let lines = view.lines();
    let placed = |finding: &Finding| {
        let Some(own) = finding.sites.first() else { return Some(diagnostic(finding, Range::default(), false)) };
        let is_error = finding.diagnostic.severity == Severity::Error;
        // An error in another file is shown at the call or the import that leads there.
        let here = finding.sites.iter().copied().find(|site| site.file == view.file);
        let site = here.or_else(|| analysis.import_of(own.file, view.file).filter(|_| is_error));
        let is_elsewhere = own.file != view.file || finding.diagnostic.used_at.is_some();
        match site {
            Some(site) => Some(diagnostic(finding, lines.range(site.start..site.end), is_elsewhere)),
            // The tests beside a network cannot run while it has an error.
            None if is_error && view.file != 0 => Some(diagnostic(finding, Range::default(), true)),
            None => None,
        }
    };
    analysis.findings.iter().filter_map(placed).collect()
}

fn diagnostic(Finding { diagnostic: found, .. }: &Finding, range: Range, is_elsewhere: bool) -> Diagnostic {
    let place = found.location.as_ref().filter(|_| is_elsewhere).map(|place| format!("{place}: ")).unwrap_or_default();
    let hint = found.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    let severity = match found.severity {
        Severity::Error => DiagnosticSeverity::Error,
        Severity::Warning => DiagnosticSeverity::Warning,
    };
    Diagnostic {
        range,
        severity: Some(severity),
        code: None,
        code_description: None,
        source: Some("dsm".into()),
        message: Message::String(format!("{place}{}{hint}", found.message)),
        tags: None,
        related_information: None,
        data: None,
    }
}
