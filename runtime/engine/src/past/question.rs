//! Replays the hours before a time, with a tracer on one operator and on all that feed it.

use super::era::Scripts;
use super::key::choose_key;
use super::notes::{self, Happening, Note};
use super::player::Player;
use super::stand_in::{Cast, Listener, WATCH};
use super::tracer::{Delivery, Focus, Trace, Tracer};
use super::{Caveat, Era, Keys, LocalTimes, Past, Scene, bypass, scene};
use crate::durability::journal::{Entry, Record};
use crate::flow::node::Work;
use crate::report::{Incident, Report, Witness};
use crate::{Checked, Error, Input, Network, OperatorSpec, Result, time};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Unless it is told how far to look back, a replay reads about this many bytes of the journal, or a day of files.
const JOURNAL_BYTES: u64 = 6 << 20;
/// It also goes through at most this many eras, since each must be checked and restored.
const MAX_ERAS: usize = 16;
/// A replay runs this many milliseconds past its time, since windows run behind the clock.
const OVERRUN: i64 = 10_000;
/// A time that is this many milliseconds after the end of a run is still answered.
const SLACK: i64 = 5 * 60_000;
/// A key is followed up through at most this many operators that make it. Each takes another replay.
const MAX_DESCENTS: usize = 3;
/// The most warnings and rejects of a replay that are remembered.
const MAX_NOTES: usize = 10_000;

/// What to explain.
pub struct Question {
    /// The operator's name.
    pub operator: String,
    /// Each is a value of the operator's key, or `field=value`.
    pub key: Vec<String>,
    /// The time to look back from; by default, the end of what is kept.
    pub at: Option<i64>,
    /// The time to look back to.
    pub since: Option<i64>,
}

/// Something that happened to the whole network.
#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    /// It was not running.
    Down(Range<i64>),
    /// It was killed, or lost power, at this time or within a minute after it. It has not been started since.
    Died(i64),
    /// The operator was added then.
    Added(i64),
    /// The operator, or one above it, was edited then.
    Edited(i64),
    /// At that time, the wall clock stepped by so many milliseconds.
    Stepped(i64, i64),
    /// The journal lacks the input of this span.
    Gap(Range<i64>),
}

/// What a replay has found.
pub struct Account {
    /// The network at the time that was asked about.
    pub scene: Scene,
    /// The key that was asked about.
    pub keys: Keys,
    /// The times that were looked at.
    pub span: RangeInclusive<i64>,
    /// There is more of the past before those.
    pub is_partial: bool,
    /// What the operator did, and each one above it.
    pub traces: BTreeMap<String, Trace>,
    /// What they reported in that span, by time. Outages that had begun before it are there too.
    pub notes: Vec<Note>,
    /// By time.
    pub interruptions: Vec<Interruption>,
    /// Why the replay may differ from what happened.
    pub caveats: BTreeSet<Caveat>,
    /// Hides the values of `env()` in a text.
    pub redact: Box<dyn Fn(&str) -> String>,
    outputs: BTreeMap<String, usize>,
}

impl Account {
    /// How many outputs an operator has. A sink has none.
    pub fn outputs_of(&self, operator: &str) -> usize {
        self.outputs.get(operator).copied().unwrap_or(0)
    }
}

/// Hears what the operators of a replay report.
#[derive(Default)]
struct Collector {
    moment: Arc<AtomicI64>,
    until: i64,
    notes: Mutex<VecDeque<Note>>,
}

impl Witness for Collector {
    fn hear(&self, operator: &str, incident: Incident<'_>, report: &Report) {
        let at = if let Incident::Reject(.., Some(clock)) = incident { clock } else { self.moment.load(Relaxed) };
        let mut notes = self.notes.lock();
        if at <= self.until {
            notes.push_back(Note { at, operator: operator.into(), what: Happening::of(&incident, report) });
        }
        if notes.len() > MAX_NOTES {
            notes.pop_front();
        }
    }
}

/// The part of a scene's network that bears on an operator, with a sink that watches each source.
fn watched_part(scene: &Scene, operator: &str) -> Network {
    let mut part = scene::above(&scene.network, [operator], &scene.setting);
    let sources = part.operators.iter().filter(|spec| scene.is_source(&spec.name));
    let watchers: Vec<_> =
        sources.map(|spec| OperatorSpec::new(WATCH, &format!("{WATCH} {}", spec.name)).input(&spec.name)).collect();
    part.operators.extend(watchers);
    part
}

