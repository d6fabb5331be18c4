//! The files on disk. Except for `records`, an input is a file's records, which get true checksums, so that it reaches their parsers.

use crate::seeds::{Seeds, files, repository};
use dsm_archive::{Span, Step};
use dsm_harness::{Ending, Live};
use dsm_runtime::disk::{Entry, Format, RealDisk, RecordReader, RecordWriter};
use dsm_runtime::state::{Checkpoint, DiskStore, MemoryStore, StateStore};
use dsm_runtime::{Manager, Network, OperatorSpec, Options, time};
use serde_json::json;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tempfile::{TempDir, tempdir};

/// What stands between the records of an input.
const BETWEEN: &[u8] = b"\xF5\xF6\xF7";
const FIRST_SEGMENT: &str = "00000000000000000000.seg";

thread_local! {
    static FIXTURES: Fixtures = Fixtures::new();
    static JOURNAL: KilledRun = KilledRun::new("journal", b"dsm-jrnl", filtering());
    static BACKLOG: KilledRun = KilledRun::new("backlog", b"dsm-bklg", listening());
}

fn format(magic: &[u8; 8], version: u32) -> Format {
    Format { name: "fuzzed", magic: *magic, version }
}

fn read_records(path: &Path, magic: &[u8; 8]) -> Vec<Vec<u8>> {
    let mut reader = RecordReader::open(&RealDisk, path, &format(magic, u32::MAX)).unwrap();
    let mut records = Vec::new();
    while let Entry::Record(_, record) = reader.read().unwrap() {
        records.push(record.into());
    }
    records
}

fn write_records(path: &Path, magic: &[u8; 8], mut input: &[u8]) {
    let mut writer = RecordWriter::create(&RealDisk, path, &format(magic, 1)).unwrap();
    while !input.is_empty() {
        let size = input.windows(BETWEEN.len()).position(|bytes| bytes == BETWEEN).unwrap_or(input.len());
        writer.push(&input[..size]).unwrap();
        input = input.get(size + BETWEEN.len()..).unwrap_or_default();
    }
    writer.flush().unwrap();
}

fn fixture(name: &str) -> PathBuf {
    repository().join("cli/tests/fixtures").join(name)
}

pub fn records_seeds() -> Seeds {
    vec![std::fs::read(fixture("journal-1.log")).unwrap()]
}

/// The input is a whole file. Each entry must start where the last has ended.
pub fn records(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Ok(mut reader) = RecordReader::open(&RealDisk, file.path(), &format(b"dsm-jrnl", 1)) else { return false };
    loop {
        let start = reader.offset();
        match reader.read().unwrap() {
            Entry::Record(offset, _) => assert_eq!(offset, start),
            Entry::Damaged(range) => assert!(range.start == start && range.end > start),
            Entry::Torn(range) => {
                assert_eq!(range, start..bytes.len() as u64);
                return false;
            }
            Entry::End => {
                assert_eq!(start, bytes.len() as u64);
                return true;
            }
        }
    }
}

pub fn archive_seeds() -> Seeds {
    let folders = [fixture("archive-1"), repository().join("cli/tests/state/archive.v1.archive")];
    folders.map(|folder| read_records(&folder.join(FIRST_SEGMENT), b"dsm-arch").join(BETWEEN)).into()
}

pub fn archive(bytes: &[u8]) -> bool {
    let folder = tempdir().unwrap();
    write_records(&folder.path().join(FIRST_SEGMENT), b"dsm-arch", bytes);
    let archive = dsm_archive::Folder::new(folder.path());
    let (Ok(info), Ok(mut scan)) = (archive.info(), archive.scan(Span::ALL)) else { return false };
    while let Ok(Some(step)) = scan.step() {
        let Step::Rows(rows) = step else { continue };
        rows.convert(&info.schema, None).iter().for_each(|(_, tuple)| drop(tuple.to_json(&info.schema)));
    }
    archive.verify().is_ok_and(|(_, faults)| faults.is_empty())
}

/// The checkpoints of each kind of operator, and a folder with the files that their networks read.
struct Fixtures {
    folder: TempDir,
    saved: Vec<Checkpoint>,
    paths: Vec<PathBuf>,
}

fn open_store(folder: &Path) -> Option<DiskStore> {
    DiskStore::open(Arc::new(RealDisk), folder, &|_| ()).ok()
}

impl Fixtures {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        let row = |n: usize| {
            let ts = time::to_iso(1_801_641_600_000 + n as i64 * 10_000);
            format!("{ts},{},{}\n", ["hall", "loft", "den"][n * n / 7 % 3], 400 + n * n * 37 % 1100)
        };
        let air = format!("ts,room,co2\n{}", (0..50).map(row).collect::<String>());
        let script = "function on_tuple(t, state) end function on_timer(_, state) emit { n = state.n } end";
        for (name, text) in [("air.csv", &*air), ("air.jsonl", ""), ("tally.lua", script)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut paths = files(&repository().join("cli/tests/state"));
        paths.retain(|path| {
            path.extension().is_some_and(|it| it != "seg") && !path.with_added_extension("archive").exists()
        });
        let load = |path: &PathBuf| {
            let state = tempdir().unwrap();
            std::fs::copy(path, state.path().join("checkpoint.a")).unwrap();
            open_store(state.path()).unwrap().load().unwrap().unwrap()
        };
        Self { folder, saved: paths.iter().map(load).collect(), paths }
    }

