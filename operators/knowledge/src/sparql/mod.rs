//! Queries and updates with `$field` in them. Each is parsed once, and a tuple's values go into the parsed form as terms.

mod asserted;
mod class_paths;
mod text;
mod types;
mod walk;

use super::{Ontology, term};
pub(super) use asserted::Asserted;
pub(super) use class_paths::{simplify_class_paths, simplify_class_paths_in};
use dsm_runtime::tuple::{Key, key_cells};
use dsm_runtime::{Args, Field, Problem, Type};
use oxigraph::model::{Literal, NamedNode, Term, Variable};
use spargebra::algebra::Function;
use spargebra::{Query, SparqlParser, SparqlSyntaxError, Update};
use std::collections::{BTreeMap, HashMap, HashSet};
use text::PLACEHOLDER;
pub(super) use text::StandardSparql;
pub(super) use types::{either, type_of_datatype, type_of_term};
pub(super) use walk::{IriRole, Visitor, Walk};

/// The namespaces that need no `prefix`.
const BUILT_IN: [(&str, &str); 4] = [
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
    ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
    ("owl", "http://www.w3.org/2002/07/owl#"),
    ("xsd", "http://www.w3.org/2001/XMLSchema#"),
];

/// A package's prefixes, with the built-in ones.
pub fn prefixes(mut declared: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (name, namespace) in BUILT_IN {
        declared.entry(name.into()).or_insert_with(|| namespace.into());
    }
    declared
}

pub fn parser(prefixes: &BTreeMap<String, String>) -> SparqlParser {
    // The loader reports a namespace that is no IRI.
    let add = |parser: SparqlParser, (name, iri)| parser.clone().with_prefix(name, iri).unwrap_or(parser);
    prefixes.iter().fold(SparqlParser::new(), add)
}

/// An IRI's namespace and its local name.
pub fn split(iri: &str) -> (&str, &str) {
    iri.split_at(iri.rfind(['#', '/', ':']).map_or(0, |at| at + 1))
}

/// An IRI as a query would write it.
pub fn spell(iri: &str, prefixes: &BTreeMap<String, String>) -> String {
    let (namespace, name) = split(iri);
    let prefix = prefixes.iter().find(|(_, known)| *known == namespace);
    prefix.map_or_else(|| format!("<{iri}>"), |(prefix, _)| format!("{prefix}:{name}"))
}

/// What a query holds.
#[derive(Default)]
pub struct QuerySummary {
    /// The variables that stand as a subject.
    pub subjects: HashSet<String>,
    /// Its answer can differ while the store does not.
    pub volatile: bool,
    /// The classes and properties that it matches.
    names: Vec<(String, IriRole)>,
    inserted: Vec<String>,
    inserting: bool,
    pub elsewhere: Option<&'static str>,
}

impl QuerySummary {
    /// What `check` has against each class and property, placed where the body names it.
    pub fn warnings(
        &self,
        body: &str,
        prefixes: &BTreeMap<String, String>,
        check: impl Fn(&str, &str) -> Option<Problem>,
    ) -> Vec<Problem> {
        let placed = |(iri, role): &(String, IriRole)| {
            let warning = check(if *role == IriRole::Class { "class" } else { "property" }, iri)?;
            let spellings = [spell(iri, prefixes), format!("<{iri}>"), split(iri).1.into()];
            Some(match spellings.iter().find_map(|name| body.find(name).map(|at| at..at + name.len())) {
                Some(span) => warning.at(&span),
                None => warning,
            })
        };
        self.names.iter().filter_map(placed).collect()
    }
}

impl Visitor for QuerySummary {
    fn iri(&mut self, iri: &NamedNode, role: IriRole) -> Option<Term> {
        let name = (iri.as_str().to_string(), role);
        if self.inserting {
            self.inserted.push(name.0);
        } else if role != IriRole::Other && !name.0.starts_with(PLACEHOLDER) && !self.names.contains(&name) {
            self.names.push(name);
        }
        None
    }

    fn subject(&mut self, variable: &str) {
        self.subjects.insert(variable.into());
    }

    fn function(&mut self, function: &Function) {
        use Function::{BNode, Now, Rand, StrUuid, Uuid};
        self.volatile |= matches!(function, BNode | Now | Rand | StrUuid | Uuid);
    }

    fn elsewhere(&mut self, keyword: &'static str) {
        self.elsewhere = Some(keyword);
    }

    fn inserting(&mut self, inserting: bool) {
        self.inserting = inserting;
    }
}

struct Binder<'a> {
    terms: &'a [Term],
    last: usize,
    /// A field whose term cannot stand where it does.
    misfit: Option<usize>,
}

impl Visitor for Binder<'_> {
    fn iri(&mut self, iri: &NamedNode, _: IriRole) -> Option<Term> {
        self.last = iri.as_str().strip_prefix(PLACEHOLDER)?.parse().ok()?;
        self.terms.get(self.last).cloned()
    }

    fn misfit(&mut self) {
        self.misfit = Some(self.last);
    }
}

/// A parsed query or update, and the fields of the first input that it binds.
pub struct Template<T> {
    pub parsed: T,
    /// Picks the bound fields out of a tuple.
    pub key: Key,
    pub summary: QuerySummary,
}

