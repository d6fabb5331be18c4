//! The engine's promises about time, change and failure, on operators made for the purpose.

use crate::{Harness, Live};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::{Batch, Tuple};
use dsm_runtime::*;
use serde_json::{Value as Json, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Passes each tuple's `v` with a running count, and emits `v = -1` once it has had no tuple for `after`. It panics on -666.
struct Watch {
    after: Option<i64>,
    inputs: Vec<Schema>,
}

impl Operator for Watch {
    type State = i64;

    fn timing(&self) -> Timing {
        Timing::Deadlines
    }

    fn tuple(&mut self, input: usize, tuple: Tuple<'_>, table: &mut Table<i64>, out: &mut Output) -> Result<()> {
        let (id, v) = (table.entry(&[]), tuple.get(&self.inputs[input], self.inputs[input].index_of("v").unwrap()));
        assert!(v != Value::Int(-666), "unlucky");
        *table.get_mut(id) += 1;
        self.after.inspect(|after| table.set_timer(id, Clock::before(out.now() + after)));
        out.emit(0).push(&v).push(&Value::Int(*table.get(id)));
        Ok(())
    }

    fn timer(&mut self, _: Id, _: &mut Table<i64>, out: &mut Output) -> Result<()> {
        out.emit(0).push(&Value::Int(-1));
        Ok(())
    }
}

fn catalogue() -> Catalogue {
    let watch = Declaration::new("watch", "", |args| {
        let output = Schema::new([Field::new("v", Type::Int), Field::new("n", Type::Int)])?;
        Ok(Plan::operator(Watch { after: args.duration("after", 0)?, inputs: args.inputs().to_vec() }, [output])
            .named_fields_only())
    });
    Catalogue::from_iter([watch.inputs(1..=9).with(Parameter::new("after", Kind::Duration, ""))])
}

fn watch(name: &str, inputs: &[&str]) -> OperatorSpec {
    inputs.iter().fold(OperatorSpec::new("watch", name), |spec, input| spec.input(input))
}

fn push(name: &str) -> OperatorSpec {
    OperatorSpec::new("push", name).declare(&["int v"])
}

fn collect(input: &str) -> OperatorSpec {
    OperatorSpec::new("collect", "out").input(input)
}

/// Runs a test under each thread plan, from a wall clock of 1000 s.
fn live(interactive: bool, test: impl Fn(Live)) {
    for threads in [Threads::Auto, Threads::Each] {
        test(Live::new(catalogue(), Options { threads, interactive, ..Options::default() }, 1_000_000));
    }
}

fn column(rows: &[Json], name: &str) -> Vec<i64> {
    rows.iter().filter_map(|row| row[name].as_i64()).collect()
}

fn v(v: i64) -> [Json; 1] {
    [json!({ "v": v })]
}

fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn stamps(stamps: &[i64]) -> Vec<Json> {
    stamps.iter().map(|ts| json!({"ts": ts, "v": ts})).collect()
}

#[test]
fn a_deadline_fires_before_a_tuple_on_it_and_never_past_the_final_clock() {
    let harness = Harness::new(catalogue())
        .feed("s", &["time ts", "int v"], &stamps(&[0, 10, 15]))
        .with(watch("w", &["s"]).param("after", "10ms"))
        .collect("w");
    let rows = harness.check(0..6).rows("w");
    assert_eq!((column(&rows, "ts"), column(&rows, "v")), (vec![0, 10, 10, 15], vec![0, -1, 10, 15]));
    assert_eq!(harness.clone().until(24).run().rows("w").len(), 4);
    assert_eq!(column(&harness.until(25).check(0..3).rows("w"), "ts"), [0, 10, 10, 15, 25]);
}

#[test]
fn a_merge_ends_on_the_greatest_clock_of_its_inputs() {
    let harness = Harness::new(catalogue()).feed("a", &["time ts", "int v"], &stamps(&[0])).feed(
        "b",
        &["time ts", "int v"],
        &stamps(&[50]),
    );
    let outcome = harness
        .with(watch("own", &["a"]).param("after", "9ms"))
        .with(watch("both", &["own", "b"]).param("after", "20ms"))
        .collect("both")
        .check(0..9);
    assert_eq!(column(&outcome.rows("both"), "ts"), [0, 20, 50]);
}

#[test]
fn lateness_reorders_within_its_span_and_sort_reorders_all() {
    let order = |admission| {
        let harness = Harness::new(catalogue()).feed_with(
            "s",
            &["time ts", "int v"],
            &stamps(&[10, 14, 12, 30, 25, 13, 26]),
            admission,
        );
        column(&harness.with(watch("w", &["s"])).collect("w").check(0..9).rows("w"), "ts")
    };
    assert_eq!(order(Admission::default()), [10, 14, 30]);
    assert_eq!(order(Admission { lateness: 5, ..Admission::default() }), [10, 12, 14, 25, 26, 30]);
    assert_eq!(order(Admission { sort: true, ..Admission::default() }), [10, 12, 13, 14, 25, 26, 30]);
}

#[test]
fn a_live_clock_fires_deadlines_in_silence_and_ignores_steps() {
    live(false, |mut live| {
        live.apply(&[push("s"), watch("w", &["s"]).param("after", "1min"), collect("w")]).unwrap();
        live.push("s", &v(1));
        live.advance(30_000);
        live.step(500_000);
        live.advance(29_999);
        assert_eq!(live.rows("out").len(), 1);
        live.advance(1);
        live.step(-900_000);
        live.push("s", &v(2));
        assert_eq!(column(&live.rows("out"), "ts"), [1_000_000, 1_560_000, 660_000]);
    });
}

#[test]
fn real_time_wakes_a_waiting_merge_and_a_due_timer() {
    /// One tuple, and then silence.
    struct Once(Option<Batch>);
    impl Source for Once {
        fn open(&mut self, _: &Context) -> Result<()> {
            Ok(())
        }
        fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
            self.0
                .take()
                .unwrap_or_default()
                .iter()
                .try_for_each(|tuple| intake.admit(tuple, Default::default))
                .map(|()| Poll::Idle)
        }
    }
    for threads in [Threads::Auto, Threads::Each] {
        let mut catalogue = catalogue();
        let once = Declaration::new("once", "", |args| {
            let schema = args.source_schema()?;
            Ok(Plan::source(
                Once(Some(crate::batch_of(&schema, &v(1)))),
                schema,
                Admission { live: true, ..Admission::default() },
            ))
        });
        catalogue.add(once.inputs(0..=0));
        let source = |name| OperatorSpec::new("once", name).declare(&["int v"]);
        let operators =
            vec![source("a"), source("b"), watch("w", &["a", "b"]).param("after", "30ms"), watch("x", &["w", "a"])];
        let mut manager = Manager::new(catalogue, Options { threads, ..Options::default() });
        manager.apply(&Network { operators, ..Network::default() }).unwrap();
        eventually(|| manager.operators()[3].stats.emitted >= 4);
    }
}

