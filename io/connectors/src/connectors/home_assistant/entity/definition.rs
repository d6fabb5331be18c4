//! What an `ha_entity` says about its entities, and the entity that a tuple updates.

use crate::delivery::digest;
use crate::message::{AddressTemplate, Addressing};
use dsm_runtime::expr::Expr;
use dsm_runtime::tuple::{Reader, Tuple};
use dsm_runtime::{Args, Kind, Parameter, Problem, Type};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

/// Home Assistant's limit for a state, in characters. It is also dsm's for a name.
const LONGEST_TEXT: usize = 255;
/// Home Assistant does not record attributes that are larger.
const LARGEST_STATE: usize = 16 << 10;

/// One entity, as a checkpoint has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entity {
    /// A digest of its key.
    pub id: u64,
    pub name: String,
    /// The payload of its state topic.
    pub state: String,
}

/// What all the entities of one sink have in common.
#[derive(Clone, PartialEq)]
pub(super) struct Family {
    /// It follows from the name and the key's fields, and so outlasts restarts and other edits.
    pub id: String,
    /// The topic below which they are announced.
    discovery: String,
    settings: Map<String, Json>,
}

impl Family {
    pub fn new(name: &str, pattern: &str, component: &str, prefix: &str, settings: Map<String, Json>) -> Self {
        let identity = digest(&[pattern.as_bytes(), component.as_bytes()]) as u32;
        Self { id: format!("{}_{identity:08x}", slug(name)), discovery: format!("{prefix}/{component}/dsm"), settings }
    }

    pub fn availability_topic(&self) -> String {
        format!("dsm/{}/availability", self.id)
    }

    pub fn state_topic(&self, entity: &Entity) -> String {
        format!("dsm/{}/{:016x}/state", self.id, entity.id)
    }

    /// The topic and the payload that announce an entity.
    pub fn announcement(&self, entity: &Entity) -> (String, String) {
        let unique_id = format!("{}_{:016x}", self.id, entity.id);
        let mut config = self.settings.clone();
        config.insert("name".into(), entity.name.as_str().into());
        config.insert("unique_id".into(), format!("dsm_{unique_id}").into());
        config.insert("state_topic".into(), self.state_topic(entity).into());
        config.insert("availability_topic".into(), self.availability_topic().into());
        if config.contains_key("json_attributes_template") {
            config.insert("json_attributes_topic".into(), self.state_topic(entity).into());
        }
        (format!("{}/{unique_id}/config", self.discovery), Json::from(config).to_string())
    }
}

pub(super) struct Definition {
    pub family: Family,
    /// The name, with each field of the key in it.
    pub pattern: String,
    pub names: AddressTemplate,
    key: Vec<usize>,
    /// The members of a state's payload.
    members: Vec<(&'static str, Expr)>,
    reader: Reader,
}

impl Definition {
    pub fn parameters() -> Vec<Parameter> {
        let option = Parameter::new;
        let name = "Its name. The values of `by:` follow it, or stand where it has `{field}`.";
        let state_classes = Kind::Word(&["measurement", "measurement_angle", "total", "total_increasing"]);
        vec![
            option("name", Kind::Text, name).positional().required(),
            option("value", Kind::Expr, "Its state. A bool makes a binary sensor, and null is unknown.").required(),
            option("by", Kind::Names, "Makes an entity for each value of these fields."),
            option("unit", Kind::Text, "The unit of a number."),
            option("device_class", Kind::Text, "One of Home Assistant's device classes, such as `\"monetary\"`."),
            option("state_class", state_classes, "Has Home Assistant keep statistics of a number."),
            option("last_reset", Kind::Expr, "With `state_class: total`, the time from which the total counts."),
            option("attributes", Kind::Expr, "An object of further values."),
            option(
                "discovery_prefix",
                Kind::Text,
                "Where Home Assistant looks for entities, if not below `homeassistant`.",
            ),
        ]
    }

    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        let key = args.key(args.input())?;
        let key_names: Vec<&str> = key.fields().iter().map(|field| field.name.as_str()).collect();
        let name = args.text("name").unwrap_or("env");
        let pattern = name_pattern(args, name, &key_names).map_err(|problem| problem.in_parameter("name"))?;

        let compile = |name, ty| args.snippet(name).map(|it| args.compile(it, ty, &mut args.input())).transpose();
        let value = compile("value", None)?.unwrap_or_else(Expr::null);
        let last_reset = compile("last_reset", Some(Type::Time))?;
        let attributes = compile("attributes", None)?;
        if attributes.as_ref().is_some_and(|it| !matches!(it.ty(), Some(Type::Record(_)))) {
            let problem = Problem::new("`attributes` must be an object").hint("write `attributes: {kwh: used}`");
            return Err(problem.in_parameter("attributes"));
        }

