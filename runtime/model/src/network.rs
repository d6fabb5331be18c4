//! The description of a network: what Lua builds, the checker checks and the manager runs.

use crate::Type;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Operators and their links, as plain data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// The packages by name. The main one is `""`, and need not be listed.
    pub packages: BTreeMap<String, Package>,
    /// The operators, in any order.
    pub operators: Vec<OperatorSpec>,
    /// The text that `--set` gave for a variable: `name`, or `package.name`.
    pub overrides: BTreeMap<String, String>,
    /// The libraries whose operators it may use. Checking the network loads them.
    pub plugins: Vec<PathBuf>,
    /// The files that fill the semantic store. Checking the network reads them.
    #[serde(default)]
    pub ontologies: Vec<PathBuf>,
    /// The SPARQL endpoint that stands in for the semantic store.
    #[serde(default)]
    pub store: Option<StoreSpec>,
    /// The properties of its streams' events. No operator reads them: they are for queries that are added later.
    pub annotations: Vec<Annotation>,
}

/// How a stream's fields give its events a property.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Annotation {
    /// The stream's operator.
    pub from: String,
    /// Which of its outputs, from 0.
    pub output: usize,
    /// The property's IRI.
    pub property: String,
    /// As `annotate` takes it.
    pub mapping: String,
}

/// A `store` statement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoreSpec {
    /// The package whose directory and variables it sees.
    pub package: String,
    /// Its options by name, with the URL as `location`.
    pub options: BTreeMap<String, Param>,
}

impl Network {
    /// Adds an annotation, in place of any of that stream and property.
    pub fn annotate(&mut self, new: Annotation) {
        self.annotations.retain(|old| (&old.from, old.output, &old.property) != (&new.from, new.output, &new.property));
        self.annotations.push(new);
    }

    /// The operator of this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorSpec> {
        self.operators.iter().find(|spec| spec.name == name)
    }

    /// The operator of this name, to change it.
    pub fn operator_mut(&mut self, name: &str) -> Option<&mut OperatorSpec> {
        self.operators.iter_mut().find(|spec| spec.name == name)
    }
}

/// What the operators of one file share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Package {
    /// The zone's IANA name, or `local`. The default is UTC.
    pub zone: Option<String>,
    /// Where on earth it is, for the functions of the sun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<crate::sun::Location>,
    /// What relative paths are relative to. Empty for the working directory.
    pub directory: PathBuf,
    /// Its variables. They may use each other, in any order, and another package's as `package.name`.
    pub variables: BTreeMap<String, Variable>,
    /// The namespaces that its queries can use, by prefix without the colon.
    #[serde(default)]
    pub prefixes: BTreeMap<String, String>,
    /// Its functions by name, each as text such as `twice(float x) = 2 * x`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub functions: BTreeMap<String, String>,
    /// The options of those of its variables that are connections.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub connections: BTreeMap<String, BTreeMap<String, Param>>,
}

/// A typed constant, which `--set` can override.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// Its type.
    pub ty: VariableType,
    /// Its value, read as a constant parameter of that type is.
    pub value: Param,
}

/// The type of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VariableType {
    /// One of the types of fields.
    Value(Type),
    /// A file, `-` or a location. Expressions see it as a string, resolved against its package's directory.
    Path,
}

impl VariableType {
    /// The type that mDSL calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        if name == "path" { Some(Self::Path) } else { Type::named(name).map(Self::Value) }
    }
}

impl std::fmt::Display for VariableType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Value(ty) => ty.fmt(f),
            Self::Path => f.write_str("path"),
        }
    }
}

/// One operator of a network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorSpec {
    /// Unique in the network. State belongs to it.
    pub name: String,
    /// Its name in the catalogue.
    pub kind: String,
    /// The package whose zone, directory and variables it sees.
    pub package: String,
    /// Its parameters by name.
    pub params: BTreeMap<String, Param>,
    /// Its inputs, in argument order.
    pub inputs: Vec<Input>,
    /// The declared fields of each output that has any, as text such as `float co2 from "CO2 (ppm)"`.
    /// They define a source's stream, and are checked against any other.
    pub declared: BTreeMap<usize, Vec<String>>,
}

impl OperatorSpec {
    /// An operator with no parameters or inputs yet.
    pub fn new(kind: &str, name: &str) -> Self {
        Self { name: name.into(), kind: kind.into(), ..Self::default() }
    }

    /// Sets a parameter.
    pub fn param(mut self, name: &str, value: impl Into<Param>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Adds an input: the first output of that operator.
    pub fn input(self, from: &str) -> Self {
        self.input_from(from, 0)
    }

    /// Adds an input: this output of that operator.
    pub fn input_from(mut self, from: &str, output: usize) -> Self {
        self.inputs.push(Input { from: from.into(), output, queue: None });
        self
    }

    /// Declares the fields of its first output.
    pub fn declare(mut self, fields: &[&str]) -> Self {
        self.declared.insert(0, fields.iter().map(|&field| field.into()).collect());
        self
    }
}

/// A link, as its consumer lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The producer's name.
    pub from: String,
    /// Which of its outputs, from 0.
    pub output: usize,
    /// Asks for a queue of this many batches here, and so for a thread on each side.
    pub queue: Option<usize>,
}

/// The value of a parameter. Its `Kind` says how it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Param {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// Source text for the kinds that hold expressions, and for a duration. Literal text for the other kinds.
    Text(String),
    /// Source text, whatever the kind: a variable's name, say, or `env("HOST") + "/x"`.
    Expr(String),
    /// Several items, for the kinds that take several.
    List(Vec<Param>),
}

impl From<bool> for Param {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Param {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<f64> for Param {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<&str> for Param {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}

impl From<String> for Param {
    fn from(value: String) -> Self {
        Self::Text(value)
    }
}

impl<T: Into<Param>> From<Vec<T>> for Param {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Param>, const N: usize> From<[T; N]> for Param {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
