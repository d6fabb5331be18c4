//! The store in this process: the graph of the files, and the edits that updates have made to it.

use super::graph::{Graph, MAX_TRIPLES, Overlay, Rule, View, canonical};
use super::sparql::{simplify_class_paths, simplify_class_paths_in};
use super::{Answer, Backend};
use dsm_runtime::rdf::EVENT;
use dsm_runtime::state::Saved;
use dsm_runtime::{Error, Result};
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::{BlankNode, NamedNodeRef, NamedOrBlankNode, Quad, Term, Triple};
use parking_lot::RwLock;
use spareval::{DeleteInsertQuad, QueryEvaluator, QueryResults};
use spargebra::term::GraphName;
use spargebra::{GraphUpdateOperation, Query, Update};
use std::collections::HashMap;
use std::sync::Arc;

/// The most solutions of a query, and the most triples that one update names.
const MAX_RESULTS: usize = 1_000_000;
/// The most triples that updates have added or taken from the files'.
const MAX_EDITS: usize = 1_000_000;

#[derive(Default)]
pub struct Embedded(RwLock<Contents>);

#[derive(Default)]
struct Contents {
    graph: Arc<Graph>,
    /// The hash of the files that the graph began as.
    files: Option<u64>,
    edits: HashMap<Triple, Edit>,
    /// For each edit that differs from the last save, what that holds. None before the first.
    unsaved: Option<HashMap<Triple, Option<bool>>>,
    /// How many blank nodes updates have made.
    blanks: u64,
    /// The edits came from a checkpoint, and the graph lacks them.
    restored: bool,
}

#[derive(Clone, Copy)]
struct Edit {
    /// It was inserted, rather than deleted.
    present: bool,
    in_files: bool,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(format!("the store cannot do this: {error}"))
}

fn gather<T, E: std::fmt::Display>(results: impl Iterator<Item = Result<T, E>>) -> Result<Vec<T>> {
    let all = results.take(MAX_RESULTS + 1).collect::<Result<Vec<T>, E>>().map_err(failed)?;
    if all.len() > MAX_RESULTS { Err(failed(format_args!("there are over {MAX_RESULTS} results"))) } else { Ok(all) }
}

fn answer(query: &Query, view: View<'_>) -> Result<Answer> {
    let query = simplify_class_paths(query);
    let results = QueryEvaluator::new().prepare(&query).execute(view).map_err(failed)?;
    Ok(match results {
        QueryResults::Boolean(holds) => Answer::Boolean(holds),
        QueryResults::Graph(triples) => Answer::Triples(gather(triples)?),
        QueryResults::Solutions(solutions) => {
            let variables = solutions.variables().to_vec();
            let rows =
                solutions.map(|row| row.map(|row| variables.iter().map(|name| row.get(name).cloned()).collect()));
            Answer::Solutions { rows: gather(rows)?, variables }
        }
    })
}

impl Backend for Embedded {
    fn query(&self, query: &Query) -> Result<Answer> {
        answer(query, self.0.read().graph.view())
    }

    fn update(&self, update: &Update) -> Result<bool> {
        let mut state = self.0.write();
        let mut changed = false;
        for operation in &update.operations {
            let mut edits = state.edits_of(operation, update)?;
            let adds = edits.iter().any(|(present, triple)| *present && !state.graph.is_stated(triple));
            let grows = adds && edits.iter().all(|(present, triple)| *present || !state.graph.is_stated(triple));
            if adds && state.graph.is_full() || grows && state.edits.len() >= MAX_EDITS {
                return Err(failed(format_args!(
                    "it holds at most {MAX_EDITS} asserted triples, and {MAX_TRIPLES} in all"
                )));
            }
            // Deletions come first, so a triple that is both deleted and inserted stays.
            state.name_blanks(&mut edits);
            let mut outcome = HashMap::new();
            edits.iter().for_each(|(present, triple)| *outcome.entry(triple).or_insert(false) |= present);
            let effective = edits.iter().filter(|(present, triple)| outcome[triple] == *present);
            effective.for_each(|(present, triple)| state.edit(triple, *present));
            changed |= state.infer();
        }
        Ok(changed)
    }

    fn matching(&self, pattern: [Option<&Term>; 3]) -> Result<Vec<[Term; 3]>> {
        Ok(self.0.read().graph.triples(pattern))
    }
}

impl Contents {
    /// The triples that an operation inserts (true) and deletes.
    fn edits_of(&self, operation: &GraphUpdateOperation, update: &Update) -> Result<Vec<(bool, Triple)>> {
        let edit = |present, subject: NamedOrBlankNode, predicate, object, in_default_graph| match in_default_graph {
            true => Ok((present, Triple { subject, predicate, object: canonical(object) })),
            false => Err("it has no named graphs".to_string()),
        };
        match operation {
            GraphUpdateOperation::InsertData { data } => gather(data.iter().cloned().map(|quad| {
                edit(true, quad.subject, quad.predicate, quad.object, quad.graph_name == GraphName::DefaultGraph)
            })),
            GraphUpdateOperation::DeleteData { data } => gather(data.iter().cloned().map(|quad| {
                let in_default_graph = quad.graph_name == GraphName::DefaultGraph;
                edit(false, quad.subject.into(), quad.predicate, quad.object.into(), in_default_graph)
            })),
            GraphUpdateOperation::DeleteInsert { delete, insert, using, pattern } => {
                let pattern = simplify_class_paths_in(pattern, operation);
                let evaluator = QueryEvaluator::new();
                let base = update.base_iri.clone();
                let prepared =
                    evaluator.prepare_delete_insert(delete.clone(), insert.clone(), base, using.clone(), &pattern);
                gather(prepared.execute(self.graph.view()).map_err(failed)?.map(|quad| {
                    let (present, Quad { subject, predicate, object, graph_name }) = match quad {
                        Ok(DeleteInsertQuad::Insert(quad)) => (true, quad),
                        Ok(DeleteInsertQuad::Delete(quad)) => (false, quad),
                        Err(error) => return Err(error.to_string()),
                    };
                    edit(present, subject, predicate, object, graph_name.is_default_graph())
                }))
            }
            _ => Err(failed("it takes only INSERT and DELETE")),
        }
    }

