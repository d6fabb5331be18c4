//! A query that is added to a running network for as long as its client stays.

use super::outbox::{MAX_WAITING, Outbox};
use super::rows::Printer;
use crate::live::Live;
use crate::program;
use dsm_mdsl::Queried;
use dsm_runtime::tuple::{Batch, Tuples};
use dsm_runtime::{Handle, Log, Network, OperatorSpec, Schema, Value};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a query looks whether its operators are still there, and sound.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Whoever asked.
pub trait Asker {
    fn rows(&self, text: &str);
    fn warn(&self, text: &str);
    fn has_left(&self) -> bool;
}

/// A query's operators. They are no part of the network's description, so edits and reloads leave them be.
pub struct Attached {
    pub operators: Vec<OperatorSpec>,
    outbox: Arc<Outbox>,
}

impl Attached {
    /// Lets the query wait for a slow client if that holds up nothing else. It must read only through `history`, and no
    /// `assert` may put its `tag`s on one thread with the network's.
    pub fn pace(&self, network: &Network) {
        let is_own = |name: &str| self.operators.iter().any(|spec| spec.name == name);
        let reads_on =
            |spec: &OperatorSpec| spec.kind == "history" || spec.inputs.iter().all(|input| is_own(&input.from));
        let has = |operators: &[OperatorSpec], kind: &str| operators.iter().any(|spec| spec.kind == kind);
        let takes_turns = has(&self.operators, "tag") && has(&network.operators, "assert");
        self.outbox.let_wait(self.operators.iter().all(reads_on) && !takes_turns);
    }
}

/// Sends rows until the query ends or its client leaves. An error is ready to show.
pub fn serve(live: &Live, text: &str, as_table: bool, asker: &dyn Asker) -> Result<(), String> {
    let outbox = Outbox::new();
    let prefix = outbox.prefix();
    let heard = outbox.clone();
    let listener: Log = Arc::new(move |line| heard.warn(line));
    live.handle.overhear(&prefix, &listener);
    let (schema, mut printer) = attach(live, text, as_table, &prefix, &outbox)?;
    let mut looked = Instant::now();
    let outcome = loop {
        let is_stopping = live.handle.is_stopping();
        let news = outbox.take();
        news.warnings.iter().for_each(|warning| asker.warn(warning));
        asker.rows(&printer.text(&without_secrets(news.rows, &schema, &live.handle)));
        if news.overflowed {
            break Err(format!(
                "error: the client fell {} MiB behind, so the query was ended; one with a `RANGE` on an archived stream can wait",
                MAX_WAITING >> 20
            ));
        }
        if news.ended || asker.has_left() {
            break Ok(());
        }
        if is_stopping {
            break Err("error: the network is stopping".into());
        }
        if looked.elapsed() >= LOOK_EVERY {
            looked = Instant::now();
            let state = live.lock();
            if !state.queries.contains_key(&outbox.number) {
                break Err("error: the network has changed, and the query no longer fits it".into());
            }
            if let Some(failed) = state.manager.operators().iter().find(|it| it.failed && it.name.starts_with(&prefix))
            {
                break Err(format!("error: `{}` has failed; the network's log says why", failed.name));
            }
        }
    };
    outbox.let_wait(false);
    if let Ok(mut state) = live.editable() {
        state.detach(outbox.number);
    }
    outcome
}

/// Hides values from `env()` in each text. Doing so in the printed rows would break their JSON.
fn without_secrets(rows: Vec<u8>, schema: &Schema, handle: &Handle) -> Vec<u8> {
    let whole = String::from_utf8_lossy(&rows);
    if handle.redact(&whole) == whole {
        return rows;
    }
    let mut hidden = Batch::default();
    for tuple in Tuples::new(&rows) {
        let mut writer = hidden.write(schema, tuple.ts());
        for value in tuple.values(schema).skip(1) {
            writer.push(&if let Value::Text(text) = &value { Value::text(handle.redact(text)) } else { value });
        }
    }
    hidden.bytes().into()
}

fn attach(
    live: &Live,
    text: &str,
    as_table: bool,
    prefix: &str,
    outbox: &Arc<Outbox>,
) -> Result<(Schema, Printer), String> {
    let mut state = live.editable().map_err(|problem| format!("error: {problem}"))?;
    let (compilation, outline) = program::compile_query(&state.description, text, Queried::Running, &live.catalogue);
    let diagnostics = compilation.render(false);
    let output = format!("{prefix}{}", outline.ok_or_else(|| diagnostics.clone())?.output);
    if !diagnostics.is_empty() {
        outbox.warn(&diagnostics);
    }
    let mut operators = compilation.network.operators;
    let is_new = |name: &str| state.description.operator(name).is_none();
    operators.retain(|spec| is_new(&spec.name));
    for spec in &mut operators {
        let names = spec.inputs.iter_mut().map(|input| &mut input.from).chain([&mut spec.name]);
        names.filter(|name| is_new(name)).for_each(|name| name.insert_str(0, prefix));
    }
    operators.push(outbox.sink(&output));
    state
        .attach(outbox.number, Attached { operators, outbox: outbox.clone() })
        .map_err(|problem| format!("error: {problem}"))?;
    let running = state.manager.operators();
    let schema = running.iter().find(|operator| operator.name == output).and_then(|operator| operator.outputs.first());
    schema.map(|schema| (schema.clone(), Printer::new(schema, &state.description, as_table))).ok_or_else(|| {
        state.detach(outbox.number);
        "error: a stream that the query reads has not started".into()
    })
}
