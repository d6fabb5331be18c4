//! Changes a network. Starting is a change from the empty one, and recovery is a start with saved state.
//!
//! All that can be refused happens first, while the old network runs. The swap then happens at a barrier.

pub(crate) mod files;
pub(crate) mod outputs;
mod room;
mod start_over;
mod succession;
mod tables;

use crate::clock::order_check::{self, OrderCheck};
use crate::durability::output_file::UsedFiles;
use crate::durability::saving::{Head, Restored};
use crate::flow::hidden;
use crate::flow::layout::single_stage;
use crate::flow::node::{Node, NodeInfo, Work};
use crate::flow::outlet::Downstream;
use crate::flow::sink::ClosingSink;
use crate::manager::Manager;
use crate::manager::shared::guarded;
use crate::rejects::RejectsFile;
use crate::state::Saved;
use crate::{CheckOptions, Checked, Error, Network, Problem, Result, SinkStart, check};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use succession::{Transition, carried_lanes, let_sources_go_on, reset_below_reread_files, transition};

/// What a change did to each operator.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// They go on with their state.
    pub kept: Vec<String>,
    /// They were changed, and start afresh.
    pub reset: Vec<String>,
    /// They are lookup tables, or are fed only by such, and give their rows again.
    pub reread: Vec<String>,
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

/// Why a network is changed.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    /// A first start, or an edit by a console or a query.
    Edit,
    /// Its files have been read again.
    Reload,
    /// A start with this saved state.
    Recovery(&'a BTreeMap<String, Saved>),
}

impl<'a> Occasion<'a> {
    fn saved(self) -> Option<&'a BTreeMap<String, Saved>> {
        if let Self::Recovery(saved) = self { Some(saved) } else { None }
    }
}

/// A node of the new network. If it is to be kept, this one is never opened, and only its links are used.
struct Built {
    node: Node,
    transition: Transition,
    /// A sink that writes the file of one that is going, and so starts only once that has closed.
    waits_for_file: bool,
    /// If it has a saved state, whether it took it.
    restored: Option<bool>,
    /// It belongs to a lookup table that is read again, so it starts afresh.
    is_reread: bool,
    reread_inputs: Vec<tables::RereadInput>,
    order_check: OrderCheck,
}

impl Manager {
    /// What [`apply_from`](Self::apply_from) would do to each operator. It opens and changes nothing, so it cannot tell
    /// whether the inputs and outputs would open.
    pub fn preview(&self, network: &Network) -> Result<Change, Refusal> {
        let old = self.running();
        let (checked, built) = self.build(network, Occasion::Reload, &old)?;
        Ok(self.describe_change(network, &checked, &built, &old))
    }

    /// The nodes of the present network, by name.
    fn running(&self) -> HashMap<String, NodeInfo> {
        let infos = self.infos.iter().chain(self.dormant.values().map(Node::info));
        infos.map(|info| (info.name.clone(), info.clone())).collect()
    }

    /// Checks a network, makes its nodes, and decides what each takes from the `old` ones.
    fn build(
        &self,
        network: &Network,
        occasion: Occasion<'_>,
        old: &HashMap<String, NodeInfo>,
    ) -> Result<(Checked, Vec<Built>), Refusal> {
        let options = CheckOptions {
            starting: self.reads_env,
            recalled: self.recalled.clone(),
            allow_dormant: self.shared.options.interactive || occasion.saved().is_some(),
            simulated: self.is_manual,
            services: self.services.clone(),
        };
        let mut checked = check(network, &self.catalogue, &options);
        if !checked.is_ok() {
            return Err(Refusal::Invalid(checked.problems));
        }
        hidden::add_to(&mut checked.planned, &self.shared.options);
        crate::flow::turns::add_to(&mut checked.planned);
        crate::clock::timeline::assign(&mut checked.planned);
        let_sources_go_on(&mut checked.planned);
        let may_start_over = old.is_empty() && occasion.saved().is_none() && self.may_start_over();
        let order_checks = order_check::choose(&checked.planned, may_start_over, self.unordered.as_deref());
        checked.planned.iter_mut().for_each(|planned| planned.plan.properties.may_be_slow &= !self.is_manual);
        let mut built: Vec<Built> = std::mem::take(&mut checked.planned)
            .into_iter()
            .map(|planned| Node::new(planned, &self.shared, &self.services))
            .zip(order_checks)
            .map(|(node, order_check)| Built {
                transition: transition(node.info(), old.get(&node.info().name)),
                node,
                waits_for_file: false,
                restored: None,
                is_reread: false,
                reread_inputs: Vec::new(),
                order_check,
            })
            .collect();
        reset_below_reread_files(&mut built, old);
        self.choose_tables(&mut built, occasion, old);
        Ok((checked, built))
    }

