//! `swrl`: tags each tuple with what rules conclude about it.
//!
//! [`parse`] and [`rdf`] read the rules, [`program`] orders their atoms, [`engine`] and [`entail`] chain them, and [`tags`]
//! reads the results.

mod builtins;
mod cardinality;
mod definitions;
mod engine;
mod entail;
mod layer;
mod parse;
mod program;
mod rdf;
mod rule;
mod tags;

use super::logic::{self, EvaluationError, Facts, NameResolver, Node, RuleSource, TupleIndividual};
use super::{Ontology, Store};
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{
    Args, Context, Declaration, Kind, Operator, Output, Parameter, Plan, Problem, Result, Schema, Timing,
};
use engine::Reasoner;
use program::Program;
use rule::Rule;
use std::sync::Arc;
use tags::Conclusion;

pub use rdf::NAMESPACE;

const MAX_RULES: usize = 1000;

pub fn declare() -> Declaration {
    let imported =
        "Runs the rules of imported `.swrl` files and ontologies as well as the body's. Without a body it always does.";
    Declaration::new("swrl", "Tags each tuple with what SWRL rules conclude about it.", plan)
        .details(include_str!("help.md"))
        .with(Parameter::new("rules", Kind::Body, "The rules, each `atom ^ atom -> atom`.").foreign().positional())
        .with(Parameter::new("imported", Kind::Bool, imported).default("false"))
        .with(logic::about())
        .with(Parameter::new("tags", Kind::Names, "The conclusions that become tags; by default, all."))
        .example("judged = swrl({ swrlb:greaterThan($co2, 1000) -> Stuffy(this) }, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let subject = TupleIndividual::new(args)?;
    let names = NameResolver::new(args);
    let program = Program::new(rules(args, &names)?, names.properties_of_fields(), Some(args.input()))?;
    let tags = tags::tags(&program.rules, args)?;
    let output = Schema::new(args.input().payload().iter().chain(tags.iter().map(|tag| &tag.field)).cloned())?;
    let swrl = Swrl {
        subject,
        engine: Reasoner::new(program),
        tags,
        store: Arc::default(),
        facts: Facts::of_store(Arc::default()),
    };
    Ok(Plan::operator(swrl, [output]).reads(crate::ontology::RESOURCE).stateless().named_fields_only())
}

fn rules(args: &Args<'_>, names: &NameResolver<'_>) -> Result<Vec<Rule>, Problem> {
    let mut used = parse::UsedPredicates::default();
    let mut rules = Vec::new();
    let texts = RuleSource::texts(args, "rules", "swrl");
    for origin in &texts {
        rules.extend(parse::rules(origin, names, &mut used).map_err(|problem| origin.blame(problem))?);
    }
    let ontology = args.resource::<Ontology>();
    if let Some(ontology) = ontology.filter(|_| RuleSource::takes_imports(args, "rules")) {
        let found = rdf::rules(&mut Facts::of_files(ontology))?;
        found.iter().for_each(|rule| args.depends_on(rule.fingerprint()));
        rules.extend(found);
    }
    used.check(&rules, names)?;
    if rules.is_empty() {
        let hint = "write them in braces, or import a `.swrl` file or an ontology that has some";
        return Err(Problem::new("`swrl` has no rules").hint(hint));
    }
    if rules.len() > MAX_RULES {
        return Err(Problem::new(format!("`swrl` can run at most {MAX_RULES} rules")));
    }
    Ok(rules)
}

struct Swrl {
    subject: TupleIndividual,
    engine: Reasoner,
    tags: Vec<Conclusion>,
    store: Arc<Store>,
    facts: Facts<'static>,
}

impl Swrl {
    fn conclusions(&mut self) -> Result<Vec<Vec<Node>>, EvaluationError> {
        if self.facts.refresh() {
            self.engine.forget(&self.store);
        }
        let mut fact_base = self.engine.run(&mut self.facts, &self.subject)?;
        self.tags.iter().map(|tag| tag.values(&mut fact_base)).collect()
    }
}

impl Operator for Swrl {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.store = Store::of(context);
        self.facts = Facts::of_store(self.store.clone());
        Ok(())
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        dsm_runtime::heartbeat();
        self.subject.read(tuple);
        let conclusions = match self.conclusions() {
            Ok(conclusions) => conclusions,
            Err(EvaluationError::Store(error)) if error.is_outage() => {
                out.reporter().warn("unanswered", || format!("{error}, so its tags are null"));
                Vec::new()
            }
            Err(fault) => return out.reject(tuple, self.subject.schema(), &fault.to_string()),
        };
        let values: Vec<_> =
            self.tags.iter().zip(&conclusions).map(|(tag, nodes)| tag.to_field(nodes, out.reporter())).collect();
        let mut writer = out.emit(0);
        writer.extend(tuple, self.subject.schema());
        values.into_iter().for_each(|value| _ = writer.push(&value));
        Ok(())
    }
}
