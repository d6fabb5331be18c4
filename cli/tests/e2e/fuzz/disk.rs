//! The files on disk. An input is a file's records, which get true checksums, so that the edits reach their parsers.

use super::is_ok;
use crate::durability::{HEADER, readings};
use crate::forwarding::{drain, listening};
use crate::journal::Gateway;
use crate::support::{Folder, free_port, root};
use dsm_archive::{self as archive, Span, Step};
use dsm_harness::Fuzzer;
use dsm_runtime::disk::{Entry, Format, RealDisk, RecordReader, RecordWriter};
use dsm_runtime::state::{Checkpoint, DiskStore, MemoryStore, StateStore};
use dsm_runtime::{Manager, OperatorSpec, Options};
use serde_json::json;
use std::path::Path;
use std::sync::Arc;

/// What stands between the records of an input.
const BETWEEN: &[u8] = b"\xF5\xF6\xF7";

fn format(magic: &[u8; 8], version: u32) -> Format {
    Format { name: "fuzzed", magic: *magic, version }
}

fn records(path: &Path, magic: &[u8; 8]) -> Vec<Vec<u8>> {
    let (mut reader, mut records) =
        (RecordReader::open(&RealDisk, path, &format(magic, u32::MAX)).unwrap(), Vec::new());
    while let Entry::Record(_, record) = reader.read().unwrap() {
        records.push(record.into());
    }
    records
}

fn seal(path: &Path, magic: &[u8; 8], mut input: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = RecordWriter::create(&RealDisk, path, &format(magic, 1)).unwrap();
    while !input.is_empty() {
        let size = input.windows(BETWEEN.len()).position(|bytes| bytes == BETWEEN).unwrap_or(input.len());
        writer.push(&input[..size]).unwrap();
        input = input.get(size + BETWEEN.len()..).unwrap_or_default();
    }
    writer.flush().unwrap();
}

#[test]
fn fuzz_archive() {
    const FIRST: &str = "00000000000000000000.seg";
    let seed = |folder| records(&root().join("cli/tests").join(folder).join(FIRST), b"dsm-arch").join(BETWEEN);
    let folder = Folder::with(&[]);
    Fuzzer::binary("archive", ["fixtures/archive-1", "state/archive.v1.archive"].map(seed)).run(500, |bytes| {
        seal(&folder.path(FIRST), b"dsm-arch", bytes);
        let archive = archive::Folder::new(&folder.path(""));
        let (Ok(info), Ok(mut scan)) = (archive.info(), archive.scan(Span::ALL)) else { return false };
        while let Ok(Some(step)) = scan.step() {
            let Step::Rows(rows) = step else { continue };
            rows.convert(&info.schema, None).iter().for_each(|(_, tuple)| drop(tuple.to_json(&info.schema)));
        }
        archive.verify().is_ok_and(|(_, faults)| faults.is_empty())
    });
}

/// The first byte chooses a fixture, whose network takes the state. One from the input could name any file.
/// An operator trusts the keys that it saved, so `inspect` may have to catch its panic, and then shows nothing.
#[test]
fn fuzz_checkpoint() {
    let folder = Folder::with(&[
        ("air.csv", &(HEADER.to_string() + &readings(0..50))),
        ("tally.lua", crate::state_versions::TALLY),
    ]);
    folder.write("air.jsonl", "");
    let load = |bytes: &[u8]| -> Option<Checkpoint> {
        seal(&folder.path("st/checkpoint.a"), b"dsm-ckpt", bytes);
        DiskStore::open(Arc::new(RealDisk), &folder.path("st"), &|_| ()).and_then(|mut store| store.load()).ok()?
    };
    let mut paths: Vec<_> = root().join("cli/tests/state").read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.is_file() && !path.with_added_extension("archive").exists());
    paths.sort();
    let (mut networks, mut seeds) = (Vec::new(), Vec::new());
    for path in paths {
        let (records, mut network) = (records(&path, b"dsm-ckpt"), crate::state_versions::load_fixture(&path).network);
        network.packages.get_mut("").unwrap().directory = folder.path("");
        network.operators.retain(|spec| spec.kind != "out");
        seeds.push([&[networks.len() as u8], &records[1..].join(BETWEEN)[..]].concat());
        networks.push(network);
    }
    Fuzzer::binary("checkpoint", seeds).run(150, |bytes| {
        let Some((case, Some(saved))) = bytes.split_first().map(|(case, rest)| (case, load(rest))) else {
            return false;
        };
        let options = Options { log: Arc::new(|_| ()), ..Options::default() };
        let mut manager = Manager::new(crate::state_versions::catalogue(), options);
        let network = networks[usize::from(*case) % networks.len()].clone();
        manager.hold();
        is_ok(manager.recover(&Checkpoint { network, ..saved }))
            && manager.inspect("it").is_some()
            && is_ok(manager.checkpoint(&mut MemoryStore::default()))
    });
}

/// Starts a network again and again on the state of one killed run, with the input as its one file below `ledger`.
fn restarts(ledger: &'static str, magic: &[u8; 8], network: &[OperatorSpec]) {
    let killed = Gateway::new();
    let mut live = killed.start(network, 0).unwrap();
    for text in ["on", "off"] {
        live.push("a", &[json!({ "v": text, "x": 1.5 })]);
        live.advance(1000);
        live.step(5000);
    }
    killed.kill(live);
    let (state, file) = (killed.files(""), killed.files(ledger).remove(0));
    Fuzzer::binary(ledger, [records(&file, magic).join(BETWEEN)]).run(50, |bytes| {
        let gateway = Gateway::new();
        let moved = |path: &Path| gateway.folder.path("").join(path.strip_prefix(killed.folder.path("")).unwrap());
        for path in &state {
            std::fs::create_dir_all(moved(path).parent().unwrap()).unwrap();
            std::fs::copy(path, moved(path)).unwrap();
        }
        seal(&moved(&file), magic, bytes);
        is_ok(gateway.start(network, 60_000).and_then(|live| live.manager.finish().map_err(|error| error.to_string())))
    });
}

#[test]
fn fuzz_journal() {
    let spec = OperatorSpec::new;
    let filter = spec("filter", "f").param("where", "v != \"off\" or x > 1").input("a");
    let network = [spec("push", "a").declare(&["string v", "float x"]), filter, spec("collect", "all").input("f")];
    restarts("journal", b"dsm-jrnl", &network);
}

#[test]
fn fuzz_backlog() {
    restarts("backlog", b"dsm-bklg", &listening(free_port()));
}

#[test]
fn a_message_from_before_all_time_is_still_in_the_backlog() {
    let (gateway, port) = (Gateway::new(), free_port());
    let network = listening(port);
    let mut live = gateway.start(&network, 0).unwrap();
    live.push("a", &[json!({ "v": "on" })]);
    live.manager.finish().unwrap();
    let file = gateway.files("backlog").remove(0);
    let taken = records(&file, b"dsm-bklg").remove(0);
    // In place of its time, which is one byte, the least that postcard can write.
    seal(&file, b"dsm-bklg", &[&taken[..1], &[0xFF; 9], &[1], &taken[2..]].concat());
    assert_eq!(drain(&mut gateway.start(&network, 60_000).unwrap(), port), ["on"]);
}