/// What gathers over the eras of one replay.
struct Findings {
    traces: BTreeMap<String, Arc<Mutex<Trace>>>,
    collector: Arc<Collector>,
    interruptions: Vec<Interruption>,
    caveats: BTreeSet<Caveat>,
    /// The operators that let every tuple through. There are none in a replay of what happened.
    bypassed: HashSet<String>,
}

impl Findings {
    fn new(until: i64, bypassed: HashSet<String>) -> Self {
        let collector = Arc::new(Collector { until, ..Collector::default() });
        Self { traces: BTreeMap::new(), collector, interruptions: Vec::new(), caveats: BTreeSet::new(), bypassed }
    }

    /// Where an operator has made the key, gives those above it the key that it was made from. Says whether any has.
    fn follow_keys(&self, scene: &Scene, keys: &mut Keys) -> bool {
        let mut has_followed = false;
        for trace in self.traces.values() {
            for descent in trace.lock().descents.values() {
                let Some(key) = descent.key(!self.bypassed.is_empty()) else { continue };
                let above = scene::above(&scene.network, [descent.stream.from.as_str()], &scene.setting);
                has_followed |= !above.operators.is_empty();
                keys.above.extend(above.operators.into_iter().map(|spec| (spec.name, vec![key.clone()])));
            }
        }
        has_followed
    }

    /// Whether an operator that may make the key has never done so, while one of the `holders` above it may have been the cause.
    fn may_hide_key(&self, scene: &Scene, keys: &Keys, holders: &HashSet<String>) -> bool {
        let has_steps = |spec: &OperatorSpec| self.traces.get(&spec.name).is_some_and(|it| !it.lock().steps.is_empty());
        self.traces.iter().filter(|(name, _)| !holders.contains(*name)).any(|(name, trace)| {
            let trace = trace.lock();
            trace.descents.values().filter(|descent| descent.is_blank()).any(|descent| {
                let mut above = scene::above(&scene.network, [descent.stream.from.as_str()], &scene.setting).operators;
                above.retain(|spec| spec.name != *name);
                let is_found_above = descent.has_field_of(keys.of(name)) && above.iter().any(has_steps);
                !is_found_above && above.iter().any(|spec| holders.contains(&spec.name))
            })
        })
    }

    fn attach(&mut self, player: &mut Player, part: &Network, checked: &Checked, focus: &Arc<Focus>) {
        player.manager.shared.report.witness.get_or_init(|| self.collector.clone());
        for node in &mut player.manager.nodes {
            let info = &node.core.info;
            let Some(spec) = part.operator(&info.name).filter(|_| node.source().is_none()) else { continue };
            let is_watcher = spec.kind == WATCH;
            let traced = if is_watcher { &spec.inputs[0].from } else { &spec.name };
            let trace = self.traces.entry(traced.clone()).or_default();
            let inputs = spec.inputs.iter().cloned().zip(info.input_schemas.iter().cloned());
            let stream = |output| Input { from: spec.name.clone(), output, queue: None };
            let outputs = (0..).map(stream).zip(info.outputs.iter().cloned());
            let tracer = Tracer::new(traced, checked, focus, trace, inputs, outputs);
            if let Work::Operator(runner, out) = &mut node.core.work {
                runner.is_traced = true;
                out.tracer = Some(tracer.into());
                continue;
            }
            let listener: Listener = Box::new(move |tuple, at, make| {
                let deliver =
                    || Ok(if is_watcher { Delivery::Read } else { make()?.map_or(Delivery::Nothing, Delivery::Sent) });
                tracer.note_delivery(tuple, at, deliver)
            });
            player.cast.listeners.lock().insert(spec.name.clone(), listener);
        }
    }
}

impl Past {
    fn player(&self, scene: &Scene, part: &Network, now: i64) -> Result<(Player, Checked)> {
        self.player_of(Cast::of(scene, false, HashSet::new()), part, now)
    }

    fn player_of(&self, cast: Arc<Cast>, part: &Network, now: i64) -> Result<(Player, Checked)> {
        let player = Player::new(&self.folder, &self.catalogue, part, cast, now)?;
        let checked = player.check(part)?;
        Ok((player, checked))
    }