    fn network(&self, choice: u8) -> Network {
        let mut network = self.saved[usize::from(choice) % self.saved.len()].network.clone();
        network.packages.get_mut("").unwrap().directory = self.folder.path().into();
        network.operators.retain(|spec| spec.kind != "out");
        network
    }
}

/// Each fixture as it is, and as it would be written today.
pub fn checkpoint_seeds() -> Seeds {
    FIXTURES.with(|fixtures| {
        let mut seeds = Vec::new();
        for (choice, (path, saved)) in (0..).zip(fixtures.paths.iter().zip(&fixtures.saved)) {
            let state = tempdir().unwrap();
            open_store(state.path()).unwrap().commit(saved.clone()).unwrap();
            for path in [path, &state.path().join("checkpoint.a")] {
                seeds.push([vec![choice], read_records(path, b"dsm-ckpt")[1..].join(BETWEEN)].concat());
            }
        }
        seeds
    })
}

/// The first byte chooses a fixture, whose network takes the state. One from the input could name any file.
pub fn checkpoint(bytes: &[u8]) -> bool {
    let Some((choice, records)) = bytes.split_first() else { return false };
    let state = tempdir().unwrap();
    write_records(&state.path().join("checkpoint.a"), b"dsm-ckpt", records);
    let Some(saved) = open_store(state.path()).and_then(|mut store| store.load().ok()?) else { return false };
    let network = FIXTURES.with(|fixtures| fixtures.network(*choice));
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    let mut manager = Manager::new(catalogue, Options { log: Arc::new(|_| ()), ..Options::default() });
    manager.hold();
    manager.recover(&Checkpoint { network, ..saved }).is_ok()
        && is_inspected(&mut manager)
        && manager.checkpoint(&mut MemoryStore::default()).is_ok()
}

/// An operator trusts the keys that it saved, so `inspect` may have to catch its panic, and then shows nothing.
fn is_inspected(manager: &mut Manager) -> bool {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| ()));
    let shown = manager.inspect("it");
    std::panic::set_hook(abort);
    shown.is_some()
}

/// The state folder of a run that was killed, in which an input takes the place of a ledger's one file.
struct KilledRun {
    folder: TempDir,
    operators: Vec<OperatorSpec>,
    file: PathBuf,
    magic: &'static [u8; 8],
}

impl KilledRun {
    fn new(ledger: &str, magic: &'static [u8; 8], operators: Vec<OperatorSpec>) -> Self {
        let folder = tempdir().unwrap();
        let mut live = start(folder.path(), &operators, 0).unwrap();
        for text in ["on", "off"] {
            live.push("a", &[json!({ "v": text, "x": 1.5, "ts": 0 })]);
            live.advance(1000);
            live.step(5000);
        }
        live.end(Ending::Crash);
        let file = files(&folder.path().join(ledger)).remove(0);
        Self { folder, operators, file, magic }
    }

    fn seeds(&self, old: &str) -> Seeds {
        [&self.file, &fixture(old)].map(|path| read_records(path, self.magic).join(BETWEEN)).into()
    }

    fn restarts(&self, bytes: &[u8]) -> bool {
        let copy = tempdir().unwrap();
        let moved = |path: &Path| copy.path().join(path.strip_prefix(self.folder.path()).unwrap());
        for path in files(self.folder.path()) {
            std::fs::create_dir_all(moved(&path).parent().unwrap()).unwrap();
            std::fs::copy(&path, moved(&path)).unwrap();
        }
        write_records(&moved(&self.file), self.magic, bytes);
        start(copy.path(), &self.operators, 60_000).is_some_and(|live| live.manager.finish().is_ok())
    }
}

fn start(folder: &Path, operators: &[OperatorSpec], now: i64) -> Option<Live> {
    let store = open_store(folder)?;
    let options = Options { state: Some(store.folder()), ..Options::default() };
    let mut live = Live::new(dsm_catalogue::catalogue(), options, now);
    let network = Network { operators: operators.into(), ..Network::default() };
    live.manager.start_kept(&network, Box::new(store), Duration::from_secs(60)).ok()?;
    live.advance(0);
    Some(live)
}

fn filtering() -> Vec<OperatorSpec> {
    vec![
        OperatorSpec::new("push", "a").declare(&["time ts", "string v", "float x"]),
        OperatorSpec::new("filter", "f").param("where", "v != \"off\" or x > 1").input("a"),
        OperatorSpec::new("collect", "all").input("f"),
    ]
}

/// A sink that waits on loopback for a peer that never comes.
fn listening() -> Vec<OperatorSpec> {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let out = OperatorSpec::new("out", "o").param("location", format!("tcp://{address}")).param("listen", true);
    vec![OperatorSpec::new("push", "a").declare(&["string v"]), out.param("payload", "v").input("a")]
}

pub fn journal_seeds() -> Seeds {
    JOURNAL.with(|run| run.seeds("journal-1.log"))
}

pub fn journal(bytes: &[u8]) -> bool {
    JOURNAL.with(|run| run.restarts(bytes))
}

pub fn backlog_seeds() -> Seeds {
    BACKLOG.with(|run| run.seeds("backlog-2.log"))
}

pub fn backlog(bytes: &[u8]) -> bool {
    BACKLOG.with(|run| run.restarts(bytes))
}
