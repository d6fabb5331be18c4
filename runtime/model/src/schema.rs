//! The fields of a stream.

use crate::tuple::Head;
use crate::{Problem, Type};
use std::fmt;
use std::sync::Arc;

/// The most fields that a stream can have.
pub const MAX_FIELDS: usize = 1024;

/// A named, typed field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Whether it came from the semantic store, so that `untag` removes it.
    pub is_tag: bool,
}

impl Field {
    /// A field of this name and type.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, is_tag: false }
    }

    /// A tag of this name and type.
    pub fn tag(name: impl Into<String>, ty: Type) -> Self {
        Self { is_tag: true, ..Self::new(name, ty) }
    }
}

/// The fields of a stream, `time ts` first.
///
/// Every tuple of the stream holds exactly these, in this order, so a field is found by position and never by name.
#[derive(Clone, PartialEq, Eq)]
pub struct Schema(Arc<[Field]>, Arc<[Head]>);

impl Schema {
    /// The schema of `ts` followed by `fields`. A repeated name is an error.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Result<Self, Problem> {
        let fields: Arc<[Field]> = std::iter::once(Field::new("ts", Type::Time)).chain(fields).collect();
        if fields.len() > MAX_FIELDS {
            return Err(Problem::new(format!("a stream can have at most {MAX_FIELDS} fields")));
        }
        let mut seen = std::collections::HashSet::new();
        for Field { name, .. } in fields.iter() {
            if name.is_empty() || name.contains('\0') {
                return Err(Problem::new(format!("{name:?} cannot be the name of a field")));
            }
            if !seen.insert(name) {
                return Err(Problem::new(format!("the result would have two fields named `{name}`")));
            }
        }
        let heads = fields[1..].iter().map(Head::of).collect();
        Ok(Self(fields, heads))
    }

    /// How each field after `ts` starts in a tuple.
    #[inline]
    pub(crate) fn heads(&self) -> &[Head] {
        &self.1
    }

    /// All its fields; `ts` has index 0.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.0
    }

    /// The fields after `ts`.
    #[inline]
    pub fn payload(&self) -> &[Field] {
        &self.0[1..]
    }

    /// The position of the field of this name.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|field| field.name == name)
    }

    /// The names of its fields.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|field| field.name.as_str())
    }

    /// The position of a field, or an error that suggests the name meant.
    pub fn find(&self, name: &str) -> Result<usize, Problem> {
        self.index_of(name).ok_or_else(|| Problem::unknown("field", name, self.names()))
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schema").field(&self.0).finish()
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for field in self.fields() {
            write!(f, " {} {};", field.ty, crate::expr::quote_name(&field.name))?;
        }
        f.write_str(" }")
    }
}
