//! A plugin's kind as a [`Declaration`].

use super::instance::Instance;
use super::library::{self, Kind};
use super::operator::PluginOperator;
use super::sink::PluginSink;
use super::source::PluginSource;
use crate::{Admission, Args, Declaration, Field, Kind as Takes, Parameter, Place, Plan, Problem, Schema, Type, Value};
use dsm_plugin::abi;

/// What the ABI calls a type.
pub(super) fn code(ty: Type) -> u32 {
    match ty {
        Type::Int => abi::INT,
        Type::Float => abi::FLOAT,
        Type::Bool => abi::BOOL,
        Type::String => abi::STRING,
        Type::Time => abi::TIME,
        Type::Duration => abi::DURATION,
        Type::Iri => abi::IRI,
        Type::Bytes => abi::BYTES,
        Type::List(_) => abi::LIST,
        Type::Record(_) => abi::RECORD,
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// An error is worded to follow the kind's name.
pub(super) fn declaration(kind: &'static Kind) -> Result<Declaration, Problem> {
    let raw = &kind.raw;
    let inputs = raw.min_inputs as usize..=raw.max_inputs as usize;
    let takes_input = raw.input.is_some() && raw.min_inputs > 0 && !inputs.is_empty();
    let (complete, needs, flags) = match raw.role {
        abi::OPERATOR => (takes_input, "`input`, and at least one input", abi::KEYED | abi::NAMED_FIELDS),
        abi::SINK => (takes_input, "`input`, and at least one input", 0),
        abi::SOURCE => (raw.poll.is_some() && inputs == (0..=0), "`poll`, and no inputs", abi::STAMPED),
        role => return Err(Problem::new(format!("has the unknown role {role}"))),
    };
    if !is_name(&kind.name) {
        return Err(Problem::new("is not a name of letters, digits and `_`"));
    } else if !complete || raw.create.is_none() {
        return Err(Problem::new(format!("needs `create`, {needs}")));
    } else if raw.flags & !(flags | abi::NESTED) != 0 {
        return Err(Problem::new("has a flag that this dsm does not know for its role"));
    } else if kind.parameters.iter().filter(|parameter| parameter.flags & abi::DESTINATION != 0).count() > 1 {
        return Err(Problem::new("has more than one destination"));
    }
    let mut declaration = Declaration::new(&kind.name, &kind.summary, move |args| plan(kind, args))
        .details(&kind.details)
        .example(&kind.example)
        .inputs(inputs);
    declaration.plugin = Some(kind.file.clone());
    let keyed = raw.flags & abi::KEYED != 0;
    for parameter in &kind.parameters {
        let name = parameter.name.as_str();
        let unknown =
            || Problem::new(format!("has a type or flag that this dsm does not know in its parameter `{name}`"));
        let destination = if (raw.role, parameter.ty) == (abi::SINK, abi::PATH) { abi::DESTINATION } else { 0 };
        let takes = match parameter.ty {
            _ if parameter.flags & !(abi::POSITIONAL | abi::REQUIRED | destination) != 0 => return Err(unknown()),
            abi::INT => Takes::Int,
            abi::FLOAT => Takes::Float,
            abi::BOOL => Takes::Bool,
            abi::STRING | abi::IRI => Takes::Text,
            abi::TIME => Takes::Time,
            abi::DURATION => Takes::Duration,
            abi::PATH => Takes::Path,
            abi::FIELD if raw.role == abi::SOURCE => {
                return Err(Problem::new(format!("has no input for `{name}` to be a field of")));
            }
            abi::FIELD => Takes::Expr,
            _ => return Err(unknown()),
        };
        if !is_name(name) || ["by", "max_keys"].contains(&name) || declaration.parameter(name).is_some() {
            return Err(Problem::new(format!(
                "has a parameter `{name}`, whose name is repeated, reserved or not a name"
            )));
        }
        declaration = declaration.with(Parameter {
            positional: parameter.flags & abi::POSITIONAL != 0,
            required: parameter.flags & abi::REQUIRED != 0,
            default: Some(parameter.default.clone()).filter(|text| !text.is_empty()),
            ..Parameter::new(name, takes, &parameter.help)
        });
    }
    Ok(if keyed { declaration.keyed() } else { declaration })
}

fn plan(kind: &'static Kind, args: &Args<'_>) -> Result<Plan, Problem> {
    args.note(format!("{:?}", kind.file));
    args.depends_on(kind.raw.state_version.to_string());
    if library::is_stale(&kind.file) {
        let problem = Problem::new(kind.blame("the file has changed, but the build that is in use runs on"));
        args.report(problem.hint("restart dsm, or give the new build another file name").as_warning());
    }
    // Any other plugin would misread the fields that follow such a one.
    let mut fields = args.inputs().iter().flat_map(Schema::payload);
    if let Some(field) = fields.find(|field| code(field.ty) >= abi::BYTES).filter(|_| kind.raw.flags & abi::NESTED == 0)
    {
        let problem =
            Problem::new(kind.blame(&format!("it cannot read `{}`, which is {}", field.name, field.ty.with_article())));
        return Err(
            problem.hint("leave that field out with `select`, or build the plugin again with the flag `DSM_NESTED`")
        );
    }
    let arguments = args.all(kind.parameters.iter().map(|parameter| {
        let value = match args.snippet(&parameter.name) {
            Some(snippet) => Value::Int(args.field(snippet, args.input())? as i64),
            None => args.constant(&parameter.name).cloned().unwrap_or_default(),
        };
        Ok((parameter.name.clone(), value))
    }))?;
    let (mut instance, reply) = Instance::create(kind, arguments, args.inputs());
    reply.warnings.iter().for_each(|warning| args.report(Problem::new(warning).as_warning()));
    if let Some((parameter, message)) = reply.failure {
        let problem = Problem::new(message);
        return Err(if args.is_given(&parameter) { problem.in_parameter(&parameter) } else { problem });
    }
    let faulty = |cause: &str| Problem::new(kind.blame(cause));
    if let Some(cause) = reply.misplaced(None, kind.raw.role) {
        return Err(faulty(&cause));
    }
    let outputs: Result<Vec<_>, _> = reply.outputs.iter().map(|fields| schema(kind, fields, args)).collect();
    let outputs = outputs?;
    instance.set_outputs(&outputs);
    let plan = match (kind.raw.role, outputs.as_slice()) {
        (abi::SOURCE, [schema]) => {
            check_declared(args, schema)?;
            let stamped = kind.raw.flags & abi::STAMPED != 0;
            let admission = Admission { stamped, live: !stamped, ..Admission::default() };
            Plan::source(PluginSource::new(instance, schema.clone()), schema.clone(), admission)
        }
        (abi::SOURCE, _) => return Err(faulty("a source must add one output")),
        (abi::SINK, []) if args.inputs().iter().any(|input| input != args.input()) => {
            return Err(Problem::new("the inputs of a sink must have the same fields"));
        }
        (abi::SINK, []) => return Ok(Plan::sink(PluginSink::new(instance))),
        (abi::SINK, _) => return Err(faulty("a sink cannot add an output")),
        _ => {
            let plan = Plan::operator(PluginOperator::new(instance, args, outputs.clone())?, outputs);
            let plan = plan.late_tuples(crate::LatePolicy::NewestOfKey).may_be_slow();
            if kind.raw.flags & abi::NAMED_FIELDS != 0 { plan.named_fields_only() } else { plan }
        }
    };
    Ok(plan.own_thread())
}

fn schema(kind: &Kind, fields: &[(String, u32)], args: &Args<'_>) -> Result<Schema, Problem> {
    let faulty = |cause: &str| Problem::new(kind.blame(cause));
    if !fields.first().is_some_and(|(name, ty)| name == "ts" && *ty == abi::TIME) {
        return Err(faulty("an output must start with `time ts`"));
    }
    let fields = fields[1..].iter().map(|(name, wanted)| {
        let of_inputs = args.inputs().iter().filter_map(|input| Some(input.fields()[input.index_of(name)?].ty));
        let mut candidates = Type::ALL.into_iter().chain(args.declared_type(name)).chain(of_inputs);
        match candidates.find(|&ty| code(ty) == *wanted) {
            Some(ty) => Ok(Field::new(name, ty)),
            None if [abi::LIST, abi::RECORD].contains(wanted) => {
                let problem = Problem::new(format!("the type of the list or record `{name}` cannot be told"));
                Err(problem.hint(format!("declare the stream, with a field such as `[float] {name};`")))
            }
            None => Err(faulty(&format!("the field `{name}` has the unknown type {wanted}"))),
        }
    });
    Schema::new(fields.collect::<Result<Vec<_>, _>>()?)
}

/// The checker takes a source's declaration as its stream, but here the plugin decides.
fn check_declared(args: &Args<'_>, schema: &Schema) -> Result<(), Problem> {
    for (index, field) in args.declared(0).unwrap_or_default().iter().enumerate() {
        if !schema.fields().contains(&Field::new(&field.name, field.ty)) {
            let message = format!("this source has no {} `{}`; it gives {schema}", field.ty, field.name);
            return Err(Problem::new(message).within(&Place::Declared(0, index)));
        }
    }
    Ok(())
}
