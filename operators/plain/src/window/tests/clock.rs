//! Windows on a live source, whose clocks the test moves.

use super::{Case, at};
use crossbeam::channel::{Receiver, Sender, unbounded};
use dsm_harness::batch_of;
use dsm_runtime::tuple::Origin;
use dsm_runtime::{
    Admission, Catalogue, Context, Declaration, Intake, Manager, Network, OperatorSpec, Options, Plan, Poll, Result,
    Schema, Source, TimeSource,
};
use serde_json::{Value as Json, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// The steps that windows move with, each after its day: those of a clock that was never set, and those back.
const STEPS: [(&str, i64); 4] = [
    ("1970-01-01", 3 * HOUR + 30 * MINUTE),
    ("1970-01-01", 40 * 8766 * HOUR),
    ("2027-02-03", -3 * HOUR - 30 * MINUTE),
    ("2027-02-03", -40 * 8766 * HOUR),
];

#[derive(Default)]
struct Clocks {
    elapsed: AtomicI64,
    offset: AtomicI64,
}

impl TimeSource for Clocks {
    fn wall(&self) -> i64 {
        self.elapsed() + self.offset.load(SeqCst)
    }

    fn elapsed(&self) -> i64 {
        self.elapsed.load(SeqCst)
    }
}

struct Sensor {
    rows: Receiver<Json>,
    schema: Schema,
}

impl Source for Sensor {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        if let Ok(row) = self.rows.try_recv() {
            for tuple in batch_of(&self.schema, &[row]).iter() {
                intake.admit(tuple, || Origin { source: "sensor".into(), line: None, raw: String::new() })?;
            }
        }
        Ok(Poll::Idle)
    }
}

struct Live {
    manager: Manager,
    clocks: Arc<Clocks>,
    rows: Sender<Json>,
    results: Receiver<Json>,
    sent: u64,
}

impl Live {
    fn start(case: &Case, start: &str) -> Self {
        let clocks = Arc::new(Clocks { offset: at(start).into(), ..Clocks::default() });
        let (rows, receiver) = unbounded();
        let sensor = Declaration::new("sensor", "", move |args| {
            let schema = args.source_schema()?;
            let source = Sensor { rows: receiver.clone(), schema: schema.clone() };
            Ok(Plan::source(source, schema, Admission { live: true, ..Admission::default() }))
        });
        let catalogue = Catalogue::from_iter([super::super::declare(), sensor.inputs(0..=0)]);
        let mut manager =
            Manager::new(catalogue, Options { time: clocks.clone(), log: Arc::new(|_| {}), ..Options::default() });
        manager.apply(&Self::network(case, &["float x"])).unwrap();
        let results = manager.tap("a", 0, 100).unwrap();
        Self { manager, clocks, rows, results, sent: 0 }
    }

    fn network(case: &Case, fields: &[&str]) -> Network {
        Network {
            operators: vec![OperatorSpec::new("sensor", "s").declare(fields), case.spec.clone()],
            ..Network::default()
        }
    }

