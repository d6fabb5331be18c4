//! `annotate`: how a stream's fields give its events their properties.

use super::Outcome;
use super::text::{Cursor, Kind, Prefixes, Text, Token, extent, sparql_string};
use dsm_runtime::{Problem, Span};

#[derive(Clone)]
pub enum Mapping {
    /// `<http://example.org/{sensor}>`: text and fields by turns, text first.
    Iri(Vec<String>),
    /// `$sensor`
    Field(String),
    /// `{ SELECT ?who WHERE { … $sensor … } }`: the variable, and all the tokens.
    Query(String, Vec<Token>),
}

/// A property, its mapping, and where that is.
pub type Entry = (String, Mapping, Span);

pub fn entries(text: &Text) -> Outcome<Vec<Entry>> {
    let mut cursor = Cursor::new(text);
    let mut entries = Vec::<Entry>::new();
    while !cursor.rest.is_empty() {
        let property = cursor.take(Kind::Iri, "a property")?;
        if entries.iter().any(|(known, ..)| *known == property.value) {
            return Err(Problem::new(format!("`{}` is given twice", property.written)).at(&property.span));
        }
        let before = cursor.rest;
        let mapping = Mapping::take(&mut cursor)?;
        let span = extent(&before[..before.len() - cursor.rest.len()]).unwrap_or_default();
        entries.push((property.value.clone(), mapping, span));
        if !cursor.rest.is_empty() {
            cursor.demand(";")?;
        }
    }
    Ok(entries)
}

fn is_field(token: &Token) -> bool {
    token.kind == Kind::Variable && token.written.starts_with('$')
}

impl Mapping {
    /// Reads what [`stored`](Self::stored) gave, or what a Lua network has written.
    pub fn parse(stored: &str, prefixes: &Prefixes) -> Outcome<Self> {
        let text = Text::read(stored, prefixes.clone())?;
        let mut cursor = Cursor::new(&text);
        Self::take(&mut cursor)
            .and_then(|this| cursor.rest.is_empty().then_some(this).ok_or_else(|| cursor.expected("the end")))
    }

    fn take(cursor: &mut Cursor<'_>) -> Outcome<Self> {
        if let Some(field) = cursor.next_if(is_field) {
            return Ok(Self::Field(field.value.clone()));
        }
        if !cursor.eat("{") {
            let token = cursor.take(Kind::Iri, "an IRI, a `$field` or a `SELECT` in braces")?;
            let this = Self::Iri(token.value.split(['{', '}']).map(String::from).collect());
            let marks = token.value.chars().filter(|c| "{}".contains(*c)).collect::<String>();
            if marks != "{}".repeat(marks.len() / 2) || this.fields().contains(&"") {
                return Err(Problem::new("a field stands in an IRI as `{name}`").at(&token.span));
            }
            return Ok(this);
        }
        let tokens = cursor.until(|_| false);
        let mut head = Cursor { text: cursor.text, rest: tokens };
        head.demand("SELECT")?;
        head.eat("DISTINCT");
        let variable = head.next_if(|token| token.kind == Kind::Variable && !is_field(token));
        let variable = variable.ok_or_else(|| head.expected("the one variable that is the property's value"))?;
        head.eat("WHERE");
        head.demand("{").map_err(|problem| problem.hint("a mapping selects one variable"))?;
        cursor.demand("}")?;
        Ok(Self::Query(variable.value.clone(), tokens.to_vec()))
    }

    /// As text that needs no prefixes.
    pub fn stored(&self) -> String {
        match self {
            Self::Iri(parts) => {
                let part =
                    |(at, part): (usize, &String)| if at % 2 == 0 { part.clone() } else { format!("{{{part}}}") };
                format!("<{}>", parts.iter().enumerate().map(part).collect::<String>())
            }
            Self::Field(name) => bound(name),
            Self::Query(_, tokens) => format!("{{ {} }}", join(tokens, &|name| format!("?{name}"), &bound)),
        }
    }

