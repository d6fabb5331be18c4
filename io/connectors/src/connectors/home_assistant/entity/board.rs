//! The latest state of a sink's entities, and what the broker has yet to be told.

use super::definition::{Entity, Family};
use dsm_runtime::{Error, Result};
use std::collections::{BTreeMap, VecDeque};

/// That of its position.
const VERSION: u8 = 1;
/// The most entities of one sink. A key that is garbage must not fill Home Assistant's registry.
pub(super) const MAX_ENTITIES: usize = 1000;
/// Past this many updates that wait, only the latest state of each entity is sent.
const MAX_WAITING: usize = 256;

pub(super) const ONLINE: &str = "online";
pub(super) const OFFLINE: &str = "offline";

/// A topic and a payload, for the broker to retain.
pub(super) type Publication = (String, String);

pub(super) struct Full;

/// It passes from a sink to the one that replaces it.
pub(super) struct Board {
    family: Family,
    entities: BTreeMap<u64, Entity>,
    /// Each state is sent, so that a short pulse of a binary sensor is seen.
    waiting: VecDeque<Publication>,
    /// Everything is to be sent, in place of what waits.
    owes_all: bool,
}

impl Board {
    pub fn new(family: Family) -> Self {
        Self { family, entities: BTreeMap::new(), waiting: VecDeque::new(), owes_all: true }
    }

    pub fn set_family(&mut self, family: &Family) {
        if self.family != *family {
            self.family = family.clone();
            self.owe_all();
        }
    }

    /// Its entities, for a checkpoint.
    pub fn position(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(VERSION, self.entities.values().collect::<Vec<_>>()))?)
    }

    pub fn restore(&mut self, position: &[u8]) -> Result<()> {
        let Ok((VERSION, entities)) = postcard::from_bytes::<(u8, Vec<Entity>)>(position) else {
            return Err(Error::new("its saved entities are garbled, or from a newer dsm"));
        };
        self.entities.extend(entities.into_iter().map(|entity| (entity.id, entity)));
        self.owe_all();
        Ok(())
    }

    pub fn update(&mut self, entity: Entity) -> Result<(), Full> {
        let old = self.entities.get(&entity.id);
        if old == Some(&entity) {
            return Ok(());
        }
        let is_new = old.is_none();
        if is_new && self.entities.len() >= MAX_ENTITIES {
            return Err(Full);
        }
        if self.entities.is_empty() || self.waiting.len() >= MAX_WAITING {
            self.owe_all();
        }
        if !self.owes_all {
            self.waiting.push_back((self.family.state_topic(&entity), entity.state.clone()));
            self.waiting.extend(is_new.then(|| self.family.announcement(&entity)));
        }
        self.entities.insert(entity.id, entity);
        Ok(())
    }

    pub fn owe_all(&mut self) {
        self.owes_all = true;
        self.waiting.clear();
    }

    pub fn owes_nothing(&self) -> bool {
        self.entities.is_empty() || (!self.owes_all && self.waiting.is_empty())
    }

    /// The states go first and the availability last, so that Home Assistant never shows what an earlier run had left. For
    /// the same reason, the entities stay unavailable until there is a state.
    pub fn take(&mut self) -> Vec<Publication> {
        if self.entities.is_empty() || !std::mem::take(&mut self.owes_all) {
            return self.waiting.drain(..).collect();
        }
        let states = self.entities.values().map(|entity| (self.family.state_topic(entity), entity.state.clone()));
        let announcements = self.entities.values().map(|entity| self.family.announcement(entity));
        states.chain(announcements).chain([(self.family.availability_topic(), ONLINE.into())]).collect()
    }
}