    /// Waits until the window has seen the present time and every row. Inspecting restarts the stages, which polls the source.
    fn settle(&mut self) -> Json {
        let (deadline, now) = (Instant::now() + Duration::from_secs(60), dsm_runtime::time::to_iso(self.clocks.wall()));
        loop {
            self.manager.poll();
            let view = self.manager.inspect("a").unwrap();
            let stats = self.manager.operators().pop().unwrap().stats;
            if view["clock"] == now && stats.received == self.sent {
                assert_eq!(stats.counts.get("late"), None);
                return view;
            }
            assert!(Instant::now() < deadline, "{view} at {now}");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn send(&mut self, x: f64) -> &mut Self {
        self.rows.send(json!({ "x": x })).unwrap();
        self.sent += 1;
        self.wait(0)
    }

    fn wait(&mut self, ms: i64) -> &mut Self {
        self.clocks.elapsed.fetch_add(ms, SeqCst);
        self.settle();
        self
    }

    fn jump(&mut self, ms: i64) -> &mut Self {
        self.clocks.offset.fetch_add(ms, SeqCst);
        self.wait(0)
    }

    fn results(&self, field: &str) -> Json {
        self.results.try_iter().map(|row| row[field].clone()).collect()
    }
}

#[test]
fn a_window_closes_in_silence() {
    let mut live = Live::start(&Case::new(&["r = count()"], "batch(1min)"), "2027-02-03T08:00:05");
    live.send(1.0).wait(15_000).send(1.0).wait(39_999);
    let open = &live.settle()["state"][0];
    assert_eq!((&open["so_far"]["r"], &open["end"]), (&json!(2), &json!("2027-02-03T08:01:00.000Z")));
    assert_eq!(live.results("r"), json!([]));
    assert_eq!(live.wait(1).results("r"), json!([2]));
}

#[test]
fn open_windows_follow_a_jump_and_the_gap_is_not_filled() {
    for (day, step) in STEPS {
        let case = Case::new(&["r = count()"], "batch(10min)").with("fill", "true");
        let mut live = Live::start(&case, &format!("{day}T03:02"));
        live.send(1.0).wait(MINUTE).jump(step).send(1.0).wait(7 * MINUTE);
        let results: Vec<Json> = live.results.try_iter().map(|row| json!([row["start"], row["r"]])).collect();
        assert_eq!(results, [json!([dsm_runtime::time::to_iso(at(&format!("{day}T03:00")) + step), 2])]);
    }
}

#[test]
fn a_jump_takes_no_time() {
    for (day, step) in STEPS {
        for (call, window, expected) in [
            ("count()", "hopping(20min, 10min)", json!([2, 2])),
            ("count()", "session(5min)", json!([2])),
            ("count()", "sliding(5min)", json!([1, 2])),
            ("slope(x)", "batch(2)", json!([0.5])),
            ("slope(x)", "latest(x)", json!([null, 0.5])),
            ("slope(x, ts)", "batch(2)", json!([0.5])),
            ("collect(x)", "hopping(20min, 10min)", json!([[1.0, 61.0], [1.0, 61.0]])),
            ("increase(x)", "batch(10min)", json!([60.0])),
            ("integral(x)", "batch(10min)", json!([120.0 + 6.0 * 60.0 * 61.0, 600.0 * 61.0])),
            ("integral(x)", "sliding(90s)", json!([0.0, 90.0])),
        ] {
            let mut live = Live::start(&Case::new(&[&format!("r = {call}")], window), &format!("{day}T03:02"));
            live.send(1.0).wait(MINUTE).jump(step).wait(MINUTE).send(61.0).wait(16 * MINUTE);
            assert_eq!(live.results("r"), expected, "{call} in {window}, after {step}");
        }
    }
}

#[test]
fn windows_keep_their_dates_when_the_clock_is_set_forward() {
    let case = Case::new(&["r = count()"], "batch(1d)").with("fill", "true");
    let mut live = Live::start(&case, "2027-02-03T22:00");
    live.send(1.0).send(1.0).jump(30 * 24 * HOUR).send(1.0).wait(2 * HOUR);
    let results: Vec<Json> = live.results.try_iter().map(|row| json!([row["start"], row["r"]])).collect();
    assert_eq!(results, [json!(["2027-02-03T00:00:00.000Z", 2]), json!(["2027-03-05T00:00:00.000Z", 1])]);
}

#[test]
fn a_small_correction_over_midnight_closes_the_day() {
    let mut live = Live::start(&Case::new(&["r = count()"], "batch(1d)"), "2027-02-03T23:59:58");
    assert_eq!(live.send(1.0).jump(5000).results("start"), json!(["2027-02-03T00:00:00.000Z"]));
    assert_eq!(live.send(1.0).wait(24 * HOUR).results("r"), json!([1]));
}

#[test]
fn a_new_input_field_keeps_the_windows() {
    let case = Case::new(&["r = sum(x)"], "batch(1h)");
    let mut live = Live::start(&case, "2027-02-03T08:00");
    live.send(2.0);
    let change = live.manager.apply(&Live::network(&case, &["string room", "float x"])).unwrap();
    assert!(!change.reset.contains(&"a".into()));
    assert_eq!(live.manager.inspect("a").unwrap()["state"][0]["so_far"]["r"], 2.0);
}
