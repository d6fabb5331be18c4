//! `assert`: writes to the store for each tuple.

use super::Store;
use super::sparql::Template;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Tuple};
use dsm_runtime::{Args, Context, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Timing};
use spargebra::Update;
use std::sync::Arc;

/// The operator's name in the catalogue.
pub const KIND: &str = "assert";
/// The parameter that holds its SPARQL.
pub const UPDATE: &str = "update";

pub fn declare() -> Declaration {
    Declaration::new(KIND, "Writes to the semantic store for each tuple, and passes it on.", plan)
        .details(include_str!("assert.md"))
        .with(Parameter::new(UPDATE, Kind::Body, "A SPARQL `DELETE`, `INSERT`, or both.").foreign().positional().required())
        .example("assert({ DELETE { ?r <urn:home:co2> ?old } INSERT { ?r <urn:home:co2> $co2 }\n         WHERE { ?r rdfs:label $room OPTIONAL { ?r <urn:home:co2> ?old } } }, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let template = Template::update(args, UPDATE)?;
    if template.parsed.operations.is_empty() {
        return Err(Problem::new("expected `INSERT` or `DELETE`").in_parameter(UPDATE));
    }
    let key = template.key.clone();
    let reader = Reader::first(args.input(), template.key.reach());
    Ok(Plan::operator(Assert { template, key, reader, store: Arc::default() }, [args.input().clone()])
        .writes(crate::ontology::RESOURCE)
        .named_fields_only()
        .unpartitioned("each partition would write to a store of its own"))
}

struct Assert {
    template: Template<Update>,
    key: Key,
    reader: Reader,
    store: Arc<Store>,
}

impl Operator for Assert {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.store = Store::of(context);
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        dsm_runtime::heartbeat();
        let key = self.key.of(&self.reader.read(tuple));
        match self.template.bind_key(key).map(|update| self.store.update(&update)) {
            Some(Ok(())) => {}
            Some(Err(error)) => out.reject(tuple, self.reader.schema(), &error.to_string())?,
            None => out.reporter().warn("unwritten", || {
                format!("nothing was written for {}: a field is null, or is no IRI", self.template.key.to_json(key))
            }),
        }
        out.pass(0, tuple);
        Ok(())
    }
}
