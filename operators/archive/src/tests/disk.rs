//! The writer and the reader, on disks that fail and files that rot.

use super::read;
use crate::writer::{Position, Retention, Writer};
use crate::{Folder, Rows, Span};
use dsm_harness::{Fault, FaultyDisk};
use dsm_runtime::{Field, Result, Schema, Type, Value};
use std::cell::RefCell;
use std::fs;
use std::ops::Range;
use std::sync::Arc;

/// Starts a segment every three blocks.
const ROLLING: Retention = Retention { age: Some(8 * 30_000), size: None };

/// Blocks of ten tuples, a second apart.
fn blocks(range: Range<u64>) -> Vec<Arc<Rows>> {
    let schema = Schema::new([Field::new("n", Type::Int)]).unwrap();
    let block = |block: u64| {
        let mut rows = Rows::new(block * 10, &schema);
        (block as i64 * 10..).take(10).for_each(|n| _ = rows.write(n * 1000).push(&Value::Int(n * n)));
        Arc::new(rows)
    };
    range.map(block).collect()
}

fn tuples(range: Range<u64>) -> Vec<(u64, Vec<u8>)> {
    let blocks = blocks(range);
    blocks.iter().flat_map(|rows| rows.iter().map(|(number, tuple)| (number, tuple.bytes().to_vec()))).collect()
}

fn open(folder: &Folder) -> Writer {
    Writer::open(folder.clone(), &|_, _| {}).unwrap()
}

fn filled(count: u64) -> (tempfile::TempDir, Folder) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path());
    let mut writer = open(&folder);
    writer.append(&blocks(0..count), ROLLING).and_then(|()| writer.close()).unwrap();
    (scratch, folder)
}

/// Appends, crashes, goes back to a checkpoint and appends again. `safe` is how many tuples have been promised.
fn life(folder: &Folder, safe: &mut u64) -> Result<()> {
    let mut writer = Writer::open(folder.clone(), &|_, _| {})?;
    for range in [0..2, 2..4] {
        writer.append(&blocks(range), ROLLING)?;
        *safe = writer.next();
    }
    let checkpoint = Position { run: writer.run(), next: writer.next() };
    writer.append(&blocks(4..8), ROLLING)?;
    drop(writer);
    let mut writer = Writer::open(folder.clone(), &|_, _| {})?;
    writer.go_back(checkpoint, &|_, _| {})?;
    assert_eq!(read(folder, Span::ALL), (tuples(0..4), vec![]));
    writer.append(&blocks(4..8), ROLLING)?;
    *safe = writer.next();
    writer.close()
}

