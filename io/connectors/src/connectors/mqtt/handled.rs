//! What a source remembers of its messages, so that it knows one that the broker sends again. It is the source's position.

use crate::delivery::digest;
use dsm_runtime::{Error, Result};
use rumqttc::Publish;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u8 = 1;
/// The most topics whose value is remembered.
const MAX_TOPICS: usize = 100_000;

/// A packet id, and two bytes of a hash of the topic and the payload, since a broker uses an id again.
type Mark = [u8; 4];
type TopicHash = [u8; 8];
type PayloadHash = [u8; 4];

fn mark(message: &Publish) -> Mark {
    let [id_low, id_high] = message.pkid.to_le_bytes();
    let [low, high, ..] = digest(&[message.topic.as_bytes(), &message.payload]).to_le_bytes();
    [id_low, id_high, low, high]
}

fn topic_hash(message: &Publish) -> TopicHash {
    digest(&[message.topic.as_bytes()]).to_le_bytes()
}

/// A message at QoS 1 or 2 whose acknowledgement the broker may not have had.
struct Receipt {
    mark: Mark,
    /// The serial numbers under which it first and last came. Both are 0 for one from an earlier run.
    first: u64,
    last: u64,
}

/// In a checkpoint, the topics that are owed follow it if there are any.
#[derive(Serialize, Deserialize)]
struct Position {
    version: u8,
    has_session: bool,
    marks: Vec<Mark>,
    values: Vec<(TopicHash, PayloadHash)>,
}

/// Which of the topics' values a position holds.
#[derive(Clone, Copy)]
pub(super) enum Values {
    All,
    /// Those that have changed since this was last asked for.
    Changed,
}

/// What a message is to the operators below its source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Novelty {
    New,
    /// A retained value that only those lack which this edit, or a later one, has added or reset.
    Repeat(u32),
    Known,
}

#[derive(Default)]
pub(super) struct Handled {
    receipts: Vec<Receipt>,
    /// The last payload of each topic.
    values: BTreeMap<TopicHash, PayloadHash>,
    changed: BTreeSet<TopicHash>,
    /// The topics that have not come since an edit added or reset an operator, each with the first such edit.
    owed: BTreeMap<TopicHash, u32>,
    /// The topics that have had a live message on this connection, so that their retained values can be no news.
    heard: BTreeSet<TopicHash>,
}

impl Handled {
    pub fn add_receipt(&mut self, serial: u64, message: &Publish) {
        self.receipts.push(Receipt { mark: mark(message), first: serial, last: serial });
    }

    /// Whether this message has come before. If so, its receipt is kept until this copy has been acknowledged.
    pub fn note_redelivery(&mut self, serial: u64, message: &Publish) -> bool {
        if !message.dup {
            return false;
        }
        let mark = mark(message);
        let receipt = self.receipts.iter_mut().find(|receipt| receipt.mark == mark);
        receipt.map(|receipt| receipt.last = serial).is_some()
    }

    /// The broker will not send the messages with these serial numbers again.
    pub fn forget(&mut self, serials: &std::ops::RangeInclusive<u64>) {
        self.receipts.retain(|receipt| !serials.contains(&receipt.last));
    }

    /// Notes a message as it comes. Gives whether it is a retained one that a live one has superseded.
    pub fn note_arrival(&mut self, message: &Publish, was_kept: bool) -> bool {
        if !message.retain && !was_kept && self.heard.len() < MAX_TOPICS {
            self.heard.insert(topic_hash(message));
        }
        message.retain && self.heard.contains(&topic_hash(message))
    }

    pub fn note_disconnection(&mut self) {
        self.heard.clear();
    }

    /// Notes a message that the source takes.
    pub fn judge(&mut self, message: &Publish, is_superseded: bool) -> Novelty {
        let topic = topic_hash(message);
        let owed = self.owed.remove(&topic);
        self.changed.extend(owed.map(|_| topic));
        if !is_superseded && (self.note_value(message) || !message.retain) {
            return Novelty::New;
        }
        owed.map_or(Novelty::Known, Novelty::Repeat)
    }

    /// Gives whether the payload differs from its topic's last.
    fn note_value(&mut self, message: &Publish) -> bool {
        let topic = topic_hash(message);
        let hash = digest(&[&message.payload]);
        let payload = ((hash ^ (hash >> 32)) as u32).to_le_bytes();
        if self.values.len() >= MAX_TOPICS && !self.values.contains_key(&topic) {
            return true;
        }
        let is_new = self.values.insert(topic, payload) != Some(payload);
        if is_new {
            self.changed.insert(topic);
        }
        is_new
    }

    /// Takes over the receipts of a source that is leaving, and hands over its own messages as it does.
    pub fn inherit_receipts(&mut self, leaver: &Self) {
        self.receipts.extend(leaver.receipts.iter().map(|receipt| Receipt { first: 0, ..*receipt }));
    }

