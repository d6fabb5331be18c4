//! What the store says of a building, as far as `equipment` needs it.
//!
//! The queries rely on no inference, since a store on another machine may do none.

use super::reference::Reference;
use super::selector::{Class, Path, Prefixes};
use crate::{Answer, Store, sparql, term};
use dsm_runtime::{Error, Result, Type};
use spargebra::SparqlParser;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const NAMESPACES: &str =
    "PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX owl: <http://www.w3.org/2002/07/owl#>
    PREFIX ref: <https://brickschema.org/schema/Brick/ref#> PREFIX bacnet: <http://data.ashrae.org/bacnet/2020#>
    PREFIX qudt: <http://qudt.org/schema/qudt/> PREFIX rec: <https://w3id.org/rec#>";
const KIND_OF: &str = "(rdfs:subClassOf|owl:equivalentClass|^owl:equivalentClass)*";
const HAS: &str = "brick:hasPoint|^brick:isPointOf|brick:hasPart|^brick:isPartOf|rec:hasPart|^rec:isPartOf";
const REFERENCES: &str = "?point ref:hasExternalReference|ref:hasTimeseriesReference|brick:timeseries ?r
    OPTIONAL { ?r ref:hasTimeseriesId|brick:hasTimeseriesId ?id } OPTIONAL { ?r ref:storedAt|brick:storedAt ?stored }
    OPTIONAL { ?r ref:BACnetURI ?uri } OPTIONAL { ?r bacnet:object-identifier ?object }
    OPTIONAL { ?r (bacnet:objectOf|^bacnet:contains)/bacnet:device-instance|bacnet:device-identifier ?device }
    OPTIONAL { ?r ref:read-property|ref:bacnet-read-property ?property } OPTIONAL { ?r ref:preferred ?preferred }";

/// How a thing belongs to a class.
#[derive(Clone, Copy, Default)]
struct Membership {
    /// It is of a narrower class too.
    is_narrower: bool,
    /// Its value is the distance between two others.
    is_difference: bool,
}

/// A thing is its IRI. Of several names for one thing, that is the least.
#[derive(Default)]
pub struct Model {
    /// By the IRI of the class.
    members: HashMap<String, BTreeMap<String, Membership>>,
    /// A thing's points and parts.
    below: HashMap<String, BTreeSet<String>>,
    labels: HashMap<String, String>,
    units: HashMap<String, BTreeSet<String>>,
    pub references: BTreeMap<String, BTreeSet<Reference>>,
    /// The thing that each of its other names means.
    pub aliases: BTreeMap<String, String>,
}

struct Queries<'a> {
    store: &'a Store,
    brick: &'a str,
}

impl Queries<'_> {
    fn select<const N: usize>(&self, names: [&str; N], pattern: &str) -> Result<Vec<[Option<String>; N]>> {
        let text = format!(
            "{NAMESPACES} PREFIX brick: <{}> SELECT DISTINCT ?{} {{ {pattern} }}",
            self.brick,
            names.join(" ?")
        );
        let query = SparqlParser::new().parse_query(&text).map_err(|error| Error::new(error.to_string()))?;
        let Answer::Solutions { variables, rows } = self.store.query(&query)? else { return Ok(Vec::new()) };
        let columns = names.map(|name| variables.iter().position(|variable| variable.as_str() == name));
        let text_of = |term| Some(term::to_value(term, Type::String)?.as_text()?.to_string());
        Ok(rows.iter().map(|row| columns.map(|column| text_of(row.get(column?)?.as_ref()?))).collect())
    }

    /// The values of `?a` and `?b`, in order.
    fn pairs(&self, pattern: &str) -> Result<BTreeSet<(String, String)>> {
        Ok(self.select(["a", "b"], pattern)?.into_iter().filter_map(|[a, b]| a.zip(b)).collect())
    }
}

