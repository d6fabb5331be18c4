//! Runs a network on live sources, under a clock that the test moves.

use super::{Collector, PATIENCE, Streams, batch_of, row_of};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{
    Admission, Catalogue, Change, Context, Declaration, Intake, Kind, Manager, ManualTime, Network, OperatorSpec,
    Options, Parameter, Plan, Poll, Refusal, Result, Schema, Source, TimeSource,
};
use parking_lot::Mutex;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A source's waiting rows, and the arrival time of its last poll.
#[derive(Default)]
struct Inbox {
    rows: Vec<Json>,
    polled_at: Option<i64>,
}

type Inboxes = Arc<Mutex<BTreeMap<String, Inbox>>>;

/// A manager with two more kinds: `push`, a live source that takes `lateness`, and `collect`. Each action returns once the
/// network has dealt with it.
pub struct Live {
    /// The manager.
    pub manager: Manager,
    /// Its clocks.
    pub time: Arc<ManualTime>,
    inboxes: Inboxes,
    streams: Streams,
    log: Arc<Mutex<Vec<String>>>,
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
                ..Admission::default()
            };
            let schema = args.source_schema()?;
            Ok(Plan::source(
                Push { name: args.name().into(), schema: schema.clone(), inboxes: shared_inboxes.clone() },
                schema,
                admission,
            ))
        });
        catalogue.add(push.inputs(0..=0).with(Parameter::new("lateness", Kind::Duration, "")));
        catalogue.add(Declaration::new("collect", "Tuples to memory.", move |args| {
            Ok(Plan::sink(Collector {
                label: args.name().into(),
                schema: args.input().clone(),
                streams: shared_streams.clone(),
                blocks: false,
            }))
        }));
        let options =
            Options { time: time.clone(), log: Arc::new(move |line| lines.lock().push(line.into())), ..options };
        Self { manager: Manager::new(catalogue, options), time, inboxes, streams, log }
    }

    /// Makes these operators the running network.
    pub fn apply(&mut self, operators: &[OperatorSpec]) -> Result<Change, Refusal> {
        let change =
            self.manager.apply(&Network { operators: operators.to_vec(), ..self.manager.network().clone() })?;
        self.settle();
        Ok(change)
    }

    /// Gives rows to a `push` source; see [`batch_of`].
    pub fn push(&mut self, source: &str, rows: &[Json]) {
        self.inboxes.lock().entry(source.into()).or_default().rows.extend_from_slice(rows);
        self.settle();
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
        let is_polled = |name: &String| {
            self.inboxes
                .lock()
                .get(name)
                .is_some_and(|inbox| inbox.rows.is_empty() && inbox.polled_at == Some(self.time.wall()))
        };
        while !names.iter().all(is_polled) && self.manager.poll() == dsm_runtime::Status::Running {
            assert!(start.elapsed() < PATIENCE, "a source was not polled");
            self.manager.handle().wake();
            std::thread::sleep(Duration::from_micros(100));
        }
        self.manager.hold();
        self.manager.release();
    }
}

struct Push {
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
        inbox.polled_at = Some(intake.now());
        for tuple in batch_of(&self.schema, &std::mem::take(&mut inbox.rows)).iter() {
            intake.admit(tuple, || Origin { source: self.name.clone(), ..Origin::default() })?;
        }
        Ok(Poll::Idle)
    }
}
