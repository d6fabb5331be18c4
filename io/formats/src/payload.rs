//! `payload:`, which is sent in place of the tuple.

use crate::codec::{RecordWriter, Unwritable};
use crate::lines::end_line;
use crate::{Direction, Format};
use dsm_runtime::expr::{Expr, Syntax};
use dsm_runtime::tuple::{Reader, Row, Tuple};
use dsm_runtime::{Args, Problem, Snippet, Type};
use serde_json::Value as Json;

enum Shape {
    Value(Expr),
    List(Vec<Shape>),
    Object(Vec<(String, Shape)>),
}

/// A bare value, or JSON with values in it.
pub(crate) struct Payload {
    shape: Shape,
    reader: Reader,
}

impl Payload {
    /// Compiles the option, if it is given.
    pub fn from_args(args: &Args<'_>) -> Result<Option<Self>, Problem> {
        let Some(snippet) = args.snippet("payload") else { return Ok(None) };
        let payload = Self::new(args, snippet)?;
        let fits = args.text("format").is_none_or(|format| format == "json" || format == "text");
        let of_formats: Vec<_> = Format::all().flat_map(|format| format.parameters(Direction::Out)).collect();
        let mut options = of_formats.iter().map(|option| option.name.as_str()).chain(["zone", "time_format"]);
        let clash = options.find(|option| args.is_given(option));
        if let Some(option) = clash.or((!fits).then_some("format")) {
            return Err(Problem::new(format!("this `{option}` does not apply to a `payload`")).in_parameter(option));
        }
        Ok(Some(payload))
    }

    pub fn new(args: &Args<'_>, snippet: &Snippet) -> Result<Self, Problem> {
        Ok(Self { shape: Shape::new(args, snippet)?, reader: Reader::new(args.input()) })
    }

    /// Whether it is an object or a list.
    pub fn is_json(&self) -> bool {
        match &self.shape {
            Shape::Value(expr) => expr.ty().is_some_and(Type::is_nested),
            Shape::List(_) | Shape::Object(_) => true,
        }
    }

    /// Whether it is binary data.
    pub fn is_bytes(&self) -> bool {
        matches!(&self.shape, Shape::Value(expr) if expr.ty() == Some(Type::Bytes))
    }

    /// Appends this tuple's payload, with no line end. Returns whether it has one.
    fn append(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> bool {
        match self.shape.json(&self.reader.read(tuple)) {
            Json::Null => return false,
            Json::String(text) => out.extend_from_slice(text.as_bytes()),
            json => out.extend_from_slice(json.to_string().as_bytes()),
        }
        true
    }
}

impl RecordWriter for Payload {
    fn write(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let start = out.len();
        if self.append(tuple, out) {
            end_line(out, start);
        }
        Ok(())
    }

    /// A message can hold line ends and binary data, and can be empty.
    fn write_message(&mut self, tuple: Tuple<'_>, out: &mut Vec<u8>, _: bool) -> Result<bool, Unwritable> {
        if self.is_bytes()
            && let Shape::Value(expr) = &self.shape
        {
            let row = self.reader.read(tuple);
            return Ok(expr.eval(&row).as_bytes().map(|bytes| out.extend_from_slice(bytes)).is_some());
        }
        Ok(self.append(tuple, out))
    }
}

impl Shape {
    fn new(args: &Args<'_>, snippet: &Snippet) -> Result<Self, Problem> {
        let part = |ast| Self::new(args, &snippet.part(ast));
        Ok(match &snippet.ast.syntax {
            Syntax::List(items) => Self::List(args.all(items.iter().map(part))?),
            Syntax::Object(members) => {
                Self::Object(args.all(members.iter().map(|(key, ast)| Ok((key.clone(), part(ast)?))))?)
            }
            _ => Self::Value(args.compile(snippet, None, &mut args.input())?),
        })
    }

    fn json(&self, row: &Row<'_>) -> Json {
        match self {
            Self::List(items) => items.iter().map(|item| item.json(row)).collect(),
            Self::Object(members) => members.iter().map(|(key, value)| (key.clone(), value.json(row))).collect(),
            Self::Value(expr) => expr.eval(row).to_json(),
        }
    }
}
