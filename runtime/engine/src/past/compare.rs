//! Runs an edited network over the past, beside the networks that really ran, and finds where their outputs differ.

use super::player::Player;
use super::stand_in::{Cast, Listener};
use super::{Caveat, Era, Past, Scene, scene};
use crate::contract::plan::Body;
use crate::durability::journal::{Entry, Record, source_key};
use crate::durability::secrets;
use crate::report::{Incident, Report, Witness};
use crate::simulation::Message;
use crate::{Checked, Error, GUEST, Kind, Network, Param, Result, time};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// How many milliseconds of files one side reads before the other has its turn.
const TURN: i64 = 3_600_000;
/// How many records of the journal one side plays before it waits for the other.
const STRIDE: u64 = 2048;
/// A replay runs all operators as one chain of calls, so it needs a deep stack.
const STACK: usize = 64 << 20;
/// The most differences that are remembered. Later ones are only counted.
const MAX_DIFFERENCES: usize = 100_000;

/// A message that only one of the two sides makes.
pub struct Difference {
    /// The stamp of its tuple.
    pub ts: i64,
    /// The message.
    pub message: Message,
    /// The edited network makes it. Otherwise, that leaves it out.
    pub is_new: bool,
}

/// How an edit would have changed the outputs.
pub struct Comparison {
    /// The network as it ran last.
    pub scene: Scene,
    /// The times that were replayed.
    pub span: RangeInclusive<i64>,
    /// How many outputs the edit cannot have changed. They are not run.
    pub unaffected: usize,
    /// How many messages the others made, and how many they would have.
    pub counts: [u64; 2],
    /// By time.
    pub differences: Vec<Difference>,
    /// There were too many differences to list them all.
    pub is_cut: bool,
    /// Why it may not show all that the edit would have changed.
    pub caveats: BTreeSet<Caveat>,
    /// Hides the values of `env()` in a text.
    pub redact: Box<dyn Fn(&str) -> String>,
}

/// The messages of both sides, less those that they have in common.
#[derive(Default)]
struct Balance {
    /// How many more of each the edited network has made.
    surplus: BTreeMap<(i64, Option<String>, Vec<u8>, bool), i64>,
    counts: [u64; 2],
    /// Messages from this time on are only counted.
    cut_at: Option<i64>,
}

impl Balance {
    fn add(&mut self, ts: i64, message: Message, is_new: bool) {
        self.counts[usize::from(is_new)] += 1;
        if self.cut_at.is_some_and(|cut| ts >= cut) {
            return;
        }
        let key = (ts, message.address, message.payload, message.retained);
        match self.surplus.entry(key) {
            std::collections::btree_map::Entry::Vacant(entry) => drop(entry.insert(if is_new { 1 } else { -1 })),
            std::collections::btree_map::Entry::Occupied(mut entry) => {
                *entry.get_mut() += if is_new { 1 } else { -1 };
                if *entry.get() == 0 {
                    entry.remove();
                }
            }
        }
        if self.surplus.len() > MAX_DIFFERENCES {
            self.cut_at = self.surplus.last_key_value().map(|((ts, ..), _)| *ts);
            while self.surplus.last_key_value().is_some_and(|((ts, ..), _)| Some(*ts) == self.cut_at) {
                self.surplus.pop_last();
            }
        }
    }
}

