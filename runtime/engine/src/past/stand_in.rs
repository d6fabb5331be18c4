//! What takes the place of sources and sinks in a replay. Only files are opened, and only to be read.

use super::era::Setting;
use super::{Caveat, Scene};
use crate::contract::plan::Body;
use crate::simulation::{Message, Pass, Sender, StandIn};
use crate::tuple::{Batch, Tuple};
use crate::{
    Args, Catalogue, Context, Declaration, Intake, Network, Plan, Poll, Problem, Reporter, Result, Schema, Sink,
    SinkStart, Source,
};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// The kind of the sinks that watch sources. No name in mDSL holds a backtick.
pub(super) const WATCH: &str = "`watch`";

/// A service that holds the state folder while its past is replayed, for a stand-in that has a ledger of its own there.
#[derive(Default)]
pub struct ReplayedFolder(pub OnceLock<PathBuf>);

/// Makes the message of the tuple in hand, if it has one.
pub(super) type MakeMessage<'a> = &'a mut dyn FnMut() -> Result<Option<Message>>;
/// Takes a tuple that has reached a sink, and its place.
pub(super) type Listener = Box<dyn FnMut(Tuple<'_>, i64, MakeMessage<'_>) -> Result<()> + Send>;

/// What the stand-ins of one replay share.
pub(super) struct Cast {
    pub setting: Setting,
    /// The sources that had reached their end, and need not be opened.
    pub closed: HashSet<String>,
    /// The operators that let every tuple through.
    pub bypassed: HashSet<String>,
    /// By sink. Each is taken when its sink is first written to.
    pub listeners: Mutex<HashMap<String, Listener>>,
    /// By operator, where its stand-in falls short of it.
    pub caveats: Mutex<HashMap<String, Caveat>>,
}

impl Cast {
    /// With `opens_tables`, lookup tables are read again if an edit needs that.
    pub fn of(scene: &Scene, opens_tables: bool, bypassed: HashSet<String>) -> Arc<Self> {
        let sources = scene.setting.sources.iter();
        let closed = sources.filter(|(name, source)| {
            scene.has_closed(name) && !(opens_tables && source.is_lookup_table && source.reads_files)
        });
        let closed = closed.map(|(name, _)| name.clone()).collect();
        Arc::new(Self {
            setting: scene.setting.clone(),
            closed,
            bypassed,
            listeners: Mutex::default(),
            caveats: Mutex::default(),
        })
    }

    /// Where the stand-ins of this part fall short.
    pub fn caveats_of(&self, part: &Network) -> Vec<Caveat> {
        let caveats = self.caveats.lock();
        part.operators.iter().filter_map(|spec| caveats.get(&spec.name)).cloned().collect()
    }

    /// Whether this source is read from its files, and not from the journal.
    pub fn reads_again(&self, name: &str) -> bool {
        let source = self.setting.sources.get(name);
        !self.closed.contains(name) && source.is_none_or(|source| source.journal_key.is_none())
    }

    /// The same kinds of operator, each checked as usual and then stood in for if need be.
    pub fn catalogue(self: &Arc<Self>, real: &Catalogue) -> Catalogue {
        let cast = self.clone();
        let watch = Declaration::new(WATCH, "", move |args| Ok(cast.sink(args, None, WATCH)));
        let replace = |declaration: &Declaration| {
            let (real, cast) = (declaration.clone(), self.clone());
            Declaration { planner: Arc::new(move |args| cast.plan(&real, args)), ..declaration.clone() }
        };
        let mut catalogue = real.clone();
        real.iter().map(replace).chain([watch]).for_each(|declaration| catalogue.add(declaration));
        catalogue
    }

    fn plan(self: &Arc<Self>, declaration: &Declaration, args: &Args<'_>) -> Result<Plan, Problem> {
        let real = (declaration.planner)(args)?;
        if matches!(real.body, Body::Source(..)) && args.inputs().is_empty() {
            return self.source(real, args);
        }
        if self.bypassed.contains(args.name()) {
            return Ok(super::bypass::plan(&real, args));
        }
        let stand_in = declaration.stand_in.as_ref().map(|stand_in| stand_in(args)).transpose()?;
        let only_prints = real.properties.prints && real.outputs.is_empty();
        let caveat = match real.body {
            Body::Source(..) => Some(Caveat::ReadsStore(args.name().into())),
            Body::Sink(_) if args.awaits_env() => Some(Caveat::LacksSecret(args.name().into())),
            _ => None,
        };
        self.caveats.lock().extend(caveat.map(|caveat| (args.name().into(), caveat)));
        match (stand_in, &real.body) {
            (Some(StandIn::Pass), _) => {
                let mut plan = Plan::operator(Pass, [args.input().clone()]);
                plan.properties.stores = real.properties.stores;
                Ok(plan)
            }
            (Some(StandIn::Operator(plan)), _) => Ok(*plan),
            (Some(StandIn::Sink(sender)), _) => {
                let mut plan = self.sink(args, Some(sender), &declaration.name);
                // A location that is null for want of `env()` does not tell whether it takes commands.
                let kept = self.setting.command_ages.get(args.name()).filter(|_| args.awaits_env());
                plan.properties.command_age = real.properties.command_age.or(kept.copied());
                Ok(plan)
            }
            (_, Body::Sink(_)) => Ok(self.sink(args, None, &declaration.name)),
            (_, Body::Operator(_)) if only_prints => Ok(self.sink(args, None, &declaration.name)),
            (_, Body::Operator(_)) if !real.properties.has_side_effects => self.with_environment(real, args),
            _ => Err(Problem::new(format!("`{}` has side effects, so it cannot be replayed", declaration.name))),
        }
    }