    fn describe_change(
        &self,
        network: &Network,
        checked: &Checked,
        built: &[Built],
        old: &HashMap<String, NodeInfo>,
    ) -> Change {
        let mut change = Change { warnings: checked.problems.clone(), ..Change::default() };
        for Built { node, transition, restored, is_reread, .. } in built {
            let name = node.info().name.clone();
            let is_known = old.contains_key(&name) || restored.is_some();
            match transition {
                _ if hidden::is_hidden(&name) => {}
                Transition::Keep | Transition::Inherit => change.kept.push(name),
                Transition::Fresh if *restored == Some(true) => change.kept.push(name),
                Transition::Fresh if is_known && *is_reread => change.reread.push(name),
                Transition::Fresh if is_known => change.reset.push(name),
                Transition::Fresh => change.added.push(name),
            }
        }
        let names = |network: &Network| network.operators.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>();
        let remaining: HashSet<String> = names(network).into_iter().collect();
        change.removed = names(&self.network).into_iter().filter(|name| !remaining.contains(name)).collect();
        change.dormant = names(network).into_iter().filter(|name| checked.dormant.contains(name)).collect();
        change
    }

    pub(crate) fn change(&mut self, network: &Network, occasion: Occasion<'_>) -> Result<Change, Refusal> {
        let saved = occasion.saved();
        let old = self.running();
        let (checked, mut built) = self.build(network, occasion, &old)?;
        self.shared.report.add_secrets(&checked.secrets);
        self.check_room(network, &built).map_err(|error| Refusal::Failed(self.redacted(error)))?;
        if built.iter().any(|built| built.order_check == OrderCheck::WhileReading) {
            self.shared.report.track_lines();
        }
        self.shared.changes.fetch_add(1, SeqCst);
        for (name, resource) in &checked.resources.0 {
            if let Some(saved) = saved.and_then(|saved| saved.get(&hidden::resource(name))) {
                resource.restore(&self.services, saved).map_err(Refusal::Failed)?;
            }
        }
        if let Some(saved) = saved.and_then(|saved| saved.get(hidden::WRITTEN)) {
            let paths: Vec<u32> = postcard::from_bytes(&saved.head).map_err(|error| Refusal::Failed(error.into()))?;
            self.written.paths.extend(paths);
        }
        self.open(&mut built, &old, saved, &checked.files).map_err(|error| Refusal::Failed(self.redacted(error)))?;

        let change = self.describe_change(network, &checked, &built, &old);

        self.pause();
        // A dormant operator is in no checkpoint, so one that wakes has no rows there.
        self.save_whole |= !self.dormant.is_empty();
        self.swap(built, &checked.dormant);
        self.reserve_latest();
        self.repeat_current_values();
        self.resources = checked.resources;
        self.resources.0.iter().for_each(|(_, resource)| resource.install(&self.services));
        self.network = network.clone();
        self.plugins = checked.plugins;
        if (saved.is_some() && !change.reread.is_empty()) || self.past_needs_rows() {
            self.read_tables();
        }
        self.replay();
        self.begin_era(&checked.files, checked.scripts);
        self.checkpoint_change();
        self.resume();
        Ok(change)
    }

