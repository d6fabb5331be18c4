//! A batch seen field by field, so that the operators which read it share the work of finding its values.

use super::{Groups, Selection, Tuple, Tuples};
use crate::Schema;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

/// Tuples by position. Each column is worked out when it is first asked for.
pub struct Columns<'a> {
    schema: &'a Schema,
    tuples: Vec<Tuple<'a>>,
    stamps: OnceCell<Vec<i64>>,
    /// By field.
    floats: Box<[OnceCell<Vec<f64>>]>,
    numbers: Box<[OnceCell<Selection>]>,
    groups: RefCell<Vec<Rc<Groups<'a>>>>,
}

impl<'a> Columns<'a> {
    /// The columns of so many tuples.
    pub fn new(schema: &'a Schema, tuples: Tuples<'a>, count: usize) -> Self {
        let mut listed = Vec::with_capacity(count);
        listed.extend(tuples);
        Self::of_list(schema, listed)
    }

    pub(super) fn of_list(schema: &'a Schema, tuples: Vec<Tuple<'a>>) -> Self {
        let floats = schema.fields().iter().map(|_| OnceCell::new()).collect();
        let numbers = schema.fields().iter().map(|_| OnceCell::new()).collect();
        Self { schema, tuples, stamps: OnceCell::new(), floats, numbers, groups: RefCell::default() }
    }

    /// The schema of its tuples.
    #[inline]
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// Its tuples.
    #[inline]
    pub fn tuples(&self) -> &[Tuple<'a>] {
        &self.tuples
    }

    /// The `ts` of each tuple.
    pub fn stamps(&self) -> &[i64] {
        self.stamps.get_or_init(|| self.tuples.iter().map(|tuple| tuple.ts()).collect())
    }

    /// The int or float at this index in each tuple, with NaN for null.
    pub(crate) fn floats(&self, index: usize) -> &[f64] {
        let float = |tuple: &Tuple<'_>| tuple.cell(self.schema, index).float().unwrap_or(f64::NAN);
        self.floats[index].get_or_init(|| self.tuples.iter().map(float).collect())
    }

    /// The tuples that have a number at this index.
    pub(crate) fn numbers(&self, index: usize) -> &Selection {
        self.numbers[index].get_or_init(|| {
            let mut all = Selection::all(self.tuples.len());
            all.retain_values(self.floats(index), |x| !x.is_nan());
            all
        })
    }

    /// Its tuples grouped by the [key](super::Key) of the fields at these indexes.
    pub fn groups(&self, indexes: &[usize]) -> Rc<Groups<'a>> {
        let mut known = self.groups.borrow_mut();
        known.iter().find(|groups| groups.indexes() == indexes).cloned().unwrap_or_else(|| {
            let groups = Rc::new(Groups::new(self, indexes));
            known.push(groups.clone());
            groups
        })
    }
}
