//! What the operators above a stream have made of it, beyond its fields.

use crate::contract::plan::Body;
use crate::expr::{Declared, Selector};
use crate::{Plan, Problem};

#[derive(Clone, Default)]
pub(super) struct Lineage {
    /// The fields that say whose tuple it is: those of a `by:`, and those from a topic, a key or a file's name.
    pub keys: Vec<String>,
    /// A file source without `ts` that its tuples come from.
    unstamped_file: Option<String>,
}

impl Lineage {
    /// That of an operator's outputs. The location of a source that awaits `env()` may turn out to be no file.
    pub fn of(name: &str, plan: &Plan, declared: &[Declared], inputs: &[&Self], awaits_env: bool) -> Self {
        let is_address = |field: &&Declared| matches!(&field.from, Selector::Special(part, _) if matches!(part.as_str(), "topic" | "key" | "file"));
        let mut keys = plan.properties.key.clone();
        keys.extend(declared.iter().filter(is_address).map(|field| field.name.clone()));
        keys.extend(inputs.iter().flat_map(|input| input.keys.iter().cloned()));
        keys.retain(|key| plan.outputs.iter().any(|schema| schema.index_of(key).is_some()));
        keys.sort();
        keys.dedup();
        let unstamped_file = match &plan.body {
            Body::Source(_, admission) => (admission.file && !admission.stamped && !awaits_env).then(|| name.into()),
            // It has been warned of there.
            _ if plan.properties.windows_by_time => None,
            _ => unstamped_file(plan, inputs).map(String::from),
        };
        Self { keys, unstamped_file }
    }

    /// The warning for a window by time whose tuples are stamped as their file is read.
    pub fn warning(plan: &Plan, inputs: &[&Self]) -> Option<Problem> {
        let source = unstamped_file(plan, inputs).filter(|_| plan.properties.windows_by_time)?;
        let message = format!("`{source}` reads a file and has no `ts`, so this window goes by the time of reading");
        Some(Problem::new(message).hint(r#"declare the column of times, as in `time ts from "Date";`"#).as_warning())
    }
}

/// A side is only looked up, so its stamps do not pass on.
fn unstamped_file<'a>(plan: &Plan, inputs: &[&'a Lineage]) -> Option<&'a str> {
    let mut main = inputs.iter().enumerate().filter(|(index, _)| !plan.properties.sides.contains(index));
    main.find_map(|(_, input)| input.unstamped_file.as_deref())
}
