//! `tag` and `sparql`: add what the store knows to each tuple.

use super::cache::Cache;
use super::sparql::{Template, type_of_term};
use super::{Answer, Ontology, Store, term};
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
use spargebra::term::NamedNodePattern;
use std::collections::HashSet;
use std::sync::Arc;

pub fn declare() -> Declaration {
    Declaration::new("tag", "Adds what the semantic store knows about each tuple.", plan)
        .details(include_str!("tag.md"))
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

fn options() -> [Parameter; 5] {
    let one_name = "Gives what has several names, by `owl:sameAs`, under the least of them, and equal solutions once.";
    let given = "`CONSTRUCT` queries, as strings. For each tuple, the query is answered as if their triples held too.";
    [
        Parameter::new("all", Kind::Bool, "Emits a tuple for each solution, not only for the first.").default("false"),
        Parameter::new("required", Kind::Bool, "Drops a tuple that has no solution, as `ASK` does.").default("false"),
        Parameter::new("cache", Kind::Int, "The most answers to remember; 0 asks the store for every tuple.")
            .default("10000"),
        Parameter::new("one_name", Kind::Bool, one_name).default("false"),
        Parameter::new("given", Kind::Exprs, given),
    ]
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let given = given(args)?;
    let given_properties: Vec<String> = given.iter().flat_map(|given| constructed_properties(&given.parsed)).collect();
    let mut template = Template::query(args, "query", &given_properties)?;
    let types = template.types(args.resource());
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
    let known_type = |variable: &Variable| {
        let name = variable.as_str();
        let as_subject = template.summary.subjects.contains(name).then_some(Type::Iri);
        args.declared_type(name).or(as_subject).or_else(|| types.get(variable).copied())
    };
    let field = |variable: &Variable| Field::tag(variable.as_str(), known_type(variable).unwrap_or(Type::String));
    let mut tags: Vec<Field> = variables.iter().map(field).collect();
    let untyped = variables.iter().filter(|variable| known_type(variable).is_none()).cloned().collect();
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
    let templates = || std::iter::once(&template).chain(&given);
    let is_volatile = templates().any(|template| template.summary.volatile);
    let limit = args.count("cache", 0..=1 << 24)?.filter(|_| !is_volatile).unwrap_or(0);
    let mut seen = HashSet::new();
    let bound = templates().flat_map(|template| template.key.indexes()).filter(|index| seen.insert(**index));
    let key = Key::new(&input, bound.copied().collect());
    let says_found = args.snippet("found").is_some();
    let tag = Tag {
        reader: Reader::first(&input, key.reach()),
        key: key.clone(),
        cache: Cache::new(limit),
        fresh: Vec::new(),
        question: TagQuery {
            template,
            given,
            key,
            variables,
            untyped,
            one_name: args.flag("one_name"),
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

fn given(args: &Args<'_>) -> Result<Vec<Template<Query>>, Problem> {
    let parse = |snippet: &dsm_runtime::Snippet| {
        if args.resource::<Ontology>().is_some_and(|ontology| ontology.names.is_remote) {
            return Err(snippet.blame(Problem::new("a `store` on another machine cannot be given triples")));
        }
        let text =
            args.compiler().constant(&snippet.ast, Some(Type::String)).map_err(|problem| snippet.blame(problem))?;
        // A place in the string is no place in the source.
        let refuse = |message: &str| snippet.blame(Problem::new(message));
        let template = Template::query_in(args, &text.to_string()).map_err(|problem| refuse(&problem.message))?;
        if matches!(template.parsed, Query::Construct { .. }) {
            Ok(template)
        } else {
            Err(refuse("expected `CONSTRUCT`"))
        }
    };
    args.snippets("given").iter().map(parse).collect()
}

fn constructed_properties(query: &Query) -> Vec<String> {
    let Query::Construct { template, .. } = query else { return Vec::new() };
    let named = template.iter().filter_map(|triple| match &triple.predicate {
        NamedNodePattern::NamedNode(iri) => Some(iri.as_str().to_string()),
        NamedNodePattern::Variable(_) => None,
    });
    named.collect()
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
    given: Vec<Template<Query>>,
    /// The fields that any of these queries binds.
    key: Key,
    variables: Vec<Variable>,
    /// Those that are strings because nothing tells their type.
    untyped: Vec<Variable>,
    one_name: bool,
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
        let Some(query) = self.template.bind_from(&self.key, key) else { return Ok(()) };
        reporter.count("queries", 1);
        let (variables, rows) = match self.answer(&query, key)? {
            Answer::Solutions { variables, rows } if self.one_name => (variables, self.under_one_name(rows)?),
            Answer::Solutions { variables, rows } => (variables, rows),
            Answer::Boolean(true) => (Vec::new(), vec![Vec::new()]),
            Answer::Boolean(false) | Answer::Triples(_) => return Ok(()),
        };
        for row in rows {
            let mut writer = Writer::new(answer, &self.tags, 0);
            for (variable, field) in self.variables.iter().zip(self.tags.payload()) {
                let term = variables.iter().position(|name| name == variable).and_then(|at| row.get(at)?.as_ref());
                if self.untyped.contains(variable) && term.is_some_and(|term| type_of_term(term).is_number()) {
                    reporter.warn("untyped", || term::held_as_text(&field.name));
                }
                writer.push(&term.map_or(Value::Null, |term| convert(term, field, reporter)));
            }
            if self.says_found {
                writer.push(&Value::Bool(true));
            }
        }
        Ok(())
    }

    /// A given query that binds a null gives nothing.
    fn answer(&self, query: &Query, key: &[u8]) -> Result<Answer> {
        if self.given.is_empty() {
            return self.store.query(query);
        }
        let mut triples = Vec::new();
        for construct in self.given.iter().filter_map(|given| given.bind_from(&self.key, key)) {
            if let Answer::Triples(constructed) = self.store.query(&construct)? {
                triples.extend(constructed);
            }
        }
        self.store.query_given(query, triples)
    }

    fn under_one_name(&self, rows: Vec<Vec<Option<Term>>>) -> Result<Vec<Vec<Option<Term>>>> {
        let mut seen = HashSet::new();
        let mut kept = Vec::new();
        for row in rows {
            let renamed = row.into_iter().map(|term| term.map(|term| self.store.least_name(term)).transpose());
            let row: Vec<Option<Term>> = renamed.collect::<Result<_>>()?;
            if seen.insert(row.clone()) {
                kept.push(row);
            }
        }
        Ok(kept)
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
            let message = || format!("no solution for {}, so its tags are null", self.key.to_json(key));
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
        dsm_runtime::heartbeat();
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
