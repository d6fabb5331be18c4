//! Checkpoints as the records of a compacted topic. `docs/formats.md` has the layout.

use dsm_connectors::kafka::Cursor;
use dsm_runtime::state::{Checkpoint, Saved};
use dsm_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

/// The first byte of every key.
const VERSION: u8 = 1;
/// A larger value is cut into several records.
const CHUNK_BYTES: usize = 512 << 10;

/// How far each input topic has been read.
pub(super) type Offsets = BTreeMap<String, Cursor>;

/// What a value is.
#[derive(Serialize, Deserialize)]
enum Name<'a> {
    /// Marks where an instance took over.
    InboxReader,
    /// The description, as JSON.
    Network,
    Offsets,
    Head(&'a str),
    Row(&'a str, &'a [u8]),
}

impl Name<'_> {
    fn key(&self, chunk: usize) -> Result<Vec<u8>> {
        // In big-endian, a value's chunks sort in their order.
        Ok(postcard::to_stdvec(&(VERSION, self, (chunk as u32).to_be_bytes()))?)
    }
}

/// Takes the key and the value of a record to write. No value is a tombstone.
pub(super) type Write<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);

/// What one partition of the topic holds, as far as is needed to write only what differs. After a transaction has failed,
/// it is of no more use.
#[derive(Default)]
pub(super) struct Changelog {
    /// The records that were read, until the first checkpoint has been compared with them.
    read: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The values that are not rows, as last written, by their first key.
    heads: HashMap<Vec<u8>, Vec<u8>>,
    /// How many chunks a value has, if it has several, by its first key.
    chunks: HashMap<Vec<u8>, usize>,
}

impl Changelog {
    pub fn claim_key() -> Result<Vec<u8>> {
        Name::InboxReader.key(0)
    }