    /// Refuses a plan that lacks a value which the run had.
    fn with_environment(&self, plan: Plan, args: &Args<'_>) -> Result<Plan, Problem> {
        if !args.awaits_env() {
            return Ok(plan);
        }
        let unset = self.setting.variables.iter().filter(|name| std::env::var_os(name).is_none());
        let unset: Vec<&str> = unset.map(String::as_str).collect();
        let advice = match unset.is_empty() {
            true => "run this as a user who can read the file".into(),
            false => format!("set it as for the run, which had {}", unset.join(", ")),
        };
        Err(Problem::new(format!("it needs a value from `env()` or `secret()`, and the state holds none; {advice}")))
    }

    fn source(&self, real: Plan, args: &Args<'_>) -> Result<Plan, Problem> {
        let kept = self.setting.sources.get(args.name());
        match (kept, &real.body) {
            (Some(kept), _) if !self.reads_again(args.name()) => {
                let source = Recalled { peer_keeps_input: kept.peer_keeps_input };
                let mut plan = Plan::source(source, real.outputs[0].clone(), kept.admission);
                plan.properties.replays_live_stream = real.properties.replays_live_stream;
                Ok(plan)
            }
            (Some(kept), Body::Source(_, admission)) if kept.reads_files && (!admission.live || args.awaits_env()) => {
                self.with_environment(real, args)
            }
            (None, Body::Source(source, admission))
                if admission.file && source.files().iter().any(|it| it.is_file()) =>
            {
                Ok(real)
            }
            (Some(_), _) => Err(Problem::new("its input lies with its peer, which a replay does not ask")),
            (None, _) => Err(Problem::new("the network did not have this source, so none of its input is kept")),
        }
    }

    fn sink(self: &Arc<Self>, args: &Args<'_>, sender: Option<Box<dyn Sender>>, kind: &str) -> Plan {
        let schema = args.input().clone();
        let sink = Overheard { cast: self.clone(), kind: kind.into(), schema, sender, listener: None, reporter: None };
        Plan::sink(sink)
    }
}

/// A source whose tuples the player takes from the journal.
struct Recalled {
    peer_keeps_input: bool,
}

impl Source for Recalled {
    fn open(&mut self, _: &Context) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, _: &mut Intake) -> Result<Poll> {
        Ok(Poll::Idle)
    }

    /// Its journal may hold repeated values.
    fn has_current_values(&self) -> bool {
        true
    }

    fn peer_keeps_input(&self) -> bool {
        self.peer_keeps_input
    }
}

/// A sink that sends nothing, and shows its listener what it would have sent.
struct Overheard {
    cast: Arc<Cast>,
    kind: String,
    schema: Schema,
    sender: Option<Box<dyn Sender>>,
    listener: Option<Listener>,
    reporter: Option<Reporter>,
}

impl Sink for Overheard {
    fn blocks(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Context) -> Result<()> {
        self.reporter = Some(context.reporter.clone());
        Ok(())
    }

    fn start(&mut self, _: SinkStart<'_>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let Some(reporter) = &self.reporter else { return Ok(()) };
        if self.listener.is_none() {
            self.listener = self.cast.listeners.lock().remove(reporter.name());
        }
        let Some(listener) = &mut self.listener else { return Ok(()) };
        for (tuple, mark) in batch.marked() {
            let mut make = || match &mut self.sender {
                Some(sender) => sender.make(tuple, reporter),
                None => {
                    let payload = tuple.to_json(&self.schema).to_string().into_bytes();
                    Ok(Some(Message { address: Some(self.kind.clone()), payload, retained: false }))
                }
            };
            listener(tuple, mark.map_or(tuple.ts(), |mark| mark.clock), &mut make)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
