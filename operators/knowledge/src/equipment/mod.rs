//! `equipment`: gathers point readings into a wide stream for each piece of equipment in a Brick model.

mod binding;
mod input;
mod model;
mod operator;
mod reference;
mod selector;
#[cfg(test)]
mod tests;
mod units;

use crate::{Ontology, sparql};
use binding::Request;
use dsm_runtime::{
    Args, Declaration, Definition, Field, Kind, LatePolicy, Parameter, Plan, Problem, Role, Schema, Type, nearest,
};
use input::Input;
use operator::{Column, Pace, Widener};
use selector::{Class, Prefixes, Selector};

/// The most tuples that `every:` can make of one reading.
const MAX_REPEATS: i64 = 100_000;

pub fn declare() -> Declaration {
    let class = Parameter::new("class", Kind::Text, "The class of the equipment, such as `brick:AHU`.");
    let points = "A field for each point, as in `sat: brick:Supply_Air_Temperature_Sensor in unit:DEG_F or null`.";
    let point = "The field that names a reading's point: a series, a BACnet object, or as an `iri` the point itself. \
                 By default it is `point`. An input without that has a field for each series or object.";
    let source = "The field with a reading's BACnet device, or with the `ref:storedAt` of its series. By default it is \
                  `device`, if the input has that.";
    let on_change =
        "Points that report only when they change. They are not stale while another of the equipment is fresh.";
    Declaration::new("equipment", "Makes point readings wide, for each piece of equipment in a Brick model.", plan)
        .details(
            "A tuple has `equipment`, its `name`, and the latest value of each point in a common unit. The second output \
             lists the equipment that is skipped, with the `reason`. See [the guide](equipment.md).",
        )
        .with(class.role(Role::Classes).positional().required())
        .with(Parameter::new("points", Kind::Definitions, points).role(Role::Classes).required())
        .with(Parameter::new("point", Kind::Expr, point))
        .with(Parameter::new("value", Kind::Expr, "The field with a reading's number or bool, by default `value`."))
        .with(Parameter::new("source", Kind::Expr, source))
        .with(Parameter::new("stale", Kind::Duration, "A value of this age is unknown.").default("30min"))
        .with(Parameter::new("on_change", Kind::Names, on_change))
        .with(Parameter::new("every", Kind::Duration, "Emits at this interval, and not for each stamp of a reading."))
        .example("rooms = equipment(brick:Room, level: brick:CO2_Sensor, point: room, value: co2, air);")
}

fn plan(args: &Args<'_>) -> Result<Plan, Problem> {
    let prefixes = selector::prefixes(args.prefixes());
    args.depends_on(format!("{prefixes:?}"));
    let class = Class::parse(args.text("class").unwrap_or("brick:Equipment"), &prefixes);
    let class = class.map_err(|problem| problem.in_parameter("class"))?;
    let definitions = args.definitions("points");
    let fields = args.all(definitions.iter().map(|it| Ok((it.name.clone(), selector(args, it, &prefixes)?))))?;
    let input = Input::new(args)?;
    let request = Request { class, fields, prefixes, is_by_iri: input.is_by_iri(), has_source: input.has_source() };
    warn_of_unknown_classes(args, &request);

    let columns = columns(args)?;
    let about = [Field::new("equipment", Type::Iri), Field::new("name", Type::String)];
    let values = columns.iter().map(|it| Field::new(&it.name, if it.is_bool { Type::Bool } else { Type::Float }));
    let wide = Schema::new(about.iter().cloned().chain(values)).map_err(|problem| problem.in_parameter("points"))?;
    let finding = [Field::new("skipped", Type::Bool), Field::new("reason", Type::String)];
    let findings = Schema::new(about.into_iter().chain(finding))?;
    Ok(Plan::operator(Widener::new(request, input, columns, pace(args)?), [wide, findings])
        .reads(crate::ontology::RESOURCE)
        .late_tuples(LatePolicy::SortsThenAsks)
        .unpartitioned("the points of one piece of equipment may lie in several partitions")
        .adapts())
}

fn selector(args: &Args<'_>, definition: &Definition, prefixes: &Prefixes) -> Result<Selector, Problem> {
    let value = args.compile(&definition.value, Some(Type::String), &mut ()).map_err(|_| {
        let declaration = declare();
        let options = declaration.parameters.iter().map(|parameter| parameter.name.as_str());
        let name = &definition.name;
        let hint = match nearest(name, options) {
            Some(option) => format!("did you mean the option `{option}:`?"),
            None => format!("write `{name}: brick:Supply_Air_Temperature_Sensor`"),
        };
        definition.value.blame(Problem::new(format!("expected the class of the point `{name}`")).hint(hint))
    })?;
    let value = value.eval(&());
    let text = value.as_text().unwrap_or(if args.awaits_env() { "brick:Point or null" } else { "null" });
    Selector::parse(text, prefixes).map_err(|problem| definition.value.blame(problem))
}

fn columns(args: &Args<'_>) -> Result<Vec<Column>, Problem> {
    let column = |Definition { name, .. }: &Definition| Column {
        name: name.clone(),
        is_bool: args.declared_type(name) == Some(Type::Bool),
        is_on_change: false,
    };
    let mut columns: Vec<Column> = args.definitions("points").iter().map(column).collect();
    args.depends_on(format!("{:?}", columns.iter().map(|column| column.is_bool).collect::<Vec<_>>()));
    for snippet in args.snippets("on_change") {
        let name = snippet.ast.as_name().unwrap_or_default();
        let Some(index) = columns.iter().position(|column| column.name == name) else {
            return Err(snippet.blame(Problem::unknown("point", name, columns.iter().map(|column| &column.name))));
        };
        columns[index].is_on_change = true;
    }
    Ok(columns)
}

fn pace(args: &Args<'_>) -> Result<Pace, Problem> {
    let stale = args.duration("stale", 1)?.unwrap_or(1);
    let every = args.duration("every", 1)?;
    if every.is_some_and(|every| stale / every > MAX_REPEATS) {
        return Err(Problem::new(format!("`stale` can be at most {MAX_REPEATS} times `every`")).in_parameter("every"));
    }
    if every.is_some_and(|every| every > stale) && !args.awaits_env() {
        let problem = Problem::new("`every` is longer than `stale`, so a value could be stale before it is emitted");
        return Err(problem.hint("raise `stale:`").in_parameter("every"));
    }
    Ok(Pace { stale, every })
}

/// A selector may name classes that this model lacks, as long as it has one of them.
fn warn_of_unknown_classes(args: &Args<'_>, request: &Request) {
    let Some(ontology) = args.resource::<Ontology>() else { return };
    if ontology.is_empty() {
        return args
            .report(Problem::new("the store is empty").hint("fill it with `import \"building.ttl\";`").as_warning());
    }
    let check = |class: &Class| ontology.check_name("class", &class.iri, |iri| sparql::spell(iri, &request.prefixes));
    if let Some(warning) = check(&request.class) {
        args.report(warning.in_parameter("class"));
    }
    // Only with Brick's own file does the store know the classes that the building has no use for.
    let has_brick = Class::parse("brick:Tag", &request.prefixes).is_ok_and(|tag| check(&tag).is_none());
    for ((_, selector), definition) in request.fields.iter().zip(args.definitions("points")) {
        let warnings: Option<Vec<Problem>> =
            selector.paths.iter().map(|path| path.steps.iter().find_map(check)).collect();
        if let Some(warning) = warnings.into_iter().flatten().next().filter(|_| has_brick || !selector.is_optional) {
            args.report(definition.value.blame(warning));
        }
    }
}
