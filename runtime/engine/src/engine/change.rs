//! Changes a network. Starting is a change from the empty one, and recovery is a start with saved state.
//!
//! All that can be refused happens first, while the old network runs. The swap then happens at a barrier.

use super::layout::single_stage;
use super::manager::Manager;
use super::merge::{Lane, Merge};
use super::node::{Card, Node, Work};
use super::outlet::Downstream;
use super::saving::Restored;
use super::shared::guarded;
use super::{files, hidden};
use crate::state::Saved;
use crate::{CheckOptions, Error, Network, Problem, Result, SinkStart, check};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::atomic::Ordering::SeqCst;

/// What a change did to each operator.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// They go on with their state.
    pub kept: Vec<String>,
    /// They were changed, and start afresh.
    pub reset: Vec<String>,
    /// They are new.
    pub added: Vec<String>,
    /// They have gone.
    pub removed: Vec<String>,
    /// They lack an input, and wait with their state until they are linked.
    pub dormant: Vec<String>,
    /// The checker's warnings.
    pub warnings: Vec<Problem>,
}

/// Why a change was not made. The network runs on as it was.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The description does not check.
    Invalid(Vec<Problem>),
    /// Something that it needs could not be opened.
    Failed(Error),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(problems) => {
                let errors: Vec<String> =
                    problems.iter().filter(|problem| !problem.warning).map(Problem::to_string).collect();
                f.write_str(&errors.join("\n"))
            }
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// The running node goes on.
    Keep,
    /// The new node takes the running one's state, since it adapts, or only fields that it does not read have changed.
    Inherit,
    Fresh,
}

/// A node of the new network. If it is to be kept, this one is never opened, and only its links are used.
struct Built {
    node: Node,
    fate: Fate,
    /// A sink that writes the file of one that is going, and so starts only once that has closed.
    waits_for_file: bool,
    /// If it has a saved state, whether it took it.
    restored: Option<bool>,
}

impl Manager {
    pub(super) fn change(
        &mut self,
        network: &Network,
        saved: Option<&BTreeMap<String, Saved>>,
    ) -> Result<Change, Refusal> {
        let options = CheckOptions {
            starting: self.reads_env,
            allow_dormant: self.shared.options.interactive || saved.is_some(),
            services: self.services.clone(),
        };
        let mut checked = check(network, &self.catalogue, &options);
        if !checked.is_ok() {
            return Err(Refusal::Invalid(checked.problems));
        }
        self.shared.report.add_secrets(&checked.secrets);
        hidden::add_to(&mut checked.planned, &self.shared.options);
        super::turns::add_to(&mut checked.planned);
        let old: HashMap<String, Card> = self
            .cards
            .iter()
            .chain(self.dormant.values().map(Node::card))
            .map(|card| (card.name.clone(), card.clone()))
            .collect();
        let mut built: Vec<Built> = checked
            .planned
            .into_iter()
            .map(|planned| Node::new(planned, &self.shared, &self.services))
            .map(|node| Built { fate: fate(node.card(), &old), node, waits_for_file: false, restored: None })
            .collect();
        if let (Some(ontology), Some(saved)) = (&checked.ontology, saved.and_then(|saved| saved.get(hidden::STORE))) {
            ontology.restore(&self.services, saved).map_err(Refusal::Failed)?;
        }
        if let Some(saved) = saved.and_then(|saved| saved.get(hidden::WRITTEN)) {
            let paths: Vec<u32> = postcard::from_bytes(&saved.head).map_err(|error| Refusal::Failed(error.into()))?;
            self.written.paths.extend(paths);
        }
        self.open(&mut built, &old, saved).map_err(|error| Refusal::Failed(self.redacted(error)))?;

        let mut change = Change { warnings: checked.problems, ..Change::default() };
        for Built { node, fate, restored, .. } in
            built.iter().filter(|built| !hidden::is_hidden(&built.node.card().name))
        {
            let name = node.card().name.clone();
            match fate {
                Fate::Keep | Fate::Inherit => change.kept.push(name),
                Fate::Fresh if *restored == Some(true) => change.kept.push(name),
                Fate::Fresh if old.contains_key(&name) || restored.is_some() => change.reset.push(name),
                Fate::Fresh => change.added.push(name),
            }
        }
        let names: HashSet<&str> = network.operators.iter().map(|spec| spec.name.as_str()).collect();
        change.removed = self
            .network
            .operators
            .iter()
            .map(|spec| spec.name.clone())
            .filter(|name| !names.contains(name.as_str()))
            .collect();
        change.dormant = network
            .operators
            .iter()
            .map(|spec| spec.name.clone())
            .filter(|name| checked.dormant.contains(name))
            .collect();

        self.pause();
        // A dormant operator is in no checkpoint, so one that wakes has no rows there.
        self.save_whole |= !self.dormant.is_empty();
        self.swap(built, &checked.dormant);
        self.ontology = checked.ontology.inspect(|ontology| ontology.install(&self.services));
        self.network = network.clone();
        self.plugins = checked.plugins;
        self.replay();
        self.keep_change();
        self.resume();
        Ok(change)
    }

