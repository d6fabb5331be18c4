//! A seeded harness: runs a network on tuples from memory, under varied batch cuts, queue sizes, thread plans, barriers and
//! crashes, and demands the same bytes each time.

mod faulty_disk;
mod live;
#[cfg(test)]
mod tests;

pub use faulty_disk::{Fault, FaultyDisk};
pub use live::{Ending, Live};

use dsm_runtime::expr::parse_declaration;
use dsm_runtime::state::{MemoryStore, StateStore};
use dsm_runtime::tuple::{Batch, Origin, Tuple};
use dsm_runtime::{
    Admission, Catalogue, Context, Declaration, Field, Intake, Manager, Network, OperatorInfo, OperatorSpec, Options,
    Plan, Poll, Refusal, Result, Schema, Sink, SinkStart, Source, Status, Threads, Tuning, Type, Value, Waker, time,
};
use parking_lot::Mutex;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A run that takes longer has deadlocked.
const PATIENCE: Duration = Duration::from_secs(60);

/// Tuples from JSON objects. A time is milliseconds or ISO 8601, and a duration is milliseconds.
pub fn batch_of(schema: &Schema, rows: &[Json]) -> Batch {
    let value = |row: &Json, field: &Field| match (&row[&field.name], field.ty) {
        (Json::Null, _) => Value::Null,
        (Json::String(text), Type::Time) => {
            Value::Time(time::parse_iso(text, &jiff::tz::TimeZone::UTC).expect("a time"))
        }
        (Json::String(text), _) => Value::text(text.clone()),
        (Json::Bool(b), _) => Value::Bool(*b),
        (number, Type::Float) => Value::Float(number.as_f64().expect("a number")),
        (number, Type::Time) => Value::Time(number.as_i64().expect("milliseconds")),
        (number, Type::Duration) => Value::Duration(number.as_i64().expect("milliseconds")),
        (number, _) => Value::Int(number.as_i64().expect("an int")),
    };
    let mut batch = Batch::default();
    for row in rows {
        let mut writer = batch.write(schema, value(row, &schema.fields()[0]).as_int().unwrap_or(0));
        for field in schema.payload() {
            writer.push(&value(row, field));
        }
    }
    batch
}

/// A tuple as a JSON object, with times and durations in milliseconds.
pub fn row_of(schema: &Schema, tuple: Tuple<'_>) -> Json {
    schema
        .names()
        .zip(tuple.values(schema))
        .map(|(name, value)| (name, value.as_int().map_or_else(|| value.to_json(), Json::from)))
        .collect()
}

/// The reason for which a row that is a JSON string, and no object, is rejected by its source.
const UNREADABLE: &str = "unreadable";

#[derive(Clone)]
struct Feed {
    tuples: Arc<Vec<Vec<u8>>>,
    /// The rows that are rejected, by their lines.
    unreadable: BTreeMap<usize, String>,
    admission: Admission,
}

/// A network, its input, and the streams to look at.
#[derive(Clone)]
pub struct Harness {
    catalogue: Catalogue,
    network: Network,
    feeds: BTreeMap<String, Feed>,
    until: Option<i64>,
}

/// What a run gave.
#[derive(Debug)]
pub struct Outcome {
    streams: BTreeMap<String, (Schema, Vec<Vec<u8>>)>,
    /// The lines meant for standard error.
    pub log: Vec<String>,
    /// Standard output.
    pub stdout: String,
    /// The operators' counters at the end.
    pub operators: Vec<OperatorInfo>,
}

impl Outcome {
    /// The tuples of a collected stream; see [`row_of`].
    pub fn rows(&self, name: &str) -> Vec<Json> {
        let (schema, tuples) = &self.streams[name];
        tuples.iter().map(|bytes| row_of(schema, Tuple::new(bytes))).collect()
    }

