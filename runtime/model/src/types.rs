//! The types of fields.

use crate::{MAX_FIELDS, Problem, expr};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::sync::{LazyLock, Mutex, PoisonError};

/// How deep lists and records may nest in a type.
pub const MAX_TYPE_DEPTH: usize = 16;

/// The type of a field. Every field may also be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// 64 bits, exact.
    Int,
    /// A finite 64-bit float.
    Float,
    /// True or false.
    Bool,
    /// UTF-8 text.
    String,
    /// Milliseconds since the epoch, within the years 1 to 9999.
    Time,
    /// Milliseconds.
    Duration,
    /// Text that names a resource.
    Iri,
    /// Binary data.
    Bytes,
    /// `[T]`; see [`Type::list`].
    List(Item),
    /// `{ T name; … }`; see [`Type::record`].
    Record(Members),
}

impl Type {
    /// Every type that has a name.
    pub const ALL: [Type; 8] =
        [Self::Int, Self::Float, Self::Bool, Self::String, Self::Time, Self::Duration, Self::Iri, Self::Bytes];

    /// The type that mDSL calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|ty| ty.name() == name)
    }

    /// The type of a list of `item`s.
    pub fn list(item: Type) -> Result<Self, Problem> {
        check_limits(std::iter::once(item))?;
        Ok(Self::List(Item(keep(&ITEMS, item))))
    }

    /// The type of a record with these members.
    pub fn record(members: impl IntoIterator<Item = (String, Type)>) -> Result<Self, Problem> {
        let members: Vec<Member> = members.into_iter().map(|(name, ty)| Member { name, ty }).collect();
        check_limits(members.iter().map(|member| member.ty))?;
        if members.is_empty() {
            return Err(Problem::new("a record needs at least one member"));
        }
        let mut seen = HashSet::new();
        for Member { name, .. } in &members {
            if name.is_empty() || name.contains(['\0', '`', '\n']) {
                return Err(Problem::new(format!("{name:?} cannot be the name of a member")));
            }
            if !seen.insert(name) {
                return Err(Problem::new(format!("the record has two members named `{name}`")));
            }
        }
        Ok(Self::Record(Members(keep(&MEMBERS, members))))
    }

    /// The type of its items, if it is a list.
    pub fn item(self) -> Option<Type> {
        if let Self::List(item) = self { Some(item.ty()) } else { None }
    }

    /// Its members, if it is a record.
    pub fn members(self) -> Option<Members> {
        if let Self::Record(members) = self { Some(members) } else { None }
    }

    /// Whether it is a list or a record.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::List(_) | Self::Record(_))
    }

    /// Whether a value of this type can stand where one of type `wanted` is asked for.
    pub fn serves_as(self, wanted: Type) -> bool {
        self.unify(wanted).is_some_and(|both| both == wanted || both.is_text())
    }

    /// The types directly inside it.
    fn parts(self) -> impl Iterator<Item = Type> {
        let members = self.members().map_or(&[][..], Members::all);
        self.item().into_iter().chain(members.iter().map(|member| member.ty))
    }

    fn depth(self) -> usize {
        self.parts().map(|part| 1 + part.depth()).max().unwrap_or(0)
    }

    fn leaves(self) -> usize {
        self.parts().map(Type::leaves).sum::<usize>().max(1)
    }

    /// Its name in mDSL. A list or a record has only the name of its kind here, and is written in full by `Display`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
            Self::String => "string",
            Self::Time => "time",
            Self::Duration => "duration",
            Self::Iri => "iri",
            Self::Bytes => "bytes",
            Self::List(_) => "list",
            Self::Record(_) => "record",
        }
    }

    /// Its name after "a" or "an", for messages.
    pub fn with_article(self) -> String {
        match self {
            Self::Int | Self::Iri => format!("an {self}"),
            Self::Bytes => self.to_string(),
            Self::List(_) | Self::Record(_) => format!("a {} `{self}`", self.name()),
            _ => format!("a {self}"),
        }
    }

    /// Whether it is `int` or `float`.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float)
    }

    /// Whether it is `string` or `iri`.
    pub fn is_text(self) -> bool {
        matches!(self, Self::String | Self::Iri)
    }

    /// The type that holds the values of both, if there is one.
    pub fn unify(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            _ if self.is_number() && other.is_number() => Some(Self::Float),
            _ if self.is_text() && other.is_text() => Some(Self::String),
            (Self::List(a), Self::List(b)) => Self::list(a.ty().unify(b.ty())?).ok(),
            (Self::Record(a), Self::Record(b)) if a.all().len() == b.all().len() => {
                let both =
                    |(a, b): (&Member, &Member)| Some((a.name.clone(), a.ty.unify(b.ty).filter(|_| a.name == b.name)?));
                Self::record(a.all().iter().zip(b.all()).map(both).collect::<Option<Vec<_>>>()?).ok()
            }
            _ => None,
        }
    }
}

/// Checks the type that would hold these parts.
fn check_limits(mut parts: impl Iterator<Item = Type> + Clone) -> Result<(), Problem> {
    if parts.clone().map(Type::leaves).sum::<usize>() > MAX_FIELDS {
        return Err(Problem::new(format!("a record can have at most {MAX_FIELDS} members, with those inside it")));
    }
    if parts.any(|part| part.depth() >= MAX_TYPE_DEPTH) {
        return Err(Problem::new(format!("lists and records can nest at most {MAX_TYPE_DEPTH} deep")));
    }
    Ok(())
}

/// As a declaration writes it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "[{}]", item.ty()),
            Self::Record(members) => {
                f.write_str("{")?;
                for member in members.all() {
                    write!(f, " {} {};", member.ty, expr::quote_name(&member.name))?;
                }
                f.write_str(" }")
            }
            _ => f.write_str(self.name()),
        }
    }
}

/// The type of a list's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item(&'static Type);

impl Item {
    /// That type.
    pub fn ty(self) -> Type {
        *self.0
    }
}

/// One member of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
}

/// The members of a record type, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Members(&'static Vec<Member>);

impl Members {
    /// All of them.
    pub fn all(self) -> &'static [Member] {
        self.0
    }

    /// The position of a member, or an error that suggests the name meant.
    pub fn find(self, name: &str) -> Result<usize, Problem> {
        let names = || self.0.iter().map(|member| &member.name);
        names().position(|known| known == name).ok_or_else(|| Problem::unknown("member", name, names()))
    }
}

/// Each distinct list or record type is kept once and for good, which lets a `Type` be `Copy`. Only programs make types.
type Kept<T> = LazyLock<Mutex<HashSet<&'static T>>>;
static ITEMS: Kept<Type> = LazyLock::new(Mutex::default);
static MEMBERS: Kept<Vec<Member>> = LazyLock::new(Mutex::default);

fn keep<T: Eq + Hash>(kept: &Kept<T>, value: T) -> &'static T {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = kept.get(&value) {
        return known;
    }
    let new = Box::leak(Box::new(value));
    kept.insert(new);
    new
}

// A nested type is stored as its text, so that reading it checks the limits.

fn read_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
    expr::parse_type(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.ty().to_string())
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(keep(&ITEMS, read_type(deserializer)?)))
    }
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Type::Record(*self).to_string())
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_type(deserializer)?.members().ok_or_else(|| serde::de::Error::custom("not the type of a record"))
    }
}