impl Model {
    /// Reads the members of these classes, and all parts, labels, units and references.
    pub fn read<'a>(store: &Store, prefixes: &Prefixes, classes: impl Iterator<Item = &'a Class>) -> Result<Self> {
        let queries = Queries { store, brick: &prefixes["brick"] };
        let mut model = Self::default();
        for (name, other) in queries.pairs("?a owl:sameAs|^owl:sameAs ?b FILTER(isIRI(?b) && ?a != ?b)")? {
            if other < name || name.starts_with("_:") {
                model.aliases.entry(name).or_insert(other);
            }
        }
        let mut types = HashMap::<String, Vec<String>>::new();
        for (thing, class) in queries.pairs("?a a ?b FILTER(isIRI(?b))")? {
            types.entry(class).or_default().push(model.thing(thing));
        }
        for class in classes {
            if !model.members.contains_key(&class.iri) {
                model.read_members(&queries, &class.iri, &types)?;
            }
        }
        for (whole, part) in queries.pairs(&format!("?a {HAS} ?b"))? {
            let part = model.thing(part);
            model.below.entry(model.thing(whole)).or_default().insert(part);
        }
        for (thing, label) in queries.pairs("?a rdfs:label ?b")? {
            model.labels.entry(model.thing(thing)).or_insert(label);
        }
        for (point, unit) in queries.pairs("?a brick:hasUnit|qudt:hasUnit ?b")? {
            model.units.entry(model.thing(point)).or_default().insert(sparql::split(&unit).1.into());
        }
        model.read_references(&queries)?;
        Ok(model)
    }

    fn thing(&self, name: String) -> String {
        self.aliases.get(&name).cloned().unwrap_or(name)
    }

    /// `types` has the things of each class.
    fn read_members(&mut self, queries: &Queries<'_>, class: &str, types: &HashMap<String, Vec<String>>) -> Result<()> {
        let classes = |pattern: String| -> Result<BTreeSet<String>> {
            Ok(queries.select(["c"], &pattern)?.into_iter().flatten().flatten().chain([class.into()]).collect())
        };
        let wider = classes(format!("<{class}> {KIND_OF} ?c"))?;
        let mut members = BTreeMap::<String, Membership>::new();
        for own_class in classes(format!("?c {KIND_OF} <{class}>"))? {
            let (_, name) = sparql::split(&own_class);
            for thing in types.get(&own_class).into_iter().flatten() {
                let membership = members.entry(thing.clone()).or_default();
                membership.is_narrower |= !wider.contains(&own_class);
                membership.is_difference |= name.contains("Differential") || name.contains("Deadband");
            }
        }
        self.members.insert(class.into(), members);
        Ok(())
    }

    fn read_references(&mut self, queries: &Queries<'_>) -> Result<()> {
        let names = ["point", "id", "stored", "uri", "object", "device", "property", "preferred"];
        for [point, id, stored, uri, object, device, property, preferred] in queries.select(names, REFERENCES)? {
            let series = id.map(|id| Reference::series(&id, stored.as_deref()));
            let by_parts = || Reference::bacnet(object.as_deref()?, device.as_deref(), property.as_deref());
            let bacnet = uri.as_deref().map_or_else(by_parts, Reference::bacnet_uri);
            let is_preferred = matches!(preferred.as_deref(), Some("true" | "1"));
            let found = series.into_iter().chain(bacnet).map(|reference| Reference { is_preferred, ..reference });
            self.references.entry(self.thing(point.unwrap_or_default())).or_default().extend(found);
        }
        for all in self.references.values_mut() {
            let preferred: Vec<bool> = all.iter().filter(|it| it.is_preferred).map(|it| it.is_bacnet).collect();
            all.retain(|reference| reference.is_preferred || !preferred.contains(&reference.is_bacnet));
        }
        Ok(())
    }

    pub fn members(&self, class: &Class) -> impl Iterator<Item = &str> {
        self.members[&class.iri].keys().map(String::as_str)
    }

    fn membership(&self, thing: &str, class: &Class) -> Option<Membership> {
        self.members[&class.iri].get(thing).copied()
    }

    /// Its label, or else the end of its IRI.
    pub fn name<'a>(&'a self, thing: &'a str) -> &'a str {
        self.labels.get(thing).map_or_else(|| sparql::split(thing).1, String::as_str)
    }

    pub fn units(&self, point: &str) -> Vec<&str> {
        self.units.get(point).into_iter().flatten().map(String::as_str).collect()
    }

    pub fn is_difference(&self, point: &str, path: &Path) -> bool {
        path.steps.last().and_then(|class| self.membership(point, class)).is_some_and(|it| it.is_difference)
    }

    /// The points and parts of these things, then those of the parts, and so on.
    fn levels<'a>(&'a self, things: Vec<&'a str>) -> Vec<Vec<&'a str>> {
        let mut seen: BTreeSet<&str> = things.iter().copied().collect();
        let next = |level: &Vec<&'a str>| {
            let below = level.iter().filter_map(|thing| self.below.get(*thing)).flatten().map(String::as_str);
            Some(below.filter(|thing| seen.insert(thing)).collect::<Vec<_>>()).filter(|level| !level.is_empty())
        };
        std::iter::successors(Some(things), next).skip(1).collect()
    }

    /// The nearest points that a path leads to. Those of just its class go before those of a narrower one.
    pub fn find<'a>(&'a self, equipment: &'a str, path: &Path) -> Vec<&'a str> {
        let Some((class, parts)) = path.steps.split_last() else { return Vec::new() };
        let mut levels =
            if path.is_anywhere { vec![self.members(&path.steps[0]).collect()] } else { self.levels(vec![equipment]) };
        for part in parts {
            levels =
                self.levels(levels.into_iter().flatten().filter(|it| self.membership(it, part).is_some()).collect());
        }
        let fits = |thing: &&str| {
            self.membership(thing, class).is_some() && path.except.iter().all(|it| self.membership(thing, it).is_none())
        };
        let mut fitting = levels.into_iter().map(|level| level.into_iter().filter(fits).collect::<Vec<_>>());
        let mut nearest = fitting.find(|points| !points.is_empty()).unwrap_or_default();
        let is_exact = |point: &&str| self.membership(point, class).is_some_and(|it| !it.is_narrower);
        if nearest.iter().any(is_exact) {
            nearest.retain(is_exact);
        }
        nearest.sort_unstable();
        nearest
    }
}
