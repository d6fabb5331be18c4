//! Which points a stream's fields read, and how their values become a tuple.

use dsm_formats::{Computed, Direction, Record, SourceCalls};
use dsm_runtime::expr::{Ast, Compiler, Declared, Selector};
use dsm_runtime::tuple::Writer;
use dsm_runtime::{Args, Place, Problem, Schema, Type, Value, time};
use std::fmt::Display;

/// A point's value, or why it has none. Null is a value that the device itself calls unknown.
pub(crate) type Answer = Result<Value<'static>, String>;

/// One value in a device, and the type that it is read as. It shows as its address.
pub(crate) trait Point: Clone + PartialEq + Display + Send + Sync + 'static {
    /// Its answer if the device holds what a test gives.
    fn simulate(&self, given: &serde_json::Value) -> Answer;
}

/// How a declaration names a protocol's points.
pub(crate) trait PointSyntax {
    type Point: Point;

    /// The calls that give a point, such as `holding`.
    const CALLS: &'static [&'static str] = &[];

    /// The point of a field that is not computed.
    fn named(&self, field: &Declared) -> Result<Self::Point, Problem>;

    /// The point of one of the [`CALLS`](Self::CALLS), and the type of its value.
    fn called(&self, _: Compiler<'_>, name: &str, _: &[Ast]) -> Result<(Self::Point, Type), Problem> {
        Err(Problem::unknown("function", name, Self::CALLS))
    }
}

pub(crate) struct DeviceFields<P> {
    pub schema: Schema,
    /// Each is here once, however many fields read it.
    pub points: Vec<P>,
    /// Whether the stream works out its own `ts`.
    pub is_stamped: bool,
    /// The positions of each field that is not computed, and of its point.
    named: Vec<(usize, usize)>,
    computed: Computed,
}

impl<P: Point> DeviceFields<P> {
    pub fn from_args(args: &Args<'_>, syntax: &impl PointSyntax<Point = P>) -> Result<Self, Problem> {
        super::refuse_format_options(args, Direction::In)?;
        let schema = args.source_schema()?;
        let declared = args.declared(0).unwrap_or_default();
        let places = declared.iter().map(|field| schema.find(&field.name)).collect::<Result<Vec<_>, _>>()?;
        let within = |at: usize, problem: Problem| problem.within(&Place::Declared(0, at));
        let mut found = FoundPoints { syntax, points: Vec::new(), first_slot: schema.fields().len() };
        let mut named = Vec::new();
        for (at, field) in declared.iter().enumerate() {
            let is_computed = matches!(field.from, Selector::Computed(_));
            if field.name == "ts" && !(is_computed && field.ty == Type::Time) {
                let problem =
                    Problem::new("a device sends no `ts`").hint("leave it out, and it is the time of the poll");
                return Err(within(at, problem));
            }
            if !is_computed {
                let point = syntax.named(field).map_err(|problem| within(at, problem))?;
                named.push((places[at], found.position(point)));
            }
        }
        let computed = Computed::compile_with(declared, args.compiler(), &|at| places[at], &mut found);
        let computed = computed.map_err(|(at, problem)| within(at, problem))?;
        if found.points.is_empty() {
            return Err(Problem::new("no field of this stream reads anything from the device"));
        }
        Ok(Self { points: found.points, is_stamped: places.contains(&0), schema, named, computed })
    }

    /// Replaces `tuple` with the one of these answers, of which there is one for each point.
    pub fn write(&self, answers: &[Answer], tuple: &mut Vec<u8>) {
        let count = self.schema.fields().len();
        let mut record = Record { values: vec![Value::Null; count], unknown: Vec::new() };
        record.values.extend(answers.iter().map(|answer| answer.as_ref().map(Value::borrowed).unwrap_or_default()));
        record.unknown.extend((count..record.values.len()).filter(|&slot| record.values[slot].is_null()));
        for &(field, point) in &self.named {
            record.values[field] = record.values[count + point].clone();
            record.unknown.extend(record.values[field].is_null().then_some(field));
        }
        self.computed.fill(&mut record);
        tuple.clear();
        let mut writer = Writer::new(tuple, &self.schema, record.values[0].as_int().unwrap_or(time::MIN));
        for (field, value) in record.values[..count].iter().enumerate().skip(1) {
            if value.is_null() && record.unknown.contains(&field) {
                writer.unknown();
            } else {
                writer.push(value);
            }
        }
    }

    /// Each cause of a failed answer, with the points that have it.
    pub fn faults(&self, answers: &[Answer]) -> Vec<String> {
        let mut faults: Vec<(&String, Vec<String>)> = Vec::new();
        for (point, answer) in self.points.iter().zip(answers) {
            let Err(cause) = answer else { continue };
            match faults.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, points)) => points.push(point.to_string()),
                None => faults.push((cause, vec![point.to_string()])),
            }
        }
        let shown = |points: &[String]| match points {
            [first, _, _, _, _, ..] => format!("{first} and {} more", points.len() - 1),
            _ => points.join(", "),
        };
        faults.iter().map(|(cause, points)| format!("{}: {cause}", shown(points))).collect()
    }
}

struct FoundPoints<'a, S: PointSyntax> {
    syntax: &'a S,
    points: Vec<S::Point>,
    /// The points' values follow those of the fields.
    first_slot: usize,
}

impl<S: PointSyntax> FoundPoints<'_, S> {
    fn position(&mut self, point: S::Point) -> usize {
        self.points.iter().position(|known| *known == point).unwrap_or_else(|| {
            self.points.push(point);
            self.points.len() - 1
        })
    }
}

impl<S: PointSyntax> SourceCalls for FoundPoints<'_, S> {
    fn call(
        &mut self,
        compiler: Compiler<'_>,
        name: &str,
        arguments: &[Ast],
    ) -> Option<Result<(usize, Type), Problem>> {
        let called = S::CALLS.contains(&name).then(|| self.syntax.called(compiler, name, arguments))?;
        Some(called.map(|(point, ty)| (self.first_slot + self.position(point), ty)))
    }

    fn names(&self) -> Vec<String> {
        S::CALLS.iter().copied().map(String::from).collect()
    }
}
