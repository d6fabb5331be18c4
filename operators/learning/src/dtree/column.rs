//! A field as the tree reads it: the label, or one feature.

use super::dictionary::Dictionary;
use crate::GREATEST;
use dsm_runtime::tuple::{Cell, Row, Writer, tag};
use dsm_runtime::{Type, Value};

pub const MAX_CLASSES: usize = 256;
pub const MAX_VALUES: usize = 1024;
/// The longest class or nominal value, in bytes.
pub const LONGEST: usize = 1024;

pub struct Column {
    pub name: String,
    /// Its position in the input. None if the stream lacks it: an attribute of the paper's form, or a loaded tree's label.
    pub index: Option<usize>,
    pub ty: Type,
    /// Its values, if the paper's form lists them. Otherwise each tree keeps those that it meets.
    pub listed: Option<Listed>,
}

/// The words of an attribute of the paper's form, and the values of its field that stand for them.
pub struct Listed {
    pub words: Vec<String>,
    /// The values as [`name_of`] gives them, in the order of the words.
    pub names: Dictionary,
}

/// The bytes that tell a value from the others of its field.
#[inline]
pub fn name_of(cell: Cell<'_>) -> &[u8] {
    if cell.tag == tag::STRING { cell.bytes() } else { cell.payload }
}

impl Listed {
    /// Text is the word itself. A number is the word that spells it if all are numbers, and else a position. A bool needs two
    /// words such as `YES` and `NO`, or else is position 0 or 1. None if the type cannot hold the words.
    pub fn new(words: Vec<String>, ty: Type) -> Option<Self> {
        let numbers: Option<Vec<i64>> = words.iter().map(|word| word.parse().ok()).collect();
        let numbers = numbers.unwrap_or_else(|| (0..words.len() as i64).collect());
        let is_true = |word: &str| ["true", "yes", "on", "1"].iter().any(|truth| word.eq_ignore_ascii_case(truth));
        let mut names = Dictionary::default();
        for (position, (word, number)) in words.iter().zip(numbers).enumerate() {
            let name = match ty {
                Type::String | Type::Iri => word.as_bytes().to_vec(),
                Type::Int => number.to_le_bytes().to_vec(),
                Type::Float => (number as f64).to_le_bytes().to_vec(),
                Type::Bool if words.iter().any(|word| is_true(word)) => vec![is_true(word).into()],
                Type::Bool => vec![(position > 0).into()],
                Type::Time | Type::Duration | Type::Bytes | Type::List(_) | Type::Record(_) => return None,
            };
            names.find(&name).is_none().then(|| names.add(&name))?;
        }
        Some(Self { words, names })
    }
}

impl Column {
    /// All that the numbers of its classes or values depend on.
    pub fn meaning(&self) -> String {
        match &self.listed {
            Some(listed) => format!("{:?} {:?}", self.name.to_lowercase(), listed.words),
            None => format!("{:?} {:?}", self.name, self.ty),
        }
    }

    /// Its field in this tuple, unless that is null.
    #[inline]
    pub fn cell<'a>(&self, row: &Row<'a>) -> Option<Cell<'a>> {
        Some(row.cell(self.index?)).filter(|cell| !cell.is_null())
    }

    /// Its number in this tuple, unless that is null.
    #[inline]
    pub fn float(&self, row: &Row<'_>) -> Option<f64> {
        Some(self.cell(row)?.float()?.clamp(-GREATEST, GREATEST))
    }

    /// The names that its numbers stand for, given those that a tree has met.
    #[inline]
    pub fn names<'a>(&'a self, met: &'a Dictionary) -> &'a Dictionary {
        self.listed.as_ref().map_or(met, |listed| &listed.names)
    }

    /// The value with this number.
    #[inline]
    pub fn value<'a>(&'a self, met: &'a Dictionary, number: usize) -> Value<'a> {
        let payload = self.names(met).name(number);
        let tag = match self.ty {
            Type::Bool => tag::BOOL,
            Type::Float => tag::DOUBLE,
            Type::Int => tag::INT64,
            _ => return std::str::from_utf8(payload).map_or(Value::Null, Value::text),
        };
        Cell { tag, payload }.value(self.ty)
    }

    /// The same, for people.
    pub fn to_json(&self, met: &Dictionary, number: usize) -> serde_json::Value {
        match &self.listed {
            Some(listed) => listed.words[number].as_str().into(),
            None => self.value(met, number).to_json(),
        }
    }

    /// Writes a class to a field of type `ty`, which is the label's, or else text for the word, or an int for the position.
    #[inline]
    pub fn write(&self, met: &Dictionary, class: usize, ty: Type, writer: &mut Writer<'_>) {
        match &self.listed {
            Some(listed) if ty.is_text() => writer.text(&listed.words[class]),
            _ if ty == Type::Int && self.ty != Type::Int => writer.push(&Value::Int(class as i64)),
            _ => writer.push(&self.value(met, class)),
        };
    }
}
