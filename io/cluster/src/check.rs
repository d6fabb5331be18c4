//! Refuses a network whose meaning would change if each partition had an instance of it.
//!
//! It follows the record's key through the fields that hold it unchanged. A kind of operator that [`rule`] does not list is
//! refused, so a new kind is safe by default.

use dsm_connectors::kafka::TopicUsage;
use dsm_runtime::expr::{self, Ast, Syntax};
use dsm_runtime::{Catalogue, Checked, Network, OperatorSpec, PER_PARTITION, Param, Problem, Schema, Subject};
use std::collections::{BTreeSet, HashMap};

/// The fields that keyed operators make themselves, whatever their input has.
const MADE: &[&str] = &["start", "end", "since", "held", "last", "silent", "prediction", "confidence"];

/// How a stream is spread over the instances.
#[derive(Clone)]
enum Spread {
    /// Each tuple is in one instance. Tuples that agree in one of these fields are in the same.
    Split(BTreeSet<String>),
    /// Each instance has all of it.
    Copied,
    /// It comes from an operator that has been refused, so what follows is not judged.
    Refused,
}

enum Rule {
    /// It looks at one tuple at a time.
    Stateless,
    /// All its state is kept for each value of `by:`.
    Keyed,
    /// Why it cannot be partitioned.
    Whole(&'static str),
}

fn rule(kind: &str, spec: &OperatorSpec) -> Rule {
    match kind {
        "map" if definitions(spec).any(|(_, value)| reads_previous(&value)) => Rule::Keyed,
        "filter" | "map" | "select" | "split" | "join" | "log" => Rule::Stateless,
        "tag" | "sparql" | "untag" | "swrl" | "ocl" => Rule::Stateless,
        "silent" if spec.params.contains_key("expect") || spec.inputs.len() > 1 => {
            Rule::Whole("each partition would report the expected keys of all the others")
        }
        "aggregate" | "ejoin" | "hold" | "silent" | "changed" | "throttle" | "seq" | "dtree" => Rule::Keyed,
        "in" | "replay" | "history" => Rule::Whole("it is a local source, which each partition would read in full"),
        "out" | "print" => Rule::Whole("it is a local sink, which no transaction covers"),
        "assert" => Rule::Whole("each partition would write to a store of its own"),
        "schedule" => Rule::Whole("it would fire once in each partition"),
        "status" => Rule::Whole("each partition would report its own connection"),
        "shed" => Rule::Whole("each partition would have its own rate and its own random choice"),
        "lua" => Rule::Whole("a script can share state between keys"),
        _ => Rule::Whole("dsm does not know it to treat each key apart"),
    }
}

/// The network has passed the ordinary check.
pub(super) fn partitioned(
    network: &Network,
    catalogue: &Catalogue,
    checked: &Checked,
    usage: &TopicUsage,
) -> Vec<Problem> {
    let specs: HashMap<&str, &OperatorSpec> = network.operators.iter().map(|spec| (&*spec.name, spec)).collect();
    let (mut spreads, mut problems) = (HashMap::<&str, Spread>::new(), Vec::new());
    for spec in checked.names().filter_map(|name| specs.get(name)) {
        let inputs: Vec<&Spread> =
            spec.inputs.iter().map(|input| spreads.get(&*input.from).unwrap_or(&Spread::Refused)).collect();
        let declaration = catalogue.get(&spec.kind).filter(|declaration| declaration.plugin.is_none());
        let judged = Judged { spec, kind: declaration.map_or("", |it| &it.name), inputs, checked, usage };
        let spread = judged.spread().unwrap_or_else(|problem| {
            problems.push(problem.about(Subject::Operator(spec.name.clone())));
            Spread::Refused
        });
        spreads.insert(&spec.name, spread);
    }
    problems
}

struct Judged<'a> {
    spec: &'a OperatorSpec,
    /// Empty if it is not built in.
    kind: &'a str,
    inputs: Vec<&'a Spread>,
    checked: &'a Checked,
    usage: &'a TopicUsage,
}