    /// Opens the inputs, then the outputs, and only then lets an output be truncated.
    fn open(
        &mut self,
        built: &mut [Built],
        old: &HashMap<String, Card>,
        saved: Option<&BTreeMap<String, Saved>>,
    ) -> Result<()> {
        let mut positions = HashMap::new();
        for Built { node, restored, .. } in built.iter_mut().filter(|built| built.fate != Fate::Keep) {
            if !node.is_sink() {
                node.open()?;
            }
            let name = node.card().name.clone();
            if let Some(saved) = saved.and_then(|saved| saved.get(&name)) {
                let restore = postcard::from_bytes(&saved.head)
                    .map_err(Error::from)
                    .and_then(|head| node.restore(head, saved, self.shared.options.tuning.merge_bytes));
                *restored = match restore.map_err(|error| error.context(format_args!("`{name}`")))? {
                    Restored::Kept => Some(true),
                    Restored::Reset => Some(false),
                    Restored::Position(position) => {
                        positions.insert(name, position);
                        Some(true)
                    }
                };
            }
        }
        self.check_files(
            built
                .iter()
                .map(|built| if built.fate == Fate::Keep { &old[&built.node.card().name] } else { built.node.card() })
                .collect(),
        )?;

        let mut sinks: Vec<&mut Built> =
            built.iter_mut().filter(|built| built.fate != Fate::Keep && built.node.is_sink()).collect();
        sinks.iter_mut().try_for_each(|sink| sink.node.open())?;
        if let (Some(path), false) = (&self.shared.options.rejects, self.rejects_open) {
            let file = std::fs::File::options()
                .create(true)
                .write(true)
                .append(saved.is_some())
                .truncate(saved.is_none())
                .open(path);
            self.shared.report.keep_rejects_in(
                file.map_err(|error| Error::io(format_args!("cannot write {}", path.display()), &error))?,
            );
            self.rejects_open = true;
        }
        let in_use: HashSet<_> = old.values().filter_map(|card| files::identity(card.writes.as_ref()?)).collect();
        for sink in sinks {
            let file = sink.node.card().writes.as_deref().and_then(files::identity);
            sink.waits_for_file = file.as_ref().is_some_and(|file| in_use.contains(file));
            match positions.get(&sink.node.card().name) {
                _ if sink.waits_for_file => {}
                Some(position) => self.start_sink(&mut sink.node, SinkStart::Recover(position))?,
                None if sink.node.card().writes.as_deref().is_some_and(|path| self.written.has(path)) => {
                    self.start_sink(&mut sink.node, SinkStart::Continue)?
                }
                None => self.start_sink(&mut sink.node, SinkStart::Fresh)?,
            }
        }
        Ok(())
    }

    fn check_files(&self, cards: Vec<&Card>) -> Result<()> {
        let (options, stdout) = (&self.shared.options, hidden::stdout_path());
        let inputs = cards
            .iter()
            .flat_map(|card| card.reads.iter().map(|path| (format!("the input of `{}`", card.name), path.as_path())));
        let program = self.protected.iter().map(|path| ("the network's own text".into(), path.as_path()));
        let prints = options.stdout.is_none()
            && cards.iter().any(|card| hidden::is_hidden(&card.name) && !card.inputs.is_empty());
        let outputs =
            cards.iter().filter_map(|card| Some((format!("the output of `{}`", card.name), card.writes.as_deref()?)));
        let others = [
            prints.then(|| ("standard output".into(), stdout.as_path())),
            options.rejects.as_deref().map(|path| ("the file of rejects".into(), path)),
        ];
        files::check_apart(inputs.chain(program), others.into_iter().flatten().chain(outputs))
    }

