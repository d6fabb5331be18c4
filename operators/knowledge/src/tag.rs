//! `tag` and `sparql`: add what the store knows to each tuple.

use super::cache::Cache;
use super::sparql::Template;
use super::{Answer, Store, term};
use dsm_runtime::expr::Syntax;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Reader, Tuple, Tuples, Writer};
use dsm_runtime::{
    Args, Context, Declaration, Field, Kind, Operator, Output, Parameter, Plan, Problem, Reporter, Result, Schema,
    Timing, Type, Value,
};
use oxigraph::model::{Term, Variable};
use spargebra::Query;
use spargebra::algebra::{Expression, GraphPattern, OrderExpression};
use std::sync::Arc;

pub fn declare() -> Declaration {
    Declaration::new("tag", "Adds what the semantic store knows about each tuple.", plan)
        .details("`SELECT` adds a field for each variable, and `ASK` passes the tuples for which it holds. `$name` is the tuple's field. See [Knowledge](knowledge.md).")
        .with(query())
        .with_all(options())
        .example("placed = tag({ SELECT ?floor WHERE { ?r rdfs:label $room ; <urn:home:on> ?floor } }, air);")
}

pub fn declare_sparql() -> Declaration {
    let found = "The bool field that says whether there was a solution.";
    Declaration::new("sparql", "As `tag`, with a field that says whether there was a solution.", plan)
        .details("A variable may be written `?\"name\"`. With `ASK`, every tuple passes.")
        .with(query())
        .with(Parameter::new("found", Kind::Expr, found).positional().required())
        .with_all(options())
        .example("result = sparql({ SELECT ?\"r\" WHERE { ?\"r\" rdfs:label $room } }, result.known, air);")
}

fn query() -> Parameter {
    Parameter::new("query", Kind::Body, "A SPARQL `SELECT` or `ASK`.").foreign().positional().required()
}

fn options() -> [Parameter; 3] {
    [
        Parameter::new("all", Kind::Bool, "Emits a tuple for each solution, not only for the first.").default("false"),
        Parameter::new("required", Kind::Bool, "Drops a tuple that has no solution, as `ASK` does.").default("false"),
        Parameter::new("cache", Kind::Int, "The most answers to remember; 0 asks the store for every tuple.")
            .default("10000"),
    ]
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let mut template = Template::query(args, "query")?;
    let input = args.input().clone();
    let blame = |problem: Problem| problem.in_parameter("query");
    let is_ask = matches!(template.parsed, Query::Ask { .. });
    let variables = match &mut template.parsed {
        Query::Select { pattern, .. } => {
            let variables = order_fully(pattern);
            if !args.flag("all") {
                *pattern = first_only(std::mem::take(pattern));
            }
            variables
        }
        Query::Ask { .. } => Vec::new(),
        _ => return Err(blame(Problem::new("expected `SELECT` or `ASK`"))),
    };
    let field = |name: &str| {
        let usual = if template.summary.subjects.contains(name) { Type::Iri } else { Type::String };
        Field::tag(name, args.declared_type(name).unwrap_or(usual))
    };
    let mut tags: Vec<Field> = variables.iter().map(|variable| field(variable.as_str())).collect();
    if let Some(found) = args.snippet("found") {
        let name = if let Syntax::Name(path) = &found.ast.syntax { path.last() } else { None };
        tags.push(Field::tag(
            name.ok_or_else(|| found.blame(Problem::new("expected the name of a field")))?,
            Type::Bool,
        ));
    }
    if let Some(Field { name, .. }) = tags.iter().find(|tag| input.index_of(&tag.name).is_some()) {
        let problem = Problem::new(format!("the stream already has a field `{name}`"));
        return Err(blame(problem.hint(format!("give the tag another name; the field's value is `${name}`"))));
    }
    let output = Schema::new(input.payload().iter().chain(&tags).cloned())?;
    let limit = args.count("cache", 0..=1 << 24)?.filter(|_| !template.summary.volatile).unwrap_or(0);
    let says_found = args.snippet("found").is_some();
    let tag = Tag {
        reader: Reader::first(&input, template.key.reach()),
        key: template.key.clone(),
        cache: Cache::new(limit),
        fresh: Vec::new(),
        question: TagQuery {
            template,
            variables,
            input,
            tags: Schema::new(tags)?,
            is_ask,
            says_found,
            required: args.flag("required"),
            store: Arc::default(),
        },
    };
    Ok(Plan::operator(tag, [output]).reads(crate::ontology::RESOURCE).stateless().named_fields_only())
}