impl Template<Query> {
    /// Parses the body that is in `parameter`, and warns of the names that the store lacks, unless they are `given`.
    pub fn query(args: &Args<'_>, parameter: &str, given: &[String]) -> Result<Self, Problem> {
        Self::of_parameter(args, parameter, SparqlParser::parse_query, given)
    }

    /// Parses a text that is no body.
    pub fn query_in(args: &Args<'_>, text: &str) -> Result<Self, Problem> {
        Self::parse(args, text, SparqlParser::parse_query)
    }

    /// The type of each variable that a number, a bool, a time or a duration is known to fill.
    pub fn types(&self, ontology: Option<&Ontology>) -> HashMap<Variable, Type> {
        let Query::Select { pattern, .. } = &self.parsed else { return HashMap::new() };
        let fields: Vec<Option<Type>> = self.key.fields().iter().map(|field| Some(field.ty)).collect();
        let of_values = |property: &str| ontology?.names.value_type(property);
        let mut types = types::Typing { fields: &fields, of_values: &of_values }.variables(pattern);
        types.retain(|_, ty| !ty.is_text());
        types
    }
}

impl Template<Update> {
    pub fn update(args: &Args<'_>, parameter: &str) -> Result<Self, Problem> {
        Self::of_parameter(args, parameter, SparqlParser::parse_update, &[])
    }
}

type Parse<T> = fn(SparqlParser, &str) -> Result<T, SparqlSyntaxError>;

impl<T: Walk> Template<T> {
    fn of_parameter(args: &Args<'_>, parameter: &str, parse: Parse<T>, given: &[String]) -> Result<Self, Problem> {
        let body = args.text(parameter).unwrap_or_default();
        let mut this = Self::parse(args, body, parse).map_err(|problem| problem.in_parameter(parameter))?;
        this.summary.names.retain(|(name, _)| !given.contains(name));
        if let Some(ontology) = args.resource::<Ontology>() {
            let warnings = this.warnings(ontology, body, &prefixes(args.prefixes()));
            warnings.into_iter().for_each(|warning| args.report(warning.in_parameter(parameter)));
        }
        Ok(this)
    }

    fn parse(args: &Args<'_>, body: &str, parse: Parse<T>) -> Result<Self, Problem> {
        let prefixes = prefixes(args.prefixes());
        args.depends_on(format!("{prefixes:?}"));
        let standard = StandardSparql::of(body)?;
        let mut parsed = parse(parser(&prefixes), &standard.text).map_err(|error| {
            standard.unknown_prefix(body, &prefixes).unwrap_or_else(|| standard.explain(&error, body))
        })?;
        let fields =
            standard.fields.iter().map(|(name, span)| args.input().find(name).map_err(|problem| problem.at(span)));
        let key = Key::new(args.input(), fields.collect::<Result<_, _>>()?);
        let mut summary = QuerySummary::default();
        parsed.walk(&mut summary);
        if let Some(keyword) = summary.elsewhere {
            return Err(Problem::new(format!("`{keyword}` cannot be used here")));
        }

        let this = Self { parsed, key, summary };
        let sample =
            |ty| if ty == Type::Iri { NamedNode::new_unchecked("a:b").into() } else { Literal::from(0).into() };
        let samples: Vec<Term> = this.key.fields().iter().map(|field| sample(field.ty)).collect();
        if let Err(number) = this.bind(&samples) {
            let (name, span) = &standard.fields[number];
            let ty = this.key.fields()[number].ty.with_article();
            let problem = Problem::new(format!("only an `iri` can stand here, and `{name}` is {ty}"));
            return Err(problem.hint(format!("declare the field as `iri {name};`")).at(span));
        }
        Ok(this)
    }

    fn warnings(&self, ontology: &Ontology, body: &str, prefixes: &BTreeMap<String, String>) -> Vec<Problem> {
        if ontology.is_empty() && !self.summary.names.is_empty() {
            return vec![
                Problem::new("the store is empty").hint("fill it with `import \"building.ttl\";`").as_warning(),
            ];
        }
        self.summary.warnings(body, prefixes, |what, iri| ontology.check_name(what, iri, |iri| spell(iri, prefixes)))
    }

    /// Puts in a term for each field. An error is the number of one that cannot stand where it does.
    pub fn bind(&self, terms: &[Term]) -> Result<T, usize> {
        let mut bound = self.parsed.clone();
        let mut binder = Binder { terms, last: 0, misfit: None };
        bound.walk(&mut binder);
        binder.misfit.map_or(Ok(bound), Err)
    }

    /// Puts in the fields of a tuple's [`key`](Self::key). None if one is null, or an `iri` that is not one.
    pub fn bind_key(&self, key: &[u8]) -> Option<T> {
        self.bind_from(&self.key, key)
    }

    /// The same for the bytes of a `wider` key, which has other fields too.
    pub fn bind_from(&self, wider: &Key, key: &[u8]) -> Option<T> {
        let term = |(index, field): (&usize, &Field)| {
            let cell = key_cells(key).nth(wider.indexes().iter().position(|other| other == index)?)?;
            term::from_value(&cell.value(field.ty), field.ty)
        };
        let terms = self.key.indexes().iter().zip(self.key.fields()).map(term);
        self.bind(&terms.collect::<Option<Vec<_>>>()?).ok()
    }
}