    fn start_sink(&mut self, node: &mut Node, start: SinkStart<'_>) -> Result<()> {
        let card = &node.core.card;
        if let Work::Sink(sink, ..) = &mut node.core.work {
            guarded(|| sink.start(start, &card.context, &card.failed, &self.shared))?;
        }
        card.writes.iter().for_each(|path| self.written.add(path));
        Ok(())
    }

    /// Lets the old network finish with the tuples that would have no place in the new one.
    fn drain_leavers(&mut self, built: &[Built]) {
        let successors: HashMap<&str, &Built> =
            built.iter().map(|built| (built.node.card().name.as_str(), built)).collect();
        let Some(mut stage) = single_stage(std::mem::take(&mut self.nodes), &self.shared) else { return };
        for at in 0..stage.nodes.len() {
            let successor = successors.get(stage.nodes[at].card().name.as_str());
            if successor.is_none_or(|built| built.fate != Fate::Keep) && !stage.nodes[at].is_closed() {
                stage.with(at, |core, down| match &mut core.work {
                    Work::Source(source) => source.retire(&core.card.context, &mut core.outlets, down),
                    _ => Ok(()),
                });
            }
            let (node, nodes) = stage.nodes[at..].split_at_mut(1);
            let Node { core, merge: Some(merge), .. } = &mut node[0] else { continue };
            let carried = successor.map(|built| carried_lanes(&core.card, built.node.card())).unwrap_or_default();
            let leaving: Vec<usize> = (0..merge.lanes.len()).filter(|lane| !carried.contains(&Some(*lane))).collect();
            core.attempt(&mut Downstream { nodes, site: &stage.site }, |core, down| {
                core.take_released(down, |take| merge.drain(&leaving, take))?;
                core.settle(down)
            });
        }
        self.nodes = stage.nodes;
    }

    fn swap(&mut self, built: Vec<Built>, dormant: &HashSet<String>) {
        self.drain_leavers(&built);
        let mut old: HashMap<String, Node> =
            self.nodes.drain(..).map(|node| (node.card().name.clone(), node)).chain(self.dormant.drain()).collect();
        let (mut open, mut waiting, mut replaced) = (HashSet::new(), Vec::new(), Vec::new());
        for Built { mut node, fate, waits_for_file, .. } in built {
            let name = node.card().name.clone();
            if let Some(mut before) = old.remove(&name) {
                if let Err(error) = self.succeed(&mut before, &mut node, fate) {
                    node.card().failed.store(true, SeqCst);
                    self.shared.fail(&name, error);
                }
                replaced.extend((fate != Fate::Keep).then_some(before));
            }
            if node.card().inputs.iter().any(|input| open.contains(&input.from)) {
                node.reopen();
            }
            if let (Work::Operator(task, _), Some(limit)) = (&mut node.core.work, node.core.card.max_keys) {
                task.set_limit(limit);
            }
            open.extend((!node.is_closed()).then_some(name));
            waiting.extend(waits_for_file.then_some(self.nodes.len()));
            self.nodes.push(node);
        }
        // A sink that a change leaves without input keeps its file until it is linked again, or removed.
        self.dormant = old.extract_if(|name, _| dormant.contains(name)).collect();
        old.into_values().chain(replaced).for_each(|mut node| {
            if let Work::Sink(sink, ..) = &mut node.core.work {
                sink.dismiss(&node.core.card.context, &node.core.card.failed, &self.shared);
            }
            self.dispose(node);
        });
        let mut nodes = std::mem::take(&mut self.nodes);
        for at in waiting {
            if let Err(error) = self.start_sink(&mut nodes[at], SinkStart::Continue) {
                nodes[at].card().context.reporter.note_failure(&error);
                nodes[at].card().failed.store(true, SeqCst);
                self.shared.fail(&nodes[at].card().name, error);
            }
        }
        self.cards = nodes.iter().map(|node| node.card().clone()).collect();
        self.nodes = nodes;
    }