    /// The first clock of a network that started on files or a pipe.
    pub(super) fn first_stamp(&self) -> Result<i64> {
        let start = &self.checkpoints[0];
        let mut scene = Scene::of(start)?;
        let sources = scene.network.operators.iter().map(|spec| spec.name.as_str());
        let sources = sources.filter(|name| scene.is_source(name) && !scene.is_lookup_table(name));
        let part = scene::above(&scene.network, sources, &scene.setting);
        let (mut player, checked) = self.player(&scene, &part, start.mark.taken)?;
        player.restore(&part, &checked, &mut scene)?;
        player.read_files(time::MIN);
        if player.needs_journal() {
            self.journal.read(start.mark.journal, |_, bytes| {
                player.play(&Record::parse(bytes)?)?;
                Ok(player.first_clock().is_none())
            })?;
        }
        player.outcome()?;
        Ok(player.first_clock().unwrap_or(self.end))
    }

    /// The rows of a lookup table: those of the scene's time if they are kept, and otherwise today's.
    pub fn rows_of(&self, scene: &Scene, table: &str) -> Result<Trace> {
        let part = watched_part(scene, table);
        let mut fresh = Scene { network: part.clone(), state: BTreeMap::new(), setting: scene.setting.clone() };
        let (mut player, checked) = self.player(&fresh, &part, self.end)?;
        player.restore(&part, &checked, &mut fresh)?;
        let times = LocalTimes::new(scene.zone(), self.end);
        let focus = Focus { span: i64::MIN..=i64::MAX, keys: Keys::default(), times, moment: Arc::default() };
        let mut findings = Findings::new(i64::MAX, HashSet::new());
        findings.attach(&mut player, &part, &checked, &focus.into());
        player.read_files(i64::MAX);
        player.outcome()?;
        Ok(findings.traces.get(table).map(|trace| std::mem::take(&mut *trace.lock())).unwrap_or_default())
    }

    /// The position of the checkpoint to start from, if the question does not say.
    fn usual_start(&self, last: usize, until: i64) -> usize {
        let end = self.checkpoints.get(last + 1).map_or(u64::MAX, |next| next.mark.journal);
        let mut first = last;
        let mut eras = 1;
        while let Some(earlier) = first.checked_sub(1).map(|at| self.checkpoints[at].mark) {
            let mark = self.checkpoints[first].mark;
            eras += usize::from(earlier.era != mark.era);
            let is_enough = match mark.journal {
                0 => mark.clock <= until.saturating_sub(time::DAY),
                from => self.journal.bytes_in(from..end) >= JOURNAL_BYTES,
            };
            if is_enough || eras > MAX_ERAS {
                break;
            }
            first -= 1;
        }
        first
    }

