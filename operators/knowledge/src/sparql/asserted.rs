//! What a network's `assert`s can add to the store, as their text shows it.

use super::text::{PLACEHOLDER, StandardSparql};
use super::types::{Typing, either, type_of_term};
use super::{QuerySummary, Walk, parser, prefixes};
use dsm_runtime::{Network, Param, Type};
use oxigraph::model::{NamedNode, Term};
use spargebra::GraphUpdateOperation;
use spargebra::term::{NamedNodePattern, TermPattern};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Asserted {
    /// The IRIs that they insert.
    pub iris: HashSet<String>,
    /// For each property that they insert, the type of each value. None where that cannot be told.
    pub values: HashMap<String, Vec<Option<Type>>>,
}

impl Asserted {
    /// An `assert` that is in error adds nothing.
    pub fn of(network: &Network) -> Self {
        let mut asserted = Self::default();
        let mut summary = QuerySummary::default();
        for spec in network.operators.iter().filter(|spec| spec.kind == crate::assert::KIND) {
            let Some(Param::Text(body)) = spec.params.get(crate::assert::UPDATE) else { continue };
            let declared = network.packages.get(&spec.package).map(|package| package.prefixes.clone());
            let parser = parser(&prefixes(declared.unwrap_or_default()));
            let Ok(standard) = StandardSparql::of(body) else { continue };
            let Ok(mut update) = parser.parse_update(&standard.text) else { continue };
            update.walk(&mut summary);
            let fields: Vec<_> = standard.fields.iter().map(|(name, _)| declared_type(network, name)).collect();
            update.operations.iter().for_each(|operation| asserted.note_values(operation, &fields));
        }
        asserted.iris = summary.inserted.into_iter().collect();
        asserted
    }

    fn note_values(&mut self, operation: &GraphUpdateOperation, fields: &[Option<Type>]) {
        let typing = Typing { fields, of_values: &|_| None };
        let of_iri = |iri: &NamedNode| match iri.as_str().strip_prefix(PLACEHOLDER) {
            Some(number) => fields.get(number.parse::<usize>().ok()?)?.map(|_| typing.of_iri(iri)),
            None => Some(Type::Iri),
        };
        let mut note = |property: &NamedNode, ty| self.values.entry(property.as_str().into()).or_default().push(ty);
        match operation {
            GraphUpdateOperation::InsertData { data } => {
                for quad in data {
                    let ty = if let Term::NamedNode(iri) = &quad.object {
                        of_iri(iri)
                    } else {
                        Some(type_of_term(&quad.object))
                    };
                    note(&quad.predicate, ty);
                }
            }
            GraphUpdateOperation::DeleteInsert { insert, pattern, .. } => {
                let variables = typing.variables(pattern);
                for quad in insert {
                    let NamedNodePattern::NamedNode(property) = &quad.predicate else { continue };
                    let ty = match &quad.object {
                        TermPattern::NamedNode(iri) => of_iri(iri),
                        TermPattern::BlankNode(_) => Some(Type::Iri),
                        TermPattern::Literal(literal) => Some(type_of_term(&literal.clone().into())),
                        TermPattern::Variable(variable) => {
                            variables.get(variable).copied().filter(|ty| *ty != Type::String)
                        }
                    };
                    note(property, ty);
                }
            }
            _ => {}
        }
    }
}

/// The store is loaded before any stream's fields are known, so a field goes by what the network declares under its name.
fn declared_type(network: &Network, name: &str) -> Option<Type> {
    let declarations = network.operators.iter().flat_map(|spec| spec.declared.values()).flatten();
    let fields = declarations.filter_map(|text| dsm_runtime::expr::parse_declaration(text).ok());
    fields.filter(|field| field.name == name).map(|field| field.ty).reduce(either)
}
