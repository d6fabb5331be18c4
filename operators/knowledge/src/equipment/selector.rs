//! The text that says which point a field is, such as `brick:Fan / brick:Fan_Status or null`.

use super::units;
use crate::sparql;
use dsm_runtime::Problem;
use oxigraph::model::NamedNode;
use std::collections::BTreeMap;

pub type Prefixes = BTreeMap<String, String>;

/// A package's prefixes, with those that `equipment` knows by itself.
pub fn prefixes(declared: Prefixes) -> Prefixes {
    let mut all = sparql::prefixes(declared);
    all.entry("brick".into()).or_insert_with(|| "https://brickschema.org/schema/Brick#".into());
    all.entry("unit".into()).or_insert_with(|| "http://qudt.org/vocab/unit/".into());
    all
}

#[derive(Clone)]
pub struct Class {
    pub iri: String,
    /// As the user wrote it.
    pub name: String,
}

impl Class {
    /// From a prefixed name, or an IRI in angle brackets.
    pub fn parse(name: &str, prefixes: &Prefixes) -> Result<Self, Problem> {
        let bracketed = name.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        let iri = match (bracketed, name.split_once(':')) {
            (Some(iri), _) => iri.to_string(),
            (None, Some((prefix, local))) => match prefixes.get(prefix) {
                Some(namespace) => format!("{namespace}{local}"),
                None => return Err(Problem::unknown("prefix", prefix, prefixes.keys())),
            },
            (None, None) => return Err(Problem::new(format!("expected a class such as `brick:AHU`, found `{name}`"))),
        };
        NamedNode::new(&iri).map_err(|error| Problem::new(format!("<{iri}> is not an IRI: {error}")))?;
        Ok(Self { iri, name: name.into() })
    }
}

/// One way to find a point.
pub struct Path {
    /// It is looked for in the whole model, and not only below the equipment.
    pub is_anywhere: bool,
    /// The classes of the parts that lead to it, and then its own.
    pub steps: Vec<Class>,
    /// Classes that the point must not have.
    pub except: Vec<Class>,
}

impl Path {
    pub fn describe(&self) -> String {
        self.steps.iter().map(|class| class.name.as_str()).collect::<Vec<_>>().join(" / ")
    }
}

pub struct Selector {
    /// The first that finds anything counts.
    pub paths: Vec<Path>,
    /// The name of a QUDT unit.
    pub unit: Option<String>,
    pub is_optional: bool,
}

/// The words of a selector, of which a slash is one.
fn words(text: &str) -> Vec<&str> {
    let split = |word| match str::starts_with(word, '<') {
        true => vec![word],
        false => word.split('/').flat_map(|part| ["/", part]).skip(1).filter(|part| !part.is_empty()).collect(),
    };
    text.split_whitespace().flat_map(split).collect()
}

struct Parser<'a> {
    words: std::iter::Peekable<std::vec::IntoIter<&'a str>>,
    prefixes: &'a Prefixes,
}

impl Parser<'_> {
    fn takes(&mut self, word: &str) -> bool {
        self.words.next_if_eq(&word).is_some()
    }

    fn class(&mut self) -> Result<Class, Problem> {
        let word = self.words.next().ok_or_else(|| Problem::new("expected a prefixed name at the end"))?;
        Class::parse(word, self.prefixes)
    }

    fn path(&mut self) -> Result<Path, Problem> {
        let is_anywhere = self.takes("any");
        let mut path = Path { is_anywhere, steps: vec![self.class()?], except: Vec::new() };
        while self.takes("/") {
            path.steps.push(self.class()?);
        }
        while self.takes("except") {
            path.except.push(self.class()?);
        }
        Ok(path)
    }

    fn unit(&mut self) -> Result<String, Problem> {
        let unit = self.class()?;
        let (_, name) = sparql::split(&unit.iri);
        // Any other unit can be asked for too, though only its own values are taken.
        match units::names().find(|known| *known != name && known.eq_ignore_ascii_case(name)) {
            Some(known) => Err(Problem::unknown("unit", name, [known])),
            None => Ok(name.into()),
        }
    }
}

impl Selector {
    pub fn parse(text: &str, prefixes: &Prefixes) -> Result<Self, Problem> {
        let mut parser = Parser { words: words(text).into_iter().peekable(), prefixes };
        let mut selector = Self { paths: vec![parser.path()?], unit: None, is_optional: false };
        while let Some(word) = parser.words.next() {
            match word {
                "or" if parser.takes("null") => selector.is_optional = true,
                "or" => selector.paths.push(parser.path()?),
                "in" if selector.unit.is_none() => selector.unit = Some(parser.unit()?),
                _ => {
                    let hint =
                        "write `brick:A / brick:B except brick:C or brick:D in unit:DEG_C or null`, or a part of that";
                    return Err(Problem::new(format!("`{word}` cannot stand here")).hint(hint));
                }
            }
        }
        Ok(selector)
    }

    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.paths.iter().flat_map(|path| path.steps.iter().chain(&path.except))
    }
}
