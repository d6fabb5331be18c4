//! Where in the source each part of a network came from.

use crate::source::Site;
use dsm_runtime::{Place, Problem, Subject};
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Origin {
    pub site: Site,
    /// The runtime was given this very text, so its spans count from the start of the site.
    pub verbatim: bool,
}

impl From<Site> for Origin {
    fn from(site: Site) -> Self {
        Self { site, verbatim: false }
    }
}

#[derive(Default)]
pub struct Origins(HashMap<(Subject, Place), Origin>);

impl Origins {
    pub fn note(&mut self, subject: Subject, place: Place, origin: impl Into<Origin>) {
        self.0.insert((subject, place), origin.into());
    }

    /// The narrowest site known for a problem. One in a parameter that was left to its default falls on the operator.
    pub fn find(&self, problem: &Problem) -> Option<Site> {
        let get = |place: &Place| self.0.get(&(problem.subject.clone(), place.clone()));
        match get(&problem.place) {
            Some(Origin { site, verbatim: true }) => Some(site.narrowed(problem.span.as_ref())),
            origin => origin.or_else(|| get(&Place::Whole)).map(|origin| origin.site),
        }
    }
}