#[test]
fn a_change_keeps_untouched_state_and_says_what_it_reset() {
    live(false, |mut live| {
        let (timed, plain) = (watch("a", &["s"]).param("after", "10s"), watch("b", &["a"]));
        live.apply(&[push("s"), timed.clone(), plain.clone(), collect("b")]).unwrap();
        live.push("s", &v(1));
        let wider = push("s").declare(&["string note", "int v"]);
        let change = live
            .apply(&[
                collect("b"),
                plain.param("after", "1h"),
                timed.param("after", " 10 sec"),
                wider,
                watch("c", &["b"]),
            ])
            .unwrap();
        assert_eq!([change.kept, change.reset, change.added], [vec!["a", "out"], vec!["s", "b"], vec!["c"]]);
        live.advance(10_000);
        let rows = live.rows("out");
        assert_eq!((column(&rows, "v"), column(&rows, "n")), (vec![1, -1], vec![1, 1]));
    });
}

#[test]
fn a_refused_change_leaves_the_network_running() {
    live(false, |mut live| {
        live.apply(&[push("s"), watch("a", &["s"]), collect("a")]).unwrap();
        live.push("s", &v(1));
        let refusal = live
            .apply(&[push("s"), watch("a", &["s", "b"]), watch("b", &["a"]), collect("z")])
            .unwrap_err()
            .to_string();
        assert!(refusal.contains("cycle: a -> b -> a") && refusal.contains("unknown stream `z`"), "{refusal}");
        live.push("s", &v(2));
        assert_eq!(column(&live.rows("out"), "n"), [1, 2]);
    });
}

#[test]
fn tuples_that_wait_in_a_merge_survive_every_kind_of_change() {
    let slow = push("slow").param("lateness", "1min");
    let changes = [
        vec![push("s"), slow.clone(), watch("m", &["slow", "s"]).param("after", "1h"), collect("m")],
        vec![push("s"), slow.clone(), watch("gate", &["s"]), watch("m", &["gate", "slow"]), collect("m")],
        vec![push("s"), watch("m", &["s"]), collect("m")],
        vec![slow.clone(), watch("m", &["slow"]), collect("m")],
        vec![push("s"), watch("other", &["s"]), collect("other")],
    ];
    for change in changes {
        live(false, |mut live| {
            live.apply(&[push("s"), slow.clone(), watch("m", &["s", "slow"]), collect("m")]).unwrap();
            live.push("s", &[json!({"v": 1}), json!({"v": 2})]);
            assert_eq!(live.rows("out").len(), 0);
            live.apply(&change).unwrap();
            live.advance(61_000);
            assert_eq!(column(&live.rows("out"), "v"), [1, 2], "{change:?}");
        });
    }
}

