use crate::{Fault, FaultyDisk};
use dsm_runtime::disk::*;
use std::fs;
use std::path::Path;

const FORMAT: Format = Format { name: "trial", magic: *b"dsm-test", version: 1 };
const RECORDS: [&str; 3] = ["first", "", "the third"];

fn write(disk: &dyn Disk, path: &Path, format: &Format) -> RecordWriter {
    let mut writer = RecordWriter::create(disk, path, format).unwrap();
    RECORDS.iter().for_each(|record| drop(writer.push(record.as_bytes())));
    writer.sync().unwrap();
    writer
}

fn entries(path: &Path) -> Vec<String> {
    let (mut reader, mut found) = (RecordReader::open(&RealDisk, path, &FORMAT).unwrap(), Vec::new());
    loop {
        match reader.read().unwrap() {
            Entry::Record(_, record) => found.push(String::from_utf8_lossy(record).into()),
            Entry::Damaged(range) => found.push(format!("damaged {range:?}")),
            Entry::Torn(range) => return [found, vec![format!("torn {range:?}")]].concat(),
            Entry::End => return found,
        }
    }
}

#[test]
fn any_cut_is_a_torn_tail_and_any_flip_costs_one_record() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("records");
    write(&RealDisk, &path, &FORMAT);
    let (bytes, starts) = (fs::read(&path).unwrap(), [0, 16, 33, 45, 66]);
    for at in 0..bytes.len() {
        let part = starts.iter().rposition(|&start| start <= at).unwrap();
        let (start, end) = (starts[part], starts[part + 1]);
        let before = RECORDS[..part.saturating_sub(1)].iter().map(|record| record.to_string());

        fs::write(&path, &bytes[..at]).unwrap();
        let torn = (at > start || at == 0).then(|| format!("torn {start}..{at}"));
        assert_eq!(entries(&path), before.clone().chain(torn).collect::<Vec<_>>());

        let mut flipped = bytes.clone();
        flipped[at] ^= 4;
        fs::write(&path, flipped).unwrap();
        let lost = format!("{} {start}..{end}", if part == 3 { "torn" } else { "damaged" });
        let after = RECORDS[part..].iter().map(|record| record.to_string());
        assert_eq!(entries(&path), before.chain([lost]).chain(after).collect::<Vec<_>>());
    }
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("records");
    write(&RealDisk, &path, &Format { version: 2, ..FORMAT });
    let error = RecordReader::open(&RealDisk, &path, &FORMAT).err().unwrap();
    assert!(error.to_string().contains("version 2 of the trial format"), "{error}");
}

#[test]
fn a_torn_write_can_be_tried_again_under_a_reader() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    let path = folder.path().join("records");
    let mut writer = write(&disk, &path, &FORMAT);
    let mut reader = RecordReader::open(&disk, &path, &FORMAT).unwrap();
    reader.seek(writer.push(b"more").unwrap());
    disk.fail_at(disk.steps(), Fault::Tear);
    assert!(writer.flush().is_err());
    assert_eq!(reader.read().unwrap(), Entry::Torn(66..74));
    writer.flush().unwrap();
    assert_eq!(reader.read().unwrap(), Entry::Record(66, b"more"));
    assert_eq!(reader.read().unwrap(), Entry::End);
}

#[test]
fn a_power_cut_loses_what_was_not_synced() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), FaultyDisk::default());
    let [kept, renamed, unnamed] = ["kept", "renamed", "unnamed"].map(|name| folder.path().join(name));
    let mut writer = write(&disk, &kept, &FORMAT);
    disk.sync_folder(folder.path()).unwrap();
    writer.push(b"unsynced").and_then(|_| writer.flush()).unwrap();
    write(&disk, &unnamed, &FORMAT);
    disk.rename(&kept, &renamed).unwrap();
    disk.power_cut();
    assert_eq!(disk.list(folder.path()).unwrap(), std::slice::from_ref(&kept));
    assert_eq!(entries(&kept), RECORDS);
    assert!(writer.sync().is_err());
}
