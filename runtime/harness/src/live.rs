//! Runs a network on live sources, under a clock that the test moves.

use super::{Collector, PATIENCE, Streams, UNREADABLE, batch_of, row_of};
use dsm_runtime::disk::RealDisk;
use dsm_runtime::state::DiskStore;
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{
    Admission, Catalogue, Change, Context, Declaration, Intake, Kind, Manager, ManualTime, Network, OperatorSpec,
    Options, Parameter, Plan, Poll, Refusal, Result, Schema, Source,
};
use dsm_runtime::{CLOCK_SKEW, COMMAND_AGE};
use parking_lot::Mutex;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A source's waiting rows, and whether it has been polled since the test last acted.
#[derive(Default)]
struct Inbox {
    rows: Vec<Json>,
    /// What came while the network was down.
    kept: Vec<Json>,
    /// Its broker cannot be reached.
    is_cut_off: bool,
    is_polled: bool,
}

type Inboxes = Arc<Mutex<BTreeMap<String, Inbox>>>;

/// A manager with two more kinds. `push` is a live source, which takes `lateness` and `broker: false`; a row's `k` names its sender. `collect` is a
/// sink, of commands if it has `command: true`. Each action returns once the network has dealt with it.
pub struct Live {
    /// The manager.
    pub manager: Manager,
    /// Its clocks.
    pub time: Arc<ManualTime>,
    /// The place on earth of the networks that it [starts](Self::start_in).
    pub location: Option<dsm_runtime::sun::Location>,
    inboxes: Inboxes,
    streams: Streams,
    log: Arc<Mutex<Vec<String>>>,
    options: Options,
}

/// How a run ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// With a last checkpoint.
    Stop,
    /// Without one.
    Crash,
}

