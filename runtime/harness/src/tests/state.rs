//! The store on disk, beside the one in memory.

use crate::{Fault, FaultyDisk};
use dsm_runtime::disk::{Format, RealDisk, RecordWriter};
use dsm_runtime::state::*;
use dsm_runtime::{OperatorSpec, Result};
use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::sync::Arc;

fn open(disk: &FaultyDisk, path: &Path) -> Result<DiskStore> {
    DiskStore::open(Arc::new(disk.clone()), path, &|_| {}).map(|store| store.compacting_from(0))
}

/// Random checkpoints, each as its changes and whole. Operators come, go and are reset.
fn history(count: usize) -> Vec<(Checkpoint, Checkpoint)> {
    let (mut random, mut twin) = (fastrand::Rng::with_seed(6), MemoryStore::default());
    let mut present = [false; 3];
    let next = |_| {
        let mut changes = Checkpoint::default();
        for (name, present) in ["a", "b", "c"].into_iter().zip(&mut present) {
            let was_present = std::mem::replace(present, random.u8(..8) > 0);
            if *present {
                let rows =
                    (0..random.u8(..4)).map(|_| (vec![random.u8(..6)], random.bool().then(|| vec![random.u8(..); 90])));
                let rows = rows.collect();
                let saved = Saved { head: vec![random.u8(..2)], whole: !was_present || random.u8(..9) == 0, rows };
                changes.operators.insert(name.into(), saved);
                changes.network.operators.push(OperatorSpec::new("kind", name));
            }
        }
        twin.commit(changes.clone()).unwrap();
        (changes, twin.load().unwrap().unwrap())
    };
    (0..count).map(next).collect()
}

#[test]
fn each_step_fails_in_turn_and_recovery_finds_a_whole_checkpoint() {
    let history = history(11);
    for (fault, goes_on) in Fault::ALL.into_iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        for step in 0.. {
            let (folder, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
            disk.fail_at(step, fault);
            // The last checkpoint that was committed, and one that failed since.
            let (mut store, mut committed, mut doubtful) = (open(&disk, folder.path()).unwrap(), None, None);
            for (changes, whole) in &history {
                match store.commit(if doubtful.is_some() { whole } else { changes }.clone()) {
                    Ok(()) => (committed, doubtful) = (Some(whole), None),
                    Err(_) if goes_on => (doubtful, ()) = (Some(whole), disk.mend()),
                    Err(_) => {
                        doubtful = Some(whole);
                        break;
                    }
                }
            }
            drop(store);
            let was_reached = disk.steps() > step;
            disk.power_cut_seeded(step);
            let found = open(&disk, folder.path()).unwrap().load().unwrap();
            let found = found.as_ref();
            assert!(found == committed || (doubtful.is_some() && found == doubtful), "{fault:?} at {step}");
            if !was_reached {
                break;
            }
        }
    }
}

#[test]
fn a_damaged_checkpoint_is_set_aside_and_the_one_before_is_used() {
    let history = history(6);
    let damages: [fn(&mut Vec<u8>); 5] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.truncate(bytes.len() - 1),
        |bytes| bytes.fill(0),
        |bytes| bytes[40] ^= 1,
    ];
    for damage in damages {
        let (folder, disk, log) = (tempfile::tempdir().unwrap(), FaultyDisk::default(), RefCell::new(String::new()));
        let mut store = open(&disk, folder.path()).unwrap();
        history.iter().for_each(|(changes, _)| store.commit(changes.clone()).unwrap());
        assert_eq!((store.folder().oldest_kept(), store.folder().newest()), (5, 6));
        drop(store);
        let newest = folder.path().join("checkpoint.a");
        let mut bytes = fs::read(&newest).unwrap();
        damage(&mut bytes);
        fs::write(&newest, &bytes).unwrap();

        let mut store =
            DiskStore::open(Arc::new(disk.clone()), folder.path(), &|line| *log.borrow_mut() += line).unwrap();
        assert_eq!(store.load().unwrap().as_ref(), Some(&history[4].1));
        assert!(log.borrow().contains("checkpoint.a.damaged-1, and checkpoint 5 is used"), "{log:?}");
        store.commit(history[5].0.clone()).unwrap();
        assert_eq!(store.load().unwrap().as_ref(), Some(&history[5].1));
        assert_eq!(fs::read(folder.path().join("checkpoint.a.damaged-1")).unwrap(), bytes);
    }
}

