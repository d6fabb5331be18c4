//! Refuses a network whose meaning would change if each partition had an instance of it.
//!
//! It follows the record's key through the fields that hold it unchanged, and goes by the [`Partitioning`] that each plan
//! declares. A plan that declares none is refused, so a new kind of operator is safe by default.

use dsm_connectors::kafka::{TopicUsage, TopicUse};
use dsm_runtime::expr::{self, Ast};
use dsm_runtime::{
    Checked, Network, OperatorSpec, PER_PARTITION, Param, Partitioning, Problem, Properties, Schema, Subject,
};
use std::collections::{BTreeSet, HashMap};

/// How a stream is spread over the instances.
enum Distribution {
    /// Each tuple is in one instance. Tuples that agree in one of these fields are in the same.
    Split(BTreeSet<String>),
    /// Each instance has all of it.
    Copied,
    /// It comes from an operator that has been refused, so what follows is not judged.
    Refused,
}

/// The network has passed the ordinary check.
pub(super) fn partitioned(network: &Network, checked: &Checked, usage: &TopicUsage) -> Vec<Problem> {
    let specs: HashMap<&str, &OperatorSpec> = network.operators.iter().map(|spec| (&*spec.name, spec)).collect();
    let mut distributions = HashMap::<&str, Distribution>::new();
    let mut problems = Vec::new();
    for name in checked.names() {
        let (Some(spec), Some(properties)) = (specs.get(name), checked.properties(name)) else { continue };
        let inputs = spec.inputs.iter().map(|input| distributions.get(&*input.from).unwrap_or(&Distribution::Refused));
        let operator = OperatorCheck { spec, properties, inputs: inputs.collect(), topics: usage.of(name), checked };
        let distribution = operator.distribution().unwrap_or_else(|problem| {
            problems.push(problem.about(Subject::Operator(name.into())));
            Distribution::Refused
        });
        distributions.insert(name, distribution);
    }
    problems
}

struct OperatorCheck<'a> {
    spec: &'a OperatorSpec,
    properties: &'a Properties,
    inputs: Vec<&'a Distribution>,
    /// What it does with Kafka, if anything.
    topics: Option<TopicUse>,
    checked: &'a Checked,
}

impl OperatorCheck<'_> {
    /// The distribution of its output, or why it cannot run in a group.
    fn distribution(&self) -> Result<Distribution, Problem> {
        if let Some(source) = self.topics.as_ref().filter(|used| used.reads.is_some()) {
            if source.ends {
                return Err(self.refusal("a group runs until it is stopped").in_parameter("follow"));
            }
            return Ok(Distribution::Split(source.key_fields.iter().cloned().collect()));
        }
        if self.checked.writes_file(&self.spec.name) {
            let problem = self.refusal("it is a local sink, and all partitions would write the same file");
            return Err(problem.hint("write to a `kafka://` topic, and read that in a network of its own"));
        }
        let partitioning = self.partitioning();
        let is_marked = self.spec.params.get(PER_PARTITION) == Some(&Param::Bool(true));
        let mark = format!("`{PER_PARTITION}: true` if it is meant for each partition");
        if let (Partitioning::Whole(reason), false) = (partitioning, is_marked) {
            return Err(self.refusal(reason).hint(format!("give it {mark}")));
        }
        if self.inputs.iter().any(|input| matches!(input, Distribution::Refused)) {
            return Ok(Distribution::Refused);
        }
        let keys = self.input_keys();
        let repeats = self.passes_a_copy() && (keys.is_some() || self.topics.is_some());
        if repeats && !is_marked {
            let problem = self.refusal("each partition has all of one of its inputs, whose tuples would be repeated");
            return Err(problem.hint(format!("give it {mark}")));
        }
        let Some(keys) = keys else { return Ok(Distribution::Copied) };
        let follows_key = self.properties.key.iter().any(|field| keys.contains(field));
        if matches!(partitioning, Partitioning::Keyed(_)) && !follows_key && !is_marked {
            let remedy = match keys.first() {
                Some(key) => format!("put `{key}` in `by:`"),
                None => "keep a field that is read `from $key` unchanged, and put it in `by:`".into(),
            };
            let problem = self.refusal("its state is not keyed by the key of the Kafka record");
            return Err(problem.hint(format!("{remedy}, re-key through a second topic, or give it {mark}")));
        }
        Ok(Distribution::Split(if repeats { BTreeSet::new() } else { self.output_keys(partitioning, keys) }))
    }

    fn refusal(&self, reason: &str) -> Problem {
        Problem::new(format!("this `{}` cannot run in a group: {reason}", self.spec.kind))
    }

    fn is_copied(&self, input: usize) -> bool {
        matches!(self.inputs.get(input), Some(Distribution::Copied))
    }

    /// A lookup needs no key if each instance has all of its sides.
    fn partitioning(&self) -> Partitioning {
        let has_whole_sides = self.properties.sides.iter().all(|side| self.is_copied(*side));
        match self.properties.partitioning {
            Partitioning::Lookup if has_whole_sides => Partitioning::Stateless,
            Partitioning::Lookup => Partitioning::Keyed(&[]),
            declared => declared,
        }
    }

    /// Whether an input that every instance has gives tuples of its own. The side of a lookup gives none.
    fn passes_a_copy(&self) -> bool {
        let is_lookup = self.properties.partitioning == Partitioning::Lookup;
        (0..self.inputs.len())
            .any(|input| self.is_copied(input) && !(is_lookup && self.properties.sides.contains(&input)))
    }

    /// The fields that hold the key in every input that is split. None if no input is.
    fn input_keys(&self) -> Option<BTreeSet<String>> {
        let split = self.inputs.iter().filter_map(|input| match input {
            Distribution::Split(keys) => Some(keys.clone()),
            Distribution::Copied | Distribution::Refused => None,
        });
        split.reduce(|all, keys| &all & &keys)
    }

    /// The fields of its output that hold the key, given those of its input. The mark on an operator that cannot be
    /// partitioned also vouches for the fields that it passes on.
    fn output_keys(&self, partitioning: Partitioning, before: BTreeSet<String>) -> BTreeSet<String> {
        let mut keys = before.clone();
        if let Partitioning::Keyed(made) = partitioning {
            keys.retain(|key| self.properties.key.contains(key) || !made.contains(&key.as_str()));
        }
        for (name, value) in definitions(self.spec) {
            match value.as_name().is_some_and(|from| before.contains(from)) {
                true => keys.insert(name),
                false => keys.remove(&name),
            };
        }
        let outputs = self.checked.outputs(&self.spec.name).unwrap_or_default();
        let has = |schema: &Schema, key: &str| schema.fields().iter().any(|field| field.name == key && !field.is_tag);
        keys.retain(|key| outputs.iter().all(|schema| has(schema, key)));
        keys
    }
}

fn texts(param: Option<&Param>) -> impl Iterator<Item = &str> {
    let items = match param {
        Some(Param::List(items)) => items.as_slice(),
        single => single.map(std::slice::from_ref).unwrap_or_default(),
    };
    items.iter().filter_map(|item| if let Param::Text(text) | Param::Expr(text) = item { Some(&**text) } else { None })
}

fn definitions(spec: &OperatorSpec) -> impl Iterator<Item = (String, Ast)> {
    texts(spec.params.get("fields")).filter_map(|text| {
        let (name, value) = expr::parse_definition(text).ok()?;
        Some((name.map(|(name, _)| name).or(value.as_name().map(String::from))?, value))
    })
}
