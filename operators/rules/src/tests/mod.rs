//! Each case runs twice, as written and as its plain rules, which must agree.

mod actions;
mod downtime;
mod errors;
mod groups;
mod listings;
mod queries;
mod running;
mod states;
mod twin;
mod workflows;

use dsm_harness::{Harness, Outcome};
use dsm_runtime::{Catalogue, Network, OperatorSpec};
use serde_json::{Value as Json, json};

/// The fields of every input.
const FIELDS: &[&str] = &["time ts", "int area", "float v", "string ref"];
/// The final clock.
const END: i64 = 3_600_000;

/// Two actions that succeed if `fan_ok` or `vent_ok` comes within ten seconds, and one that succeeds at once.
const DEVICES: &str = "
    ACTION fan{ area{long} } succeeds on and{ event i: action$initiated{ area{var A} }, event e: fan-ok{ area{var A} } }
      where { e during extend(i, 10 sec) } END
    ACTION vent{ area{long} } succeeds on and{ event i: action$initiated{ area{var A} }, event e: vent-ok{ area{var A} } }
      where { e during extend(i, 10 sec) } END
    ACTION sign{ area{long} } END
";

fn catalogue() -> Catalogue {
    Catalogue::from_iter([crate::declare()])
}

fn plain(text: &str) -> String {
    let plain = dsm_runtime::with_compiler(&Network::default(), "", |compiler| crate::plain_rules(text, compiler));
    plain.unwrap_or_else(|problem| panic!("{problem} in\n{text}"))
}

fn block(text: &str) -> OperatorSpec {
    let inputs = crate::interface(text).map_or_else(|_| vec![("a".into(), 0..0)], |interface| interface.inputs);
    inputs.iter().fold(OperatorSpec::new("rules", "it").param("text", text), |spec, (name, _)| spec.input(name))
}

/// Events such as `1.5 alarm 7 0.3 x; …`: the second, the stream, and then the fields, of which any can be `-` for null.
fn events(script: &str) -> Vec<(String, Json)> {
    let event = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |at: usize| words.get(at).and_then(|word| word.parse::<f64>().ok());
        let ts = (number(0).unwrap() * 1000.0).round() as i64;
        let area = number(2).map(|area| area as i64);
        (words[1].to_string(), json!({ "ts": ts, "area": area, "v": number(3), "ref": words.get(4) }))
    };
    script.split(';').filter(|line| !line.trim().is_empty()).map(event).collect()
}

fn outputs(text: &str) -> Vec<String> {
    let interface = crate::interface(text).map(|interface| interface.outputs);
    interface.unwrap_or_default().into_iter().map(|(name, _)| name).collect()
}

fn harness(spec: OperatorSpec, text: &str, events: &[(String, Json)]) -> Harness {
    let mut harness = Harness::new(catalogue()).until(END);
    for input in &spec.inputs {
        let rows: Vec<Json> =
            events.iter().filter(|(name, _)| *name == input.from).map(|(_, row)| row.clone()).collect();
        harness = harness.feed(&input.from, FIELDS, &rows);
    }
    outputs(text)
        .iter()
        .enumerate()
        .fold(harness.with(spec), |harness, (output, name)| harness.collect_as(name, "it", output))
}

/// `seeds` is for further runs, with other batches, reloads and crashes.
fn outcome(text: &str, events: &[(String, Json)], seeds: std::ops::Range<u64>) -> Outcome {
    let written = harness(block(text), text, events).check(seeds);
    let plain = plain(text);
    let rewritten =
        harness(block(&plain), &plain, events).try_run().unwrap_or_else(|error| panic!("{error} in\n{plain}"));
    outputs(text).iter().for_each(|name| assert_eq!(written.rows(name), rewritten.rows(name), "{name} of\n{plain}"));
    written
}

/// Rows as `second stream values…`, without ids and `begin`, in order of time and then of `names`.
fn lines(names: &str, rows: impl Fn(&str) -> Vec<Json>) -> String {
    let line = |name: &str, row: Json| {
        let fields = row
            .as_object()
            .unwrap()
            .iter()
            .filter(|(field, _)| !["ts", "begin", "action_id"].contains(&field.as_str()));
        let ts = row["ts"].as_i64().unwrap();
        let values = fields.map(|(_, value)| format!(" {}", value.to_string().trim_matches('"')));
        (ts, format!("{} {name}{}", ts as f64 / 1000.0, values.collect::<String>()))
    };
    let mut all: Vec<_> =
        names.split(' ').flat_map(|name| rows(name).into_iter().map(move |row| line(name, row))).collect();
    all.sort_by_key(|(ts, _)| *ts);
    all.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn expect(text: &str, script: &str, names: &str, expected: &str) {
    let outcome = outcome(text, &events(script), 0..2);
    assert_eq!(lines(names, |name| outcome.rows(name)), expected.split_whitespace().collect::<Vec<_>>().join(" "));
}

/// An action `plan` over the [`DEVICES`], which an `alarm` starts.
fn plan(body: &str) -> String {
    format!(
        "{DEVICES} FOR plan{{ area{{var A}} }} DO {body} END ON event: alarm{{ area{{var A}} }} DO action: plan{{ area{{var A}} }} END "
    )
}

const OUTCOMES: &str = "plan$succeeded plan$failed";
