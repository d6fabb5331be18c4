//! Binds the fields of each piece of equipment to points of the model, and says why where it cannot.

use super::model::Model;
use super::reference::Reference;
use super::selector::{Class, Prefixes, Selector};
use super::units::{self, Conversion};
use crate::{Store, sparql};
use dsm_runtime::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// What a call asks of the model.
pub struct Request {
    pub class: Class,
    /// The name and the selector of each field.
    pub fields: Vec<(String, Selector)>,
    pub prefixes: Prefixes,
    /// A reading names its point by its IRI, and not by an external reference.
    pub is_by_iri: bool,
    /// A reading says which device or store it is from.
    pub has_source: bool,
}

/// A point, as a field of one piece of equipment.
pub struct Point {
    /// Where its readings come from. A value is kept over a change of the model only if this stays the same.
    pub origin: String,
    pub conversion: Conversion,
}

pub struct Equipment {
    pub iri: String,
    pub name: String,
    /// One for each field; none for an optional one that it lacks.
    pub points: Vec<Option<Point>>,
}

/// Where the readings of one name go.
pub struct Route {
    /// Only those of this source.
    pub source: Option<String>,
    pub equipment: usize,
    pub field: usize,
}

/// What is wrong with a piece of equipment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub is_skipped: bool,
    pub reason: String,
}

#[derive(Default)]
pub struct Binding {
    /// Those that are not skipped, in the order of their IRIs.
    pub equipment: Vec<Equipment>,
    /// Every name that the model has for readings, also those that no field takes.
    pub routes: foldhash::HashMap<Vec<u8>, Vec<Route>>,
    /// By the equipment's IRI.
    pub findings: BTreeMap<String, Finding>,
}

/// Why a field has no point.
#[derive(thiserror::Error, Debug)]
enum Unbound {
    #[error("it has no {0}")]
    Absent(String),
    #[error("{count} points fit {path}, such as `{first}` and `{second}`")]
    Ambiguous { count: usize, path: String, first: String, second: String },
    #[error("`{0}` has no external reference to a series, or to the present value of a BACnet object")]
    Unreferenced(String),
    #[error("the model has `{0}` in several devices or stores, and the readings have no `source:` to tell them apart")]
    Shared(String),
    #[error("`{0}` has no `brick:hasUnit`, so it cannot be given in unit:{1}")]
    NoUnit(String, String),
    #[error("`{0}` has several units")]
    SeveralUnits(String),
    #[error("`{point}` is in unit:{from}, which cannot be converted to unit:{to}")]
    Inconvertible { point: String, from: String, to: String },
    #[error("its points are in unit:{0} and in unit:{1}, so it needs `in unit:…`")]
    MixedUnits(String, String),
}

/// A point that a selector has found.
struct Found<'a> {
    point: &'a str,
    unit: Option<&'a str>,
    is_difference: bool,
    /// The names of its readings, each with the source that they must have.
    names: BTreeSet<(String, Option<String>)>,
}

fn short(iri: &str) -> String {
    sparql::split(iri).1.into()
}

struct Binder<'a> {
    request: &'a Request,
    model: &'a Model,
    /// The names that references of several sources have.
    shared: HashSet<&'a str>,
}

