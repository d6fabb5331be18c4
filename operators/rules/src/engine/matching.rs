//! From an event to its matches, through their waits, to their heads.

use super::Evaluation;
use super::groups::CLOSES_GROUP;
use super::rows::{DUE, INSTANCE, Row, Times, Waiting, split_key, write_key};
use super::search::Search;
use crate::program::{Branch, CompiledHead, Hold, JoinStep, Trigger};
use dsm_runtime::Error;
use dsm_runtime::state::Id;
use dsm_runtime::tuple::{Cell, Freshness};
use std::ops::Range;

/// The most candidates that one join can try, and the most matches that it can find, besides one of each for every row.
const MAX_TRIES: usize = 20_000_000;
const MAX_MATCHES: usize = 250_000;

pub struct Match {
    branch: usize,
    /// The moment that it must wait for.
    due: Option<i64>,
    frame: Range<usize>,
}

/// The moment at which a match is complete, unless it is already.
#[inline(always)]
fn due(search: &Search<'_>, now: i64) -> Option<i64> {
    let moments = search.branch.waits.iter().filter_map(|wait| {
        let moment = wait.iter().map(|&(point, gap)| 2 * search.frame.point(point) + gap + 1).min()?;
        (moment > 2 * now).then_some(moment)
    });
    moments.max()
}

