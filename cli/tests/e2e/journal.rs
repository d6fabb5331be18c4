//! The journal, on a disk that fails and under a clock that the test moves.

use crate::support::{Folder, eventually, root};
use dsm_harness::{Fault, FaultyDisk, Live};
use dsm_runtime::disk::{Format, RealDisk, RecordWriter};
use dsm_runtime::state::DiskStore;
use dsm_runtime::{Network, OperatorSpec, Options};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// A state folder that outlives its runs.
pub struct Gateway {
    pub folder: Folder,
    pub disk: FaultyDisk,
    pub every: Duration,
    pub sync: Duration,
    pub backlog_bytes: usize,
    pub interactive: bool,
}

impl Gateway {
    pub fn new() -> Self {
        let (folder, disk) = (Folder::with(&[]), FaultyDisk::default());
        Self {
            folder,
            disk,
            every: Duration::from_secs(60),
            sync: Duration::ZERO,
            backlog_bytes: Options::default().backlog_bytes,
            interactive: false,
        }
    }

    /// Another test's child holds a copy of the last run's lock and sockets for a moment, between its fork and its exec.
    pub fn start(&self, operators: &[OperatorSpec], now: i64) -> Result<Live, String> {
        let mut started = Err(String::new());
        eventually("the last run to let go", || {
            started = self.try_start(operators, now);
            !started.as_ref().is_err_and(|refusal| refusal.contains("in use"))
        });
        started
    }

    fn try_start(&self, operators: &[OperatorSpec], now: i64) -> Result<Live, String> {
        let (disk, Self { sync, backlog_bytes, .. }) = (Arc::new(self.disk.clone()), self);
        let store = DiskStore::open(disk.clone(), &self.folder.path("state"), &|_| ()).map_err(|it| it.to_string())?;
        let options = Options {
            disk,
            state: Some(store.folder()),
            sync: *sync,
            backlog_bytes: *backlog_bytes,
            interactive: self.interactive,
            ..Options::default()
        };
        let mut live = Live::new(dsm_catalogue::catalogue(), options, now);
        let network = Network { operators: operators.into(), ..Network::default() };
        live.manager.start_kept(&network, Box::new(store), self.every).map_err(|it| it.to_string())?;
        live.advance(0);
        Ok(live)
    }

    /// The disk sees nothing more of this run.
    pub fn kill(&self, live: Live) {
        self.disk.die();
        drop(live);
        self.disk.mend();
    }

    /// The files below a folder of the state, in order.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        fn below(path: &Path) -> Vec<PathBuf> {
            let Ok(entries) = path.read_dir() else { return Vec::from_iter(path.exists().then(|| path.into())) };
            entries.flat_map(|entry| below(&entry.unwrap().path())).collect()
        }
        let mut files = below(&self.folder.path("state").join(folder));
        files.sort();
        files
    }

    /// Puts the files of a fixture in place of those that a run has written below this folder.
    pub fn lay(&self, fixture: &str, folder: &str) {
        let (fixture, written) = (root().join("cli/tests/fixtures").join(fixture), self.files(folder));
        if std::env::var_os("DSM_NEW_FIXTURES").is_some() && !fixture.exists() {
            std::fs::create_dir_all(fixture.parent().unwrap()).unwrap();
            std::fs::copy(&written[0], &fixture).unwrap();
        }
        assert_eq!(written.len(), 1);
        std::fs::copy(fixture, &written[0]).unwrap();
    }
}

pub fn checkpoint(live: &mut Live) {
    live.advance(MINUTE);
    live.manager.poll();
    live.advance(0);
}

pub fn is_degraded(live: &Live, part: &str) -> bool {
    live.manager.handle().health().degraded().keys().any(|it| it.contains(part))
}

pub fn has_logged(live: &Live, words: &[&str]) -> bool {
    live.log().iter().any(|line| words.iter().all(|word| line.contains(word)))
}

/// `all` gets the tuples of two sources, and `sums` their hourly sum.
fn network() -> Vec<OperatorSpec> {
    let spec = OperatorSpec::new;
    let sum =
        spec("aggregate", "sum").param("fields", vec!["total = sum(v)"]).param("window", "batch(1h)").input("both");
    vec![
        spec("push", "a").declare(&["int v"]),
        spec("push", "b").param("lateness", "2s").declare(&["time ts", "int v"]),
        spec("join", "both").input("a").input("b"),
        sum,
        spec("collect", "all").input("both"),
        spec("collect", "sums").input("sum"),
    ]
}