        let component = if value.ty() == Some(Type::Bool) { "binary_sensor" } else { "sensor" };
        let family = Family::new(name, &pattern, component, discovery_prefix(args)?, settings(args, value.ty())?);
        let members = [("state", Some(value)), ("last_reset", last_reset), ("attributes", attributes)];
        Ok(Self {
            family,
            names: AddressTemplate::new(&pattern, Addressing::Name, args.input())?,
            pattern,
            key: key.indexes().into(),
            members: members.into_iter().filter_map(|(name, expr)| Some((name, expr?))).collect(),
            reader: Reader::new(args.input()),
        })
    }

    /// This tuple's entity with its new state, or why it has none.
    pub fn entity(&mut self, tuple: Tuple<'_>) -> Result<Entity, String> {
        let mut name = String::new();
        self.names.fill(tuple, &mut name).map_err(|error| error.to_string())?;
        let row = self.reader.read(tuple);
        let state: Json = self.members.iter().map(|(name, expr)| (*name, expr.eval(&row).to_json())).collect();
        if [state["state"].as_str().unwrap_or_default(), &name].iter().any(|text| text.chars().count() > LONGEST_TEXT) {
            return Err(format!("the entity's name or state is longer than {LONGEST_TEXT} characters"));
        }
        let state = state.to_string();
        if state.len() > LARGEST_STATE {
            return Err(format!("the entity's attributes are larger than {} KiB", LARGEST_STATE >> 10));
        }
        let key: Json = self.key.iter().map(|&index| row.get(index).to_json()).collect();
        Ok(Entity { id: digest(&[key.to_string().as_bytes()]), name, state })
    }

    pub fn record(&self, tuple: Tuple<'_>) -> String {
        tuple.to_json(self.reader.schema()).to_string()
    }
}

/// The name, followed by the fields of the key that it does not have.
fn name_pattern(args: &Args<'_>, name: &str, key: &[&str]) -> Result<String, Problem> {
    if name.trim().is_empty() {
        return Err(Problem::new("the name is empty"));
    }
    let template = AddressTemplate::new(name, Addressing::Name, args.input())?;
    let named: Vec<&str> = template.fields().collect();
    if let Some(stray) = named.iter().find(|field| !key.contains(field)) {
        return Err(Problem::new(format!("`{stray}` is in the name, so it must be in `by:`")));
    }
    let rest = key.iter().filter(|field| !named.contains(field));
    Ok(rest.fold(name.into(), |pattern, field| format!("{pattern} {{{field}}}")))
}

/// The words of a name, as far as a discovery topic can hold them. They only help a person to know the topic.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_lowercase().chars().take(40).collect()
}

fn discovery_prefix<'a>(args: &'a Args<'_>) -> Result<&'a str, Problem> {
    let prefix = args.text("discovery_prefix").unwrap_or("homeassistant");
    if prefix.is_empty() || !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-/".contains(&byte)) {
        return Err(
            Problem::new("a prefix is made of letters, digits, `_`, `-` and `/`").in_parameter("discovery_prefix")
        );
    }
    Ok(prefix)
}

/// What the announcement says about a value of this type. A template writes null as `None`, which is unknown.
fn settings(args: &Args<'_>, ty: Option<Type>) -> Result<Map<String, Json>, Problem> {
    let of_type = match ty {
        Some(Type::Int | Type::Float | Type::String | Type::Iri) => json!({}),
        Some(Type::Bool) => json!({ "payload_on": "True", "payload_off": "False" }),
        Some(Type::Time) => json!({ "device_class": "timestamp" }),
        Some(Type::Duration) => json!({ "device_class": "duration", "unit_of_measurement": "s" }),
        _ => {
            let problem = Problem::new("a state is a number, a bool, a text, a time or a duration");
            return Err(problem.hint("lists and records can go in `attributes:`").in_parameter("value"));
        }
    };
    let is_number = matches!(ty, Some(Type::Int | Type::Float));
    let misplaced = [("unit", is_number), ("state_class", is_number || ty == Some(Type::Duration))];
    if let Some((option, _)) = misplaced.into_iter().find(|(option, fits)| args.is_given(option) && !fits) {
        return Err(Problem::new(format!("`{option}` is for a value that is a number")).in_parameter(option));
    }
    if args.is_given("last_reset") && args.text("state_class") != Some("total") {
        return Err(Problem::new("`last_reset` needs `state_class: total`").in_parameter("last_reset"));
    }
    let given = |option, template| args.is_given(option).then_some(template);
    let texts = [
        ("value_template", Some("{{ value_json.state }}")),
        ("last_reset_value_template", given("last_reset", "{{ value_json.last_reset or '' }}")),
        ("json_attributes_template", given("attributes", "{{ (value_json.attributes or {}) | tojson }}")),
        ("unit_of_measurement", args.text("unit")),
        ("device_class", args.text("device_class")),
        ("state_class", args.text("state_class")),
    ];
    let mut settings = of_type.as_object().cloned().unwrap_or_default();
    settings.extend(texts.into_iter().filter_map(|(key, text)| Some((key.into(), text?.into()))));
    settings.insert("origin".into(), json!({ "name": "dsm" }));
    Ok(settings)
}