#[test]
fn state_that_cannot_be_used_is_refused_and_left_alone() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    let (path, refusal) =
        (folder.path().join("checkpoint.a"), || open(&disk, folder.path()).err().unwrap().to_string());
    let first = open(&disk, folder.path()).unwrap();
    assert!(refusal().contains("in use by another dsm"));
    drop(first);
    fs::write(&path, "scribbles").unwrap();
    assert!(refusal().contains("move that folder away"));
    let newer = Format { name: "", magic: *b"dsm-ckpt", version: 99 };
    RecordWriter::create(&RealDisk, &path, &newer).unwrap().flush().unwrap();
    assert!(refusal().contains("version 99 of the checkpoint format"));
    assert!(path.exists());
}

/// As [`history`], with heads and rows that are long queues. Some are replaced, shrink to a small row, or go.
fn history_of_queues(count: usize) -> Vec<(Checkpoint, Checkpoint)> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut twin = MemoryStore::default();
    let mut before = Checkpoint::default();
    let next = |_| {
        let mut changes = Checkpoint::default();
        for name in ["a", "b"] {
            if random.u8(..30) == 0 {
                continue;
            }
            let old = before.operators.get(name);
            let whole = old.is_none() || random.u8(..30) == 0;
            let head = moved_on(old.map(|old| &old.head), &mut random);
            let mut saved = Saved { head, whole, ..Saved::default() };
            for key in (0..random.u8(..5)).map(|key| vec![key]) {
                let row = old.and_then(|old| old.rows.get(&key)?.as_ref());
                saved.rows.insert(key, (random.u8(..15) > 0).then(|| moved_on(row, &mut random)));
            }
            changes.operators.insert(name.into(), saved);
        }
        twin.commit(changes.clone()).unwrap();
        before = twin.load().unwrap().unwrap();
        (changes, before.clone())
    };
    (0..count).map(next).collect()
}

fn moved_on(queue: Option<&Vec<u8>>, random: &mut fastrand::Rng) -> Vec<u8> {
    let (kept, added) = match (queue, random.u8(..20)) {
        (_, 0) => (&[][..], 10),
        (Some(queue), 2..) if queue.len() > 100 => (&queue[random.usize(..40)..], random.usize(..40)),
        _ => (&[][..], 1000),
    };
    kept.iter().copied().chain((0..added).map(|_| random.u8(..))).collect()
}

#[test]
fn long_rows_and_heads_are_read_back_through_patches_rewrites_and_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let disk = FaultyDisk::default();
    let mut store = open(&disk, folder.path()).unwrap();
    for (number, (changes, whole)) in history_of_queues(200).into_iter().enumerate() {
        store.commit(changes).unwrap();
        if number % 70 == 69 {
            drop(store);
            store = open(&disk, folder.path()).unwrap();
        }
        assert!(store.load().unwrap() == Some(whole), "checkpoint {number}");
    }
}

#[test]
fn a_long_row_or_head_costs_what_has_changed_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let disk = FaultyDisk::default();
    let mut store = open(&disk, folder.path()).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..40_000).map(|_| random.u8(..)).collect();
    let mut commit = |saved| {
        let before = disk.bytes_written();
        store.commit(Checkpoint { operators: [("t".into(), saved)].into(), ..Checkpoint::default() }).unwrap();
        disk.bytes_written() - before
    };
    commit(Saved { whole: true, ..Saved::default() });
    let queue = |step: usize| bytes[100 * step..][..30_000].to_vec();
    let saved = |step| Saved { head: queue(step), whole: false, rows: [(vec![1], Some(queue(step)))].into() };
    let costs: Vec<u64> = (0..30).map(|step| commit(saved(step))).collect();
    // Each file gets the 100 new bytes of two checkpoints, for the head and for the row.
    assert!(costs[2..].iter().all(|cost| *cost < 600), "{costs:?}");
}

#[test]
fn only_changes_are_written_and_the_files_stay_small() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    let mut store = open(&disk, folder.path()).unwrap();
    let mut commit = |keys: std::ops::Range<u8>, whole| {
        let (rows, before) = (keys.map(|key| (vec![key], Some(vec![key; 100]))).collect(), disk.bytes_written());
        let operators = [("t".into(), Saved { head: Vec::new(), whole, rows })].into();
        store.commit(Checkpoint { operators, ..Checkpoint::default() }).unwrap();
        disk.bytes_written() - before
    };
    let size = commit(0..100, true) / 2;
    let costs: Vec<u64> = (0..600).map(|n| (n % 100) as u8).map(|key| commit(key..key + 1, false)).collect();
    assert!(costs.iter().filter(|cost| **cost > 300).count() <= 6 && costs.iter().sum::<u64>() < 600 * 400);
    assert!(fs::metadata(folder.path().join("checkpoint.a")).unwrap().len() < 5 * size);
}
