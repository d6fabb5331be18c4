//! Stream types. The network has no named types, so one that stands in another is spelt out there.

use super::written::{Edit, Written};
use super::{Key, Lowering, Scope, key};
use crate::load::Unit;
use crate::source::Site;
use crate::syntax::{Field, Reference, TypeName, TypeShape, Word};
use dsm_runtime::{MAX_TYPE_DEPTH, Problem, Type, VariableType, expr};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub(super) struct SpeltField {
    pub name: String,
    /// Of its name.
    pub site: Site,
    pub ty: Type,
    pub written: Written,
}

pub(super) type Fields = Rc<[SpeltField]>;

#[derive(Default)]
pub(super) struct Types<'a> {
    written: BTreeMap<Key, (&'a Unit, &'a [Field])>,
    /// Each type as the operators of a package must have it; none if it is in error.
    spelt: HashMap<(Key, String), Option<Fields>>,
    /// Those that are being spelt out.
    open: Vec<Key>,
}

impl Types<'_> {
    pub fn has(&self, key: &Key) -> bool {
        self.written.contains_key(key)
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn learn_type(&mut self, unit: &'a Unit, name: &Word, fields: &'a [Field]) {
        if VariableType::named(&name.text).is_some_and(|ty| ty != VariableType::Value(Type::Bytes)) {
            self.findings.report(name.site, Problem::new(format!("`{}` is a built-in type", name.text)));
        } else if self.types.written.insert(key(unit, name), (unit, fields)).is_some() {
            self.defined_twice("stream type", name);
        }
    }

    /// The fields of a stream type; none if it is unknown or in error. `others` are the words that could also stand there.
    pub(super) fn fields(&mut self, scope: &Scope<'a>, ty: &Reference, others: &[&str]) -> Option<Fields> {
        let problem = match scope.resolve(ty) {
            Ok(key) if self.types.has(&key) => return self.expand_type(key, scope.package, ty.site),
            _ if self.findings.is_full() => return None,
            Ok(key) => {
                let words = [&Type::ALL.map(Type::name)[..], others].concat();
                scope.unknown("type", &key, self.types.written.keys(), &words)
            }
            Err(problem) => problem,
        };
        self.findings.report(ty.site, problem);
        None
    }

    /// The fields of the type that is named at `site`, for the operators of `package`.
    pub(super) fn expand_type(&mut self, key: Key, package: &'a str, site: Site) -> Option<Fields> {
        let &(unit, fields) = self.types.written.get(&key)?;
        let identity = (key.clone(), package.to_string());
        if let Some(known) = self.types.spelt.get(&identity) {
            return known.clone();
        }
        if let Some(first) = self.types.open.iter().position(|open| *open == key) {
            let names: Vec<&str> = self.types.open[first..].iter().chain([&key]).map(|(_, name)| &**name).collect();
            self.findings
                .report(site, Problem::new(format!("a stream type cannot hold itself: {}", names.join(" -> "))));
            return None;
        }
        if self.types.open.len() > MAX_TYPE_DEPTH {
            self.findings
                .report(site, Problem::new(format!("lists and records can nest at most {MAX_TYPE_DEPTH} deep")));
            return None;
        }
        self.types.open.push(key);
        let scope = Scope { unit, package, instance: None };
        let names: Vec<&str> = fields.iter().map(|field| &*field.name.text).collect();
        let spelt: Vec<Option<SpeltField>> = fields.iter().map(|field| self.field(&scope, field, &names)).collect();
        self.types.open.pop();
        let spelt: Option<Fields> = spelt.into_iter().collect();
        self.types.spelt.insert(identity, spelt.clone());
        spelt
    }

    fn field(&mut self, scope: &Scope<'a>, field: &Field, siblings: &[&str]) -> Option<SpeltField> {
        let mut edits = Vec::new();
        self.field_edits(scope, field, siblings, &mut edits)?;
        let written = self.writer(scope).splice(field.site, edits);
        // The checker sees only the types that are used, and only now is this one known in full.
        match expr::parse_declaration(&written.text) {
            Ok(declared) => Some(SpeltField { name: declared.name, site: field.name.site, ty: declared.ty, written }),
            Err(problem) => {
                self.findings.report_at(Some(written.origin.find(problem.span.as_ref())), problem);
                None
            }
        }
    }

    fn field_edits(
        &mut self,
        scope: &Scope<'a>,
        field: &Field,
        siblings: &[&str],
        edits: &mut Vec<Edit>,
    ) -> Option<()> {
        self.spell_out(scope, &field.ty, edits)?;
        edits.extend(field.value.iter().flat_map(|value| self.writer(scope).edits(value.site, siblings)));
        Some(())
    }

    /// Adds the edits that put its fields in place of each stream type's name. None if one is in error.
    pub(super) fn spell_out(&mut self, scope: &Scope<'a>, ty: &TypeName, edits: &mut Vec<Edit>) -> Option<()> {
        match &ty.shape {
            TypeShape::List(item) => self.spell_out(scope, item, edits),
            TypeShape::Record(fields) => {
                let names: Vec<&str> = fields.iter().map(|field| &*field.name.text).collect();
                fields.iter().try_for_each(|field| self.field_edits(scope, field, &names, edits))
            }
            TypeShape::Named(_) if ty.word().and_then(Type::named).is_some() => Some(()),
            TypeShape::Named(reference) => {
                let fields = self.fields(scope, reference, &[])?;
                if fields.is_empty() {
                    let message = format!("`{}` has no fields, so it cannot be a value's type", reference.name);
                    self.findings.report(ty.site, Problem::new(message));
                    return None;
                }
                let texts: Vec<&str> = fields.iter().map(|field| &*field.written.text).collect();
                let size = texts.iter().map(|text| text.len()).sum();
                self.budget
                    .spend(size, ty.site)
                    .then(|| edits.push(Edit::new(ty.site, format!("{{ {}; }}", texts.join("; ")))))
            }
        }
    }

    pub(super) fn variable_type(&mut self, scope: &Scope<'a>, ty: &TypeName) -> Option<VariableType> {
        if let Some(named) = ty.word().and_then(VariableType::named) {
            return Some(named);
        }
        let mut edits = Vec::new();
        self.spell_out(scope, ty, &mut edits)?;
        let parsed = expr::parse_type(&self.writer(scope).splice(ty.site, edits).text);
        parsed.map(VariableType::Value).map_err(|problem| self.findings.report(ty.site, problem)).ok()
    }
}
