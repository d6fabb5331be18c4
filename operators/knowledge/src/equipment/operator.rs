//! Keeps each point's latest reading, and emits the tuples of the equipment.

use super::binding::{Binding, Equipment, Finding, Request, Route};
use super::input::Input;
use crate::Store;
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Freshness, Tuple};
use dsm_runtime::{Clock, Context, Edit, Operator, Output, Result, Timing, Value, time};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const WIDE: usize = 0;
const FINDINGS: usize = 1;
/// How many names of readings that the model lacks are warned about.
const NAMED_STRANGERS: usize = 10;

/// A field of the output.
pub struct Column {
    pub name: String,
    pub is_bool: bool,
    pub is_on_change: bool,
}

/// In milliseconds.
#[derive(Clone, Copy)]
pub struct Pace {
    pub stale: i64,
    pub every: Option<i64>,
}

impl Pace {
    /// When the tuple goes that shows what is so at `ts`.
    fn due(self, ts: i64) -> Clock {
        Clock::after(self.every.map_or(ts, |every| ts + (-ts).rem_euclid(every)))
    }
}

/// A point's latest reading, in the point's own unit.
#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    origin: String,
    ts: i64,
    /// None if it said that the value is unknown.
    value: Option<f64>,
}

/// The state of one piece of equipment, under its IRI.
#[derive(Default, Serialize, Deserialize)]
pub struct Readings {
    name: String,
    /// One for each field.
    latest: Vec<Option<Reading>>,
    /// That of the last reading since the last tuple.
    freshness: Freshness,
}

impl Readings {
    /// Keeps a reading, unless the field has a newer one. Says whether it did.
    fn note(&mut self, field: usize, origin: &str, ts: i64, value: Option<f64>) -> bool {
        let reading = self.latest[field].get_or_insert_with(|| Reading { origin: origin.into(), ts, value });
        let is_newest = reading.ts <= ts;
        if is_newest {
            reading.ts = ts;
            reading.value = value;
        }
        is_newest
    }

    /// When each field's value goes stale; none if it has no value.
    fn expiries<'a>(&'a self, columns: &'a [Column], stale: i64) -> impl Iterator<Item = Option<i64>> + 'a {
        let last_heard = self.latest.iter().flatten().map(|reading| reading.ts).max();
        self.latest.iter().zip(columns).map(move |(reading, column)| {
            let reading = reading.as_ref().filter(|reading| reading.value.is_some())?;
            Some(if column.is_on_change { last_heard? } else { reading.ts } + stale)
        })
    }

    /// Gives each field the reading that it has of that field's point. Says whether a field lost or changed its reading.
    fn rearrange(&mut self, equipment: &Equipment) -> bool {
        let old = std::mem::take(&mut self.latest);
        let kept = |origin: &str| old.iter().flatten().find(|reading| reading.origin == origin).cloned();
        self.latest = equipment.points.iter().map(|point| kept(&point.as_ref()?.origin)).collect();
        self.name.clone_from(&equipment.name);
        self.latest.iter().flatten().count() != old.iter().flatten().count()
    }
}

pub struct Widener {
    request: Request,
    input: Input,
    columns: Vec<Column>,
    pace: Pace,
    store: Arc<Store>,
    binding: Binding,
    /// The version of the store that `binding` is of.
    version: Option<u64>,
    /// What the second output has last said of each piece of equipment.
    listed: BTreeMap<String, Finding>,
    strangers: BTreeSet<Vec<u8>>,
}

impl Widener {
    pub fn new(request: Request, input: Input, columns: Vec<Column>, pace: Pace) -> Self {
        Self {
            request,
            input,
            columns,
            pace,
            store: Arc::default(),
            binding: Binding::default(),
            version: None,
            listed: BTreeMap::new(),
            strangers: BTreeSet::new(),
        }
    }