impl<'a> Binder<'a> {
    fn new(request: &'a Request, model: &'a Model) -> Self {
        let mut sources = HashMap::new();
        let is_shared = |reference: &&'a Reference| {
            reference.source.as_ref().is_some_and(|source| *sources.entry(&reference.name).or_insert(source) != source)
        };
        let shared = model.references.values().flatten().filter(is_shared).map(|it| it.name.as_str()).collect();
        Self { request, model, shared }
    }

    fn is_usable(&self, reference: &Reference) -> bool {
        self.request.has_source || !self.shared.contains(reference.name.as_str())
    }

    fn names(&self, point: &str) -> Result<BTreeSet<(String, Option<String>)>, Unbound> {
        if self.request.is_by_iri {
            let aliases = self.model.aliases.iter().filter(|(_, thing)| *thing == point).map(|(name, _)| name.as_str());
            return Ok(aliases.chain([point]).map(|name| (name.into(), None)).collect());
        }
        let references = || self.model.references.get(point).into_iter().flatten();
        let mut names = BTreeSet::new();
        for reference in references().filter(|reference| self.is_usable(reference)) {
            // Every device numbers its objects alike, where the id of a series is as a rule unique.
            let needs_source = reference.is_bacnet || self.shared.contains(reference.name.as_str());
            let source = reference.source.clone().filter(|_| needs_source && self.request.has_source);
            names.extend(reference.spellings().into_iter().map(|name| (name, source.clone())));
        }
        match references().next() {
            None => Err(Unbound::Unreferenced(short(point))),
            Some(reference) if names.is_empty() => Err(Unbound::Shared(reference.name.clone())),
            Some(_) => Ok(names),
        }
    }

    fn find(&self, equipment: &'a str, selector: &Selector) -> Result<Found<'a>, Unbound> {
        let mut attempts = selector.paths.iter().map(|path| (path, self.model.find(equipment, path)));
        let Some((path, points)) = attempts.find(|(_, points)| !points.is_empty()) else {
            return Err(Unbound::Absent(
                selector.paths.iter().map(|it| it.describe()).collect::<Vec<_>>().join(" or "),
            ));
        };
        if let [first, second, ..] = points[..] {
            let count = points.len();
            return Err(Unbound::Ambiguous {
                count,
                path: path.describe(),
                first: short(first),
                second: short(second),
            });
        }
        let point = points[0];
        let names = self.names(point)?;
        let units = self.model.units(point);
        if units.len() > 1 {
            return Err(Unbound::SeveralUnits(short(point)));
        }
        Ok(Found { point, unit: units.first().copied(), is_difference: self.model.is_difference(point, path), names })
    }

    /// One field of all equipment, in one unit.
    fn field(&self, selector: &Selector) -> Vec<Result<(Found<'a>, Conversion), Unbound>> {
        let all: Vec<_> = self.model.members(&self.request.class).map(|it| self.find(it, selector)).collect();
        let usual: BTreeSet<&str> = all.iter().flatten().filter_map(|found| found.unit).map(units::usual).collect();
        let usual: Vec<&str> = usual.into_iter().collect();
        let convert = |found: Found<'a>| {
            let to = match (&selector.unit, &usual[..], found.unit) {
                (Some(unit), ..) => unit.as_str(),
                (None, [], _) | (None, [units::UNITLESS], None) => return Ok((found, Conversion::NONE)),
                (None, [only], _) => only,
                (None, [first, second, ..], _) => return Err(Unbound::MixedUnits((*first).into(), (*second).into())),
            };
            let point = short(found.point);
            let from = found.unit.ok_or_else(|| Unbound::NoUnit(point.clone(), to.into()))?;
            match Conversion::between(from, to, found.is_difference) {
                Some(conversion) => Ok((found, conversion)),
                None => Err(Unbound::Inconvertible { point, from: from.into(), to: to.into() }),
            }
        };
        all.into_iter().map(|found| found.and_then(convert)).collect()
    }

    fn bind(&self) -> Binding {
        let mut binding = Binding::default();
        let usable = self.model.references.values().flatten().filter(|reference| self.is_usable(reference));
        binding.routes.extend(usable.flat_map(Reference::spellings).map(|name| (name.into_bytes(), Vec::new())));
        let fields: Vec<_> = self.request.fields.iter().map(|(_, selector)| self.field(selector)).collect();
        for (index, iri) in self.model.members(&self.request.class).enumerate() {
            let name = self.model.name(iri).to_string();
            let outcomes = || fields.iter().map(|field| &field[index]);
            let reasons = |of_optional: bool| -> Vec<String> {
                let reason = |((field, selector), outcome): (&(String, Selector), &Result<_, Unbound>)| match outcome {
                    Err(Unbound::Absent(_)) if selector.is_optional => None,
                    Err(why) if selector.is_optional == of_optional => Some(format!("`{field}`: {why}")),
                    _ => None,
                };
                self.request.fields.iter().zip(outcomes()).filter_map(reason).collect()
            };
            let mut why_skipped = reasons(false);
            let why_null = reasons(true);
            if why_skipped.is_empty() && outcomes().all(Result::is_err) {
                why_skipped =
                    if why_null.is_empty() { vec!["it has none of the points".into()] } else { why_null.clone() };
            }
            let is_skipped = !why_skipped.is_empty();
            let reason = if is_skipped { why_skipped } else { why_null }.join("; ");
            if !reason.is_empty() {
                binding.findings.insert(iri.into(), Finding { name: name.clone(), is_skipped, reason });
            }
            if !is_skipped {
                binding.add(iri, name, outcomes().map(|outcome| outcome.as_ref().ok()));
            }
        }
        binding
    }
}

impl Binding {
    pub fn read(request: &Request, store: &Store) -> Result<Self> {
        let classes = request.fields.iter().flat_map(|(_, selector)| selector.classes());
        let model = Model::read(store, &request.prefixes, classes.chain([&request.class]))?;
        Ok(Binder::new(request, &model).bind())
    }

    fn add<'a>(&mut self, iri: &str, name: String, fields: impl Iterator<Item = Option<&'a (Found<'a>, Conversion)>>) {
        let equipment = self.equipment.len();
        let mut points = Vec::new();
        for (field, bound) in fields.enumerate() {
            points.push(bound.map(|(found, conversion)| {
                let mut origin = Vec::new();
                for (name, source) in &found.names {
                    let route = Route { source: source.clone(), equipment, field };
                    self.routes.entry(name.clone().into_bytes()).or_default().push(route);
                    origin.push(source.as_ref().map_or_else(|| name.clone(), |source| format!("{source}/{name}")));
                }
                Point { origin: origin.join(" "), conversion: *conversion }
            }));
        }
        self.equipment.push(Equipment { iri: iri.into(), name, points });
    }

    pub fn find(&self, iri: &[u8]) -> Option<&Equipment> {
        let index = self.equipment.binary_search_by(|equipment| equipment.iri.as_bytes().cmp(iri)).ok()?;
        Some(&self.equipment[index])
    }
}
