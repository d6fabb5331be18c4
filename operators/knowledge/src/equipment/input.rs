//! Finds the readings in a tuple of the input.

use dsm_runtime::tuple::{Cell, Reader, Tuple};
use dsm_runtime::{Args, Problem, Schema, Type};

/// The positions of the fields that hold readings.
enum Shape {
    /// A tuple is one reading.
    Long { point: usize, value: usize },
    /// Each of these fields is a reading, of the point that has the field's name.
    Wide(Vec<usize>),
}

pub struct Input {
    reader: Reader,
    schema: Schema,
    shape: Shape,
    source: Option<usize>,
}

/// What a tuple says of one point.
pub struct Report<'a> {
    pub name: &'a [u8],
    pub source: Option<&'a str>,
    /// None if it is unknown.
    pub value: Option<f64>,
}

fn is_source(ty: Type) -> bool {
    ty.is_text() || ty == Type::Int
}

fn is_value(ty: Type) -> bool {
    matches!(ty, Type::Float | Type::Int | Type::Bool)
}

/// The field that an option names, or else the one that is called `usual`.
fn field(
    args: &Args<'_>,
    option: &str,
    usual: &str,
    fits: fn(Type) -> bool,
    wanted: &str,
) -> Result<Option<usize>, Problem> {
    let schema = args.input();
    let named = args.snippet(option).map(|snippet| args.field(snippet, schema)).transpose()?;
    let Some(index) = named.or_else(|| schema.index_of(usual)) else { return Ok(None) };
    let ty = schema.fields()[index].ty;
    let misfit = Problem::new(format!("a reading's {option} is {wanted}, but this is {}", ty.with_article()));
    if fits(ty) { Ok(Some(index)) } else { Err(misfit.hint("convert it in a `map` first").in_parameter(option)) }
}

impl Input {
    pub fn new(args: &Args<'_>) -> Result<Self, Problem> {
        let schema = args.input();
        let source = field(args, "source", "device", is_source, "text or an int")?;
        let point = field(args, "point", "point", Type::is_text, "text")?;
        let value = field(args, "value", "value", is_value, "a number or a bool")?;
        let lacks = |option: &str| {
            let problem = Problem::new(format!("the readings have no field `{option}`"));
            problem.hint(format!("name the field that has it, with `{option}: …`"))
        };
        let is_reading = |index: &usize| is_value(schema.fields()[*index].ty) && Some(*index) != source;
        let numbers: Vec<usize> = (0..schema.fields().len()).filter(is_reading).collect();
        let shape = match (point, value) {
            (Some(point), Some(value)) => Shape::Long { point, value },
            (Some(_), None) => return Err(lacks("value")),
            // The input of a definition that is being checked has no fields at all.
            (None, None) if !numbers.is_empty() || schema.payload().is_empty() => Shape::Wide(numbers),
            (None, _) => return Err(lacks("point")),
        };
        Ok(Self { reader: Reader::new(schema), schema: schema.clone(), shape, source })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn has_source(&self) -> bool {
        self.source.is_some()
    }

    /// Whether a reading names the point itself, and not its series or its object.
    pub fn is_by_iri(&self) -> bool {
        matches!(self.shape, Shape::Long { point, .. } if self.schema.fields()[point].ty == Type::Iri)
    }

    /// A plain null says nothing, and so is no report.
    pub fn for_each_report(&mut self, tuple: Tuple<'_>, mut take: impl FnMut(Report<'_>)) {
        let row = self.reader.read(tuple);
        let source = self.source.map(|source| row.get(source).to_string());
        let mut report = |name: &[u8], index: usize| {
            let cell = row.cell(index);
            if cell != Cell::NULL {
                let value = cell.float().or_else(|| row.get(index).as_bool().map(f64::from));
                take(Report { name, source: source.as_deref(), value });
            }
        };
        match &self.shape {
            Shape::Long { point, value } => report(row.cell(*point).bytes(), *value),
            Shape::Wide(fields) => {
                fields.iter().for_each(|&index| report(self.schema.fields()[index].name.as_bytes(), index))
            }
        }
    }
}