/// Runs `test` with each fault at each step, until a run ends before its fault.
fn at_each_step(test: impl Fn(&FaultyDisk, &Folder, u64) -> u64) {
    for fault in Fault::ALL {
        for step in 0.. {
            let (scratch, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
            disk.fail_at(step, fault);
            println!("{fault:?} at step {step}");
            if test(&disk, &Folder { disk: Arc::new(disk.clone()), path: scratch.path().into() }, step) <= step {
                assert!(step > 10);
                break;
            }
        }
    }
}

#[test]
fn a_power_cut_after_any_fault_leaves_a_prefix_with_all_that_was_synced() {
    at_each_step(|disk, folder, seed| {
        let mut safe = 0;
        drop(life(folder, &mut safe));
        let steps = disk.steps();
        disk.power_cut_seeded(seed);
        let mut writer = open(folder);
        assert!(writer.next() >= safe);
        assert_eq!(read(folder, Span::ALL), (tuples(0..writer.next() / 10), vec![]));
        writer.append(&blocks(0..9), ROLLING).and_then(|()| writer.close()).unwrap();
        assert_eq!(read(folder, Span::ALL), (tuples(0..9), vec![]));
        assert_eq!(folder.verify().unwrap(), (90, vec![]));
        steps
    });
}

#[test]
fn a_write_that_failed_at_any_step_can_be_tried_again() {
    at_each_step(|disk, folder, _| {
        let mut writer = open(folder);
        for end in [1, 2, 5, 8] {
            if writer.append(&blocks(0..end), ROLLING).is_err() {
                disk.mend();
                writer.append(&blocks(0..end), ROLLING).unwrap();
            }
        }
        let steps = disk.steps();
        disk.power_cut();
        assert_eq!(read(folder, Span::ALL), (tuples(0..8), vec![]));
        assert_eq!(folder.verify().unwrap(), (80, vec![]));
        steps
    });
}

#[test]
fn any_flipped_byte_is_reported_and_costs_at_most_its_block() {
    let (_scratch, folder) = filled(7);
    let path = &folder.segments().unwrap()[1].path;
    let whole = fs::read(path).unwrap();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        fs::write(path, bytes).unwrap();
        let (found, losses) = read(&folder, Span::ALL);
        let lost = (3..6).find(|block| found.iter().all(|(number, _)| number / 10 != *block));
        let mut expected = tuples(0..7);
        expected.retain(|(number, _)| Some(number / 10) != lost);
        assert_eq!((found, losses.len()), (expected, lost.iter().len()), "byte {at}");
        if let Some(block) = lost {
            assert!(
                losses[0].contains(&format!("lost to damage: numbers {block}0 to {block}9, after 1970")),
                "{losses:?}"
            );
        }
        assert!(folder.verify().unwrap().1[0].contains("are damaged"), "byte {at}");
    }
}

#[test]
fn a_tail_torn_anywhere_is_cut_back_reported_and_kept() {
    let (_scratch, folder) = filled(2);
    let name = folder.segments().unwrap()[0].path.file_name().unwrap().to_owned();
    let whole = fs::read(folder.path.join(&name)).unwrap();
    let mut ends = Vec::new();
    for size in (1..whole.len()).step_by(3) {
        let (scratch, warnings) = (tempfile::tempdir().unwrap(), RefCell::new(0));
        let folder = Folder::new(scratch.path());
        fs::write(scratch.path().join(&name), &whole[..size]).unwrap();
        let torn = !folder.verify().unwrap().1.is_empty();
        let next = Writer::open(folder.clone(), &|_, _| *warnings.borrow_mut() += 1).unwrap().next();
        assert_eq!(folder.verify().unwrap(), (next, vec![]));
        let kept = fs::read_dir(scratch.path()).unwrap().map(|entry| entry.unwrap().path());
        let kept = kept.filter(|path| path.extension().is_some_and(|kind| kind == "torn" || kind == "damaged"));
        let kept: Vec<Vec<u8>> = kept.map(|path| fs::read(path).unwrap()).collect();
        assert!(!torn || warnings.take() == 1 && whole[..size].ends_with(&kept[0]), "size {size}");
        ends.push(next);
    }
    ends.dedup();
    assert_eq!(ends, [0, 10, 20]);
}

#[test]
fn a_span_unpacks_only_the_blocks_that_it_touches() {
    let (_scratch, folder) = filled(20);
    let span = Span::new(Some(79_000), Some(100_000)).unwrap();
    assert_eq!(read(&folder, span), (tuples(7..10), vec![]));
    assert_eq!(folder.starts_after(span).unwrap(), None);
    assert!(folder.starts_after(Span::new(Some(-1), None).unwrap()).unwrap().is_some());
}

#[test]
fn retention_deletes_the_oldest_but_nothing_needed_or_damaged() {
    let (scratch, folder) = filled(20);
    let mut writer = open(&folder);
    let mut retire = |age, size, needed| {
        writer.retire(Retention { age, size }, 200_000, needed, &|_, _| {}).unwrap();
        folder.numbers().unwrap()
    };
    assert_eq!(retire(Some(100_000), None, 45), 30..200);
    assert_eq!(retire(Some(100_000), None, u64::MAX), 90..200);
    let size = folder.info().unwrap().bytes;
    assert_eq!(retire(None, Some(size), 0), 90..200);
    assert_eq!(retire(None, Some(size - 1), 0), 120..200);
    fs::write(&folder.segments().unwrap()[0].path, "rot").unwrap();
    assert_eq!(retire(None, Some(1), u64::MAX), 180..200);
    assert_eq!(fs::read(scratch.path().join("00000000000000000120.1.damaged")).unwrap(), b"rot");
}

