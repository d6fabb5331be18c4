//! Adds one query to the running network, and sends its rows to its client.

use super::outbox::Outbox;
use super::{AttachedQuery, RowFormat, RowWriter};
use crate::{Error, Host, LiveNetwork, QueryError, Result, compile};
use dsm_mdsl::Queried;
use dsm_runtime::tuple::{Batch, Tuples};
use dsm_runtime::{Handle, Log, Schema, Value};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a query looks whether its operators are still there, and sound.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) trait QueryClient {
    fn rows(&self, text: &str);
    fn warn(&self, text: &str);
    fn has_left(&self) -> bool;
}

/// Sends rows until the query ends or its client leaves.
pub(crate) fn serve(host: &Host, text: &str, format: RowFormat, client: &dyn QueryClient) -> Result<()> {
    let outbox = Outbox::new();
    let listener: Log = {
        let outbox = outbox.clone();
        Arc::new(move |line| outbox.warn(line))
    };
    host.handle.overhear(&outbox.prefix(), &listener);
    let (schema, writer) = attach(host, text, format, &outbox)?;
    let outcome = send_rows(host, &outbox, &schema, writer, client);
    outbox.let_wait(false);
    if let Ok(mut network) = host.lock_to_edit() {
        detach(host, &mut network, &outbox);
    }
    outcome
}

fn attach(host: &Host, text: &str, format: RowFormat, outbox: &Arc<Outbox>) -> Result<(Schema, RowWriter)> {
    let mut network = host.lock_to_edit()?;
    let compiled = compile::query(&network.description, text, Queried::Running, &host.catalogue)?;
    if !compiled.warnings.is_empty() {
        outbox.warn(&compiled.warnings.to_string());
    }
    let prefix = outbox.prefix();
    let output = format!("{prefix}{}", compiled.outline.output);
    let mut operators = compiled.network.operators;
    let is_new = |name: &str| network.description.operator(name).is_none();
    operators.retain(|spec| is_new(&spec.name));
    for spec in &mut operators {
        let names = spec.inputs.iter_mut().map(|input| &mut input.from).chain([&mut spec.name]);
        names.filter(|name| is_new(name)).for_each(|name| name.insert_str(0, &prefix));
    }
    operators.push(outbox.sink(&output));
    network.attach(AttachedQuery { operators, outbox: outbox.clone() }).map_err(Error::Edit)?;

    let running = network.manager.operators();
    let schema = running.iter().find(|operator| operator.name == output).and_then(|operator| operator.outputs.first());
    let Some(schema) = schema else {
        detach(host, &mut network, outbox);
        return Err(QueryError::StreamNotStarted.into());
    };
    Ok((schema.clone(), RowWriter::new(schema, &network.description, format)))
}

fn detach(host: &Host, network: &mut LiveNetwork, outbox: &Outbox) {
    if let Err(problem) = network.detach(outbox.number) {
        host.log(&format!("warning: a query cannot be removed: {problem}"));
    }
}

fn send_rows(
    host: &Host,
    outbox: &Outbox,
    schema: &Schema,
    mut writer: RowWriter,
    client: &dyn QueryClient,
) -> Result<()> {
    let mut looked = Instant::now();
    loop {
        let is_stopping = host.handle.is_stopping();
        let news = outbox.take();
        for warning in &news.warnings {
            client.warn(warning);
        }
        client.rows(&writer.text(&without_secrets(news.rows, schema, &host.handle)));
        if news.overflowed {
            return Err(QueryError::ClientTooSlow.into());
        }
        if news.ended || client.has_left() {
            return Ok(());
        }
        if is_stopping {
            return Err(Error::Stopping);
        }
        if looked.elapsed() >= LOOK_EVERY {
            looked = Instant::now();
            check_running(&host.lock(), outbox)?;
        }
    }
}

fn check_running(network: &LiveNetwork, outbox: &Outbox) -> Result<(), QueryError> {
    if !network.queries.contains_key(&outbox.number) {
        return Err(QueryError::NetworkChanged);
    }
    let prefix = outbox.prefix();
    match network.manager.operators().into_iter().find(|it| it.failed && it.name.starts_with(&prefix)) {
        Some(failed) => Err(QueryError::OperatorFailed(failed.name)),
        None => Ok(()),
    }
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