    pub fn fields(&self) -> Vec<&str> {
        match self {
            Self::Iri(parts) => parts.iter().skip(1).step_by(2).map(String::as_str).collect(),
            Self::Field(name) => vec![name],
            Self::Query(_, tokens) => {
                tokens.iter().filter(|token| is_field(token)).map(|token| &*token.value).collect()
            }
        }
    }

    /// A graph pattern for `tag`, which binds `value` to each value of the property.
    pub fn for_tag(&self, value: &str) -> String {
        let body = match self {
            Self::Query(variable, tokens) => {
                let rename = |name: &str| if name == variable { value.into() } else { format!("{value}_{name}") };
                format!("{{ {} }}", join(tokens, &rename, &bound))
            }
            _ => self.bind(value, &bound),
        };
        format!("{{ {body} FILTER(BOUND({value})) }}")
    }

    /// A graph pattern that follows those which bind each `field`, in their group. `inner` names its own variables.
    pub fn inline(
        &self,
        value: &str,
        field: &dyn Fn(&str) -> String,
        inner: &dyn Fn(&str) -> String,
    ) -> Outcome<String> {
        let Self::Query(variable, tokens) = self else { return Ok(self.bind(value, field)) };
        let open = tokens.iter().position(|token| token.is("{")).unwrap_or_default();
        let body = tokens.get(open + 1..tokens.len() - 1).unwrap_or_default();
        // SPARQL 1.1 cannot hand a value to a subquery, nor to an expression in an inner group.
        let mut depth = 0;
        let is_cut_off = |token: &Token| {
            depth += i32::from(token.is("{")) - i32::from(token.is("}"));
            depth < 0
                || token.is("SELECT")
                || depth > 0 && ["FILTER", "BIND", "MINUS"].iter().any(|word| token.is(word))
        };
        if !tokens[tokens.len() - 1].is("}") || body.iter().any(is_cut_off) {
            return Err(Problem::new(
                "this property's mapping has `ORDER BY`, `LIMIT`, a subquery or an inner `FILTER`",
            ));
        }
        Ok(join(body, &|name| if name == variable { value.into() } else { inner(name) }, field))
    }

    /// A value that would make no IRI is percent-encoded.
    fn bind(&self, value: &str, field: &dyn Fn(&str) -> String) -> String {
        let term = match self {
            Self::Iri(parts) if parts.len() == 1 => format!("<{}>", parts[0]),
            Self::Iri(parts) => {
                let iri = |escape: &dyn Fn(String) -> String| {
                    let part = |(at, part): (usize, &String)| {
                        if at % 2 == 0 { sparql_string(part) } else { escape(format!("STR({})", field(part))) }
                    };
                    let parts = parts.iter().enumerate().filter(|(_, part)| !part.is_empty());
                    format!("IRI(CONCAT({}))", parts.map(part).collect::<Vec<_>>().join(", "))
                };
                format!("COALESCE({}, {})", iri(&|text| text), iri(&|text| format!("ENCODE_FOR_URI({text})")))
            }
            Self::Field(name) | Self::Query(name, _) => field(name),
        };
        format!("BIND({term} AS {value})")
    }
}

/// A field, as `tag` names it.
fn bound(field: &str) -> String {
    if field.chars().all(|c| c.is_alphanumeric() || c == '_') { format!("${field}") } else { format!("$`{field}`") }
}

fn join(tokens: &[Token], variable: &dyn Fn(&str) -> String, field: &dyn Fn(&str) -> String) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && tokens[at - 1].span.end < token.span.start {
            text.push(' ');
        }
        text += &match token.kind {
            Kind::Variable if is_field(token) => field(&token.value),
            Kind::Variable => variable(&token.value),
            Kind::Iri => format!("<{}>", token.value),
            Kind::String => sparql_string(&token.value),
            _ => token.written.clone(),
        };
    }
    text
}
