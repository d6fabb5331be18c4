//! `latest`: the last tuple of each member of a group.
//!
//! A tuple leaves from anywhere in this window, so a queue will not do. Each takes the next free place in a row, which
//! keeps them in order for `first` and `last`, and a binary tree over the places holds the merges. When the row is full,
//! it is packed into one of twice the members.

use super::Parts;
use super::bag::Bag;
use super::call::{Call, Function};
use super::fifo::Merge;
use super::summary::Summary;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Key, Row, Tuple};
use dsm_runtime::{Edit, Operator, Output, Result, Timing, Value};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

pub(super) struct Latest {
    pub parts: Parts,
    pub member: Key,
}

/// Stands for the members of a group that has lost its state. Nothing tells when all of them have come again.
const LOST_PLACE: usize = u32::MAX as usize;

/// What one call keeps for each place.
#[derive(Serialize, Deserialize)]
enum Column {
    /// Node 1 is the root, node `n` merges `2n` and `2n + 1`, and the second half are the places.
    Tree(Vec<Summary>),
    Bag(Bag, Vec<Value<'static>>),
    /// That of a call which an edit has added, and the places whose tuples it has missed. Its result is null.
    Partial(Box<Column>, BTreeSet<usize>),
    Collected(Vec<Value<'static>>),
}

impl Column {
    fn new(call: &Call) -> Self {
        match call.function {
            Function::Fold(_) => Self::Tree(Vec::new()),
            Function::Collect => Self::Collected(Vec::new()),
            _ => Self::Bag(Bag::default(), Vec::new()),
        }
    }

    /// Puts a tuple in a place, or empties it.
    fn set(&mut self, call: &Call, place: usize, row: Option<&Row<'_>>) {
        match (&mut *self, call.function) {
            (Self::Partial(column, missed), _) => {
                column.set(call, place, row);
                missed.remove(&place);
                if missed.is_empty() {
                    *self = std::mem::replace(column, Self::Tree(Vec::new()));
                }
            }
            (Self::Tree(nodes), Function::Fold(fold)) => {
                let mut node = nodes.len() / 2 + place;
                nodes[node] = row.map_or(Summary::Empty, |row| Summary::of(fold, call, row, row.tuple().ts()));
                while node > 1 {
                    node /= 2;
                    merge_children(nodes, node);
                }
            }
            (Self::Bag(bag, values), _) => {
                let value = row.map_or(Value::Null, |row| call.argument.eval(row).into_owned());
                if !value.is_null() {
                    bag.insert(call, value.clone());
                }
                let old = std::mem::replace(&mut values[place], value);
                if !old.is_null() {
                    bag.remove(call, old);
                }
            }
            (Self::Collected(values), _) => {
                values[place] = row.map_or(Value::Null, |row| call.argument.eval(row).into_owned());
            }
            (Self::Tree(_), _) => {}
        }
    }

    /// Moves the contents of these places to the start of a row of `size`, a power of two.
    fn pack(&mut self, places: &[usize], size: usize) {
        match self {
            Self::Tree(nodes) => {
                let (mut packed, first) = (vec![Summary::Empty; size], nodes.len() / 2);
                packed.extend(places.iter().map(|place| take(&mut nodes[first + place])));
                packed.resize(2 * size, Summary::Empty);
                (1..size).rev().for_each(|node| merge_children(&mut packed, node));
                *nodes = packed;
            }
            Self::Bag(_, values) | Self::Collected(values) => *values = packed(values, places, size),
            Self::Partial(column, missed) => {
                column.pack(places, size);
                let moved = |&place: &usize| match place {
                    LOST_PLACE => LOST_PLACE,
                    _ => places.partition_point(|other| *other < place),
                };
                *missed = missed.iter().map(moved).collect();
            }
        }
    }

    fn shift(&mut self, delta: i64) {
        match self {
            Self::Tree(nodes) => nodes.iter_mut().for_each(|summary| summary.shift(delta)),
            Self::Bag(..) | Self::Collected(_) => {}
            Self::Partial(column, _) => column.shift(delta),
        }
    }

    fn result(&self, call: &Call) -> Value<'static> {
        match (self, call.function) {
            (Self::Tree(nodes), Function::Fold(fold)) => nodes[1].result(fold, call.ty),
            (Self::Bag(bag, _), _) => bag.result(call),
            (Self::Collected(values), _) => Value::list(values.iter().filter(|value| !value.is_null()).cloned()),
            (Self::Tree(_) | Self::Partial(..), _) => Value::Null,
        }
    }
}

fn merge_children(nodes: &mut [Summary], node: usize) {
    let mut merged = nodes[2 * node].clone();
    merged.merge(&nodes[2 * node + 1]);
    nodes[node] = merged;
}

fn packed<T: Default>(row: &mut [T], places: &[usize], size: usize) -> Vec<T> {
    places.iter().map(|&place| take(&mut row[place])).chain(std::iter::repeat_with(T::default)).take(size).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Group {
    /// Each member's place.
    places: BTreeMap<Vec<u8>, usize>,
    /// Each place's member; empty if it has none.
    members: Vec<Vec<u8>>,
    /// No place before this has a member.
    oldest: usize,
    /// The next place to use.
    next: usize,
    columns: Vec<Column>,
}

impl Group {
    fn put(&mut self, calls: &[Call], member: &[u8], row: &Row<'_>) {
        if self.next == self.members.len() {
            self.pack(calls);
        }
        let place = self.next;
        self.next += 1;
        self.members[place] = match self.places.get_mut(member).map(|old| std::mem::replace(old, place)) {
            Some(old) => self.vacate(calls, old),
            None => {
                self.places.insert(member.into(), place);
                member.into()
            }
        };
        self.columns.iter_mut().zip(calls).for_each(|(column, call)| column.set(call, place, Some(row)));
    }

    fn vacate(&mut self, calls: &[Call], place: usize) -> Vec<u8> {
        self.columns.iter_mut().zip(calls).for_each(|(column, call)| column.set(call, place, None));
        take(&mut self.members[place])
    }

    fn drop_oldest(&mut self, calls: &[Call]) {
        while self.members[self.oldest].is_empty() {
            self.oldest += 1;
        }
        let member = self.vacate(calls, self.oldest);
        self.places.remove(&member);
    }

    fn pack(&mut self, calls: &[Call]) {
        if self.columns.is_empty() {
            self.columns = calls.iter().map(Column::new).collect();
        }
        let used: Vec<usize> = (0..self.next).filter(|&place| !self.members[place].is_empty()).collect();
        let size = (2 * used.len()).next_power_of_two().max(8);
        self.columns.iter_mut().for_each(|column| column.pack(&used, size));
        self.members = packed(&mut self.members, &used, size);
        self.places.values_mut().for_each(|place| *place = used.partition_point(|other| other < place));
        (self.oldest, self.next) = (0, used.len());
    }

    /// Follows an edit of the calls. `places` has the old position of each.
    fn take_over(&mut self, calls: &[Call], places: &[Option<usize>]) {
        let mut old: Vec<Option<Column>> = self.columns.drain(..).map(Some).collect();
        for (call, place) in calls.iter().zip(places) {
            self.columns.push(place.and_then(|place| old[place].take()).unwrap_or_else(|| {
                let mut column = Column::new(call);
                column.pack(&[], self.members.len());
                Column::Partial(column.into(), self.places.values().copied().collect())
            }));
        }
    }

    #[cold]
    fn miss_members(&mut self) {
        for column in &mut self.columns {
            if let Column::Partial(_, missed) = column {
                missed.insert(LOST_PLACE);
            } else {
                let known = std::mem::replace(column, Column::Tree(Vec::new()));
                *column = Column::Partial(known.into(), [LOST_PLACE].into());
            }
        }
    }

    fn results(&self, calls: &[Call]) -> impl Iterator<Item = Value<'static>> {
        self.columns.iter().zip(calls).map(|(column, call)| column.result(call))
    }
}

impl Operator for Latest {
    type State = Group;
    const ASKS_FOR_LOSSES: bool = true;

