//! Works out a declaration from typed columns. A sample of their rows shows which is `ts`, and what the untyped ones hold.

use super::FieldNames;
use super::{Inferred, Result, Sample, Settings, infer};
use crate::Datum;
use crate::keys::path_of;
use dsm_runtime::Type;
use dsm_runtime::expr::{Declared, Selector};
use serde_json::Value as Json;

const MAX_ROWS: usize = 2000;
const MAX_BYTES: usize = 4 << 20;

/// The first rows of a table.
pub struct RowSample {
    /// Each name, with its type if the input knows it.
    columns: Vec<(String, Option<Type>)>,
    lines: Vec<u8>,
    rows: usize,
}

impl RowSample {
    /// A sample of these columns, with no row yet.
    pub fn new(columns: Vec<(String, Option<Type>)>) -> Self {
        Self { columns, lines: Vec::new(), rows: 0 }
    }

    /// Whether it has rows enough.
    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.lines.len() >= MAX_BYTES
    }

    /// Adds the row whose columns `get` gives.
    pub fn push<'a>(&mut self, get: impl Fn(usize) -> Datum<'a>) {
        // Of two columns with one name, the first is read.
        let mut row = serde_json::Map::new();
        for (column, (name, _)) in self.columns.iter().enumerate() {
            row.entry(name).or_insert_with(|| get(column).to_json());
        }
        self.lines.extend(format!("{}\n", Json::Object(row)).into_bytes());
        self.rows += 1;
    }

    /// `name` is the place of the table, for messages.
    pub fn infer(mut self, name: &str, settings: Settings<'_>) -> Result<Inferred> {
        let rows = self.rows;
        let is_all = !self.is_full();
        if rows == 0 {
            let is_time = |(name, ty): &(String, Option<Type>)| ty.map_or(name == "ts", |ty| ty == Type::Time);
            let are_times: Vec<bool> = self.columns.iter().map(is_time).collect();
            self.push(|column| if are_times[column] { Datum::Time(0) } else { Datum::Null });
        }
        let name = &format!("{name}, as JSON");
        let mut inferred =
            infer(Sample { name, bytes: &self.lines, is_whole: true, is_all, is_live: false, settings })?;
        for (field, summary) in &mut inferred.fields {
            if let Some(ty) = self.type_of(field) {
                field.ty = ty;
                field.members = members_of(ty);
            }
            if rows == 0 {
                *summary = super::types::ALWAYS_EMPTY.into();
            }
        }
        inferred.records = rows;
        Ok(inferred)
    }

    /// The type that the input gives to a field's column. `ts` is a time whatever holds it.
    fn type_of(&self, field: &Declared) -> Option<Type> {
        let name = match &field.from {
            _ if field.name == "ts" => return None,
            Selector::Names(names) => path_of(names.first()?).pop()?,
            _ => field.name.clone(),
        };
        self.columns.iter().find(|(known, _)| *known == name)?.1
    }
}

fn members_of(ty: Type) -> Vec<Declared> {
    match ty {
        Type::List(item) => members_of(item.ty()),
        Type::Record(members) => {
            let mut names = FieldNames::default();
            let declare = |member: &dsm_runtime::Member| {
                let name = names.take(&member.name);
                let from =
                    if name == member.name { Selector::OwnName } else { Selector::Names(vec![member.name.clone()]) };
                Declared { name, ty: member.ty, from, members: members_of(member.ty) }
            };
            members.all().iter().map(declare).collect()
        }
        _ => Vec::new(),
    }
}