    /// The evaluator names new blank nodes at random. These names are the same on every run.
    fn name_blanks(&mut self, edits: &mut [(bool, Triple)]) {
        let mut names = HashMap::new();
        let mut rename = |blank: &mut BlankNode| {
            if !self.graph.knows(blank.as_ref().into()) {
                let number = names.entry(blank.clone()).or_insert_with(|| {
                    self.blanks += 1;
                    self.blanks
                });
                *blank = BlankNode::new_unchecked(format!("new{number}"));
            }
        };
        for (_, triple) in edits {
            if let NamedOrBlankNode::BlankNode(blank) = &mut triple.subject {
                rename(blank);
            }
            if let Term::BlankNode(blank) = &mut triple.object {
                rename(blank);
            }
        }
    }

    /// Inserts or deletes a triple. What follows is left to [`infer`](Self::infer).
    fn edit(&mut self, triple: &Triple, present: bool) {
        let old = self.edits.get(triple).copied();
        let stated = self.graph.is_stated(triple);
        let in_files = old.map_or(stated, |edit| edit.in_files);
        self.record(triple, (present || in_files).then_some(Edit { present, in_files }));
        match (stated, present) {
            (false, true) => _ = Arc::make_mut(&mut self.graph).insert(triple.clone()),
            (true, false) => Arc::make_mut(&mut self.graph).remove(triple),
            _ => {}
        }
    }

    /// Gives whether any answer has changed. A graph that is still shared has had no edit.
    fn infer(&mut self) -> bool {
        Arc::get_mut(&mut self.graph).is_some_and(Graph::infer)
    }

    fn record(&mut self, triple: &Triple, edit: Option<Edit>) {
        let old = match edit {
            Some(edit) => self.edits.insert(triple.clone(), edit),
            None => self.edits.remove(triple),
        };
        if let Some(unsaved) = &mut self.unsaved {
            let saved = unsaved.remove(triple).unwrap_or(old.map(|edit| edit.present));
            if saved != edit.map(|edit| edit.present) {
                unsaved.insert(triple.clone(), saved);
            }
        }
    }
}

impl Embedded {
    pub fn query_given(&self, query: &Query, triples: Vec<Triple>) -> Result<Answer> {
        let state = self.0.read();
        let overlay = Overlay::new(&state.graph, triples, NamedNodeRef::new_unchecked(EVENT));
        let too_many = || failed(format_args!("over {} triples follow from one tuple", Overlay::MAX_TRIPLES));
        answer(query, overlay.ok_or_else(too_many)?.over(&state.graph))
    }

    pub fn graph(&self) -> Arc<Graph> {
        self.0.read().graph.clone()
    }

    pub fn definitions(&self) -> Arc<[Rule<Term>]> {
        self.0.read().graph.definitions()
    }

    /// Starts from the graph of other files, and makes the edits again. Gives false if the files are the same.
    pub fn install(&self, files: Option<(Arc<Graph>, u64)>) -> bool {
        let mut state = self.0.write();
        let (graph, files) = files.unzip();
        if !std::mem::take(&mut state.restored) && state.files == files {
            return false;
        }
        state.graph = graph.unwrap_or_default();
        state.files = files;
        let mut edits: Vec<_> = state.edits.iter().map(|(triple, edit)| (triple.clone(), edit.present)).collect();
        edits.sort_by_cached_key(|(triple, _)| triple.to_string());
        for (triple, present) in edits {
            let in_files = state.graph.is_stated(&triple);
            state.record(&triple, Some(Edit { present, in_files }));
            state.edit(&triple, present);
        }
        state.infer();
        true
    }

    /// A row's key is a triple in N-Triples, and its value says whether it was inserted or deleted.
    pub fn save(&self, whole: bool) -> Result<Option<Saved>> {
        let mut state = self.0.write();
        if state.edits.is_empty() && state.unsaved.is_none() {
            return Ok(None);
        }
        let unsaved = state.unsaved.replace(HashMap::new()).filter(|_| !whole);
        let row = |triple: &Triple| {
            (triple.to_string().into_bytes(), state.edits.get(triple).map(|edit| vec![u8::from(edit.present)]))
        };
        let rows = match &unsaved {
            Some(unsaved) => unsaved.keys().map(row).collect(),
            None => state.edits.keys().map(row).collect(),
        };
        Ok(Some(Saved { head: postcard::to_stdvec(&state.blanks)?, whole: unsaved.is_none(), rows }))
    }

    /// The edits take effect with the next [`install`](Self::install).
    pub fn restore(&self, saved: &Saved) -> Result<()> {
        let mut edits = HashMap::new();
        for (key, value) in saved.rows.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            let line = [key, &b" ."[..]].concat();
            let quad = RdfParser::from_format(RdfFormat::NTriples).lenient().for_slice(&line).next();
            let triple = quad.and_then(Result::ok).ok_or_else(|| Error::new("a saved triple cannot be read"))?.into();
            edits.insert(triple, Edit { present: *value == [1], in_files: false });
        }
        let blanks = postcard::from_bytes(&saved.head)?;
        *self.0.write() =
            Contents { edits, blanks, unsaved: Some(HashMap::new()), restored: true, ..Contents::default() };
        Ok(())
    }
}