fn push(live: &mut Live, v: i64) {
    live.push("a", &[json!({ "v": v })]);
    live.advance(1000);
}

/// The last hourly sum, once there are this many.
fn sum(live: &mut Live, hours: usize) -> i64 {
    live.advance(HOUR + 5000);
    eventually("the window", || live.rows("sums").len() >= hours);
    live.rows("sums").last().unwrap()["total"].as_i64().unwrap()
}

#[test]
fn replay_gives_the_same_outputs_with_timers_that_fired_in_silence() {
    let gateway = Gateway { every: Duration::from_secs(86_400), ..Gateway::new() };
    let mut live = gateway.start(&network(), 0).unwrap();
    push(&mut live, 1);
    live.push("b", &[json!({ "ts": 1500, "v": 2 }), json!({ "ts": 500, "v": 4 }), json!({ "ts": HOUR, "v": 8 })]);
    assert_eq!(sum(&mut live, 1), 15);
    push(&mut live, 16);
    assert_eq!(sum(&mut live, 2), 16);
    let before: [Vec<Value>; 2] = ["all", "sums"].map(|name| live.rows(name));
    gateway.kill(live);
    // Even a clock that has gone back fires the timers that had fired.
    let live = gateway.start(&network(), 0).unwrap();
    assert_eq!(["all", "sums"].map(|name| live.rows(name)), before);
    assert_eq!(before[0].len(), 5);
}

#[test]
fn a_step_of_the_wall_clock_is_replayed() {
    let gateway = Gateway::new();
    let mut live = gateway.start(&network(), 5 * HOUR).unwrap();
    push(&mut live, 1);
    live.step(-3 * HOUR);
    push(&mut live, 2);
    live.advance(5000);
    eventually("both tuples", || live.rows("all").len() == 2);
    let before = live.rows("all");
    gateway.kill(live);
    assert_eq!(gateway.start(&network(), 2 * HOUR + MINUTE).unwrap().rows("all"), before);
}

#[test]
fn whichever_step_fails_nothing_is_doubled_and_only_what_health_owned_up_to_is_lost() {
    // Gives the values that were taken in good health.
    let run = |gateway: &Gateway| {
        let Ok(mut live) = gateway.start(&network(), 0) else { return 0 };
        let mut safe = 0;
        for bit in 0..4 {
            push(&mut live, 1 << bit);
            safe |= i64::from(live.manager.handle().health().degraded().is_empty()) << bit;
            if bit == 1 {
                checkpoint(&mut live);
            }
        }
        gateway.kill(live);
        safe
    };
    let sound = Gateway::new();
    assert_eq!(run(&sound), 15);
    for (step, fault) in (0..sound.disk.steps()).flat_map(|step| Fault::ALL.map(|fault| (step, fault))) {
        let gateway = Gateway::new();
        gateway.disk.fail_at(step, fault);
        let safe = run(&gateway);
        gateway.disk.power_cut_seeded(step);
        let mut live = gateway.start(&network(), 2 * MINUTE).unwrap();
        push(&mut live, 1 << 10);
        let total = sum(&mut live, 1) - (1 << 10);
        assert!(total & safe == safe && total < 16, "{fault:?} at step {step}: {total:b} lacks {safe:b}");
    }
}

#[test]
fn a_power_cut_loses_at_most_the_sync_interval() {
    let gateway = Gateway { sync: Duration::from_millis(20), ..Gateway::new() };
    let mut live = gateway.start(&network(), 0).unwrap();
    push(&mut live, 1);
    eventually("the sync", || gateway.disk.is_synced());
    gateway.kill(live);
    gateway.disk.power_cut();
    assert_eq!(sum(&mut gateway.start(&network(), MINUTE).unwrap(), 1), 1);
}

#[test]
fn a_full_disk_degrades_health_until_a_checkpoint_has_closed_the_gap() {
    let gateway = Gateway::new();
    let mut live = gateway.start(&network(), 0).unwrap();
    gateway.disk.fail_at(gateway.disk.steps(), Fault::Full);
    (0..3).for_each(|bit| push(&mut live, 1 << bit));
    eventually("tuples without a journal", || !live.rows("all").is_empty());
    assert!(is_degraded(&live, "journal") && has_logged(&live, &["cannot write the journal"]));
    gateway.disk.mend();
    push(&mut live, 8);
    assert!(is_degraded(&live, "journal"));
    checkpoint(&mut live);
    eventually("health", || !is_degraded(&live, "journal"));
    push(&mut live, 16);
    gateway.kill(live);
    assert_eq!(sum(&mut gateway.start(&network(), 2 * MINUTE).unwrap(), 1), 31);
}