impl Judged<'_> {
    fn spread(&self) -> Result<Spread, Problem> {
        let kafka = self.usage.of(&self.spec.name);
        if let Some(source) = kafka.as_ref().filter(|used| used.reads.is_some()) {
            if source.ends {
                return Err(self.refusal("a group runs until it is stopped").in_parameter("follow"));
            }
            return Ok(Spread::Split(source.key_fields.iter().cloned().collect()));
        }
        if self.checked.writes_file(&self.spec.name) {
            let problem = self.refusal("it is a local sink, and all partitions would write the same file");
            return Err(problem.hint("write to a `kafka://` topic, and read that in a network of its own"));
        }
        let is_copied = |input: &&Spread| matches!(input, Spread::Copied);
        let only_looks_up = self.kind == "ejoin" && self.inputs[1..].iter().all(is_copied);
        let rule = if kafka.is_some() || only_looks_up { Rule::Stateless } else { rule(self.kind, self.spec) };
        let split =
            self.inputs.iter().filter_map(|input| if let Spread::Split(keys) = input { Some(keys) } else { None });
        let keys = split.cloned().reduce(|all, keys| &all & &keys);
        // A lookup table on the side of an `ejoin` gives no tuples of its own.
        let passed = if self.kind == "ejoin" { &self.inputs[..1] } else { &self.inputs[..] };
        let repeats = passed.iter().any(is_copied) && (keys.is_some() || kafka.is_some());
        let is_echo = self.inputs.iter().any(|input| matches!(input, Spread::Refused));
        let mark = format!("`{PER_PARTITION}: true` if it is meant for each partition");
        match (&rule, &keys) {
            _ if self.spec.params.get(PER_PARTITION) == Some(&Param::Bool(true)) => {}
            (Rule::Whole(reason), _) => return Err(self.refusal(reason).hint(format!("give it {mark}"))),
            _ if is_echo => {}
            _ if repeats => {
                let problem =
                    self.refusal("each partition has all of one of its inputs, whose tuples would be repeated");
                return Err(problem.hint(format!("give it {mark}")));
            }
            (Rule::Keyed, Some(keys)) if keys.is_disjoint(&self.by()) => {
                let remedy = match keys.first() {
                    Some(key) => format!("put `{key}` in `by:`"),
                    None => "keep a field that is read `from $key` unchanged, and put it in `by:`".into(),
                };
                let problem = self.refusal("its state is not keyed by the key of the Kafka record");
                return Err(problem.hint(format!("{remedy}, re-key through a second topic, or give it {mark}")));
            }
            _ => {}
        }
        Ok(match keys {
            _ if is_echo => Spread::Refused,
            None => Spread::Copied,
            Some(_) if repeats => Spread::Split(BTreeSet::new()),
            Some(keys) => Spread::Split(self.keys_after(&rule, keys)),
        })
    }

    fn refusal(&self, reason: &str) -> Problem {
        Problem::new(format!("this `{}` cannot run in a group: {reason}", self.spec.kind))
    }

    fn by(&self) -> BTreeSet<String> {
        let items = |ast: Ast| if let Syntax::List(items) = ast.syntax { items } else { vec![ast] };
        let names = texts(self.spec.params.get("by")).filter_map(|text| expr::parse(text).ok()).flat_map(items);
        names.filter_map(|ast| ast.as_name().map(String::from)).collect()
    }

    /// The fields of its output that hold the key, given those of its input. The mark on an operator that dsm does not know
    /// also vouches for the fields that it passes on.
    fn keys_after(&self, rule: &Rule, before: BTreeSet<String>) -> BTreeSet<String> {
        let (mut keys, by) = (before.clone(), self.by());
        if !matches!(rule, Rule::Stateless) {
            keys.retain(|key| by.contains(key) || !MADE.contains(&key.as_str()));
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

fn reads_previous(ast: &Ast) -> bool {
    matches!(&ast.syntax, Syntax::Name(path) if path.len() > 1 && path[0] == "prev")
        || ast.children().into_iter().any(reads_previous)
}