#[test]
fn an_archive_that_retention_has_emptied_keeps_its_numbers() {
    let (_scratch, folder) = filled(4);
    let mut writer = open(&folder);
    writer.append(&blocks(4..5), ROLLING).unwrap();
    let checkpoint = Position { run: writer.run(), next: 50 };
    for (needed, left) in [(49, 40..50), (50, 50..50), (50, 50..50)] {
        writer.retire(ROLLING, 1_000_000, needed, &|_, _| {}).unwrap();
        assert_eq!(folder.numbers().unwrap(), left);
    }
    let unheard = |_, warning| panic!("{warning}");
    for _ in 0..2 {
        drop(writer);
        assert_eq!(folder.verify().unwrap(), (0, vec![]));
        writer = Writer::open(folder.clone(), &unheard).unwrap();
        assert_eq!(writer.go_back(checkpoint, &unheard).unwrap(), 50);
    }
    writer.append(&blocks(5..7), ROLLING).unwrap();
    writer.retire(ROLLING, 70_000, u64::MAX, &unheard).unwrap();
    assert_eq!(read(&folder, Span::ALL), (tuples(5..7), vec![]));
}

#[test]
fn a_stamp_from_the_far_future_is_kept_no_longer_than_its_neighbours() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut all) = (Folder::new(scratch.path()), blocks(0..20));
    let mut stray = Rows::new(0, &all[0].schema);
    (0..10).for_each(|n| _ = stray.write(if n == 5 { 1 << 42 } else { n * 1000 }).push(&Value::Int(n)));
    all[0] = Arc::new(stray);
    let mut writer = open(&folder);
    for (block, rows) in (1..).zip(all) {
        writer.set_wall(block * 10_000);
        writer.append(&[rows], ROLLING).unwrap();
    }
    let oldest = fs::File::open(&folder.segments().unwrap()[0].path).unwrap();
    let mut retire = |written| {
        oldest.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(written)).unwrap();
        writer.retire(Retention { age: Some(100_000), size: None }, 200_000, u64::MAX, &|_, _| {}).unwrap();
        folder.numbers().unwrap()
    };
    assert_eq!(retire(150), 0..200);
    assert_eq!(retire(40), 100..200);
}

#[test]
fn a_checkpoint_never_cuts_what_another_run_wrote() {
    let (_scratch, folder) = filled(2);
    let (mut writer, warnings) = (open(&folder), RefCell::new(Vec::new()));
    let position = Position { run: writer.run(), next: 10 };
    assert_eq!(writer.go_back(position, &|kind, _| warnings.borrow_mut().push(kind)).unwrap(), 20);
    assert_eq!(warnings.take(), ["not cut back"]);
    assert_eq!(read(&folder, Span::ALL).0, tuples(0..2));
}

#[test]
fn writing_goes_on_after_the_open_segment_or_the_folder_has_been_deleted() {
    let (_scratch, folder) = filled(0);
    let mut writer = open(&folder);
    writer.append(&blocks(0..1), ROLLING).unwrap();
    fs::remove_file(&folder.segments().unwrap()[0].path).unwrap();
    writer.append(&blocks(1..2), ROLLING).unwrap();
    assert_eq!(read(&folder, Span::ALL), (tuples(1..2), vec![]));
    fs::remove_dir_all(&folder.path).unwrap();
    writer.append(&blocks(2..3), ROLLING).unwrap();
    assert_eq!(read(&folder, Span::ALL), (tuples(2..3), vec![]));
    assert!(Writer::open(folder, &|_, _| {}).is_err());
}