    /// Reads the model again if it has changed. If the store cannot be reached, the last model stands. Says whether there is one.
    fn follow_model(&mut self, table: &mut Table<Readings>, out: &mut Output) -> Result<bool> {
        let version = self.store.version();
        if self.version == Some(version) {
            return Ok(true);
        }
        let was_empty = self.version.is_some() && self.binding.equipment.is_empty() && self.binding.findings.is_empty();
        match Binding::read(&self.request, &self.store) {
            Ok(binding) => self.binding = binding,
            Err(error) if error.is_outage() => {
                out.reporter().warn("unanswered", || format!("{error}, so the model cannot be read"));
                return Ok(self.version.is_some());
            }
            Err(error) => return Err(error),
        }
        self.version = Some(version);
        if !was_empty && self.binding.equipment.is_empty() && self.binding.findings.is_empty() {
            out.reporter().warn("no equipment", || format!("the model has no {}", self.request.class.name));
        }
        self.list_findings(out);
        self.drop_removed(table, out);
        let now = out.clock().next_stamp();
        for equipment in &self.binding.equipment {
            let is_new = table.find(equipment.iri.as_bytes()).is_none();
            let id = table.entry(equipment.iri.as_bytes());
            if table.get_mut(id).rearrange(equipment) {
                table.set_timer(id, self.pace.due(now));
            } else if is_new {
                // One that is never heard from says so, as if its values had gone stale.
                table.set_timer(id, self.pace.due(now + self.pace.stale));
            }
        }
        Ok(true)
    }

    /// Emits the findings that are news, and those that no longer hold.
    fn list_findings(&mut self, out: &mut Output) {
        let findings = &self.binding.findings;
        for (iri, finding) in findings.iter().filter(|(iri, finding)| self.listed.get(*iri) != Some(finding)) {
            let Finding { name, is_skipped, reason } = finding;
            out.emit(FINDINGS).text(iri).text(name).push(&Value::Bool(*is_skipped)).text(reason);
            match is_skipped {
                true => out.reporter().warn("skipped", || format!("`{name}` is skipped: {reason}")),
                false => out.reporter().warn("incomplete", || format!("`{name}` has null for {reason}")),
            }
        }
        for (iri, finding) in self.listed.iter().filter(|(iri, _)| !findings.contains_key(*iri)) {
            out.emit(FINDINGS).text(iri).text(&finding.name).push(&Value::Bool(false));
        }
        self.listed.clone_from(findings);
    }

    /// Equipment that has gone gets a last tuple, so that nothing below takes its values to hold.
    fn drop_removed(&self, table: &mut Table<Readings>, out: &mut Output) {
        for id in table.ids() {
            if self.binding.find(table.key(id)).is_none() {
                let mut writer = out.emit(WIDE);
                writer.utf8(table.key(id)).text(&table.get(id).name);
                self.columns.iter().for_each(|_| _ = writer.unknown());
                table.remove(id);
            }
        }
    }

    fn emit(&self, equipment: &Equipment, readings: &Readings, out: &mut Output) {
        let now = out.now();
        let is_overdue = out.present() > now && matches!(readings.freshness, Freshness::Age(_));
        out.set_freshness(readings.freshness);
        let mut writer = if is_overdue { out.emit_missed(WIDE) } else { out.emit(WIDE) };
        writer.text(&equipment.iri).text(&equipment.name);
        for (field, expiry) in readings.expiries(&self.columns, self.pace.stale).enumerate() {
            let fresh = readings.latest[field].as_ref().filter(|_| expiry.is_some_and(|expiry| now < expiry));
            match (&equipment.points[field], fresh.and_then(|reading| reading.value)) {
                (None, _) => writer.null(),
                (Some(_), None) => writer.unknown(),
                (Some(_), Some(value)) if self.columns[field].is_bool => writer.push(&Value::Bool(value != 0.0)),
                (Some(point), Some(value)) => writer.float(point.conversion.apply(value)),
            };
        }
        drop(writer);
        out.set_freshness(Freshness::NEW);
    }
}