    /// One of an operator's [`counts`](dsm_runtime::Stats::counts).
    pub fn count(&self, operator: &str, kind: &str) -> u64 {
        self.operators
            .iter()
            .find(|info| info.name == operator)
            .and_then(|info| info.stats.counts.get(kind).copied())
            .unwrap_or(0)
    }
}

impl Harness {
    /// An empty network of these kinds of operator.
    pub fn new(catalogue: Catalogue) -> Self {
        Self { catalogue, network: Network::default(), feeds: BTreeMap::new(), until: None }
    }

    /// Adds a source that behaves as a file of these rows does; see [`batch_of`]. A row that is a string is a reject.
    pub fn feed(self, name: &str, fields: &[&str], rows: &[Json]) -> Self {
        self.feed_with(name, fields, rows, Admission::default())
    }

    /// As [`feed`](Self::feed), with `lateness` or `sort`.
    pub fn feed_with(mut self, name: &str, fields: &[&str], rows: &[Json], admission: Admission) -> Self {
        let declared: Vec<_> = fields.iter().map(|text| parse_declaration(text).expect("a field")).collect();
        let schema = Schema::new(
            declared.iter().filter(|field| field.name != "ts").map(|field| Field::new(&field.name, field.ty)),
        )
        .expect("a schema");
        let admission = Admission { stamped: declared.iter().any(|field| field.name == "ts"), file: true, ..admission };
        let tuples = Arc::new(batch_of(&schema, rows).iter().map(|tuple| tuple.bytes().to_vec()).collect());
        let unreadable = rows.iter().zip(1..).filter_map(|(row, line)| Some((line, row.as_str()?.into()))).collect();
        self.feeds.insert(name.into(), Feed { tuples, unreadable, admission });
        self.with(OperatorSpec::new("feed", name).declare(fields))
    }

    /// Adds an operator.
    pub fn with(mut self, spec: OperatorSpec) -> Self {
        self.network.operators.push(spec);
        self
    }

    /// Collects an operator's first output, under its name.
    pub fn collect(self, name: &str) -> Self {
        self.collect_as(name, name, 0)
    }

    /// Collects any output, under a label.
    pub fn collect_as(self, label: &str, name: &str, output: usize) -> Self {
        self.with(OperatorSpec::new("collect", &format!("collect {label}")).input_from(name, output))
    }

    /// Sets the zone.
    pub fn zone(mut self, zone: &str) -> Self {
        self.network.packages.entry(String::new()).or_default().zone = Some(zone.into());
        self
    }

    /// Sets the place on earth.
    pub fn location(mut self, location: dsm_runtime::sun::Location) -> Self {
        self.network.packages.entry(String::new()).or_default().location = Some(location);
        self
    }

    /// Moves the final clock on.
    pub fn until(self, ms: i64) -> Self {
        Self { until: Some(ms), ..self }
    }

    /// Runs once, plainly. The error is the text of the problems or of the failure.
    pub fn try_run(&self) -> Result<Outcome, String> {
        Trial::new(self, None).run()
    }

    /// Runs once, plainly, and panics if that fails.
    pub fn run(&self) -> Outcome {
        self.try_run().unwrap_or_else(|error| panic!("{error}"))
    }

    /// Runs once under the conditions of this seed, for a network that leaves something behind and so cannot be repeated.
    pub fn run_varied(&self, seed: u64) -> Outcome {
        Trial::new(self, Some(seed)).run().unwrap_or_else(|error| panic!("seed {seed}: {error}"))
    }

    /// Runs plainly, then once for each seed under other conditions, and panics unless all give the same bytes.
    pub fn check(&self, seeds: Range<u64>) -> Outcome {
        let plain = self.run();
        for seed in seeds {
            let trial = Trial::new(self, Some(seed));
            let crashes = trial.crashes;
            let varied = trial.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            for (name, (_, tuples)) in &plain.streams {
                if let Some(at) = (0..=tuples.len()).find(|&at| tuples.get(at) != varied.streams[name].1.get(at)) {
                    panic!(
                        "seed {seed}: tuple {at} of `{name}` was {:?}, and is now {:?}",
                        plain.rows(name).get(at),
                        varied.rows(name).get(at)
                    );
                }
            }
            // Standard output cannot be cut back after a crash.
            assert!(crashes || varied.stdout == plain.stdout, "seed {seed}: standard output differs");
        }
        plain
    }
}