impl Evaluation<'_> {
    #[inline(always)]
    pub(super) fn offer<'c>(&mut self, trigger: &Trigger, times: Times, cells: impl Iterator<Item = Cell<'c>>) {
        let branch = &self.program.branches[trigger.branch];
        if !self.memory.frame.admits(branch, trigger.atom, &trigger.filter, times, cells) {
            return;
        }
        let mut stored = None;
        for store in &trigger.destinations {
            stored = self.store(branch, store, times);
        }
        for (steps, hold) in &trigger.holds {
            self.hold(branch, steps, hold, times.turn());
        }
        if let Some(steps) = &trigger.join {
            self.search(trigger.branch, Some(steps), times.turn(), stored);
        }
    }

    /// Collects the matches of a join; without one, those of a match whose wait is over.
    #[inline(always)]
    fn search(&mut self, index: usize, join: Option<&[JoinStep]>, turn: u64, stored: Option<(u64, Id)>) {
        let program = self.program;
        let now = self.now;
        let rows = self.table.len();
        let out = &mut *self.out;
        let memory = &mut *self.memory;
        let branch = &program.branches[index];
        let mut fuel = MAX_TRIES + rows;
        let mut room = MAX_MATCHES + rows;
        let mut collect = |search: &mut Search<'_>, due: Option<i64>| {
            match (&branch.head, due, branch.overlap) {
                (CompiledHead::Derive(kind, values), None, None) if branch.groups.is_none() => {
                    memory.outbox.derive(program, branch, (*kind, values), search.frame, out)
                }
                _ => {
                    let start = memory.frames.len();
                    search.frame.save(&branch.extents[usize::from(due.is_none())], &mut memory.frames);
                    memory.matches.push(Match { branch: index, due, frame: start..memory.frames.len() });
                }
            }
            room -= 1;
            room > 0
        };
        let mut search = Search {
            table: self.table,
            branch,
            frame: &mut memory.frame,
            key: &mut memory.key,
            turn,
            stored,
            fuel: &mut fuel,
        };
        let is_whole = search.join(join.unwrap_or_default(), &mut |search| {
            if let Some(linger) = branch.anchor.and_then(|anchor| anchor.linger).filter(|_| join.is_some())
                && search.instance().is_none_or(|instance| instance.ended.is_some_and(|end| end + linger < now))
            {
                return true;
            }
            match join.and_then(|_| due(search, now)) {
                None if !branch.last_steps.is_empty() => {
                    search.join(&branch.last_steps, &mut |search| collect(search, None))
                }
                due => collect(search, due),
            }
        });
        if !is_whole {
            self.cut_short(branch);
        }
    }

    #[cold]
    fn cut_short(&mut self, branch: &Branch) {
        self.lose_for(branch);
        let message = format!(
            "a join was cut short at {MAX_MATCHES} matches or {MAX_TRIES} candidates for one event; join on a variable, or tighten its time bound"
        );
        // A run over files can be made again, so it must not end well with a part of its results.
        if self.out.timeline().is_fleeting {
            self.out.reporter().warn("cut short", || message);
        } else {
            self.memory.failure = Some(Error::new(message));
        }
    }

    fn hold(&mut self, branch: &Branch, steps: &[JoinStep], hold: &Hold, turn: u64) {
        let memory = &mut *self.memory;
        let rows = self.table.len();
        let mut fuel = MAX_TRIES + rows;
        let mut found = Vec::new();
        let mut search = Search {
            table: self.table,
            branch,
            frame: &mut memory.frame,
            key: &mut memory.key,
            turn,
            stored: None,
            fuel: &mut fuel,
        };
        let is_whole = search.join(steps, &mut |Search { frame, .. }| {
            let mut cells = Vec::new();
            frame.append_slots(&hold.slots, &mut cells);
            found.extend(branch.anchor.map(|anchor| (frame.slots[anchor.slot].clone(), frame.times[hold.atom], cells)));
            found.len() < MAX_MATCHES + rows
        });
        if !is_whole {
            self.cut_short(branch);
        }
        // Only partners that are alike find the same event for the same action, and they follow each other.
        found.dedup_by(|a, b| a.0 == b.0 && a.1.turn() == b.1.turn());
        for (id, times, cells) in found {
            let limit = self.memory.max_events;
            let Some(queue) = self.instance_mut(&id).map(|instance| instance.facts_mut(hold.digest)) else { continue };
            if times.turn() == turn || queue.iter().all(|(held, _)| held.turn() != times.turn()) {
                queue.push(times, &cells);
            }
            if queue.len() > limit {
                queue.pop();
                super::storing::overflow(self.out, limit);
                self.lose_for(branch);
            }
        }
    }

    /// Carries out the heads of the collected matches, or has them wait.
    pub(super) fn conclude(&mut self) {
        let mut matches = std::mem::take(&mut self.memory.matches);
        let mut frames = std::mem::take(&mut self.memory.frames);
        for Match { branch, due, frame } in matches.drain(..) {
            let branch = &self.program.branches[branch];
            self.memory.frame.load(&branch.extents[usize::from(due.is_none())], &frames[frame.clone()]);
            match due {
                Some(due) => _ = self.defer(branch, due, &frames[frame], 0),
                None if self.is_repeat(branch) => {}
                None => match &branch.groups {
                    Some(groups) => self.add_to_group(branch, groups, &frames[frame]),
                    None => self.carry_out(branch),
                },
            }
        }
        frames.clear();
        self.memory.matches = matches;
        self.memory.frames = frames;
    }

    /// Whether another alternative has matched these very events, in the same places.
    fn is_repeat(&mut self, branch: &Branch) -> bool {
        let Some((rule, wait)) = branch.overlap else { return false };
        let turns: Vec<[u8; 8]> =
            branch.events.iter().map(|&atom| self.memory.frame.times[atom].turn().to_le_bytes()).collect();
        if let Some(id) = self.table.find(write_key(&mut self.memory.key, rule, turns.as_flattened())) {
            return !matches!(self.table.get(id), Row::Matched(first) if *first == branch.digest);
        }
        if self.has_room() {
            let id = self.table.entry(&self.memory.key);
            *self.table.get_mut(id) = Row::Matched(branch.digest);
            self.set_timer(id, 2 * (self.now + wait + 1));
        }
        false
    }

    pub(super) fn carry_out(&mut self, branch: &Branch) {
        let mut owner = self.memory.outbox.buffer();
        branch.owner().iter().for_each(|&slot| owner.extend_from_slice(&self.memory.frame.slots[slot]));
        match &branch.head {
            CompiledHead::Derive(kind, values) => {
                self.memory.outbox.derive(self.program, branch, (*kind, values), &self.memory.frame, self.out)
            }
            CompiledHead::Mark(kind, values) => self.mark(branch, *kind, values, &owner),
            CompiledHead::End { action, phase, because } => {
                let mut reason = self.memory.outbox.buffer();
                self.memory.frame.append(branch, std::slice::from_ref(because), &mut reason);
                self.end(&self.program.actions[*action], &owner, *phase, &reason);
                self.memory.outbox.recycle(reason);
            }
            CompiledHead::Start(starts) => {
                // Only a rule that is not an action's own can fire again and again.
                let deeper = u32::from(owner.is_empty());
                let was_muted = self.memory.outbox.chains.is_muted;
                if owner.is_empty() {
                    self.memory.outbox.chains.is_muted = self.memory.outbox.chains.repeats(branch.digest);
                }
                self.memory.outbox.depth += deeper;
                starts.iter().for_each(|start| self.start(branch, start, &owner));
                self.memory.outbox.chains.is_muted = was_muted;
                self.memory.outbox.depth -= deeper;
            }
        }
        self.memory.outbox.recycle(owner);
    }

    /// Sets a deadline, whose number has the bits of `flags`. Gives whether it did.
    pub(super) fn defer(&mut self, branch: &Branch, due: i64, frame: &[u8], flags: u64) -> bool {
        let place = (branch.rank, self.next_turn() | flags);
        match branch
            .owner()
            .map(|slot| self.table.find(write_key(&mut self.memory.key, INSTANCE, &self.memory.frame.slots[slot])))
        {
            Some(owner) => match owner.map(|id| self.table.get_mut(id)) {
                Some(Row::Instance(instance)) if instance.ended.is_none() => {
                    instance.waits.push((due, place.0, place.1))
                }
                _ => return false,
            },
            None if self.has_room() => {}
            None => return false,
        }
        // A match that waits only for the end of this millisecond has no deadline: it is a result of the event in hand.
        let is_at_once = due >> 1 == self.now;
        let depth = if is_at_once { self.memory.outbox.depth } else { 0 };
        // An action whose start was too stale to be sent is bound to miss its deadline, so what follows from that is stale too.
        let freshness = if is_at_once || branch.owner().is_some() { self.out.freshness() } else { Freshness::NEW };
        let is_overdue = (due >> 1) + self.memory.frame.skew < self.out.present();
        self.memory.outbox.chains.defer(place.1, is_overdue, freshness);
        let id = self.table.entry(write_key(&mut self.memory.key, DUE, &due.to_le_bytes()));
        let waiting = Waiting { branch: branch.digest, depth, frame: frame.to_vec() };
        match self.table.get_mut(id) {
            Row::Due(matches) => drop(matches.insert(place, waiting)),
            row => *row = Row::Due([(place, waiting)].into()),
        }
        self.set_timer(id, due);
        true
    }

    /// Takes one match out of its row, or else the first.
    pub(super) fn withdraw(&mut self, id: Id, place: Option<(u32, u64)>) -> Option<((u32, u64), Waiting)> {
        let due = i64::from_le_bytes(*split_key(self.table.key(id)).1.first_chunk()?);
        let Row::Due(matches) = self.table.get_mut(id) else { return None };
        let taken = match place {
            Some(place) => matches.remove_entry(&place),
            None => matches.pop_first(),
        };
        if matches.is_empty() {
            self.table.remove(id);
        } else {
            self.set_timer(id, due);
        }
        taken
    }

    /// Goes on with the first match that is due. The others follow once all that it causes is done.
    pub(super) fn resume(&mut self, id: Id) {
        let Some(((_, number), Waiting { branch, depth, frame })) = self.withdraw(id, None) else { return };
        let freshness = self.memory.outbox.chains.resume(number, self.out.now() < self.out.present());
        self.out.set_freshness(freshness);
        self.memory.outbox.depth = depth;
        if number & CLOSES_GROUP != 0 {
            return self.close_group(&frame);
        }
        let Some(&index) = self.program.positions.get(&branch) else { return };
        let branch = &self.program.branches[index];
        self.memory.frame.load(&branch.extents[0], &frame);
        if let Some(owner) = branch.owner().map(|slot| self.memory.frame.slots[slot].clone()) {
            self.instance_mut(&owner).into_iter().for_each(|instance| instance.waits.retain(|wait| wait.2 != number));
        }
        self.search(index, None, u64::MAX, None);
    }
}