    fn timing(&self) -> Timing {
        Timing::Windows
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, table: &mut Table<Group>, out: &mut Output) -> Result<()> {
        let Parts { reader, key, functions, layout, .. } = &mut self.parts;
        let row = reader.read(tuple);
        let id = table.entry(key.of(&row));
        let has_lost = table.may_have_lost(id) && table.last_loss(id, out.clock().ms(), i64::MIN).is_some();
        let group = table.get_mut(id);
        group.put(&functions.calls, self.member.of(&row), &row);
        if has_lost {
            group.miss_members();
        }
        if group.places.len() > functions.limit {
            group.drop_oldest(&functions.calls);
            group.miss_members();
            functions.warn_of_limit(out);
        }
        layout.results.clear();
        layout.results.extend(group.results(&functions.calls));
        layout.emit_extended(&row, 0..0, out);
        Ok(())
    }

    fn step(&mut self, delta: i64, table: &mut Table<Group>, _: &mut Output) -> Result<()> {
        for id in table.ids() {
            table.get_mut(id).columns.iter_mut().for_each(|column| column.shift(delta));
        }
        Ok(())
    }

    fn take_over(&mut self, old: &Self, table: &mut Table<Group>, _: &Edit<'_>) {
        let places = self.parts.functions.places_in(&old.parts.functions);
        for id in table.ids() {
            table.get_mut(id).take_over(&self.parts.functions.calls, &places);
        }
    }

    fn describe(&self, key: &[u8], group: &Group) -> serde_json::Value {
        let mut json =
            self.parts.layout.describe(key, None, &group.results(&self.parts.functions.calls).collect::<Vec<_>>());
        json["members"] = group.places.len().into();
        json
    }
}