/// The first warning of each operator and kind on one side.
#[derive(Default)]
struct Warnings(Mutex<BTreeMap<(String, &'static str), String>>);

impl Witness for Warnings {
    fn hear(&self, operator: &str, incident: Incident<'_>, report: &Report) {
        if let Incident::Warning(kind, message) = incident {
            self.0.lock().entry((operator.into(), kind)).or_insert_with(|| report.redact_message(message));
        }
    }
}

/// Each sink's name, with a digest of all that its messages depend on.
fn sinks(network: &Network, checked: &Checked, hasher: &RandomState) -> Vec<(String, u64)> {
    let mut digests = HashMap::<&str, u64>::new();
    let mut sinks = Vec::new();
    for planned in &checked.planned {
        let inputs: Vec<_> = planned.inputs.iter().map(|input| (digests.get(&*input.from), input.output)).collect();
        let resource = planned.plan.properties.resource.map(|_| serde_json::to_string(network).unwrap_or_default());
        let digest = hasher.hash_one((&planned.name, &planned.fingerprint, planned.max_keys, inputs, resource));
        digests.insert(&planned.name, digest);
        sinks.extend(matches!(planned.plan.body, Body::Sink(_)).then(|| (planned.name.clone(), digest)));
    }
    sinks
}

/// The network of a scene, without clients' queries.
fn own_network(scene: &Scene) -> Network {
    let mut network = scene.network.clone();
    network.operators.retain(|spec| !spec.name.starts_with(GUEST));
    network
}

/// What both sides of a comparison share.
struct Trial<'a> {
    past: &'a Past,
    hasher: RandomState,
    /// The digests of the sinks that are the same on both sides.
    unaffected: HashSet<u64>,
    span: RangeInclusive<i64>,
    balance: Arc<Mutex<Balance>>,
    /// Those of the old side, and of the new.
    warnings: [Arc<Warnings>; 2],
    caveats: Mutex<BTreeSet<Caveat>>,
}

impl Trial<'_> {
    fn player(&self, scene: &Scene, network: &Network, now: i64, is_new: bool) -> Result<Player> {
        let mut player = Player::new(
            &self.past.folder,
            &self.past.catalogue,
            network,
            Cast::of(scene, is_new, HashSet::new()),
            now,
        )?;
        player.recall_files(!is_new);
        player.manager.shared.report.witness.get_or_init(|| self.warnings[usize::from(is_new)].clone());
        Ok(player)
    }

    /// The part of a network that feeds the sinks which may differ. From now on, the player listens to those.
    fn affected_part(&self, player: &Player, network: &Network, is_new: bool) -> Result<Network> {
        let checked = player.check(network)?;
        let mut sinks = sinks(&player.as_played(network), &checked, &self.hasher);
        sinks.retain(|(_, digest)| !self.unaffected.contains(digest));
        for (name, _) in &sinks {
            let (balance, span) = (self.balance.clone(), self.span.clone());
            let listener: Listener = Box::new(move |tuple, at, make| {
                let message = if span.contains(&at) { make()? } else { None };
                message.into_iter().for_each(|message| balance.lock().add(tuple.ts(), message, is_new));
                Ok(())
            });
            player.cast.listeners.lock().insert(name.clone(), listener);
        }
        let mut setting = player.cast.setting.clone();
        let used = |name: &str| Some((name.to_string(), checked.properties(name)?.resource?.writes));
        setting.resource_users = checked.names().filter_map(used).collect();
        let part = scene::above(network, sinks.iter().map(|(name, _)| name.as_str()), &setting);
        self.caveats.lock().extend(player.cast.caveats_of(&part));
        Ok(part)
    }

    /// The network that really ran in an era.
    fn real(&self, era: &Era<'_>) -> Result<Player> {
        let mut scene = Scene::of(era.start)?;
        let network = own_network(&scene);
        let mut player = self.player(&scene, &network, era.start.mark.taken, false)?;
        let part = self.affected_part(&player, &network, false)?;
        player.restore(&part, &player.check(&part)?, &mut scene)?;
        Ok(player)
    }

    /// The edited network, with the state that a reload at the start of this era would have left it.
    fn edited(&self, era: &Era<'_>, edited: &Network) -> Result<Player> {
        let mut scene = Scene::of(era.start)?;
        let network = own_network(&scene);
        let mut both = edited.clone();
        both.plugins.extend(network.plugins.iter().filter(|plugin| !edited.plugins.contains(plugin)).cloned());
        let mut player = self.player(&scene, &both, era.start.mark.taken, true)?;
        let part = self.affected_part(&player, edited, true)?;
        let names = part.operators.iter().map(|spec| spec.name.as_str());
        let before = scene::above(&network, names, &scene.setting);
        let last_edit = scene.last_edit();
        player.recall_files(true);
        player.restore(&before, &player.check(&before)?, &mut scene)?;
        player.recall_files(false);
        player.edit(&part, era.start.mark.taken, last_edit)?;
        Ok(player)
    }

    /// Plays an era's journal. With `takes_all`, that includes what no network of the run is known to have taken.
    fn play(&self, player: &mut Player, era: &Era<'_>, takes_all: bool, keep_pace: &impl Fn()) -> Result<()> {
        if !player.needs_journal() {
            return Ok(());
        }
        let mut count = 0_u64;
        self.past.journal.read(era.start.mark.journal, |position, bytes| {
            if era.is_over_at(position) {
                return Ok(false);
            }
            let record = Record::parse(bytes)?;
            if takes_all || era.holds(position) {
                player.play(&record)?;
            } else if matches!(record.entry, Entry::Poll { .. }) {
                self.caveats.lock().insert(Caveat::Incomplete);
            }
            count += 1;
            if count.is_multiple_of(STRIDE) {
                keep_pace();
            }
            Ok(true)
        })
    }

    /// Plays the journal on the old side and the new, each on a thread. Neither gets far ahead, so that their messages cancel early.
    fn play_both(&self, eras: &[Era<'_>], edited: &Network, reads_files: bool) -> Result<[Player; 2]> {
        let (strode, strides) = std::sync::mpsc::sync_channel(2);
        let play_old = move || -> Result<Player> {
            let mut old = self.real(&eras[0])?;
            for (number, era) in eras.iter().enumerate() {
                if number > 0 && !reads_files {
                    old.send();
                    old.outcome()?;
                    old = self.real(era)?;
                    old.skip_backlog();
                }
                self.play(&mut old, era, reads_files, &|| strode.send(()).unwrap_or_default())?;
            }
            Ok(old)
        };
        let play_new = move || -> Result<Player> {
            let mut new = self.edited(&eras[0], edited)?;
            eras.iter().try_for_each(|era| self.play(&mut new, era, true, &|| strides.recv().unwrap_or_default()))?;
            Ok(new)
        };
        std::thread::scope(|scope| {
            let old = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, play_old);
            let old = old.map_err(|error| Error::io("cannot start a thread", &error))?;
            let new = play_new();
            Ok([old.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, new?])
        })
    }
}