/// Orders by the selected variables after any `ORDER BY`, so that the store's own order never shows. Gives them.
fn order_fully(pattern: &mut GraphPattern) -> Vec<Variable> {
    match pattern {
        GraphPattern::Slice { inner, .. } | GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } => {
            order_fully(inner)
        }
        GraphPattern::Project { inner, variables } => {
            let keys = variables.iter().map(|variable| OrderExpression::Asc(Expression::Variable(variable.clone())));
            match &mut **inner {
                GraphPattern::OrderBy { expression, .. } => expression.extend(keys),
                _ if variables.is_empty() => {}
                other => {
                    *other =
                        GraphPattern::OrderBy { inner: Box::new(std::mem::take(other)), expression: keys.collect() }
                }
            }
            variables.clone()
        }
        _ => Vec::new(),
    }
}

fn first_only(pattern: GraphPattern) -> GraphPattern {
    match pattern {
        GraphPattern::Slice { inner, start, length } => {
            GraphPattern::Slice { inner, start, length: Some(length.unwrap_or(1).min(1)) }
        }
        other => GraphPattern::Slice { inner: Box::new(other), start: 0, length: Some(1) },
    }
}

struct Tag {
    reader: Reader,
    key: Key,
    /// An answer is a tuple of tags for each solution, ready to be copied.
    cache: Cache,
    fresh: Vec<u8>,
    question: TagQuery,
}

struct TagQuery {
    template: Template<Query>,
    variables: Vec<Variable>,
    input: Schema,
    tags: Schema,
    is_ask: bool,
    /// The last tag says whether there was a solution.
    says_found: bool,
    required: bool,
    store: Arc<Store>,
}

impl TagQuery {
    #[inline(never)]
    fn ask(&self, key: &[u8], answer: &mut Vec<u8>, reporter: &Reporter) -> Result<()> {
        answer.clear();
        let Some(query) = self.template.bind_key(key) else { return Ok(()) };
        reporter.count("queries", 1);
        let (variables, rows) = match self.store.query(&query)? {
            Answer::Solutions { variables, rows } => (variables, rows),
            Answer::Boolean(true) => (Vec::new(), vec![Vec::new()]),
            Answer::Boolean(false) | Answer::Triples(_) => return Ok(()),
        };
        for row in rows {
            let mut writer = Writer::new(answer, &self.tags, 0);
            for (variable, field) in self.variables.iter().zip(self.tags.payload()) {
                let term = variables.iter().position(|name| name == variable).and_then(|at| row.get(at)?.as_ref());
                writer.push(&term.map_or(Value::Null, |term| convert(term, field, reporter)));
            }
            if self.says_found {
                writer.push(&Value::Bool(true));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn emit(&self, tuple: Tuple<'_>, key: &[u8], answer: &[u8], out: &mut Output) {
        if self.is_ask && !self.says_found {
            return out.pass_if(!answer.is_empty(), 0, tuple);
        }
        for tags in Tuples::new(answer) {
            out.emit(0).extend(tuple, &self.input).extend(tags, &self.tags);
        }
        if answer.is_empty() && !self.required {
            self.emit_unmatched(tuple, key, out);
        }
    }

    #[cold]
    fn emit_unanswered(&self, tuple: Tuple<'_>, outage: &dsm_runtime::Error, out: &mut Output) {
        let filters = self.required || self.is_ask && !self.says_found;
        let effect = if filters { "a tuple does not pass" } else { "its tags are null" };
        out.reporter().warn("unanswered", || format!("{outage}, so {effect}"));
        if !filters {
            out.emit(0).extend(tuple, &self.input);
        }
    }

    #[cold]
    fn emit_unmatched(&self, tuple: Tuple<'_>, key: &[u8], out: &mut Output) {
        if !self.is_ask {
            let message = || format!("no solution for {}, so its tags are null", self.template.key.to_json(key));
            out.reporter().warn("unmatched", message);
        }
        let mut writer = out.emit(0);
        writer.extend(tuple, &self.input);
        if self.says_found {
            self.variables.iter().for_each(|_| _ = writer.null());
            writer.push(&Value::Bool(false));
        }
    }
}

fn convert(term: &Term, field: &Field, reporter: &Reporter) -> Value<'static> {
    term::to_value(term, field.ty).unwrap_or_else(|| {
        reporter
            .warn("unconverted", || format!("{term} is not {}, so `{}` is null", field.ty.with_article(), field.name));
        Value::Null
    })
}

impl Operator for Tag {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.question.store = Store::of(context);
        Ok(())
    }

    #[inline]
    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        let key = self.key.of(&self.reader.read(tuple));
        let question = &self.question;
        if let Some(answer) = self.cache.get(question.store.version(), key) {
            question.emit(tuple, key, answer, out);
            return Ok(());
        }
        if let Err(error) = question.ask(key, &mut self.fresh, out.reporter()) {
            if error.is_outage() {
                question.emit_unanswered(tuple, &error, out);
                return Ok(());
            }
            return out.reject(tuple, &question.input, &error.to_string());
        }
        let evicted = self.cache.put(key, &self.fresh);
        if evicted > 0 {
            out.reporter()
                .warn_of("uncached", evicted as u64, || "its cache is full, which slows it; see `cache:`".into());
        }
        question.emit(tuple, key, &self.fresh, out);
        Ok(())
    }
}
