//! How one input writes dates and numbers, as far as its values show.

use serde::{Deserialize, Serialize};

/// How many numbers must show their decimal mark before the rest of the input is taken to agree.
const ENOUGH_NUMBERS: u32 = 200;

/// A question that one value cannot answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambiguity {
    /// Whether `02/03/2027` is in February or March.
    DayOrMonth,
    /// Whether `1,234` or `1.234` is more than a thousand.
    DecimalMark,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum DecimalMark {
    Point,
    Comma,
    /// The input does not show it.
    Unknown,
}

/// What is known of the way that one input writes dates and numbers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Conventions {
    pub(super) day_first: Option<bool>,
    pub(super) decimal_mark: Option<DecimalMark>,
    /// How many numbers had each mark beyond doubt.
    pub(super) points: u32,
    pub(super) commas: u32,
    /// Cells are not separated by commas, as where a point may group thousands.
    pub(super) points_may_group: bool,
    has_semicolons: bool,
}

impl Conventions {
    /// Whether there is no need to look further ahead for this ambiguity.
    pub fn answers(&self, ambiguity: Ambiguity) -> bool {
        match ambiguity {
            Ambiguity::DayOrMonth => self.day_first.is_some(),
            Ambiguity::DecimalMark => self.points.max(self.commas) >= ENOUGH_NUMBERS,
        }
    }

    pub(crate) fn separated_by(&mut self, separator: u8) {
        (self.points_may_group, self.has_semicolons) = (separator != b',', separator == b';');
    }

    pub(crate) fn adopt(&mut self, other: Self) {
        (self.day_first, self.decimal_mark) = (other.day_first, other.decimal_mark);
    }

    pub(super) fn likely_mark(&self) -> DecimalMark {
        match self.points.cmp(&self.commas) {
            std::cmp::Ordering::Greater => DecimalMark::Point,
            std::cmp::Ordering::Less => DecimalMark::Comma,
            std::cmp::Ordering::Equal => DecimalMark::Unknown,
        }
    }

    /// Whether a lone mark before these three digits is the decimal mark; none if that cannot be told.
    pub(super) fn is_decimal(&self, mark: u8, digits: &str, settled: DecimalMark, is_int: bool) -> Option<bool> {
        match if settled == DecimalMark::Unknown { self.likely_mark() } else { settled } {
            DecimalMark::Point => Some(mark == b'.'),
            DecimalMark::Comma => Some(mark == b','),
            // An int has no decimals other than zeros. Between semicolons, those may follow either mark.
            DecimalMark::Unknown if is_int && self.has_semicolons => (digits != "000").then_some(false),
            DecimalMark::Unknown if is_int && mark == b',' => Some(false),
            DecimalMark::Unknown => (mark == b'.' || self.has_semicolons).then_some(true),
        }
    }
}
