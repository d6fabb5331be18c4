//! Gathers the matches of a rule with `group by`, and carries out its head once for each group.

use super::Evaluation;
use super::rows::{Group, LOSS, Row, write_key};
use crate::program::{Branch, Groups};
use dsm_runtime::Value;
use dsm_runtime::tuple::pack;

/// Set in the number of the deadline that closes a group. So that comes after the rule's matches which are due at the same moment.
pub const CLOSES_GROUP: u64 = 1 << 63;

impl Evaluation<'_> {
    /// Adds the match in the frame to its group. `saved` is that match.
    pub(super) fn add_to_group(&mut self, branch: &Branch, groups: &Groups, saved: &[u8]) {
        let frame = &self.memory.frame;
        let mut key = groups.rule.to_le_bytes().to_vec();
        key.extend(groups.events.iter().flat_map(|&atom| frame.times[atom].turn().to_le_bytes()));
        frame.append_slots(&groups.keys, &mut key);
        let span = frame.span(branch, self.now);
        let begin = (span.at[0], span.turns[0]);
        let members = branch.events.iter().filter(|atom| !groups.events.contains(atom));
        let time = members.map(|&atom| frame.times[atom].end()).max().unwrap_or(self.now);

        if self.table.find(&key).is_none() {
            let due = groups.wait.iter().map(|&(point, gap)| 2 * frame.point(point) + gap + 1).min().unwrap_or(0);
            if !self.defer(branch, due, &key, CLOSES_GROUP) {
                return;
            }
            let values = groups.aggregates.iter().map(|_| Default::default()).collect();
            let id = self.table.entry(&key);
            *self.table.get_mut(id) =
                Row::Group(Box::new(Group { branch: branch.digest, frame: saved.into(), begin, values }));
        }
        let id = self.table.entry(&key);
        let Row::Group(group) = self.table.get_mut(id) else { return };
        if begin < group.begin {
            group.branch = branch.digest;
            group.frame = saved.into();
            group.begin = begin;
        }
        let member = self.memory.frame.view(branch);
        for (aggregate, values) in groups.aggregates.iter().zip(&mut group.values) {
            if aggregate.takes_matches {
                aggregate.function.add(values, &member, time);
            }
        }
    }

    pub(super) fn close_group(&mut self, key: &[u8]) {
        let Some(Row::Group(group)) = self.table.find(key).map(|id| self.table.remove(id)) else { return };
        let program = self.program;
        let branch = program.positions.get(&group.branch).map(|&index| &program.branches[index]);
        let Some((branch, Some(groups))) = branch.map(|branch| (branch, &branch.groups)) else {
            let message = || "a rule was changed or removed, so a group that it had open was dropped".into();
            return self.out.reporter().warn("group dropped", message);
        };
        self.note_losses();
        let is_whole = self.table.find(&LOSS.to_le_bytes()).is_none();
        let frame = &mut self.memory.frame;
        frame.load(&branch.extents[1], &group.frame);
        for (aggregate, values) in groups.aggregates.iter().zip(&group.values) {
            let slot = &mut frame.slots[aggregate.slot];
            slot.clear();
            pack(slot, &if is_whole { aggregate.function.result(values) } else { Value::Null });
        }
        if groups.conditions.iter().all(|condition| condition.holds(&frame.view(branch))) {
            self.carry_out(branch);
        }
    }

    /// An event or a match of this alternative was lost to a limit.
    pub(super) fn lose_for(&self, branch: &Branch) {
        if branch.groups.is_some() {
            self.memory.has_lost.set(true);
        }
    }

    /// Keeps a row for as long as a group may lack an event or a match that was lost to a limit.
    #[inline]
    pub(super) fn note_losses(&mut self) {
        let Some(memory) = self.program.group_memory else { return };
        let has_dropped_rows = self.table.take_has_lost();
        if self.memory.has_lost.take() || has_dropped_rows {
            let id = self.table.entry(write_key(&mut self.memory.key, LOSS, &[]));
            self.set_timer(id, 2 * (self.now + memory + 1));
        }
    }
}