impl Past {
    /// An edited description, as if it had been saved over the last one that ran.
    fn in_place_of(&self, last: &Scene, edited: &Network) -> Network {
        let mut edited = edited.clone();
        for (name, text) in &last.network.overrides {
            let (package, variable) = name.rsplit_once('.').unwrap_or(("", name));
            if edited.packages.get(package).is_some_and(|package| package.variables.contains_key(variable)) {
                edited.overrides.entry(name.clone()).or_insert_with(|| text.clone());
            }
        }
        let mut edited = secrets::conceal(&edited, &self.catalogue);
        scene::anchor(&mut edited, &std::env::current_dir().unwrap_or_default());
        // An input that is not where the run had it is looked for beside the edit, as when both are copied to another machine.
        for spec in &mut edited.operators {
            let [Some(old), Some(new)] = [&last.network.packages, &edited.packages].map(|all| all.get(&spec.package))
            else {
                continue;
            };
            let parameters = self.catalogue.get(&spec.kind).into_iter().flat_map(|declaration| &declaration.parameters);
            for parameter in
                parameters.filter(|it| it.kind == Kind::Path && (spec.inputs.is_empty() || it.name != "location"))
            {
                if let Some(Param::Text(path)) = spec.params.get_mut(&parameter.name)
                    && !old.directory.join(&path).exists()
                    && new.directory.join(&path).is_file()
                {
                    *path = new.directory.join(&path).to_string_lossy().into();
                }
            }
        }
        for (name, package) in &mut edited.packages {
            if let Some(old) = last.network.packages.get(name) {
                package.directory.clone_from(&old.directory);
            }
        }
        edited
    }

