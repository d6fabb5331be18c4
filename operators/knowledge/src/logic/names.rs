//! What a name in a rule or an invariant stands for.

use super::{Name, Node, RuleSource, local_name};
use crate::{Ontology, sparql};
use dsm_runtime::{Args, Problem, Schema, Span, expr};
use oxigraph::model::vocab::{rdf, rdfs};
use oxigraph::model::{NamedNode, Term};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

/// The namespaces of RDF, OWL and SWRL, whose names are too common to be found without a prefix.
const RESERVED: [&str; 4] =
    ["http://www.w3.org/1999/", "http://www.w3.org/2000/", "http://www.w3.org/2002/", "http://www.w3.org/2003/11/"];

/// What a name stands for. The variants' names are part of operators' fingerprints, by which saved state is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntityKind {
    Class,
    Property,
    Individual,
}

impl EntityKind {
    fn word(self) -> &'static str {
        match self {
            Self::Class => "class",
            Self::Property => "property",
            Self::Individual => "individual",
        }
    }
}

pub struct NameResolver<'a> {
    args: &'a Args<'a>,
    ontology: Option<&'a Ontology>,
    prefixes: BTreeMap<String, String>,
    /// The store's IRIs by local name.
    index: OnceCell<BTreeMap<String, BTreeSet<String>>>,
    warnings: RefCell<BTreeMap<String, Option<Problem>>>,
}

impl<'a> NameResolver<'a> {
    pub fn new(args: &'a Args<'a>) -> Self {
        let prefixes = sparql::prefixes(args.prefixes());
        args.depends_on(format!("{prefixes:?}"));
        Self { args, ontology: args.resource(), prefixes, index: OnceCell::new(), warnings: RefCell::default() }
    }

    /// Places what comes of reading a text: its error, and its warnings.
    pub fn read<T>(&self, origin: &RuleSource, result: Result<T, Problem>) -> Result<T, Problem> {
        self.warnings.take().into_values().flatten().for_each(|warning| self.args.report(origin.blame(warning)));
        result.map_err(|problem| origin.blame(problem))
    }

    pub fn input(&self) -> &Schema {
        self.args.input()
    }

    pub fn is_prefix(&self, name: &str) -> bool {
        self.prefixes.contains_key(name)
    }

    /// The value of the package's variable of this name.
    pub fn variable(&self, name: &str) -> Option<Node> {
        let compiled = self.args.compiler().compile(&expr::parse(&expr::quote_name(name)).ok()?, &mut ()).ok()?;
        let ty = compiled.ty()?;
        // One that waits for `env()` is only being checked.
        Node::of_field(&compiled.eval(&()), ty).or_else(|| Some(Node::text("")).filter(|_| self.args.awaits_env()))
    }

    /// The IRI of a name that says its namespace.
    pub fn iri(&self, name: &Name, span: &Span) -> Result<Node, Problem> {
        let iri = match name {
            Name::Full(iri) => iri.clone(),
            Name::Bare(bare) => return Err(Problem::new(format!("`{bare}` needs a prefix")).at(span)),
            Name::Prefixed(prefix, local) => {
                let unknown =
                    || Problem::new(format!("unknown prefix `{prefix}:`")).hint(format!("add `prefix {prefix}: <…>;`"));
                format!("{}{local}", self.prefixes.get(prefix).ok_or_else(|| unknown().at(span))?)
            }
        };
        NamedNode::new(&iri).map_err(|error| Problem::new(format!("<{iri}> is not an IRI: {error}")).at(span))?;
        Ok(Node::iri(&iri))
    }

    /// The IRI of any name. One that the store has never seen is a warning, or without a prefix an error.
    pub fn resolve(&self, name: &Name, role: EntityKind, span: &Span) -> Result<Node, Problem> {
        if let Name::Bare(bare) = name {
            return self.find(bare, role, span)?.ok_or_else(|| self.unknown(bare, role, []).at(span));
        }
        self.iri(name, span).inspect(|node| self.warn_if_unknown(node, role, span))
    }