    /// Gives `node` what is due to it from the one that had its name: always the tuples that wait in its merge, and its state
    /// as `fate` says.
    fn succeed(&mut self, before: &mut Node, node: &mut Node, fate: Fate) -> Result<()> {
        let (memory, carried) = (self.shared.options.tuning.merge_bytes, carried_lanes(before.card(), node.card()));
        let first = before.merge.as_ref().map(|merge| merge.first).filter(|_| fate != Fate::Fresh);
        let mut old_lanes: Vec<Option<Lane>> =
            before.merge.take().into_iter().flat_map(|merge| merge.lanes).map(Some).collect();
        let mut lanes = Vec::new();
        for (carried, to) in carried.into_iter().zip(&node.card().input_schemas) {
            let mut lane = carried
                .and_then(|lane| old_lanes.get_mut(lane)?.take())
                .map_or_else(|| Lane::new(memory), Lane::relinked);
            if let Some(from) = carried.map(|lane| &before.card().input_schemas[lane]).filter(|from| *from != to) {
                lane.rewrite(0, memory, |tuple, buffer| tuple.convert(from, to, buffer))?;
            }
            lanes.push(lane);
        }
        match fate {
            Fate::Keep => {
                std::mem::swap(&mut before.core, &mut node.core);
                let (kept, new) = (&mut node.core.card, &before.core.card);
                (kept.inputs, kept.input_schemas, kept.max_keys) =
                    (new.inputs.clone(), new.input_schemas.clone(), new.max_keys);
            }
            Fate::Inherit => {
                let (head, saved) = before.save(true)?;
                node.restore(head, &saved, memory)?;
                self.save_whole = true;
            }
            Fate::Fresh => {}
        }
        node.merge = (lanes.len() > 1 || lanes.iter().any(|lane| !lane.is_empty()))
            .then(|| Merge::new(lanes, &node.card().sides));
        if let (Some(merge), Some(first)) = (&mut node.merge, first) {
            merge.first = first;
        }
        Ok(())
    }

    /// Lets a node go. A sink is closed; the manager waits for that at once only if it writes a file.
    pub(super) fn dispose(&mut self, node: Node) {
        let card = node.core.card;
        card.context.reporter.totals().iter().for_each(|line| self.shared.report.log(line));
        let Work::Sink(sink, ..) = node.core.work else { return };
        self.closing.retain(|thread| !thread.is_finished());
        match sink.close() {
            Ok(Some(thread)) if card.writes.as_deref().and_then(files::identity).is_some() => drop(thread.join()),
            Ok(thread) => self.closing.extend(thread),
            Err(_) if card.failed.load(SeqCst) => {}
            Err(error) => drop(self.shared.fail(&card.name, error)),
        }
    }
}

fn fate(new: &Card, old: &HashMap<String, Card>) -> Fate {
    match old.get(&new.name).filter(|old| !old.failed.load(SeqCst)) {
        Some(old) if old.fingerprint != new.fingerprint => {
            if new.adapts.is_some() && old.adapts == new.adapts {
                Fate::Inherit
            } else {
                Fate::Fresh
            }
        }
        Some(old)
            if hidden::is_hidden(&new.name)
                || (&old.input_schemas, &old.outputs) == (&new.input_schemas, &new.outputs) =>
        {
            Fate::Keep
        }
        Some(_) => Fate::Inherit,
        None => Fate::Fresh,
    }
}

/// For each new input, the old one whose waiting tuples it takes: that from the same output, or else that in the same position.
fn carried_lanes(old: &Card, new: &Card) -> Vec<Option<usize>> {
    let mut free = vec![true; old.inputs.len()];
    let mut by_name = |input: &crate::Input| {
        let lane = (0..free.len()).find(|&lane| {
            free[lane] && (&old.inputs[lane].from, old.inputs[lane].output) == (&input.from, input.output)
        })?;
        free[lane] = false;
        Some(lane)
    };
    let named: Vec<Option<usize>> = new.inputs.iter().map(&mut by_name).collect();
    named
        .into_iter()
        .enumerate()
        .map(|(lane, named)| named.or((free.get(lane) == Some(&true)).then_some(lane)))
        .collect()
}
