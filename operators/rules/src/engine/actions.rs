//! The life of an action. It has one outcome, makes each mark and starts each step once, and does neither after its end.

use super::frame::cell_at;
use super::inspect::Inspector;
use super::rows::{DUE, FAILURES, INSTANCE, Instance, Row, SubAction, Times, write_key};
use super::{Evaluation, pack};
use crate::program::{Action, Branch, EventKind, EventOrigin, Operand, Phase, Start};
use dsm_runtime::Value;
use dsm_runtime::state::Id;
use dsm_runtime::tuple::{Cell, tag};

/// How many failed actions `inspect` shows.
const RECENT_FAILURES: usize = 20;
pub const NULL: &[u8] = &[tag::NULL];

pub fn bytes_of(cell: Cell<'_>) -> Vec<u8> {
    [&[cell.tag], cell.payload].concat()
}

impl Evaluation<'_> {
    /// It holds the time, so that a run without saved state repeats no id of an earlier one.
    pub(super) fn id(&self, number: u64) -> String {
        format!("{:04x}-{:x}-{number}", self.memory.tag, self.out.now())
    }

    fn find_instance(&mut self, id: &[u8]) -> Option<Id> {
        self.table.find(write_key(&mut self.memory.key, INSTANCE, id))
    }

    pub(super) fn instance_mut(&mut self, id: &[u8]) -> Option<&mut Instance> {
        let id = self.find_instance(id)?;
        if let Row::Instance(instance) = self.table.get_mut(id) { Some(instance) } else { None }
    }

    fn running(&mut self, id: &[u8]) -> Option<&mut Instance> {
        self.instance_mut(id).filter(|instance| instance.ended.is_none())
    }

    /// `parent` is empty for an action that is no other's step.
    pub(super) fn start(&mut self, branch: &Branch, start: &Start, parent: &[u8]) {
        let action = &self.program.actions[start.action];
        let serial = self.memory.counters.actions + 1;
        let now = self.now;
        let mut id = Vec::new();
        pack(&mut id, &Value::text(self.id(serial)));
        let mut cells = id.clone();
        self.memory.frame.append(branch, &start.values, &mut cells);
        let parameters = id.len()..cells.len();
        if parent.is_empty() {
            // One that ends at once gives its row back at once, and may be what frees others.
            if !(if action.branches.is_empty() { self.is_below(9) } else { self.has_room() }) {
                return;
            }
            cells.extend([tag::NULL; 2]);
        } else {
            let is_new = |parent: &&mut Instance| parent.steps.iter().all(|step| step.label != start.label);
            let Some(Instance { steps, .. }) = self.running(parent).filter(is_new) else { return };
            let label = start.label.clone();
            let name = action.name.clone();
            steps.push(SubAction { label, action: name, id: id.clone(), started: now, outcome: None });
            cells.extend_from_slice(parent);
            pack(&mut cells, &Value::text(start.label.as_str()));
        }
        self.memory.counters.actions = serial;
        self.announce(action, Phase::Initiated, &cells, NULL);
        let refusal = action
            .change
            .and_then(|(state, change)| self.change(&self.program.states[state], change, &cells[parameters]).err());
        let row = self.table.entry(write_key(&mut self.memory.key, INSTANCE, &id));
        let instance = Instance { action: action.digest, serial, started: now, cells, ..Instance::default() };
        *self.table.get_mut(row) = Row::Instance(Box::new(instance));
        match refusal {
            Some(error) => self.fail(action, &id, error.reason()),
            None if action.branches.is_empty() => self.end(action, &id, Phase::Succeeded, NULL),
            None => {}
        }
    }

    fn announce(&mut self, action: &Action, phase: Phase, cells: &[u8], because: &[u8]) {
        self.memory.outbox.publish(
            self.program,
            action.kinds[phase as usize],
            Times::instant(self.now, 0),
            self.out,
            |all| {
                all.extend_from_slice(cells);
                all.extend_from_slice(because);
            },
        );
    }

    pub(super) fn fail(&mut self, action: &Action, id: &[u8], reason: &str) {
        let mut because = Vec::new();
        pack(&mut because, &Value::text(reason));
        self.out
            .reporter()
            .warn("action failed", || format!("`{}` failed: {reason}", crate::syntax::spelled(&action.name)));
        self.end(action, id, Phase::Failed, &because);
    }

    pub(super) fn end(&mut self, action: &Action, id: &[u8], phase: Phase, because: &[u8]) {
        let now = self.now;
        let Some(instance) = self.running(id).filter(|instance| instance.action == action.digest) else { return };
        instance.ended = Some(now);
        let cells = instance.cells.clone();
        let waits = std::mem::take(&mut instance.waits);
        self.cancel(waits);
        self.announce(action, phase, &cells, because);
        let inspector = Inspector { program: self.program, skew: self.memory.frame.skew };
        let tree = (phase == Phase::Failed).then(|| inspector.failure(self.table, id, cell_at(because, 0)).to_string());
        let parent = cell_at(&cells, 1 + action.parameters);
        if !parent.is_null() {
            let steps = self.instance_mut(&bytes_of(parent)).into_iter().flat_map(|parent| &mut parent.steps);
            if let Some(step) = steps.into_iter().find(|step| step.id == id) {
                step.outcome = Some((now, tree));
                return;
            }
        }
        if let Some(tree) = tree {
            let row = self.table.entry(&FAILURES.to_le_bytes());
            match self.table.get_mut(row) {
                Row::Failures(trees) => {
                    trees.truncate(RECENT_FAILURES - 1);
                    trees.push_front(tree);
                }
                row => *row = Row::Failures([tree].into()),
            }
        }
    }

    fn cancel(&mut self, waits: Vec<(i64, u32, u64)>) {
        for (due, rank, number) in waits {
            self.memory.outbox.chains.cancel(number);
            if let Some(row) = self.table.find(write_key(&mut self.memory.key, DUE, &due.to_le_bytes())) {
                self.withdraw(row, Some((rank, number)));
            }
        }
    }

    pub(super) fn mark(&mut self, branch: &Branch, index: usize, values: &[Operand], id: &[u8]) {
        let kind = &self.program.kinds[index];
        let mut cells = id.to_vec();
        self.memory.frame.append(branch, values, &mut cells);
        let is_new = |instance: &&mut Instance| instance.marks.iter().all(|(name, _)| *name != kind.name);
        let Some(instance) = self.running(id).filter(is_new) else { return };
        let taken = kind.columns[1..].iter().position(|column| column.name == "taken").map(|at| cell_at(&cells, at));
        instance.marks.push((kind.name.clone(), taken.and_then(|cell| cell.value(dsm_runtime::Type::Bool).as_bool())));
        self.memory
            .outbox
            .publish(self.program, index, Times::instant(self.now, 0), self.out, |all| all.extend_from_slice(&cells));
    }

    /// Notes an event with the action that it is about, and with that one's parent.
    pub(super) fn record(&mut self, kind: &EventKind, times: Times, cells: &[u8]) {
        let holders = match kind.origin {
            EventOrigin::Action(action, _) => [Some(1), Some(2 + self.program.actions[action].parameters)],
            EventOrigin::Mark => [Some(1), None],
            _ => return,
        };
        for id in holders.into_iter().flatten().map(|at| cell_at(cells, at)).filter(|id| !id.is_null()) {
            self.instance_mut(&bytes_of(id))
                .into_iter()
                .for_each(|instance| instance.facts_mut(kind.digest).push(times, cells));
        }
    }

    /// Lets an action go once its outcome has been offered to the rules, and none can ask for it later.
    pub(super) fn after(&mut self, action: &Action, phase: Phase, cells: &[u8]) {
        match (phase != Phase::Initiated)
            .then(|| self.find_instance(&bytes_of(cell_at(cells, 1))))
            .flatten()
            .map(|row| (row, action.linger))
        {
            Some((row, Some(linger))) => self.set_timer(row, 2 * (self.now + linger + 1)),
            Some((row, None)) => self.retire(row),
            None => {}
        }
    }

    pub(super) fn retire(&mut self, row: Id) {
        let Row::Instance(instance) = self.table.remove(row) else { return };
        instance.listings.iter().for_each(|key| self.remove_member(key, instance.serial));
        self.cancel(instance.waits);
    }
}
