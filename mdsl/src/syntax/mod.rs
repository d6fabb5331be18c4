//! The syntax tree of a file. Expressions are not in it: a [`Value`] only says where one stands.

mod build;
mod explain;
mod parse;
mod steps;

pub use parse::parse;
pub use steps::steps;

use crate::source::Site;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/grammar.pest"]
    pub struct Grammar;
}

#[derive(Default)]
pub struct File {
    pub package: Option<Word>,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    /// `import "other.mdsl";`
    Import(Word),
    /// `plugin "libx.so";`
    Plugin(Word),
    /// `prefix bot: <https://w3id.org/bot#>;`, without the colon and the brackets.
    Prefix { name: Word, namespace: Word },
    /// `store "http://…", name: value;`, with the URL as the option `location`.
    Store(Vec<(Word, Site)>),
    /// `zone "Area/City";`
    Zone(Word),
    /// `stream reading { float co2; }`
    StreamType { name: Word, fields: Vec<Site> },
    /// `test "name" { … }`, with the text between its braces.
    Test { name: Word, body: Site },
    /// `annotate air { … }`, with the text between its braces.
    Annotate { stream: Reference, body: Site },
    /// `rules name(option: value) { … }`, or an imported `.dura` file.
    Rules(Rules),
    /// `float limit = 1000;`
    Variable { ty: dsm_runtime::VariableType, name: Word, value: Site },
    /// `reading a, b;`, `a, b = flow;`, both at once, or a flow alone.
    Streams { ty: Option<Reference>, names: Vec<Word>, flow: Option<Flow> },
}

pub struct Rules {
    pub name: Option<String>,
    pub options: Vec<(Word, Site)>,
    pub text: Site,
    /// The keyword, or the import.
    pub site: Site,
}

/// A name without its backticks, or the contents of a string.
#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub site: Site,
}

/// `name`, or `package.name`.
pub struct Reference {
    pub package: Option<String>,
    pub name: String,
    pub site: Site,
}

/// `head |> f(…) |> g(…)`.
pub struct Flow {
    pub head: Value,
    pub pipes: Vec<Call>,
    pub site: Site,
}

pub struct Value {
    pub shape: Shape,
    pub site: Site,
}

/// As much of a value's form as tells streams from parameters.
pub enum Shape {
    Name(Reference),
    /// Of an operator or of a function.
    Call(Call),
    /// `[a, b]`
    List(Vec<Site>),
    /// `{ … }`
    Braces,
    /// `"name" { … }`: the string, and what is between the braces.
    Enumeration(Site, Site),
    Other,
}

pub struct Call {
    pub name: Word,
    pub arguments: Vec<Argument>,
    /// The text between the braces of `scep { … }`.
    pub query: Option<Site>,
}

pub struct Argument {
    pub label: Label,
    pub flow: Flow,
}

pub enum Label {
    None,
    /// `name: value`
    Option(Word),
    /// `name = value`
    Definition(Word),
}
