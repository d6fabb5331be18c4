//! Fits the table to rules that have been edited. What belongs to an unchanged rule or state is found by its digest, and stays.

use super::Evaluation;
use super::actions::{NULL, bytes_of};
use super::frame::cell_at;
use super::outbox::pack_field;
use super::rows::{Row, split_key};
use crate::program::{Action, Destination, Phase, Program};
use dsm_runtime::state::Id;
use dsm_runtime::tuple::{Cell, key_cells};
use dsm_runtime::{Result, Type};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// An action's name, and the names and types of its parameters.
type Signature = (String, Vec<(String, Option<Type>)>);

/// What must be remembered of the rules that filled a table.
#[derive(Serialize, Deserialize)]
pub struct ProgramSummary {
    pub digest: u64,
    actions: BTreeMap<u64, Signature>,
    /// The actions' own rules.
    branches: BTreeSet<u64>,
}

impl ProgramSummary {
    pub fn of(program: &Program) -> Self {
        let parameters =
            |action| program.parameters(action).iter().map(|column| (column.name.clone(), column.ty)).collect();
        let actions = program.actions.iter().map(|action| (action.digest, (action.name.clone(), parameters(action))));
        let own = program.branches.iter().filter(|branch| branch.owner().is_some());
        Self { digest: program.digest, actions: actions.collect(), branches: own.map(|branch| branch.digest).collect() }
    }
}

impl Evaluation<'_> {
    #[cold]
    pub(super) fn follow_edit(&mut self, row: Id) -> Result<()> {
        self.table.remove(row);
        let Some(earlier) = self.memory.earlier.take() else { return Ok(()) };
        let program = self.program;
        let mut ids = Vec::new();
        let mut objects = Vec::new();
        let destinations =
            program.kinds.iter().flat_map(|kind| &kind.triggers).flat_map(|trigger| &trigger.destinations);
        let of_rules =
            destinations.map(|(Destination::Queue { index, .. } | Destination::Instances(index))| index.digest);
        let of_states =
            program.states.iter().flat_map(|state| state.indexes.iter().map(|index| index.0).chain([state.digest]));
        let known: BTreeSet<u64> = of_rules.chain(of_states).collect();
        for row in self.table.ids() {
            let key = self.table.key(row);
            let (digest, id) = split_key(self.table.key(row));
            match self.table.get(row) {
                Row::Instance(instance) if instance.ended.is_none() => ids.push(id.to_vec()),
                Row::Object(_) if known.contains(&digest) => objects.push(key.to_vec()),
                Row::Object(_) => {
                    self.out.reporter().warn("object dropped", || {
                        "a state was changed or removed, so its objects were dropped".into()
                    });
                    self.table.remove(row);
                }
                Row::Events(_) | Row::Members(_) if !known.contains(&digest) => drop(self.table.remove(row)),
                _ => {}
            }
        }
        objects.iter().for_each(|key| self.index_again(key));
        // All that cannot go on end together, so that none reacts to another's end.
        ids.retain(|id| self.can_go_on(id, &earlier));
        ids.iter().for_each(|id| self.catch_up(id, &earlier));
        self.drain()
    }

    fn index_again(&mut self, key: &[u8]) {
        let (Some(state), Some(row)) = (self.program.state(split_key(key).0), self.table.find(key)) else { return };
        let Row::Object(object) = self.table.get(row) else { return };
        let versions: Vec<Vec<u8>> =
            object.past.iter().chain(object.current.iter()).map(|(_, cells)| cells.to_vec()).collect();
        let serial = object.serial;
        versions.iter().for_each(|version| self.index_version(state, key, serial, version));
    }

    /// Ends an action whose parameters, steps or choices have changed.
    fn can_go_on(&mut self, id: &[u8], earlier: &ProgramSummary) -> bool {
        let program = self.program;
        let Some(instance) = self.instance_mut(id) else { return false };
        match program.action(instance.action) {
            Some(action) if action.branches.is_empty() => self.end(action, id, Phase::Succeeded, NULL),
            Some(_) => return true,
            None => {
                let (name, parameters) = earlier.actions.get(&instance.action).cloned().unwrap_or_default();
                let Some(action) = program.actions.iter().find(|action| action.name == name) else {
                    let message = || {
                        format!("`{}` was removed while it ran, so it has no outcome", crate::syntax::spelled(&name))
                    };
                    self.out.reporter().warn("action dropped", message);
                    let row = self.table.find(super::rows::write_key(&mut self.memory.key, super::rows::INSTANCE, id));
                    row.into_iter().for_each(|row| self.retire(row));
                    return false;
                };
                (instance.action, instance.cells) =
                    (action.digest, converted(&instance.cells, &parameters, action, program));
                self.fail(action, id, "its parameters or steps were changed while it ran");
            }
        }
        false
    }

    /// Shows an action's new rules what has happened to it so far.
    fn catch_up(&mut self, id: &[u8], earlier: &ProgramSummary) {
        let program = self.program;
        let mut facts = Vec::new();
        let Some(instance) = self.instance_mut(id) else { return };
        let own = program.action(instance.action).map_or(&[][..], |action| &action.branches);
        for (digest, queue) in &instance.facts {
            let kind = program.kinds.iter().find(|kind| kind.digest == *digest);
            facts.extend(queue.iter().filter_map(|(times, cells)| Some((kind?, times, cells.to_vec()))));
        }
        facts.sort_by_key(|(_, times, _)| times.turn());
        let is_new =
            |branch: usize| own.contains(&branch) && !earlier.branches.contains(&program.branches[branch].digest);
        for (kind, times, cells) in facts {
            let triggers = kind.triggers.iter().filter(|trigger| is_new(trigger.branch));
            triggers.for_each(|trigger| self.offer(trigger, times, key_cells(&cells)));
            self.conclude();
        }
    }
}

/// An instance's cells with today's parameters. One that it did not have, or had with another type, is null.
fn converted(cells: &[u8], earlier: &[(String, Option<Type>)], action: &Action, program: &Program) -> Vec<u8> {
    let mut converted = bytes_of(cell_at(cells, 0));
    for column in program.parameters(action) {
        let at = earlier.iter().position(|(name, ty)| *name == column.name && *ty == column.ty);
        pack_field(at.map_or(Cell::NULL, |at| cell_at(cells, 1 + at)), column.ty, &mut converted);
    }
    key_cells(cells).skip(1 + earlier.len()).for_each(|cell| cell.pack(&mut converted));
    converted
}