    /// Replays the past up to a time.
    pub fn explain(&self, question: &Question) -> Result<Account> {
        let scene = self.scene_at(question.at)?;
        let kept = self.span()?;
        let newest = self.newest().mark;
        // The clock of files is kept only with each checkpoint, and the windows that their end closes lie beyond it.
        let is_open_ended = !newest.is_live && (newest.has_ended || !newest.is_last);
        let until = question.at.unwrap_or(if is_open_ended { time::MAX } else { *kept.end() });
        let is_beyond = until > kept.end().saturating_add(SLACK);
        if until < *kept.start() || (is_beyond && !is_open_ended) {
            return Err(self.outside(until, &scene));
        }
        let last = self.last_at(until);
        let near = until.min(*kept.end());
        let first = question.since.map_or_else(|| self.usual_start(last, near), |since| self.last_at(since).min(last));
        let mark = self.checkpoints[first].mark;
        let usual = if mark.journal == 0 { near.saturating_sub(time::DAY) } else { time::MIN };
        let since = question.since.unwrap_or(usual).max(mark.clock).max(*kept.start()).min(until);

        let part = watched_part(&scene, &question.operator);
        let (_, checked) = self.player(&scene, &part, until)?;
        let spec = part.operator(&question.operator).ok_or_else(|| Error::new("there is no such operator"))?;
        let mut keys = Keys { asked: choose_key(&question.key, spec, &checked)?, ..Keys::default() };
        let times = LocalTimes::new(scene.zone(), question.at.unwrap_or(near));
        let span = scene.setting.earliest_place(since)..=until;
        let play = |keys: &Keys, bypassed| self.play(first..=last, &question.operator, &span, keys, &times, bypassed);
        let holders = bypass::holding_back(&part, &checked, &self.catalogue);
        let mut findings = play(&keys, HashSet::new())?;
        for _ in 0..MAX_DESCENTS {
            // An operator may fail on tuples that it would never have had. The key is then followed no further.
            let has_followed = findings.follow_keys(&scene, &mut keys)
                || (findings.may_hide_key(&scene, &keys, &holders)
                    && play(&keys, holders.clone()).is_ok_and(|found| found.follow_keys(&scene, &mut keys)));
            if !has_followed {
                break;
            }
            findings = play(&keys, HashSet::new())?;
        }

        let traces = findings.traces.iter().map(|(name, trace)| (name.clone(), trace.lock().finish()));
        let traces: BTreeMap<String, Trace> = traces.collect();
        let reached = traces.values().filter_map(|trace| trace.latest).fold(*kept.end(), i64::max);
        if question.at.is_some() && until > reached.saturating_add(SLACK) {
            return Err(self.outside(until, &scene));
        }
        let span = since..=question.at.unwrap_or(reached);
        let mut interruptions = findings.interruptions;
        if newest.is_last && newest.is_live && until > *kept.end() {
            interruptions.push(Interruption::Down(*kept.end()..until));
        }
        if self.has_died && until >= *kept.end() {
            interruptions.push(Interruption::Died(*kept.end()));
        }
        let notes = self.notes_in(&span, &part, std::mem::take(&mut *findings.collector.notes.lock()))?;
        let is_partial = since > *kept.start();
        let mut caveats = findings.caveats;
        caveats.extend(
            self.is_incomplete(first..=(last + 1).min(self.checkpoints.len() - 1)).then_some(Caveat::Incomplete),
        );
        for (name, lateness) in scene.setting.latenesses().filter(|(name, _)| part.operator(name).is_some()) {
            caveats.extend((until > kept.end() - lateness).then(|| Caveat::HoldsBack(name.clone(), lateness)));
        }
        let redact = Box::new(checked.redactor());
        let outputs = checked.names().map(|name| (name.into(), checked.outputs(name).map_or(0, <[_]>::len))).collect();
        Ok(Account { scene, keys, span, is_partial, traces, notes, interruptions, caveats, redact, outputs })
    }

    /// Replays the eras of the checkpoints at these positions.
    fn play(
        &self,
        positions: RangeInclusive<usize>,
        operator: &str,
        span: &RangeInclusive<i64>,
        keys: &Keys,
        times: &LocalTimes,
        bypassed: HashSet<String>,
    ) -> Result<Findings> {
        let mut findings = Findings::new(*span.end(), bypassed);
        let mut before: Option<(Network, Scripts)> = None;
        for era in self.eras(positions) {
            let end = if era.last.mark.is_live || era.last.mark.has_ended { None } else { era.read_until() };
            let span = *span.start()..=end.unwrap_or(i64::MAX).min(*span.end());
            let moment = findings.collector.moment.clone();
            let focus = Arc::new(Focus { span, keys: keys.clone(), times: times.clone(), moment });
            let played = self.play_era(&era, operator, &focus, &mut findings)?;
            if let Some((network, _)) = before.as_ref().filter(|before| **before != played) {
                let is_new = network.operator(operator).is_none() && played.0.operator(operator).is_some();
                let interruption = if is_new { Interruption::Added } else { Interruption::Edited };
                findings.interruptions.push(interruption(era.start.mark.clock));
            }
            before = Some(played);
        }
        Ok(findings)
    }

