//! One declaration for several files.

use super::Inferred;
use super::types::ALWAYS_EMPTY;
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};

impl Inferred {
    /// What reads both samples: it has the columns of either, each with a type that holds the values of both.
    pub fn merged(mut self, other: Self) -> Self {
        for (field, summary) in other.fields {
            let place = |known: &(Declared, String)| source(&known.0) == source(&field);
            let is_taken = self.fields.iter().any(|(known, _)| known.name == field.name);
            match self.fields.iter().position(place).map(|at| &mut self.fields[at]) {
                None if is_taken => {}
                None => self.fields.push((field, summary)),
                Some((known, _)) if known.ty == field.ty || known.name == "ts" || summary == ALWAYS_EMPTY => {}
                Some((known, known_summary)) if known_summary == ALWAYS_EMPTY => {
                    known.ty = field.ty;
                    known.members = field.members;
                    *known_summary = summary;
                }
                Some((known, _)) => {
                    known.ty = known.ty.unify(field.ty).unwrap_or(Type::String);
                }
            }
        }
        // An option that both have keeps its first value.
        let name = |option: &str| option.split(':').next().map(String::from);
        for option in other.options {
            if !self.options.iter().any(|known| name(known) == name(&option)) {
                self.options.push(option);
            }
        }
        for note in other.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        self.records += other.records;
        self
    }
}

/// Where a field is read from. Names match in any letter case.
fn source(field: &Declared) -> String {
    match &field.from {
        Selector::OwnName => format!("{:?}", Selector::Names(vec![field.name.clone()])).to_lowercase(),
        from => format!("{from:?}").to_lowercase(),
    }
}