/// How many tuples of each feed may be delivered, so that the harness can act in the middle of a run.
#[derive(Default)]
struct Gate {
    /// In thousandths.
    open: usize,
    wakers: Vec<Waker>,
}

type Streams = Arc<Mutex<BTreeMap<String, (Schema, Vec<Vec<u8>>)>>>;

struct Trial<'a> {
    harness: &'a Harness,
    random: Option<fastrand::Rng>,
    crashes: bool,
    gate: Arc<Mutex<Gate>>,
    streams: Streams,
    log: Arc<Mutex<Vec<String>>>,
    stdout: Arc<Mutex<Vec<u8>>>,
}

impl<'a> Trial<'a> {
    fn new(harness: &'a Harness, seed: Option<u64>) -> Self {
        let crashes = seed.is_some_and(|seed| seed % 3 != 2);
        Self {
            harness,
            random: seed.map(fastrand::Rng::with_seed),
            crashes,
            gate: Arc::default(),
            streams: Arc::default(),
            log: Arc::default(),
            stdout: Arc::default(),
        }
    }

    fn manager(&mut self) -> Manager {
        let log = self.log.clone();
        let mut options = Options {
            until: self.harness.until,
            log: Arc::new(move |line| log.lock().push(line.into())),
            stdout: Some(self.stdout.clone()),
            ..Options::default()
        };
        let mut seed = None;
        if let Some(random) = &mut self.random {
            let mut pick = |choices: [usize; 3]| choices[random.usize(..3)];
            options.tuning = Tuning {
                batch_bytes: pick([1, 200, 1 << 15]),
                queue_capacity: pick([1, 2, 16]),
                merge_bytes: pick([1, 4000, 1 << 22]),
                sort_bytes: pick([500, 4000, 1 << 22]),
                column_tuples: pick([1, 3, usize::MAX]),
            };
            options.threads = [Threads::Auto, Threads::Each, Threads::One][random.usize(..3)];
            seed = Some(random.u64(..));
        }
        let (feeds, gate, streams) = (self.harness.feeds.clone(), self.gate.clone(), self.streams.clone());
        let mut catalogue = self.harness.catalogue.clone();
        let feed = Declaration::new("feed", "Tuples from memory.", move |args| {
            let feed = feeds[args.name()].clone();
            let source = FeedSource {
                name: args.name().into(),
                tuples: feed.tuples,
                unreadable: feed.unreadable,
                next: 0,
                gate: gate.clone(),
                random: seed.map(fastrand::Rng::with_seed),
            };
            Ok(Plan::source(source, args.source_schema()?, feed.admission))
        });
        catalogue.add(feed.inputs(0..=0));
        catalogue.add(Declaration::new("collect", "Tuples to memory.", move |args| {
            let label = args.name().trim_start_matches("collect ").into();
            Ok(Plan::sink(Collector {
                label,
                schema: args.input().clone(),
                streams: streams.clone(),
                blocks: seed.is_some_and(|seed| seed % 2 == 0),
            }))
        }));
        Manager::new(catalogue, options)
    }

    fn open_gate(&self, thousandths: usize) {
        let mut gate = self.gate.lock();
        gate.open = thousandths;
        gate.wakers.iter().for_each(Waker::wake);
    }

