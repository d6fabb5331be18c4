//! Archived tuples as RDF: for export, and for queries that have been rewritten to SPARQL.

use super::graph::{Graph, MAX_TRIPLES, canonical};
use super::logic::is_logic;
use super::ontology::Loader;
use super::term;
use dsm_runtime::rdf::{NAMESPACE, SQRT, event_iri, field_iri};
use dsm_runtime::tuple::{Batch, Tuple};
use dsm_runtime::{Error, Problem, Result, Schema, Type, Value};
use oxigraph::model::{Literal, NamedNode, Term, Triple};
use spareval::{QueryEvaluator, QueryResults};
use spargebra::SparqlParser;
use std::io::Write;
use std::path::PathBuf;

/// Gives the tuples of one stream and schema their triples.
pub struct Describer {
    stream: String,
    schema: Schema,
    /// Of the stream, the number and each field.
    properties: Vec<NamedNode>,
}

impl Describer {
    /// `stream` is what queries know the archive by.
    pub fn new(stream: &str, schema: &Schema) -> Self {
        let own = ["stream", "sequence", "timestamp"].map(|name| format!("{NAMESPACE}{name}"));
        let properties = own.into_iter().chain(schema.payload().iter().map(|field| field_iri(&field.name)));
        Self {
            stream: stream.into(),
            schema: schema.clone(),
            properties: properties.map(NamedNode::new_unchecked).collect(),
        }
    }

    /// A null has no triple. Times and durations are milliseconds, since SPARQL has no arithmetic on its own types for them.
    fn triples(&self, number: u64, tuple: Tuple<'_>) -> Vec<Triple> {
        let event = NamedNode::new_unchecked(event_iri(&self.stream, number));
        let own = [Literal::from(self.stream.as_str()), Literal::from(number)].map(|literal| Some(literal.into()));
        let fields = tuple.values(&self.schema).zip(self.schema.fields()).map(|(value, field)| match value {
            Value::Time(ms) | Value::Duration(ms) => Some(Literal::from(ms).into()),
            value => term::from_value(&value, field.ty)
                .filter(|term| !term.is_blank_node())
                .or_else(|| term::from_value(&value, Type::String)),
        });
        let triple =
            |(property, value): (&NamedNode, Option<Term>)| Some(Triple::new(event.clone(), property.clone(), value?));
        self.properties.iter().zip(own.into_iter().chain(fields)).filter_map(triple).collect()
    }

    /// Appends a tuple in N-Triples.
    pub fn write(&self, number: u64, tuple: Tuple<'_>, text: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        self.triples(number, tuple).iter().for_each(|triple| drop(writeln!(text, "{triple} .")));
    }
}

/// Ontologies and events in one graph.
pub struct Events(Graph);

impl Events {
    /// It starts as what these files say, with what follows.
    pub fn new(ontologies: &[PathBuf]) -> Result<Self, Problem> {
        let files: Vec<PathBuf> = ontologies.iter().filter(|path| !is_logic(path)).cloned().collect();
        let ((graph, _), _) = Loader::default().read(&files)?;
        Ok(Self(std::sync::Arc::unwrap_or_clone(graph)))
    }

    /// Adds a tuple.
    pub fn add(&mut self, describer: &Describer, number: u64, tuple: Tuple<'_>) -> Result<()> {
        if self.0.is_full() {
            return Err(Error::new(format!(
                "the SPARQL engine holds at most {MAX_TRIPLES} triples; narrow the `RANGE`"
            )));
        }
        for triple in describer.triples(number, tuple) {
            self.0.insert(Triple { object: canonical(triple.object), ..triple });
        }
        self.0.infer();
        Ok(())
    }

    /// Appends all that it holds in N-Triples, sorted.
    pub fn write(&self, text: &mut Vec<u8>) {
        let statements = self.0.triples([None; 3]).into_iter();
        let mut lines: Vec<String> = statements.map(|[s, p, o]| format!("{s} {p} {o} .\n")).collect();
        lines.sort_unstable();
        text.extend(lines.iter().flat_map(|line| line.bytes()));
    }

    /// Runs a `SELECT` that has a variable for each of these fields.
    pub fn select(&self, query: &str, schema: &Schema) -> Result<Batch> {
        let failed = |error: &dyn std::fmt::Display| Error::new(format!("the SPARQL engine failed: {error}"));
        let query = SparqlParser::new().parse_query(query).map_err(|error| failed(&error))?;
        let root = |terms: &[Term]| {
            Some(Literal::from(term::to_value(terms.first()?, Type::Float)?.as_float()?.sqrt()).into())
        };
        let evaluator = QueryEvaluator::new().with_custom_function(NamedNode::new_unchecked(SQRT), root);
        let QueryResults::Solutions(solutions) =
            evaluator.prepare(&query).execute(self.0.view()).map_err(|error| failed(&error))?
        else {
            return Err(failed(&"the query is no `SELECT`"));
        };
        let mut rows = Batch::default();
        for solution in solutions {
            let solution = solution.map_err(|error| failed(&error))?;
            let mut values = schema.fields().iter().enumerate().map(|(at, field)| {
                let term = solution.get(at)?;
                match field.ty {
                    Type::Time => term::to_value(term, Type::Int)?.as_int().map(Value::time),
                    Type::Duration => term::to_value(term, Type::Int)?.as_int().map(Value::Duration),
                    ty => term::to_value(term, ty),
                }
            });
            let ts = values.next().flatten().and_then(|ts| ts.as_int()).ok_or_else(|| failed(&"a row has no time"))?;
            let mut writer = rows.write(schema, ts);
            values.for_each(|value| _ = writer.push(&value.unwrap_or_default()));
        }
        Ok(rows)
    }
}