#[test]
fn an_unlinked_operator_waits_with_its_state() {
    live(true, |mut live| {
        let linked = [push("s"), watch("a", &["s"]), collect("a")];
        live.apply(&linked).unwrap();
        live.push("s", &v(1));
        assert_eq!(live.apply(&[push("s"), watch("a", &[]), collect("a")]).unwrap().dormant, ["a", "out"]);
        live.apply(&linked).unwrap();
        live.push("s", &v(2));
        assert_eq!(column(&live.rows("out"), "n"), [1, 2]);
    });
}

#[test]
fn a_panic_is_named_and_ends_the_run_or_only_its_branch() {
    let network = [push("s"), push("t"), watch("bad", &["s"]), watch("m", &["bad", "t"]), collect("m")];
    live(false, |mut live| {
        live.apply(&network).unwrap();
        live.push("s", &v(-666));
        assert_eq!(live.manager.poll(), Status::Failed);
        assert_eq!(live.manager.finish().unwrap_err().to_string(), "`bad`: it panicked: unlucky");
    });
    live(true, |mut live| {
        live.apply(&network).unwrap();
        live.push("s", &v(-666));
        live.push("t", &v(1));
        assert!(live.log()[0].contains("`bad`: it panicked"));
        assert_eq!(live.apply(&network).unwrap().reset, ["bad"]);
        live.push("s", &v(2));
        assert_eq!(column(&live.rows("out"), "v"), [1, 2]);
    });
}

/// Tuples a millisecond apart from `next`, without end.
struct Flood {
    schema: Schema,
    next: i64,
}

impl Source for Flood {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<Poll> {
        let batch = crate::batch_of(&self.schema, &stamps(&(self.next..self.next + 100).collect::<Vec<_>>()));
        self.next += 100;
        intake.admit_ordered(&Arc::new(batch), self.next - 1).map(|()| Poll::More)
    }
}

/// Counts tuples, but waits while it is shut.
#[derive(Clone, Default)]
struct Valve(Arc<(AtomicBool, AtomicUsize)>);

impl Sink for Valve {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        eventually(|| !self.0.0.load(SeqCst));
        self.0.1.fetch_add(batch.len(), SeqCst);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

fn flooded(threads: Threads, valve: &Valve, starts: &[i64]) -> Manager {
    let (mut catalogue, valve) = (catalogue(), valve.clone());
    let flood = Declaration::new("flood", "", |args| {
        let schema = args.source_schema()?;
        Ok(Plan::source(
            Flood { schema: schema.clone(), next: args.name().parse().unwrap() },
            schema,
            Admission { stamped: true, ..Admission::default() },
        ))
    });
    catalogue.add(flood.inputs(0..=0));
    catalogue.add(Declaration::new("valve", "", move |_| Ok(Plan::sink(valve.clone()))));
    let mut operators: Vec<_> = starts
        .iter()
        .map(|start| OperatorSpec::new("flood", &start.to_string()).declare(&["time ts", "int v"]))
        .collect();
    let merge = watch("m", &operators.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>());
    operators.extend([merge, OperatorSpec::new("valve", "out").input("m")]);
    let mut manager = Manager::new(catalogue, Options { threads, ..Options::default() });
    manager.apply(&Network { operators, ..Network::default() }).unwrap();
    manager
}

#[test]
fn a_source_that_is_ahead_waits_rather_than_fill_a_merge() {
    for threads in [Threads::Auto, Threads::Each] {
        let valve = Valve::default();
        let manager = flooded(threads, &valve, &[0, 1_000_000_000]);
        eventually(|| valve.0.1.load(SeqCst) > 60_000);
        let ahead = manager.operators()[1].stats.emitted;
        assert!(ahead < 20_000, "{ahead} tuples wait");
    }
}

#[test]
fn a_blocked_sink_slows_its_source_holds_up_no_barrier_and_loses_nothing() {
    for threads in [Threads::Auto, Threads::Each] {
        let valve = Valve::default();
        valve.0.0.store(true, SeqCst);
        let mut manager = flooded(threads, &valve, &[0]);
        eventually(|| manager.operators()[0].stats.emitted >= 900);
        for _ in 0..200 {
            assert!(manager.inspect("m").is_some());
            std::thread::sleep(Duration::from_micros(200));
        }
        let emitted = manager.operators()[0].stats.emitted;
        assert!(emitted < 8000, "{emitted} tuples were let in");
        valve.0.0.store(false, SeqCst);
        eventually(|| valve.0.1.load(SeqCst) > 20_000);
        manager.handle().stop();
        eventually(|| manager.poll() == Status::Done);
        let emitted = manager.operators()[0].stats.emitted;
        manager.finish().unwrap();
        assert_eq!(valve.0.1.load(SeqCst) as u64, emitted);
    }
}