    /// Lets more of the input through, and gives the network a moment in which it may or may not take it all.
    fn go_on(&mut self, manager: &Manager) {
        let Some(random) = &mut self.random else { return };
        let (more, patience) = (random.usize(..400), Duration::from_micros([0, 300, 20_000][random.usize(..3)]));
        let open = (self.gate.lock().open + more).min(1000);
        self.open_gate(open);
        let start = Instant::now();
        let received = || manager.operators().iter().map(|info| info.stats.received).sum::<u64>();
        let mut before = (received(), None);
        while start.elapsed() < patience && before.1 != Some(received()) {
            before.1 = Some(received()).filter(|now| *now != before.0 || more == 0);
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    fn run(mut self) -> Result<Outcome, String> {
        let refused = |refusal: Refusal| refusal.to_string();
        let (mut manager, mut store) = (self.manager(), MemoryStore::default());
        manager.apply(&self.harness.network).map_err(refused)?;
        for round in 0..self.random.as_mut().map_or(0, |random| random.usize(1..5)) {
            self.go_on(&manager);
            let change = manager.apply(&self.harness.network).map_err(refused)?;
            assert!(change.reset.is_empty(), "applying the same network reset {:?}", change.reset);
            manager.checkpoint(&mut store).map_err(|error| error.to_string())?;
            if self.crashes && round != 1 {
                self.go_on(&manager);
                drop(manager);
                manager = self.manager();
                manager.recover(&store.load().ok().flatten().expect("a checkpoint")).map_err(refused)?;
            }
        }
        self.open_gate(1000);
        let start = Instant::now();
        while manager.poll() == Status::Running {
            assert!(start.elapsed() < PATIENCE, "deadlock: {:#?}", manager.operators());
            manager.handle().wait(Duration::from_millis(200));
        }
        let operators = manager.operators();
        manager.finish().map_err(|error| error.to_string())?;
        let (streams, log) = (std::mem::take(&mut *self.streams.lock()), std::mem::take(&mut *self.log.lock()));
        let stdout = String::from_utf8_lossy(&self.stdout.lock()).into_owned();
        Ok(Outcome { streams, log, stdout, operators })
    }
}

struct FeedSource {
    name: Arc<str>,
    tuples: Arc<Vec<Vec<u8>>>,
    unreadable: BTreeMap<usize, String>,
    next: usize,
    gate: Arc<Mutex<Gate>>,
    random: Option<fastrand::Rng>,
}

impl Source for FeedSource {
    fn open(&mut self, context: &Context) -> Result<()> {
        self.gate.lock().wakers.push(context.waker.clone());
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let open = self.gate.lock().open;
        let allowed = self.tuples.len() * open / 1000;
        let cut = self.random.as_mut().map_or(allowed, |random| allowed.min(self.next + random.usize(..12)));
        while self.next < cut && !intake.is_full() {
            self.next += 1;
            let origin = |raw| Origin { source: self.name.clone(), line: Some(self.next as u64), raw };
            match self.unreadable.get(&self.next) {
                Some(raw) => intake.reject(&origin(raw.clone()), UNREADABLE)?,
                None => intake.admit(Tuple::new(&self.tuples[self.next - 1]), || origin(String::new()))?,
            }
        }
        Ok(if self.next < allowed {
            Poll::More
        } else if open < 1000 {
            Poll::Idle
        } else {
            Poll::Done
        })
    }

    fn position(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.next)?)
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.next = postcard::from_bytes(position)?;
        Ok(())
    }
}

struct Collector {
    label: String,
    schema: Schema,
    streams: Streams,
    blocks: bool,
}

impl Collector {
    fn with<T>(&self, work: impl FnOnce(&mut Vec<Vec<u8>>) -> T) -> T {
        work(&mut self.streams.lock().entry(self.label.clone()).or_insert_with(|| (self.schema.clone(), Vec::new())).1)
    }
}

impl Sink for Collector {
    fn blocks(&self) -> bool {
        self.blocks
    }

    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, start: SinkStart<'_>) -> Result<()> {
        let keep = if let SinkStart::Recover(position) = start { postcard::from_bytes(position)? } else { usize::MAX };
        self.with(|tuples| tuples.truncate(keep));
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        self.with(|tuples| tuples.extend(batch.iter().map(|tuple| tuple.bytes().to_vec())));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.with(|tuples| tuples.len()))?)
    }
}