    /// Takes the next record of the partition, other than a claim.
    pub fn read(&mut self, key: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.read.insert(key.into(), value.into()),
            None => self.read.remove(key),
        };
    }

    /// The state that the records add up to.
    pub fn state(&self) -> Result<(Option<Checkpoint>, Offsets)> {
        let (mut network, mut offsets, mut operators) = (Vec::new(), Vec::new(), BTreeMap::<String, Saved>::new());
        for (key, chunk) in &self.read {
            if key.first() != Some(&VERSION) {
                return Err(Error::new("it holds records of a newer dsm, or of another program"));
            }
            let (_, name): (u8, Name<'_>) = postcard::from_bytes(key)?;
            let value = match name {
                Name::InboxReader => continue,
                Name::Network => &mut network,
                Name::Offsets => &mut offsets,
                Name::Head(operator) => &mut operators.entry(operator.into()).or_default().head,
                Name::Row(operator, key) => {
                    let rows = &mut operators.entry(operator.into()).or_default().rows;
                    rows.entry(key.into()).or_default().get_or_insert_default()
                }
            };
            value.extend_from_slice(chunk);
        }
        if self.read.is_empty() {
            return Ok((None, Offsets::new()));
        }
        operators.values_mut().for_each(|saved| saved.whole = true);
        let network = serde_json::from_slice(&network)
            .map_err(|error| Error::new(format!("the saved network is unreadable: {error}")))?;
        Ok((Some(Checkpoint { network, operators }), postcard::from_bytes(&offsets)?))
    }

    /// Writes what a checkpoint changes. The first is whole, and after it no operator starts afresh or goes.
    pub fn write(&mut self, checkpoint: &Checkpoint, offsets: &Offsets, write: Write<'_>) -> Result<()> {
        if self.heads.is_empty() {
            let network = serde_json::to_vec(&checkpoint.network).map_err(|error| Error::new(error.to_string()))?;
            self.put(&Name::Network, Some(&network), write)?;
        }
        self.put_head(&Name::Offsets, &postcard::to_stdvec(offsets)?, write)?;
        for (operator, Saved { head, whole, rows }) in &checkpoint.operators {
            if self.put_head(&Name::Head(operator), head, write)? && *whole {
                return Err(Error::outage(format!("the state of `{operator}` has started afresh")));
            }
            rows.iter().try_for_each(|(key, row)| self.put(&Name::Row(operator, key), row.as_deref(), write))?;
        }
        std::mem::take(&mut self.read).into_keys().for_each(|stale| write(&stale, None));
        Ok(())
    }

    /// Gives whether an earlier checkpoint had it.
    fn put_head(&mut self, name: &Name<'_>, value: &[u8], write: Write<'_>) -> Result<bool> {
        let before = self.heads.insert(name.key(0)?, value.into());
        if before.as_deref() != Some(value) {
            self.put(name, Some(value), write)?;
        }
        Ok(before.is_some())
    }

    fn put(&mut self, name: &Name<'_>, value: Option<&[u8]>, write: Write<'_>) -> Result<()> {
        let first = name.key(0)?;
        let count = value.map_or(0, |value| value.len().div_ceil(CHUNK_BYTES).max(1));
        let before = if count > 1 { self.chunks.insert(first.clone(), count) } else { self.chunks.remove(&first) };
        for at in 0..count.max(before.unwrap_or(1)) {
            let key = if at == 0 { &first } else { &name.key(at)? };
            let rest = value.filter(|_| at < count).map(|value| &value[at * CHUNK_BYTES..]);
            let chunk = rest.map(|rest| &rest[..rest.len().min(CHUNK_BYTES)]);
            if self.read.remove(key).is_none_or(|there| Some(&there[..]) != chunk) {
                write(key, chunk);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dsm_runtime::state::{MemoryStore, StateStore};

    type Topic = Vec<(Vec<u8>, Option<Vec<u8>>)>;

    fn reopen(topic: &Topic) -> Changelog {
        let mut changelog = Changelog::default();
        topic.iter().for_each(|(key, value)| changelog.read(key, value.as_deref()));
        changelog
    }

    fn append(changelog: &mut Changelog, checkpoint: &Checkpoint, offsets: &Offsets, topic: &mut Topic) {
        changelog.write(checkpoint, offsets, &mut |key, value| topic.push((key.into(), value.map(Vec::from)))).unwrap();
    }

    #[test]
    fn agrees_with_a_store_in_memory_through_chunks_removals_and_restarts() {
        for seed in 0..6 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut topic = Topic::new();
            let mut twin = MemoryStore::default();
            let mut changelog = Changelog::default();
            let mut names = &["a", "b"][..];
            for step in 0..12 {
                let whole = step == 0 || random.u8(..4) == 0;
                if whole {
                    (changelog, names) = (reopen(&topic), &["a", "b"][..random.usize(1..=2)]);
                }
                let value = |random: &mut fastrand::Rng| {
                    vec![random.u8(..2); [0, 3, 3, CHUNK_BYTES, 2 * CHUNK_BYTES + 1][random.usize(..5)]]
                };
                let mut saved = || {
                    let mut row = |_| (vec![random.u8(..4)], (whole || random.bool()).then(|| value(&mut random)));
                    Saved { rows: (0..3).map(&mut row).collect(), whole, head: value(&mut random) }
                };
                let operators = names.iter().map(|name| (name.to_string(), saved())).collect();
                let checkpoint = Checkpoint { operators, ..Checkpoint::default() };
                let offsets = Offsets::from([("t".into(), Cursor { offset: step, taken: 0 })]);
                append(&mut changelog, &checkpoint, &offsets, &mut topic);
                twin.commit(checkpoint).unwrap();
                assert!(reopen(&topic).state().unwrap() == (twin.load().unwrap(), offsets), "seed {seed}, step {step}");
            }
        }
    }

    #[test]
    fn version_1_is_read_and_a_restored_state_is_not_written_again() {
        let record = |key: &[u8], value: &[u8]| (key.to_vec(), Some(value.to_vec()));
        let mut topic = vec![
            record(b"\x01\x01\0\0\0\0", b"{}"),
            record(b"\x01\x02\0\0\0\0", b"\x01\x01t\x0e\x02"),
            record(b"\x01\x03\x01a\0\0\0\0", b"head"),
            record(b"\x01\x04\x01a\x01k\0\0\0\0", b"row"),
        ];
        let mut changelog = reopen(&topic);
        let (Some(checkpoint), offsets) = changelog.state().unwrap() else { panic!("no state") };
        assert_eq!(offsets["t"], Cursor { offset: 7, taken: 2 });
        let rows = [(b"k".to_vec(), Some(b"row".to_vec()))].into();
        assert_eq!(checkpoint.operators["a"], Saved { head: b"head".to_vec(), whole: true, rows });
        append(&mut changelog, &checkpoint, &offsets, &mut topic);
        assert_eq!(topic.len(), 5, "only the description, which is now spelt out");

        topic.push(record(b"\x02", b""));
        assert!(reopen(&topic).state().unwrap_err().to_string().contains("newer dsm"));
    }
}
