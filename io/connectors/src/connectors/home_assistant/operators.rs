//! `ha`, `ha_call` and `ha_entity`, which all find their Home Assistant in the same way.

use super::instance::{Address, Instance, USUAL_CONNECTION};
use super::patterns::Patterns;
use super::{call, entity, source};
use crate::delivery::Expiry;
use dsm_runtime::{Args, Declaration, Kind, Parameter, Problem};

pub(crate) fn declarations() -> [Declaration; 3] {
    let location = "The address of Home Assistant. By default it is the connection `home_assistant`, or else the \
                    environment's `HASS_SERVER`.";
    [states(), calls(), entities()].map(|declaration| {
        let mut declaration = declaration.with(Parameter::new("location", Kind::Path, location));
        declaration.usual_connection = Some(USUAL_CONNECTION);
        declaration
    })
}

fn states() -> Declaration {
    let entities = "Entity ids, with commas between them. `*` is any text, and `?` any character.";
    let plan = |args: &Args<'_>| source::plan(args, instance(args)?, patterns(args)?);
    Declaration::new("ha", "Reads the states of entities in Home Assistant: the present ones, and each change.", plan)
        .details(
            "The stream must be declared. Its fields can read `entity_id`, `state`, `available`, `last_changed`, `last_updated` \
             and each attribute. A state that is `unavailable` or `unknown` is an unknown value.",
        )
        .example("stream climate { string entity_id; float state; }\nclimate hall = ha(\"sensor.hall_*\");")
        .inputs(0..=0)
        .stand_in(|args| source::stand_in(args, patterns(args)?))
        .with(Parameter::new("entities", Kind::Text, entities).positional().required())
        .with_all(Instance::parameters())
}

fn calls() -> Declaration {
    let service_help = "Its domain and name, such as `\"light.turn_on\"`. `{field}` is filled in.";
    let plan = |args: &Args<'_>| call::plan(args, instance(args)?, service(args), "service");
    Declaration::new("ha_call", "Calls a service of Home Assistant for each tuple.", plan)
        .details("Each call is a command, so a stale one is not sent. One that fails is a reject.")
        .example("ha_call(\"fan.turn_on\", payload: {entity_id: \"fan.\" + room}, filter(co2 > 1200, air));")
        .stand_in(|args| call::stand_in(args, service(args)))
        .with(Parameter::new("service", Kind::Text, service_help).positional().required())
        .with(Parameter::new("payload", Kind::Expr, "An object with the call's data and targets.").default("{}"))
        .with(Expiry::parameter())
        .with_all(Instance::parameters())
}

fn entities() -> Declaration {
    Declaration::new("ha_entity", "Shows a value as a sensor in Home Assistant, through MQTT discovery.", entity::plan)
        .details("The entity is unavailable while dsm is away. Under `--state` it comes back with its last value.")
        .example("ha_entity(\"CO2\", value: co2, unit: \"ppm\", by: room, air);")
        .stand_in(entity::stand_in)
        .with_all(entity::parameters())
}

fn instance(args: &Args<'_>) -> Result<Instance, Problem> {
    Instance::from_args(args, Address::from_args(args)?)
}

// A text that waits for `env()` is only being checked, so any sound one will do in these two.

fn patterns(args: &Args<'_>) -> Result<Patterns, Problem> {
    Patterns::parse(args.text("entities").unwrap_or("*")).map_err(|problem| problem.in_parameter("entities"))
}

fn service<'a>(args: &'a Args<'_>) -> &'a str {
    args.text("service").unwrap_or("domain.service")
}
