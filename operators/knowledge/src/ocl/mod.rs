//! `ocl`: parts the tuples that satisfy invariants from those that break one.
//!
//! [`parse`] and [`calls`] read and check the text, into the tree of [`syntax`] that [`evaluate`] walks.

mod calls;
mod evaluate;
mod parse;
mod syntax;

use super::Store;
use super::logic::{self, EvaluationError, Facts, NameResolver, RuleSource, TupleIndividual};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Args, Context, Declaration, Field, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing, Type,
    Value,
};
use evaluate::Evaluator;
use std::sync::Arc;
use syntax::Invariant;

pub fn declare() -> Declaration {
    let imported =
        "Checks the invariants of imported `.ocl` files as well as the body's. Without a body it always does.";
    Declaration::new("ocl", "Checks OCL invariants on each tuple, navigating into the semantic store.", plan)
        .details(include_str!("help.md"))
        .with(
            Parameter::new("invariants", Kind::Body, "The invariants, each `inv name: condition`.")
                .foreign()
                .positional(),
        )
        .with(Parameter::new("imported", Kind::Bool, imported).default("false"))
        .with(logic::about())
        .example("ok, broken = ocl({ inv plausible: co2 >= 300 and co2 < 10000 }, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let subject = TupleIndividual::new(args)?;
    let names = NameResolver::new(args);
    let mut invariants = Vec::new();
    for origin in RuleSource::texts(args, "invariants", "ocl") {
        names.read(&origin, parse::invariants(origin.text(), &names, args.is_given("about"), &mut invariants))?;
    }
    if invariants.is_empty() {
        return Err(Problem::new("`ocl` has no invariants").hint("write `{ inv name: … }`, or import an `.ocl` file"));
    }
    let verdict = [Field::new("invariant", Type::String), Field::new("undefined", Type::Bool)];
    let broken = Schema::new(args.input().payload().iter().cloned().chain(verdict))?;
    let ocl = Ocl { subject, invariants, store: Facts::of_store(Arc::default()) };
    Ok(Plan::operator(ocl, [args.input().clone(), broken])
        .reads(crate::ontology::RESOURCE)
        .stateless()
        .named_fields_only())
}

struct Ocl {
    subject: TupleIndividual,
    invariants: Vec<Invariant>,
    store: Facts<'static>,
}

impl Operator for Ocl {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.store = Facts::of_store(Store::of(context));
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        dsm_runtime::heartbeat();
        self.subject.read(tuple);
        self.store.refresh();
        let mut evaluator = Evaluator::new(&mut self.store, &self.subject.this, &self.subject.fields);
        let mut broken = Vec::new();
        for invariant in &self.invariants {
            let name = &invariant.name;
            match evaluator.check(invariant) {
                Ok(Some(true)) => {}
                Ok(verdict) => broken.push((name, verdict.is_none())),
                Err(EvaluationError::Store(error)) if error.is_outage() => {
                    out.reporter().warn("unanswered", || format!("{error}, so `{name}` is undefined"));
                    broken.push((name, true));
                }
                Err(fault) => return out.reject(tuple, self.subject.schema(), &format!("at `{name}`, {fault}")),
            }
        }
        out.pass_if(broken.is_empty(), 0, tuple);
        for (name, undefined) in broken {
            out.emit(1).extend(tuple, self.subject.schema()).text(name).push(&Value::Bool(undefined));
        }
        Ok(())
    }
}
