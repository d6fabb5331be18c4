//! A store of some files, outside any network, for the commands that serve, check and query them.

use super::load::{self, Notes};
use super::ontology::{Loader, abridged};
use super::sparql::{self, QuerySummary, StandardSparql, Walk, type_of_term};
use super::{Store, term};
use dsm_runtime::{Problem, Type, Value};
use oxigraph::model::Term;
use spargebra::Query;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct FileStore {
    pub store: Store,
    notes: Arc<Notes>,
    /// Those of the files, and the built-in ones.
    prefixes: BTreeMap<String, String>,
}

impl FileStore {
    pub fn read(files: &[PathBuf]) -> Result<Self, Problem> {
        let (graph, notes) = Loader::default().read(files)?;
        let store = Store::default();
        store.embedded.install(Some(graph));
        Ok(Self { store, prefixes: sparql::prefixes(notes.prefixes.clone()), notes })
    }

    /// A warning for each axiom that is contradicted or not used.
    pub fn all_warnings(&self) -> &[Problem] {
        &self.notes.warnings
    }

    /// The first of them, as a network shows them.
    pub fn warnings(&self) -> Vec<Problem> {
        abridged(self.all_warnings())
    }

    /// Parses a query, which can use the files' prefixes. Gives it with a warning for each class and property that the files
    /// lack. The spans of problems are in the text.
    pub fn parse(&self, text: &str) -> Result<(Query, Vec<Problem>), Problem> {
        let standard = StandardSparql::with_dollar_variables(text)?;
        let mut query = sparql::parser(&self.prefixes).parse_query(&standard.text).map_err(|error| {
            let unknown = standard.unknown_prefix(text, &self.prefixes);
            let hinted =
                unknown.map(|problem| problem.hint("no file declares it; start the query with `PREFIX name: <…>`"));
            hinted.unwrap_or_else(|| standard.explain(&error, text))
        })?;
        let mut summary = QuerySummary::default();
        query.walk(&mut summary);
        if let Some(keyword) = summary.elsewhere.or(query.dataset().map(|_| "FROM")) {
            return Err(Problem::new(format!("`{keyword}` cannot be used here")).hint("the files fill one graph"));
        }
        let graph = self.store.embedded.graph();
        let check = |what: &str, iri: &str| {
            super::ontology::check_name(&graph, &Default::default(), what, iri, |iri| self.spell(iri))
        };
        let warnings = summary.warnings(text, &self.prefixes, check);
        Ok((query, warnings))
    }

    /// The text of a file, such as that of a query.
    pub fn read_text(path: &Path) -> Result<String, Problem> {
        load::read(path)
    }

    fn spell(&self, iri: &str) -> String {
        sparql::spell(iri, &self.prefixes)
    }

    /// A term as a value of the type that suits it.
    pub fn value(term: &Term) -> Value<'static> {
        term::to_value(term, type_of_term(term)).unwrap_or_default()
    }

    /// A term for people to read: an IRI with a prefix where there is one, and a literal as its text.
    pub fn short(&self, term: &Term) -> String {
        match term {
            Term::NamedNode(iri) => self.spell(iri.as_str()),
            other => term::to_value(other, Type::String).unwrap_or_default().to_string(),
        }
    }
}