impl Operator for Widener {
    type State = Readings;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.store = Store::of(context);
        Ok(())
    }

    fn begin(&mut self, table: &mut Table<Readings>, out: &mut Output) -> Result<()> {
        self.follow_model(table, out).map(drop)
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Readings>, out: &mut Output) -> Result<()> {
        if !self.follow_model(table, out)? {
            return out.reject(tuple, self.input.schema(), "the model has yet to be read from the store");
        }
        let Self { input, binding, strangers, request, pace, .. } = self;
        let due = pace.due(tuple.ts().max(out.clock().next_stamp()));
        input.for_each_report(tuple, |report| {
            let routes = binding.routes.get(report.name);
            let is_stranger = routes.is_none() && !request.is_by_iri;
            if is_stranger && strangers.len() < NAMED_STRANGERS && strangers.insert(report.name.into()) {
                let name = String::from_utf8_lossy(report.name);
                out.reporter()
                    .warn("unknown points", || format!("the model has no point for the readings of `{name}`"));
            }
            let is_its = |route: &&Route| route.source.is_none() || route.source.as_deref() == report.source;
            let mut routes = routes.into_iter().flatten().filter(is_its).peekable();
            if routes.peek().is_none() {
                out.reporter().count("unused", 1);
            }
            for route in routes {
                let equipment = &binding.equipment[route.equipment];
                let id = table.find(equipment.iri.as_bytes());
                let Some((id, point)) = id.zip(equipment.points[route.field].as_ref()) else { continue };
                if table.get_mut(id).note(route.field, &point.origin, tuple.ts(), report.value) {
                    table.get_mut(id).freshness = out.freshness();
                    table.set_timer(id, due);
                }
            }
        });
        Ok(())
    }

    /// A late reading counts from now on, unless it is stale already.
    fn takes_late(&mut self, _: usize, tuple: Tuple<'_>, _: &Table<Readings>, out: &Output) -> bool {
        out.clock().next_stamp() < tuple.ts() + self.pace.stale
    }

    fn timer(&mut self, id: Id, table: &mut Table<Readings>, out: &mut Output) -> Result<()> {
        let now = out.now();
        let iri = table.key(id).to_vec();
        if !self.follow_model(table, out)? {
            table.set_timer(id, self.pace.due(now + self.pace.stale));
            return Ok(());
        }
        let Some((id, equipment)) = table.find(&iri).zip(self.binding.find(&iri)) else { return Ok(()) };
        self.emit(equipment, table.get(id), out);
        let readings = table.get_mut(id);
        readings.freshness = Freshness::NEW;
        let next = readings.expiries(&self.columns, self.pace.stale).flatten().filter(|expiry| *expiry > now).min();
        match next {
            Some(expiry) => {
                table.set_timer(id, self.pace.due(if self.pace.every.is_some() { now + 1 } else { expiry }))
            }
            None => table.clear_timer(id),
        }
        Ok(())
    }

    fn can_lose(_: &Readings) -> bool {
        false
    }

    fn step(&mut self, delta: i64, table: &mut Table<Readings>, _: &mut Output) -> Result<()> {
        table.shift_timers(delta);
        for id in table.ids() {
            table.get_mut(id).latest.iter_mut().flatten().for_each(|reading| reading.ts += delta);
        }
        Ok(())
    }

    fn save(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.listed)?)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        self.listed = postcard::from_bytes(saved)?;
        Ok(())
    }

    /// The readings find their fields when the model is next read. The next tuple shows what the edit has changed.
    fn take_over(&mut self, _: &Self, table: &mut Table<Readings>, edit: &Edit<'_>) {
        for id in table.ids() {
            if table.timer(id).is_some() && table.get(id).latest.iter().any(Option::is_some) {
                table.set_timer(id, self.pace.due(edit.now.max(edit.out.clock().next_stamp())));
            }
        }
    }

    fn describe(&self, key: &[u8], readings: &Readings) -> serde_json::Value {
        let show = |it: &Reading| json!({ "from": it.origin, "ts": time::to_iso(it.ts), "value": it.value });
        let latest: Vec<_> = readings.latest.iter().flatten().map(show).collect();
        json!({ "key": { "equipment": String::from_utf8_lossy(key) }, "name": readings.name, "latest": latest })
    }

    fn overview(&self, _: &Table<Readings>) -> serde_json::Map<String, serde_json::Value> {
        let show =
            |(iri, it): (&String, &Finding)| json!({ "equipment": iri, "skipped": it.is_skipped, "reason": it.reason });
        [("findings".into(), self.listed.iter().map(show).collect())].into_iter().collect()
    }
}
