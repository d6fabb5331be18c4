//! Follows the steps of a join. It reads the table and changes nothing there, so all rules of one event see the same.

use super::frame::Frame;
use super::rows::{EventQueue, INSTANCE, Instance, Object, Row, write_key};
use crate::program::{Access, Age, Branch, JoinStep};
use dsm_runtime::state::{Id, Table};
use dsm_runtime::tuple::key_cells;

pub struct Search<'a> {
    pub table: &'a Table<Row>,
    pub branch: &'a Branch,
    pub frame: &'a mut Frame,
    pub key: &'a mut Vec<u8>,
    /// The turn of the event that set it off.
    pub turn: u64,
    /// The index that this event was just stored in, and its row.
    pub stored: Option<(u64, Id)>,
    /// How many more candidates it may try.
    pub fuel: &'a mut usize,
}

/// Takes each result, and gives whether to look for more.
type Found<'f, 'a> = &'f mut dyn FnMut(&mut Search<'a>) -> bool;

impl<'a> Search<'a> {
    /// Gives whether it went through to the end.
    #[inline(always)]
    pub fn join(&mut self, steps: &[JoinStep], found: Found<'_, 'a>) -> bool {
        match steps {
            [] => found(self),
            [step, rest @ ..] if step.negation.is_none() => self.candidates(step, rest, found),
            [step, rest @ ..] => self.negate(step, rest, found),
        }
    }

    fn negate(&mut self, step: &JoinStep, rest: &[JoinStep], found: Found<'_, 'a>) -> bool {
        let twins = step.negation.as_deref().unwrap_or_default();
        let is_matched =
            |times: &[super::rows::Times]| twins.iter().any(|&twin| times[twin].turn() == times[step.atom].turn());
        if self.candidates(step, &[], &mut |search| is_matched(&search.frame.times)) {
            self.join(rest, found)
        } else {
            *self.fuel > 0
        }
    }

    /// The action whose id the anchor holds.
    pub fn instance(&mut self) -> Option<&'a Instance> {
        let table = self.table;
        let id = &self.frame.slots[self.branch.anchor?.slot];
        if let Row::Instance(instance) = table.get(table.find(write_key(self.key, INSTANCE, id))?) {
            Some(instance)
        } else {
            None
        }
    }

    fn candidates(&mut self, step: &JoinStep, rest: &[JoinStep], found: Found<'_, 'a>) -> bool {
        let table = self.table;
        let id = match (&step.access, self.stored) {
            (Access::Facts(digest), _) => {
                let facts =
                    self.instance().and_then(|instance| instance.facts.iter().find(|(known, _)| known == digest));
                return facts.is_none_or(|(_, queue)| self.scan(queue, step, rest, found));
            }
            (Access::Queue(index, _), Some((digest, id))) if digest == index.digest => Some(id),
            (
                Access::Queue(index, _) | Access::Instances(index) | Access::Object(index) | Access::Objects(index),
                _,
            ) => table.find(self.frame.key(self.branch, index, self.key)),
        };
        match (&step.access, id.map(|id| table.get(id))) {
            (Access::Queue(_, queue), Some(Row::Events(events))) => {
                self.scan(&events.queues[*queue], step, rest, found)
            }
            (_, Some(Row::Object(object))) => self.versions(object, step, rest, found),
            (Access::Instances(_), Some(Row::Members(ids))) => ids.values().all(|id| {
                self.branch.anchor.iter().for_each(|anchor| self.frame.slots[anchor.slot].clone_from(id));
                self.join(rest, found)
            }),
            (_, Some(Row::Members(keys))) => {
                keys.iter().all(|(serial, key)| match table.find(key).map(|id| table.get(id)) {
                    // An object that was dropped for want of memory is still listed, and its key may have a new one.
                    Some(Row::Object(object)) if object.serial == *serial => self.versions(object, step, rest, found),
                    _ => true,
                })
            }
            _ => true,
        }
    }

    fn versions(&mut self, object: &Object, step: &JoinStep, rest: &[JoinStep], found: Found<'_, 'a>) -> bool {
        let queues = [&object.past, &object.current];
        queues[usize::from(step.age == Age::Current)..].iter().all(|queue| self.scan(queue, step, rest, found))
    }

    #[inline(always)]
    fn scan(&mut self, queue: &EventQueue, step: &JoinStep, rest: &[JoinStep], found: Found<'_, 'a>) -> bool {
        let (oldest, newest) = match step.age {
            Age::Any | Age::Current => (0, u64::MAX),
            Age::UpToTrigger => (0, self.turn),
            Age::BeforeTrigger => (0, self.turn - 1),
            Age::Same => (self.frame.times[step.atom].turn(), self.frame.times[step.atom].turn()),
        };
        for (times, cells) in queue.iter() {
            if *self.fuel == 0 {
                return false;
            }
            *self.fuel -= 1;
            let fits = (oldest..=newest).contains(&times.turn())
                && step.distinct_from.iter().all(|&other| self.frame.times[other].turn() != times.turn())
                && self.frame.admits(self.branch, step.atom, &step.filter, times, key_cells(cells));
            if fits && !self.join(rest, found) {
                return false;
            }
        }
        true
    }
}
