//! Where in the source each part of a network came from.

use crate::source::{Site, Sources};
use dsm_diagnostics::Diagnostic;
use dsm_runtime::{Place, Problem, Span, Subject};
use std::collections::HashMap;
use std::sync::Arc;

/// A place in the source. If it is in the definition of an operator, it has the calls that lead there, outermost first.
#[derive(Clone, PartialEq)]
pub struct Position {
    pub site: Site,
    pub calls: Vec<Site>,
}

pub fn diagnostic(problem: &Problem, position: Option<&Position>, sources: &Sources) -> Diagnostic {
    let called_at = position.iter().flat_map(|position| &position.calls).map(|&call| sources.locate(call)).collect();
    Diagnostic { called_at, ..problem.diagnostic(position.map(|position| sources.locate(position.site))) }
}

#[derive(Clone)]
pub struct Origin {
    pub position: Position,
    /// The runtime was given the text at this site, with these parts replaced, so its spans can be followed into it.
    pub changes: Option<Vec<Change>>,
}

/// A part of the source that the runtime sees as other text.
#[derive(Clone)]
pub struct Change {
    pub site: Site,
    /// Where the other text stands in what the runtime sees.
    pub span: Span,
    /// The argument that the text is, and where in the text it starts.
    pub argument: Option<(usize, Arc<Origin>)>,
}

impl From<Site> for Origin {
    fn from(site: Site) -> Self {
        Self::whole(site, &[])
    }
}

impl Origin {
    /// Every problem falls on all of the site.
    pub fn whole(site: Site, calls: &[Site]) -> Self {
        Self { position: Position { site, calls: calls.into() }, changes: None }
    }

    /// The runtime was given the very text at the site.
    pub fn verbatim(site: Site) -> Self {
        Self { changes: Some(Vec::new()), ..site.into() }
    }

    /// Where a span of the runtime's text is in the source.
    pub fn find(&self, span: Option<&Span>) -> Position {
        let (Some(changes), Some(span)) = (&self.changes, span) else { return self.position.clone() };
        let whole = self.position.site;
        let around = changes.iter().find(|change| change.span.start <= span.start && span.end <= change.span.end);
        if let Some(Change { span: outer, argument: Some((margin, argument)), .. }) = around {
            let start = span.start.checked_sub(outer.start + margin);
            return argument.find(start.map(|start| start..start + span.len()).as_ref());
        }
        let start = match changes.iter().rfind(|change| change.span.start <= span.start) {
            Some(change) if span.start < change.span.end => change.site.start,
            Some(change) => change.site.end + span.start - change.span.end,
            None => whole.start + span.start,
        };
        let end = match changes.iter().rfind(|change| change.span.start < span.end) {
            Some(change) => change.site.end + span.end.saturating_sub(change.span.end),
            None => whole.start + span.end,
        };
        let site = if start <= end && end <= whole.end { Site { start, end, ..whole } } else { whole };
        Position { site, calls: self.position.calls.clone() }
    }
}

#[derive(Default)]
pub struct Origins(HashMap<(Subject, Place), Origin>);

impl Origins {
    pub fn note(&mut self, subject: Subject, place: Place, origin: impl Into<Origin>) {
        self.0.insert((subject, place), origin.into());
    }

    /// The narrowest place known for a problem. One in a parameter that was left to its default falls on the operator.
    pub fn find(&self, problem: &Problem) -> Option<Position> {
        let get = |place: &Place| self.0.get(&(problem.subject.clone(), place.clone()));
        let exact = get(&problem.place).map(|origin| origin.find(problem.span.as_ref()));
        exact.or_else(|| get(&Place::Whole).map(|origin| origin.find(None)))
    }
}