impl Live {
    /// An empty network whose wall clock stands at `now`.
    pub fn new(mut catalogue: Catalogue, options: Options, now: i64) -> Self {
        let (time, inboxes, streams, log) = (
            Arc::<ManualTime>::default(),
            Inboxes::default(),
            Streams::default(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        time.step(now);
        let (shared_inboxes, shared_streams, lines) = (inboxes.clone(), streams.clone(), log.clone());
        let push = Declaration::new("push", "Rows from the test.", move |args| {
            let stamped = args.declared_type("ts").is_some();
            let admission = Admission {
                live: true,
                stamped,
                lateness: args.duration("lateness", 0)?.unwrap_or(0),
                grace: if stamped && !args.is_given("lateness") { CLOCK_SKEW } else { 0 },
                ..Admission::default()
            };
            let schema = args.source_schema()?;
            Ok(Plan::source(
                Push {
                    has_broker: args.flag("broker"),
                    name: args.name().into(),
                    schema: schema.clone(),
                    inboxes: shared_inboxes.clone(),
                },
                schema,
                admission,
            ))
        });
        let push = push.with(Parameter::new("broker", Kind::Bool, "").default("true"));
        catalogue.add(push.inputs(0..=0).with(Parameter::new("lateness", Kind::Duration, "")));
        let collect = Declaration::new("collect", "Tuples to memory.", move |args| {
            let plan = Plan::sink(Collector {
                label: args.name().into(),
                schema: args.input().clone(),
                streams: shared_streams.clone(),
                blocks: false,
            });
            Ok(if args.flag("command") { plan.commands(COMMAND_AGE) } else { plan })
        });
        catalogue.add(collect.with(Parameter::new("command", Kind::Bool, "")));
        let options =
            Options { time: time.clone(), log: Arc::new(move |line| lines.lock().push(line.into())), ..options };
        Self { manager: Manager::new(catalogue, options.clone()), time, location: None, inboxes, streams, log, options }
    }

    /// Makes these operators the running network.
    pub fn apply(&mut self, operators: &[OperatorSpec]) -> Result<Change, Refusal> {
        let change =
            self.manager.apply(&Network { operators: operators.to_vec(), ..self.manager.network().clone() })?;
        self.settle();
        Ok(change)
    }

    /// Starts these operators with their state in a folder, from what it holds.
    pub fn start_in(&mut self, folder: &Path, operators: &[OperatorSpec]) {
        let store =
            DiskStore::open(Arc::new(RealDisk), folder, &|warning| panic!("{warning}")).expect("a state folder");
        let options = Options { state: Some(store.folder()), ..self.options.clone() };
        self.manager = Manager::new(self.manager.catalogue().clone(), options);
        let mut network = Network { operators: operators.to_vec(), ..Network::default() };
        if self.location.is_some() {
            network.packages.entry(String::new()).or_default().location = self.location;
        }
        self.manager.start_kept(&network, Box::new(store), Duration::from_secs(3600)).expect("a start");
        self.settle();
    }

    /// Ends the run. Until the next starts, time is moved through [`time`](Self::time), and rows are [kept](Self::keep).
    pub fn end(&mut self, how: Ending) {
        let idle = Manager::new(self.manager.catalogue().clone(), self.options.clone());
        let manager = std::mem::replace(&mut self.manager, idle);
        if how == Ending::Stop {
            manager.handle().stop();
            manager.run().expect("a clean stop");
        }
    }

    /// Has the broker of a `push` source keep rows for it.
    pub fn keep(&mut self, source: &str, rows: &[Json]) {
        self.inboxes.lock().entry(source.into()).or_default().kept.extend_from_slice(rows);
    }

    /// Says whether the broker of a `push` source is out of reach.
    pub fn cut_off(&mut self, source: &str, is_cut_off: bool) {
        self.inboxes.lock().entry(source.into()).or_default().is_cut_off = is_cut_off;
    }

    /// Gives rows to a `push` source; see [`batch_of`].
    pub fn push(&mut self, source: &str, rows: &[Json]) {
        self.offer(source, rows);
        self.settle();
    }

    /// As [`push`](Self::push), but returns at once.
    pub fn offer(&mut self, source: &str, rows: &[Json]) {
        self.inboxes.lock().entry(source.into()).or_default().rows.extend_from_slice(rows);
        self.manager.handle().wake();
    }

    /// Lets time pass.
    pub fn advance(&mut self, ms: i64) {
        self.time.advance(ms);
        self.manager.handle().wake();
        self.settle();
    }

    /// Makes the wall clock jump by at least a second.
    pub fn step(&mut self, ms: i64) {
        self.time.step(ms);
        self.manager.poll();
        self.settle();
    }

    /// What the `collect` operator of this name has taken; see [`row_of`].
    pub fn rows(&self, name: &str) -> Vec<Json> {
        self.streams
            .lock()
            .get(name)
            .map(|(schema, tuples)| tuples.iter().map(|bytes| row_of(schema, Tuple::new(bytes))).collect())
            .unwrap_or_default()
    }

    /// The lines meant for standard error.
    pub fn log(&self) -> Vec<String> {
        self.log.lock().clone()
    }

    /// Waits until each source has been polled at the present time, and a barrier has followed.
    fn settle(&mut self) {
        let sources = self.manager.network().operators.iter().filter(|spec| spec.kind == "push");
        let (names, start): (Vec<String>, _) = (sources.map(|spec| spec.name.clone()).collect(), Instant::now());
        // A poll that began before the test acted must not count.
        self.manager.poll();
        self.manager.hold();
        self.inboxes.lock().values_mut().for_each(|inbox| inbox.is_polled = false);
        self.manager.release();
        let is_polled = |name: &String| {
            let inboxes = self.inboxes.lock();
            inboxes.get(name).is_some_and(|inbox| inbox.rows.is_empty() && inbox.is_polled)
        };
        while !names.iter().all(is_polled) && self.manager.poll() == dsm_runtime::Status::Running {
            assert!(start.elapsed() < PATIENCE, "a source was not polled");
            self.manager.handle().wake();
            std::thread::sleep(Duration::from_micros(100));
        }
        self.manager.hold();
        while self.manager.is_behind() && start.elapsed() < PATIENCE {
            self.manager.release();
            std::thread::sleep(Duration::from_millis(1));
            self.manager.hold();
        }
        self.manager.release();
    }
}

struct Push {
    has_broker: bool,
    name: Arc<str>,
    schema: Schema,
    inboxes: Inboxes,
}

impl Source for Push {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let mut inboxes = self.inboxes.lock();
        let inbox = inboxes.entry(self.name.to_string()).or_default();
        inbox.is_polled = true;
        if !inbox.is_cut_off {
            intake.were_kept(true);
            self.admit(&std::mem::take(&mut inbox.kept), intake)?;
            intake.caught_up();
            intake.were_kept(false);
        }
        self.admit(&std::mem::take(&mut inbox.rows), intake).map(|()| Poll::Idle)
    }

    fn peer_keeps_input(&self) -> bool {
        self.has_broker
    }
}

impl Push {
    fn admit(&self, rows: &[Json], intake: &mut Intake) -> Result<()> {
        for (row, tuple) in rows.iter().zip(batch_of(&self.schema, rows).iter()) {
            if let Some(raw) = row.as_str() {
                intake.reject(&Origin { source: self.name.clone(), line: None, raw: raw.into() }, UNREADABLE)?;
                continue;
            }
            intake.sent_by(row["k"].as_str().unwrap_or_default());
            intake.admit(tuple, || Origin { source: self.name.clone(), ..Origin::default() })?;
        }
        Ok(())
    }
}