#[test]
fn it_has_only_a_heartbeat_when_idle_and_reaches_back_to_the_older_checkpoint_alone() {
    let network =
        [OperatorSpec::new("push", "a").declare(&["string v"]), OperatorSpec::new("collect", "all").input("a")];
    let gateway = Gateway::new();
    let mut live = gateway.start(&network, 0).unwrap();
    for _ in 0..8 {
        live.push("a", &[json!({ "v": "x".repeat(1 << 20) })]);
        checkpoint(&mut live);
    }
    assert!(gateway.files("journal").len() <= 4);
    let steps = gateway.disk.steps();
    (0..20).for_each(|_| checkpoint(&mut live));
    // Each heartbeat is a write and a sync.
    assert_eq!(gateway.disk.steps(), steps + 2 * 20);
    gateway.kill(live);
    let replayed = ["checkpoint.a", "checkpoint.b"].map(|name| {
        let copy = Gateway::new();
        for file in gateway.files("") {
            let to = copy.folder.path("").join(file.strip_prefix(gateway.folder.path("")).unwrap());
            std::fs::create_dir_all(to.parent().unwrap()).and_then(|()| std::fs::copy(file, to)).unwrap();
        }
        copy.folder.write(&format!("state/{name}"), "");
        copy.start(&network, HOUR).unwrap().rows("all").len()
    });
    assert_eq!(replayed.iter().sum::<usize>(), 1);
}

/// A journal of the values 1, 2 and 4, and its one file.
fn three_tuples() -> (Gateway, Vec<OperatorSpec>, PathBuf) {
    let network =
        vec![OperatorSpec::new("push", "a").declare(&["int v"]), OperatorSpec::new("collect", "all").input("a")];
    let gateway = Gateway::new();
    let mut live = gateway.start(&network, 0).unwrap();
    (0..3).for_each(|bit| push(&mut live, 1 << bit));
    gateway.kill(live);
    gateway.disk.power_cut();
    let file = gateway.files("journal").remove(0);
    (gateway, network, file)
}

fn values(live: &Live) -> Vec<i64> {
    live.rows("all").iter().map(|row| row["v"].as_i64().unwrap()).collect()
}

#[test]
fn a_torn_tail_is_cut_back_reported_and_kept() {
    let (gateway, network, file) = three_tuples();
    let bytes = std::fs::read(&file).unwrap();
    std::fs::write(&file, &bytes[..bytes.len() - 3]).unwrap();
    let live = gateway.start(&network, MINUTE).unwrap();
    assert!(has_logged(&live, &["torn tail", "after 1970-01-01T00:00:01", "cut back"]), "{:?}", live.log());
    assert_eq!(values(&live), [1, 2]);
    let parts = [file.clone(), file.with_extension("torn")].map(|path| std::fs::read(path).unwrap());
    assert!(!parts[1].is_empty() && parts.concat() == bytes[..bytes.len() - 3]);
}

#[test]
fn damage_is_reported_with_its_range_and_never_deleted() {
    let (gateway, network, file) = three_tuples();
    let mut bytes = std::fs::read(&file).unwrap();
    let at = bytes.len() - 40;
    bytes[at] ^= 1;
    std::fs::write(&file, &bytes).unwrap();
    let mut live = gateway.start(&network, MINUTE).unwrap();
    let words = ["damaged from byte", "after 1970-01-01T00:00:00", "before 1970-01-01T00:00:02"];
    assert!(has_logged(&live, &words), "{:?}", live.log());
    assert_eq!(values(&live), [1, 4]);
    for _ in 0..4 {
        push(&mut live, 0);
        checkpoint(&mut live);
    }
    assert!(!file.exists());
    assert_eq!(std::fs::read(file.with_extension("damaged")).unwrap(), bytes);
}

#[test]
fn version_1_is_read_and_a_newer_one_refused_by_name() {
    let (gateway, network, file) = three_tuples();
    gateway.lay("journal-1.log", "journal");
    assert_eq!(values(&gateway.start(&network, MINUTE).unwrap()), [1, 2, 4]);
    let newer = Format { name: "journal", magic: *b"dsm-jrnl", version: 99 };
    RecordWriter::create(&RealDisk, &file, &newer).unwrap().sync().unwrap();
    let refusal = gateway.start(&network, MINUTE).err().unwrap();
    assert!(refusal.contains("version 99 of the journal format") && file.exists(), "{refusal}");
}
