//! Units after numbers, as in `12.5 °C`. A field's first number settles its unit, and nothing is converted.

use super::Fault;
use dsm_runtime::{Schema, Type};
use serde::{Deserialize, Serialize};

/// The most characters in a unit.
const LONGEST: usize = 12;

/// The unit of one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Unit {
    /// The field has had no number yet.
    Unsettled,
    None,
    Named(String),
}

/// The unit of each field. A field past the end has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "SavedUnits", into = "SavedUnits")]
pub(super) struct Units(Vec<Unit>);

/// Version 0.1 saved a bool in this place, which reads as one of the first two variants.
#[derive(Serialize, Deserialize)]
enum SavedUnits {
    None,
    AlsoNone,
    Some(Vec<Unit>),
}

impl From<SavedUnits> for Units {
    fn from(saved: SavedUnits) -> Self {
        match saved {
            SavedUnits::None | SavedUnits::AlsoNone => Self::default(),
            SavedUnits::Some(units) => Self(units),
        }
    }
}

impl From<Units> for SavedUnits {
    fn from(units: Units) -> Self {
        if units.0.iter().all(|unit| *unit == Unit::None) { Self::None } else { Self::Some(units.0) }
    }
}

impl Units {
    pub fn new(schema: &Schema) -> Self {
        let unit = |ty| if matches!(ty, Type::Int | Type::Float) { Unit::Unsettled } else { Unit::None };
        Self(schema.fields().iter().map(|field| unit(field.ty)).collect())
    }

    pub fn is_settled(&self, field: usize) -> bool {
        !matches!(self.0.get(field), Some(Unit::Unsettled))
    }

    /// Notes a number without a unit, which fits any field.
    #[inline]
    pub fn note_bare(&mut self, field: usize) {
        if let Some(unit @ Unit::Unsettled) = self.0.get_mut(field) {
            *unit = Unit::None;
        }
    }

    /// Notes a number with this unit, and fails if the field has another.
    pub fn note(&mut self, field: usize, name: Option<&str>) -> Result<(), Fault> {
        match (self.0.get_mut(field), name) {
            (_, None) => self.note_bare(field),
            (Some(unit @ Unit::Unsettled), Some(name)) => *unit = Unit::Named(name.into()),
            (Some(Unit::Named(first)), Some(name)) if first == name => {}
            (_, Some(_)) => return Err(Fault::OtherUnit),
        }
        Ok(())
    }

    pub fn name(&self, field: usize) -> Option<&str> {
        if let Some(Unit::Named(name)) = self.0.get(field) { Some(name) } else { None }
    }
}

/// A cell's number, and its unit if it has one.
pub(crate) fn split_unit(text: &str) -> (&str, Option<&str>) {
    let starts_exponent = |at: usize| {
        let digits = text[at..].strip_prefix(['e', 'E']).map(|rest| rest.trim_start_matches(['+', '-']));
        digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
    };
    let can_start = |c: char| c.is_alphabetic() || "°%‰℃℉㎡㎥€$£¢".contains(c);
    let start = text.char_indices().find(|&(at, c)| can_start(c) && !starts_exponent(at));
    match start.map(|(at, _)| text.split_at(at)) {
        Some((number, unit)) if is_unit(unit) => (number.trim_end(), Some(unit)),
        _ => (text, None),
    }
}

fn is_unit(text: &str) -> bool {
    // Alone, these multiply the number: `1.2k`.
    let is_multiplier = matches!(text, "k" | "M" | "G");
    let without_powers = text.replace("m2", "").replace("m3", "").replace("s2", "").replace("t3", "");
    !is_multiplier
        && text.chars().count() <= LONGEST
        && !without_powers.contains(|c: char| c.is_ascii_digit() || c.is_whitespace() || c.is_control())
}