    pub fn warn_if_unknown(&self, node: &Node, role: EntityKind, span: &Span) {
        if let (Some(ontology), Node::Iri(iri)) = (self.ontology, node) {
            let check = || ontology.check_name(role.word(), iri, |iri| sparql::spell(iri, &self.prefixes));
            self.warnings
                .borrow_mut()
                .entry(iri.to_string())
                .or_insert_with(|| check().map(|warning| warning.at(span)));
        }
    }

    /// The one IRI of the store that has this local name and this role.
    pub fn find(&self, bare: &str, role: EntityKind, span: &Span) -> Result<Option<Node>, Problem> {
        let mut found: Vec<_> =
            self.index().get(bare).into_iter().flatten().filter(|iri| self.has_role(iri, role)).collect();
        let preferred = |iri: &&String| self.prefixes.get("").is_some_and(|default| sparql::split(iri).0 == default);
        if found.iter().any(preferred) {
            found.retain(preferred);
        }
        self.args.depends_on(format!("{bare} {role:?} {found:?}"));
        if let [first, second, ..] = found[..] {
            let [first, second] = [first, second].map(|iri| sparql::spell(iri, &self.prefixes));
            return Err(Problem::new(format!("`{bare}` can be `{first}` or `{second}`"))
                .hint("write its prefix")
                .at(span));
        }
        Ok(found.first().map(|iri| Node::iri(iri)))
    }

    /// The ontologies' properties that have the local name of a field.
    pub fn properties_of_fields(&self) -> Vec<Node> {
        let named = self.input().names().filter_map(|field| self.index().get(field)).flatten();
        named.map(|iri| Node::iri(iri)).filter(|node| self.knows(node, EntityKind::Property)).collect()
    }

    /// The error for a bare name that is neither the store's nor among `others`.
    pub fn unknown<'n>(&'n self, bare: &str, role: EntityKind, others: impl IntoIterator<Item = &'n str>) -> Problem {
        let problem = Problem::new(format!("unknown {} `{bare}`", role.word()));
        let known = others.into_iter().chain(self.index().keys().map(String::as_str));
        match dsm_runtime::nearest(bare, known.filter(|known| *known != bare)) {
            Some(meant) => problem.hint(format!("did you mean `{meant}`?")),
            None => problem.hint("a name that no imported ontology has needs its prefix"),
        }
    }

    pub fn knows(&self, node: &Node, role: EntityKind) -> bool {
        let known = matches!(node, Node::Iri(iri) if self.has_role(iri, role));
        self.args.depends_on(format!("{node:?} {role:?} {known}"));
        known
    }

    fn index(&self) -> &BTreeMap<String, BTreeSet<String>> {
        self.index.get_or_init(|| {
            let mut index = BTreeMap::<_, BTreeSet<_>>::new();
            let is_free =
                |iri: &String| iri == rdfs::LABEL.as_str() || !RESERVED.iter().any(|start| iri.starts_with(start));
            for iri in self.ontology.iter().flat_map(|ontology| ontology.iris()).filter(is_free) {
                index.entry(local_name(&iri).to_string()).or_default().insert(iri);
            }
            index
        })
    }

    /// What only an `assert` names can have any role.
    fn has_role(&self, iri: &str, role: EntityKind) -> bool {
        let Some(ontology) = self.ontology else { return false };
        let term = Term::from(NamedNode::new_unchecked(iri));
        let is_a = Term::from(rdf::TYPE.into_owned());
        let said = ontology.matching([Some(&term), None, None]);
        let says = |kind: &str| {
            let names = said.iter().map(|[_, property, object]| if *property == is_a { object } else { property });
            names
                .filter_map(|name| if let Term::NamedNode(name) = name { Some(name.as_str()) } else { None })
                .any(|name| RESERVED.iter().any(|start| name.starts_with(start)) && name.contains(kind))
        };
        let occurs = |pattern| !ontology.matching(pattern).is_empty();
        let sub_class = Term::from(rdfs::SUB_CLASS_OF.into_owned());
        match role {
            EntityKind::Individual => true,
            _ if said.is_empty() && ontology.is_asserted(iri) => true,
            EntityKind::Class => {
                says("Class") || [&is_a, &sub_class].iter().any(|link| occurs([None, Some(link), Some(&term)]))
            }
            EntityKind::Property => {
                ["Property", "inverseOf", "domain", "range"].into_iter().any(says) || occurs([None, Some(&term), None])
            }
        }
    }
}