    /// Gives the part of the era's network that it played, and the kept texts of the files that this reads.
    fn play_era(
        &self,
        era: &Era<'_>,
        operator: &str,
        focus: &Arc<Focus>,
        findings: &mut Findings,
    ) -> Result<(Network, Scripts)> {
        let mut scene = Scene::of(era.start)?;
        let part = watched_part(&scene, operator);
        let (mut player, checked) =
            self.player_of(Cast::of(&scene, false, findings.bypassed.clone()), &part, era.start.mark.taken)?;
        player.restore(&part, &checked, &mut scene)?;
        if findings.traces.contains_key(operator) {
            player.skip_backlog();
        }
        let inputs = player.manager.nodes.iter().flat_map(|node| &node.info().reads);
        let read: BTreeSet<_> = checked.files.iter().chain(inputs).collect();
        findings.caveats.extend(scene.setting.changed_files(|path| read.contains(path), era.last.mark.has_ended));
        findings.caveats.extend(player.cast.caveats_of(&part));
        findings.attach(&mut player, &part, &checked, focus);

        let until = *focus.span.end();
        let last = until.saturating_add(OVERRUN);
        let mut is_whole = true;
        let mut gap_from = era.start.mark.taken;
        let mut has_gap = era.next.is_some_and(|next| next.mark.follows_gap);
        if player.needs_journal() {
            self.journal.read(era.start.mark.journal, |position, bytes| {
                if era.is_over_at(position) {
                    return Ok(false);
                }
                let record = Record::parse(bytes)?;
                match record.entry {
                    Entry::Downtime { from, .. } if from <= until => {
                        findings.interruptions.push(Interruption::Down(from..record.now));
                    }
                    Entry::Step(delta) if record.now <= until => {
                        findings.interruptions.push(Interruption::Stepped(record.now, delta));
                    }
                    Entry::Poll { .. } if !era.holds(position) => has_gap = true,
                    _ => {}
                }
                if era.holds(position) {
                    gap_from = record.now;
                    player.play(&record)?;
                }
                is_whole = player.journal_clock().is_none_or(|clock| clock <= last);
                Ok(is_whole)
            })?;
        }
        if let Some(next) = era.next.filter(|_| has_gap && is_whole && gap_from <= until) {
            findings.interruptions.push(Interruption::Gap(gap_from..next.mark.taken));
        }
        player.send();
        if is_whole && era.last.mark.has_ended {
            player.end_input(era.last.mark.clock);
        }
        player.read_files(last.min(era.read_until().unwrap_or(last)));
        player.note_standing()?;
        for note in findings.collector.notes.lock().iter_mut() {
            if let Happening::Reject { place: text, .. } | Happening::Warning(text) = &mut note.what {
                *text = player.copies.with_originals(text);
            }
        }
        let texts = checked.scripts.into_iter().chain(scene.setting.data_of(&part)).collect();
        player.outcome().map(|()| (part, texts))
    }

    /// The notes of the run and those of the replay, each once.
    fn notes_in(&self, span: &RangeInclusive<i64>, part: &Network, replayed: VecDeque<Note>) -> Result<Vec<Note>> {
        let era_began = self.checkpoints.iter().filter(|kept| kept.number == kept.mark.era).map(|kept| kept.mark.taken);
        let era_began: Vec<i64> = era_began.collect();
        let mut notes = Vec::new();
        let mut outages = BTreeMap::<String, Note>::new();
        let is_repeated =
            |note: &Note| replayed.iter().any(|other| (&other.operator, &other.what) == (&note.operator, &note.what));
        let mut kept = notes::read(&self.folder)?;
        kept.retain(|note| note.at <= *span.end() && part.operator(&note.operator).is_some());
        // A start or an edit that finds the peer up leaves no note of that. One that finds it down notes so within moments.
        let end_outages = |outages: &mut BTreeMap<String, Note>, notes: &mut Vec<Note>, now: i64| {
            let end = |down: &Note| {
                era_began.iter().copied().find(|began| down.at + OVERRUN < *began && began + OVERRUN < now)
            };
            for (operator, down) in outages.extract_if(.., |_, down| end(down).is_some()) {
                notes.extend(end(&down).map(|at| Note { at, operator, what: Happening::PeerUp }));
            }
        };
        for note in kept {
            end_outages(&mut outages, &mut notes, note.at);
            match note.what {
                Happening::PeerDown(_) => {
                    let is_news = outages.insert(note.operator.clone(), note.clone()).is_none();
                    notes.extend(is_news.then_some(note));
                }
                Happening::PeerUp | Happening::PeerLeft => notes.extend(outages.remove(&note.operator).map(|_| note)),
                _ if span.contains(&note.at) && !is_repeated(&note) => notes.push(note),
                _ => {}
            }
        }
        end_outages(&mut outages, &mut notes, *span.end());
        notes.extend(replayed.into_iter().filter(|note| span.contains(&note.at) || note.at == time::MIN));
        notes.sort_by_key(|note| note.at);
        Ok(notes)
    }
}
