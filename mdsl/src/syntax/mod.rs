//! The syntax tree of a file.
//!
//! The text in braces is kept as a place, since only its owner knows its language: an operator's body or a record, the steps
//! of a test, a query, rules.

mod build;
mod explain;
mod parse;
pub mod pieces;
mod steps;
mod tokens;

pub use parse::parse;
pub use steps::{steps, verbs};
pub use tokens::{Token, tokens, tokens_and_comments};

use crate::source::Site;
use dsm_runtime::expr::Ast;

/// The words that can begin a statement. Each has a rule in the grammar, such as `import_word`.
pub const STATEMENT_WORDS: [&str; 15] = [
    "annotate",
    "connection",
    "function",
    "import",
    "location",
    "operator",
    "package",
    "plugin",
    "prefix",
    "return",
    "rules",
    "store",
    "stream",
    "test",
    "zone",
];

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "../runtime/model/src/expr/grammar.pest"]
    #[grammar = "syntax/grammar.pest"]
    pub struct Grammar;
}

#[derive(Default)]
pub struct File {
    pub package: Option<Word>,
    pub statements: Vec<Statement>,
    /// In order, with those in bodies.
    #[cfg_attr(not(test), expect(dead_code, reason = "the tree is whole, though compiling needs no comment"))]
    pub comments: Vec<Site>,
}

pub struct Statement {
    pub form: Form,
    pub site: Site,
}

pub enum Form {
    /// `import "other.mdsl";`
    Import(Word),
    /// `plugin "libx.so";`
    Plugin(Word),
    /// `prefix bot: <https://w3id.org/bot#>;`, without the colon and the brackets.
    Prefix { name: Word, namespace: Word },
    /// `store "http://…", name: value;`, with the URL as the option `location`.
    Store(Vec<Setting>),
    /// `zone "Area/City";`
    Zone(Word),
    /// `location 50.85, 4.35;`
    Location { latitude: f64, longitude: f64 },
    /// `connection hub = "mqtt://hub" { name: value };`
    Connection { name: Word, value: Flow, options: Vec<Setting> },
    /// `function twice(float x) = 2 * x;`
    Function { name: Word, parameters: Vec<Field>, body: Flow },
    /// `operator name(…) { … }`
    Operator(Operator),
    /// `return a, b;`
    Return(Vec<Flow>),
    /// `stream reading { float co2; }`
    StreamType { name: Word, fields: Vec<Field> },
    /// `test "name" { … }`, with the text between its braces.
    Test { name: Word, body: Site },
    /// `annotate air { … }`, with the text between its braces.
    Annotate { stream: Reference, body: Site },
    /// `rules name(option: value) { … }`, or an imported `.dura` file.
    Rules(Rules),
    /// `float limit = 1000;`
    Variable { ty: TypeName, name: Word, value: Flow },
    /// `reading a, b;`, `a, b = flow;`, both at once, or a flow alone.
    Streams { ty: Option<Reference>, names: Vec<Word>, flow: Option<Flow> },
}

/// `name: value`
pub type Setting = (Word, Flow);

pub struct Operator {
    pub name: Word,
    pub parameters: Vec<Field>,
    pub body: Vec<Statement>,
    /// Whether every statement could be read.
    pub is_whole: bool,
    pub site: Site,
}

pub struct Rules {
    pub name: Option<String>,
    pub options: Vec<Setting>,
    pub text: Site,
    /// The keyword, or the import.
    pub site: Site,
}

/// A field of a stream type, or a parameter of a definition.
pub struct Field {
    pub ty: TypeName,
    pub name: Word,
    /// What follows `=`: how a field is computed, or a parameter's default.
    pub value: Option<Flow>,
    pub site: Site,
}

pub struct TypeName {
    pub shape: TypeShape,
    pub site: Site,
}

pub enum TypeShape {
    Named(Reference),
    /// `[T]`
    List(Box<TypeName>),
    /// `{ T name; … }`
    Record(Vec<Field>),
}

impl TypeName {
    /// Its name, if it is one word.
    pub fn word(&self) -> Option<&str> {
        match &self.shape {
            TypeShape::Named(Reference { package: None, name, .. }) => Some(name),
            _ => None,
        }
    }
}

/// A name without its backticks, or the contents of a string.
#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub site: Site,
}

/// `name`, or `package.name`.
#[derive(Clone)]
pub struct Reference {
    pub package: Option<String>,
    pub name: String,
    pub site: Site,
}

impl Reference {
    /// The reference that has these parts, the last of which is the name.
    pub fn of(mut parts: Vec<String>, site: Site) -> Self {
        let name = parts.pop().unwrap_or_default();
        Self { package: (!parts.is_empty()).then(|| parts.join(".")), name, site }
    }

    /// Its parts, with dots between them.
    pub fn dotted(&self) -> String {
        self.package.as_ref().map_or_else(|| self.name.clone(), |package| format!("{package}.{}", self.name))
    }
}

/// `head |> f(…) |> g(…)`, or a value alone.
pub struct Flow {
    pub head: Value,
    pub pipes: Vec<Call>,
    pub site: Site,
}

impl Flow {
    /// Its head, if there is no pipe.
    pub fn alone(&self) -> Option<&Shape> {
        self.pipes.is_empty().then_some(&self.head.shape)
    }

    /// The call whose output it is.
    pub fn last_call(&self) -> Option<&Call> {
        self.pipes.last().or(if let Shape::Call(call) = &self.head.shape { Some(call) } else { None })
    }
}

pub struct Value {
    pub shape: Shape,
    pub site: Site,
}

/// A name and a call can each be a stream or an expression, which only the names in scope tell.
pub enum Shape {
    Name(Reference),
    /// Of an operator or of a function.
    Call(Call),
    /// `{ … }`
    Braces,
    /// `"name" { … }`: the string, and what is between the braces.
    Enumeration(Site, Site),
    /// Prefixed names, such as `brick:Fan / brick:Fan_Status`.
    Classes,
    /// Any other expression. Its spans count from the start of the value.
    Expression(Ast),
}

pub struct Call {
    pub name: Reference,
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

#[cfg(test)]
mod tests {
    use super::STATEMENT_WORDS;
    use super::grammar::Rule;

    #[test]
    fn the_statement_words_are_those_of_the_grammar() {
        let rules: Vec<String> = Rule::all_rules().iter().map(|rule| format!("{rule:?}")).collect();
        let mut words: Vec<&str> = rules.iter().filter_map(|rule| rule.strip_suffix("_word")).collect();
        words.retain(|word| !["in", "scep"].contains(word));
        words.sort_unstable();
        assert_eq!(words, STATEMENT_WORDS);
    }
}