    /// The operators of this edit lack all the values. Gives whether there are any.
    pub fn owe_values(&mut self, edit: u32) -> bool {
        for topic in self.values.keys() {
            self.owed.entry(*topic).and_modify(|first| *first = edit.min(*first)).or_insert(edit);
        }
        !self.values.is_empty()
    }

    pub fn inherit_values(&mut self, leaver: &Self) {
        self.values.extend(&leaver.values);
        self.owed.extend(&leaver.owed);
        self.heard.extend(&leaver.heard);
    }

    /// `waiting` is the serial number of the first message that the source has yet to take.
    pub fn position(&mut self, waiting: u64, has_session: bool, which: Values) -> Result<Vec<u8>> {
        let taken = self.receipts.iter().filter(|receipt| receipt.first < waiting);
        let marks = taken.map(|receipt| receipt.mark).collect();
        let values = match which {
            Values::All => self.values.iter().map(|(topic, payload)| (*topic, *payload)).collect(),
            Values::Changed => {
                let changed = std::mem::take(&mut self.changed).into_iter();
                changed.filter_map(|topic| Some((topic, *self.values.get(&topic)?))).collect()
            }
        };
        let position = postcard::to_stdvec(&Position { version: VERSION, has_session, marks, values })?;
        let adds_owed = matches!(which, Values::All) && !self.owed.is_empty();
        Ok(if adds_owed { postcard::to_extend(&self.owed, position)? } else { position })
    }

    /// Takes in a position, which follows any that it was given before. Gives whether the broker had a session then.
    pub fn restore(&mut self, position: &[u8]) -> Result<bool> {
        if position.is_empty() {
            return Ok(false);
        }
        let read = postcard::take_from_bytes::<Position>(position).ok().filter(|(read, _)| read.version == VERSION);
        let (position, owed) = read.ok_or_else(|| Error::new("its saved position is garbled, or from a newer dsm"))?;
        for (topic, _) in &position.values {
            self.owed.remove(topic);
        }
        if !owed.is_empty() {
            self.owed = postcard::from_bytes(owed)?;
        }
        self.receipts.retain(|receipt| receipt.last > 0);
        self.receipts.extend(position.marks.into_iter().map(|mark| Receipt { mark, first: 0, last: 0 }));
        self.values.extend(position.values);
        Ok(position.has_session)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rumqttc::QoS;

    fn message(pkid: u16, payload: &str, dup: bool) -> Publish {
        Publish { pkid, dup, ..Publish::new("a", QoS::AtLeastOnce, payload.as_bytes()) }
    }

    #[test]
    fn only_a_copy_of_what_was_taken_and_is_unsettled_is_a_redelivery() {
        let mut before = Handled::default();
        (1..=3).for_each(|n| before.add_receipt(n.into(), &message(n, "ON", false)));
        before.forget(&(1..=1));
        let mut after = Handled::default();
        assert!(after.restore(&before.position(3, true, Values::Changed).unwrap()).unwrap());
        assert!(after.note_redelivery(1, &message(2, "ON", true)));
        for (pkid, payload, dup) in [(1, "ON", true), (3, "ON", true), (2, "OFF", true), (2, "ON", false)] {
            assert!(!after.note_redelivery(2, &message(pkid, payload, dup)), "{pkid} {payload} {dup}");
        }
    }

    #[test]
    fn a_value_is_owed_from_the_first_edit_that_lacks_it_until_it_has_come() {
        let retained = Publish { retain: true, ..message(0, "ON", false) };
        let mut before = Handled::default();
        assert_eq!(before.judge(&retained, false), Novelty::New);
        assert!(before.owe_values(2) && before.owe_values(3));
        let mut after = Handled::default();
        after.restore(&before.position(0, true, Values::All).unwrap()).unwrap();
        assert_eq!(after.judge(&retained, false), Novelty::Repeat(2));
        assert_eq!(after.judge(&retained, false), Novelty::Known);
        before.restore(&after.position(0, true, Values::Changed).unwrap()).unwrap();
        assert_eq!(before.judge(&retained, false), Novelty::Known);
    }

    #[test]
    fn the_journal_gets_only_the_values_that_changed() {
        let mut before = Handled::default();
        let mut after = Handled::default();
        assert!(!after.restore(&[]).unwrap());
        assert!(after.restore(&[9, 0, 0, 0]).is_err());
        assert!(before.note_value(&message(0, "ON", false)));
        for bytes in [16, 4] {
            let position = before.position(0, true, Values::Changed).unwrap();
            assert_eq!(position.len(), bytes);
            after.restore(&position).unwrap();
        }
        assert!(!after.note_value(&message(0, "ON", false)));
        assert!(after.note_value(&message(0, "OFF", false)));
    }
}