    /// Opens the inputs, then the outputs, and only then lets an output be written.
    fn open(
        &mut self,
        built: &mut [Built],
        old: &HashMap<String, NodeInfo>,
        saved: Option<&BTreeMap<String, Saved>>,
        read: &[PathBuf],
    ) -> Result<()> {
        let mut positions = HashMap::new();
        for Built { node, restored, is_reread, .. } in
            built.iter_mut().filter(|built| built.transition != Transition::Keep)
        {
            if !node.is_sink() {
                node.open()?;
            }
            let name = node.info().name.clone();
            if let Some(saved) = saved.and_then(|saved| saved.get(&name)).filter(|_| !*is_reread) {
                let restore = Head::decode(&saved.head)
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
                .map(|built| {
                    if built.transition == Transition::Keep { &old[&built.node.info().name] } else { built.node.info() }
                })
                .collect(),
            read,
        )?;

        let state = self.shared.options.state.as_ref().map(|state| state.path());
        let outputs =
            built.iter().filter(|built| built.node.is_sink()).filter_map(|built| built.node.info().writes.as_ref());
        outputs.chain(&self.shared.options.rejects).try_for_each(|path| files::check_outside_stores(path, state))?;
        let kept: HashSet<&String> = built
            .iter()
            .filter(|built| built.transition == Transition::Keep)
            .map(|built| &built.node.info().name)
            .collect();
        let leaving: Vec<&NodeInfo> = old.values().filter(|info| !kept.contains(&info.name)).collect();
        self.check_nothing_owed(&leaving)?;

        let keeps_rejects = saved.is_some() || built.iter().any(|built| built.node.info().context.timeline.is_fleeting);
        let mut sinks: Vec<&mut Built> =
            built.iter_mut().filter(|built| built.transition != Transition::Keep && built.node.is_sink()).collect();
        sinks.iter_mut().try_for_each(|sink| sink.node.open())?;
        if let (Some(path), false) = (&self.shared.options.rejects, self.rejects_open) {
            let file = RejectsFile::open(path, keeps_rejects);
            self.shared.report.keep_rejects_in(
                file.map_err(|error| Error::io(format_args!("cannot write {}", path.display()), &error))?,
            );
            self.rejects_open = true;
        }
        let in_use: HashSet<_> = old.values().filter_map(|info| files::identity(info.writes.as_ref()?)).collect();
        for sink in sinks {
            let file = sink.node.info().writes.as_deref().and_then(files::identity);
            sink.waits_for_file = file.as_ref().is_some_and(|file| in_use.contains(file));
            match positions.get(&sink.node.info().name) {
                _ if sink.waits_for_file => {}
                Some(position) => self.start_sink(&mut sink.node, SinkStart::Recover(position))?,
                None if sink.node.info().writes.as_deref().is_some_and(|path| self.written.has(path)) => {
                    self.start_sink(&mut sink.node, SinkStart::Continue)?
                }
                None => self.start_sink(&mut sink.node, SinkStart::Fresh)?,
            }
        }
        Ok(())
    }

    fn check_files(&self, infos: Vec<&NodeInfo>, read: &[PathBuf]) -> Result<()> {
        let (options, stdout) = (&self.shared.options, hidden::stdout_path());
        let inputs = infos
            .iter()
            .flat_map(|info| info.reads.iter().map(|path| (format!("the input of `{}`", info.name), path.as_path())));
        let program = self.protected.iter().map(|path| ("the network's own text".into(), path.as_path()));
        let program = program.chain(read.iter().map(|path| ("a file that the network reads".into(), path.as_path())));
        let prints = options.stdout.is_none()
            && infos.iter().any(|info| hidden::is_hidden(&info.name) && !info.inputs.is_empty());
        let outputs =
            infos.iter().filter_map(|info| Some((format!("the output of `{}`", info.name), info.writes.as_deref()?)));
        let others = [
            prints.then(|| ("standard output".into(), stdout.as_path())),
            options.rejects.as_deref().map(|path| ("the file of rejects".into(), path)),
        ];
        let read: Vec<_> = inputs.chain(program).collect();
        let written: Vec<_> = others.into_iter().flatten().chain(outputs).collect();
        files::check_apart(read.iter().cloned(), written.iter().cloned())?;
        let used = read.into_iter().chain(written).map(|(user, path)| (user, path.into()));
        *self.services.get::<UsedFiles>().0.lock() = used.collect();
        Ok(())
    }

    fn start_sink(&mut self, node: &mut Node, start: SinkStart<'_>) -> Result<()> {
        let info = &node.core.info;
        if let Work::Sink(sink, ..) = &mut node.core.work {
            guarded(|| sink.start(start, &info.context, &info.failed, &self.shared))
                .map_err(|error| error.of_operator(&info.name))?;
        }
        info.writes.iter().for_each(|path| self.written.add(path));
        outputs::note_complete(node.info(), node.is_closed());
        Ok(())
    }

    /// Lets the old network finish with the tuples that would have no place in the new one.
    fn drain_removed(&mut self, built: &[Built]) {
        let successors: HashMap<&str, &Built> =
            built.iter().map(|built| (built.node.info().name.as_str(), built)).collect();
        let Some(mut stage) = single_stage(std::mem::take(&mut self.nodes), &self.shared) else { return };
        for at in 0..stage.nodes.len() {
            let successor = successors.get(stage.nodes[at].info().name.as_str());
            if successor.is_none_or(|built| built.transition != Transition::Keep) && !stage.nodes[at].is_closed() {
                stage.with(at, |core, down| match &mut core.work {
                    Work::Source(source) => source.retire(&core.info.context, &mut core.outlets, down),
                    _ => Ok(()),
                });
            }
            let Node { core, merge: Some(merge), .. } = &stage.nodes[at] else { continue };
            let carried = successor.map(|built| carried_lanes(&core.info, built.node.info())).unwrap_or_default();
            let leaving: Vec<usize> = (0..merge.lanes.len()).filter(|lane| !carried.contains(&Some(*lane))).collect();
            Node::give_up_inputs(&mut stage.nodes[at..], &leaving, &stage.context);
            let (node, nodes) = stage.nodes[at..].split_at_mut(1);
            let Node { core, merge: Some(merge), .. } = &mut node[0] else { continue };
            core.attempt(&mut Downstream { nodes, stage: &stage.context }, |core, down| {
                core.take_released(down, |take| merge.drain(&leaving, take))?;
                core.settle(down)
            });
        }
        self.nodes = stage.nodes;
    }

    fn swap(&mut self, built: Vec<Built>, dormant: &HashSet<String>) {
        self.drain_removed(&built);
        let mut old: HashMap<String, Node> =
            self.nodes.drain(..).map(|node| (node.info().name.clone(), node)).chain(self.dormant.drain()).collect();
        let (mut open, mut waiting, mut replaced) = (HashSet::new(), Vec::new(), Vec::new());
        for Built { mut node, transition, waits_for_file, reread_inputs, order_check, .. } in built {
            let name = node.info().name.clone();
            if let Some(mut before) = old.remove(&name) {
                if let Err(error) = self.succeed(&mut before, &mut node, transition) {
                    node.info().failed.store(true, SeqCst);
                    self.shared.fail(&name, error);
                }
                replaced.extend((transition != Transition::Keep).then_some(before));
            }
            if node.info().inputs.iter().any(|input| open.contains(&input.from)) {
                node.reopen();
            }
            if let Work::Operator(runner, out) = &mut node.core.work {
                out.timeline = node.core.info.context.timeline;
                runner.prepare(node.core.info.max_keys, out);
            }
            if let Work::Source(driver) = &mut node.core.work {
                driver.check_order(order_check);
            }
            self.forget_tables(&mut node, &reread_inputs);
            open.extend((!node.is_closed()).then_some(name));
            waiting.extend(waits_for_file.then_some(self.nodes.len()));
            self.nodes.push(node);
        }
        // A sink that a change leaves without input keeps its file until it is linked again, or removed.
        self.dormant = old.extract_if(|name, _| dormant.contains(name)).collect();
        old.into_values().chain(replaced).for_each(|mut node| {
            if let Work::Sink(sink, ..) = &mut node.core.work {
                sink.dismiss(&node.core.info.context, &node.core.info.failed, &self.shared);
            }
            self.dispose(node);
        });
        let mut nodes = std::mem::take(&mut self.nodes);
        for at in waiting {
            if let Err(error) = self.start_sink(&mut nodes[at], SinkStart::Continue) {
                nodes[at].info().context.reporter.note_failure(&error);
                nodes[at].info().failed.store(true, SeqCst);
                self.shared.fail(&nodes[at].info().name, error);
            }
        }
        self.infos = nodes.iter().map(|node| node.info().clone()).collect();
        self.nodes = nodes;
    }

    /// Lets a node go. A sink is closed; the manager waits for that at once only if it writes a file.
    pub(crate) fn dispose(&mut self, node: Node) {
        node.info().context.reporter.totals().iter().for_each(|line| self.shared.report.log(line));
        self.close_if_sink(node);
    }

    fn close_if_sink(&mut self, node: Node) {
        let info = node.core.info;
        let Work::Sink(sink, ..) = node.core.work else { return };
        self.closing.retain(|sink| !sink.thread.is_finished());
        let may_block = sink.blocks();
        match sink.close() {
            Ok(Some(thread)) if info.writes.as_deref().and_then(files::identity).is_some() => drop(thread.join()),
            Ok(thread) => self.closing.extend(thread.map(|thread| ClosingSink { thread, may_block, info })),
            Err(_) if info.failed.load(SeqCst) => {}
            Err(error) => drop(self.shared.fail(&info.name, error)),
        }
    }
}