    /// Replays the past from `since`, or from as early as the edited network's input is kept.
    pub fn compare(&self, edited: &Network, since: Option<i64>) -> Result<Comparison> {
        let last = self.scene_at(None)?;
        let edited = self.in_place_of(&last, edited);
        let kept = self.span()?;
        if let Some(since) = since.filter(|since| since > kept.end()) {
            return Err(self.outside(since, &last));
        }
        let mut trial = Trial {
            past: self,
            hasher: RandomState::new(),
            unaffected: HashSet::new(),
            span: time::MIN..=time::MAX,
            balance: Arc::default(),
            warnings: Default::default(),
            caveats: Mutex::default(),
        };
        let checked = trial.player(&last, &edited, self.end, true)?.check(&edited)?;
        let journal_key = |name: &str| Some(source_key(name, checked.outputs(name)?.first()?));
        let sources = || edited.operators.iter().filter(|spec| last.is_source(&spec.name));
        // The input of an earlier era is of no use if it has other fields.
        let lacking = |scene: &Scene| {
            let was_journalled = |name: &str| last.setting.sources[name].journal_key.is_some();
            let kept_key = |name: &str| scene.setting.sources.get(name).and_then(|source| source.journal_key);
            sources().find(|spec| was_journalled(&spec.name) && kept_key(&spec.name) != journal_key(&spec.name))
        };
        if let Some(spec) = lacking(&last) {
            let cause =
                "the past holds its tuples with the fields that it had, and not the messages that they were read from";
            return Err(Error::new(format!(
                "the edit gives `{}` other fields, so it cannot be tried: {cause}",
                spec.name
            )));
        }
        let is_read_again =
            |name: &str| last.setting.sources[name].journal_key.is_none() && !last.is_lookup_table(name);
        let reads_files = sources().any(|spec| is_read_again(&spec.name));

        let new_sinks = sinks(&edited, &checked, &trial.hasher);
        trial.unaffected = new_sinks.iter().map(|(_, digest)| *digest).collect();
        let positions = since.map_or(0, |since| self.last_at(since))..=self.checkpoints.len() - 1;
        let mut eras = self.eras(positions.clone());
        let mut caveats = BTreeSet::new();
        let mut last_edit = None;
        let mut began = time::MIN;
        let mut usable = 0;
        for era in eras.iter().rev() {
            let scene = Scene::of(era.start)?;
            let network = own_network(&scene);
            let is_older = network != own_network(&last)
                || (&scene.setting.scripts, &scene.setting.data) != (&last.setting.scripts, &last.setting.data);
            // Nothing tells exactly how far a file had been read at an edit.
            if lacking(&scene).is_some() || (reads_files && is_older) {
                break;
            }
            let player = trial.player(&scene, &network, self.end, false)?;
            let checked = player.check(&network)?;
            let old: HashSet<u64> = sinks(&player.as_played(&network), &checked, &trial.hasher)
                .into_iter()
                .map(|(_, digest)| digest)
                .collect();
            trial.unaffected.retain(|digest| old.contains(digest));
            usable += 1;
            caveats.extend(scene.setting.changed_files(|_| true, era.last.mark.has_ended));
            last_edit = last_edit.or(is_older.then_some(began));
            began = era.start.mark.clock;
        }
        eras.drain(..eras.len() - usable);
        let start = eras[0].start.mark.clock.max(*kept.start()).max(since.unwrap_or(time::MIN));
        let newest = self.newest().mark;
        trial.span =
            last.setting.earliest_place(start)..=if newest.is_last && !newest.has_ended { self.end } else { time::MAX };

        let [mut old, mut new] = trial.play_both(&eras, &edited, reads_files)?;
        for player in [&mut old, &mut new] {
            player.send();
            if newest.has_ended {
                player.end_input(newest.clock);
            }
        }
        while let Some(clock) =
            old.file_clock().into_iter().chain(new.file_clock()).min().filter(|it| it <= trial.span.end())
        {
            old.read_files(clock.saturating_add(TURN));
            new.read_files(clock.saturating_add(TURN));
        }
        old.outcome().and(new.outcome())?;

        let Balance { surplus, counts, cut_at } = std::mem::take(&mut *trial.balance.lock());
        let mut differences = Vec::new();
        for ((ts, address, payload, retained), count) in surplus {
            let message = Message { address, payload, retained };
            differences.extend((0..count.abs()).map(|_| Difference {
                ts,
                message: message.clone(),
                is_new: count > 0,
            }));
        }
        differences.sort_by_key(|difference| (difference.ts, difference.is_new));
        let is_edited = |spec: &&crate::OperatorSpec| {
            last.network
                .operator(&spec.name)
                .is_some_and(|old| (&old.params, &old.declared) != (&spec.params, &spec.declared))
        };
        let edited_sources =
            sources().filter(is_edited).filter(|spec| !is_read_again(&spec.name) && !last.is_lookup_table(&spec.name));
        caveats.extend(edited_sources.map(|spec| Caveat::EditedSource(spec.name.clone())));
        caveats.extend(last_edit.map(Caveat::Edited));
        caveats.append(trial.caveats.get_mut());
        let has_gap = eras[1..].iter().any(|era| era.start.mark.follows_gap);
        caveats.extend((has_gap || self.is_incomplete(positions)).then_some(Caveat::Incomplete));
        let [old_warnings, new_warnings] =
            trial.warnings.each_ref().map(|warnings| std::mem::take(&mut *warnings.0.lock()));
        let added = new_warnings.into_iter().filter(|(kind, _)| !old_warnings.contains_key(kind));
        caveats.extend(added.map(|((operator, _), message)| Caveat::NewWarning(operator, message)));
        Ok(Comparison {
            span: start..=*kept.end(),
            unaffected: new_sinks.iter().filter(|(_, digest)| trial.unaffected.contains(digest)).count(),
            counts,
            differences,
            is_cut: cut_at.is_some(),
            caveats,
            redact: Box::new(checked.redactor()),
            scene: last,
        })
    }
}
